#include "control/rebalance/preview.h"

#include "base/sealed_text.h"
#include "control/rebalance/mover.h"

#include <inttypes.h>

enum {
    RANGES_PER_QUESTION = 1024
};

/* One node counts each arc of the overlay. */
struct tally {
    node_id counter; /* or NODE_NONE, if no old replica answers */
    struct mover_traffic held;
};

struct preview {
    /* Its own, since a real change may take the same serial meanwhile. */
    struct ring_cache ring_cache;
    struct plan plan;
    bool absorbs; /* a change that is under way */
    struct node_set sources;
    struct tally *tallies;

    /* The node that is being asked, the first of its arcs that is not finished, and where in it. */
    node_id counter;
    size_t index;
    uint64_t position;
    bool has_answer;
};

struct transfer {
    node_id from;
    node_id to;
    struct mover_traffic moved;
};

typedef ARRAY(struct transfer) transfer_list;

struct node_totals {
    struct mover_traffic before;
    struct mover_traffic after;
};

static void free_preview(void *state)
{
    struct preview *preview = state;
    plan_free(&preview->plan);
    free(preview->tallies);
    free(preview);
}

/* Goes to the next arc from `index` on that is to be counted, which may be a later node's. */
static void seek(struct preview *preview, size_t index)
{
    size_t count = ring_arc_count(preview->plan.overlay);
    while (preview->counter != NODE_NONE &&
           (index == count || preview->tallies[index].counter != preview->counter)) {
        preview->counter =
            index == count ? node_set_next(&preview->sources, preview->counter) : preview->counter;
        index = index == count ? 0 : index + 1;
    }
    preview->index = index;
    preview->position = 0;
}

static void begin_counting(struct preview *preview, const struct cluster_state *cluster)
{
    struct node_set in_sync = preview->sources;
    NODE_SET_FOREACH (id, &preview->sources) {
        if (!cluster->nodes[id].report.store.is_in_sync) {
            node_set_remove(&in_sync, id);
        }
    }
    size_t count = ring_arc_count(preview->plan.overlay);
    free(preview->tallies);
    preview->tallies = memory_zeroed(count, sizeof *preview->tallies);
    for (size_t index = 0; index < count; index++) {
        node_id counter = plan_source(&preview->plan, index, &in_sync);
        preview->tallies[index].counter =
            counter != NODE_NONE ? counter : plan_source(&preview->plan, index, &preview->sources);
    }
    preview->counter = node_set_next(&preview->sources, NODE_NONE);
    seek(preview, 0);
}

void preview_begin(struct action *action, const struct plan *plan)
{
    const struct cluster_state *cluster = &action->driver->cluster;
    struct preview *preview = memory_zeroed(1, sizeof *preview);
    struct buffer text = {0};
    struct plan first;
    plan_encode(&text, plan);
    REQUIRE(plan_decode(&first, &preview->ring_cache, buffer_slice(&text)));
    preview->plan = plan_advance(&first, NULL);
    plan_free(&first);
    buffer_free(&text);

    preview->absorbs = cluster->plan.next != NULL;
    preview->sources = cluster_serving_nodes(cluster);
    begin_counting(preview, cluster);

    free(action->state);
    action->state = preview;
    action->free_state = free_preview;
    action->step = step_preview;
}

static void write_question(struct buffer *out, const struct preview *preview)
{
    struct buffer ranges = {0};
    for (size_t index = preview->index, asked = 0;
         index < ring_arc_count(preview->plan.overlay) && asked < RANGES_PER_QUESTION; index++) {
        if (preview->tallies[index].counter == preview->counter) {
            struct ring_arc arc = ring_arc(preview->plan.overlay, index);
            codec_put_u64(&ranges, MAX(arc.first, preview->position));
            codec_put_u64(&ranges, arc.last);
            asked++;
        }
    }
    sealed_text_encode(out, buffer_slice(&ranges), 0);
    buffer_free(&ranges);
}

static void take_answer(struct action *action, node_id id, const redisReply *reply)
{
    struct preview *preview = action->state;
    preview->has_answer = reply->type == REDIS_REPLY_STRING && reply->len > 0;
    struct reader in = codec_reader(slice_of(reply->str, reply->len));
    while (preview->has_answer && in.rest.size > 0 && preview->counter == id) {
        preview->tallies[preview->index].held.copies += codec_get_varint(&in);
        preview->tallies[preview->index].held.bytes += codec_get_varint(&in);
        preview->position = codec_get_varint(&in);
        if (preview->position == 0) {
            seek(preview, preview->index + 1);
        }
    }
}

static void add_traffic(struct mover_traffic *total, struct mover_traffic part)
{
    total->copies += part.copies;
    total->bytes += part.bytes;
}

static json_t *describe_traffic(struct mover_traffic traffic)
{
    return json_pack("{s:I, s:I}", "copies", (json_int_t)traffic.copies, "bytes",
                     (json_int_t)traffic.bytes);
}

ORDER_BY(compare_transfers, struct transfer, item->from << NODE_ID_BITS | item->to)

/* One for each pair of nodes. */
static json_t *describe_transfers(transfer_list *transfers)
{
    ARRAY_SORT(transfers, compare_transfers);
    json_t *list = json_array();
    for (size_t i = 0; i < transfers->count;) {
        struct transfer sum = transfers->items[i];
        while (++i < transfers->count && compare_transfers(&sum, &transfers->items[i]) == 0) {
            add_traffic(&sum.moved, transfers->items[i].moved);
        }
        json_t *row = json_pack("{s:i, s:i}", "from", sum.from, "to", sum.to);
        json_object_update_new(row, describe_traffic(sum.moved));
        json_array_append_new(list, row);
    }
    return list;
}

static json_t *describe_side(const struct ring *ring, node_id id, struct mover_traffic held)
{
    json_t *side =
        json_pack("{s:f, s:f}", "weight", (double)ring_weight(ring, id) / RING_WEIGHT_UNIT, "share",
                  ring_share(ring, id));
    json_object_update_new(side, describe_traffic(held));
    return side;
}

static json_t *describe_nodes(const struct plan *plan, const struct node_totals *totals)
{
    json_t *nodes = json_array();
    NODE_SET_FOREACH (id, ring_members(plan->overlay)) {
        json_array_append_new(
            nodes, json_pack("{s:i, s:s?, s:o, s:o}", "id", id, "zone", plan_zone_name(plan, id),
                             "before", describe_side(plan->ring, id, totals[id].before), "after",
                             describe_side(plan->next, id, totals[id].after)));
    }
    return nodes;
}

static void report(struct action *action, const struct preview *preview)
{
    const struct plan *plan = &preview->plan;
    struct node_totals *totals = memory_zeroed(NODE_ID_MAX + 1, sizeof *totals);
    transfer_list transfers = {0};
    struct mover_traffic moved = {0};
    double uncounted = 0;
    for (size_t index = 0; index < ring_arc_count(plan->overlay); index++) {
        struct plan_arc arc = plan_arc(plan, index);
        const struct tally *tally = &preview->tallies[index];
        uncounted +=
            tally->counter == NODE_NONE ? ring_arc_share(ring_arc(plan->overlay, index)) : 0;
        for (unsigned i = 0; i < ring_replica_count(plan->ring); i++) {
            add_traffic(&totals[arc.old_replicas[i]].before, tally->held);
        }
        for (unsigned i = 0; i < ring_replica_count(plan->next); i++) {
            node_id id = arc.new_replicas[i];
            add_traffic(&totals[id].after, tally->held);
            if (tally->held.copies > 0 && !ring_is_replica(plan->ring, arc.old_replicas, id)) {
                add_traffic(&moved, tally->held);
                ARRAY_PUSH(&transfers,
                           (struct transfer){plan_source(plan, index, &preview->sources), id,
                                             tally->held});
            }
        }
    }
    struct phrase change = mover_name_change(plan);
    action_say(action, "%s would move %" PRIu64 " copies, %.1f MB", change.text, moved.copies,
               (double)moved.bytes / 1e6);
    if (plan->limit != 0) {
        double ms = MIN((double)moved.bytes / (double)plan->limit * 1e3, 1e12);
        action_say(action, "at that --limit it takes at least %s",
                   duration_format((int64_t)ms * MILLISECOND).text);
    }
    if (preview->absorbs) {
        action_say(action, "that includes all of the change under way");
    }
    if (uncounted > 0) {
        action_say(action, "%.1f%% of the ring has no replica that answers, and was not counted",
                   100 * uncounted);
    }
    json_t *whole = describe_traffic(moved);
    json_object_update_new(whole, json_pack("{s:b, s:s, s:f, s:o, s:o}", "dry_run", true, "change",
                                            change.text, "uncounted", uncounted, "nodes",
                                            describe_nodes(plan, totals), "transfers",
                                            describe_transfers(&transfers)));
    mover_report(action, whole, plan->next);
    action_say(action, "nothing was changed");
    ARRAY_FREE(&transfers);
    free(totals);
}

bool step_preview(struct action *action)
{
    struct preview *preview = action->state;
    struct number_word identity = word_of_number((int64_t)action->driver->config->identity);
    while (preview->counter != NODE_NONE) {
        struct node_set asked = node_set_of(preview->counter);
        struct buffer question = {0};
        if (!action->poll.under_way) {
            write_question(&question, preview);
        }
        preview->has_answer = false;
        bool is_over = action_poll(
            action, &asked, WORDS("RINGTALLY", identity.text, buffer_text(&question)), take_answer);
        buffer_free(&question);
        if (!is_over) {
            return false;
        }
        /* It may have died or left. Other replicas hold the same keys. */
        if (!preview->has_answer) {
            node_set_remove(&preview->sources, node_set_highest(&asked));
            begin_counting(preview, &action->driver->cluster);
        }
    }
    report(action, preview);
    return true;
}
