#include "node/io/affinity.h"

#include "base/array.h"
#include "base/duration.h"

#include <sched.h>

/* Of a mean, and between two moves in the cluster, so that the second sees what the first did. */
#define INTERVAL_NS MILLISECOND
/* A move takes about this long. */
#define WAIT_MIN_NS (50 * MICROSECOND)

static void move_to(int core)
{
    cpu_set_t allowed;
    cpu_set_t target;
    CPU_ZERO(&target);
    CPU_SET((size_t)core, &target);
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_ISSET((size_t)core, &allowed) &&
        sched_setaffinity(0, sizeof target, &target) == 0) {
        sched_setaffinity(0, sizeof allowed, &allowed);
    }
}

/* It looks at one peer, which the clock picks, so the cost does not grow with the cluster. */
static void follow_a_peer(const struct segment *segment, int core, int64_t wait_ns, int64_t now_ns)
{
    const struct board_yields *peer =
        &segment_node(segment, (node_id)(1 + now_ns / MICROSECOND % segment->node_count))->yields;
    _Atomic int64_t *moved_ns = &segment_board(segment)->moved_ns;
    int64_t last_ns = *moved_ns;
    int peer_core = peer->core;
    if (peer_core != core && now_ns - peer->measured_ns <= 2 * INTERVAL_NS &&
        wait_ns >= MAX(2 * peer->mean_ns, WAIT_MIN_NS) && now_ns - last_ns >= INTERVAL_NS &&
        atomic_compare_exchange_strong(moved_ns, &last_ns, now_ns)) {
        move_to(peer_core);
    }
}

void affinity_note_yield(struct affinity *affinity, const struct segment *segment, node_id self,
                         int64_t began_ns, int64_t ended_ns)
{
    struct board_yields *published = &segment_node(segment, self)->yields;
    int core = sched_getcpu();
    if (core != affinity->core) {
        published->measured_ns = 0;
        *affinity = (struct affinity){core, .since_ns = ended_ns};
        return;
    }
    affinity->yielded_ns += ended_ns - began_ns;
    affinity->yield_count++;
    if (ended_ns - affinity->since_ns >= INTERVAL_NS) {
        int64_t mean_ns = affinity->yielded_ns / affinity->yield_count;
        published->core = core;
        published->mean_ns = mean_ns;
        published->measured_ns = ended_ns;
        *affinity = (struct affinity){core, .since_ns = ended_ns};
        follow_a_peer(segment, core, mean_ns, ended_ns);
    }
}
