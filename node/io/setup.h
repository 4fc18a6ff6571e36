/* What a node process inherits from the launcher, and the names that both must agree on. */
#pragma once

#include "base/node_set.h"
#include "shm/segment.h"

#include <stdio.h>

struct node_setup {
    node_id id;
    uint32_t incarnation;
    uint64_t seed;
    bool use_epoll;
    struct segment segment;

    /* Descriptors. */
    const int *doorbells; /* every node's eventfd, indexed by id */
    int deaths;           /* see deaths.h */
    int lifeline;
    int channel; /* see news.h */
    int socket_folder;
    int data_folder;
    int log_folder;
    int client_listener;
    int peer_listener;
    int tcp_listener; /* or -1 */
};

/* The descriptors that a node keeps back from its clients: for each peer a doorbell and two lanes
 * in each direction, and some for files and the loop. */
static inline unsigned setup_reserved_descriptors(unsigned node_count)
{
    return 5 * node_count + 40;
}

#define SETUP_CLIENT_SOCKET ".sock"
#define SETUP_PEER_SOCKET ".peer"

struct setup_name {
    char text[32];
};

static inline struct setup_name setup_name(node_id id, const char *suffix)
{
    struct setup_name name;
    snprintf(name.text, sizeof name.text, "node-%u%s", id, suffix);
    return name;
}
