/*
 * A write, as in sections 4.4 to 4.6 of "Dynamo: Amazon's Highly Available Key-value Store"
 * (DeCandia and others, 2007). A key's replicas are the N nodes of its preference list.
 *
 * 1. Any node takes a write. It is the origin, and forwards the write to a replica, which is the
 *    coordinator: by preference the one that answered the client's read fastest.
 * 2. The coordinator gives the write a new version, which replaces those that the client had read,
 *    and stores it. The paper names a version by a vector clock. Here it gets a dot: the
 *    coordinator's id and its next sequence number. The client's context lists the dots it saw.
 * 3. The coordinator sends the key's record, which is all its versions, to the replicas, itself
 *    included. For each that it cannot reach, the next node on the ring is a fallback, and keeps
 *    the write as a hint.
 * 4. Each merges what it is sent with what it holds, and acknowledges once that is on disk.
 * 5. At W acknowledgements the coordinator tells the origin, which answers the client. A fallback's
 *    counts only once no replica is left to wait for, and never for a strict request.
 *
 * Three rules are not in the paper:
 *
 * 6. GET picks among concurrent versions by their stamps, which are times on the origins' hybrid
 *    clocks. If the replicas held a higher stamp, the origin stamps the write again above it, so
 *    that the later write wins whatever the clocks say.
 * 7. The write goes on after it is answered, until every node in reach has it or its time is up. If
 *    a replica then lacks it, some node must be left with a hint or an exchange to make.
 * 8. A node that is late, or has restarted, is sent the write again.
 *
 * That is DPUT. The other writes need no coordinator, and their origin starts at rule 3: see
 * direct.c, and for those with a ballot consensus.c. Retries between origin and coordinator are in
 * forward.c. The generation that a write carries keeps a very late copy from undoing a delete
 * whose tombstone is gone: see collection/generations.h.
 */
#include "node/dynamo/request/write.h"

#include "node/dynamo/rebalance/move.h"
#include "node/dynamo/repair/anti_entropy.h"
#include "node/dynamo/repair/hints.h"
#include "node/dynamo/replica/congestion.h"
#include "node/dynamo/request/forward.h"

/* The origin. Its forward holds a stamp, the value and the context. The answer holds the highest
 * stamp that the replicas had, or nothing if the write would pass a limit. */

struct put {
    struct forward forward;
    uint64_t stamp;
    bool is_restamped;
    /* The stamp is above that of every write that a strict quorum had before this one began. */
    bool stamp_is_checked;
};

static void stamp_and_forward(struct dynamo *dynamo, struct put *put)
{
    put->stamp = hybrid_stamp(&dynamo->clock, dynamo->env);
    memcpy(put->forward.body.data, &(uint64_t){htole64(put->stamp)}, sizeof put->stamp);
    forward_send(dynamo, &put->forward);
}

/* Rules 5 and 6. */
static void on_put_stored(struct dynamo *dynamo, struct forward *forward, bool is_strict,
                          struct reader *answer)
{
    struct put *put = CONTAINER_OF(forward, struct put, forward);
    uint64_t highest = codec_get_u64(answer);
    bool is_highest = highest <= put->stamp || put->stamp_is_checked;
    if (answer->failed) {
        forward_end(
            dynamo, forward,
            &(struct dynamo_result){
                .error = "ERR a key holds at most 1000 siblings and 64 MiB of them; read them with "
                         "DGET and replace them with one DPUT"});
    } else if (is_highest || put->is_restamped) {
        forward_end(dynamo, forward,
                    &(struct dynamo_result){.had_strict_quorum = is_strict && is_highest});
    } else {
        env_reach(dynamo->env, RARE_RESTAMPED_WRITE);
        put->is_restamped = true;
        put->stamp_is_checked = is_strict;
        stamp_and_forward(dynamo, put);
    }
}

/* Rule 1. */
void write_put(struct dynamo *dynamo, const struct key_request *asked, const struct record *covered,
               node_id preferred, struct slice value)
{
    REQUIRE(value.size <= DYNAMO_VALUE_BYTES_MAX);
    struct put *put = forward_begin(dynamo, WIRE_FORWARD, asked, sizeof *put);
    put->forward.coordinator = preferred;
    put->forward.succeeded = on_put_stored;
    codec_put_u64(&put->forward.body, 0);
    codec_put_bytes(&put->forward.body, value);
    record_encode(&put->forward.body, covered);
    stamp_and_forward(dynamo, put);
}

/* The coordinator. */

/* Rule 5. */
static void tell_origin(struct dynamo *dynamo, const struct write_request *request,
                        const struct write_outcome *outcome)
{
    uint64_t highest = htole64(outcome->highest);
    forward_answer(dynamo, request->asked.client.context, &outcome->quorum,
                   slice_of(&highest, sizeof highest));
}

static bool is_within_limits(const struct record *record)
{
    size_t bytes = 0;
    for (size_t i = 0; i < record->versions.count; i++) {
        bytes += record->versions.items[i].value.size;
    }
    return record->versions.count <= DYNAMO_SIBLINGS_MAX && bytes <= DYNAMO_SIBLING_BYTES_MAX;
}

/* Rule 2. */
void write_receive_forward(struct dynamo *dynamo, struct dynamo_message *message)
{
    struct forwarded *forwarded = forward_take(dynamo, message);
    if (forwarded == NULL) {
        return;
    }
    struct version version = {
        .id = forwarded->id,
        .dot = {dynamo->env->self, dynamo_next_sequence(dynamo)},
        .stamp = codec_get_u64(&message->body),
        .attempt = forwarded->attempt | (forwarded->has_moved ? VERSION_ATTEMPT_MOVED : 0),
    };
    version.stamp = MAX(version.stamp, 1);
    version.value = codec_get_bytes(&message->body);
    struct write_request request = {forwarded->asked, forwarded->generation,
                                    attempts_vouched(dynamo, message->from),
                                    .decided = tell_origin};
    request.asked.client.context = forwarded;
    struct copy copy = replica_find(dynamo, request.asked.key);
    RECORD(covered);
    RECORD(held);
    RECORD(merged);
    replica_decode(dynamo, &covered, message->body.rest);
    replica_decode(dynamo, &held, copy.bytes);
    /* The context is a record too, and merging it drops the versions that the client had read. */
    record_merge(&merged, &held, &covered);
    /* What guarded the origin's earlier writes against late retries can go: see attempts.h. */
    record_drop_write_tombstones(&merged, dynamo->env->self, request.over);
    /* The vector may claim only those of its own dots that it cannot have lost: see struct span. */
    record_write(&merged, &version,
                 copy.is_replica ? move_replica_since(dynamo) : hints_unbroken_since(dynamo));
    record_flush(&merged, dynamo->notes.flush_stamp);
    if (is_within_limits(&merged)) {
        struct slice record = replica_save(dynamo, &copy, &merged, &(struct replica_list){0}, NULL);
        write_replicate(dynamo, &request, record, slice_of(NULL, 0));
    } else {
        /* Nothing is stored, and the empty answer says why. */
        forward_answer(dynamo, forwarded, &(struct quorum_outcome){.verdict = QUORUM_MET_STRICTLY},
                       slice_of(NULL, 0));
    }
}

/* Replication, from the coordinator or from the origin of another kind of write. Its targets are
 * the replicas and any fallbacks: see quorum.h. */

enum {
    /* Past this, a replica that lags behind the quorum with a large write is left to anti-entropy.
     */
    KEPT_BYTES_MAX = 64 << 20
};

struct replication {
    struct task task;
    TAILQ_ENTRY(replication) link;
    struct write_request request;
    struct write_outcome outcome;
    bool is_decided;
    int64_t began_ns;
    uint64_t began_stamp;
    struct quorum quorum;
    uint8_t bytes[]; /* of the key, then the record */
};

struct writes {
    TAILQ_HEAD(, replication) under_way; /* oldest first */
    size_t bytes;                        /* of their records */
    /* The lowest quorum of a write that needed fewer copies than W, or 0; and the latest of those.
     */
    unsigned low_quorum;
    int64_t low_quorum_ns;
};

static struct replication *replication_of(struct task *task)
{
    return CONTAINER_OF(task, struct replication, task);
}

static void put_replicate(struct buffer *out, const struct write_request *request,
                          const struct replica_list *missed, struct slice record)
{
    wire_put_key(out, request->asked.key);
    write_news_encode(out, missed, request->over, request->set);
    buffer_append(out, record);
}

/* Rule 3. */
static void send_to_unasked(struct dynamo *dynamo, struct replication *write)
{
    struct quorum *quorum = &write->quorum;
    struct replica_list missed = quorum_missed(dynamo, quorum);
    if (missed.count > 0) {
        quorum_add_fallbacks(dynamo, quorum);
    }
    bool is_encoded = false;
    for (unsigned i = 0; i < quorum->count; i++) {
        struct target *target = &quorum->targets[i];
        if (target->state != TARGET_UNASKED || !dynamo_reaches(dynamo, target->id)) {
            continue;
        }
        if (!is_encoded) {
            put_replicate(
                wire_begin_dated(dynamo, write->request.ballot != 0 ? WIRE_ACCEPT : WIRE_REPLICATE,
                                 write->task.number, write->request.generation),
                &write->request, &missed, write->outcome.record);
            is_encoded = true;
        }
        wire_send(dynamo, target->id);
        target->state = TARGET_ASKED;
        bool is_fallback = i >= quorum->holder_count;
        for (unsigned j = 0; is_fallback && j < quorum->holder_count; j++) {
            quorum->targets[j].is_unhinted |= !replica_list_has(&missed, quorum->targets[j].id);
        }
    }
}

/* Rule 4, on a replica or a fallback. */
void write_receive_replicate(struct dynamo *dynamo, struct dynamo_message *message)
{
    struct reader *in = &message->body;
    struct store_key key = wire_get_key(in);
    struct write_news news = {.coordinator = message->from};
    write_news_decode(&news, in);
    /* If its disk is behind, the sender's inquiries bring the write again once there is room. */
    if (in->failed || (congestion_is_large(in->rest.size) && congestion_is_behind(dynamo))) {
        return;
    }
    struct ack ack = {.failure = store_failure(dynamo->store)};
    struct copy copy = replica_find(dynamo, key);
    bool changed = false;
    if (ack.failure == 0) {
        if (!replica_merge(dynamo, &copy, in->rest, &news, &ack, &changed)) {
            return;
        }
        anti_entropy_took_write_from(dynamo, message->from);
    }
    /* Rule 7. This node may reach a replica that the sender does not. And if its log has failed,
     * that may have been on this very write, which it then holds alone. */
    for (unsigned i = 0;
         copy.is_replica && (changed || in->rest.size == 0) && i < news.missed.count; i++) {
        anti_entropy_schedule(dynamo, news.missed.ids[i], env_now_ns(dynamo->env));
    }
    acks_send(dynamo, message->from, message->number, ack);
}

/* An ack names the latest node to have lost its data. If this node has yet to hear of that restart,
 * what the earlier process acknowledged is gone, and must not count. */
static void discount_outlived(struct dynamo *dynamo, struct quorum *quorum, const struct ack *ack)
{
    struct target *target = ack->refilled != NODE_NONE ? quorum_find(quorum, ack->refilled) : NULL;
    uint32_t known = target != NULL ? membership_incarnation(dynamo->membership, target->id) : 0;
    if (known != 0 && known < ack->refilled_incarnation && target->id != dynamo->env->self) {
        target->is_outlived = true;
        target->state = target->state == TARGET_ANSWERED ? TARGET_ASKED : target->state;
    }
}

/* Rule 5. */
static void count_ack(struct dynamo *dynamo, struct replication *write, struct target *target,
                      const struct ack *ack)
{
    discount_outlived(dynamo, &write->quorum, ack);
    target->state = TARGET_ANSWERED;
    target->is_in_sync = ack->is_in_sync;
    write->outcome.highest = MAX(write->outcome.highest, ack->highest);
    write->outcome.promised = MAX(write->outcome.promised, ack->promised);
}

/* Rule 5. For a DPUT, `decided` is tell_origin. */
static void decide(struct dynamo *dynamo, struct replication *write,
                   const struct quorum_count *count)
{
    struct quorum_outcome *outcome = &write->outcome.quorum;
    *outcome = quorum_outcome(&write->quorum, count);
    if (write->request.ballot != 0 && write->outcome.promised > write->request.ballot) {
        outcome->verdict = QUORUM_FAILED;
    }
    if (outcome->verdict != QUORUM_WAITING) {
        REQUIRE_IF(outcome->verdict != QUORUM_FAILED, count->answered >= outcome->needed);
        write->is_decided = true;
        write->request.decided(dynamo, &write->request, &write->outcome);
    }
}

static bool is_too_old(const struct dynamo *dynamo, const struct replication *write)
{
    return wire_is_too_old(dynamo, wire_date(dynamo, write->request.generation));
}

/* Rule 7. A replica leaves it to anti-entropy. Any other node keeps a hint, unless a fallback has
 * one. With no memory or disk to spare, it tells the replicas which of them missed the write. */
static void arrange_repair(struct dynamo *dynamo, const struct replication *write,
                           const struct replica_list *missed, bool is_hinted, bool is_overloaded)
{
    const struct write_request *request = &write->request;
    struct copy copy = replica_find(dynamo, request->asked.key);
    for (unsigned i = 0; copy.is_replica && i < missed->count; i++) {
        anti_entropy_schedule(dynamo, missed->ids[i], write->began_ns);
    }
    if (is_overloaded || store_failure(dynamo->store) != 0) {
        put_replicate(wire_begin(dynamo, WIRE_REPLICATE, 0),
                      &(struct write_request){.asked.key = copy.key}, missed, slice_of(NULL, 0));
        for (unsigned i = 0; i < write->quorum.holder_count; i++) {
            wire_send(dynamo, write->quorum.targets[i].id);
        }
    } else if (!is_hinted && !is_too_old(dynamo, write)) {
        replica_merge(dynamo, &copy, write->outcome.record,
                      &(struct write_news){*missed, .set = request->set}, &(struct ack){0},
                      &(bool){false});
    }
}

static void finish(struct dynamo *dynamo, struct replication *write, bool is_overloaded)
{
    REQUIRE(write->is_decided);
    const struct quorum *quorum = &write->quorum;
    bool is_hinted = false;
    for (unsigned i = quorum->holder_count; i < quorum->count; i++) {
        is_hinted |= quorum->targets[i].state == TARGET_ANSWERED;
    }
    struct replica_list missed;
    missed.count = 0;
    for (unsigned i = 0; i < quorum->holder_count; i++) {
        if (quorum->targets[i].state != TARGET_ANSWERED) {
            missed.ids[missed.count++] = quorum->targets[i].id;
            is_hinted &= !quorum->targets[i].is_unhinted;
        }
    }
    if (missed.count > 0) {
        arrange_repair(dynamo, write, &missed, is_hinted, is_overloaded);
    }
    task_end(dynamo, &write->task);
}

/* Rules 5 and 7. Every event ends here. */
static void advance(struct dynamo *dynamo, struct replication *write, bool out_of_time)
{
    struct quorum_count count = quorum_count(dynamo, &write->quorum, out_of_time);
    if (!write->is_decided) {
        decide(dynamo, write, &count);
    }
    if (count.pending == 0) {
        finish(dynamo, write, false);
    } else if (write->is_decided && dynamo->writes->bytes > KEPT_BYTES_MAX &&
               congestion_is_large(write->outcome.record.size)) {
        finish(dynamo, write, true);
    } else if (!retry_is_waiting(&write->task.retry)) {
        task_wait(&write->task,
                  write->task.retry.count == 0 ? write->began_ns : env_now_ns(dynamo->env),
                  quorum_timeout_ns(dynamo, &write->quorum) +
                      task_storing_allowance_ns(write->outcome.record.size),
                  write->request.asked.deadline_ns);
    }
}

/* Rules 5 and 8. */
static void on_reply(struct dynamo *dynamo, struct task *task, struct dynamo_message *message)
{
    struct replication *write = replication_of(task);
    struct target *target = quorum_find(&write->quorum, message->from);
    struct ack ack;
    if (target == NULL || target->state > TARGET_ASKED || target->is_outlived) {
        return;
    }
    bool never_came = message->type == WIRE_UNKNOWN && target->is_overdue;
    /* A node that has just started learns the generation from the refusal, and may then pass. */
    bool may_pass_now = message->type == WIRE_TOO_OLD && !is_too_old(dynamo, write);
    if (never_came || may_pass_now) {
        target->is_overdue = false;
        target->state = TARGET_UNASKED;
        send_to_unasked(dynamo, write);
    } else if (!acks_decode(message, &ack)) {
        return;
    } else if (ack.failure != 0) {
        quorum_note_failure(&write->quorum, target, ack.failure);
        send_to_unasked(dynamo, write);
    } else {
        count_ack(dynamo, write, target, &ack);
    }
    advance(dynamo, write, false);
}

/* Rule 8. */
static void on_overdue(struct dynamo *dynamo, struct task *task)
{
    struct replication *write = replication_of(task);
    if (task_is_out_of_time(dynamo, write->request.asked.deadline_ns)) {
        advance(dynamo, write, true);
        return;
    }
    quorum_ask_again(dynamo, &write->quorum, NULL);
    /* A large write is asked about, and not sent again. Inquiries cost too little to back off. */
    size_t bytes = write->outcome.record.size;
    for (unsigned i = 0; congestion_is_large(bytes) && i < write->quorum.count; i++) {
        struct target *target = &write->quorum.targets[i];
        if (target->state == TARGET_UNASKED && target->is_overdue &&
            dynamo_reaches(dynamo, target->id)) {
            congestion_inquire(task, target->id, bytes);
            target->state = TARGET_ASKED;
            task->retry.count = 1;
        }
    }
    dynamo->counters.retried_writes += !write->is_decided;
    send_to_unasked(dynamo, write);
    advance(dynamo, write, false);
}

/* Rule 8. */
static void on_peers_changed(struct dynamo *dynamo, struct task *task,
                             const struct node_set *restarted)
{
    struct replication *write = replication_of(task);
    /* One that has restarted may have lost its disk, and what it acknowledged with it. */
    for (unsigned i = 0; i < write->quorum.count; i++) {
        struct target *target = &write->quorum.targets[i];
        if (node_set_has(restarted, target->id)) {
            target->state = TARGET_UNASKED;
            target->is_outlived = false;
        }
    }
    send_to_unasked(dynamo, write);
    advance(dynamo, write, false);
}

static void discard(struct dynamo *dynamo, struct task *task)
{
    struct replication *write = replication_of(task);
    TAILQ_REMOVE(&dynamo->writes->under_way, write, link);
    REQUIRE(dynamo->writes->bytes >= write->outcome.record.size);
    dynamo->writes->bytes -= write->outcome.record.size;
    slab_release(&dynamo->slabs, write,
                 sizeof *write + write->request.asked.key.bytes.size + write->outcome.record.size);
}

/* So that `remove` knows which writes a dead node may have held alone. */
static void note_quorum(struct dynamo *dynamo, unsigned needed, int64_t now_ns)
{
    struct writes *writes = dynamo->writes;
    if (needed < dynamo->options.write_quorum) {
        writes->low_quorum = writes->low_quorum != 0 ? MIN(writes->low_quorum, needed) : needed;
        writes->low_quorum_ns = now_ns;
    }
    _Atomic unsigned *unreported = dynamo->env->unreported_quorum;
    if (unreported != NULL && (*unreported == 0 || needed < *unreported)) {
        *unreported = needed;
    }
}

/* Rule 3. */
void write_replicate(struct dynamo *dynamo, const struct write_request *request, struct slice head,
                     struct slice tail)
{
    static const struct task_kind kind = {on_reply, on_overdue, on_peers_changed, discard,
                                          .holds_quorum = true};
    const struct key_request *asked = &request->asked;
    size_t key_size = asked->key.bytes.size;
    struct replication *write =
        slab_allocate(&dynamo->slabs, sizeof *write + key_size + head.size + tail.size);
    task_begin(dynamo, &write->task, &kind);
    TAILQ_INSERT_TAIL(&dynamo->writes->under_way, write, link);
    write->request = *request;
    write->request.asked.key.bytes = slice_copy_to(write->bytes, asked->key.bytes);
    slice_copy_to(write->bytes + key_size, head);
    slice_copy_to(write->bytes + key_size + head.size, tail);
    write->outcome =
        (struct write_outcome){.record = slice_of(write->bytes + key_size, head.size + tail.size)};
    write->is_decided = false;
    write->began_ns = request->began_ns != 0 ? request->began_ns : env_now_ns(dynamo->env);
    write->began_stamp = dynamo->clock.highest;
    dynamo->writes->bytes += write->outcome.record.size;
    quorum_init(dynamo, &write->quorum, asked->key.position, asked->client.quorum,
                asked->client.strictness.is_strict);
    /* While the ring changes, it needs a quorum of the new replicas too. */
    quorum_add_second_ring(dynamo, &write->quorum, asked->client.quorum);
    note_quorum(dynamo, write->quorum.needed, write->began_ns);
    send_to_unasked(dynamo, write);
    advance(dynamo, write, false);
}

void write_repair(struct dynamo *dynamo, node_id replica, struct store_key key, struct slice record,
                  uint64_t generation)
{
    put_replicate(wire_begin_dated(dynamo, WIRE_REPLICATE, 0, generation),
                  &(struct write_request){.asked.key = key}, &(struct replica_list){0}, record);
    wire_send(dynamo, replica);
}

/* What the rest of the node may ask about the writes under way. */

int64_t writes_oldest_ns(const struct dynamo *dynamo)
{
    const struct replication *oldest = TAILQ_FIRST(&dynamo->writes->under_way);
    return oldest != NULL ? oldest->began_ns : NEVER;
}

uint64_t writes_oldest_stamp(const struct dynamo *dynamo)
{
    const struct replication *oldest = TAILQ_FIRST(&dynamo->writes->under_way);
    return oldest != NULL ? oldest->began_stamp : dynamo->clock.highest;
}

unsigned writes_low_quorum(const struct dynamo *dynamo, int64_t since_ns)
{
    struct writes *writes = dynamo->writes;
    writes->low_quorum = since_ns <= writes->low_quorum_ns ? writes->low_quorum : 0;
    return writes->low_quorum;
}

void writes_create(struct dynamo *dynamo)
{
    dynamo->writes = memory_zeroed(1, sizeof *dynamo->writes);
    TAILQ_INIT(&dynamo->writes->under_way);
}

void writes_destroy(struct dynamo *dynamo)
{
    free(dynamo->writes);
}

void writes_verify(const struct dynamo *dynamo)
{
    const struct writes *writes = dynamo->writes;
    REQUIRE_IF(TAILQ_EMPTY(&writes->under_way), writes->bytes == 0);
    REQUIRE(writes->low_quorum < dynamo->options.write_quorum);
    REQUIRE(writes_oldest_stamp(dynamo) <= dynamo->clock.highest);
}
