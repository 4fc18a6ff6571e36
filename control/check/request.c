#include "control/check/request.h"

#include "base/duration.h"
#include "base/require.h"
#include "control/syntax/words.h"
#include "node/resp/command.h"

#include <errno.h>
#include <strings.h>

const char script_compare_and_set[] = "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end "
                                      "redis.call('SET', KEYS[1], ARGV[2]) return 1";
const char script_compare_and_delete[] =
    "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end "
    "return redis.call('DEL', KEYS[1])";

enum {
    NIL = 1 << REPLY_NIL,
    TEXT = 1 << REPLY_TEXT,
    NUMBER = 1 << REPLY_NUMBER,
    LIST = 1 << REPLY_LIST,
    ANY = NIL | TEXT | NUMBER | LIST,
};

/* How a time is written. */
enum form {
    FORM_NONE,
    FORM_EX,
    FORM_PX,
    FORM_EXAT,
    FORM_PXAT,
};

#define ANY_WORDS(name, verb)                                                                      \
    {                                                                                              \
        name, verb, "*", ANY, FORM_NONE, ""                                                        \
    }

static const struct shape {
    const char *name;
    enum verb verb;
    /* A letter for each: key, value, text, number, amount or deadline. After `+` they may repeat.
     * With `*` the words are whatever the nodes take, and any keys are computed. */
    const char *arguments;
    unsigned replies;
    enum form form;
    const char *options; /* those that may follow, each between spaces */
} shapes[] = {
    {"GET", VERB_GET, "k", NIL | TEXT, FORM_NONE, ""},
    {"DGET", VERB_DGET, "k", LIST, FORM_NONE, " R "},
    {"SET", VERB_SET, "kv", NIL | TEXT, FORM_NONE, " EX PX EXAT PXAT NX XX GET KEEPTTL "},
    {"DPUT", VERB_DPUT, "ktv", TEXT, FORM_NONE, " W "},
    {"DEL", VERB_DEL, "+k", NUMBER, FORM_NONE, ""},
    {"DDEL", VERB_DDEL, "kt", TEXT, FORM_NONE, " W "},
    {"TIME", VERB_OTHER, "", LIST, FORM_NONE, ""},
    {"PEEK", VERB_PEEK, "k", LIST, FORM_NONE, ""},
    {"OWNERS", VERB_OWNERS, "k", LIST, FORM_NONE, ""},
    {"LOCK", VERB_LOCK, "tn", NIL | NUMBER, FORM_NONE, " WAIT "},
    {"RENEW", VERB_LOCK, "tnn", NUMBER, FORM_NONE, ""},
    {"UNLOCK", VERB_LOCK, "tn", NUMBER, FORM_NONE, ""},
    {"PUBLISH", VERB_OTHER, "tt", NUMBER, FORM_NONE, ""},
    {"SUBSCRIBE", VERB_OTHER, "+t", LIST, FORM_NONE, ""},
    {"PSUBSCRIBE", VERB_OTHER, "+t", LIST, FORM_NONE, ""},
    {"INCR", VERB_INCR, "k", NUMBER, FORM_NONE, ""},
    {"INCRBY", VERB_INCR, "ka", NUMBER, FORM_NONE, ""},
    {"DECR", VERB_INCR, "k", NUMBER, FORM_NONE, ""},
    {"DECRBY", VERB_INCR, "ka", NUMBER, FORM_NONE, ""},
    {"APPEND", VERB_APPEND, "kv", NUMBER, FORM_NONE, ""},
    {"SETNX", VERB_SET_IF, "kv", NUMBER, FORM_NONE, ""},
    {"GETSET", VERB_SET_IF, "kv", NIL | TEXT, FORM_NONE, ""},
    {"GETDEL", VERB_DEL_IF, "k", NIL | TEXT, FORM_NONE, ""},
    ANY_WORDS("EVAL", VERB_SET_IF),
    {"EXEC", VERB_EXEC, "*", NIL | LIST, FORM_NONE, ""},
    {"WATCH", VERB_WATCH, "k", TEXT, FORM_NONE, ""},
    {"MGET", VERB_GET, "+k", LIST, FORM_NONE, ""},
    {"MSET", VERB_SET, "+kv", TEXT, FORM_NONE, ""},
    {"EXISTS", VERB_EXISTS, "+k", NUMBER, FORM_NONE, ""},
    {"UNLINK", VERB_DEL, "+k", NUMBER, FORM_NONE, ""},
    {"STRLEN", VERB_STRLEN, "k", NUMBER, FORM_NONE, ""},
    {"TYPE", VERB_TYPE, "k", TEXT, FORM_NONE, ""},
    {"SETEX", VERB_SET, "kdv", TEXT, FORM_EX, ""},
    {"PSETEX", VERB_SET, "kdv", TEXT, FORM_PX, ""},
    {"EXPIRE", VERB_EXPIRE, "kd", NUMBER, FORM_EX, " NX XX GT LT "},
    {"PEXPIRE", VERB_EXPIRE, "kd", NUMBER, FORM_PX, " NX XX GT LT "},
    {"EXPIREAT", VERB_EXPIRE, "kd", NUMBER, FORM_EXAT, " NX XX GT LT "},
    {"PEXPIREAT", VERB_EXPIRE, "kd", NUMBER, FORM_PXAT, " NX XX GT LT "},
    {"PERSIST", VERB_EXPIRE, "k", NUMBER, FORM_NONE, ""},
    {"TTL", VERB_TTL, "k", NUMBER, FORM_EX, ""},
    {"PTTL", VERB_TTL, "k", NUMBER, FORM_PX, ""},
    {"EXPIRETIME", VERB_TTL, "k", NUMBER, FORM_EXAT, ""},
    {"PEXPIRETIME", VERB_TTL, "k", NUMBER, FORM_PXAT, ""},
    {"SCAN", VERB_SCAN, "n", LIST, FORM_NONE, " MATCH COUNT "},
    {"KEYS", VERB_KEYS, "t", LIST, FORM_NONE, ""},
    {"DBSIZE", VERB_DBSIZE, "", NUMBER, FORM_NONE, ""},
    {"FLUSHALL", VERB_FLUSH, "", TEXT, FORM_NONE, " SYNC ASYNC "},
    {"FLUSHDB", VERB_FLUSH, "", TEXT, FORM_NONE, " SYNC ASYNC "},
    ANY_WORDS("EVALSHA", VERB_SET_IF),
    ANY_WORDS("EVAL_RO", VERB_SET_IF),
    ANY_WORDS("EVALSHA_RO", VERB_SET_IF),
    ANY_WORDS("INCRBYFLOAT", VERB_SET_IF),
    ANY_WORDS("SETRANGE", VERB_SET_IF),
    ANY_WORDS("SETBIT", VERB_SET_IF),
    ANY_WORDS("GETEX", VERB_SET_IF),
    ANY_WORDS("GETRANGE", VERB_PART),
    ANY_WORDS("SUBSTR", VERB_PART),
    ANY_WORDS("GETBIT", VERB_PART),
    ANY_WORDS("BITCOUNT", VERB_PART),
    ANY_WORDS(NULL, VERB_OTHER), /* for all the `bystanders` */
};

/* No promise is about these, and they change no key. */
static const char *const bystanders[] = {
    "PING",   "ECHO",  "QUIT",  "RESET", "SCRIPT", "MULTI",       "DISCARD",      "UNWATCH",
    "LEADER", "LOCKS", "ELECT", "PROBE", "PUBSUB", "UNSUBSCRIBE", "PUNSUBSCRIBE", NULL};

enum option_kind {
    GIVES_NOTHING,
    GIVES_CONDITION,
    GIVES_OLD_VALUE,
    GIVES_OLD_DEADLINE,
    /* These take a word. */
    GIVES_PATTERN,
    GIVES_DEADLINE,
    GIVES_QUORUM,
    GIVES_WAIT,
    GIVES_PAGE_SIZE,
};

static const struct known_option {
    const char *name;
    enum option_kind kind;
    enum form form;
} options[] = {
    {"EX", GIVES_DEADLINE, FORM_EX},
    {"PX", GIVES_DEADLINE, FORM_PX},
    {"EXAT", GIVES_DEADLINE, FORM_EXAT},
    {"PXAT", GIVES_DEADLINE, FORM_PXAT},
    {"NX", GIVES_CONDITION, FORM_NONE},
    {"XX", GIVES_CONDITION, FORM_NONE},
    {"GT", GIVES_CONDITION, FORM_NONE},
    {"LT", GIVES_CONDITION, FORM_NONE},
    {"R", GIVES_QUORUM, FORM_NONE},
    {"W", GIVES_QUORUM, FORM_NONE},
    {"WAIT", GIVES_WAIT, FORM_NONE},
    {"MATCH", GIVES_PATTERN, FORM_NONE},
    {"COUNT", GIVES_PAGE_SIZE, FORM_NONE},
    {"SYNC", GIVES_NOTHING, FORM_NONE},
    {"ASYNC", GIVES_NOTHING, FORM_NONE},
    {"GET", GIVES_OLD_VALUE, FORM_NONE},
    {"KEEPTTL", GIVES_OLD_DEADLINE, FORM_NONE},
};

static const struct shape *shape_of(const struct operation *operation)
{
    if (operation->kind > 0) {
        return &shapes[operation->kind - 1];
    }
    const struct shape *shape = shapes;
    while (shape->name != NULL && !operation_is(operation, shape->name)) {
        shape++;
    }
    return shape->name != NULL || word_is_among(operation->name, bystanders) ? shape : NULL;
}

void operation_set_name(struct history *history, struct operation *operation, const char *name)
{
    const struct shape *shape = shape_of(&(struct operation){.name = name});
    operation->kind = shape != NULL ? (uint8_t)(shape - shapes + 1) : 0;
    operation->name = shape != NULL && shape->name != NULL
                          ? shape->name
                          : history_keep_text(history, slice_of_text(name));
}

static const struct known_option *option_of(const struct shape *shape, const char *word)
{
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (strcasecmp(word, options[i].name) == 0) {
            char spaced[16] = " ";
            *stpcpy(spaced + 1, options[i].name) = ' ';
            return strstr(shape->options, spaced) != NULL ? &options[i] : NULL;
        }
    }
    return NULL;
}

static bool read_number(const char *word, int64_t *number, struct error *why)
{
    char *end = NULL;
    errno = 0;
    *number = strtoll(word, &end, 10);
    return (errno == 0 && end != word && *end == '\0') ||
           error_set(why, "%s is not a whole number", word_quote(word).text);
}

static void set_form(struct request *request, enum form form)
{
    request->is_absolute = form == FORM_EXAT || form == FORM_PXAT;
    request->unit_ms = form == FORM_EX || form == FORM_EXAT ? 1000 : 1;
}

static void set_deadline(struct request *request, int64_t time)
{
    int64_t limit = INT64_MAX / 4 / request->unit_ms;
    request->has_deadline = true;
    request->deadline_ms = MAX(MIN(time, limit), -limit) * request->unit_ms;
}

static bool read_options(const struct shape *shape, struct texts words, struct request *request,
                         struct error *why)
{
    unsigned given = 0;
    for (size_t i = 0; i < words.count; i++) {
        const struct known_option *option = option_of(shape, words.items[i]);
        if (option == NULL || (given >> option->kind & 1) != 0) {
            return error_set(why, "the checker does not know %s with %s there", shape->name,
                             word_quote(words.items[i]).text);
        }
        given |= 1U << option->kind;
        int64_t number = 0;
        if (option->kind >= GIVES_PATTERN && ++i == words.count) {
            return error_set(why, "%s lacks the word after %s", shape->name, option->name);
        }
        if (option->kind > GIVES_PATTERN && !read_number(words.items[i], &number, why)) {
            return false;
        }
        request->condition = option->kind == GIVES_CONDITION ? option->name : request->condition;
        request->pattern = option->kind == GIVES_PATTERN ? words.items[i] : request->pattern;
        request->quorum = option->kind == GIVES_QUORUM ? number : request->quorum;
        request->wait_ms = option->kind == GIVES_WAIT ? number : request->wait_ms;
        request->returns_old_value |= option->kind == GIVES_OLD_VALUE;
        request->keeps_deadline |= option->kind == GIVES_OLD_DEADLINE;
        if (option->kind == GIVES_DEADLINE) {
            set_form(request, option->form);
            set_deadline(request, number);
        }
    }
    if (request->verb == VERB_SET &&
        (request->condition != NULL || request->returns_old_value || request->keeps_deadline)) {
        request->verb = VERB_SET_IF;
    }
    return true;
}

static bool read_known_script(struct texts words, struct request *request)
{
    bool sets = words.count == 5 && strcmp(words.items[0], script_compare_and_set) == 0;
    bool deletes = words.count == 4 && strcmp(words.items[0], script_compare_and_delete) == 0;
    if (sets || deletes) {
        request->verb = sets ? VERB_SET_IF : VERB_DEL_IF;
        request->key_step = words.count - 2;
        request->value_place = sets ? 2 : 0;
        request->expected = words.items[3];
    }
    return sets || deletes;
}

/* Whether the nodes' interpreter would run it. */
static bool can_be_computed(const struct operation *operation)
{
    const struct resp_command *command = resp_command_find(slice_of_text(operation->name), NULL);
    return command != NULL && command->apply != NULL &&
           resp_command_takes(command, operation->arguments.count + 1);
}

static bool read_computed(const struct operation *operation, struct request *request,
                          struct error *why)
{
    struct texts words = operation->arguments;
    if (!can_be_computed(operation)) {
        return error_set(why, "%s has a wrong number of arguments", operation->name);
    }
    request->key_count = 1;
    if (strncmp(operation->name, "EVAL", strlen("EVAL")) == 0) {
        request->key_place = 2;
        if (strcmp(words.items[1], "0") == 0) {
            *request = (struct request){.verb = VERB_OTHER};
            return true;
        }
        if (strcmp(words.items[1], "1") != 0 || words.count < 3) {
            return error_set(why, "the checker knows only scripts on one key");
        }
    }
    request->is_computed = !operation_is(operation, "EVAL") || !read_known_script(words, request);
    return true;
}

bool operation_next_queued(const struct operation *exec, struct queue *queue,
                           struct operation *queued)
{
    struct texts words = exec->arguments;
    size_t first = queue->word++;
    if (first >= words.count) {
        return false;
    }
    while (queue->word < words.count && strcmp(words.items[queue->word], QUEUED_SEPARATOR) != 0) {
        queue->word++;
    }
    *queued = *exec;
    queued->kind = 0;
    queued->name = words.items[first];
    queued->arguments = (struct texts){words.items + first + 1, queue->word++ - first - 1};
    const struct shape *shape = shape_of(queued);
    if (exec->reply == REPLY_LIST && queue->reply < exec->result.count && shape != NULL) {
        const char *const *reply = &exec->result.items[queue->reply];
        struct error why;
        bool is_number = *reply != NULL && (shape->replies & NUMBER) != 0 &&
                         read_number(*reply, &queued->number, &why);
        queued->reply = *reply == NULL ? REPLY_NIL : is_number ? REPLY_NUMBER : REPLY_TEXT;
        queued->result = (struct texts){reply, queued->reply == REPLY_TEXT};
    }
    queue->reply++;
    return true;
}

static bool read_transaction(const struct operation *exec, struct request *request,
                             struct error *why)
{
    struct operation queued;
    const char *const *words = exec->arguments.items;
    for (struct queue queue = {0}; operation_next_queued(exec, &queue, &queued);) {
        struct request part = {0};
        for (size_t i = 0; i < queued.arguments.count; i++) {
            request->is_computed |=
                strcmp(queued.arguments.items[i], QUEUED_SEPARATOR_AS_WORD) == 0;
        }
        bool is_sound = can_be_computed(&queued);
        if (is_sound && !request_parse(&queued, &part, why)) {
            return false;
        }
        for (size_t i = 0; i < part.key_count; i++) {
            const char *const *key = queued.arguments.items + part.key_place + i * part.key_step;
            request->key_place =
                request->key_count == 0 ? (size_t)(key - words) : request->key_place;
            request->key_count = 1;
            is_sound &= strcmp(*key, words[request->key_place]) == 0;
        }
        if (!is_sound) {
            return error_set(why, "the checker does not know %s there in a transaction",
                             word_quote(queued.name).text);
        }
        request->is_computed |= part.is_computed || part.key_count != 1 || part.key_place != 0 ||
                                operation_is(&queued, "MGET");
    }
    request->verb = request->key_count > 0 ? VERB_EXEC : VERB_OTHER;
    return true;
}

bool request_parse(const struct operation *operation, struct request *request, struct error *why)
{
    const struct shape *shape = shape_of(operation);
    *request = (struct request){.wait_ms = -1};
    if (shape == NULL) {
        return error_set(why, "the checker does not know the operation %s",
                         word_quote(operation->name).text);
    }
    if (shape->arguments[0] == '*') {
        request->verb = shape->verb;
        return shape->verb == VERB_OTHER ||
               (shape->verb == VERB_EXEC ? read_transaction : read_computed)(operation, request,
                                                                             why);
    }
    struct texts words = operation->arguments;
    bool repeats = shape->arguments[0] == '+';
    const char *letters = shape->arguments + repeats;
    size_t step = strlen(letters);
    REQUIRE_IF(repeats, step > 0);
    if (words.count < step || (repeats && words.count % step != 0)) {
        return error_set(why, "%s has too few arguments", shape->name);
    }
    request->verb = shape->verb;
    request->key_step = step;
    request->key_count = letters[0] != 'k' ? 0 : repeats ? words.count / step : 1;
    request->pattern = shape->verb == VERB_KEYS ? words.items[0] : NULL;
    request->condition =
        shape->verb == VERB_SET_IF && operation_is(operation, "SETNX") ? "NX" : NULL;
    request->returns_old_value = verb_is_atomic(shape->verb) && (shape->replies & TEXT) != 0;
    int64_t sign = shape->name[0] == 'D' ? -1 : 1;
    request->amount = shape->verb == VERB_INCR ? sign : 0;
    set_form(request, shape->form);
    for (size_t i = 0; i < step; i++) {
        int64_t number = 0;
        if (strchr("nad", letters[i]) != NULL && !read_number(words.items[i], &number, why)) {
            return false;
        }
        request->value_place = letters[i] == 'v' ? i : request->value_place;
        if (letters[i] == 'a' && __builtin_mul_overflow(number, sign, &request->amount)) {
            return error_set(why, "%s cannot take away so much", shape->name);
        }
        if (letters[i] == 'd') {
            set_deadline(request, number);
        }
    }
    return repeats || words.count == step ||
           read_options(shape, (struct texts){words.items + step, words.count - step}, request,
                        why);
}

struct request request_of(const struct operation *operation)
{
    struct request request;
    struct error why;
    REQUIRE(request_parse(operation, &request, &why));
    return request;
}

static bool begins_with_numbers(struct texts texts, size_t count)
{
    int64_t number = 0;
    struct error why;
    for (size_t i = 0; i < count; i++) {
        if (i == texts.count || !read_number(texts.items[i], &number, &why)) {
            return false;
        }
    }
    return true;
}

static bool is_fit_transaction(const struct operation *exec)
{
    struct queue queue = {0};
    struct operation queued;
    struct error why;
    while (operation_next_queued(exec, &queue, &queued)) {
        if (queue.reply > exec->result.count || !operation_can_be_judged(&queued, &why)) {
            return false;
        }
    }
    return queue.reply == exec->result.count;
}

static bool is_fit_list(const struct operation *operation, const struct request *request)
{
    struct texts list = operation->result;
    if (request->verb == VERB_EXEC) {
        return is_fit_transaction(operation);
    }
    if (request->verb == VERB_GET) {
        return list.count == request->key_count;
    }
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i] == NULL) {
            return false;
        }
    }
    switch (request->verb) {
    case VERB_DGET:
        return list.count > 0;
    case VERB_SCAN:
        return begins_with_numbers(list, 1);
    case VERB_OWNERS:
        return list.count > 0 && begins_with_numbers(list, list.count);
    default:
        return !operation_is(operation, "TIME") ||
               (list.count == 2 && begins_with_numbers(list, 2));
    }
}

static bool is_fit_result(const struct operation *operation, const struct request *request)
{
    enum verb verb = request->verb;
    if (request->expected != NULL && operation->reply != REPLY_NUMBER) {
        return false;
    }
    if (operation->reply == REPLY_NUMBER) {
        bool is_flag = verb == VERB_LOCK && !operation_is(operation, "LOCK");
        bool counts_keys = verb == VERB_EXISTS || verb == VERB_DEL || verb == VERB_EXPIRE ||
                           verb == VERB_SET_IF || verb == VERB_DEL_IF;
        int64_t most = is_flag ? 1 : counts_keys ? (int64_t)request->key_count : INT64_MAX;
        int64_t least = verb == VERB_INCR ? INT64_MIN : verb == VERB_TTL ? -2 : 0;
        return operation->number >= least && operation->number <= most;
    }
    if (operation->reply == REPLY_NIL && operation_is(operation, "SET")) {
        return request->condition != NULL || request->returns_old_value;
    }
    if (operation->reply == REPLY_TEXT && verb != VERB_GET && !request->returns_old_value) {
        return word_is_among(operation->result.items[0],
                             verb == VERB_TYPE ? WORDS("string", "none") : WORDS("OK"));
    }
    return operation->reply != REPLY_LIST || is_fit_list(operation, request);
}

bool operation_can_be_judged(const struct operation *operation, struct error *why)
{
    struct request request;
    if (!request_parse(operation, &request, why)) {
        return false;
    }
    bool is_fit = !operation_succeeded(operation) || request.is_computed ||
                  (request.verb == VERB_OTHER && shape_of(operation)->arguments[0] == '*') ||
                  ((shape_of(operation)->replies >> operation->reply & 1) != 0 &&
                   is_fit_result(operation, &request));
    return is_fit || error_set(why, "%s has no result of this shape", operation->name);
}

enum verb operation_verb(const struct operation *operation)
{
    const struct shape *shape = shape_of(operation);
    return shape != NULL ? shape->verb : VERB_OTHER;
}

bool operation_may_begin_late(const struct history *history, const struct operation *operation)
{
    return operation->reply == REPLY_UNKNOWN ||
           (operation->reply == REPLY_ERROR && operation_verb(operation) == VERB_EXPIRE &&
            (history->cluster.strict || history_meets_strict_interval(history, operation->time)));
}

bool operation_is_read(const struct operation *operation)
{
    enum verb verb = operation_verb(operation);
    return verb >= VERB_GET && verb <= VERB_TTL;
}

bool operation_is_write(const struct operation *operation)
{
    enum verb verb = operation_verb(operation);
    return verb >= VERB_SET && verb <= VERB_EXEC;
}

struct texts operation_values(const struct operation *read)
{
    if (read->reply == REPLY_LIST && operation_is(read, "DGET") && read->result.count > 0) {
        return (struct texts){read->result.items + 1, read->result.count - 1};
    }
    return operation_succeeded(read) ? read->result : (struct texts){0};
}

bool operation_found_no_sum(const struct operation *operation)
{
    return operation->reply == REPLY_ERROR &&
           (strstr(operation->result.items[0], "not an integer") != NULL ||
            strstr(operation->result.items[0], "would overflow") != NULL);
}

bool operation_is_grant(const struct operation *operation)
{
    return operation_is(operation, "LOCK") && operation->reply == REPLY_NUMBER;
}

int64_t operation_lease_ns(const struct operation *operation)
{
    int64_t lease_ms =
        strtoll(operation->arguments.items[operation_is(operation, "LOCK") ? 1 : 2], NULL, 10);
    return MIN(MAX(lease_ms, 0), DURATION_MAX / MILLISECOND) * MILLISECOND;
}

int64_t operation_fence(const struct operation *operation)
{
    return strtoll(operation->arguments.items[1], NULL, 10);
}
