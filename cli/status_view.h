/* `status` for a person, from the same data that --json prints. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

void status_view(struct buffer *out, const json_t *status, bool colour);
