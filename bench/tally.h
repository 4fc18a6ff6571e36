/* The mean and the range of repeated measurements. A zeroed tally is empty. */
#pragma once

#include <stddef.h>

struct tally {
    size_t count;
    double sum;
    double min;
    double max;
};

static inline void tally_add(struct tally *tally, double value)
{
    tally->min = tally->count == 0 || value < tally->min ? value : tally->min;
    tally->max = tally->count == 0 || value > tally->max ? value : tally->max;
    tally->sum += value;
    tally->count++;
}

/* Not a number if the tally is empty. */
static inline double tally_mean(const struct tally *tally)
{
    return tally->sum / (double)tally->count;
}
