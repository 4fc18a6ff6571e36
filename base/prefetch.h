#pragma once

#include <stddef.h>

enum {
    CACHE_LINE_BYTES = 64
};

/* One burst of cache misses instead of a chain of them. */
static inline void prefetch(const void *start, size_t bytes)
{
#pragma GCC unroll 16
    for (size_t offset = 0; offset < bytes; offset += CACHE_LINE_BYTES) {
        __builtin_prefetch((const char *)start + offset);
    }
}
