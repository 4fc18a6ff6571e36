/* What a node process runs on the real env: Ringside's node (node_program.h), or a test's own. */
#pragma once

#include "base/env.h"
#include "base/error.h"

struct program {
    /* Runs in the new process and fills in `handler`. Returns what `report` is given, or null with
     * the reason in `error`. */
    void *(*start)(struct env *env, const void *options, struct env_handler *handler,
                   struct error *error);
    /* Writes `report_bytes` bytes without pointers. It runs between turns, and must be quick. */
    void (*report)(void *instance, void *out);
    size_t report_bytes;
};
