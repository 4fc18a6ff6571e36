/*
 * Finds a log's files, checks both before it changes either, and replays them in order, telling a
 * torn tail from damage.
 */
#include "base/log/files.h"

#include <errno.h>
#include <inttypes.h>

#define REMEDY "move the file away to start this node without it"

enum {
    CHUNK_BYTES = 128 << 10,
    SECTOR_BYTES = 512,
};

enum condition {
    FILE_ABSENT,
    FILE_UNFINISHED, /* its header was never wholly written, so it holds nothing */
    FILE_UNREADABLE,
    FILE_READABLE,
};

struct found_file {
    struct env *env;
    struct log_file *file;
    uint64_t size;
    enum condition condition;
    uint64_t damaged_header_offset;
    bool is_all_copied;  /* it needs no older file */
    uint64_t synced_end; /* 0 until it is needed */

    /* It is read a chunk at a time. After an error it looks empty. */
    struct buffer window;
    uint64_t window_offset;
    int error;
};

struct recovery {
    struct env *env;
    const struct log_options *options;
    struct log_files *files;
    struct log_findings *findings;
    struct error *error;
};

/* The `size` bytes at `offset`, or as many as there are. Valid until the next call. */
static struct slice view(struct found_file *found, uint64_t offset, uint64_t size)
{
    struct buffer *window = &found->window;
    if (offset >= found->size || found->error != 0) {
        return slice_of("", 0);
    }
    size = MIN(size, found->size - offset);
    if (offset < found->window_offset || offset + size > found->window_offset + window->size) {
        size_t wanted = MIN(MAX(size, CHUNK_BYTES), found->size - offset);
        window->size = 0;
        found->window_offset = offset;
        found->error = found->env->operations->file_read(found->env, found->file->handle, offset,
                                                         buffer_reserve(window, wanted), wanted);
        window->size = found->error == 0 ? wanted : 0;
    }
    return slice_prefix(slice_after(buffer_slice(window), offset - found->window_offset), size);
}

/* Where that part of the file ends, but for the zeros that pad it. */
static uint64_t unpadded_end(struct found_file *found, uint64_t from, uint64_t to)
{
    for (size_t size; to > from; to -= size) {
        size = MIN(to - from, CHUNK_BYTES);
        size_t written = slice_without_final_zeros(view(found, to - size, size)).size;
        if (written > 0) {
            return to - size + written;
        }
    }
    return from;
}

static bool is_blank(struct found_file *found, uint64_t from, uint64_t to)
{
    return unpadded_end(found, from, to) == from;
}

static bool read_header(struct found_file *found, uint64_t offset, struct log_entry_header *header)
{
    return log_entry_decode_header(view(found, offset, LOG_ENTRY_HEADER_BYTES),
                                   found->file->header.salt, offset, header);
}

static uint64_t end_of(uint64_t offset, const struct log_entry_header *header)
{
    return offset + log_entry_bytes(header->key_size, header->value_size);
}

static bool read_entry(struct found_file *found, uint64_t offset,
                       const struct log_entry_header *header, struct log_entry *entry)
{
    uint64_t size = end_of(offset, header) - offset;
    return log_entry_decode(view(found, offset, size), header, entry);
}

/* The offset of the first intact header from `offset` on, or the file's size. */
static uint64_t find_header(struct found_file *found, uint64_t offset,
                            struct log_entry_header *header)
{
    while (offset < found->size && !read_header(found, offset, header)) {
        offset++;
    }
    return MIN(offset, found->size);
}

/* True if a later entry shows that the one at `offset` had been synced. */
static bool was_synced(struct found_file *found, uint64_t offset)
{
    if (found->synced_end == 0) {
        found->synced_end = offset;
        struct log_entry_header header;
        for (uint64_t next = find_header(found, offset + 1, &header); next < found->size;
             next = find_header(found, end_of(next, &header), &header)) {
            found->synced_end = header.after_sync ? next : found->synced_end;
        }
    }
    return offset < found->synced_end;
}

/* True if the entry's end, or its share of some sector, is still blank. */
static bool has_hole(struct found_file *found, uint64_t offset, uint64_t end)
{
    bool has_one = is_blank(found, end - 1, end);
    while (offset < end && !has_one) {
        uint64_t sector_end = MIN(offset - offset % SECTOR_BYTES + SECTOR_BYTES, end);
        has_one = is_blank(found, offset, sector_end);
        offset = sector_end;
    }
    return has_one;
}

/* True if the entry may belong to a last batch that a power cut left with holes. */
static bool may_be_torn(const struct recovery *recovery, struct found_file *found, uint64_t offset)
{
    const struct log_extent *known = &recovery->files->extent;
    bool is_claimed = known->salt == found->file->header.salt && offset < known->entries_end;
    return recovery->options->sync && !is_claimed && !was_synced(found, offset);
}

/* Has the owner forget what the damaged entry at `offset` replaced. `next` is the next intact
 * header. True if that leaves nothing in between unaccounted for. */
static bool contain_damage(const struct log_options *options, struct found_file *found,
                           uint64_t offset, uint64_t next)
{
    struct log_entry_header header;
    if (!log_entry_mend_header(view(found, offset, LOG_ENTRY_HEADER_BYTES),
                               found->file->header.salt, offset, &header)) {
        return false;
    }
    /* A write that a power cut interrupted replaced nothing, and the same cut may have hit every
     * copy of the key: forgetting would lose an acknowledged value. */
    uint64_t end = end_of(offset, &header);
    if ((end > next || has_hole(found, offset, end)) && !was_synced(found, offset)) {
        return false;
    }
    if (header.space != LOG_ALL_COPIED) {
        options->owner->forget(options->context, &header);
    }
    return end == next || (next == found->size && is_blank(found, end, next));
}

/* True if the file is intact up to the end of a compaction's copy. */
static bool needs_no_older_file(struct found_file *found)
{
    struct log_entry_header header;
    struct log_entry entry;
    for (uint64_t offset = LOG_ENTRIES_OFFSET;
         read_header(found, offset, &header) && read_entry(found, offset, &header, &entry);
         offset = end_of(offset, &header)) {
        if (header.space == LOG_ALL_COPIED) {
            return true;
        }
    }
    return false;
}

/* Gives the owner the entries, and sets the file's size to where the next one belongs. */
static void replay_entries(const struct recovery *recovery, struct found_file *found)
{
    const struct log_owner *owner = recovery->options->owner;
    struct log_findings *findings = recovery->findings;
    struct log_file *file = found->file;
    uint64_t first_damage = 0;
    uint64_t damaged_bytes = 0;
    uint64_t offset = LOG_ENTRIES_OFFSET;
    while (offset < found->size) {
        struct log_entry_header header;
        struct log_entry entry;
        bool has_header = read_header(found, offset, &header);
        uint64_t end = has_header ? end_of(offset, &header) : offset + LOG_ENTRY_HEADER_BYTES;
        if (has_header && read_entry(found, offset, &header, &entry)) {
            found->is_all_copied |= entry.space == LOG_ALL_COPIED;
            if (entry.space != LOG_ALL_COPIED) {
                owner->replay(recovery->options->context, &entry, recovery->files->active);
            }
            offset = end;
            continue;
        }
        uint64_t next = find_header(found, offset + 1, &header);
        if ((next == found->size && is_blank(found, end - 1, found->size)) ||
            (owner->is_sequential && may_be_torn(recovery, found, offset))) {
            findings->had_torn_tail |= !is_blank(found, offset, found->size);
            break;
        }
        next = owner->is_sequential ? found->size : next;
        bool is_contained =
            !owner->is_sequential && contain_damage(recovery->options, found, offset, next);
        findings->may_have_rolled_back |= !is_contained && !may_be_torn(recovery, found, offset);
        first_damage = damaged_bytes == 0 ? offset : first_damage;
        end = next < found->size ? next : unpadded_end(found, offset, next);
        damaged_bytes += end - offset;
        offset = next;
    }
    if (found->error == 0 && damaged_bytes > 0) {
        file->damaged = findings->had_damaged_entry = true;
        env_log(found->env, EVENT_WARNING,
                "%s is damaged at offset %" PRIu64 ": %" PRIu64 " bytes in all are unreadable and "
                "were skipped%s",
                file->name, first_damage, damaged_bytes,
                owner->is_sequential ? "" : "; every intact entry is kept");
    }
    /* A damaged file keeps its tail: cutting it could leave the damage looking like a torn one. */
    file->size = file->damaged ? found->size : offset;
}

static bool succeeded(const struct recovery *recovery, int result, const char *action,
                      const struct log_file *file)
{
    return result == 0 ||
           error_set(recovery->error, "cannot %s %s: %s", action, file->name, strerror(result));
}

static bool inspect_headers(struct found_file *found, bool is_sequential, struct error *error)
{
    struct log_file *file = found->file;
    bool rest_is_blank = is_blank(found, LOG_ENTRIES_OFFSET, found->size);
    struct slice bytes = view(found, 0, LOG_ENTRIES_OFFSET);
    struct slice written = slice_without_final_zeros(bytes);
    struct log_header copies[2];
    bool first_is_intact = log_header_decode(bytes, &copies[0]);
    bool second_is_intact = log_header_decode(slice_after(bytes, LOG_HEADER_BYTES), &copies[1]);

    bool has_magic = slice_equal(slice_prefix(written, LOG_MAGIC_BYTES),
                                 slice_prefix(slice_of_text(LOG_MAGIC), written.size));
    struct reader in = codec_reader(slice_after(bytes, LOG_MAGIC_BYTES));
    uint32_t version = codec_get_u32(&in);
    if (has_magic && written.size > LOG_MAGIC_BYTES && !in.failed && version != LOG_VERSION) {
        return error_set(error,
                         "%s has format version %" PRIu32 ", and this program reads only version "
                         "%d; use the release that wrote it, or " REMEDY,
                         file->name, version, LOG_VERSION);
    }
    /* Skipping damage is of no use to a sequential log, and the checks of its length that follow
     * tell whether this file is missed. */
    if (is_sequential && !first_is_intact && !second_is_intact) {
        found->condition = FILE_UNFINISHED;
        return true;
    }
    if (!has_magic && !second_is_intact) {
        return error_set(error, "%s is not a Ringside log, or its header is destroyed; " REMEDY,
                         file->name);
    }
    if (written.size < LOG_ENTRIES_OFFSET && rest_is_blank) {
        found->condition = FILE_UNFINISHED;
        return true;
    }
    file->damaged = !first_is_intact || !second_is_intact;
    found->damaged_header_offset = first_is_intact ? LOG_HEADER_BYTES : 0;
    found->condition = first_is_intact || second_is_intact ? FILE_READABLE : FILE_UNREADABLE;
    if (found->condition == FILE_READABLE) {
        file->header = copies[first_is_intact ? 0 : 1];
    }
    return true;
}

static bool inspect(const struct recovery *recovery, struct found_file *found)
{
    struct log_file *file = found->file;
    int result = log_file_open(recovery->env, file, false);
    if (result != 0) {
        return result == ENOENT || succeeded(recovery, result, "open", file);
    }
    file->unsynced = true;
    found->size = file->size;
    return inspect_headers(found, recovery->options->owner->is_sequential, recovery->error) &&
           succeeded(recovery, found->error, "read", file);
}

/* A missing file is no error: release 0.1.0 wrote none. */
static bool read_end(const struct recovery *recovery)
{
    struct env *env = recovery->env;
    struct log_file *end = &recovery->files->end;
    int result = log_file_open(env, end, false);
    uint8_t bytes[LOG_EXTENT_BYTES] = {0};
    end->unsynced = result == 0;
    end->damaged = result == 0 && end->size < sizeof bytes;
    struct log_file *making = &recovery->files->making_end;
    making->unsynced = log_file_open(env, making, false) == 0;
    if (making->handle != NULL && end->damaged) {
        log_file_close(env, end);
    } else if (result == 0 && !end->damaged) {
        result = env->operations->file_read(env, end->handle, 0, bytes, sizeof bytes);
    }
    /* A bad checksum is no sign of loss: a power cut may tear an overwrite. */
    if (!log_extent_decode(slice_of(bytes, sizeof bytes), &recovery->files->extent)) {
        recovery->files->extent = (struct log_extent){0};
    }
    return result == ENOENT || succeeded(recovery, result, "read", end);
}

static bool replay(const struct recovery *recovery, struct found_file *found)
{
    struct log_file *file = found->file;
    if (file->damaged) {
        env_log(recovery->env, EVENT_WARNING,
                "%s is damaged at offset %" PRIu64 ", in its header: %s", file->name,
                found->damaged_header_offset,
                found->condition == FILE_READABLE ? "the other copy is used"
                                                  : "none of its entries can be read");
    }
    if (found->condition == FILE_READABLE) {
        recovery->files->active = file == &recovery->files->pair[1];
        replay_entries(recovery, found);
    }
    return succeeded(recovery, found->error, "read", file);
}

/* The older file must be as it was when the newer was begun, or gone after it was all copied. */
static void check_older_is_whole(const struct recovery *recovery, const struct found_file *older,
                                 const struct found_file *found)
{
    struct log_file *newer = found->file;
    bool readable = older->condition == FILE_READABLE;
    uint64_t size = readable ? older->file->size : 0;
    if (!older->file->damaged && (readable || !found->is_all_copied) &&
        size != newer->header.previous_size) {
        newer->damaged = recovery->findings->may_have_rolled_back = true;
        env_log(recovery->env, EVENT_WARNING,
                "%s is missing from offset %" PRIu64 " on: it had %" PRIu64
                " bytes when %s was begun",
                older->file->name, size, newer->header.previous_size, newer->name);
    }
}

/* The file that was last written to must be there, and reach as far as it did. */
static void check_end(const struct recovery *recovery, struct found_file *older,
                      struct found_file *newer)
{
    const struct log_extent *known = &recovery->files->extent;
    bool has_log = newer->condition == FILE_READABLE;
    /* The next file may have been begun since, even by the recovery from this very cut. */
    bool has_moved_on = has_log && newer->file->header.sequence > known->sequence;
    struct found_file *found = has_moved_on && older != NULL ? older : newer;
    struct log_file *file = found->file;
    bool is_same = found->condition == FILE_READABLE && file->header.salt == known->salt;
    bool is_end_cut = recovery->files->end.damaged && has_log;
    bool is_whole = is_same && file->size >= known->entries_end;
    if (!is_end_cut && (is_whole || known->sequence == 0 || (has_moved_on && !is_same))) {
        return;
    }
    if (is_end_cut) {
        env_log(recovery->env, EVENT_WARNING, "%s is cut short, so %s may be too",
                recovery->files->end.name, newer->file->name);
        found = newer;
    } else if (!is_same) {
        env_log(recovery->env, EVENT_WARNING,
                "the log file that %s names is missing or empty: it had %" PRIu64 " bytes",
                recovery->files->end.name, known->entries_end);
    } else {
        env_log(recovery->env, EVENT_WARNING,
                "%s is cut short at offset %" PRIu64 ": it had %" PRIu64 " bytes", file->name,
                file->size, known->entries_end);
    }
    recovery->findings->may_have_rolled_back = true;
    if (has_log) {
        found->file->damaged = true;
        found->file->size = found->size;
    }
}

static bool tidy(const struct recovery *recovery, const struct found_file *found, bool has_log)
{
    struct env *env = recovery->env;
    struct log_file *file = found->file;
    /* Beside a readable file, an unreadable one stays until a compaction replaces it. */
    if (found->condition == FILE_UNFINISHED || (found->condition == FILE_UNREADABLE && !has_log)) {
        return succeeded(recovery, log_file_remove(env, file), "remove", file);
    }
    if (file->damaged || file->size >= found->size) {
        return true;
    }
    return succeeded(recovery, env->operations->file_truncate(env, file->handle, file->size),
                     "drop the torn tail of", file);
}

static bool recover(const struct recovery *recovery, struct found_file found[2])
{
    if (!inspect(recovery, &found[0]) || !inspect(recovery, &found[1]) || !read_end(recovery)) {
        return false;
    }
    bool second_is_newer = found[1].file->header.sequence > found[0].file->header.sequence;
    struct found_file *newer = &found[second_is_newer];
    struct found_file *older = &found[!second_is_newer];
    /* A power cut can bring back any part of a removed file, and with it keys since removed. */
    bool is_superseded =
        older->condition == FILE_READABLE && !older->file->damaged && needs_no_older_file(newer);
    if ((!is_superseded && !replay(recovery, older)) || !replay(recovery, newer)) {
        return false;
    }
    struct log_findings *findings = recovery->findings;
    bool has_log = newer->condition == FILE_READABLE;
    findings->was_compacting = older->condition == FILE_READABLE && !is_superseded;
    if (older->condition != FILE_UNREADABLE && newer->condition != FILE_UNREADABLE) {
        check_end(recovery, is_superseded ? NULL : older, newer);
    } else if (has_log && recovery->files->extent.sequence > newer->file->header.sequence) {
        /* The unreadable file was the later one. */
        findings->may_have_rolled_back = true;
    }
    if (!is_superseded) {
        check_older_is_whole(recovery, older, newer);
    }
    findings->may_have_lost_data = !has_log || older->file->damaged || newer->file->damaged;
    return tidy(recovery, older, has_log) && tidy(recovery, newer, has_log);
}

bool log_recover(struct env *env, const struct log_options *options, struct log_files *files,
                 struct log_findings *findings, struct error *error)
{
    *findings = (struct log_findings){0};
    struct found_file found[2] = {{env, .file = &files->pair[0]}, {env, .file = &files->pair[1]}};
    bool recovered = recover(&(struct recovery){env, options, files, findings, error}, found);
    buffer_free(&found[0].window);
    buffer_free(&found[1].window);
    return recovered;
}
