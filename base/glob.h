/*
 * Redis's patterns for KEYS and SCAN, on any bytes: `*`, `?`, `[a-c]`, `[^a]` and `\` to escape.
 * Every pattern is valid. A match never backtracks: it costs one pass over the key, with a word
 * operation for each 64 bytes of the pattern.
 */
#pragma once

#include "base/slice.h"

struct glob;

/* It takes 32 bytes of memory for each byte of the pattern. Release it with `free`. */
struct glob *glob_create(struct slice pattern);
bool glob_matches(struct glob *glob, struct slice key);
