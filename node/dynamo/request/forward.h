/*
 * Gets a request from its origin to a replica that coordinates it, and the answer back.
 *
 * When the answer is a few round trips late, the origin inquires. It sends the request again if the
 * coordinator knows nothing of it, and to another replica if the coordinator is silent or declines.
 * All attempts carry one id, by which attempts.h keeps the request from taking effect twice.
 */
#pragma once

#include "node/dynamo/request/attempts.h"
#include "node/dynamo/request/quorum.h"

/* At the origin. */

enum {
    FORWARD_DECLINES_MAX = RING_REPLICAS_MAX + 2
};

struct forward {
    struct task task;
    enum wire_type type;
    struct key_request asked;
    struct buffer body;
    /* It must end the forward, or send it again. */
    void (*succeeded)(struct dynamo *dynamo, struct forward *forward, bool is_strict,
                      struct reader *answer);
    node_id coordinator; /* before the first attempt, the one to prefer */

    /* The rest is private. */
    TAILQ_ENTRY(forward) link;
    uint64_t generation;
    struct attempt_entry entry;
    unsigned attempts;
    unsigned declined_attempts; /* that are known to have done nothing */
    bool is_referred;
    int64_t inquired_ns; /* NEVER unless an inquiry is unanswered */
    node_id declined[FORWARD_DECLINES_MAX];
    unsigned decline_count;
    struct quorum_outcome outcome; /* for the error, should it come to that */
};

/* Returns a new owner, zeroed but for the forward that it begins with. `asked` names its quorum. */
void *forward_begin(struct dynamo *dynamo, enum wire_type type, const struct key_request *asked,
                    size_t owner_bytes);
void forward_send(struct dynamo *dynamo, struct forward *forward);
/* Frees the owner, and answers the client. */
void forward_end(struct dynamo *dynamo, struct forward *forward,
                 const struct dynamo_result *result);
/* When the oldest DPUT began that may yet be sent again, or NEVER. */
int64_t forwards_oldest_write_ns(const struct dynamo *dynamo);

/* At the coordinator. */

struct forwarded {
    struct table_entry entry;
    TAILQ_ENTRY(forwarded) link; /* for its holder's use */
    uint64_t name[2];            /* the origin, and its task */
    struct key_request asked;    /* with no client to answer */
    struct dot id;
    uint8_t attempt;
    bool has_moved;
    bool has_begun; /* it may have had an effect */
    uint64_t generation;
    struct slice body; /* kept only for a WIRE_COMMAND */
    uint8_t bytes[];
};

void forwards_create(struct dynamo *dynamo);
void forwards_destroy(struct dynamo *dynamo);

/* Reads up to the body. Null if there is nothing more to do: the request is malformed, declined or
 * in hand already. */
struct forwarded *forward_take(struct dynamo *dynamo, struct dynamo_message *message);
/* Frees it. The verdict QUORUM_WAITING says that nothing was done. */
void forward_answer(struct dynamo *dynamo, struct forwarded *forwarded,
                    const struct quorum_outcome *outcome, struct slice answer);
/* Frees it, and has its origin try another replica: `next`, unless that is NODE_NONE. */
void forward_refer(struct dynamo *dynamo, struct forwarded *forwarded,
                   struct quorum_outcome outcome, node_id next);

void forward_receive_inquiry(struct dynamo *dynamo, struct dynamo_message *message);
