/*
 * The one shared-memory segment of a cluster: the board, the faults, each node's counts of messages
 * and report, and a ring for each ordered pair of nodes. It is created before the nodes are forked.
 * Every page is reserved, so touching one cannot raise SIGBUS, and it has no name, so it ends with
 * its last process.
 */
#pragma once

#include "base/error.h"
#include "shm/board.h"
#include "shm/snapshot.h"

struct segment {
    uint8_t *memory;
    node_id node_count;
    node_id ringed_count; /* only nodes up to this id have rings between them */
    size_t report_bytes;
    /* Of each ring; 0 if there are none. */
    size_t ring_capacity;
    /* One for each node that has rings, or of size 0. They are ordinary shared memory, outside
     * /dev/shm, so a page costs nothing until it is touched. */
    uint8_t *outboxes;
    size_t outbox_bytes;
};

struct segment_wish {
    node_id node_count;
    /* Places for nodes that may be added, as far as there is room. The first few get rings. */
    node_id spare_count;
    size_t report_bytes;
    bool with_rings;
};

/* The rings shrink to the room in /dev/shm, and are left out if the smallest do not fit. False if
 * not even the board does. */
bool segment_create(struct segment *segment, struct segment_wish wish, struct error *error);
void segment_destroy(struct segment *segment);

/* The size of a segment like this one, with rings of that capacity. */
size_t segment_bytes(const struct segment *segment, size_t ring_capacity);

static inline struct board *segment_board(const struct segment *segment)
{
    return (struct board *)segment->memory;
}

static inline struct board_node *segment_node(const struct segment *segment, node_id id)
{
    return (struct board_node *)(segment_board(segment) + 1) + (id - 1);
}

/* Holds a struct link_faults. */
static inline struct snapshot *segment_faults(const struct segment *segment)
{
    return (struct snapshot *)(segment_node(segment, segment->node_count) + 1);
}

static inline uint8_t *segment_outbox(const struct segment *segment, node_id id)
{
    return segment->outboxes + (id - 1UL) * segment->outbox_bytes;
}

struct board_sent *segment_sent(const struct segment *segment, node_id id);
struct snapshot *segment_report(const struct segment *segment, node_id id);
struct spsc *segment_ring(const struct segment *segment, node_id from, node_id to);
