#include "control/check/keys.h"

#include "control/syntax/words.h"

#include <fnmatch.h>
#include <inttypes.h>

/* A KEYS, or the pages of one client's SCAN. */
struct listing {
    const struct operation *first_page;
    const struct operation *last_page;
    const char *pattern;
    bool is_complete;
    unsigned times_listed; /* of the key in hand */
};

struct sorting {
    struct judge *judge;
    struct catalog *keys;
    struct catalog *scans; /* the one that each client has under way, or null */
    ARRAY(struct listing *) listings;
    ARRAY(struct access) to_every_key;
    ARRAY(struct key_count *) counts;
};

static const struct interval no_deadline = {NEVER, NEVER};
static const struct interval any_deadline = {INT64_MIN, NEVER};

static struct key *add_access(struct sorting *sorting, const char *name,
                              const struct access *access)
{
    struct key *key = catalog_get(sorting->keys, slice_of_text(name));
    key->name = name;
    ARRAY_PUSH(&key->accesses, *access);
    return key;
}

/* The true time of a deadline that a node made, or told, while it had the operation in hand. */
static struct interval place(const struct judge *judge, const struct operation *operation,
                             bool is_absolute, int64_t time_ms)
{
    if (is_absolute) {
        return clock_error_place(judge, time_ms);
    }
    int64_t limit_ms = DURATION_MAX / MILLISECOND;
    int64_t left_ns = MAX(MIN(time_ms, limit_ms), -limit_ms) * MILLISECOND;
    struct interval time = operation->time;
    if (operation_may_begin_late(judge->history, operation)) {
        time.end_ns = DURATION_MAX;
    }
    int64_t error_ns = clock_error_ns(judge, time);
    return (struct interval){time.start_ns + left_ns - error_ns, time.end_ns + left_ns + error_ns};
}

static void see_presence(struct access *access, bool is_present)
{
    access->sight = SIGHT_PRESENCE;
    access->may_be_present = is_present;
    access->may_be_absent = !is_present;
}

static void see_time_left(const struct judge *judge, const struct request *request,
                          struct access *access)
{
    int64_t told = access->operation->number;
    see_presence(access, told != -2);
    access->seen_deadline = no_deadline;
    if (told >= 0) {
        int64_t told_ms = MIN(told, INT64_MAX / request->unit_ms) * request->unit_ms;
        int64_t rounding_ns = request->unit_ms / 2 * MILLISECOND;
        struct interval seen = place(judge, access->operation, request->is_absolute, told_ms);
        access->seen_deadline =
            (struct interval){seen.start_ns - rounding_ns, seen.end_ns + rounding_ns};
    }
}

/* A 1 says that the key existed and met the condition, and a 0 that one of these was not so. */
static void see_condition(const struct request *request, struct access *access)
{
    bool is_met = access->operation->number == 1;
    const char *condition = request->has_deadline ? request->condition : "XX";
    see_presence(access, is_met);
    if (condition == NULL) {
        return;
    }
    access->may_be_present = true;
    if (condition[1] == 'X') {
        bool has_none = is_met == (condition[0] == 'N');
        access->seen_deadline = has_none ? no_deadline : (struct interval){INT64_MIN, NEVER - 1};
    } else if (is_met == (condition[0] == 'G')) {
        access->seen_deadline.end_ns = access->deadline.end_ns;
    } else {
        access->seen_deadline.start_ns = access->deadline.start_ns;
    }
}

static void see_answer(const struct judge *judge, const struct request *request,
                       struct access *access)
{
    const struct operation *operation = access->operation;
    switch (request->verb) {
    case VERB_GET:
    case VERB_DGET:
    case VERB_PEEK:
        access->values = operation_values(operation);
        access->sight = request->verb == VERB_GET    ? SIGHT_TOP
                        : request->verb == VERB_DGET ? SIGHT_SIBLINGS
                                                     : SIGHT_COPY;
        break;
    case VERB_STRLEN:
        see_presence(access, operation->number > 0);
        access->may_be_present = true; /* with an empty value */
        break;
    case VERB_TYPE:
        see_presence(access, strcmp(operation->result.items[0], "none") != 0);
        break;
    case VERB_TTL:
        see_time_left(judge, request, access);
        break;
    case VERB_EXPIRE:
        see_condition(request, access);
        break;
    case VERB_DBSIZE:
        access->sight = SIGHT_COUNT;
        break;
    case VERB_EXISTS:
    case VERB_DEL:
        /* A sloppy DEL counts what it could see. */
        if ((operation->number == 0 || operation->number == (int64_t)request->key_count) &&
            (access->strict || request->verb == VERB_EXISTS)) {
            see_presence(access, operation->number > 0);
        } else if (access->strict) {
            access->sight = SIGHT_COUNT;
        }
        break;
    default:
        break;
    }
}

struct access access_of(const struct judge *judge, const struct operation *operation,
                        const struct request *request)
{
    const struct history_cluster *cluster = &judge->history->cluster;
    unsigned quorum = request->verb == VERB_DGET ? cluster->read_quorum : cluster->write_quorum;
    bool is_acknowledged =
        operation_succeeded(operation) && (request->quorum == 0 || request->quorum >= quorum);
    struct access access = {
        .time = operation->time,
        .operation = operation,
        .verb = request->verb,
        .is_acknowledged = is_acknowledged,
        /* Atomic commands, and those on the whole cluster, fail rather than be sloppy. */
        .strict = is_acknowledged && (operation->strict || request->verb >= VERB_SET_IF),
        .value = request->value_place > 0
                     ? operation->arguments.items[request->key_place + request->value_place]
                     : NULL,
        .deadline = request->has_deadline
                        ? place(judge, operation, request->is_absolute, request->deadline_ms)
                        : no_deadline,
        .seen_deadline = any_deadline,
    };
    if (operation_succeeded(operation)) {
        see_answer(judge, request, &access);
    }
    return access;
}

/* A page that does not go on from the client's last one begins a listing, which is whole only if
 * it begins at the cursor 0. */
static struct listing *listing_of(struct sorting *sorting, const struct operation *page,
                                  const struct request *request)
{
    bool is_scan = request->verb == VERB_SCAN;
    struct listing **scan =
        catalog_get(sorting->scans, slice_of(&page->client, sizeof page->client));
    struct listing *listing = is_scan ? *scan : NULL;
    const char *pattern = request->pattern != NULL ? request->pattern : "*";
    if (listing == NULL || strcmp(listing->pattern, pattern) != 0 ||
        strcmp(listing->last_page->result.items[0], page->arguments.items[0]) != 0) {
        listing = arena_take(&sorting->judge->arena, sizeof *listing);
        *listing = (struct listing){.first_page = page, .pattern = pattern};
        ARENA_PUSH(&sorting->judge->arena, &sorting->listings, listing);
    }
    listing->last_page = page;
    listing->is_complete = !is_scan;
    if (is_scan) {
        *scan = strcmp(page->result.items[0], "0") != 0 ? listing : NULL;
        listing->is_complete =
            *scan == NULL && strcmp(listing->first_page->arguments.items[0], "0") == 0;
    }
    return listing;
}

static void sort_page(struct sorting *sorting, const struct request *request, struct access access)
{
    const struct operation *page = access.operation;
    struct listing *listing = listing_of(sorting, page, request);
    see_presence(&access, true);
    for (size_t i = request->verb == VERB_SCAN; i < page->result.count; i++) {
        struct key *key = add_access(sorting, page->result.items[i], &access);
        ARENA_PUSH(&key->arena, &key->listed_in, listing);
        if (fnmatch(listing->pattern, key->name, 0) != 0) {
            finding_cite(judge_find(sorting->judge, PROMISE_S1, NULL,
                                    "%s was listed, and does not match the pattern",
                                    word_quote(key->name).text),
                         page);
        }
    }
}

static bool did_nothing(const struct operation *flush)
{
    return flush->reply == REPLY_ERROR && strstr(flush->result.items[0], "deleted nothing") != NULL;
}

/* A member that is out of reach cannot have logged it, and still has the keys. */
static void check_flush(struct judge *judge, const struct operation *flush)
{
    const struct era *era = judge_era_of(judge, flush->time);
    if (era == NULL || era->truth->impaired) {
        return;
    }
    struct node_set reached = era_neighbours(era, flush->node);
    struct node_set missed = node_set_difference(&era->truth->members, &reached);
    if (!node_set_is_empty(&missed)) {
        finding_cite(judge_find_in(judge, era, PROMISE_K6,
                                   "a flush was answered without word from node %u",
                                   node_set_highest(&missed)),
                     flush);
    }
}

static void sort_operation(struct sorting *sorting, const struct operation *operation)
{
    struct request request = request_of(operation);
    if (request.verb <= VERB_LOCK) {
        return;
    }
    struct judge *judge = sorting->judge;
    struct access access = access_of(judge, operation, &request);
    access.lock = judge->covers[operation - judge->history->operations.items];
    if (access.sight == SIGHT_COUNT) {
        access.count = arena_take(&judge->arena, sizeof *access.count);
        access.count->operation = operation;
        ARENA_PUSH(&judge->arena, &sorting->counts, access.count);
    }
    if (request.verb == VERB_FLUSH && access.is_acknowledged) {
        check_flush(judge, operation);
    }
    if (request.verb == VERB_FLUSH ? !did_nothing(operation)
                                   : request.verb == VERB_DBSIZE && access.strict) {
        ARENA_PUSH(&judge->arena, &sorting->to_every_key, access);
    } else if ((request.verb == VERB_SCAN || request.verb == VERB_KEYS) && access.strict) {
        sort_page(sorting, &request, access);
    }
    for (size_t i = 0; i < request.key_count; i++) {
        const char *const *words =
            operation->arguments.items + request.key_place + i * request.key_step;
        access.value = request.value_place > 0 ? words[request.value_place] : NULL;
        if (access.sight == SIGHT_TOP && operation->reply == REPLY_LIST) {
            const char *const *value = &operation->result.items[i];
            access.values = (struct texts){value, *value != NULL};
        }
        add_access(sorting, words[0], &access);
    }
}

/* A key that is not listed exactly once must have been absent at some time during the listing. */
static void add_misses(struct sorting *sorting, struct key *key)
{
    ARRAY_FOREACH_VALUE (listing, &key->listed_in) {
        listing->times_listed++;
    }
    ARRAY_FOREACH_VALUE (listing, &sorting->listings) {
        const struct operation *first = listing->first_page;
        if (listing->times_listed > 1 || (listing->times_listed == 0 && listing->is_complete &&
                                          fnmatch(listing->pattern, key->name, 0) == 0)) {
            struct access miss = {
                .time = {first->time.start_ns, listing->last_page->time.end_ns},
                .operation = first,
                .last_page = listing->last_page != first ? listing->last_page : NULL,
                .verb = VERB_SCAN,
                .strict = true,
                .was_listed_twice = listing->times_listed > 1,
            };
            see_presence(&miss, false);
            ARRAY_PUSH(&key->accesses, miss);
        }
        listing->times_listed = 0;
    }
}

/* The history is sorted, and an access begins when its operation does. */
ORDER_BY(compare_places, struct access, item->operation)

static void visit_key(struct sorting *sorting, struct key *key, void (*visit)(struct key *key))
{
    add_misses(sorting, key);
    ARRAY_FOREACH (access, &sorting->to_every_key) {
        ARRAY_PUSH(&key->accesses, *access);
    }
    ARRAY_SORT(&key->accesses, compare_places);
    key->judge = sorting->judge;
    key->atomic_from_ns = NEVER;
    ARRAY_FOREACH (access, &key->accesses) {
        if (verb_is_atomic(access->verb)) {
            key->atomic_from_ns = MIN(key->atomic_from_ns, access->time.start_ns);
        }
    }
    visit(key);
    ARRAY_FREE(&key->accesses);
    arena_free(&key->arena);
}

static void check_count(struct judge *judge, const struct key_count *count)
{
    int64_t told = count->operation->number;
    if (told >= count->least && told <= count->most) {
        return;
    }
    enum promise promise = operation_is(count->operation, "DBSIZE") ? PROMISE_S1
                           : told < count->least                    ? PROMISE_K4
                                                                    : PROMISE_K6;
    finding_cite(judge_find(judge, promise, NULL,
                            "%" PRId64 " keys were counted where at %s %" PRId64 " existed", told,
                            told < count->least ? "least" : "most",
                            told < count->least ? count->least : count->most),
                 count->operation);
}

void access_each_key(struct judge *judge, void (*visit)(struct key *key))
{
    struct sorting sorting = {.judge = judge,
                              .keys = catalog_make(&judge->arena, sizeof(struct key)),
                              .scans = catalog_make(&judge->arena, sizeof(struct listing *))};
    ARRAY_FOREACH (operation, &judge->history->operations) {
        sort_operation(&sorting, operation);
    }
    ARRAY_FOREACH_VALUE (key, &sorting.keys->records) {
        visit_key(&sorting, key, visit);
    }
    ARRAY_FOREACH_VALUE (count, &sorting.counts) {
        check_count(judge, count);
    }
}
