/* Simulated clients that take one lock, hold it, release it and ask again, until the test ends. */
#pragma once

#include "tests/support/sim_cluster.h"

struct contender {
    struct contest *contest;
    struct sim_client *client;
    node_id node;
    int64_t lease_ms;
    uint64_t grants;
    /* The most grants that went to others between one of its requests and its own grant. */
    uint64_t most_overtaken;
    uint64_t grants_when_asked;
    uint64_t fence; /* from a grant until its release is answered, else 0 */
    struct timer hold;
};

struct contest {
    struct sim_cluster *cluster;
    int64_t hold_ns;
    uint64_t grants;
    struct contender contenders[64];
    size_t count;
};

/* The lock is named "contested". */
struct contest *contest_create(struct sim_cluster *cluster, int64_t hold_ns);
/* A contender falls silent if its node dies. */
struct contender *contest_join(struct contest *contest, node_id id, int64_t lease_ms);

/* Fails unless every contender whose node is running gets a further grant in time. */
void contest_check_all_served(struct contest *contest, int64_t limit_ns);
