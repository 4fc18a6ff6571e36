/*
 * The correction that a node adds to its hardware clock. It never jumps: it follows a target that
 * may drift, and closes the gap to it at a fixed rate. Times are on the monotonic clock.
 */
#pragma once

#include "coord/clock/rate.h"

struct slew {
    int64_t divisor; /* the gap closes by one part in this many of the time that passes */
    int64_t since_ns;
    /* The target and the gap to it, as of then. */
    int64_t target_ns;
    int64_t left_ns;
    int64_t drift_ppb;
};

static inline int64_t slew_left_ns(const struct slew *slew, int64_t now_ns)
{
    int64_t done_ns =
        MIN(MAX(now_ns - slew->since_ns, 0) / slew->divisor, magnitude(slew->left_ns));
    return slew->left_ns < 0 ? slew->left_ns + done_ns : slew->left_ns - done_ns;
}

static inline int64_t slew_correction_ns(const struct slew *slew, int64_t now_ns)
{
    return slew->target_ns + rate_gain_ns(slew->drift_ppb, now_ns - slew->since_ns) -
           slew_left_ns(slew, now_ns);
}

static inline void slew_aim(struct slew *slew, int64_t now_ns, int64_t target_ns, int64_t drift_ppb)
{
    int64_t left_ns = target_ns - slew_correction_ns(slew, now_ns);
    *slew = (struct slew){slew->divisor, now_ns, target_ns, left_ns, drift_ppb};
}
