/* One lock's grants and leases on whole simulated nodes. The referee judges L1 and L2 throughout.
 */
#include "tests/support/referee.h"

/* The granting node keeps the first; the leader records the others. */
static const int leases_ms[] = {200, 5000, 3600000};

static int64_t now_ns(const struct sim_cluster *cluster)
{
    return sim_now_ns(cluster->world);
}

static const char *checked_fence(const char *reply)
{
    if (strtoll(reply, NULL, 10) <= 0) {
        FAIL("LOCK answered %s", reply);
    }
    return reply;
}

static const char *lock(struct sim_cluster *cluster, node_id via, int lease_ms)
{
    return checked_fence(sim_call(cluster, via, "LOCK a %d", lease_ms));
}

static struct sim_client *join_queue(struct sim_cluster *cluster, node_id via, int lease_ms)
{
    struct sim_client *client = sim_client_connect(cluster->world, via, NULL, NULL);
    sim_send(client, "LOCK a %d", lease_ms);
    sim_run_for(cluster->world, MILLISECOND);
    return client;
}

/* The next grant comes once the running lease has ended, and soon after. */
static void check_granted_after(struct sim_cluster *cluster, node_id via, int64_t end_ns,
                                int64_t slack_ns)
{
    sim_run_for(cluster->world, MAX(end_ns - now_ns(cluster) - 10 * SECOND, 0));
    lock(cluster, via, 200);
    CHECK(now_ns(cluster) >= end_ns);
    if (now_ns(cluster) > end_ns + slack_ns) {
        FAIL("granted %lld ms after the lease",
             (long long)((now_ns(cluster) - end_ns) / MILLISECOND));
    }
}

TEST_EACH(any_node_renews_and_releases_at_every_size, each_combination)
{
    const node_id sizes[] = {1, 2, 3, 16};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct sim_cluster *cluster = referee_start(sizes[i], 1);
        for (unsigned n = 0; n < 3U * sizes[i]; n++) {
            int lease_ms = leases_ms[n / sizes[i]];
            node_id granter = (node_id)(n % sizes[i] + 1);
            test_note("%u nodes, %d ms, granted by %u", sizes[i], lease_ms, granter);
            const char *fence = lock(cluster, granter, lease_ms);
            for (node_id via = 1; via <= sizes[i]; via++) {
                int64_t asked_ns = now_ns(cluster);
                CHECK_TEXT(sim_call(cluster, via, "RENEW a %s %d", fence, lease_ms), "1");
                CHECK(referee_lease_end_ns(cluster, "a") >= asked_ns + lease_ms * MILLISECOND);
                CHECK_TEXT(sim_call(cluster, via, "RENEW other %s 200", fence), "0");
                CHECK_TEXT(sim_call(cluster, via, "UNLOCK a %s0", fence), "0");
                CHECK_TEXT(sim_call(cluster, via, "UNLOCK a 0"), "0");
            }
            node_id via = (node_id)(n * 7 % sizes[i] + 1);
            CHECK_TEXT(sim_call(cluster, via, "UNLOCK a %s", fence), "1");
            CHECK_TEXT(sim_call(cluster, via, "UNLOCK a %s", fence), "0");
            CHECK_TEXT(sim_call(cluster, granter, "RENEW a %s 200", fence), "0");
        }
    }
}

TEST_EACH(a_lease_that_is_not_renewed_ends_on_time, each_combination)
{
    for (size_t i = 0; i < COUNT_OF(leases_ms); i++) {
        test_note("%d ms", leases_ms[i]);
        struct sim_cluster *cluster = referee_start(3, 1);
        int64_t end_ns = now_ns(cluster) + leases_ms[i] * MILLISECOND;
        const char *fence = lock(cluster, 1, leases_ms[i]);
        check_granted_after(cluster, 2, end_ns, 10 * MILLISECOND);
        CHECK_TEXT(sim_call(cluster, 1, "RENEW a %s 200", fence), "0");
    }
}

TEST_EACH(renewals_keep_a_lock_and_never_shorten_its_lease, each_combination)
{
    struct sim_cluster *cluster = referee_start(3, 1);
    const char *fence = lock(cluster, 1, 200);
    struct sim_client *waiter = join_queue(cluster, 2, 200);
    for (int n = 0; n < 30; n++) {
        sim_run_for(cluster->world, 150 * MILLISECOND);
        CHECK_TEXT(sim_call(cluster, (node_id)(n % 3 + 1), "RENEW a %s 200", fence), "1");
    }
    int64_t end_ns = now_ns(cluster) + 5 * SECOND;
    CHECK_TEXT(sim_call(cluster, 2, "RENEW a %s 5000", fence), "1");
    CHECK_TEXT(sim_call(cluster, 3, "RENEW a %s 1", fence), "1");
    checked_fence(sim_reply(cluster, waiter));
    CHECK(now_ns(cluster) >= end_ns);
}

TEST_EACH(wait_0_takes_only_a_free_lock, each_combination)
{
    struct sim_cluster *cluster = referee_start(16, 1);
    const char *fence = checked_fence(sim_call(cluster, 1, "LOCK a 5000 WAIT 0"));
    CHECK_TEXT(sim_call(cluster, 2, "LOCK a 5000 WAIT 0"), "(nil)");
    int64_t asked_ns = now_ns(cluster);
    CHECK_TEXT(sim_call(cluster, 1, "LOCK a 5000 WAIT 1000"), "(nil)");
    CHECK_EQUAL((now_ns(cluster) - asked_ns) / MILLISECOND, 1000);
    CHECK_TEXT(sim_call(cluster, 3, "UNLOCK a %s", fence), "1");
    checked_fence(sim_call(cluster, 4, "LOCK a 200 WAIT 0"));
}

TEST_EACH(a_long_wait_is_followed_by_a_whole_lease, each_combination)
{
    for (size_t i = 0; i < 2; i++) {
        test_note("%d ms", leases_ms[i]);
        struct sim_cluster *cluster = referee_start(3, 1);
        lock(cluster, 1, 12000);
        lock(cluster, 2, leases_ms[i]);
        check_granted_after(cluster, 3, now_ns(cluster) + (leases_ms[i] - 2) * MILLISECOND,
                            10 * MILLISECOND);
    }
}

TEST_EACH(a_waiter_that_disconnects_delays_nobody, each_combination)
{
    /* It leaves at each stage of being served, up to the moment of its grant. */
    for (int64_t delay_ns = 0; delay_ns < 3 * MILLISECOND; delay_ns += 50 * MICROSECOND) {
        test_note("%lld ns after the release", (long long)delay_ns);
        struct sim_cluster *cluster = referee_start(5, 1);
        const char *fence = lock(cluster, 1, 5000);
        struct sim_client *leaver = join_queue(cluster, 2, 3600000);
        struct sim_client *stayer = join_queue(cluster, 3, 200);
        int64_t released_ns = now_ns(cluster);
        sim_send(sim_client_connect(cluster->world, 1, NULL, NULL), "UNLOCK a %s", fence);
        sim_run_for(cluster->world, delay_ns);
        sim_client_close(leaver);
        sim_run_for(cluster->world, 10 * MILLISECOND);
        if (referee_lease_end_ns(cluster, "a") > released_ns + MINUTE) {
            CHECK(delay_ns > 0); /* it was granted first, and a grant outlives its connection */
            return;
        }
        CHECK(sim_client_received(stayer)->size > 0);
        checked_fence(sim_reply(cluster, stayer));
    }
    FAIL("the leaver was never granted the lock");
}

TEST_EACH(a_holder_that_was_paused_past_its_lease_cannot_renew, each_combination)
{
    for (size_t i = 0; i < 4; i++) {
        int lease_ms = leases_ms[i % 2];
        node_id holder = i < 2 ? 1 : 5;
        test_note("%d ms on node %u", lease_ms, holder);
        struct sim_cluster *cluster = referee_start(5, 1);
        const char *fence = lock(cluster, holder, lease_ms);
        struct sim_client *client = sim_client_connect(cluster->world, holder, NULL, NULL);
        sim_pause(cluster->world, holder);
        sim_send(client, "RENEW a %s %d", fence, lease_ms);
        const char *next = lock(cluster, 2, 5000);
        sim_resume(cluster->world, holder);
        CHECK_TEXT(sim_reply(cluster, client), "0");
        CHECK_TEXT(sim_call(cluster, holder, "UNLOCK a %s", fence), "0");
        CHECK_TEXT(sim_call(cluster, holder, "UNLOCK a %s", next), "1");
    }
}

TEST_EACH(a_lease_outlives_its_node_and_the_leader_by_under_a_second, each_combination)
{
    for (size_t i = 0; i < 2 * COUNT_OF(leases_ms); i++) {
        int lease_ms = leases_ms[i / 2];
        bool kills_leader = i % 2;
        test_note("%d ms, leader killed: %d", lease_ms, kills_leader);
        struct sim_cluster *cluster = referee_start(5, 1);
        lock(cluster, 1, lease_ms);
        sim_kill(cluster->world, 1, false);
        if (kills_leader) {
            sim_kill(cluster->world, 5, false);
        }
        check_granted_after(cluster, 2, referee_lease_end_ns(cluster, "a"), SECOND);
    }
}

TEST_EACH(a_lease_outlives_a_node_and_a_leader_that_are_cut_off, each_combination)
{
    for (size_t i = 0; i < 2; i++) {
        test_note("%d ms", leases_ms[i]);
        struct sim_cluster *cluster = referee_start(5, 1);
        const char *fence = lock(cluster, 4, leases_ms[i]);
        sim_cluster_partition(cluster, node_set_range(4, 5));
        struct sim_client *waiter = join_queue(cluster, 1, 5000);
        const char *renewed = "1";
        while (strcmp(renewed, "1") == 0) {
            sim_run_for(cluster->world, 50 * MILLISECOND);
            renewed = sim_call(cluster, 4, "RENEW a %s 500", fence);
        }
        checked_fence(sim_reply(cluster, waiter));
        CHECK_TEXT(sim_call(cluster, 5, "LOCK b 200 WAIT 1000"), "(nil)");
    }
}

TEST_EACH(a_long_lease_is_renewed_and_released_after_its_node_and_the_leader_die, each_combination)
{
    struct sim_cluster *cluster = referee_start(5, 1);
    const char *fence = lock(cluster, 1, 5000);
    sim_kill(cluster->world, 1, false);
    sim_kill(cluster->world, 5, false);
    CHECK_TEXT(sim_call(cluster, 2, "RENEW a %s 3600000", fence), "1");
    CHECK_TEXT(sim_call(cluster, 3, "LOCK a 200 WAIT 10000"), "(nil)");
    sim_cluster_restart(cluster, 1, false);
    CHECK_TEXT(sim_call(cluster, 1, "UNLOCK a %s", fence), "1");
    checked_fence(sim_call(cluster, 3, "LOCK a 200 WAIT 1000"));
}

TEST_EACH(a_short_lease_is_renewed_across_a_change_of_leader, each_combination)
{
    struct sim_cluster *cluster = referee_start(5, 1);
    const char *fence = lock(cluster, 1, 200);
    join_queue(cluster, 2, 200);
    sim_kill(cluster->world, 5, false);
    for (int n = 0; n < 40; n++) {
        if (n == 20) {
            sim_cluster_restart(cluster, 5, false);
        }
        node_id via = (node_id)(n < 20 ? n % 4 + 1 : 5 - n % 5);
        CHECK_TEXT(sim_call(cluster, via, "RENEW a %s 200", fence), "1");
        sim_run_for(cluster->world, 60 * MILLISECOND);
    }
}

TEST_EACH(a_restart_of_the_next_leader_does_not_lengthen_a_lease, each_combination)
{
    struct sim_cluster *cluster = referee_start(5, 1);
    lock(cluster, 5, 5000);
    sim_run_for(cluster->world, 3 * SECOND);
    sim_cluster_restart(cluster, 4, false);
    sim_run_for(cluster->world, SECOND);
    sim_kill(cluster->world, 5, false);
    check_granted_after(cluster, 2, referee_lease_end_ns(cluster, "a"), SECOND);
}

TEST_EACH(a_long_lease_outlasts_a_power_cut_of_every_node, each_combination)
{
    for (uint64_t seed = 1; seed <= 12; seed++) {
        node_id size = (node_id)(seed % 3 + 1);
        test_note("seed %llu", (unsigned long long)seed);
        struct sim_cluster *cluster = referee_start(size, seed);
        const char *fence = lock(cluster, 1, 5000);
        for (node_id id = 1; id <= size; id++) {
            sim_power_cut(cluster->world, id);
        }
        sim_cluster_start_cold(cluster);
        CHECK_TEXT(sim_call(cluster, size, "RENEW a %s 5000", fence), "1");
        check_granted_after(cluster, size, referee_lease_end_ns(cluster, "a"), SECOND);
    }
}

static void restart_with_slowness(struct sim_cluster *cluster, unsigned slowness)
{
    NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
        sim_power_cut(cluster->world, id);
    }
    cluster->config.slowness = slowness;
    sim_cluster_start_cold(cluster);
    sim_cluster_settle(cluster);
}

/* With a slowness of 20 the horizon is 6 s, so only the second lease is in the ledger. */
TEST_EACH(a_lease_keeps_its_length_across_a_change_of_slowness, each_mutex)
{
    static const struct {
        unsigned from;
        unsigned to;
        int lease_ms;
        int64_t slack_ns;
    } cases[] = {{20, 1, 5000, 2 * SECOND}, {20, 1, 30000, SECOND}, {1, 20, 30000, 10 * SECOND}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_note("case %zu", i);
        struct sim_cluster *cluster = referee_start(3, 1);
        restart_with_slowness(cluster, cases[i].from);
        lock(cluster, 1, cases[i].lease_ms);
        int64_t end_ns = referee_lease_end_ns(cluster, "a");
        restart_with_slowness(cluster, cases[i].to);
        check_granted_after(cluster, 2, end_ns, cases[i].slack_ns);
        CHECK_EQUAL(strstr(buffer_text(&cluster->news), "grants no lock for 6s") != NULL,
                    cases[i].to < cases[i].from);

        /* The slower run is waited out only once. */
        restart_with_slowness(cluster, cases[i].to);
        check_granted_after(cluster, 2, now_ns(cluster), cases[i].to * SECOND);
    }
}

static const char *const one_of_each_kind[] = {"token-ring", "voting"};

TEST_EACH(the_lock_after_100000_is_refused_until_one_is_released, one_of_each_kind)
{
    struct sim_cluster *cluster = referee_start(3, 1);
    const char *fence = lock(cluster, 1, 3600000);
    struct sim_client *clients[500];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = sim_client_connect(cluster->world, (node_id)(i % 2 + 1), NULL, NULL);
    }
    for (unsigned n = 1; n < LOCKS_IN_USE_MAX; n++) {
        sim_send(clients[n % COUNT_OF(clients)], "LOCK n%u 3600000", n);
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        sim_client_half_close(clients[i]);
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        SIM_AWAIT(cluster, MINUTE, sim_client_hung_up(clients[i]));
        CHECK(strpbrk(buffer_text(sim_client_received(clients[i])), "-$") == NULL);
    }
    CHECK_CONTAINS(sim_call(cluster, 2, "LOCK b 200"), "-ERR too many locks");
    sim_kill(cluster->world, 3, false);
    CHECK_CONTAINS(sim_call(cluster, 2, "LOCK b 200"), "-ERR too many locks");
    CHECK_TEXT(sim_call(cluster, 2, "LOCK n99999 200 WAIT 0"), "(nil)");
    CHECK_TEXT(sim_call(cluster, 2, "UNLOCK a %s", fence), "1");
    checked_fence(sim_call(cluster, 2, "LOCK b 200"));
}
