#include "node/store/cell_cache.h"

#include "base/memory.h"
#include "base/require.h"

#include <stdlib.h>

enum {
    SETS_MIN = 16,
    CHECK_BITS = 16,
};

struct cached_cell {
    uint64_t check : CHECK_BITS; /* more bits of the position than chose the set */
    uint64_t address : 64 - CHECK_BITS;
};

struct cell_set {
    struct cached_cell newer;
    struct cached_cell older;
};

#define SETS_MAX (CELL_CACHE_BYTES_MAX / sizeof(struct cell_set))

static struct cell_set *set_of(const struct cell_cache *cache, uint64_t position)
{
    return &cache->sets[position >> CHECK_BITS & (cache->set_count - 1)];
}

struct cell *cell_cache_find(const struct cell_cache *cache, uint64_t position)
{
    if (cache->sets == NULL) {
        return NULL;
    }
    const struct cell_set *set = set_of(cache, position);
    struct cached_cell cached = set->newer.check == (uint16_t)position ? set->newer : set->older;
    return cached.check == (uint16_t)position ? (void *)(uintptr_t)cached.address : NULL;
}

void cell_cache_prefetch(const struct cell_cache *cache, uint64_t position)
{
    if (cache->sets != NULL) {
        __builtin_prefetch(set_of(cache, position));
    }
}

void cell_cache_add(struct cell_cache *cache, uint64_t position, const struct cell *cell,
                    uint64_t cell_count)
{
    if (cache->set_count < MIN(cell_count, SETS_MAX)) {
        size_t wanted = SETS_MIN;
        while (wanted < MIN(cell_count, SETS_MAX)) {
            wanted *= 2;
        }
        free(cache->sets);
        *cache = (struct cell_cache){memory_zeroed(wanted, sizeof *cache->sets), wanted};
    }
    struct cell_set *set = set_of(cache, position);
    *set = (struct cell_set){{(uint16_t)position, (uintptr_t)cell & UINT64_MAX >> CHECK_BITS},
                             set->newer};
    REQUIRE(set->newer.address == (uintptr_t)cell);
}

void cell_cache_forget(struct cell_cache *cache, uint64_t position)
{
    if (cache->sets != NULL) {
        *set_of(cache, position) = (struct cell_set){0};
    }
}

void cell_cache_free(struct cell_cache *cache)
{
    free(cache->sets);
    *cache = (struct cell_cache){0};
}
