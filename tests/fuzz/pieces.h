/*
 * An input as a list of pieces, so that a mutation can grow one message or record and leave the
 * rest in place. Each target gives the labels their meaning.
 */
#pragma once

#include "base/array.h"
#include "base/codec.h"

struct piece {
    uint8_t labels[5];
    struct slice bytes;
};

typedef ARRAY(struct piece) piece_list;

/* As many as are whole. They point into the input. */
piece_list pieces_read(struct slice input);
void piece_append(struct buffer *out, struct piece piece);
