/* The line that says that a cluster is ready, and how to connect to it. */
#pragma once

#include "launcher/supervisor.h"

void ready_line(struct buffer *out, const struct supervisor *supervisor, int64_t took_ns);
