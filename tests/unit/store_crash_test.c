/* The store under kills, power cuts and failing disks. */
#include "base/log/format.h"
#include "tests/support/store_rig.h"
#include "tests/support/test.h"

#include <errno.h>

enum {
    NODE = STORE_RIG_NODE,
    KEYS_MAX = 600,
    PADDING_BYTES = 32 << 10,
};

struct change {
    uint64_t number;
    unsigned key;
    uint32_t version;
};

struct model {
    struct store_rig *rig;
    struct random random;
    unsigned key_count;
    size_t value_bytes_max;
    uint32_t last_version;
    uint32_t recovered[KEYS_MAX];
    struct change changes[4096]; /* since then */
    size_t change_count;
};

static enum store_space space_of(unsigned key)
{
    return key % 5 == 0 ? STORE_HINTS : STORE_KEYS;
}

static void make_change(struct model *model)
{
    unsigned key = (unsigned)random_below(&model->random, model->key_count);
    uint32_t version = random_chance(&model->random, 1, 8) ? 0 : ++model->last_version;
    store_rig_put(model->rig, space_of(key), key, version,
                  8 + random_below(&model->random, model->value_bytes_max));
    model->changes[model->change_count++] =
        (struct change){store_latest(model->rig->store), key, version};
}

static void work(struct model *model)
{
    struct sim_world *world = model->rig->world;
    for (uint64_t turns = random_below(&model->random, 80); turns > 0; turns--) {
        for (uint64_t count = random_below(&model->random, 40); count > 0; count--) {
            make_change(model);
        }
        if (random_chance(&model->random, 1, 30)) {
            uint64_t room = random_below(&model->random, 4000);
            sim_disk_set_capacity(world, NODE, sim_disk_used_bytes(world, NODE) + room);
        } else if (random_chance(&model->random, 1, 4)) {
            sim_disk_set_capacity(world, NODE, SIM_DISK_UNLIMITED);
        }
        sim_wake(world, NODE);
        sim_run_for(world, random_between(&model->random, 0, 800 * MICROSECOND));
    }
}

/* Every key must hold its last durable version or a later one. Unless the store says that it may
 * have lost data, the whole must also be the result of some first part of the changes. */
static void check_recovery(struct model *model, uint64_t durable, bool lost)
{
    uint32_t found[KEYS_MAX] = {0};
    bool explained[KEYS_MAX];
    size_t next = 0;
    for (; next < model->change_count && model->changes[next].number <= durable; next++) {
        model->recovered[model->changes[next].key] = model->changes[next].version;
    }
    for (unsigned key = 0; key < model->key_count; key++) {
        found[key] = store_rig_get(model->rig, space_of(key), key);
        explained[key] = found[key] == model->recovered[key];
    }
    bool is_prefix = memcmp(found, model->recovered, sizeof found) == 0;
    for (; next < model->change_count; next++) {
        struct change change = model->changes[next];
        model->recovered[change.key] = change.version;
        explained[change.key] |= found[change.key] == change.version;
        is_prefix |= memcmp(found, model->recovered, sizeof found) == 0;
    }
    CHECK(memchr(explained, false, model->key_count) == NULL);
    CHECK(is_prefix || lost);
    memcpy(model->recovered, found, sizeof found);
    model->change_count = 0;
}

struct coverage {
    unsigned in_compaction;
    unsigned on_full_disk;
    unsigned with_damage;
};

static bool has_progressed(void *context)
{
    return ((struct store_rig *)context)->told_durable > 0;
}

static void crash_repeatedly(uint64_t seed, bool sync, bool power_cuts, struct coverage *coverage)
{
    test_note("seed %d", (int)seed);
    static struct model model;
    model = (struct model){.rig = store_rig_create(seed, sync, 2000), .random = {seed}};
    model.key_count = seed % 4 == 0 ? KEYS_MAX : 20;
    model.value_bytes_max = seed % 2 == 0 ? 1500 : 60;
    struct store_rig *rig = model.rig;
    CHECK(store_rig_restart(rig));
    store_rig_settle(rig);
    for (int round = 0; round < 12; round++) {
        work(&model);
        uint64_t durable = rig->told_durable;
        coverage->in_compaction += store_is_compacting(rig->store);
        coverage->on_full_disk += store_failure(rig->store) != 0;
        if (power_cuts && random_chance(&model.random, 3, 4)) {
            sim_power_cut(rig->world, NODE);
        }
        sim_disk_set_capacity(rig->world, NODE, SIM_DISK_UNLIMITED);
        CHECK(store_rig_restart(rig));
        bool lost = store_may_have_lost_data(rig->store);
        CHECK_EQUAL(lost, rig->warning_count > 0);
        /* Power cuts in the midst of recovering, too. */
        while (power_cuts && random_chance(&model.random, 1, 3)) {
            sim_run_for(rig->world, random_between(&model.random, 0, 3 * MILLISECOND));
            sim_power_cut(rig->world, NODE);
            CHECK(store_rig_restart(rig));
            lost |= store_may_have_lost_data(rig->store);
        }
        coverage->with_damage += lost;
        check_recovery(&model, durable, lost);
        CHECK(sim_run_until(rig->world, SECOND, has_progressed, rig));
    }
}

TEST(power_cuts_lose_nothing_durable)
{
    struct coverage coverage = {0};
    for (uint64_t seed = 1; seed <= 120; seed++) {
        crash_repeatedly(seed, true, true, &coverage);
    }
    CHECK(coverage.in_compaction > 100 && coverage.on_full_disk > 20 && coverage.with_damage > 20);
}

TEST(kills_lose_nothing_durable_and_leave_no_damage)
{
    struct coverage coverage = {0};
    for (uint64_t seed = 1; seed <= 40; seed++) {
        crash_repeatedly(seed, seed % 3 == 0, false, &coverage);
    }
    CHECK(coverage.in_compaction > 30 && coverage.on_full_disk > 5);
    CHECK_EQUAL(coverage.with_damage, 0);
}

TEST(without_sync_a_power_cut_never_leaves_a_note_that_lies)
{
    unsigned notes_found = 0;
    for (uint64_t seed = 1; seed <= 400; seed++) {
        test_note("seed %d", (int)seed);
        struct store_rig *rig = store_rig_create(seed, false, 500);
        CHECK(store_rig_restart(rig));
        for (uint32_t version = 1; version <= seed % 97; version++) {
            store_rig_put(rig, STORE_KEYS, version % 8, version, 100);
            store_rig_put(rig, STORE_NOTES, 0, version, 8);
            sim_wake(rig->world, NODE);
            sim_run_for(rig->world, 200 * MICROSECOND);
        }
        sim_power_cut(rig->world, NODE);
        CHECK(store_rig_restart(rig));
        uint32_t vouched = store_rig_get(rig, STORE_NOTES, 0);
        notes_found += vouched > 0;
        for (uint32_t version = 1; version <= vouched; version++) {
            CHECK(store_rig_get(rig, STORE_KEYS, version % 8) >= version);
        }
    }
    CHECK(notes_found > 100);
}

TEST(no_change_outlives_one_that_is_before_a_barrier)
{
    unsigned cut_between = 0;
    for (uint64_t seed = 1; seed <= 400; seed++) {
        test_note("seed %d", (int)seed);
        struct store_rig *rig = store_rig_create(seed, true, 500);
        CHECK(store_rig_restart(rig));
        store_rig_settle(rig);
        for (uint32_t version = 1; version <= 6; version++) {
            store_rig_put(rig, STORE_HINTS, 0, version, 8);
            store_add_barrier(rig->store);
            if (version % 3 != 1) {
                store_rig_put(rig, STORE_KEYS, 0, version, 700);
                store_rig_put(rig, STORE_KEYS, 1, version, 8);
            }
        }
        sim_wake(rig->world, NODE);
        sim_run_for(rig->world, (int64_t)seed * 10 * MICROSECOND);
        bool was_durable = store_durable(rig->store) == store_latest(rig->store);
        sim_power_cut(rig->world, NODE);
        CHECK(store_rig_restart(rig));
        uint32_t hint = store_rig_get(rig, STORE_HINTS, 0);
        uint32_t key = store_rig_get(rig, STORE_KEYS, 1);
        CHECK(key <= hint);
        CHECK(!was_durable || key == 6);
        cut_between += key > 0 && key < 6;
    }
    CHECK(cut_between > 50);
}

TEST(a_compaction_ends_while_barriers_keep_coming)
{
    struct store_rig *rig = store_rig_create(1, true, 500);
    CHECK(store_rig_restart(rig));
    uint64_t most_bytes = 0;
    for (uint32_t version = 1; version <= 1000; version++) {
        store_rig_put(rig, STORE_KEYS, 0, version, 1000);
        store_rig_put(rig, STORE_NOTES, 0, version, 8);
        store_add_barrier(rig->store);
        sim_wake(rig->world, NODE);
        while (store_latest(rig->store) - store_durable(rig->store) > 10) {
            sim_run_for(rig->world, 10 * MICROSECOND);
        }
        most_bytes = MAX(most_bytes, store_log_bytes(rig->store));
    }
    CHECK(most_bytes < 100000);
}

TEST(a_change_is_durable_only_after_its_sync)
{
    struct store_rig *rig = store_rig_create(1, true, 0);
    CHECK(store_rig_restart(rig));
    CHECK(store_may_have_lost_data(rig->store));
    store_rig_settle(rig);
    CHECK(store_rig_restart(rig));
    CHECK(!store_may_have_lost_data(rig->store));
    CHECK(store_durable(rig->store) < store_latest(rig->store));
    store_rig_settle(rig);

    sim_disk_set_slowness(rig->world, NODE, SECOND);
    uint64_t before = store_latest(rig->store);
    for (unsigned key = 0; key < 100; key++) {
        store_rig_put(rig, STORE_KEYS, key, 1, 20);
        sim_wake(rig->world, NODE);
    }
    sim_run_for(rig->world, SECOND);
    CHECK_EQUAL(store_durable(rig->store), before);
    sim_run_for(rig->world, SECOND / 2);
    CHECK_EQUAL(rig->told_durable, before + 1);
    sim_run_for(rig->world, SECOND);
    CHECK_EQUAL(rig->told_durable, before + 100);
}

static bool is_all_durable(void *context)
{
    const struct store_rig *rig = context;
    return rig->told_durable == store_latest(rig->store);
}

static void put_and_sync(struct store_rig *rig, unsigned key_count)
{
    for (unsigned key = 0; key < key_count; key++) {
        store_rig_put(rig, STORE_KEYS, key, 1, 20);
    }
    sim_wake(rig->world, NODE);
    CHECK(sim_run_until(rig->world, SECOND, is_all_durable, rig));
}

static bool is_written(struct store_rig *rig)
{
    uint64_t before = store_log_bytes(rig->store);
    store_rig_put(rig, STORE_KEYS, 0, 2, 20);
    struct slice log;
    sim_wake(rig->world, NODE);
    return sim_disk_read(rig->world, NODE, "log-a", &log) && log.data[before + 4] != 0;
}

/* Its syncs then take that much longer than they did at first, as when nodes share a disk. */
static struct store_rig *start_slowed(int64_t extra_ns)
{
    struct store_rig *rig = store_rig_create(1, true, 0);
    CHECK(store_rig_restart(rig));
    store_rig_settle(rig);
    sim_disk_set_slowness(rig->world, NODE, extra_ns);
    return rig;
}

TEST(only_a_busy_store_rests_between_syncs)
{
    struct store_rig *rig = start_slowed(10 * MILLISECOND);
    put_and_sync(rig, 1);
    CHECK(is_written(rig));
    store_rig_settle(rig);

    put_and_sync(rig, 5);
    CHECK(!is_written(rig));
    CHECK(sim_run_until(rig->world, 13 * MILLISECOND, is_all_durable, rig));
}

TEST(a_busy_store_keeps_in_step_through_a_pause_but_not_through_a_lull)
{
    struct store_rig *rig = start_slowed(5 * MILLISECOND);
    put_and_sync(rig, 5);
    sim_run_for(rig->world, 3 * MILLISECOND);
    CHECK(!is_written(rig));
    store_rig_settle(rig);
    sim_run_for(rig->world, 10 * MILLISECOND);
    CHECK(is_written(rig));
}

TEST(a_synced_log_grows_in_steps_and_needs_no_room_for_them)
{
    struct store_rig *rig = store_rig_create(1, true, 0);
    sim_disk_set_capacity(rig->world, NODE, 1000);
    CHECK(store_rig_restart(rig));
    put_and_sync(rig, 2);
    CHECK_EQUAL(rig->told_failure, 0);

    sim_disk_set_capacity(rig->world, NODE, SIM_DISK_UNLIMITED);
    CHECK(store_rig_restart(rig));
    for (int i = 0; i < 1000; i++) {
        put_and_sync(rig, 1);
        CHECK_EQUAL(sim_disk_used_bytes(rig->world, NODE),
                    roundup(store_log_bytes(rig->store), PADDING_BYTES) + LOG_EXTENT_BYTES);
    }
    uint64_t log_bytes = store_log_bytes(rig->store);
    CHECK(log_bytes > PADDING_BYTES);
    CHECK(store_rig_restart(rig));
    CHECK_EQUAL(rig->warning_count, 0);
    CHECK_EQUAL(store_log_bytes(rig->store), log_bytes);
}

TEST(a_large_synced_log_grows_in_long_steps_as_far_as_there_is_room)
{
    enum {
        STEP_BYTES = 256 << 10,
        ROOM_BYTES = 2 * STEP_BYTES + 100000,
    };
    struct store_rig *rig = store_rig_create(1, true, 0);
    sim_disk_set_capacity(rig->world, NODE, ROOM_BYTES);
    sim_disk_allow_overwrites(rig->world, NODE, true);
    CHECK(store_rig_restart(rig));
    while (store_log_bytes(rig->store) <= STEP_BYTES) {
        put_and_sync(rig, 100);
    }
    CHECK_EQUAL(sim_disk_used_bytes(rig->world, NODE), 2 * STEP_BYTES + LOG_EXTENT_BYTES);
    while (store_log_bytes(rig->store) < ROOM_BYTES - 10000) {
        put_and_sync(rig, 100);
    }
    CHECK_EQUAL(sim_disk_used_bytes(rig->world, NODE), ROOM_BYTES);
    CHECK_EQUAL(rig->told_failure, 0);
    uint64_t log_bytes = store_log_bytes(rig->store);
    CHECK(store_rig_restart(rig));
    CHECK_EQUAL(rig->warning_count, 0);
    CHECK_EQUAL(store_log_bytes(rig->store), log_bytes);
}

TEST(a_full_disk_warns_once_and_recovers)
{
    for (int variant = 0; variant < 4; variant++) {
        test_note("variant %d", variant);
        struct store_rig *rig = store_rig_create(1, variant % 2 == 0, 0);
        sim_disk_set_capacity(rig->world, NODE, variant < 2 ? 10 : 1000);
        CHECK(store_rig_restart(rig));
        for (unsigned key = 0; key < 5; key++) {
            store_rig_put(rig, STORE_KEYS, key, 1, 2000);
            sim_wake(rig->world, NODE);
            sim_run_for(rig->world, SECOND);
        }
        CHECK_EQUAL(rig->told_failure, ENOSPC);
        CHECK(store_durable(rig->store) <= 1);
        CHECK_EQUAL(rig->warning_count, 1);
        CHECK_CONTAINS(rig->warning.text, "log-a: No space left on device");

        sim_disk_set_capacity(rig->world, NODE, SIM_DISK_UNLIMITED);
        sim_run_for(rig->world, SECOND);
        CHECK_EQUAL(rig->told_failure, 0);
        CHECK_EQUAL(rig->told_durable, store_latest(rig->store));
        CHECK(store_rig_restart(rig));
        CHECK_EQUAL(rig->warning_count, 0);
        for (unsigned key = 0; key < 5; key++) {
            CHECK_EQUAL(store_rig_get(rig, STORE_KEYS, key), 1);
        }
    }
}

TEST(a_failed_sync_ends_the_node)
{
    struct store_rig *rig = store_rig_create(1, true, 0);
    CHECK(store_rig_restart(rig));
    store_rig_settle(rig);
    uint64_t durable = rig->told_durable;
    sim_disk_set_sync_error(rig->world, NODE, EIO);
    store_rig_put(rig, STORE_KEYS, 1, 1, 20);
    sim_wake(rig->world, NODE);
    sim_run_for(rig->world, SECOND);
    CHECK_EQUAL(sim_state(rig->world, NODE), SIM_DEAD);
    CHECK_CONTAINS(sim_failure(rig->world, NODE), "cannot sync log-a: Input/output error");
    CHECK_EQUAL(rig->told_durable, durable);
}

TEST(endless_overwrites_use_bounded_disk)
{
    enum {
        KEYS = 5000,
        LIVE_BYTES = KEYS * 240,
        BATCH = 700,
    };
    for (int sync = 0; sync < 2; sync++) {
        struct store_rig *rig = store_rig_create(1, sync, 1000);
        struct random random = {1};
        CHECK(store_rig_restart(rig));
        for (uint32_t version = 1; version <= 20 * KEYS; version++) {
            store_rig_put(rig, STORE_KEYS, (unsigned)random_below(&random, KEYS), version, 200);
            if (version % BATCH == 0) {
                sim_wake(rig->world, NODE);
                sim_run_for(rig->world, MILLISECOND);
                CHECK(sim_disk_used_bytes(rig->world, NODE) < (uint64_t)4 * LIVE_BYTES);
            }
        }
        for (unsigned key = 0; key < KEYS; key++) {
            store_rig_put(rig, STORE_KEYS, key, 0, 0);
        }
        store_rig_settle(rig);
        CHECK(store_log_bytes(rig->store) < 2000);
        CHECK_EQUAL(sim_disk_used_bytes(rig->world, NODE), PADDING_BYTES + LOG_EXTENT_BYTES);
    }
}

TEST(a_compaction_resumes_where_each_crash_left_it)
{
    struct store_rig *rig = store_rig_create(1, false, 1);
    CHECK(store_rig_restart(rig));
    for (unsigned i = 0; i < 3000; i++) {
        store_rig_put(rig, STORE_KEYS, i % 1000, 1 + i / 1000, 1000);
    }
    sim_wake(rig->world, NODE);
    unsigned crashes = 0;
    for (; store_is_compacting(rig->store) && crashes < 100; crashes++) {
        CHECK(store_rig_restart(rig));
        sim_run_for(rig->world, 2500 * MICROSECOND);
    }
    CHECK(crashes > 2 && crashes < 100);
    CHECK(store_log_bytes(rig->store) < 1050000);
    CHECK(store_rig_restart(rig));
    for (unsigned key = 0; key < 1000; key++) {
        CHECK_EQUAL(store_rig_get(rig, STORE_KEYS, key), 3);
    }
}
