#include "node/resp/inline.h"

#include "base/codec.h"
#include "node/resp/word.h"

static bool is_space(uint8_t byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static int hex_value(uint8_t byte)
{
    if (byte >= '0' && byte <= '9') {
        return byte - '0';
    }
    int letter = byte | 0x20;
    return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

/* Reads what follows a backslash between double quotes. */
static uint8_t take_escape(struct reader *in)
{
    static const char letters[] = "nrtba";
    static const uint8_t meanings[] = "\n\r\t\b\a";
    uint8_t byte = codec_get_u8(in);
    if (byte == 'x' && in->rest.size >= 2) {
        int high = hex_value(in->rest.data[0]);
        int low = hex_value(in->rest.data[1]);
        if (high >= 0 && low >= 0) {
            codec_get_raw(in, 2);
            return (uint8_t)(high * 16 + low);
        }
    }
    const char *letter = memchr(letters, byte, sizeof letters - 1);
    return letter != NULL ? meanings[letter - letters] : byte;
}

/* False unless the quote is closed at the end of a word. */
static bool take_quoted(struct reader *in, uint8_t quote, struct buffer *out)
{
    while (in->rest.size > 0) {
        uint8_t byte = codec_get_u8(in);
        if (byte == quote) {
            return in->rest.size == 0 || is_space(in->rest.data[0]);
        }
        if (byte == '\\' && in->rest.size > 0 && (quote == '"' || in->rest.data[0] == quote)) {
            byte = take_escape(in);
        }
        codec_put_u8(out, byte);
    }
    return false;
}

enum resp_inline_result resp_inline_take_word(struct slice *line, struct buffer *out)
{
    struct reader in = codec_reader(*line);
    while (in.rest.size > 0 && is_space(in.rest.data[0])) {
        codec_get_u8(&in);
    }
    if (in.rest.size == 0) {
        return RESP_INLINE_END;
    }
    while (in.rest.size > 0 && !is_space(in.rest.data[0])) {
        uint8_t byte = codec_get_u8(&in);
        if (byte != '"' && byte != '\'') {
            codec_put_u8(out, byte);
        } else if (!take_quoted(&in, byte, out)) {
            return RESP_INLINE_UNBALANCED;
        }
    }
    *line = in.rest;
    return RESP_INLINE_WORD;
}

/* Takes the bytes before the next space, and that space. */
static struct slice take_field(struct slice *line)
{
    const uint8_t *space = memchr(line->data, ' ', line->size);
    struct slice field = space != NULL ? slice_prefix(*line, (size_t)(space - line->data)) : *line;
    *line = slice_after(*line, field.size + 1);
    return field;
}

bool resp_inline_is_http(struct slice line)
{
    struct slice method = take_field(&line);
    if (resp_word_is(method, "post") || resp_word_is(slice_prefix(method, 5), "host:")) {
        return true;
    }
    struct slice target = take_field(&line);
    if (target.size == 0 || !slice_equal(slice_prefix(line, 5), slice_of_text("HTTP/"))) {
        return false;
    }
    /* The four forms of a request's target. `SET protocol HTTP/1.1` is none of them. */
    return target.data[0] == '/' || target.data[0] == '*' || resp_word_is(method, "connect") ||
           memmem(target.data, target.size, "://", 3) != NULL;
}
