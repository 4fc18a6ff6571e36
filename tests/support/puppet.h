/*
 * A program for the real env that does what its clients order, starts no timers, and reports what
 * has happened to it. A client sends a struct order, and reads one int64_t back.
 */
#pragma once

#include "node/io/program.h"

enum verb {
    ORDER_IDENTIFY, /* replies with the node's id */
    ORDER_SEND,     /* `count` numbered messages of `size` bytes, in `lane` */
    ORDER_RALLY,    /* one message that goes back and forth `count` times */
    ORDER_ECHO,     /* the rest of the connection comes back, no faster than the client reads */
    ORDER_DEAFEN,   /* stops reading this client */
    ORDER_DISMISS,  /* replies, then closes */
    ORDER_STORE, /* writes `size` bytes and syncs them; replies with the earlier size, or -errno */
    ORDER_ABANDON, /* closes and removes a file while it is being synced */
    ORDER_EMIT,    /* `count` events of `kind`, in epoch `size` if they have one */
    ORDER_WALL,    /* replies with the wall clock */
    ORDER_HOARD,   /* takes every free descriptor, or gives them back */
    ORDER_FAIL,
};

struct order {
    enum verb verb;
    node_id to;
    enum env_lane lane;
    enum event_kind kind;
    uint64_t count;
    uint64_t size;
};

enum {
    PUPPET_MESSAGE_BYTES_MIN = 10,
    PUPPET_ECHO_BACKLOG_BYTES = 1 << 20,
};

struct puppet_report {
    uint64_t messages;
    /* Messages that were damaged, doubled or out of order. */
    uint64_t wrong;
    uint32_t last_incarnation;
    int64_t last_arrival_ns;
    uint64_t rallies_ended;
    uint64_t deaths;
    node_id last_dead;
    uint32_t last_dead_incarnation;
    uint64_t clients;
    uint64_t half_closed;
    size_t highest_backlog;
};

/* With `refusal` it does not start. Unless `greeted` is NODE_NONE, that node is sent a message in
 * each lane at the start, and again on SIGTERM. */
struct puppet_options {
    const char *refusal;
    node_id greeted;
};

extern const struct program puppet_program;
