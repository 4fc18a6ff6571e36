/*
 * Both lanes in shared memory. A turn's messages to one peer are published together. A short one
 * lies in the ring, and a long one in its sender's outbox, where the receiver reads it in place.
 * One that the outbox cannot take whole goes in pieces, through the ring itself if need be. What
 * finds no room waits in order in the sender, up to a bound for each lane, and is lost beyond it.
 */
#include "node/io/host_parts.h"

#include "node/io/outbox.h"

/* A page of the outbox that goes unused for this long is given back. */
#define OUTBOX_IDLE_NS SECOND

enum {
    /* Some 100,000 small writes to one peer: more than clients may have in flight. */
    FAST_WAITING_BYTES_MAX = 16 << 20,
    BULK_WAITING_BYTES_MAX = 96 << 20,

    /* A tag holds the sender's incarnation, then the receiver's, and then these flags. */
    FLAG_BITS = 3,
    IS_LENT = 1, /* the ring has only an outbox_part */
    IS_CONTINUATION = 2,
    HAS_MORE = 4,
    INCARNATION_MASK = (1 << ENV_INCARNATION_BITS) - 1,
};

_Static_assert(2 * ENV_INCARNATION_BITS + FLAG_BITS <= SPSC_TAG_BITS, "a tag holds all that");
_Static_assert((int)MESSAGE_FAST_BYTES_MAX <= (int)SPSC_MESSAGE_BYTES_MAX,
               "only the bulk lane has pieces");

struct lane {
    struct buffer waiting;
    size_t waiting_offset;
    size_t sent_bytes; /* of the first message that waits */
};

struct ring_link {
    struct spsc_writer writer; /* opened on first use, so that an unused ring is never touched */
    struct peer peer;          /* the receiver of what waits */
    struct lane lanes[ENV_LANE_BULK + 1];
    struct buffer pieces; /* of the message that is arriving from it */
};

struct ring_lanes {
    struct node_set written; /* the peers that have been sent something since the last flush */
    struct outbox outbox;
    bool has_reclaimed; /* in this turn */
    struct timer outbox_idle;
    struct ring_link to[]; /* indexed by id */
};

static struct ring_link *open_link(struct host *host, node_id id)
{
    const struct segment *segment = &host->setup->segment;
    struct ring_link *link = &host->rings->to[id];
    if (link->writer.queue == NULL) {
        link->writer =
            spsc_writer(segment_ring(segment, host->env.self, id), segment->ring_capacity);
    }
    return link;
}

static void await_outbox_idle(struct host *host)
{
    env_start_real_timer_at(&host->env, &host->rings->outbox_idle,
                            env_real_now_ns(&host->env) + OUTBOX_IDLE_NS);
}

static void check_outbox_idle(void *context)
{
    struct host *host = context;
    struct outbox *outbox = &host->rings->outbox;
    outbox_reclaim(outbox, (struct peer){0});
    if (outbox->used_bytes > 0 || outbox->loans.count > 0) {
        await_outbox_idle(host);
    }
    outbox_release_pages(outbox);
}

/* Returns how many bytes of `rest` it has put, or 0 if there is no room. */
static size_t put_piece(struct host *host, struct ring_link *link, struct slice rest, uint64_t tag)
{
    struct ring_lanes *rings = host->rings;
    struct outbox *outbox = &rings->outbox;
    if (rest.size > SPSC_MESSAGE_BYTES_MAX && outbox->size > 0) {
        if (!rings->has_reclaimed) {
            rings->has_reclaimed = true;
            outbox_reclaim(outbox, (struct peer){0});
        }
        struct outbox_part part;
        if (outbox_find_gap(outbox, link->peer.id, MIN(rest.size, outbox_share(outbox)), &part)) {
            tag |= IS_LENT | (part.size < rest.size ? HAS_MORE : 0);
            if (!spsc_put(&link->writer, tag, slice_of(&part, sizeof part))) {
                return 0;
            }
            memcpy(outbox->memory + part.offset, rest.data, part.size);
            outbox_lend(outbox,
                        (struct outbox_loan){part, link->peer, &link->writer, link->writer.tail});
            if (!timer_is_running(&rings->outbox_idle)) {
                await_outbox_idle(host);
            }
            return part.size;
        }
        /* It may wait for this peer to give room back, but for no other. */
        if (outbox->lent_bytes[link->peer.id] > 0) {
            return 0;
        }
    }
    struct slice piece = slice_prefix(rest, SPSC_MESSAGE_BYTES_MAX);
    tag |= piece.size < rest.size ? HAS_MORE : 0;
    return spsc_put(&link->writer, tag, piece) ? piece.size : 0;
}

static uint64_t tag_for(const struct host *host, struct peer to)
{
    return ((uint64_t)host->env.incarnation << ENV_INCARNATION_BITS | to.incarnation) << FLAG_BITS;
}

/* False if some of it must wait until the peer calls. */
static bool put(struct host *host, struct ring_link *link, struct lane *lane, struct slice message)
{
    /* Even if nothing fits: a restarted peer must be called to clear out its predecessor's ring. */
    node_set_add(&host->rings->written, link->peer.id);
    for (bool has_asked = false; lane->sent_bytes < message.size;) {
        size_t size =
            put_piece(host, link, slice_after(message, lane->sent_bytes),
                      tag_for(host, link->peer) | (lane->sent_bytes > 0 ? IS_CONTINUATION : 0));
        if (size == 0 && has_asked) {
            return false;
        }
        if (size == 0) {
            spsc_want_room(&link->writer);
            host->rings->has_reclaimed = false;
        }
        has_asked = size == 0;
        lane->sent_bytes += size;
    }
    lane->sent_bytes = 0;
    return true;
}

static void drop_waiting(struct ring_link *link)
{
    for (size_t i = 0; i < COUNT_OF(link->lanes); i++) {
        buffer_free(&link->lanes[i].waiting);
        link->lanes[i] = (struct lane){0};
    }
}

void ring_lanes_forget(struct host *host, struct peer dead)
{
    struct ring_link *link = &host->rings->to[dead.id];
    if (link->peer.incarnation <= dead.incarnation) {
        drop_waiting(link);
    }
    outbox_reclaim(&host->rings->outbox, dead);
}

void ring_lanes_send(struct host *host, struct peer to, enum env_lane kind, struct slice message)
{
    struct ring_link *link = open_link(host, to.id);
    if (to.incarnation < link->peer.incarnation) {
        return;
    }
    if (to.incarnation > link->peer.incarnation) {
        drop_waiting(link);
    }
    link->peer = to;
    struct lane *lane = &link->lanes[kind];
    if (lane->waiting.size == 0 && message.size <= SPSC_MESSAGE_BYTES_MAX &&
        spsc_put(&link->writer, tag_for(host, to), message)) {
        node_set_add(&host->rings->written, to.id);
        return;
    }
    size_t bytes_max = kind == ENV_LANE_FAST ? FAST_WAITING_BYTES_MAX : BULK_WAITING_BYTES_MAX;
    if ((lane->waiting.size > 0 || !put(host, link, lane, message)) &&
        lane->waiting.size - lane->waiting_offset < bytes_max) {
        codec_put_bytes(&lane->waiting, message);
    }
}

static void move_waiting(struct host *host, struct ring_link *link, struct lane *lane)
{
    if (lane->waiting.size == 0) {
        return;
    }
    struct reader in =
        codec_reader(slice_after(buffer_slice(&lane->waiting), lane->waiting_offset));
    while (in.rest.size > 0 && put(host, link, lane, codec_get_bytes(&in))) {
        lane->waiting_offset = lane->waiting.size - in.rest.size;
    }
    /* Closing the gap only once it is half the buffer keeps the copying linear. */
    if (lane->waiting_offset > lane->waiting.size / 2) {
        buffer_consume(&lane->waiting, lane->waiting_offset);
        lane->waiting_offset = 0;
    }
}

struct arrival {
    struct host *host;
    node_id from;
};

/* Empty if it was meant for an earlier process, whose loans may have been taken back. */
static struct slice contents_of(const struct arrival *arrival, uint64_t tag, struct slice bytes)
{
    if ((tag >> FLAG_BITS & INCARNATION_MASK) != arrival->host->env.incarnation) {
        return slice_of("", 0);
    }
    if ((tag & IS_LENT) == 0) {
        return bytes;
    }
    struct outbox_part part;
    memcpy(&part, bytes.data, sizeof part);
    return slice_of(segment_outbox(&arrival->host->setup->segment, arrival->from) + part.offset,
                    part.size);
}

static void take_message(void *context, uint64_t tag, struct slice bytes)
{
    const struct arrival *arrival = context;
    struct peer from = {arrival->from, (uint32_t)(tag >> FLAG_BITS >> ENV_INCARNATION_BITS)};
    bytes = contents_of(arrival, tag, bytes);
    if (bytes.size == 0) {
        return;
    }
    if ((tag & (IS_CONTINUATION | HAS_MORE)) == 0) {
        links_deliver(arrival->host, from, bytes);
        return;
    }
    /* What is there at a first piece was left by a sender that died. */
    struct buffer *pieces = &arrival->host->rings->to[from.id].pieces;
    pieces->size = (tag & IS_CONTINUATION) != 0 ? pieces->size : 0;
    buffer_append(pieces, bytes);
    if ((tag & HAS_MORE) == 0) {
        links_deliver(arrival->host, from, buffer_slice(pieces));
        buffer_free(pieces);
    }
}

static void show_message(void *context, uint64_t tag, struct slice bytes)
{
    const struct env_handler *handler = &((const struct arrival *)context)->host->handler;
    bytes = contents_of(context, tag, bytes);
    if (bytes.size > 0 && (tag & (IS_CONTINUATION | HAS_MORE)) == 0) {
        handler->foresee(handler->context, bytes);
    }
}

static void call(const struct node_setup *setup, node_id id)
{
    doorbell_ring(&segment_node(&setup->segment, id)->doorbell, setup->doorbells[id], setup->id);
}

void ring_lanes_answer(struct host *host, const struct node_set *callers)
{
    const struct segment *segment = &host->setup->segment;
    NODE_SET_FOREACH (caller, callers) {
        spsc_prefetch(segment_ring(segment, caller, host->env.self), segment->ring_capacity);
    }
    if (host->handler.foresee != NULL) {
        NODE_SET_FOREACH (caller, callers) {
            spsc_peek(segment_ring(segment, caller, host->env.self), segment->ring_capacity,
                      show_message, &(struct arrival){host, caller});
        }
    }
    NODE_SET_FOREACH (caller, callers) {
        struct ring_link *link = &host->rings->to[caller];
        move_waiting(host, link, &link->lanes[ENV_LANE_FAST]);
        move_waiting(host, link, &link->lanes[ENV_LANE_BULK]);
        if (spsc_drain(segment_ring(segment, caller, host->env.self), segment->ring_capacity,
                       take_message, &(struct arrival){host, caller})) {
            call(host->setup, caller);
        }
    }
}

void ring_lanes_flush(struct host *host)
{
    struct ring_lanes *rings = host->rings;
    rings->has_reclaimed = false;
    NODE_SET_FOREACH (id, &rings->written) {
        spsc_publish(&rings->to[id].writer);
        call(host->setup, id);
        node_set_remove(&rings->written, id);
    }
}

bool ring_lanes_have_backlog(const struct host *host)
{
    for (node_id id = 1; id <= host->setup->segment.node_count; id++) {
        const struct lane *lanes = host->rings->to[id].lanes;
        if (lanes[ENV_LANE_FAST].waiting.size + lanes[ENV_LANE_BULK].waiting.size > 0) {
            return true;
        }
    }
    return false;
}

struct inheritance {
    struct outbox *outbox;
    struct outbox_loan loan;
};

static void inherit_loan(void *context, uint64_t tag, struct slice bytes)
{
    struct inheritance *found = context;
    if ((tag & IS_LENT) != 0) {
        found->loan.to.incarnation = tag >> FLAG_BITS & INCARNATION_MASK;
        memcpy(&found->loan.part, bytes.data, sizeof found->loan.part);
        outbox_lend(found->outbox, found->loan);
    }
}

void ring_lanes_open(struct host *host)
{
    const struct segment *segment = &host->setup->segment;
    size_t count = segment->node_count + 1U;
    struct ring_lanes *rings = host->rings =
        memory_zeroed(1, sizeof *rings + count * sizeof *rings->to);
    if (segment->outbox_bytes == 0 || host->env.self > segment->ringed_count) {
        return;
    }
    rings->outbox = (struct outbox){segment_outbox(segment, host->env.self), segment->outbox_bytes,
                                    .lent_bytes = memory_zeroed(count, sizeof(size_t))};
    rings->outbox_idle = timer_make(check_outbox_idle, host);
    if (atomic_load(&host->place->ended) == 0) {
        return;
    }
    /* A peer may yet read what an earlier process lent it, or be paused in the midst of that. */
    for (node_id id = 1; id <= segment->ringed_count; id++) {
        if (id != host->env.self) {
            struct spsc_writer *ring = &open_link(host, id)->writer;
            spsc_peek(ring->queue, ring->capacity, inherit_loan,
                      &(struct inheritance){&rings->outbox, {{0}, {id, 0}, ring, ring->tail}});
        }
    }
    check_outbox_idle(host);
}
