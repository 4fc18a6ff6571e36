#include "shm/snapshot.h"

#include <string.h>

void snapshot_write(struct snapshot *snapshot, const void *value, size_t value_bytes)
{
    uint64_t version = atomic_load(&snapshot->version) + 1;
    /* A reader that sees any of these bytes also sees the version that retired this copy. */
    atomic_thread_fence(memory_order_release);
    memcpy(snapshot->copies + version % 2 * value_bytes, value, value_bytes);
    atomic_store(&snapshot->version, version);
}

uint64_t snapshot_read(struct snapshot *snapshot, void *value, size_t value_bytes)
{
    uint64_t version = atomic_load(&snapshot->version);
    while (version != 0) {
        memcpy(value, snapshot->copies + version % 2 * value_bytes, value_bytes);
        /* The copy is finished before the version is checked. */
        atomic_thread_fence(memory_order_acquire);
        uint64_t latest = atomic_load(&snapshot->version);
        if (latest == version) {
            break;
        }
        version = latest;
    }
    return version;
}
