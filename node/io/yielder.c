#include "node/io/yielder.h"

#include "node/io/clock.h"

#include <sched.h>
#include <sys/param.h>

/* After a lull this long, the few turns of a heartbeat are no sign that more will follow. */
#define LULL_NS (20 * MILLISECOND)
enum {
    BUSY_STREAK = 8
};

/* A yield to a program that computes, such as a compiler, gives away a whole time slice, where a
 * sleeper would be woken at once. The cluster's own load makes slow yields too, and those pay, in
 * larger batches. So a slow yield is wasted if the node has had far less than its share of the
 * processor since the last one, and after a few of those in a row it does without for a while. */
#define SLOW_YIELD_NS MILLISECOND
#define BAN_NS SECOND
enum {
    WAIT_TO_WORK_RATIO_MIN = 32,
    WASTED_YIELDS_MAX = 3,
};

void yielder_note_turn(struct yielder *yielder, int64_t now_ns)
{
    bool had_lull = now_ns - yielder->turn_ns >= LULL_NS;
    yielder->streak = had_lull ? 0 : MIN(yielder->streak + 1, BUSY_STREAK);
    yielder->turn_ns = now_ns;
}

static void judge_slow_yield(struct yielder *yielder, int64_t began_ns, int64_t took_ns)
{
    int64_t worked_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t ratio = MAX(WAIT_TO_WORK_RATIO_MIN, 2 * yielder->node_count);
    bool is_wasted = (worked_ns - yielder->worked_ns) * ratio < took_ns;
    yielder->worked_ns = worked_ns;
    yielder->wasted_count = is_wasted ? yielder->wasted_count + 1 : 0;
    if (yielder->wasted_count >= WASTED_YIELDS_MAX) {
        yielder->banned_until_ns = began_ns + BAN_NS;
    }
}

bool yielder_yield(struct yielder *yielder, unsigned count, int64_t now_ns)
{
    if (yielder->streak < BUSY_STREAK || count == YIELDS_BEFORE_SLEEP ||
        now_ns < yielder->banned_until_ns) {
        return false;
    }
    sched_yield();
    int64_t took_ns = clock_now_ns() - now_ns;
    if (took_ns >= SLOW_YIELD_NS) {
        judge_slow_yield(yielder, now_ns, took_ns);
    }
    return true;
}
