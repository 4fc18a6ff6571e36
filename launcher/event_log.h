/*
 * The launcher's event lines, which it writes with env_log. All go to its log. While `live` they
 * are shown on standard output too, which is never waited for: a reader far behind loses lines.
 */
#pragma once

#include "base/env.h"

struct event_log {
    /* Of an env's operations it has only the clock and `emit`. Its timers are the launcher's. */
    struct env env;
    int file; /* -1 if it cannot be opened */
    /* Until the cluster is ready, warnings also go to standard error under this name. */
    const char *starting_program;
    bool live;
    struct buffer unshown;
    struct timer retry;
};

void event_log_open(struct event_log *log, int folder, const char *program);
