/*
 * A value of fixed size that one process replaces and others read whole, even if the writer is
 * killed or stopped half way: it writes the spare of two copies, and then points to it. Zeroed
 * memory holds no value yet.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct snapshot {
    _Atomic uint64_t version; /* counts the writes */
    uint8_t copies[];
};

static inline size_t snapshot_bytes(size_t value_bytes)
{
    return sizeof(struct snapshot) + 2 * value_bytes;
}

void snapshot_write(struct snapshot *snapshot, const void *value, size_t value_bytes);

/* Returns the version read. Version 0 is no value, and leaves `value` alone. */
uint64_t snapshot_read(struct snapshot *snapshot, void *value, size_t value_bytes);
