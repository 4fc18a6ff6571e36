#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

bool error_set(struct error *error, const char *format, ...)
{
    /* Through a copy, because an argument may be the error's own text. */
    struct error formatted;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(formatted.text, sizeof formatted.text, format, arguments);
    va_end(arguments);
    *error = formatted;
    return false;
}
