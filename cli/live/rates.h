/* Requests each second, from the counters in two reports of `status`. */
#pragma once

#include <jansson.h>

/* {"reads", "writes", "unavailable"} for the whole, and under "nodes" the same for each id. */
json_t *rates_between(const json_t *earlier, const json_t *later, double seconds);
