/*
 * Which nodes hold a key: a layout, indexed for a live node. A ring is immutable.
 *
 * Keys hash with MD5 onto a 128-bit ring. Arcs end at the ends of 2^64-wide slots, so the top half
 * of a hash, its position, decides. An arc is a run of positions whose keys have the same replicas.
 */
#pragma once

#include "coord/ring/layout.h"

enum {
    RING_PREFERENCE_MAX = 2 * RING_REPLICAS_MAX /* in an overlay */
};

struct ring_arc {
    uint64_t first;
    uint64_t last;           /* included */
    const node_id *replicas; /* the preference list: `ring_replica_count` distinct nodes */
};

struct ring;

/* The first eight bytes of the key's MD5, big-endian. */
uint64_t ring_position(struct slice key);

/* There must be a member, and `ring_point_count` must not pass RING_POINTS_MAX. */
struct ring *ring_create(const struct ring_options *options);

/*
 * The next ring, after any number of joins, leaves and changes of weight. `weights` has NODE_ID_MAX
 * entries, node 1's first, for which `ring_point_count_after` must be from 1 to RING_POINTS_MAX.
 * The result may depend on `old`, so it is passed on by `ring_encode`, not made again from options.
 */
struct ring *ring_change(const struct ring *old, const uint32_t *weights);
uint64_t ring_point_count_after(const struct ring *old, const uint32_t *weights);
/* The same, when zones and places change too. */
struct ring *ring_follow(const struct ring *old, const struct ring_options *options);

/* A ring whose replicas are those of `a` and then the others of `b`. Its preference lists are
 * padded with NODE_NONE. It cannot be changed or encoded. */
struct ring *ring_overlay(const struct ring *a, const struct ring *b);

void ring_destroy(struct ring *ring);

void ring_encode(struct buffer *out, const struct ring *ring);
/* Null, with the reader failed, if the input is malformed. */
struct ring *ring_decode(struct reader *in);

const struct layout *ring_layout(const struct ring *ring);

/* 0 for a node that is not a member. */
uint32_t ring_weight(const struct ring *ring, node_id id);

/* Null if the ring has no zones. */
const struct zones *ring_zones(const struct ring *ring);
/* Null then too, and for a node that is not a member. */
const char *ring_zone_name(const struct ring *ring, node_id id);
struct node_set ring_zone_members(const struct ring *ring, unsigned zone);

/* The replica count of the options, capped at the number of members. */
unsigned ring_replica_count(const struct ring *ring);
const struct node_set *ring_members(const struct ring *ring);

/* Arcs cover all positions in rising order. The one that wraps around is listed as two. */
size_t ring_arc_count(const struct ring *ring);
struct ring_arc ring_arc(const struct ring *ring, size_t index);
size_t ring_arc_index(const struct ring *ring, uint64_t position);

struct ring_arc_list {
    const uint32_t *indexes; /* rising */
    size_t count;
};

/* The arcs that a node is a replica of: perhaps none, for a very light member under `modulo`. */
struct ring_arc_list ring_arcs_of(const struct ring *ring, node_id id);

/* The same, without those that end before `position`. */
struct ring_arc_list ring_arcs_from(const struct ring *ring, node_id id, uint64_t position);

const node_id *ring_preference_list(const struct ring *ring, uint64_t position);
/* Begins to fetch the lists of several positions at once. */
void ring_prefetch(const struct ring *ring, const uint64_t *positions, size_t count);
bool ring_is_replica(const struct ring *ring, const node_id *replicas, node_id id);

/* `ring_replica_count`, or for an overlay perhaps fewer. */
unsigned ring_preference_count(const struct ring *ring, const node_id *replicas);

/* The first node clockwise from `position` that is not in `skipped`, or NODE_NONE. */
node_id ring_next_node(const struct ring *ring, uint64_t position, const struct node_set *skipped);

/* The same, but by preference one in a zone that has none of `used`. */
node_id ring_next_fallback(const struct ring *ring, uint64_t position,
                           const struct node_set *skipped, const struct node_set *used);

/* Its part of the ring, from 0 to 1. */
static inline double ring_arc_share(struct ring_arc arc)
{
    return ((double)(arc.last - arc.first) + 1) / 0x1p64;
}

/* The node's part of all copies on the ring, from 0 to 1. */
double ring_share(const struct ring *ring, node_id id);

/* Of several nodes together, and the weight in whole units. */
double ring_share_of(const struct ring *ring, const struct node_set *nodes);
double ring_weight_of(const struct ring *ring, const struct node_set *nodes);
