#include "base/duration.h"
#include "base/link_faults.h"
#include "tests/support/test.h"

static struct link_faults faults;
static struct link_hits hits;
static struct error error;
static struct random dice = {1};

static void forget_faults(void *context)
{
    memset(context, 0, sizeof faults);
}

static struct link_rule between(enum link_rule_kind kind, node_id from, node_id to)
{
    return (struct link_rule){.kind = kind,
                              .from = from > 0 ? node_set_range(from, from) : node_set_range(1, 99),
                              .to = to > 0 ? node_set_range(to, to) : node_set_range(1, 99),
                              .chance = LINK_CERTAIN};
}

static void add(struct link_rule rule)
{
    CHECK(link_faults_add(&faults, &hits, &rule, &error));
}

static struct link_verdict judge(node_id from, node_id to, uint8_t type)
{
    return link_faults_judge(&faults, &hits, &dice, from, to, type);
}

TEST(a_partition_replaces_the_last_and_groups_the_unnamed)
{
    test_defer(forget_faults, &faults);
    struct node_set groups[] = {node_set_range(1, 2), node_set_range(3, 4), node_set_range(4, 5)};
    CHECK(link_faults_partition(&faults, &hits, groups, 2, &error));
    CHECK(!link_faults_partition(&faults, &hits, groups, 3, &error));
    CHECK_CONTAINS(error.text, "node 4 is in two groups");
    CHECK(!judge(1, 2, 0).lost && !judge(5, 6, 0).lost);
    CHECK(judge(2, 3, 0).lost && judge(5, 4, 0).lost);
    CHECK_EQUAL(link_faults_hits(&hits, &faults.rules[0]), 2);

    CHECK(link_faults_partition(&faults, &hits, groups, 1, &error));
    CHECK_EQUAL(faults.rule_count, 1);
    CHECK_EQUAL(link_faults_hits(&hits, &faults.rules[0]), 0);
    CHECK(link_faults_connected(&faults, 4, 5) && !link_faults_connected(&faults, 2, 3));
    link_faults_heal(&faults);
    CHECK(link_faults_connected(&faults, 2, 3));
}

TEST(a_cut_is_one_way_spares_the_sender_and_hides_a_death)
{
    test_defer(forget_faults, &faults);
    add(between(LINK_CUT, 1, 0));
    CHECK(judge(1, 2, 0).lost && !judge(2, 1, 0).lost && !judge(1, 1, 0).lost);
    CHECK(!link_faults_connected(&faults, 2, 1));
    CHECK(link_faults_hide_death(&faults, 1, 1, 2) && !link_faults_hide_death(&faults, 2, 1, 1));
    faults.silent_incarnation[2] = 1;
    CHECK(link_faults_hide_death(&faults, 2, 1, 1) && !link_faults_hide_death(&faults, 2, 2, 1));
}

TEST(the_later_delay_counts_and_jitter_stays_in_bounds)
{
    test_defer(forget_faults, &faults);
    struct link_rule wide = between(LINK_DELAY, 0, 0);
    wide.delay_ns = 100;
    add(wide);
    struct link_rule narrow = between(LINK_DELAY, 1, 2);
    narrow.both_ways = true;
    narrow.delay_ns = 10;
    narrow.jitter_ns = 2;
    add(narrow);
    uint64_t seen = 0;
    for (int i = 0; i < 200; i++) {
        seen |= UINT64_C(1) << judge(2, 1, 0).delay_ns;
    }
    CHECK_EQUAL(seen, 0x1f << 8);
    CHECK_EQUAL(judge(1, 3, 0).delay_ns, 100);
    add(wide);
    CHECK_EQUAL(faults.rule_count, 1);
    CHECK_EQUAL(judge(1, 2, 0).delay_ns, 100);
}

TEST(a_drop_keeps_to_its_chance_type_and_count)
{
    test_defer(forget_faults, &faults);
    struct link_rule rule = between(LINK_DROP, 1, 2);
    add(rule);
    CHECK(link_faults_block(&faults, 1, 2));
    rule.chance = LINK_CERTAIN / 10;
    add(rule);
    CHECK(!link_faults_block(&faults, 1, 2));
    uint64_t lost = 0;
    for (int i = 0; i < 10000; i++) {
        lost += judge(1, 2, 0).lost;
    }
    CHECK(lost > 900 && lost < 1100);
    CHECK_EQUAL(link_faults_hits(&hits, &faults.rules[0]), lost);

    rule = between(LINK_DROP, 3, 0);
    link_types_add(&rule.types, 200);
    rule.count = 2;
    add(rule);
    CHECK(!judge(3, 1, 201).lost && judge(3, 1, 200).lost && judge(3, 2, 200).lost);
    CHECK(!judge(3, 1, 200).lost && link_faults_connected(&faults, 3, 1));
    CHECK_EQUAL(link_faults_hits(&hits, &faults.rules[1]), 2);
}

TEST(a_full_table_refuses_a_rule_but_takes_a_replacement)
{
    test_defer(forget_faults, &faults);
    for (unsigned to = 1; to <= LINK_RULES_MAX; to++) {
        add(between(LINK_CUT, 100, (node_id)to));
    }
    CHECK(judge(100, 1, 0).lost);
    struct link_rule extra = between(LINK_CUT, 1, 2);
    CHECK(!link_faults_add(&faults, &hits, &extra, &error));
    CHECK_CONTAINS(error.text, "heal");
    for (int i = 0; i < 2 * LINK_COUNTERS; i++) {
        add(between(LINK_CUT, 100, 2));
    }
    CHECK_EQUAL(link_faults_hits(&hits, &faults.rules[0]), 1);
}

TEST(drift_adds_to_the_offset)
{
    struct link_skew skew = {.offset_ns = MINUTE, .drift_ppb = -100000, .since_ns = HOUR};
    CHECK_EQUAL(link_skew_at(&skew, HOUR + 1000000 * SECOND), MINUTE - 100 * SECOND);
}
