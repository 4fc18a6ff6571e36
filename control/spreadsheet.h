/* Files as spreadsheets and editors save them: their text, their cells and their numbers. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"

/* The file with no byte-order mark, UTF-16 turned into UTF-8, and every line end a line feed. */
bool spreadsheet_read_text(const char *path, struct buffer *text, struct error *error);

/* A zeroed grid is empty. Blank rows are kept, so a row's index plus one is its number. */
struct grid {
    struct buffer bytes;
    ARRAY(size_t) cell_starts; /* in `bytes` */
    ARRAY(size_t) row_ends;    /* in `cell_starts` */
};

/* False if a quote is misplaced or never closed. The grid then has the rows before that one. */
bool grid_parse(struct grid *grid, struct slice text, char separator);
void grid_free(struct grid *grid);

/* Not counting empty cells at the row's end. */
size_t grid_width(const struct grid *grid, size_t row);
/* Empty beyond the row's end. */
const char *grid_cell(const struct grid *grid, size_t row, size_t column);

/* Reads such as "1234.5", "1,234.5", "1 234,5" or "1.2E+03", given the decimal mark. No sign. */
bool spreadsheet_number(const char *cell, char decimal_mark, double *number);
