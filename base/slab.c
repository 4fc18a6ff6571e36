#include "base/slab.h"

#include "base/array.h"

#include <stdint.h>
#include <string.h>

enum {
    /* A slab is aligned to its size, so an object's address leads to it. */
    SLAB_BYTES = 16 << 10,
    /* Aligning wastes up to a slab, so they come from malloc in blocks. */
    SLABS_IN_BLOCK = 64,
    COARSE_GRAIN = 128,
    COARSE_BYTES_MAX = 2048,
};

/* The sanitizer can guard only what malloc gives out. */
#ifdef __SANITIZE_ADDRESS__
#define IS_SLABBED(slabs, size) false
#else
#define IS_SLABBED(slabs, size)                                                                    \
    ((size) <= ((slabs)->is_coarse ? COARSE_BYTES_MAX : SLAB_OBJECT_BYTES_MAX))
#endif

struct slab_block {
    LIST_ENTRY(slab_block) link;
    uint64_t unused; /* a bit for each slab */
    char bytes[(SLABS_IN_BLOCK + 1) * SLAB_BYTES];
};

struct slab {
    LIST_ENTRY(slab) link;
    struct slab_block *block;
    void *released; /* each holds the address of the next */
    uint32_t used_count;
    uint32_t untouched_offset;
};

static char *first_slab_of(struct slab_block *block)
{
    return block->bytes + SLAB_BYTES - (uintptr_t)block->bytes % SLAB_BYTES;
}

static struct slab *take_slab(struct slabs *slabs)
{
    struct slab_block *block = LIST_FIRST(&slabs->blocks_with_room);
    if (block == NULL) {
        block = memory_allocate(sizeof *block);
        block->unused = UINT64_MAX;
        LIST_INSERT_HEAD(&slabs->blocks_with_room, block, link);
    }
    struct slab *slab =
        (void *)(first_slab_of(block) + (size_t)__builtin_ctzll(block->unused) * SLAB_BYTES);
    *slab = (struct slab){.block = block, .untouched_offset = sizeof *slab};
    block->unused &= block->unused - 1;
    if (block->unused == 0) {
        LIST_REMOVE(block, link);
    }
    return slab;
}

static void give_back_slab(struct slabs *slabs, struct slab *slab)
{
    struct slab_block *block = slab->block;
    LIST_REMOVE(slab, link);
    if (block->unused == 0) {
        LIST_INSERT_HEAD(&slabs->blocks_with_room, block, link);
    }
    block->unused |= UINT64_C(1) << ((char *)slab - first_slab_of(block)) / SLAB_BYTES;
    if (block->unused == UINT64_MAX) {
        LIST_REMOVE(block, link);
        free(block);
    }
}

static size_t footprint(const struct slabs *slabs, size_t size)
{
    return slabs->is_coarse ? roundup(size, (size_t)COARSE_GRAIN)
                            : MAX(roundup(size, (size_t)SLAB_GRAIN), sizeof(void *));
}

static struct slab_list *list_for(struct slabs *slabs, size_t size)
{
    return &slabs->with_room[(slabs->is_coarse ? size / COARSE_GRAIN : size / SLAB_GRAIN) - 1];
}

static bool is_full(const struct slab *slab, size_t size)
{
    return slab->released == NULL && slab->untouched_offset + size > SLAB_BYTES;
}

void *slab_allocate(struct slabs *slabs, size_t size)
{
    if (!IS_SLABBED(slabs, size)) {
        return memory_allocate(size);
    }
    size = footprint(slabs, size);
    struct slab_list *with_room = list_for(slabs, size);
    struct slab *slab = LIST_FIRST(with_room);
    if (slab == NULL) {
        slab = take_slab(slabs);
        LIST_INSERT_HEAD(with_room, slab, link);
    }
    void *object = slab->released;
    if (object != NULL) {
        memcpy(&slab->released, object, sizeof slab->released);
    } else {
        object = (char *)slab + slab->untouched_offset;
        slab->untouched_offset += (uint32_t)size;
    }
    slab->used_count++;
    if (is_full(slab, size)) {
        LIST_REMOVE(slab, link);
    }
    return object;
}

void slab_release(struct slabs *slabs, void *object, size_t size)
{
    if (!IS_SLABBED(slabs, size)) {
        free(object);
        return;
    }
    size = footprint(slabs, size);
    struct slab *slab = (void *)((char *)object - (uintptr_t)object % SLAB_BYTES);
    struct slab_list *with_room = list_for(slabs, size);
    if (is_full(slab, size)) {
        LIST_INSERT_HEAD(with_room, slab, link);
    }
    memcpy(object, &slab->released, sizeof slab->released);
    slab->released = object;
    bool is_the_only = LIST_FIRST(with_room) == slab && LIST_NEXT(slab, link) == NULL;
    if (--slab->used_count == 0 && !is_the_only) {
        give_back_slab(slabs, slab);
    }
}

void slabs_free(struct slabs *slabs)
{
    for (size_t i = 0; i < COUNT_OF(slabs->with_room); i++) {
        for (struct slab *slab = LIST_FIRST(&slabs->with_room[i]), *next; slab != NULL;
             slab = next) {
            next = LIST_NEXT(slab, link);
            give_back_slab(slabs, slab);
        }
    }
}
