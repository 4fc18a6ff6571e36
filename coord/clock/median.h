/*
 * The median of all members' wall clocks, by which keys expire. A minority of wrong clocks cannot
 * move it.
 *
 * A node keeps each member's last known offset against its own monotonic clock, so a step of its
 * own wall clock moves one vote. A member whose clock moves says so, and the others then ask it for
 * the time. While all clocks run true, no message is sent.
 */
#pragma once

#include "coord/clock/wall_clock.h"

struct median_options {
    const struct plan *plan; /* always the latest */
    /* Until they say otherwise, the clocks of a new cluster are taken to agree. */
    bool founding;
    bool cold_start;        /* all start together, so each will ask by itself */
    int64_t last_offset_ns; /* `median_read_offset_ns` before this node restarted, or 0 */
    /* Fired once, when `median_is_ready` has come true. */
    struct timer *ready;
};

struct median;

struct median *median_create(struct env *env, struct wall_clock *wall,
                             struct membership *membership, struct median_options options);
void median_destroy(struct median *median);
void median_verify(const struct median *median);
/* The plan of its options has been replaced. */
void median_adopt(struct median *median);

/* Since 1970. Of an even number of clocks, the earlier of the middle two. */
int64_t median_read_ns(struct median *median);

/* How far that is ahead of the real monotonic clock. */
int64_t median_read_offset_ns(struct median *median);

/* False for the first round trip after a start, when it knows no clock but its own. */
bool median_is_ready(const struct median *median);

/* It rests on a majority, most clocks in reach bear it out, and no news is on its way. Nothing
 * else justifies destroying a value. */
bool median_is_sure(struct median *median);

/* A step of some clock has yet to be passed on, between this node and one that it reaches. */
bool median_has_news(struct median *median);

/* Looks whether this node's clock has moved, and whether the peer's could now be read more closely.
 * Call it when a probe comes from the peer, or an answer to one. */
void median_watch(struct median *median, node_id peer);
/* Its clock may have been set, so the least move counts as a step. */
void median_expect_step(struct median *median);
