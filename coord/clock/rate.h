/* Rates of clocks, in parts per billion. Integers only, so a seed gives one run in every build. */
#pragma once

#include "base/duration.h"
#include "base/minmax.h"

#define RATE_PPM INT64_C(1000)
#define RATE_ONE INT64_C(1000000000)

/* What a clock gains in that time. */
static inline int64_t rate_gain_ns(int64_t rate_ppb, int64_t elapsed_ns)
{
    return (int64_t)((__int128)rate_ppb * elapsed_ns / RATE_ONE);
}

/* At most RATE_ONE either way. */
static inline int64_t rate_of(int64_t gain_ns, int64_t elapsed_ns)
{
    __int128 rate_ppb = (__int128)gain_ns * RATE_ONE / MAX(elapsed_ns, 1);
    return (int64_t)MAX(MIN(rate_ppb, RATE_ONE), -RATE_ONE);
}

static inline int64_t magnitude(int64_t value)
{
    return value < 0 ? -value : value;
}
