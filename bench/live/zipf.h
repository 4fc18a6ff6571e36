/* Draws from 0 to `count` - 1, each with a chance in proportion to 1 / (number + 1)^exponent. */
#pragma once

#include "base/random.h"

struct zipf {
    uint32_t count;
    double *running_totals; /* null for an exponent of 0, which is uniform */
};

struct zipf zipf_create(uint32_t count, double exponent);
void zipf_free(struct zipf *zipf);

uint32_t zipf_draw(const struct zipf *zipf, struct random *random);
