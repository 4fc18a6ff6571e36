/* What the ways of reaching a peer have in common. */
#pragma once

#include "base/env.h"

enum {
    LANE_COUNT = ENV_LANE_BULK + 1
};

/* One process: a message names two, so that none reaches a process started after it was sent. */
struct peer {
    node_id id;
    uint32_t incarnation;
};

struct lane_receiver {
    void (*deliver)(void *context, struct peer from, struct slice message);
    void *context;
};
