/*
 * Redis's patterns for KEYS and SCAN, on any bytes: `*`, `?`, `[a-c]`, `[^a]` and `\` to escape.
 * Every pattern is valid. A match never backtracks: it costs one pass over the key, with a word
 * operation for each 64 bytes of the pattern.
 */
#pragma once

#include "base/slice.h"

struct resp_glob;

/* It takes 32 bytes of memory for each byte of the pattern. Release it with `free`. */
struct resp_glob *resp_glob_create(struct slice pattern);
bool resp_glob_matches(struct resp_glob *glob, struct slice key);
