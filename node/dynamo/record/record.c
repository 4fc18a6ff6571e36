#include "node/dynamo/record/record.h"

#include "base/require.h"

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;
    return dot_compare((struct dot){a->node, a->first}, (struct dot){b->node, b->first});
}

static int compare_deletes_before(const void *left, const void *right)
{
    const struct delete_before *a = left;
    const struct delete_before *b = right;
    return dot_compare((struct dot){a->origin, a->stamp}, (struct dot){b->origin, b->stamp});
}

static int compare_write_tombstones(const void *left, const void *right)
{
    return dot_compare(((const struct write_tombstone *)left)->id,
                       ((const struct write_tombstone *)right)->id);
}

/* Nearly every list is short and close to sorted, where qsort's set-up would be most of the cost.
 */
#define SORT(list, compare)                                                                        \
    for (size_t i = 1; i < (list)->count; i++) {                                                   \
        if (compare(&(list)->items[i - 1], &(list)->items[i]) > 0) {                               \
            qsort((list)->items, (list)->count, sizeof *(list)->items, compare);                   \
            break;                                                                                 \
        }                                                                                          \
    }

/* Both lists are sorted, and so is the result. */
#define INTERLEAVE(out, a, b, compare)                                                             \
    for (size_t i = 0, j = 0; i < (a)->count || j < (b)->count;) {                                 \
        bool from_a =                                                                              \
            j == (b)->count || (i < (a)->count && compare(&(a)->items[i], &(b)->items[j]) <= 0);   \
        RECORD_PUSH(out, from_a ? (a)->items[i++] : (b)->items[j++]);                              \
    }

static void join_spans(struct record *record, bool across_gaps)
{
    struct span *spans = record->spans.items;
    size_t kept = 0;
    for (size_t i = 0; i < record->spans.count; i++) {
        if (kept > 0 && spans[kept - 1].node == spans[i].node &&
            (across_gaps || MAX(spans[i].first, 1) - 1 <= spans[kept - 1].last)) {
            spans[kept - 1].last = MAX(spans[kept - 1].last, spans[i].last);
        } else {
            spans[kept++] = spans[i];
        }
    }
    record->spans.count = kept;
}

static void keep_highest_deletes_before(struct record *record)
{
    struct delete_before *items = record->deletes_before.items;
    size_t kept = 0;
    for (size_t i = 0; i < record->deletes_before.count; i++) {
        bool is_implied =
            items[i].origin != NODE_NONE &&
            items[i].stamp <= MAX(record->replaced_through,
                                  kept > 0 && items[0].origin == NODE_NONE ? items[0].stamp : 0);
        if (!is_implied &&
            (i + 1 == record->deletes_before.count || items[i + 1].origin != items[i].origin)) {
            items[kept++] = items[i];
        }
    }
    record->deletes_before.count = kept;
    if (kept > 0 && items[0].origin == NODE_NONE && items[0].stamp >= record->replaced_through) {
        record->replaced_through = 0;
    }
}

static void join_write_tombstones(struct record *record)
{
    struct write_tombstone *items = record->write_tombstones.items;
    size_t kept = 0;
    for (size_t i = 0; i < record->write_tombstones.count; i++) {
        if (kept > 0 && dot_compare(items[kept - 1].id, items[i].id) == 0) {
            struct write_tombstone *both = &items[kept - 1];
            both->coordinator = (node_id)MIN(both->coordinator, items[i].coordinator);
            both->below =
                MIN(both->below, items[i].below) == 0 ? 0 : MAX(both->below, items[i].below);
        } else {
            items[kept++] = items[i];
        }
    }
    record->write_tombstones.count = kept;
}

void record_normalize(struct record *record)
{
    SORT(&record->spans, compare_spans)
    SORT(&record->deletes_before, compare_deletes_before)
    SORT(&record->write_tombstones, compare_write_tombstones)
    join_spans(record, false);
    keep_highest_deletes_before(record);
    join_write_tombstones(record);
}

void record_close_gaps(struct record *record)
{
    join_spans(record, true);
}

void record_init(struct record *record)
{
    record->spans.items = record->spans.short_items;
    record->spans.capacity = COUNT_OF(record->spans.short_items);
    record->deletes_before.items = record->deletes_before.short_items;
    record->deletes_before.capacity = COUNT_OF(record->deletes_before.short_items);
    record->write_tombstones.items = record->write_tombstones.short_items;
    record->write_tombstones.capacity = COUNT_OF(record->write_tombstones.short_items);
    record->versions.items = record->versions.short_items;
    record->versions.capacity = COUNT_OF(record->versions.short_items);
    record_clear(record);
}

void record_clear(struct record *record)
{
    record->latest = record->replaced_through = record->promised = 0;
    record->accepted = (struct proposal){0};
    record->spans.count = 0;
    record->deletes_before.count = 0;
    record->write_tombstones.count = 0;
    record->versions.count = 0;
}

void *record_grow_list(void *items, const void *short_items, size_t bytes)
{
    return items == short_items ? memcpy(memory_allocate(2 * bytes), items, bytes)
                                : memory_resize(items, 2 * bytes);
}

#define FREE_LIST(list)                                                                            \
    if ((list)->capacity > COUNT_OF((list)->short_items)) {                                        \
        ARRAY_FREE(list);                                                                          \
    }

void record_free(struct record *record)
{
    FREE_LIST(&record->spans)
    FREE_LIST(&record->deletes_before)
    FREE_LIST(&record->write_tombstones)
    FREE_LIST(&record->versions)
}

static bool span_has(const struct span *span, struct dot dot)
{
    return span->node == dot.node && span->first <= dot.sequence && dot.sequence <= span->last;
}

static bool covers(const struct record *record, struct dot dot)
{
    for (size_t i = 0; i < record->spans.count; i++) {
        if (span_has(&record->spans.items[i], dot)) {
            return true;
        }
    }
    return false;
}

/* A superseded version with a dot is only hidden. Once dropped it would count as replaced, even if
 * a higher ballot went on to undo the proposal. */
static bool is_killed(const struct record *record, const struct version *version)
{
    if ((version->plain && version->stamp <= record->replaced_through) ||
        (!version_has_dot(version) && version_is_superseded(version, &record->accepted))) {
        return true;
    }
    ARRAY_FOREACH (delete_before, &record->deletes_before) {
        if (version->stamp <= delete_before->stamp &&
            (delete_before->origin == NODE_NONE ||
             (version->plain && delete_before->origin == stamp_origin(version->stamp)))) {
            return true;
        }
    }
    const struct write_tombstone *tombstone =
        record->write_tombstones.count == 0
            ? NULL
            : bsearch(&(struct write_tombstone){.id = version->id}, record->write_tombstones.items,
                      record->write_tombstones.count, sizeof *tombstone, compare_write_tombstones);
    return tombstone != NULL && (tombstone->below == 0 || version->stamp < tombstone->below);
}

/* One version from two copies of an id: the last attempt, with the last deadline, and the value if
 * either has it. */
static struct version join_copies(const struct version *a, const struct version *b)
{
    int order = !version_has_dot(a) && !version_has_dot(b)
                    ? (a->stamp > b->stamp) - (a->stamp < b->stamp)
                : a->attempt != b->attempt ? a->attempt - b->attempt
                                           : dot_compare(a->dot, b->dot);
    REQUIRE(dot_compare(a->id, b->id) == 0);
    /* An origin that lost its disk may, very rarely, have given two SETs one stamp. */
    order = order != 0 || version_has_dot(a) ? order : slice_compare(a->value, b->value);
    struct version joined = order > 0 ? *a : *b;
    const struct version *expiry = a->expiry_stamp > b->expiry_stamp ? a : b;
    joined.expires_ms = expiry->expires_ms;
    joined.expiry_stamp = expiry->expiry_stamp;
    joined.value = !joined.is_freed ? joined.value : a->is_freed ? b->value : a->value;
    REQUIRE_OF_PEERS(a->plain == b->plain);
    joined.is_freed = a->is_freed && b->is_freed;
    return joined;
}

/* Whether a version is the result of a proposal that has lost. A proposer that restarted may have
 * given two results one stamp. So even under the same stamp the winner's copy is the one to keep,
 * unless this one has had a new deadline since, or has the value that the winner's has freed. */
static bool is_undone(const struct version *version, const struct version *twin,
                      const struct proposal *own, const struct proposal *winner)
{
    if (!version_is_result(version, own)) {
        return false;
    }
    return own->result != winner->result ||
           (own->ballot < winner->ballot && version->expiry_stamp <= own->result &&
            !(twin != NULL && twin->is_freed && twin->expires_ms == version->expires_ms));
}

/* Leaves in `kept` what outlives the merge of a version of `own`, whose id `twin` has in `other`.
 * A dot that the other side has seen and no longer holds was replaced there. */
static bool survives(struct version *kept, const struct record *out, const struct record *own,
                     const struct record *other, const struct version *version,
                     const struct version *twin)
{
    if (version == NULL) {
        return false;
    }
    *kept = *version;
    bool is_shared = twin != NULL && dot_compare(version->dot, twin->dot) == 0;
    bool is_undone_result = is_undone(version, twin, &own->accepted, &out->accepted);
    /* A result goes with its proposal. But of a write that was stamped or sent again, this may be
     * the only copy that lives, so at most the deadline goes. */
    if (is_undone_result && twin == NULL) {
        if (!version_has_dot(version)) {
            return false;
        }
        if (own->accepted.result != out->accepted.result) {
            kept->expires_ms = 0;
            kept->expiry_stamp = 0;
        }
    } else if (is_undone_result) {
        if (is_shared && version->stamp == twin->stamp) {
            return false;
        }
        kept->expires_ms = twin->expires_ms;
        kept->expiry_stamp = twin->expiry_stamp;
        kept->is_freed = twin->is_freed;
        kept->value = twin->value;
    }
    return (is_shared || !covers(other, version->dot)) && !is_killed(out, kept);
}

static void merge_versions(struct record *out, const struct record *a, const struct record *b)
{
    for (size_t i = 0, j = 0; i < a->versions.count || j < b->versions.count;) {
        int order = i == a->versions.count ? 1
                    : j == b->versions.count
                        ? -1
                        : dot_compare(a->versions.items[i].id, b->versions.items[j].id);
        const struct version *in_a = order <= 0 ? &a->versions.items[i++] : NULL;
        const struct version *in_b = order >= 0 ? &b->versions.items[j++] : NULL;

        struct version of_a;
        struct version of_b;
        bool a_lives = survives(&of_a, out, a, b, in_a, in_b);
        bool b_lives = survives(&of_b, out, b, a, in_b, in_a);
        if (a_lives && b_lives) {
            RECORD_PUSH(&out->versions, join_copies(&of_a, &of_b));
        } else if (a_lives || b_lives) {
            RECORD_PUSH(&out->versions, a_lives ? of_a : of_b);
        }
    }
}

void record_merge(struct record *out, const struct record *a, const struct record *b)
{
    REQUIRE(out != a && out != b);
    record_clear(out);
    out->latest = MAX(a->latest, b->latest);
    out->replaced_through = MAX(a->replaced_through, b->replaced_through);
    out->promised = MAX(a->promised, b->promised);
    out->accepted = a->accepted.ballot > b->accepted.ballot ? a->accepted : b->accepted;
    INTERLEAVE(&out->spans, &a->spans, &b->spans, compare_spans)
    INTERLEAVE(&out->deletes_before, &a->deletes_before, &b->deletes_before, compare_deletes_before)
    INTERLEAVE(&out->write_tombstones, &a->write_tombstones, &b->write_tombstones,
               compare_write_tombstones)
    record_normalize(out);
    merge_versions(out, a, b);
}

/* A second coordinator may have told the replicas that the id was over, before it was sent the
 * write, and that message may still be on its way. */
struct write_tombstone version_tombstone(const struct version *version)
{
    bool has_moved = version->attempt >= VERSION_ATTEMPT_MOVED;
    return (struct write_tombstone){version->id, has_moved ? NODE_NONE : version->dot.node, 0};
}

void record_drop_killed(struct record *record)
{
    record_normalize(record);
    ARRAY_KEEP_IF(item, &record->versions, !is_killed(record, item));
}

void record_insert(struct record *record, const struct version *version)
{
    size_t at = 0;
    while (at < record->versions.count &&
           dot_compare(record->versions.items[at].id, version->id) < 0) {
        at++;
    }
    if (at < record->versions.count &&
        dot_compare(record->versions.items[at].id, version->id) == 0) {
        record->versions.items[at] = join_copies(&record->versions.items[at], version);
        return;
    }
    REQUIRE_IF(version_has_dot(version), covers(record, version->dot));
    RECORD_PUSH(&record->versions, *version);
    struct version *slot = &record->versions.items[at];
    memmove(slot + 1, slot, (record->versions.count - 1 - at) * sizeof *slot);
    *slot = *version;
}

void record_delete_before(struct record *record, uint64_t stamp)
{
    REQUIRE(record_is_blank(record) && stamp > 0);
    record->latest = stamp;
    RECORD_PUSH(&record->deletes_before, (struct delete_before){NODE_NONE, stamp});
}

void record_write(struct record *record, const struct version *version, uint64_t first)
{
    REQUIRE(version->stamp > 0 && !version->plain && !version->is_freed);
    REQUIRE_OF_PEERS(first <= version->dot.sequence);
    record->latest = MAX(record->latest, version->stamp);
    RECORD_PUSH(&record->spans, (struct span){version->dot.node, first, version->dot.sequence});
    if (!is_killed(record, version)) {
        record_insert(record, version);
    }
    record_normalize(record);
}

static void kill_origins_sets(struct record *record, uint64_t stamp)
{
    RECORD_PUSH(&record->deletes_before, (struct delete_before){stamp_origin(stamp), stamp});
}

static void note_replaced(struct record *record, const struct version *version)
{
    if (version->was_cut_off || version_has_dot(version)) {
        kill_origins_sets(record, version->stamp);
    } else {
        record->replaced_through = MAX(record->replaced_through, version->stamp);
    }
}

void record_restamp(struct record *record, uint64_t stamp)
{
    REQUIRE(stamp > record->latest && record->versions.count + record->deletes_before.count == 1);
    if (record->versions.count > 0) {
        note_replaced(record, &record->versions.items[0]);
        record->versions.items[0].stamp = stamp;
    } else {
        record->deletes_before.items[0].stamp = stamp;
    }
    record->latest = stamp;
}

static const struct version *find(const struct record *record, struct dot id)
{
    for (size_t i = 0; i < record->versions.count; i++) {
        if (dot_compare(record->versions.items[i].id, id) == 0) {
            return &record->versions.items[i];
        }
    }
    return NULL;
}

static void replace_lower(struct record *record, uint64_t below)
{
    ARRAY_FOREACH (version, &record->versions) {
        if (version->stamp < below && version->plain) {
            note_replaced(record, version);
        } else if (version->stamp < below && version->attempt > 0) {
            /* It may have a copy asleep under a dot that nobody has seen. But it may also have
             * begun after this SET had ended, and is then about to be stamped again. */
            struct write_tombstone tombstone = version_tombstone(version);
            tombstone.below = below;
            RECORD_PUSH(&record->write_tombstones, tombstone);
        }
    }
    ARRAY_KEEP_IF(item, &record->versions, item->stamp >= below);
}

/* Only a first stamp counts, since a SET that was stamped again may have taken effect already. */
static bool has_higher_set(const struct record *record, uint64_t stamp)
{
    ARRAY_FOREACH (version, &record->versions) {
        if (version->plain && version->stamp > stamp &&
            (version_has_dot(version) || version->id.sequence > stamp)) {
            return true;
        }
    }
    return false;
}

/* One stamp stands for the tombstones of all the origin's SETs that are over. */
static void fold_tombstones(struct record *record, uint64_t stamp, uint64_t over_below)
{
    size_t count = record->write_tombstones.count;
    ARRAY_KEEP_IF(item, &record->write_tombstones,
                  item->id.node != NODE_NONE || item->id.sequence >= over_below ||
                      stamp_origin(item->id.sequence) != stamp_origin(stamp));
    if (record->write_tombstones.count < count) {
        kill_origins_sets(record, stamp - (1 << NODE_ID_BITS));
    }
}

void record_merge_set(struct record *out, const struct record *held, const struct record *set,
                      struct set_terms terms)
{
    REQUIRE(set->versions.count == 1);
    const struct version *version = &set->versions.items[0];
    const struct version *earlier = find(held, version->id);
    record_merge(out, held, set);
    if (earlier != NULL && earlier->stamp >= version->stamp) {
        return;
    }
    if (find(out, version->id) != NULL) {
        replace_lower(out, MIN(terms.replaces_below, version->stamp));
    }
    if (has_higher_set(out, version->stamp)) {
        note_replaced(out, version);
    }
    fold_tombstones(out, version->stamp, MIN(terms.over_below, version->id.sequence));
    record_drop_killed(out);
}

void record_drop_write_tombstones(struct record *record, node_id coordinator, struct span over)
{
    ARRAY_KEEP_IF(item, &record->write_tombstones,
                  item->coordinator != coordinator || !span_has(&over, item->id));
}

void record_flush(struct record *record, uint64_t stamp)
{
    if (stamp == 0) {
        return;
    }
    /* A write that has a tombstone, or a command, may still be retried above the flush. */
    if (record->latest < stamp && record->write_tombstones.count == 0 && record->promised == 0) {
        record_clear(record);
    }
    ARRAY_KEEP_IF(item, &record->versions, item->stamp >= stamp);
    ARRAY_KEEP_IF(item, &record->deletes_before, item->stamp >= stamp);
    record->replaced_through = record->replaced_through >= stamp ? record->replaced_through : 0;
}

void record_cover(struct record *record)
{
    for (size_t i = 0; i < record->versions.count; i++) {
        RECORD_PUSH(&record->write_tombstones, version_tombstone(&record->versions.items[i]));
    }
    REQUIRE(record->versions.count > 0);
    record->versions.count = 0;
    record_normalize(record);
}
