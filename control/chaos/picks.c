#include "control/chaos/picks.h"

#include "base/duration.h"
#include "base/random.h"
#include "control/check/request.h"
#include "control/syntax/words.h"

#include <ctype.h>
#include <inttypes.h>

#define SLOW_NS (100 * MILLISECOND)

enum {
    PICKS_MAX = 3,
    /* A write across a new partition waits about half of this for the nodes to notice. */
    SPLIT_MS = 1200,
    SHORT_LEASE_MS = 1000,
    OUTLASTED_LEASE_MS_MAX = 10000,
    /* For another connection to act in. */
    MARGIN_MS = 300,
    SUBSTITUTED_REQUESTS_MAX = 2,
    SUBSTITUTES_FOR_A_REQUEST = 4,
};

struct pick {
    uint64_t after;
    struct buffer lines;
};

struct picker {
    const struct moments *moments;
    node_id node_count;
    struct random random;
    struct moment moment;
    ARRAY(struct pick) picks;
};

static struct buffer *begin_before(struct picker *picker, uint64_t request)
{
    ARRAY_PUSH(&picker->picks, (struct pick){.after = request - 1});
    return &picker->picks.items[picker->picks.count - 1].lines;
}

/* One in ten outlasts a timeout of a second or two. */
static int64_t some_ms(struct picker *picker)
{
    struct random *random = &picker->random;
    return random_chance(random, 1, 10)
               ? 100 * random_between(random, 11, 23)
               : 10 * random_between(random, 2, 6) << random_below(random, 4);
}

/* A name that a program is unlikely to have drawn by chance, and that is no pattern. */
static bool is_steady(const char *name)
{
    size_t digits = 0;
    for (const char *letter = name; *letter != '\0'; letter++) {
        digits += isdigit((uint8_t)*letter) != 0;
        if (!isalnum((uint8_t)*letter) && (letter == name || strchr(":_-./", *letter) == NULL)) {
            return false;
        }
    }
    return name[0] != '\0' && digits <= 3 && strlen(name) <= 40;
}

/* The command keeps the aim when retries or other connections have shifted the numbers. */
static void hit(struct picker *picker, const struct operation *before,
                const struct operation *target, const char *fault, int64_t duration_ms)
{
    struct buffer *out = begin_before(picker, before->request);
    const char *key = picker->moment.key;
    buffer_printf(out, "clients %s", fault);
    if (duration_ms > 0) {
        buffer_printf(out, " %" PRId64 "ms", duration_ms);
    }
    if (operation_is_read(target) || operation_verb(target) >= VERB_SET ||
        operation_verb(target) == VERB_LOCK) {
        buffer_printf(out, " --command %s", target->name);
    }
    if (random_chance(&picker->random, 1, 2) && picker->moments->is_concurrent && key != NULL &&
        is_steady(key)) {
        buffer_printf(out, " --key %s", key);
    }
    /* A program may survive one failure, and not that of its retry. */
    buffer_append_text(
        out, duration_ms == 0 && random_chance(&picker->random, 1, 5) ? " --count 4\n" : "\n");
}

static void hit_it(struct picker *picker, const char *fault, int64_t duration_ms)
{
    hit(picker, picker->moment.request, picker->moment.request, fault, duration_ms);
}

static void lose_reply(struct picker *picker)
{
    hit_it(picker, "lose-reply", 0);
}

static void lose_request(struct picker *picker)
{
    hit_it(picker, "lose-request", 0);
}

static void stall(struct picker *picker)
{
    static const char *const faults[] = {"hang", "delay", "hold"};
    const char *fault = faults[random_below(&picker->random, COUNT_OF(faults))];
    hit_it(picker, fault, some_ms(picker));
}

static void reset(struct picker *picker)
{
    buffer_append_text(begin_before(picker, picker->moment.request->request), "clients reset\n");
}

/* A read's reply goes stale while it waits, and a write does. */
static const char *worst_wait(const struct operation *request)
{
    return operation_is_read(request) ? "delay" : "hold";
}

static void outlast_lease(struct picker *picker)
{
    int64_t lease_ms = picker->moment.lease_ns / MILLISECOND;
    if (lease_ms > OUTLASTED_LEASE_MS_MAX ||
        (lease_ms > SHORT_LEASE_MS && !random_chance(&picker->random, 1, 3))) {
        stall(picker);
    } else {
        hit_it(picker, worst_wait(picker->moment.request), lease_ms + MARGIN_MS);
    }
}

static node_id any_node_but(struct picker *picker, node_id one, node_id another)
{
    struct node_set nodes = node_set_range(1, picker->node_count);
    node_set_remove(&nodes, one);
    node_set_remove(&nodes, another);
    return node_set_is_empty(&nodes) ? one : node_set_pick(&nodes, &picker->random);
}

/* The request's own, the leader's, or any. */
static node_id some_node(struct picker *picker)
{
    uint64_t choice = random_below(&picker->random, 4);
    return choice < 2    ? (node_id)MIN(picker->moment.request->node, picker->node_count)
           : choice == 2 ? picker->node_count
                         : any_node_but(picker, NODE_NONE, NODE_NONE);
}

static void add_outage(struct picker *picker, uint64_t request, const char *fault,
                       int64_t duration_ms, const char *repair)
{
    buffer_printf(begin_before(picker, request), "%s\nsleep %" PRId64 "ms\n%s\n", fault,
                  duration_ms, repair);
}

static void break_node_before(struct picker *picker, uint64_t request)
{
    static const char *const pairs[][3] = {
        {"kill", "", "restart"}, {"kill", " --silent", "restart"}, {"pause", "", "resume"}};
    const char *const *pair = pairs[random_below(&picker->random, COUNT_OF(pairs))];
    node_id id = some_node(picker);
    add_outage(picker, request, phrase_of("%s %u%s", pair[0], id, pair[1]).text, some_ms(picker),
               phrase_of("%s %u", pair[2], id).text);
}

static void break_node(struct picker *picker)
{
    break_node_before(picker, picker->moment.request->request);
}

static void break_node_after(struct picker *picker)
{
    break_node_before(picker, picker->moment.request->request + 1);
}

static void break_links(struct picker *picker)
{
    if (picker->node_count < 2) {
        break_node(picker);
        return;
    }
    node_id id = some_node(picker);
    uint64_t choice = random_below(&picker->random, 4);
    int64_t amount = 10 * random_between(&picker->random, 1, 5);
    struct phrase fault = choice == 0   ? phrase_of("partition %u", id)
                          : choice == 1 ? phrase_of("cut %u all", id)
                          : choice == 2 ? phrase_of("delay %u all %" PRId64 "ms --both", id, amount)
                                        : phrase_of("drop %u all %" PRId64 "%% --both", id, amount);
    add_outage(picker, picker->moment.request->request, fault.text, some_ms(picker), "heal");
}

/* The write is left to a sloppy quorum of two, and the read goes to the other side. A connection
 * gets there by failing, as the front door favours the majority. */
static void split(struct picker *picker)
{
    const struct operation *write = picker->moment.request;
    const struct operation *read = picker->moment.other;
    if (picker->node_count < 4 || write->node > picker->node_count) {
        break_links(picker);
        return;
    }
    node_id companion = any_node_but(picker, write->node, read->node);
    if (read->node == write->node) {
        hit(picker, write, read, "lose-request", 0);
    }
    add_outage(picker, write->request, phrase_of("partition %u,%u", write->node, companion).text,
               SPLIT_MS, "heal");
}

static const struct choice {
    enum moment_kind moment;
    unsigned weight;
    void (*add)(struct picker *picker);
} choices[] = {
    {MOMENT_WRITE, 6, lose_reply},
    {MOMENT_WRITE, 2, stall},
    {MOMENT_WRITE, 2, break_node_after},
    {MOMENT_UPDATE, 3, stall},
    {MOMENT_UPDATE, 1, break_node},
    {MOMENT_UPDATE, 1, break_links},
    {MOMENT_LOCKED, 7, outlast_lease},
    {MOMENT_LOCKED, 1, break_node},
    {MOMENT_LOCKED, 1, break_links},
    {MOMENT_READ_BACK, 5, split},
    {MOMENT_ANY, 2, lose_reply},
    {MOMENT_ANY, 2, lose_request},
    {MOMENT_ANY, 1, stall},
    {MOMENT_ANY, 1, reset},
    {MOMENT_ANY, 1, break_node},
    {MOMENT_ANY, 2, break_links},
};

/* A command comes first, so that a rare one is hit as often as the rest. */
static void add_fault(struct picker *picker)
{
    const struct choice *chosen = choices;
    uint64_t total = 0;
    for (const struct choice *choice = choices; choice < choices + COUNT_OF(choices); choice++) {
        if (picker->moments->by_command[choice->moment]->records.count > 0) {
            total += choice->weight;
            chosen = random_chance(&picker->random, choice->weight, total) ? choice : chosen;
        }
    }
    const struct catalog *commands = picker->moments->by_command[chosen->moment];
    const moment_list *list =
        commands->records.items[random_below(&picker->random, commands->records.count)];
    picker->moment = list->items[random_below(&picker->random, list->count)];
    chosen->add(picker);
}

ORDER_BY(compare_beginnings, struct pick, item->after)

void picks_write(struct buffer *out, const struct moments *moments, node_id node_count,
                 uint64_t seed)
{
    struct picker picker = {
        .moments = moments, .node_count = node_count, .random = random_stream(seed, 0)};
    for (int64_t left = random_between(&picker.random, 1, PICKS_MAX); left > 0; left--) {
        add_fault(&picker);
    }
    ARRAY_SORT(&picker.picks, compare_beginnings);
    ARRAY_FOREACH (pick, &picker.picks) {
        buffer_printf(out, PICKS_OPENING "%" PRIu64 " requests\n%s", pick->after,
                      buffer_text(&pick->lines));
        buffer_free(&pick->lines);
    }
    ARRAY_FREE(&picker.picks);
}

/* How long its key was out of this program's reach, retries included. */
static int64_t stall_ns(const struct history *history, const struct operation *request)
{
    const struct operation *end = history->operations.items + history->operations.count;
    int64_t until_ns = request->time.end_ns;
    for (const struct operation *retry = request; retry < end; retry++) {
        if (retry->client == request->client) {
            until_ns = retry->time.end_ns;
            if (operation_succeeded(retry)) {
                break;
            }
        }
    }
    return until_ns - request->time.start_ns;
}

bool picks_write_substitute(struct buffer *out, const struct history *failure, unsigned number)
{
    unsigned passed_over = number / SUBSTITUTES_FOR_A_REQUEST;
    if (passed_over >= SUBSTITUTED_REQUESTS_MAX) {
        return false;
    }
    ARRAY_FOREACH (request, &failure->operations) {
        bool has_suffered = request->fault != NULL || !operation_succeeded(request) ||
                            request->time.end_ns - request->time.start_ns >= SLOW_NS;
        if (request->request == 0 || !has_suffered ||
            !(operation_is_read(request) || operation_is_write(request)) || passed_over-- > 0) {
            continue;
        }
        /* Near the end of a run, there may be no other connection left to race with. */
        uint64_t after = (request->request - 1) / (number % SUBSTITUTES_FOR_A_REQUEST < 2 ? 2 : 1);
        int64_t tenths = stall_ns(failure, request) / (100 * MILLISECOND) + MARGIN_MS / 100;
        buffer_printf(out, PICKS_OPENING "%" PRIu64 " requests\nclients %s --command %s\n", after,
                      number % 2 == 0
                          ? phrase_of("%s %" PRId64 "00ms", worst_wait(request), tenths).text
                          : "lose-reply",
                      request->name);
        return true;
    }
    return false;
}
