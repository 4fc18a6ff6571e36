/* Where a square table lies among the cells of a CSV file, and which of them are headings. */
#pragma once

#include "control/spreadsheet.h"

struct square {
    struct grid grid;
    char separator;
    ARRAY(size_t) rows; /* of the grid: the row of headings if there is one, and then the data */
    size_t margin;      /* the empty columns on its left */
    bool has_header;
    bool has_labels;
    size_t size;
};

/* Free the square either way. */
bool square_find(struct square *square, struct slice text, struct error *error);
void square_free(struct square *square);

/* These count from the first row and column of data. A heading that is not there is "". */
const char *square_cell(const struct square *square, size_t row, size_t column);
const char *square_row_heading(const struct square *square, size_t row);
const char *square_column_heading(const struct square *square, size_t column);
const char *square_corner(const struct square *square);
/* As the file's row is numbered in a spreadsheet. */
size_t square_row_number(const struct square *square, size_t row);

/* Empty, or a dash or the like. */
bool cell_is_blank(const char *cell);
/* A number, in `unit_ns` unless a unit follows it. */
bool cell_to_time(const char *cell, char decimal_mark, int64_t unit_ns, double *time_ns);
/* The unit that a word such as "ms" or "seconds" names, or 0. */
int64_t word_to_unit_ns(struct slice word);
