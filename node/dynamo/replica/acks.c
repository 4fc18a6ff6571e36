#include "node/dynamo/replica/acks.h"

struct waiting_ack {
    uint64_t change;
    uint64_t number;
    node_id to;
    struct ack ack;
    struct buffer value; /* empty for a mere ack */
};

struct acks {
    ARRAY(struct waiting_ack) queue;
};

void acks_create(struct dynamo *dynamo)
{
    dynamo->acks = memory_zeroed(1, sizeof *dynamo->acks);
}

void acks_destroy(struct dynamo *dynamo)
{
    ARRAY_FOREACH (waiting, &dynamo->acks->queue) {
        buffer_free(&waiting->value);
    }
    ARRAY_FREE(&dynamo->acks->queue);
    free(dynamo->acks);
}

/* Only the first is looked at when the disk has caught up. */
void acks_verify(const struct dynamo *dynamo)
{
    const struct waiting_ack *queue = dynamo->acks->queue.items;
    size_t count = dynamo->acks->queue.count;
    REQUIRE_IF(count > 0, queue[0].change <= queue[count - 1].change);
    REQUIRE_IF(count > 0, queue[count - 1].change <= store_latest(dynamo->store));
}

/* False if it has to wait. */
static bool try_send(struct dynamo *dynamo, struct waiting_ack *waiting)
{
    int failure = waiting->ack.failure;
    if (failure == 0 && waiting->change > store_durable(dynamo->store)) {
        failure = store_failure(dynamo->store);
        if (failure == 0) {
            return false;
        }
    }
    REQUIRE(waiting->number != 0);
    if (failure == 0 && waiting->value.size > 0) {
        buffer_append(wire_begin(dynamo, WIRE_VALUE, waiting->number),
                      buffer_slice(&waiting->value));
    } else {
        struct buffer *out = wire_begin(dynamo, WIRE_STORED, waiting->number);
        uint8_t *at = buffer_reserve(out, (size_t)6 * CODEC_VARINT_BYTES_MAX);
        at = codec_write_u64(at, waiting->ack.highest);
        at = codec_write_varint(at, waiting->ack.promised);
        *at++ = waiting->ack.is_in_sync;
        at = codec_write_varint(at, dynamo->refilled);
        at = codec_write_varint(at, dynamo->refilled_incarnation);
        buffer_end_at(out, codec_write_varint(at, (uint64_t)failure));
    }
    wire_send(dynamo, waiting->to);
    if (waiting->value.size > 0) {
        buffer_free(&waiting->value);
    }
    return true;
}

static void send_when_durable(struct dynamo *dynamo, node_id to, uint64_t number,
                              const struct ack *ack, struct buffer value)
{
    struct acks *acks = dynamo->acks;
    ARRAY_PUSH(&acks->queue,
               (struct waiting_ack){store_latest(dynamo->store), number, to, *ack, value});
    acks->queue.count -= try_send(dynamo, &acks->queue.items[acks->queue.count - 1]);
}

void acks_send(struct dynamo *dynamo, node_id to, uint64_t number, struct ack ack)
{
    if (number != 0) {
        send_when_durable(dynamo, to, number, &ack, (struct buffer){0});
    }
}

void acks_send_value(struct dynamo *dynamo, node_id to, uint64_t number, struct buffer *body)
{
    REQUIRE(body->size > 0);
    send_when_durable(dynamo, to, number, &(struct ack){0}, *body);
}

bool acks_owe(const struct dynamo *dynamo, node_id to, uint64_t number)
{
    ARRAY_FOREACH (waiting, &dynamo->acks->queue) {
        if (waiting->to == to && waiting->number == number) {
            return true;
        }
    }
    return false;
}

void acks_release(void *context)
{
    struct dynamo *dynamo = context;
    struct waiting_ack *queue = dynamo->acks->queue.items;
    size_t sent = 0;
    while (sent < dynamo->acks->queue.count && try_send(dynamo, &queue[sent])) {
        sent++;
    }
    ARRAY_DROP(&dynamo->acks->queue, sent);
}

bool acks_decode(struct dynamo_message *message, struct ack *ack)
{
    ack->highest = codec_get_u64(&message->body);
    ack->promised = codec_get_varint(&message->body);
    ack->is_in_sync = codec_get_u8(&message->body) != 0;
    ack->refilled = node_id_decode(&message->body);
    ack->refilled_incarnation = (uint32_t)codec_get_bounded(&message->body, UINT32_MAX);
    ack->failure = (int)codec_get_bounded(&message->body, INT16_MAX);
    return message->type == WIRE_STORED && codec_finished(&message->body);
}

bool acks_confirm(struct dynamo_message *message)
{
    struct ack ack;
    return acks_decode(message, &ack) && ack.failure == 0;
}
