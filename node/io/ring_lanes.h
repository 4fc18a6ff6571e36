/*
 * The fast lane, on shared-memory rings. A turn's messages to one peer are published together. What
 * a full ring cannot take waits in order in the sender, up to a bound, and is lost beyond it.
 */
#pragma once

#include "node/io/lane.h"
#include "node/io/setup.h"

struct ring_lanes {
    const struct node_setup *setup;
    struct lane_receiver receiver;
    struct ring_lane *outgoing; /* indexed by id */
    /* The peers that have been sent something since the last flush. */
    struct node_set written;
};

void ring_lanes_init(struct ring_lanes *lanes, const struct node_setup *setup,
                     struct lane_receiver receiver);
void ring_lanes_send(struct ring_lanes *lanes, struct peer to, struct slice message);

/* Shows the handler what these peers have sent. */
void ring_lanes_foresee(struct ring_lanes *lanes, const struct node_set *callers,
                        const struct env_handler *handler);

/* Answers a peer's call at the doorbell: it has sent messages, or made room for ours. */
void ring_lanes_answer(struct ring_lanes *lanes, node_id caller);

void ring_lanes_flush(struct ring_lanes *lanes);
bool ring_lanes_have_backlog(const struct ring_lanes *lanes);

/* Drops what waits for that process. */
void ring_lanes_forget(struct ring_lanes *lanes, struct peer dead);
