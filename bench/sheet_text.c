/* A sheet for a terminal: one aligned table for each section. */
#include "base/duration.h"
#include "bench/label.h"
#include "bench/sheet.h"

#include <math.h>

enum {
    DIGITS = 3,
    COLUMN_GAP = 2,
};

static void append_bytes(struct buffer *out, double bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    if (bytes < 1024) {
        buffer_printf(out, "%.0f B", bytes);
        return;
    }
    size_t unit = 0;
    for (bytes /= 1024; bytes >= 1024 && unit + 1 < COUNT_OF(units); unit++) {
        bytes /= 1024;
    }
    buffer_printf(out, "%s %s", label_number(bytes, DIGITS).text, units[unit]);
}

static void append_value(struct buffer *out, enum sheet_style style, double value)
{
    switch (style) {
    case SHEET_WHOLE:
        buffer_printf(out, "%.0f", value);
        break;
    case SHEET_RATIO:
        buffer_printf(out, "%.3f", value);
        break;
    case SHEET_SHARE:
        buffer_printf(out, "%s%%", label_number(value * 100, DIGITS).text);
        break;
    case SHEET_BYTES:
        append_bytes(out, value);
        break;
    case SHEET_NANOSECONDS:
        buffer_append_text(out, duration_format(llround(value)).text);
        break;
    default:
        buffer_append_text(out, label_number(value, DIGITS).text);
    }
}

static void append_range(struct buffer *out, enum sheet_style style, const struct tally *tally)
{
    struct buffer min = {0};
    struct buffer max = {0};
    append_value(&min, style, tally->min);
    append_value(&max, style, tally->max);
    if (!slice_equal(buffer_slice(&min), buffer_slice(&max))) {
        buffer_printf(out, " (%s-%s)", buffer_text(&min), buffer_text(&max));
    }
    buffer_free(&min);
    buffer_free(&max);
}

static size_t widest(struct buffer *texts, size_t count)
{
    size_t width = 0;
    for (size_t i = 0; i < count; i++) {
        width = MAX(width, label_width(buffer_text(&texts[i])));
    }
    return width;
}

/* Appends `texts` to `lines`, padded to one width, and frees them. */
static void append_aligned(struct buffer *lines, struct buffer *texts, size_t count, bool to_left)
{
    size_t width = widest(texts, count);
    for (size_t i = 0; i < count; i++) {
        int padding = (int)(width - label_width(buffer_text(&texts[i])));
        buffer_printf(&lines[i], "%*s%s%*s", to_left ? 0 : padding, "", buffer_text(&texts[i]),
                      to_left ? padding : 0, "");
        buffer_free(&texts[i]);
    }
    free(texts);
}

/* `lines` are the heading's, then one for each row. Means line up, and their ranges follow. */
static void append_column(struct buffer *lines, const struct sheet *sheet, size_t index)
{
    const struct sheet_column *column = &sheet->columns[index];
    size_t count = sheet->rows.count;
    struct buffer *values = memory_zeroed(count, sizeof *values);
    struct buffer *ranges = memory_zeroed(count, sizeof *ranges);
    for (size_t row = 0; row < count; row++) {
        const struct sheet_cell *cell = &sheet->rows.items[row][index];
        if (isfinite(tally_mean(&cell->tally))) {
            append_value(&values[row], column->style, tally_mean(&cell->tally));
        } else {
            label_append(&values[row], cell->text != NULL ? cell->text : "-");
        }
        if (column->ranged) {
            append_range(&ranges[row], column->style, &cell->tally);
        }
    }
    bool is_text = column->style == SHEET_TEXT;
    bool to_left = is_text || widest(ranges, count) > 0;
    struct buffer *texts = memory_zeroed(count + 1, sizeof *texts);
    label_append(&texts[0], column->heading);
    append_aligned(texts + 1, values, count, is_text);
    append_aligned(texts + 1, ranges, count, true);
    append_aligned(lines, texts, count + 1, to_left);
    for (size_t i = 0; i <= count; i++) {
        buffer_printf(&lines[i], "%*s", COLUMN_GAP, "");
    }
}

static bool is_blank(const struct sheet_cell *row, size_t first, size_t end)
{
    while (first < end && row[first].text == NULL && row[first].tally.count == 0) {
        first++;
    }
    return first == end;
}

static bool is_shown(const struct sheet *sheet, size_t index)
{
    for (size_t row = 1; row < sheet->rows.count; row++) {
        const struct sheet_cell *above = &sheet->rows.items[row - 1][index];
        const struct sheet_cell *cell = &sheet->rows.items[row][index];
        bool has_texts = cell->text != NULL && above->text != NULL;
        if (cell->tally.sum != above->tally.sum ||
            (has_texts ? strcmp(cell->text, above->text) != 0 : cell->text != above->text)) {
            return true;
        }
    }
    return !sheet->columns[index].only_if_varied;
}

/* A row with nothing to show in this table is left out. */
static void append_table(struct buffer *out, const struct sheet *sheet, size_t leading,
                         size_t first, size_t end)
{
    struct buffer *lines = memory_zeroed(sheet->rows.count + 1, sizeof *lines);
    for (size_t i = 0; i < end; i++) {
        if ((i < leading || i >= first) && is_shown(sheet, i)) {
            append_column(lines, sheet, i);
        }
    }
    for (size_t i = 0; i <= sheet->rows.count; i++) {
        while (lines[i].size > 0 && lines[i].data[lines[i].size - 1] == ' ') {
            lines[i].size--;
        }
        if (i == 0 || !is_blank(sheet->rows.items[i - 1], first, end)) {
            buffer_printf(out, "%s\n", buffer_text(&lines[i]));
        }
        buffer_free(&lines[i]);
    }
    free(lines);
}

static size_t next_section(const struct sheet *sheet, size_t from)
{
    while (from < sheet->column_count && sheet->columns[from].section == NULL) {
        from++;
    }
    return from;
}

void sheet_write_text(struct buffer *out, const struct sheet *sheet)
{
    size_t leading = next_section(sheet, 0);
    if (leading == sheet->column_count) {
        append_table(out, sheet, 0, 0, leading);
    }
    for (size_t first = leading; first < sheet->column_count;) {
        size_t end = next_section(sheet, first + 1);
        buffer_printf(out, "%s%s\n", first > leading ? "\n" : "", sheet->columns[first].section);
        append_table(out, sheet, leading, first, end);
        first = end;
    }
}
