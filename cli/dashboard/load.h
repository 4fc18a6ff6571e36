/*
 * The dashboard's own clients, on a thread of their own: GETs and SETs at a fixed rate, whose
 * latency is charted, and a few that take turns at one lock so that it is seen to travel.
 * Any thread may call these.
 */
#pragma once

#include "cli/dashboard/access.h"

enum {
    LOAD_RATE_MAX = 1000000
};

struct load;

/* It is off at first, and lasts as long as the process. */
struct load *load_create(const struct access_point *point);

/* Requests each second; 0 turns it off. With `reads_only` it writes no key and takes no lock. */
void load_set(struct load *load, unsigned rate, bool reads_only);

/* Connects anew, so that a node that has come up gets its part. */
void load_spread(struct load *load);

/* {"rate", "reads_only", "error"}; the last is why it cannot run just now, or null. */
json_t *load_describe(struct load *load);

/* Adds "p50_ms" and "p99_ms" of the answers since the last call, if there were any. */
void load_take_latency(struct load *load, json_t *sample);
