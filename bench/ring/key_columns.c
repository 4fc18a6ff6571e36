#include "bench/ring/key_columns.h"

#include <ctype.h>
#include <fnmatch.h>

enum {
    SAMPLE_BYTES = 1 << 18,
    HEADER_ROWS_MAX = 30, /* titles and notes may stand above it */
    HEADING_BYTES_MAX = 80,
    PATTERNS_MAX = 12,
};

/* Matched against a heading's words, each with a space on either side. The earlier is the better.
 */
static const char *const patterns[DEMAND_COUNT][PATTERNS_MAX] = {
    [DEMAND_KEYS] = {" key ", " keys ", " key name ", " keyname ", "* key ", " name ", " id "},
    [DEMAND_BYTES] = {" bytes ", " size ", "* bytes *", "* size *", "* length *", "* memory *"},
    [DEMAND_REQUESTS] = {" rate ", " requests ", "* request rate *", "* request* *", "* rate *",
                         "* [rq]ps *", "* req *", "* reqs *", "* ops *", "* hits *"},
};

/* As " request rate s " for "requestRate (/s)". */
static void split_words(const char *heading, struct buffer *words)
{
    buffer_append_text(words, " ");
    for (const uint8_t *at = (const uint8_t *)heading; *at != '\0'; at++) {
        bool ends_word = !isalnum(at[1]) || (islower(at[0]) && isupper(at[1]));
        if (isalnum(*at)) {
            buffer_printf(words, "%c%s", tolower(*at), ends_word ? " " : "");
        }
    }
}

/* PATTERNS_MAX if the heading does not name this at all. */
static size_t rank_of(const char *heading, enum demand demand)
{
    struct buffer words = {0};
    bool is_key = fnmatch("*:[! ]*", heading, 0) == 0; /* as "api:key" */
    size_t rank = is_key || strlen(heading) > HEADING_BYTES_MAX ? PATTERNS_MAX : 0;
    split_words(heading, &words);
    while (rank < PATTERNS_MAX && (patterns[demand][rank] == NULL ||
                                   fnmatch(patterns[demand][rank], buffer_text(&words), 0) != 0)) {
        rank++;
    }
    buffer_free(&words);
    return rank;
}

static bool is_number(const char *cell)
{
    double number = 0;
    return spreadsheet_number(cell, '.', &number) || spreadsheet_number(cell, ',', &number);
}

static void find_heading(const struct grid *grid, size_t row, enum demand demand,
                         struct key_columns *columns)
{
    size_t best = PATTERNS_MAX;
    size_t rival = KEY_COLUMN_NONE;
    columns->places[demand] = KEY_COLUMN_NONE;
    for (size_t column = 0; column < columns->width; column++) {
        bool is_taken = false;
        for (enum demand earlier = 0; earlier < demand; earlier++) {
            is_taken |= columns->places[earlier] == column;
        }
        size_t rank = is_taken ? PATTERNS_MAX : rank_of(grid_cell(grid, row, column), demand);
        if (rank < best) {
            best = rank;
            rival = KEY_COLUMN_NONE;
            columns->places[demand] = column;
        } else if (rank == best && rank < PATTERNS_MAX) {
            rival = column;
        }
    }
    columns->rival = MIN(columns->rival, rival);
}

static struct key_columns read_as_header(const struct grid *grid, size_t row)
{
    struct key_columns columns = {
        .first_row = row + 1, .width = grid_width(grid, row), .rival = KEY_COLUMN_NONE};
    for (enum demand demand = 0; demand < DEMAND_COUNT; demand++) {
        find_heading(grid, row, demand, &columns);
    }
    if (columns.places[DEMAND_KEYS] == KEY_COLUMN_NONE) {
        return columns;
    }
    bool has_more = columns.places[DEMAND_BYTES] != KEY_COLUMN_NONE ||
                    columns.places[DEMAND_REQUESTS] != KEY_COLUMN_NONE;
    columns.evidence = has_more ? KEY_EVIDENCE_HEADER : KEY_EVIDENCE_KEY_HEADING;
    return columns;
}

static struct key_columns read_by_position(const struct grid *grid)
{
    struct key_columns columns = {.rival = KEY_COLUMN_NONE};
    bool all_numbers = true;
    for (size_t row = 0; row < grid->row_ends.count; row++) {
        size_t width = grid_width(grid, row);
        columns.width = MAX(columns.width, MIN(width, DEMAND_COUNT));
        all_numbers &= width != 1 && width <= DEMAND_COUNT;
        for (size_t column = 1; column < width; column++) {
            all_numbers &= is_number(grid_cell(grid, row, column));
        }
    }
    for (enum demand demand = 0; demand < DEMAND_COUNT; demand++) {
        columns.places[demand] =
            demand == DEMAND_KEYS || demand < columns.width ? demand : KEY_COLUMN_NONE;
    }
    columns.evidence = all_numbers && columns.width > 1 ? KEY_EVIDENCE_NUMBERS : KEY_EVIDENCE_NONE;
    return columns;
}

static bool is_better(const struct key_columns *a, const struct key_columns *b)
{
    return a->evidence != b->evidence ? a->evidence > b->evidence : a->width > b->width;
}

static struct key_columns find_with(struct slice sample, char separator)
{
    struct grid grid = {0};
    grid_parse(&grid, sample, separator);
    struct key_columns best = read_by_position(&grid);
    bool is_top = true;
    for (size_t row = 0; row < MIN(grid.row_ends.count, HEADER_ROWS_MAX); row++) {
        struct key_columns header = read_as_header(&grid, row);
        /* Further down, a lone "name" or "id" is more likely a key than a heading. */
        bool is_credible = header.evidence == KEY_EVIDENCE_HEADER || header.width > 1 || is_top;
        if (header.evidence != KEY_EVIDENCE_NONE && is_credible && is_better(&header, &best)) {
            best = header;
        }
        is_top &= header.width == 0;
    }
    grid_free(&grid);
    best.separator = separator;
    return best;
}

struct key_columns key_columns_find(struct slice text)
{
    struct slice sample = slice_prefix(text, SAMPLE_BYTES);
    while (sample.size < text.size && sample.size > 0 && sample.data[sample.size - 1] != '\n') {
        sample.size--;
    }
    struct key_columns best = find_with(sample, ',');
    for (const char *separator = ";\t|"; *separator != '\0'; separator++) {
        struct key_columns columns = find_with(sample, *separator);
        /* "a;12,5" is a word and numbers either way, and its comma is then a decimal one. */
        bool ties = columns.evidence == KEY_EVIDENCE_NUMBERS && best.evidence == columns.evidence &&
                    best.separator == ',' && columns.width == best.width;
        if (ties || is_better(&columns, &best)) {
            best = columns;
        }
    }
    return best;
}
