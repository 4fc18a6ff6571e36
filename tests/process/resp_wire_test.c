/* The Redis protocol on real sockets, with a real redis-server as the reference. */
#include "base/array.h"
#include "base/buffer.h"
#include "tests/support/cluster.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define MEBIBYTE ((size_t)1 << 20)

static void send_all(redisContext *connection, struct slice bytes)
{
    while (bytes.size > 0) {
        ssize_t sent = send(connection->fd, bytes.data, bytes.size, MSG_NOSIGNAL);
        CHECK(sent > 0);
        bytes = slice_after(bytes, (size_t)sent);
    }
}

static void send_repeated(redisContext *connection, const char *text, size_t times)
{
    struct buffer bytes = {0};
    for (size_t i = 0; i < times; i++) {
        buffer_append_text(&bytes, text);
    }
    send_all(connection, buffer_slice(&bytes));
    buffer_free(&bytes);
}

static void expect(redisContext *connection, struct slice expected)
{
    static char received[MEBIBYTE];
    CHECK(expected.size <= sizeof received);
    ssize_t size = recv(connection->fd, received, expected.size, MSG_WAITALL);
    CHECK_BYTES(slice_of(received, (size_t)MAX(size, 0)), expected);
}

static const char *receive_until_closed(redisContext *connection)
{
    static char received[1 << 16];
    ssize_t size = recv(connection->fd, received, sizeof received, MSG_WAITALL);
    char more;
    ssize_t after = recv(connection->fd, &more, 1, MSG_DONTWAIT);
    CHECK(after == 0 || (after < 0 && errno == ECONNRESET));
    return text_of("%.*s", (int)MAX(size, 0), received);
}

/* Sends the lines, ends the input, and returns all the replies. */
static const char *converse(redisContext *connection, const char *lines)
{
    send_all(connection, slice_of_text(text_of("%s\r\n", lines)));
    shutdown(connection->fd, SHUT_WR);
    return receive_until_closed(connection);
}

static void stop_redis(void *context)
{
    pid_t pid = *(pid_t *)context;
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static bool is_listening(const struct cluster *cluster)
{
    redisContext *connection = cluster_try_connect(cluster, FRONT_DOOR);
    bool listening = connection != NULL;
    redisFree(connection);
    return listening;
}

/* It listens where a front door would, so that the harness can connect to it. */
static struct cluster *start_redis(const char *password)
{
    static pid_t pid;
    static struct cluster redis;
    redis.dir = cluster_create()->scratch;
    pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execlp("redis-server", "redis-server", "--port", "0", "--dir", redis.dir, "--unixsocket",
               cluster_path(&redis, "cluster.sock"), "--save", "", "--databases", "1", "--logfile",
               "redis.log", "--requirepass", password, NULL);
        perror("redis-server");
        _exit(127);
    }
    test_defer(stop_redis, &pid);
    AWAIT(is_listening(&redis));
    return &redis;
}

/* The description of the server that HELLO returns differs, so it is left out. */
static const char *after_hello(const char *replies)
{
    static const char ending[] = "modules\r\n*0\r\n";
    const char *found = strstr(replies, ending);
    return found != NULL ? found + strlen(ending) : replies;
}

static void compare(struct cluster *cluster, struct cluster *redis, const char *lines)
{
    test_note("%s", lines);
    const char *expected = after_hello(converse(cluster_connect(redis, FRONT_DOOR), lines));
    CHECK(expected[0] != '\0');
    CHECK_TEXT(after_hello(converse(cluster_connect(cluster, FRONT_DOOR), lines)), expected);
}

TEST(replies_are_those_of_redis_byte_for_byte)
{
    static const char *const conversations[] = {
        "GET a\nSET a 1\nget a\nSeT a ''\nGET a\nSTRLEN a\nTYPE a\nDEL a\nSTRLEN a\nTYPE a",
        "SET '' \"x\\r\\n\\xff\"\nGET ''\nSTRLEN ''\nEXISTS '' '' no\nUNLINK '' '' no",
        "MSET a 1 b 2 a 3\nMGET a b c a\nDEL a b a\nMGET a",
        "MSET a\nMSET a 1 b\nMGET\nDEL\nEXISTS\nGET\nGET a b\nSET a\nSTRLEN\nTYPE a b\nTTL",
        "TTL u\nPTTL u\nSET u 1\nTTL u\nPTTL u\nSET u 1 EXAT 1\nGET u\nTTL u\nEXISTS u\nDEL u",
        "SET t 1 ex 500 EX 900\nSETEX t 900 2\nPSETEX t 900000 3\nGET t\nSET t 4\nTTL t",
        "SET t 1 EX\nSET t 1 EX 0\nSET t 1 PX -1\nSET t 1 EX x\nSET t 1 EX 1.5\nSET t 1 EX 01",
        "SET t 1 EX 1 PX 1\nSET t 1 EX x FOO\nSET t 1 EXAT 0\nSETEX t 0 1\nPSETEX t x 1\nSETEX t 1",
        "SET t 1 EX 9223372036854775807\nSET t 1 PX 9223372036854775807",
        "SET t 1 PXAT 9223372036854775807\nGET t\nSET t 1 EX 9223372036854775808",
        "PING\nPING a\nPING a b\nECHO ''\nECHO\nTIME x\nRESET x\nRESET\nQUIT x\nPING",
        "SELECT 0\nSELECT 1\nSELECT -1\nSELECT x\nEXEC\nDISCARD\nUNWATCH\nMULTI x",
        "nosuch\nNoSuch a \"b\\r\\n+OK\" \"c\\x00d\" %s%n\n''\n\"get\\x00\" a",
        "HELLO 4\nHELLO x\nHELLO 3 AUTH a\nHELLO 3 AUTH a b\nHELLO 3 SETNAME 'a b'\nGET none",
        "AUTH x\nAUTH default x\nAUTH a b\nAUTH a b c\nAUTH",
        "CLIENT\nCLIENT x\nCLIENT SETNAME\nCLIENT GETNAME\nCLIENT SETNAME 'a b'",
        "CLIENT SETNAME n\nCLIENT GETNAME\nCLIENT SETNAME ''\nCLIENT GETNAME",
        "CONFIG GET\nCONFIG x\nCONFIG GET save\nCONFIG GET nosuch\nCONFIG GET 'data?ase*'",
        "COMMAND x\nCOMMAND COUNT x\nCOMMAND INFO nosuch\nCOMMAND DOCS nosuch\nINFO nosuch",
        "PING\n*x",
        "PING\n*1\r\n+PING",
        "PING\n*1\r\n$-1",
        "PING\n*1\r\n$999999999999",
        "*0\r\n*-1\r\n\r\nPING\nGET 'a'b\nPING",
    };
    struct cluster *redis = start_redis("");
    struct cluster *cluster = cluster_start("-n", "3", "--temp");
    for (size_t i = 0; i < COUNT_OF(conversations); i++) {
        compare(cluster, redis, conversations[i]);
        compare(cluster, redis, text_of("HELLO 3\n%s", conversations[i]));
    }
    compare(cluster, redis, text_of("%0200d %0100d %0100d c", 1, 2, 3));
}

TEST(authentication_answers_as_redis_does)
{
    struct cluster *redis = start_redis("secret");
    struct cluster *cluster = cluster_create();
    file_put(text_of("%s/password", cluster->scratch), "secret\n");
    cluster_do(cluster, "start", "-n", "1", "--temp", "--password-file", "password");
    compare(cluster, redis, "PING\nGET\nGET a\nINCR a\nMULTI\nnosuch\nHELLO 3\nRESET\nQUIT");
    compare(cluster, redis, "AUTH secre\nAUTH secrets\nAUTH ''\nAUTH \"secret\\x00\"\nPING");
    compare(cluster, redis, "AUTH a secret\nAUTH secret\nAUTH no\nPING\nRESET\nPING");
    compare(cluster, redis, "HELLO 3 AUTH default secret SETNAME n\nGET a\nCLIENT GETNAME");
}

TEST(bad_requests_cost_only_themselves)
{
    struct cluster *cluster = cluster_start("-n", "3", "--temp");
    redisContext *connection = cluster_connect(cluster, 1);
    send_all(connection, slice_of_text("SET kept 1\r\n*1\r\n$x\r\nSET lost 1\r\n"));
    CHECK_TEXT(receive_until_closed(connection),
               "+OK\r\n-ERR Protocol error: invalid bulk length\r\n");

    connection = cluster_connect(cluster, 1);
    send_all(connection, slice_of_text("PUT / HTTP/1.1\r\nHost: a\r\n\r\nSET lost 1\r\n"));
    CHECK_TEXT(receive_until_closed(connection), "");

    char *bytes = memory_zeroed(16 * MEBIBYTE + 1, 1);
    test_defer(free, bytes);
    size_t key_max = (size_t)64 << 10;
    connection = cluster_connect(cluster, 1);
    CHECK_CONTAINS(redis_call(connection, "SET lost %b", bytes, 16 * MEBIBYTE + 1), "16 MiB");
    CHECK_CONTAINS(redis_call(connection, "MSET lost 1 %b 1", bytes, key_max + 1), "64 KiB");
    CHECK_TEXT(redis_call(connection, "SET %b %b", bytes, key_max, bytes, 16 * MEBIBYTE), "OK");
    CHECK_TEXT(redis_call(connection, "STRLEN %b", bytes, key_max), "16777216");
    CHECK_TEXT(redis_call(connection, "MGET kept lost"), "[1, (nil)]");
}

TEST(a_hundred_pipelining_clients_get_their_own_replies)
{
    enum {
        CLIENTS = 100,
        ROUNDS = 200,
    };
    struct cluster *cluster = cluster_start("-n", "3", "--temp");
    redisContext *connections[CLIENTS];
    const char *expected[CLIENTS];
    for (int client = 0; client < CLIENTS; client++) {
        struct buffer requests = {0};
        struct buffer replies = {0};
        for (int round = 0; round < ROUNDS; round++) {
            buffer_printf(&requests, "SET %d:%d %0100d%0100d\r\nGET %d:%d\r\n", client, round % 20,
                          client, round, client, round % 20);
            buffer_printf(&replies, "+OK\r\n$200\r\n%0100d%0100d\r\n", client, round);
        }
        connections[client] = cluster_connect(cluster, 1);
        send_all(connections[client], buffer_slice(&requests));
        expected[client] = text_of("%s", buffer_text(&replies));
        buffer_free(&requests);
        buffer_free(&replies);
    }
    for (int client = 0; client < CLIENTS; client++) {
        test_note("client %d", client);
        expect(connections[client], slice_of_text(expected[client]));
    }
}

TEST(a_client_may_write_a_whole_pipeline_before_it_reads)
{
    enum {
        REQUESTS = 32000
    };
    struct cluster *cluster = cluster_start("-n", "1", "--temp");
    redisContext *connection = cluster_connect(cluster, 1);
    send_repeated(connection, text_of("*2\r\n$4\r\nECHO\r\n$1000\r\n%01000d\r\n", 7), REQUESTS);
    struct slice reply = slice_of_text(text_of("$1000\r\n%01000d\r\n", 7));
    for (int i = 0; i < REQUESTS; i++) {
        expect(connection, reply);
    }
}

/* The number after `label` in a text. */
static size_t number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    CHECK(found != NULL);
    return strtoul(found + strlen(label), NULL, 10);
}

static size_t peak_memory_bytes(pid_t pid)
{
    return number_after(file_text(text_of("/proc/%d/status", (int)pid)), "VmHWM:") << 10;
}

static size_t reads_so_far(redisContext *connection)
{
    return number_after(redis_call(connection, "INFO stats"), "\nreads:");
}

TEST(a_slow_reader_of_large_values_gets_exact_bytes_in_bounded_memory)
{
    enum {
        KEYS = 4,
        ROUNDS = 100,
    };
    /* A sanitized node would otherwise keep 256 MiB of freed blocks. */
    setenv("ASAN_OPTIONS", text_of("%s:quarantine_size_mb=1", getenv("ASAN_OPTIONS") ?: ""), 1);
    struct cluster *cluster = cluster_start("-n", "3", "--temp");
    redisContext *other = cluster_connect(cluster, 1);
    static uint8_t values[KEYS][MEBIBYTE];
    for (int key = 0; key < KEYS; key++) {
        for (size_t i = 0; i < MEBIBYTE; i++) {
            values[key][i] = (uint8_t)(i % 251 + (size_t)key);
        }
        CHECK_TEXT(redis_call(other, "SET %d %b", key, values[key], MEBIBYTE), "OK");
    }
    pid_t node = cluster_pid(cluster, 1);
    size_t before_bytes = peak_memory_bytes(node);

    redisContext *slow = cluster_connect(cluster, 1);
    send_repeated(slow, "GET 0\r\nGET 1\r\nMGET 2 3\r\n", ROUNDS);
    for (size_t i = 0; i < (size_t)ROUNDS * KEYS; i++) {
        expect(slow, slice_of_text(i % KEYS == 2 ? "*2\r\n$1048576\r\n" : "$1048576\r\n"));
        expect(slow, slice_of(values[i % KEYS], MEBIBYTE));
        expect(slow, slice_of_text("\r\n"));
        /* Others are served meanwhile, and the node reads only a little ahead. */
        CHECK(reads_so_far(other) < i + 24);
    }
    CHECK(peak_memory_bytes(node) - before_bytes < 96 * MEBIBYTE);
}
