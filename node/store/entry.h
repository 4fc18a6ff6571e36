/* A key and its value as they lie in memory: a header of 12 bytes, the key, and the value. */
#pragma once

#include "base/slab.h"
#include "node/store/store.h"

enum {
    ENTRY_KEY_BITS = 24, /* as in the log */
    ENTRY_SHORT_BITS = 15,
};

struct entry {
    uint64_t digest;
    /* If either size does not fit here both are 0, and `bytes` begins with them. */
    uint32_t key_size : ENTRY_SHORT_BITS;
    uint32_t value_size : ENTRY_SHORT_BITS;
    uint32_t file : 1; /* the log file that holds its record */
    uint32_t : 0;
    uint8_t bytes[];
};

struct entry_long_sizes {
    uint32_t key;
    uint32_t value;
};

static inline struct store_entry entry_view(uint64_t position, const struct entry *entry)
{
    struct entry_long_sizes sizes = {entry->key_size, entry->value_size};
    const uint8_t *key = entry->bytes;
    if (sizes.value == 0) {
        memcpy(&sizes, key, sizeof sizes);
        key += sizeof sizes;
    }
    return (struct store_entry){
        .key = {.position = position, .bytes = slice_of(key, sizes.key)},
        .value = slice_of(key + sizes.key, sizes.value),
        .digest = entry->digest,
    };
}

/* Takes `old`, which is null or has the same key, and reuses it if it can. `contents` may point
 * into it. */
struct entry *entry_replace(struct slabs *slabs, struct entry *old,
                            const struct store_entry *contents, bool file);
void entry_destroy(struct slabs *slabs, struct entry *entry);
