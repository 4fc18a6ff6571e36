#include "base/buffer.h"

#include "base/array.h"
#include "base/require.h"

#include <stdio.h>

enum {
    CAPACITY_MIN = 64,
    KEPT_CAPACITY_MAX = 256 * 1024,
};

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_grow(struct buffer *buffer, size_t extra)
{
    REQUIRE(extra <= SIZE_MAX / 2 - buffer->size);
    size_t needed = MAX(buffer->size + extra, CAPACITY_MIN);
    buffer->capacity = MAX(needed, buffer->capacity * 2);
    buffer->data = memory_resize(buffer->data, buffer->capacity);
}

void buffer_clear(struct buffer *buffer)
{
    if (buffer->capacity > KEPT_CAPACITY_MAX) {
        buffer_free(buffer);
    }
    buffer->size = 0;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    REQUIRE(size <= buffer->size);
    if (size == buffer->size) {
        buffer_clear(buffer);
    } else if (size > 0) {
        buffer->size -= size;
        memmove(buffer->data, buffer->data + size, buffer->size);
    }
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    REQUIRE(length >= 0);
    size_t room = (size_t)length + 1;
    vsnprintf((char *)buffer_reserve(buffer, room), room, format, arguments);
    buffer->size += (size_t)length;
}

void buffer_append_printable(struct buffer *buffer, struct slice bytes)
{
    static const char special[] = "\n\r\t\\";
    static const char letters[] = "nrt\\";
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        const char *found = memchr(special, byte, sizeof special - 1);
        if (found != NULL) {
            buffer_printf(buffer, "\\%c", letters[found - special]);
        } else if (byte < ' ' || byte > '~') {
            buffer_printf(buffer, "\\x%02x", byte);
        } else {
            buffer_append(buffer, slice_of(&byte, 1));
        }
    }
}

const char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return (const char *)buffer->data;
}
