/* Promise E2 while some links are slow or lossy. The referee judges E1 throughout. */
#include "coord/election/messages.h"
#include "tests/support/referee.h"

#include <inttypes.h>

#define CALM_NS (5 * SECOND)

enum {
    PERCENT = LINK_CERTAIN / 100
};

static struct link_rule dropping(uint32_t percent)
{
    return (struct link_rule){.kind = LINK_DROP, .chance = percent * PERCENT};
}

static struct link_rule delaying(int64_t delay_ns)
{
    return (struct link_rule){.kind = LINK_DELAY, .delay_ns = delay_ns};
}

static void apply(struct sim_cluster *cluster, struct link_rule rule, struct node_set from,
                  struct node_set to, bool both_ways)
{
    rule.from = from;
    rule.to = to;
    rule.both_ways = both_ways;
    sim_cluster_add_rule(cluster, rule);
}

static void isolate(struct sim_cluster *cluster, struct link_rule rule, node_id id)
{
    apply(cluster, rule, node_set_range(id, id), *ring_members(cluster->ring), true);
}

/* One leader in one epoch, through which each of these nodes can lock and publish. */
static void check_served(struct sim_cluster *cluster, node_id leader, struct node_set nodes)
{
    uint64_t epoch = referee_epoch(cluster);
    NODE_SET_FOREACH (id, &nodes) {
        CHECK_TEXT(sim_call(cluster, id, "LEADER"), text_of("[%u, %" PRIu64 "]", leader, epoch));
        CHECK(strtoll(sim_call(cluster, id, "LOCK lock%u 100 WAIT 3000", id), NULL, 10) > 0);
        CHECK_TEXT(sim_call(cluster, id, "PUBLISH news hello"), "0");
    }
    for (int step = 0; step < 60; step++) {
        CHECK_EQUAL(referee_leader(cluster), leader);
        sim_run_for(cluster->world, 50 * MILLISECOND);
    }
    CHECK_EQUAL(referee_epoch(cluster), epoch);
}

static void spoil_links(struct sim_cluster *cluster, struct random *random, node_id id)
{
    static const uint32_t percents[] = {20, 50, 80, 97};
    static const int64_t delays_ms[] = {450, 600, 1000, 3000};
    size_t pick = (size_t)random_between(random, 0, 3);
    struct link_rule rule = random_chance(random, 1, 2) ? dropping(percents[pick])
                                                        : delaying(delays_ms[pick] * MILLISECOND);
    struct node_set ends[] = {node_set_range(id, id), *ring_members(cluster->ring)};
    int64_t way = random_between(random, 0, 2);
    apply(cluster, rule, ends[way % 2], ends[1 - way % 2], way == 2);
}

TEST_EACH(a_healthy_majority_is_served_whatever_ails_the_rest, each_election)
{
    for (uint64_t seed = 1; seed <= 28; seed++) {
        test_note("seed %" PRIu64, seed);
        struct random random = random_stream(seed, 0);
        node_id size = (node_id)(3 + seed % 14);
        struct sim_cluster *cluster = referee_start(size, seed);
        struct node_set healthy = *ring_members(cluster->ring);
        for (int64_t bad = random_between(&random, 1, (size - 1) / 2); bad > 0; bad--) {
            node_id id = random_chance(&random, 2, 3) ? node_set_highest(&healthy)
                                                      : node_set_pick(&healthy, &random);
            node_set_remove(&healthy, id);
            spoil_links(cluster, &random, id);
        }
        sim_run_for(cluster->world, CALM_NS);
        check_served(cluster, node_set_highest(&healthy), healthy);
        sim_cluster_heal(cluster);
        SIM_AWAIT(cluster, CALM_NS, referee_leader(cluster) == size);
    }
}

TEST_EACH(the_highest_node_takes_over_on_the_slowest_healthy_links, each_election)
{
    struct sim_cluster *cluster = referee_start(16, 1);
    sim_cluster_delay(cluster, 150 * MILLISECOND);
    isolate(cluster, dropping(30), 16);
    sim_run_for(cluster->world, CALM_NS);
    check_served(cluster, 15, node_set_range(1, 2));
    sim_cluster_heal(cluster);
    sim_cluster_delay(cluster, 150 * MILLISECOND);
    SIM_AWAIT(cluster, CALM_NS, referee_leader(cluster) == 16);
}

TEST_EACH(a_bad_top_node_does_not_slow_a_failover, each_election)
{
    const struct link_rule rules[] = {dropping(30), delaying(400 * MILLISECOND)};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        struct sim_cluster *cluster = referee_start(7, 1);
        isolate(cluster, rules[i], 7);
        sim_run_for(cluster->world, CALM_NS);
        CHECK_EQUAL(referee_leader(cluster), 6);
        sim_kill(cluster->world, 6, false);
        SIM_AWAIT(cluster, 10 * MILLISECOND, referee_leader(cluster) == 5);
    }
}

TEST_EACH(light_loss_costs_a_leader_neither_its_office_nor_a_follower, each_election)
{
    struct sim_cluster *cluster = referee_start(5, 1);
    apply(cluster, dropping(1), node_set_range(5, 5), node_set_range(1, 4), false);
    sim_run_for(cluster->world, MINUTE);
    sim_cluster_restart(cluster, 2, false);
    sim_run_for(cluster->world, CALM_NS);
    check_served(cluster, 5, node_set_range(1, 5));
    CHECK_EQUAL(referee_epoch(cluster), 1);
}

TEST_EACH(the_highest_node_leads_when_no_links_are_healthy, each_election)
{
    const struct link_rule rules[] = {dropping(10), delaying(210 * MILLISECOND)};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        struct sim_cluster *cluster = referee_start(5, 1);
        apply(cluster, rules[i], node_set_range(1, 5), node_set_range(1, 5), false);
        sim_run_for(cluster->world, CALM_NS);
        check_served(cluster, 5, node_set_range(1, 2));
        sim_kill(cluster->world, 5, false);
        sim_run_for(cluster->world, CALM_NS);
        CHECK_EQUAL(referee_leader(cluster), 4);
    }
}

static bool count_echoes(struct sim_cluster *cluster, node_id from, node_id to,
                         struct slice message)
{
    (void)from;
    (void)to;
    *(unsigned *)cluster->filter_state += message.data[0] == ELECTION_ECHO;
    return true;
}

TEST_EACH(no_link_is_tested_while_all_is_well_or_after_a_kill, each_election)
{
    struct sim_cluster *cluster = referee_start(16, 1);
    unsigned echoes = 0;
    cluster->filter = count_echoes;
    cluster->filter_state = &echoes;
    sim_run_for(cluster->world, CALM_NS);
    sim_kill(cluster->world, 16, false);
    sim_run_for(cluster->world, CALM_NS);
    CHECK_EQUAL(echoes, 0);
    isolate(cluster, dropping(50), 15);
    sim_run_for(cluster->world, CALM_NS);
    CHECK(echoes > 0);
    sim_cluster_heal(cluster);
    sim_run_for(cluster->world, CALM_NS);
    echoes = 0;
    sim_run_for(cluster->world, CALM_NS);
    CHECK_EQUAL(echoes, 0);
}

/* Loses one in 400 of the echoes on each of node 3's links. */
static bool lose_rare_echoes(struct sim_cluster *cluster, node_id from, node_id to,
                             struct slice message)
{
    unsigned *sent = cluster->filter_state;
    return from != 3 || message.data[0] != ELECTION_ECHO || ++sent[to] % 400 != 0;
}

TEST(a_leader_with_no_link_to_spare_finds_a_lossy_one_in_time)
{
    for (uint64_t seed = 1; seed <= 200; seed++) {
        test_note("seed %" PRIu64, seed);
        struct sim_cluster *cluster = referee_start(5, seed);
        sim_kill(cluster->world, 1, false);
        sim_kill(cluster->world, 2, false);
        sim_run_for(cluster->world, (int64_t)seed * 5 * MILLISECOND);
        apply(cluster, dropping(10), node_set_of(5), node_set_of(3), false);
        sim_run_for(cluster->world, CALM_NS);
        CHECK_EQUAL(referee_leader(cluster), 4);
    }
}

static bool lose_first_echoes(struct sim_cluster *cluster, node_id from, node_id to,
                              struct slice message)
{
    int64_t *first_ns = cluster->filter_state;
    if (from != 5 || to != 3 || message.data[0] != ELECTION_ECHO) {
        return true;
    }
    *first_ns = MIN(*first_ns, sim_now_ns(cluster->world));
    return sim_now_ns(cluster->world) > *first_ns + 20 * MILLISECOND;
}

TEST(a_leader_with_no_link_to_spare_outlasts_a_short_outage)
{
    struct sim_cluster *cluster = referee_start(5, 1);
    apply(cluster, (struct link_rule){.kind = LINK_CUT}, node_set_of(5), node_set_range(1, 2),
          true);
    apply(cluster, delaying(100 * MILLISECOND), node_set_of(5), node_set_range(3, 4), true);
    sim_run_for(cluster->world, CALM_NS);
    uint64_t epoch = referee_epoch(cluster);
    int64_t first_ns = NEVER;
    cluster->filter = lose_first_echoes;
    cluster->filter_state = &first_ns;
    sim_run_for(cluster->world, CALM_NS);
    cluster->filter = NULL;
    CHECK(first_ns != NEVER);
    CHECK_EQUAL(referee_epoch(cluster), epoch);
}

TEST(one_lucky_test_does_not_make_a_lossy_link_healthy)
{
    struct sim_cluster *cluster = referee_start(3, 1);
    isolate(cluster, dropping(20), 3);
    sim_run_for(cluster->world, CALM_NS);
    unsigned sent[4] = {0};
    cluster->filter = lose_rare_echoes;
    cluster->filter_state = sent;
    sim_cluster_heal(cluster);
    check_served(cluster, 2, node_set_range(1, 2));
    CHECK(sent[1] > 800 && sent[2] > 800);
    cluster->filter = NULL;
    SIM_AWAIT(cluster, CALM_NS, referee_leader(cluster) == 3);
}

TEST(a_follower_on_an_unsteady_link_keeps_its_leader)
{
    struct sim_cluster *cluster = referee_start(5, 1);
    isolate(cluster, (struct link_rule){.kind = LINK_REORDER, .late_ns = 140 * MILLISECOND}, 1);
    apply(cluster, dropping(3), node_set_range(5, 5), node_set_range(1, 1), false);
    sim_run_for(cluster->world, CALM_NS);
    for (int step = 0; step < 3000; step++) {
        sim_run_for(cluster->world, 10 * MILLISECOND);
        CHECK_EQUAL(sim_cluster_report(cluster, 1).leader.id, 5);
    }
}

TEST_EACH(late_copies_do_not_keep_a_silent_leader_in_office, each_election)
{
    struct sim_cluster *cluster = referee_start(16, 1);
    apply(cluster,
          (struct link_rule){.kind = LINK_DUPLICATE, .chance = LINK_CERTAIN, .late_ns = 2 * SECOND},
          node_set_range(1, 16), node_set_range(1, 16), false);
    sim_run_for(cluster->world, 3 * SECOND);
    sim_pause(cluster->world, 16);
    SIM_AWAIT(cluster, 290 * MILLISECOND, referee_leader(cluster) == 15);
    sim_run_for(cluster->world, CALM_NS);
    CHECK_EQUAL(referee_epoch(cluster), 2);
}

TEST_EACH(called_elections_end_however_their_messages_cross, each_election)
{
    for (uint64_t seed = 1; seed <= 60; seed++) {
        test_note("seed %" PRIu64, seed);
        struct random random = random_stream(seed, 0);
        node_id size = (node_id)random_between(&random, 3, 7);
        struct sim_cluster *cluster = referee_start(size, seed);
        struct node_set all = node_set_range(1, size);
        for (int link = 0; link < 3; link++) {
            node_id from = node_set_pick(&all, &random);
            node_id to = node_set_pick(&all, &random);
            struct link_rule rule = {.kind = link == 0   ? LINK_DELAY
                                             : link == 1 ? LINK_REORDER
                                                         : LINK_DUPLICATE,
                                     .chance = link == 2 ? LINK_CERTAIN : 0};
            *(link == 0 ? &rule.delay_ns : &rule.late_ns) =
                random_between(&random, 1, 75) * MILLISECOND;
            apply(cluster, rule, node_set_range(from, from), node_set_range(to, to), true);
        }
        for (int call = 0; call < 3; call++) {
            sim_call(cluster, node_set_pick(&all, &random), "ELECT");
        }
        sim_run_for(cluster->world, CALM_NS);
        CHECK_EQUAL(referee_leader(cluster), size);
        NODE_SET_FOREACH (id, &all) {
            CHECK(!sim_cluster_report(cluster, id).busy);
        }
    }
}
