/* Deadlines under wrong clocks and failures, on whole simulated nodes. */
#include "coord/clock/protocol.h"
#include "tests/support/siblings.h"

static struct sim_cluster *start_unsynchronised(unsigned node_count)
{
    struct cluster_config config = cluster_config_default(node_count);
    config.clock_sync = WALL_CLOCK_OFF;
    return sim_cluster_start_with(&config, 1);
}

static void skew(struct sim_cluster *cluster, node_id first, node_id last, int64_t offset_ns)
{
    for (node_id id = first; id <= last; id++) {
        sim_skew(cluster->world, id, offset_ns);
    }
}

static void check_minute_left(struct sim_cluster *cluster, node_id via, const char *key)
{
    long left = strtol(sim_call(cluster, via, "TTL %s", key), NULL, 10);
    if (left < 55 || left > 60) {
        FAIL("node %u gives %s %ld s to live", via, key, left);
    }
}

static uint64_t live_keys(struct sim_cluster *cluster)
{
    uint64_t total = 0;
    NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
        if (sim_state(cluster->world, id) == SIM_RUNNING) {
            total += sim_cluster_report(cluster, id).store.keys;
        }
    }
    return total;
}

TEST(a_minority_of_wrong_clocks_changes_no_deadline)
{
    for (unsigned size = 3; size <= 8; size++) {
        for (int64_t offset_ns = -HOUR; offset_ns <= HOUR; offset_ns += 2 * HOUR) {
            test_note("%u nodes, %s", size, duration_format(offset_ns).text);
            struct sim_cluster *cluster = sim_cluster_start(size);
            CHECK_TEXT(sim_call(cluster, (node_id)size, "SET before v EX 60"), "OK");
            skew(cluster, 1, (node_id)((size - 1) / 2), offset_ns);
            /* Before anyone has heard of the step, and after. */
            for (int round = 0; round < 2; round++) {
                CHECK_TEXT(sim_call(cluster, 1, "SET after v EX 60"), "OK");
                CHECK_TEXT(sim_call(cluster, 1, "SET brief v PX 5"), "OK");
                sim_run_for(cluster->world, 7 * MILLISECOND);
                CHECK_TEXT(sim_call(cluster, 1, "PERSIST brief"), "0");
                NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
                    check_minute_left(cluster, id, "before");
                    check_minute_left(cluster, id, "after");
                }
                sim_cluster_settle(cluster);
            }
        }
    }
}

TEST(a_majority_of_clocks_decides_for_a_node_that_slept_or_was_cut_off)
{
    struct sim_cluster *cluster = start_unsynchronised(5);
    CHECK_TEXT(sim_call(cluster, 1, "SET k v EX 60"), "OK");
    sim_pause(cluster->world, 4);
    sim_cluster_partition(cluster, node_set_range(5, 5));
    skew(cluster, 1, 3, HOUR);
    sim_cluster_settle(cluster);
    sim_resume(cluster->world, 4);
    sim_cluster_heal(cluster);
    sim_cluster_settle(cluster);
    CHECK_TEXT(sim_call(cluster, 1, "SET fresh v EX 60"), "OK");
    NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
        CHECK_TEXT(sim_call(cluster, id, "EXISTS k"), "0");
        check_minute_left(cluster, id, "fresh");
    }
}

TEST(news_of_a_step_is_repeated_until_it_arrives)
{
    static const uint8_t types[] = {MEDIAN_MOVED, MEDIAN_ASK, MEDIAN_ANSWER};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct sim_cluster *cluster = start_unsynchronised(3);
        CHECK_TEXT(sim_call(cluster, 1, "SET k v EX 60"), "OK");
        sim_cluster_lose(cluster, types[i], 8);
        skew(cluster, 1, 2, HOUR);
        sim_cluster_settle(cluster);
        CHECK_TEXT(sim_call(cluster, 3, "EXISTS k"), "0");
    }
}

TEST(clocks_that_were_read_over_slow_links_are_read_again)
{
    struct sim_cluster *cluster = start_unsynchronised(5);
    sim_cluster_delay(cluster, 100 * MILLISECOND);
    sim_run_for(cluster->world, 3 * SECOND);
    /* An answer that fits a round trip of 200 ms moves no vote. */
    skew(cluster, 1, 4, 50 * MILLISECOND);
    sim_run_for(cluster->world, 3 * SECOND);
    sim_cluster_heal(cluster);
    sim_run_for(cluster->world, 5 * SECOND);
    int64_t apart_ns = sim_cluster_report(cluster, 1).median_offset_ns -
                       sim_cluster_report(cluster, 5).median_offset_ns;
    CHECK(llabs(apart_ns) < MILLISECOND);
}

TEST(a_node_that_starts_with_a_wrong_clock_asks_before_it_serves)
{
    for (int64_t offset_ns = -HOUR; offset_ns <= HOUR; offset_ns += 2 * HOUR) {
        struct sim_cluster *cluster = start_unsynchronised(3);
        /* With node 3 dead, only node 2's word can break the tie. */
        sim_kill(cluster->world, 3, false);
        sim_cluster_delay(cluster, 20 * MILLISECOND);
        skew(cluster, 1, 1, offset_ns);
        sim_cluster_restart(cluster, 1, false);
        CHECK_TEXT(sim_call(cluster, 1, "SET k v EX 60"), "OK");
        check_minute_left(cluster, 1, "k");
        check_minute_left(cluster, 2, "k");
    }
}

TEST(a_node_that_knows_only_its_own_wrong_clock_frees_nothing)
{
    struct sim_cluster *cluster = start_unsynchronised(3);
    CHECK_TEXT(sim_call(cluster, 1, "SET k v EX 60"), "OK");
    sim_cluster_settle(cluster);
    sim_cluster_partition(cluster, node_set_range(1, 1));
    skew(cluster, 1, 1, HOUR);
    sim_cluster_restart(cluster, 1, false);
    sim_run_for(cluster->world, 10 * SECOND);
    CHECK_EQUAL(sim_cluster_report(cluster, 1).store.keys, 1);
}

TEST(right_clocks_cost_no_message)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    sim_cluster_partition(cluster, node_set_range(1, 2));
    sim_cluster_settle(cluster);
    sim_cluster_heal(cluster);
    sim_run_for(cluster->world, MINUTE);
    CHECK_EQUAL(sim_messages_of_type(cluster->world, MEDIAN_MOVED), 0);
    CHECK_EQUAL(sim_messages_of_type(cluster->world, MEDIAN_ASK), 0);
}

static const char *const deadlines[] = {"PEXPIRE cart 1000", "PEXPIRE cart -1"};

TEST_EACH(expire_ends_only_the_versions_that_it_read, deadlines)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    const node_id *replicas = sim_cluster_replicas(cluster, "cart");
    struct node_set side = node_set_range(replicas[0], replicas[0]);
    node_set_add(&side, replicas[1]);
    sim_cluster_partition(cluster, side);
    sim_cluster_settle(cluster);
    CHECK_TEXT(sim_call(cluster, replicas[0], "DPUT cart %s milk", ""), "OK");
    CHECK_TEXT(sim_call(cluster, replicas[2], "SET cart eggs"), "OK");
    CHECK_TEXT(sim_call(cluster, replicas[2], test_variant()), "1");
    sim_cluster_heal(cluster);
    sim_cluster_settle(cluster);
    for (int round = 0; round < 2; round++) {
        sim_run_for(cluster->world, round == 0 ? 1100 * MILLISECOND : 30 * SECOND);
        CHECK_TEXT(sim_call(cluster, replicas[2], "GET cart"), "milk");
        check_held_by_replicas_alone(cluster, "cart", "[milk]");
    }
}

TEST(a_set_that_expires_uncovers_no_earlier_write)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    const node_id *replicas = sim_cluster_replicas(cluster, "k");
    struct node_set side = node_set_range(replicas[0], replicas[0]);
    node_set_add(&side, replicas[1]);
    sim_cluster_partition(cluster, side);
    sim_cluster_settle(cluster);
    CHECK_TEXT(sim_call(cluster, replicas[0], "SET k old"), "OK");
    CHECK_TEXT(sim_call(cluster, replicas[2], "SET k new PX 100"), "OK");
    sim_run_for(cluster->world, 5 * SECOND);
    sim_cluster_heal(cluster);
    sim_cluster_settle(cluster);
    check_held_by_replicas_alone(cluster, "k", "[]");
    SIM_AWAIT(cluster, 30 * SECOND, sim_cluster_report(cluster, replicas[0]).store.tombstones == 0);
    check_held_by_replicas_alone(cluster, "k", "[]");
    CHECK_EQUAL(live_keys(cluster), 0);
}

TEST(values_are_freed_while_a_node_is_down_and_however_often_they_are_read)
{
    struct cluster_config config = cluster_config_default(5);
    config.slack_bytes = 4096;
    struct sim_cluster *cluster = sim_cluster_start_with(&config, 1);
    sim_kill(cluster->world, 2, false);
    for (int n = 0; n < 100; n++) {
        CHECK_TEXT(sim_call(cluster, 1, "SET k%d %s PX 500", n, text_of("%010000d", n)), "OK");
    }
    CHECK(live_keys(cluster) > 200);
    for (int n = 0; n < 4000; n++) {
        sim_call(cluster, 1, "DGET k%d", n % 100);
        sim_run_for(cluster->world, MILLISECOND);
    }
    CHECK_EQUAL(live_keys(cluster), 0);
    for (node_id id = 3; id <= 5; id++) {
        struct dynamo_status status = sim_cluster_report(cluster, id).store;
        CHECK(status.hints > 0);
        CHECK(status.log_bytes < 100000);
    }
    sim_cluster_restart(cluster, 2, false);
    SIM_AWAIT(cluster, 30 * SECOND, sim_cluster_report(cluster, 1).store.tombstones == 0);
}

TEST(a_replica_that_missed_a_persist_gets_the_value_back)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    CHECK_TEXT(sim_call(cluster, 1, "SET k v EX 3"), "OK");
    sim_cluster_settle(cluster);
    sim_cluster_partition(cluster, node_set_range(3, 3));
    CHECK_TEXT(sim_call(cluster, 1, "PERSIST k"), "1");
    SIM_AWAIT(cluster, 10 * SECOND, sim_cluster_report(cluster, 3).store.keys == 0);
    sim_cluster_heal(cluster);
    sim_run_for(cluster->world, 30 * SECOND);
    check_held_by_replicas_alone(cluster, "k", "[v]");
}

TEST(after_a_flush_the_later_write_wins_though_a_clock_once_ran_ahead)
{
    struct sim_cluster *cluster = start_unsynchronised(5);
    skew(cluster, 1, 5, HOUR);
    CHECK_TEXT(sim_call(cluster, 1, "SET session x"), "OK");
    skew(cluster, 1, 5, 0);
    CHECK_TEXT(sim_call(cluster, 1, "FLUSHALL"), "OK");
    const node_id *replicas = sim_cluster_replicas(cluster, "k");
    struct node_set side = node_set_range(replicas[0], replicas[0]);
    node_set_add(&side, replicas[1]);
    sim_cluster_partition(cluster, side);
    NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
        sim_cluster_restart(cluster, id, false);
    }
    sim_cluster_settle(cluster);
    for (int n = 0; n < 20; n++) {
        CHECK_TEXT(sim_call(cluster, replicas[0], "SET k old"), "OK");
    }
    CHECK_TEXT(sim_call(cluster, replicas[0], "DEL k"), "1");
    CHECK_TEXT(sim_call(cluster, replicas[2], "SET k new"), "OK");
    sim_cluster_heal(cluster);
    sim_cluster_settle(cluster);
    check_held_by_replicas_alone(cluster, "k", "[new]");
}

TEST(wrong_clocks_that_restart_apart_from_the_majority_change_no_deadline)
{
    for (unsigned variant = 0; variant < 6; variant++) {
        node_id size = (node_id)(3 + variant / 2);
        struct sim_cluster *cluster = start_unsynchronised(size);
        NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
            sim_kill(cluster->world, id, false);
        }
        skew(cluster, 1, (node_id)((size - 1) / 2), variant % 2 == 0 ? -HOUR : HOUR);
        CHECK(sim_start(cluster->world, 1) && sim_start(cluster->world, 2));
        sim_cluster_settle(cluster);
        /* What it knew must outlast a life in which it learnt nothing. */
        sim_cluster_restart(cluster, 1, false);
        sim_cluster_settle(cluster);
        CHECK_TEXT(sim_call(cluster, 1, "SET k v EX 60"), "OK");
        for (node_id id = 3; id <= size; id++) {
            sim_cluster_restart(cluster, id, false);
        }
        sim_cluster_settle(cluster);
        check_minute_left(cluster, 1, "k");
        check_minute_left(cluster, 3, "k");
    }
}

TEST(the_old_vote_of_a_dead_node_and_one_wrong_clock_destroy_nothing)
{
    struct sim_cluster *cluster = start_unsynchronised(3);
    CHECK_TEXT(sim_call(cluster, 3, "SET k v EX 600"), "OK");
    skew(cluster, 1, 1, HOUR);
    sim_cluster_settle(cluster);
    sim_kill(cluster->world, 1, false);
    skew(cluster, 1, 1, 0);
    skew(cluster, 2, 2, HOUR);
    sim_run_for(cluster->world, 10 * SECOND);
    skew(cluster, 2, 2, 0);
    sim_cluster_settle(cluster);
    CHECK_TEXT(sim_call(cluster, 3, "GET k"), "v");
}
