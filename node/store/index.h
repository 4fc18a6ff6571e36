/*
 * The entries of one space in memory: a B+tree in order of position, then key, whose branches keep
 * the summary of all that is below them. Every change touches one path, so none stalls. A zeroed
 * index is empty and holds no memory.
 */
#pragma once

#include "node/store/store.h"

enum {
    INDEX_KEY_BITS = 24
};

/* One allocation: the key's bytes, then the value's. */
struct index_entry {
    uint64_t digest;
    uint32_t value_size;
    uint32_t key_size : INDEX_KEY_BITS;
    uint32_t file : 1; /* the log file that holds its record */
    uint8_t bytes[];
};

struct index_node;

struct index {
    struct index_node *root;
};

static inline struct store_entry index_view(uint64_t position, const struct index_entry *entry)
{
    return (struct store_entry){
        .key = {.position = position, .bytes = slice_of(entry->bytes, entry->key_size)},
        .value = slice_of(entry->bytes + entry->key_size, entry->value_size),
        .digest = entry->digest,
    };
}

struct index_entry *index_entry_create(const struct store_entry *contents, bool file);

struct index_entry *index_find(const struct index *index, struct store_key key);

/* Takes `entry`, whose key is `key`, or with null removes the key. Returns the entry that was there
 * for the caller to free, or null. */
struct index_entry *index_replace(struct index *index, struct store_key key,
                                  struct index_entry *entry);

/* As `store_walk`. False if `visit` stopped it. */
bool index_walk(const struct index *index, struct store_range range, uint8_t marks,
                bool (*visit)(void *context, uint64_t position, struct index_entry *entry),
                void *context);

struct store_summary index_summarize(const struct index *index, struct store_range range);

void index_free(struct index *index);
