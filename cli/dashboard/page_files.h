/* The files of page/, which the build puts into the program. */
#pragma once

#include <stddef.h>

struct page_file {
    const char *path; /* "/ring.js"; null in the last entry */
    const char *bytes;
    size_t size;
};

extern const struct page_file page_files[];
