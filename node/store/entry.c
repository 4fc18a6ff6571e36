#include "node/store/entry.h"

#include "base/require.h"

#define SHORT_MAX ((1U << ENTRY_SHORT_BITS) - 1)

static bool is_long(const struct store_entry *contents)
{
    return contents->key.bytes.size > SHORT_MAX || contents->value.size > SHORT_MAX;
}

static size_t bytes_for(const struct store_entry *contents)
{
    size_t header_bytes =
        offsetof(struct entry, bytes) + (is_long(contents) ? sizeof(struct entry_long_sizes) : 0);
    return slab_footprint(header_bytes + contents->key.bytes.size + contents->value.size);
}

void entry_destroy(struct slabs *slabs, struct entry *entry)
{
    struct store_entry contents = entry_view(0, entry);
    slab_release(slabs, entry, bytes_for(&contents));
}

static struct entry *create(struct slabs *slabs, const struct store_entry *contents)
{
    struct entry_long_sizes sizes = {(uint32_t)contents->key.bytes.size,
                                     (uint32_t)contents->value.size};
    struct entry *entry = slab_allocate(slabs, bytes_for(contents));
    uint8_t *key = entry->bytes;
    entry->key_size = is_long(contents) ? 0 : sizes.key & SHORT_MAX;
    entry->value_size = is_long(contents) ? 0 : sizes.value & SHORT_MAX;
    if (is_long(contents)) {
        memcpy(key, &sizes, sizeof sizes);
        key += sizeof sizes;
    }
    slice_copy_to(key, contents->key.bytes);
    slice_copy_to(key + sizes.key, contents->value);
    return entry;
}

static bool has_room(const struct entry *old, const struct store_entry *contents)
{
    struct store_entry held = entry_view(0, old);
    return !is_long(&held) && !is_long(contents) && bytes_for(&held) == bytes_for(contents);
}

struct entry *entry_replace(struct slabs *slabs, struct entry *old,
                            const struct store_entry *contents, bool file)
{
    struct slice value = contents->value;
    REQUIRE(contents->key.bytes.size >> ENTRY_KEY_BITS == 0 && value.size > 0 &&
            value.size <= UINT32_MAX);
    struct entry *entry = old;
    if (old != NULL && has_room(old, contents)) {
        entry->value_size = value.size & SHORT_MAX;
        memmove(entry->bytes + entry->key_size, value.data, value.size);
    } else {
        entry = create(slabs, contents);
        if (old != NULL) {
            entry_destroy(slabs, old);
        }
    }
    entry->digest = contents->digest;
    entry->file = file;
    return entry;
}
