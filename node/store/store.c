#include "node/store/store.h"

#include "base/log/log.h"
#include "node/store/index.h"

enum {
    SLACK_BYTES_DEFAULT = 4 << 20
};

_Static_assert((int)STORE_SPACE_COUNT <= (int)LOG_ALL_COPIED, "the log has no more spaces");

struct store {
    struct env *env;
    struct store_options options;
    struct log *log;
    struct log_findings findings;
    bool is_failing;
    struct index *indexes; /* by space */
    uint64_t live_bytes;   /* what its contents take in the log */
    /* Where a compaction goes on copying. */
    enum store_space copy_space;
    uint64_t copy_position;
    uint64_t copy_budget_bytes; /* what is left of this step */
    bool copy_file;             /* the one that holds the entry in hand */
};

/* Changes memory alone. An empty value removes the key. */
static void apply(void *context, const struct log_entry *logged, bool file)
{
    struct store *store = context;
    struct store_entry entry = {{logged->position, logged->key}, logged->value, logged->digest};
    size_t replaced_size = index_replace(&store->indexes[logged->space], &entry, file);
    uint64_t freed_bytes = replaced_size > 0 ? log_entry_bytes(logged->key.size, replaced_size) : 0;
    REQUIRE(freed_bytes <= store->live_bytes);
    store->live_bytes -= freed_bytes;
    store->live_bytes +=
        entry.value.size > 0 ? log_entry_bytes(logged->key.size, entry.value.size) : 0;
}

struct key_search {
    uint32_t key_check;
    struct slice key;
};

static bool differs(void *context, const struct store_entry *entry)
{
    struct key_search *search = context;
    search->key = entry->key.bytes;
    return log_entry_key_check(search->key) != search->key_check;
}

static void forget(void *context, const struct log_entry_header *header)
{
    struct key_search search = {.key_check = header->key_check};
    struct log_entry removal = {.space = header->space, .position = header->position};
    struct store_range place = {header->position, header->position};
    if (!store_walk(context, header->space, place, 0, differs, &search)) {
        removal.key = search.key;
        apply(context, &removal, false);
    }
}

static uint64_t live_bytes(void *context)
{
    const struct store *store = context;
    return store->live_bytes;
}

static bool copy_entry(void *context, const struct store_entry *entry)
{
    struct store *store = context;
    bool may_stop = entry->key.position != store->copy_position;
    store->copy_position = entry->key.position;
    if (may_stop && store->copy_budget_bytes == 0) {
        return false;
    }
    uint64_t cost_bytes = LOG_ENTRY_HEADER_BYTES;
    if (store->copy_file != log_active_file(store->log)) {
        store->copy_file = !store->copy_file;
        log_copy(store->log, &(struct log_entry){store->copy_space, entry->key.position,
                                                 entry->key.bytes, entry->value, entry->digest});
        if (store->copy_space == STORE_HINTS) {
            env_reach(store->env, RARE_HINTS_COMPACTED);
        }
        cost_bytes = log_entry_bytes(entry->key.bytes.size, entry->value.size);
    }
    store->copy_budget_bytes -= MIN(cost_bytes, store->copy_budget_bytes);
    return true;
}

static bool copy(void *context, bool is_first_step, uint64_t budget_bytes)
{
    struct store *store = context;
    store->copy_budget_bytes = budget_bytes;
    if (is_first_step) {
        store->copy_space = STORE_KEYS;
        store->copy_position = 0;
    }
    for (; store->copy_space < STORE_SPACE_COUNT; store->copy_space++) {
        struct index_walk rest = {
            {store->copy_position, UINT64_MAX}, 0, copy_entry, store, &store->copy_file};
        if (!index_walk(&store->indexes[store->copy_space], &rest)) {
            return false;
        }
        store->copy_position = 0; /* of the next space */
    }
    env_reach(store->env, RARE_COMPACTION);
    return true;
}

static void on_progress(void *context)
{
    struct store *store = context;
    if (store->is_failing && log_failure(store->log) == 0) {
        env_reach(store->env, RARE_LOG_WRITABLE_AGAIN);
    }
    store->is_failing = log_failure(store->log) != 0;
    if (store->options.progressed != NULL) {
        store->options.progressed(store->options.context);
    }
}

static const struct log_owner log_owner = {
    .file_names = {"log-a", "log-b"},
    .end_name = "log-end",
    .outage = "takes no writes",
    .favors_throughput = true,
    .replay = apply,
    .forget = forget,
    .live_bytes = live_bytes,
    .copy = copy,
    .progressed = on_progress,
};

static bool take_first(void *context, const struct store_entry *entry)
{
    *(struct store_entry *)context = *entry;
    return false;
}

struct store *store_open(struct env *env, const struct store_options *options, struct error *error)
{
    struct store *store = memory_allocate(sizeof *store);
    *store = (struct store){.env = env,
                            .options = *options,
                            .indexes = memory_zeroed(STORE_SPACE_COUNT, sizeof *store->indexes)};
    struct log_options log_options = {
        .owner = &log_owner,
        .context = store,
        .sync = options->sync,
        .is_disposable = options->is_disposable,
        .slack_bytes = options->slack_bytes > 0 ? options->slack_bytes : SLACK_BYTES_DEFAULT,
    };
    store->log = log_open(env, &log_options, &store->findings, error);
    if (store->log == NULL) {
        store_close(store);
        return NULL;
    }
    log_start(store->log);
    struct store_entry note;
    while (store->findings.may_have_lost_data &&
           !store_walk(store, STORE_NOTES, STORE_EVERYTHING, 0, take_first, &note)) {
        if (options->dropping_note != NULL) {
            options->dropping_note(options->context, note.value);
            struct log_entry removal = {STORE_NOTES, note.key.position, note.key.bytes,
                                        .value = slice_of_text("")};
            apply(store, &removal, false);
        } else {
            store_remove(store, STORE_NOTES, note.key);
        }
    }
    if (store->findings.had_damaged_entry) {
        env_reach(env, RARE_DAMAGED_ENTRY);
    }
    if (store->findings.had_torn_tail) {
        env_reach(env, RARE_TORN_TAIL);
    }
    if (store->findings.was_compacting) {
        env_reach(env, RARE_RESTART_IN_COMPACTION);
    }
    return store;
}

void store_close(struct store *store)
{
    if (store->log != NULL) {
        log_close(store->log);
    }
    for (size_t space = 0; space < STORE_SPACE_COUNT; space++) {
        index_free(&store->indexes[space]);
    }
    free(store->indexes);
    free(store);
}

void store_verify(const struct store *store)
{
    log_verify(store->log);
    uint64_t entries = 0;
    for (size_t space = 0; space < STORE_SPACE_COUNT; space++) {
        entries += index_verify(&store->indexes[space]);
    }
    REQUIRE(store->live_bytes >= entries * log_entry_bytes(0, 1));
    REQUIRE_IF(entries == 0, store->live_bytes == 0);
    /* Nothing is in memory alone. */
    REQUIRE(store->live_bytes <= log_file_bytes(store->log) + log_unwritten_bytes(store->log));
}

bool store_may_have_lost_data(const struct store *store)
{
    return store->findings.may_have_lost_data;
}

bool store_may_have_rolled_back(const struct store *store)
{
    return store->findings.may_have_rolled_back;
}

bool store_get(const struct store *store, enum store_space space, struct store_key key,
               struct store_entry *entry)
{
    return index_find(&store->indexes[space], key, entry);
}

void store_prefetch(const struct store *store, const uint64_t *positions, size_t count)
{
    index_prefetch(&store->indexes[STORE_KEYS], positions, count);
}

static void change(struct store *store, enum store_space space, struct store_key key,
                   struct slice value)
{
    struct log_entry entry = {space, key.position, key.bytes, value,
                              log_entry_digest(key.bytes, value)};
    /* First, since applying the change may free what `key` and `value` point to. */
    log_append(store->log, &entry);
    apply(store, &entry, log_active_file(store->log));
}

void store_put(struct store *store, enum store_space space, struct store_key key,
               struct slice value)
{
    REQUIRE(value.size > 0);
    change(store, space, key, value);
}

void store_remove(struct store *store, enum store_space space, struct store_key key)
{
    if (store_get(store, space, key, &(struct store_entry){0})) {
        change(store, space, key, slice_of_text(""));
    }
}

void store_add_barrier(struct store *store)
{
    log_add_barrier(store->log);
}

bool store_find_gap(const struct store *store, enum store_space space, uint64_t position,
                    uint64_t *last)
{
    return index_find_gap(&store->indexes[space], position, last);
}

void store_fill_gap(struct store *store, enum store_space space, struct store_entry *entries,
                    size_t count)
{
    for (struct store_entry *entry = entries; entry < entries + count; entry++) {
        REQUIRE(entry->value.size > 0);
        entry->digest = log_entry_digest(entry->key.bytes, entry->value);
        log_append(store->log, &(struct log_entry){space, entry->key.position, entry->key.bytes,
                                                   entry->value, entry->digest});
        store->live_bytes += log_entry_bytes(entry->key.bytes.size, entry->value.size);
    }
    index_fill_gap(&store->indexes[space], entries, count, log_active_file(store->log));
}

uint64_t store_latest(const struct store *store)
{
    return log_latest(store->log);
}

uint64_t store_durable(const struct store *store)
{
    return log_durable(store->log);
}

size_t store_unwritten_bytes(const struct store *store)
{
    return log_unwritten_bytes(store->log);
}

int64_t store_failed_ns(const struct store *store)
{
    return log_failed_ns(store->log);
}

int store_failure(const struct store *store)
{
    return log_failure(store->log);
}

bool store_walk(const struct store *store, enum store_space space, struct store_range range,
                uint8_t marks, bool (*visit)(void *context, const struct store_entry *entry),
                void *context)
{
    return index_walk(&store->indexes[space],
                      &(struct index_walk){range, marks, visit, context, NULL});
}

struct store_summary store_summarize(const struct store *store, enum store_space space,
                                     struct store_range range)
{
    return index_summarize(&store->indexes[space], range);
}

bool store_is_compacting(const struct store *store)
{
    return log_is_compacting(store->log);
}

uint64_t store_log_bytes(const struct store *store)
{
    return log_file_bytes(store->log);
}
