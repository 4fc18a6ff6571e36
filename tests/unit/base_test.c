#include "base/duration.h"
#include "base/node_set.h"
#include "base/random.h"
#include "base/slab.h"
#include "base/table.h"
#include "base/timer.h"
#include "tests/support/test.h"

#include <malloc.h>

/* Or `a - MIN(a, clock())` could be negative. */
TEST(min_and_max_evaluate_each_operand_once)
{
    int reading = 5;
    CHECK_EQUAL(MIN(reading++, 5 + 1), 5);
    CHECK_EQUAL(MAX(0, MIN(9, reading++)), 6);
    CHECK_EQUAL(reading, 7);
}

TEST(varints_round_trip_and_a_cut_one_fails)
{
    for (unsigned bits = 0; bits < 64; bits++) {
        struct buffer out = {0};
        codec_put_varint(&out, UINT64_MAX >> bits);
        struct reader whole = codec_reader(buffer_slice(&out));
        CHECK(codec_get_varint(&whole) == UINT64_MAX >> bits && codec_finished(&whole));
        struct reader cut = codec_reader(slice_of(out.data, out.size - 1));
        CHECK(codec_get_varint(&cut) == 0 && cut.failed);
        buffer_free(&out);
    }
}

TEST(a_length_past_the_input_fails_every_later_read)
{
    struct reader in = codec_reader(slice_of_text("\x09short"));
    CHECK_EQUAL(codec_get_bytes(&in).size, 0);
    CHECK_EQUAL(codec_get_u8(&in), 0);
    CHECK(in.failed);
}

TEST(control_bytes_become_printable)
{
    struct buffer out = {0};
    buffer_append_printable(&out, slice_of("a\n\x1b[2J\\\0", 8));
    CHECK_TEXT(buffer_text(&out), "a\\n\\x1b[2J\\\\\\x00");
    buffer_free(&out);
}

TEST(durations_need_a_unit)
{
    int64_t duration_ns = 0;
    CHECK(duration_parse("1.5s", &duration_ns));
    CHECK_EQUAL(duration_ns, 1500 * MILLISECOND);
    CHECK(duration_parse("10M", &duration_ns));
    CHECK_TEXT(duration_format(-duration_ns).text, "-10m");
    const char *refused[] = {"",     "5",    "s",   "-1s", "1e3s",
                             "0x1s", "infs", " 1s", "1d",  "999999999h"};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        test_note("\"%s\"", refused[i]);
        CHECK(!duration_parse(refused[i], &duration_ns));
    }
}

TEST(node_sets_cross_word_boundaries)
{
    struct node_set set = node_set_range(62, 66);
    node_set_add(&set, 1);
    node_set_add(&set, NODE_ID_MAX);
    struct buffer out = {0};
    node_set_format(&out, &set);
    CHECK_TEXT(buffer_text(&out), "1,62-66,1023");
    buffer_clear(&out);
    node_set_encode(&out, &set);
    struct reader in = codec_reader(buffer_slice(&out));
    struct node_set decoded = node_set_decode(&in);
    CHECK(codec_finished(&in) && node_set_equal(&set, &decoded));
    CHECK_EQUAL(node_set_count(&decoded), 7);
    buffer_free(&out);
}

struct alarm {
    struct timer timer;
    int64_t deadline_ns;
    int64_t *last_fired_ns;
};

static void ring_alarm(void *context)
{
    struct alarm *alarm = context;
    CHECK(alarm->deadline_ns >= *alarm->last_fired_ns);
    *alarm->last_fired_ns = alarm->deadline_ns;
    alarm->deadline_ns = NEVER;
}

TEST(an_array_keeps_its_order_through_insertions_and_removals)
{
    ARRAY(int) numbers = {0};
    ARRAY_DROP(&numbers, numbers.count);
    for (int i = 0; i < 10; i++) {
        int number = i * 7 % 10;
        size_t place = SORTED_COUNT(&numbers, *item < number);
        ARRAY_INSERT(&numbers, place, number);
    }
    ARRAY_DROP(&numbers, 3);
    ARRAY_KEEP_IF(number, &numbers, *number % 2 == 1);
    CHECK_EQUAL(numbers.count, 4);
    CHECK(memcmp(numbers.items, (int[]){3, 5, 7, 9}, 4 * sizeof(int)) == 0);
    ARRAY_FREE(&numbers);
}

TEST(timers_fire_in_order_after_moves_and_stops)
{
    struct random random = random_stream(1, 0);
    struct timer_heap heap = {0};
    struct alarm alarms[100];
    int64_t last_fired_ns = 0;
    for (size_t i = 0; i < COUNT_OF(alarms); i++) {
        alarms[i] = (struct alarm){timer_make(ring_alarm, &alarms[i]), NEVER, &last_fired_ns};
    }
    for (int step = 0; step < 1000; step++) {
        struct alarm *alarm = &alarms[random_below(&random, COUNT_OF(alarms))];
        alarm->deadline_ns = random_chance(&random, 1, 4) ? NEVER : random_between(&random, 1, 50);
        if (alarm->deadline_ns == NEVER) {
            timer_stop(&heap, &alarm->timer);
        } else {
            timer_start(&heap, &alarm->timer, alarm->deadline_ns);
        }
    }
    while (timer_heap_fire_one(&heap, 25)) {
    }
    CHECK(last_fired_ns <= 25);
    for (size_t i = 0; i < COUNT_OF(alarms); i++) {
        CHECK(alarms[i].deadline_ns > 25);
        CHECK_EQUAL(timer_is_running(&alarms[i].timer), alarms[i].deadline_ns != NEVER);
    }
    timer_heap_free(&heap);
}

TEST(a_table_keeps_insertion_order_through_growth)
{
    struct table table = {0};
    struct table_entry entries[100];
    uint32_t keys[100];
    for (uint32_t i = 0; i < 100; i++) {
        keys[i] = i;
        table_add(&table, &entries[i], slice_of(&keys[i], sizeof keys[i]));
    }
    for (size_t i = 0; i < 100; i += 2) {
        table_remove(&table, &entries[i]);
    }
    struct table_entry *next = table.oldest;
    for (uint32_t i = 1; i < 100; i += 2, next = next->newer) {
        CHECK(next == &entries[i]);
        CHECK(table_find(&table, slice_of(&i, sizeof i)) == next);
        CHECK(table_find(&table, slice_of(&keys[i - 1], sizeof i)) == NULL);
    }
    table_free(&table);
}

static size_t bytes_in_use(void)
{
    return mallinfo2().uordblks + mallinfo2().hblkhd;
}

TEST(slabs_give_back_what_is_released)
{
    static void *objects[16000];
    struct slabs slabs = {0};
    size_t used_before = bytes_in_use();
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        objects[i] = slab_allocate(&slabs, 500);
    }
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        slab_release(&slabs, objects[i], 500);
    }
    size_t kept = bytes_in_use() - used_before;
    slabs_free(&slabs);
    CHECK(kept < 3 << 20);
}

TEST(objects_from_slabs_never_overlap_and_their_memory_is_given_back)
{
    static const size_t sizes[] = {
        1, 8, 150, 152, SLAB_OBJECT_BYTES_MAX, SLAB_OBJECT_BYTES_MAX + 1};
    static uint8_t *objects[6000];
    struct slabs slabs = {0};
    struct random random = {1};
    size_t used_before = bytes_in_use();
    for (size_t round = 0; round < 10 * COUNT_OF(objects); round++) {
        bool is_ending = round >= 9 * COUNT_OF(objects);
        size_t i = is_ending ? round % COUNT_OF(objects) : random_below(&random, COUNT_OF(objects));
        size_t size = sizes[i % COUNT_OF(sizes)];
        if (objects[i] != NULL) {
            CHECK(objects[i][0] == (uint8_t)i && objects[i][size - 1] == (uint8_t)i);
            slab_release(&slabs, objects[i], size);
            objects[i] = NULL;
        } else if (!is_ending) {
            objects[i] = memset(slab_allocate(&slabs, size), (uint8_t)i, size);
        }
    }
    slabs_free(&slabs);
    CHECK(bytes_in_use() < used_before + (64 << 10));
}
