/* The Redis protocol on real sockets, with a real redis-server as the reference. */
#include "base/array.h"
#include "base/buffer.h"
#include "base/random.h"
#include "tests/support/cluster.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <xxhash.h>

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
        "EXPIRE e 9\nPERSIST e\nEXPIRETIME e\nSET e 1\nPERSIST e\nPEXPIRETIME e\nEXPIRE e 900",
        "PERSIST e\nPERSIST e\nTTL e\nPEXPIREAT e 9999999999500\nEXPIRETIME e\nPEXPIRETIME e",
        "SET e 1\nEXPIRE e 9 XX\nEXPIRE e 9 GT\nEXPIRE e 900 nx NX\nEXPIRE e 9 NX\nGET e",
        "SET e 1\nEXPIRE e 900 LT XX\nEXPIRE e 900 LT\nEXPIRE e 999 LT\nPEXPIRE e 999999 GT XX",
        "SETEX e 9 1\nEXPIREAT e 9999999999\nEXPIREAT e 9999999999 GT\nEXPIREAT e 9999999999 LT",
        "SET e 1\nEXPIRE e 0\nGET e\nSET e 2\nPEXPIREAT e 0\nGET e\nSET e 3\nEXPIRE e -5\nTTL e",
        "SET e 1\nEXPIRE e -1 GT\nEXPIRE e -1 XX\nGET e\nEXPIRE e -1 LT\nEXPIRE e 9\nPERSIST e",
        "SET e 1 PXAT 1\nPERSIST e\nEXPIRE e 900\nGET e\nSET e 2\nTTL e\nDEL e",
        "EXPIRE e\nEXPIRE e x\nEXPIRE e x y\nEXPIRE e 1 NX XX\nEXPIRE e x GT LT\nPERSIST e e",
        "EXPIRE e 1 NX GT LT\nEXPIRE e 1.0\nEXPIRE e ''\nEXPIRETIME\nPEXPIREAT e",
        "EXPIRE e 9223372036854776\nEXPIRE e -9223372036854776\nPEXPIRE e 9223372036854775807",
        "SET e 1\nPEXPIREAT e 9223372036854775807\nPEXPIRETIME e\nEXPIREAT e 9223372036854776",
        "SET e 1\nPEXPIRE e -9223372036854775808\nEXISTS e",
        "FLUSHALL\nDBSIZE\nKEYS *\nSCAN 0\nSET a 1\nDBSIZE\nKEYS *\nSCAN 0\nFLUSHDB\nGET a\nDBSIZE",
        "MSET a 1 b 2 c 3\nDEL b\nSET d 1 PX 900000\nDBSIZE\nFLUSHALL async\nFLUSHDB SYNC\nDBSIZE",
        "FLUSHALL x\nFLUSHDB SYNC SYNC\nDBSIZE x\nKEYS\nKEYS a b\nSCAN",
        "SET a 1\nSCAN 0 MATCH b\nSCAN 0 MATCH b match a COUNT 99\nSCAN 0 TYPE STRING\nSCAN ''",
        "SCAN 0 TYPE hash\nSCAN 0 TYPE x\nSCAN +00\nSCAN -0\nSCAN 0 MATCH ''\nSCAN -1 MATCH b",
        "SCAN x\nSCAN ' 0'\nSCAN -\nSCAN 1.0\nSCAN 18446744073709551616\nSCAN x COUNT 0",
        "SCAN 0 COUNT\nSCAN 0 COUNT 0\nSCAN 0 COUNT x\nSCAN 0 MATCH\nSCAN 0 x y\nSCAN 0 TYPE",
        "SCAN 0 COUNT 9223372036854775807\nSCAN 18446744073709551615 MATCH b",
        "PING\nPING a\nPING a b\nECHO ''\nECHO\nTIME x\nRESET x\nRESET\nQUIT x\nPING",
        "SELECT 0\nSELECT 1\nSELECT -1\nSELECT x\nEXEC\nDISCARD\nUNWATCH\nMULTI x",
        "nosuch\nNoSuch a \"b\\r\\n+OK\" \"c\\x00d\" %s%n\n''",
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
    /* Redis takes this for GET in one start out of 256, when its random hashes collide. */
    CHECK_TEXT(converse(cluster_connect(cluster, FRONT_DOOR), "\"get\\x00\" a"),
               "-ERR unknown command 'get', with args beginning with: 'a' \r\n");
}

static struct slice random_word(struct random *random, size_t size_max)
{
    static const char alphabet[] = "ab**?[[]]^-\\\0\x7f\x80\xff";
    static char word[16];
    size_t size = random_below(random, size_max + 1);
    for (size_t i = 0; i < size; i++) {
        word[i] = alphabet[random_below(random, sizeof alphabet - 1)];
    }
    return slice_of(word, size);
}

/* The same for equal sets of keys, in any order. */
static uint64_t digest_of_matches(redisContext *connection, struct slice pattern)
{
    redisReply *reply = redisCommand(connection, "KEYS %b", pattern.data, pattern.size);
    CHECK(reply != NULL && reply->type == REDIS_REPLY_ARRAY);
    uint64_t digest = 0;
    for (size_t i = 0; i < reply->elements; i++) {
        digest += XXH3_64bits(reply->element[i]->str, reply->element[i]->len);
    }
    freeReplyObject(reply);
    return digest;
}

TEST(random_binary_patterns_match_the_keys_that_they_match_in_redis)
{
    redisContext *redis = cluster_connect(start_redis(""), FRONT_DOOR);
    redisContext *node = cluster_connect(cluster_start("-n", "1", "--temp"), 1);
    struct random random = random_stream(1, 0);
    for (int i = 0; i < 400; i++) {
        struct slice key = random_word(&random, 4);
        CHECK_TEXT(redis_call(redis, "SET %b 1", key.data, key.size), "OK");
        CHECK_TEXT(redis_call(node, "SET %b 1", key.data, key.size), "OK");
    }
    int fruitful = 0;
    for (int i = 0; i < 4000; i++) {
        struct slice pattern = random_word(&random, 8);
        test_note("pattern %d, %.*s", i, (int)pattern.size, (const char *)pattern.data);
        uint64_t expected = digest_of_matches(redis, pattern);
        CHECK_EQUAL(digest_of_matches(node, pattern), expected);
        fruitful += expected != 0;
    }
    CHECK(fruitful > 1000);
}

TEST(authentication_answers_as_redis_does)
{
    struct cluster *redis = start_redis("secret");
    struct cluster *cluster = cluster_create();
    file_put(text_of("%s/password", cluster->scratch), "secret\n");
    cluster_do(cluster, "start", "-n", "1", "--temp", "--password-file", "password");
    compare(cluster, redis,
            "FLUSHALL\nKEYS *\nPING\nGET\nGET a\nINCR a\nMULTI\nnosuch\nHELLO 3\nRESET\nQUIT");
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
