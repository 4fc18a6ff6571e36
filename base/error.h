/* A failure explained for the user: the cause and, where there is one, the remedy. */
#pragma once

#include <stdbool.h>

struct error {
    char text[1024];
};

/* Returns false, so that a function can end with `return error_set(...)`. */
__attribute__((format(printf, 2, 3))) bool error_set(struct error *error, const char *format, ...);
