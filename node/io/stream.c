#include "node/io/stream.h"

#include "base/memory.h"

#include <poll.h>
#include <sys/socket.h>

static struct stream *stream_of(struct loop_source *source)
{
    return CONTAINER_OF(source, struct stream, source);
}

size_t stream_backlog(const struct stream *stream)
{
    return stream->gone ? 0 : stream->sending.size - stream->sent + stream->queued.size;
}

static struct slice next_output(struct loop_source *source)
{
    struct stream *stream = stream_of(source);
    if (stream->sending.size == 0) {
        struct buffer empty = stream->sending;
        stream->sending = stream->queued;
        stream->queued = empty;
    }
    return slice_after(buffer_slice(&stream->sending), stream->sent);
}

static void read_to_the_end(struct stream *stream)
{
    stream->hung_up = true;
    if (!stream->input_ended) {
        loop_start(stream->loop, &stream->source, LOOP_RECEIVE);
    }
}

static void lose_other_end(struct stream *stream)
{
    if (stream->gone) {
        return;
    }
    stream->gone = true;
    if (stream->input_ended) {
        stream->callbacks->ended(stream, true);
    } else {
        /* Requests that were sent before the hang-up still count, but no more may be added. */
        shutdown(stream->source.fd, SHUT_RD);
        read_to_the_end(stream);
    }
}

static void end_input(struct stream *stream, bool failed)
{
    struct pollfd state = {.fd = stream->source.fd};
    stream->input_ended = true;
    stream->gone = stream->gone || failed || poll(&state, 1, 0) > 0;
    stream->callbacks->ended(stream, stream->gone);
}

static void count_sent(struct stream *stream, size_t bytes)
{
    stream->sent += bytes;
    if (stream->sent == stream->sending.size) {
        buffer_clear(&stream->sending);
        stream->sent = 0;
    }
    if (stream_backlog(stream) > 0) {
        loop_start(stream->loop, &stream->source, LOOP_SEND);
    } else if (stream->callbacks->drained != NULL && !stream->gone) {
        stream->callbacks->drained(stream);
    }
}

static void on_report(struct loop_source *source, enum loop_job job, int result,
                      const uint8_t *data)
{
    struct stream *stream = stream_of(source);
    if (job == LOOP_CLOSE) {
        buffer_free(&stream->sending);
        buffer_free(&stream->queued);
        stream->callbacks->closed(stream);
    } else if (job == LOOP_RECEIVE && result > 0) {
        stream->callbacks->input(stream, slice_of(data, (size_t)result));
    } else if (job == LOOP_RECEIVE) {
        end_input(stream, result < 0);
    } else if (job == LOOP_SEND && result >= 0) {
        count_sent(stream, (size_t)result);
    } else if (result < 0 || (result & (POLLHUP | POLLERR)) != 0) {
        lose_other_end(stream);
    } else if ((result & POLLRDHUP) != 0) {
        read_to_the_end(stream);
    }
}

void stream_open(struct stream *stream, struct loop *loop, int fd,
                 const struct stream_callbacks *callbacks)
{
    *stream = (struct stream){
        .source = {.fd = fd, .report = on_report, .output = next_output},
        .loop = loop,
        .callbacks = callbacks,
    };
    loop_start(loop, &stream->source, LOOP_RECEIVE);
    loop_start(loop, &stream->source, LOOP_HANGUP);
}

void stream_queue(struct stream *stream, struct slice bytes)
{
    if (!stream->gone) {
        buffer_append(&stream->queued, bytes);
    }
}

void stream_flush(struct stream *stream)
{
    if (!stream->gone && stream->queued.size > 0) {
        loop_start(stream->loop, &stream->source, LOOP_SEND);
    }
}

void stream_write(struct stream *stream, struct slice bytes)
{
    stream_queue(stream, bytes);
    stream_flush(stream);
}

void stream_set_reading(struct stream *stream, bool reading)
{
    if (stream->input_ended || stream->hung_up) {
        return;
    }
    if (reading) {
        loop_start(stream->loop, &stream->source, LOOP_RECEIVE);
    } else {
        loop_stop(stream->loop, &stream->source, LOOP_RECEIVE);
    }
}

void stream_close(struct stream *stream)
{
    loop_start(stream->loop, &stream->source, LOOP_CLOSE);
}
