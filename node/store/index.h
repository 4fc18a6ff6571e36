/*
 * The entries of one space in memory: a B+tree in order of position, then key, whose nodes keep the
 * summary of all that is below them. A change touches one path, and the digests of many overwrites
 * go down together, so none stalls. A zeroed index is empty and holds no memory.
 */
#pragma once

#include "node/store/cell_cache.h"

enum {
    INDEX_DEPTH_MAX = 12,
    INDEX_OVERWRITES_MAX = 512,
};

struct index_overwrite {
    uint64_t position;
    uint64_t digest_change;
};

struct index {
    struct index_node *root;
    struct cells cells;
    struct cell_cache recent;
    size_t descents;         /* for changes of cached cells, since the last prefetch */
    struct cell_key visited; /* the key that a walk showed last, if it is numbered */
    struct index_cut *cuts;  /* null until a part of the index is summarized */
    size_t cut_count;        /* a power of two */
    /* The way down to the position that was sought last. A change usually follows a look. */
    struct {
        uint64_t position;
        unsigned depth; /* 0 if the tree has changed shape since */
        struct index_node *nodes[INDEX_DEPTH_MAX];
        size_t slots[INDEX_DEPTH_MAX];
        size_t leaf_end; /* how many of the leaf's slots are at or below the position */
    } path;
    /* The changes that the summaries' digests have yet to show. */
    size_t overwrite_count;
    struct index_overwrite overwrites[INDEX_OVERWRITES_MAX];
};

struct index_walk {
    struct store_range range;
    uint8_t marks;
    bool (*visit)(void *context, const struct store_entry *entry);
    void *context;
    /* Unless null: the log file that holds the entry in hand. `visit` may change that. */
    bool *file;
};

/* As in store.h. */
bool index_find(struct index *index, struct store_key key, struct store_entry *entry);
bool index_walk(struct index *index, const struct index_walk *walk);
struct store_summary index_summarize(struct index *index, struct store_range range);
void index_prefetch(struct index *index, const uint64_t *positions, size_t count);

/* Copies the contents, or if their value is empty removes the key. Returns the size of the value
 * that was there, or 0. */
size_t index_replace(struct index *index, const struct store_entry *contents, bool file);

/* As store_find_gap and store_fill_gap. */
bool index_find_gap(struct index *index, uint64_t position, uint64_t *last);
void index_fill_gap(struct index *index, const struct store_entry *entries, size_t count,
                    bool file);

/* Checks the root, and returns the number of entries. */
uint64_t index_verify(const struct index *index);

void index_free(struct index *index);
