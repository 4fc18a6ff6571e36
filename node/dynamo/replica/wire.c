#include "node/dynamo/replica/wire.h"

static struct buffer *begin(struct dynamo *dynamo, enum wire_type type, uint64_t number,
                            uint64_t generation)
{
    struct buffer *out = env_begin_message(dynamo->env, (uint8_t)type);
    uint8_t *at = buffer_reserve(out, (size_t)5 * CODEC_VARINT_BYTES_MAX);
    at = codec_write_u64(at, number);
    at = codec_write_u64(at, dynamo->clock.highest);
    at = codec_write_varint(at, generation);
    at = codec_write_varint(at, dynamo->notes.flush_stamp);
    buffer_end_at(out, codec_write_varint(at, dynamo->clock.lead_us));
    return out;
}

struct buffer *wire_begin(struct dynamo *dynamo, enum wire_type type, uint64_t number)
{
    return begin(dynamo, type, number, dynamo->generation);
}

struct buffer *wire_begin_dated(struct dynamo *dynamo, enum wire_type type, uint64_t number,
                                uint64_t generation)
{
    REQUIRE(generation <= dynamo->generation);
    return begin(dynamo, type, number, wire_date(dynamo, generation));
}

static void loop_back(struct dynamo *dynamo)
{
    dynamo_foresee(dynamo, buffer_slice(&dynamo->env->outgoing));
    env_loop_back(dynamo->env);
}

void wire_send(struct dynamo *dynamo, node_id to)
{
    if (to == dynamo->env->self) {
        loop_back(dynamo);
    } else {
        env_send(dynamo->env, to);
    }
}

void wire_send_bulk(struct dynamo *dynamo, node_id to)
{
    if (to == dynamo->env->self) {
        loop_back(dynamo);
    } else {
        env_send_bulk(dynamo->env, to);
    }
}

/* Returns the sender's clock. */
__attribute__((always_inline)) static inline uint64_t get_header(struct dynamo_message *message,
                                                                 struct reader in)
{
    message->number = codec_get_u64(&in);
    uint64_t clock = codec_get_u64(&in);
    message->generation = codec_get_bounded(&in, INT64_MAX);
    message->flush_stamp = codec_get_bounded(&in, clock);
    message->lead_us = codec_get_bounded(&in, HYBRID_LEAD_MAX_US);
    message->body = in;
    return clock;
}

bool wire_open(struct dynamo *dynamo, const struct message *raw, struct dynamo_message *message)
{
    message->from = raw->from;
    message->type = (enum wire_type)raw->type;
    uint64_t clock = get_header(message, raw->body);
    if (message->body.failed || !node_set_has(&dynamo->plan->members, raw->from)) {
        return false;
    }
    node_set_remove(&dynamo->slow, raw->from);
    hybrid_observe(&dynamo->clock, clock);
    dynamo->generation = MAX(dynamo->generation, message->generation);
    return true;
}

uint64_t wire_peek_number(struct slice bytes)
{
    struct reader in = codec_reader(slice_after(bytes, 1));
    return codec_get_u64(&in);
}

uint64_t wire_peek_position(struct slice bytes)
{
    struct dynamo_message message;
    get_header(&message, codec_reader(slice_after(bytes, 1)));
    return codec_get_u64(&message.body);
}

void wire_put_key(struct buffer *out, struct store_key key)
{
    codec_put_u64(out, key.position);
    codec_put_bytes(out, key.bytes);
}

struct store_key wire_get_key(struct reader *in)
{
    struct store_key key = {.position = codec_get_u64(in)};
    key.bytes = codec_get_bytes(in);
    if (key.bytes.size > DYNAMO_KEY_BYTES_MAX) {
        codec_fail(in);
    }
    return key;
}

void wire_put_span(struct buffer *out, struct span span)
{
    codec_put_varint(out, span.node);
    if (span.node != NODE_NONE) {
        codec_put_u64(out, span.first);
        codec_put_varint(out, span.last - span.first);
    }
}

struct span wire_get_span(struct reader *in)
{
    struct span span = {.node = node_id_decode(in)};
    if (span.node != NODE_NONE) {
        span.first = codec_get_u64(in);
        span.last = span.first + codec_get_bounded(in, UINT64_MAX - span.first);
    }
    return span;
}

void wire_put_range(struct buffer *out, struct store_range range)
{
    codec_put_u64(out, range.first);
    codec_put_varint(out, range.last - range.first);
}

struct store_range wire_get_range(struct reader *in)
{
    struct store_range range = {.first = codec_get_u64(in)};
    range.last = range.first + codec_get_bounded(in, UINT64_MAX - range.first);
    return range;
}
