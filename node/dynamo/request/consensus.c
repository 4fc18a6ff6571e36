/*
 * Atomic commands, by "CASPaxos: Replicated State Machines without logs" (Rystsov, 2018). A key's
 * replicas are its acceptors, and any of them may propose. There is no leader and no log.
 *
 * 1. The proposer picks a ballot, and sends it in "prepare". Here a ballot is a stamp of its hybrid
 *    clock, so it is unique and above all that it has seen.
 * 2. A replica promises to accept no lower ballot, and answers with what it has accepted.
 * 3. With the promises of a majority, the proposer takes the value of the highest ballot, applies
 *    its commands, and sends the result in "accept".
 * 4. A replica accepts unless it has promised a higher ballot.
 * 5. Once a majority has accepted, the commands are answered. A proposer that meets a higher ballot
 *    waits a random time, and begins again.
 *
 * Promises and proposals are part of the record, and merge by the higher ballot. So rules 1 and 2
 * are a read (read.c), rules 3 and 4 are a write (write.c), and repair and rebalancing carry both
 * along. A replica may hold a proposal that came too late; its ack then names the higher promise.
 *
 * Four rules are not in that paper:
 *
 * 6. SET needs no consensus. A result takes the stamp of the version that it read, so that no SET
 *    falls between them, as in "Gryff: Unifying Consensus and Shared Registers" (Burke, Cheng and
 *    Lloyd, 2020). That version must be on a majority first, so that no higher ballot misses it.
 * 7. A proposal holds the replies to recent commands. One that is found there is not applied again.
 * 8. A value that has expired by the proposer's clock is deleted, so that no slower clock sees it.
 *    The clock is read before the replicas are: a SET that they had not heard of may have replaced
 *    the value in time.
 * 9. A proposer needs its own promise. It then never uses a ballot twice, and a replica that has
 *    lost its disk gets every promise back when it copies from the others. Until then it prepares
 *    twice: the first majority's clocks put its own above any ballot that it has used. Without
 *    syncs a power cut can take the promise. A round that finds its ballot used then begins again.
 *
 * Origins send a key's commands to one replica, which queues them and decides many in one round.
 */
#include "node/dynamo/request/consensus.h"

#include "node/dynamo/collection/generations.h"
#include "node/dynamo/record/proposal.h"
#include "node/dynamo/replica/congestion.h"
#include "node/dynamo/request/forward.h"
#include "node/dynamo/request/read.h"
#include "node/dynamo/request/write.h"

#define BACK_OFF_MAX_NS (30 * MILLISECOND)
#define UNDATED ((uint64_t)INT64_MAX)

enum {
    /* A node that spent more on one turn's commands would be late with everything else. */
    TURN_COST_MAX = 1000000,
    BATCH_REPLY_BYTES_MAX = 1 << 20,
    KEPT_REPLY_BYTES_MAX = 64 << 10,
    /* By then no attempt at a command can arrive any more. */
    KEPT_GENERATIONS = WIRE_GENERATIONS_MAX + 3,
    BACK_OFF_DOUBLINGS_MAX = 4,
    /* A round may promise, write back and accept the whole record. */
    WRITES_IN_A_ROUND = 3,
};

/* The commands for one key. */
struct queue {
    struct table_entry entry;
    struct dynamo *dynamo;
    TAILQ_HEAD(, forwarded) commands;
    size_t count;
    struct timer next_round;
    unsigned preemptions;      /* in a row */
    bool is_above_own_ballots; /* of its clock; they include those on a lost disk */

    /* The round under way. */
    size_t batch; /* how many of the first commands it decides; 0 between rounds */
    struct write_request accept;
    int64_t began_ns;
    int64_t began_ms;       /* by the clock of expiry */
    struct buffer proposal; /* a record */
    struct buffer answers;  /* one for each of those commands, each with its length */
    uint8_t key_bytes[];
};

struct consensus {
    struct table queues; /* by key */
    dynamo_interpreter *interpret;
    void *context;
    uint64_t turn_cost;
    struct timer next_turn;
};

/* One of a proposal's replies. */
struct kept_reply {
    struct dot id;
    node_id proposer; /* who may drop it once it is over, or NODE_NONE */
    uint64_t generation;
    struct slice answer;
};

static void put_kept_reply(struct buffer *out, const struct kept_reply *kept)
{
    codec_put_varint(out, kept->id.node);
    codec_put_u64(out, kept->id.sequence);
    codec_put_varint(out, kept->proposer);
    codec_put_varint(out, kept->generation);
    codec_put_bytes(out, kept->answer);
}

static struct kept_reply get_kept_reply(struct reader *in)
{
    struct kept_reply kept = {.id.node = node_id_decode(in)};
    kept.id.sequence = codec_get_u64(in);
    kept.proposer = node_id_decode(in);
    kept.generation = codec_get_bounded(in, INT64_MAX);
    kept.answer = codec_get_bytes(in);
    return kept;
}

/* Until it has joined, a node may be any number of generations behind. A reply that it dated would
 * seem old too soon, while a retry of the command is dated anew. */
static uint64_t date_of_reply(const struct dynamo *dynamo)
{
    return dynamo->joined_generation != NOT_JOINED ? dynamo->generation : UNDATED;
}

/* Rule 7: copies the replies that may still be asked for. */
static void keep_replies(struct dynamo *dynamo, struct buffer *out, struct slice replies)
{
    bool has_foreign = false;
    for (struct reader in = codec_reader(replies); in.rest.size > 0;) {
        struct kept_reply kept = get_kept_reply(&in);
        kept.generation = kept.generation != UNDATED ? kept.generation : date_of_reply(dynamo);
        struct span over = attempts_over(dynamo, kept.id.node);
        bool is_own = kept.proposer == dynamo->env->self && kept.id.sequence >= over.first;
        if (!(is_own && kept.id.sequence <= over.last) &&
            kept.generation + KEPT_GENERATIONS >= dynamo->generation) {
            put_kept_reply(out, &kept);
            has_foreign |= !is_own;
        }
    }
    /* A key that never rests is never collected. */
    if (has_foreign && random_between(&dynamo->env->random, 0, 31) == 0) {
        generations_request(dynamo);
    }
}

/* Empty if the command has not been run. */
static struct slice find_answer(struct slice replies, struct dot id)
{
    for (struct reader in = codec_reader(replies); in.rest.size > 0;) {
        struct kept_reply kept = get_kept_reply(&in);
        if (dot_compare(kept.id, id) == 0) {
            return kept.answer;
        }
    }
    return slice_of(NULL, 0);
}

static void free_queue(struct dynamo *dynamo, struct queue *queue)
{
    table_remove(&dynamo->consensus->queues, &queue->entry);
    env_stop_timer(dynamo->env, &queue->next_round);
    buffer_free(&queue->proposal);
    buffer_free(&queue->answers);
    free(queue);
}

static struct forwarded *take(struct queue *queue, struct forwarded *command)
{
    TAILQ_REMOVE(&queue->commands, command, link);
    queue->count--;
    return command;
}

static void end_round(struct dynamo *dynamo, struct queue *queue, int64_t wait_ns)
{
    queue->batch = 0;
    if (queue->count == 0) {
        free_queue(dynamo, queue);
    } else {
        env_start_timer(dynamo->env, &queue->next_round, wait_ns);
    }
}

/* Its origins try another replica: `winner`, unless that is NODE_NONE. */
static void give_up(struct dynamo *dynamo, struct queue *queue, struct quorum_outcome outcome,
                    node_id winner)
{
    for (struct forwarded *command; (command = TAILQ_FIRST(&queue->commands)) != NULL;) {
        forward_refer(dynamo, take(queue, command), outcome, winner);
    }
    free_queue(dynamo, queue);
}

/* Rule 5. A proposer whose rounds are slow would lose every race, so it gives way. */
static void lose_round(struct dynamo *dynamo, struct queue *queue, struct quorum_outcome outcome,
                       uint64_t promised)
{
    if (promised <= queue->accept.ballot) {
        give_up(dynamo, queue, outcome, NODE_NONE);
        return;
    }
    env_reach(dynamo->env, RARE_BALLOT_PREEMPTED);
    node_id winner = stamp_origin(promised);
    int64_t round_ns = env_now_ns(dynamo->env) - queue->began_ns;
    int64_t most_ns = 2 * (round_ns + MILLISECOND)
                      << MIN(queue->preemptions, BACK_OFF_DOUBLINGS_MAX);
    queue->preemptions++;
    if (most_ns > BACK_OFF_MAX_NS && winner != dynamo->env->self &&
        dynamo_reaches(dynamo, winner)) {
        give_up(dynamo, queue, outcome, winner);
    } else {
        end_round(dynamo, queue,
                  random_between(&dynamo->env->random, 0, MIN(most_ns, DYNAMO_DEADLINE_NS / 4)));
    }
}

/* Rule 5. */
static void on_accepted(struct dynamo *dynamo, const struct write_request *request,
                        const struct write_outcome *outcome)
{
    struct queue *queue = request->asked.client.context;
    if (outcome->quorum.verdict == QUORUM_FAILED) {
        lose_round(dynamo, queue, outcome->quorum, outcome->promised);
        return;
    }
    struct reader answers = codec_reader(buffer_slice(&queue->answers));
    for (size_t i = 0; i < queue->batch; i++) {
        forward_answer(dynamo, take(queue, TAILQ_FIRST(&queue->commands)), &outcome->quorum,
                       codec_get_bytes(&answers));
    }
    REQUIRE(codec_finished(&answers));
    queue->preemptions = 0;
    /* Over long links, the rounds that a command waits for can outlast its deadline. */
    if (queue->count > 0 && env_now_ns(dynamo->env) - queue->began_ns > DYNAMO_DEADLINE_NS / 5) {
        dynamo_note_progress(dynamo);
    }
    end_round(dynamo, queue, 0);
}

static void send_accept(struct dynamo *dynamo, struct queue *queue)
{
    queue->accept.decided = on_accepted;
    write_replicate(dynamo, &queue->accept, buffer_slice(&queue->proposal), slice_of(NULL, 0));
}

/* Rule 6. */
static void on_written_back(struct dynamo *dynamo, const struct write_request *request,
                            const struct write_outcome *outcome)
{
    struct queue *queue = request->asked.client.context;
    if (outcome->quorum.verdict == QUORUM_FAILED) {
        lose_round(dynamo, queue, outcome->quorum, outcome->promised);
    } else {
        send_accept(dynamo, queue);
    }
}

/* A key while a batch is applied to it. */
struct draft {
    struct dynamo_value value;
    int64_t now_ms;
    uint64_t changed_stamp; /* 0 while it is unchanged */
    bool has_run_del;
    bool has_new_bytes; /* or is deleted */
    struct buffer bytes;
    struct buffer replies;
    size_t earlier_reply_bytes;
};

static void note_change(struct dynamo *dynamo, struct draft *draft)
{
    draft->changed_stamp = hybrid_stamp(&dynamo->clock, dynamo->env);
    draft->value.first_tag = draft->value.last_tag =
        draft->value.exists ? draft->changed_stamp : ~draft->changed_stamp;
}

static void apply(struct dynamo *dynamo, struct draft *draft, const struct forwarded *command,
                  struct buffer *answer)
{
    struct consensus *consensus = dynamo->consensus;
    struct dynamo_value value = draft->value;
    value.cost = 0;
    value.has_run_del = false;
    codec_put_u8(answer, CONSENSUS_REPLY_FOLLOWS);
    if (consensus->interpret(consensus->context, command->asked.key.bytes, command->body,
                             draft->now_ms, &value, answer)) {
        REQUIRE(value.bytes.size <= DYNAMO_VALUE_BYTES_MAX);
        if (!value.exists || !draft->value.exists || value.bytes.data != draft->value.bytes.data ||
            value.bytes.size != draft->value.bytes.size) {
            struct buffer bytes = {0};
            buffer_append(&bytes, slice_prefix(value.bytes, value.exists ? value.bytes.size : 0));
            buffer_free(&draft->bytes);
            draft->bytes = bytes;
            value.bytes = buffer_slice(&bytes);
            draft->has_new_bytes = true;
        }
        draft->value = value;
        note_change(dynamo, draft);
    }
    consensus->turn_cost += value.cost;
    draft->has_run_del |= value.has_run_del;
    struct slice kept = answer->size <= KEPT_REPLY_BYTES_MAX
                            ? buffer_slice(answer)
                            : slice_of(&(uint8_t){CONSENSUS_REPLY_LOST}, 1);
    put_kept_reply(&draft->replies,
                   &(struct kept_reply){command->id,
                                        command->has_moved ? NODE_NONE : dynamo->env->self,
                                        date_of_reply(dynamo), kept});
}

/* Drops the commands that must not run: their origins have given up on them or dated them too
 * early, and any reply that was kept for one may be about to go. */
static void drop_abandoned(struct dynamo *dynamo, struct queue *queue)
{
    size_t place = 0;
    for (struct forwarded *command = TAILQ_FIRST(&queue->commands), *next; command != NULL;
         command = next) {
        next = TAILQ_NEXT(command, link);
        struct span over = attempts_over(dynamo, command->id.node);
        if (queue->began_ns >= congestion_deadline_ns(dynamo, command->asked.deadline_ns) ||
            (command->id.sequence >= over.first && command->id.sequence <= over.last)) {
            queue->batch -= place < queue->batch;
            forward_answer(dynamo, take(queue, command),
                           &(struct quorum_outcome){.verdict = QUORUM_FAILED}, slice_of(NULL, 0));
        } else if (wire_is_too_old(dynamo, command->generation)) {
            /* An origin that had just started may know a later generation by now. */
            queue->batch -= place < queue->batch;
            forward_refer(dynamo, take(queue, command), (struct quorum_outcome){0},
                          dynamo->env->self);
        } else {
            place++;
        }
    }
}

static void put_seen(struct buffer *out, const struct record *record, int64_t now_ms)
{
    RECORD(seen);
    record_merge(&seen, record, &(struct record){0});
    record_drop_unseen(&seen, now_ms);
    seen.promised = 0;
    record_encode(out, &seen);
}

/* Rules 3 and 7. Reads see the key as it was before the batch. It cuts the batch to what it did. */
static void run_batch(struct dynamo *dynamo, struct queue *queue, struct draft *draft,
                      const struct record *record)
{
    struct buffer bytes = {0};
    struct forwarded *command = TAILQ_FIRST(&queue->commands);
    size_t done = 0;
    buffer_clear(&queue->answers);
    for (; done < queue->batch && queue->answers.size < BATCH_REPLY_BYTES_MAX &&
           dynamo->consensus->turn_cost < TURN_COST_MAX;
         done++, command = TAILQ_NEXT(command, link)) {
        struct slice earlier = find_answer(
            slice_prefix(buffer_slice(&draft->replies), draft->earlier_reply_bytes), command->id);
        bytes.size = 0;
        if (command->body.size == 0) {
            put_seen(&bytes, record, draft->now_ms);
        } else if (earlier.size > 0) {
            env_reach(dynamo->env, RARE_COMMAND_ALREADY_RUN);
            buffer_append(&bytes, earlier);
        } else {
            apply(dynamo, draft, command, &bytes);
        }
        command->has_begun |= command->body.size > 0;
        codec_put_bytes(&queue->answers, buffer_slice(&bytes));
        queue->accept.generation = MIN(queue->accept.generation, command->generation);
    }
    queue->batch = done;
    if (dynamo->consensus->turn_cost >= TURN_COST_MAX / 4 &&
        !timer_is_running(&dynamo->consensus->next_turn)) {
        env_start_timer(dynamo->env, &dynamo->consensus->next_turn, 1);
    }
    buffer_free(&bytes);
}

/* Rule 6. As ever, a new deadline replaces no sibling, and applies to those that were read. */
static void put_result(struct dynamo *dynamo, struct record *record, const struct draft *draft,
                       uint64_t forgotten)
{
    const struct dynamo_value *value = &draft->value;
    const struct version *kept = draft->has_new_bytes ? NULL : record_top(record, draft->now_ms);
    REQUIRE(draft->changed_stamp > record->latest);
    record->latest = draft->changed_stamp;
    if (kept != NULL) {
        record_set_expiry(record, draft->now_ms, value->expires_ms);
    }
    /* A key that seems new may have a tombstone at a replica that missed its collection. So the
     * result is stamped just above all that has been collected, which is below any SET under way.
     */
    bool is_new = record->versions.count == 0 && record->accepted.plain_through == 0;
    record_supersede(record, draft->now_ms, is_new ? forgotten + 1 : dynamo->notes.flush_stamp,
                     kept);
    if (draft->has_new_bytes && value->exists) {
        record_add_result(record, value->bytes, value->expires_ms);
    }
}

/* A version is tagged with its id. An absent key has none once it is collected, so it is tagged
 * with the complement of any stamp since it may last have changed. */
static struct dynamo_value value_of(const struct dynamo *dynamo, const struct record *record,
                                    int64_t now_ms, uint64_t forgotten)
{
    const struct version *top = record_top(record, now_ms);
    if (top != NULL) {
        uint64_t tag = MAX(top->id.sequence, top->expiry_stamp);
        return (struct dynamo_value){true, top->value, top->expires_ms, .first_tag = tag,
                                     .last_tag = tag};
    }
    uint64_t changed = record->accepted.result != 0
                           ? MAX(record->accepted.result, dynamo->notes.flush_stamp)
                           : forgotten;
    return (struct dynamo_value){.bytes = slice_of_text(""),
                                 .first_tag = ~MAX(changed, record->promised),
                                 .last_tag = ~changed};
}

/* Rule 3. */
static void on_promised(struct dynamo *dynamo, const struct read_request *read,
                        const struct read_outcome *outcome)
{
    struct queue *queue = read->asked.client.context;
    struct record *record = outcome->record;
    if (outcome->quorum.verdict == QUORUM_FAILED || !outcome->heard_self ||
        record->promised != read->ballot) {
        lose_round(dynamo, queue, outcome->quorum, record->promised);
        return;
    }
    /* Rule 9. Without syncs, a power cut may have taken its promise, and left the proposal. */
    bool is_reused = record->accepted.ballot >= read->ballot;
    REQUIRE_OF_PEERS(!is_reused || !dynamo->options.sync || !queue->is_above_own_ballots);
    if (is_reused || !queue->is_above_own_ballots ||
        dynamo->consensus->turn_cost >= TURN_COST_MAX) {
        queue->is_above_own_ballots = true;
        end_round(dynamo, queue, 1);
        return;
    }
    struct draft draft = {.now_ms = queue->began_ms};
    uint64_t forgotten = MAX(outcome->forgotten, dynamo->notes.flush_stamp);
    draft.value = value_of(dynamo, record, draft.now_ms, forgotten);
    /* Rule 8. */
    if (record_rests_on_clock(record, draft.now_ms)) {
        note_change(dynamo, &draft);
    }
    drop_abandoned(dynamo, queue);
    keep_replies(dynamo, &draft.replies, record->accepted.replies);
    draft.earlier_reply_bytes = draft.replies.size;
    queue->accept.generation = outcome->generation;
    run_batch(dynamo, queue, &draft, record);
    if (draft.changed_stamp != 0) {
        put_result(dynamo, record, &draft, forgotten);
    }
    /* As of the read, or of the latest version read: a later DPUT may follow a SET that this round
     * comes before. */
    if (draft.has_run_del) {
        record->accepted.sloppy_through = MAX(read->ballot, record->accepted.plain_through);
    }
    record->accepted.ballot = read->ballot;
    record->accepted.replies = buffer_slice(&draft.replies);
    buffer_clear(&queue->proposal);
    record_encode(&queue->proposal, record);
    buffer_free(&draft.bytes);
    buffer_free(&draft.replies);
    congestion_note_bytes(dynamo, WRITES_IN_A_ROUND * queue->proposal.size);
    if (draft.changed_stamp != 0 && !outcome->is_agreed) {
        env_reach(dynamo->env, RARE_WRITTEN_BACK);
        queue->accept.decided = on_written_back;
        write_replicate(dynamo, &queue->accept, outcome->bytes, slice_of(NULL, 0));
    } else {
        send_accept(dynamo, queue);
    }
}

/* Rule 1. A command that comes later waits for the next round, whose read begins after it. */
static void begin_round(void *context)
{
    struct queue *queue = context;
    struct dynamo *dynamo = queue->dynamo;
    REQUIRE(queue->batch == 0 && queue->count > 0);
    queue->batch = queue->count;
    queue->began_ns = env_now_ns(dynamo->env);
    queue->began_ms = dynamo_expiry_now_ms(dynamo);
    struct key_request *asked = &queue->accept.asked;
    asked->deadline_ns = queue->began_ns + DYNAMO_DEADLINE_NS;
    struct copy copy = replica_find(dynamo, asked->key);
    congestion_note_bytes(dynamo, WRITES_IN_A_ROUND * copy.bytes.size);
    queue->is_above_own_ballots |= replica_is_in_sync(dynamo, &copy);
    queue->accept.ballot = hybrid_stamp(&dynamo->clock, dynamo->env);
    read_start(dynamo,
               &(struct read_request){*asked, WIRE_PREPARE, DYNAMO_MAJORITY, queue->accept.ballot,
                                      .is_linearizable = true, .then = on_promised});
}

/* The other replica that seems to be running the key's rounds, if rounds here would be slow too.
 * Origins judge distances for themselves, and two slow proposers would undo each other's rounds. */
static node_id find_rival(struct dynamo *dynamo, struct store_key key)
{
    const node_id *replicas = ring_preference_list(dynamo->read_ring, key.position);
    int64_t nearest_ns = NEVER;
    for (unsigned i = 0; i < ring_replica_count(dynamo->read_ring); i++) {
        if (replicas[i] != dynamo->env->self && dynamo_reaches(dynamo, replicas[i])) {
            nearest_ns = MIN(nearest_ns, membership_round_trip_ns(dynamo->membership, replicas[i]));
        }
    }
    if (nearest_ns <= BACK_OFF_MAX_NS || nearest_ns == NEVER) {
        return NODE_NONE;
    }
    RECORD(record);
    replica_decode(dynamo, &record, replica_find(dynamo, key).bytes);
    node_id rival = stamp_origin(record.promised);
    uint64_t age_us = (hybrid_stamp(&dynamo->clock, dynamo->env) - record.promised) >> NODE_ID_BITS;
    bool is_recent = age_us < (uint64_t)(2 * nearest_ns * WRITES_IN_A_ROUND / MICROSECOND);
    return is_recent && rival != dynamo->env->self && dynamo_reaches(dynamo, rival) &&
                   membership_round_trip_ns(dynamo->membership, rival) <= 2 * nearest_ns
               ? rival
               : NODE_NONE;
}

void consensus_receive_command(struct dynamo *dynamo, struct dynamo_message *message)
{
    struct forwarded *command = forward_take(dynamo, message);
    if (command == NULL) {
        return;
    }
    struct store_key key = command->asked.key;
    struct table_entry *entry = table_find(&dynamo->consensus->queues, key.bytes);
    struct queue *queue = entry != NULL ? CONTAINER_OF(entry, struct queue, entry) : NULL;
    node_id rival = queue == NULL && command->attempt == 0 ? find_rival(dynamo, key) : NODE_NONE;
    if (rival != NODE_NONE) {
        forward_refer(dynamo, command, (struct quorum_outcome){0}, rival);
        return;
    }
    if (queue == NULL) {
        queue = memory_zeroed(1, sizeof *queue + key.bytes.size);
        key.bytes = slice_copy_to(queue->key_bytes, key.bytes);
        queue->dynamo = dynamo;
        queue->accept.asked = (struct key_request){{.key = key.bytes,
                                                    .quorum = DYNAMO_MAJORITY,
                                                    .strictness.is_strict = true,
                                                    .context = queue},
                                                   key,
                                                   0};
        queue->next_round = timer_make(begin_round, queue);
        TAILQ_INIT(&queue->commands);
        table_add(&dynamo->consensus->queues, &queue->entry, key.bytes);
        env_start_timer_at(dynamo->env, &queue->next_round, 0);
    }
    TAILQ_INSERT_TAIL(&queue->commands, command, link);
    queue->count++;
}

void dynamo_set_interpreter(struct dynamo *dynamo, dynamo_interpreter *interpret, void *context)
{
    dynamo->consensus->interpret = interpret;
    dynamo->consensus->context = context;
}

static void begin_turn(void *context)
{
    ((struct consensus *)context)->turn_cost = 0;
}

void consensus_create(struct dynamo *dynamo)
{
    dynamo->consensus = memory_zeroed(1, sizeof *dynamo->consensus);
    dynamo->consensus->next_turn = timer_make(begin_turn, dynamo->consensus);
}

void consensus_destroy(struct dynamo *dynamo)
{
    struct table *queues = &dynamo->consensus->queues;
    while (queues->oldest != NULL) {
        free_queue(dynamo, CONTAINER_OF(queues->oldest, struct queue, entry));
    }
    table_free(queues);
    env_stop_timer(dynamo->env, &dynamo->consensus->next_turn);
    free(dynamo->consensus);
}

/* A queue that was neither in a round nor waiting for one would soon be the oldest. */
void consensus_verify(const struct dynamo *dynamo)
{
    if (dynamo->consensus->queues.oldest != NULL) {
        const struct queue *queue =
            CONTAINER_OF(dynamo->consensus->queues.oldest, struct queue, entry);
        REQUIRE(queue->batch <= queue->count);
        REQUIRE_IF(timer_is_running(&queue->next_round), queue->batch == 0 && queue->count > 0);
        REQUIRE(queue->accept.ballot <= dynamo->clock.highest);
    }
}
