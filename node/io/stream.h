/*
 * A connected socket on the loop. Writes are queued and leave in order, one send at a time, so all
 * that a turn writes goes in one send.
 */
#pragma once

#include "base/buffer.h"
#include "node/io/loop.h"

struct stream;

struct stream_callbacks {
    void (*input)(struct stream *stream, struct slice bytes);
    /* The backlog has fallen to zero. May be null. */
    void (*drained)(struct stream *stream);
    /* No more input will come. If not `gone`, it is called once more if the other end goes. */
    void (*ended)(struct stream *stream, bool gone);
    /* After stream_close: the stream may be freed. */
    void (*closed)(struct stream *stream);
};

struct stream {
    struct loop_source source;
    struct loop *loop;
    const struct stream_callbacks *callbacks;
    /* The kernel may be reading `sending`, so new bytes go to `queued`. */
    struct buffer sending;
    size_t sent;
    struct buffer queued;
    /* What is left to read is finite, and is read whether or not reading is on. */
    bool hung_up;
    bool input_ended;
    /* Nothing written can arrive. */
    bool gone;
};

/* Takes the descriptor, and starts reading. */
void stream_open(struct stream *stream, struct loop *loop, int fd,
                 const struct stream_callbacks *callbacks);
void stream_write(struct stream *stream, struct slice bytes);
/* The same in two halves. Queued bytes may also go out with an earlier write. */
void stream_queue(struct stream *stream, struct slice bytes);
void stream_flush(struct stream *stream);
size_t stream_backlog(const struct stream *stream);
void stream_set_reading(struct stream *stream, bool reading);

/* Drops the backlog. Only `closed` is called after this. */
void stream_close(struct stream *stream);
