/* Finds where a CSV file keeps its keys, sizes and rates: by its header, or else by position. */
#pragma once

#include "bench/ring/keys.h"
#include "control/spreadsheet.h"

#define KEY_COLUMN_NONE SIZE_MAX

/* How sure it is that the text is CSV, from least to most. */
enum key_evidence {
    KEY_EVIDENCE_NONE,
    KEY_EVIDENCE_KEY_HEADING, /* a row names the keys' column alone */
    KEY_EVIDENCE_NUMBERS,     /* every row is a word and then numbers */
    KEY_EVIDENCE_HEADER,      /* a row names the keys' column and another that is known */
};

struct key_columns {
    enum key_evidence evidence;
    char separator;
    size_t first_row; /* the one after the header; 0 if there is none */
    size_t width;
    size_t places[DEMAND_COUNT]; /* that of DEMAND_KEYS is the keys' own */
    /* A second column that is as good as the one chosen for something, or KEY_COLUMN_NONE. */
    size_t rival;
};

struct key_columns key_columns_find(struct slice text);
