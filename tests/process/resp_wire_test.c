/* The Redis protocol on real sockets, with a real redis-server as the reference. */
#include "base/array.h"
#include "base/buffer.h"
#include "base/random.h"
#include "control/client/resp_client.h"
#include "node/resp/interpreter.h"
#include "tests/support/cluster.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <xxhash.h>

#define MEBIBYTE ((size_t)1 << 20)
#define SHA_OF_NOTHING "DA39a3ee5e6b4b0d3255bfef95601890afd80709"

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
    for (ssize_t i = 0; i < size; i++) {
        if (received[i] == '\0') {
            received[i] = '\x7f'; /* so that the text goes on */
        }
    }
    return text_of("%.*s", (int)MAX(size, 0), received);
}

/* Sends the lines, ends the input, and returns all the replies. */
static const char *converse(redisContext *connection, const char *lines)
{
    send_all(connection, slice_of_text(text_of("%s\r\n", lines)));
    shutdown(connection->fd, SHUT_WR);
    const char *replies = receive_until_closed(connection);
    close(connection->fd);
    connection->fd = -1;
    return replies;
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
               "redis.log", "--proto-max-bulk-len", "16mb", "--requirepass", password, NULL);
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
    const char *expected = after_hello(converse(cluster_connect(redis, FRONT_DOOR), lines));
    const char *actual = after_hello(converse(cluster_connect(cluster, FRONT_DOOR), lines));
    CHECK(expected[0] != '\0');
    size_t shared = 0;
    while (expected[shared] != '\0' && expected[shared] == actual[shared]) {
        shared++;
    }
    shared -= MIN(shared, 100);
    if (strcmp(actual, expected) != 0) {
        FAIL("after\n%s\nRedis has ...%.300s\nand Ringside ...%.300s", lines, expected + shared,
             actual + shared);
    }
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
        ("SET n 1 NX EX 900\nGETEX n PX 900000\nGETEX n EX 0\nSET n 2 KEEPTTL\nTTL n\nGETEX n "
         "PERSIST\nTTL n"),
        ("SETRANGE big 16777216 x\nSETRANGE big 16777215 xx\nSETBIT big 134217728 "
         "1\nDEL big"),
        ("SCRIPT\nSCRIPT x\nSCRIPT FLUSH x\nSCRIPT LOAD\nSCRIPT EXISTS\nSCRIPT KILL\nEVAL 'return "
         "1' 0"),
        ("SCRIPT FLUSH\nSCRIPT EXISTS " SHA_OF_NOTHING "\nEVALSHA " SHA_OF_NOTHING " 0"),
        ("MULTI\nEVAL '' 0\nEVALSHA " SHA_OF_NOTHING " 0\nEXEC\nSCRIPT FLUSH"),
        ("PUBSUB\nPUBSUB x\nPUBSUB CHANNELS\nPUBSUB channels a b\nPUBSUB NUMSUB\nPUBSUB NUMSUB "
         "a\nPUBSUB NUMPAT"),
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

static const char *const scripts[] = {
    "return {1, 2.9, -2.9, 'a', true, false, {}, {{1}, 'b'}, nil, 3}",
    "return {KEYS[1], ARGV[1], ARGV[2], #ARGV}",
    ("return {{ok = 'a\\r\\nb'}, {err = 'BAD a\\nb'}, {ok = 1}, {double = 1.5}, {map = {a = 1}}, "
     "{set = {a = 1}}}"),
    "return {redis.status_reply('fine'), redis.error_reply('one'), redis.error_reply('-MY own')}",
    "return {redis.status_reply(), redis.error_reply(1), redis.sha1hex(''), redis.sha1hex(12)}",
    "return redis.error_reply('MY own')",
    "return redis.sha1hex()",
    "return {2^53, 2^63, -2^63, 0/0, 1/0, type, cjson.null}",
    "return redis.call('get', KEYS[1])",
    ("return {redis.call('set', KEYS[1], 1e15), redis.call('mget', KEYS[1], KEYS[1]), "
     "redis.call('type', KEYS[1])}"),
    "redis.call('set', KEYS[1], 0.1) return redis.call('incr', KEYS[1])",
    ("redis.call('del', KEYS[1]) return {type(redis.call('get', KEYS[1])), redis.call('ping'), "
     "redis.call('echo', 1)}"),
    ("redis.setresp(3) redis.call('del', KEYS[1]) return {type(redis.call('get', KEYS[1])), true, "
     "false}"),
    "return redis.pcall('incrby', KEYS[1], 'x')",
    "return {pcall(redis.call, 'incrby', KEYS[1], 'x')}",
    "return {redis.pcall(), redis.pcall('get'), redis.pcall('nosuch'), redis.pcall('get', {})}",
    "redis.call('get')",
    "redis.call('nosuch')",
    "error('oops')",
    "error({err = 'MY own'})",
    "\nerror('plain', 0)",
    "return nosuch",
    "created = 1",
    "return nil + 1",
    "return string.rep()",
    "return ('a'):find('%')",
    "return (",
    "return cjson.encode({a = {1, 2.5, 'x/y', true, cjson.null}})",
    "return cjson.decode('[1, {\"a\": [null, \"\\\\u00e9\"]}]')[2].a",
    "return cjson.decode('{')",
    "return cjson.encode({type})",
    ("local t = {3, 1, 2} table.sort(t) table.insert(t, 1, 0) return {table.concat(t, ','), "
     "table.remove(t), unpack(t)}"),
    ("local n = 0 for k, v in pairs({1, 2, a = 3}) do n = n + v end return {n, next({}), "
     "tonumber('0x10')}"),
    "return {('a b'):gsub('(%w)', '%1%1'), ('%5.1f'):format(1), ('k=v'):match('(.-)=(.*)')}",
    "redis.log(redis.LOG_DEBUG, 'a') return redis.replicate_commands()",
    "#!lua flags=no-writes\nreturn redis.call('set', KEYS[1], 1)",
};

/* After the name: k is the key, v a value, n a number, t a time, o an option, and s a script. */
static const char *const shapes[] = {
    "GET k",
    "GET k",
    "SET k v",
    "SET k n",
    "SET k v o",
    "SET k v o o",
    "SET k v o t",
    "SET k v o o t",
    "SET k v o t o",
    "SETNX k v",
    "GETSET k n",
    "GETDEL k",
    "GETEX k",
    "GETEX k o",
    "GETEX k o t",
    "GETEX k o t o",
    "INCR k",
    "DECR k",
    "INCRBY k n",
    "DECRBY k n",
    "INCRBYFLOAT k n",
    "INCRBYFLOAT k v",
    "APPEND k v",
    "SETRANGE k n v",
    "GETRANGE k n n",
    "SUBSTR k n n",
    "SETBIT k n n",
    "SETBIT k n 1",
    "SETBIT k n 0",
    "GETBIT k n",
    "BITCOUNT k",
    "BITCOUNT k n",
    "BITCOUNT k n n",
    "BITCOUNT k n n o",
    "BITCOUNT k n n BIT",
    "STRLEN k",
    "TYPE k",
    "DEL k",
    "UNLINK k k",
    "EXISTS k k",
    "MGET k k",
    "PERSIST k",
    "PEXPIRETIME k",
    "EXPIRETIME k",
    "EXPIREAT k t",
    "PEXPIREAT k t o",
    "EXPIREAT k t o o",
    "MULTI",
    "MULTI",
    "EXEC",
    "EXEC",
    "EXEC",
    "EXEC",
    "DISCARD",
    "WATCH k",
    "UNWATCH",
    "PING",
    "ECHO v",
    "NOSUCH k",
    "EVAL s 1 k v",
    "EVAL s 1 k n n",
    "EVAL s 2 k k",
    "EVAL_RO s 1 k",
    "EVALSHA S 1 k",
    "EVALSHA_RO S 1 k v",
    "EVAL s -1",
    "EVAL s 3 k",
    "EVALSHA v 1 k",
};

#define PICK(random, choices) (choices)[random_below(random, COUNT_OF(choices))]

/* Times are absolute, and long past or far off, so that the two clocks do not matter. */
static const char *fill_in(struct random *random, const char *word)
{
    static const char *const numbers[] = {"0",
                                          "1",
                                          "1",
                                          "2",
                                          "7",
                                          "8",
                                          "33",
                                          "-1",
                                          "-2",
                                          "-9",
                                          "-99",
                                          "9223372036854775807",
                                          "-9223372036854775808",
                                          "9223372036854775808",
                                          "134217728000",
                                          "1.5",
                                          "01",
                                          "+1",
                                          "x",
                                          ""};
    static const char *const values[] = {
        "",    "a",     "text\r\n\xff", "10",     " 1",  "1 ",  "0.1",  "-0.0",
        "1e3", "1e400", "1e-5000",      "1e5000", "inf", "nan", "0x10", "3.0e-20"};
    static const char *const times[] = {
        "5000000000000",      "5000000000499", "6000000000500", "1", "0", "-1", "x",
        "9223372036854775807"};
    static const char *const options[] = {"NX",      "nx",      "XX",   "GET",  "GET",
                                          "KEEPTTL", "PERSIST", "PXAT", "pxat", "EXAT",
                                          "GT",      "LT",      "BYTE", "other"};
    switch (word[1] == '\0' ? word[0] : 0) {
    case 'n':
        return PICK(random, numbers);
    case 'v':
        return PICK(random, values);
    case 't':
        return PICK(random, times);
    case 'o':
        return PICK(random, options);
    case 's':
        return PICK(random, scripts);
    case 'S':
        return text_of("%s", resp_sha_of(slice_of_text(PICK(random, scripts))).text);
    default:
        return word;
    }
}

/* Now and then a word is missing, or there is one too many. */
static void put_random_command(struct random *random, struct buffer *out)
{
    const char *words[8];
    size_t count = 0;
    for (const char *rest = PICK(random, shapes); *rest != '\0'; rest += strspn(rest, " ")) {
        size_t size = strcspn(rest, " ");
        words[count++] = fill_in(random, text_of("%.*s", (int)size, rest));
        rest += size;
    }
    words[count] = "k";
    count += random_chance(random, 1, 40);
    count -= count > 1 && random_chance(random, 1, 40);
    words[count] = NULL;
    resp_put_words(out, words);
}

TEST(a_seeded_stream_of_atomic_commands_gets_the_replies_of_redis)
{
    struct cluster *redis = start_redis("");
    struct cluster *cluster = cluster_start("-n", "3", "--temp");
    /* All at first, since a script in a pipeline may be known sooner here than in Redis. */
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        compare(cluster, redis,
                text_of("*3\r\n$6\r\nSCRIPT\r\n$4\r\nLOAD\r\n$%zu\r\n%s", strlen(scripts[i]),
                        scripts[i]));
    }
    const char *last_seed = getenv("RINGSIDE_STREAM_SEEDS") ?: "400";
    for (uint64_t seed = 1; seed <= strtoull(last_seed, NULL, 10); seed++) {
        struct random random = random_stream(seed, 0);
        struct buffer stream = {0};
        buffer_append_text(&stream, seed % 2 == 0 ? "HELLO 3\r\n" : "");
        resp_put_words(&stream, WORDS("SCRIPT", "EXISTS", fill_in(&random, "S"), "x"));
        for (int i = 0; i < 25; i++) {
            put_random_command(&random, &stream);
        }
        compare(cluster, redis, text_of("%s", buffer_text(&stream)));
        buffer_free(&stream);
    }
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

TEST(a_reply_does_not_wait_for_a_later_request_that_is_stuck)
{
    /* Slowed so that the read times out only after this test would. */
    struct cluster *cluster = cluster_start("-n", "3", "--temp", "--slow", "40");
    redisContext *connection = cluster_connect(cluster, 1);
    cluster_do(cluster, "drop", "all", "all", "100%", "--type", "read");
    send_all(connection, slice_of_text("PING\r\nGET a\r\n"));
    expect(connection, slice_of_text("+PONG\r\n"));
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
