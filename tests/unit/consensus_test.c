/* Atomic commands on whole simulated nodes, with their messages lost at chosen moments. */
#include "node/dynamo/replica/wire.h"
#include "tests/support/siblings.h"

static struct sim_client *connect_to(struct sim_cluster *cluster, node_id id)
{
    return sim_client_connect(cluster->world, id, NULL, NULL);
}

/* Loses the messages of one type that one node sends, except to `spared`. */
struct loss {
    uint8_t type;
    node_id from;
    node_id spared;
    unsigned count;
};

static bool lose(struct sim_cluster *cluster, node_id from, node_id to, struct slice message)
{
    struct loss *loss = cluster->filter_state;
    bool is_lost = message.data[0] == loss->type && from == loss->from && to != loss->spared;
    loss->count += is_lost;
    return !is_lost;
}

static const char *const fates[] = {"killed", "paused", "wiped"};

TEST_EACH(a_command_takes_effect_once_wherever_its_proposer_stops, fates)
{
    static const uint8_t types[] = {WIRE_PREPARE, WIRE_ACCEPT, WIRE_WRITTEN};
    for (size_t i = 0; i < 2 * COUNT_OF(types); i++) {
        struct sim_cluster *cluster = sim_cluster_start(5);
        const node_id *replicas = sim_cluster_replicas(cluster, "n");
        node_id origin = sim_cluster_stranger(cluster, "n", NODE_NONE);
        CHECK_TEXT(sim_call(cluster, origin, "INCR n"), "1");
        struct loss loss = {types[i / 2], replicas[0], i % 2 == 0 ? NODE_NONE : replicas[2], 0};
        test_note("%s, sparing %u", routes_find_name(dynamo_routes, loss.type), loss.spared);
        cluster->filter = lose;
        cluster->filter_state = &loss;
        struct sim_client *client = connect_to(cluster, origin);
        sim_send(client, "INCR n");
        SIM_AWAIT(cluster, SECOND, loss.count > 0)
        bool is_paused = strcmp(test_variant(), "paused") == 0;
        if (is_paused) {
            sim_pause(cluster->world, replicas[0]);
        } else {
            sim_kill(cluster->world, replicas[0], false);
        }
        cluster->filter = NULL;
        CHECK_TEXT(sim_reply(cluster, client), "2");
        CHECK_TEXT(sim_call(cluster, origin, "INCR n"), "3");
        if (is_paused) {
            sim_resume(cluster->world, replicas[0]);
        } else {
            sim_cluster_restart(cluster, replicas[0], strcmp(test_variant(), "wiped") == 0);
        }
        sim_cluster_settle(cluster);
        CHECK_TEXT(sim_call(cluster, replicas[0], "INCR n"), "4");
        sim_client_close(client);
    }
}

static bool count_rounds(struct sim_cluster *cluster, node_id from, node_id to,
                         struct slice message)
{
    (void)from;
    (void)to;
    size_t *figures = cluster->filter_state;
    figures[0] += message.data[0] == WIRE_PREPARE;
    figures[1] = message.data[0] == WIRE_ACCEPT ? MAX(figures[1], message.size) : figures[1];
    return true;
}

TEST(a_hot_key_is_decided_in_batches_and_stays_small)
{
    enum {
        CLIENTS = 40,
        ROUNDS = 50
    };
    struct sim_cluster *cluster = sim_cluster_start(8);
    size_t figures[2] = {0};
    cluster->filter = count_rounds;
    cluster->filter_state = figures;
    struct sim_client *clients[CLIENTS];
    for (unsigned i = 0; i < CLIENTS; i++) {
        clients[i] = connect_to(cluster, (node_id)(i % 8 + 1));
    }
    long total = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned i = 0; i < CLIENTS; i++) {
            sim_send(clients[i], "INCR n");
        }
        for (unsigned i = 0; i < CLIENTS; i++) {
            total += strtol(sim_reply(cluster, clients[i]), NULL, 10);
        }
    }
    cluster->filter = NULL;
    CHECK_EQUAL(total, CLIENTS * ROUNDS * (CLIENTS * ROUNDS + 1) / 2);
    CHECK(figures[0] < CLIENTS * ROUNDS / 8);
    CHECK(figures[1] < (size_t)2 * CLIENTS * 30);
    for (unsigned i = 0; i < CLIENTS; i++) {
        sim_client_close(clients[i]);
    }
}

TEST(two_proposers_that_cannot_hear_each_other_give_no_number_twice)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    const node_id *replicas = sim_cluster_replicas(cluster, "n");
    sim_cluster_cut(cluster, replicas[0], replicas[1]);
    sim_cluster_settle(cluster);
    struct sim_client *clients[] = {connect_to(cluster, replicas[0]),
                                    connect_to(cluster, replicas[1])};
    for (long round = 0; round < 100; round++) {
        sim_send(clients[0], "INCR n");
        sim_send(clients[1], "INCR n");
        long first = strtol(sim_reply(cluster, clients[0]), NULL, 10);
        long second = strtol(sim_reply(cluster, clients[1]), NULL, 10);
        CHECK_EQUAL(MIN(first, second), 2 * round + 1);
        CHECK_EQUAL(MAX(first, second), 2 * round + 2);
    }
    sim_client_close(clients[0]);
    sim_client_close(clients[1]);
}

TEST(a_value_that_one_strict_read_saw_is_seen_by_the_next)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    const node_id *replicas = sim_cluster_replicas(cluster, "k");
    node_id origin = sim_cluster_stranger(cluster, "k", NODE_NONE);
    CHECK_TEXT(sim_call(cluster, origin, "SETNX k old"), "1");
    struct loss loss = {WIRE_REPLICATE, origin, replicas[0], 0};
    cluster->filter = lose;
    cluster->filter_state = &loss;
    struct sim_client *client = connect_to(cluster, origin);
    sim_send(client, "SET k new");
    sim_run_for(cluster->world, 10 * MILLISECOND);
    CHECK_TEXT(sim_call(cluster, replicas[0], "GET k"), "new");
    sim_pause(cluster->world, replicas[0]);
    CHECK_TEXT(sim_call(cluster, replicas[2], "GET k"), "new");
    cluster->filter = NULL;
    sim_client_close(client);
}

static void drop_writes(struct sim_cluster *cluster, node_id from, node_id to, uint64_t count)
{
    struct link_rule rule = {.kind = LINK_DROP,
                             .from = node_set_range(from, from),
                             .to = node_set_range(to, to),
                             .count = count,
                             .chance = LINK_CERTAIN};
    link_types_add(&rule.types, WIRE_REPLICATE);
    sim_cluster_add_rule(cluster, rule);
}

TEST(an_origin_that_restarts_while_stamps_only_count_uses_none_twice)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    const node_id *replicas = sim_cluster_replicas(cluster, "k");
    node_id origin = sim_cluster_stranger(cluster, "k", NODE_NONE);
    sim_skew(cluster->world, origin, HOUR);
    CHECK_TEXT(sim_call(cluster, origin, "SETNX switch on"), "1");
    CHECK_TEXT(sim_call(cluster, origin, "SET k first"), "OK");
    sim_skew(cluster->world, origin, 0);
    sim_run_for(cluster->world, 20 * SECOND);
    drop_writes(cluster, origin, replicas[1], 1);
    drop_writes(cluster, origin, replicas[2], 1);
    struct sim_client *client = connect_to(cluster, origin);
    sim_send(client, "SET k unanswered");
    sim_run_for(cluster->world, 3 * MILLISECOND);
    sim_cluster_partition(cluster, node_set_range(replicas[0], replicas[0]));
    sim_cluster_restart(cluster, origin, false);
    sim_run_for(cluster->world, SECOND);
    CHECK_TEXT(sim_call(cluster, origin, "SET k last"), "OK");
    sim_cluster_heal(cluster);
    sim_cluster_settle(cluster);
    CHECK_TEXT(sim_call(cluster, replicas[0], "GET k"), "last");
    sim_client_close(client);
}

/* Also loses what would spread a clock or refill a replica. */
static bool pass_only_rounds(struct sim_cluster *cluster, node_id from, node_id to,
                             struct slice message)
{
    uint8_t type = message.data[0];
    return lose(cluster, from, to, message) &&
           (routes_find_name(dynamo_routes, type) == NULL || type == WIRE_COMMAND ||
            type == WIRE_PREPARE || type == WIRE_VALUE || type == WIRE_ACCEPT ||
            type == WIRE_STORED || type == WIRE_WRITTEN);
}

/* The batch decides how far the lost proposal's stamp is above its ballot. */
static const char *const lost_batches[] = {"1", "2", "3"};

TEST_EACH(a_proposer_that_is_wiped_while_stamps_only_count_undoes_no_answer, lost_batches)
{
    struct cluster_config config = cluster_config_default(7);
    config.replicas = 5;
    struct sim_cluster *cluster = sim_cluster_start_with(&config, 1);
    const node_id *replicas = sim_cluster_replicas(cluster, "k");
    node_id first = sim_cluster_stranger(cluster, "k", NODE_NONE);
    node_id second = sim_cluster_stranger(cluster, "k", first);
    sim_skew(cluster->world, first, HOUR);
    CHECK_TEXT(sim_call(cluster, first, "SET k -"), "OK");
    sim_skew(cluster->world, first, 0);
    sim_run_for(cluster->world, 20 * SECOND);
    struct loss loss = {WIRE_ACCEPT, replicas[0], replicas[4], 0};
    cluster->filter = pass_only_rounds;
    cluster->filter_state = &loss;
    sim_pause(cluster->world, replicas[0]);
    for (long i = strtol(test_variant(), NULL, 10); i > 0; i--) {
        sim_send(connect_to(cluster, first), "APPEND k unanswered");
    }
    sim_run_for(cluster->world, 500 * MICROSECOND);
    sim_resume(cluster->world, replicas[0]);
    SIM_AWAIT(cluster, SECOND, loss.count > 0)
    sim_kill(cluster->world, first, false);
    sim_run_for(cluster->world, 10 * MILLISECOND);
    sim_pause(cluster->world, replicas[4]);
    loss.from = NODE_NONE;
    sim_cluster_restart(cluster, replicas[0], true);
    sim_run_for(cluster->world, 100 * MILLISECOND);
    CHECK_TEXT(sim_call(cluster, second, "APPEND k answered"), "9");
    cluster->filter = NULL;
    sim_resume(cluster->world, replicas[4]);
    sim_cluster_settle(cluster);
    CHECK_TEXT(sim_call(cluster, replicas[4], "GET k"), "-answered");
}

TEST(the_ack_of_a_replica_that_has_since_lost_its_disk_does_not_count)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    const node_id *replicas = sim_cluster_replicas(cluster, "k");
    node_id origin = sim_cluster_stranger(cluster, "k", NODE_NONE);
    CHECK_TEXT(sim_call(cluster, origin, "SETNX k old"), "1");
    drop_writes(cluster, origin, replicas[1], 2);
    drop_writes(cluster, origin, replicas[2], 0);
    struct sim_client *client = connect_to(cluster, origin);
    sim_send(client, "SET k new");
    sim_run_for(cluster->world, 10 * MILLISECOND);
    sim_cluster_cut(cluster, replicas[0], origin);
    sim_kill(cluster->world, replicas[0], true);
    sim_cluster_restart(cluster, replicas[0], true);
    CHECK_CONTAINS(sim_reply(cluster, client), "UNAVAILABLE the write reached 1 of the 2");
    sim_client_close(client);
}

static bool jam_one_key(struct sim_cluster *cluster, node_id from, node_id to, struct slice message)
{
    return count_rounds(cluster, from, to, message) &&
           (message.data[0] != WIRE_PREPARE ||
            memmem(message.data, message.size, "jam", 3) == NULL);
}

TEST(a_command_that_is_stuck_does_not_make_another_key_keep_its_replies)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    const char *jammed = "jam";
    for (int i = 0;
         sim_cluster_replicas(cluster, jammed)[0] != sim_cluster_replicas(cluster, "n")[0]; i++) {
        jammed = text_of("jam%d", i);
    }
    node_id origin = sim_cluster_stranger(cluster, "n", NODE_NONE);
    CHECK_TEXT(sim_call(cluster, origin, "INCR n"), "1");
    size_t figures[2] = {0};
    cluster->filter = jam_one_key;
    cluster->filter_state = figures;
    struct sim_client *stuck = connect_to(cluster, origin);
    sim_send(stuck, "INCR %s", jammed);
    for (int n = 2; n < 600; n++) {
        CHECK_TEXT(sim_call(cluster, origin, "INCR n"), text_of("%d", n));
    }
    cluster->filter = NULL;
    CHECK(figures[1] < 4000);
    sim_client_close(stuck);
}

TEST(a_strict_deadline_keeps_the_siblings_and_a_command_replaces_them)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    CHECK_TEXT(sim_call(cluster, 1, "INCR switch"), "1");
    CHECK_TEXT(sim_call(cluster, 1, "DPUT k %s 5", ""), "OK");
    CHECK_TEXT(sim_call(cluster, 2, "DPUT k %s 7", ""), "OK");
    CHECK_TEXT(sim_call(cluster, 3, "EXPIRE k 100"), "1");
    CHECK_TEXT(sim_call(cluster, 3, "SETNX k 9"), "0");
    CHECK_TEXT(siblings_in(sim_call(cluster, 1, "DGET k")), "[7, 5]");
    CHECK_TEXT(sim_call(cluster, 1, "INCR k"), "8");
    CHECK_TEXT(sim_call(cluster, 2, "TTL k"), "100");
    const char *read = sim_call(cluster, 1, "DGET k");
    CHECK_TEXT(siblings_in(read), "[8]");
    CHECK_TEXT(sim_call(cluster, 2, "DDEL k %s", context_in(read)), "OK");
    CHECK_TEXT(sim_call(cluster, 3, "INCR k"), "1");
}

TEST(a_sloppy_deadline_after_an_atomic_one_reaches_every_sibling)
{
    struct cluster_config config = cluster_config_default(4);
    config.quorum = QUORUM_SLOPPY;
    struct sim_cluster *cluster = sim_cluster_start_with(&config, 1);
    struct node_set side = node_set_of(1);
    node_set_add(&side, 2);
    sim_cluster_partition(cluster, side);
    sim_cluster_settle(cluster);
    CHECK_TEXT(sim_call(cluster, 1, "SET k low"), "OK");
    CHECK_TEXT(sim_call(cluster, 3, "SET k high"), "OK");
    sim_cluster_heal(cluster);
    sim_cluster_settle(cluster);
    CHECK_TEXT(sim_call(cluster, 1, "GETEX k EX 1000"), "high");
    CHECK_TEXT(sim_call(cluster, 2, "PEXPIRE k 100"), "1");
    CHECK_TEXT(siblings_in(sim_call(cluster, 3, "DGET k")), "[high, low]");
    sim_run_for(cluster->world, 110 * MILLISECOND);
    CHECK_TEXT(sim_call(cluster, 4, "EXISTS k"), "0");
}

TEST(a_context_still_covers_a_value_that_has_a_new_deadline)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    CHECK_TEXT(sim_call(cluster, 1, "SETNX k v"), "1");
    const char *context = context_in(sim_call(cluster, 2, "DGET k"));
    CHECK_TEXT(sim_call(cluster, 3, "EXPIRE k 100"), "1");
    CHECK_TEXT(sim_call(cluster, 2, "DDEL k %s", context), "OK");
    CHECK_TEXT(sim_call(cluster, 1, "GET k"), "(nil)");
}

static const char *const endings[] = {"DEL k", "PEXPIRE k -1", "GETDEL k"};

TEST_EACH(only_del_ends_a_write_that_waits_behind_a_partition, endings)
{
    for (int has_value = 0; has_value < 2; has_value++) {
        struct sim_cluster *cluster = sim_cluster_start(8);
        struct node_set far = node_set_range(sim_cluster_stranger(cluster, "k", NODE_NONE),
                                             sim_cluster_stranger(cluster, "k", NODE_NONE));
        node_id origin = sim_cluster_stranger(cluster, "k", node_set_highest(&far));
        node_id near = sim_cluster_replicas(cluster, "k")[0];
        node_set_add(&far, origin);
        CHECK_TEXT(sim_call(cluster, near, "INCR switch"), "1");
        sim_cluster_partition(cluster, far);
        sim_cluster_settle(cluster);
        CHECK_TEXT(sim_call(cluster, origin, "DPUT k %s far", ""), "OK");
        if (has_value) {
            CHECK_TEXT(sim_call(cluster, near, "DPUT k %s near", ""), "OK");
        }
        struct sim_client *client = connect_to(cluster, near);
        sim_pipeline(cluster, client, test_variant());
        sim_client_close(client);
        sim_cluster_heal(cluster);
        sim_cluster_settle(cluster);
        check_held_by_replicas_alone(cluster, "k", test_variant()[0] == 'D' ? "[]" : "[far]");
    }
}

TEST(a_del_of_an_expired_dput_holds_when_the_clocks_go_back)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    CHECK_TEXT(sim_call(cluster, 1, "INCR switch"), "1");
    CHECK_TEXT(sim_call(cluster, 1, "DPUT k %s v", ""), "OK");
    CHECK_TEXT(sim_call(cluster, 1, "EXPIRE k 100"), "1");
    for (int is_ahead = 1; is_ahead >= 0; is_ahead--) {
        for (node_id id = 1; id <= 3; id++) {
            sim_skew(cluster->world, id, is_ahead ? 100500 * MILLISECOND : 0);
        }
        sim_run_for(cluster->world, 300 * MILLISECOND);
        CHECK_TEXT(sim_call(cluster, 2, is_ahead ? "DEL k" : "EXISTS k"), "0");
    }
}

TEST(a_watch_on_an_absent_key_sees_a_value_that_came_and_was_collected)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    struct sim_client *client = connect_to(cluster, 1);
    CHECK_TEXT(sim_pipeline(cluster, client, "SET k 1\nGETDEL k\nWATCH k"), "OK; 1; OK");
    for (int has_come = 0; has_come <= 1; has_come++) {
        if (has_come) {
            CHECK_TEXT(sim_pipeline(cluster, client, "WATCH k"), "OK");
            CHECK_TEXT(sim_call(cluster, 2, "SET k v"), "OK");
            CHECK_TEXT(sim_call(cluster, 2, "DEL k"), "1");
        }
        SIM_AWAIT(cluster, MINUTE, sim_cluster_report(cluster, 1).store.tombstones == 0)
        CHECK_TEXT(sim_pipeline(cluster, client, "MULTI\nEXISTS k\nEXEC"),
                   has_come ? "OK; QUEUED; (nil)" : "OK; QUEUED; [0]");
    }
    sim_client_close(client);
}

TEST(a_flush_ends_a_watch)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    struct sim_client *client = connect_to(cluster, 1);
    CHECK_TEXT(sim_pipeline(cluster, client, "INCR k\nWATCH k"), "1; OK");
    CHECK_TEXT(sim_call(cluster, 2, "FLUSHALL"), "OK");
    CHECK_TEXT(sim_pipeline(cluster, client, "MULTI\nINCR k\nEXEC"), "OK; QUEUED; (nil)");
    sim_client_close(client);
}

TEST(promises_and_deleted_keys_are_collected_and_the_key_starts_afresh)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    CHECK_TEXT(sim_call(cluster, 1, "SET gone v NX PX 50"), "OK");
    CHECK_TEXT(sim_call(cluster, 1, "GETDEL never"), "(nil)");
    CHECK_TEXT(sim_call(cluster, 1, "INCR kept"), "1");
    sim_run_for(cluster->world, 100 * MILLISECOND);
    CHECK_TEXT(sim_call(cluster, 2, "GET gone"), "(nil)");
    CHECK_EQUAL(sim_cluster_report(cluster, 1).store.tombstones, 2);
    SIM_AWAIT(cluster, MINUTE, sim_cluster_report(cluster, 1).store.tombstones == 0)
    CHECK_TEXT(sim_call(cluster, 3, "SETNX gone again"), "1");
    CHECK_TEXT(sim_call(cluster, 3, "INCR kept"), "2");
    CHECK_TEXT(sim_call(cluster, 2, "MGET gone kept"), "[again, 2]");
}

struct pair {
    node_id one;
    node_id other;
    unsigned accepts; /* how many more may pass */
};

/* Of the store's messages, passes only those of rounds and reads between two nodes. */
static bool pass_pair(struct sim_cluster *cluster, node_id from, node_id to, struct slice message)
{
    struct pair *pair = cluster->filter_state;
    uint8_t type = message.data[0];
    if (from == to || routes_find_name(dynamo_routes, type) == NULL) {
        return true;
    }
    if ((from != pair->one || to != pair->other) && (from != pair->other || to != pair->one)) {
        return false;
    }
    if (type == WIRE_ACCEPT && pair->accepts > 0) {
        pair->accepts--;
        return true;
    }
    return type == WIRE_PREPARE || type == WIRE_VALUE || type == WIRE_STORED || type == WIRE_READ ||
           type == WIRE_REPLICATE;
}

TEST(a_lost_result_that_was_given_a_deadline_is_never_read)
{
    struct sim_cluster *cluster = sim_cluster_start(3);
    const node_id *replicas = sim_cluster_replicas(cluster, "k");
    node_id a = replicas[0];
    node_id b = replicas[1];
    node_id c = replicas[2];
    CHECK_TEXT(sim_call(cluster, a, "SETNX switch on"), "1");
    CHECK_TEXT(sim_call(cluster, a, "SET k base"), "OK");
    sim_cluster_settle(cluster);
    struct pair pair = {a, b, 0};
    cluster->filter = pass_pair;
    cluster->filter_state = &pair;
    CHECK(strstr(sim_call(cluster, a, "APPEND k x"), "UNAVAILABLE") != NULL);
    sim_run_for(cluster->world, 3 * SECOND);
    pair = (struct pair){c, b, 0};
    CHECK(strstr(sim_call(cluster, c, "SETNX k no"), "UNAVAILABLE") != NULL);
    sim_run_for(cluster->world, 3 * SECOND);
    pair = (struct pair){a, b, 1};
    CHECK(strstr(sim_call(cluster, a, "EXPIRE k 1000"), "UNAVAILABLE") != NULL);
    sim_run_for(cluster->world, 3 * SECOND);
    pair = (struct pair){b, c, 100};
    CHECK_TEXT(sim_call(cluster, b, "SETNX k no"), "0");
    CHECK_TEXT(sim_call(cluster, b, "GET k"), "base");
    pair.accepts = 0;
    struct sim_client *client = connect_to(cluster, b);
    sim_send(client, "APPEND k y");
    SIM_AWAIT(cluster, SECOND, strstr(sim_call(cluster, b, "PEEK k"), "basey") != NULL)
    pair = (struct pair){a, c, 100};
    CHECK_TEXT(sim_call(cluster, a, "GET k"), "base");
    cluster->filter = NULL;
    CHECK_TEXT(sim_reply(cluster, client), "5");
    CHECK_TEXT(sim_call(cluster, a, "GET k"), "basey");
    sim_client_close(client);
}

/* Keeps a DPUT's origin waiting, and then its coordinator behind the other replicas. */
struct stall {
    node_id coordinator;
    node_id origin;
    bool holds_put;
    bool coordinator_lags;
};

static bool stall_put(struct sim_cluster *cluster, node_id from, node_id to, struct slice message)
{
    struct stall *stall = cluster->filter_state;
    uint8_t type = message.data[0];
    if (from == to || routes_find_name(dynamo_routes, type) == NULL) {
        return true;
    }
    if (type == WIRE_FORWARD && stall->coordinator == NODE_NONE) {
        stall->coordinator = to;
        return true;
    }
    if (from == stall->origin || to == stall->origin) {
        return !stall->holds_put || (type != WIRE_FORWARD && type != WIRE_WRITTEN);
    }
    if (stall->coordinator_lags && to == stall->coordinator) {
        return type == WIRE_STORED;
    }
    return true;
}

TEST(a_round_that_changes_nothing_does_not_revive_a_deleted_dput_that_is_sent_again)
{
    struct sim_cluster *cluster = sim_cluster_start(4);
    const node_id *replicas = sim_cluster_replicas(cluster, "k");
    CHECK_TEXT(sim_call(cluster, replicas[0], "SETNX switch on"), "1");
    sim_cluster_settle(cluster);
    struct stall stall = {.origin = sim_cluster_stranger(cluster, "k", NODE_NONE),
                          .holds_put = true};
    cluster->filter = stall_put;
    cluster->filter_state = &stall;
    struct sim_client *client = connect_to(cluster, stall.origin);
    sim_send(client, "DPUT k %s deleted", "");
    sim_run_for(cluster->world, 10 * MILLISECOND);
    node_id a = replicas[replicas[0] == stall.coordinator];
    CHECK_TEXT(sim_call(cluster, a, "GET k"), "deleted");
    CHECK_TEXT(sim_call(cluster, a, "DEL k"), "1");
    sim_run_for(cluster->world, 10 * MILLISECOND);
    stall.coordinator_lags = true;
    CHECK_TEXT(sim_call(cluster, a, "SET k new"), "OK");
    CHECK_TEXT(sim_call(cluster, a, "SETNX k no"), "0");
    stall.holds_put = false;
    CHECK_TEXT(sim_reply(cluster, client), "OK");
    cluster->filter = NULL;
    sim_cluster_settle(cluster);
    sim_client_close(client);
    CHECK_TEXT(siblings_in(sim_call(cluster, a, "DGET k")), "[new]");
    CHECK_TEXT(sim_call(cluster, a, "GET k"), "new");
}

static const char *const sibling_commands[] = {"GETEX k EX 1000", "APPEND k x"};

TEST_EACH(a_sloppy_persist_outlives_a_command_on_another_sibling, sibling_commands)
{
    struct cluster_config config = cluster_config_default(4);
    config.quorum = QUORUM_SLOPPY;
    struct sim_cluster *cluster = sim_cluster_start_with(&config, 1);
    const node_id *replicas = sim_cluster_replicas(cluster, "k");
    node_id a = replicas[0];
    node_id c = replicas[2];
    CHECK_TEXT(sim_call(cluster, a, "DPUT k %s kept", ""), "OK");
    CHECK_TEXT(sim_call(cluster, a, "GETEX k EX 20"), "kept");
    sim_run_for(cluster->world, 100 * MILLISECOND);
    struct node_set side = node_set_of(a);
    node_set_add(&side, replicas[1]);
    sim_cluster_partition(cluster, side);
    sim_run_for(cluster->world, 10 * SECOND);
    CHECK_TEXT(sim_call(cluster, c, "PERSIST k"), "1");
    CHECK_TEXT(sim_call(cluster, a, "DPUT k %s other", ""), "OK");
    sim_run_for(cluster->world, 30 * SECOND);
    CHECK_TEXT(sim_call(cluster, c, "GET k"), "kept");
    CHECK(strstr(sim_call(cluster, a, test_variant()), "UNAVAILABLE") == NULL);
    sim_cluster_heal(cluster);
    sim_cluster_settle(cluster);
    CHECK_TEXT(siblings_in(sim_call(cluster, a, "DGET k")),
               test_variant()[0] == 'A' ? "[otherx, kept]" : "[other, kept]");
}
