/* Bytes as printable text with a checksum, for what passes through users' hands or a JSON file. */
#pragma once

#include "base/buffer.h"

/* Only the same `binding` opens it again. */
void base64_seal(struct buffer *out, struct slice bytes, uint64_t binding);

/* Fills an empty buffer. False, leaving it empty, if the text is anything else. */
bool base64_open(struct buffer *out, struct slice text, uint64_t binding);
