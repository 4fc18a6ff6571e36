/*
 * Whom a request asks, and whether enough have answered. Replicas come first. When some are out of
 * reach, the next nodes on the ring are fallbacks, but they count only when replicas cannot.
 */
#pragma once

#include "node/dynamo/replica/replica.h"
#include "node/dynamo/replica/task.h"

enum target_state {
    TARGET_UNASKED,
    TARGET_ASKED,
    TARGET_ANSWERED,
    TARGET_FAILED,
};

struct target {
    node_id id;
    bool is_in_sync : 1;  /* it answered as an in-sync replica */
    bool is_second : 1;   /* a replica in the second ring */
    bool is_overdue : 1;  /* it was asked before, and did not answer in time */
    bool is_outlived : 1; /* another replica knows of a later incarnation than this node does */
    bool is_stale : 1;    /* its answer to a read lacked something */
    bool is_unhinted : 1; /* a fallback was sent a write without being told that it is owed here */
    uint8_t state;        /* a target_state */
};

enum {
    QUORUM_TARGETS_MAX = RING_PREFERENCE_MAX + RING_REPLICAS_MAX
};

struct quorum {
    uint64_t position;
    bool is_strict;
    unsigned needed;
    unsigned second_needed; /* of the second ring, for a write while the ring changes */
    unsigned replica_count; /* the first targets, in order of preference */
    unsigned holder_count; /* with those that are replicas in the second ring alone, which follow */
    unsigned count;
    node_id failed_node; /* one that cannot write its log, and why */
    int failure;
    struct target targets[QUORUM_TARGETS_MAX];
};

struct quorum_count {
    unsigned in_sync;
    unsigned answered;
    unsigned pending_replicas; /* reachable, and yet to answer */
    unsigned pending;
    unsigned second_answered;
    unsigned second_pending;
};

enum quorum_verdict {
    QUORUM_WAITING,
    QUORUM_MET_STRICTLY,
    QUORUM_MET_SLOPPILY,
    QUORUM_FAILED,
};

/* How a request ended. The counts include those that might still have answered. */
struct quorum_outcome {
    enum quorum_verdict verdict;
    unsigned needed;
    unsigned in_sync;
    unsigned answered;
    node_id failed_node;
    int failure;
};

void quorum_init(const struct dynamo *dynamo, struct quorum *quorum, uint64_t position,
                 unsigned needed, bool is_strict);

/* For a write, straight after quorum_init. */
void quorum_add_second_ring(const struct dynamo *dynamo, struct quorum *quorum, unsigned needed);

/* Null if it is not a target. */
struct target *quorum_find(struct quorum *quorum, node_id id);

/* Adds fallbacks until as many nodes as there are replicas have answered or still may. */
void quorum_add_fallbacks(const struct dynamo *dynamo, struct quorum *quorum);

/* With `out_of_time`, nobody else is waited for. */
struct quorum_count quorum_count(const struct dynamo *dynamo, const struct quorum *quorum,
                                 bool out_of_time);
struct quorum_outcome quorum_outcome(const struct quorum *quorum, const struct quorum_count *count);

/* Takes in a WIRE_STORED that reports a failure. */
void quorum_note_failure(struct quorum *quorum, struct target *target, int failure);

/* The replicas that have not answered, and will not. */
struct replica_list quorum_missed(const struct dynamo *dynamo, const struct quorum *quorum);

/* Unanswered targets are to be asked again: the restarted ones, or with null all of them. */
void quorum_ask_again(struct dynamo *dynamo, struct quorum *quorum,
                      const struct node_set *restarted);

/* The longest timeout among those that were asked and have not answered. */
int64_t quorum_timeout_ns(const struct dynamo *dynamo, const struct quorum *quorum);

/* Gives the client the error. `request` is "read", "write" or "command". */
void quorum_refuse(struct dynamo *dynamo, const struct dynamo_request *client, const char *request,
                   const struct quorum_outcome *outcome);
