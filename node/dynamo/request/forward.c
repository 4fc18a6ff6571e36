#include "node/dynamo/request/forward.h"

#include "node/dynamo/replica/congestion.h"

/* The coordinator gives up this much sooner than the origin, so that its counts arrive in time. */
#define REPLY_MARGIN_NS (50 * MILLISECOND)
/* A replica that is this much further away than another is not waited for, nor sent commands. */
#define FAR_NS (100 * MILLISECOND)
/* The same, once a nearer one has said that it is no quicker. Above any healthy round trip. */
#define REFERRED_FAR_NS (400 * MILLISECOND)

enum {
    /* A larger request is too dear to repeat on a suspicion. */
    HEDGED_BYTES_MAX = 64 << 10
};

struct forwards {
    TAILQ_HEAD(, forward) under_way; /* oldest first */
    struct table in_hand;            /* by name */
};

static struct forward *forward_of(struct task *task)
{
    return CONTAINER_OF(task, struct forward, task);
}

void forward_end(struct dynamo *dynamo, struct forward *forward, const struct dynamo_result *result)
{
    struct dynamo_request client = forward->asked.client;
    task_end(dynamo, &forward->task);
    client.done(client.context, result);
}

static void fail(struct dynamo *dynamo, struct forward *forward)
{
    struct dynamo_request client = forward->asked.client;
    struct quorum_outcome outcome = forward->outcome;
    const char *request = forward->type != WIRE_COMMAND ? "write"
                          : forward->body.size > 0      ? "command"
                                                        : "read";
    outcome.needed = dynamo_needed(dynamo->read_ring, client.quorum);
    task_end(dynamo, &forward->task);
    quorum_refuse(dynamo, &client, request, &outcome);
}

/* The replicas that it reaches, and that have not declined. */
static struct replica_list find_candidates(const struct dynamo *dynamo,
                                           const struct forward *forward)
{
    const node_id *replicas = ring_preference_list(dynamo->read_ring, forward->asked.key.position);
    struct replica_list candidates = {0};
    for (unsigned i = 0; i < ring_replica_count(dynamo->read_ring); i++) {
        bool is_candidate = dynamo_reaches(dynamo, replicas[i]);
        for (unsigned j = 0; j < forward->decline_count; j++) {
            is_candidate &= forward->declined[j] != replicas[i];
        }
        if (is_candidate) {
            candidates.ids[candidates.count++] = replicas[i];
        }
    }
    return candidates;
}

/* The nearest candidate but this node, or NODE_NONE. */
static node_id find_nearest(const struct dynamo *dynamo, const struct replica_list *candidates)
{
    node_id nearest = NODE_NONE;
    for (unsigned i = 0; i < candidates->count; i++) {
        if (candidates->ids[i] != dynamo->env->self &&
            (nearest == NODE_NONE || dynamo_is_nearer(dynamo, candidates->ids[i], nearest))) {
            nearest = candidates->ids[i];
        }
    }
    return nearest;
}

static int64_t round_trip_ns(const struct dynamo *dynamo, node_id peer)
{
    return peer != NODE_NONE ? membership_round_trip_ns(dynamo->membership, peer) : 0;
}

static node_id choose_coordinator(const struct dynamo *dynamo, const struct forward *forward)
{
    struct replica_list candidates = find_candidates(dynamo, forward);
    node_id nearest = find_nearest(dynamo, &candidates);
    if (replica_list_has(&candidates, forward->coordinator) &&
        !dynamo_is_slow(dynamo, forward->coordinator)) {
        return forward->coordinator;
    }
    /* All origins should send a key's commands to one replica, or their ballots would compete. */
    for (unsigned i = 0; forward->type == WIRE_COMMAND && i < candidates.count; i++) {
        if (!dynamo_is_slow(dynamo, candidates.ids[i]) &&
            round_trip_ns(dynamo, candidates.ids[i]) <= round_trip_ns(dynamo, nearest) + FAR_NS) {
            return candidates.ids[i];
        }
    }
    if (replica_list_has(&candidates, dynamo->env->self)) {
        return dynamo->env->self;
    }
    if (nearest != NODE_NONE || forward->asked.client.strictness.is_strict) {
        return nearest;
    }
    /* With no replica in reach, a fallback coordinates. */
    struct node_set skipped = dynamo_unreachable(dynamo);
    for (unsigned i = 0; i < forward->decline_count; i++) {
        node_set_add(&skipped, forward->declined[i]);
    }
    return ring_next_node(dynamo->read_ring, forward->asked.key.position, &skipped);
}

/* Behind a cut, another replica may get a strict quorum where this one cannot. */
static bool has_better_hope(const struct dynamo *dynamo, const struct forward *forward)
{
    const node_id *replicas = ring_preference_list(dynamo->read_ring, forward->asked.key.position);
    unsigned reachable = 0;
    for (unsigned i = 0; i < ring_replica_count(dynamo->read_ring); i++) {
        reachable += dynamo_reaches(dynamo, replicas[i]);
    }
    struct replica_list candidates = find_candidates(dynamo, forward);
    return reachable >= dynamo_needed(dynamo->read_ring, forward->asked.client.quorum) &&
           candidates.count > replica_list_has(&candidates, forward->coordinator);
}

static bool is_out_of_time(const struct dynamo *dynamo, const struct forward *forward)
{
    return task_is_out_of_time(dynamo, forward->asked.deadline_ns - REPLY_MARGIN_NS);
}

static void await_coordinator(struct dynamo *dynamo, struct forward *forward)
{
    int64_t now_ns = env_now_ns(dynamo->env);
    int64_t patience_ns = congestion_patience_ns(dynamo, forward->coordinator, now_ns);
    if (patience_ns > FAR_NS) {
        struct replica_list candidates = find_candidates(dynamo, forward);
        node_id nearest = find_nearest(dynamo, &candidates);
        patience_ns = MIN(patience_ns, (forward->is_referred ? REFERRED_FAR_NS : FAR_NS) +
                                           2 * round_trip_ns(dynamo, nearest));
    }
    if (forward->body.size > HEDGED_BYTES_MAX) {
        patience_ns += task_storing_allowance_ns(forward->body.size);
        forward->task.retry.count = MIN(forward->task.retry.count, 1);
    }
    task_wait(&forward->task, now_ns, patience_ns, forward->asked.deadline_ns);
}

void forward_send(struct dynamo *dynamo, struct forward *forward)
{
    forward->coordinator = choose_coordinator(dynamo, forward);
    if (forward->coordinator == NODE_NONE || is_out_of_time(dynamo, forward) ||
        forward->attempts >= VERSION_ATTEMPT_MOVED) {
        fail(dynamo, forward);
        return;
    }
    const struct key_request *asked = &forward->asked;
    struct attempt_news news = attempts_send(dynamo, &forward->entry, forward->coordinator);
    struct buffer *out =
        wire_begin_dated(dynamo, forward->type, forward->task.number, forward->generation);
    wire_put_key(out, asked->key);
    codec_put_varint(out, asked->client.quorum);
    codec_put_u8(out, asked->client.strictness.is_strict);
    codec_put_varint(
        out, (uint64_t)MAX(asked->deadline_ns - REPLY_MARGIN_NS - env_now_ns(dynamo->env), 1));
    codec_put_u64(out, forward->entry.sequence);
    codec_put_u8(out, (uint8_t)forward->attempts);
    codec_put_u8(out, news.has_moved);
    codec_put_u64(out, news.first_over);
    codec_put_u64(out, news.last_over);
    codec_put_u8(out, has_better_hope(dynamo, forward));
    buffer_append(out, buffer_slice(&forward->body));
    wire_send(dynamo, forward->coordinator);
    dynamo->counters.forwarded_writes +=
        forward->attempts == 0 && forward->coordinator != dynamo->env->self;
    forward->attempts++;
    forward->inquired_ns = NEVER;
    retry_stop(&forward->task.retry);
    await_coordinator(dynamo, forward);
}

static void send_again(struct dynamo *dynamo, struct forward *forward)
{
    dynamo->counters.retried_writes++;
    forward->outcome.in_sync = forward->outcome.answered = 0;
    forward_send(dynamo, forward);
}

/* The others may be better connected, but only a few are tried. */
static void on_refused(struct dynamo *dynamo, struct forward *forward, bool has_done_nothing,
                       node_id next)
{
    forward->declined_attempts += has_done_nothing;
    REQUIRE(forward->declined_attempts <= forward->attempts);
    if (forward->declined_attempts == forward->attempts) {
        /* With no copy anywhere it can begin again, and need not count as moved. */
        attempts_end(dynamo, &forward->entry);
        forward->entry = (struct attempt_entry){.sequence = dynamo_next_sequence(dynamo)};
    }
    if (next != NODE_NONE) {
        forward->coordinator = next;
        forward->is_referred = true;
        node_set_remove(&dynamo->slow, next); /* the other has just heard from it */
        forward_send(dynamo, forward);
        return;
    }
    REQUIRE(forward->decline_count < FORWARD_DECLINES_MAX);
    forward->declined[forward->decline_count++] = forward->coordinator;
    if (forward->decline_count >= ring_replica_count(dynamo->read_ring) + 2) {
        fail(dynamo, forward);
    } else {
        forward_send(dynamo, forward);
    }
}

static void on_written(struct dynamo *dynamo, struct forward *forward, struct reader *in)
{
    unsigned attempt = codec_get_u8(in);
    struct quorum_outcome outcome = {.verdict =
                                         (enum quorum_verdict)codec_get_bounded(in, QUORUM_FAILED)};
    outcome.in_sync = (unsigned)codec_get_bounded(in, QUORUM_TARGETS_MAX);
    outcome.answered = (unsigned)codec_get_bounded(in, QUORUM_TARGETS_MAX);
    outcome.failed_node = node_id_decode(in);
    outcome.failure = (int)codec_get_bounded(in, INT16_MAX);
    if (in->failed) {
        return;
    }
    REQUIRE_OF_PEERS(attempt < forward->attempts);
    /* A disk's failure explains more than what any other coordinator has to say. */
    if (outcome.failure != 0) {
        forward->outcome.failure = outcome.failure;
        forward->outcome.failed_node = outcome.failed_node;
    }
    bool is_met = outcome.verdict == QUORUM_MET_STRICTLY || outcome.verdict == QUORUM_MET_SLOPPILY;
    /* Only a write's last attempt counts: its copy is the one that knows there may be others. */
    if (attempt + 1 != forward->attempts && !(is_met && forward->type == WIRE_COMMAND)) {
        return;
    }
    forward->outcome.in_sync = outcome.in_sync;
    forward->outcome.answered = outcome.answered;
    if (is_met) {
        REQUIRE_OF_PEERS(outcome.verdict == QUORUM_MET_STRICTLY ||
                         !forward->asked.client.strictness.is_strict);
        forward->succeeded(dynamo, forward, outcome.verdict == QUORUM_MET_STRICTLY, in);
    } else {
        unsigned next = codec_get_u8(in);
        next |= (unsigned)codec_get_u8(in) << 8;
        on_refused(dynamo, forward, outcome.verdict == QUORUM_WAITING,
                   (node_id)(next & NODE_ID_MAX));
    }
}

static void on_reply(struct dynamo *dynamo, struct task *task, struct dynamo_message *message)
{
    struct forward *forward = forward_of(task);
    if (message->type == WIRE_WRITTEN) {
        on_written(dynamo, forward, &message->body);
    } else if (message->from == forward->coordinator && forward->inquired_ns != NEVER) {
        congestion_note_wait(dynamo, forward->inquired_ns, env_now_ns(dynamo->env));
        forward->inquired_ns = NEVER;
        if (message->type == WIRE_UNKNOWN) {
            send_again(dynamo, forward);
        }
    }
}

static void on_overdue(struct dynamo *dynamo, struct task *task)
{
    struct forward *forward = forward_of(task);
    int64_t now_ns = env_now_ns(dynamo->env);
    if (task_is_out_of_time(dynamo, forward->asked.deadline_ns)) {
        fail(dynamo, forward);
        return;
    }
    if (forward->inquired_ns != NEVER) {
        congestion_note_wait(dynamo, forward->inquired_ns, now_ns);
        congestion_note_slow(dynamo, forward->coordinator);
        if (forward->body.size <= HEDGED_BYTES_MAX && has_better_hope(dynamo, forward) &&
            !dynamo_is_slow(dynamo, choose_coordinator(dynamo, forward)) &&
            forward->coordinator != dynamo->env->self) {
            send_again(dynamo, forward);
            return;
        }
    }
    congestion_inquire(task, forward->coordinator,
                       forward->asked.key.bytes.size + forward->body.size + 128);
    forward->inquired_ns = now_ns;
    await_coordinator(dynamo, forward);
}

static void on_peers_changed(struct dynamo *dynamo, struct task *task,
                             const struct node_set *restarted)
{
    node_id coordinator = forward_of(task)->coordinator;
    if (!dynamo_reaches(dynamo, coordinator) || node_set_has(restarted, coordinator)) {
        send_again(dynamo, forward_of(task));
    }
}

static void discard(struct dynamo *dynamo, struct task *task)
{
    TAILQ_REMOVE(&dynamo->forwards->under_way, forward_of(task), link);
    attempts_end(dynamo, &forward_of(task)->entry);
    buffer_free(&forward_of(task)->body);
    free(forward_of(task));
}

void *forward_begin(struct dynamo *dynamo, enum wire_type type, const struct key_request *asked,
                    size_t owner_bytes)
{
    static const struct task_kind kind = {on_reply, on_overdue, on_peers_changed, discard, false};
    REQUIRE(owner_bytes >= sizeof(struct forward) && asked->client.quorum != 0);
    struct forward *forward = memory_zeroed(1, owner_bytes);
    task_begin(dynamo, &forward->task, &kind);
    forward->type = type;
    forward->asked = *asked;
    forward->generation = dynamo->generation;
    forward->entry.sequence = forward->task.number;
    TAILQ_INSERT_TAIL(&dynamo->forwards->under_way, forward, link);
    return forward;
}

int64_t forwards_oldest_write_ns(const struct dynamo *dynamo)
{
    const struct forward *forward;
    TAILQ_FOREACH (forward, &dynamo->forwards->under_way, link) {
        if (forward->type == WIRE_FORWARD) {
            return forward->asked.deadline_ns - DYNAMO_DEADLINE_NS;
        }
    }
    return NEVER;
}

/* The coordinator. */

static size_t size_of(const struct forwarded *forwarded)
{
    return sizeof *forwarded + forwarded->asked.key.bytes.size + forwarded->body.size;
}

static void release(struct dynamo *dynamo, struct forwarded *forwarded)
{
    table_remove(&dynamo->forwards->in_hand, &forwarded->entry);
    slab_release(&dynamo->slabs, forwarded, size_of(forwarded));
}

static void send_written(struct dynamo *dynamo, const struct forwarded *forwarded,
                         const struct quorum_outcome *outcome, struct slice answer)
{
    struct buffer *out = wire_begin(dynamo, WIRE_WRITTEN, forwarded->name[1]);
    codec_put_u8(out, forwarded->attempt);
    codec_put_varint(out, outcome->verdict);
    codec_put_varint(out, outcome->in_sync);
    codec_put_varint(out, outcome->answered);
    codec_put_varint(out, outcome->failed_node);
    codec_put_varint(out, (uint64_t)outcome->failure);
    buffer_append(out, answer);
    wire_send(dynamo, forwarded->id.node);
}

void forward_answer(struct dynamo *dynamo, struct forwarded *forwarded,
                    const struct quorum_outcome *outcome, struct slice answer)
{
    REQUIRE_IF(outcome->verdict == QUORUM_WAITING, !forwarded->has_begun);
    send_written(dynamo, forwarded, outcome, answer);
    release(dynamo, forwarded);
}

void forward_refer(struct dynamo *dynamo, struct forwarded *forwarded,
                   struct quorum_outcome outcome, node_id next)
{
    uint16_t named = htole16(next);
    outcome.verdict = forwarded->has_begun ? QUORUM_FAILED : QUORUM_WAITING;
    forward_answer(dynamo, forwarded, &outcome, slice_of(&named, sizeof named));
}

static struct forwarded *find(const struct dynamo *dynamo, const struct dynamo_message *message)
{
    uint64_t name[2] = {message->from, message->number};
    struct table_entry *entry = table_find(&dynamo->forwards->in_hand, slice_of(name, sizeof name));
    return entry != NULL ? CONTAINER_OF(entry, struct forwarded, entry) : NULL;
}

static bool declines(struct dynamo *dynamo, const struct forwarded *forwarded, bool has_better_hope)
{
    const struct dynamo_request *asked = &forwarded->asked.client;
    struct quorum_outcome outcome = {QUORUM_WAITING, .failure = store_failure(dynamo->store)};
    const node_id *replicas =
        ring_preference_list(dynamo->read_ring, forwarded->asked.key.position);
    for (unsigned i = 0; outcome.failure == 0 && i < ring_replica_count(dynamo->read_ring); i++) {
        outcome.answered = outcome.in_sync += dynamo_reaches(dynamo, replicas[i]);
    }
    outcome.failed_node = dynamo->env->self;
    if (outcome.failure == 0 && !(has_better_hope && congestion_is_behind(dynamo)) &&
        (outcome.in_sync >= dynamo_needed(dynamo->read_ring, asked->quorum) ||
         !(has_better_hope || asked->strictness.is_strict))) {
        return false;
    }
    send_written(dynamo, forwarded, &outcome, slice_of(NULL, 0));
    return true;
}

struct forwarded *forward_take(struct dynamo *dynamo, struct dynamo_message *message)
{
    struct reader *in = &message->body;
    struct forwarded head = {.name = {message->from, message->number},
                             .generation = message->generation};
    head.asked.key = wire_get_key(in);
    head.asked.client.quorum = (unsigned)codec_get_bounded(in, DYNAMO_MAJORITY);
    head.asked.client.strictness.is_strict = codec_get_u8(in) != 0;
    head.asked.deadline_ns =
        env_now_ns(dynamo->env) + (int64_t)codec_get_bounded(in, DYNAMO_DEADLINE_NS);
    head.id = (struct dot){message->from, codec_get_u64(in)};
    head.attempt = (uint8_t)codec_get_bounded(in, VERSION_ATTEMPT_MOVED - 1);
    struct attempt_news news = {.has_moved = head.has_moved = codec_get_u8(in) != 0};
    news.first_over = codec_get_u64(in);
    news.last_over = codec_get_u64(in);
    bool has_better_hope = codec_get_u8(in) != 0;
    if (in->failed || head.asked.client.quorum == 0 ||
        !attempts_admit(dynamo, head.id, head.attempt, news)) {
        return NULL;
    }
    /* A command has one effect under all its attempts, whereas each at a write makes a copy. */
    struct forwarded *earlier =
        message->type == WIRE_COMMAND && head.attempt > 0 ? find(dynamo, message) : NULL;
    if (earlier != NULL) {
        env_reach(dynamo->env, RARE_RETRY_JOINED);
        earlier->attempt = (uint8_t)MAX(earlier->attempt, head.attempt);
        earlier->has_moved |= head.has_moved;
        return NULL;
    }
    if (declines(dynamo, &head, has_better_hope)) {
        return NULL;
    }
    head.body = slice_prefix(in->rest, message->type == WIRE_COMMAND ? in->rest.size : 0);
    struct forwarded *forwarded = slab_allocate(&dynamo->slabs, size_of(&head));
    *forwarded = head;
    forwarded->asked.key.bytes = slice_copy_to(forwarded->bytes, head.asked.key.bytes);
    forwarded->body = slice_copy_to(forwarded->bytes + head.asked.key.bytes.size, head.body);
    table_add(&dynamo->forwards->in_hand, &forwarded->entry,
              slice_of(forwarded->name, sizeof forwarded->name));
    return forwarded;
}

/* The answer takes the fast lane, behind any true reply. */
void forward_receive_inquiry(struct dynamo *dynamo, struct dynamo_message *message)
{
    bool is_under_way = find(dynamo, message) != NULL || congestion_is_behind(dynamo) ||
                        acks_owe(dynamo, message->from, message->number);
    wire_begin(dynamo, is_under_way ? WIRE_UNDER_WAY : WIRE_UNKNOWN, message->number);
    wire_send(dynamo, message->from);
}

void forwards_create(struct dynamo *dynamo)
{
    dynamo->forwards = memory_zeroed(1, sizeof *dynamo->forwards);
    TAILQ_INIT(&dynamo->forwards->under_way);
}

void forwards_destroy(struct dynamo *dynamo)
{
    struct table *in_hand = &dynamo->forwards->in_hand;
    while (in_hand->oldest != NULL) {
        release(dynamo, CONTAINER_OF(in_hand->oldest, struct forwarded, entry));
    }
    table_free(in_hand);
    free(dynamo->forwards);
}
