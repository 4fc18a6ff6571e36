/*
 * The central server. A node tells the leader that it WANTs a lock. The leader queues the requests
 * and GRANTs them in order, each when the last has come back with a RELEASE. All of that is shared,
 * because the other algorithms fall back on it: see token.c and registry.c.
 */
#include "coord/mutex/state.h"

const struct mutex_algorithm central_mutex = {.want = token_want};
