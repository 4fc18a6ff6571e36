/* Clients that contend for one lock: fairness and progress, L3. The referee judges L1 and L2. */
#include "coord/mutex/state.h"
#include "tests/support/contenders.h"
#include "tests/support/referee.h"

#define HOLD_NS (5 * MILLISECOND)

/* The granting node keeps the first; the leader records the second. */
static const int leases_ms[] = {200, 5000};

/* One contender on each of these nodes, all served once. */
static struct contest *contend(struct sim_cluster *cluster, struct node_set nodes, int lease_ms)
{
    struct contest *contest = contest_create(cluster, HOLD_NS);
    NODE_SET_FOREACH (id, &nodes) {
        contest_join(contest, id, lease_ms);
    }
    contest_check_all_served(contest, SECOND);
    return contest;
}

static node_id holder(const struct contest *contest)
{
    for (size_t i = 0; i < contest->count; i++) {
        if (timer_is_running(&contest->contenders[i].hold)) {
            return contest->contenders[i].node;
        }
    }
    return NODE_NONE;
}

TEST(each_other_node_overtakes_a_waiter_once_for_each_place_in_its_queue)
{
    const node_id sizes[] = {1, 2, 3, 16};
    for (uint64_t seed = 0; seed < 36; seed++) {
        test_note("seed %llu", (unsigned long long)seed);
        node_id size = sizes[seed % 4];
        struct random random = random_stream(seed, 0);
        struct sim_cluster *cluster = referee_start(size, seed);
        struct contest *contest = contest_create(cluster, HOLD_NS);
        uint64_t queues[17] = {0};
        uint64_t busy_nodes = 0;
        for (int n = 0; n < 12; n++) {
            node_id id = (node_id)random_between(&random, 1, size);
            busy_nodes += queues[id]++ == 0;
            /* Short leases, long ones, or a mixture. */
            contest_join(contest, id, leases_ms[seed % 3 < 2 ? seed % 3 : (uint64_t)n % 2]);
        }
        sim_run_for(cluster->world, SECOND);
        contest_check_all_served(contest, SECOND);
        for (size_t i = 0; i < contest->count; i++) {
            const struct contender *contender = &contest->contenders[i];
            /* One more may be granted while its request is on its way. */
            if (contender->most_overtaken > queues[contender->node] * busy_nodes) {
                FAIL("a waiter on node %u was overtaken %llu times", contender->node,
                     (unsigned long long)contender->most_overtaken);
            }
        }
    }
}

TEST(the_token_skips_dead_nodes_within_a_second)
{
    for (size_t i = 0; i < 2; i++) {
        struct sim_cluster *cluster = referee_start(16, 1);
        struct contest *contest = contend(cluster, node_set_range(1, 8), leases_ms[i]);
        /* A bystander, the leader, a waiter's node, and the holder's two neighbours. */
        const node_id victims[] = {12, 16, 7, 3, 1};
        for (size_t v = 0; v < COUNT_OF(victims); v++) {
            test_note("%d ms, node %u killed", leases_ms[i], victims[v]);
            SIM_AWAIT(cluster, SECOND, holder(contest) == 2);
            sim_kill(cluster->world, victims[v], false);
            contest_check_all_served(contest, SECOND);
        }
    }
}

TEST(grants_resume_within_a_lease_and_a_second_of_the_holders_death)
{
    for (size_t i = 0; i < 2; i++) {
        struct sim_cluster *cluster = referee_start(16, 1);
        struct contest *contest = contend(cluster, node_set_range(9, 16), leases_ms[i]);
        const node_id victims[] = {12, 16, 9};
        for (size_t v = 0; v < COUNT_OF(victims); v++) {
            test_note("%d ms, node %u killed", leases_ms[i], victims[v]);
            SIM_AWAIT(cluster, SECOND, holder(contest) == victims[v]);
            sim_kill(cluster->world, victims[v], false);
            contest_check_all_served(contest, leases_ms[i] * MILLISECOND + SECOND);
        }
    }
}

TEST(a_silent_node_is_waited_out_only_if_it_may_have_granted)
{
    const struct {
        node_id victim;
        bool has_waiter;
        int64_t limit_ms;
    } cases[] = {{12, false, 800}, {16, false, 800}, {12, true, 1200}, {16, true, 1800}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        node_id victim = cases[i / 2].victim;
        test_note("%d ms, case %zu", leases_ms[i % 2], i / 2);
        struct sim_cluster *cluster = referee_start(16, 1);
        struct node_set nodes = node_set_range(1, 4);
        node_set_add(&nodes, cases[i / 2].has_waiter ? victim : 14);
        struct contest *contest = contend(cluster, nodes, leases_ms[i % 2]);
        SIM_AWAIT(cluster, SECOND, holder(contest) == 2);
        sim_kill(cluster->world, victim, true);
        contest_check_all_served(contest, cases[i / 2].limit_ms * MILLISECOND);
    }
}

TEST(any_lost_message_is_made_up_for)
{
    for (unsigned type = MUTEX_TOKEN; type < MUTEX_RELAY; type++) {
        if (type == MUTEX_TOO_MANY || type == MUTEX_PROGRESS) {
            continue;
        }
        test_note("%s", node_message_name((uint8_t)type));
        struct sim_cluster *cluster = referee_start(5, 1);
        struct contest *contest = contend(cluster, node_set_range(1, 2), 200);
        contest_join(contest, 3, 5000);
        struct link_rule rule = {.kind = LINK_DROP,
                                 .from = node_set_range(1, 5),
                                 .to = node_set_range(1, 5),
                                 .chance = LINK_CERTAIN,
                                 .count = 2};
        link_types_add(&rule.types, (uint8_t)type);
        sim_cluster_add_rule(cluster, rule);
        if (type == MUTEX_ASK_REPORT || type == MUTEX_REPORT) {
            sim_kill(cluster->world, 4, false);
        }
        SIM_AWAIT(
            cluster, SECOND,
            link_faults_hits(sim_hits(cluster->world), &sim_faults(cluster->world)->rules[0]) == 2);
        contest_check_all_served(contest, SECOND);
        contest_check_all_served(contest, SECOND);
    }
}

TEST(grants_go_on_when_one_direction_of_any_link_is_cut)
{
    for (unsigned n = 0; n < 2 * 4 * 4; n++) {
        node_id from = (node_id)(n / 8 + 1);
        node_id to = (node_id)(n / 2 % 4 + 1);
        test_note("%d ms, %u to %u cut", leases_ms[n % 2], from, to);
        struct sim_cluster *cluster = referee_start(4, 1);
        /* A node that is cut from the leader is not on the majority side. */
        struct node_set served = node_set_range(1, 4);
        if (from == 4 || to == 4) {
            node_set_remove(&served, MIN(from, to));
        }
        struct contest *contest = contend(cluster, served, leases_ms[n % 2]);
        sim_cluster_cut(cluster, from, to);
        sim_run_for(cluster->world, 2 * SECOND);
        for (int lap = 0; lap < 5; lap++) {
            contest_check_all_served(contest, 50 * MILLISECOND);
        }
    }
}

TEST(grants_go_on_while_the_highest_node_flaps)
{
    for (size_t i = 0; i < 2; i++) {
        test_note("%d ms", leases_ms[i]);
        struct sim_cluster *cluster = referee_start(5, 1);
        struct contest *contest = contend(cluster, node_set_range(1, 4), leases_ms[i]);
        for (int flap = 0; flap < 20; flap++) {
            sim_cluster_restart(cluster, 5, false);
            sim_run_for(cluster->world, 650 * MILLISECOND);
            contest_check_all_served(contest, 300 * MILLISECOND);
        }
    }
}

TEST(there_is_one_token_after_every_node_was_stopped)
{
    for (size_t i = 0; i < 2; i++) {
        test_note("%d ms", leases_ms[i]);
        struct sim_cluster *cluster = referee_start(5, 1);
        struct contest *contest = contend(cluster, node_set_range(1, 5), leases_ms[i]);
        for (int stop = 0; stop < 10; stop++) {
            sim_run_for(cluster->world, 1700 * MICROSECOND);
            for (node_id id = 1; id <= 5; id++) {
                sim_pause(cluster->world, id);
            }
            sim_run_for(cluster->world, MINUTE);
            for (node_id id = 1; id <= 5; id++) {
                sim_resume(cluster->world, id);
            }
            contest_check_all_served(contest, SECOND);
        }
    }
}

TEST(round_trips_of_300_ms_serve_every_waiter)
{
    for (size_t i = 0; i < 2; i++) {
        test_note("%d ms", leases_ms[i]);
        struct sim_cluster *cluster = referee_start(16, 1);
        struct contest *contest = contend(cluster, node_set_range(3, 6), leases_ms[i]);
        contest_join(contest, 14, leases_ms[i]);
        sim_cluster_delay(cluster, 150 * MILLISECOND);
        sim_run_for(cluster->world, 5 * SECOND);
        for (int lap = 0; lap < 5; lap++) {
            contest_check_all_served(contest, 10 * SECOND);
        }
    }
}

TEST(fences_and_epochs_rise_across_restarts_and_power_cuts_of_every_node)
{
    const node_id sizes[] = {1, 2, 3, 16};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct sim_cluster *cluster = referee_start(sizes[i], i);
        struct random random = random_stream(i, 0);
        for (int life = 0; life < 12; life++) {
            test_note("%u nodes, life %d", sizes[i], life);
            struct contest *contest = contest_create(cluster, 0);
            contest_join(contest, 1, 200);
            contest_join(contest, sizes[i], 600);
            /* Every third life ends during its election. */
            if (life % 3 != 1) {
                contest_check_all_served(contest, 2 * SECOND);
            }
            sim_run_for(cluster->world, random_between(&random, 0, 3 * MILLISECOND));
            for (node_id id = 1; id <= sizes[i]; id++) {
                sim_kill(cluster->world, id, true);
                if (life % 2 == 0) {
                    sim_power_cut(cluster->world, id);
                }
            }
            sim_cluster_start_cold(cluster);
        }
        CHECK(referee_epoch(cluster) >= 8);
    }
}

static bool count_lock_messages(struct sim_cluster *cluster, node_id from, node_id to,
                                struct slice message)
{
    (void)from;
    (void)to;
    *(unsigned *)cluster->filter_state += message_family_of(message.data[0]) == MESSAGE_MUTEX;
    return true;
}

TEST(a_token_that_nobody_wants_rests)
{
    struct sim_cluster *cluster = referee_start(16, 1);
    unsigned messages = 0;
    cluster->filter = count_lock_messages;
    cluster->filter_state = &messages;
    sim_call(cluster, 3, "LOCK expires 200");
    sim_call(cluster, 4, "LOCK held 3600000");
    sim_run_for(cluster->world, SECOND);
    CHECK(messages > 0);
    messages = 0;
    sim_run_for(cluster->world, 10 * SECOND);
    CHECK_EQUAL(messages, 0);
}
