/*
 * The store's messages. Each carries its sender's clock, generation and latest flush, so all three
 * spread with the traffic. A node's messages to itself loop back, which makes its own copy just
 * another replica.
 */
#pragma once

#include "node/dynamo/replica/local.h"

enum wire_type {
    /* These begin with a key. */
    WIRE_FORWARD = MESSAGE_DYNAMO,
    WIRE_REPLICATE,
    WIRE_STAMP,
    WIRE_PREPARE,
    WIRE_ACCEPT,
    WIRE_READ,
    WIRE_COMMAND,
    WIRE_RECORDS,
    WIRE_REPAIR_COMPARE,
    WIRE_REPAIR_PULL,
    WIRE_GENERATION_WANTED,
    WIRE_GENERATION_ADVANCE,
    WIRE_COLLECT_CHECK,
    WIRE_COLLECT,
    WIRE_LIST,
    WIRE_TOTAL,
    WIRE_COUNT,
    WIRE_FLUSH_PREPARE,
    WIRE_FLUSH,
    WIRE_LOAD,
    WIRE_INQUIRY,
    /* Replies, which go to the task whose number they carry. */
    WIRE_TOO_OLD,
    WIRE_WRITTEN,
    WIRE_STORED,
    WIRE_VALUE,
    WIRE_ANSWER,
    WIRE_UNKNOWN,
    WIRE_UNDER_WAY,
    WIRE_WITHHELD, /* the size of a value that is larger than its reader would take */
    WIRE_TYPE_END,
};

/* A message that holds versions is refused once they are more generations old than this. */
enum {
    WIRE_GENERATIONS_MAX = 4
};

/* One that has arrived. */
struct dynamo_message {
    node_id from;
    enum wire_type type;
    uint64_t number; /* of the asking task; 0 if no reply is wanted */
    uint64_t generation;
    uint64_t flush_stamp;
    uint64_t lead_us;
    struct reader body;
};

struct buffer *wire_begin(struct dynamo *dynamo, enum wire_type type, uint64_t number);
/* For one that holds versions, which the sender took or read in `generation`. */
struct buffer *wire_begin_dated(struct dynamo *dynamo, enum wire_type type, uint64_t number,
                                uint64_t generation);
void wire_send(struct dynamo *dynamo, node_id to);
/* Behind the large messages sent so far. */
void wire_send_bulk(struct dynamo *dynamo, node_id to);

/* Reads the header, and takes in its clock and generation. False if it is malformed. */
bool wire_open(struct dynamo *dynamo, const struct message *raw, struct dynamo_message *message);

#define WIRE_HEADER_FIELDS "_number:u64 _clock:u64 _generation _flush_stamp _lead_us"

/* The fields that follow the header. */
void wire_describe(const struct router *router, struct buffer *out, struct message *message);

/* A new process counts as unclean up to its joining, so until then it may use any generation. */
static inline uint64_t wire_date(const struct dynamo *dynamo, uint64_t generation)
{
    return MAX(generation, MIN(dynamo->joined_generation, dynamo->generation));
}

static inline bool wire_is_too_old(const struct dynamo *dynamo, uint64_t generation)
{
    return generation + WIRE_GENERATIONS_MAX < dynamo->generation;
}

/* Of a whole message that is yet to be opened. The second is for one that begins with a key. */
uint64_t wire_peek_number(struct slice bytes);
uint64_t wire_peek_position(struct slice bytes);

void wire_put_key(struct buffer *out, struct store_key key);
struct store_key wire_get_key(struct reader *in);
void wire_put_span(struct buffer *out, struct span span);
struct span wire_get_span(struct reader *in);
void wire_put_range(struct buffer *out, struct store_range range);
struct store_range wire_get_range(struct reader *in);
