#include "node/resp/parser.h"

#include "base/codec.h"
#include "base/require.h"
#include "node/resp/word.h"

#include <ctype.h>

enum {
    /* Redis takes a greater length or count for damage, and so does this parser. */
    PLAUSIBLE_LENGTH_MAX = 512 << 20,
    PLAUSIBLE_COUNT_MAX = INT32_MAX,
    KEPT_ARGUMENTS_MAX = 64,
    SHORT_DIGITS_MAX = 4,
};

static enum resp_parse_result malformed(struct resp_parser *parser, const char *fault)
{
    parser->line.size = 0;
    buffer_printf(&parser->line, "ERR Protocol error: %s", fault);
    parser->error = buffer_text(&parser->line);
    return RESP_PARSE_MALFORMED;
}

void resp_parser_release(struct resp_parser *parser)
{
    buffer_clear(&parser->bytes);
    parser->arguments.count = 0;
    if (parser->arguments.capacity > KEPT_ARGUMENTS_MAX) {
        ARRAY_FREE(&parser->arguments);
    }
}

static enum resp_parse_result oversized(struct resp_parser *parser, const char *error)
{
    parser->error = parser->stranger ? RESP_ERROR_NO_AUTH : error;
    if (!parser->skims) {
        resp_parser_release(parser);
    }
    parser->skipping = true;
    return RESP_PARSE_OVERSIZED;
}

static enum resp_parse_result finish_request(struct resp_parser *parser)
{
    parser->state = RESP_PARSER_START;
    if (parser->arguments.count == 0) {
        return RESP_PARSE_MORE;
    }
    /* Only now have the bytes stopped moving. */
    buffer_reserve(&parser->bytes, 0);
    const uint8_t *next = parser->bytes.data;
    for (size_t i = 0; i < parser->arguments.count; i++) {
        parser->arguments.items[i].data = next;
        next += parser->arguments.items[i].size;
    }
    REQUIRE(next == parser->bytes.data + parser->bytes.size);
    return RESP_PARSE_REQUEST;
}

/* Reads what follows a backslash between double quotes. */
static uint8_t take_escape(struct reader *in)
{
    static const char letters[] = "nrtba";
    static const uint8_t meanings[] = "\n\r\t\b\a";
    uint8_t byte = codec_get_u8(in);
    if (byte == 'x' && in->rest.size >= 2 && isxdigit(in->rest.data[0]) &&
        isxdigit(in->rest.data[1])) {
        char digits[3] = {0};
        slice_copy_to(digits, codec_get_raw(in, 2));
        return (uint8_t)strtoul(digits, NULL, 16);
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
            return in->rest.size == 0 || isspace(in->rest.data[0]);
        }
        if (byte == '\\' && in->rest.size > 0 && (quote == '"' || in->rest.data[0] == quote)) {
            byte = take_escape(in);
        }
        codec_put_u8(out, byte);
    }
    return false;
}

/* Takes the bytes before the next space, and that space. */
static struct slice take_field(struct slice *line)
{
    const uint8_t *space = memchr(line->data, ' ', line->size);
    struct slice field = space != NULL ? slice_prefix(*line, (size_t)(space - line->data)) : *line;
    *line = slice_after(*line, field.size + 1);
    return field;
}

/* True for a line that only an HTTP client would send. A web page can make a browser post to a
 * local port, and the lines of that body would otherwise run as commands. */
static bool is_http(struct slice line)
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

/* One line of words, as a person types them into netcat. */
static enum resp_parse_result parse_inline(struct resp_parser *parser, struct slice line)
{
    if (is_http(line)) {
        return RESP_PARSE_HTTP;
    }
    struct reader in = codec_reader(line);
    for (bool is_in_word = false; in.rest.size > 0;) {
        uint8_t byte = codec_get_u8(&in);
        if (!is_in_word && !isspace(byte)) {
            ARRAY_PUSH(&parser->arguments, slice_of(NULL, 0));
        }
        is_in_word = !isspace(byte);
        if (is_in_word) {
            size_t start = parser->bytes.size;
            if (byte != '"' && byte != '\'') {
                codec_put_u8(&parser->bytes, byte);
            } else if (!take_quoted(&in, byte, &parser->bytes)) {
                return malformed(parser, "unbalanced quotes in request");
            }
            parser->arguments.items[parser->arguments.count - 1].size += parser->bytes.size - start;
        }
    }
    return finish_request(parser);
}

/* The number between a header's type byte and its carriage return. */
static bool read_header(struct slice line, int64_t *number)
{
    return line.size > 2 && line.data[line.size - 1] == '\r' &&
           resp_word_to_integer(slice_of(line.data + 1, line.size - 2), number);
}

static enum resp_parse_result parse_count(struct resp_parser *parser, struct slice line)
{
    int64_t count;
    if (!read_header(line, &count) || count > PLAUSIBLE_COUNT_MAX) {
        return malformed(parser, "invalid multibulk length");
    }
    if (count <= 0) {
        return finish_request(parser);
    }
    parser->state = RESP_PARSER_LENGTH;
    parser->arguments_left = (size_t)count;
    if (count > (parser->stranger ? RESP_STRANGER_ARGUMENTS_MAX : RESP_ARGUMENTS_MAX)) {
        return oversized(parser, "ERR too many arguments: the limit is 1,048,576 in one request; "
                                 "send several");
    }
    return RESP_PARSE_MORE;
}

static enum resp_parse_result parse_length(struct resp_parser *parser, struct slice line)
{
    int64_t length;
    if (!read_header(line, &length) || length < 0 || length > PLAUSIBLE_LENGTH_MAX) {
        return malformed(parser, "invalid bulk length");
    }
    parser->state = RESP_PARSER_BODY;
    parser->bytes_left = (size_t)length;
    if (parser->skipping) {
        return RESP_PARSE_MORE;
    }
    if (length > RESP_ARGUMENT_BYTES_MAX) {
        return oversized(parser, "ERR argument too large: the limit is 16 MiB for a value, and "
                                 "64 KiB for a key");
    }
    size_t bytes_max = parser->stranger ? RESP_STRANGER_REQUEST_BYTES_MAX
                       : parser->skims  ? RESP_SKIMMED_BYTES_MAX
                                        : RESP_REQUEST_BYTES_MAX;
    if (parser->bytes.size + parser->bytes_left > bytes_max) {
        return oversized(parser, "ERR request too large: the limit is 64 MiB in one request; "
                                 "send several");
    }
    ARRAY_PUSH(&parser->arguments, slice_of(NULL, parser->bytes_left));
    return RESP_PARSE_MORE;
}

/* Gives `parse` a whole line without its line feed, copied only if it came in pieces. */
static inline enum resp_parse_result
take_line(struct resp_parser *parser, struct slice *input, const char *too_long,
          enum resp_parse_result (*parse)(struct resp_parser *parser, struct slice line))
{
    size_t room = RESP_LINE_BYTES_MAX - parser->line.size;
    struct slice line = slice_prefix(*input, room + 1);
    const uint8_t *end = memchr(line.data, '\n', line.size);
    if (end == NULL) {
        if (line.size > room) {
            return malformed(parser, too_long);
        }
        buffer_append(&parser->line, line);
        *input = slice_after(*input, line.size);
        return RESP_PARSE_MORE;
    }
    line.size = (size_t)(end - line.data);
    *input = slice_after(*input, line.size + 1);
    if (parser->line.size > 0) {
        buffer_append(&parser->line, line);
        line = buffer_slice(&parser->line);
        parser->line.size = 0;
    }
    return parse(parser, line);
}

/* Most arguments are short and come whole, and need none of the states. False for any other. */
static bool take_short_argument(struct resp_parser *parser, struct slice *input)
{
    size_t end = 1;
    size_t length = 0;
    for (; end < MIN(input->size, 1 + SHORT_DIGITS_MAX) && (unsigned)(input->data[end] - '0') < 10;
         end++) {
        length = 10 * length + (size_t)(input->data[end] - '0');
    }
    size_t start = end + 2;
    if (start + length + 2 > input->size || input->data[0] != '$' || length == 0 ||
        input->data[1] == '0' || memcmp(input->data + end, "\r\n", 2) != 0 ||
        memcmp(input->data + start + length, "\r\n", 2) != 0 || parser->line.size > 0 ||
        parser->skipping || parser->bytes.size + length > RESP_STRANGER_REQUEST_BYTES_MAX) {
        return false;
    }
    ARRAY_PUSH(&parser->arguments, slice_of(NULL, length));
    buffer_append(&parser->bytes, slice_of(input->data + start, length));
    *input = slice_after(*input, start + length + 2);
    return true;
}

static enum resp_parse_result take_length(struct resp_parser *parser, struct slice *input)
{
    if (take_short_argument(parser, input)) {
        return --parser->arguments_left == 0 ? finish_request(parser) : RESP_PARSE_MORE;
    }
    if (parser->line.size == 0 && input->data[0] != '$') {
        char fault[32];
        snprintf(fault, sizeof fault, "expected '$', got '%c'", MAX(input->data[0], ' '));
        return malformed(parser, fault);
    }
    return take_line(parser, input, "too big bulk count string", parse_length);
}

static void take_body(struct resp_parser *parser, struct slice *input)
{
    struct slice part = slice_prefix(*input, parser->bytes_left);
    if (!parser->skipping) {
        buffer_append(&parser->bytes, part);
    }
    *input = slice_after(*input, part.size);
    parser->bytes_left -= part.size;
    if (parser->bytes_left == 0) {
        parser->state = RESP_PARSER_BODY_END;
        parser->bytes_left = 2;
    }
}

/* Checked, because a client that miscounts a length would otherwise store a cut value. */
static enum resp_parse_result take_body_end(struct resp_parser *parser, struct slice *input)
{
    for (; parser->bytes_left > 0; parser->bytes_left--) {
        if (input->size == 0) {
            return RESP_PARSE_MORE;
        }
        if (input->data[0] != (parser->bytes_left == 2 ? '\r' : '\n')) {
            return malformed(parser, "expected CRLF after a bulk string");
        }
        *input = slice_after(*input, 1);
    }
    parser->state = RESP_PARSER_LENGTH;
    REQUIRE(parser->arguments_left > 0);
    parser->arguments_left--;
    return parser->arguments_left == 0 ? finish_request(parser) : RESP_PARSE_MORE;
}

enum resp_parse_result resp_parse(struct resp_parser *parser, struct slice *input)
{
    enum resp_parse_result result = RESP_PARSE_MORE;
    while (result == RESP_PARSE_MORE && input->size > 0) {
        switch (parser->state) {
        case RESP_PARSER_START:
            REQUIRE(parser->arguments.count == 0); /* the last request was released */
            parser->skipping = false;
            parser->state = input->data[0] == '*' ? RESP_PARSER_COUNT : RESP_PARSER_INLINE;
            break;
        case RESP_PARSER_INLINE:
            result = take_line(parser, input, "too big inline request", parse_inline);
            break;
        case RESP_PARSER_COUNT:
            result = take_line(parser, input, "too big mbulk count string", parse_count);
            break;
        case RESP_PARSER_LENGTH:
            result = take_length(parser, input);
            break;
        case RESP_PARSER_BODY:
            take_body(parser, input);
            break;
        case RESP_PARSER_BODY_END:
            result = take_body_end(parser, input);
            break;
        }
    }
    return result;
}

bool resp_parser_skim_from(struct resp_parser *skimmer, const struct resp_parser *parser)
{
    resp_parser_release(skimmer);
    skimmer->skims = true;
    skimmer->state = parser->state;
    skimmer->arguments_left = parser->arguments_left;
    skimmer->bytes_left = parser->bytes_left;
    skimmer->skipping =
        parser->state != RESP_PARSER_START &&
        (parser->skipping || resp_parser_claimed_bytes(parser) > RESP_SKIMMED_BYTES_MAX);
    skimmer->line.size = 0;
    buffer_append(&skimmer->line, buffer_slice(&parser->line));
    if (!skimmer->skipping) {
        buffer_append(&skimmer->bytes, buffer_slice(&parser->bytes));
        for (size_t i = 0; i < parser->arguments.count; i++) {
            ARRAY_PUSH(&skimmer->arguments, parser->arguments.items[i]);
        }
    }
    return !skimmer->skipping;
}

void resp_parser_free(struct resp_parser *parser)
{
    ARRAY_FREE(&parser->arguments);
    buffer_free(&parser->bytes);
    buffer_free(&parser->line);
}
