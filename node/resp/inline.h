/* Inline commands: one line of words, as a person types them into netcat. */
#pragma once

#include "base/buffer.h"

enum resp_inline_result {
    RESP_INLINE_WORD,
    RESP_INLINE_END,
    RESP_INLINE_UNBALANCED,
};

/* Takes the next word from `line` and appends it, without its quotes and escapes, to `out`. */
enum resp_inline_result resp_inline_take_word(struct slice *line, struct buffer *out);

/* True for a line that only an HTTP client would send. A web page can make a browser post to a
 * local port, and the lines of that body would otherwise run as commands. */
bool resp_inline_is_http(struct slice line);
