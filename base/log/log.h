/*
 * A checksummed, append-only log with group commit. The store keeps its keys in one, and a voter
 * its promise and ledger in another.
 *
 * Entries are numbered, written together at the end of the turn, and synced in groups. When the log
 * has outgrown what is live, it begins its second file, has its owner copy what is live into that,
 * and removes the first. A copy is an ordinary entry, so replaying both files is right wherever a
 * crash interrupts this. Recovery drops a torn tail, reports damage elsewhere and never replays it,
 * and refuses an unknown format untouched.
 */
#pragma once

#include "base/env.h"
#include "base/error.h"
#include "base/log/format.h"

/* What tells one use of a log from another. Each function is given the options' `context`. */
struct log_owner {
    const char *file_names[2];
    const char *end_name;
    const char *outage; /* what the node does while it cannot write, as "takes no writes" */
    /* Makes syncs cheaper and fewer, at a cost in room and latency. */
    bool favors_throughput;
    /* Each entry builds on all before it, so a replay ends at the first that is unreadable. */
    bool is_sequential;

    /* While it opens. `file` is as `log_active_file`. */
    void (*replay)(void *context, const struct log_entry *entry, bool file);
    /* Unless sequential: the entry with this header is damaged, so what it replaced must go. */
    void (*forget)(void *context, const struct log_entry_header *header);

    /* The log is compacted when it exceeds twice this by the slack. */
    uint64_t (*live_bytes)(void *context);
    /* One step of a compaction: gives `log_copy` about that many bytes. True when all is copied. */
    bool (*copy)(void *context, bool is_first_step, uint64_t budget_bytes);
    /* `log_durable` has risen or `log_failure` has changed. Never from inside a call below. */
    void (*progressed)(void *context);
};

struct log_options {
    const struct log_owner *owner;
    void *context;
    bool sync;          /* without it an entry is durable once written */
    bool is_disposable; /* it will not outlive a power cut, so not even a compaction syncs */
    uint64_t slack_bytes;
};

/* What recovery found. */
struct log_findings {
    bool may_have_lost_data; /* there was no log, or a damaged or shortened one */
    /* Entries that were durable are gone, and which is unknown. Until what is appended in this turn
     * is durable, the next start says so too. */
    bool may_have_rolled_back;
    bool had_damaged_entry;
    bool had_torn_tail;
    bool was_compacting;
};

struct log;

/* Replays it. It appends nothing to its files until `log_start` or `log_append`. */
struct log *log_open(struct env *env, const struct log_options *options,
                     struct log_findings *findings, struct error *error);
/* Makes what was recovered durable, and replaces a file that is missing or damaged. */
void log_start(struct log *log);
/* Writes nothing: what is not durable may be lost. */
void log_close(struct log *log);
void log_verify(const struct log *log);

/* Returns the entry's number. */
uint64_t log_append(struct log *log, const struct log_entry *entry);
/* A power cut may leave holes in a write, and recovery keeps what follows them. With `sync`, this
 * keeps later entries from outliving the one just appended. It replaces a barrier just before that
 * entry, so that a run of them costs one sync. */
void log_add_barrier(struct log *log);
/* From the owner's `copy` only. A copy takes no number. */
void log_copy(struct log *log, const struct log_entry *entry);

/* The number of the latest entry, and of the latest durable one. What was recovered counts as the
 * first, since it may have been written and never synced. */
uint64_t log_latest(const struct log *log);
uint64_t log_durable(const struct log *log);

/* 0, or the errno value that keeps it from being written. It keeps trying. */
int log_failure(const struct log *log);
/* When it last tried in vain, or NEVER if there is no failure. */
int64_t log_failed_ns(const struct log *log);

/* Which of the two files takes entries. A compaction must copy what is live in the other. */
bool log_active_file(const struct log *log);
/* True during a compaction, and when one is due. */
bool log_is_compacting(const struct log *log);
uint64_t log_file_bytes(const struct log *log);
size_t log_unwritten_bytes(const struct log *log);
