/* Requests made from the table of client commands, so that a new command is fuzzed unasked. */
#pragma once

#include "base/buffer.h"

typedef void example_taker(void *context, const struct slice *words, size_t count);

/* For each command and subcommand: its required words alone, and then with each optional part. */
void examples_make(example_taker *take, void *context);

/* As an array of bulk strings. */
void example_encode(struct buffer *out, const struct slice *words, size_t count);
