/*
 * Keys and values as they lie in memory. Many keys differ only in a number at their end, as
 * "user:1042" does. Those share their stem, "user:0000", and each cell holds just its number.
 */
#pragma once

#include "base/slab.h"
#include "base/table.h"
#include "node/store/store.h"

enum {
    CELL_STEM_BYTES_MAX = 64
};

struct cell;

/* Room to spell out a numbered key. */
struct cell_key {
    uint8_t bytes[CELL_STEM_BYTES_MAX];
};

/* A zeroed one has no cells. */
struct cells {
    struct slabs slabs;
    struct table stems;
    ARRAY(struct stem *) stems_by_id; /* with nulls for the free ids */
    struct cell_key last_unknown;     /* a stem is kept only once it has come twice running */
};

/* Takes `old`, which is null or has the same key, and reuses it if the value's size is the same.
 * `entry` may point into it. */
struct cell *cell_replace(struct cells *cells, struct cell *old, const struct store_entry *entry);
void cell_destroy(struct cells *cells, struct cell *cell);
/* Every cell must have been destroyed. */
void cells_free(struct cells *cells);

/* It points into the cell, or into `room`. */
struct slice cell_key(const struct cells *cells, const struct cell *cell, struct cell_key *room);
bool cell_has_key(const struct cells *cells, const struct cell *cell, struct slice key);
struct slice cell_value(const struct cell *cell);
/* `key` is its own. */
struct store_entry cell_entry(const struct cell *cell, struct store_key key);

/* Which of the log's two files holds it. */
bool cell_file(const struct cell *cell);
void cell_set_file(struct cell *cell, bool file);
