/* sim and bench sim. The tests in tests/planted/ cover seeds that fail. */
#include "base/rare_path.h"
#include "tests/support/cluster.h"

#include <stdlib.h>

enum {
    COVERING_SEEDS = 300,
#ifdef __SANITIZE_ADDRESS__
    SWEPT_SEEDS = 15,
#else
    SWEPT_SEEDS = COVERING_SEEDS,
#endif
    SEEDS_AT_ONCE = SWEPT_SEEDS < 30 ? SWEPT_SEEDS : 30,
};

static void add_rare_paths(json_t *totals, json_t *sweep)
{
    const char *name;
    json_t *count;
    json_object_foreach (json_object_get(sweep, "rare_paths"), name, count) {
        json_int_t total = json_integer_value(json_object_get(totals, name));
        json_object_set_new(totals, name, json_integer(total + json_integer_value(count)));
    }
}

TEST(the_first_seeds_pass_and_reach_every_rare_path)
{
    json_t *totals = json_of("{}");
    struct cluster *cluster = cluster_create();
    for (int last = SEEDS_AT_ONCE; last <= SWEPT_SEEDS; last += SEEDS_AT_ONCE) {
        const char *range = text_of("%d-%d", last - SEEDS_AT_ONCE + 1, last);
        json_t *sweep = json_of(cluster_do(cluster, "sim", "--seeds", range, "--json"));
        CHECK_EQUAL(json_member(sweep, "passed"), SEEDS_AT_ONCE);
        CHECK_EQUAL(json_unpack_ex(sweep, NULL, JSON_VALIDATE_ONLY | JSON_STRICT,
                                   "{s:I, s:[], s:s, s:I, s:f, s:f, s:o}", "passed", "failures",
                                   "digest", "operations", "simulated_seconds", "seconds",
                                   "rare_paths"),
                    0);
        add_rare_paths(totals, sweep);
    }
    for (enum rare_path path = 0; path < RARE_PATH_COUNT && SWEPT_SEEDS >= COVERING_SEEDS; path++) {
        if (json_member(totals, rare_path_name(path)) == 0) {
            FAIL("no seed up to %d reaches %s; let seeds pick what leads there", SWEPT_SEEDS,
                 rare_path_name(path));
        }
    }
}

TEST(the_rare_paths_of_a_split_range_add_up_to_those_of_the_whole)
{
    struct cluster *cluster = cluster_create();
    json_t *totals = json_of("{}");
    add_rare_paths(totals, json_of(cluster_do(cluster, "sim", "--seeds", "1-2", "--json")));
    add_rare_paths(totals, json_of(cluster_do(cluster, "sim", "--seeds", "3-6", "--json")));
    json_t *whole = json_of(cluster_do(cluster, "sim", "--seeds", "1-6", "--json"));
    CHECK(json_equal(totals, json_object_get(whole, "rare_paths")));
    long long repairs = json_member(totals, "read-repair");
    CHECK(repairs > 0);
    CHECK_CONTAINS(cluster_do(cluster, "sim", "--seeds", "1-6"),
                   text_of(" %lld  read-repair", repairs));
}

static uint64_t digest_in(const char *output)
{
    const char *line = strstr(output, "\ndigest ");
    CHECK(line != NULL);
    return strtoull(line + strlen("\ndigest "), NULL, 16);
}

TEST(a_seed_repeats_exactly_and_so_does_its_printed_file)
{
    struct cluster *cluster = cluster_create();
    const char *first = cluster_do(cluster, "sim", "--seed", "7", "-n", "4", "--history", "h");
    CHECK_TEXT(cluster_do(cluster, "sim", "--seed", "7", "-n", "4"), first);
    const char *file = cluster_do(cluster, "sim", "--seed", "7", "-n", "4", "--print");
    CHECK_CONTAINS(file, " -n 4");
    file_put(text_of("%s/f", cluster->scratch), file);
    CHECK_EQUAL(digest_in(cluster_do(cluster, "run", "--sim", "f")), digest_in(first));
    CHECK(digest_in(cluster_do(cluster, "run", "--sim", "f", "--seed", "8")) != digest_in(first));
    CHECK_CONTAINS(cluster_do(cluster, "check", "h"), "\npassed\n");
}

TEST(the_digests_of_a_split_range_add_up_to_that_of_the_whole)
{
    struct cluster *cluster = cluster_create();
    uint64_t sum = digest_in(cluster_do(cluster, "sim", "--seed", "1")) +
                   digest_in(cluster_do(cluster, "sim", "--seeds", "2-3", "--jobs", "1")) +
                   digest_in(cluster_do(cluster, "sim", "--seeds", "4-5"));
    CHECK_EQUAL(digest_in(cluster_do(cluster, "sim", "--seeds", "1-5", "--jobs", "4")), sum);
}

TEST(the_benchmark_plays_what_it_is_asked_to)
{
    struct cluster *cluster = cluster_create();
    json_t *result =
        json_of(cluster_do(cluster, "bench", "sim", "-n", "4", "--rate", "500", "--keys", "5",
                           "--seconds", "4", "--kill-leader", "--json", "--plot", "p.svg"));
    const char *scenario = "";
    double figures[6] = {0};
    CHECK_EQUAL(json_unpack(result, "{s:{s:s}, s:[{s:F, s:F, s:F, s:F, s:F, s:F}!]}", "settings",
                            "scenario", &scenario, "rows", "nodes", &figures[0], "operations",
                            &figures[1], "simulated_seconds", &figures[2], "cpu_seconds",
                            &figures[3], "times_real_time", &figures[4], "peak_bytes", &figures[5]),
                0);
    CHECK_CONTAINS(scenario, "\nsleep 2000ms\nkill leader\nsleep 2000ms\n");
    CHECK(figures[0] == 4 && figures[1] > 1800 && figures[1] < 3000 && figures[2] >= 4);
    CHECK_EQUAL(1000 * figures[4] * figures[3] / figures[2] + 0.5, 1000);
    CHECK(figures[5] > 1e6);
    CHECK_CONTAINS(file_text(text_of("%s/p.svg", cluster->scratch)), "</svg>");
    CHECK_EQUAL(cluster_run(cluster, "bench", "sim", "-n", "2", "--weights", "1")->status, 2);
}
