/* --bin and `test`, on small shell scripts. The workloads have tests of their own. */
#include "base/array.h"
#include "tests/support/cluster.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

/* `say DEST MEMBERS` prints a message, and `take` reads one into $line, $src and $id. */
static const char prelude[] =
    "#!/bin/bash\n"
    "say() { echo \"{\\\"src\\\":\\\"$me\\\",\\\"dest\\\":\\\"$1\\\",\\\"body\\\":{$2}}\"; }\n"
    "member() { [[ $line =~ \\\"$1\\\":(\\\"[^\\\"]*\\\"|[0-9]+) ]] && it=${BASH_REMATCH[1]}; }\n"
    "take() { read -r line || exit; member src; src=${it//\\\"}; member msg_id; id=$it; }\n"
    "reply() { say $src \"\\\"in_reply_to\\\":$id,$1\"; }\n"
    "take; member node_id; me=${it//\\\"}; echo \"I am $me\" >&2\n";

#define INIT "reply '\"type\":\"init_ok\"'\n"
#define IDLE "\nwhile take; do :; done"
#define ECHO "member echo; reply \"\\\"type\\\":\\\"echo_ok\\\",\\\"echo\\\":$it\""

static const char *in_scratch(const struct cluster *cluster, const char *name)
{
    return text_of("%s/%s", cluster->scratch, name);
}

static struct cluster *with_node(const char *script)
{
    struct cluster *cluster = cluster_create();
    file_put(in_scratch(cluster, "node"), text_of("%s%s\n", prelude, script));
    CHECK_EQUAL(chmod(in_scratch(cluster, "node"), 0700), 0);
    return cluster;
}

#define run_test(cluster, ...)                                                                     \
    cluster_run(cluster, "test", "--bin", "node", "-w", "echo", __VA_ARGS__)

static bool holds(const char *path, const char *text)
{
    return file_text(path) != NULL && strstr(file_text(path), text) != NULL;
}

TEST(each_kind_of_bad_input_names_the_node_the_line_and_its_standard_error)
{
    static const char *const cases[][2] = {
        {INIT "echo hello there" IDLE, "not JSON (at byte 5); debugging output belongs on standard "
                                       "error\n  line 2 of its output: hello there"},
        {INIT "echo '{\"src\":\"n0\",\"body\":{}}'" IDLE, "lacks \"dest\""},
        {INIT "echo '{\"src\":\"n0\",\"dest\":\"n0\",\"body\":7}'" IDLE, "\"body\" is not an obj"},
        {INIT "say n1" IDLE, "unknown \"dest\" 'n1'"},
        {INIT "take; id='\"1\"'; " ECHO IDLE, "\"body.in_reply_to\" is not an integer"},
        {INIT "take; id=9; " ECHO IDLE, "no msg_id that c1 has sent"},
        {INIT "take; reply '\"type\":\"ok\"'" IDLE, "neither echo_ok nor error"},
        {INIT "take; reply '\"type\":\"error\"'" IDLE, "lacks an integer \"code\""},
        {INIT "take; exit 4", "exited with status 4\n  the last line that it was given: {"},
        {"kill -USR1 $$", "crashed before it answered init"},
        {INIT "exec cat /dev/zero", "of over 8 MiB"},
        {INIT "exec yes \"$(say n0 \"\\\"a\\\":\\\"$(printf %9999s)\\\"\")\"",
         "16 MiB of its input"},
        {INIT "take; exec yes \"$(" ECHO ")\"", "100000 replies came twice or too late"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct run *run = run_test(with_node(cases[i][0]), "-n", "1", "--json");
        CHECK_CONTAINS(run->err, cases[i][1]);
        CHECK_CONTAINS(run->err, ": n0 ");
        CHECK_CONTAINS(run->err, "its standard error ends with:\n    I am n0");
        CHECK_EQUAL(run->status, 3);
        CHECK(json_is_null(json_object_get(json_of(run->out), "valid")));
    }
}

TEST(a_flood_of_delayed_messages_meets_its_limit)
{
    struct cluster *cluster =
        with_node(INIT "exec yes \"$(say n0 \"\\\"a\\\":\\\"$(printf %9999s)\\\"\")\"");
    struct run *run = run_test(cluster, "-n", "1", "--latency", "1h");
    CHECK_CONTAINS(run->err, "n0 floods the network: it has 64 MiB of messages under way");
    CHECK_EQUAL(run->status, 3);
}

TEST(the_end_of_standard_error_is_shown_and_logged_whatever_its_bytes)
{
    struct cluster *cluster = with_node(
        INIT "printf '\\xe9%.0s' {1..600} >&2; printf '\\0last words' >&2; exec cat /dev/zero");
    CHECK_CONTAINS(run_test(cluster, "-n", "1")->err, "\\xe9?last words");
    CHECK(holds(in_scratch(cluster, "cluster-test/node-1.log"), "last words"));
}

TEST(a_program_that_cannot_start_is_explained)
{
    struct cluster *cluster = with_node(IDLE);
    CHECK_CONTAINS(run_test(cluster, "--init-timeout", "0.01")->err, "did not answer init within");
    file_put(in_scratch(cluster, "node"), "#!/no/such/thing\n");
    CHECK_CONTAINS(run_test(cluster, "-n", "1")->err, "the interpreter that it names is missing");
    CHECK_EQUAL(chmod(in_scratch(cluster, "node"), 0600), 0);
    struct run *run = run_test(cluster, "-n", "1");
    CHECK_CONTAINS(run->err, "chmod +x");
    CHECK_EQUAL(run->status, 2);
    CHECK_EQUAL(run_test(cluster, "-w", "txn-list-append")->status, 2);
    CHECK_EQUAL(run_test(cluster, "--nemesis", "kill,clock")->status, 2);
    CHECK_CONTAINS(cluster_run(cluster, "start", "--latency", "5")->err, "needs --bin");
}

TEST(a_seed_fixes_the_faults_and_a_failure_is_shrunk_and_replayed)
{
    /* It goes wrong once it has been restarted. */
    struct cluster *cluster =
        with_node("cd $RINGSIDE_NODE_DIR; [ -e mark ] && wrong=1; : > mark\n" INIT
                  "while take; do [ $wrong ] && line='\"echo\":0'; " ECHO "; done");
#define FAULTY                                                                                     \
    "-n", "1", "--time-limit", "0.2", "--rate", "200", "--nemesis", "kill,pause",                  \
        "--nemesis-interval", "0.05"
    const char *scenario = run_test(cluster, FAULTY, "--print")->out;
    CHECK_CONTAINS(scenario, "restart 1\n");
    CHECK_TEXT(run_test(cluster, FAULTY, "--print")->out, scenario);
    CHECK(strcmp(strchr(run_test(cluster, FAULTY, "--print", "--seed", "2")->out, '\n'),
                 strchr(scenario, '\n')) != 0);

    struct run *run = run_test(cluster, FAULTY, "--json", "--shrink-time", "0.5", "--replays", "2");
    json_t *report = json_of(run->out);
    CHECK_EQUAL(run->status, 1);
    CHECK(json_is_false(json_object_get(report, "valid")));
    CHECK_EQUAL(json_member(report, "replays"), 2);
    CHECK_CONTAINS(file_text(in_scratch(cluster, "cluster-test/failure.svg")), "an echo differs");
    CHECK_CONTAINS(run->err, "run seed-1.scenario', which failed ");
    CHECK_CONTAINS(file_text(in_scratch(cluster, "seed-1.scenario")), "--bin node\nworkload echo");
    CHECK_CONTAINS(file_text(in_scratch(cluster, "cluster-test/node-1.input.1")), "\"init\"");
    CHECK_CONTAINS(file_text(in_scratch(cluster, "cluster-test/calls.jsonl")), "restart 1");

    const char *const plays[] = {"restart n0", "restart n0 --wipe"};
    for (size_t i = 0; i < COUNT_OF(plays); i++) {
        file_put(in_scratch(cluster, "a.scenario"),
                 text_of("start -n 1 --bin node\n%s\nworkload echo\nsleep 50ms\n", plays[i]));
        CHECK_EQUAL(cluster_run(cluster, "run", "a.scenario")->status, i == 0);
    }
}

TEST(availability_is_judged_and_services_are_reached_with_latency)
{
    struct cluster *cluster =
        with_node(INIT "while take; do client=$src asked=$id; say lin-tso "
                       "'\"type\":\"ts\",\"msg_id\":1,\"big\":123456789012345678901234'\n"
                       "take; src=$client id=$asked; reply '\"type\":\"error\",\"code\":11'; done");
    struct run *run = run_test(cluster, "-n", "1", "--time-limit", "0.05", "--latency", "20",
                               "--availability", "total", "--shrink-time", "0", "--json");
    CHECK_EQUAL(run->status, 1);
    CHECK_CONTAINS(run->out, "were not served");
    json_t *operations = json_object_get(json_of(run->out), "operations");
    CHECK_EQUAL(json_member(json_of(run->out), "messages"), 2 * json_member(operations, "count"));
    CHECK(json_real_value(json_object_get(json_object_get(operations, "latency_ms"), "p50")) >= 40);
}

TEST(a_running_cluster_takes_faults_and_shows_bodies)
{
    struct cluster *cluster =
        with_node(INIT "[ $me = n0 ] && say n1 '\"type\":\"hello\",\"round\":7'" IDLE);
    CHECK_CONTAINS(cluster_do(cluster, "start", "-n", "2", "--bin", "./node", "--trace"), "ready");
    const char *heard = cluster_path(cluster, "node-2.input");
    AWAIT(holds(heard, "\"round\":7"));
    struct run *events = cluster_spawn(cluster, "events", "--messages", "hello");
    AWAIT(strstr(run_output(events), "watching") != NULL);
    cluster_do(cluster, "drop", "n0", "n1", "100%", "--type", "hello");
    cluster_do(cluster, "restart", "n0");
    AWAIT(strstr(run_output(events), "(lost)") != NULL);
    CHECK_CONTAINS(events->out, "round=7");

    cluster_do(cluster, "heal");
    cluster_do(cluster, "pause", "n1");
    CHECK(cluster_node_is(cluster, 2, "paused"));
    cluster_do(cluster, "restart", "2");
    cluster_do(cluster, "delay", "all", "all", "1m");
    cluster_do(cluster, "restart", "1");
    AWAIT(json_member(json_object_get(cluster_status(cluster), "messages"), "hello") == 3);
    CHECK(!holds(heard, "hello"));
    cluster_do(cluster, "reset");
    AWAIT(holds(heard, "hello"));
    CHECK_CONTAINS(cluster_do(cluster, "trace"), "receives hello from 1");
    const char *drawn = cluster_do(cluster, "trace", "--format", "svg", "--messages", "nodes");
    CHECK_CONTAINS(drawn, "round=7");
    CHECK_CONTAINS(drawn, "pause n1");
    CHECK_CONTAINS(cluster_do(cluster, "status"), "n1");
    CHECK_CONTAINS(cluster_do(cluster, "metrics"), "ringside_node_up{node=\"1\"} 1");
    CHECK(strstr(cluster_do(cluster, "metrics"), "ringside_node_keys") == NULL);
    CHECK_REFUSED(cluster_run(cluster, "put", "k", "v"), "for the built-in nodes");
}

static pid_t child_of(struct cluster *cluster, const char *name)
{
    AWAIT(holds(in_scratch(cluster, name), "\n"));
    pid_t pid = (pid_t)strtol(file_text(in_scratch(cluster, name)), NULL, 10);
    CHECK(!process_is_gone(pid));
    return pid;
}

TEST(no_child_outlives_its_cluster)
{
    struct cluster *cluster =
        with_node("sleep 99 & echo $! > $me; setsid sleep 99 & echo $! > $me-free\n" INIT IDLE);
    cluster_do(cluster, "start", "-n", "2", "--bin", "node");
    const pid_t children[] = {child_of(cluster, "n0"), child_of(cluster, "n1"),
                              child_of(cluster, "n0-free"), child_of(cluster, "n1-free")};
    cluster_do(cluster, "kill", "n0");
    AWAIT(process_is_gone(children[0]));
    CHECK(!process_is_gone(children[1]));
    cluster_do(cluster, "stop");
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        CHECK(process_is_gone(children[i]));
    }

    cluster = with_node("sleep 99 & echo $! > $me\n" INIT IDLE);
    cluster_do(cluster, "start", "-n", "1", "--bin", "node");
    pid_t child = child_of(cluster, "n0");
    kill(cluster_launcher_pid(cluster), SIGKILL);
    AWAIT(process_is_gone(child));
}

TEST(the_benchmark_measures_each_figure)
{
    const char *out =
        cluster_do(cluster_create(), "bench", "nodes", "--duration", "0.25s", "--json");
    const json_t *row = json_array_get(json_object_get(json_of(out), "rows"), 0);
    for (const char *const *name = WORDS("start_ms", "messages_per_second", "hop_p50_us",
                                         "judged_operations", "judging_ms");
         *name != NULL; name++) {
        CHECK(json_number_value(json_object_get(row, *name)) > 0);
    }
}
