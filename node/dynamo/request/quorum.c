#include "node/dynamo/request/quorum.h"

static struct target *add_target(struct quorum *quorum, node_id id)
{
    REQUIRE(quorum->count < QUORUM_TARGETS_MAX);
    REQUIRE(id != NODE_NONE);
    quorum->targets[quorum->count] = (struct target){.id = id};
    return &quorum->targets[quorum->count++];
}

void quorum_init(const struct dynamo *dynamo, struct quorum *quorum, uint64_t position,
                 unsigned needed, bool is_strict)
{
    REQUIRE(needed > 0);
    quorum->position = position;
    quorum->is_strict = is_strict;
    quorum->replica_count = quorum->holder_count = ring_replica_count(dynamo->read_ring);
    quorum->needed = dynamo_needed(dynamo->read_ring, needed);
    quorum->failed_node = NODE_NONE;
    quorum->failure = 0;
    quorum->second_needed = 0;
    quorum->count = 0;
    const node_id *replicas = ring_preference_list(dynamo->read_ring, position);
    for (unsigned i = 0; i < quorum->replica_count; i++) {
        add_target(quorum, replicas[i]);
    }
}

void quorum_add_second_ring(const struct dynamo *dynamo, struct quorum *quorum, unsigned needed)
{
    REQUIRE(quorum->count == quorum->replica_count);
    const struct ring *ring = plan_second_ring(dynamo->plan);
    if (ring == NULL) {
        return;
    }
    const node_id *replicas = ring_preference_list(ring, quorum->position);
    for (unsigned i = 0; i < ring_replica_count(ring); i++) {
        struct target *target = quorum_find(quorum, replicas[i]);
        (target != NULL ? target : add_target(quorum, replicas[i]))->is_second = true;
    }
    REQUIRE(quorum->count <= RING_PREFERENCE_MAX);
    quorum->holder_count = quorum->count;
    quorum->second_needed = dynamo_needed(ring, needed);
}

struct target *quorum_find(struct quorum *quorum, node_id id)
{
    for (unsigned i = 0; i < quorum->count; i++) {
        if (quorum->targets[i].id == id) {
            return &quorum->targets[i];
        }
    }
    return NULL;
}

static bool is_pending(const struct dynamo *dynamo, const struct target *target)
{
    return target->state <= TARGET_ASKED && dynamo_reaches(dynamo, target->id);
}

struct quorum_count quorum_count(const struct dynamo *dynamo, const struct quorum *quorum,
                                 bool out_of_time)
{
    struct quorum_count count = {0};
    for (unsigned i = 0; i < quorum->count; i++) {
        const struct target *target = &quorum->targets[i];
        if (target->state == TARGET_ANSWERED) {
            count.answered++;
            count.in_sync += target->is_in_sync && i < quorum->replica_count;
            count.second_answered += target->is_second;
        } else if (!out_of_time && is_pending(dynamo, target)) {
            count.pending++;
            count.pending_replicas += i < quorum->replica_count;
            count.second_pending += target->is_second;
        }
    }
    return count;
}

void quorum_add_fallbacks(const struct dynamo *dynamo, struct quorum *quorum)
{
    struct quorum_count count = quorum_count(dynamo, quorum, false);
    unsigned usable = count.answered + count.pending;
    if (usable >= quorum->replica_count) {
        return;
    }
    struct node_set skipped = dynamo_unreachable(dynamo);
    struct node_set used = {0};
    for (unsigned i = 0; i < quorum->count; i++) {
        const struct target *target = &quorum->targets[i];
        node_set_add(&skipped, target->id);
        if (target->state == TARGET_ANSWERED || is_pending(dynamo, target)) {
            node_set_add(&used, target->id);
        }
    }
    for (; usable < quorum->replica_count && quorum->count < QUORUM_TARGETS_MAX; usable++) {
        node_id next = ring_next_fallback(dynamo->read_ring, quorum->position, &skipped, &used);
        if (next == NODE_NONE) {
            return;
        }
        REQUIRE(dynamo_reaches(dynamo, next));
        node_set_add(&skipped, next);
        node_set_add(&used, next);
        add_target(quorum, next);
    }
}

struct replica_list quorum_missed(const struct dynamo *dynamo, const struct quorum *quorum)
{
    struct replica_list missed = {0};
    for (unsigned i = 0; i < quorum->holder_count; i++) {
        const struct target *replica = &quorum->targets[i];
        if (replica->state != TARGET_ANSWERED && !is_pending(dynamo, replica)) {
            missed.ids[missed.count++] = replica->id;
        }
    }
    return missed;
}

static enum quorum_verdict verdict_of(const struct quorum *quorum, const struct quorum_count *count)
{
    REQUIRE(count->in_sync + count->pending_replicas <= quorum->replica_count);
    if (count->in_sync >= quorum->needed && count->second_answered >= quorum->second_needed) {
        return QUORUM_MET_STRICTLY;
    }
    if (quorum->is_strict) {
        bool has_hope = count->in_sync + count->pending_replicas >= quorum->needed &&
                        count->second_answered + count->second_pending >= quorum->second_needed;
        return has_hope ? QUORUM_WAITING : QUORUM_FAILED;
    }
    if (count->answered >= quorum->needed && count->pending_replicas + count->second_pending == 0) {
        return QUORUM_MET_SLOPPILY;
    }
    return count->answered + count->pending >= quorum->needed ? QUORUM_WAITING : QUORUM_FAILED;
}

struct quorum_outcome quorum_outcome(const struct quorum *quorum, const struct quorum_count *count)
{
    return (struct quorum_outcome){verdict_of(quorum, count),
                                   quorum->needed,
                                   count->in_sync + count->pending_replicas,
                                   count->answered + count->pending,
                                   quorum->failed_node,
                                   quorum->failure};
}

void quorum_note_failure(struct quorum *quorum, struct target *target, int failure)
{
    REQUIRE(failure != 0);
    target->state = TARGET_FAILED;
    quorum->failed_node = target->id;
    quorum->failure = failure;
}

void quorum_ask_again(struct dynamo *dynamo, struct quorum *quorum,
                      const struct node_set *restarted)
{
    for (unsigned i = 0; i < quorum->count; i++) {
        struct target *target = &quorum->targets[i];
        /* Nothing is lost on the way to oneself. */
        if (target->state != TARGET_ASKED || target->id == dynamo->env->self) {
            continue;
        }
        if (restarted == NULL) {
            membership_doubt(dynamo->membership, target->id);
            target->is_overdue = true;
        }
        if (restarted == NULL || node_set_has(restarted, target->id)) {
            target->state = TARGET_UNASKED;
        }
    }
}

int64_t quorum_timeout_ns(const struct dynamo *dynamo, const struct quorum *quorum)
{
    int64_t timeout_ns = MILLISECOND;
    for (unsigned i = 0; i < quorum->count; i++) {
        if (quorum->targets[i].state == TARGET_ASKED) {
            int64_t its_ns = membership_timeout_ns(dynamo->membership, quorum->targets[i].id);
            timeout_ns = MAX(timeout_ns, its_ns);
        }
    }
    return timeout_ns;
}

void quorum_refuse(struct dynamo *dynamo, const struct dynamo_request *client, const char *request,
                   const struct quorum_outcome *outcome)
{
    struct dynamo_strictness strictness = client->strictness;
    struct error error;
    if (strictness.is_strict && outcome->in_sync >= outcome->needed) {
        error_set(
            &error,
            dynamo_is_moving(dynamo)
                ? "UNAVAILABLE the ring is changing, and the %s did not reach its quorum among "
                  "both the old and the new replicas"
                : "UNAVAILABLE the %s was not decided in time",
            request);
    } else if (strictness.is_strict) {
        error_set(&error, "UNAVAILABLE the %s reached %u of the %u in-sync replicas it needs",
                  request, outcome->in_sync, outcome->needed);
    } else {
        error_set(&error, "UNAVAILABLE the %s reached %u of the %u nodes it needs", request,
                  outcome->answered, outcome->needed);
    }
    quorum_switch_explain(strictness.lock_node, &error);
    if (outcome->failure != 0) {
        error_set(&error, "%s; node %u cannot write its log: %s", error.text, outcome->failed_node,
                  strerror(outcome->failure));
    }
    dynamo->counters.unavailable++;
    client->done(client->context, &(struct dynamo_result){.error = error.text});
}
