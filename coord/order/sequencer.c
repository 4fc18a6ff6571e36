/* The leader passes messages on, gathers the acknowledgements, and announces the horizon. */
#include "coord/order/sequencer.h"

void sequencer_free(struct order *order)
{
    struct sequencer *sequencer = order->sequencer;
    if (sequencer == NULL) {
        return;
    }
    NODE_SET_FOREACH (id, &sequencer->members) {
        ARRAY_FREE(&sequencer->seats[id].reaches);
    }
    env_cancel_deferred(order->env, &sequencer->flush);
    item_list_free(&sequencer->passed_on);
    buffer_free(&sequencer->best_held);
    free(sequencer);
    order->sequencer = NULL;
}

bool sequencer_is_steady(const struct order *order)
{
    const struct sequencer *sequencer = order->sequencer;
    return !order->is_ordered ||
           (sequencer != NULL && node_set_equal(&sequencer->installed, &sequencer->members));
}

void sequencer_take(struct sequencer *sequencer, struct item *item)
{
    item->index = ++sequencer->last_index;
    ARRAY_PUSH(&sequencer->passed_on, item);
}

/* Of those that have been sent, and that some member may lack. */
static size_t bytes_in_flight(const struct sequencer *sequencer)
{
    size_t unsent = sequencer->last_index - sequencer->sent_index;
    return item_list_bytes(&sequencer->passed_on, sequencer->passed_on.count - unsent);
}

/* One batch, of those after `index` and up to `last`. Returns the last index in it. */
static uint64_t put_batch(struct order *order, uint64_t index, uint64_t last)
{
    const struct sequencer *sequencer = order->sequencer;
    struct buffer *out = order_begin(order, ORDER_MULTICAST);
    codec_put_varint(out, index + 1);
    for (; index < last && out->size < ORDER_WINDOW_BYTES; index++) {
        item_put(out, sequencer->passed_on
                          .items[sequencer->passed_on.count - (sequencer->last_index - index)]);
    }
    return index;
}

static void send_horizon(struct order *order, node_id to, bool wants_ack)
{
    const struct seat *seat = &order->sequencer->seats[to];
    struct buffer *out = order_begin(order, ORDER_DELIVER);
    codec_put_varint(out, order->sequencer->horizon);
    codec_put_u8(out, wants_ack);
    for (size_t i = 0; i < seat->reaches.count; i++) {
        codec_put_varint(out, seat->reaches.items[i].number);
        codec_put_varint(out, seat->reaches.items[i].receivers);
    }
    env_send(order->env, to);
}

/* Those that every member holds need not be kept, but for the count that their senders are owed. */
static void retire_items(struct sequencer *sequencer, uint64_t held_by_all)
{
    size_t count = 0;
    for (; count < sequencer->passed_on.count &&
           sequencer->passed_on.items[count]->index <= held_by_all;
         count++) {
        const struct item *item = sequencer->passed_on.items[count];
        sequencer->highest_stamp = MAX(sequencer->highest_stamp, item->stamp);
        if (node_set_has(&sequencer->members, item->sender)) {
            ARRAY_PUSH(&sequencer->seats[item->sender].reaches,
                       (struct reach){item->stamp, item->number, item->receivers});
        }
    }
    item_list_drop(&sequencer->passed_on, count);
}

static uint64_t find_horizon(struct sequencer *sequencer)
{
    uint64_t held_by_all = sequencer->last_index;
    uint64_t horizon = UINT64_MAX;
    NODE_SET_FOREACH (id, &sequencer->members) {
        held_by_all = MIN(held_by_all, sequencer->seats[id].received);
        horizon = MIN(horizon, sequencer->seats[id].safe_clock);
    }
    retire_items(sequencer, held_by_all);
    for (size_t i = 0; i < sequencer->passed_on.count; i++) {
        horizon = MIN(horizon, MAX(sequencer->passed_on.items[i]->stamp, 1) - 1);
    }
    return MIN(horizon, sequencer->highest_stamp);
}

static void flush(void *context)
{
    struct order *order = context;
    struct sequencer *sequencer = order->sequencer;
    if (!sequencer_is_steady(order)) {
        return;
    }
    uint64_t horizon = find_horizon(sequencer);
    while (sequencer->sent_index < sequencer->last_index &&
           bytes_in_flight(sequencer) < ORDER_IN_FLIGHT_BYTES) {
        uint64_t first = sequencer->sent_index;
        sequencer->sent_index = put_batch(order, first, sequencer->last_index);
        NODE_SET_FOREACH (id, &sequencer->members) {
            struct seat *seat = &sequencer->seats[id];
            seat->progress_ns =
                seat->received == first ? env_now_ns(order->env) : seat->progress_ns;
            /* Always by the bulk lane, or a small one could overtake a large one. */
            env_send_bulk(order->env, id);
        }
    }
    if (horizon > sequencer->horizon) {
        sequencer->horizon = horizon;
        NODE_SET_FOREACH (id, &sequencer->members) {
            send_horizon(order, id, false);
        }
    }
    order_keep_ticking(order);
}

static struct seat *seat_of(struct order *order, node_id id)
{
    struct sequencer *sequencer = order->sequencer;
    if (sequencer == NULL || !sequencer->is_settled || !node_set_has(&sequencer->members, id)) {
        return NULL;
    }
    env_defer(order->env, &sequencer->flush);
    return &sequencer->seats[id];
}

static void take_promise(struct seat *seat)
{
    if (seat->sequence >= seat->promised_sequence) {
        seat->safe_clock = MAX(seat->safe_clock, seat->promised_clock);
    }
}

void sequencer_on_publish(struct order *order, node_id from, struct reader *in)
{
    struct seat *seat = seat_of(order, from);
    while (seat != NULL && in->rest.size > 0) {
        uint64_t sequence = codec_get_varint(in);
        struct item *item = item_get(in, 0);
        if (item == NULL || sequence != seat->sequence + 1) {
            free(item);
            continue;
        }
        seat->sequence = sequence;
        seat->safe_clock = MAX(seat->safe_clock, item->stamp);
        take_promise(seat);
        sequencer_take(order->sequencer, item);
    }
}

static void count_receivers(struct sequencer *sequencer, const struct seat *seat, struct reader *in)
{
    uint64_t first = sequencer->last_index - sequencer->passed_on.count + 1;
    while (in->rest.size > 0) {
        uint64_t index = codec_get_varint(in);
        uint64_t receivers = codec_get_bounded(in, UINT32_MAX);
        if (index > seat->received && index >= first && index <= sequencer->last_index) {
            sequencer->passed_on.items[index - first]->receivers += receivers;
        }
    }
}

void sequencer_on_ack(struct order *order, node_id from, struct reader *in)
{
    struct seat *seat = seat_of(order, from);
    if (seat == NULL) {
        return;
    }
    uint64_t received = codec_get_bounded(in, order->sequencer->sent_index);
    uint64_t clock = codec_get_varint(in);
    uint64_t sequence = codec_get_varint(in);
    uint64_t horizon = codec_get_varint(in);
    if (in->failed) {
        return;
    }
    node_set_add(&order->sequencer->installed, from);
    count_receivers(order->sequencer, seat, in);
    seat->progress_ns = received > seat->received ? env_now_ns(order->env) : seat->progress_ns;
    seat->received = MAX(seat->received, received);
    seat->horizon = MAX(seat->horizon, horizon);
    if (clock > seat->promised_clock) {
        seat->promised_clock = clock;
        seat->promised_sequence = sequence;
        take_promise(seat);
    }
    size_t kept = 0;
    for (size_t i = 0; i < seat->reaches.count; i++) {
        if (seat->reaches.items[i].stamp > seat->horizon) {
            seat->reaches.items[kept++] = seat->reaches.items[i];
        }
    }
    seat->reaches.count = kept;
}

/* False if the member lacks nothing. */
static bool pursue_member(struct order *order, node_id id, size_t bytes)
{
    struct sequencer *sequencer = order->sequencer;
    struct seat *seat = &sequencer->seats[id];
    bool lacks_messages = seat->received < sequencer->sent_index;
    if (!lacks_messages && seat->horizon >= sequencer->horizon) {
        return false;
    }
    if (env_now_ns(order->env) - seat->progress_ns >= order_patience_ns(order, id, bytes)) {
        seat->progress_ns = env_now_ns(order->env);
        if (lacks_messages) {
            membership_doubt(order->membership, id);
            put_batch(order, seat->received, sequencer->sent_index);
            env_send_bulk(order->env, id);
        }
        send_horizon(order, id, true);
    }
    return true;
}

bool sequencer_tick(struct order *order)
{
    struct sequencer *sequencer = order->sequencer;
    if (sequencer == NULL || !election_is_elected(order->election)) {
        return false;
    }
    if (settlement_pursue(order)) {
        return true;
    }
    size_t bytes = bytes_in_flight(sequencer);
    bool is_busy = false;
    NODE_SET_FOREACH (id, &sequencer->members) {
        is_busy |= pursue_member(order, id, bytes);
    }
    return is_busy;
}

void sequencer_view_changed(struct order *order)
{
    const struct view *view = election_view(order->election);
    sequencer_free(order);
    if (view->leader != order->env->self) {
        return;
    }
    size_t seat_count = node_set_highest(&view->members) + 1U;
    struct sequencer *sequencer =
        memory_zeroed(1, sizeof *sequencer + seat_count * sizeof *sequencer->seats);
    sequencer->members = view->members;
    sequencer->flush = timer_make(flush, order);
    order->sequencer = sequencer;
    settlement_pursue(order);
    order_keep_ticking(order);
}
