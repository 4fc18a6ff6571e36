#include "base/random.h"
#include "node/resp/parser.h"
#include "node/resp/word.h"
#include "node/resp/writer.h"
#include "tests/support/test.h"

/* A parser, and its results so far as text: "<GET|key>" for a request, "(error)" otherwise. */
struct transcript {
    struct resp_parser parser;
    struct buffer text;
    bool stopped;
};

static void feed(struct transcript *transcript, struct slice input)
{
    struct resp_parser *parser = &transcript->parser;
    while (input.size > 0 && !transcript->stopped) {
        enum resp_parse_result result = resp_parse(parser, &input);
        if (result == RESP_PARSE_REQUEST) {
            for (size_t i = 0; i < parser->arguments.count; i++) {
                buffer_append_text(&transcript->text, i == 0 ? "<" : "|");
                buffer_append_printable(&transcript->text,
                                        slice_prefix(parser->arguments.items[i], 40));
            }
            buffer_append_text(&transcript->text, ">");
            resp_parser_release(parser);
        } else if (result != RESP_PARSE_MORE) {
            buffer_printf(&transcript->text, "(%s)",
                          result == RESP_PARSE_HTTP ? "HTTP" : parser->error);
            transcript->stopped = result != RESP_PARSE_OVERSIZED;
        }
    }
}

static void feed_text(struct transcript *transcript, const char *text)
{
    feed(transcript, slice_of_text(text));
}

static void feed_filler(struct transcript *transcript, size_t size)
{
    char filler[4096];
    memset(filler, 'x', sizeof filler);
    for (; size > 0; size -= MIN(size, sizeof filler)) {
        feed(transcript, slice_of(filler, MIN(size, sizeof filler)));
    }
}

static void feed_bulk(struct transcript *transcript, size_t size)
{
    char header[32];
    snprintf(header, sizeof header, "$%zu\r\n", size);
    feed_text(transcript, header);
    feed_filler(transcript, size);
    feed_text(transcript, "\r\n");
}

static void transcript_free(struct transcript *transcript)
{
    resp_parser_free(&transcript->parser);
    buffer_free(&transcript->text);
    *transcript = (struct transcript){0};
}

static void check_and_free(struct transcript *transcript, const char *expected)
{
    CHECK_TEXT(buffer_text(&transcript->text), expected);
    transcript_free(transcript);
}

/* Split in two at every point, and then byte by byte. */
static void check_parse(const char *text, const char *expected)
{
    struct slice input = slice_of_text(text);
    struct transcript transcript = {0};
    for (size_t split = 0; split <= input.size; split++) {
        test_note("%s, split at %zu", expected, split);
        feed(&transcript, slice_prefix(input, split));
        feed(&transcript, slice_after(input, split));
        check_and_free(&transcript, expected);
    }
    for (size_t i = 0; i < input.size; i++) {
        feed(&transcript, slice_of(input.data + i, 1));
    }
    check_and_free(&transcript, expected);
}

TEST(arrays_parse_however_they_are_split)
{
    check_parse("*3\r\n$3\r\nSET\r\n$0\r\n\r\n$12\r\n\r\n*1\r\n$1\r\nab\r\n*1\r\n$4\r\nPING\r\n",
                "<SET||\\r\\n*1\\r\\n$1\\r\\nab><PING>");
    check_parse("*0\r\n*-1\r\n\r\n\n  \r\nPING\n*1\r\n$0\r\n\r\n", "<PING><>");
    check_parse("*2\r\n$3\r\nGET\r\n$1\r\nk\r", "");
}

TEST(inline_commands_are_quoted_as_in_redis)
{
    check_parse(" set\tk   v \r\n", "<set|k|v>");
    check_parse("a \"b c\" '' \"\"\n", "<a|b c||>");
    check_parse("\"\\x41\\x0a\\xfF\\xg1\\n\\t\\\"\\\\\\q\"\n", "<A\\n\\xffxg1\\n\\t\"\\\\q>");
    check_parse("'it\\'s \\n \"'\n", "<it's \\\\n \">");
    check_parse("a\"b c\" d\\e\n", "<ab c|d\\\\e>");
}

TEST(malformed_input_is_named_after_the_requests_before_it)
{
    static const char *const cases[][2] = {
        {"*x\r\n", "invalid multibulk length"},
        {"*\r\n", "invalid multibulk length"},
        {"*1\n", "invalid multibulk length"},
        {"*+1\r\n", "invalid multibulk length"},
        {"*2147483648\r\n", "invalid multibulk length"},
        {"*1\r\n:1\r\n", "expected '$', got ':'"},
        {"*1\r\n\r\n", "expected '$', got ' '"},
        {"*1\r\n$-1\r\n", "invalid bulk length"},
        {"*1\r\n$01\r\n", "invalid bulk length"},
        {"*1\r\n$536870913\r\n", "invalid bulk length"},
        {"*1\r\n$18446744073709551617\r\n", "invalid bulk length"},
        {"*1\r\n$1\r\nab\r\n", "expected CRLF after a bulk string"},
        {"*1\r\n$1\r\na\r\r", "expected CRLF after a bulk string"},
        {"get \"a\r\n", "unbalanced quotes in request"},
        {"get \"a\\\n", "unbalanced quotes in request"},
        {"get 'a'b\r\n", "unbalanced quotes in request"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char input[100];
        char expected[100];
        snprintf(input, sizeof input, "PING\r\n%sPING\r\n", cases[i][0]);
        snprintf(expected, sizeof expected, "<PING>(ERR Protocol error: %s)", cases[i][1]);
        check_parse(input, expected);
    }
}

TEST(http_is_recognised_by_its_first_line_or_its_host)
{
    check_parse("GET / HTTP/1.1\r\nSET a b\r\n", "(HTTP)");
    check_parse("SET /a'b HTTP/1.0\r\n", "(HTTP)");
    check_parse("OPTIONS * HTTP/1.1\r\n", "(HTTP)");
    check_parse("PUT http://localhost/ HTTP/1.1\r\n", "(HTTP)");
    check_parse("CONNECT localhost:1 HTTP/1.1\r\n", "(HTTP)");
    check_parse("post /\r\n", "(HTTP)");
    check_parse("PING\r\nhOsT:localhost\r\nSET a b\r\n", "<PING>(HTTP)");
    check_parse("SET protocol HTTP/1.1\r\nGET /\r\n", "<SET|protocol|HTTP/1.1><GET|/>");
}

TEST(lines_are_limited)
{
    static const char *const cases[][2] = {
        {"", "(ERR Protocol error: too big inline request)"},
        {"*", "(ERR Protocol error: too big mbulk count string)"},
        {"*1\r\n$", "(ERR Protocol error: too big bulk count string)"},
    };
    struct transcript transcript = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        feed_text(&transcript, cases[i][0]);
        feed_filler(&transcript, RESP_LINE_BYTES_MAX + 1);
        check_and_free(&transcript, cases[i][1]);
    }
    feed_filler(&transcript, RESP_LINE_BYTES_MAX);
    feed_text(&transcript, "\n");
    CHECK_CONTAINS(buffer_text(&transcript.text), "<xxx");
    transcript_free(&transcript);
}

/* Nothing of the refused request was kept, and the next one is understood. */
static void check_recovered(struct transcript *transcript, const char *limit)
{
    CHECK(transcript->parser.bytes.capacity < 1024);
    CHECK(transcript->parser.arguments.capacity < 1024);
    feed_text(transcript, "PING\r\n");
    CHECK_CONTAINS(buffer_text(&transcript->text), limit);
    CHECK_TEXT(strchr(buffer_text(&transcript->text), ')'), ")<PING>");
    transcript_free(transcript);
}

TEST(a_large_value_is_refused_at_its_header_and_skipped)
{
    struct transcript transcript = {0};
    feed_text(&transcript, "*3\r\n$3\r\nSET\r\n$16777217\r\n");
    CHECK_CONTAINS(buffer_text(&transcript.text), "16 MiB");
    feed_filler(&transcript, RESP_ARGUMENT_BYTES_MAX + 1);
    feed_text(&transcript, "\r\n");
    feed_bulk(&transcript, RESP_ARGUMENT_BYTES_MAX + 1);
    check_recovered(&transcript, "16 MiB");
}

TEST(a_request_may_fill_its_limit_but_not_pass_it)
{
    for (size_t extra = 0; extra <= 1; extra++) {
        struct transcript transcript = {0};
        feed_text(&transcript, "*5\r\n");
        for (int i = 0; i < 4; i++) {
            feed_bulk(&transcript, RESP_ARGUMENT_BYTES_MAX);
        }
        feed_bulk(&transcript, extra);
        if (extra == 0) {
            CHECK_CONTAINS(buffer_text(&transcript.text), "xxx|>");
            transcript_free(&transcript);
        } else {
            check_recovered(&transcript, "64 MiB");
        }
    }
}

TEST(arguments_may_fill_their_limit_but_not_pass_it)
{
    for (size_t extra = 0; extra <= 1; extra++) {
        struct transcript transcript = {0};
        feed_text(&transcript, extra == 0 ? "*1048576\r\n" : "*1048577\r\n");
        for (size_t i = 0; i < RESP_ARGUMENTS_MAX + extra; i++) {
            feed_text(&transcript, "$0\r\n\r\n");
        }
        if (extra == 0) {
            CHECK_EQUAL(transcript.text.size, RESP_ARGUMENTS_MAX + 1);
            transcript_free(&transcript);
        } else {
            check_recovered(&transcript, "1,048,576");
        }
    }
}

TEST(a_stranger_has_small_limits)
{
    struct transcript transcript = {.parser.stranger = true};
    feed_text(&transcript, "*1\r\n");
    feed_bulk(&transcript, RESP_STRANGER_REQUEST_BYTES_MAX + 1);
    check_recovered(&transcript, "NOAUTH");
    transcript.parser.stranger = true;
    feed_text(&transcript, "*11\r\n");
    for (int i = 0; i < 11; i++) {
        feed_bulk(&transcript, 1);
    }
    check_recovered(&transcript, "NOAUTH");
}

TEST(headers_alone_take_no_memory)
{
    struct transcript transcript = {0};
    feed_text(&transcript, "*1048576\r\n$16777216\r\nabc");
    CHECK(transcript.parser.bytes.capacity < 1024);
    CHECK(transcript.parser.arguments.capacity < 16);
    check_and_free(&transcript, "");
}

TEST(garbage_gives_one_result_however_it_is_split)
{
    static const char *const pieces[] = {"*1\r\n",
                                         "*2\r\n",
                                         "$1\r\na\r\n",
                                         "$2\r\n",
                                         "$0\r\n\r\n",
                                         "\r\n",
                                         "\n",
                                         "\r",
                                         "*",
                                         "$",
                                         "-",
                                         "9",
                                         "ab",
                                         " ",
                                         "\"",
                                         "'",
                                         "\\",
                                         "\\x4",
                                         "/",
                                         "HTTP/",
                                         "\xff",
                                         "ok\n",
                                         "*2\r\n$1\r\nk\r\n$1\r\nv\r\n"};
    unsigned with_requests = 0;
    for (uint64_t seed = 0; seed < 20000; seed++) {
        test_note("seed %d", (int)seed);
        struct random random = {seed};
        struct buffer input = {0};
        for (int i = 0; i < 12; i++) {
            buffer_append_text(&input, pieces[random_below(&random, COUNT_OF(pieces))]);
        }
        if (random_chance(&random, 1, 4)) {
            input.data[random_below(&random, input.size)] = (uint8_t)random_below(&random, 32);
        }
        struct transcript whole = {0};
        struct transcript split = {0};
        feed(&whole, buffer_slice(&input));
        for (struct slice rest = buffer_slice(&input); rest.size > 0;) {
            size_t size = 1 + random_below(&random, 5);
            feed(&split, slice_prefix(rest, size));
            rest = slice_after(rest, size);
        }
        with_requests += buffer_text(&whole.text)[0] == '<';
        check_and_free(&split, buffer_text(&whole.text));
        transcript_free(&whole);
        buffer_free(&input);
    }
    CHECK(with_requests > 5000);
}

TEST(integers_are_read_only_in_their_canonical_form)
{
    int64_t value;
    CHECK(resp_word_to_integer(slice_of_text("-9223372036854775808"), &value));
    CHECK_EQUAL(value, INT64_MIN);
    CHECK(resp_word_to_integer(slice_of_text("9223372036854775807"), &value));
    CHECK_EQUAL(value, INT64_MAX);
    static const char *const wrong[] = {"",   "-",  "-0",  "00",  "+1",
                                        " 1", "1 ", "1.0", "0x1", "9223372036854775808"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        test_note("'%s'", wrong[i]);
        CHECK(!resp_word_to_integer(slice_of_text(wrong[i]), &value));
    }
}

static void check_written(enum resp_protocol protocol, const char *expected)
{
    struct resp_writer out = {.protocol = protocol};
    resp_write_map(&out, 1);
    resp_write_set(&out, 2);
    resp_write_nil(&out);
    resp_write_nil_array(&out);
    resp_write_verbatim(&out, slice_of_text("hi"));
    resp_write_integer(&out, INT64_MIN);
    resp_write_error(&out, "ERR %s", "a\r\n+OK\x1b");
    CHECK_TEXT(buffer_text(&out.bytes), expected);
    buffer_free(&out.bytes);
}

TEST(replies_take_the_form_of_their_protocol)
{
    check_written(RESP_2, "*2\r\n*2\r\n$-1\r\n*-1\r\n$2\r\nhi\r\n:-9223372036854775808\r\n"
                          "-ERR a  +OK \r\n");
    check_written(RESP_3, "%1\r\n~2\r\n_\r\n_\r\n=6\r\ntxt:hi\r\n:-9223372036854775808\r\n"
                          "-ERR a  +OK \r\n");
}
