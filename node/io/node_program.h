/* Ringside's node as a program. Its options are a node_options, and its report a node_report. */
#pragma once

#include "node/io/program.h"

extern const struct program node_program;
