#include "base/memory.h"

#include <stdio.h>
#include <string.h>

static void *or_exit(void *block, size_t size)
{
    if (block == NULL) {
        fprintf(stderr, "out of memory: could not allocate %zu bytes\n", size);
        abort();
    }
    return block;
}

void *memory_allocate(size_t size)
{
    return or_exit(malloc(size > 0 ? size : 1), size);
}

void *memory_zeroed(size_t count, size_t size)
{
    return or_exit(calloc(count > 0 ? count : 1, size), count * size);
}

void *memory_resize(void *block, size_t size)
{
    return or_exit(realloc(block, size > 0 ? size : 1), size);
}

void *memory_copy(const void *source, size_t size)
{
    void *copy = memory_allocate(size);
    return size > 0 ? memcpy(copy, source, size) : copy;
}
