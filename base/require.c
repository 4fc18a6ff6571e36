#include "base/require.h"

#include <stdio.h>
#include <stdlib.h>

void require_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "internal error at %s:%d: expected %s\n", file, line, condition);
    abort();
}
