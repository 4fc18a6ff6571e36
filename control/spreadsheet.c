#include "control/spreadsheet.h"

#include "base/require.h"

#include <csv.h>
#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <math.h>
#include <stdio.h>

enum {
    READ_BYTES = 1 << 16,
    FILE_BYTES_MAX = 1 << 30,
    NUMBER_BYTES_MAX = 64,
    GROUP_DIGITS = 3,
};

static bool begins_with(const struct buffer *text, const char *mark)
{
    return slice_equal(slice_prefix(buffer_slice(text), strlen(mark)), slice_of_text(mark));
}

static bool read_file(const char *path, struct buffer *bytes, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return error_set(error, "%s", strerror(errno));
    }
    while (!feof(file) && !ferror(file) && bytes->size <= FILE_BYTES_MAX) {
        size_t size = fread(buffer_reserve(bytes, READ_BYTES), 1, READ_BYTES, file);
        bytes->size += size;
    }
    bool whole = !ferror(file) || error_set(error, "%s", strerror(errno));
    fclose(file);
    return whole && (bytes->size <= FILE_BYTES_MAX ||
                     error_set(error, "it is larger than 1 GiB; give a sample of it"));
}

static bool convert_from_utf16(struct buffer *text)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) {
        return false;
    }
    struct buffer converted = {0};
    size_t left = text->size;
    size_t room = 2 * text->size;
    char *from = (char *)text->data;
    char *to = (char *)buffer_reserve(&converted, room);
    bool whole = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    converted.size = 2 * text->size - room;
    buffer_free(text);
    *text = converted;
    return whole;
}

static void unify_line_ends(struct buffer *text)
{
    size_t kept = 0;
    for (size_t i = 0; i < text->size; i++) {
        bool is_return = text->data[i] == '\r';
        text->data[kept++] = is_return ? '\n' : text->data[i];
        i += is_return && i + 1 < text->size && text->data[i + 1] == '\n';
    }
    text->size = kept;
}

bool spreadsheet_read_text(const char *path, struct buffer *text, struct error *error)
{
    static const char utf8_mark[] = "\xef\xbb\xbf";
    if (!read_file(path, text, error)) {
        return false;
    }
    bool is_utf16 = begins_with(text, "\xff\xfe") || begins_with(text, "\xfe\xff");
    if ((is_utf16 && !convert_from_utf16(text)) || strlen(buffer_text(text)) != text->size) {
        return error_set(error, "it is not text; save it as CSV or as plain text, in UTF-8");
    }
    buffer_consume(text, begins_with(text, utf8_mark) ? strlen(utf8_mark) : 0);
    unify_line_ends(text);
    return true;
}

static void end_cell(void *cell, size_t size, void *context)
{
    struct grid *grid = context;
    ARRAY_PUSH(&grid->cell_starts, grid->bytes.size);
    buffer_append(&grid->bytes, slice_of(cell, size));
    buffer_append(&grid->bytes, slice_of("", 1));
}

static void end_row(int terminator, void *context)
{
    (void)terminator;
    struct grid *grid = context;
    ARRAY_PUSH(&grid->row_ends, grid->cell_starts.count);
}

/* libcsv trims tabs too, which would lose empty cells between them. */
static int is_padding(unsigned char byte)
{
    return byte == ' ';
}

bool grid_parse(struct grid *grid, struct slice text, char separator)
{
    struct csv_parser parser;
    REQUIRE(csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL) == 0);
    csv_set_delim(&parser, (unsigned char)separator);
    csv_set_space_func(&parser, is_padding);
    bool whole = csv_parse(&parser, text.data, text.size, end_cell, end_row, grid) == text.size &&
                 csv_fini(&parser, end_cell, end_row, grid) == 0;
    csv_free(&parser);
    return whole;
}

void grid_free(struct grid *grid)
{
    buffer_free(&grid->bytes);
    ARRAY_FREE(&grid->cell_starts);
    ARRAY_FREE(&grid->row_ends);
}

static size_t row_start(const struct grid *grid, size_t row)
{
    return row > 0 ? grid->row_ends.items[row - 1] : 0;
}

size_t grid_width(const struct grid *grid, size_t row)
{
    size_t width = grid->row_ends.items[row] - row_start(grid, row);
    while (width > 0 && grid_cell(grid, row, width - 1)[0] == '\0') {
        width--;
    }
    return width;
}

const char *grid_cell(const struct grid *grid, size_t row, size_t column)
{
    size_t start = row_start(grid, row);
    if (column >= grid->row_ends.items[row] - start) {
        return "";
    }
    return (const char *)grid->bytes.data + grid->cell_starts.items[start + column];
}

/* The size of the thousands separator at `at`, if one is there with a whole group after it. */
static size_t group_mark_size(const char *at, char decimal_mark)
{
    const char *const marks[] = {
        decimal_mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f", "\u2019"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        size_t size = strlen(marks[i]);
        if (strncmp(at, marks[i], size) == 0 && strspn(at + size, "0123456789") == GROUP_DIGITS) {
            return size;
        }
    }
    return 0;
}

bool spreadsheet_number(const char *cell, char decimal_mark, double *number)
{
    char plain[NUMBER_BYTES_MAX + 1];
    cell += strspn(cell, " ");
    if (strlen(cell) > NUMBER_BYTES_MAX || !(isdigit((uint8_t)*cell) || *cell == decimal_mark)) {
        return false;
    }
    size_t size = strspn(cell, "0123456789");
    memcpy(plain, cell, size);
    bool may_group = size <= GROUP_DIGITS && cell[0] != '0';
    cell += size;
    for (size_t mark = 0; may_group && (mark = group_mark_size(cell, decimal_mark)) > 0;) {
        memcpy(plain + size, cell + mark, GROUP_DIGITS);
        size += GROUP_DIGITS;
        cell += mark + GROUP_DIGITS;
    }
    for (; *cell != '\0'; cell++) {
        if (*cell != decimal_mark && strchr("0123456789eE+- ", *cell) == NULL) {
            return false;
        }
        plain[size++] = (char)(*cell == decimal_mark ? '.' : *cell);
    }
    plain[size] = '\0';
    char *end = NULL;
    *number = strtod(plain, &end);
    return end > plain && end[strspn(end, " ")] == '\0' && isfinite(*number);
}
