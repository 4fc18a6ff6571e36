/*
 * Placement: which nodes hold a key. A ring is immutable, and a pure function of its options.
 *
 * Keys hash with MD5 onto a 128-bit ring. Virtual nodes stand at the ends of 2^64-wide slots, so
 * the top half of a hash, its position, decides. An arc is the run of positions that ends at one
 * virtual node; all its keys have the same homes.
 */
#pragma once

#include "base/node_set.h"

enum {
    RING_REPLICAS_MAX = 16,
    RING_WEIGHT_UNIT = 1000, /* weights count thousandths */
    RING_POINTS_MAX = 1 << 22,
};

struct ring_options {
    uint64_t seed;
    unsigned node_count;
    unsigned vnodes;         /* for each unit of weight */
    unsigned replicas;       /* at most `node_count` */
    const uint32_t *weights; /* node 1's first; null if all are one unit */
};

struct ring_arc {
    uint64_t first;
    uint64_t last;        /* included */
    const node_id *homes; /* the preference list: `ring_replicas` distinct nodes */
};

struct ring;

/* The number of virtual nodes that these options ask for, which must not pass RING_POINTS_MAX. */
uint64_t ring_point_count(const struct ring_options *options);

struct ring *ring_create(const struct ring_options *options);
void ring_destroy(struct ring *ring);

unsigned ring_replicas(const struct ring *ring);
const struct node_set *ring_members(const struct ring *ring);

/* Arcs cover all positions in rising order. The one that wraps around is listed as two. */
size_t ring_arc_count(const struct ring *ring);
struct ring_arc ring_arc(const struct ring *ring, size_t index);
size_t ring_arc_index(const struct ring *ring, uint64_t position);

struct ring_arc_list {
    const uint32_t *indexes; /* rising */
    size_t count;
};

/* The arcs that a member is a home of. */
struct ring_arc_list ring_arcs_of(const struct ring *ring, node_id id);

/* The same, without those that end before `position`. */
struct ring_arc_list ring_arcs_from(const struct ring *ring, node_id id, uint64_t position);

const node_id *ring_homes(const struct ring *ring, uint64_t position);
bool ring_is_home(const struct ring *ring, const node_id *homes, node_id id);

/* The first node clockwise from `position` that is not in `skipped`, or NODE_NONE. */
node_id ring_next_node(const struct ring *ring, uint64_t position, const struct node_set *skipped);

/* The node's part of all copies on the ring, from 0 to 1. */
double ring_share(const struct ring *ring, node_id id);
