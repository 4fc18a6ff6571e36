/*
 * Lanes on Unix sockets: one connection for each lane and direction, made by the sender on first
 * use. A message is lost if too much already waits for that connection; its own size never counts.
 */
#pragma once

#include "node/io/lane.h"
#include "node/io/listener.h"
#include "node/io/setup.h"

struct socket_lanes {
    const struct node_setup *setup;
    struct loop *loop;
    struct lane_receiver receiver;
    struct listener listener;
    struct socket_lane *(*outgoing)[LANE_COUNT]; /* indexed by id */
    LIST_HEAD(, socket_lane) all;
};

void socket_lanes_init(struct socket_lanes *lanes, struct env *env, struct loop *loop,
                       const struct node_setup *setup, struct lane_receiver receiver);
void socket_lanes_send(struct socket_lanes *lanes, struct peer to, enum env_lane kind,
                       struct slice message);
bool socket_lanes_have_backlog(const struct socket_lanes *lanes);
