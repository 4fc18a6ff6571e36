/* Reads and writes on whole simulated nodes. */
#include "node/dynamo/replica/wire.h"
#include "tests/support/siblings.h"
#include "tests/support/sim_cluster.h"

#include <errno.h>

TEST(any_node_serves_any_key_at_every_size)
{
    const unsigned sizes[] = {1, 2, 3, 16};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        test_note("%u nodes", sizes[i]);
        struct sim_cluster *cluster = sim_cluster_start(sizes[i]);
        for (unsigned n = 0; n < 40; n++) {
            node_id writer = (node_id)(n % sizes[i] + 1);
            node_id reader = (node_id)(n * 7 % sizes[i] + 1);
            CHECK_TEXT(sim_call(cluster, writer, "SET k%d %d", n % 5, n), "OK");
            CHECK_TEXT(sim_call(cluster, reader, "GET k%d", n % 5), text_of("%u", n));
        }
        CHECK_TEXT(sim_call(cluster, 1, "DEL k0 k1 never"), "2");
        CHECK_TEXT(sim_call(cluster, (node_id)sizes[i], "GET k0"), "(nil)");
    }
}

TEST(only_replicas_hold_a_key)
{
    struct sim_cluster *cluster = sim_cluster_start(8);
    node_id origin = sim_cluster_stranger(cluster, "k", NODE_NONE);
    CHECK_TEXT(sim_call(cluster, origin, "SET k v"), "OK");
    sim_cluster_settle(cluster);
    check_held_by_replicas_alone(cluster, "k", "[v]");
    CHECK_EQUAL(sim_cluster_report(cluster, origin).store.counters.forwarded_writes, 0);
}

TEST(two_clients_that_read_first_leave_two_siblings)
{
    struct sim_cluster *cluster = sim_cluster_start(8);
    const char *contexts[2] = {"", ""};
    for (int write = 0; write < 101; write++) {
        node_id via = (node_id)(write % 8 + 1);
        CHECK_TEXT(sim_call(cluster, via, "DPUT k %s %d", contexts[write % 2], write), "OK");
        contexts[write % 2] = context_in(sim_call(cluster, via, "DGET k"));
    }
    const char *reply = sim_call(cluster, 1, "DGET k");
    CHECK_TEXT(siblings_in(reply), "[100, 99]");
    CHECK_TEXT(sim_call(cluster, 2, "DPUT k %s merged", context_in(reply)), "OK");
    CHECK_TEXT(siblings_in(sim_call(cluster, 3, "DGET k")), "[merged]");
}

TEST(ddel_spares_a_write_that_its_reader_did_not_see)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    CHECK_TEXT(sim_call(cluster, 1, "DPUT k %s seen", ""), "OK");
    const char *context = context_in(sim_call(cluster, 2, "DGET k"));
    CHECK_TEXT(sim_call(cluster, 3, "DPUT k %s unseen", ""), "OK");
    CHECK_TEXT(sim_call(cluster, 4, "DDEL k %s", context), "OK");
    CHECK_TEXT(siblings_in(sim_call(cluster, 5, "DGET k")), "[unseen]");
    CHECK_CONTAINS(sim_call(cluster, 1, "DDEL other %s", context), "-ERR invalid context");
}

TEST(the_last_set_wins_whichever_way_a_clock_is_wrong)
{
    for (int sign = -1; sign <= 1; sign += 2) {
        struct sim_cluster *cluster = sim_cluster_start(8);
        node_id skewed = sim_cluster_stranger(cluster, "k", NODE_NONE);
        node_id other = sim_cluster_stranger(cluster, "k", skewed);
        for (int n = 0; n < 10; n++) {
            sim_skew(cluster->world, skewed, HOUR * sign * (n + 1));
            CHECK_TEXT(sim_call(cluster, n % 2 == 0 ? skewed : other, "SET k %d", n), "OK");
            CHECK_TEXT(
                siblings_in(sim_call(cluster, sim_cluster_replicas(cluster, "k")[2], "DGET k")),
                text_of("[%d]", n));
        }
    }
}

TEST(a_request_outlives_the_death_of_its_coordinator_at_any_moment)
{
    for (int64_t delay_ns = 0; delay_ns < 1500 * MICROSECOND; delay_ns += 30 * MICROSECOND) {
        test_note("killed after %s", duration_format(delay_ns).text);
        struct sim_cluster *cluster = sim_cluster_start(5);
        node_id origin = sim_cluster_stranger(cluster, "k", NODE_NONE);
        struct sim_client *client = sim_client_connect(cluster->world, origin, NULL, NULL);
        sim_send(client, "DPUT k %s once", "");
        sim_run_for(cluster->world, delay_ns);
        node_id coordinator = sim_cluster_replicas(cluster, "k")[0];
        sim_kill(cluster->world, coordinator, false);
        CHECK_TEXT(sim_reply(cluster, client), "OK");
        sim_cluster_restart(cluster, coordinator, false);
        sim_cluster_settle(cluster);
        check_held_by_replicas_alone(cluster, "k", "[once]");
    }
}

TEST(a_write_that_slept_in_a_paused_replica_stays_deleted)
{
    for (int with_context = 0; with_context < 2; with_context++) {
        struct sim_cluster *cluster = sim_cluster_start(8);
        node_id origin = sim_cluster_stranger(cluster, "k", NODE_NONE);
        node_id sleeper = sim_cluster_replicas(cluster, "k")[0];
        sim_pause(cluster->world, sleeper);
        CHECK_TEXT(sim_call(cluster, origin, "DPUT k %s v", ""), "OK");
        CHECK(sim_cluster_report(cluster, origin).store.counters.retried_writes > 0);
        const char *context = context_in(sim_call(cluster, origin, "DGET k"));
        CHECK_TEXT(with_context ? sim_call(cluster, origin, "DDEL k %s", context)
                                : sim_call(cluster, origin, "DEL k"),
                   with_context ? "OK" : "1");
        sim_run_for(cluster->world, MINUTE);
        sim_resume(cluster->world, sleeper);
        sim_cluster_settle(cluster);
        check_held_by_replicas_alone(cluster, "k", "[]");
    }
}

TEST(acknowledged_writes_survive_a_power_cut_of_every_node)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        test_note("seed %d", (int)seed);
        struct cluster_config config = cluster_config_default(4);
        struct sim_cluster *cluster = sim_cluster_start_with(&config, seed);
        for (int n = 0; n < 10; n++) {
            CHECK_TEXT(sim_call(cluster, 1, "SET k%d %d", n, n), "OK");
        }
        for (node_id id = 1; id <= 4; id++) {
            sim_power_cut(cluster->world, id);
        }
        for (node_id id = 1; id <= 4; id++) {
            sim_cluster_restart(cluster, id, false);
        }
        for (int n = 9; n >= 0; n--) {
            CHECK_TEXT(sim_call(cluster, 2, "GET k%d", n), text_of("%d", n));
        }
    }
}

TEST(a_lone_survivor_refuses_with_the_counts)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    sim_pause(cluster->world, 2);
    sim_kill(cluster->world, 3, false);
    int64_t began_ns = sim_now_ns(cluster->world);
    CHECK_TEXT(sim_call(cluster, 1, "SET k v"),
               "-UNAVAILABLE the write reached 1 of the 2 nodes it needs");
    CHECK(sim_now_ns(cluster->world) - began_ns < 2 * SECOND);
    CHECK_TEXT(sim_call(cluster, 1, "GET k"),
               "-UNAVAILABLE the read reached 1 of the 2 nodes it needs");
    CHECK_TEXT(sim_call(cluster, 1, "DPUT j %s alone W 1", ""), "OK");
    CHECK_TEXT(siblings_in(sim_call(cluster, 1, "DGET j R 1")), "[alone]");
}

TEST(full_disks_give_an_error_that_names_them_and_no_false_ok)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    CHECK_TEXT(sim_call(cluster, 1, "SET old v"), "OK");
    sim_cluster_settle(cluster);
    sim_disk_set_capacity(cluster->world, 1, sim_disk_used_bytes(cluster->world, 1));
    CHECK_TEXT(sim_call(cluster, 1, "SET k spared"), "OK");
    sim_disk_set_capacity(cluster->world, 2, sim_disk_used_bytes(cluster->world, 2));
    for (node_id id = 1; id <= 3; id++) {
        CHECK_CONTAINS(sim_call(cluster, id, "SET j v"), strerror(ENOSPC));
        CHECK_TEXT(sim_call(cluster, id, "GET old"), "v");
    }
    sim_disk_set_capacity(cluster->world, 1, SIM_DISK_UNLIMITED);
    sim_disk_set_capacity(cluster->world, 2, SIM_DISK_UNLIMITED);
    sim_cluster_settle(cluster);
    check_held_by_replicas_alone(cluster, "k", "[spared]");
}

TEST(a_write_that_filled_the_last_disk_reaches_the_replicas_that_refused_it)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    for (node_id id = 1; id <= 2; id++) {
        sim_disk_set_capacity(cluster->world, id, sim_disk_used_bytes(cluster->world, id));
    }
    CHECK_CONTAINS(sim_call(cluster, 3, "SET j v"), strerror(ENOSPC));
    sim_run_for(cluster->world, 10 * MILLISECOND);
    sim_disk_set_capacity(cluster->world, 3, sim_disk_used_bytes(cluster->world, 3));
    CHECK_CONTAINS(sim_call(cluster, 1, "SET k failed"), strerror(ENOSPC));
    sim_run_for(cluster->world, 10 * MILLISECOND);
    for (node_id id = 1; id <= 3; id++) {
        sim_disk_set_capacity(cluster->world, id, SIM_DISK_UNLIMITED);
    }
    sim_cluster_settle(cluster);
    check_held_by_replicas_alone(cluster, "k", "[failed]");
}

TEST(a_slow_disk_makes_no_second_copy_and_no_error)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    for (node_id id = 1; id <= 5; id++) {
        sim_disk_set_slowness(cluster->world, id, 700 * MILLISECOND);
    }
    CHECK_TEXT(sim_call(cluster, sim_cluster_stranger(cluster, "k", 0), "DPUT k %s v", ""), "OK");
    sim_cluster_settle(cluster);
    check_held_by_replicas_alone(cluster, "k", "[v]");
}

TEST(a_key_refuses_a_sibling_past_its_limit)
{
    struct sim_cluster *cluster = sim_cluster_start(1);
    for (int n = 0; n < DYNAMO_SIBLINGS_MAX; n++) {
        CHECK_TEXT(sim_call(cluster, 1, "DPUT k %s %d", "", n), "OK");
    }
    CHECK_CONTAINS(sim_call(cluster, 1, "DPUT k %s more", ""), "at most 1000 siblings");
    const char *context = context_in(sim_call(cluster, 1, "DGET k"));
    CHECK_TEXT(sim_call(cluster, 1, "DPUT k %s merged", context), "OK");
    CHECK_TEXT(sim_call(cluster, 1, "PEEK k"), "[merged]");
}

static bool note_coordinator(struct sim_cluster *cluster, node_id from, node_id to,
                             struct slice message)
{
    (void)from;
    if (message.data[0] == WIRE_FORWARD) {
        *(node_id *)cluster->filter_state = to;
    }
    return true;
}

TEST(the_fastest_responder_coordinates_the_next_write)
{
    struct sim_cluster *cluster = sim_cluster_start(8);
    const node_id *replicas = sim_cluster_replicas(cluster, "k");
    node_id origin = sim_cluster_stranger(cluster, "k", NODE_NONE);
    struct link_rule slow = {.kind = LINK_DELAY, .to = node_set_range(origin, origin)};
    slow.delay_ns = 5 * MILLISECOND;
    node_set_add(&slow.from, replicas[0]);
    node_set_add(&slow.from, replicas[1]);
    struct error error;
    CHECK(link_faults_add(sim_faults(cluster->world), sim_hits(cluster->world), &slow, &error));
    node_id coordinator = NODE_NONE;
    cluster->filter = note_coordinator;
    cluster->filter_state = &coordinator;
    const char *context = context_in(sim_call(cluster, origin, "DGET k"));
    CHECK_TEXT(sim_call(cluster, origin, "DPUT k %s v", context), "OK");
    CHECK_EQUAL(coordinator, replicas[2]);
    CHECK_TEXT(sim_call(cluster, origin, "DPUT k %s w", ""), "OK");
    CHECK_EQUAL(coordinator, replicas[0]);
}

static bool count_messages(struct sim_cluster *cluster, node_id from, node_id to,
                           struct slice message)
{
    (void)from;
    (void)to;
    ((unsigned *)cluster->filter_state)[message.data[0]]++;
    return true;
}

TEST(a_set_is_one_message_to_each_replica_and_one_back)
{
    struct sim_cluster *cluster = sim_cluster_start(8);
    unsigned counts[UINT8_MAX + 1] = {0};
    cluster->filter = count_messages;
    cluster->filter_state = counts;
    CHECK_TEXT(sim_call(cluster, sim_cluster_stranger(cluster, "k", NODE_NONE), "SET k v"), "OK");
    sim_run_for(cluster->world, SECOND);
    cluster->filter = NULL;
    for (unsigned type = WIRE_FORWARD; type < WIRE_TYPE_END; type++) {
        CHECK_EQUAL(counts[type], type == WIRE_REPLICATE || type == WIRE_STORED ? 3 : 0);
    }
}

static const char *const requests[] = {"SET k w", "GET k", "DPUT k \"\" w", "DEL k", "DGET k"};

TEST_EACH(a_paused_replica_is_not_waited_for, requests)
{
    for (unsigned paused = 0; paused < 3; paused++) {
        struct sim_cluster *cluster = sim_cluster_start(8);
        node_id origin = sim_cluster_stranger(cluster, "k", NODE_NONE);
        CHECK_TEXT(sim_call(cluster, origin, "SET k v"), "OK");
        sim_pause(cluster->world, sim_cluster_replicas(cluster, "k")[paused]);
        struct sim_client *client = sim_client_connect(cluster->world, origin, NULL, NULL);
        int64_t began_ns = sim_now_ns(cluster->world);
        CHECK(strstr(sim_pipeline(cluster, client, test_variant()), "UNAVAILABLE") == NULL);
        CHECK(sim_now_ns(cluster->world) - began_ns < 30 * MILLISECOND);
        sim_client_close(client);
    }
}

TEST(a_write_is_full_when_the_first_replica_is_cut_from_the_others)
{
    struct cluster_config config = cluster_config_default(8);
    config.quorum = QUORUM_STRICT;
    struct sim_cluster *cluster = sim_cluster_start_with(&config, 1);
    const node_id *replicas = sim_cluster_replicas(cluster, "k");
    sim_cluster_cut(cluster, replicas[0], replicas[1]);
    sim_cluster_cut(cluster, replicas[2], replicas[0]);
    CHECK_TEXT(sim_call(cluster, sim_cluster_stranger(cluster, "k", 0), "SET k v"), "OK");
    CHECK_TEXT(sim_call(cluster, replicas[1], "GET k"), "v");
}

TEST(a_node_that_is_told_to_stop_first_answers_what_it_has_taken)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    CHECK(sim_call(cluster, 2, "LOCK printer 5000")[0] != '-');
    sim_cluster_delay(cluster, 20 * MILLISECOND);
    struct sim_client *writer = sim_client_connect(cluster->world, 1, NULL, NULL);
    struct sim_client *waiter = sim_client_connect(cluster->world, 1, NULL, NULL);
    sim_send(writer, "SET k v");
    sim_send(writer, "GET k");
    sim_send(waiter, "LOCK printer 5000");
    sim_run_for(cluster->world, 5 * MILLISECOND);
    sim_terminate(cluster->world, 1);
    sim_run_for(cluster->world, 5 * MILLISECOND);
    sim_send(writer, "SET k late");
    CHECK_TEXT(sim_reply(cluster, writer), "OK");
    CHECK_TEXT(sim_reply(cluster, writer), "v");
    CHECK_CONTAINS(sim_reply(cluster, waiter), "-UNAVAILABLE this node is stopping");
    SIM_AWAIT(cluster, SECOND, sim_state(cluster->world, 1) == SIM_DEAD);
    CHECK_TEXT(sim_call(cluster, 2, "GET k"), "v");
}

TEST(a_client_that_reads_nothing_cannot_keep_a_node_from_stopping)
{
    struct sim_cluster *cluster = sim_cluster_start(1);
    static const char value[1 << 20];
    CHECK_TEXT(sim_call(cluster, 1, "SET k %b", value, sizeof value), "OK");
    struct sim_client *client = sim_client_connect(cluster->world, 1, NULL, NULL);
    sim_client_set_reading(client, false);
    for (int i = 0; i < 10; i++) {
        sim_send(client, "GET k");
    }
    sim_run_for(cluster->world, 100 * MILLISECOND);
    sim_terminate(cluster->world, 1);
    SIM_AWAIT(cluster, 4 * SECOND, sim_state(cluster->world, 1) == SIM_DEAD);
}
