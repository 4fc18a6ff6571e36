/* Draws `top` with ncurses, at any size. Only printable ASCII reaches the terminal. */
#pragma once

#include <jansson.h>

struct screen {
    size_t selected;  /* a row of the status's nodes */
    size_t first_row; /* these two are set by drawing */
    size_t row_count;
};

/* After ncurses has started. */
void screen_prepare(void);

/* `look` is a monitor's, and `outcome` that of the last command, or null. */
void screen_draw(struct screen *screen, const json_t *look, const json_t *outcome);
