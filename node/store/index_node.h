/* The nodes of the index, for index.c and index_summary.c alone. */
#pragma once

#include "base/prefetch.h"
#include "node/store/index.h"

/* Linux gives out no higher address unless it is asked to. The sanitizer must see whole pointers.
 */
#ifdef __SANITIZE_ADDRESS__
#define ADDRESS_BITS 64
#else
#define ADDRESS_BITS 48
#endif
#define ADDRESS_MASK (UINT64_MAX >> (64 - ADDRESS_BITS))

struct __attribute__((packed)) slot {
    uint64_t position;               /* in a branch, the lowest that may be below the child */
    uint64_t address : ADDRESS_BITS; /* of a cell in a leaf, and else of a child */
};

struct index_node {
    struct store_summary summary;
    uint32_t count;
    uint32_t capacity : 31;
    uint32_t is_leaf : 1;
    struct slot slots[];
};

static inline void *target_of(const struct index_node *node, size_t at)
{
    return (void *)(uintptr_t)node->slots[at].address;
}

static inline struct store_entry entry_at(const struct index *index, const struct index_node *leaf,
                                          size_t at, struct cell_key *room)
{
    const struct cell *cell = target_of(leaf, at);
    return cell_entry(
        cell, (struct store_key){leaf->slots[at].position, cell_key(&index->cells, cell, room)});
}

/* How many slots are at or below `position`. The loop has no branch that depends on the data. */
static inline size_t count_up_to(const struct index_node *node, uint64_t position)
{
    size_t low = 0;
    for (size_t left = node->count; left > 1; left -= left / 2) {
        low += node->slots[low + left / 2].position <= position ? left / 2 : 0;
    }
    return low + (node->count > 0 && node->slots[low].position <= position);
}

static inline size_t count_below(const struct index_node *node, uint64_t position)
{
    return position > 0 ? count_up_to(node, position - 1) : 0;
}

/* Sums wrap, so a `sign` of UINT64_MAX subtracts. */
static inline void add_summary(struct store_summary *sum, const struct store_summary *part,
                               uint64_t sign)
{
    sum->digest += sign * part->digest;
    sum->entries += sign * part->entries;
    for (size_t mark = 0; mark < STORE_MARK_COUNT; mark++) {
        sum->marked[mark] += sign * part->marked[mark];
    }
}

static inline void add_entry(struct store_summary *sum, struct store_entry entry, uint64_t sign)
{
    struct store_summary part = {.digest = entry.digest, .entries = 1};
    for (size_t mark = 0; mark < STORE_MARK_COUNT; mark++) {
        part.marked[mark] = entry.value.data[0] >> mark & 1;
    }
    add_summary(sum, &part, sign);
}

/* A cell is seldom longer. */
static inline void prefetch_cell(const struct cell *cell)
{
    prefetch(cell, (size_t)3 * CACHE_LINE_BYTES);
}

/* Applies `overwrites`. */
void index_update_digests(struct index *index);

/* Adds what is below the slots from `first` up to `end`. */
void index_add_slots(const struct index *index, struct store_summary *sum,
                     const struct index_node *node, size_t first, size_t end, uint64_t sign);
