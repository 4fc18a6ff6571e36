/* Allocation that cannot fail: a process that runs out of memory says so and ends. Use free(). */
#pragma once

#include <stddef.h>
#include <stdlib.h>

/* The struct whose member `pointer` points to. */
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

__attribute__((returns_nonnull)) void *memory_allocate(size_t size);
__attribute__((returns_nonnull)) void *memory_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *block, size_t size);
__attribute__((returns_nonnull)) void *memory_copy(const void *source, size_t size);
