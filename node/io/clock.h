/* The host's clocks, in nanoseconds. */
#pragma once

#include "base/duration.h"

#include <time.h>

static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* Monotonic, the same in every process, and running through suspend. */
static inline int64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_BOOTTIME);
}
