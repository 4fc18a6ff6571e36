/* One node's membership, election and locks, wired together behind one door. */
#pragma once

#include "base/error.h"
#include "coord/membership/membership.h"
#include "coord/mutex/locks.h"

struct coord_options {
    struct node_set members;
    /* The cluster has never served: a missing vote file is new, not lost. */
    bool founding;
    /* All nodes start together, so no lease of an earlier leader can be running. */
    bool cold_start;
    /* Sync the vote file. */
    bool durable;
};

struct coord_leader {
    node_id id; /* NODE_NONE if this node knows of no leader with a running lease */
    uint64_t epoch;
};

struct coord;

/* Null if the vote file cannot be used, as when its format is unknown; it is left untouched. */
struct coord *coord_create(struct env *env, const struct coord_options *options,
                           struct error *error);
void coord_destroy(struct coord *coord);

/* Takes the membership, election and mutex families, after `membership_admit`. */
void coord_receive(struct coord *coord, node_id from, struct slice message);
void coord_peer_died(struct coord *coord, node_id peer, uint32_t incarnation);

/* Hands over leadership and tokens, and calls `done` in a later turn, within a bounded time. */
void coord_retire(struct coord *coord, void (*done)(void *context), void *context);

struct membership *coord_membership(struct coord *coord);
struct locks *coord_locks(struct coord *coord);
struct coord_leader coord_leader(struct coord *coord);

/* False while the vote file is being written, or an election, takeover or view change that this
 * node has a part in is under way or waiting out a back-off. */
bool coord_is_steady(struct coord *coord);

/* True if the node lost its vote file, and so neither votes nor leads. */
bool coord_abstains(const struct coord *coord);

/* The name of a type in its three families, or null. */
const char *coord_message_name(uint8_t type);
