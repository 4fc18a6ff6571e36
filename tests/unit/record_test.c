#include "base/random.h"
#include "base/sealed_text.h"
#include "node/dynamo/record/codec.h"
#include "node/dynamo/record/context.h"
#include "node/dynamo/record/proposal.h"
#include "node/dynamo/record/visibility.h"
#include "tests/support/test.h"

/* A replica's record, kept as bytes as a node keeps it. */
struct copy {
    struct buffer bytes;
};

static struct record left;
static struct record right;
static struct record merged;

static void store(struct copy *copy, const struct record *record)
{
    struct buffer bytes = {0};
    record_encode(&bytes, record);
    buffer_free(&copy->bytes);
    copy->bytes = bytes;
}

static const struct record *view(const struct copy *copy)
{
    CHECK(record_decode(&left, buffer_slice(&copy->bytes)));
    return &left;
}

static void merge_into(struct copy *copy, const struct copy *other)
{
    CHECK(record_decode(&right, buffer_slice(&other->bytes)));
    record_merge(&merged, view(copy), &right);
    store(copy, &merged);
}

/* Coordinates a write at `copy`, over what a reader saw in `seen`, which may be null. */
static void write_over(struct copy *copy, const struct copy *seen, struct version version,
                       uint64_t first)
{
    struct buffer context = {0};
    if (seen != NULL) {
        context_encode(&context, view(seen), 0, 7, 1);
    }
    node_id fastest = NODE_NONE;
    CHECK(context_decode(&right, &fastest, buffer_slice(&context), 7));
    buffer_free(&context);
    record_merge(&merged, view(copy), &right);
    record_write(&merged, &version, first);
    store(copy, &merged);
}

static uint64_t stamp_of(uint64_t time, node_id origin)
{
    return time << NODE_ID_BITS | origin;
}

/* What an origin sends for a SET. */
static struct copy set_of(uint64_t stamp, const char *value, int64_t expires_ms, bool was_cut_off)
{
    struct copy set = {0};
    uint8_t room[RECORD_SET_HEAD_BYTES_MAX];
    buffer_append(&set.bytes, record_encode_set_head(room, stamp, expires_ms, was_cut_off));
    buffer_append_text(&set.bytes, value);
    return set;
}

/* Wherever the quick way applies, it must give the same bytes. Returns whether it did apply. */
static bool deliver(struct copy *copy, const struct copy *set, uint64_t over_below)
{
    struct buffer quick = {0};
    bool is_quick =
        record_overwrite(&quick, buffer_slice(&copy->bytes), buffer_slice(&set->bytes), 0);
    CHECK(record_decode(&right, buffer_slice(&set->bytes)));
    record_merge_set(&merged, view(copy), &right, (struct set_terms){right.latest, over_below});
    store(copy, &merged);
    if (is_quick) {
        CHECK_BYTES(buffer_slice(&quick), buffer_slice(&copy->bytes));
    }
    buffer_free(&quick);
    return is_quick;
}

static void set_as(struct copy *copy, uint64_t stamp, const char *value, bool was_cut_off)
{
    struct copy sent = set_of(stamp, value, 0, was_cut_off);
    deliver(copy, &sent, stamp);
    buffer_free(&sent.bytes);
}

static void set(struct copy *copy, uint64_t stamp, const char *value)
{
    set_as(copy, stamp, value, false);
}

static struct version version_of(node_id coordinator, uint64_t number, const char *value)
{
    return (struct version){.id = {9, number},
                            .dot = {coordinator, number},
                            .stamp = number,
                            .value = slice_of_text(value)};
}

static const char *values(const struct copy *copy)
{
    static struct buffer text;
    text.size = 0;
    const struct record *record = view(copy);
    for (size_t i = 0; i < record->versions.count; i++) {
        buffer_append(&text, record->versions.items[i].value);
    }
    return buffer_text(&text);
}

static void free_copies(struct copy *copies, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buffer_free(&copies[i].bytes);
    }
}

TEST(a_context_replaces_only_what_its_reader_saw)
{
    struct copy copies[2] = {0};
    write_over(&copies[0], NULL, version_of(1, 1, "a"), 1);
    merge_into(&copies[1], &copies[0]);
    write_over(&copies[0], NULL, version_of(1, 2, "b"), 1);
    write_over(&copies[0], &copies[1], version_of(1, 3, "c"), 1);
    CHECK_TEXT(values(&copies[0]), "bc");
    free_copies(copies, 2);
}

TEST(a_coordinator_does_not_vouch_for_dots_that_it_has_forgotten)
{
    struct copy copies[2] = {0};
    write_over(&copies[0], NULL, version_of(1, 5, "a"), 1);
    write_over(&copies[1], NULL, version_of(1, 101, "b"), 100);
    merge_into(&copies[0], &copies[1]);
    CHECK_TEXT(values(&copies[0]), "ab");
    CHECK(record_is_untidy(view(&copies[0])));
    record_tidy(&left);
    CHECK_EQUAL(left.spans.count, 1);
    free_copies(copies, 2);
}

TEST(copies_of_one_write_are_one_version_and_die_together)
{
    for (int seen = 0; seen < 2; seen++) {
        struct copy copies[4] = {0};
        struct version retry = version_of(2, 1, "x");
        retry.attempt = 1;
        write_over(&copies[0], NULL, version_of(1, 1, "x"), 1);
        write_over(&copies[1], NULL, retry, 1);
        merge_into(&copies[2], &copies[0]);
        merge_into(&copies[2], &copies[1]);
        CHECK_TEXT(values(&copies[2]), "x");

        write_over(&copies[3], &copies[seen], version_of(3, 2, "y"), 1);
        merge_into(&copies[3], &copies[1 - seen]);
        CHECK_TEXT(values(&copies[3]), "y");
        free_copies(copies, 4);
    }
}

TEST(a_set_over_a_retried_write_kills_its_sleeping_copy)
{
    struct copy copies[2] = {0};
    struct version sleeper = version_of(1, 1, "x");
    struct version retry = sleeper;
    retry.dot.node = 2;
    retry.attempt = 1;
    write_over(&copies[0], NULL, sleeper, 1);
    write_over(&copies[1], NULL, retry, 1);
    set(&copies[1], stamp_of(2, 1), "y");
    merge_into(&copies[1], &copies[0]);
    CHECK_TEXT(values(&copies[1]), "y");
    free_copies(copies, 2);
}

/* The write began after the SET had ended, on a clock that was behind. */
TEST(a_late_set_does_not_kill_a_retried_write_that_is_stamped_again)
{
    struct copy copy = {0};
    struct version put = version_of(2, 1, "put");
    put.attempt = 1;
    write_over(&copy, NULL, put, 1);
    set(&copy, stamp_of(2, 1), "set");
    CHECK_TEXT(values(&copy), "set");
    put.attempt = 2;
    put.dot.sequence = 2;
    put.stamp = stamp_of(3, 9);
    write_over(&copy, NULL, put, 1);
    CHECK_BYTES(record_top(view(&copy), 0)->value, slice_of_text("put"));
    free_copies(&copy, 1);
}

TEST(sets_that_never_met_stay_siblings_and_those_replaced_stay_dead)
{
    struct copy copies[3] = {0};
    set(&copies[0], stamp_of(5, 1), "a");
    set_as(&copies[1], stamp_of(6, 2), "b", true);
    merge_into(&copies[2], &copies[1]);
    set(&copies[1], stamp_of(7, 3), "c");
    merge_into(&copies[1], &copies[0]);
    merge_into(&copies[1], &copies[2]);
    CHECK_TEXT(values(&copies[1]), "ac");
    CHECK(record_has_unmet_versions(view(&copies[1])));
    free_copies(copies, 3);
}

TEST(a_context_covers_a_set_by_its_id_and_not_by_its_stamp)
{
    struct copy copies[4] = {0};
    set(&copies[0], stamp_of(5, 1), "unseen");
    set(&copies[1], stamp_of(6, 1), "seen");
    view(&copies[1]);
    record_restamp(&left, stamp_of(9, 1));
    left.replaced_through = 0;
    store(&copies[2], &left);
    write_over(&copies[3], &copies[1], version_of(3, stamp_of(7, 2), "+put"), 1);
    for (size_t i = 0; i < 3; i++) {
        merge_into(&copies[3], &copies[i]);
    }
    CHECK_TEXT(values(&copies[3]), "unseen+put");
    free_copies(copies, 4);
}

static const char *const hiders[] = {"stamped again", "expired"};

TEST_EACH(a_version_that_shows_again_has_the_deadline_that_was_given_while_it_was_hidden, hiders)
{
    struct copy copies[3] = {0};
    if (strcmp(test_variant(), "expired") == 0) {
        copies[0] = set_of(stamp_of(7, 1), "hider", 10, false);
        view(&copies[0]);
    } else {
        set(&copies[0], stamp_of(5, 1), "hider");
        view(&copies[0]);
        record_restamp(&left, stamp_of(7, 1));
    }
    store(&copies[1], &left);
    set(&copies[2], stamp_of(6, 2), "hidden");
    merge_into(&copies[2], &copies[1]);
    const struct version *top = record_top(view(&copies[2]), 20);
    CHECK(top == NULL || top->stamp == stamp_of(7, 1));

    left.latest = stamp_of(8, 3);
    CHECK(record_set_expiry_without_proposal(&left, 20, 100));
    store(&copies[2], &left);
    write_over(&copies[2], &copies[0], version_of(3, stamp_of(9, 3), "+put"), 1);
    CHECK(strstr(values(&copies[2]), "hidden") != NULL);
    record_drop_unseen(&left, 101);
    store(&copies[2], &left);
    CHECK_TEXT(values(&copies[2]), "+put");
    free_copies(copies, 3);
}

TEST(sets_and_puts_in_turn_leave_no_growing_list_of_tombstones)
{
    struct copy copy = {0};
    for (uint64_t time = 2; time < 400; time += 2) {
        set(&copy, stamp_of(time, (node_id)(time % 3 + 1)), "set");
        write_over(&copy, &copy, version_of(1, stamp_of(time + 1, 1), "put"), 1);
    }
    CHECK_TEXT(values(&copy), "put");
    CHECK_EQUAL(view(&copy)->write_tombstones.count, 3);
    free_copies(&copy, 1);
}

TEST(sets_give_the_same_bytes_in_any_order_of_arrival)
{
    enum {
        SETS = 30
    };
    unsigned quick = 0;
    for (uint64_t seed = 1; seed <= 200; seed++) {
        test_note("seed %llu", (unsigned long long)seed);
        struct random random = random_stream(seed, 0);
        struct copy sets[SETS];
        struct copy replicas[2] = {0};
        for (uint64_t i = 0; i < SETS; i++) {
            sets[i] = set_of(stamp_of(i + 1, (node_id)random_between(&random, 1, 40)),
                             i == SETS - 1 ? "last" : "v", random_between(&random, 0, 1) * 77,
                             seed % 2 == 0 && random_chance(&random, 1, 2));
            quick += deliver(&replicas[0], &sets[i], 0);
        }
        for (size_t i = 0; i < SETS; i++) {
            deliver(&replicas[1], &sets[(i * 7 + seed) % SETS], 0);
            deliver(&replicas[1], &sets[random_below(&random, SETS)], 0);
        }
        CHECK_TEXT(values(&replicas[1]), "last");
        CHECK_BYTES(buffer_slice(&replicas[0].bytes), buffer_slice(&replicas[1].bytes));
        free_copies(sets, SETS);
        free_copies(replicas, 2);
    }
    CHECK(quick > 100 * SETS);
}

enum {
    NOW_MS = 2 /* past the deadline with which a command ends a DPUT */
};

/* What a proposer sends, having read `base`. With no value it changes nothing. */
static struct copy propose(const struct copy *base, uint64_t time, const char *value)
{
    struct copy proposal = {0};
    view(base);
    left.promised = left.accepted.ballot = left.latest = stamp_of(time, 1);
    if (value != NULL) {
        left.latest = stamp_of(time + 1, 1);
        record_supersede(&left, NOW_MS, 1, NULL);
        record_add_result(&left, slice_of_text(value), 0);
    }
    store(&proposal, &left);
    return proposal;
}

static struct copy propose_deadline(const struct copy *base, uint64_t time, int64_t expires_ms)
{
    struct copy proposal = {0};
    view(base);
    left.promised = left.accepted.ballot = stamp_of(time, 1);
    left.latest = stamp_of(time + 1, 1);
    const struct version *top = record_top(&left, NOW_MS);
    record_set_expiry(&left, NOW_MS, expires_ms);
    record_supersede(&left, NOW_MS, 1, top);
    store(&proposal, &left);
    return proposal;
}

static struct copy propose_delete(const struct copy *base, uint64_t time)
{
    struct copy proposal = {0};
    view(base);
    left.promised = left.accepted.ballot = stamp_of(time, 1);
    left.latest = stamp_of(time + 1, 1);
    record_supersede(&left, NOW_MS, 1, NULL);
    store(&proposal, &left);
    return proposal;
}

TEST(a_higher_ballot_undoes_a_proposal_whatever_it_had_superseded)
{
    for (int by_set = 0; by_set < 2; by_set++) {
        struct copy copies[3] = {0};
        if (by_set) {
            set(&copies[0], stamp_of(1, 2), "base");
        } else {
            write_over(&copies[0], NULL, version_of(1, stamp_of(1, 2), "base"), 1);
        }
        copies[1] = propose(&copies[0], 10, "lost");
        copies[2] = propose(&copies[0], 20, NULL);
        CHECK_BYTES(record_top(view(&copies[1]), 0)->value, slice_of_text("lost"));
        merge_into(&copies[1], &copies[2]);
        CHECK_TEXT(values(&copies[1]), "base");
        CHECK_BYTES(record_top(view(&copies[1]), 0)->value, slice_of_text("base"));
        free_copies(copies, 3);
    }
}

TEST(of_two_results_with_one_stamp_that_of_the_higher_ballot_stays)
{
    for (int deletes = 0; deletes < 2; deletes++) {
        struct copy copies[3] = {0};
        set(&copies[0], stamp_of(1, 2), "base");
        copies[1] = propose(&copies[0], 10, "lost");
        view(&copies[0]);
        left.promised = left.accepted.ballot = stamp_of(10, 2);
        left.latest = stamp_of(11, 1);
        record_supersede(&left, 0, 1, NULL);
        if (!deletes) {
            record_add_result(&left, slice_of_text("answered"), 0);
        }
        store(&copies[2], &left);
        merge_into(&copies[1], &copies[2]);
        CHECK_TEXT(values(&copies[1]), deletes ? "" : "answered");
        free_copies(copies, 3);
    }
}

TEST(a_result_stays_undone_though_another_lost_proposal_gave_it_a_deadline)
{
    struct copy copies[5] = {0};
    set(&copies[0], stamp_of(1, 2), "base");
    copies[1] = propose(&copies[0], 10, "lost");
    copies[2] = propose(&copies[0], 20, NULL);
    copies[3] = propose_deadline(&copies[1], 30, 1000);
    merge_into(&copies[1], &copies[2]);
    copies[4] = propose(&copies[1], 40, NULL);
    merge_into(&copies[3], &copies[4]);
    CHECK_TEXT(values(&copies[3]), "base");
    free_copies(copies, 5);
}

TEST(a_dput_outlives_a_lost_command_though_another_built_on_it)
{
    for (int gives_deadline = 0; gives_deadline < 2; gives_deadline++) {
        struct copy copies[4] = {0};
        write_over(&copies[0], NULL, version_of(2, 1, "put"), 1);
        copies[1] = propose(&copies[0], 10, "lost");
        copies[2] = gives_deadline ? propose_deadline(&copies[1], 30, 1000)
                                   : propose(&copies[1], 30, "lost too");
        copies[3] = propose(&copies[0], 40, NULL);
        merge_into(&copies[2], &copies[3]);
        const struct version *top = record_top(view(&copies[2]), NOW_MS);
        CHECK(top != NULL && top->expires_ms == 0);
        CHECK_BYTES(top->value, slice_of_text("put"));
        free_copies(copies, 4);
    }
}

TEST(a_write_that_is_sent_or_stamped_again_keeps_nothing_of_a_proposal_that_lost)
{
    for (int variant = 0; variant < 8; variant++) {
        bool lost_only_a_deadline = variant & 1;
        bool is_restamped_where_it_lost = variant & 2;
        bool winner_changes = variant & 4;
        struct copy copies[3] = {0};
        struct version put = version_of(2, 1, "put");
        write_over(&copies[1], NULL, put, 1);
        copies[0] = lost_only_a_deadline ? propose_deadline(&copies[1], 10, 1000)
                                         : propose(&copies[1], 10, "lost");
        set(&copies[1], stamp_of(5, 2), "set");
        CHECK_TEXT(values(&copies[1]), "set");
        copies[2] = propose(&copies[1], 20, winner_changes ? "result" : NULL);
        put.attempt = VERSION_ATTEMPT_MOVED + 1;
        put.dot = (struct dot){1, 1};
        put.stamp = is_restamped_where_it_lost ? stamp_of(30, 9) : put.stamp;
        write_over(&copies[0], NULL, put, 1);
        merge_into(&copies[0], &copies[2]);
        if (!is_restamped_where_it_lost) {
            put.attempt++;
            put.dot = (struct dot){3, 1};
            put.stamp = stamp_of(30, 9);
            write_over(&copies[2], NULL, put, 1);
        }
        merge_into(&copies[2], &copies[0]);
        const struct version *top = record_top(view(&copies[2]), 0);
        CHECK_BYTES(top->value, slice_of_text("put"));
        CHECK_EQUAL(top->expires_ms, 0);
        free_copies(copies, 3);
    }
}

TEST(a_value_that_only_the_higher_ballots_replica_has_freed_comes_back)
{
    struct copy copies[3] = {0};
    set(&copies[0], stamp_of(1, 2), "base");
    copies[1] = propose_deadline(&copies[0], 10, 1000);
    copies[2] = propose(&copies[1], 20, NULL);
    view(&copies[2]);
    CHECK(record_free_values(&left, 2000));
    store(&copies[2], &left);
    merge_into(&copies[2], &copies[1]);
    CHECK_TEXT(values(&copies[2]), "base");
    free_copies(copies, 3);
}

TEST(a_freed_result_does_not_take_the_value_of_a_lost_one_with_its_stamp)
{
    struct copy copies[3] = {0};
    copies[1] = propose(&copies[0], 10, "lost");
    copies[2] = propose(&copies[0], 10, "answered");
    view(&copies[2]);
    left.promised = left.accepted.ballot = stamp_of(10, 2);
    left.versions.items[0].expires_ms = 1000;
    CHECK(record_free_values(&left, 2000));
    store(&copies[2], &left);
    merge_into(&copies[1], &copies[2]);
    CHECK(record_top(view(&copies[1]), 0) == NULL);
    free_copies(copies, 3);
}

TEST(a_higher_ballot_with_the_same_result_leaves_a_later_deadline)
{
    struct copy copies[2] = {0};
    copies[0] = propose(&copies[1], 10, "result");
    copies[1] = propose(&copies[0], 20, NULL);
    view(&copies[0]);
    left.latest = stamp_of(30, 2);
    CHECK(record_set_expiry_without_proposal(&left, 0, 1000));
    store(&copies[0], &left);
    merge_into(&copies[1], &copies[0]);
    CHECK_EQUAL(record_top(view(&copies[1]), 0)->expires_ms, 1000);
    free_copies(copies, 2);
}

/* A record, beside the plain register that it must behave as. Values are named by numbers. */
struct acceptor {
    struct copy copy;
    uint64_t last_write;
    struct accepted {
        uint64_t ballot;
        uint64_t last_write;
        uint64_t value; /* 0 if it was deleted */
        int64_t expires_ms;
    } accepted;
};

static struct accepted value_due(const struct acceptor *acceptor)
{
    return acceptor->last_write > acceptor->accepted.last_write
               ? (struct accepted){.last_write = acceptor->last_write,
                                   .value = acceptor->last_write}
               : acceptor->accepted;
}

static void learn(struct acceptor *acceptor, const struct acceptor *other)
{
    merge_into(&acceptor->copy, &other->copy);
    acceptor->last_write = MAX(acceptor->last_write, other->last_write);
    if (other->accepted.ballot > acceptor->accepted.ballot) {
        acceptor->accepted = other->accepted;
    }
    const struct version *top = record_top(view(&acceptor->copy), NOW_MS);
    CHECK_EQUAL(top != NULL ? top->value.data[0] : 0, value_due(acceptor).value);
    CHECK_EQUAL(top != NULL ? top->expires_ms : 0, value_due(acceptor).expires_ms);
}

/* Leaves the proposal in `sent`. Only its proposer has accepted it so far. */
static void play_round(struct acceptor *acceptors, struct acceptor *sent, uint64_t time,
                       struct random *random)
{
    size_t proposer = random_below(random, 3);
    learn(sent, &acceptors[proposer]);
    learn(sent, &acceptors[(proposer + 1 + random_below(random, 2)) % 3]);
    struct accepted next = value_due(sent);
    uint64_t command = random_below(random, 4);
    struct copy proposal = {0};
    if (command == 0 || (command == 1 && next.value == 0)) {
        proposal = propose(&sent->copy, time, NULL);
    } else {
        learn(&acceptors[(proposer + 1 + random_below(random, 2)) % 3], sent);
        next.expires_ms = command == 1 ? (int64_t)time : 0;
        next.value = command == 1 ? next.value : command == 2 ? time : 0;
        proposal = command == 1   ? propose_deadline(&sent->copy, time, next.expires_ms)
                   : command == 2 ? propose(&sent->copy, time, (char[]){(char)time, 0})
                                  : propose_delete(&sent->copy, time);
        learn(&acceptors[proposer], sent);
    }
    buffer_free(&sent->copy.bytes);
    sent->copy = proposal;
    sent->accepted = next;
    sent->accepted.ballot = time;
    learn(&acceptors[proposer], sent);
}

TEST(whatever_rounds_are_lost_a_record_reads_as_its_highest_ballot_or_a_later_write)
{
    enum {
        STEPS = 16
    };
    for (uint64_t seed = 1; seed <= 5000; seed++) {
        test_note("seed %llu", (unsigned long long)seed);
        struct random random = random_stream(seed, 0);
        /* The three replicas, and then what was sent at each step. */
        struct acceptor all[3 + STEPS] = {0};
        for (size_t at = 3; at < COUNT_OF(all); at++) {
            uint64_t time = 2 * at;
            if (random_chance(&random, 1, 8)) {
                set(&all[at].copy, stamp_of(time, 2), (char[]){(char)time, 0});
                all[at].last_write = time;
                learn(&all[random_below(&random, 3)], &all[at]);
            } else if (random_chance(&random, 1, 8)) {
                struct version put = version_of(2, stamp_of(time, 2), (char[]){(char)time, 0});
                write_over(&all[at].copy, NULL, put, put.dot.sequence);
                all[at].last_write = time;
                /* To all: a delete would leave one that its round had missed. */
                for (size_t replica = 0; replica < 3; replica++) {
                    learn(&all[replica], &all[at]);
                }
            } else {
                play_round(all, &all[at], time, &random);
            }
            while (random_chance(&random, 1, 2)) {
                size_t from = random_below(&random, at + 1);
                learn(&all[random_below(&random, 3)], &all[from]);
            }
        }
        for (size_t at = 0; at < COUNT_OF(all); at++) {
            free_copies(&all[at].copy, 1);
        }
    }
}

TEST(no_set_falls_between_a_command_and_the_version_that_it_read)
{
    struct copy copies[2] = {0};
    set(&copies[0], stamp_of(1, 2), "base");
    copies[1] = propose(&copies[0], 10, "result");
    set(&copies[1], stamp_of(2, 3), "later");
    CHECK_TEXT(values(&copies[1]), "later");
    CHECK(!record_rests_on_proposal(view(&copies[1])));
    free_copies(copies, 2);
}

TEST(a_result_at_rest_takes_at_most_16_bytes_more_than_a_set)
{
    const uint64_t now_us = UINT64_C(1800000000000000);
    struct copy copies[3] = {0};
    set(&copies[0], stamp_of(now_us, 2), "1");
    copies[1] = propose(&copies[2], now_us, "1");
    view(&copies[1]);
    record_tidy(&left);
    store(&copies[1], &left);
    CHECK(!record_is_untidy(view(&copies[1])));
    CHECK(copies[1].bytes.size <= copies[0].bytes.size + 16);
    free_copies(copies, 3);
}

TEST(a_write_tombstone_is_dropped_only_on_the_word_of_its_coordinator)
{
    struct copy copy = {0};
    for (uint64_t number = 1; number <= 301; number++) {
        struct version version = version_of((node_id)(number % 3 + 1), number, "v");
        version.attempt = number % 7 == 0;
        write_over(&copy, &copy, version, 1);
    }
    CHECK_TEXT(values(&copy), "v");
    struct record record = {0};
    CHECK(record_decode(&record, buffer_slice(&copy.bytes)));
    CHECK_EQUAL(record.write_tombstones.count, 300);
    record_drop_write_tombstones(&record, 1, (struct span){8, 1, 300});
    CHECK_EQUAL(record.write_tombstones.count, 300);
    record_drop_write_tombstones(&record, 1, (struct span){9, 1, 297});
    CHECK_EQUAL(record.write_tombstones.count, 201);
    record_free(&record);
    free_copies(&copy, 1);
}

TEST(the_tombstone_of_a_write_that_moved_is_dropped_on_nobodys_word)
{
    struct copy copy = {0};
    struct version moved = version_of(2, 1, "old");
    moved.attempt = VERSION_ATTEMPT_MOVED + 1;
    write_over(&copy, NULL, moved, 1);
    write_over(&copy, &copy, version_of(2, 2, "new"), 1);
    RECORD(record);
    CHECK(record_decode(&record, buffer_slice(&copy.bytes)));
    record_drop_write_tombstones(&record, 2, (struct span){9, 1, 2});
    CHECK_EQUAL(record.write_tombstones.count, 1);
    free_copies(&copy, 1);
}

TEST(any_order_of_merges_gives_the_same_bytes)
{
    enum {
        REPLICAS = 3,
        STEPS = 24
    };
    for (uint64_t seed = 1; seed <= 300; seed++) {
        test_note("seed %llu", (unsigned long long)seed);
        struct random random = random_stream(seed, 0);
        struct copy replicas[REPLICAS] = {0};
        struct copy states[STEPS] = {0};
        for (uint64_t step = 0; step < STEPS; step++) {
            uint64_t replica = random_below(&random, REPLICAS);
            struct copy *earlier = &states[random_below(&random, step + 1)];
            struct version version = version_of((node_id)(replica + 1), step + 1, "v");
            version.stamp =
                stamp_of(random_below(&random, 40) * STEPS + step + 1, (node_id)(step % 4 + 1));
            version.attempt = step % 3 == 0;
            if (random_chance(&random, 1, 3)) {
                merge_into(&replicas[replica], earlier);
            } else if (random_chance(&random, 1, 3)) {
                set_as(&replicas[replica], version.stamp, "s", random_chance(&random, 1, 2));
            } else {
                write_over(&replicas[replica], earlier, version, 1);
            }
            merge_into(&states[step], &replicas[replica]);
        }
        struct copy results[2] = {0};
        for (size_t i = 0; i < STEPS; i++) {
            merge_into(&results[0], &states[i]);
            merge_into(&results[1], &states[(i * 7 + seed) % STEPS]);
            merge_into(&results[1], &states[random_below(&random, STEPS)]);
        }
        CHECK_BYTES(buffer_slice(&results[0].bytes), buffer_slice(&results[1].bytes));
        free_copies(replicas, REPLICAS);
        free_copies(states, STEPS);
        free_copies(results, 2);
    }
}

TEST(a_context_is_refused_if_changed_cut_or_for_another_key)
{
    struct copy copy = {0};
    write_over(&copy, NULL, version_of(1, 1, "a"), 1);
    struct buffer text = {0};
    context_encode(&text, view(&copy), 0, 7, 3);
    node_id fastest = NODE_NONE;
    CHECK(context_decode(&right, &fastest, buffer_slice(&text), 7));
    CHECK_EQUAL(fastest, 3);
    CHECK(!context_decode(&right, &fastest, buffer_slice(&text), 8));
    for (size_t i = 1; i < text.size; i++) {
        CHECK(text.data[i] > ' ' && text.data[i] <= '~');
        CHECK(!context_decode(&right, &fastest, slice_of(text.data, i), 7));
        uint8_t original = text.data[i];
        text.data[i] = original == 'B' ? 'C' : 'B';
        CHECK(!context_decode(&right, &fastest, buffer_slice(&text), 7));
        text.data[i] = original;
    }
    buffer_free(&text);
    free_copies(&copy, 1);
}

static bool is_taken_as_context(const struct record *record)
{
    struct buffer bytes = {0};
    struct buffer text = {0};
    codec_put_u8(&bytes, 1);
    codec_put_varint(&bytes, NODE_NONE);
    record_encode(&bytes, record);
    sealed_text_encode(&text, buffer_slice(&bytes), 7);
    bool is_taken = context_decode(&right, &(node_id){NODE_NONE}, buffer_slice(&text), 7);
    buffer_free(&bytes);
    buffer_free(&text);
    return is_taken;
}

TEST(a_context_with_a_right_checksum_is_refused_if_it_holds_a_proposal)
{
    CHECK(is_taken_as_context(&(struct record){.latest = 9}));
    CHECK(!is_taken_as_context(&(struct record){
        .latest = 9, .promised = 9, .accepted = {.ballot = 9, .replies = slice_of_text("OK")}}));
}

TEST(spans_at_either_end_of_the_range_do_not_multiply)
{
    struct span spans[] = {{1, 0, 0}, {2, 0, UINT64_MAX}, {3, UINT64_MAX, UINT64_MAX}};
    struct record record = {.spans = {spans, COUNT_OF(spans), COUNT_OF(spans)}};
    struct record merged = {0};
    record_merge(&merged, &record, &record);
    size_t count = merged.spans.count;
    record_free(&merged);
    CHECK_EQUAL(count, COUNT_OF(spans));
}

/* These bytes are in users' logs, so a change here needs a new format and a migration. */
TEST(the_stored_layout_is_pinned)
{
    struct copy copy = {0};
    uint64_t boot = UINT64_C(2) << RECORD_COUNTER_BITS;
    struct version version = {.id = {9, boot + 4},
                              .dot = {1, boot + 5},
                              .stamp = 0x0102,
                              .expires_ms = 77,
                              .value = slice_of_text("hi")};
    write_over(&copy, NULL, version, boot);
    /* As a SET of format 1. */
    view(&copy);
    left.versions.items[0].plain = true;
    store(&copy, &left);
    const uint8_t expected[] = {
        5,    2,   1, 0, 0,  0, 0, 0, 0, /* marks, latest */
        1,    1,   2, 0, 5,              /* one span */
        0x15, 9,   2, 4, 77, 0, 2,       /* a version, whose dot ends that span */
        'h',  'i',
    };
    CHECK_BYTES(buffer_slice(&copy.bytes), slice_of(expected, sizeof expected));
    free_copies(&copy, 1);

    set(&copy, 0x0401, "old");
    set(&copy, 0x0802, "hi");
    const uint8_t short_layout[] = {
        0xc1, 2,   8, 0, 0, 0, 0, 0, 0, /* marks and flags, latest */
        1,    4,   0, 0, 0,             /* the distance to the replaced stamp */
        'h',  'i',
    };
    CHECK_BYTES(buffer_slice(&copy.bytes), slice_of(short_layout, sizeof short_layout));
    free_copies(&copy, 1);
}
