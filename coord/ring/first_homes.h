/* Evens out which node comes first in each arc. That changes only an order, and moves no copy. */
#pragma once

#include "coord/ring/layout.h"

/* Reorders the homes of equal arcs so that first homes follow weight, as far as the homes allow. */
void first_homes_balance(struct arc_table *table, const struct ring_options *options);
