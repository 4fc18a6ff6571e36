/*
 * A node's part in FLUSHALL. Everything stamped below the flush stamp is dead from the moment the
 * node hears of it, wherever it turns up later; the entries themselves are removed in steps.
 */
#pragma once

#include "node/dynamo/wire.h"

struct purge {
    uint64_t stamp;
    struct timer step;
    enum store_space space;
    struct store_range rest;
};

void purge_init(struct dynamo *dynamo);
void purge_free(struct dynamo *dynamo);
void purge_observe(struct dynamo *dynamo, uint64_t stamp);

static inline bool purge_is_running(const struct purge *purge)
{
    return timer_is_running(&purge->step);
}
