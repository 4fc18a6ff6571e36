/* Writes that are sent more than once, on whole simulated nodes. */
#include "node/dynamo/replica/wire.h"
#include "tests/support/siblings.h"

static struct sim_client *connect_to(struct sim_cluster *cluster, node_id id)
{
    return sim_client_connect(cluster->world, id, NULL, NULL);
}

static void delay_link(struct sim_cluster *cluster, node_id from, node_id to, int64_t delay_ns)
{
    sim_cluster_add_rule(cluster, (struct link_rule){.kind = LINK_DELAY,
                                                     .from = node_set_range(from, from),
                                                     .to = node_set_range(to, to),
                                                     .delay_ns = delay_ns});
}

/* The far write arrives after the near one, which is stamped higher, and so is sent again. */
static void collide(struct sim_cluster *cluster, node_id far, node_id near, int rounds)
{
    struct sim_client *clients[] = {connect_to(cluster, far), connect_to(cluster, near)};
    for (int round = 0; round < rounds; round++) {
        const char *context = context_in(sim_call(cluster, near, "DGET cart"));
        sim_send(clients[0], "DPUT cart %s a", context);
        sim_run_for(cluster->world, MILLISECOND);
        sim_send(clients[1], "DPUT cart %s b", context);
        CHECK_TEXT(sim_reply(cluster, clients[0]), "OK");
        CHECK_TEXT(sim_reply(cluster, clients[1]), "OK");
    }
    sim_client_close(clients[0]);
    sim_client_close(clients[1]);
}

static void delete_what_is_read(struct sim_cluster *cluster, node_id via)
{
    const char *context = context_in(sim_call(cluster, via, "DGET cart"));
    CHECK_TEXT(sim_call(cluster, via, "DDEL cart %s", context), "OK");
}

TEST(a_write_that_may_yet_be_sent_again_counts_as_on_its_way)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    node_id origin = sim_cluster_stranger(cluster, "cart", NODE_NONE);
    sim_cluster_lose(cluster, WIRE_FORWARD, 1);
    struct sim_client *client = connect_to(cluster, origin);
    sim_send(client, "DPUT cart %s a", "");
    sim_run_for(cluster->world, 500 * MICROSECOND);
    CHECK(sim_cluster_report(cluster, origin).store.oldest_write_ns < sim_now_ns(cluster->world));
    CHECK_TEXT(sim_reply(cluster, client), "OK");
    CHECK_EQUAL(sim_cluster_report(cluster, origin).store.oldest_write_ns, NEVER);
    sim_client_close(client);
}

TEST(a_copy_asleep_in_a_replica_stays_dead_however_many_retries_follow)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    const node_id *replicas = sim_cluster_replicas(cluster, "cart");
    node_id origin = sim_cluster_stranger(cluster, "cart", NODE_NONE);
    sim_pause(cluster->world, replicas[0]);
    NODE_SET_FOREACH (id, ring_members(cluster->ring)) {
        if (id != origin && id != replicas[0]) {
            sim_cluster_cut(cluster, id, replicas[0]);
        }
    }
    CHECK_TEXT(sim_call(cluster, origin, "DPUT cart %s ghost", ""), "OK");
    sim_run_for(cluster->world, 2 * SECOND);
    delay_link(cluster, origin, replicas[1], 5 * MILLISECOND);
    delay_link(cluster, origin, replicas[2], 5 * MILLISECOND);
    collide(cluster, origin, replicas[1], 200);
    delete_what_is_read(cluster, origin);
    sim_cluster_heal(cluster);
    sim_resume(cluster->world, replicas[0]);
    sim_cluster_settle(cluster);
    check_held_by_replicas_alone(cluster, "cart", "[]");
}

static bool note_longest(struct sim_cluster *cluster, node_id from, node_id to,
                         struct slice message)
{
    (void)from;
    (void)to;
    size_t *longest = cluster->filter_state;
    *longest = message.data[0] == WIRE_REPLICATE ? MAX(*longest, message.size) : *longest;
    return true;
}

TEST(a_busy_key_stays_small_through_collisions_and_lost_answers)
{
    struct sim_cluster *cluster = sim_cluster_start(5);
    const node_id *replicas = sim_cluster_replicas(cluster, "cart");
    node_id origin = sim_cluster_stranger(cluster, "cart", NODE_NONE);
    sim_kill(cluster->world, replicas[0], false);
    delay_link(cluster, origin, replicas[1], 5 * MILLISECOND);
    delay_link(cluster, origin, replicas[2], 5 * MILLISECOND);
    struct link_rule loss = {.kind = LINK_DROP,
                             .from = *ring_members(cluster->ring),
                             .to = *ring_members(cluster->ring),
                             .chance = LINK_CERTAIN / 50};
    link_types_add(&loss.types, WIRE_WRITTEN);
    sim_cluster_add_rule(cluster, loss);
    static size_t longest;
    cluster->filter = note_longest;
    cluster->filter_state = &longest;
    collide(cluster, origin, replicas[1], 1000);
    CHECK(sim_cluster_report(cluster, origin).store.counters.retried_writes > 10);
    CHECK(longest < 200);
}

struct recording {
    struct buffer message;
    node_id to;
};

static bool record_first_write(struct sim_cluster *cluster, node_id from, node_id to,
                               struct slice message)
{
    (void)from;
    struct recording *recording = cluster->filter_state;
    if ((message.data[0] == WIRE_FORWARD || message.data[0] == WIRE_REPLICATE) &&
        recording->to == NODE_NONE) {
        buffer_append(&recording->message, message);
        recording->to = to;
    }
    return true;
}

static const char *const writes[] = {"SET cart old", "DPUT cart \"\" old"};

TEST_EACH(a_write_that_arrives_twice_takes_effect_once, writes)
{
    for (int later_writes = 0; later_writes < 3; later_writes++) {
        struct sim_cluster *cluster = sim_cluster_start(5);
        node_id origin = sim_cluster_stranger(cluster, "cart", NODE_NONE);
        struct recording recording = {0};
        cluster->filter = record_first_write;
        cluster->filter_state = &recording;
        struct sim_client *client = connect_to(cluster, origin);
        CHECK_TEXT(sim_pipeline(cluster, client, test_variant()), "OK");
        CHECK_TEXT(sim_call(cluster, recording.to, "SET cart new"), "OK");
        for (int i = 0; i < later_writes; i++) {
            CHECK_TEXT(sim_call(cluster, origin, "SET cart new"), "OK");
        }
        const struct env_handler *replica = &cluster->handlers[recording.to];
        replica->message(replica->context, origin, cluster->incarnations[origin],
                         buffer_slice(&recording.message));
        buffer_free(&recording.message);
        sim_cluster_settle(cluster);
        check_held_by_replicas_alone(cluster, "cart", "[new]");
        sim_client_close(client);
        cluster->filter = NULL;
    }
}

static bool keep_records_from(struct sim_cluster *cluster, node_id from, node_id to,
                              struct slice message)
{
    const node_id *link = cluster->filter_state;
    uint8_t type = message.data[0];
    return from == link[0] || to != link[1] ||
           (type != WIRE_REPLICATE && type != WIRE_RECORDS && type != WIRE_ANSWER);
}

TEST(a_set_that_was_replaced_takes_no_later_write_with_it_when_it_is_stamped_again)
{
    struct cluster_config config = cluster_config_default(5);
    config.clock_sync = WALL_CLOCK_OFF;
    struct sim_cluster *cluster = sim_cluster_start_with(&config, 1);
    const node_id *replicas = sim_cluster_replicas(cluster, "cart");
    node_id origin = sim_cluster_stranger(cluster, "cart", NODE_NONE);
    sim_skew(cluster->world, replicas[0], 5 * MILLISECOND);
    CHECK_TEXT(sim_call(cluster, replicas[0], "DPUT cart %s first", ""), "OK");
    sim_skew(cluster->world, replicas[0], 0);

    /* The origin hears late that it must stamp again, and one replica hears of no other write. */
    for (unsigned i = 0; i < 3; i++) {
        delay_link(cluster, replicas[i], origin, 50 * MILLISECOND);
    }
    cluster->filter = keep_records_from;
    cluster->filter_state = (node_id[]){origin, replicas[0]};
    struct sim_client *slow = connect_to(cluster, origin);
    sim_send(slow, "SET cart slow");
    sim_run_for(cluster->world, 10 * MILLISECOND);
    const char *read = sim_call(cluster, replicas[1], "DGET cart");
    CHECK_TEXT(siblings_in(read), "[first, slow]");
    CHECK_TEXT(sim_call(cluster, replicas[1], "DPUT cart %s middle", context_in(read)), "OK");
    CHECK_TEXT(sim_call(cluster, replicas[0], "DPUT cart %s last", ""), "OK");
    CHECK_TEXT(sim_reply(cluster, slow), "OK");
    sim_client_close(slow);
    cluster->filter = NULL;
    sim_cluster_heal(cluster);
    sim_cluster_settle(cluster);
    check_held_by_replicas_alone(cluster, "cart", "[last, middle]");
}

TEST(one_lossy_or_slow_coordinator_fails_no_write)
{
    static const struct link_rule faults[] = {
        {.kind = LINK_DROP, .chance = LINK_CERTAIN / 2},
        {.kind = LINK_DELAY, .delay_ns = 1500 * MILLISECOND},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        struct sim_cluster *cluster = sim_cluster_start(5);
        node_id first = sim_cluster_replicas(cluster, "cart")[0];
        struct link_rule rule = faults[i];
        rule.from = node_set_range(first, first);
        rule.to = *ring_members(cluster->ring);
        sim_cluster_add_rule(cluster, rule);
        node_id origin = sim_cluster_stranger(cluster, "cart", NODE_NONE);
        for (int n = 0; n < 200; n++) {
            CHECK_TEXT(sim_call(cluster, origin, "SET cart %d", n), "OK");
            CHECK_TEXT(sim_call(cluster, origin, "DPUT cart %s %d", "", n), "OK");
        }
    }
}
