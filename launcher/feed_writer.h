/*
 * Writes the feed to one subscriber's connection, as JSON Lines. It never waits: while the
 * subscriber is far behind, lines are left out, and a `skipped` line then says how many.
 */
#pragma once

#include "launcher/feed.h"
#include "node/io/stream.h"

struct feed_writer {
    struct feed *feed; /* null unless it is open */
    struct stream *stream;
    struct feed_reader reader;
    struct message_watcher messages;
    uint64_t skipped;
};

/* `messages` is a valid value of --messages, or null. The first line is of the kind `watching`. */
void feed_writer_open(struct feed_writer *writer, struct feed *feed, struct stream *stream,
                      const char *messages);

/* These do nothing unless it is open. */
void feed_writer_drained(struct feed_writer *writer);
void feed_writer_close(struct feed_writer *writer);
