/* The cluster's folder: who may use it, and what is kept in it. */
#include "base/array.h"
#include "launcher/folder.h"
#include "tests/support/cluster.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

static mode_t mode_of(const char *path)
{
    struct stat status;
    CHECK_EQUAL(stat(path, &status), 0);
    return status.st_mode & ALLPERMS;
}

static int64_t incarnation_mark(const struct cluster *cluster)
{
    json_t *stored = json_load_file(cluster_path(cluster, "cluster.json"), 0, NULL);
    int64_t mark = json_member(stored, "incarnation");
    json_decref(stored);
    return mark;
}

TEST(two_clusters_are_independent_and_a_second_launcher_is_refused)
{
    struct cluster *first = cluster_start("-n", "3");
    struct cluster *second = cluster_start("-n", "3");
    cluster_do(first, "put", "k", "v");
    CHECK_REFUSED(cluster_run(second, "get", "k"), "no key");
    const char *refusal =
        text_of("is already running in %s (pid %d)", first->dir, cluster_launcher_pid(first));
    CHECK_REFUSED(cluster_run(first, "start"), refusal);
    CHECK_REFUSED(cluster_run(first, "-n", "4", "--temp"), refusal);
    cluster_do(second, "stop");
    CHECK_TEXT(redis_call(cluster_connect(first, FRONT_DOOR), "GET k"), "v");
    CHECK_EQUAL(mode_of(first->dir), 0700);
}

TEST(a_context_outlasts_a_restart_and_fits_no_other_cluster)
{
    struct cluster *own = cluster_start("-n", "1");
    struct cluster *other = cluster_start("-n", "1");
    cluster_do(own, "put", "k", "v");
    const char *reply = redis_call(cluster_connect(own, 1), "DGET k") + strlen("[");
    const char *context = text_of("%.*s", (int)strcspn(reply, ","), reply);
    cluster_do(own, "stop");
    cluster_do(own, "start");
    CHECK_TEXT(redis_call(cluster_connect(own, 1), "DPUT k %s w", context), "OK");
    CHECK_CONTAINS(redis_call(cluster_connect(other, 1), "DPUT k %s w", context), "-ERR");
}

TEST(of_launchers_that_race_for_a_folder_one_wins)
{
    struct cluster *cluster = cluster_create();
    struct run *runs[6];
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        runs[i] = cluster_spawn(cluster, "start", "-n", "2");
    }
    int winners = 0;
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        if (run_finish(runs[i])->status == 0) {
            winners++;
        } else {
            CHECK_REFUSED(runs[i], "is already running");
        }
    }
    CHECK_EQUAL(winners, 1);
}

TEST(a_start_straight_after_everything_was_killed_works)
{
    struct cluster *cluster = cluster_start("-n", "5");
    for (int round = 0; round < 10; round++) {
        int64_t mark = incarnation_mark(cluster);
        cluster_do(cluster, "put", "k", text_of("%d", round));
        /* The nodes are in the launcher's group. Without the minus, they die a moment later. */
        kill(cluster_launcher_pid(cluster) * (round % 2 == 0 ? -1 : 1), SIGKILL);
        cluster_do(cluster, "start");
        CHECK_TEXT(cluster_do(cluster, "get", "k"), text_of("%d\n", round));
        CHECK(incarnation_mark(cluster) > mark);
    }
}

TEST(ring_options_are_kept_and_conflicts_lose_nothing)
{
    struct cluster *cluster = cluster_start("-n", "4", "--replicas", "2", "--vnodes", "7", "--seed",
                                            "99", "--weights", "1,2,0.5,1");
    cluster_do(cluster, "put", "k", "v");
    double share = json_number_value(json_object_get(cluster_node(cluster, 2), "share"));
    cluster_do(cluster, "stop");
    const char *stored = file_text(cluster_path(cluster, "cluster.json"));
    CHECK_REFUSED(cluster_run(cluster, "start", "--weights", "1,2,1,1"),
                  "gives node 3 the weight 0.5, not 1; omit --weights");
    CHECK_REFUSED(cluster_run(cluster, "start", "--vnodes", "256"), "omit --vnodes");
    CHECK_EQUAL(cluster_run(cluster, "start", "-r", "3")->status, 2);
    CHECK_TEXT(file_text(cluster_path(cluster, "cluster.json")), stored);

    cluster_do(cluster, "start", "--seed", "99", "--weights", "1,2.0,.5,1");
    CHECK(json_number_value(json_object_get(cluster_node(cluster, 2), "share")) == share);
    CHECK_EQUAL(json_member(cluster_status(cluster), "replicas"), 2);
    CHECK_TEXT(cluster_do(cluster, "get", "k"), "v\n");
}

TEST(a_cluster_starts_with_any_placement_and_keeps_it)
{
    const char *placements[] = {"balanced", "modulo"};
    for (size_t i = 0; i < COUNT_OF(placements); i++) {
        struct cluster *cluster = cluster_start("-n", "4", "--placement", placements[i]);
        cluster_do(cluster, "put", "k", "v");
        cluster_do(cluster, "stop");
        CHECK_REFUSED(cluster_run(cluster, "start", "--placement", "random"), "omit --placement");
        cluster_do(cluster, "start");
        CHECK(json_number_value(json_object_get(cluster_node(cluster, 2), "share")) == 0.25);
        CHECK_TEXT(cluster_do(cluster, "get", "k"), "v\n");
    }
}

TEST(a_cluster_file_that_cannot_be_understood_is_refused_untouched)
{
    struct cluster *cluster = cluster_start("-n", "1");
    cluster_do(cluster, "put", "k", "v");
    cluster_do(cluster, "stop");
    const char *path = cluster_path(cluster, "cluster.json");
    const char *good = file_text(path);
    const struct {
        const char *text;
        const char *message;
    } cases[] = {
        {"{\"ringside_format\": 2}", "format version 2"},
        {"{\"name\": \"somebody's own\"}", "is not Ringside's"},
        {text_of("%.40s", good), "is damaged"},
        {"", "is damaged"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        file_put(path, cases[i].text);
        CHECK_REFUSED(cluster_run(cluster, "start"), cases[i].message);
        CHECK_TEXT(file_text(path), cases[i].text);
    }
    unlink(path);
    CHECK_REFUSED(cluster_run(cluster, "start"), "restore it");
    file_put(path, good);
    cluster_do(cluster, "start");
    CHECK_TEXT(cluster_do(cluster, "get", "k"), "v\n");
}

TEST(a_node_that_cannot_start_says_why)
{
    struct cluster *cluster = cluster_start("-n", "3");
    cluster_do(cluster, "kill", "2");
    const char *node = cluster_path(cluster, "node-2");
    CHECK_EQUAL(rename(node, text_of("%s/aside", cluster->scratch)), 0);
    file_put(node, "not a folder");
    CHECK_REFUSED(cluster_run(cluster, "restart", "2"), "node 2 did not start");
    CHECK_CONTAINS(cluster_do(cluster, "status"), "Not a directory");
    cluster_do(cluster, "stop");
    CHECK_REFUSED(cluster_run(cluster, "start"), "Not a directory");
    CHECK_REFUSED(cluster_run(cluster, "status"), "no cluster is running");
}

TEST(wiping_loses_the_keys_and_keeps_the_vote)
{
    struct cluster *cluster = cluster_start("-n", "1");
    cluster_do(cluster, "put", "k", "v");
    int64_t epoch = json_member(cluster_status(cluster), "epoch");
    file_put(cluster_path(cluster, "node-1/notes"), "mine");
    cluster_do(cluster, "restart", "1", "--wipe");
    cluster_do(cluster, "wait");
    CHECK_REFUSED(cluster_run(cluster, "get", "k"), "no key");
    CHECK(json_member(cluster_status(cluster), "epoch") > epoch);
    CHECK_TEXT(file_text(cluster_path(cluster, "node-1/notes")), "mine");
}

TEST(temp_leaves_stored_data_alone_and_its_own_never_returns)
{
    struct cluster *cluster = cluster_start("-n", "3");
    cluster_do(cluster, "put", "k", "stored");
    cluster_do(cluster, "stop");
    const char *stored = file_text(cluster_path(cluster, "cluster.json"));
    pid_t launcher = 0;
    for (int round = 0; round < 2; round++) {
        cluster_do(cluster, "start", "-n", "4", "--temp");
        CHECK_REFUSED(cluster_run(cluster, "get", "k"), "no key");
        cluster_do(cluster, "put", "k", "temporary");
        cluster_do(cluster, "restart", "all");
        CHECK_TEXT(cluster_do(cluster, "get", "k"), "temporary\n");
        launcher = cluster_launcher_pid(cluster);
        kill(launcher, round == 0 ? SIGKILL : SIGTERM);
    }
    /* The SIGCONT of `stop` would hang a launcher that is already in LeakSanitizer's exit check. */
    AWAIT(process_is_gone(launcher));
    cluster_do(cluster, "stop");
    CHECK(access(cluster_path(cluster, "ringside-temp"), F_OK) != 0);
    CHECK_TEXT(file_text(cluster_path(cluster, "cluster.json")), stored);
    cluster_do(cluster, "start");
    CHECK_TEXT(cluster_do(cluster, "get", "k"), "stored\n");
}

TEST(other_peoples_files_are_left_as_they_are)
{
    struct cluster *cluster = cluster_create();
    CHECK(mkdir(cluster->dir, 0700) == 0 && chmod(cluster->dir, 0755) == 0);
    file_put(cluster_path(cluster, "cluster.json.new"), "mine");
    CHECK_REFUSED(cluster_run(cluster, "start"), "cluster.json.new would be overwritten");
    CHECK_EQUAL(
        rename(cluster_path(cluster, "cluster.json.new"), cluster_path(cluster, "node-1.log")), 0);
    CHECK_REFUSED(cluster_run(cluster, "start", "--temp"), "node-1.log would be overwritten");
    CHECK_EQUAL(rename(cluster_path(cluster, "node-1.log"), cluster_path(cluster, "node-js.sock")),
                0);
    cluster_do(cluster, "start", "-n", "1", "--temp");
    CHECK_EQUAL(mode_of(cluster_path(cluster, "cluster.sock")) & 0077, 0);
    cluster_do(cluster, "stop");
    CHECK_EQUAL(mode_of(cluster->dir), 0755);
    CHECK_TEXT(file_text(cluster_path(cluster, "node-js.sock")), "mine");
    CHECK_REFUSED(cluster_run(cluster, "start", "--dir", cluster_path(cluster, "node-js.sock")),
                  "Not a directory");
}

TEST(deleting_the_folder_stops_the_cluster)
{
    struct cluster *cluster = cluster_start("-n", "2");
    pid_t launcher = cluster_launcher_pid(cluster);
    folder_remove_tree(cluster->dir);
    AWAIT(process_is_gone(launcher));
}
