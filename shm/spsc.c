#include "shm/spsc.h"

#include "base/array.h"
#include "base/require.h"

/* A message is a 64-bit header, its tag above its size, then its bytes padded to 8. */
enum {
    HEADER_BYTES = sizeof(uint64_t),
    SIZE_BITS = 64 - SPSC_TAG_BITS,
    SIZE_MASK = (1 << SIZE_BITS) - 1,
    /* In place of a size: the rest of this lap is unused. */
    PADDING = SIZE_MASK,
    PREFETCHED_BYTES = 1024,
    /* Before this offset any message fits without wrapping, and rewinding would save nothing. */
    REWIND_OFFSET = SPSC_CAPACITY_MIN - SPSC_MESSAGE_BYTES_MAX,
};

_Static_assert((int)SPSC_MESSAGE_BYTES_MAX < (int)PADDING, "any size fits below the tag");
_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "no lock may live in shared memory");

static size_t footprint(size_t record_bytes)
{
    return HEADER_BYTES + roundup(record_bytes, (size_t)HEADER_BYTES);
}

static uint64_t next_lap(uint64_t position, size_t capacity)
{
    return (position | (capacity - 1)) + 1;
}

static uint64_t above_floor(struct spsc *queue, uint64_t position)
{
    uint64_t floor = atomic_load(&queue->floor);
    return MAX(position, floor);
}

static void refresh_head(struct spsc_writer *writer)
{
    writer->known_head = above_floor(writer->queue, atomic_load(&writer->queue->head));
}

struct spsc_writer spsc_writer(struct spsc *queue, size_t capacity)
{
    REQUIRE(capacity >= SPSC_CAPACITY_MIN && powerof2(capacity));
    struct spsc_writer writer = {
        .queue = queue,
        .capacity = capacity,
        .tail = above_floor(queue, atomic_load(&queue->tail)),
    };
    refresh_head(&writer);
    return writer;
}

static void rewind_if_empty(struct spsc_writer *writer)
{
    refresh_head(writer);
    if (writer->known_head == writer->tail) {
        writer->known_head = writer->tail = next_lap(writer->tail, writer->capacity);
        atomic_store_explicit(&writer->queue->floor, writer->tail, memory_order_release);
    }
}

static void put_header(struct spsc_writer *writer, uint64_t header)
{
    memcpy(writer->queue->data + (writer->tail & (writer->capacity - 1)), &header, sizeof header);
}

bool spsc_put(struct spsc_writer *writer, uint64_t tag, struct slice message)
{
    REQUIRE(message.size > 0 && message.size <= SPSC_MESSAGE_BYTES_MAX);
    size_t mask = writer->capacity - 1;
    if (!writer->has_unpublished && (writer->tail & mask) >= REWIND_OFFSET) {
        rewind_if_empty(writer);
    }

    bool wraps = (writer->tail & mask) + footprint(message.size) > writer->capacity;
    uint64_t start = wraps ? next_lap(writer->tail, writer->capacity) : writer->tail;
    uint64_t end = start + footprint(message.size);
    if (end - writer->known_head > writer->capacity) {
        refresh_head(writer);
        if (end - writer->known_head > writer->capacity) {
            return false;
        }
    }
    if (wraps) {
        put_header(writer, PADDING);
        writer->tail = start;
    }
    put_header(writer, tag << SIZE_BITS | message.size);
    memcpy(writer->queue->data + (start & mask) + HEADER_BYTES, message.data, message.size);
    writer->tail = end;
    writer->has_unpublished = true;
    /* The reader has had the lines that the next message will take. */
    __builtin_prefetch(writer->queue->data + ((end + CACHE_LINE_BYTES) & mask), 1);
    __builtin_prefetch(writer->queue->data + ((end + (size_t)2 * CACHE_LINE_BYTES) & mask), 1);
    return true;
}

void spsc_publish(struct spsc_writer *writer)
{
    atomic_store_explicit(&writer->queue->tail, writer->tail, memory_order_release);
    writer->has_unpublished = false;
}

bool spsc_was_read(struct spsc_writer *writer, uint64_t position)
{
    if (writer->known_head < position) {
        refresh_head(writer);
    }
    return writer->known_head >= position;
}

/* The writer stores `wants_room` and then loads `head`; the reader does the reverse. All four are
 * sequentially consistent, so at least one side sees the other. */
void spsc_want_room(struct spsc_writer *writer)
{
    atomic_store(&writer->queue->wants_room, true);
}

/* Returns where they end. */
static uint64_t visit_records(struct spsc *queue, size_t capacity,
                              void (*take)(void *context, uint64_t tag, struct slice message),
                              void *context)
{
    /* The tail first: a floor raised after this load lies above it, and nothing is read. */
    uint64_t tail = atomic_load_explicit(&queue->tail, memory_order_acquire);
    uint64_t head = above_floor(queue, atomic_load_explicit(&queue->head, memory_order_relaxed));
    while (head < tail) {
        const uint8_t *at = queue->data + (head & (capacity - 1));
        uint64_t header;
        memcpy(&header, at, sizeof header);
        size_t size = header & SIZE_MASK;
        if (size == PADDING) {
            head = next_lap(head, capacity);
        } else {
            take(context, header >> SIZE_BITS, slice_of(at + HEADER_BYTES, size));
            head += footprint(size);
        }
    }
    return head;
}

void spsc_prefetch(struct spsc *queue, size_t capacity)
{
    uint64_t tail = atomic_load_explicit(&queue->tail, memory_order_relaxed);
    uint64_t head = above_floor(queue, atomic_load_explicit(&queue->head, memory_order_relaxed));
    for (uint64_t at = head - head % CACHE_LINE_BYTES; at < MIN(tail, head + PREFETCHED_BYTES);
         at += CACHE_LINE_BYTES) {
        __builtin_prefetch(queue->data + (at & (capacity - 1)));
    }
}

void spsc_peek(struct spsc *queue, size_t capacity,
               void (*look)(void *context, uint64_t tag, struct slice message), void *context)
{
    visit_records(queue, capacity, look, context);
}

bool spsc_drain(struct spsc *queue, size_t capacity,
                void (*take)(void *context, uint64_t tag, struct slice message), void *context)
{
    atomic_store(&queue->head, visit_records(queue, capacity, take, context));
    return atomic_load(&queue->wants_room) && atomic_exchange(&queue->wants_room, false);
}
