/* When a node changes cores. The yields and their times are made up, and the moves are real. */
#include "base/duration.h"
#include "node/io/affinity.h"
#include "tests/support/test.h"

#include <sched.h>

#define LONG_NS (400 * MICROSECOND)
#define SHORT_NS (100 * MICROSECOND)

static struct {
    struct board_yields board;
    cpu_set_t given;
    struct affinity affinity;
    int64_t now_ns;
} rig;

static void clean_up(void *context)
{
    (void)context;
    sched_setaffinity(0, sizeof rig.given, &rig.given);
}

static void start(void)
{
    CHECK(sched_getaffinity(0, sizeof rig.given, &rig.given) == 0);
    test_defer(clean_up, NULL);
    rig.affinity = (struct affinity){0};
    rig.now_ns += HOUR;
}

static int confine_to_one_core(void)
{
    int core = sched_getcpu();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    return core;
}

struct peer_yields {
    int core;
    int64_t mean_ns;
    int64_t age_ns;
};

/* True if the node chose to move. */
static bool yield_once(int64_t took_ns, struct peer_yields peer)
{
    rig.now_ns += took_ns;
    rig.board.core = peer.core;
    rig.board.mean_ns = peer.mean_ns;
    rig.board.measured_ns = rig.now_ns - peer.age_ns;
    affinity_note_yield(&rig.affinity, &rig.board, rig.now_ns - took_ns, rig.now_ns);
    return rig.board.moved_ns == rig.now_ns;
}

static unsigned count_moves(int64_t took_ns, struct peer_yields peer)
{
    unsigned moves = 0;
    rig.affinity = (struct affinity){.core = -1};
    for (int i = 0; i < 300; i++) {
        moves += yield_once(took_ns, peer);
    }
    return moves;
}

TEST(a_node_follows_only_a_peer_that_now_waits_far_less_on_another_core)
{
    start();
    int core = confine_to_one_core();
    CHECK_EQUAL(count_moves(LONG_NS, (struct peer_yields){core, SHORT_NS, 0}), 0);
    CHECK_EQUAL(count_moves(LONG_NS, (struct peer_yields){!core, LONG_NS * 2 / 3, 0}), 0);
    CHECK_EQUAL(count_moves(LONG_NS, (struct peer_yields){!core, SHORT_NS, SECOND}), 0);
    CHECK_EQUAL(count_moves(10 * MICROSECOND, (struct peer_yields){!core, MICROSECOND, 0}), 0);
    CHECK(count_moves(LONG_NS, (struct peer_yields){!core, SHORT_NS, 0}) > 0);
}

TEST(a_node_that_stays_publishes_its_mean)
{
    start();
    int core = confine_to_one_core();
    for (int i = 0; i < 10; i++) {
        rig.now_ns += LONG_NS;
        affinity_note_yield(&rig.affinity, &rig.board, rig.now_ns - SHORT_NS, rig.now_ns);
    }
    CHECK_EQUAL(rig.board.core, core);
    CHECK_EQUAL(rig.board.mean_ns, SHORT_NS);
    CHECK(rig.now_ns - rig.board.measured_ns < MILLISECOND);
}

TEST(a_node_stays_while_another_has_just_moved)
{
    start();
    int core = confine_to_one_core();
    for (int i = 0; i < 300; i++) {
        rig.board.moved_ns = rig.now_ns;
        CHECK(!yield_once(LONG_NS, (struct peer_yields){!core, SHORT_NS, 0}));
    }
}

TEST(a_node_that_keeps_sleeping_stays)
{
    start();
    int core = confine_to_one_core();
    for (int i = 0; i < 300; i++) {
        affinity_note_sleep(&rig.affinity);
        CHECK(!yield_once(LONG_NS, (struct peer_yields){!core, SHORT_NS, 0}));
    }
}

TEST(a_node_never_leaves_the_cores_that_it_was_given)
{
    start();
    int core = confine_to_one_core();
    count_moves(LONG_NS, (struct peer_yields){!core, SHORT_NS, 0});
    cpu_set_t after;
    CHECK(sched_getaffinity(0, sizeof after, &after) == 0);
    CHECK(CPU_COUNT(&after) == 1 && CPU_ISSET(core, &after));
}

/* The kernel may move it on at once, so it has many chances to be seen there. */
TEST(a_node_reaches_each_of_its_cores_and_is_not_left_pinned)
{
    start();
    for (int core = 0; core < CPU_SETSIZE; core++) {
        for (int yields = 0; CPU_ISSET(core, &rig.given) && sched_getcpu() != core; yields++) {
            CHECK(yields < 10000);
            yield_once(LONG_NS, (struct peer_yields){core, SHORT_NS, 0});
        }
    }
    cpu_set_t after;
    CHECK(sched_getaffinity(0, sizeof after, &after) == 0);
    CHECK(CPU_EQUAL(&after, &rig.given));
}
