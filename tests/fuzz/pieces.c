#include "tests/fuzz/pieces.h"

piece_list pieces_read(struct slice input)
{
    piece_list pieces = {0};
    for (struct reader in = codec_reader(input);;) {
        struct piece piece;
        slice_copy_to(piece.labels, codec_get_raw(&in, sizeof piece.labels));
        piece.bytes = codec_get_bytes(&in);
        if (in.failed) {
            return pieces;
        }
        ARRAY_PUSH(&pieces, piece);
    }
}

void piece_append(struct buffer *out, struct piece piece)
{
    buffer_append(out, slice_of(piece.labels, sizeof piece.labels));
    codec_put_bytes(out, piece.bytes);
}
