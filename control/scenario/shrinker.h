/* Cuts a failing scenario down to what its failure needs. */
#pragma once

#include "base/buffer.h"

/*
 * `text` is a generated scenario, and is replaced by one in which no single line can be left out,
 * and no sleep or size of the load halved, without `still_fails` turning false.
 */
void shrinker_shrink(struct buffer *text, bool (*still_fails)(void *context, struct slice text),
                     void *context);
