/*
 * A hash table whose entries live inside their owners, keyed by bytes that the owner keeps alive.
 * It iterates in order of insertion, so nothing depends on an address. A zeroed table is empty.
 */
#pragma once

#include "base/slice.h"

struct table_entry {
    struct slice key;
    uint64_t hash;
    struct table_entry *chain;
    struct table_entry *older;
    struct table_entry *newer;
};

/* Iterate from `oldest` along `newer`. */
struct table {
    struct table_entry **buckets;
    size_t bucket_count;
    size_t count;
    struct table_entry *oldest;
    struct table_entry *newest;
};

/* The entry added last under `key`, or null. */
struct table_entry *table_find(const struct table *table, struct slice key);
void table_add(struct table *table, struct table_entry *entry, struct slice key);
void table_remove(struct table *table, struct table_entry *entry);

/* Frees the table's own memory, not its entries. */
void table_free(struct table *table);
