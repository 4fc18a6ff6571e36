/*
 * Whole numbers of things, shared out by weight. It is D'Hondt's method, which makes the greatest
 * load for each unit of weight as small as it can be.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct quota {
    uint32_t weight;
    uint32_t least;
    uint32_t most; /* what a node cannot take goes to the others, by weight */
    uint32_t held; /* a tie goes to a node that holds the thing already */
    uint32_t due;  /* the result */
};

/* Sets each `due`. `total` must lie between the sums of `least` and of `most`. */
void quota_apportion(struct quota *quotas, size_t count, uint64_t total);
