/*
 * SCAN and DBSIZE. Both are quorum reads of ranges: each arc needs R filled homes, whose records
 * are merged. A count first compares each arc's digests, and lists only the arcs that differ.
 */
#pragma once

#include "node/dynamo/wire.h"

/* census_peer.c: each home's part. */
void census_receive_list(struct dynamo *dynamo, struct letter *letter);
void census_receive_count(struct dynamo *dynamo, struct letter *letter);
