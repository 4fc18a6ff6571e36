/*
 * The status board: what the launcher posts for the nodes' envs, and what each posts back.
 * After posting, the launcher rings the nodes' doorbells. Protocol code never
 * sees the board.
 */
#pragma once

#include "base/client_faults.h"
#include "base/link_faults.h"
#include "base/quorum_switch.h"
#include "shm/doorbell.h"
#include "shm/watchlist.h"

/* For affinity.c. The fields may be from different nodes, which at worst causes a needless move. */
struct board_yields {
    /* How long the yields took of the node that last measured its own. */
    _Alignas(CACHE_LINE_BYTES) _Atomic int core;
    _Atomic int64_t mean_ns;
    _Atomic int64_t measured_ns;
    _Atomic int64_t moved_ns; /* when any node last changed cores */
};

struct board {
    /* Written by the launcher. */
    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t report_request;
    /* Rises whenever some node's `ended` has. */
    _Atomic uint64_t restarts;
    _Atomic bool recording;
    /* Counted by every node. */
    _Alignas(CACHE_LINE_BYTES) struct link_hits hits;
    struct watchlist watchlist;
    struct board_yields yields;
    /* Read for every request, so apart from what is often written. */
    _Alignas(CACHE_LINE_BYTES) struct quorum_switch quorum_switch;
    struct client_faults clients;
};

/* Every turn touches those of all peers, so they are kept small enough to share a page or two. */
struct board_node {
    /* Written by the launcher: the incarnation that messages are now addressed to, and the one
     * that it replaced. */
    _Alignas(CACHE_LINE_BYTES) _Atomic uint32_t incarnation;
    _Atomic uint32_t ended;
    /* Written by the node, once its report is newer than that request. */
    _Atomic uint64_t report_answered;
    _Atomic unsigned unreported_quorum; /* as in env */
    _Atomic uint32_t client_count;
    struct doorbell doorbell;
};

/* Written by each of a node's processes in turn: messages sent to other nodes. */
struct board_sent {
    _Atomic uint64_t by_type[UINT8_MAX + 1];
};
