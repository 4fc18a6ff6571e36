#include "node/dynamo/request/scan.h"

#include "base/glob.h"
#include "node/dynamo/collection/flush.h"
#include "node/dynamo/replica/gather.h"
#include "node/dynamo/replica/replica.h"
#include "node/dynamo/replica/walk.h"

enum {
    PAGE_RANGES_MAX = 256
};

/* What the in-sync replicas of one arc said of it. */
struct arc_count {
    uint64_t digest;
    uint64_t live;
    unsigned voices;
    bool disputed;
};

struct listing {
    node_id from;
    struct node_set awaited;
    struct buffer entries;
};

struct scan {
    struct gather gather;
    dynamo_listing_done *done;
    void *context;
    uint64_t wanted; /* keys in the one page of a scan; 0 for a count */
    struct slice pattern;
    uint64_t count;
    struct store_total total;
    struct arc_count *arc_counts;
    /* Of the ring that this round asked by. A round in which any node reads by another is repeated.
     */
    uint64_t serial;
    bool is_mixed;
    int64_t mixed_since_ns;

    range_list ranges; /* still to list, in order */
    ARRAY(struct listing) listings;
    uint64_t listed_to; /* every listing is complete up to here */
    ARRAY(struct slice) keys;
};

static unsigned read_quorum(const struct dynamo *dynamo)
{
    return MIN(dynamo->options.read_quorum, ring_replica_count(dynamo->read_ring));
}

static void drop_listings(struct scan *scan)
{
    for (size_t i = 0; i < scan->listings.count; i++) {
        buffer_free(&scan->listings.items[i].entries);
    }
    scan->listings.count = 0;
}

static void finish(struct dynamo *dynamo, struct scan *scan, const char *error)
{
    struct dynamo_listing result = {error, scan->count, scan->keys.items, 0};
    if (scan->ranges.count > 0) {
        result.cursor = scan->ranges.items[0].first >> WALK_ALIGNMENT_BITS;
    }
    REQUIRE_IF(scan->wanted > 0, scan->count == scan->keys.count);
    scan->done(scan->context, &result);
    task_end(dynamo, &scan->gather.task);
}

static struct buffer *prepare(struct dynamo *dynamo, struct scan *scan, enum wire_type type)
{
    scan->serial = plan_read_serial(dynamo->plan);
    scan->is_mixed = false;
    return gather_prepare(&scan->gather, type);
}

static void ask_for_totals(struct dynamo *dynamo, struct scan *scan)
{
    scan->total = (struct store_total){.is_exact = true};
    prepare(dynamo, scan, WIRE_TOTAL);
    gather_ask(&scan->gather, ring_members(dynamo->read_ring), DYNAMO_DEADLINE_NS / 4);
}

static void ask_for_counts(struct dynamo *dynamo, struct scan *scan)
{
    free(scan->arc_counts);
    scan->arc_counts = memory_zeroed(ring_arc_count(dynamo->read_ring), sizeof *scan->arc_counts);
    prepare(dynamo, scan, WIRE_COUNT);
    gather_ask(&scan->gather, ring_members(dynamo->read_ring), DYNAMO_DEADLINE_NS);
}

static void add_replicas(struct node_set *replicas, const struct ring *ring,
                         struct store_range range)
{
    size_t last_arc = ring_arc_index(ring, range.last);
    for (size_t arc = ring_arc_index(ring, range.first);
         arc <= last_arc && !node_set_equal(replicas, ring_members(ring)); arc++) {
        for (unsigned i = 0; i < ring_replica_count(ring); i++) {
            node_set_add(replicas, ring_arc(ring, arc).replicas[i]);
        }
    }
}

static void ask_for_page(struct dynamo *dynamo, struct scan *scan)
{
    const struct node_set *members = ring_members(dynamo->read_ring);
    /* The page ends where the first node runs out, so each is asked for a little over its part. */
    uint64_t part = scan->wanted * ring_replica_count(dynamo->read_ring) / node_set_count(members);
    uint64_t limit = scan->wanted > 0 ? part + part / 4 + 2 : WALK_STEP_ENTRIES;

    drop_listings(scan);
    struct buffer *out = prepare(dynamo, scan, WIRE_LIST);
    codec_put_varint(out, MIN(limit, WALK_STEP_ENTRIES));
    codec_put_bytes(out, scan->pattern);
    struct node_set replicas = {0};
    for (size_t i = 0; i < MIN(scan->ranges.count, PAGE_RANGES_MAX); i++) {
        wire_put_range(out, scan->ranges.items[i]);
        add_replicas(&replicas, dynamo->read_ring, scan->ranges.items[i]);
        scan->listed_to = scan->ranges.items[i].last;
    }
    REQUIRE(!node_set_is_empty(&replicas));
    gather_ask(&scan->gather, &replicas, DYNAMO_DEADLINE_NS);
}

static bool take_counts(struct dynamo *dynamo, struct scan *scan, struct dynamo_message *message)
{
    struct node_set awaited = node_set_decode(&message->body);
    struct ring_arc_list arcs = ring_arcs_of(dynamo->read_ring, message->from);
    for (size_t i = 0; i < arcs.count; i++) {
        bool is_exact = codec_get_u8(&message->body) != 0;
        uint64_t digest = codec_get_u64(&message->body);
        uint64_t live = codec_get_varint(&message->body);
        if (replicas_are_in_sync(dynamo->read_ring,
                                 ring_arc(dynamo->read_ring, arcs.indexes[i]).replicas, &awaited)) {
            struct arc_count *arc = &scan->arc_counts[arcs.indexes[i]];
            arc->disputed |= !is_exact || (arc->voices > 0 && arc->digest != digest);
            arc->digest = digest;
            arc->live = live;
            arc->voices++;
        }
    }
    return codec_finished(&message->body);
}

static bool take_listing(struct scan *scan, struct dynamo_message *message)
{
    struct listing listing = {.from = message->from, .awaited = node_set_decode(&message->body)};
    uint64_t listed_to = codec_get_u64(&message->body);
    if (message->body.failed || listed_to < scan->ranges.items[0].first) {
        return false;
    }
    scan->listed_to = MIN(scan->listed_to, listed_to);
    buffer_append(&listing.entries, message->body.rest);
    ARRAY_PUSH(&scan->listings, listing);
    return true;
}

static bool on_answer(struct dynamo *dynamo, void *owner, struct dynamo_message *message)
{
    struct scan *scan = owner;
    struct gather *gather = owner;
    scan->is_mixed |= codec_get_varint(&message->body) != scan->serial ||
                      plan_read_serial(dynamo->plan) != scan->serial;
    if (scan->is_mixed) {
        return false;
    }
    if (gather->type == WIRE_TOTAL) {
        scan->total.is_exact &= codec_get_u8(&message->body) != 0;
        scan->total.checksum += codec_get_u64(&message->body);
        scan->total.live += codec_get_varint(&message->body);
        return codec_finished(&message->body);
    }
    return gather->type == WIRE_COUNT ? take_counts(dynamo, scan, message)
                                      : take_listing(scan, message);
}

static void add_up_agreed_arcs(struct dynamo *dynamo, struct scan *scan)
{
    for (size_t index = 0; index < ring_arc_count(dynamo->read_ring); index++) {
        const struct arc_count *counted = &scan->arc_counts[index];
        struct ring_arc arc = ring_arc(dynamo->read_ring, index);
        if (counted->voices >= read_quorum(dynamo) && !counted->disputed) {
            REQUIRE(counted->voices <= ring_replica_count(dynamo->read_ring));
            scan->count += counted->live;
        } else {
            range_list_add(&scan->ranges, (struct store_range){arc.first, arc.last});
        }
    }
}

/* The fewest in-sync replicas that answered for any arc of the page. */
static unsigned weakest_quorum(const struct ring *ring, const struct scan *scan)
{
    const struct listing *by_node[NODE_ID_MAX + 1] = {0};
    for (size_t i = 0; i < scan->listings.count; i++) {
        by_node[scan->listings.items[i].from] = &scan->listings.items[i];
    }
    unsigned weakest = ring_replica_count(ring);
    ARRAY_FOREACH (range, &scan->ranges) {
        if (range->first > scan->listed_to) {
            break;
        }
        size_t last_arc = ring_arc_index(ring, MIN(range->last, scan->listed_to));
        for (size_t arc = ring_arc_index(ring, range->first); arc <= last_arc; arc++) {
            const node_id *replicas = ring_arc(ring, arc).replicas;
            unsigned in_sync = 0;
            for (unsigned i = 0; i < ring_replica_count(ring); i++) {
                const struct listing *listing = by_node[replicas[i]];
                in_sync +=
                    listing != NULL && replicas_are_in_sync(ring, replicas, &listing->awaited);
            }
            weakest = MIN(weakest, in_sync);
        }
    }
    return weakest;
}

static int compare_keys(const void *left, const void *right)
{
    const struct store_key *a = &((const struct store_entry *)left)->key;
    const struct store_key *b = &((const struct store_entry *)right)->key;
    if (a->position != b->position) {
        return a->position < b->position ? -1 : 1;
    }
    return slice_compare(a->bytes, b->bytes);
}

static bool is_live(struct dynamo *dynamo, const struct store_entry *copies, size_t count,
                    int64_t wall_ms)
{
    RECORD(one);
    RECORD(other);
    RECORD(incoming);
    struct record *merged = &one;
    replica_decode(dynamo, merged, copies[0].value);
    for (size_t i = 1; i < count; i++) {
        if (!slice_equal(copies[i].value, copies[0].value)) {
            struct record *so_far = merged;
            merged = so_far == &one ? &other : &one;
            replica_decode(dynamo, &incoming, copies[i].value);
            record_merge(merged, so_far, &incoming);
        }
    }
    return record_top(merged, wall_ms) != NULL;
}

static void count_page(struct dynamo *dynamo, struct scan *scan)
{
    ARRAY(struct store_entry) copies = {0};
    ARRAY_FOREACH (listing, &scan->listings) {
        for (struct reader in = codec_reader(buffer_slice(&listing->entries)); in.rest.size > 0;) {
            struct store_entry copy = {.key = wire_get_key(&in)};
            copy.value = codec_get_bytes(&in);
            if (copy.key.position <= scan->listed_to) {
                ARRAY_PUSH(&copies, copy);
            }
        }
    }
    if (copies.count > 0) {
        qsort(copies.items, copies.count, sizeof *copies.items, compare_keys);
    }
    int64_t wall_ms = dynamo_expiry_now_ms(dynamo);
    for (size_t first = 0, end = 0; first < copies.count; first = end) {
        while (end < copies.count && compare_keys(&copies.items[first], &copies.items[end]) == 0) {
            end++;
        }
        if (is_live(dynamo, &copies.items[first], end - first, wall_ms)) {
            scan->count++;
            if (scan->wanted > 0) {
                ARRAY_PUSH(&scan->keys, copies.items[first].key.bytes);
            }
        }
    }
    ARRAY_FREE(&copies);
}

static bool take_page(struct dynamo *dynamo, struct scan *scan, struct error *error)
{
    unsigned weakest = weakest_quorum(dynamo->read_ring, scan);
    if (weakest < read_quorum(dynamo)) {
        dynamo->counters.unavailable++;
        return error_set(error,
                         "UNAVAILABLE the command cannot see every range of keys: one reached %u "
                         "of the %u in-sync replicas it needs",
                         weakest, read_quorum(dynamo));
    }
    REQUIRE(scan->listed_to >= scan->ranges.items[0].first);
    count_page(dynamo, scan);
    size_t done = SORTED_COUNT(&scan->ranges, item->last <= scan->listed_to);
    ARRAY_DROP(&scan->ranges, done);
    if (scan->ranges.count > 0) {
        scan->ranges.items[0].first = MAX(scan->ranges.items[0].first, scan->listed_to + 1);
    }
    return true;
}

static void repeat_round(struct dynamo *dynamo, struct scan *scan)
{
    int64_t now_ns = env_now_ns(dynamo->env);
    scan->mixed_since_ns = scan->mixed_since_ns != 0 ? scan->mixed_since_ns : now_ns;
    if (now_ns - scan->mixed_since_ns > DYNAMO_DEADLINE_NS / 2) {
        finish(dynamo, scan,
               "UNAVAILABLE the command cannot see every range of keys while the ring changes");
    } else {
        (scan->gather.type == WIRE_COUNT ? ask_for_counts : ask_for_page)(dynamo, scan);
    }
}

static void on_round_ended(struct dynamo *dynamo, void *owner)
{
    struct scan *scan = owner;
    struct gather *gather = owner;
    struct error error;
    if (gather->type == WIRE_TOTAL) {
        if (gather_is_complete(gather) && scan->total.is_exact && scan->total.checksum == 0) {
            scan->count = scan->total.live / ring_replica_count(dynamo->read_ring);
            finish(dynamo, scan, NULL);
        } else {
            ask_for_counts(dynamo, scan);
        }
        return;
    }
    if (scan->is_mixed || plan_read_serial(dynamo->plan) != scan->serial) {
        repeat_round(dynamo, scan);
        return;
    }
    scan->mixed_since_ns = 0;
    if (gather->type == WIRE_COUNT) {
        add_up_agreed_arcs(dynamo, scan);
    } else if (!take_page(dynamo, scan, &error)) {
        finish(dynamo, scan, error.text);
        return;
    }
    if (scan->wanted > 0 || scan->ranges.count == 0) {
        finish(dynamo, scan, NULL);
    } else {
        ask_for_page(dynamo, scan);
    }
}

static void discard(struct dynamo *dynamo, void *owner)
{
    (void)dynamo;
    struct scan *scan = owner;
    drop_listings(scan);
    ARRAY_FREE(&scan->listings);
    ARRAY_FREE(&scan->ranges);
    ARRAY_FREE(&scan->keys);
    free(scan->arc_counts);
}

static struct scan *begin(struct dynamo *dynamo, dynamo_listing_done *done, void *context)
{
    static const struct gather_kind kind = {sizeof(struct scan), on_answer, on_round_ended,
                                            discard};
    struct scan *scan = gather_begin(dynamo, &kind);
    scan->done = done;
    scan->context = context;
    scan->pattern = slice_of_text("*");
    return scan;
}

void dynamo_scan(struct dynamo *dynamo, uint64_t cursor, uint64_t wanted, struct slice pattern,
                 dynamo_listing_done *done, void *context)
{
    struct scan *scan = begin(dynamo, done, context);
    scan->wanted = MIN(MAX(wanted, 1), UINT32_MAX);
    scan->pattern = pattern;
    uint64_t first = MIN(cursor, UINT64_MAX >> WALK_ALIGNMENT_BITS) << WALK_ALIGNMENT_BITS;
    ARRAY_PUSH(&scan->ranges, (struct store_range){first, UINT64_MAX});
    ask_for_page(dynamo, scan);
}

void dynamo_count(struct dynamo *dynamo, dynamo_listing_done *done, void *context)
{
    bool is_whole = node_set_equal(dynamo->reachable, ring_members(dynamo->read_ring));
    (is_whole ? ask_for_totals : ask_for_counts)(dynamo, begin(dynamo, done, context));
}

/* Each replica's part. */

struct page {
    struct dynamo *dynamo;
    struct glob *pattern;
    struct walk walk;
    struct buffer entries;
    struct buffer bare; /* the record in hand */
};

static void list_without_values(void *context, const struct store_entry *entry)
{
    struct page *page = context;
    if (!glob_matches(page->pattern, entry->key.bytes)) {
        /* It adds nothing to the page, but a long one took time. */
        size_t cost = entry->key.bytes.size / (WALK_STEP_BYTES / WALK_STEP_ENTRIES);
        page->walk.entries_left -= MIN(page->walk.entries_left, cost);
        return;
    }
    RECORD(record);
    replica_decode(page->dynamo, &record, entry->value);
    for (size_t i = 0; i < record.versions.count; i++) {
        record.versions.items[i].value.size = 0;
    }
    record.accepted.replies.size = 0;
    buffer_clear(&page->bare);
    record_encode(&page->bare, &record);
    if (page->bare.size > 0) {
        walk_append_entry(&page->entries,
                          &(struct store_entry){entry->key, buffer_slice(&page->bare), 0});
    }
}

void scan_receive_list(struct dynamo *dynamo, struct dynamo_message *message)
{
    struct reader *in = &message->body;
    size_t limit = codec_get_bounded(in, WALK_STEP_ENTRIES);
    struct slice pattern = codec_get_bytes(in);
    struct store_range range = wire_get_range(in);
    if (in->failed || pattern.size > DYNAMO_KEY_BYTES_MAX) {
        return;
    }
    struct page page = {dynamo, glob_create(pattern),
                        .walk = {STORE_KEYS, 0, list_without_values, &page, limit, &page.entries}};
    bool finished = walk_step(dynamo->store, &page.walk, &range);
    while (finished && in->rest.size > 0 && !in->failed && !walk_is_spent(&page.walk)) {
        range = wire_get_range(in);
        finished = walk_step(dynamo->store, &page.walk, &range);
    }
    free(page.pattern);
    struct buffer *out = wire_begin(dynamo, WIRE_ANSWER, message->number);
    codec_put_varint(out, plan_read_serial(dynamo->plan));
    node_set_encode(out, &dynamo->notes.awaited);
    codec_put_u64(out, finished ? range.last : range.first - 1);
    buffer_append(out, buffer_slice(&page.entries));
    wire_send(dynamo, message->from);
    buffer_free(&page.entries);
    buffer_free(&page.bare);
}

/* An arc's weights add up to zero over its replicas. So the members' checksums do too if, and
 * almost only if, the replicas agree on every arc. */
static uint64_t weight_of(const struct dynamo *dynamo, size_t arc)
{
    const node_id *replicas = ring_arc(dynamo->read_ring, arc).replicas;
    unsigned last = ring_replica_count(dynamo->read_ring) - 1;
    struct random random = random_stream(arc, 0);
    uint64_t sum = 0;
    for (unsigned i = 0; i < last; i++) {
        uint64_t weight = random_next(&random) | 1;
        if (replicas[i] == dynamo->env->self) {
            return weight;
        }
        sum += weight;
    }
    return -sum;
}

void scan_receive_total(struct dynamo *dynamo, struct dynamo_message *message)
{
    struct store_total *total = &dynamo->total;
    if (total->change != store_latest(dynamo->store) ||
        total->serial != plan_read_serial(dynamo->plan)) {
        *total = (struct store_total){
            store_latest(dynamo->store), plan_read_serial(dynamo->plan),
            .is_exact = dynamo_summarize(dynamo, STORE_KEYS).marked[RECORD_MARK_EXPIRING] == 0};
        struct ring_arc_list arcs = ring_arcs_of(dynamo->read_ring, dynamo->env->self);
        for (size_t i = 0; total->is_exact && i < arcs.count; i++) {
            struct ring_arc arc = ring_arc(dynamo->read_ring, arcs.indexes[i]);
            struct store_summary summary = store_summarize(
                dynamo->store, STORE_KEYS, (struct store_range){arc.first, arc.last});
            total->checksum += summary.digest * weight_of(dynamo, arcs.indexes[i]);
            total->live += summary.marked[RECORD_MARK_LIVE];
        }
    }
    struct buffer *out = wire_begin(dynamo, WIRE_ANSWER, message->number);
    codec_put_varint(out, total->serial);
    codec_put_u8(out, total->is_exact && dynamo->notes.is_in_sync && !flush_is_removing(dynamo));
    codec_put_u64(out, total->checksum);
    codec_put_varint(out, total->live);
    wire_send(dynamo, message->from);
}

void scan_receive_count(struct dynamo *dynamo, struct dynamo_message *message)
{
    struct buffer *out = wire_begin(dynamo, WIRE_ANSWER, message->number);
    codec_put_varint(out, plan_read_serial(dynamo->plan));
    node_set_encode(out, &dynamo->notes.awaited);
    struct ring_arc_list arcs = ring_arcs_of(dynamo->read_ring, dynamo->env->self);
    for (size_t i = 0; i < arcs.count; i++) {
        struct ring_arc arc = ring_arc(dynamo->read_ring, arcs.indexes[i]);
        struct store_summary summary =
            store_summarize(dynamo->store, STORE_KEYS, (struct store_range){arc.first, arc.last});
        bool is_exact = summary.marked[RECORD_MARK_EXPIRING] == 0 &&
                        (summary.entries == 0 || !flush_is_removing(dynamo));
        codec_put_u8(out, is_exact);
        codec_put_u64(out, summary.digest);
        codec_put_varint(out, summary.marked[RECORD_MARK_LIVE]);
    }
    wire_send(dynamo, message->from);
}
