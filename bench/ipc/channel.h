/*
 * Messages of one size, both ways between two processes: through a cluster's own segment, rings and
 * doorbells, or through a Unix socket. Either way a side that has to wait yields the processor a
 * few times and then sleeps, as a node does. A call fails once the other side has gone.
 */
#pragma once

#include "base/buffer.h"
#include "shm/segment.h"

struct channel_options {
    bool has_rings;
    size_t message_bytes;
    unsigned yields;
};

struct channel {
    struct channel_options options;
    struct segment segment;
    /* One of each for each side. With rings, the sockets only tell that a side has gone. */
    int sockets[2];
    int bells[2];

    unsigned side;
    int sleeper; /* an epoll set */
    struct spsc_writer writer;
    struct buffer input;
};

typedef void channel_taker(void *context, uint64_t tag, struct slice message);

/* Open it, fork, and take side 0 in one process and side 1 in the other. Close it in any case. */
bool channel_open(struct channel *channel, struct channel_options options, struct error *error);
bool channel_take_side(struct channel *channel, unsigned side);
void channel_close(struct channel *channel);

/* Sends whole messages as one batch. */
bool channel_send(struct channel *channel, struct slice messages);

/* Waits for at least one message, and hands over all that have come. Their tags are 0. */
bool channel_receive(struct channel *channel, channel_taker *take, void *context);
