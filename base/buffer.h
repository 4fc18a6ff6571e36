/* A growable run of bytes. A zeroed buffer is empty; growing moves the bytes. */
#pragma once

#include "base/slice.h"

#include <stdarg.h>

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

void buffer_free(struct buffer *buffer);
void buffer_grow(struct buffer *buffer, size_t extra);

/* Empties the buffer, and gives back its memory if one large use has left it oversized. */
void buffer_clear(struct buffer *buffer);

/* Removes the first `size` bytes, moving the rest. */
void buffer_consume(struct buffer *buffer, size_t size);

__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *buffer, const char *format,
                                                         ...);
__attribute__((format(printf, 2, 0))) void buffer_vprintf(struct buffer *buffer, const char *format,
                                                          va_list arguments);

/* Appends a user's bytes as ASCII that is safe in a terminal or on one line: \n, \\, \xNN. */
void buffer_append_printable(struct buffer *buffer, struct slice bytes);

/* The contents followed by a NUL, which `size` does not count. */
const char *buffer_text(struct buffer *buffer);

/* Room for `extra` more bytes. The caller fills it and adds to `size`. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (buffer->capacity - buffer->size < extra || (extra == 0 && buffer->data == NULL)) {
        buffer_grow(buffer, extra);
    }
    return buffer->data + buffer->size;
}

/* Keeps that room up to `end`. */
static inline void buffer_end_at(struct buffer *buffer, const uint8_t *end)
{
    buffer->size = (size_t)(end - buffer->data);
}

static inline void buffer_append(struct buffer *buffer, struct slice bytes)
{
    if (bytes.size > 0) {
        memcpy(buffer_reserve(buffer, bytes.size), bytes.data, bytes.size);
        buffer->size += bytes.size;
    }
}

static inline void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, slice_of_text(text));
}

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return slice_of(buffer->data, buffer->size);
}
