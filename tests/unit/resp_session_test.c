/* Order, back-pressure and the end of a connection, on whole simulated nodes. */
#include "tests/support/sim_cluster.h"

#define MEBIBYTE ((size_t)1 << 20)

static struct sim_client *connect_to(struct sim_cluster *cluster, node_id id)
{
    return sim_client_connect(cluster->world, id, NULL, NULL);
}

/* A new connection that has sent these inline commands. */
static struct sim_client *send_lines(struct sim_cluster *cluster, node_id id, const char *lines)
{
    struct sim_client *client = connect_to(cluster, id);
    sim_client_write(client, slice_of_text(lines));
    return client;
}

/* Sends `name` with the keys k0000000 and up, each with its own number if `values`. */
static void send_many_keys(struct sim_client *client, const char *name, int count, bool values)
{
    struct buffer request = {0};
    buffer_printf(&request, "*%d\r\n$%zu\r\n%s\r\n", 1 + count * (values ? 2 : 1), strlen(name),
                  name);
    for (int i = 0; i < count; i++) {
        buffer_printf(&request, "$8\r\nk%07d\r\n", i);
        if (values) {
            buffer_printf(&request, "$7\r\n%07d\r\n", i);
        }
    }
    sim_client_write(client, buffer_slice(&request));
    buffer_free(&request);
}

/* A mebibyte of one letter. */
static const char *large_value(int number)
{
    static char value[MEBIBYTE + 1];
    return memset(value, 'a' + number % 26, MEBIBYTE);
}

static long backlog_of_first_client(struct sim_cluster *cluster, node_id id)
{
    return strtol(strstr(sim_call(cluster, id, "CLIENT LIST"), "omem=") + 5, NULL, 10);
}

TEST(commands_on_one_key_apply_in_order_whatever_the_seed)
{
    enum {
        KEYS = 5,
        COMMANDS = 600,
    };
    for (uint64_t seed = 1; seed <= 8; seed++) {
        test_note("seed %d", (int)seed);
        struct cluster_config config = cluster_config_default(seed == 1 ? 1 : 5);
        config.fsync = seed % 2 == 0;
        struct sim_cluster *cluster = sim_cluster_start_with(&config, seed);
        struct sim_client *client = connect_to(cluster, 1);
        struct random random = {seed};
        const char *held[KEYS] = {0};
        const char *expected[COMMANDS];
        for (int i = 0; i < COMMANDS; i++) {
            int key = (int)random_below(&random, KEYS);
            int other = (int)random_below(&random, KEYS);
            const char *value = text_of("%d", i);
            switch (random_below(&random, 5)) {
            case 0:
                sim_send(client, "MSET %d x %d %s %d %s", key, other, value, key, value);
                held[key] = held[other] = value;
                expected[i] = "OK";
                break;
            case 1:
                sim_send(client, "DEL %d", key);
                expected[i] = held[key] != NULL ? "1" : "0";
                held[key] = NULL;
                break;
            case 2:
                sim_send(client, "MGET %d %d", key, other);
                expected[i] = text_of("[%s, %s]", held[key] ?: "(nil)", held[other] ?: "(nil)");
                break;
            case 3:
                sim_send(client, "ECHO %s", value);
                expected[i] = value;
                break;
            default:
                sim_send(client, "SET %d %s", key, value);
                held[key] = value;
                expected[i] = "OK";
            }
        }
        for (int i = 0; i < COMMANDS; i++) {
            CHECK_TEXT(sim_reply(cluster, client), expected[i]);
        }
    }
}

TEST(commands_on_different_keys_overlap)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    int64_t start_ns = sim_now_ns(cluster->world);
    for (int i = 0; i < 10; i++) {
        CHECK_TEXT(sim_call(cluster, 1, "SET %d x", i), "OK");
    }
    int64_t ten_in_turn_ns = sim_now_ns(cluster->world) - start_ns;
    struct sim_client *client = connect_to(cluster, 1);
    for (int i = 0; i < 100; i++) {
        sim_send(client, "SET %d y", i);
    }
    sim_run_for(cluster->world, ten_in_turn_ns);
    CHECK_EQUAL(sim_client_received(client)->size, 100 * strlen("+OK\r\n"));
}

TEST(a_reply_keeps_the_protocol_of_its_request)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    struct sim_client *client = send_lines(cluster, 1, "GET a\nHELLO 3\nGET a\nRESET\nGET a\n");
    sim_run_for(cluster->world, SECOND);
    const char *replies = buffer_text(sim_client_received(client));
    CHECK(strstr(replies, "$-1\r\n%7\r\n") == replies);
    CHECK_CONTAINS(replies, "*0\r\n_\r\n+RESET\r\n$-1\r\n");
}

static bool has_replied(struct sim_client *client)
{
    return sim_client_received(client)->size > 0;
}

static bool first_node_has_keys(void *cluster)
{
    return sim_cluster_report(cluster, 1).store.keys > 0;
}

TEST(a_request_with_very_many_keys_is_spread_over_many_turns)
{
    enum {
        KEYS = 100000
    };
    struct cluster_config config = cluster_config_default(1);
    config.fsync = false;
    struct sim_cluster *cluster = sim_cluster_start_with(&config, 1);
    struct sim_client *client = connect_to(cluster, 1);
    send_many_keys(client, "MSET", KEYS, true);
    CHECK(sim_run_until(cluster->world, MINUTE, first_node_has_keys, cluster));
    CHECK(sim_cluster_report(cluster, 1).store.keys < KEYS / 10);
    send_many_keys(client, "MGET", KEYS, false);
    send_many_keys(client, "DEL", KEYS + 1, false);
    CHECK_TEXT(sim_reply(cluster, client), "OK");
    const char *values = sim_reply(cluster, client);
    CHECK_EQUAL(strlen(values), KEYS * strlen("0000000, "));
    CHECK_CONTAINS(values, ", 0099998, 0099999]");
    CHECK_TEXT(sim_reply(cluster, client), "100000");
}

TEST(the_first_failure_ends_a_request_with_many_keys)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    sim_pause(cluster->world, 2);
    sim_pause(cluster->world, 3);
    static const char *const names[] = {"MGET", "MSET", "DEL", "EXISTS"};
    struct sim_client *client = connect_to(cluster, 1);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        int64_t start_ns = sim_now_ns(cluster->world);
        send_many_keys(client, names[i], 5000, true);
        CHECK(strncmp(sim_reply(cluster, client), "-UNAVAILABLE", 12) == 0);
        CHECK(sim_now_ns(cluster->world) - start_ns < 2 * SECOND);
    }
    sim_send(client, "PING");
    CHECK_TEXT(sim_reply(cluster, client), "PONG");
}

TEST(a_long_list_that_fails_midway_has_errors_and_no_nil)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    CHECK_TEXT(sim_call(cluster, 1, "SET k %s", large_value(0)), "OK");
    struct sim_client *client = connect_to(cluster, 1);
    sim_client_set_reading(client, false);
    sim_send(client, "MGET k k k k k k k k k k k k");
    sim_send(client, "PING");
    sim_run_for(cluster->world, SECOND);
    sim_kill(cluster->world, 2, false);
    sim_kill(cluster->world, 3, false);
    sim_client_set_reading(client, true);
    const char *values = sim_reply(cluster, client);
    CHECK(strncmp(values, "[aaa", 4) == 0);
    CHECK(strstr(values, "aaa, -UNAVAILABLE") != NULL && strstr(values, "(nil)") == NULL);
    CHECK_TEXT(sim_reply(cluster, client), "PONG");
}

TEST(large_values_after_small_ones_are_not_all_held_and_keep_their_order)
{
    enum {
        KEYS = 32
    };
    struct sim_cluster *cluster = sim_cluster_start(3);
    struct sim_client *client = connect_to(cluster, 1);
    for (int i = 0; i < KEYS; i++) {
        CHECK_TEXT(sim_call(cluster, 1, "SET %d %s", i, large_value(i)), "OK");
        sim_send(client, "GET none");
        CHECK_TEXT(sim_reply(cluster, client), "(nil)");
    }
    sim_client_set_reading(client, false);
    for (int i = 0; i < KEYS; i++) {
        sim_send(client, "GET %d", i);
        sim_send(client, "DEL %d", i);
    }
    sim_run_for(cluster->world, 10 * SECOND);
    CHECK(backlog_of_first_client(cluster, 1) < (long)(18 * MEBIBYTE));
    sim_client_set_reading(client, true);
    for (int i = 0; i < KEYS; i++) {
        CHECK(strcmp(sim_reply(cluster, client), large_value(i)) == 0);
        CHECK_TEXT(sim_reply(cluster, client), "1");
    }
}

TEST(a_pipeline_that_is_never_read_fails_past_its_bound_instead_of_hanging)
{
    struct sim_cluster *cluster = sim_cluster_start(1);
    struct sim_client *client = connect_to(cluster, 1);
    sim_client_set_reading(client, false);
    for (int i = 0; i < 264; i++) {
        if (i == 250) {
            sim_run_for(cluster->world, 10 * SECOND);
            CHECK_CONTAINS(sim_call(cluster, 1, "CLIENT LIST"), "qbuf=25");
        }
        sim_send(client, "ECHO %b", large_value(0), MEBIBYTE);
        sim_run_for(cluster->world, 10 * MILLISECOND);
    }
    sim_send(client, "SET late 1");
    sim_run_for(cluster->world, 6 * SECOND);
    CHECK_CONTAINS(sim_call(cluster, 1, "CLIENT LIST"), "qbuf=0 omem=4194");
    sim_client_set_reading(client, true);
    for (int i = 0; i < 4; i++) {
        CHECK_EQUAL(strlen(sim_reply(cluster, client)), MEBIBYTE);
    }
    CHECK_CONTAINS(sim_reply(cluster, client), "-ERR pipeline too long: the limit is 256 MiB");
    CHECK_TEXT(sim_reply(cluster, client), "(closed)");
    CHECK_TEXT(sim_call(cluster, 1, "GET late"), "(nil)");
}

TEST(a_stranger_cannot_make_the_node_keep_much)
{
    struct cluster_config config = cluster_config_default(1);
    strcpy(config.password, "secret");
    struct sim_cluster *cluster = sim_cluster_start_with(&config, 1);
    struct sim_client *stranger = connect_to(cluster, 1);
    sim_client_set_reading(stranger, false);
    for (int i = 0; i < 50000; i++) {
        sim_send(stranger, "PING");
    }
    sim_run_for(cluster->world, 6 * SECOND);
    sim_client_set_reading(stranger, true);
    sim_run_for(cluster->world, SECOND);
    CHECK(sim_client_hung_up(stranger));
    CHECK(sim_client_received(stranger)->size < 100000);

    struct sim_client *client = connect_to(cluster, 1);
    sim_send(client, "SET k %s", large_value(0));
    sim_send(client, "AUTH secret");
    sim_send(client, "SET k %s", large_value(0));
    CHECK_CONTAINS(sim_reply(cluster, client), "-NOAUTH");
    CHECK_TEXT(sim_reply(cluster, client), "OK");
    CHECK_TEXT(sim_reply(cluster, client), "OK");
}

TEST(a_half_closed_client_gets_its_replies)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    struct sim_client *client = send_lines(cluster, 1, "SET a 1\nLOCK l 1000\nGET a\nSET a cut");
    sim_client_half_close(client);
    CHECK_TEXT(sim_reply(cluster, client), "OK");
    CHECK(strtol(sim_reply(cluster, client), NULL, 10) > 0);
    CHECK_TEXT(sim_reply(cluster, client), "1");
    CHECK_TEXT(sim_reply(cluster, client), "(closed)");
    CHECK_TEXT(sim_call(cluster, 2, "GET a"), "1");
}

TEST(the_writes_of_a_closed_client_are_applied)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    struct sim_client *client = connect_to(cluster, 1);
    for (int i = 1; i <= 500; i++) {
        sim_send(client, "SET a %d", i);
        sim_send(client, "GET a");
    }
    sim_client_close(client);
    sim_run_for(cluster->world, 10 * SECOND);
    CHECK_EQUAL(sim_cluster_report(cluster, 1).clients, 0);
    CHECK_TEXT(sim_call(cluster, 2, "GET a"), "500");
}

TEST(a_waiting_lock_holds_back_what_follows_it)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    const char *fence = sim_call(cluster, 2, "LOCK l 60000");
    struct sim_client *client = send_lines(cluster, 1, "SET a 1\nLOCK l 1000\nSET a 2\nPING\n");
    sim_run_for(cluster->world, 5 * SECOND);
    CHECK_TEXT(sim_reply(cluster, client), "OK");
    CHECK(!has_replied(client));
    CHECK_TEXT(sim_call(cluster, 3, "GET a"), "1");
    CHECK_CONTAINS(sim_call(cluster, 1, "INFO clients"), "blocked_clients:1");
    CHECK_TEXT(sim_call(cluster, 3, "UNLOCK l %s", fence), "1");
    CHECK(strtoll(sim_reply(cluster, client), NULL, 10) > strtoll(fence, NULL, 10));
    CHECK_TEXT(sim_reply(cluster, client), "OK");
    CHECK_TEXT(sim_reply(cluster, client), "PONG");
}

static bool lose_replication(struct sim_cluster *cluster, node_id from, node_id to,
                             struct slice message)
{
    (void)cluster;
    (void)from;
    (void)to;
    return message_family_of(message.data[0]) != MESSAGE_DYNAMO;
}

TEST(a_release_waits_for_the_writes_before_it)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    const char *fence = sim_call(cluster, 1, "LOCK l 60000");
    cluster->filter = lose_replication;
    struct sim_client *client =
        send_lines(cluster, 1, text_of("SET a 1\nUNLOCK l %s\nRENEW l %s 9\n", fence, fence));
    CHECK_TEXT(sim_call(cluster, 2, "LOCK l 1000 WAIT 300"), "(nil)");
    cluster->filter = NULL;
    CHECK_TEXT(sim_reply(cluster, client), "OK");
    CHECK_TEXT(sim_reply(cluster, client), "1");
    CHECK_TEXT(sim_reply(cluster, client), "0");
}

TEST(the_end_of_input_cancels_a_wait_and_what_counted_on_it_but_no_grant)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    /* Each call closes its connection. */
    const char *fence = sim_call(cluster, 1, "LOCK l 60000");
    struct sim_client *closed = send_lines(cluster, 2, "LOCK l 60000\nSET a 1\n");
    struct sim_client *half_closed = send_lines(cluster, 3, "LOCK l 60000\nSET a 2\n");
    sim_run_for(cluster->world, SECOND);
    sim_client_close(closed);
    sim_client_half_close(half_closed);
    CHECK_TEXT(sim_reply(cluster, half_closed), "(nil)");
    CHECK_TEXT(sim_reply(cluster, half_closed), "(closed)");
    CHECK_TEXT(sim_call(cluster, 1, "UNLOCK l %s", fence), "1");
    sim_run_for(cluster->world, SECOND);
    CHECK(strtol(sim_call(cluster, 1, "LOCK l 1000 WAIT 0"), NULL, 10) > 0);
    CHECK_TEXT(sim_call(cluster, 1, "GET a"), "(nil)");
}

/* The sanitizers judge this one's clean-up. */
TEST(a_node_may_die_with_requests_in_every_state)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    sim_call(cluster, 2, "LOCK l 60000");
    cluster->filter = lose_replication;
    struct sim_client *many = connect_to(cluster, 1);
    send_many_keys(many, "MSET", 5000, true);
    struct sim_client *clients[] = {
        many,
        send_lines(cluster, 1, "LOCK l 1000\nPING\n"),
        send_lines(cluster, 1, "SET a 1\nMGET a b a\nPING\nLOCK m 1000\n"),
        send_lines(cluster, 1, "*2\r\n$3\r\nGET\r\n$9\r\nha"),
    };
    sim_run_for(cluster->world, 100 * MILLISECOND);
    sim_kill(cluster->world, 1, false);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        CHECK_TEXT(sim_reply(cluster, clients[i]), "(closed)");
    }
}
