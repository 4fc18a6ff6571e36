/*
 * The shift-and automaton. The pattern is a row of atoms, each of which takes one byte, with stars
 * between them. State i is "the first i atoms have matched", and all states are kept as bits.
 */
#include "base/glob.h"

#include "base/array.h"

enum {
    WORD_BITS = 64,
    /* Row b, for each byte b, holds the states that b leads into. Two more rows follow. */
    ROW_STARRED = UINT8_MAX + 1,
    ROW_ACTIVE,
    ROW_COUNT,
};

struct glob {
    size_t atom_count;
    bool matches_empty;
    size_t row_words;
    uint64_t words[];
};

static uint64_t *row_of(struct glob *glob, unsigned row)
{
    return &glob->words[row * glob->row_words];
}

static void add_latest_state(struct glob *glob, unsigned row)
{
    row_of(glob, row)[glob->atom_count / WORD_BITS] |= (uint64_t)1 << glob->atom_count % WORD_BITS;
}

/* Redis orders a range as C's `char`, which puts the high bytes first on x86. So does this. */
static void list_range(bool *listed, char from, char to)
{
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
        char each = (char)byte;
        listed[byte] |= (each >= from && each <= to) || (each >= to && each <= from);
    }
}

/* `rest` follows the opening bracket. The end of the pattern closes a class too. */
static struct slice take_class(struct glob *glob, struct slice rest)
{
    bool negated = rest.size > 0 && rest.data[0] == '^';
    bool listed[UINT8_MAX + 1] = {0};
    rest = slice_after(rest, negated ? 1 : 0);
    while (rest.size > 0 && rest.data[0] != ']') {
        size_t size = 1;
        if (rest.size >= 2 && rest.data[0] == '\\') {
            listed[rest.data[size++]] = true;
        } else if (rest.size >= 3 && rest.data[1] == '-') {
            list_range(listed, (char)rest.data[0], (char)rest.data[2]);
            size = 3;
        } else {
            listed[rest.data[0]] = true;
        }
        rest = slice_after(rest, size);
    }
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
        if (listed[byte] != negated) {
            add_latest_state(glob, byte);
        }
    }
    return slice_after(rest, MIN(rest.size, 1));
}

static struct slice take_atom(struct glob *glob, struct slice rest)
{
    glob->atom_count++;
    if (rest.data[0] == '[') {
        return take_class(glob, slice_after(rest, 1));
    }
    if (rest.data[0] == '?') {
        take_class(glob, slice_of_text("^]"));
        return slice_after(rest, 1);
    }
    size_t literal = rest.size >= 2 && rest.data[0] == '\\' ? 1 : 0;
    add_latest_state(glob, rest.data[literal]);
    return slice_after(rest, literal + 1);
}

struct glob *glob_create(struct slice pattern)
{
    size_t row_words = pattern.size / WORD_BITS + 1;
    struct glob *glob = memory_zeroed(1, sizeof *glob + ROW_COUNT * row_words * sizeof(uint64_t));
    glob->row_words = row_words;
    /* In Redis one star matches the empty key, and two do not. */
    glob->matches_empty = pattern.size == 0 || slice_equal(pattern, slice_of_text("*"));
    while (pattern.size > 0) {
        if (pattern.data[0] == '*') {
            add_latest_state(glob, ROW_STARRED);
            pattern = slice_after(pattern, 1);
        } else {
            pattern = take_atom(glob, pattern);
        }
    }
    return glob;
}

bool glob_matches(struct glob *glob, struct slice key)
{
    if (key.size == 0 || key.size < glob->atom_count) {
        return key.size == 0 && glob->matches_empty;
    }
    size_t last_word = glob->atom_count / WORD_BITS;
    const uint64_t *starred = row_of(glob, ROW_STARRED);
    uint64_t *active = row_of(glob, ROW_ACTIVE);
    memset(active, 0, (last_word + 1) * sizeof *active);
    active[0] = 1;
    for (size_t i = 0; i < key.size; i++) {
        const uint64_t *entered = row_of(glob, key.data[i]);
        uint64_t carry = 0;
        uint64_t any = 0;
        for (size_t word = 0; word <= last_word; word++) {
            uint64_t before = active[word];
            active[word] = ((before << 1 | carry) & entered[word]) | (before & starred[word]);
            carry = before >> (WORD_BITS - 1);
            any |= active[word];
        }
        if (any == 0) {
            return false;
        }
    }
    return (active[last_word] >> glob->atom_count % WORD_BITS & 1) != 0;
}
