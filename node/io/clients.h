/*
 * The client connections of the real env, from the node's listeners and from the launcher's front
 * door. The functions that take an env_client are those of base/env.h.
 */
#pragma once

#include "node/io/listener.h"
#include "node/io/setup.h"

struct clients {
    struct env *env;
    struct loop *loop;
    const struct env_handler *handler;
    struct listener unix_listener;
    struct listener tcp_listener;
    struct loop_source front_door;
    LIST_HEAD(, env_client) all;
    size_t count;
    /* Clients never take the descriptors that peers and files need. */
    size_t count_max;
    bool warned;
    bool stopped;
};

void clients_init(struct clients *clients, struct env *env, struct loop *loop,
                  const struct env_handler *handler, const struct node_setup *setup);

/* Closes every connection as the node would. The handler is not called again. */
void clients_stop(struct clients *clients);
bool clients_have_backlog(const struct clients *clients);

void clients_write(struct env *env, struct env_client *client, struct slice bytes);
size_t clients_backlog(struct env *env, struct env_client *client);
void clients_set_reading(struct env *env, struct env_client *client, bool reading);
void clients_close(struct env *env, struct env_client *client);
