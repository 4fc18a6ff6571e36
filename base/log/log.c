/*
 * Writes the pending entries at the end of a turn, and syncs them in groups.
 *
 * With `sync` on, nothing is written while anything is unsynced. That delays no entry, which would
 * have waited for the next sync anyway, and it means that a power cut can tear only the last batch:
 * never the old file of a compaction, nor the place where a torn tail was dropped.
 */
#include "base/log/files.h"

#include <errno.h>
#include <stdio.h>

#define RETRY_NS (100 * MILLISECOND)
#define STEP_DELAY_NS MILLISECOND
#define LINGER_MAX_NS (1500 * MICROSECOND)
#define BUSY_NS (10 * MILLISECOND)

enum {
    BUSY_ENTRIES_MIN = 5,
    PADDING_BYTES_MIN = 32 << 10,
    PADDING_BYTES_MAX = 256 << 10,
    STEP_BYTES = 32 << 10,
};

/* The end of some pending entries, which are synced before those after them are written. */
struct barrier {
    size_t bytes;
    uint64_t number;
};

struct log {
    struct env *env;
    struct log_options options;
    struct log_files files;
    char making_end_name[32];
    struct timer end_retry; /* while it runs, the end file may be behind */

    struct buffer pending; /* entries not yet written */
    size_t sealed_bytes;   /* those of them that a failed write may have left in the file */
    ARRAY(struct barrier) barriers;
    struct timer flush;
    struct timer linger; /* while it runs, the next batch grows */
    int64_t busy_until_ns;
    int64_t least_sync_ns;
    int64_t usual_sync_ns; /* a moving average */
    struct timer retry;
    int64_t failed_ns;
    int failure;

    /* Numbers of entries. */
    uint64_t recovered; /* the last of the turn in which it started; 0 until that ends */
    uint64_t latest;
    uint64_t written;
    uint64_t durable;

    struct {
        struct log_file *file; /* null if none is in flight */
        uint64_t number;
        int64_t began_ns;
        bool ends_compaction;
    } sync;

    struct {
        struct timer step;
        bool has_begun;
        bool is_all_copied;
        size_t unwritten_bytes;  /* of the pending entries, up to the end of the copy */
        uint64_t appended_bytes; /* since the last step */
    } compaction;
};

static struct log_file *active_file(struct log *log)
{
    return &log->files.pair[log->files.active];
}

static struct log_file *old_file(struct log *log)
{
    return &log->files.pair[!log->files.active];
}

static bool has_old_file(const struct log *log)
{
    return log->files.pair[!log->files.active].handle != NULL;
}

static bool compaction_is_due(const struct log *log)
{
    const struct log_file *active = &log->files.pair[log->files.active];
    uint64_t live_bytes = log->options.owner->live_bytes(log->options.context);
    return !has_old_file(log) &&
           (active->damaged ||
            active->size > LOG_ENTRIES_OFFSET + 2 * live_bytes + log->options.slack_bytes);
}

/* A compaction goes on in small steps between turns. It keeps pace with the entries, so that no
 * load can outrun it, and goes no faster, since what is overwritten meanwhile needs no copy. */
static void take_compaction_step(void *context)
{
    struct log *log = context;
    REQUIRE(has_old_file(log) && !log->compaction.is_all_copied);
    log->compaction.is_all_copied =
        log->options.owner->copy(log->options.context, !log->compaction.has_begun,
                                 MAX(STEP_BYTES, log->compaction.appended_bytes));
    log->compaction.has_begun = true;
    log->compaction.appended_bytes = 0;
    if (log->compaction.is_all_copied) {
        struct slice nothing = slice_of_text("");
        log_entry_encode(&log->pending,
                         &(struct log_entry){.space = LOG_ALL_COPIED,
                                             .digest = log_entry_digest(nothing, nothing)});
        log->compaction.unwritten_bytes = log->pending.size;
    }
    env_defer(log->env, &log->flush);
}

/* All of the active file is durable. */
static void write_end(struct log *log)
{
    const struct log_file *file = active_file(log);
    struct log_extent extent = {file->header.sequence, file->header.salt, file->size};
    /* The evidence of a cut must stay until all that was done about it is durable. And a damaged
     * file may hold a write that was never finished. */
    if (log->durable < log->recovered || file->damaged ||
        (!log->files.end.damaged && memcmp(&extent, &log->files.extent, sizeof extent) == 0)) {
        return;
    }
    if (log_end_write(log->env, &log->files, extent) != 0) {
        env_start_timer(log->env, &log->end_retry, RETRY_NS);
    }
}

static void retry_end(void *context)
{
    struct log *log = context;
    /* Otherwise the sync that is due will see to it. */
    if (!log->options.sync || (log->sync.file != active_file(log) && !active_file(log)->unsynced)) {
        write_end(log);
    }
}

static int begin_file(struct log *log)
{
    struct env *env = log->env;
    const struct log_file *previous = active_file(log);
    bool next = previous->handle != NULL ? !log->files.active : log->files.active;
    struct log_file *file = &log->files.pair[next];
    REQUIRE(log->sealed_bytes == 0);
    int error = log_file_open(env, file, true);
    if (error != 0) {
        return error;
    }
    file->size = 0;
    file->header = (struct log_header){
        .sequence = previous->header.sequence + 1,
        /* The seed is no secret, so the clock goes in too. */
        .salt = random_next(&env->random) ^ (uint64_t)env_wall_ns(env),
        .previous_size = previous->size,
    };
    log->files.active = next;
    REQUIRE(!timer_is_running(&log->compaction.step));
    log->compaction.has_begun = log->compaction.is_all_copied = false;
    log->compaction.appended_bytes = 0;
    return 0;
}

static int append(struct log *log, struct log_file *file, struct slice bytes)
{
    int error = log->env->operations->file_write(log->env, file->handle, file->size, bytes);
    if (error == 0) {
        file->size += bytes.size;
        file->unsynced = true;
    }
    return error;
}

/* A sync is much cheaper when the file has not grown, and so is a write. So the file grows ahead of
 * the entries, by zeros, which recovery drops like any torn tail. They only save time, so a failure
 * does not matter. Long writes get large pages of the cache, which speed writes up but slow syncs.
 */
static void pad(struct log *log, struct log_file *file)
{
    static const uint8_t zeros[PADDING_BYTES_MAX];
    bool is_short = log->pending.size < PADDING_BYTES_MIN;
    bool pays = log->options.sync ? log->options.owner->favors_throughput : is_short;
    if (!pays || file->size <= file->padded_size) {
        return;
    }
    uint64_t step =
        is_short && file->size >= PADDING_BYTES_MAX ? PADDING_BYTES_MAX : PADDING_BYTES_MIN;
    uint64_t piece = log->options.sync ? PADDING_BYTES_MIN : step;
    file->padded_size = roundup(file->size, step);
    for (uint64_t at = file->size; at < file->padded_size; at += piece - at % piece) {
        if (log->env->operations->file_write(log->env, file->handle, at,
                                             slice_of(zeros, piece - at % piece)) != 0) {
            file->padded_size = at;
            break;
        }
    }
}

/* After a failure the same bytes go to the same place, so attempts cannot mix into damage. */
static int write_entries(struct log *log, struct log_file *file)
{
    struct barrier end = log->barriers.count > 0 ? log->barriers.items[0]
                                                 : (struct barrier){log->pending.size, log->latest};
    while (log->sealed_bytes < end.bytes) {
        /* A damaged file may hold a write that was never finished: nothing may vouch for that. */
        bool after_sync = log->options.sync && log->sealed_bytes == 0 && !file->damaged;
        log->sealed_bytes +=
            log_entry_seal(log->pending.data + log->sealed_bytes, file->header.salt,
                           file->size + log->sealed_bytes, after_sync);
    }
    int error = append(log, file, slice_of(log->pending.data, end.bytes));
    if (error == 0) {
        pad(log, file);
        buffer_consume(&log->pending, end.bytes);
        log->sealed_bytes = 0;
        log->written = end.number;
        log->compaction.unwritten_bytes -= MIN(end.bytes, log->compaction.unwritten_bytes);
        ARRAY_KEEP_IF(barrier, &log->barriers, (barrier->bytes -= end.bytes) > 0);
    }
    return error;
}

static int write_pending(struct log *log)
{
    int error = 0;
    if (active_file(log)->handle == NULL || (compaction_is_due(log) && log->sealed_bytes == 0)) {
        error = begin_file(log);
    }
    struct log_file *file = active_file(log);
    if (error == 0 && file->size == 0) {
        struct buffer headers = {0};
        log_header_encode(&headers, &file->header);
        log_header_encode(&headers, &file->header);
        error = append(log, file, buffer_slice(&headers));
        buffer_free(&headers);
    }
    if (error == 0 && log->pending.size > 0) {
        error = write_entries(log, file);
    }
    if (error == 0) {
        log->written = log->pending.size == 0 ? log->latest : log->written;
        if (has_old_file(log) && !log->compaction.is_all_copied &&
            !timer_is_running(&log->compaction.step)) {
            env_start_timer(log->env, &log->compaction.step, STEP_DELAY_NS);
        }
    }
    return error;
}

static void set_failure(struct log *log, int error)
{
    const char *name = active_file(log)->name;
    if (error != 0 && log->failure == 0) {
        env_log(log->env, EVENT_WARNING, "cannot write %s: %s; this node %s until %s", name,
                strerror(error), log->options.owner->outage,
                error == ENOSPC || error == EDQUOT ? "its disk has room" : "that is mended");
    } else if (error == 0 && log->failure != 0) {
        env_log(log->env, EVENT_NOTICE, "%s can be written again", name);
    }
    log->failure = error;
    if (error != 0) {
        log->failed_ns = env_now_ns(log->env);
        env_start_timer(log->env, &log->retry, RETRY_NS);
    }
}

static void end_node(struct log *log, const char *action, const char *name, int error)
{
    struct error failure;
    error_set(&failure,
              "cannot %s %s: %s; what is on the disk is now unknown, so the node stops. Check the "
              "disk, then restart the node",
              action, name, strerror(error));
    log->env->operations->exit(log->env, failure.text);
}

static bool remove_old_file(struct log *log)
{
    REQUIRE(log->compaction.is_all_copied);
    int error = log_file_remove(log->env, old_file(log));
    if (error != 0) {
        end_node(log, "remove", old_file(log)->name, error);
    }
    return error == 0;
}

/* Syncs cost processor time, and all nodes share the processors and the disk. So a busy node starts
 * one only at a multiple of a period, which is a few times what its syncs lose to that sharing. It
 * then has more to sync, and so have the other nodes, whose flushes the disk can merge. */
static void linger_if_busy(struct log *log)
{
    int64_t now_ns = env_now_ns(log->env);
    if (now_ns < log->busy_until_ns) {
        int64_t period_ns = LINGER_MAX_NS;
        while (period_ns > MAX(3 * (log->usual_sync_ns - log->least_sync_ns), MICROSECOND)) {
            period_ns /= 2;
        }
        env_start_timer_at(log->env, &log->linger, (now_ns / period_ns + 1) * period_ns);
    }
}

/* It stays busy through a few small batches, or it would fall out of step with the other nodes. One
 * write at a time never makes it busy. */
static void note_load(struct log *log)
{
    int64_t now_ns = env_now_ns(log->env);
    int64_t took_ns = now_ns - log->sync.began_ns;
    log->least_sync_ns = MIN(log->least_sync_ns, took_ns);
    log->usual_sync_ns += (took_ns - log->usual_sync_ns) / 4;
    if (log->options.owner->favors_throughput && log->latest - log->durable >= BUSY_ENTRIES_MIN) {
        log->busy_until_ns = now_ns + BUSY_NS;
    }
}

static void finish_sync(void *context, int error)
{
    struct log *log = context;
    if (error != 0) {
        /* A second try could succeed falsely: the kernel may have dropped the pages. */
        end_node(log, "sync", log->sync.file->name, error);
        return;
    }
    if (log->sync.ends_compaction && !remove_old_file(log)) {
        return;
    }
    bool covers_log = log->options.sync && log->sync.file == active_file(log);
    if (covers_log) {
        note_load(log);
        linger_if_busy(log);
    }
    log->sync.file = NULL;
    env_defer(log->env, &log->flush);
    bool has_risen = log->sync.number > log->durable;
    log->durable = MAX(log->durable, log->sync.number);
    if (covers_log) {
        write_end(log);
    }
    if (has_risen) {
        log->options.owner->progressed(log->options.context);
    }
}

static void start_sync(struct log *log, struct log_file *file, bool ends_compaction)
{
    REQUIRE(log->sync.file == NULL);
    file->unsynced = false;
    log->sync.file = file;
    log->sync.began_ns = env_now_ns(log->env);
    log->sync.number = file == active_file(log) ? log->written : 0;
    log->sync.ends_compaction = ends_compaction;
    log->env->operations->file_sync(log->env, file->handle, finish_sync, log);
}

/* The file that must be synced before anything more is written, or null. */
static struct log_file *file_awaiting_sync(struct log *log)
{
    struct log_file *file = old_file(log)->unsynced ? old_file(log) : active_file(log);
    return log->options.sync && file->unsynced ? file : NULL;
}

static void sync_if_due(struct log *log)
{
    bool copied =
        has_old_file(log) && log->compaction.is_all_copied && log->compaction.unwritten_bytes == 0;
    struct log_file *file = file_awaiting_sync(log);
    if (copied && log->options.is_disposable) {
        remove_old_file(log);
    } else if (file != NULL) {
        start_sync(log, file, copied && file == active_file(log));
    } else if (copied) {
        /* Even with `sync` off, or a power cut could lose all the data and not just the latest. */
        start_sync(log, active_file(log), true);
    }
}

/* The end file is made ahead of the log, where a power cut that leaves it short costs nothing.
 * False if it has begun a sync that the entries must wait for. */
static bool prepare_end(struct log *log)
{
    struct log_files *files = &log->files;
    if (log_end_announce(log->env, files) == 0 && log->options.sync && files->making_end.unsynced) {
        start_sync(log, &files->making_end, false);
        return false;
    }
    if (files->end.handle == NULL) {
        log_end_write(log->env, files, (struct log_extent){0});
    }
    if (log->options.sync && files->end.unsynced && !files->end.damaged) {
        start_sync(log, &files->end, false);
        return false;
    }
    if (files->making_end.handle != NULL && files->end.handle != NULL) {
        log_file_remove(log->env, &files->making_end);
    }
    return true;
}

static void flush(void *context)
{
    struct log *log = context;
    log->recovered = log->recovered != 0 ? log->recovered : log->latest;
    if (log->options.sync && (log->sync.file != NULL || timer_is_running(&log->linger))) {
        return;
    }
    if (!prepare_end(log)) {
        return;
    }
    int earlier_failure = log->failure;
    uint64_t earlier_durable = log->durable;
    if (file_awaiting_sync(log) == NULL) {
        set_failure(log, write_pending(log));
    }
    if (log->sync.file == NULL) {
        sync_if_due(log);
    }
    if (!log->options.sync) {
        log->durable = log->written;
        write_end(log);
    }
    if (log->failure == 0 && compaction_is_due(log) && log->sync.file == NULL) {
        env_defer(log->env, &log->flush);
    }
    if (log->failure != earlier_failure || log->durable != earlier_durable) {
        log->options.owner->progressed(log->options.context);
    }
}

struct log *log_open(struct env *env, const struct log_options *options,
                     struct log_findings *findings, struct error *error)
{
    const struct log_owner *owner = options->owner;
    struct log *log = memory_allocate(sizeof *log);
    *log = (struct log){
        .env = env,
        .options = *options,
        .files.pair = {{.name = owner->file_names[0]}, {.name = owner->file_names[1]}},
        .files.end.name = owner->end_name,
        .files.making_end.name = log->making_end_name,
        .end_retry = timer_make(retry_end, log),
        .flush = timer_make(flush, log),
        .linger = timer_make(flush, log),
        .retry = timer_make(flush, log),
        .latest = 1,
        .least_sync_ns = NEVER,
        .compaction.step = timer_make(take_compaction_step, log),
    };
    snprintf(log->making_end_name, sizeof log->making_end_name, "%s-new", owner->end_name);
    if (!log_recover(env, options, &log->files, findings, error)) {
        log_close(log);
        return NULL;
    }
    log->written = active_file(log)->handle != NULL ? 1 : 0;
    return log;
}

void log_start(struct log *log)
{
    env_defer(log->env, &log->flush);
}

void log_close(struct log *log)
{
    env_cancel_deferred(log->env, &log->flush);
    env_stop_timer(log->env, &log->linger);
    env_stop_timer(log->env, &log->retry);
    env_stop_timer(log->env, &log->compaction.step);
    env_stop_timer(log->env, &log->end_retry);
    log_file_close(log->env, &log->files.end);
    log_file_close(log->env, &log->files.making_end);
    log_file_close(log->env, &log->files.pair[0]);
    log_file_close(log->env, &log->files.pair[1]);
    buffer_free(&log->pending);
    ARRAY_FREE(&log->barriers);
    free(log);
}

void log_verify(const struct log *log)
{
    const struct log_file *active = &log->files.pair[log->files.active];
    const struct log_file *old = &log->files.pair[!log->files.active];
    REQUIRE(log->durable <= log->written && log->written <= log->latest);
    REQUIRE(log->sealed_bytes <= log->pending.size);
    REQUIRE_IF(log->sealed_bytes > 0, log->failure != 0);
    REQUIRE_IF(log->written > 0 && log->written != log->latest, log->pending.size > 0);
    REQUIRE_IF(old->handle != NULL,
               active->handle != NULL && old->header.sequence <= active->header.sequence);
    REQUIRE_IF(log->sync.file != NULL, log->sync.file->handle != NULL);
    bool will_flush = log->sync.file != NULL || timer_is_running(&log->flush) ||
                      timer_is_running(&log->linger) || timer_is_running(&log->retry);
    REQUIRE_IF(log->recovered != 0 && log->durable < log->latest, will_flush);
}

uint64_t log_append(struct log *log, const struct log_entry *entry)
{
    REQUIRE(entry->space < LOG_ALL_COPIED);
    if (log->options.sync && log->sync.file == NULL && log->pending.size == 0) {
        linger_if_busy(log);
    }
    log_entry_encode(&log->pending, entry);
    log->compaction.appended_bytes += log_entry_bytes(entry->key.size, entry->value.size);
    env_defer(log->env, &log->flush);
    return ++log->latest;
}

void log_add_barrier(struct log *log)
{
    REQUIRE(log->written < log->latest && log->pending.size > 0);
    if (log->options.sync) {
        ARRAY_KEEP_IF(barrier, &log->barriers, barrier->number + 1 < log->latest);
        ARRAY_PUSH(&log->barriers, (struct barrier){log->pending.size, log->latest});
    }
}

void log_copy(struct log *log, const struct log_entry *entry)
{
    REQUIRE(entry->space < LOG_ALL_COPIED && has_old_file(log) && !log->compaction.is_all_copied);
    log_entry_encode(&log->pending, entry);
}

uint64_t log_latest(const struct log *log)
{
    return log->latest;
}

uint64_t log_durable(const struct log *log)
{
    return log->durable;
}

int log_failure(const struct log *log)
{
    return log->failure;
}

int64_t log_failed_ns(const struct log *log)
{
    return log->failure != 0 ? log->failed_ns : NEVER;
}

bool log_active_file(const struct log *log)
{
    return log->files.active;
}

bool log_is_compacting(const struct log *log)
{
    return has_old_file(log) || compaction_is_due(log);
}

uint64_t log_file_bytes(const struct log *log)
{
    return log->files.pair[0].size + log->files.pair[1].size;
}

size_t log_unwritten_bytes(const struct log *log)
{
    return log->pending.size;
}
