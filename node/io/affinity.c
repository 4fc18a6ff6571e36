#include "node/io/affinity.h"

#include "base/array.h"
#include "base/duration.h"

#include <sched.h>

/* Of a mean, and between two moves in the cluster, so that the second sees what the first did. */
#define INTERVAL_NS MILLISECOND
/* A shorter wait is not worth a move. */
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

/* One comparison, so the cost does not grow with the cluster. */
static void compare_with_last(struct board_yields *board, int core, int64_t mean_ns, int64_t now_ns)
{
    int64_t moved_ns = board->moved_ns;
    int last_core = board->core;
    if (last_core != core && now_ns - board->measured_ns <= INTERVAL_NS &&
        mean_ns >= MAX(2 * board->mean_ns, WAIT_MIN_NS) && now_ns - moved_ns >= INTERVAL_NS &&
        atomic_compare_exchange_strong(&board->moved_ns, &moved_ns, now_ns)) {
        move_to(last_core);
    } else {
        board->core = core;
        board->mean_ns = mean_ns;
        board->measured_ns = now_ns;
    }
}

void affinity_note_yield(struct affinity *affinity, struct board_yields *board, int64_t began_ns,
                         int64_t ended_ns)
{
    int core = sched_getcpu();
    affinity->yielded_ns += ended_ns - began_ns;
    affinity->yield_count++;
    if (core == affinity->core) {
        if (ended_ns - affinity->since_ns < INTERVAL_NS) {
            return;
        }
        compare_with_last(board, core, affinity->yielded_ns / affinity->yield_count, ended_ns);
    }
    *affinity = (struct affinity){core, .since_ns = ended_ns};
}
