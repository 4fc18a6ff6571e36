/* Failure detection on whole simulated nodes. */
#include "tests/support/referee.h"

static bool reaches(struct sim_cluster *cluster, node_id from, node_id to)
{
    struct node_report report = sim_cluster_report(cluster, from);
    return node_set_has(&report.reachable, to);
}

/* How many of the other nodes believe that they reach it. */
static unsigned believers(struct sim_cluster *cluster, node_id peer)
{
    unsigned count = 0;
    NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
        count += id != peer && reaches(cluster, id, peer);
    }
    return count;
}

static void check_nobody_is_suspected(struct sim_cluster *cluster, int64_t duration_ns)
{
    for (int64_t ns = 0; ns < duration_ns; ns += 20 * MILLISECOND) {
        sim_run_for(cluster->world, 20 * MILLISECOND);
        NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
            struct node_report report = sim_cluster_report(cluster, id);
            CHECK(node_set_equal(&report.reachable, ring_members(cluster->ring)));
        }
    }
}

TEST(a_hang_up_and_a_restart_are_seen_at_once)
{
    const node_id sizes[] = {2, 3, 16};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        test_note("%u nodes", sizes[i]);
        struct sim_cluster *cluster = referee_start(sizes[i], 1);
        sim_kill(cluster->world, 1, false);
        SIM_AWAIT(cluster, MILLISECOND, believers(cluster, 1) == 0);
        sim_cluster_restart(cluster, 1, false);
        SIM_AWAIT(cluster, MILLISECOND, believers(cluster, 1) == sizes[i] - 1U);
    }
}

TEST(a_restarted_node_learns_who_died_before_it)
{
    struct sim_cluster *cluster = referee_start(5, 1);
    sim_kill(cluster->world, 1, false);
    sim_kill(cluster->world, 2, false);
    sim_run_for(cluster->world, SECOND);
    sim_cluster_restart(cluster, 2, false);
    SIM_AWAIT(cluster, MILLISECOND, !reaches(cluster, 2, 1));
}

TEST(a_paused_node_is_given_up_after_missed_probes_and_found_again)
{
    const node_id sizes[] = {2, 3, 16};
    for (uint64_t seed = 0; seed < 12; seed++) {
        node_id size = sizes[seed % 3];
        node_id victim = seed % 2 == 0 ? 1 : size;
        test_note("seed %llu", (unsigned long long)seed);
        struct sim_cluster *cluster = referee_start(size, seed);
        sim_run_for(cluster->world, (int64_t)seed * 97 * MILLISECOND);
        sim_pause(cluster->world, victim);
        sim_run_for(cluster->world, 350 * MILLISECOND);
        CHECK_EQUAL(believers(cluster, victim), size - 1);
        SIM_AWAIT(cluster, SECOND, believers(cluster, victim) == 0);
        sim_resume(cluster->world, victim);
        SIM_AWAIT(cluster, 300 * MILLISECOND, believers(cluster, victim) == size - 1U);
        check_nobody_is_suspected(cluster, SECOND);
    }
}

TEST(a_silent_death_is_found_by_probes_and_a_restart_at_once)
{
    struct sim_cluster *cluster = referee_start(16, 1);
    sim_kill(cluster->world, 7, true);
    SIM_AWAIT(cluster, 1200 * MILLISECOND, believers(cluster, 7) == 0);
    sim_cluster_restart(cluster, 7, false);
    SIM_AWAIT(cluster, MILLISECOND, believers(cluster, 7) == 15);
}

TEST(both_ends_of_a_one_way_cut_find_it_and_nobody_else_is_misled)
{
    const node_id cuts[][2] = {{3, 4}, {4, 3}, {2, 10}, {15, 1}, {16, 5}, {5, 16}};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        node_id from = cuts[i][0];
        node_id to = cuts[i][1];
        test_note("%u to %u", from, to);
        struct sim_cluster *cluster = referee_start(16, 1);
        sim_cluster_cut(cluster, from, to);
        SIM_AWAIT(cluster, 4 * SECOND, !reaches(cluster, from, to) && !reaches(cluster, to, from));
        sim_run_for(cluster->world, 2 * SECOND);
        CHECK_EQUAL(believers(cluster, from), 14);
        CHECK_EQUAL(believers(cluster, to), 14);
        sim_cluster_heal(cluster);
        SIM_AWAIT(cluster, 300 * MILLISECOND,
                  reaches(cluster, from, to) && reaches(cluster, to, from));
    }
}

TEST(a_cut_is_found_by_an_end_that_no_rumour_reaches)
{
    /* There is no leader to probe for it, and the link is in node 1's half of the circle. */
    struct sim_cluster *cluster = referee_start(7, 1);
    for (node_id id = 4; id <= 7; id++) {
        sim_kill(cluster->world, id, false);
    }
    sim_cluster_cut(cluster, 1, 3);
    sim_cluster_settle(cluster);
    sim_cluster_cut(cluster, 1, 2);
    SIM_AWAIT(cluster, 5 * SECOND, !reaches(cluster, 2, 1));
}

TEST(round_trips_of_300_ms_are_not_a_failure_and_hide_none)
{
    struct sim_cluster *cluster = referee_start(16, 1);
    sim_cluster_delay(cluster, 150 * MILLISECOND);
    check_nobody_is_suspected(cluster, 10 * SECOND);
    sim_pause(cluster->world, 7);
    SIM_AWAIT(cluster, 7 * SECOND, believers(cluster, 7) == 0);
    sim_resume(cluster->world, 7);
    SIM_AWAIT(cluster, 2 * SECOND, believers(cluster, 7) == 15);
}

TEST(nobody_is_suspected_after_every_node_was_stopped)
{
    struct sim_cluster *cluster = referee_start(16, 1);
    for (node_id id = 1; id <= 16; id++) {
        sim_pause(cluster->world, id);
    }
    sim_run_for(cluster->world, HOUR);
    for (node_id id = 1; id <= 16; id++) {
        sim_resume(cluster->world, id);
    }
    check_nobody_is_suspected(cluster, 2 * SECOND);
}

TEST(an_idle_clusters_messages_grow_as_its_size)
{
    const unsigned sizes[] = {1, 4, 16, 64, 256};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        test_note("%u nodes", sizes[i]);
        struct sim_cluster *cluster = referee_start(sizes[i], 1);
        sim_run_for(cluster->world, SECOND);
        uint64_t before = sim_messages_sent(cluster->world);
        sim_run_for(cluster->world, 10 * SECOND);
        uint64_t per_node_second = (sim_messages_sent(cluster->world) - before) / 10 / sizes[i];
        CHECK(per_node_second <= (sizes[i] > 1 ? 35 : 0));
    }
}
