/*
 * A seed enables only some kinds of fault, so that rare mixes are not drowned by common ones. It
 * tracks which nodes are dead or paused, so that every line can be played.
 */
#include "control/scenario/generator.h"

#include "base/array.h"
#include "base/node_set.h"
#include "control/command/words.h"

#include <inttypes.h>

#define PICK(generator, ...)                                                                       \
    ((const unsigned[]){__VA_ARGS__}[random_below(&(generator)->random,                            \
                                                  COUNT_OF(((const unsigned[]){__VA_ARGS__})))])

enum {
    /* About what a change of the ring takes with nothing in its way. */
    BRIEF_MOVE_US = 25000
};

struct generator {
    struct buffer *out;
    struct random random;
    struct node_set members;
    struct node_set dead;
    struct node_set paused;
    struct node_set bad_disks;
    bool links_are_impaired;
    /* Since the last reset. A node that is leaving may be gone, so it is no longer in `members`. */
    bool has_lost_disk;
    bool has_changed_ring;
    bool leaver_has_bad_disk;
    bool has_leapt;
    bool is_hurried; /* the next fault should meet a change of the ring */
    bool has_spare_copies;
    bool has_wide_load;
};

static bool chance(struct generator *generator, unsigned percent)
{
    return random_chance(&generator->random, percent, 100);
}

/* Often the highest, since that is who leads. */
static node_id pick_one(struct generator *generator, const struct node_set *among)
{
    return chance(generator, 30) ? node_set_highest(among)
                                 : node_set_pick(among, &generator->random);
}

/* At least one. */
static struct node_set pick_some(struct generator *generator, const struct node_set *among)
{
    struct node_set picked = {0};
    unsigned percent = PICK(generator, 0, 0, 0, 0, 0, 30, 50, 100);
    node_set_add(&picked, pick_one(generator, among));
    NODE_SET_FOREACH (id, among) {
        if (chance(generator, percent)) {
            node_set_add(&picked, id);
        }
    }
    return picked;
}

static void put_nodes(struct generator *generator, const char *before, const struct node_set *nodes)
{
    buffer_printf(generator->out, "%s ", before);
    node_set_format(generator->out, nodes);
}

/* Writes the command for some of `among`, and returns those. Empty if `among` is. */
static struct node_set act_on_some(struct generator *generator, const char *name,
                                   struct node_set among, const char *after)
{
    if (node_set_is_empty(&among)) {
        return among;
    }
    struct node_set nodes = pick_some(generator, &among);
    put_nodes(generator, name, &nodes);
    buffer_printf(generator->out, "%s\n", after);
    return nodes;
}

static void note_dead(struct generator *generator, struct node_set nodes)
{
    generator->dead = node_set_union(&generator->dead, &nodes);
    generator->paused = node_set_difference(&generator->paused, &nodes);
}

static void note_running(struct generator *generator, struct node_set nodes)
{
    generator->dead = node_set_difference(&generator->dead, &nodes);
    generator->paused = node_set_difference(&generator->paused, &nodes);
}

static struct node_set living(const struct generator *generator)
{
    return node_set_difference(&generator->members, &generator->dead);
}

static void reset(struct generator *generator)
{
    buffer_append_text(generator->out, chance(generator, 5) ? "reset --flush\n" : "reset\n");
    *generator = (struct generator){.out = generator->out,
                                    .random = generator->random,
                                    .members = generator->members,
                                    .has_wide_load = generator->has_wide_load,
                                    .has_spare_copies = generator->has_spare_copies};
}

static void kill_some(struct generator *generator)
{
    static const char *const ways[] = {"", "", " --silent", " --term"};
    const char *way = ways[random_below(&generator->random, COUNT_OF(ways))];
    note_dead(generator, act_on_some(generator, "kill", living(generator), way));
}

/* A slow disk first, or there is seldom anything unsynced to lose. */
static void cut_power(struct generator *generator)
{
    struct node_set nodes =
        chance(generator, 40) ? generator->members : pick_some(generator, &generator->members);
    if (chance(generator, 60)) {
        put_nodes(generator, "disk", &nodes);
        buffer_append_text(generator->out, " 80ms\nsleep 100ms\n");
        generator->bad_disks = node_set_union(&generator->bad_disks, &nodes);
    }
    put_nodes(generator, "powercut", &nodes);
    buffer_append_text(generator->out, "\n");
    note_dead(generator, nodes);
}

/* At times the voters of a leader that is cut off, and so still counts on their leases. */
static void bounce(struct generator *generator)
{
    struct node_set nodes = generator->members;
    if (node_set_count(&nodes) > 2 && chance(generator, 15)) {
        buffer_printf(generator->out, "partition %u\n", node_set_highest(&nodes));
        node_set_remove(&nodes, node_set_highest(&nodes));
    }
    note_running(generator, act_on_some(generator, "restart", nodes, ""));
}

/* One disk between settled states is all that a write is promised to survive. */
static void wipe(struct generator *generator)
{
    if (generator->has_lost_disk || chance(generator, 30)) {
        reset(generator);
    }
    node_id id = pick_one(generator, &generator->members);
    /* With all its peers in reach, it refills before anyone reads from it. */
    if (node_set_count(&generator->members) > 2 && chance(generator, 50)) {
        buffer_printf(generator->out, "partition %u,%u\n", id,
                      node_set_next_around(&generator->members, id));
    }
    buffer_printf(generator->out, "restart %u --wipe\n", id);
    note_running(generator, node_set_range(id, id));
    generator->has_lost_disk = true;
}

static void pause_some(struct generator *generator)
{
    struct node_set nodes = act_on_some(generator, "pause", living(generator), "");
    generator->paused = node_set_union(&generator->paused, &nodes);
}

static void partition(struct generator *generator)
{
    struct node_set left = generator->members;
    node_set_remove(&left, node_set_pick(&left, &generator->random));
    const char *before = "partition";
    for (unsigned groups = PICK(generator, 1, 1, 1, 2); groups > 0 && !node_set_is_empty(&left);
         groups--) {
        struct node_set group = pick_some(generator, &left);
        put_nodes(generator, before, &group);
        left = node_set_difference(&left, &group);
        before = "";
    }
    buffer_append_text(generator->out, *before == '\0' ? "\n" : "");
}

/* Begins a line. False if the cluster has no links. */
static bool put_links(struct generator *generator, const char *name)
{
    if (node_set_count(&generator->members) < 2) {
        return false;
    }
    struct node_set from = pick_some(generator, &generator->members);
    struct node_set others = generator->members;
    node_set_remove(&others, node_set_highest(&from));
    struct node_set to = pick_some(generator, &others);
    put_nodes(generator, name, &from);
    put_nodes(generator, "", &to);
    return true;
}

static void end_links(struct generator *generator)
{
    buffer_append_text(generator->out, chance(generator, 40) ? " --both\n" : "\n");
}

static void cut(struct generator *generator)
{
    if (put_links(generator, "cut")) {
        end_links(generator);
    }
}

static void delay(struct generator *generator)
{
    if (put_links(generator, "delay")) {
        unsigned delay_ms = PICK(generator, 1, 5, 40, 150, 400, 1500);
        buffer_printf(generator->out, " %ums --jitter %ums", delay_ms,
                      delay_ms * PICK(generator, 0, 1));
        end_links(generator);
        generator->links_are_impaired = true;
    }
}

static void drop(struct generator *generator)
{
    if (put_links(generator, "drop")) {
        buffer_printf(generator->out, " %u%%", PICK(generator, 1, 10, 30, 70));
        end_links(generator);
        generator->links_are_impaired = true;
    }
}

static void lose_token(struct generator *generator)
{
    if (node_set_count(&generator->members) > 1) {
        buffer_append_text(
            generator->out,
            "drop all all 100% --type token,grant,release,reply,return-vote --count 1\n");
    }
}

static void elect(struct generator *generator)
{
    struct node_set running = living(generator);
    act_on_some(generator, "elect", node_set_difference(&running, &generator->paused), "");
}

static void skew(struct generator *generator)
{
    struct node_set nodes = pick_some(generator, &generator->members);
    put_nodes(generator, "skew", &nodes);
    buffer_append_text(generator->out, chance(generator, 50) ? " +" : " -");
    buffer_printf(generator->out, "%ums", PICK(generator, 2, 300, 10000, 3600000));
    if (chance(generator, 30)) {
        const char *sign = chance(generator, 50) ? "" : "-";
        buffer_printf(generator->out, " --drift %s%uppm", sign, PICK(generator, 100, 5000, 100000));
    }
    buffer_append_text(generator->out, "\n");
    if (!generator->has_leapt && chance(generator, 20)) {
        generator->has_leapt = true;
        buffer_printf(generator->out, "leap %s --smear 5s\n", chance(generator, 50) ? "+1" : "-1");
    }
}

static void impair_disk(struct generator *generator)
{
    static const char *const states[] = {" full", " 5ms", " 80ms", " 900ms"};
    const char *state = states[random_below(&generator->random, COUNT_OF(states))];
    struct node_set nodes = act_on_some(generator, "disk", generator->members, state);
    generator->bad_disks = node_set_union(&generator->bad_disks, &nodes);
}

static void sleep_briefly(struct generator *generator, unsigned most_us)
{
    buffer_printf(generator->out, "sleep %" PRId64 "us\n",
                  random_between(&generator->random, 1, most_us));
}

static void write_removal(struct generator *generator, struct node_set nodes)
{
    put_nodes(generator, "remove", &nodes);
    buffer_append_text(generator->out, " &\n");
    generator->members = node_set_difference(&generator->members, &nodes);
    struct node_set stuck = node_set_intersection(&generator->bad_disks, &nodes);
    generator->leaver_has_bad_disk |= !node_set_is_empty(&stuck);
    generator->bad_disks = node_set_difference(&generator->bad_disks, &nodes);
    note_running(generator, nodes);
}

/* Which ids exist is certain only if no other change may be under way. */
static void begin_ring_change(struct generator *generator)
{
    if (generator->has_changed_ring) {
        reset(generator);
    }
    generator->has_changed_ring = generator->is_hurried = true;
}

static void maybe_restart_all(struct generator *generator)
{
    if (chance(generator, 20)) {
        sleep_briefly(generator, BRIEF_MOVE_US);
        buffer_append_text(generator->out,
                           chance(generator, 50) ? "powercut all\nrestart all\n" : "restart all\n");
        note_running(generator, generator->members);
    }
}

/* A few busy keys would miss the ranges that a faulty move harms, or soon be written again. */
static void fill_every_range(struct generator *generator)
{
    if (!generator->has_wide_load) {
        buffer_append_text(generator->out, "load --clients 4 --keys 100 --rate 200\nsleep 1s\n");
    }
    generator->has_wide_load = true;
}

static void add_nodes(struct generator *generator)
{
    node_id highest = node_set_highest(&generator->members);
    node_id count = (node_id)PICK(generator, 1, 1, 1, 2, 3);
    if (highest + count > OPTIONS_SIMULATED_NODES_MAX) {
        return;
    }
    bool are_cut_off = count > 1 && chance(generator, 50);
    if (are_cut_off) {
        reset(generator);
        fill_every_range(generator);
    }
    begin_ring_change(generator);
    struct node_set added = node_set_range(highest + 1, highest + count);
    buffer_printf(generator->out, "add --count %u --weight %u &\n", count,
                  PICK(generator, 1, 1, 3));
    generator->members = node_set_union(&generator->members, &added);
    if (are_cut_off) {
        /* Long enough for reads to find new homes that hold nothing, if the change goes on. */
        put_nodes(generator, "partition", &added);
        buffer_append_text(generator->out, "\nsleep 3s\n");
    } else if (chance(generator, 15)) {
        sleep_briefly(generator, BRIEF_MOVE_US);
        write_removal(generator, pick_some(generator, &added));
    } else {
        maybe_restart_all(generator);
    }
}

static void remove_nodes(struct generator *generator)
{
    if (node_set_count(&generator->members) < 2) {
        return;
    }
    bool is_dead = generator->has_spare_copies && chance(generator, 30);
    generator->has_changed_ring |= is_dead && generator->has_lost_disk;
    begin_ring_change(generator);
    struct node_set candidates = is_dead ? generator->members : living(generator);
    node_set_remove(&candidates, node_set_pick(&generator->members, &generator->random));
    if (node_set_is_empty(&candidates)) {
        return;
    }
    node_id id = pick_one(generator, &candidates);
    if (is_dead) {
        buffer_printf(generator->out, "kill %u\n", id);
        generator->has_lost_disk = true;
    }
    write_removal(generator, is_dead ? node_set_range(id, id) : pick_some(generator, &candidates));
    maybe_restart_all(generator);
}

/* Repair hides a faulty move, by making the old homes equal before it and the new ones just after.
 * So one leaver is kept empty, which also holds the move up, and none may hand over. */
static void remove_without_repair(struct generator *generator)
{
    if (node_set_count(&generator->members) < 4) {
        return;
    }
    reset(generator);
    begin_ring_change(generator);
    struct node_set leavers = {0};
    while (2 * node_set_count(&leavers) < node_set_count(&generator->members)) {
        node_set_add(&leavers, node_set_pick(&generator->members, &generator->random));
    }
    fill_every_range(generator);
    node_id wiped = node_set_pick(&leavers, &generator->random);
    put_nodes(generator, "drop", &leavers);
    buffer_printf(generator->out,
                  " all 100%% --type repair-compare\ndrop all %u 100%% --type records\n"
                  "restart %u --wipe\n",
                  wiped, wiped);
    generator->has_lost_disk = true;
    write_removal(generator, leavers);
    buffer_append_text(generator->out, "sleep 1s\ndrop all all 0% --type records\nsleep 1s\n");
    generator->links_are_impaired = true;
}

static void mend(struct generator *generator)
{
    if (chance(generator, 70)) {
        note_running(generator, act_on_some(generator, "restart", generator->dead, ""));
    }
    if (chance(generator, 70)) {
        note_running(generator, act_on_some(generator, "resume", generator->paused, ""));
    }
    if (chance(generator, 50)) {
        struct node_set nodes = act_on_some(generator, "disk", generator->bad_disks, " ok");
        generator->bad_disks = node_set_difference(&generator->bad_disks, &nodes);
    }
    if (chance(generator, 50)) {
        buffer_append_text(generator->out, "heal\n");
        generator->links_are_impaired = false;
    }
}

/* Long sleeps reach the promises of progress, and the collection of tombstones. */
static void pass_time(struct generator *generator)
{
    bool is_hurried = generator->is_hurried && chance(generator, 70);
    generator->is_hurried = false;
    if (is_hurried) {
        sleep_briefly(generator, BRIEF_MOVE_US);
        return;
    }
    if (chance(generator, 20) && !generator->links_are_impaired &&
        node_set_is_empty(&generator->bad_disks) && !generator->leaver_has_bad_disk) {
        buffer_append_text(generator->out, "wait\n");
    }
    unsigned most_ms =
        chance(generator, 8) ? 12000 : PICK(generator, 0, 2, 20, 200, 700, 1500, 2500);
    if (most_ms > 0) {
        buffer_printf(generator->out, "sleep %" PRId64 "ms\n",
                      random_between(&generator->random, most_ms / 2, most_ms));
    }
}

static void write_faults(struct generator *generator)
{
    static void (*const faults[])(struct generator * generator) = {
        kill_some, cut_power,   bounce,    wipe,         pause_some,
        partition, cut,         delay,     drop,         lose_token,
        skew,      impair_disk, add_nodes, remove_nodes, remove_without_repair,
        elect};
    size_t enabled[COUNT_OF(faults)] = {0};
    size_t count = PICK(generator, 1, 2, 3, 4, 6, COUNT_OF(faults));
    for (size_t i = 0; i < count; i++) {
        enabled[i] = random_below(&generator->random, COUNT_OF(faults));
    }
    for (int64_t left = random_between(&generator->random, 4, 24); left > 0; left--) {
        pass_time(generator);
        if (chance(generator, 4)) {
            reset(generator);
        } else if (chance(generator, 35)) {
            mend(generator);
        } else {
            faults[enabled[random_below(&generator->random, count)]](generator);
        }
    }
    pass_time(generator);
    /* Otherwise the audit follows at once, before new writes can cover what repair has missed. */
    if (chance(generator, 50)) {
        reset(generator);
        pass_time(generator);
    }
}

/* Writes the option unless it was given. */
static void offer(struct generator *generator, const struct options *given, enum option_id id,
                  uint64_t value)
{
    if (!given->values[id].given) {
        buffer_printf(generator->out, " %s %" PRIu64, option_specs[id].name, value);
    }
}

/* The first choice is the default, and is kept this often. */
static void offer_choice(struct generator *generator, const struct options *given,
                         enum option_id id, unsigned default_percent)
{
    ARRAY(struct slice) choices = {0};
    for (struct slice rest = slice_of_text(option_specs[id].operand), choice; rest.size > 0;) {
        word_split(&rest, '|', &choice);
        ARRAY_PUSH(&choices, choice);
    }
    bool is_default = chance(generator, default_percent);
    size_t index =
        (size_t)random_between(&generator->random, 1, (int64_t)MAX(choices.count, 2) - 1);
    if (!is_default && !given->values[id].given && index < choices.count) {
        buffer_printf(generator->out, " %s ", option_specs[id].name);
        buffer_append(generator->out, choices.items[index]);
    }
    ARRAY_FREE(&choices);
}

static void write_start(struct generator *generator, uint64_t seed, const struct options *given)
{
    const struct option_value *values = given->values;
    unsigned size = PICK(generator, 1, 2, 3, 3, 3, 3, 4, 4, 5, 5, 5, 5, 6, 7, 9, 16);
    if (values[OPTION_NODES].given) {
        size = (unsigned)values[OPTION_NODES].number;
    } else if (values[OPTION_WEIGHTS].given) {
        size = options_read_weights(values[OPTION_WEIGHTS].text, (uint32_t[NODE_ID_MAX]){0});
    }
    generator->members = node_set_range(1, (node_id)size);
    buffer_append_text(generator->out, "start");
    offer(generator, given, OPTION_NODES, size);
    offer(generator, given, OPTION_SEED, seed);
    offer(generator, given, OPTION_VNODES, PICK(generator, 1, 4, 16, 64));
    unsigned replicas = PICK(generator, 1, 2, 3, 3, 5);
    int64_t read_quorum = random_between(&generator->random, 1, replicas);
    int64_t write_quorum = random_between(&generator->random, 1, replicas);
    generator->has_spare_copies = values[OPTION_REPLICAS].number > 1;
    if (chance(generator, 15) && !values[OPTION_REPLICAS].given &&
        !values[OPTION_READ_QUORUM].given && !values[OPTION_WRITE_QUORUM].given) {
        offer(generator, given, OPTION_REPLICAS, replicas);
        generator->has_spare_copies = replicas > 1;
        offer(generator, given, OPTION_READ_QUORUM, (uint64_t)read_quorum);
        offer(generator, given, OPTION_WRITE_QUORUM, (uint64_t)write_quorum);
    }
    offer_choice(generator, given, OPTION_QUORUM, 85);
    offer_choice(generator, given, OPTION_FSYNC, 90);
    offer_choice(generator, given, OPTION_PLACEMENT, 80);
    offer_choice(generator, given, OPTION_ELECTION, 60);
    offer_choice(generator, given, OPTION_MUTEX, 40);
    offer_choice(generator, given, OPTION_CLOCK_SYNC, 45);
    options_format(generator->out, given, OPTIONS_OF_NODES);
    buffer_append_text(generator->out, "\n");
}

void generator_write(struct buffer *out, uint64_t seed, const struct options *given)
{
    struct generator generator = {.out = out, .random = random_stream(seed, UINT64_MAX)};
    write_start(&generator, seed, given);
    buffer_printf(out, "load --clients %u", PICK(&generator, 2, 3, 4, 8));
    buffer_printf(out, " --keys %u", PICK(&generator, 1, 3, 6, 20, 100));
    buffer_printf(out, " --locks %u", PICK(&generator, 0, 1, 1, 2));
    buffer_printf(out, " --subscribers %u", PICK(&generator, 0, 2, 3));
    buffer_printf(out, " --rate %u\n", PICK(&generator, 20, 50, 100, 200, 600));
    write_faults(&generator);
}
