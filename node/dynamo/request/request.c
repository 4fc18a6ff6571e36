/* Each client request on one key, as a read, a write, or a read and then a write. */
#include "coord/ring/ring.h"
#include "node/dynamo/record/context.h"
#include "node/dynamo/record/proposal.h"
#include "node/dynamo/request/consensus.h"
#include "node/dynamo/request/direct.h"
#include "node/dynamo/request/forward.h"
#include "node/dynamo/request/read.h"

static struct store_key locate(struct slice key)
{
    REQUIRE(key.size <= DYNAMO_KEY_BYTES_MAX);
    return (struct store_key){ring_position(key), key};
}

static void answer_error(const struct dynamo_request *request, const char *error)
{
    REQUIRE(error != NULL);
    request->done(request->context, &(struct dynamo_result){.error = error});
}

static int compare_latest_first(const void *a, const void *b)
{
    return version_is_later(b, a) - version_is_later(a, b);
}

/* Reorders the record's versions. */
static void answer_siblings(const struct dynamo_request *request, struct record *record,
                            struct dynamo_result result)
{
    size_t count = record->versions.count;
    if (count > 1) {
        qsort(record->versions.items, count, sizeof *record->versions.items, compare_latest_first);
    }
    struct dynamo_sibling one;
    struct dynamo_sibling *siblings = count > 1 ? memory_allocate(count * sizeof one) : &one;
    for (size_t i = 0; i < count; i++) {
        const struct version *version = &record->versions.items[i];
        REQUIRE(!version->is_freed);
        siblings[i] = (struct dynamo_sibling){version->value, version->expires_ms};
    }
    result.siblings = siblings;
    result.sibling_count = count;
    request->done(request->context, &result);
    if (count > 1) {
        free(siblings);
    }
}

static void answer_read(struct dynamo *dynamo, const struct dynamo_request *request,
                        struct record *record, struct dynamo_result result)
{
    dynamo->counters.sibling_reads += record->versions.count > 1;
    answer_siblings(request, record, result);
}

/* The median clock is read only where it matters. */
static int64_t expiry_now_ms(const struct dynamo *dynamo, const struct record *record)
{
    return record_next_expiry_ms(record) != INT64_MAX ? dynamo_expiry_now_ms(dynamo) : 0;
}

static void drop_unseen(const struct dynamo *dynamo, struct record *record)
{
    record_drop_unseen(record, expiry_now_ms(dynamo, record));
}

/* Answers with an error unless the read found a value or has an in-sync replica's word for none. */
static bool is_conclusive(struct dynamo *dynamo, const struct dynamo_request *client,
                          const struct read_outcome *outcome, bool found)
{
    if (outcome->quorum.verdict == QUORUM_FAILED) {
        quorum_refuse(dynamo, client, "read", &outcome->quorum);
        return false;
    }
    if (!found && !outcome->heard_in_sync_replica) {
        dynamo->counters.unavailable++;
        answer_error(client, "UNAVAILABLE the read found no value, but reached 0 of the "
                             "1 in-sync replicas it needs to say that there is none");
        return false;
    }
    return true;
}

static bool was_sloppy(const struct read_outcome *outcome)
{
    return outcome->quorum.verdict != QUORUM_MET_STRICTLY;
}

static void answer_with_context(struct dynamo *dynamo, const struct read_request *read,
                                const struct read_outcome *outcome, struct slice context)
{
    drop_unseen(dynamo, outcome->record);
    if (is_conclusive(dynamo, &read->asked.client, outcome, outcome->record->versions.count > 0)) {
        answer_read(
            dynamo, &read->asked.client, outcome->record,
            (struct dynamo_result){.had_strict_quorum = !was_sloppy(outcome), .context = context});
    }
}

static void answer_values(struct dynamo *dynamo, const struct read_request *read,
                          const struct read_outcome *outcome)
{
    answer_with_context(dynamo, read, outcome, slice_of_text(""));
}

static void answer_versions(struct dynamo *dynamo, const struct read_request *read,
                            const struct read_outcome *outcome)
{
    struct buffer context = {0};
    context_encode(&context, outcome->record, expiry_now_ms(dynamo, outcome->record),
                   context_binding(dynamo->options.identity, read->asked.key.bytes),
                   outcome->fastest_replica);
    answer_with_context(dynamo, read, outcome, buffer_slice(&context));
    buffer_free(&context);
}

static struct key_request begin(struct dynamo *dynamo, const struct dynamo_request *request)
{
    struct key_request asked = {*request, locate(request->key),
                                request->began_ns + DYNAMO_DEADLINE_NS};
    asked.client.quorum = request->quorum != 0 ? request->quorum : dynamo->options.write_quorum;
    return asked;
}

static struct read_request begin_read(struct dynamo *dynamo, const struct dynamo_request *request)
{
    return (struct read_request){begin(dynamo, request), WIRE_READ,
                                 .quorum = request->quorum != 0 ? request->quorum
                                                                : dynamo->options.read_quorum};
}

static void on_command_decided(struct dynamo *dynamo, struct forward *forward, bool is_strict,
                               struct reader *answer)
{
    struct dynamo_result result = {.had_strict_quorum = is_strict};
    if (forward->body.size == 0) {
        struct dynamo_request client = forward->asked.client;
        RECORD(seen);
        record_decode(&seen, answer->rest);
        record_drop_unseen(&seen, 0);
        task_end(dynamo, &forward->task);
        answer_read(dynamo, &client, &seen, result);
        return;
    }
    if (codec_get_u8(answer) == CONSENSUS_REPLY_LOST) {
        result.error = "UNAVAILABLE the command took effect, but its reply was lost";
    }
    result.reply = answer->rest;
    forward_end(dynamo, forward, &result);
}

static void send_command(struct dynamo *dynamo, const struct key_request *asked,
                         struct slice command)
{
    struct forward *forward = forward_begin(dynamo, WIRE_COMMAND, asked, sizeof *forward);
    forward->asked.client.quorum = DYNAMO_MAJORITY;
    forward->asked.client.strictness.is_strict = true;
    forward->succeeded = on_command_decided;
    buffer_append(&forward->body, command);
    forward_send(dynamo, forward);
}

void dynamo_atomic(struct dynamo *dynamo, const struct dynamo_request *request,
                   struct slice command)
{
    REQUIRE(command.size > 0);
    struct key_request asked = begin(dynamo, request);
    dynamo->counters.writes++;
    send_command(dynamo, &asked, command);
}

/* For a record that a majority holds. Only consensus can record that a value has expired. */
static void answer_unless_expired(struct dynamo *dynamo, const struct key_request *asked,
                                  struct record *record)
{
    int64_t now_ms = expiry_now_ms(dynamo, record);
    if (record_rests_on_clock(record, now_ms)) {
        send_command(dynamo, asked, slice_of(NULL, 0));
    } else {
        record_drop_unseen(record, now_ms);
        answer_read(dynamo, &asked->client, record,
                    (struct dynamo_result){.had_strict_quorum = true});
    }
}

static void on_written_back(struct dynamo *dynamo, const struct write_request *write,
                            const struct write_outcome *outcome)
{
    if (outcome->quorum.verdict == QUORUM_FAILED) {
        quorum_refuse(dynamo, &write->asked.client, "read", &outcome->quorum);
        return;
    }
    struct key_request asked = write->asked;
    asked.key.bytes = asked.client.key;
    RECORD(record);
    replica_decode(dynamo, &record, outcome->record);
    answer_unless_expired(dynamo, &asked, &record);
}

/* No later read may see less than this one. So what a SET wrote must be on a majority first, and a
 * proposal must be known to have been chosen. */
static void answer_linearizably(struct dynamo *dynamo, const struct read_request *read,
                                const struct read_outcome *outcome)
{
    struct record *record = outcome->record;
    if (!is_conclusive(dynamo, &read->asked.client, outcome, true)) {
        return;
    }
    if (record_rests_on_proposal(record) &&
        (!outcome->is_agreed || record->promised > record->accepted.ballot)) {
        send_command(dynamo, &read->asked, slice_of(NULL, 0));
    } else if (!outcome->is_agreed) {
        env_reach(dynamo->env, RARE_WRITTEN_BACK);
        struct write_request write = {read->asked, outcome->generation, .decided = on_written_back};
        write.asked.client.quorum = DYNAMO_MAJORITY;
        write_replicate(dynamo, &write, outcome->bytes, slice_of(NULL, 0));
    } else {
        answer_unless_expired(dynamo, &read->asked, record);
    }
}

bool dynamo_is_linearizable(const struct dynamo *dynamo, const struct dynamo_request *request)
{
    return request->strictness.is_strict &&
           MIN(dynamo->options.read_quorum, dynamo->options.write_quorum) >=
               dynamo_needed(dynamo->read_ring, DYNAMO_MAJORITY);
}

void dynamo_read(struct dynamo *dynamo, const struct dynamo_request *request)
{
    struct read_request read = begin_read(dynamo, request);
    read.is_linearizable = dynamo_is_linearizable(dynamo, request);
    read.then = read.is_linearizable ? answer_linearizably : answer_values;
    read_start(dynamo, &read);
}

void dynamo_read_versions(struct dynamo *dynamo, const struct dynamo_request *request)
{
    struct read_request read = begin_read(dynamo, request);
    read.then = answer_versions;
    read.ask_every_replica = true;
    read_start(dynamo, &read);
}

void dynamo_peek(struct dynamo *dynamo, const struct dynamo_request *request)
{
    struct copy copy = replica_find(dynamo, locate(request->key));
    RECORD(held);
    RECORD(left_over);
    RECORD(merged);
    replica_decode(dynamo, &held, copy.bytes);
    /* A node that is a replica no more may have yet to drop its copy. */
    struct store_entry old = {.value = slice_of_text("")};
    if (!copy.is_replica) {
        store_get(dynamo->store, STORE_KEYS, copy.key, &old);
    }
    replica_decode(dynamo, &left_over, old.value);
    record_merge(&merged, &held, &left_over);
    drop_unseen(dynamo, &merged);
    answer_siblings(request, &merged, (struct dynamo_result){0});
}

void dynamo_set(struct dynamo *dynamo, const struct dynamo_request *request, struct slice value,
                int64_t expires_ms)
{
    struct key_request asked = begin(dynamo, request);
    dynamo->counters.writes++;
    direct_set(dynamo, &asked, value, expires_ms);
}

/* Answers with an error if it cannot. */
static bool open_context(struct dynamo *dynamo, const struct dynamo_request *request,
                         struct slice context, struct record *covered, node_id *fastest)
{
    if (!context_decode(covered, fastest, context,
                        context_binding(dynamo->options.identity, request->key))) {
        answer_error(request, "ERR invalid context: pass what DGET returned for this key "
                              "on this cluster, or \"\" to replace nothing");
        return false;
    }
    dynamo->counters.writes++;
    /* So that a flush since the read does not make it look like nothing. */
    if (!record_is_blank(covered)) {
        hybrid_observe(&dynamo->clock, covered->latest);
        covered->latest = hybrid_stamp(&dynamo->clock, dynamo->env);
    }
    return true;
}

void dynamo_put(struct dynamo *dynamo, const struct dynamo_request *request, struct slice context,
                struct slice value)
{
    RECORD(covered);
    node_id fastest = NODE_NONE;
    if (open_context(dynamo, request, context, &covered, &fastest)) {
        struct key_request asked = begin(dynamo, request);
        write_put(dynamo, &asked, &covered, fastest, value);
    }
}

void dynamo_delete_versions(struct dynamo *dynamo, const struct dynamo_request *request,
                            struct slice context)
{
    RECORD(covered);
    if (open_context(dynamo, request, context, &covered, &(node_id){NODE_NONE})) {
        struct key_request asked = begin(dynamo, request);
        direct_merge(dynamo, &asked, &covered, false, false);
    }
}

/* The read is only for the count, so the delete goes on whatever became of it. */
static void delete_what_was_read(struct dynamo *dynamo, const struct read_request *read,
                                 const struct read_outcome *outcome)
{
    bool existed = record_top(outcome->record, dynamo_expiry_now_ms(dynamo)) != NULL;
    dynamo->counters.writes++;
    direct_delete(dynamo, &read->asked, existed, was_sloppy(outcome));
}

void dynamo_delete(struct dynamo *dynamo, const struct dynamo_request *request)
{
    struct read_request read = begin_read(dynamo, request);
    REQUIRE(!dynamo_is_linearizable(dynamo, request));
    read.then = delete_what_was_read;
    read_start(dynamo, &read);
}

static bool allows_expiry(unsigned conditions, int64_t current_ms, int64_t wanted_ms)
{
    bool expires = current_ms != 0;
    return !((conditions & DYNAMO_IF_PERSISTENT) != 0 && expires) &&
           !((conditions & DYNAMO_IF_EXPIRING) != 0 && !expires) &&
           !((conditions & DYNAMO_IF_LATER) != 0 && (!expires || wanted_ms <= current_ms)) &&
           !((conditions & DYNAMO_IF_SOONER) != 0 && expires && wanted_ms >= current_ms);
}

static void expire_what_was_read(struct dynamo *dynamo, const struct read_request *read,
                                 const struct read_outcome *outcome)
{
    struct record *record = outcome->record;
    int64_t wall_ms = dynamo_expiry_now_ms(dynamo);
    const struct version *top = record_top(record, wall_ms);
    if (!is_conclusive(dynamo, &read->asked.client, outcome, top != NULL)) {
        return;
    }
    if (top == NULL || !allows_expiry(read->conditions, top->expires_ms, read->expires_ms)) {
        read->asked.client.done(read->asked.client.context,
                                &(struct dynamo_result){.had_strict_quorum = !was_sloppy(outcome)});
        return;
    }
    record->latest = hybrid_stamp(&dynamo->clock, dynamo->env);
    /* A deadline that has passed replaces the versions, so that no slower clock still sees them. */
    if (read->expires_ms != 0 && read->expires_ms <= wall_ms) {
        record_cover(record);
    } else if (!record_set_expiry_without_proposal(record, wall_ms, read->expires_ms)) {
        read->asked.client.done(read->asked.client.context,
                                &(struct dynamo_result){.needs_consensus = true});
        return;
    }
    dynamo->counters.writes++;
    direct_merge(dynamo, &read->asked, record, true, was_sloppy(outcome));
}

void dynamo_expire(struct dynamo *dynamo, const struct dynamo_request *request, int64_t expires_ms,
                   unsigned conditions)
{
    struct read_request read = begin_read(dynamo, request);
    REQUIRE(!dynamo_is_linearizable(dynamo, request));
    read.then = expire_what_was_read;
    read.expires_ms = expires_ms;
    read.conditions = conditions;
    read_start(dynamo, &read);
}

const node_id *dynamo_preference_list(struct dynamo *dynamo, struct slice key)
{
    return ring_preference_list(dynamo->read_ring, locate(key).position);
}

unsigned dynamo_replica_count(const struct dynamo *dynamo)
{
    return ring_replica_count(dynamo->read_ring);
}
