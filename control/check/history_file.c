/*
 * A history as JSON Lines. Each type of entry is described once, for reading and for writing: every
 * `pass_` function writes the value that it is given, or reads one in its place.
 */
#include "control/check/history.h"

#include "base/duration.h"
#include "control/node_list.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

enum {
    HISTORY_FORMAT = 1
};

struct line {
    struct history *history; /* that is being read, or null */
    json_t *object;
    struct error *error; /* the first that reading met; empty while there is none */
};

__attribute__((format(printf, 3, 4))) static bool check(struct line *line, bool is_sound,
                                                        const char *format, ...)
{
    if (!is_sound && line->error->text[0] == '\0') {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(line->error->text, sizeof line->error->text, format, arguments);
        va_end(arguments);
    }
    return is_sound;
}

static bool is_writing(const struct line *line)
{
    return line->history == NULL;
}

/* A member that is left out keeps the value that was given, unless it is required. */
static bool has(const struct line *line, const char *name)
{
    return is_writing(line) || json_object_get(line->object, name) != NULL;
}

static void require(struct line *line, const char *name)
{
    check(line, has(line, name), "%s is missing", name);
}

static void unpack(struct line *line, const char *name, const char *format, void *value)
{
    json_error_t problem = {0};
    require(line, name);
    int failed = json_unpack_ex(json_object_get(line->object, name), &problem, 0, format, value);
    check(line, failed == 0, "%s: %s", name, problem.text);
}

static int64_t pass_number(struct line *line, const char *name, json_int_t number)
{
    if (is_writing(line)) {
        json_object_set_new(line->object, name, json_integer(number));
    } else {
        unpack(line, name, "I", &number);
    }
    return number;
}

static const char *pass_text(struct line *line, const char *name, const char *text)
{
    if (is_writing(line)) {
        json_object_set_new(line->object, name, json_string(text));
        return text;
    }
    text = "";
    unpack(line, name, "s", (void *)&text);
    return history_keep_text(line->history, slice_of_text(text));
}

static const char *pass_optional_text(struct line *line, const char *name, const char *text)
{
    return (is_writing(line) ? text != NULL : has(line, name)) ? pass_text(line, name, text) : NULL;
}

static void pass_flag(struct line *line, const char *name, bool *flag)
{
    if (is_writing(line)) {
        json_object_set_new(line->object, name, json_boolean(*flag));
    } else if (has(line, name)) {
        int is_set = 0;
        unpack(line, name, "b", &is_set);
        *flag = is_set != 0;
    }
}

/* A new list to fill, or the one to read. Null, which Jansson takes for empty, if it is left out.
 */
static json_t *pass_list(struct line *line, const char *name)
{
    if (is_writing(line)) {
        json_object_set_new(line->object, name, json_array());
    }
    json_t *list = json_object_get(line->object, name);
    check(line, list == NULL || json_is_array(list), "%s must be a list", name);
    return list;
}

static node_id to_node(struct line *line, int64_t number)
{
    bool is_id = number >= 1 && number <= NODE_ID_MAX;
    return check(line, is_id, "no node has the id %" PRId64, number) ? (node_id)number : NODE_NONE;
}

static void pass_node(struct line *line, node_id *id)
{
    int64_t number = pass_number(line, "node", *id);
    *id = is_writing(line) ? *id : to_node(line, number);
}

static void pass_nodes(struct line *line, const char *name, struct node_set *nodes)
{
    json_t *list = pass_list(line, name);
    if (is_writing(line)) {
        json_object_set_new(line->object, name, node_list_json(nodes));
        return;
    }
    for (size_t i = 0; i < json_array_size(list); i++) {
        node_set_add(nodes, to_node(line, json_integer_value(json_array_get(list, i))));
    }
}

static void pass_links(struct line *line, const char *name, struct links *links)
{
    json_t *list = pass_list(line, name);
    ARRAY(struct cut) read = {0};
    for (size_t i = 0; i < MAX(links->count, json_array_size(list)); i++) {
        struct cut cut = is_writing(line) ? links->items[i] : (struct cut){0};
        if (is_writing(line)) {
            json_array_append_new(list, json_object());
        }
        struct line link = {line->history, json_array_get(list, i), line->error};
        require(&link, "from");
        require(&link, "to");
        pass_nodes(&link, "from", &cut.from);
        pass_nodes(&link, "to", &cut.to);
        if (!is_writing(line)) {
            ARENA_PUSH(&line->history->arena, &read, cut);
        }
    }
    *links = (struct links){read.items, read.count};
}

/* A whole number counts as its digits, which is what a client sends. */
static void pass_texts(struct line *line, const char *name, bool takes_nil, struct texts *texts)
{
    json_t *list = pass_list(line, name);
    if (is_writing(line)) {
        ARRAY_FOREACH (text, texts) {
            json_array_append_new(list, json_pack("s?", *text));
        }
        return;
    }
    size_t count = json_array_size(list);
    const char **items = arena_take(&line->history->arena, count * sizeof *items);
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(list, i);
        char digits[24];
        snprintf(digits, sizeof digits, "%lld", (long long)json_integer_value(item));
        if (json_is_string(item) || json_is_integer(item)) {
            const char *text = json_is_string(item) ? json_string_value(item) : digits;
            items[i] = history_keep_text(line->history, slice_of_text(text));
        }
        check(line, items[i] != NULL || (takes_nil && json_is_null(item)),
              "a list may hold only strings and whole numbers");
    }
    *texts = (struct texts){items, count};
}

static void pass_effects(struct line *line, unsigned *effects)
{
    /* In the order of the bits of `enum fault_effect`. */
    static const char *const names[] = {"crash",   "wipe",       "power-cut",    "skew",
                                        "mislead", "lose-votes", "right-clocks", "keep-writes"};
    const char *given[COUNT_OF(names)];
    struct texts list = {given, 0};
    for (size_t bit = 0; bit < COUNT_OF(names); bit++) {
        given[list.count] = names[bit];
        list.count += *effects >> bit & 1;
    }
    pass_texts(line, "effects", true, &list);
    ARRAY_FOREACH (name, &list) {
        size_t bit = 0;
        while (bit < COUNT_OF(names) && (*name == NULL || strcmp(*name, names[bit]) != 0)) {
            bit++;
        }
        check(line, bit < COUNT_OF(names),
              "an effect must be crash, wipe, keep-writes, power-cut, skew, mislead, lose-votes or "
              "right-clocks");
        *effects |= 1U << bit;
    }
}

static enum reply_kind read_reply_kind(struct line *line, const char *outcome)
{
    const json_t *result = json_object_get(line->object, "result");
    if (strcmp(outcome, "ok") != 0) {
        bool is_error = strcmp(outcome, "error") == 0;
        check(line, is_error || strcmp(outcome, "unknown") == 0,
              "outcome must be ok, error or unknown");
        return is_error ? REPLY_ERROR : REPLY_UNKNOWN;
    }
    enum reply_kind kind = json_is_string(result)    ? REPLY_TEXT
                           : json_is_integer(result) ? REPLY_NUMBER
                           : json_is_array(result)   ? REPLY_LIST
                                                     : REPLY_NIL;
    check(line, kind != REPLY_NIL || json_is_null(result),
          "result must be null, a string, a whole number or a list");
    return kind;
}

static void pass_reply(struct line *line, struct operation *operation)
{
    const char *outcome = pass_text(line, "outcome",
                                    operation->reply == REPLY_UNKNOWN ? "unknown"
                                    : operation->reply == REPLY_ERROR ? "error"
                                                                      : "ok");
    operation->reply = is_writing(line) ? operation->reply : read_reply_kind(line, outcome);
    if (operation->reply == REPLY_NUMBER) {
        operation->number = pass_number(line, "result", operation->number);
    } else if (operation->reply == REPLY_LIST) {
        pass_texts(line, "result", true, &operation->result);
    } else if (is_writing(line)) {
        const char *text = operation->result.count > 0 ? operation->result.items[0] : NULL;
        json_object_set_new(line->object, "result", json_pack("s?", text));
    } else if (operation->reply == REPLY_TEXT || operation->reply == REPLY_ERROR) {
        bool has_text = json_is_string(json_object_get(line->object, "result"));
        const char *text = has_text ? pass_text(line, "result", NULL) : "";
        operation->result = (struct texts){history_keep(line->history, &text, sizeof text), 1};
    }
}

static struct operation pass_operation(struct line *line, struct operation operation)
{
    operation.client = (uint32_t)pass_number(line, "client", operation.client);
    pass_node(line, &operation.node);
    operation.name = pass_text(line, "operation", operation.name);
    for (char *letter = (char *)operation.name; !is_writing(line) && *letter != '\0'; letter++) {
        *letter = (char)toupper((unsigned char)*letter);
    }
    require(line, "arguments");
    pass_texts(line, "arguments", false, &operation.arguments);
    pass_reply(line, &operation);
    pass_flag(line, "full", &operation.strict);
    if (is_writing(line) ? operation.request != 0 : has(line, "request")) {
        operation.request = (uint64_t)pass_number(line, "request", (json_int_t)operation.request);
    }
    operation.fault = pass_optional_text(line, "fault", operation.fault);
    operation.lost_reply = pass_optional_text(line, "lost_reply", operation.lost_reply);
    return operation;
}

static struct fault pass_fault(struct line *line, struct fault fault)
{
    if (!has(line, "members")) {
        fault.members = node_set_range(1, (node_id)line->history->cluster.nodes);
    }
    pass_nodes(line, "members", &fault.members);
    fault.command = pass_text(line, "command", fault.command);
    require(line, "running");
    pass_effects(line, &fault.effects);
    pass_nodes(line, "nodes", &fault.nodes);
    pass_nodes(line, "running", &fault.running);
    pass_links(line, "cuts", &fault.cuts);
    pass_links(line, "unhealthy", &fault.unhealthy);
    pass_links(line, "severe", &fault.severe);
    pass_flag(line, "delayed", &fault.delayed);
    pass_flag(line, "hides_loss", &fault.hides_loss);
    pass_flag(line, "impaired", &fault.impaired);
    return fault;
}

static struct leadership pass_leadership(struct line *line, struct leadership leadership)
{
    pass_node(line, &leadership.node);
    leadership.epoch = (uint64_t)pass_number(line, "epoch", (json_int_t)leadership.epoch);
    return leadership;
}

static struct grant pass_grant(struct line *line, struct grant grant)
{
    pass_node(line, &grant.node);
    grant.lock = pass_text(line, "lock", grant.lock);
    grant.fence = (uint64_t)pass_number(line, "fence", (json_int_t)grant.fence);
    return grant;
}

static struct strict_interval pass_strict(struct line *line, struct strict_interval strict)
{
    pass_node(line, &strict.node);
    strict.is_by_command |= json_object_get(line->object, "command") != NULL;
    strict.cause = pass_text(line, strict.is_by_command ? "command" : "lock", strict.cause);
    return strict;
}

static struct history_cluster pass_cluster(struct line *line, struct history_cluster cluster)
{
    int64_t format = pass_number(line, "format", HISTORY_FORMAT);
    check(line, format == HISTORY_FORMAT,
          "this is a history of format %" PRId64 ", and only %d is known", format, HISTORY_FORMAT);
    int64_t nodes = pass_number(line, "nodes", cluster.nodes);
    int64_t replicas = pass_number(line, "replicas", cluster.replicas);
    int64_t r = pass_number(line, "r", cluster.read_quorum);
    int64_t w = pass_number(line, "w", cluster.write_quorum);
    check(line, nodes >= 1 && nodes <= NODE_ID_MAX && MIN(r, w) >= 1 && MAX(r, w) <= replicas,
          "r and w must be from 1 to replicas, and nodes from 1 to 1023");
    cluster.nodes = (unsigned)nodes;
    cluster.replicas = (unsigned)replicas;
    cluster.read_quorum = (unsigned)r;
    cluster.write_quorum = (unsigned)w;
    pass_flag(line, "strict", &cluster.strict);
    pass_flag(line, "auto", &cluster.switches);
    pass_flag(line, "fsync", &cluster.fsync);
    pass_flag(line, "textbook", &cluster.textbook);
    pass_flag(line, "simulated", &cluster.simulated);
    pass_flag(line, "slowed", &cluster.slowed);
    pass_flag(line, "linearizable", &cluster.linearizable);
    if (has(line, "seed")) {
        char seed[24];
        snprintf(seed, sizeof seed, "%" PRIu64, cluster.seed);
        cluster.seed = strtoull(pass_text(line, "seed", seed), NULL, 10);
    }
    return cluster;
}

/* Writes the line in hand, and begins the next. */
static struct line *next_line(FILE *file, struct line *line, const char *type, struct interval time)
{
    if (line->object != NULL) {
        check(line, json_dumpf(line->object, file, JSON_COMPACT) == 0 && fputc('\n', file) != EOF,
              "cannot write");
        json_decref(line->object);
    }
    line->object = json_pack("{s:s, s:I, s:I}", "type", type, "start_ns", (json_int_t)time.start_ns,
                             "end_ns", (json_int_t)time.end_ns);
    return line;
}

bool history_write(const struct history *history, FILE *file)
{
    struct line line = {.error = &(struct error){""}};
    struct interval end = {history->end_ns, history->end_ns};
    pass_cluster(next_line(file, &line, "cluster", (struct interval){0, history->end_ns}),
                 history->cluster);
    ARRAY_FOREACH (fault, &history->faults) {
        pass_fault(next_line(file, &line, "fault", fault->time), *fault);
    }
    ARRAY_FOREACH (wait, &history->waits) {
        next_line(file, &line, "wait", *wait);
    }
    ARRAY_FOREACH (leadership, &history->leaderships) {
        pass_leadership(next_line(file, &line, "leadership", leadership->time), *leadership);
    }
    ARRAY_FOREACH (grant, &history->grants) {
        pass_grant(next_line(file, &line, "grant", grant->time), *grant);
    }
    ARRAY_FOREACH (strict, &history->strict_intervals) {
        pass_strict(next_line(file, &line, "strict", strict->time), *strict);
    }
    ARRAY_FOREACH (operation, &history->operations) {
        pass_operation(next_line(file, &line, "operation", operation->time), *operation);
    }
    next_line(file, &line, "end", end);
    next_line(file, &line, NULL, end);
    return line.error->text[0] == '\0';
}

/* True if it is the last. */
static bool read_entry(struct line *line)
{
    struct history *history = line->history;
    const char *type = "";
    unpack(line, "type", "s", (void *)&type);
    struct interval time = {.start_ns = pass_number(line, "start_ns", 0)};
    time.end_ns = pass_number(line, "end_ns", 0);
    check(line, time.start_ns >= 0 && time.end_ns >= time.start_ns && time.end_ns <= DURATION_MAX,
          "start_ns and end_ns must count from the run's beginning, in that order");
    check(line, (history->cluster.nodes == 0) == (strcmp(type, "cluster") == 0),
          "the first line, and no other, must have type cluster");
    if (history->cluster.nodes == 0) {
        history->cluster = pass_cluster(line, history->cluster);
        history->end_ns = time.end_ns;
    } else if (strcmp(type, "operation") == 0) {
        ARRAY_PUSH(&history->operations, pass_operation(line, (struct operation){.time = time}));
    } else if (strcmp(type, "fault") == 0) {
        ARRAY_PUSH(&history->faults, pass_fault(line, (struct fault){.time = time}));
    } else if (strcmp(type, "wait") == 0) {
        ARRAY_PUSH(&history->waits, time);
    } else if (strcmp(type, "leadership") == 0) {
        ARRAY_PUSH(&history->leaderships, pass_leadership(line, (struct leadership){.time = time}));
    } else if (strcmp(type, "grant") == 0) {
        ARRAY_PUSH(&history->grants, pass_grant(line, (struct grant){.time = time}));
    } else if (strcmp(type, "strict") == 0) {
        ARRAY_PUSH(&history->strict_intervals,
                   pass_strict(line, (struct strict_interval){.time = time}));
    } else {
        return check(line, strcmp(type, "end") == 0,
                     "type must be operation, fault, wait, leadership, grant, strict or end");
    }
    return false;
}

bool history_read(struct history *history, FILE *file, const char *name, struct error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *text = NULL;
    size_t capacity = 0;
    size_t number = 0;
    bool has_ended = false;
    error->text[0] = '\0';
    for (ssize_t size = 0;
         error->text[0] == '\0' && (size = getline(&text, &capacity, file)) >= 0;) {
        size_t skipped = ++number == 1 && strncmp(text, byte_order_mark, 3) == 0 ? 3 : 0;
        json_error_t problem;
        struct line line = {history,
                            json_loadb(text + skipped, (size_t)size - skipped, 0, &problem), error};
        if (skipped + strspn(text + skipped, " \t\r\n") < (size_t)size &&
            check(&line, line.object != NULL, "not JSON: %s", problem.text)) {
            has_ended |= read_entry(&line);
        }
        json_decref(line.object);
    }
    free(text);
    if (error->text[0] != '\0') {
        struct buffer cause = {0};
        buffer_append_printable(&cause, slice_of_text(error->text));
        error_set(error, "%s:%zu: %s", name, number, buffer_text(&cause));
        buffer_free(&cause);
        return false;
    }
    if (ferror(file) != 0) {
        return error_set(error, "cannot read %s: %s", name, strerror(errno));
    }
    /* Half a history would pass or fail for the wrong reason. */
    return has_ended ||
           error_set(error, "%s has no line of type end, so it was cut short or is no history",
                     name);
}
