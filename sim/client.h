/*
 * The client's end of a simulated connection. Bytes arrive in order after a seeded latency, and
 * reach the node split at seeded points. Link faults do not touch them.
 */
#pragma once

#include "sim/world.h"

struct sim_client;

/* Null if the node is dead. `changed` may be null; it is called, outside any node's turn, when
 * bytes or the hang-up have arrived. The world frees the connections that are still open. */
struct sim_client *sim_client_connect(struct sim_world *world, node_id id,
                                      void (*changed)(void *context), void *context);

void sim_client_write(struct sim_client *client, struct slice bytes);

/* What has arrived. The caller consumes it. */
struct buffer *sim_client_received(struct sim_client *client);

/* True once the node has closed the connection or died, and its last bytes have arrived. */
bool sim_client_hung_up(const struct sim_client *client);

/* While reading is off, what the node writes stays in its backlog. */
void sim_client_set_reading(struct sim_client *client, bool reading);

/* Ends the client's writing, but not its reading. */
void sim_client_half_close(struct sim_client *client);

/* `client` must not be used again. */
void sim_client_close(struct sim_client *client);
