/* What each fuzz target defines. A target reports a finding by aborting. */
#pragma once

#include "base/slice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whether an input is lines of text. If not, it is made of pieces. */
extern const bool target_takes_text;

typedef void seed_taker(struct slice seed);

/* Makes the inputs that fuzzing starts from. */
void target_make_seeds(seed_taker *take);
