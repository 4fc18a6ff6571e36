/* Lookups, walks and summaries, against a plain array. */
#include "base/log/format.h"
#include "node/store/index.h"
#include "tests/support/store_rig.h"
#include "tests/support/test.h"

#include <malloc.h>
#include <stdio.h>

enum {
    KEYS = 6000
};

/* Keys are numbered in the store's order. */
struct model_entry {
    uint64_t position;
    uint8_t key[2];
    uint8_t value[3];
    uint64_t digest;
    bool present;
};

struct model {
    struct store *store;
    struct random random;
    struct model_entry entries[KEYS];

    /* The walk in hand. */
    struct store_range range;
    uint8_t marks;
    size_t next;
    size_t visits_left;
};

static struct store_key key_of(const struct model_entry *entry)
{
    return (struct store_key){entry->position, slice_of(entry->key, sizeof entry->key)};
}

/* Positions reach both ends of the ring, and about `run_length` keys share each. */
static struct model *create_model(uint64_t seed, uint64_t run_length)
{
    static struct model model;
    struct store_rig *rig = store_rig_create(seed, false, 0);
    CHECK(store_rig_restart(rig));
    model = (struct model){.store = rig->store, .random = {seed}};
    uint64_t position = 0;
    for (size_t i = 0; i < KEYS; i++) {
        model.entries[i] = (struct model_entry){.position = i + 2 < KEYS ? position : UINT64_MAX,
                                                .key = {(uint8_t)(i >> 8), (uint8_t)i}};
        if (random_chance(&model.random, 1, run_length)) {
            position += 1 + random_below(&model.random, i % 2 == 0 ? 2 : UINT64_MAX / KEYS);
        }
    }
    return &model;
}

static void check_lookup(struct model *model, struct model_entry *entry)
{
    struct store_entry found;
    store_prefetch(model->store, (uint64_t[]){0, entry->position, UINT64_MAX}, 3);
    CHECK_EQUAL(store_get(model->store, STORE_KEYS, key_of(entry), &found), entry->present);
    if (entry->present) {
        CHECK_BYTES(found.value, slice_of(entry->value, sizeof entry->value));
        entry->digest = log_entry_digest(found.key.bytes, found.value);
    }
}

static void change(struct model *model, struct model_entry *entry, bool present)
{
    check_lookup(model, entry);
    entry->present = present;
    if (present) {
        uint64_t bits = random_next(&model->random);
        memcpy(entry->value, &bits, sizeof entry->value);
        entry->value[0] &= random_chance(&model->random, 1, 100) ? 0xff : 0xf9;
        store_put(model->store, STORE_KEYS, key_of(entry),
                  slice_of(entry->value, sizeof entry->value));
    } else {
        store_remove(model->store, STORE_KEYS, key_of(entry));
    }
    check_lookup(model, entry);
}

static const struct model_entry *next_expected(struct model *model)
{
    while (model->next < KEYS) {
        const struct model_entry *entry = &model->entries[model->next++];
        if (entry->present && entry->position >= model->range.first &&
            entry->position <= model->range.last &&
            (model->marks == 0 || (entry->value[0] & model->marks) != 0)) {
            return entry;
        }
    }
    return NULL;
}

static bool check_visit(void *context, const struct store_entry *entry)
{
    struct model *model = context;
    const struct model_entry *expected = next_expected(model);
    CHECK(expected != NULL && model->visits_left > 0);
    CHECK_BYTES(entry->key.bytes, key_of(expected).bytes);
    CHECK(entry->key.position == expected->position && entry->digest == expected->digest);
    return --model->visits_left > 0;
}

static void check_range(struct model *model, struct store_range range)
{
    model->range = range;
    model->marks = 0;
    model->next = 0;
    struct store_summary expected = {0};
    for (const struct model_entry *entry; (entry = next_expected(model)) != NULL;) {
        expected.digest += entry->digest;
        expected.entries++;
        for (size_t mark = 0; mark < STORE_MARK_COUNT; mark++) {
            expected.marked[mark] += entry->value[0] >> mark & 1;
        }
    }
    struct store_summary actual = store_summarize(model->store, STORE_KEYS, range);
    CHECK_BYTES(slice_of(&actual, sizeof actual), slice_of(&expected, sizeof expected));

    model->marks = (uint8_t)random_below(&model->random, 1 << STORE_MARK_COUNT);
    model->next = 0;
    model->visits_left = 1 + random_below(&model->random, KEYS);
    store_walk(model->store, STORE_KEYS, range, model->marks, check_visit, model);
    CHECK(model->visits_left == 0 || next_expected(model) == NULL);
}

static uint64_t near_some_key(struct model *model)
{
    return model->entries[random_below(&model->random, KEYS)].position +
           (uint64_t)random_between(&model->random, -1, 1);
}

TEST(the_index_agrees_with_a_model_as_it_grows_and_shrinks)
{
    static const uint64_t run_lengths[] = {1, 1, 3, 40, 300, UINT64_MAX};
    static const uint64_t put_percents[] = {95, 50, 5, 70};
    for (uint64_t seed = 0; seed < 12; seed++) {
        test_note("seed %d", (int)seed);
        struct model *model = create_model(seed, run_lengths[seed % COUNT_OF(run_lengths)]);
        for (size_t i = 0; i < COUNT_OF(put_percents) * 2 * KEYS; i++) {
            size_t key = seed < 6 ? random_below(&model->random, KEYS) : i % KEYS;
            change(model, &model->entries[key],
                   random_chance(&model->random, put_percents[i / KEYS / 2], 100));
            if (i % 400 == 0) {
                check_range(model, STORE_EVERYTHING);
                uint64_t first = near_some_key(model);
                check_range(model, (struct store_range){first, near_some_key(model)});
                check_range(model, (struct store_range){first, first});
            }
        }
        for (size_t i = 0; i < KEYS; i++) {
            change(model, &model->entries[seed % 2 == 0 ? i : KEYS - 1 - i], false);
        }
        check_range(model, STORE_EVERYTHING);
    }
}

/* Puts the absent keys from `first` on that fit in its gap, and returns how many that was. */
static size_t fill_gap(struct model *model, size_t first)
{
    struct store_entry run[STORE_GAP_ENTRIES_MAX];
    size_t count = 0;
    uint64_t last;
    bool is_gap = store_find_gap(model->store, STORE_KEYS, model->entries[first].position, &last);
    for (; is_gap && count < COUNT_OF(run) && first + count < KEYS; count++) {
        struct model_entry *entry = &model->entries[first + count];
        if (entry->position > last || (count > 0 && entry->position == entry[-1].position)) {
            break;
        }
        CHECK(!entry->present);
        entry->present = true;
        run[count] = (struct store_entry){key_of(entry), slice_of(entry->value, 3), 0};
    }
    if (count > 0) {
        store_fill_gap(model->store, STORE_KEYS, run, count);
    }
    for (size_t i = 0; i < count; i++) {
        check_lookup(model, &model->entries[first + i]);
    }
    return count;
}

TEST(filling_gaps_is_the_same_as_putting_each_key)
{
    struct model *model = create_model(1, 1);
    size_t filled = 0;
    for (size_t i = 0; i < 1000; i++) {
        filled += fill_gap(model, random_below(&model->random, KEYS));
        change(model, &model->entries[random_below(&model->random, KEYS)], i % 2 == 0);
        uint64_t first = near_some_key(model);
        check_range(model, (struct store_range){first, near_some_key(model)});
    }
    CHECK(filled > KEYS * 3 / 4);
    store_verify(model->store);
}

static uint64_t digest_after(const unsigned *keys, size_t count, uint32_t version)
{
    struct store_rig *rig = store_rig_create(keys[0], true, 0);
    CHECK(store_rig_restart(rig));
    for (size_t i = 0; i < count; i++) {
        store_rig_put(rig, STORE_KEYS, keys[i], version, 30);
    }
    store_rig_settle(rig);
    CHECK(store_rig_restart(rig));
    return store_summarize(rig->store, STORE_KEYS, STORE_EVERYTHING).digest;
}

TEST(a_summary_depends_on_the_contents_and_not_on_their_history)
{
    uint64_t digest = digest_after((unsigned[]){1, 2, 3}, 3, 1);
    CHECK(digest == digest_after((unsigned[]){3, 2, 1, 2}, 4, 1));
    CHECK(digest != digest_after((unsigned[]){1, 2, 4}, 3, 1));
    CHECK(digest != digest_after((unsigned[]){1, 2, 3}, 3, 2));
}

TEST(arguments_may_be_empty_keys_huge_values_or_the_stores_own_bytes)
{
    struct store_rig *rig = store_rig_create(1, true, 0);
    CHECK(store_rig_restart(rig));
    struct store_entry entry;
    store_rig_put(rig, STORE_KEYS, 1, 7, 16 << 20);
    CHECK(store_get(rig->store, STORE_KEYS, store_rig_key(rig, 1), &entry));
    store_put(rig->store, STORE_KEYS, entry.key, entry.value);
    CHECK(store_get(rig->store, STORE_KEYS, store_rig_key(rig, 1), &entry));
    store_put(rig->store, STORE_HINTS, entry.key, entry.value);
    store_remove(rig->store, STORE_KEYS, entry.key);
    store_put(rig->store, STORE_NOTES, (struct store_key){0}, slice_of_text("note"));
    store_rig_settle(rig);

    CHECK(store_rig_restart(rig));
    CHECK_EQUAL(store_rig_get(rig, STORE_KEYS, 1), 0);
    CHECK_EQUAL(store_rig_get(rig, STORE_HINTS, 1), 7);
    CHECK(store_get(rig->store, STORE_NOTES, (struct store_key){0}, &entry));
    CHECK_BYTES(entry.value, slice_of_text("note"));
}

TEST(a_value_may_change_to_any_size_and_to_a_part_of_itself)
{
    static const size_t sizes[] = {1, 2, 9, 120, 127, 128, 239, 240, 500, 512, 16383, 32769};
    static uint8_t bytes[40000];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)(i % 251);
    }
    struct store_rig *rig = store_rig_create(1, false, 0);
    CHECK(store_rig_restart(rig));
    for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(sizes); i++) {
        struct store_key key = {7, slice_of(bytes, sizes[i / COUNT_OF(sizes)])};
        struct slice value = slice_of(bytes, sizes[i % COUNT_OF(sizes)] + 1);
        struct store_entry entry;
        store_put(rig->store, STORE_KEYS, key, value);
        CHECK(store_get(rig->store, STORE_KEYS, key, &entry));
        store_put(rig->store, STORE_KEYS, entry.key, slice_after(entry.value, 1));
        CHECK(store_get(rig->store, STORE_KEYS, key, &entry));
        CHECK_BYTES(entry.key.bytes, key.bytes);
        CHECK_BYTES(entry.value, slice_after(value, 1));
    }
}

static struct store_key shaped_key(char text[128], unsigned number)
{
    static const char *const prefixes[] = {
        "",
        "0",
        "user:",
        "-",
        "12345678901234567",
        "999999999999999999",
        "a-prefix-that-leaves-room-for-just-a-few-digits-in-the-stem-:"};
    /* There are more stems than ids, and neighbours share theirs. */
    unsigned shape = number / 4 % 300;
    if (shape < COUNT_OF(prefixes)) {
        snprintf(text, 128, "%s%u", prefixes[shape], number);
    } else {
        snprintf(text, 128, "s%u:%0*u", shape, (int)(shape % 25), number);
    }
    return (struct store_key){number / 8, slice_of_text(text)};
}

static bool check_shaped(void *context, const struct store_entry *entry)
{
    unsigned number;
    char text[128];
    memcpy(&number, entry->value.data, sizeof number);
    CHECK_BYTES(entry->key.bytes, shaped_key(text, number).bytes);
    CHECK(entry->digest == log_entry_digest(entry->key.bytes, entry->value));
    ++*(unsigned *)context;
    return true;
}

TEST(numbered_keys_come_back_as_they_were_given)
{
    struct store_rig *rig = store_rig_create(1, false, 0);
    CHECK(store_rig_restart(rig));
    char text[128];
    for (unsigned first = 0; first < 9000; first += 3000) {
        for (unsigned number = first; number < first + 3000; number++) {
            unsigned value[100] = {number};
            store_put(rig->store, STORE_KEYS, shaped_key(text, number),
                      slice_of(value, sizeof number + number % 300));
        }
        unsigned count = 0;
        store_walk(rig->store, STORE_KEYS, STORE_EVERYTHING, 0, check_shaped, &count);
        CHECK_EQUAL(count, 3000);
        for (unsigned number = first; number < first + 3000; number++) {
            store_remove(rig->store, STORE_KEYS, shaped_key(text, number));
        }
    }
    CHECK_EQUAL(store_summarize(rig->store, STORE_KEYS, STORE_EVERYTHING).entries, 0);
}

static size_t heap_bytes(void)
{
    return mallinfo2().uordblks + mallinfo2().hblkhd;
}

TEST(a_numbered_key_costs_little_more_than_its_value_and_an_overwrite_nothing)
{
    enum {
        COUNT = 200000,
        VALUE_BYTES = 120
    };
    static const uint8_t value[VALUE_BYTES];
    struct index index = {0};
    size_t before = heap_bytes();
    for (int round = 0; round < 2; round++) {
        struct random random = {1};
        for (unsigned number = 0; number < COUNT; number++) {
            char text[32];
            snprintf(text, sizeof text, "key:%012u", number);
            struct store_entry entry = {
                {random_next(&random), slice_of_text(text)}, slice_of(value, sizeof value), 0};
            struct store_entry old;
            bool was_there = index_find(&index, entry.key, &old);
            index_replace(&index, &entry, false);
            if (was_there && number % 1000 == 0) {
                CHECK(index_find(&index, entry.key, &entry) && entry.value.data == old.value.data);
            }
        }
    }
    size_t used = heap_bytes() - before;
    index_free(&index);
    CHECK(used < (size_t)COUNT * (VALUE_BYTES + 30) + CELL_CACHE_BYTES_MAX);
}
