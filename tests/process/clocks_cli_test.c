/* Clocks on real processes, as a user at a shell meets them. */
#include "base/array.h"
#include "tests/support/cluster.h"

static json_t *clocks_of(struct cluster *cluster)
{
    return json_of(cluster_do(cluster, "clocks", "--json"));
}

static json_t *clock_of(struct cluster *cluster, unsigned id)
{
    return json_array_get(json_object_get(clocks_of(cluster), "nodes"), id - 1);
}

static void check_is_right(redisContext *connection)
{
    int64_t before_us = real_wall_us();
    int64_t told_us = redis_time_us(connection);
    CHECK(before_us <= told_us && told_us <= real_wall_us());
}

static bool has_converged(struct cluster *cluster, redisContext *connection, int64_t *last_us)
{
    for (int i = 0; i < 200; i++) {
        int64_t told_us = redis_time_us(connection);
        CHECK(told_us >= *last_us);
        *last_us = told_us;
    }
    return json_member(clocks_of(cluster), "spread_ns") < 5 * MILLISECOND;
}

TEST(a_clock_that_is_ahead_slews_and_reset_sets_it_right)
{
    static const char *const syncs[] = {"ntp", "berkeley"};
    for (size_t i = 0; i < COUNT_OF(syncs); i++) {
        test_note("%s", syncs[i]);
        struct cluster *cluster =
            cluster_start("-n", "4", "--temp", "--clock-sync", syncs[i], "--slew-rate", "1/2");
        redisContext *connection = cluster_connect(cluster, 4);
        check_is_right(connection);
        cluster_do(cluster, "skew", "4", "+150ms");
        int64_t last_us = 0;
        AWAIT(has_converged(cluster, connection, &last_us));
        CHECK_TEXT(json_string_value(json_object_get(clocks_of(cluster), "sync")), syncs[i]);
        CHECK_CONTAINS(redis_call(connection, "CLOCKRESET x"), "only the launcher");
        cluster_do(cluster, "reset");
        check_is_right(connection);
        check_is_right(cluster_connect(cluster, 1));
    }
}

TEST(clocks_shows_the_truth_beside_the_belief_and_draws_it)
{
    struct cluster *cluster = cluster_start("-n", "5", "--temp");
    cluster_do(cluster, "skew", "4", "-1h");
    cluster_do(cluster, "kill", "5");
    AWAIT(json_member(clock_of(cluster, 4), "estimate_ns") < -59 * MINUTE);
    json_t *clock = clock_of(cluster, 4);
    CHECK(json_member(clock, "error_ns") < -59 * MINUTE);
    CHECK(json_member(clock, "bound_ns") > 59 * MINUTE);
    CHECK(json_member(clock, "slew_left_ns") > 59 * MINUTE);
    CHECK(json_is_null(json_object_get(clock_of(cluster, 5), "error_ns")));

    CHECK_CONTAINS(cluster_do(cluster, "clocks", "--plot", "c.svg", "--watch", "100ms"),
                   "\n   5  down             -");
    CHECK_CONTAINS(file_text(text_of("%s/c.svg", cluster->scratch)), ">node 4<");
    CHECK_REFUSED(cluster_run(cluster, "clocks", "--plot", "no/c.svg", "--watch", "100ms"),
                  "cannot write 'no/c.svg'");
}

TEST(one_leap_is_smeared_at_a_time_and_reset_undoes_it)
{
    struct cluster *cluster = cluster_start("-n", "2", "--temp");
    CHECK_TEXT(cluster_do(cluster, "leap", "-1", "--smear", "5m"),
               "every clock gains a second over the next 5m\n");
    CHECK_REFUSED(cluster_run(cluster, "leap", "+1"), "the last leap is smeared for another");
    cluster_do(cluster, "restart", "2");
    redisContext *connection = cluster_connect(cluster, 2);
    AWAIT(redis_time_us(connection) > real_wall_us() + 500);
    CHECK(json_member(clocks_of(cluster), "leap_ns") > 0);
    cluster_do(cluster, "reset");
    check_is_right(connection);
}

TEST(wrong_usage_names_the_cause)
{
    static const struct {
        const char *words[5];
        const char *message;
    } cases[] = {
        {{"leap", "2"}, "a leap is +1"},
        {{"leap", "+1", "--smear", "1s"}, "from 5s to 24h"},
        {{"start", "--slew-rate", "1/1"}, "takes 1/N, with N from 2"},
        {{"start", "--slew-rate", "0.1"}, "takes 1/N"},
        {{"clocks", "--watch", "1s"}, "add --plot"},
        {{"clocks", "--plot", "c.png"}, "ends in .svg"},
    };
    struct cluster *cluster = cluster_create();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct run *run = run_finish(cluster_spawn_words(cluster, cases[i].words));
        CHECK_CONTAINS(run->err, cases[i].message);
        CHECK_EQUAL(run->status, 2);
    }
}

TEST(the_build_server_skips_a_change_by_time_and_not_by_version)
{
    CHECK_CONTAINS(cluster_do(cluster_create(), "exec", "-n", "3", "--", "env",
                              text_of("CLUSTER=%s", RINGSIDE_PROGRAM),
                              text_of("%s/examples/build-server.sh", RINGSIDE_SOURCE_DIR)),
                   "no edit\n  by time: skipped\n  by version: skipped\n"
                   "in force: skew 2 -10m\n"
                   "edit: return 2;\n  by time: skipped\n  by version: compiled\n"
                   "ended the skew of node 2; settled\n"
                   "the clocks are right again\n"
                   "edit: return 3;\n  by time: compiled\n  by version: compiled\n");
}
