/* Recovery from log files that were cut, corrupted, or written by something else. */
#include "base/log/format.h"
#include "tests/support/store_rig.h"
#include "tests/support/test.h"

#include <stdio.h>

enum {
    NODE = STORE_RIG_NODE,
    KEYS = 4,
    STEPS = 10,
};

/* Version 0 is a removal. */
static const struct {
    unsigned key;
    uint32_t version;
} script[STEPS] = {{0, 1}, {1, 2}, {2, 3}, {0, 4}, {3, 5}, {1, 0}, {2, 6}, {2, 7}, {1, 8}, {3, 0}};

struct sample {
    struct buffer log;
    uint64_t ends[STEPS + 1]; /* of a note, and then of each step's entry */
};

static void free_sample(void *context)
{
    buffer_free(&((struct sample *)context)->log);
}

static struct store_rig *start_empty(uint64_t slack_bytes)
{
    struct store_rig *rig = store_rig_create(1, true, slack_bytes);
    CHECK(store_rig_restart(rig));
    return rig;
}

/* Returns where its entry ends. */
static uint64_t put_durably(struct store_rig *rig, enum store_space space, unsigned key,
                            uint32_t version, size_t size)
{
    store_rig_put(rig, space, key, version, size);
    store_rig_settle(rig);
    return store_log_bytes(rig->store);
}

static struct slice contents_of(struct store_rig *rig, const char *name)
{
    struct slice contents;
    CHECK(sim_disk_read(rig->world, NODE, name, &contents));
    return contents;
}

static const struct sample *make_sample(void)
{
    static struct sample sample;
    test_defer(free_sample, &sample);
    struct store_rig *rig = start_empty(0);
    sample.ends[0] = put_durably(rig, STORE_NOTES, 0, 1, 8);
    for (size_t i = 0; i < STEPS; i++) {
        sample.ends[i + 1] = put_durably(rig, STORE_KEYS, script[i].key, script[i].version, 9 + i);
    }
    buffer_append(&sample.log, slice_prefix(contents_of(rig, "log-a"), sample.ends[STEPS]));
    return &sample;
}

static struct store_rig *rig_with_log(struct slice log)
{
    struct store_rig *rig = store_rig_create(1, true, 0);
    sim_disk_write(rig->world, NODE, "log-a", log);
    return rig;
}

/* The step whose entry holds `damage` must have the effect of a removal. */
static void check_script(struct store_rig *rig, const struct sample *sample, uint64_t size,
                         uint64_t damage)
{
    uint32_t expected[KEYS] = {0};
    for (size_t i = 0; i < STEPS && sample->ends[i + 1] <= size; i++) {
        bool damaged = sample->ends[i] <= damage && damage < sample->ends[i + 1];
        expected[script[i].key] = damaged ? 0 : script[i].version;
    }
    for (unsigned key = 0; key < KEYS; key++) {
        CHECK_EQUAL(store_rig_get(rig, STORE_KEYS, key), expected[key]);
    }
}

static void check_goes_on_cleanly(struct store_rig *rig)
{
    put_durably(rig, STORE_HINTS, 9, 99, 8);
    sim_power_cut(rig->world, NODE);
    CHECK(store_rig_restart(rig));
    store_rig_settle(rig);
    CHECK(store_rig_restart(rig));
    CHECK_EQUAL(rig->warning_count, 0);
    CHECK(!store_may_have_lost_data(rig->store));
    CHECK_EQUAL(store_rig_get(rig, STORE_HINTS, 9), 99);
}

TEST(a_tail_torn_at_any_offset_is_dropped_quietly)
{
    const struct sample *sample = make_sample();
    for (size_t i = 0; i <= 2 * sample->log.size; i++) {
        size_t size = i / 2;
        test_note("%zu bytes%s", size, i % 2 == 1 ? ", then zeros" : "");
        struct store_rig *rig = rig_with_log(slice_prefix(buffer_slice(&sample->log), size));
        sim_disk_truncate(rig->world, NODE, "log-a", size + i % 2 * 700);
        CHECK(store_rig_restart(rig));
        CHECK_EQUAL(rig->warning_count, 0);
        CHECK_EQUAL(store_may_have_lost_data(rig->store), size < LOG_ENTRIES_OFFSET);
        CHECK_EQUAL(store_rig_get(rig, STORE_NOTES, 0), size >= sample->ends[0]);
        check_script(rig, sample, size, UINT64_MAX);
        check_goes_on_cleanly(rig);
        check_script(rig, sample, size, UINT64_MAX);
    }
}

static uint64_t start_of_damaged_part(const struct sample *sample, uint64_t offset)
{
    uint64_t start = MIN(offset - offset % LOG_HEADER_BYTES, LOG_ENTRIES_OFFSET);
    for (size_t i = 0; i < STEPS && sample->ends[i] <= offset; i++) {
        start = sample->ends[i];
    }
    return start;
}

TEST(any_flipped_bit_is_reported_and_never_served)
{
    const struct sample *sample = make_sample();
    for (size_t bit = 0; bit < 8 * sample->log.size; bit++) {
        size_t offset = bit / 8;
        test_note("offset %zu, bit %zu", offset, bit % 8);
        struct store_rig *rig = rig_with_log(buffer_slice(&sample->log));
        size_t padding = (offset + bit) % 2 * 700;
        sim_disk_truncate(rig->world, NODE, "log-a", sample->log.size + padding);
        sim_disk_corrupt(rig->world, NODE, "log-a", offset, (uint8_t)(1 << bit % 8));
        bool in_version = offset >= LOG_MAGIC_BYTES && offset < LOG_MAGIC_BYTES + 4;
        CHECK_EQUAL(store_rig_restart(rig), !in_version);
        if (in_version) {
            continue;
        }
        char place[64];
        snprintf(place, sizeof place, "log-a is damaged at offset %d",
                 (int)start_of_damaged_part(sample, offset));
        CHECK_EQUAL(rig->warning_count, 1);
        CHECK_CONTAINS(rig->warning.text, place);
        CHECK(store_may_have_lost_data(rig->store));
        CHECK_EQUAL(store_rig_get(rig, STORE_NOTES, 0), 0);
        check_script(rig, sample, UINT64_MAX, offset);
        check_goes_on_cleanly(rig);
        check_script(rig, sample, UINT64_MAX, offset);
        CHECK_EQUAL(store_rig_get(rig, STORE_NOTES, 0), 0);
    }
}

TEST(padding_is_not_counted_as_damage)
{
    struct store_rig *rig = start_empty(0);
    uint64_t end = put_durably(rig, STORE_KEYS, 0, 1, 8);
    CHECK(contents_of(rig, "log-a").size > end);
    sim_disk_corrupt(rig->world, NODE, "log-a", end - 3, 1);
    CHECK(store_rig_restart(rig));
    char count[32];
    snprintf(count, sizeof count, ": %d bytes in all", (int)(end - LOG_ENTRIES_OFFSET));
    CHECK_CONTAINS(rig->warning.text, count);
}

TEST(a_second_crash_cannot_hide_damage)
{
    const struct sample *sample = make_sample();
    for (uint64_t seed = 0; seed < 500; seed++) {
        test_note("seed %d", (int)seed);
        struct store_rig *rig = store_rig_create(seed, seed % 2 == 0, 0);
        sim_disk_write(rig->world, NODE, "log-a", buffer_slice(&sample->log));
        sim_disk_corrupt(rig->world, NODE, "log-a", sample->ends[4] - 3, 1);
        for (int crash = 0; crash < 4; crash++) {
            CHECK(store_rig_restart(rig));
            CHECK_EQUAL(store_rig_get(rig, STORE_NOTES, 0), 0);
            check_script(rig, sample, UINT64_MAX, sample->ends[4] - 3);
            sim_run_for(rig->world, (int64_t)seed * 10 * MICROSECOND);
            sim_power_cut(rig->world, NODE);
        }
    }
}

static void check_refused(struct slice second_file, const char *reason)
{
    static const char torn[] = LOG_MAGIC;
    struct store_rig *rig = rig_with_log(slice_of_text(torn));
    sim_disk_write(rig->world, NODE, "log-b", second_file);
    CHECK(!store_rig_restart(rig));
    CHECK_CONTAINS(sim_failure(rig->world, NODE), reason);
    CHECK_BYTES(contents_of(rig, "log-a"), slice_of_text(torn));
    CHECK_BYTES(contents_of(rig, "log-b"), second_file);
}

TEST(an_unknown_format_is_refused_untouched)
{
    const struct sample *sample = make_sample();
    sample->log.data[LOG_MAGIC_BYTES] = 2;
    check_refused(buffer_slice(&sample->log), "log-b has format version 2");
    check_refused(slice_prefix(buffer_slice(&sample->log), 12), "log-b has format version 2");
    check_refused(slice_of_text("a shopping list\n"), "log-b is not a Ringside log");
}

static void blank(struct store_rig *rig, const char *name, uint64_t from, uint64_t to)
{
    for (uint64_t offset = from; offset < to; offset++) {
        sim_disk_corrupt(rig->world, NODE, name, offset, contents_of(rig, name).data[offset]);
    }
}

TEST(a_hole_forgets_the_older_value_only_if_its_entry_had_been_synced)
{
    for (int synced = 0; synced < 2; synced++) {
        struct store_rig *rig = start_empty(0);
        put_durably(rig, STORE_KEYS, 0, 1, 8);
        put_durably(rig, STORE_KEYS, 0, 2, 2000);
        if (synced) {
            put_durably(rig, STORE_KEYS, 1, 3, 8);
        }
        blank(rig, "log-a", 512, 1024);
        CHECK(store_rig_restart(rig));
        CHECK(store_may_have_lost_data(rig->store));
        CHECK_EQUAL(store_rig_get(rig, STORE_KEYS, 0), synced ? 0 : 1);
    }
}

TEST(only_durable_damage_whose_key_is_unknown_counts_as_a_rollback)
{
    enum {
        IN_A_VALUE,
        IN_A_HEADER,
        IN_THE_LAST_BATCH,
        IN_AN_UNSYNCED_BATCH,
        PLACE_COUNT
    };
    for (int place = 0; place < PLACE_COUNT; place++) {
        test_note("place %d", place);
        struct store_rig *rig = start_empty(0);
        uint64_t start = put_durably(rig, STORE_KEYS, 0, 1, 8);
        uint8_t room[LOG_EXTENT_BYTES];
        struct slice earlier_end = slice_copy_to(room, contents_of(rig, "log-end"));
        store_rig_put(rig, STORE_KEYS, 0, 2, 100);
        put_durably(rig, STORE_KEYS, 1, 1, 8);
        if (place < IN_THE_LAST_BATCH) {
            put_durably(rig, STORE_KEYS, 2, 1, 8);
        }
        sim_kill(rig->world, NODE, false);
        start += place == IN_A_VALUE ? 64 : 0;
        blank(rig, "log-a", start, start + LOG_ENTRY_HEADER_BYTES);
        if (place == IN_AN_UNSYNCED_BATCH) {
            sim_disk_write(rig->world, NODE, "log-end", earlier_end);
        }
        bool is_rollback = place == IN_A_HEADER || place == IN_THE_LAST_BATCH;
        CHECK(store_rig_restart(rig) && store_may_have_lost_data(rig->store));
        CHECK_EQUAL(store_may_have_rolled_back(rig->store), is_rollback);
        /* No crash while the file is replaced turns other damage into one. */
        for (int64_t run_ns = 0; store_rig_restart(rig) && store_may_have_lost_data(rig->store);
             run_ns += 100 * MICROSECOND) {
            CHECK(is_rollback || !store_may_have_rolled_back(rig->store));
            sim_run_for(rig->world, run_ns);
        }
        CHECK_EQUAL(store_rig_get(rig, STORE_KEYS, 1), 1);
    }
}

TEST(a_file_without_a_header_is_reported_and_replaced)
{
    struct store_rig *rig = rig_with_log(buffer_slice(&make_sample()->log));
    blank(rig, "log-a", 0, 512);
    CHECK(store_rig_restart(rig));
    CHECK_CONTAINS(rig->warning.text, "none of its entries can be read");
    CHECK(store_may_have_lost_data(rig->store));
    check_goes_on_cleanly(rig);
}

TEST(a_value_cannot_forge_an_entry)
{
    struct store_rig *rig = start_empty(0);
    uint64_t put_end = put_durably(rig, STORE_KEYS, 0, 1, 8);
    uint64_t removal_end = put_durably(rig, STORE_KEYS, 0, 0, 0);
    struct slice true_entries = slice_prefix(contents_of(rig, "log-a"), put_end);
    store_put(rig->store, STORE_KEYS, store_rig_key(rig, 1), true_entries);
    put_durably(rig, STORE_KEYS, 2, 2, 8);
    blank(rig, "log-a", removal_end, removal_end + LOG_ENTRY_HEADER_BYTES);
    CHECK(store_rig_restart(rig));
    CHECK_EQUAL(store_summarize(rig->store, STORE_KEYS, STORE_EVERYTHING).entries, 1);
    CHECK_EQUAL(store_rig_get(rig, STORE_KEYS, 2), 2);
}

/* Leaves log-a with keys 0 to 9 and a note, and log-b with only a later version of keys 0 and 1. */
static struct store_rig *stop_in_compaction(void)
{
    struct store_rig *rig = store_rig_create(1, false, 1);
    CHECK(store_rig_restart(rig));
    store_rig_put(rig, STORE_NOTES, 0, 1, 8);
    for (unsigned i = 0; i < 30; i++) {
        store_rig_put(rig, STORE_KEYS, i % 10, 1, 100);
    }
    sim_wake(rig->world, NODE);
    store_rig_put(rig, STORE_KEYS, 0, 2, 100);
    store_rig_put(rig, STORE_KEYS, 1, 2, 100);
    sim_wake(rig->world, NODE);
    sim_kill(rig->world, NODE, false);
    return rig;
}

TEST(damage_to_either_file_of_a_compaction_is_found_and_rewritten)
{
    static const struct {
        const char *warning;
        uint64_t entries;
    } cases[] = {
        {"log-b is damaged at offset 90", 9},     {"log-b is damaged at offset 0", 10},
        {"log-a is damaged at offset 90", 10},    {"log-a is missing from offset 90 on", 2},
        {"log-a is missing from offset 0 on", 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_note("%s", cases[i].warning);
        struct store_rig *rig = stop_in_compaction();
        if (i == 0 || i == 2) {
            sim_disk_corrupt(rig->world, NODE, i == 0 ? "log-b" : "log-a", 130, 1);
        } else if (i == 1) {
            blank(rig, "log-b", 0, LOG_ENTRIES_OFFSET);
        } else if (i == 3) {
            sim_disk_truncate(rig->world, NODE, "log-a", 100);
        } else {
            sim_disk_wipe(rig->world, NODE, "log-a");
        }
        CHECK(store_rig_restart(rig));
        CHECK_CONTAINS(rig->warning.text, cases[i].warning);
        CHECK(store_may_have_lost_data(rig->store));
        check_goes_on_cleanly(rig);
        CHECK_EQUAL(store_summarize(rig->store, STORE_KEYS, STORE_EVERYTHING).entries,
                    cases[i].entries);
        CHECK_EQUAL(store_rig_get(rig, STORE_NOTES, 0), 0);
    }
}

TEST(the_start_of_a_removed_file_brings_back_no_key)
{
    struct store_rig *rig = start_empty(1000);
    uint64_t put_end = put_durably(rig, STORE_KEYS, 0, 1, 8);
    uint8_t start[256];
    CHECK(put_end <= sizeof start);
    struct slice removed = slice_copy_to(start, slice_prefix(contents_of(rig, "log-a"), put_end));
    put_durably(rig, STORE_KEYS, 0, 0, 0);
    put_durably(rig, STORE_KEYS, 1, 2, 2000);
    put_durably(rig, STORE_KEYS, 1, 3, 8);
    struct slice absent;
    CHECK(!sim_disk_read(rig->world, NODE, "log-a", &absent));

    sim_power_cut(rig->world, NODE);
    sim_disk_write(rig->world, NODE, "log-a", removed);
    CHECK(store_rig_restart(rig));
    CHECK_EQUAL(rig->warning_count, 0);
    check_goes_on_cleanly(rig);
    CHECK_EQUAL(store_rig_get(rig, STORE_KEYS, 0), 0);
    CHECK_EQUAL(store_rig_get(rig, STORE_KEYS, 1), 3);
    CHECK(!sim_disk_read(rig->world, NODE, "log-a", &absent));
}
