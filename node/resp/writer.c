#include "node/resp/writer.h"

#include "base/minmax.h"

#include <stdio.h>

enum {
    HEADER_BYTES_MAX = sizeof "$-9223372036854775808\r\n"
};

/* By hand, because every reply has one and printf would be most of its cost. Returns its end. */
static uint8_t *put_header(uint8_t *at, char type, int64_t number)
{
    *at++ = (uint8_t)type;
    if (number < 0) {
        *at++ = '-';
    }
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    uint8_t *last = at;
    for (uint64_t higher = rest; higher >= 10; higher /= 10) {
        last++;
    }
    for (uint8_t *digit = last; digit >= at; digit--, rest /= 10) {
        *digit = (uint8_t)('0' + rest % 10);
    }
    return mempcpy(last + 1, "\r\n", 2);
}

static void write_header(struct resp_writer *out, char type, int64_t number)
{
    buffer_end_at(&out->bytes,
                  put_header(buffer_reserve(&out->bytes, HEADER_BYTES_MAX), type, number));
}

void resp_write_status(struct resp_writer *out, const char *text)
{
    buffer_append_text(&out->bytes, "+");
    buffer_append_text(&out->bytes, text);
    buffer_append_text(&out->bytes, "\r\n");
}

void resp_write_ok(struct resp_writer *out)
{
    buffer_append_text(&out->bytes, "+OK\r\n");
}

void resp_write_verror(struct resp_writer *out, const char *format, va_list arguments)
{
    size_t start = out->bytes.size;
    buffer_append_text(&out->bytes, "-");
    buffer_vprintf(&out->bytes, format, arguments);
    for (size_t i = start; i < out->bytes.size; i++) {
        out->bytes.data[i] = (uint8_t)MAX(out->bytes.data[i], ' ');
    }
    buffer_append_text(&out->bytes, "\r\n");
}

void resp_write_error(struct resp_writer *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    resp_write_verror(out, format, arguments);
    va_end(arguments);
}

void resp_write_integer(struct resp_writer *out, int64_t value)
{
    write_header(out, ':', value);
}

void resp_write_bulk(struct resp_writer *out, struct slice bytes)
{
    uint8_t *at = buffer_reserve(&out->bytes, HEADER_BYTES_MAX + bytes.size + 2);
    at = put_header(at, '$', (int64_t)bytes.size);
    at += slice_copy_to(at, bytes).size;
    buffer_end_at(&out->bytes, mempcpy(at, "\r\n", 2));
}

void resp_write_text(struct resp_writer *out, const char *text)
{
    resp_write_bulk(out, slice_of_text(text));
}

void resp_write_text_pair(struct resp_writer *out, const char *name, const char *text)
{
    resp_write_text(out, name);
    resp_write_text(out, text);
}

void resp_write_verbatim(struct resp_writer *out, struct slice text)
{
    if (out->protocol == RESP_3) {
        write_header(out, '=', (int64_t)(strlen("txt:") + text.size));
        buffer_append_text(&out->bytes, "txt:");
        buffer_append(&out->bytes, text);
        buffer_append_text(&out->bytes, "\r\n");
    } else {
        resp_write_bulk(out, text);
    }
}

void resp_write_nil(struct resp_writer *out)
{
    buffer_append_text(&out->bytes, out->protocol == RESP_3 ? "_\r\n" : "$-1\r\n");
}

void resp_write_nil_array(struct resp_writer *out)
{
    buffer_append_text(&out->bytes, out->protocol == RESP_3 ? "_\r\n" : "*-1\r\n");
}

void resp_write_boolean(struct resp_writer *out, bool value)
{
    if (out->protocol == RESP_3) {
        buffer_append_text(&out->bytes, value ? "#t\r\n" : "#f\r\n");
    } else {
        resp_write_integer(out, value);
    }
}

void resp_write_double(struct resp_writer *out, double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.17g", value);
    if (out->protocol == RESP_3) {
        buffer_printf(&out->bytes, ",%s\r\n", text);
    } else {
        resp_write_text(out, text);
    }
}

void resp_write_array(struct resp_writer *out, size_t count)
{
    write_header(out, '*', (int64_t)count);
}

void resp_write_push(struct resp_writer *out, size_t count)
{
    write_header(out, out->protocol == RESP_3 ? '>' : '*', (int64_t)count);
}

void resp_write_set(struct resp_writer *out, size_t count)
{
    write_header(out, out->protocol == RESP_3 ? '~' : '*', (int64_t)count);
}

void resp_write_map(struct resp_writer *out, size_t pair_count)
{
    if (out->protocol == RESP_3) {
        write_header(out, '%', (int64_t)pair_count);
    } else {
        resp_write_array(out, pair_count * 2);
    }
}

void resp_write_header_first(struct resp_writer *out,
                             void (*write)(struct resp_writer *out, size_t count), size_t count)
{
    struct buffer elements = out->bytes;
    out->bytes = (struct buffer){0};
    write(out, count);
    buffer_append(&out->bytes, buffer_slice(&elements));
    buffer_free(&elements);
}

void resp_write_words(struct resp_writer *writer, const char *const *words)
{
    size_t count = 0;
    while (words[count] != NULL) {
        count++;
    }
    resp_write_array(writer, count);
    for (size_t i = 0; i < count; i++) {
        resp_write_text(writer, words[i]);
    }
}
