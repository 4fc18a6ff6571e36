/* Records as bytes, on disk and in messages. Equal records give equal bytes; a blank one, none. */
#pragma once

#include "node/dynamo/record.h"

void record_encode(struct buffer *out, const struct record *record);

/* False, leaving it blank, if the bytes are not a record. */
bool record_decode(struct record *record, struct slice bytes);

/* A version leaves out what its record's `latest` and spans say. */
void version_encode(struct buffer *out, const struct version *version, const struct record *record);
struct version version_decode(struct reader *in, const struct record *record);

/* An encoded record's `latest`, without decoding the rest. */
uint64_t record_latest_of(struct slice bytes);
