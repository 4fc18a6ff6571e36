/*
 * Whom a request asks, and whether enough have answered. Homes come first. When some are out of
 * reach, the next nodes on the ring stand in, but they count only when homes cannot.
 */
#pragma once

#include "base/error.h"
#include "coord/ring/ring.h"
#include "node/dynamo/task.h"

enum target_state {
    TARGET_UNASKED,
    TARGET_ASKED,
    TARGET_ANSWERED,
    TARGET_FAILED,
};

struct target {
    node_id id;
    bool filled; /* it answered as a filled home */
    enum target_state state;
};

enum {
    QUORUM_TARGETS_MAX = 2 * RING_REPLICAS_MAX
};

struct quorum {
    uint64_t position;
    unsigned needed;
    unsigned home_count; /* the first targets, in order of preference */
    unsigned count;
    struct target targets[QUORUM_TARGETS_MAX];
};

struct tally {
    unsigned filled;
    unsigned answered;
    unsigned pending_homes; /* reachable, and yet to answer */
    unsigned pending;
};

enum verdict {
    VERDICT_WAIT,
    VERDICT_FULL,
    VERDICT_SLOPPY,
    VERDICT_FAILED,
};

void quorum_init(const struct dynamo *dynamo, struct quorum *quorum, uint64_t position,
                 unsigned needed);

/* Null if it is not a target. */
struct target *quorum_find(struct quorum *quorum, node_id id);
struct target *quorum_add(struct quorum *quorum, node_id id);

/* Adds stand-ins until as many nodes as there are homes have answered or still may. */
void quorum_add_stand_ins(const struct dynamo *dynamo, struct quorum *quorum);

bool quorum_is_pending(const struct dynamo *dynamo, const struct target *target);
struct tally quorum_tally(const struct dynamo *dynamo, const struct quorum *quorum);

/* With `out_of_time`, nobody else is waited for. */
enum verdict quorum_verdict(const struct dynamo *dynamo, const struct quorum *quorum,
                            bool out_of_time);

/* Unanswered targets are to be asked again: the restarted ones, or with null all of them. */
void quorum_ask_again(struct dynamo *dynamo, struct quorum *quorum,
                      const struct node_set *restarted);

/* The longest timeout among those that were asked and have not answered. */
int64_t quorum_timeout_ns(const struct dynamo *dynamo, const struct quorum *quorum);

void quorum_describe_failure(const struct dynamo *dynamo, const char *request, struct tally tally,
                             unsigned needed, struct error *error);
