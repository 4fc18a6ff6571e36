/* Background work that is owed to peers: started when they can be reached, a few at a time. */
#pragma once

#include "node/dynamo/wire.h"

/* For a need that any wait for the cluster to settle must see met, whenever that wait began. */
#define AGENDA_LONG_AGO INT64_C(0)

struct agenda {
    struct dynamo *dynamo;
    /* Must lead to `agenda_finish`, in a later call. */
    void (*start)(struct dynamo *dynamo, node_id peer);
    struct node_set waiting;
    struct node_set running;
    struct node_set resting;
    node_id last_started;
    struct timer wake;
    struct timer rest;
    int64_t rest_ns;
    struct timer gap; /* between two starts */
    int64_t gap_ns;
    /* When the need arose, for each member of `waiting` and `running`. */
    int64_t waiting_since_ns[NODE_ID_MAX + 1];
    int64_t running_since_ns[NODE_ID_MAX + 1];
};

/* On a zeroed agenda. */
void agenda_init(struct agenda *agenda, struct dynamo *dynamo,
                 void (*start)(struct dynamo *dynamo, node_id peer));
void agenda_free(struct agenda *agenda);

void agenda_add(struct agenda *agenda, node_id peer, int64_t since_ns);
/* Forgets what has not started. */
void agenda_clear(struct agenda *agenda);
/* Spaces out the runs that wait, until the next clear. It is for comparisons that all members begin
 * at once, which would otherwise leave clients no processor. */
void agenda_spread(struct agenda *agenda);
/* Work that did not succeed is owed again. */
void agenda_finish(struct agenda *agenda, node_id peer, bool succeeded);
/* Reachability has changed. */
void agenda_wake(struct agenda *agenda);

/* When the oldest need arose that could be met now, or NEVER. */
int64_t agenda_oldest_ns(const struct agenda *agenda);
