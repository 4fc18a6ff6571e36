#include "node/dynamo/context.h"

#include "node/dynamo/record_codec.h"

#include <openssl/evp.h>
#include <xxhash.h>

enum {
    CONTEXT_FORMAT = 1,
    CHECKSUM_BYTES = 8,
    TEXT_BYTES_MAX = 1 << 20,
};

static void put_covered(struct buffer *out, const struct record *seen)
{
    struct record covered = {.latest = seen->latest};
    for (size_t i = 0; i < seen->spans.count; i++) {
        ARRAY_PUSH(&covered.spans, seen->spans.items[i]);
    }
    for (size_t i = 0; i < seen->versions.count; i++) {
        const struct version *version = &seen->versions.items[i];
        ARRAY_PUSH(&covered.burials, (struct burial){version->id, version->attempt > 0});
    }
    struct buffer encoded = {0};
    record_encode(&encoded, &covered);
    codec_put_bytes(out, buffer_slice(&encoded));
    buffer_free(&encoded);
    record_free(&covered);
}

void context_encode(struct buffer *out, const struct record *seen, uint64_t binding,
                    node_id fastest)
{
    struct buffer bytes = {0};
    codec_put_u8(&bytes, CONTEXT_FORMAT);
    codec_put_varint(&bytes, fastest);
    put_covered(&bytes, seen);
    /* Whole base64 groups, so that the decoded length is exact. */
    while ((bytes.size + CHECKSUM_BYTES) % 3 != 0) {
        codec_put_u8(&bytes, 0);
    }
    codec_put_u64(&bytes, XXH3_64bits_withSeed(bytes.data, bytes.size, binding));

    uint8_t *text = buffer_reserve(out, bytes.size / 3 * 4 + 1);
    out->size += (size_t)EVP_EncodeBlock(text, bytes.data, (int)bytes.size);
    buffer_free(&bytes);
}

static bool decode_bytes(struct record *covered, node_id *fastest, struct slice bytes,
                         uint64_t binding)
{
    struct slice body = slice_prefix(bytes, bytes.size - CHECKSUM_BYTES);
    struct reader checksum = codec_reader(slice_after(bytes, body.size));
    struct reader in = codec_reader(body);
    if (codec_get_u64(&checksum) != XXH3_64bits_withSeed(body.data, body.size, binding) ||
        codec_get_u8(&in) != CONTEXT_FORMAT) {
        return false;
    }
    *fastest = node_id_decode(&in);
    if (!record_decode(covered, codec_get_bytes(&in)) || in.failed || covered->versions.count > 0) {
        return false;
    }
    record_normalize(covered);
    return true;
}

bool context_decode(struct record *covered, node_id *fastest, struct slice text, uint64_t binding)
{
    record_clear(covered);
    *fastest = NODE_NONE;
    if (text.size == 0 || text.size > TEXT_BYTES_MAX) {
        return text.size == 0;
    }
    uint8_t *bytes = memory_allocate(text.size);
    int size = EVP_DecodeBlock(bytes, text.data, (int)text.size);
    bool decoded = size > CHECKSUM_BYTES &&
                   decode_bytes(covered, fastest, slice_of(bytes, (size_t)size), binding);
    free(bytes);
    return decoded;
}
