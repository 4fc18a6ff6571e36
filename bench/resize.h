/* The --change of a benchmark: nodes that join, or the highest that leave. */
#pragma once

#include "base/error.h"

enum {
    RESIZE_COUNT_MAX = 10000
};

/* Reads add:K or remove:K, and gives the size that `size` nodes then have. `forms` is what a
 * refusal says that the option takes. */
bool resize_read(const char *text, const char *forms, unsigned size, unsigned *target,
                 struct error *error);

/* Whether the text is VERB:COUNT, with a count from 1 to RESIZE_COUNT_MAX. */
bool resize_has_verb(const char *text, const char *verb, unsigned *count);
