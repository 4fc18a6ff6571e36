/* The commands over the whole cluster, and deadlines, under faults. */
#include "node/dynamo/replica/wire.h"
#include "sim/disk.h"
#include "tests/support/sim_cluster.h"

enum {
    KEYS = 500
};

static struct sim_client *connect_to(struct sim_cluster *cluster, node_id id)
{
    return sim_client_connect(cluster->world, id, NULL, NULL);
}

/* Sets k0, k1 and so on. */
static void load(struct sim_cluster *cluster, node_id via, int count)
{
    struct sim_client *client = connect_to(cluster, via);
    for (int n = 0; n < count; n++) {
        sim_send(client, "SET k%d v", n);
    }
    for (int n = 0; n < count; n++) {
        CHECK_TEXT(sim_reply(cluster, client), "OK");
    }
}

static struct sim_cluster *start_loaded(unsigned node_count)
{
    struct sim_cluster *cluster = sim_cluster_start(node_count);
    load(cluster, 1, KEYS);
    sim_cluster_settle(cluster);
    return cluster;
}

static void tally(const char *listing, int *times, int count)
{
    CHECK(listing[0] == '[');
    for (const char *key = strchr(listing, 'k'); key != NULL; key = strchr(key + 1, 'k')) {
        long n = strtol(key + 1, NULL, 10);
        CHECK(n < count);
        times[n]++;
    }
}

/* DBSIZE, KEYS and SCAN all see what `load` set, and nothing else. */
static void check_scan(struct sim_cluster *cluster, node_id via, int count)
{
    CHECK_TEXT(sim_call(cluster, via, "DBSIZE"), text_of("%d", count));
    int *times = memory_zeroed((size_t)count + 1, sizeof *times);
    test_defer(free, times);
    tally(sim_call(cluster, via, "KEYS *"), times, count);
    unsigned long long cursor = 0;
    do {
        const char *page = sim_call(cluster, via, "SCAN %llu COUNT 100", cursor);
        tally(page, times, count);
        cursor = strtoull(page + 1, NULL, 10);
        CHECK(cursor < 1ULL << 53);
    } while (cursor != 0);
    for (int n = 0; n < count; n++) {
        CHECK_EQUAL(times[n], 2);
    }
}

static void check_blind(struct sim_cluster *cluster, node_id via)
{
    static const char *const commands[] = {"DBSIZE", "KEYS *", "SCAN 0 COUNT 1000"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        int64_t began_ns = sim_now_ns(cluster->world);
        const char *replies =
            sim_pipeline(cluster, connect_to(cluster, via), text_of("%s\nWASFULL", commands[i]));
        CHECK_CONTAINS(replies, "-UNAVAILABLE the command cannot see every range");
        CHECK_CONTAINS(replies, "needs; 0");
        CHECK(sim_now_ns(cluster->world) - began_ns < 2 * SECOND);
    }
}

static void check_nothing_is_held(struct sim_cluster *cluster)
{
    sim_cluster_settle(cluster);
    NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
        struct dynamo_status status = sim_cluster_report(cluster, id).store;
        CHECK_EQUAL(status.keys + status.tombstones + status.hints, 0);
        CHECK_TEXT(sim_call(cluster, id, "MGET k0 k1"), "[(nil), (nil)]");
    }
    check_scan(cluster, 1, 0);
}

TEST(pipelined_commands_on_the_whole_cluster_apply_in_order)
{
    struct sim_cluster *cluster = sim_cluster_start(8);
    NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
        CHECK_TEXT(sim_pipeline(cluster, connect_to(cluster, id),
                                "SET a 1\nDBSIZE\nFLUSHALL\nGET a\nMSET a 2 b 3\nDEL a\nKEYS *\n"
                                "SCAN 0\nSET c 4\nDBSIZE\nFLUSHDB\nDBSIZE\nWASFULL"),
                   "OK; 1; OK; (nil); OK; 1; [b]; [0, [b]]; OK; 2; OK; 0; 1");
    }
}

TEST(each_key_is_seen_once_over_many_pages)
{
    static const unsigned sizes[] = {1, 2, 5};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct sim_cluster *cluster = sim_cluster_start(sizes[i]);
        load(cluster, 1, 5000);
        check_scan(cluster, 1, 5000);
    }
}

TEST(deleted_and_expired_keys_are_not_seen_and_siblings_count_once)
{
    struct sim_cluster *cluster = start_loaded(5);
    CHECK_TEXT(sim_pipeline(cluster, connect_to(cluster, 2),
                            "DPUT k0 '' w\nEXPIRE k1 900\nDEL k499\nPEXPIRE k498 500\nDBSIZE"),
               "OK; 1; 1; 1; 499");
    sim_run_for(cluster->world, 501 * MILLISECOND);
    check_scan(cluster, 3, KEYS - 2);
}

TEST(a_count_takes_few_round_trips_however_many_arcs_it_must_list)
{
    struct sim_cluster *cluster = start_loaded(5);
    for (int n = 0; n < KEYS; n += 5) {
        CHECK_TEXT(sim_call(cluster, 1, "EXPIRE k%d 900", n), "1");
    }
    sim_cluster_delay(cluster, 20 * MILLISECOND);
    int64_t began_ns = sim_now_ns(cluster->world);
    CHECK_TEXT(sim_call(cluster, 1, "DBSIZE"), text_of("%d", KEYS));
    CHECK(sim_now_ns(cluster->world) - began_ns < 200 * MILLISECOND);
}

TEST(a_count_is_right_when_its_ranges_fill_many_pages)
{
    static const int gaps[] = {3, 30};
    for (size_t i = 0; i < COUNT_OF(gaps); i++) {
        struct sim_cluster *cluster = sim_cluster_start(5);
        load(cluster, 1, 12000);
        for (int n = 0; n < 3000; n += gaps[i]) {
            CHECK_TEXT(sim_call(cluster, 1, "EXPIRE k%d 900", n), "1");
        }
        CHECK_TEXT(sim_call(cluster, 1, "DBSIZE"), "12000");
        sim_kill(cluster->world, 2, false);
        CHECK_TEXT(sim_call(cluster, 1, "DBSIZE"), "12000");
    }
}

TEST(a_scan_is_whole_without_one_replica_and_refused_without_two)
{
    struct sim_cluster *cluster = start_loaded(5);
    sim_kill(cluster->world, 2, false);
    check_scan(cluster, 1, KEYS);
    CHECK_TEXT(sim_call(cluster, 1, "DEL k499"), "1");
    sim_pause(cluster->world, 3);
    check_blind(cluster, 1);

    sim_cluster_restart(cluster, 2, true);
    check_blind(cluster, 2);
    sim_resume(cluster->world, 3);
    sim_cluster_settle(cluster);
    check_scan(cluster, 2, KEYS - 1);

    sim_cluster_partition(cluster, node_set_range(1, 2));
    check_blind(cluster, 1);
    check_blind(cluster, 5);
}

static bool kill_two_after_a_page(struct sim_cluster *cluster, node_id from, node_id to,
                                  struct slice message)
{
    (void)from;
    int *pages = cluster->filter_state;
    if (message.data[0] == WIRE_LIST && to == 2 && ++*pages == 2) {
        sim_kill(cluster->world, 2, false);
        sim_kill(cluster->world, 3, false);
    }
    return true;
}

TEST(keys_that_fails_halfway_answers_only_the_error)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    load(cluster, 1, 3000);
    int pages = 0;
    cluster->filter = kill_two_after_a_page;
    cluster->filter_state = &pages;
    CHECK_TEXT(sim_pipeline(cluster, connect_to(cluster, 1), "KEYS *\nPING"),
               "-UNAVAILABLE the command cannot see every range of keys: one reached 1 of the 2 "
               "in-sync replicas it needs; PONG");
    cluster->filter = NULL;
}

TEST(a_flush_that_misses_a_node_deletes_nothing)
{
    struct sim_cluster *cluster = start_loaded(5);
    for (int fault = 0; fault < 3; fault++) {
        test_note("fault %d", fault);
        if (fault == 0) {
            sim_pause(cluster->world, 4);
        } else {
            sim_kill(cluster->world, 4, fault == 1);
        }
        int64_t began_ns = sim_now_ns(cluster->world);
        CHECK_TEXT(sim_call(cluster, 1, "FLUSHALL"),
                   "-UNAVAILABLE the flush reached 4 of the 5 nodes it needs, and deleted nothing; "
                   "no word from 4");
        CHECK(sim_now_ns(cluster->world) - began_ns < 2 * SECOND);
        if (fault == 0) {
            sim_resume(cluster->world, 4);
        } else {
            sim_cluster_restart(cluster, 4, false);
        }
        sim_cluster_settle(cluster);
        check_scan(cluster, 4, KEYS);
    }
}

static bool pause_node_4_between_rounds(struct sim_cluster *cluster, node_id from, node_id to,
                                        struct slice message)
{
    (void)from;
    (void)to;
    if (message.data[0] == WIRE_FLUSH) {
        sim_pause(cluster->world, 4);
    }
    return true;
}

TEST(a_node_that_pauses_or_dies_during_a_flush_brings_nothing_back)
{
    for (int dies = 0; dies < 2; dies++) {
        struct sim_cluster *cluster = start_loaded(5);
        cluster->filter = pause_node_4_between_rounds;
        CHECK_CONTAINS(sim_call(cluster, 1, "FLUSHALL"), "will still take effect; no word from 4");
        cluster->filter = NULL;
        if (dies) {
            sim_cluster_restart(cluster, 4, false);
        } else {
            sim_resume(cluster->world, 4);
        }
        CHECK_TEXT(sim_call(cluster, 4, "EXISTS k0 k1 k2 k3 k4 k5"), "0");
        check_nothing_is_held(cluster);
    }
}

TEST(a_flush_outlives_a_power_cut_and_spares_later_writes_whatever_the_clocks_say)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    sim_skew(cluster->world, 1, 60 * MINUTE);
    sim_skew(cluster->world, 2, -60 * MINUTE);
    load(cluster, 1, KEYS);
    CHECK_TEXT(sim_call(cluster, 2, "FLUSHALL"), "OK");
    NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
        sim_power_cut(cluster->world, id);
    }
    NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
        sim_cluster_restart(cluster, id, false);
    }
    check_nothing_is_held(cluster);

    sim_cluster_restart(cluster, 2, true);
    load(cluster, 2, 50);
    sim_cluster_settle(cluster);
    check_scan(cluster, 3, 50);
}

TEST(a_power_cut_leaves_a_flush_whole_or_undone)
{
    unsigned undone = 0;
    unsigned answered = 0;
    for (uint64_t seed = 1; seed <= 250; seed++) {
        test_note("seed %d", (int)seed);
        struct cluster_config config = cluster_config_default(1);
        struct sim_cluster *cluster = sim_cluster_start_with(&config, seed);
        load(cluster, 1, 3 * KEYS);
        struct sim_client *client = connect_to(cluster, 1);
        sim_send(client, "FLUSHALL");
        sim_run_for(cluster->world, (int64_t)seed * 10 * MICROSECOND);
        bool is_answered = sim_client_received(client)->size > 0;
        sim_power_cut(cluster->world, 1);
        sim_cluster_start_cold(cluster);
        sim_cluster_settle(cluster);
        const char *count = sim_call(cluster, 1, "DBSIZE");
        bool is_undone = !is_answered && strcmp(count, "0") != 0;
        CHECK_TEXT(count, is_undone ? text_of("%d", 3 * KEYS) : "0");
        undone += is_undone;
        answered += is_answered;
    }
    CHECK(undone > 10 && answered > 10);
}

TEST(a_flush_outlives_a_cut_in_the_log_and_a_recovery_that_fills_the_disk)
{
    for (uint64_t room = 0; room < 400; room += 20) {
        test_note("%d bytes of room", (int)room);
        struct sim_cluster *cluster = start_loaded(1);
        struct sim_world *world = cluster->world;
        CHECK_TEXT(sim_call(cluster, 1, "FLUSHALL"), "OK");
        sim_cluster_settle(cluster);
        sim_kill(world, 1, false);
        sim_disk_cut_short(world, 1, "log-a", 100000);
        sim_disk_set_capacity(world, 1, sim_disk_used_bytes(world, 1) + room);
        sim_cluster_start_cold(cluster);
        sim_run_for(world, 50 * MILLISECOND);
        sim_kill(world, 1, false);
        sim_disk_set_capacity(world, 1, SIM_DISK_UNLIMITED);
        sim_cluster_start_cold(cluster);
        sim_cluster_settle(cluster);
        CHECK_TEXT(sim_call(cluster, 1, "DBSIZE"), "0");
    }
}

TEST(a_flush_deletes_hints_that_are_still_undelivered)
{
    struct sim_cluster *cluster = sim_cluster_start(8);
    sim_kill(cluster->world, 8, false);
    load(cluster, 1, KEYS);
    sim_cluster_settle(cluster);
    /* Node 8 returns, but only node 1 reaches it. */
    for (node_id id = 2; id < 8; id++) {
        sim_cluster_cut(cluster, id, 8);
    }
    sim_cluster_restart(cluster, 8, false);
    sim_cluster_settle(cluster);
    CHECK(sim_cluster_report(cluster, 2).store.hints > 0);
    CHECK_TEXT(sim_call(cluster, 1, "FLUSHALL"), "OK");
    sim_cluster_restart(cluster, 2, false);
    sim_cluster_heal(cluster);
    check_nothing_is_held(cluster);
}

TEST(writes_that_arrive_late_do_not_outlive_a_flush)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    struct link_rule slow = {
        .kind = LINK_DELAY,
        .from = node_set_range(1, 1),
        .to = node_set_range(3, 3),
        .delay_ns = 5 * SECOND,
    };
    struct error error;
    CHECK(link_faults_add(sim_faults(cluster->world), sim_hits(cluster->world), &slow, &error));
    int64_t began_ns = sim_now_ns(cluster->world);
    load(cluster, 1, 100);
    CHECK(sim_cluster_report(cluster, 1).store.oldest_write_ns != NEVER);
    CHECK_TEXT(sim_call(cluster, 2, "FLUSHALL"), "OK");
    CHECK(sim_now_ns(cluster->world) - began_ns < slow.delay_ns);
    sim_cluster_heal(cluster);
    sim_run_for(cluster->world, 2 * slow.delay_ns);
    check_nothing_is_held(cluster);
}

TEST(a_changed_deadline_reaches_a_replica_that_was_dead)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    CHECK_TEXT(sim_pipeline(cluster, connect_to(cluster, 1), "SETEX a 9 1\nSETEX b 9 2\nSET c 3"),
               "OK; OK; OK");
    sim_cluster_settle(cluster);
    sim_kill(cluster->world, 3, false);
    CHECK_TEXT(sim_pipeline(cluster, connect_to(cluster, 2), "PERSIST a\nEXPIRE b 99\nEXPIRE c 9"),
               "1; 1; 1");
    sim_cluster_restart(cluster, 3, false);
    sim_cluster_settle(cluster);
    sim_run_for(cluster->world, 10 * SECOND);
    CHECK_TEXT(sim_pipeline(cluster, connect_to(cluster, 3), "PEEK a\nPEEK b\nPEEK c\nTTL a"),
               "[1]; [2]; []; -1");
}

TEST(patterns_with_many_stars_and_long_keys_are_matched)
{
    struct sim_cluster *cluster = sim_cluster_start(1);
    const char *key = text_of("%065536d", 1);
    CHECK_TEXT(sim_call(cluster, 1, "SET %s v", key), "OK");
    const char *stars = "";
    for (int i = 0; i < 200; i++) {
        stars = text_of("%s*0", stars);
    }
    CHECK_TEXT(sim_call(cluster, 1, "KEYS %s*2", stars), "[]");
    CHECK_TEXT(sim_call(cluster, 1, "KEYS %s*1", stars), text_of("[%s]", key));
    CHECK_TEXT(sim_call(cluster, 1, "KEYS %s", key), text_of("[%s]", key));
    CHECK_CONTAINS(sim_call(cluster, 1, "SCAN 0 MATCH %s*", key), "the limit is 64 KiB");
}

TEST(the_limit_on_a_reply_to_keys_is_named)
{
    struct sim_cluster *cluster = sim_cluster_start(1);
    const char *padding = text_of("%065530d", 0);
    for (int n = 0; n < 1030; n++) {
        CHECK_TEXT(sim_call(cluster, 1, "SET %d:%s v", n, padding), "OK");
    }
    CHECK_CONTAINS(sim_call(cluster, 1, "KEYS *"), "the limit is 64 MiB");
    CHECK_TEXT(sim_call(cluster, 1, "KEYS 7:*"), text_of("[7:%s]", padding));
}
