#include "node/dynamo/request/read.h"

#include "node/dynamo/replica/congestion.h"
#include "node/dynamo/request/write.h"

struct read {
    struct task task;
    struct read_request request;
    int64_t began_ns;
    uint64_t generation;
    uint64_t least_flush_stamp; /* of those that answered */
    uint64_t forgotten;
    bool is_decided;
    bool has_hedged;
    node_id fastest_replica;
    struct slice merged; /* its own copy */
    struct quorum quorum;
    uint8_t key_bytes[];
};

static struct read *read_of(struct task *task)
{
    return CONTAINER_OF(task, struct read, task);
}

/* What is left once it is decided is repair, which has to see everything. */
static size_t bytes_max(const struct read *read)
{
    return read->is_decided ? 0 : read->request.asked.client.read_bytes_max;
}

static void ask(struct dynamo *dynamo, struct read *read, struct target *target)
{
    struct buffer *out = wire_begin(dynamo, read->request.type, read->task.number);
    REQUIRE(target->state <= TARGET_ASKED);
    wire_put_key(out, read->request.asked.key);
    /* A large value may be on its way already. If so, it will come before word of its size. */
    codec_put_varint(out, target->is_overdue ? MESSAGE_FAST_BYTES_MAX : bytes_max(read));
    codec_put_u8(out, read->request.is_linearizable);
    codec_put_varint(out, read->request.ballot);
    wire_send(dynamo, target->id);
    target->state = TARGET_ASKED;
}

/* The first that can still be asked, unless a later replica is nearer. Null if there is none. */
static struct target *next_to_ask(const struct dynamo *dynamo, struct quorum *quorum)
{
    struct target *next = NULL;
    for (unsigned i = 0; i < (next == NULL ? quorum->count : quorum->replica_count); i++) {
        struct target *target = &quorum->targets[i];
        if (target->state == TARGET_UNASKED && dynamo_reaches(dynamo, target->id) &&
            (next == NULL || dynamo_is_nearer(dynamo, target->id, next->id))) {
            next = target;
        }
    }
    return next;
}

static void ask_enough(struct dynamo *dynamo, struct read *read)
{
    struct quorum *quorum = &read->quorum;
    struct quorum_count count = quorum_count(dynamo, quorum, false);
    if (count.in_sync + count.pending_replicas < quorum->needed && !quorum->is_strict) {
        quorum_add_fallbacks(dynamo, quorum);
        read->request.ask_every_replica = true;
    }
    unsigned expected = count.in_sync;
    for (unsigned i = 0; i < quorum->replica_count; i++) {
        const struct target *replica = &quorum->targets[i];
        expected += replica->state == TARGET_ASKED && dynamo_reaches(dynamo, replica->id);
    }
    struct target *self = quorum_find(quorum, dynamo->env->self);
    if (self != NULL && self->state == TARGET_UNASKED) {
        ask(dynamo, read, self);
        expected++;
    }
    for (struct target *target; (read->request.ask_every_replica || expected < quorum->needed) &&
                                (target = next_to_ask(dynamo, quorum)) != NULL;
         expected++) {
        ask(dynamo, read, target);
    }
}

static bool is_agreed(const struct dynamo *dynamo, const struct read *read)
{
    const struct quorum *quorum = &read->quorum;
    unsigned in_sync = 0;
    unsigned second = 0;
    for (unsigned i = 0; i < quorum->holder_count; i++) {
        const struct target *target = &quorum->targets[i];
        if (target->state == TARGET_ANSWERED && !target->is_stale) {
            in_sync += target->is_in_sync && i < quorum->replica_count;
            second += target->is_second;
        }
    }
    return in_sync >= quorum->needed && second >= quorum->second_needed &&
           read->least_flush_stamp == dynamo->notes.flush_stamp;
}

static void decide(struct dynamo *dynamo, struct read *read, bool out_of_time)
{
    struct quorum_count count = quorum_count(dynamo, &read->quorum, out_of_time);
    const struct target *self =
        read->request.ballot != 0 ? quorum_find(&read->quorum, dynamo->env->self) : NULL;
    struct quorum_outcome quorum = quorum_outcome(&read->quorum, &count);
    /* A proposer waits for its own promise. */
    if (quorum.verdict == QUORUM_WAITING ||
        (self != NULL && self->state == TARGET_ASKED && count.pending > 0)) {
        return;
    }
    REQUIRE_IF(read->quorum.is_strict, quorum.verdict != QUORUM_MET_SLOPPILY);
    RECORD(merged);
    struct read_outcome outcome = {
        .quorum = quorum,
        .heard_in_sync_replica = count.in_sync > 0,
        .heard_self = self != NULL && self->state == TARGET_ANSWERED,
        .is_agreed = read->request.is_linearizable && is_agreed(dynamo, read),
        .fastest_replica = read->fastest_replica,
        .generation = read->generation,
        .forgotten = read->forgotten,
        .bytes = read->merged,
        .record = &merged,
    };
    replica_decode(dynamo, &merged, read->merged);
    hybrid_observe(&dynamo->clock, merged.latest);
    /* A sample will do, and spares the others a reading of the clock. */
    if (read->request.ballot == 0 && (read->has_hedged || dynamo->counters.reads % 8 == 0)) {
        congestion_note_wait(dynamo, read->began_ns, env_now_ns(dynamo->env));
    }
    read->is_decided = true;
    /* The client's own key outlives what `then` starts, and this task's copy does not. */
    struct read_request request = read->request;
    request.asked.key.bytes = request.asked.client.key;
    request.then(dynamo, &request, &outcome);
}

static void repair(struct dynamo *dynamo, struct read *read)
{
    for (unsigned i = 0; i < read->quorum.replica_count; i++) {
        const struct target *replica = &read->quorum.targets[i];
        if (replica->is_stale) {
            REQUIRE(replica->state == TARGET_ANSWERED);
            write_repair(dynamo, replica->id, read->request.asked.key, read->merged,
                         read->generation);
            env_reach(dynamo->env, RARE_READ_REPAIR);
            dynamo->counters.read_repairs++;
        }
    }
}

static bool awaits_a_replica(const struct dynamo *dynamo, const struct quorum *quorum)
{
    for (unsigned i = 0; i < quorum->replica_count; i++) {
        const struct target *replica = &quorum->targets[i];
        if (replica->state == TARGET_ASKED && dynamo_reaches(dynamo, replica->id)) {
            return true;
        }
    }
    return false;
}

/* First only a few round trips, after which the other replicas are asked too. */
static void await_answers(struct dynamo *dynamo, struct read *read)
{
    int64_t deadline_ns = read->request.asked.deadline_ns;
    if (read->has_hedged) {
        task_wait(&read->task, env_now_ns(dynamo->env), quorum_timeout_ns(dynamo, &read->quorum),
                  deadline_ns);
        return;
    }
    int64_t patience_ns = 0;
    for (unsigned i = 0; i < read->quorum.count; i++) {
        if (read->quorum.targets[i].state == TARGET_ASKED) {
            patience_ns =
                MAX(patience_ns,
                    congestion_patience_ns(dynamo, read->quorum.targets[i].id, read->began_ns));
        }
    }
    task_wait(&read->task, read->began_ns, patience_ns + task_copying_allowance_ns(bytes_max(read)),
              deadline_ns);
}

/* A read goes on after it is decided, to repair the replicas that answer late. */
static void advance(struct dynamo *dynamo, struct read *read, bool out_of_time)
{
    if (!read->is_decided) {
        decide(dynamo, read, out_of_time);
    }
    if (read->is_decided && read->request.type != WIRE_READ) {
        task_end(dynamo, &read->task);
    } else if (read->is_decided && (out_of_time || !awaits_a_replica(dynamo, &read->quorum))) {
        repair(dynamo, read);
        task_end(dynamo, &read->task);
    } else if (!retry_is_waiting(&read->task.retry)) {
        await_answers(dynamo, read);
    }
}

static void ask_and_advance(struct dynamo *dynamo, struct read *read)
{
    if (!read->is_decided) {
        ask_enough(dynamo, read);
    }
    advance(dynamo, read, false);
}

static void keep_merged(struct dynamo *dynamo, struct read *read, struct slice record)
{
    if (read->merged.size > 0) {
        slab_release(&dynamo->slabs, (void *)read->merged.data, read->merged.size);
    }
    read->merged = record.size > 0
                       ? slice_copy_to(slab_allocate(&dynamo->slabs, record.size), record)
                       : record;
}

/* Answers are nearly always equal, and then only the last step decodes one. */
static void absorb(struct dynamo *dynamo, struct read *read, struct target *target,
                   struct slice bytes)
{
    if (slice_equal(bytes, read->merged)) {
        return;
    }
    struct buffer encoded = {0};
    if (read->merged.size > 0) {
        RECORD(incoming);
        RECORD(so_far);
        RECORD(both);
        record_decode(&incoming, bytes);
        record_decode(&so_far, read->merged);
        record_merge(&both, &so_far, &incoming);
        record_encode(&encoded, &both);
        target->is_stale = !slice_equal(buffer_slice(&encoded), bytes);
        read->request.ask_every_replica |= target->is_stale;
        bytes = buffer_slice(&encoded);
    }
    if (!slice_equal(bytes, read->merged)) {
        for (unsigned i = 0; i < read->quorum.count; i++) {
            if (read->quorum.targets[i].state == TARGET_ANSWERED) {
                read->quorum.targets[i].is_stale = read->request.ask_every_replica = true;
            }
        }
        keep_merged(dynamo, read, bytes);
    }
    if (encoded.data != NULL) {
        buffer_free(&encoded);
    }
}

static void on_withheld(struct dynamo *dynamo, struct read *read, struct target *target,
                        size_t size)
{
    if (bytes_max(read) != 0 && size > bytes_max(read)) {
        struct dynamo_request client = read->request.asked.client;
        task_end(dynamo, &read->task);
        dynamo->counters.reads--;
        client.done(client.context, &(struct dynamo_result){.needed_bytes = size});
    } else if (target->is_overdue || read->is_decided) {
        target->is_overdue = false;
        ask(dynamo, read, target);
    }
}

static void on_reply(struct dynamo *dynamo, struct task *task, struct dynamo_message *message)
{
    struct read *read = read_of(task);
    struct reader *in = &message->body;
    struct target *target = quorum_find(&read->quorum, message->from);
    struct ack ack;
    if (target == NULL || target->state > TARGET_ASKED) {
        return;
    }
    if (message->type == WIRE_WITHHELD && target->state == TARGET_ASKED) {
        on_withheld(dynamo, read, target, codec_get_bounded(in, MESSAGE_BYTES_MAX));
    } else if (message->type == WIRE_STORED && acks_decode(message, &ack) && ack.failure != 0) {
        quorum_note_failure(&read->quorum, target, ack.failure);
        ask_and_advance(dynamo, read);
    } else if (message->type == WIRE_VALUE) {
        target->is_in_sync = codec_get_u8(in) != 0;
        uint64_t forgotten = codec_get_bounded(in, dynamo->clock.highest);
        read->forgotten = MAX(read->forgotten, forgotten);
        read->least_flush_stamp = MIN(read->least_flush_stamp, message->flush_stamp);
        absorb(dynamo, read, target, in->rest);
        target->state = TARGET_ANSWERED;
        if (read->fastest_replica == NODE_NONE &&
            target < read->quorum.targets + read->quorum.replica_count) {
            read->fastest_replica = message->from;
        }
        if (target->is_in_sync && !read->request.ask_every_replica) {
            advance(dynamo, read, false);
        } else {
            ask_and_advance(dynamo, read);
        }
    }
}

static void on_overdue(struct dynamo *dynamo, struct task *task)
{
    struct read *read = read_of(task);
    if (task_is_out_of_time(dynamo, read->request.asked.deadline_ns) ||
        (read->is_decided && read->has_hedged)) {
        advance(dynamo, read, true);
        return;
    }
    if (read->has_hedged) {
        quorum_ask_again(dynamo, &read->quorum, NULL);
    } else {
        retry_stop(&task->retry);
        for (unsigned i = 0; i < read->quorum.count; i++) {
            if (read->quorum.targets[i].state == TARGET_ASKED) {
                congestion_note_slow(dynamo, read->quorum.targets[i].id);
            }
        }
    }
    read->has_hedged = read->request.ask_every_replica = true;
    ask_and_advance(dynamo, read);
}

static void on_peers_changed(struct dynamo *dynamo, struct task *task,
                             const struct node_set *restarted)
{
    quorum_ask_again(dynamo, &read_of(task)->quorum, restarted);
    ask_and_advance(dynamo, read_of(task));
}

static void discard(struct dynamo *dynamo, struct task *task)
{
    struct read *read = read_of(task);
    keep_merged(dynamo, read, slice_of(NULL, 0));
    slab_release(&dynamo->slabs, read, sizeof *read + read->request.asked.key.bytes.size);
}

void read_start(struct dynamo *dynamo, const struct read_request *request)
{
    static const struct task_kind kind = {on_reply, on_overdue, on_peers_changed, discard,
                                          .holds_quorum = true};
    const struct key_request *asked = &request->asked;
    REQUIRE((request->ballot != 0) == (request->type == WIRE_PREPARE));
    struct read *read = slab_allocate(&dynamo->slabs, sizeof *read + asked->key.bytes.size);
    task_begin(dynamo, &read->task, &kind);
    read->request = *request;
    read->request.asked.key.bytes = slice_copy_to(read->key_bytes, asked->key.bytes);
    read->began_ns = asked->deadline_ns - DYNAMO_DEADLINE_NS;
    read->generation = dynamo->generation;
    read->least_flush_stamp = UINT64_MAX;
    read->forgotten = 0;
    read->is_decided = read->has_hedged = false;
    read->fastest_replica = NODE_NONE;
    read->merged = slice_of(NULL, 0);
    quorum_init(dynamo, &read->quorum, asked->key.position, request->quorum,
                asked->client.strictness.is_strict);
    if (request->is_linearizable) {
        quorum_add_second_ring(dynamo, &read->quorum, request->quorum);
        read->request.ask_every_replica |= read->quorum.second_needed > 0;
    }
    dynamo->counters.reads += request->type == WIRE_READ;
    ask_and_advance(dynamo, read);
}

/* On a replica, or a fallback. */

/* Returns its record. A higher promise stays, and tells the proposer that it has lost. */
static struct slice promise(struct dynamo *dynamo, const struct copy *copy, uint64_t ballot)
{
    RECORD(record);
    replica_decode(dynamo, &record, copy->bytes);
    record.promised = MAX(record.promised, ballot);
    record.latest = MAX(record.latest, ballot); /* so that a restart's clock is above it */
    return replica_save(dynamo, copy, &record, &copy->owed, NULL);
}

void read_receive(struct dynamo *dynamo, struct dynamo_message *message)
{
    struct reader *in = &message->body;
    struct store_key key = wire_get_key(in);
    uint64_t most_bytes = codec_get_varint(in);
    bool is_linearizable = codec_get_u8(in) != 0;
    uint64_t ballot = codec_get_bounded(in, dynamo->clock.highest);
    if (!codec_finished(in) || message->number == 0) {
        return;
    }
    if (ballot != 0 && store_failure(dynamo->store) != 0) {
        acks_send(dynamo, message->from, message->number,
                  (struct ack){.failure = store_failure(dynamo->store)});
        return;
    }
    struct copy copy =
        message->type == WIRE_STAMP ? replica_place(dynamo, key) : replica_find(dynamo, key);
    if (most_bytes != 0 && copy.bytes.size > most_bytes) {
        codec_put_varint(wire_begin(dynamo, WIRE_WITHHELD, message->number), copy.bytes.size);
        wire_send_bulk(dynamo, message->from);
        return;
    }
    struct slice record = ballot != 0 ? promise(dynamo, &copy, ballot) : copy.bytes;
    bool must_wait = is_linearizable && !replica_is_durable(dynamo, key);
    struct buffer later = {0};
    struct buffer *out = must_wait ? &later : wire_begin(dynamo, WIRE_VALUE, message->number);
    codec_put_u8(out, replica_is_in_sync(dynamo, &copy));
    codec_put_varint(out, ballot != 0 ? replica_forgotten_stamp(dynamo) : 0);
    buffer_append(out, record);
    if (must_wait) {
        acks_send_value(dynamo, message->from, message->number, &later);
    } else {
        wire_send(dynamo, message->from);
    }
}
