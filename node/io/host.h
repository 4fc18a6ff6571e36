/* The real env: one process, one loop, and one program that it runs in turns. */
#pragma once

#include "node/io/program.h"
#include "node/io/setup.h"

/* Runs until the program exits, and ends the process. SIGTERM must be blocked. */
__attribute__((noreturn)) void host_run(const struct node_setup *setup,
                                        const struct program *program, const void *options);
