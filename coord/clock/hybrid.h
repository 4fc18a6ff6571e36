/*
 * A hybrid logical clock. A stamp is a time in microseconds followed by a node id. It follows the
 * wall clock, but is always above every stamp that the node has made or seen.
 */
#pragma once

#include "coord/clock/wall_clock.h"

struct hybrid_clock {
    struct wall_clock *wall;
    uint64_t highest;
};

static inline void hybrid_observe(struct hybrid_clock *clock, uint64_t stamp)
{
    clock->highest = MAX(clock->highest, stamp);
}

static inline uint64_t hybrid_stamp(struct hybrid_clock *clock, struct env *env)
{
    int64_t wall_ns = wall_clock_read_ns(clock->wall);
    uint64_t wall_us = wall_ns > 0 ? (uint64_t)(wall_ns / MICROSECOND) : 0;
    uint64_t time_us = MAX(wall_us, (clock->highest >> NODE_ID_BITS) + 1);
    clock->highest = time_us << NODE_ID_BITS | env->self;
    return clock->highest;
}
