/*
 * A queue of short messages between one writing and one reading process, in memory that the caller
 * supplies. Zeroed memory is an empty queue.
 *
 * One release store publishes a batch and another frees it, so either side may be killed or stopped
 * at any instruction: no message is torn, the other side never waits, and a successor carries on.
 * An empty queue starts again from its first byte, so light traffic touches one page.
 */
#pragma once

#include "base/prefetch.h"
#include "base/slice.h"

#include <stdatomic.h>

enum {
    SPSC_MESSAGE_BYTES_MAX = 1024,
    SPSC_TAG_BITS = 52,
    /* Capacities are powers of two. At this one, an empty queue still takes any message. */
    SPSC_CAPACITY_MIN = 2048,
};

/* Positions count bytes and only rise. */
struct spsc {
    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t tail;
    /* Nothing unread lies below this: the writer skipped here when it found the queue empty. */
    _Atomic uint64_t floor;
    _Atomic bool wants_room;
    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t head;
    _Alignas(CACHE_LINE_BYTES) uint8_t data[];
};

struct spsc_writer {
    struct spsc *queue;
    size_t capacity;
    uint64_t tail;
    uint64_t known_head;
    bool has_unpublished;
};

struct spsc_writer spsc_writer(struct spsc *queue, size_t capacity);

/* Adds a message to the batch. False if there is no room. */
bool spsc_put(struct spsc_writer *writer, uint64_t tag, struct slice message);
void spsc_publish(struct spsc_writer *writer);

/* True if the reader has finished with all that was put before the writer's tail got there. */
bool spsc_was_read(struct spsc_writer *writer, uint64_t position);

/* Asks to be told of room. The reader may have just made some, so try spsc_put once more. */
void spsc_want_room(struct spsc_writer *writer);

/* Begins to fetch the first published messages from the writer's cache. */
void spsc_prefetch(struct spsc *queue, size_t capacity);

/* Shows `look` the published messages, and leaves them. */
void spsc_peek(struct spsc *queue, size_t capacity,
               void (*look)(void *context, uint64_t tag, struct slice message), void *context);

/* Hands `take` every published message, in place, and then frees them. True if the writer has asked
 * to be told. The successor of a reader that died here is given the same messages again. */
bool spsc_drain(struct spsc *queue, size_t capacity,
                void (*take)(void *context, uint64_t tag, struct slice message), void *context);
