/*
 * The cells that were found of late, by their keys' positions. Finding one here costs a processor
 * one cache miss, where the way down the index costs a dozen. A zeroed one is empty and holds no
 * memory.
 */
#pragma once

#include "node/store/cell.h"

enum {
    CELL_CACHE_BYTES_MAX = 512 << 10
};

struct cell_cache {
    struct cell_set *sets;
    size_t set_count; /* a power of two */
};

/* Null, or a cell that most likely has this position. */
struct cell *cell_cache_find(const struct cell_cache *cache, uint64_t position);
/* Begins to fetch what that would look at. */
void cell_cache_prefetch(const struct cell_cache *cache, uint64_t position);

/* It grows with `cell_count`, the number of cells that there are, up to half a megabyte. */
void cell_cache_add(struct cell_cache *cache, uint64_t position, const struct cell *cell,
                    uint64_t cell_count);
/* For a cell that has moved or gone. */
void cell_cache_forget(struct cell_cache *cache, uint64_t position);

void cell_cache_free(struct cell_cache *cache);
