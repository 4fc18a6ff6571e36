#include "node/dynamo/collection/collector.h"

#include "node/dynamo/collection/generations.h"
#include "node/dynamo/repair/anti_entropy.h"
#include "node/dynamo/replica/gather.h"
#include "node/dynamo/replica/walk.h"

#define CYCLE_GAP_NS SECOND

enum collector_phase {
    COLLECTOR_IDLE,
    COLLECTOR_SCANNING,
    COLLECTOR_FIRST_CHECK,
    COLLECTOR_WAITING,
    COLLECTOR_SECOND_CHECK,
    COLLECTOR_COLLECTING,
};

struct candidate {
    uint64_t position;
    uint64_t digest;
    bool vetoed;
};

struct collector {
    enum collector_phase phase;
    struct timer timer;

    struct visit *visit; /* under way, or null */
    size_t scanned_arcs;
    uint64_t scan_position;
    ARRAY(struct candidate) candidates;
    uint64_t highest_stamp;
    uint64_t checked_generation;
};

/* One phase's trip round the other replicas, ending with this node. */
struct visit {
    struct gather gather;
    node_id replica;
    size_t next_candidate;
    ARRAY(size_t) asked;
};

static void begin_visit(struct dynamo *dynamo, enum collector_phase phase);

static void rest(struct dynamo *dynamo)
{
    dynamo->collector->phase = COLLECTOR_IDLE;
    ARRAY_FREE(&dynamo->collector->candidates);
    struct store_summary summary = dynamo_summarize(dynamo, STORE_KEYS);
    if (summary.marked[RECORD_MARK_UNTIDY] > 0) {
        env_start_timer(dynamo->env, &dynamo->collector->timer, CYCLE_GAP_NS);
    }
}

void collector_notice(struct dynamo *dynamo, const struct copy *copy, const struct record *record)
{
    struct collector *collector = dynamo->collector;
    if (copy->replicas[0] == dynamo->env->self && record_is_untidy(record) &&
        collector->phase == COLLECTOR_IDLE && !timer_is_running(&collector->timer)) {
        env_start_timer(dynamo->env, &collector->timer, CYCLE_GAP_NS);
    }
}

static void consider(void *context, const struct store_entry *entry)
{
    struct collector *collector = context;
    ARRAY_PUSH(&collector->candidates,
               (struct candidate){entry->key.position, entry->digest, false});
    REQUIRE(collector->phase == COLLECTOR_SCANNING);
    collector->highest_stamp = MAX(collector->highest_stamp, record_latest_of(entry->value));
}

static void scan_step(struct dynamo *dynamo)
{
    struct collector *collector = dynamo->collector;
    struct ring_arc_list arcs = ring_arcs_of(dynamo->ring, dynamo->env->self);
    struct walk walk = {STORE_KEYS, 1 << RECORD_MARK_UNTIDY, consider,
                        collector,  WALK_STEP_ENTRIES,       NULL};
    while (collector->scanned_arcs < arcs.count && !walk_is_spent(&walk)) {
        struct ring_arc arc = ring_arc(dynamo->ring, arcs.indexes[collector->scanned_arcs]);
        struct store_range range = {MAX(arc.first, collector->scan_position), arc.last};
        collector->scanned_arcs +=
            arc.replicas[0] != dynamo->env->self || walk_step(dynamo->store, &walk, &range);
        collector->scan_position = range.first;
    }
    if (collector->scanned_arcs < arcs.count) {
        env_start_timer(dynamo->env, &collector->timer, 1);
    } else {
        begin_visit(dynamo, COLLECTOR_FIRST_CHECK);
    }
}

static void begin_scan(struct dynamo *dynamo)
{
    struct collector *collector = dynamo->collector;
    struct store_summary summary = dynamo_summarize(dynamo, STORE_KEYS);
    if (dynamo_is_moving(dynamo) ||
        !node_set_equal(dynamo->reachable, ring_members(dynamo->ring)) ||
        summary.marked[RECORD_MARK_UNTIDY] == 0) {
        rest(dynamo);
        return;
    }
    collector->phase = COLLECTOR_SCANNING;
    collector->scanned_arcs = 0;
    collector->scan_position = 0;
    collector->highest_stamp = 0;
    scan_step(dynamo);
}

void collector_resume(struct dynamo *dynamo)
{
    struct collector *collector = dynamo->collector;
    if (collector->phase != COLLECTOR_WAITING) {
        return;
    }
    if (generations_have_passed(dynamo, wire_date(dynamo, collector->checked_generation))) {
        env_stop_timer(dynamo->env, &collector->timer);
        begin_visit(dynamo, COLLECTOR_SECOND_CHECK);
        return;
    }
    if (node_set_equal(dynamo->reachable, ring_members(dynamo->ring))) {
        generations_request(dynamo);
    }
    env_start_timer(dynamo->env, &collector->timer, CYCLE_GAP_NS);
}

static void on_timer(void *context)
{
    struct dynamo *dynamo = context;
    if (dynamo->collector->phase == COLLECTOR_IDLE) {
        begin_scan(dynamo);
    } else if (dynamo->collector->phase == COLLECTOR_SCANNING) {
        scan_step(dynamo);
    } else {
        collector_resume(dynamo);
    }
}

static void end_phase(struct dynamo *dynamo)
{
    struct collector *collector = dynamo->collector;
    ARRAY_KEEP_IF(candidate, &collector->candidates, !candidate->vetoed);
    if (collector->candidates.count == 0 || collector->phase == COLLECTOR_COLLECTING) {
        rest(dynamo);
    } else if (collector->phase == COLLECTOR_SECOND_CHECK) {
        begin_visit(dynamo, COLLECTOR_COLLECTING);
    } else {
        collector->phase = COLLECTOR_WAITING;
        collector->checked_generation = dynamo->generation;
        collector_resume(dynamo);
    }
}

/* False if the replica in hand has no more candidates. */
static bool ask_batch(struct dynamo *dynamo, struct visit *visit)
{
    struct collector *collector = dynamo->collector;
    bool collecting = collector->phase == COLLECTOR_COLLECTING;
    struct buffer *out =
        gather_prepare(&visit->gather, collecting ? WIRE_COLLECT : WIRE_COLLECT_CHECK);
    if (collecting) {
        REQUIRE(collector->highest_stamp <= dynamo->clock.highest);
        codec_put_varint(out, collector->highest_stamp);
    }
    visit->asked.count = 0;
    for (; visit->next_candidate < collector->candidates.count &&
           visit->asked.count < WALK_STEP_ENTRIES;
         visit->next_candidate++) {
        const struct candidate *candidate = &collector->candidates.items[visit->next_candidate];
        if (!candidate->vetoed && dynamo_is_replica(dynamo, candidate->position, visit->replica)) {
            ARRAY_PUSH(&visit->asked, visit->next_candidate);
            codec_put_u64(out, candidate->position);
            codec_put_u64(out, candidate->digest);
        }
    }
    if (visit->asked.count > 0) {
        gather_ask_peer(&visit->gather, visit->replica);
    }
    return visit->asked.count > 0;
}

static node_id replica_after(const struct dynamo *dynamo, node_id replica)
{
    node_id next = node_set_next(anti_entropy_partners(dynamo), replica);
    return next != NODE_NONE ? next : dynamo->env->self;
}

/* This node comes last, so that it keeps a candidate that another replica failed to collect. */
static void go_on(struct dynamo *dynamo, struct visit *visit)
{
    while (!ask_batch(dynamo, visit)) {
        if (visit->replica == dynamo->env->self) {
            task_end(dynamo, &visit->gather.task);
            end_phase(dynamo);
            return;
        }
        visit->replica = replica_after(dynamo, visit->replica);
        visit->next_candidate = 0;
    }
}

static bool on_answer(struct dynamo *dynamo, void *owner, struct dynamo_message *message)
{
    struct visit *visit = owner;
    struct gather *gather = owner;
    if (gather->type == WIRE_COLLECT) {
        return acks_confirm(message);
    }
    for (size_t i = 0; i < visit->asked.count; i++) {
        struct candidate *candidate = &dynamo->collector->candidates.items[visit->asked.items[i]];
        candidate->vetoed = codec_get_u8(&message->body) == 0;
        /* If it is at rest here, the two may differ in something that no reader sees. */
        if (candidate->vetoed && walk_find(dynamo->store, candidate->position, candidate->digest,
                                           &(struct store_entry){0})) {
            anti_entropy_schedule(dynamo, message->from, NEVER);
        }
    }
    return codec_finished(&message->body);
}

static void on_round_ended(struct dynamo *dynamo, void *owner)
{
    struct gather *gather = owner;
    if (gather_is_complete(gather)) {
        go_on(dynamo, owner);
    } else {
        task_end(dynamo, &gather->task);
        rest(dynamo);
    }
}

static void discard(struct dynamo *dynamo, void *owner)
{
    struct visit *visit = owner;
    dynamo->collector->visit = NULL;
    ARRAY_FREE(&visit->asked);
}

static void begin_visit(struct dynamo *dynamo, enum collector_phase phase)
{
    static const struct gather_kind kind = {sizeof(struct visit), on_answer, on_round_ended,
                                            discard};
    REQUIRE(dynamo->collector->visit == NULL);
    dynamo->collector->phase = phase;
    struct visit *visit = gather_begin(dynamo, &kind);
    dynamo->collector->visit = visit;
    visit->replica = replica_after(dynamo, NODE_NONE);
    go_on(dynamo, visit);
}

void collector_abandon(struct dynamo *dynamo)
{
    struct collector *collector = dynamo->collector;
    if (collector->visit != NULL) {
        task_end(dynamo, &collector->visit->gather.task);
    }
    env_stop_timer(dynamo->env, &collector->timer);
    rest(dynamo);
}

void collector_create(struct dynamo *dynamo)
{
    dynamo->collector = memory_zeroed(1, sizeof *dynamo->collector);
    dynamo->collector->timer = timer_make(on_timer, dynamo);
    rest(dynamo);
}

void collector_destroy(struct dynamo *dynamo)
{
    env_stop_timer(dynamo->env, &dynamo->collector->timer);
    ARRAY_FREE(&dynamo->collector->candidates);
    free(dynamo->collector);
}

void collector_verify(const struct dynamo *dynamo)
{
    const struct collector *collector = dynamo->collector;
    enum collector_phase phase = collector->phase;
    bool has_timer = phase == COLLECTOR_SCANNING || phase == COLLECTOR_WAITING;
    REQUIRE((collector->visit == NULL) == (has_timer || phase == COLLECTOR_IDLE));
    REQUIRE_IF(has_timer, timer_is_running(&collector->timer));
    REQUIRE_IF(phase == COLLECTOR_IDLE, collector->candidates.count == 0);
    REQUIRE_IF(phase != COLLECTOR_IDLE, !dynamo_is_moving(dynamo));
}

/* Each replica's part. */

/* Reads the next candidate. True if this node holds it unchanged. */
static bool find_candidate(struct dynamo *dynamo, struct reader *in, struct store_entry *entry)
{
    uint64_t position = codec_get_u64(in);
    uint64_t digest = codec_get_u64(in);
    return !in->failed && walk_find(dynamo->store, position, digest, entry);
}

void collector_receive_check(struct dynamo *dynamo, struct dynamo_message *message)
{
    struct buffer *out = wire_begin(dynamo, WIRE_ANSWER, message->number);
    while (message->body.rest.size > 0) {
        struct store_entry entry;
        codec_put_u8(out, find_candidate(dynamo, &message->body, &entry));
    }
    wire_send(dynamo, message->from);
}

static void collect(struct dynamo *dynamo, struct reader *in)
{
    uint64_t highest_stamp = codec_get_bounded(in, dynamo->clock.highest);
    if (highest_stamp > dynamo->notes.collected_stamp) {
        dynamo->notes.collected_stamp = highest_stamp;
        notes_save(dynamo);
    }
    while (in->rest.size > 0) {
        struct store_entry entry;
        if (!find_candidate(dynamo, in, &entry)) {
            continue;
        }
        RECORD(record);
        record_decode(&record, entry.value);
        REQUIRE_OF_PEERS(record.latest <= dynamo->notes.collected_stamp);
        record_tidy(&record);
        if (record.versions.count == 0) {
            store_remove(dynamo->store, STORE_KEYS, entry.key);
            env_reach(dynamo->env, RARE_TOMBSTONE_COLLECTED);
            dynamo->counters.keys_collected++;
        } else {
            env_reach(dynamo->env, RARE_VECTOR_TRIMMED);
            struct buffer bytes = {0};
            record_encode(&bytes, &record);
            store_put(dynamo->store, STORE_KEYS, entry.key, buffer_slice(&bytes));
            buffer_free(&bytes);
        }
    }
}

void collector_receive_collect(struct dynamo *dynamo, struct dynamo_message *message)
{
    struct ack ack = {.failure = store_failure(dynamo->store)};
    if (ack.failure == 0) {
        collect(dynamo, &message->body);
    }
    acks_send(dynamo, message->from, message->number, ack);
}
