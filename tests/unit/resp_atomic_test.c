/* Atomic commands, transactions, scripts and PUBSUB where a cluster differs from one Redis. */
#include "node/dynamo/replica/wire.h"
#include "node/resp/interpreter.h"
#include "tests/support/sim_cluster.h"

static struct sim_cluster *cluster;
static struct sim_client *client;

static void start(unsigned node_count)
{
    cluster = sim_cluster_start(node_count);
    client = sim_client_connect(cluster->world, 1, NULL, NULL);
}

static const char *converse(const char *lines)
{
    return sim_pipeline(cluster, client, lines);
}

static bool is_strict(void)
{
    return strstr(sim_call(cluster, 2, "INFO replication"), "quorum:strict") != NULL;
}

TEST(the_first_atomic_command_makes_plain_ones_strict_and_is_named_as_the_cause)
{
    start(5);
    converse(
        "SET a 1 NX XX\nINCRBY a x\nGETRANGE a 0 1\nEVAL 'return 1' 0\nEVAL ( 1 a\nMULTI\nEXEC");
    CHECK(!is_strict());
    CHECK_TEXT(sim_call(cluster, 3, "INCR a"), "1");
    CHECK(is_strict());
    CHECK_CONTAINS(buffer_text(&cluster->news), "node 3: has been sent an atomic INCR of 'a'");
    struct node_set alone = {0};
    node_set_add(&alone, 1);
    sim_cluster_partition(cluster, alone);
    CHECK_CONTAINS(converse("GET a"), "strict because an atomic command was sent through node 3");
    CHECK_CONTAINS(converse("SETNX b 1"), "-UNAVAILABLE");
}

TEST(of_many_strict_deletes_and_conditions_one_succeeds)
{
    static const char *const commands[] = {"SETNX a 1", "EXPIRE a 900 NX", "PERSIST a", "DEL a"};
    start(5);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct sim_client *rivals[5];
        for (node_id id = 1; id <= (node_id)COUNT_OF(rivals); id++) {
            rivals[id - 1] = sim_client_connect(cluster->world, id, NULL, NULL);
            sim_send(rivals[id - 1], commands[i]);
        }
        long sum = 0;
        for (size_t rival = 0; rival < COUNT_OF(rivals); rival++) {
            sum += strtol(sim_reply(cluster, rivals[rival]), NULL, 10);
        }
        test_note("%s", commands[i]);
        CHECK_EQUAL(sum, 1);
    }
}

TEST(work_on_several_keys_is_refused_whole)
{
    static const char *const attempts[] = {
        "MULTI\nSET a 1\nSET b 1\nEXEC",
        "MULTI\nMSET a 1 b 1\nEXEC",
        "WATCH b\nMULTI\nSET a 1\nEXEC",
        "WATCH a b\nMULTI\nSET a 1\nEXEC",
        "WATCH a\nWATCH b\nMULTI\nSET a 1\nEXEC",
        "MULTI\nSET a 1\nEVAL 'return 1' 1 b\nEXEC",
        "MULTI\nSET a 1\nEVAL \"redis.call('set', 'b', 1)\" 0\nEXEC",
        "EVAL \"redis.call('set', KEYS[1], 1)\" 2 a b",
        "EVAL \"redis.call('set', KEYS[1], 1) redis.call('set', 'b', 1)\" 1 a",
        "EVAL \"redis.call('set', '', 1)\" 0",
    };
    start(3);
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        test_note("%s", attempts[i]);
        CHECK_CONTAINS(converse(attempts[i]), RESP_ONE_KEY_ADVICE);
        CHECK_TEXT(converse("DBSIZE"), "0");
    }
    CHECK_CONTAINS(converse(attempts[0]), "pipeline(transaction=False)");
}

TEST(a_transaction_with_anything_that_it_cannot_hold_applies_nothing)
{
    static const char *const misfits[] = {"LOCK a 9",    "PUBLISH c m", "HSET a b c",
                                          "DPUT a '' 1", "FLUSHALL",    "SUBSCRIBE c"};
    start(3);
    for (size_t i = 0; i < COUNT_OF(misfits); i++) {
        CHECK_CONTAINS(converse(text_of("MULTI\nSET a 1\n%s\nEXEC", misfits[i])), "; -EXECABORT");
    }
    converse("MULTI\nSET a 1");
    sim_send(client, "SET a %s", text_of("%0*d", (16 << 20) + 1, 0));
    CHECK_CONTAINS(sim_reply(cluster, client), "16 MiB");
    CHECK_CONTAINS(converse("EXEC"), "-EXECABORT");
    CHECK_TEXT(converse("MULTI\nSET a 1\nRESET\nGET a"), "OK; QUEUED; RESET; (nil)");
}

TEST(a_watch_sees_every_change_through_any_node)
{
    static const char *const changes[] = {"SET a 1", "DEL a", "PERSIST a", "INCRBY a 0", "PING"};
    start(5);
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        test_note("%s", changes[i]);
        CHECK_TEXT(converse("SET a 1 EX 5\nWATCH a"), "OK; OK");
        sim_call(cluster, 4, changes[i]);
        sim_run_for(cluster->world, strcmp(changes[i], "PING") == 0 ? 6 * SECOND : 0);
        CHECK_TEXT(converse("WATCH a\nMULTI\nSET a 2\nEXEC"), "OK; OK; QUEUED; (nil)");
    }
    CHECK_TEXT(converse("WATCH a\nGET a\nMULTI\nINCR a\nEXEC"), "OK; (nil); OK; QUEUED; [1]");
}

TEST(a_watch_that_failed_lets_no_transaction_through)
{
    start(3);
    sim_pause(cluster->world, 2);
    sim_pause(cluster->world, 3);
    CHECK_CONTAINS(converse("WATCH a"), "-UNAVAILABLE");
    sim_resume(cluster->world, 2);
    sim_resume(cluster->world, 3);
    sim_cluster_settle(cluster);
    CHECK_TEXT(converse("MULTI\nSET a 1\nEXEC\nGET a"), "OK; QUEUED; (nil); (nil)");
}

static const char *run_loaded(node_id id, const char *sha)
{
    return sim_call(cluster, id, "EVALSHA %s 1 k", sha);
}

TEST(a_script_outlives_every_node_that_first_had_it)
{
    start(3);
    const char *loaded = sim_call(cluster, 3, "SCRIPT LOAD %s", "return 1");
    CHECK_TEXT(sim_call(cluster, 3, "EVAL %s 0", "return 2"), "2");
    for (node_id id = 3; id > 0; id--) {
        sim_cluster_restart(cluster, id, false);
        sim_cluster_settle(cluster);
    }
    for (node_id id = 1; id <= 3; id++) {
        CHECK_TEXT(run_loaded(id, loaded), "1");
        CHECK_TEXT(run_loaded(id, resp_sha_of(slice_of_text("return 2")).text), "2");
    }
}

TEST(a_node_that_missed_a_script_asks_for_it)
{
    start(3);
    sim_cluster_lose(cluster, MESSAGE_RESP, 4);
    CHECK_TEXT(sim_call(cluster, 3, "EVAL %s 0", "return 1"), "1");
    CHECK_TEXT(sim_call(cluster, 3, "EVAL %s 0", "return 2"), "2");
    CHECK_TEXT(
        converse(text_of("MULTI\nEVALSHA %s 0\nEXEC", resp_sha_of(slice_of_text("return 1")).text)),
        "OK; QUEUED; [1]");
    CHECK_TEXT(sim_call(cluster, 2, "SCRIPT EXISTS %s %040d",
                        resp_sha_of(slice_of_text("return 2")).text, 0),
               "[1, 0]");
}

/* The fetch takes a round trip, and then no replica ever hears of the command. */
TEST(a_command_has_its_whole_deadline_after_its_script_is_fetched)
{
    const char *script = "return redis.call('incr', KEYS[1])";
    start(5);
    node_id origin = sim_cluster_stranger(cluster, "a", NODE_NONE);
    sim_cluster_delay(cluster, 250 * MILLISECOND);
    sim_run_for(cluster->world, 10 * SECOND);
    CHECK_TEXT(sim_call(cluster, origin, "SET b 1 NX"), "OK");
    sim_cluster_lose(cluster, MESSAGE_RESP, 4);
    CHECK_TEXT(sim_call(cluster, origin % 5 + 1, "EVAL %s 1 b", script), "2");
    sim_cluster_lose(cluster, WIRE_COMMAND, UINT32_MAX);
    int64_t began_ns = sim_now_ns(cluster->world);
    CHECK_CONTAINS(
        sim_call(cluster, origin, "EVALSHA %s 1 a", resp_sha_of(slice_of_text(script)).text),
        "-UNAVAILABLE");
    CHECK(sim_now_ns(cluster->world) - began_ns > DYNAMO_DEADLINE_NS + 250 * MILLISECOND);
}

TEST(a_node_that_missed_a_flush_brings_nothing_back)
{
    start(3);
    const char *old = sim_call(cluster, 1, "SCRIPT LOAD %s", "return 1");
    struct node_set alone = {0};
    node_set_add(&alone, 3);
    sim_cluster_partition(cluster, alone);
    CHECK_TEXT(converse("SCRIPT FLUSH"), "OK");
    sim_cluster_heal(cluster);
    sim_cluster_settle(cluster);
    sim_cluster_restart(cluster, 2, false);
    const char *new = sim_call(cluster, 2, "SCRIPT LOAD %s", "return 2");
    for (node_id id = 1; id <= 3; id++) {
        CHECK_CONTAINS(run_loaded(id, old), "-NOSCRIPT");
        CHECK_TEXT(run_loaded(id, new), "2");
    }
}

TEST(pubsub_describes_the_whole_cluster_or_fails)
{
    static const char *const subscriptions[] = {"SUBSCRIBE a", "SUBSCRIBE a b", "PSUBSCRIBE a* b*",
                                                "PSUBSCRIBE a*"};
    start(3);
    for (size_t i = 0; i < COUNT_OF(subscriptions); i++) {
        struct sim_client *subscriber =
            sim_client_connect(cluster->world, (node_id)(2 + i % 2), NULL, NULL);
        sim_send(subscriber, subscriptions[i]);
        CHECK_CONTAINS(sim_reply(cluster, subscriber), "subscribe");
    }
    sim_cluster_lose(cluster, MESSAGE_RESP + 1, 1);
    CHECK_TEXT(
        converse("PUBSUB CHANNELS\nPUBSUB CHANNELS [b-z]\nPUBSUB NUMSUB a b c a\nPUBSUB NUMPAT"),
        "[a, b]; [b]; [a, 2, b, 1, c, 0, a, 2]; 2");
    sim_kill(cluster->world, 3, true);
    CHECK_TEXT(converse("PUBSUB NUMSUB a"), "[a, 1]");
    sim_kill(cluster->world, 2, true);
    CHECK_CONTAINS(converse("PUBSUB NUMPAT"), "-UNAVAILABLE");
}

/* The sanitizers judge this one's clean-up. */
TEST(a_node_may_die_with_transactions_and_questions_under_way)
{
    static const char *const conversations[] = {"WATCH a\n", "MULTI\nINCR a\n",
                                                "MULTI\nINCR a\nEXEC\n", "SCRIPT LOAD ''\n",
                                                "PUBSUB NUMPAT\n"};
    start(3);
    sim_cluster_delay(cluster, 100 * MILLISECOND);
    for (size_t i = 0; i < COUNT_OF(conversations); i++) {
        client = sim_client_connect(cluster->world, 1, NULL, NULL);
        sim_client_write(client, slice_of_text(conversations[i]));
    }
    sim_run_for(cluster->world, 50 * MILLISECOND);
    sim_kill(cluster->world, 1, false);
    CHECK_TEXT(sim_reply(cluster, client), "(closed)");
}
