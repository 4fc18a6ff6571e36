/* A write, from the node that takes it to its replicas and back. */
#pragma once

#include "node/dynamo/request/quorum.h"

void writes_create(struct dynamo *dynamo);
void writes_destroy(struct dynamo *dynamo);
void writes_verify(const struct dynamo *dynamo);

/* DPUT. `covered` is its context, and `preferred` a coordinator or NODE_NONE. */
void write_put(struct dynamo *dynamo, const struct key_request *asked, const struct record *covered,
               node_id preferred, struct slice value);

struct write_outcome {
    struct quorum_outcome quorum;
    /* The highest stamp and ballot that those who answered held before. */
    uint64_t highest;
    uint64_t promised;
    struct slice record;
};

struct write_request {
    struct key_request asked; /* it names its quorum */
    uint64_t generation;      /* in which the record's versions were taken or read */
    struct span over;         /* as in struct write_news */
    struct set_terms set;
    int64_t began_ns; /* 0 for now */
    uint64_t ballot;  /* if not 0, it fails once a replica has promised a higher one */
    /* It runs once, perhaps before `write_replicate` returns. */
    void (*decided)(struct dynamo *dynamo, const struct write_request *request,
                    const struct write_outcome *outcome);
    /* For `decided`. */
    bool existed;
    bool was_sloppy; /* the request's earlier read or write was */
};

/* Sends a record, which is `head` and then `tail`, to the key's replicas. */
void write_replicate(struct dynamo *dynamo, const struct write_request *request, struct slice head,
                     struct slice tail);

/* Sends one replica a record that it lacks, and expects no answer. */
void write_repair(struct dynamo *dynamo, node_id replica, struct store_key key, struct slice record,
                  uint64_t generation);

void write_receive_forward(struct dynamo *dynamo, struct dynamo_message *message);
void write_receive_replicate(struct dynamo *dynamo, struct dynamo_message *message);

/* When the oldest write that some reachable node has yet to store began, or NEVER; and the hybrid
 * clock then, or now. */
int64_t writes_oldest_ns(const struct dynamo *dynamo);
uint64_t writes_oldest_stamp(const struct dynamo *dynamo);

/* The fewest copies that a write sent since then has needed, if below W; otherwise 0. The earlier
 * writes have reached their replicas, so it forgets them. */
unsigned writes_low_quorum(const struct dynamo *dynamo, int64_t since_ns);
