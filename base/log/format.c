#include "base/log/format.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    CHECK_BYTES = 4,
    /* The byte after the check. Its fixed bits spare a search most of its hashing. */
    FLAGS_SPACE = 0x03,
    FLAGS_AFTER_SYNC = 0x04,
    FLAGS_FIXED_MASK = 0xf8,
    FLAGS_FIXED = 0xb0,
};

void log_header_encode(struct buffer *out, const struct log_header *header)
{
    size_t start = out->size;
    buffer_append_text(out, LOG_MAGIC);
    codec_put_u32(out, LOG_VERSION);
    codec_put_u64(out, header->sequence);
    codec_put_u64(out, header->salt);
    codec_put_u64(out, header->previous_size);
    codec_put_u64(out, XXH3_64bits(out->data + start, out->size - start));
    codec_put_u8(out, LOG_END_MARK);
}

bool log_header_decode(struct slice bytes, struct log_header *header)
{
    struct reader in = codec_reader(bytes);
    bool known = slice_equal(codec_get_raw(&in, LOG_MAGIC_BYTES), slice_of_text(LOG_MAGIC)) &&
                 codec_get_u32(&in) == LOG_VERSION;
    header->sequence = codec_get_u64(&in);
    header->salt = codec_get_u64(&in);
    header->previous_size = codec_get_u64(&in);
    size_t checked = bytes.size - in.rest.size;
    uint64_t checksum = codec_get_u64(&in);
    return known && codec_get_u8(&in) == LOG_END_MARK &&
           checksum == XXH3_64bits(bytes.data, checked);
}

void log_extent_encode(uint8_t bytes[LOG_EXTENT_BYTES], const struct log_extent *extent)
{
    uint64_t words[] = {htole64(extent->sequence), htole64(extent->salt),
                        htole64(extent->entries_end), 0};
    words[3] = htole64(XXH3_64bits(words, sizeof words - sizeof *words));
    memcpy(bytes, words, LOG_EXTENT_BYTES);
}

bool log_extent_decode(struct slice bytes, struct log_extent *extent)
{
    struct reader in = codec_reader(bytes);
    extent->sequence = codec_get_u64(&in);
    extent->salt = codec_get_u64(&in);
    extent->entries_end = codec_get_u64(&in);
    size_t checked = bytes.size - in.rest.size;
    return codec_get_u64(&in) == XXH3_64bits(bytes.data, checked) && !in.failed;
}

uint64_t log_entry_digest(struct slice key, struct slice value)
{
    return XXH3_64bits_withSeed(value.data, value.size, XXH3_64bits(key.data, key.size));
}

uint32_t log_entry_key_check(struct slice key)
{
    return (uint32_t)XXH3_64bits(key.data, key.size);
}

void log_entry_encode(struct buffer *out, const struct log_entry *entry)
{
    uint64_t flags_and_key_size = entry->key.size << 8 | FLAGS_FIXED | entry->space;
    size_t size = log_entry_bytes(entry->key.size, entry->value.size);
    uint8_t *bytes = buffer_reserve(out, size);
    uint8_t *at = codec_write_u64(bytes, flags_and_key_size << 32);
    at = codec_write_u64(at, entry->value.size | (uint64_t)log_entry_key_check(entry->key) << 32);
    codec_write_u64(codec_write_u64(at, entry->position), entry->digest);
    slice_copy_to(bytes + LOG_ENTRY_HEADER_BYTES, entry->key);
    slice_copy_to(bytes + LOG_ENTRY_HEADER_BYTES + entry->key.size, entry->value);
    bytes[size - 1] = LOG_END_MARK;
    out->size += size;
}

static uint32_t header_check(const uint8_t *bytes, uint64_t salt, uint64_t offset)
{
    return (uint32_t)XXH3_64bits_withSeed(bytes + CHECK_BYTES, LOG_ENTRY_HEADER_BYTES - CHECK_BYTES,
                                          salt + offset);
}

/* Returns the check that the header carries. */
static uint32_t read_header(const uint8_t *bytes, struct log_entry_header *header)
{
    struct reader in = codec_reader(slice_of(bytes, LOG_ENTRY_HEADER_BYTES));
    uint32_t check = codec_get_u32(&in);
    uint32_t flags_and_key_size = codec_get_u32(&in);
    header->space = flags_and_key_size & FLAGS_SPACE;
    header->after_sync = (flags_and_key_size & FLAGS_AFTER_SYNC) != 0;
    header->key_size = flags_and_key_size >> 8;
    header->value_size = codec_get_u32(&in);
    header->key_check = codec_get_u32(&in);
    header->position = codec_get_u64(&in);
    header->digest = codec_get_u64(&in);
    return check;
}

size_t log_entry_seal(uint8_t *bytes, uint64_t salt, uint64_t offset, bool after_sync)
{
    if (after_sync) {
        bytes[CHECK_BYTES] |= FLAGS_AFTER_SYNC;
    }
    uint32_t check = htole32(header_check(bytes, salt, offset));
    memcpy(bytes, &check, sizeof check);
    struct log_entry_header header;
    read_header(bytes, &header);
    return log_entry_bytes(header.key_size, header.value_size);
}

bool log_entry_decode_header(struct slice bytes, uint64_t salt, uint64_t offset,
                             struct log_entry_header *header)
{
    return bytes.size >= LOG_ENTRY_HEADER_BYTES &&
           (bytes.data[CHECK_BYTES] & FLAGS_FIXED_MASK) == FLAGS_FIXED &&
           read_header(bytes.data, header) == header_check(bytes.data, salt, offset);
}

bool log_entry_mend_header(struct slice bytes, uint64_t salt, uint64_t offset,
                           struct log_entry_header *header)
{
    uint8_t trial[LOG_ENTRY_HEADER_BYTES];
    if (bytes.size < sizeof trial) {
        return false;
    }
    memcpy(trial, bytes.data, sizeof trial);
    for (size_t at = 0; at < sizeof trial; at++) {
        /* After all its values the byte is back at its own. */
        for (unsigned round = 0; round <= UINT8_MAX; round++) {
            if (log_entry_decode_header(slice_of(trial, sizeof trial), salt, offset, header)) {
                return true;
            }
            trial[at]++;
        }
    }
    return false;
}

bool log_entry_decode(struct slice bytes, const struct log_entry_header *header,
                      struct log_entry *entry)
{
    struct reader in = codec_reader(slice_after(bytes, LOG_ENTRY_HEADER_BYTES));
    entry->space = header->space;
    entry->position = header->position;
    entry->key = codec_get_raw(&in, header->key_size);
    entry->value = codec_get_raw(&in, header->value_size);
    entry->digest = header->digest;
    return codec_get_u8(&in) == LOG_END_MARK &&
           log_entry_digest(entry->key, entry->value) == header->digest;
}
