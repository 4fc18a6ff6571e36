/* C1: a node's TIME replies never go back, except across a skew or a restart of that node. */
#include "control/check/judge.h"

enum {
    /* Replies to different clients overlap, so the one just before may prove nothing. */
    COMPARED_REPLIES_MAX = 16
};

struct reading {
    const struct operation *operation;
    long long seconds;
    long long microseconds;
};

typedef ARRAY(struct reading) reading_list;

static bool reads_less(struct reading a, struct reading b)
{
    return a.seconds != b.seconds ? a.seconds < b.seconds : a.microseconds < b.microseconds;
}

/* A node that has left the ring may give its id to a new one. */
static bool may_have_stepped(const struct history *history, node_id id, struct interval time)
{
    ARRAY_FOREACH (fault, &history->faults) {
        bool sets_clock = (fault->effects & (FAULT_CRASHES | FAULT_SKEWS)) != 0 &&
                          node_set_has(&fault->nodes, id);
        if (intervals_meet(fault->time, time) &&
            (sets_clock || !node_set_has(&fault->members, id))) {
            return true;
        }
    }
    return false;
}

static void check_reply(struct judge *judge, const reading_list *before, struct reading reading)
{
    const struct operation *later = reading.operation;
    for (size_t back = 1; back <= MIN(before->count, COMPARED_REPLIES_MAX); back++) {
        struct reading other = before->items[before->count - back];
        const struct operation *earlier = other.operation;
        if (reads_less(reading, other) && earlier->time.end_ns <= later->time.start_ns &&
            !may_have_stepped(judge->history, later->node,
                              (struct interval){earlier->time.start_ns, later->time.end_ns})) {
            finding_cite(
                judge_find(judge, PROMISE_C1, NULL, "the clock of node %u went back", later->node),
                earlier, later);
            return;
        }
    }
}

void check_clocks(struct judge *judge)
{
    reading_list readings[NODE_ID_MAX + 1] = {0};
    ARRAY_FOREACH (operation, &judge->history->operations) {
        if (operation->reply == REPLY_LIST && operation_is(operation, "TIME")) {
            const char *const *parts = operation->result.items;
            struct reading reading = {operation, strtoll(parts[0], NULL, 10),
                                      strtoll(parts[1], NULL, 10)};
            check_reply(judge, &readings[operation->node], reading);
            ARENA_PUSH(&judge->arena, &readings[operation->node], reading);
        }
    }
}
