/*
 * How a node learns who has something for it: a bit for each caller, so that a poll does not grow
 * with the cluster, and an eventfd that is written only while the node sleeps. The eventfd is
 * watched edge-triggered and never read. Zeroed memory is a doorbell whose owner is awake.
 *
 * A caller killed or stopped at any instruction cannot make the owner miss another caller.
 */
#pragma once

#include "base/node_set.h"
#include "shm/spsc.h"

enum {
    /* The launcher calls under the one id that no node has. */
    DOORBELL_LAUNCHER = NODE_NONE
};

struct doorbell {
    /* Odd while the owner sleeps. It only rises, so each sleep has a number of its own. */
    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t nap;
    _Atomic uint64_t callers[NODE_SET_WORDS];
};

/* Whatever the caller wrote before this is visible to the owner that takes the call. */
void doorbell_ring(struct doorbell *bell, int eventfd, node_id caller);

/* The rest are for the owner. No caller is above `highest`. */

bool doorbell_has_callers(struct doorbell *bell, node_id highest);
struct node_set doorbell_take_callers(struct doorbell *bell, node_id highest);

/* True if the owner may now wait on the eventfd. Either way, doorbell_wake follows. */
bool doorbell_doze(struct doorbell *bell, node_id highest);
void doorbell_wake(struct doorbell *bell);
