#include "base/table.h"

#include "base/memory.h"

#include <xxhash.h>

enum {
    BUCKET_COUNT_MIN = 8
};

static struct table_entry **bucket_of(const struct table *table, uint64_t hash)
{
    return &table->buckets[hash & (table->bucket_count - 1)];
}

static void chain(struct table *table, struct table_entry *entry)
{
    struct table_entry **bucket = bucket_of(table, entry->hash);
    entry->chain = *bucket;
    *bucket = entry;
}

static void grow(struct table *table)
{
    free(table->buckets);
    table->bucket_count = table->bucket_count > 0 ? table->bucket_count * 2 : BUCKET_COUNT_MIN;
    table->buckets = memory_zeroed(table->bucket_count, sizeof(struct table_entry *));
    for (struct table_entry *entry = table->oldest; entry != NULL; entry = entry->newer) {
        chain(table, entry);
    }
}

struct table_entry *table_find(const struct table *table, struct slice key)
{
    if (table->count == 0) {
        return NULL;
    }
    uint64_t hash = XXH3_64bits(key.data, key.size);
    struct table_entry *entry = *bucket_of(table, hash);
    while (entry != NULL && (entry->hash != hash || !slice_equal(entry->key, key))) {
        entry = entry->chain;
    }
    return entry;
}

void table_add(struct table *table, struct table_entry *entry, struct slice key)
{
    if (table->count == table->bucket_count) {
        grow(table);
    }
    *entry = (struct table_entry){
        .key = key,
        .hash = XXH3_64bits(key.data, key.size),
        .older = table->newest,
    };
    chain(table, entry);
    *(table->newest != NULL ? &table->newest->newer : &table->oldest) = entry;
    table->newest = entry;
    table->count++;
}

void table_remove(struct table *table, struct table_entry *entry)
{
    struct table_entry **link = bucket_of(table, entry->hash);
    while (*link != entry) {
        link = &(*link)->chain;
    }
    *link = entry->chain;
    *(entry->older != NULL ? &entry->older->newer : &table->oldest) = entry->newer;
    *(entry->newer != NULL ? &entry->newer->older : &table->newest) = entry->older;
    table->count--;
}

void table_free(struct table *table)
{
    free(table->buckets);
    *table = (struct table){0};
}
