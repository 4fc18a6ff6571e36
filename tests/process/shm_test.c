/*
 * The shared-memory structures, with one side dying or stopping at every instruction. A child is
 * single-stepped through an operation, and after each step the other side is run on a copy of the
 * memory.
 */
#include "base/array.h"
#include "base/random.h"
#include "shm/segment.h"
#include "tests/support/test.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CAPACITY = SPSC_CAPACITY_MIN,
    SHARED_BYTES = 4096,
    VALUE_BYTES = 200,
};

static uint8_t *shared;
static _Alignas(CACHE_LINE_BYTES) uint8_t copy[SHARED_BYTES];

static void unshare_memory(void *context)
{
    munmap(context, SHARED_BYTES);
}

static void *share_memory(void)
{
    shared = mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    test_defer(unshare_memory, shared);
    return shared;
}

static void end_child(void *context)
{
    kill(*(pid_t *)context, SIGKILL);
    waitpid(*(pid_t *)context, NULL, 0);
}

static void at_every_instruction(void (*operation)(void), void (*inspect)(void))
{
    static pid_t child;
    child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        raise(SIGSTOP);
        operation();
        raise(SIGSTOP);
        _exit(0);
    }
    test_defer(end_child, &child);
    int status = 0;
    CHECK_EQUAL(waitpid(child, &status, WUNTRACED), child);
    unsigned steps = 0;
    do {
        CHECK_EQUAL(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL), 0);
        CHECK(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
        test_note("after %u instructions", ++steps);
        memcpy(copy, shared, SHARED_BYTES);
        inspect();
    } while (WSTOPSIG(status) == SIGTRAP);
    CHECK_EQUAL(WSTOPSIG(status), SIGSTOP);
}

/* A record's tag is its number, which also fixes its size and its bytes. */
static size_t size_of_record(uint64_t number)
{
    return 1 + number * 331 % SPSC_MESSAGE_BYTES_MAX;
}

static bool put_record(struct spsc_writer *writer, uint64_t number)
{
    uint8_t bytes[SPSC_MESSAGE_BYTES_MAX];
    memset(bytes, (uint8_t)number, size_of_record(number));
    return spsc_put(writer, number, slice_of(bytes, size_of_record(number)));
}

struct tally {
    uint64_t first;
    uint64_t count;
    bool wrong;
};

static void take_record(void *context, uint64_t number, struct slice record)
{
    struct tally *tally = context;
    tally->first = tally->count == 0 ? number : tally->first;
    tally->wrong |= number != tally->first + tally->count++ ||
                    record.size != size_of_record(number) || record.data[0] != (uint8_t)number ||
                    memcmp(record.data, record.data + 1, record.size - 1) != 0;
}

static struct tally drain(void *queue)
{
    struct tally tally = {0};
    spsc_drain(queue, CAPACITY, take_record, &tally);
    return tally;
}

/* The reader lags at first, so that the writer wraps, and then keeps up, so that it rewinds. */
static void write_and_read(void)
{
    struct spsc_writer writer = spsc_writer((struct spsc *)shared, CAPACITY);
    for (uint64_t number = 1; number < 10; number++) {
        while (!put_record(&writer, number)) {
            drain(shared);
        }
        if (number > 1) {
            drain(shared);
        }
        spsc_publish(&writer);
        if (number > 5) {
            drain(shared);
        }
    }
}

static unsigned states_with_records;

static void succeed_both_sides(void)
{
    static _Alignas(CACHE_LINE_BYTES) uint8_t second_copy[SHARED_BYTES];
    struct tally left = drain(memcpy(second_copy, copy, SHARED_BYTES));
    CHECK(!left.wrong);
    states_with_records += left.count > 0;

    /* A new writer fills the ring behind whatever its predecessor left. */
    struct spsc_writer writer = spsc_writer((struct spsc *)copy, CAPACITY);
    uint64_t next = left.first + left.count;
    uint64_t added = 0;
    while (put_record(&writer, next + added)) {
        added++;
    }
    CHECK(left.count + added > 0);
    spsc_publish(&writer);
    struct tally all = drain(copy);
    CHECK(!all.wrong);
    CHECK_EQUAL(all.count, left.count + added);
}

TEST(a_ring_survives_the_death_of_either_side_at_any_instruction)
{
    share_memory();
    at_every_instruction(write_and_read, succeed_both_sides);
    CHECK(states_with_records > 0);
}

TEST(a_ring_keeps_order_and_tells_a_blocked_writer_of_room)
{
    struct spsc *queue = share_memory();
    struct spsc_writer writer = spsc_writer(queue, CAPACITY);
    struct random random = {1};
    struct tally tally = {0};
    uint64_t written = 0;
    bool blocked = false;
    for (unsigned step = 0; step < 100000; step++) {
        if (random_chance(&random, 2, 3)) {
            if (put_record(&writer, written)) {
                written++;
            } else {
                CHECK(tally.count < written);
                spsc_want_room(&writer);
                blocked = true;
            }
        } else if (random_chance(&random, 1, 2)) {
            spsc_publish(&writer);
        } else {
            CHECK_EQUAL(spsc_drain(queue, CAPACITY, take_record, &tally), blocked);
            blocked = false;
        }
    }
    spsc_publish(&writer);
    spsc_drain(queue, CAPACITY, take_record, &tally);
    CHECK(!tally.wrong && written > 10000);
    CHECK_EQUAL(tally.count, written);
}

TEST(light_traffic_stays_in_the_first_page_of_a_ring)
{
    struct spsc *queue = (struct spsc *)memset(copy, 0, SHARED_BYTES);
    struct spsc_writer writer = spsc_writer(queue, 1 << 20);
    struct tally tally = {0};
    for (uint64_t number = 0; number < 5000; number++) {
        CHECK(put_record(&writer, number));
        CHECK((writer.tail & (writer.capacity - 1)) <= SPSC_CAPACITY_MIN);
        spsc_publish(&writer);
        spsc_drain(queue, writer.capacity, take_record, &tally);
    }
    CHECK(!tally.wrong && tally.count == 5000);
}

static int bell_event;
static int copy_event;
static bool bell_was_rung;

static void ring_bell(void)
{
    doorbell_ring((struct doorbell *)shared, bell_event, 1);
}

static bool take_event(int event)
{
    eventfd_t count = 0;
    return eventfd_read(event, &count) == 0;
}

static void ring_as_another_caller(void)
{
    struct doorbell *bell = (struct doorbell *)copy;
    bell_was_rung |= take_event(bell_event);
    doorbell_ring(bell, copy_event, 70);
    CHECK(take_event(copy_event) || bell_was_rung);
    doorbell_wake(bell);
    struct node_set callers = doorbell_take_callers(bell, 70);
    CHECK(node_set_has(&callers, 70));

    /* Awake, it is not rung; asleep again, it is. */
    doorbell_ring(bell, copy_event, 2);
    CHECK(!take_event(copy_event) && !doorbell_doze(bell, 70));
    doorbell_wake(bell);
    doorbell_take_callers(bell, 70);
    CHECK(doorbell_doze(bell, 70));
    doorbell_ring(bell, copy_event, 2);
    CHECK(take_event(copy_event));
}

TEST(a_caller_stopped_at_any_instruction_costs_no_other_its_wake_up)
{
    bell_event = eventfd(0, EFD_NONBLOCK);
    copy_event = eventfd(0, EFD_NONBLOCK);
    CHECK(doorbell_doze(share_memory(), 70));
    at_every_instruction(ring_bell, ring_as_another_caller);
    CHECK(bell_was_rung);
    close(bell_event);
    close(copy_event);
}

static uint64_t latest_version;

static void write_three_values(void)
{
    uint8_t value[VALUE_BYTES];
    for (int version = 1; version <= 3; version++) {
        snapshot_write((struct snapshot *)shared, memset(value, version, sizeof value),
                       sizeof value);
    }
}

static void read_a_whole_value(void)
{
    uint8_t value[VALUE_BYTES] = {0};
    uint8_t expected[VALUE_BYTES];
    latest_version = snapshot_read((struct snapshot *)copy, value, sizeof value);
    memset(expected, (int)latest_version, sizeof expected);
    CHECK_BYTES(slice_of(value, sizeof value), slice_of(expected, sizeof expected));
}

TEST(a_snapshot_is_whole_wherever_its_writer_stops)
{
    share_memory();
    at_every_instruction(write_three_values, read_a_whole_value);
    CHECK_EQUAL(latest_version, 3);
}

TEST(the_parts_of_a_segment_lie_apart_and_inside_it)
{
    for (node_id count = 1; count <= 20; count++) {
        struct segment segment;
        struct error error;
        CHECK(segment_create(&segment, (struct segment_wish){count, 0, VALUE_BYTES, true}, &error));
        const uint8_t *end = (uint8_t *)(segment_node(&segment, count) + 1);
        CHECK((uint8_t *)segment_faults(&segment) >= end);
        end = (uint8_t *)segment_faults(&segment) + snapshot_bytes(sizeof(struct link_faults));
        CHECK((uint8_t *)segment_sent(&segment, 1) >= end);
        end = (uint8_t *)(segment_sent(&segment, count) + 1);
        for (node_id id = 1; id <= count; id++) {
            CHECK((uint8_t *)segment_report(&segment, id) >= end);
            end = (uint8_t *)segment_report(&segment, id) + snapshot_bytes(VALUE_BYTES);
        }
        for (node_id to = 1; to <= count; to++) {
            for (node_id from = 1; from <= count; from++) {
                if (from != to) {
                    CHECK((uint8_t *)segment_ring(&segment, from, to) >= end);
                    end = segment_ring(&segment, from, to)->data + segment.ring_capacity;
                }
            }
        }
        CHECK(end <= segment.memory + segment_bytes(&segment, segment.ring_capacity));
        segment_destroy(&segment);
    }
}
