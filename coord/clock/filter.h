/*
 * Estimates a hardware clock's offset and drift from its last few samples.
 *
 * A sample is an interval that is certain to hold the offset. Any two limit the drift. The estimate
 * is the sample that is narrowest once its age is allowed for, carried forward at that drift.
 */
#pragma once

#include "coord/clock/rate.h"

enum {
    FILTER_ROUNDS = 8
};

struct clock_sample {
    int64_t round;     /* of the samples of one round, only the narrowest is kept */
    int64_t at_ns;     /* on the monotonic clock */
    int64_t offset_ns; /* to add to the hardware clock */
    int64_t radius_ns;
};

struct clock_estimate {
    struct clock_sample sample;
    int64_t drift_ppb;
    int64_t drift_radius_ppb;
};

/* A zeroed filter is empty. */
struct filter {
    unsigned count;
    struct clock_sample samples[FILTER_ROUNDS]; /* oldest first */
};

/* If no steady drift explains it and the earlier samples together, they are dropped. */
void filter_add(struct filter *filter, struct clock_sample sample);

/* The filter must not be empty. */
struct clock_estimate filter_estimate(const struct filter *filter);

static inline int64_t estimate_offset_ns(const struct clock_estimate *estimate, int64_t now_ns)
{
    return estimate->sample.offset_ns +
           rate_gain_ns(estimate->drift_ppb, now_ns - estimate->sample.at_ns);
}

static inline int64_t estimate_radius_ns(const struct clock_estimate *estimate, int64_t now_ns)
{
    return estimate->sample.radius_ns +
           rate_gain_ns(estimate->drift_radius_ppb, magnitude(now_ns - estimate->sample.at_ns));
}
