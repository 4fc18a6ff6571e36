/*
 * Entries that share a position stay in one leaf, however many they are, so branches need no keys.
 * Nodes are allocated to fit, which keeps the tree's cost near 17 bytes an entry.
 */
#include "node/store/index_node.h"

enum {
    SLOTS_MAX = 64,
    CAPACITY_STEP = 4,
    /* About as many as a processor has misses under way. */
    PREFETCH_GROUP = 16,
};

_Static_assert((int)STORE_GAP_ENTRIES_MAX <= (int)SLOTS_MAX, "one split must be enough");

static struct slot slot_of(uint64_t position, const void *target)
{
    REQUIRE(((uintptr_t)target & ADDRESS_MASK) == (uintptr_t)target);
    return (struct slot){position, (uintptr_t)target & ADDRESS_MASK};
}

static void retarget(struct index_node *node, size_t at, const void *target)
{
    node->slots[at] = slot_of(node->slots[at].position, target);
}

/* Sets `at` to where the key is in the path's leaf, or would be. */
static bool find_slot(const struct index *index, struct store_key key, size_t *at)
{
    const struct index_node *leaf = index->path.nodes[index->path.depth - 1];
    size_t high = index->path.leaf_end;
    *at = high;
    if (high == 0 || leaf->slots[high - 1].position != key.position) {
        return false;
    }
    if (cell_has_key(&index->cells, target_of(leaf, high - 1), key.bytes)) {
        *at = high - 1;
        return true;
    }
    size_t low = count_below(leaf, key.position);
    while (low < high) {
        *at = low + (high - low) / 2;
        struct cell_key room;
        int order = slice_compare(key.bytes, cell_key(&index->cells, target_of(leaf, *at), &room));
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
        *link = memory_resize(node, sizeof *node + capacity * sizeof *node->slots);
        (*link)->capacity = capacity & INT32_MAX;
    }
}

static void insert_slots(struct index_node **link, size_t at, const struct slot *slots,
                         size_t count)
{
    fit(link, (*link)->count + count);
    struct index_node *node = *link;
    memmove(&node->slots[at + count], &node->slots[at], (node->count - at) * sizeof *slots);
    memcpy(&node->slots[at], slots, count * sizeof *slots);
    node->count += (uint32_t)count;
}

static void remove_slots(struct index_node **link, size_t at, size_t count)
{
    struct index_node *node = *link;
    REQUIRE(at + count <= node->count);
    node->count -= (uint32_t)count;
    memmove(&node->slots[at], &node->slots[at + count], (node->count - at) * sizeof *node->slots);
    fit(link, node->count);
}

/* Where to split a node, or 0 if it is small enough or holds a single position. */
static size_t split_point(const struct index_node *node)
{
    if (node->count <= SLOTS_MAX) {
        return 0;
    }
    uint64_t middle = node->slots[node->count / 2].position;
    size_t below = count_below(node, middle);
    return below > 0 ? below : count_up_to(node, middle) % node->count;
}

static void split_child(const struct index *index, struct index_node **parent, size_t at)
{
    struct index_node *left = target_of(*parent, at);
    size_t kept = split_point(left);
    if (kept == 0) {
        return;
    }
    REQUIRE(left->slots[kept - 1].position < left->slots[kept].position);
    size_t moved = left->count - kept;
    struct index_node *right = create_node(left->is_leaf);
    insert_slots(&right, 0, &left->slots[kept], moved);
    remove_slots(&left, kept, moved);
    index_add_slots(index, &right->summary, right, 0, moved, 1);
    add_summary(&left->summary, &right->summary, UINT64_MAX);
    retarget(*parent, at, left);
    struct slot slot = slot_of(right->slots[0].position, right);
    insert_slots(parent, at + 1, &slot, 1);
}

static void merge_children(struct index_node **parent, size_t at)
{
    struct index_node *left = target_of(*parent, at);
    struct index_node *right = target_of(*parent, at + 1);
    REQUIRE(left->is_leaf == right->is_leaf);
    insert_slots(&left, left->count, right->slots, right->count);
    add_summary(&left->summary, &right->summary, 1);
    free(right);
    retarget(*parent, at, left);
    remove_slots(parent, at + 1, 1);
}

/* Splits and merges along the path, up from its leaf, which has grown or shrunk and may have moved.
 */
static void rebalance(struct index *index, struct index_node *node, bool has_shrunk)
{
    for (unsigned level = index->path.depth - 1; level-- > 0;) {
        struct index_node *parent = index->path.nodes[level];
        size_t at = index->path.slots[level];
        retarget(parent, at, node);
        if (has_shrunk && node->count < SLOTS_MAX / 4 && parent->count > 1) {
            at -= at > 0;
            merge_children(&parent, at);
        }
        split_child(index, &parent, at);
        node = parent;
    }
    index->path.depth = 0;
    index->root = node;
    if (split_point(node) > 0) {
        struct slot slot = slot_of(0, node);
        index->root = create_node(false);
        index->root->summary = node->summary;
        insert_slots(&index->root, 0, &slot, 1);
        split_child(index, &index->root, 0);
    } else if (node->count == (node->is_leaf ? 0 : 1)) {
        index->root = node->is_leaf ? NULL : target_of(node, 0);
        free(node);
    }
}

/* Its size is not known until it has come, so this takes that of most. */
static struct index_node *fetch_child(const struct index_node *branch, size_t at)
{
    struct index_node *child = target_of(branch, at);
    prefetch(child, sizeof *child + SLOTS_MAX * 3 / 4 * sizeof *child->slots);
    return child;
}

/* Returns the leaf, and leaves the way to it in the path. */
static struct index_node *seek(struct index *index, uint64_t position)
{
    if (index->path.depth == 0 || index->path.position != position) {
        unsigned level = 0;
        struct index_node *node = index->root;
        for (; !node->is_leaf; node = fetch_child(node, index->path.slots[level++])) {
            REQUIRE(level + 1 < INDEX_DEPTH_MAX);
            index->path.nodes[level] = node;
            index->path.slots[level] = count_up_to(node, position) - 1;
        }
        index->path.nodes[level] = node;
        index->path.depth = level + 1;
        index->path.position = position;
        index->path.leaf_end = count_up_to(node, position);
    }
    return index->path.nodes[index->path.depth - 1];
}

/* Null unless it is in the cache. */
static struct cell *recall_cell(const struct index *index, struct store_key key)
{
    struct cell *cell = cell_cache_find(&index->recent, key.position);
    return cell != NULL && cell_has_key(&index->cells, cell, key.bytes) ? cell : NULL;
}

bool index_find(struct index *index, struct store_key key, struct store_entry *entry)
{
    struct cell *cell = recall_cell(index, key);
    if (cell == NULL) {
        const struct index_node *leaf = index->root != NULL ? seek(index, key.position) : NULL;
        size_t at;
        if (leaf == NULL || !find_slot(index, key, &at)) {
            return false;
        }
        cell = target_of(leaf, at);
        cell_cache_add(&index->recent, key.position, cell, index->root->summary.entries);
    }
    *entry = (struct store_entry){key, cell_value(cell), 0};
    return true;
}

/* All go down a level together, so that their misses overlap. Every leaf has the same depth. */
void index_update_digests(struct index *index)
{
    const struct index_overwrite *overwrites = index->overwrites;
    size_t count = index->overwrite_count;
    struct index_node *nodes[INDEX_OVERWRITES_MAX];
    for (size_t i = 0; i < count; i++) {
        nodes[i] = index->root;
    }
    for (bool is_leaf = count == 0; !is_leaf;) {
        is_leaf = nodes[0]->is_leaf;
        for (size_t i = 0; i < count; i++) {
            nodes[i]->summary.digest += overwrites[i].digest_change;
            if (!is_leaf) {
                nodes[i] = target_of(nodes[i], count_up_to(nodes[i], overwrites[i].position) - 1);
                __builtin_prefetch(nodes[i], 1);
            }
        }
    }
    index->overwrite_count = 0;
}

/* Most changes keep a value's size and marks, and so leave the tree as it is, but for digests. */
static bool overwrite(struct index *index, struct cell *cell, const struct store_entry *contents,
                      bool file)
{
    struct slice old = cell_value(cell);
    if (old.size != contents->value.size ||
        ((old.data[0] ^ contents->value.data[0]) & ((1 << STORE_MARK_COUNT) - 1)) != 0) {
        return false;
    }
    if (index->overwrite_count == COUNT_OF(index->overwrites)) {
        index_update_digests(index);
    }
    index->overwrites[index->overwrite_count++] = (struct index_overwrite){
        contents->key.position, contents->digest - cell_entry(cell, contents->key).digest};
    cell_set_file(cell_replace(&index->cells, cell, contents), file);
    return true;
}

/* In the summaries along the path. An entry with an empty value is none. */
static void count_change(struct index *index, const struct store_entry *old,
                         const struct store_entry *new)
{
    struct store_summary difference = {0};
    if (old->value.size > 0) {
        add_entry(&difference, *old, UINT64_MAX);
    }
    if (new->value.size > 0) {
        add_entry(&difference, *new, 1);
    }
    for (unsigned level = 0; level < index->path.depth; level++) {
        add_summary(&index->path.nodes[level]->summary, &difference, 1);
    }
}

size_t index_replace(struct index *index, const struct store_entry *contents, bool file)
{
    REQUIRE(contents->key.bytes.size >> 24 == 0 && contents->value.size <= UINT32_MAX);
    struct cell *recent = recall_cell(index, contents->key);
    if (recent != NULL && overwrite(index, recent, contents, file)) {
        return contents->value.size;
    }
    index->descents += recent != NULL;
    if (index->root == NULL) {
        index->root = create_node(true);
    }
    struct index_node *leaf = seek(index, contents->key.position);
    size_t at;
    struct cell *old = find_slot(index, contents->key, &at) ? target_of(leaf, at) : NULL;
    struct store_entry replaced =
        old != NULL ? cell_entry(old, contents->key) : (struct store_entry){0};
    count_change(index, &replaced, contents);
    struct cell *cell = NULL;
    if (contents->value.size > 0) {
        cell = cell_replace(&index->cells, old, contents);
        cell_set_file(cell, file);
    }
    if (old != NULL && cell != old) {
        cell_cache_forget(&index->recent, contents->key.position);
    }
    if (old != NULL && cell != NULL) {
        retarget(leaf, at, cell);
        return replaced.value.size;
    }
    /* A leaf that splits is summarized again from its cells, and the last one is freed. */
    index_update_digests(index);
    if (cell != NULL) {
        struct slot slot = slot_of(contents->key.position, cell);
        insert_slots(&leaf, at, &slot, 1);
    } else if (old != NULL) {
        cell_destroy(&index->cells, old);
        remove_slots(&leaf, at, 1);
    }
    rebalance(index, leaf, cell == NULL);
    return replaced.value.size;
}

bool index_find_gap(struct index *index, uint64_t position, uint64_t *last)
{
    *last = UINT64_MAX;
    if (index->root == NULL) {
        return true;
    }
    const struct index_node *leaf = seek(index, position);
    index->path.slots[index->path.depth - 1] = count_below(leaf, position) - 1;
    for (unsigned level = 0; level < index->path.depth; level++) {
        const struct index_node *node = index->path.nodes[level];
        size_t next = index->path.slots[level] + 1;
        if (next < node->count && node->slots[next].position == position) {
            return false;
        }
        *last = next < node->count ? node->slots[next].position - 1 : *last;
    }
    return true;
}

void index_fill_gap(struct index *index, const struct store_entry *entries, size_t count, bool file)
{
    REQUIRE(count > 0 && count <= STORE_GAP_ENTRIES_MAX);
    uint64_t last;
    REQUIRE(index_find_gap(index, entries[0].key.position, &last));
    REQUIRE(entries[count - 1].key.position <= last);
    if (index->root == NULL) {
        index->root = create_node(true);
    }
    index_update_digests(index);
    struct slot slots[STORE_GAP_ENTRIES_MAX];
    struct store_summary added = {0};
    for (size_t i = 0; i < count; i++) {
        REQUIRE_IF(i > 0, entries[i - 1].key.position < entries[i].key.position);
        struct cell *cell = cell_replace(&index->cells, NULL, &entries[i]);
        cell_set_file(cell, file);
        slots[i] = slot_of(entries[i].key.position, cell);
        add_entry(&added, entries[i], 1);
    }
    struct index_node *leaf = seek(index, slots[0].position);
    for (unsigned level = 0; level < index->path.depth; level++) {
        add_summary(&index->path.nodes[level]->summary, &added, 1);
    }
    insert_slots(&leaf, count_below(leaf, slots[0].position), slots, count);
    rebalance(index, leaf, false);
}

/* All go down a level together, so that their misses overlap. Every leaf has the same depth. */
static void prefetch_group(const struct index_node *root, const uint64_t *positions, size_t count)
{
    const struct index_node *nodes[PREFETCH_GROUP];
    for (size_t i = 0; i < PREFETCH_GROUP; i++) {
        nodes[i] = root;
    }
    while (!nodes[0]->is_leaf) {
        for (size_t i = 0; i < count; i++) {
            nodes[i] = fetch_child(nodes[i], count_up_to(nodes[i], positions[i]) - 1);
        }
    }
    for (size_t i = 0; i < count; i++) {
        size_t end = count_up_to(nodes[i], positions[i]);
        if (end > 0 && nodes[i]->slots[end - 1].position == positions[i]) {
            prefetch_cell(target_of(nodes[i], end - 1));
        }
    }
}

void index_prefetch(struct index *index, const uint64_t *positions, size_t count)
{
    /* Values whose sizes keep changing need the way down too. */
    bool cells_suffice = index->descents <= count / 4;
    index->descents = 0;
    for (size_t i = 0; i < count; i++) {
        cell_cache_prefetch(&index->recent, positions[i]);
    }
    uint64_t sought[PREFETCH_GROUP];
    size_t sought_count = 0;
    for (size_t i = 0; index->root != NULL && i < count; i++) {
        const struct cell *cell = cell_cache_find(&index->recent, positions[i]);
        if (cell != NULL && cells_suffice) {
            prefetch_cell(cell);
        } else {
            sought[sought_count++] = positions[i];
        }
        if (sought_count == PREFETCH_GROUP || (i + 1 == count && sought_count > 0)) {
            prefetch_group(index->root, sought, sought_count);
            sought_count = 0;
        }
    }
}

static bool wants(const struct index_walk *walk, const struct store_summary *summary)
{
    bool wanted = walk->marks == 0;
    for (size_t mark = 0; mark < STORE_MARK_COUNT; mark++) {
        wanted |= (walk->marks >> mark & 1) != 0 && summary->marked[mark] > 0;
    }
    return wanted;
}

static bool walk_leaf(struct index *index, const struct index_node *leaf,
                      const struct index_walk *walk)
{
    size_t end = count_up_to(leaf, walk->range.last);
    size_t first = count_below(leaf, walk->range.first);
    for (size_t at = first, fetched = first; at < end; at++) {
        /* Many walks want only their first entry. */
        while (fetched < MIN(at + (at > first ? PREFETCH_GROUP : 1), end)) {
            prefetch_cell(target_of(leaf, fetched++));
        }
        struct cell *cell = target_of(leaf, at);
        if (walk->marks != 0 && (cell_value(cell).data[0] & walk->marks) == 0) {
            continue;
        }
        struct store_entry entry = entry_at(index, leaf, at, &index->visited);
        if (walk->file != NULL) {
            *walk->file = cell_file(cell);
        }
        if (!walk->visit(walk->context, &entry)) {
            return false;
        }
        if (walk->file != NULL) {
            cell_set_file(cell, *walk->file);
        }
    }
    return true;
}

static bool walk_below(struct index *index, const struct index_node *node,
                       const struct index_walk *walk)
{
    if (!wants(walk, &node->summary)) {
        return true;
    }
    if (node->is_leaf) {
        return walk_leaf(index, node, walk);
    }
    size_t end = count_up_to(node, walk->range.last);
    for (size_t at = MAX(count_up_to(node, walk->range.first), 1) - 1; at < end; at++) {
        if (!walk_below(index, target_of(node, at), walk)) {
            return false;
        }
    }
    return true;
}

bool index_walk(struct index *index, const struct index_walk *walk)
{
    REQUIRE(walk->marks >> STORE_MARK_COUNT == 0);
    return index->root == NULL || walk_below(index, index->root, walk);
}

uint64_t index_verify(const struct index *index)
{
    const struct index_node *root = index->root;
    if (root == NULL) {
        return 0;
    }
    REQUIRE(root->count > (root->is_leaf ? 0 : 1) && root->count <= root->capacity);
    REQUIRE(root->slots[0].position <= root->slots[root->count - 1].position);
    REQUIRE(root->is_leaf ? root->summary.entries == root->count : root->slots[0].position == 0);
    for (size_t mark = 0; mark < STORE_MARK_COUNT; mark++) {
        REQUIRE(root->summary.marked[mark] <= root->summary.entries);
    }
    return root->summary.entries;
}

static void free_below(struct cells *cells, struct index_node *node)
{
    for (size_t at = 0; at < node->count; at++) {
        if (node->is_leaf) {
            cell_destroy(cells, target_of(node, at));
        } else {
            free_below(cells, target_of(node, at));
        }
    }
    free(node);
}

void index_free(struct index *index)
{
    if (index->root != NULL) {
        free_below(&index->cells, index->root);
        index->root = NULL;
    }
    free(index->cuts);
    index->cuts = NULL;
    index->cut_count = 0;
    cell_cache_free(&index->recent);
    cells_free(&index->cells);
}
