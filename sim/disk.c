/* A simulated disk: its files, a node's calls on them, and what a power cut leaves. */
#include "sim/disk.h"
#include "sim/internal.h"

#include <errno.h>

#define SYNC_MIN_NS (100 * MICROSECOND)
#define SYNC_MAX_NS (900 * MICROSECOND)

/* What undoes a write or a truncation that is not synced yet. */
struct undo {
    size_t offset;
    size_t length; /* of the bytes that were there */
    size_t file_size;
};

struct sim_file {
    LIST_ENTRY(sim_file) link;
    char *name;
    struct buffer contents;
    ARRAY(struct undo) undos; /* oldest first */
    struct buffer old_bytes;  /* theirs, in that order */
    size_t syncing_undos;     /* the first ones, which the sync in flight makes needless */
    /* Values of the disk's `name_changes`; `removed_at` is 0 while the file exists. */
    uint64_t created_at;
    uint64_t removed_at;
    struct env_file *handle;
};

struct env_file {
    struct sim_node *node;
    struct sim_file *file;

    /* The sync in flight covers only what was there when it began. */
    struct timer sync;
    uint64_t sync_name_changes;
    void (*done)(void *context, int error);
    void *context;
};

enum {
    SECTOR_BYTES = 512
};

/* What a power cut leaves of a file's unsynced part. */
enum fate {
    FATE_LOST,
    FATE_KEPT,
    FATE_CUT_SHORT,
    FATE_PARTLY_WRITTEN, /* the new size, but only some of the new bytes */
    FATE_HOLES,          /* sectors reached the disk out of order */
    FATE_COUNT,
};

/* Growing adds zeros. */
static void resize(struct buffer *bytes, size_t size)
{
    if (size > bytes->size) {
        memset(buffer_reserve(bytes, size - bytes->size), 0, size - bytes->size);
    }
    bytes->size = size;
}

static void write_at(struct buffer *file, size_t offset, struct slice bytes)
{
    size_t size = MAX(file->size, offset + bytes.size);
    resize(file, offset);
    buffer_append(file, bytes);
    file->size = size;
}

static struct sim_file *find_file(const struct sim_disk *disk, const char *name)
{
    struct sim_file *file;
    LIST_FOREACH (file, &disk->files, link) {
        if (file->removed_at == 0 && strcmp(file->name, name) == 0) {
            return file;
        }
    }
    return NULL;
}

static struct sim_file *create_file(struct sim_disk *disk, const char *name)
{
    struct sim_file *file = memory_zeroed(1, sizeof *file);
    file->name = memory_copy(name, strlen(name) + 1);
    LIST_INSERT_HEAD(&disk->files, file, link);
    return file;
}

static void delete_file(struct sim_file *file)
{
    REQUIRE(file->handle == NULL);
    LIST_REMOVE(file, link);
    buffer_free(&file->contents);
    ARRAY_FREE(&file->undos);
    buffer_free(&file->old_bytes);
    free(file->name);
    free(file);
}

static void make_durable(struct sim_file *file)
{
    file->undos.count = file->syncing_undos = 0;
    buffer_clear(&file->old_bytes);
}

/* Call it before changing the bytes from `offset` to `end`, or the size. */
static void keep_undo(struct sim_file *file, size_t offset, size_t end)
{
    if (file->undos.count > file->syncing_undos) {
        /* A node that never syncs must not pile them up. */
        const struct undo *last = &file->undos.items[file->undos.count - 1];
        if (offset >= last->file_size ||
            (offset >= last->offset && end <= last->offset + last->length)) {
            return;
        }
    }
    struct slice old = slice_after(slice_prefix(buffer_slice(&file->contents), end), offset);
    ARRAY_PUSH(&file->undos,
               (struct undo){MIN(offset, file->contents.size), old.size, file->contents.size});
    buffer_append(&file->old_bytes, old);
}

/* The file as it was at its last sync. It has not changed below `*from`. */
static struct buffer undo_all(const struct sim_file *file, size_t *from)
{
    struct buffer synced = {0};
    buffer_append(&synced, buffer_slice(&file->contents));
    *from = synced.size;
    size_t left = file->old_bytes.size;
    for (size_t i = file->undos.count; i-- > 0;) {
        struct undo undo = file->undos.items[i];
        left -= undo.length;
        write_at(&synced, undo.offset,
                 slice_prefix(slice_after(buffer_slice(&file->old_bytes), left), undo.length));
        resize(&synced, undo.file_size);
        *from = MIN(*from, undo.offset);
    }
    return synced;
}

/* Gives a range the bytes that it had at the last sync, and zeros where it had none. */
static void revert(struct buffer *contents, const struct buffer *synced, size_t from, size_t to)
{
    to = MIN(to, contents->size);
    if (from < to) {
        struct slice old = slice_prefix(slice_after(buffer_slice(synced), from), to - from);
        memcpy(contents->data + from, old.data, old.size);
        memset(contents->data + from + old.size, 0, to - from - old.size);
    }
}

static void tear(struct sim_file *file, struct random *random)
{
    struct buffer *contents = &file->contents;
    size_t size = contents->size;
    size_t from = 0;
    struct buffer synced = undo_all(file, &from);
    size_t cut = from + random_below(random, size - from + 1);
    switch ((enum fate)random_below(random, FATE_COUNT)) {
    case FATE_LOST:
        resize(contents, synced.size);
        revert(contents, &synced, from, SIZE_MAX);
        break;
    case FATE_CUT_SHORT:
        resize(contents, MAX(cut, MIN(size, synced.size)));
        revert(contents, &synced, cut, SIZE_MAX);
        break;
    case FATE_PARTLY_WRITTEN:
        revert(contents, &synced, cut, SIZE_MAX);
        break;
    case FATE_HOLES:
        for (size_t sector = from - from % SECTOR_BYTES; sector < size; sector += SECTOR_BYTES) {
            if (random_chance(random, 1, 3)) {
                revert(contents, &synced, sector, sector + SECTOR_BYTES);
            }
        }
        break;
    default:
        break;
    }
    buffer_free(&synced);
    make_durable(file);
}

static bool name_survives(const struct sim_disk *disk, const struct sim_file *file,
                          struct random *random)
{
    if (file->removed_at != 0) {
        return find_file(disk, file->name) == NULL && random_chance(random, 1, 2);
    }
    return file->created_at <= disk->synced_name_changes || random_chance(random, 1, 2);
}

void sim_disk_lose_power(struct sim_disk *disk, struct random *random)
{
    /* Newest first, so that a removed file comes back only if its name is free. */
    struct sim_file *next;
    for (struct sim_file *file = LIST_FIRST(&disk->files); file != NULL; file = next) {
        next = LIST_NEXT(file, link);
        if (!name_survives(disk, file, random)) {
            delete_file(file);
            continue;
        }
        file->removed_at = 0;
        if (file->undos.count > 0) {
            tear(file, random);
        }
    }
    disk->synced_name_changes = disk->syncing_name_changes = disk->name_changes;
}

static void sync_names(struct sim_disk *disk, uint64_t name_changes)
{
    if (name_changes <= disk->synced_name_changes) {
        return;
    }
    disk->synced_name_changes = name_changes;
    struct sim_file *next;
    for (struct sim_file *file = LIST_FIRST(&disk->files); file != NULL; file = next) {
        next = LIST_NEXT(file, link);
        if (file->removed_at != 0 && file->removed_at <= name_changes) {
            delete_file(file);
        }
    }
}

static void drop_synced_undos(struct sim_file *file)
{
    size_t bytes = 0;
    for (size_t i = 0; i < file->undos.count; i++) {
        if (i < file->syncing_undos) {
            bytes += file->undos.items[i].length;
        } else {
            file->undos.items[i - file->syncing_undos] = file->undos.items[i];
        }
    }
    file->undos.count -= file->syncing_undos;
    buffer_consume(&file->old_bytes, bytes);
}

static void finish_sync(void *context)
{
    struct env_file *handle = context;
    struct sim_disk *disk = &handle->node->disk;
    if (disk->sync_error == 0) {
        drop_synced_undos(handle->file);
        sync_names(disk, handle->sync_name_changes);
    }
    handle->file->syncing_undos = 0;
    handle->done(handle->context, disk->sync_error);
}

static int file_open(struct env *env, const char *name, bool create, struct env_file **handle,
                     uint64_t *size)
{
    struct sim_node *node = sim_node_of(env);
    struct sim_file *file = find_file(&node->disk, name);
    if (file == NULL && !create) {
        return ENOENT;
    }
    if (file == NULL) {
        file = create_file(&node->disk, name);
        file->created_at = ++node->disk.name_changes;
    }
    REQUIRE(file->handle == NULL);
    *handle = file->handle = memory_allocate(sizeof **handle);
    **handle =
        (struct env_file){.node = node, .file = file, .sync = timer_make(finish_sync, *handle)};
    *size = file->contents.size;
    return 0;
}

static int file_read(struct env *env, struct env_file *handle, uint64_t offset, void *out,
                     size_t size)
{
    REQUIRE(handle->node == sim_node_of(env));
    struct slice rest = slice_after(buffer_slice(&handle->file->contents), offset);
    if (rest.size < size) {
        return EIO;
    }
    memcpy(out, rest.data, size);
    return 0;
}

/* The size up to which the file may grow. */
static uint64_t size_limit(const struct env_file *handle)
{
    const struct sim_node *node = handle->node;
    if (!node->disk.is_limited) {
        return SIM_DISK_UNLIMITED;
    }
    uint64_t used = sim_disk_used_bytes(node->world, node->id);
    return handle->file->contents.size + (MAX(node->disk.capacity_bytes, used) - used);
}

static int file_write(struct env *env, struct env_file *handle, uint64_t offset, struct slice bytes)
{
    struct buffer *contents = &handle->file->contents;
    uint64_t limit = size_limit(handle);
    limit = limit > contents->size || handle->node->disk.allows_overwrites ? limit : 0;
    struct slice fitting = slice_prefix(bytes, MAX(limit, offset) - offset);
    sim_add_to_digest(sim_node_of(env), SIM_HAPPENED_FILE_WRITE, offset, fitting);
    if (fitting.size > 0) {
        keep_undo(handle->file, offset, offset + fitting.size);
        write_at(contents, offset, fitting);
    }
    return fitting.size < bytes.size ? ENOSPC : 0;
}

static int file_truncate(struct env *env, struct env_file *handle, uint64_t size)
{
    if (size > size_limit(handle)) {
        return ENOSPC;
    }
    sim_add_to_digest(sim_node_of(env), SIM_HAPPENED_FILE_WRITE, size, (struct slice){0});
    keep_undo(handle->file, size, SIZE_MAX);
    resize(&handle->file->contents, size);
    return 0;
}

static void file_sync(struct env *env, struct env_file *handle,
                      void (*done)(void *context, int error), void *context)
{
    REQUIRE(!timer_is_running(&handle->sync));
    struct sim_node *node = sim_node_of(env);
    handle->file->syncing_undos = handle->file->undos.count;
    handle->sync_name_changes = node->disk.syncing_name_changes = node->disk.name_changes;
    handle->done = done;
    handle->context = context;
    int64_t latency_ns = random_between(&node->world->random, SYNC_MIN_NS, SYNC_MAX_NS);
    sim_post(node, &handle->sync, sim_arrival_ns(node->world, latency_ns + node->disk.slowness_ns));
}

static void file_close(struct env *env, struct env_file *handle)
{
    timer_stop(&sim_node_of(env)->inbox, &handle->sync);
    handle->file->handle = NULL;
    free(handle);
}

static int file_remove(struct env *env, const char *name)
{
    struct sim_disk *disk = &sim_node_of(env)->disk;
    struct sim_file *file = find_file(disk, name);
    if (file == NULL) {
        return ENOENT;
    }
    REQUIRE(file->handle == NULL);
    /* A node that never syncs must not pile up removed files. */
    if (file->created_at > disk->syncing_name_changes) {
        delete_file(file);
    } else {
        file->removed_at = ++disk->name_changes;
    }
    return 0;
}

void sim_disk_offer(struct env_operations *operations)
{
    operations->file_open = file_open;
    operations->file_read = file_read;
    operations->file_write = file_write;
    operations->file_truncate = file_truncate;
    operations->file_sync = file_sync;
    operations->file_close = file_close;
    operations->file_remove = file_remove;
}

void sim_files_close(struct sim_node *node)
{
    struct sim_file *file;
    LIST_FOREACH (file, &node->disk.files, link) {
        if (file->handle != NULL) {
            file_close(&node->env, file->handle);
        }
    }
}

void sim_disk_set_capacity(struct sim_world *world, node_id id, uint64_t capacity_bytes)
{
    sim_node(world, id)->disk.capacity_bytes = capacity_bytes;
    sim_node(world, id)->disk.is_limited = capacity_bytes != SIM_DISK_UNLIMITED;
}

void sim_disk_allow_overwrites(struct sim_world *world, node_id id, bool allows)
{
    sim_node(world, id)->disk.allows_overwrites = allows;
}

void sim_disk_set_slowness(struct sim_world *world, node_id id, int64_t extra_ns)
{
    sim_node(world, id)->disk.slowness_ns = extra_ns;
}

void sim_disk_set_sync_error(struct sim_world *world, node_id id, int error)
{
    sim_node(world, id)->disk.sync_error = error;
}

uint64_t sim_disk_used_bytes(const struct sim_world *world, node_id id)
{
    uint64_t used = 0;
    const struct sim_file *file;
    LIST_FOREACH (file, &sim_node(world, id)->disk.files, link) {
        used += file->removed_at == 0 ? file->contents.size : 0;
    }
    return used;
}

bool sim_disk_read(const struct sim_world *world, node_id id, const char *name,
                   struct slice *contents)
{
    const struct sim_file *file = find_file(&sim_node(world, id)->disk, name);
    *contents = file != NULL ? buffer_slice(&file->contents) : slice_of_text("");
    return file != NULL;
}

void sim_disk_write(struct sim_world *world, node_id id, const char *name, struct slice contents)
{
    struct sim_disk *disk = &sim_use_node(world, id)->disk;
    struct sim_file *file = find_file(disk, name);
    if (file == NULL) {
        file = create_file(disk, name);
    }
    struct buffer copy = {0};
    buffer_append(&copy, contents);
    buffer_free(&file->contents);
    file->contents = copy;
    file->created_at = 0;
    make_durable(file);
}

static struct sim_file *existing_file(struct sim_world *world, node_id id, const char *name)
{
    struct sim_file *file = find_file(&sim_node(world, id)->disk, name);
    REQUIRE(file != NULL);
    return file;
}

void sim_disk_corrupt(struct sim_world *world, node_id id, const char *name, uint64_t offset,
                      uint8_t mask)
{
    struct sim_file *file = existing_file(world, id, name);
    REQUIRE(offset < file->contents.size);
    file->contents.data[offset] ^= mask;
    make_durable(file);
}

void sim_disk_truncate(struct sim_world *world, node_id id, const char *name, uint64_t size)
{
    struct sim_file *file = existing_file(world, id, name);
    resize(&file->contents, size);
    make_durable(file);
}

void sim_disk_cut_short(struct sim_world *world, node_id id, const char *name, uint32_t share)
{
    /* Or a later power cut would undo what was written before this cut, and not the cut itself. */
    struct sim_file *file;
    LIST_FOREACH (file, &sim_node(world, id)->disk.files, link) {
        make_durable(file);
    }
    struct slice contents;
    if (sim_disk_read(world, id, name, &contents)) {
        contents = slice_without_final_zeros(contents);
        sim_disk_truncate(world, id, name, contents.size * (LINK_CERTAIN - share) / LINK_CERTAIN);
    }
}

void sim_disk_wipe(struct sim_world *world, node_id id, const char *prefix)
{
    struct sim_file *next;
    for (struct sim_file *file = LIST_FIRST(&sim_node(world, id)->disk.files); file != NULL;
         file = next) {
        next = LIST_NEXT(file, link);
        if (strncmp(file->name, prefix, strlen(prefix)) == 0) {
            delete_file(file);
        }
    }
}
