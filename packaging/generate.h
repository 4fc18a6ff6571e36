/* The parts of the man page and of the bash completion that come from the command tables. */
#pragma once

#include "base/buffer.h"

/* In roff: the sections on commands, options and benchmarks. */
void generate_man_page(struct buffer *out);

/* In bash: the tables that completion.bash reads. */
void generate_completion(struct buffer *out);
