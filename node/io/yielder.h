/*
 * Whether a node with nothing to do yields or sleeps. With more nodes than cores a reply is often
 * one time slice away, and a yield costs far less than a sleep and the wake-up that ends it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    YIELDS_BEFORE_SLEEP = 4
};

/* The rest starts zeroed. */
struct yielder {
    unsigned node_count;
    int64_t turn_ns;
    unsigned streak;   /* of turns since the last lull */
    int64_t worked_ns; /* processor time used, as of the last slow yield */
    unsigned wasted_count;
    int64_t banned_until_ns;
};

void yielder_note_turn(struct yielder *yielder, int64_t now_ns);

/* `count` is of the yields since the last turn. False, without yielding, if it is time to sleep. */
bool yielder_yield(struct yielder *yielder, unsigned count, int64_t now_ns);
