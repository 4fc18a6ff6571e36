/*
 * Moves a busy node to a core where it waits less. The kernel shares out runnable processes by
 * their number, and one that yields stays runnable. So it leaves half of the nodes to queue behind
 * a busy client on one core, while the rest yield to each other on the next.
 *
 * A node only moves: it is never pinned, and never leaves the cores that it was given.
 */
#pragma once

#include "shm/board.h"

/* The node's yields on this core since it last took their mean. It starts zeroed. */
struct affinity {
    int core;
    int64_t since_ns;
    int64_t yielded_ns;
    int64_t yield_count;
};

void affinity_note_yield(struct affinity *affinity, struct board_yields *board, int64_t began_ns,
                         int64_t ended_ns);

/* A node that sleeps now and then needs no help: the kernel picks a core each time that it wakes.
 */
static inline void affinity_note_sleep(struct affinity *affinity)
{
    affinity->core = -1;
}
