/* A trace for people and for other tools. Each writes as it goes, and leaves errors to `ferror`. */
#pragma once

#include "control/trace/trace.h"

#include <jansson.h>
#include <stdio.h>

void export_list(struct trace_window window, FILE *out);
void export_json(struct trace_window window, FILE *out);
/* A file to upload, with its parser's expression on the first line. */
void export_shiviz(struct trace_window window, FILE *out);
/* Chrome's JSON trace format. */
void export_perfetto(struct trace_window window, FILE *out);

/* Of the events at two indices: `order`, which is "before", "after", "concurrent" or "same", and
 * `events`, as `export_json` has them. */
json_t *export_comparison(const struct trace *trace, uint32_t a, uint32_t b);
