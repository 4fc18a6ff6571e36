/* Changes of the ring on real processes. A fault holds each in the middle while the test acts. */
#include "tests/support/keys.h"
#include "tests/support/workers.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
    KEYS = 400,
    ROUNDS = 10,
    /* Of five nodes. */
    SENDER = 2,
    HEIR = 3, /* of the sender, when that leaves */
    BYSTANDER = 4,
    LEADER = 5,
    JOINER = 6,
    EVERYONE = 0,
};

static struct cluster *load(struct cluster *cluster)
{
    keys_check(cluster_connect(cluster, FRONT_DOOR), KEYS, "SET k%d v", "OK");
    cluster_do(cluster, "wait");
    return cluster;
}

static void check_settles_on(struct cluster *cluster, const char *members)
{
    cluster_do(cluster, "wait");
    json_t *status = cluster_status(cluster);
    CHECK(json_is_null(json_object_get(status, "move")));
    const json_t *nodes = json_object_get(status, "nodes");
    const char *listed = "";
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        listed = text_of("%s%d", listed, (int)json_member(json_array_get(nodes, i), "id"));
    }
    CHECK_TEXT(listed, members);
    keys_check_held_by_replicas_alone(cluster, KEYS, "[v]");
}

static const json_t *move_of(struct cluster *cluster)
{
    return json_object_get(cluster_status(cluster), "move");
}

static bool is_in_phase(const json_t *move, const char *phase)
{
    return json_is_object(move) &&
           strcmp(json_string_value(json_object_get(move, "phase")), phase) == 0;
}

/* While both are up, a change cannot end before they have compared. Dropping their copies would not
 * hold it, since repair may bring those by another way. */
static void hold_comparison(struct cluster *cluster, const char *receiver)
{
    cluster_do(cluster, "drop", receiver, "2", "100%", "--type", "repair-compare");
}

/* A receiver that suspects the sender streams from the others, and is held when it verifies. */
static bool is_half_moved(struct cluster *cluster)
{
    const json_t *move = move_of(cluster);
    return (is_in_phase(move, "stream") || is_in_phase(move, "verify")) &&
           json_member(move, "copies") > 0;
}

/* A fault can name only a member, so a paused node holds the change until the joiner is one. */
static struct run *begin_held_join(struct cluster *cluster)
{
    cluster_do(cluster, "pause", "1");
    struct run *add = cluster_spawn(cluster, "add");
    AWAIT(is_in_phase(move_of(cluster), "meet"));
    hold_comparison(cluster, "6");
    cluster_do(cluster, "resume", "1");
    AWAIT(is_half_moved(cluster));
    CHECK(cluster_node_is(cluster, JOINER, "joining"));
    return add;
}

static struct run *begin_held_leave(struct cluster *cluster)
{
    hold_comparison(cluster, "3");
    struct run *remove = cluster_spawn(cluster, "remove", "2");
    AWAIT(is_half_moved(cluster));
    CHECK(cluster_node_is(cluster, SENDER, "leaving"));
    return remove;
}

/* Each round is a key of its own, so no later write can hide the loss of an earlier one. */
static bool write_next_key(struct worker *worker)
{
    const redisReply *reply = NULL;
    do {
        reply = worker_call(worker, "SET w%d v", (int)worker->rounds);
    } while (reply != NULL && reply->type == REDIS_REPLY_ERROR && !worker->crew->stopping);
    usleep(500);
    return reply != NULL && reply->type == REDIS_REPLY_STATUS;
}

/* Where a new replica is dead, the old replica that gave way to the joiner still has its copy. */
static void check_nothing_was_dropped_for(struct cluster *cluster, node_id dead)
{
    unsigned copies[KEYS] = {0};
    for (unsigned id = 1; id <= JOINER; id++) {
        redisContext *connection = id != dead ? cluster_connect(cluster, id) : NULL;
        for (int n = 0; connection != NULL && n < KEYS; n++) {
            copies[n] += strcmp(redis_call(connection, "PEEK k%d", n), "[v]") == 0;
        }
    }
    redisContext *connection = cluster_connect(cluster, JOINER);
    for (int n = 0; n < KEYS; n++) {
        struct replicas replicas = keys_replicas(connection, text_of("k%d", n));
        CHECK(copies[n] >= 3 || !node_set_has(&replicas.set, JOINER) ||
              !node_set_has(&replicas.set, dead));
    }
}

static void kill_everything(struct cluster *cluster)
{
    pid_t launcher = cluster_launcher_pid(cluster);
    kill(launcher, SIGKILL);
    AWAIT(process_is_gone(launcher));
}

static void kill_in_the_middle(bool joins, unsigned victim, const char *placement)
{
    struct cluster *cluster = load(cluster_start("--placement", placement, "--vnodes", "32"));
    struct workers *crew = workers_create(cluster, write_next_key, NULL);
    workers_add(crew, BYSTANDER);
    struct run *change = joins ? begin_held_join(cluster) : begin_held_leave(cluster);
    workers_await_rounds(crew, ROUNDS, 0);
    if (victim == EVERYONE) {
        kill_everything(cluster);
        CHECK_REFUSED(run_finish(change), "the cluster stopped before it answered");
        cluster_do(cluster, "start");
    } else {
        cluster_do(cluster, "kill", text_of("%u", victim));
        workers_await_rounds(crew, ROUNDS, 0);
        cluster_do(cluster, "heal");
        /* The move can do without a node that gains nothing and is not leaving. */
        if (joins && victim != JOINER) {
            run_finish(change);
            cluster_do(cluster, "wait");
            check_nothing_was_dropped_for(cluster, (node_id)victim);
        }
        cluster_do(cluster, "restart", text_of("%u", victim));
        CHECK_CONTAINS(run_succeed(change), joins ? "added node 6" : "removed node 2");
    }
    workers_await_rounds(crew, ROUNDS, 0);
    workers_stop(crew);
    check_settles_on(cluster, joins ? "123456" : "1345");
    keys_check(cluster_connect(cluster, FRONT_DOOR), (int)crew->each[0].rounds, "GET w%d", "v");
}

TEST(a_join_survives_the_death_of_the_sender)
{
    kill_in_the_middle(true, SENDER, "random");
}

TEST(a_join_survives_the_death_of_the_receiver)
{
    kill_in_the_middle(true, JOINER, "modulo");
}

TEST(a_join_survives_the_death_of_the_leader)
{
    kill_in_the_middle(true, LEADER, "balanced");
}

TEST(a_join_survives_the_death_of_the_whole_cluster)
{
    kill_in_the_middle(true, EVERYONE, "random");
}

TEST(a_leave_survives_the_death_of_the_sender)
{
    kill_in_the_middle(false, SENDER, "modulo");
}

TEST(a_leave_survives_the_death_of_the_receiver)
{
    kill_in_the_middle(false, HEIR, "random");
}

TEST(a_leave_survives_the_death_of_the_leader)
{
    kill_in_the_middle(false, LEADER, "random");
}

TEST(a_leave_survives_the_death_of_the_whole_cluster)
{
    kill_in_the_middle(false, EVERYONE, "balanced");
}

/* Takes one step of a SCAN, counting each key that it returns. */
static const char *scan_step(redisContext *connection, const char *cursor, unsigned *seen)
{
    redisReply *reply = redisCommand(connection, "SCAN %s COUNT 40", cursor);
    CHECK(reply != NULL && reply->elements == 2);
    for (size_t i = 0; i < reply->element[1]->elements; i++) {
        seen[strtol(reply->element[1]->element[i]->str + 1, NULL, 10) % KEYS]++;
    }
    cursor = text_of("%s", reply->element[0]->str);
    freeReplyObject(reply);
    return cursor;
}

TEST(dbsize_and_a_scan_that_spans_a_join_count_each_key_once)
{
    struct cluster *cluster = load(cluster_start("--temp"));
    redisContext *connection = cluster_connect(cluster, BYSTANDER);
    unsigned seen[KEYS] = {0};
    const char *cursor = scan_step(connection, "0", seen);
    struct run *add = begin_held_join(cluster);
    CHECK_TEXT(redis_call(connection, "DBSIZE"), "400");
    CHECK_TEXT(redis_call(cluster_connect(cluster, JOINER), "DBSIZE"), "400");
    cursor = scan_step(cluster_connect(cluster, JOINER), scan_step(connection, cursor, seen), seen);
    cluster_do(cluster, "heal");
    do {
        CHECK_TEXT(redis_call(connection, "DBSIZE"), "400");
    } while (!process_is_gone(add->pid));
    while (strcmp(cursor, "0") != 0) {
        cursor = scan_step(connection, cursor, seen);
    }
    for (int n = 0; n < KEYS; n++) {
        CHECK_EQUAL(seen[n], 1);
    }
}

TEST(a_change_outlives_its_command_and_a_removal_calls_a_join_off)
{
    struct cluster *cluster = load(cluster_start("--temp"));
    struct run *add = begin_held_join(cluster);
    struct run *remove = cluster_spawn(cluster, "remove", "6");
    /* The transfer that is held ends with the join. Only the hand-over may need that link. */
    AWAIT(process_is_gone(remove->pid) || is_in_phase(move_of(cluster), "drop"));
    cluster_do(cluster, "heal");
    run_succeed(remove);
    CHECK_TEXT(run_succeed(add), "another command has removed node 6\n");
    check_settles_on(cluster, "12345");

    add = begin_held_join(cluster);
    kill(add->pid, SIGINT);
    run_finish(add);
    CHECK_REFUSED(cluster_run(cluster, "add", "--timeout", "10ms"), "the change goes on");
    cluster_do(cluster, "heal");
    check_settles_on(cluster, "1234567");
}

TEST(a_dead_node_is_rebuilt_from_the_survivors_and_its_id_is_used_again)
{
    struct cluster *cluster = load(cluster_start("-n", "5"));
    cluster_do(cluster, "kill", "3-5");
    CHECK_REFUSED(cluster_run(cluster, "remove", "3-5"), "too few");
    cluster_do(cluster, "restart", "3-4");
    cluster_do(cluster, "remove", "5");
    check_settles_on(cluster, "1234");
    CHECK(access(cluster_path(cluster, "node-5"), F_OK) != 0);
    CHECK_CONTAINS(cluster_do(cluster, "add", "--weight", "2.5"), "added node 5");
    CHECK(json_real_value(json_object_get(cluster_node(cluster, 5), "weight")) == 2.5);
    check_settles_on(cluster, "12345");
}

TEST(dead_nodes_that_passed_on_every_write_are_removed_and_others_only_with_consent)
{
    struct cluster *cluster = load(cluster_start("-n", "6", "--temp"));
    cluster_do(cluster, "kill", "5-6");
    cluster_do(cluster, "remove", "5-6");
    check_settles_on(cluster, "1234");

    cluster_do(cluster, "partition", "4");
    cluster_do(cluster, "wait");
    /* The kill follows too soon for the node to have reported this write. */
    pid_t pid = cluster_pid(cluster, 4);
    CHECK_TEXT(redis_call(cluster_connect(cluster, 4), "DPUT lone %s v W 1", ""), "OK");
    kill(pid, SIGKILL);
    AWAIT(cluster_node_is(cluster, 4, "down"));
    cluster_do(cluster, "heal");
    CHECK_REFUSED(cluster_run(cluster, "remove", "4"), "it took only 1 copy");
    json_t *report = json_of(cluster_do(cluster, "remove", "4", "--accept-loss", "--json"));
    CHECK(json_is_true(json_object_get(report, "may_have_lost_writes")));
    check_settles_on(cluster, "123");
}

static void allow_few_files(void)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){250, 250});
}

TEST(past_the_last_id_the_lowest_free_one_is_taken_and_survives_a_restart)
{
    struct cluster *cluster = cluster_create();
    cluster->prepare = allow_few_files;
    cluster_do(cluster, "start", "-n", "3", "--vnodes", "4", "--fsync", "off");
    load(cluster);
    int oldest = 1;
    while (strstr(cluster_do(cluster, "add"), "added node 1 ") == NULL) {
        cluster_do(cluster, "remove", text_of("%d", oldest++));
    }
    CHECK(oldest > 2);
    const char *old_members = text_of("%d%d%d", oldest, oldest + 1, oldest + 2);
    check_settles_on(cluster, text_of("1%s", old_members));
    cluster_do(cluster, "stop");
    cluster_do(cluster, "start", "-n", "3");
    check_settles_on(cluster, text_of("1%d%d", oldest, oldest + 1));
}

TEST(a_stored_cluster_is_resized_also_after_it_was_killed_in_a_change)
{
    struct cluster *cluster = load(cluster_start("-n", "1"));
    cluster_do(cluster, "stop");
    CHECK_CONTAINS(cluster_do(cluster, "start", "-n", "5"), "from 1 to 5 nodes");
    check_settles_on(cluster, "12345");
    CHECK_EQUAL(keys_total(cluster, "keys"), 3 * KEYS);
    begin_held_leave(cluster);
    kill_everything(cluster);
    CHECK_CONTAINS(cluster_do(cluster, "start", "-n", "2"), "from 4 to 2 nodes");
    check_settles_on(cluster, "13");
}

TEST(mistakes_change_nothing_and_more_nodes_than_there_are_rings_for_can_join)
{
    struct cluster *cluster = load(cluster_start("-n", "2", "--temp"));
    CHECK_REFUSED(cluster_run(cluster, "remove", "all"), "would leave no node");
    CHECK_REFUSED(cluster_run(cluster, "remove", "99"), "there is no node 99");
    CHECK_REFUSED(cluster_run(cluster, "add", "--count", "255"), "ids end at");
    CHECK_REFUSED(cluster_run(cluster, "add", "--count", "17", "--weight", "1000"), "the limit is");
    check_settles_on(cluster, "12");
    cluster_do(cluster, "add", "--count", "7");
    cluster_do(cluster, "wait");
    CHECK_CONTAINS(cluster_do(cluster, "remove", "leader"), "removed node 9");
    check_settles_on(cluster, "12345678");
}

TEST(a_change_that_cannot_be_stored_does_not_begin)
{
    struct cluster *cluster = load(cluster_start("-n", "2"));
    pid_t launcher = cluster_launcher_pid(cluster);
    struct rlimit limit;
    CHECK(prlimit(launcher, RLIMIT_FSIZE, NULL, &limit) == 0);
    CHECK(prlimit(launcher, RLIMIT_FSIZE, &(struct rlimit){0, limit.rlim_max}, NULL) == 0);
    CHECK_REFUSED(cluster_run(cluster, "add"), "cannot write");
    CHECK(prlimit(launcher, RLIMIT_FSIZE, &limit, NULL) == 0);
    check_settles_on(cluster, "12");
}
