#include "base/slab.h"

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    /* A slab is aligned to this, so an object's address leads to it. */
    SLAB_ALIGNMENT = 16 << 10,
    /* With malloc's own header, one slab then ends where the next may begin. */
    SLAB_BYTES = SLAB_ALIGNMENT - 16,
};

/* The sanitizer can guard only what malloc gives out. */
#ifdef __SANITIZE_ADDRESS__
#define IS_SLABBED(size) false
#else
#define IS_SLABBED(size) ((size) <= SLAB_OBJECT_BYTES_MAX)
#endif

struct slab {
    LIST_ENTRY(slab) link;
    void *released; /* each holds the address of the next */
    uint32_t used_count;
    uint32_t untouched_offset;
};

static bool is_full(const struct slab *slab, size_t size)
{
    return slab->released == NULL && slab->untouched_offset + size > SLAB_BYTES;
}

void *slab_allocate(struct slabs *slabs, size_t size)
{
    size = slab_footprint(size);
    if (!IS_SLABBED(size)) {
        return memory_allocate(size);
    }
    struct slab *slab = LIST_FIRST(&slabs->with_room[size / SLAB_GRAIN - 1]);
    if (slab == NULL) {
        slab = memory_aligned(SLAB_ALIGNMENT, SLAB_BYTES);
        *slab = (struct slab){.untouched_offset = sizeof *slab};
        LIST_INSERT_HEAD(&slabs->with_room[size / SLAB_GRAIN - 1], slab, link);
    }
    void *object = slab->released;
    if (object != NULL) {
        slab->released = *(void **)object;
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
    size = slab_footprint(size);
    if (!IS_SLABBED(size)) {
        free(object);
        return;
    }
    struct slab *slab = (void *)((char *)object - (uintptr_t)object % SLAB_ALIGNMENT);
    __typeof__(slabs->with_room[0]) *with_room = &slabs->with_room[size / SLAB_GRAIN - 1];
    if (is_full(slab, size)) {
        LIST_INSERT_HEAD(with_room, slab, link);
    }
    *(void **)object = slab->released;
    slab->released = object;
    if (--slab->used_count == 0 &&
        (LIST_FIRST(with_room) != slab || LIST_NEXT(slab, link) != NULL)) {
        LIST_REMOVE(slab, link);
        free(slab);
    }
}

void slabs_free(struct slabs *slabs)
{
    for (size_t i = 0; i < COUNT_OF(slabs->with_room); i++) {
        for (struct slab *slab = LIST_FIRST(&slabs->with_room[i]), *next; slab != NULL;
             slab = next) {
            next = LIST_NEXT(slab, link);
            free(slab);
        }
    }
    *slabs = (struct slabs){0};
}
