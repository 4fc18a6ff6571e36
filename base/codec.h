/*
 * The encoding of messages and files: little-endian fixed integers, LEB128 varints, and bytes with
 * their length in front.
 *
 * A reader never reads past its input. The first bad read sets `failed`, and every read after it
 * returns zero, so a decoder reads all its fields and checks once before it acts on any.
 */
#pragma once

#include "base/buffer.h"

#include <endian.h>

enum {
    CODEC_VARINT_BYTES_MAX = 10
};

static inline void codec_put_u8(struct buffer *out, uint8_t value)
{
    *buffer_reserve(out, 1) = value;
    out->size++;
}

static inline void codec_put_u32(struct buffer *out, uint32_t value)
{
    value = htole32(value);
    buffer_append(out, slice_of(&value, sizeof value));
}

/* These two write into room that is reserved, and return their end. */
static inline uint8_t *codec_write_u64(uint8_t *at, uint64_t value)
{
    return mempcpy(at, &(uint64_t){htole64(value)}, sizeof value);
}

static inline uint8_t *codec_write_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7) {
        *at++ = (uint8_t)(value | 0x80);
    }
    *at = (uint8_t)value;
    return at + 1;
}

static inline void codec_put_u64(struct buffer *out, uint64_t value)
{
    buffer_end_at(out, codec_write_u64(buffer_reserve(out, sizeof value), value));
}

static inline void codec_put_varint(struct buffer *out, uint64_t value)
{
    buffer_end_at(out, codec_write_varint(buffer_reserve(out, CODEC_VARINT_BYTES_MAX), value));
}

static inline void codec_put_bytes(struct buffer *out, struct slice bytes)
{
    codec_put_varint(out, bytes.size);
    buffer_append(out, bytes);
}

struct reader {
    struct slice rest;
    bool failed;
};

static inline struct reader codec_reader(struct slice bytes)
{
    return (struct reader){.rest = bytes};
}

static inline void codec_fail(struct reader *in)
{
    *in = (struct reader){.failed = true};
}

/* True if every read succeeded and nothing is left over. */
static inline bool codec_finished(const struct reader *in)
{
    return !in->failed && in->rest.size == 0;
}

static inline struct slice codec_get_raw(struct reader *in, uint64_t size)
{
    if (__builtin_expect(size > in->rest.size, false)) {
        codec_fail(in);
    } else if (size > 0) {
        in->rest = slice_of(in->rest.data + size, in->rest.size - size);
        return slice_of(in->rest.data - size, size);
    }
    return slice_of("", 0);
}

static inline uint8_t codec_get_u8(struct reader *in)
{
    struct slice bytes = codec_get_raw(in, 1);
    return bytes.size > 0 ? bytes.data[0] : 0;
}

static inline uint32_t codec_get_u32(struct reader *in)
{
    uint32_t value = 0;
    struct slice bytes = codec_get_raw(in, sizeof value);
    if (bytes.size > 0) {
        memcpy(&value, bytes.data, sizeof value);
    }
    return le32toh(value);
}

static inline uint64_t codec_get_u64(struct reader *in)
{
    uint64_t value = 0;
    struct slice bytes = codec_get_raw(in, sizeof value);
    if (bytes.size > 0) {
        memcpy(&value, bytes.data, sizeof value);
    }
    return le64toh(value);
}

static inline uint64_t codec_get_varint(struct reader *in)
{
    uint64_t value = 0;
    if (__builtin_expect(in->rest.size > 0 && in->rest.data[0] < 0x80, true)) {
        in->rest.size--;
        return *in->rest.data++;
    }
    for (size_t i = 0; i < CODEC_VARINT_BYTES_MAX && i < in->rest.size; i++) {
        uint8_t byte = in->rest.data[i];
        value |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            in->rest = slice_after(in->rest, i + 1);
            return value;
        }
    }
    codec_fail(in);
    return 0;
}

/* A varint that fails the reader if it is above `max`: for ids, counts and enums. */
static inline uint64_t codec_get_bounded(struct reader *in, uint64_t max)
{
    uint64_t value = codec_get_varint(in);
    if (value > max) {
        codec_fail(in);
        return 0;
    }
    return value;
}

/* A view into the reader's input. */
static inline struct slice codec_get_bytes(struct reader *in)
{
    return codec_get_raw(in, codec_get_varint(in));
}
