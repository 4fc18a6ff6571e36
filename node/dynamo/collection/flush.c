#include "node/dynamo/collection/flush.h"

#include "node/dynamo/collection/rewrite.h"
#include "node/dynamo/replica/gather.h"

struct flush {
    struct gather gather;
    dynamo_listing_done *done;
    void *context;
    node_id failed_node; /* one that cannot write its log, and why */
    int failure;
};

static bool drop_flushed(struct dynamo *dynamo, struct record *record)
{
    size_t versions = record->versions.count;
    size_t deletes = record->deletes_before.count + (record->replaced_through != 0);
    record_flush(record, dynamo->notes.flush_stamp);
    if (dynamo->purge->space == STORE_HINTS && record->versions.count < versions) {
        env_reach(dynamo->env, RARE_HINT_FLUSHED);
    }
    return record_is_blank(record) || record->versions.count < versions ||
           record->deletes_before.count + (record->replaced_through != 0) < deletes;
}

void flush_observe(struct dynamo *dynamo, uint64_t stamp, uint64_t lead_us)
{
    if (stamp > dynamo->notes.flush_stamp) {
        dynamo->notes.flush_stamp = stamp;
        dynamo->clock.lead_us = lead_us;
        notes_save(dynamo);
        /* Without the note, a record that it had emptied would kill only a key's DPUTs. */
        store_add_barrier(dynamo->store);
        rewrite_start(dynamo->purge);
    }
}

/* The flush stamp travels in the header, so all that is left to do is to have it on disk. */
void flush_receive(struct dynamo *dynamo, struct dynamo_message *message)
{
    REQUIRE(message->flush_stamp <= dynamo->notes.flush_stamp);
    acks_send(dynamo, message->from, message->number, (struct ack){0});
}

bool flush_is_removing(const struct dynamo *dynamo)
{
    return rewrite_is_running(dynamo->purge);
}

void flush_create(struct dynamo *dynamo)
{
    dynamo->purge = memory_allocate(sizeof *dynamo->purge);
    *dynamo->purge = (struct rewrite){.dynamo = dynamo, .change = drop_flushed};
    if (dynamo->notes.flush_stamp > 0) {
        env_reach(dynamo->env, RARE_RESTART_AFTER_FLUSH);
        rewrite_start(dynamo->purge);
    }
}

void flush_destroy(struct dynamo *dynamo)
{
    rewrite_stop(dynamo->purge);
    free(dynamo->purge);
}

static void ask_everyone(struct dynamo *dynamo, struct flush *flush, enum wire_type type)
{
    gather_prepare(&flush->gather, type);
    gather_ask(&flush->gather, &dynamo->plan->members, DYNAMO_DEADLINE_NS);
}

static bool on_answer(struct dynamo *dynamo, void *owner, struct dynamo_message *message)
{
    (void)dynamo;
    struct flush *flush = owner;
    struct ack ack;
    if (!acks_decode(message, &ack)) {
        return false;
    }
    if (ack.failure != 0) {
        flush->failed_node = message->from;
        flush->failure = ack.failure;
    }
    return ack.failure == 0;
}

static void describe_failure(struct buffer *out, const struct flush *flush, unsigned members)
{
    const struct gather *gather = &flush->gather;
    buffer_printf(
        out, "UNAVAILABLE the flush reached %u of the %u nodes it needs, and %s; no word from ",
        members - MIN(members, node_set_count(&gather->unanswered)), members,
        gather->type == WIRE_FLUSH ? "will still take effect" : "deleted nothing");
    node_set_format(out, &gather->unanswered);
    if (flush->failure != 0) {
        buffer_printf(out, "; node %u cannot write its log: %s", flush->failed_node,
                      strerror(flush->failure));
    }
}

static void on_round_ended(struct dynamo *dynamo, void *owner)
{
    struct flush *flush = owner;
    struct buffer error = {0};
    if (!gather_is_complete(&flush->gather)) {
        describe_failure(&error, flush, node_set_count(&dynamo->plan->members));
        dynamo->counters.unavailable++;
    } else if (flush->gather.type == WIRE_FLUSH_PREPARE) {
        uint64_t lead_us = MAX(dynamo->clock.lead_us, hybrid_needed_lead_us(&dynamo->clock));
        flush_observe(dynamo, hybrid_stamp(&dynamo->clock, dynamo->env), lead_us);
        REQUIRE(dynamo->notes.flush_stamp == dynamo->clock.highest);
        ask_everyone(dynamo, flush, WIRE_FLUSH);
        return;
    }
    flush->done(flush->context,
                &(struct dynamo_listing){.error = error.size > 0 ? buffer_text(&error) : NULL});
    buffer_free(&error);
    task_end(dynamo, &flush->gather.task);
}

void dynamo_flush(struct dynamo *dynamo, dynamo_listing_done *done, void *context)
{
    static const struct gather_kind kind = {sizeof(struct flush), on_answer, on_round_ended, NULL};
    struct flush *flush = gather_begin(dynamo, &kind);
    flush->done = done;
    flush->context = context;
    ask_everyone(dynamo, flush, WIRE_FLUSH_PREPARE);
}
