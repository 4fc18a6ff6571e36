/*
 * One node's durable map: a log (base/log/log.h), with every entry also held in memory in
 * order of ring position.
 *
 * A change is visible at once and durable later: changes are numbered, written together at the end
 * of the turn and synced in groups. Nothing may be acknowledged until `store_durable` has reached
 * it.
 */
#pragma once

#include "base/env.h"
#include "base/error.h"

enum store_space {
    STORE_KEYS,  /* what this node holds as a replica */
    STORE_HINTS, /* what it holds for others */
    STORE_NOTES, /* a few small facts about the store itself */
    STORE_SPACE_COUNT,
};

/* Values are opaque and never empty, but the low bits of the first byte are marks that the index
 * counts and searches by. */
enum {
    STORE_MARK_COUNT = 3
};

struct store_key {
    uint64_t position; /* a function of `bytes`; two keys may share one */
    struct slice bytes;
};

/* Its slices are valid until the store next changes. But a walk's key lasts only until another
 * entry of its space is visited, and `store_get` gives back the caller's own. */
struct store_entry {
    struct store_key key;
    struct slice value;
    uint64_t digest; /* of key and value, the same on every node */
};

struct store_range {
    uint64_t first;
    uint64_t last; /* included */
};

#define STORE_EVERYTHING ((struct store_range){0, UINT64_MAX})

/* Equal contents give equal summaries, in whatever order they were written. */
struct store_summary {
    uint64_t digest; /* the sum of the entries' digests */
    uint64_t entries;
    uint64_t marked[STORE_MARK_COUNT];
};

struct store_options {
    bool sync;          /* without it a change is durable once written */
    bool is_disposable; /* it will not outlive a power cut, so not even a compaction syncs */
    /* Called when `store_durable` has risen or `store_failure` has changed, never from inside a
     * store call. */
    void (*progressed)(void *context);
    /* Optional: sees each note that `store_open` drops since data may have been lost. The owner
     * must then put the note anew in that turn, so that no crash finds it gone. */
    void (*dropping_note)(void *context, struct slice value);
    void *context;
    /* The log is compacted when it exceeds twice the live data by this much. 0 means 4 MiB. */
    uint64_t slack_bytes;
};

struct store;

struct store *store_open(struct env *env, const struct store_options *options, struct error *error);
/* Writes nothing: what is not durable may be lost. */
void store_close(struct store *store);
void store_verify(const struct store *store);

/* True if the store opened with no log, or a damaged or shortened one, so that it may lack what it
 * once held. It then has no notes from before, so a note can vouch for everything written ahead of
 * it. */
bool store_may_have_lost_data(const struct store *store);
/* True if it cannot tell which keys the loss touched, as when a file is cut short or whole sectors
 * are blank, so that any may be back as it was long ago. Until what is changed in this turn is
 * durable, the next start says so too. */
bool store_may_have_rolled_back(const struct store *store);

/* It leaves the digest 0. */
bool store_get(const struct store *store, enum store_space space, struct store_key key,
               struct store_entry *entry);
/* It changes nothing, and makes getting several keys of STORE_KEYS quicker than one by one. */
void store_prefetch(const struct store *store, const uint64_t *positions, size_t count);
/* Both copy their arguments, which may point into the store. They always change memory, so check
 * `store_failure` first. Removing an absent key is no change. */
void store_put(struct store *store, enum store_space space, struct store_key key,
               struct slice value);
void store_remove(struct store *store, enum store_space space, struct store_key key);
/* For a change that later ones depend on: see `log_add_barrier`. */
void store_add_barrier(struct store *store);

enum {
    STORE_GAP_ENTRIES_MAX = 64
};

/* For loading in bulk. False if a key has this position. Otherwise none has any up to `last`. */
bool store_find_gap(const struct store *store, enum store_space space, uint64_t position,
                    uint64_t *last);
/* Puts entries whose positions rise within one such gap, and sets their digests. */
void store_fill_gap(struct store *store, enum store_space space, struct store_entry *entries,
                    size_t count);

/* The number of the latest change, and of the latest durable one. What was recovered counts as a
 * change, since it may have been written and never synced. */
uint64_t store_latest(const struct store *store);
uint64_t store_durable(const struct store *store);

/* The size of the changes that wait for the sync in progress to end. */
size_t store_unwritten_bytes(const struct store *store);

/* 0, or the errno value that keeps the log from being written. The store keeps trying. */
int store_failure(const struct store *store);

/* When it last tried in vain, or NEVER if there is no failure. */
int64_t store_failed_ns(const struct store *store);

/* Visits entries in order of position, then key, until `visit` returns false. With `marks`, only
 * those that have one of these bits, skipping the others in bulk. `visit` must change nothing.
 * False if it stopped the walk. */
bool store_walk(const struct store *store, enum store_space space, struct store_range range,
                uint8_t marks, bool (*visit)(void *context, const struct store_entry *entry),
                void *context);

/* In logarithmic time: the index is a Merkle tree. */
struct store_summary store_summarize(const struct store *store, enum store_space space,
                                     struct store_range range);

/* True while the log is being rewritten, or is about to be. */
bool store_is_compacting(const struct store *store);

/* The size of the log files. */
uint64_t store_log_bytes(const struct store *store);
