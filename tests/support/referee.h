/*
 * Watches a simulated cluster's leadership and lock events, and fails the test if two leaders or
 * two holders overlap, or if an epoch or a fence falls. It lasts until the test ends.
 */
#pragma once

#include "tests/support/sim_cluster.h"

/* A settled cluster with a referee, whose highest node leads. */
struct sim_cluster *referee_start(unsigned node_count, uint64_t seed);

/* The node that acts as leader at this instant, or NODE_NONE. */
node_id referee_leader(const struct sim_cluster *cluster);
/* The latest in which any node has acted. */
uint64_t referee_epoch(const struct sim_cluster *cluster);

/* When the latest grant of a lock ends or ended. It must have had one. */
int64_t referee_lease_end_ns(const struct sim_cluster *cluster, const char *name);
