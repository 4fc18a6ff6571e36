/* The summary of a range: whole nodes of the index, and a part of the leaf at each end. */
#include "node/store/index_node.h"

enum {
    CUTS_KEPT_MIN = 16,
    CUTS_KEPT_MAX = 1024,
    /* A cut is made from a kept one that has up to this many entries fewer. */
    CUT_EXTENSION_MAX = 12,
};

/* The summary of a leaf's first entries. Arcs end in the same places for every peer that asks. */
struct index_cut {
    uint64_t name; /* made of the leaf's digest and their count, so no change need forget it */
    struct store_summary summary;
};

void index_add_slots(const struct index *index, struct store_summary *sum,
                     const struct index_node *node, size_t first, size_t end, uint64_t sign)
{
    for (size_t at = first; node->is_leaf && at < end; at++) {
        prefetch_cell(target_of(node, at));
    }
    for (size_t at = first; at < end; at++) {
        if (node->is_leaf) {
            struct cell_key room;
            add_entry(sum, entry_at(index, node, at, &room), sign);
        } else {
            const struct index_node *child = target_of(node, at);
            add_summary(sum, &child->summary, sign);
        }
    }
}

static struct index_cut *place_of_cut(const struct index *index, uint64_t name)
{
    return &index->cuts[name & (index->cut_count - 1)];
}

/* Each entry costs a cache miss and a hash, so it reads as few as it can. */
static struct store_summary make_cut(const struct index *index, const struct index_node *leaf,
                                     size_t count)
{
    size_t fewest = MIN(count, leaf->count - count);
    for (size_t extension = 1; extension < MIN(fewest, CUT_EXTENSION_MAX + 1); extension++) {
        uint64_t name = leaf->summary.digest + count - extension;
        if (place_of_cut(index, name)->name == name) {
            struct store_summary sum = place_of_cut(index, name)->summary;
            index_add_slots(index, &sum, leaf, count - extension, count, 1);
            return sum;
        }
    }
    struct store_summary sum = {0};
    if (count == fewest) {
        index_add_slots(index, &sum, leaf, 0, count, 1);
    } else {
        sum = leaf->summary;
        index_add_slots(index, &sum, leaf, count, leaf->count, UINT64_MAX);
    }
    return sum;
}

/* Adds a leaf's first `count` entries. */
static void add_cut(const struct index *index, const struct index_node *leaf, size_t count,
                    struct store_summary *sum, uint64_t sign)
{
    if (count == leaf->count) {
        add_summary(sum, &leaf->summary, sign);
    } else if (count > 0) {
        uint64_t name = leaf->summary.digest + count;
        struct index_cut *cut = place_of_cut(index, name);
        if (cut->name != name) {
            *cut = (struct index_cut){name, make_cut(index, leaf, count)};
        }
        add_summary(sum, &cut->summary, sign);
    }
}

/* `bounds` are the positions that may be below `node`. */
static void summarize(const struct index *index, const struct index_node *node,
                      struct store_range bounds, struct store_range range,
                      struct store_summary *sum)
{
    if (range.first <= bounds.first && bounds.last <= range.last) {
        add_summary(sum, &node->summary, 1);
        return;
    }
    size_t end = count_up_to(node, range.last);
    if (node->is_leaf) {
        add_cut(index, node, end, sum, 1);
        add_cut(index, node, count_below(node, range.first), sum, UINT64_MAX);
        return;
    }
    size_t first = MAX(count_up_to(node, range.first), 1) - 1;
    for (size_t at = first; at < end; at++) {
        prefetch(target_of(node, at),
                 (size_t)CACHE_LINE_BYTES * (at == first || at + 1 == end ? 12 : 1));
    }
    for (size_t at = first; at < end; at++) {
        const struct slot *slot = &node->slots[at];
        uint64_t last = at + 1 < node->count ? slot[1].position - 1 : bounds.last;
        summarize(index, target_of(node, at), (struct store_range){slot->position, last}, range,
                  sum);
    }
}

static void make_room_for_cuts(struct index *index)
{
    size_t wanted = MAX(index->cut_count, CUTS_KEPT_MIN);
    while (wanted < MIN(4 * index->root->summary.entries, CUTS_KEPT_MAX)) {
        wanted *= 2;
    }
    if (wanted > index->cut_count) {
        free(index->cuts);
        index->cuts = memory_zeroed(wanted, sizeof *index->cuts);
        index->cut_count = wanted;
    }
}

struct store_summary index_summarize(struct index *index, struct store_range range)
{
    struct store_summary sum = {0};
    if (index->root != NULL && range.first <= range.last) {
        index_update_digests(index);
        if (range.first > 0 || range.last < UINT64_MAX) {
            make_room_for_cuts(index);
        }
        summarize(index, index->root, STORE_EVERYTHING, range, &sum);
    }
    return sum;
}
