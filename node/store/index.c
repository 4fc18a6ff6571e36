/*
 * Entries that share a position stay in one leaf, however many they are, so branches need no keys.
 * Nodes are allocated to fit, which keeps the tree's cost near 25 bytes an entry.
 */
#include "node/store/index.h"

#include "base/require.h"

enum {
    LEAF_SLOTS_MAX = 64,
    BRANCHES_MAX = 32,
    CAPACITY_STEP = 16,
    SCAN_STEP = 4, /* the slots in a cache line */
    PREFETCH_AHEAD = 8,
};

struct slot {
    uint64_t position;
    struct index_entry *entry;
};

struct branch {
    uint64_t position; /* the lowest that may be below it */
    struct index_node *child;
    struct store_summary summary;
};

struct index_node {
    uint32_t count;
    uint32_t capacity : 31;
    uint32_t is_leaf : 1;
    uint64_t items[]; /* slots or branches; both begin with their position */
};

static size_t item_bytes(const struct index_node *node)
{
    return node->is_leaf ? sizeof(struct slot) : sizeof(struct branch);
}

static size_t items_max(const struct index_node *node)
{
    return node->is_leaf ? LEAF_SLOTS_MAX : BRANCHES_MAX;
}

static void *item_at(struct index_node *node, size_t at)
{
    return (char *)node->items + at * item_bytes(node);
}

static struct slot *slots_of(struct index_node *leaf)
{
    return (struct slot *)leaf->items;
}

static struct branch *branches_of(struct index_node *node)
{
    return (struct branch *)node->items;
}

static uint64_t position_at(struct index_node *node, size_t at)
{
    return *(const uint64_t *)item_at(node, at);
}

/* How many items are at or below `position`. A scan beats a search here: no load waits for
 * another, so their cache misses overlap. Only a leaf of equal positions is too long for it. */
static size_t count_up_to(struct index_node *node, uint64_t position)
{
    size_t low = 0;
    size_t left = node->count;
    for (; left > LEAF_SLOTS_MAX; left -= left / 2) {
        low += position_at(node, low + left / 2) <= position ? left / 2 : 0;
    }
    size_t stride = item_bytes(node) / sizeof *node->items;
    const uint64_t *item = item_at(node, low);
    size_t skipped = 0;
    for (size_t at = SCAN_STEP; at < left; at += SCAN_STEP) {
        skipped += item[at * stride] <= position ? SCAN_STEP : 0;
    }
    low += skipped;
    for (size_t at = skipped; at < MIN(skipped + SCAN_STEP, left); at++) {
        low += item[at * stride] <= position;
    }
    return low;
}

static size_t count_below(struct index_node *node, uint64_t position)
{
    return position > 0 ? count_up_to(node, position - 1) : 0;
}

/* Sets `at` to where the key is, or would be. */
static bool find_slot(struct index_node *leaf, struct store_key key, size_t *at)
{
    const struct slot *slots = slots_of(leaf);
    size_t high = count_up_to(leaf, key.position);
    size_t low = high > 0 && slots[high - 1].position == key.position ? high - 1 : high;
    if (low > 0 && slots[low - 1].position == key.position) {
        low = count_below(leaf, key.position);
    }
    while (low < high) {
        *at = low + (high - low) / 2;
        const struct index_entry *entry = slots[*at].entry;
        int order = slice_compare(key.bytes, slice_of(entry->bytes, entry->key_size));
        if (order == 0) {
            return true;
        }
        if (order < 0) {
            high = *at;
        } else {
            low = *at + 1;
        }
    }
    *at = low;
    return false;
}

static struct index_node *create_node(bool is_leaf)
{
    return memory_copy(&(struct index_node){.is_leaf = is_leaf}, sizeof(struct index_node));
}

static void fit(struct index_node **link, size_t count)
{
    struct index_node *node = *link;
    if (count > node->capacity || count + CAPACITY_STEP * 3 / 2 < node->capacity) {
        size_t capacity = howmany(count, CAPACITY_STEP) * CAPACITY_STEP;
        *link = memory_resize(node, sizeof *node + capacity * item_bytes(node));
        (*link)->capacity = capacity & INT32_MAX;
    }
}

static void insert_items(struct index_node **link, size_t at, const void *items, size_t count)
{
    fit(link, (*link)->count + count);
    struct index_node *node = *link;
    memmove(item_at(node, at + count), item_at(node, at), (node->count - at) * item_bytes(node));
    memcpy(item_at(node, at), items, count * item_bytes(node));
    node->count += (uint32_t)count;
}

static void remove_items(struct index_node **link, size_t at, size_t count)
{
    struct index_node *node = *link;
    node->count -= (uint32_t)count;
    memmove(item_at(node, at), item_at(node, at + count), (node->count - at) * item_bytes(node));
    fit(link, node->count);
}

/* Sums wrap, so a `sign` of UINT64_MAX subtracts. */
static void add_summary(struct store_summary *sum, const struct store_summary *part, uint64_t sign)
{
    sum->digest += sign * part->digest;
    sum->entries += sign * part->entries;
    for (size_t mark = 0; mark < STORE_MARK_COUNT; mark++) {
        sum->marked[mark] += sign * part->marked[mark];
    }
}

static uint8_t marks_of(const struct index_entry *entry)
{
    return entry->bytes[entry->key_size];
}

static void add_entry(struct store_summary *sum, const struct index_entry *entry, uint64_t sign)
{
    struct store_summary part = {.digest = entry->digest, .entries = 1};
    for (size_t mark = 0; mark < STORE_MARK_COUNT; mark++) {
        part.marked[mark] = marks_of(entry) >> mark & 1;
    }
    add_summary(sum, &part, sign);
}

static void add_slots(struct store_summary *sum, struct index_node *leaf, size_t first, size_t end,
                      uint64_t sign)
{
    for (size_t at = first; at < end; at++) {
        add_entry(sum, slots_of(leaf)[at].entry, sign);
    }
}

/* `last` is the highest position that may be below `node`. `whole` is its summary, or null. */
static void summarize(struct index_node *node, const struct store_summary *whole, uint64_t last,
                      struct store_range range, struct store_summary *sum)
{
    size_t end = count_up_to(node, range.last);
    if (node->is_leaf) {
        size_t first = count_below(node, range.first);
        /* Each entry costs a cache miss, so it counts whichever are fewer. */
        if (whole != NULL && end - first > node->count / 2) {
            add_summary(sum, whole, 1);
            add_slots(sum, node, 0, first, UINT64_MAX);
            add_slots(sum, node, end, node->count, UINT64_MAX);
        } else {
            add_slots(sum, node, first, end, 1);
        }
        return;
    }
    for (size_t at = MAX(count_up_to(node, range.first), 1) - 1; at < end; at++) {
        const struct branch *branch = &branches_of(node)[at];
        uint64_t branch_last = at + 1 < node->count ? branch[1].position - 1 : last;
        if (range.first <= branch->position && branch_last <= range.last) {
            add_summary(sum, &branch->summary, 1);
        } else {
            summarize(branch->child, &branch->summary, branch_last, range, sum);
        }
    }
}

static struct store_summary summarize_range(struct index_node *node, struct store_range range)
{
    struct store_summary sum = {0};
    if (node != NULL && range.first <= range.last) {
        summarize(node, NULL, UINT64_MAX, range, &sum);
    }
    return sum;
}

/* Where to split a node, or 0 if it is small enough or holds a single position. */
static size_t split_point(struct index_node *node)
{
    if (node->count <= items_max(node)) {
        return 0;
    }
    uint64_t middle = position_at(node, node->count / 2);
    size_t below = count_below(node, middle);
    return below > 0 ? below : count_up_to(node, middle) % node->count;
}

static void split_child(struct index_node **parent, size_t at)
{
    struct branch *left = &branches_of(*parent)[at];
    size_t kept = split_point(left->child);
    if (kept == 0) {
        return;
    }
    size_t moved = left->child->count - kept;
    struct branch right = {.position = position_at(left->child, kept),
                           .child = create_node(left->child->is_leaf)};
    insert_items(&right.child, 0, item_at(left->child, kept), moved);
    remove_items(&left->child, kept, moved);
    right.summary = summarize_range(right.child, STORE_EVERYTHING);
    add_summary(&left->summary, &right.summary, UINT64_MAX);
    insert_items(parent, at + 1, &right, 1);
}

static void merge_children(struct index_node **parent, size_t at)
{
    struct branch *left = &branches_of(*parent)[at];
    struct index_node *right = left[1].child;
    insert_items(&left->child, left->child->count, right->items, right->count);
    add_summary(&left->summary, &left[1].summary, 1);
    free(right);
    remove_items(parent, at + 1, 1);
}

struct replacement {
    struct store_key key;
    struct index_entry *entry;
    struct index_entry *replaced;
    struct store_summary difference;
};

static void replace_in_leaf(struct index_node **leaf, struct replacement *change)
{
    size_t at;
    bool found = find_slot(*leaf, change->key, &at);
    if (found) {
        change->replaced = slots_of(*leaf)[at].entry;
        add_entry(&change->difference, change->replaced, UINT64_MAX);
    }
    if (change->entry == NULL) {
        remove_items(leaf, at, found ? 1 : 0);
        return;
    }
    add_entry(&change->difference, change->entry, 1);
    if (found) {
        slots_of(*leaf)[at].entry = change->entry;
    } else {
        insert_items(leaf, at, &(struct slot){change->key.position, change->entry}, 1);
    }
}

static void replace_below(struct index_node **link, struct replacement *change)
{
    if ((*link)->is_leaf) {
        replace_in_leaf(link, change);
        return;
    }
    size_t at = count_up_to(*link, change->key.position) - 1;
    struct branch *branch = &branches_of(*link)[at];
    replace_below(&branch->child, change);
    add_summary(&branch->summary, &change->difference, 1);
    if (change->entry == NULL && branch->child->count < items_max(branch->child) / 4 &&
        (*link)->count > 1) {
        at -= at > 0;
        merge_children(link, at);
    }
    split_child(link, at);
}

struct index_entry *index_replace(struct index *index, struct store_key key,
                                  struct index_entry *entry)
{
    if (index->root == NULL) {
        index->root = create_node(true);
    }
    struct replacement change = {.key = key, .entry = entry};
    replace_below(&index->root, &change);

    struct index_node *root = index->root;
    if (split_point(root) > 0) {
        struct branch all = {.child = root, .summary = summarize_range(root, STORE_EVERYTHING)};
        index->root = create_node(false);
        insert_items(&index->root, 0, &all, 1);
        split_child(&index->root, 0);
    } else if (root->count == (root->is_leaf ? 0 : 1)) {
        index->root = root->is_leaf ? NULL : branches_of(root)[0].child;
        free(root);
    }
    return change.replaced;
}

struct index_entry *index_entry_create(const struct store_entry *contents, bool file)
{
    struct slice key = contents->key.bytes;
    struct slice value = contents->value;
    REQUIRE(key.size >> INDEX_KEY_BITS == 0 && value.size > 0 && value.size <= UINT32_MAX);
    struct index_entry *entry = memory_allocate(sizeof *entry + key.size + value.size);
    *entry = (struct index_entry){
        .digest = contents->digest,
        .value_size = (uint32_t)value.size,
        .key_size = key.size & ((1U << INDEX_KEY_BITS) - 1),
        .file = file,
    };
    if (key.size > 0) {
        memcpy(entry->bytes, key.data, key.size);
    }
    memcpy(entry->bytes + key.size, value.data, value.size);
    return entry;
}

struct index_entry *index_find(const struct index *index, struct store_key key)
{
    struct index_node *node = index->root;
    if (node == NULL) {
        return NULL;
    }
    while (!node->is_leaf) {
        node = branches_of(node)[count_up_to(node, key.position) - 1].child;
    }
    size_t at;
    return find_slot(node, key, &at) ? slots_of(node)[at].entry : NULL;
}

struct walk {
    struct store_range range;
    uint8_t marks;
    bool (*visit)(void *context, uint64_t position, struct index_entry *entry);
    void *context;
};

static bool wants(const struct walk *walk, const struct store_summary *summary)
{
    bool wanted = walk->marks == 0;
    for (size_t mark = 0; mark < STORE_MARK_COUNT; mark++) {
        wanted |= (walk->marks >> mark & 1) != 0 && summary->marked[mark] > 0;
    }
    return wanted;
}

static bool walk_below(struct index_node *node, const struct walk *walk)
{
    size_t end = count_up_to(node, walk->range.last);
    if (node->is_leaf) {
        for (size_t at = count_below(node, walk->range.first); at < end; at++) {
            const struct slot *slot = &slots_of(node)[at];
            __builtin_prefetch(slots_of(node)[MIN(at + PREFETCH_AHEAD, end - 1)].entry);
            if ((walk->marks == 0 || (marks_of(slot->entry) & walk->marks) != 0) &&
                !walk->visit(walk->context, slot->position, slot->entry)) {
                return false;
            }
        }
        return true;
    }
    for (size_t at = MAX(count_up_to(node, walk->range.first), 1) - 1; at < end; at++) {
        const struct branch *branch = &branches_of(node)[at];
        if (wants(walk, &branch->summary) && !walk_below(branch->child, walk)) {
            return false;
        }
    }
    return true;
}

bool index_walk(const struct index *index, struct store_range range, uint8_t marks,
                bool (*visit)(void *context, uint64_t position, struct index_entry *entry),
                void *context)
{
    REQUIRE(marks >> STORE_MARK_COUNT == 0);
    return index->root == NULL ||
           walk_below(index->root, &(struct walk){range, marks, visit, context});
}

struct store_summary index_summarize(const struct index *index, struct store_range range)
{
    return summarize_range(index->root, range);
}

static void free_below(struct index_node *node)
{
    for (size_t at = 0; at < node->count; at++) {
        if (node->is_leaf) {
            free(slots_of(node)[at].entry);
        } else {
            free_below(branches_of(node)[at].child);
        }
    }
    free(node);
}

void index_free(struct index *index)
{
    if (index->root != NULL) {
        free_below(index->root);
        index->root = NULL;
    }
}
