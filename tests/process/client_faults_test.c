/* Faults on clients, `play` and MONITOR, on real processes. */
#include "base/array.h"
#include "tests/support/cluster.h"

#include <poll.h>
#include <signal.h>

static int64_t hits(struct cluster *cluster, size_t index)
{
    json_t *faults = json_object_get(cluster_status(cluster), "faults");
    return json_member(json_array_get(faults, index), "hits");
}

static void send_now(redisContext *connection, const char *command)
{
    redisAppendCommand(connection, command);
    for (int is_done = 0; !is_done;) {
        CHECK_EQUAL(redisBufferWrite(connection, &is_done), REDIS_OK);
    }
}

static const char *next_reply(redisContext *connection)
{
    void *reply = NULL;
    return redisGetReply(connection, &reply) == REDIS_OK ? reply_text(reply) : "(closed)";
}

TEST(a_fault_is_counted_over_all_doors_and_spares_handshakes_and_the_launcher)
{
    struct cluster *cluster = cluster_start("-n", "3", "--temp", "--port", "0");
    redisContext *tcp = cluster_connect_port(json_member(cluster_status(cluster), "port"));
    CHECK_TEXT(cluster_do(cluster, "clients", "lose-reply", "--skip", "2"),
               "in force: clients lose-reply --skip 2\n");
    CHECK_TEXT(redis_call(cluster_connect(cluster, 1), "INCR n"), "1");
    CHECK_TEXT(redis_call(cluster_connect(cluster, FRONT_DOOR), "INCR n"), "2");
    CHECK_TEXT(redis_call(tcp, "CLIENT SETNAME me"), "OK");
    CHECK_TEXT(cluster_do(cluster, "get", "n"), "2\n");
    CHECK_EQUAL(hits(cluster, 0), 0);
    CHECK_TEXT(redis_call(tcp, "INCR n"), "(closed)");
    CHECK_EQUAL(hits(cluster, 0), 1);
    CHECK_TEXT(redis_call(cluster_connect(cluster, 2), "GET n"), "3");
    CHECK_CONTAINS(file_text(cluster_path(cluster, "launcher.log")), "lose-reply hit INCR n");

    cluster_do(cluster, "clients", "lose-request", "--key", "never:*");
    CHECK_TEXT(
        cluster_do(cluster, "heal"),
        "ended 2 faults on clients; clients lose-request --key never:* never hit a request\n");
    CHECK_CONTAINS(cluster_run(cluster, "clients", "delay")->err, "needs a duration");
    CHECK_CONTAINS(cluster_run(cluster, "clients", "hang", "--command", "INC")->err, "not 'INC'");
}

TEST(in_a_pipeline_earlier_requests_are_answered_and_later_ones_never_run)
{
    struct cluster *cluster = cluster_start("-n", "3", "--temp");
    redisContext *other = cluster_connect(cluster, 3);
    static const char *const cases[][2] = {{"lose-reply", "[1, 1, (nil)]"},
                                           {"lose-request", "[1, (nil), (nil)]"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_TEXT(redis_call(other, "FLUSHALL"), "OK");
        cluster_do(cluster, "clients", cases[i][0], "--command", "mset", "--key", "b");
        redisContext *client = cluster_connect(cluster, 1);
        redisAppendCommand(client, "MSET a 1");
        redisAppendCommand(client, "MSET x 1 b 1");
        redisAppendCommand(client, "MSET c 1");
        CHECK_TEXT(next_reply(client), "OK");
        CHECK_TEXT(next_reply(client), "(closed)");
        CHECK_TEXT(redis_call(other, "MGET a b c"), cases[i][1]);
    }

    cluster_do(cluster, "clients", "lose-reply", "--command", "INCR");
    redisContext *client = cluster_connect(cluster, 2);
    CHECK_TEXT(redis_call(client, "MULTI"), "OK");
    CHECK_TEXT(redis_call(client, "INCR t"), "QUEUED");
    CHECK_TEXT(redis_call(client, "EXEC"), "(closed)");
    CHECK_TEXT(redis_call(other, "GET t"), "1");
}

TEST(heal_ends_a_hang_a_delay_and_a_hold)
{
    struct cluster *cluster = cluster_start("-n", "3", "--temp");
    cluster_do(cluster, "clients", "hang", "--key", "hung");
    cluster_do(cluster, "clients", "delay", "1h", "--key", "late");
    cluster_do(cluster, "clients", "hold", "1h", "--key", "held");
    redisContext *hung = cluster_connect(cluster, 1);
    redisContext *late = cluster_connect(cluster, 2);
    redisContext *held = cluster_try_connect(cluster, 3);
    send_now(hung, "SET hung 1");
    send_now(late, "SET late 1");
    send_now(held, "SET held 1");
    redisFree(held);
    AWAIT(hits(cluster, 0) + hits(cluster, 1) + hits(cluster, 2) == 3);
    redisContext *other = cluster_connect(cluster, 1);
    AWAIT(strcmp(redis_call(other, "MGET hung late held"), "[(nil), 1, (nil)]") == 0);
    CHECK_EQUAL(poll((struct pollfd[]){{hung->fd, POLLIN, 0}, {late->fd, POLLIN, 0}}, 2, 0), 0);
    cluster_do(cluster, "heal");
    CHECK_TEXT(next_reply(hung), "(closed)");
    CHECK_TEXT(next_reply(late), "OK");
    AWAIT(strcmp(redis_call(other, "MGET hung late held"), "[(nil), 1, 1]") == 0);
    AWAIT(json_member(cluster_node(cluster, 3), "clients") == 0);

    CHECK_TEXT(cluster_do(cluster, "clients", "reset"), "closed 2 connections\n");
    CHECK_TEXT(redis_call(other, "PING"), "(closed)");
    other = cluster_connect(cluster, 1);
    CHECK_TEXT(redis_call(other, "PING"), "PONG");
    cluster_do(cluster, "clients", "reset", "--command", "DEL");
    CHECK_TEXT(redis_call(cluster_connect(cluster, 2), "DEL late"), "(closed)");
    CHECK_TEXT(next_reply(other), "(closed)");
    CHECK_TEXT(cluster_do(cluster, "get", "late"), "1\n");
}

TEST(play_acts_between_two_requests_even_of_one_pipeline)
{
    struct cluster *cluster = cluster_start("-n", "3", "--temp");
    file_put(text_of("%s/f.scenario", cluster->scratch),
             "clients hang --key unused\nafter 40 requests\nexpect value n 40\n"
             "after 40 requests\nkill 3\nsleep 10ms\n"
             "after 45 requests\nclients lose-reply\nafter 46 requests\n");
    struct run *play = cluster_spawn(cluster, "play", "f.scenario");
    AWAIT(json_array_size(json_object_get(cluster_status(cluster), "faults")) == 1);
    CHECK_REFUSED(cluster_run(cluster, "play", "f.scenario"), "another scenario");
    redisContext *client = cluster_connect(cluster, 1);
    for (int i = 0; i < 50; i++) {
        redisAppendCommand(client, "INCR n");
    }
    for (int i = 1; i <= 45; i++) {
        CHECK_TEXT(next_reply(client), text_of("%d", i));
    }
    CHECK_TEXT(next_reply(client), "(closed)");
    CHECK_CONTAINS(run_succeed(play), "f.scenario:1: clients hang --key unused has hit no request");
    CHECK(cluster_node_is(cluster, 3, "down"));
    CHECK_TEXT(cluster_do(cluster, "get", "n"), "46\n");

    file_put(text_of("%s/bad.scenario", cluster->scratch),
             "kill 1\nafter 5 requests\nafter 4 requests\n");
    CHECK_REFUSED(cluster_run(cluster, "play", "bad.scenario"), "bad.scenario:3: ");
    CHECK(cluster_node_is(cluster, 1, "up"));
}

TEST(a_reply_before_the_gate_leaves_although_the_next_is_delayed)
{
    struct cluster *cluster = cluster_start("-n", "3", "--temp");
    file_put(text_of("%s/f.scenario", cluster->scratch),
             "clients delay 1h --key b\nafter 2 requests\nkill 1\n");
    struct run *play = cluster_spawn(cluster, "play", "f.scenario");
    AWAIT(json_array_size(json_object_get(cluster_status(cluster), "faults")) == 1);
    redisContext *client = cluster_connect(cluster, 1);
    redisAppendCommand(client, "PING");
    redisAppendCommand(client, "SET b 1");
    redisAppendCommand(client, "SET c 1");
    CHECK_TEXT(next_reply(client), "PONG");
    CHECK_TEXT(next_reply(client), "(closed)");
    run_succeed(play);
}

TEST(an_interrupted_play_opens_the_gate)
{
    struct cluster *cluster = cluster_start("-n", "3", "--temp");
    file_put(text_of("%s/f.scenario", cluster->scratch),
             "clients hang --key unused\nafter 0 requests\nsleep 1h\n");
    struct run *play = cluster_spawn(cluster, "play", "f.scenario");
    AWAIT(json_array_size(json_object_get(cluster_status(cluster), "faults")) == 1);
    redisContext *client = cluster_connect(cluster, 1);
    send_now(client, "SET k v");
    CHECK_REFUSED(cluster_run(cluster, "get", "k"), "no key");
    kill(play->pid, SIGKILL);
    CHECK_TEXT(next_reply(client), "OK");
}

TEST(monitor_shows_every_node_in_order_and_no_password)
{
    struct cluster *cluster = cluster_create();
    file_put(text_of("%s/password", cluster->scratch), "s3cret\n");
    cluster_do(cluster, "start", "-n", "3", "--temp", "--password-file", "password");
    redisContext *monitor = cluster_connect(cluster, 1);
    CHECK_CONTAINS(redis_call(monitor, "MONITOR"), "-NOAUTH");
    CHECK_TEXT(redis_call(monitor, "AUTH s3cret"), "OK");
    CHECK_TEXT(redis_call(monitor, "MONITOR"), "OK");
    redisContext *clients[] = {cluster_connect(cluster, 2), cluster_connect(cluster, 3)};
    CHECK_TEXT(redis_call(clients[0], "AUTH default s3cret"), "OK");
    CHECK_CONTAINS(redis_call(clients[0], "ATUH s3cret"), "-ERR unknown");
    CHECK_CONTAINS(redis_call(clients[1], "HELLO 2 SETNAME me AUTH default s3cret"), "redis");
    cluster_status(cluster);
    CHECK_CONTAINS(next_reply(monitor), "] \"AUTH\" \"(redacted)\" \"(redacted)\"");
    CHECK_CONTAINS(next_reply(monitor),
                   "] \"HELLO\" \"2\" \"SETNAME\" \"me\" \"AUTH\" \"(redacted)\" \"(redacted)\"");
    for (int i = 0; i < 100; i++) {
        CHECK_TEXT(redis_call(clients[i % 2], "SET k%d %b", i, "\"\0\n", (size_t)3), "OK");
    }
    for (int i = 0; i < 100; i++) {
        const char *line = next_reply(monitor);
        CHECK_CONTAINS(line, text_of(" [0 node-%d:", 2 + i % 2));
        CHECK_CONTAINS(line, text_of("] \"SET\" \"k%d\" \"\\\"\\x00\\n\"", i));
    }
}
