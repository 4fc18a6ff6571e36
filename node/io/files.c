/* The files of the real env, in the node's own folder. */
#include "node/io/host_parts.h"

#include "node/io/file_window.h"
#include "node/io/removed_file.h"
#include "node/io/switch_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* A longer write takes so many page faults that a system call is cheaper. */
    MAPPED_WRITE_BYTES_MAX = 2048,
    /* Short ones in a row. Every sync makes the next write to each page fault, and a window does
     * not pay for a few short writes among long ones. */
    WRITES_BEFORE_MAPPING = 4,
};

struct files {
    int folder;
    int parent_folder;
    /* Of the folder's names: how often they have changed, and how many changes are synced. */
    uint64_t name_changes;
    uint64_t name_changes_synced;
    unsigned closing_count; /* files that the loop has yet to let go of */
};

struct env_file {
    struct host *host;
    int fd;
    uint64_t size;         /* at least */
    uint64_t short_writes; /* since a sync or a long one */
    struct file_window window;
    /* A sync points this at the file, and then at both folders if the names are not yet safe. */
    struct loop_source sync;
    uint64_t name_changes_due;
    void (*done)(void *context, int error);
    void *context;
};

static void start_step(struct env_file *file, int fd, enum loop_job job)
{
    file->sync.fd = fd;
    loop_start(file->host->loop, &file->sync, job);
}

static void on_step(struct loop_source *source, enum loop_job job, int result, const uint8_t *data)
{
    (void)data;
    struct env_file *file = CONTAINER_OF(source, struct env_file, sync);
    struct files *files = file->host->files;
    /* The folder's own name needs only the first sync. */
    int last = files->name_changes_synced == 0 ? files->parent_folder : files->folder;
    if (job == LOOP_CLOSE) {
        files->closing_count--;
        free(file);
    } else if (result == 0 && files->name_changes_synced < file->name_changes_due &&
               source->fd != last && source->fd != files->parent_folder) {
        start_step(file, job == LOOP_SYNC_FILE ? files->folder : files->parent_folder,
                   LOOP_SYNC_FOLDER);
    } else {
        if (result == 0) {
            files->name_changes_synced = MAX(files->name_changes_synced, file->name_changes_due);
        }
        file->done(file->context, -result);
    }
}

static void sync_file(struct env *env, struct env_file *file,
                      void (*done)(void *context, int error), void *context)
{
    REQUIRE(file->sync.wanted == 0);
    file->short_writes = 0;
    file->done = done;
    file->context = context;
    file->name_changes_due = host_of(env)->files->name_changes;
    start_step(file, file->fd, LOOP_SYNC_FILE);
}

static void close_file(struct env *env, struct env_file *file)
{
    REQUIRE(file->host == host_of(env));
    file->host->files->closing_count++;
    file_window_close(&file->window);
    start_step(file, file->fd, LOOP_CLOSE);
}

static int open_file(struct env *env, const char *name, bool create, struct env_file **file,
                     uint64_t *size)
{
    struct files *files = host_of(env)->files;
    int fd = openat(files->folder, name, O_RDWR | O_CLOEXEC | (create ? O_CREAT : 0), 0600);
    if (fd < 0) {
        return errno;
    }
    off_t end = lseek(fd, 0, SEEK_END);
    if (end < 0) {
        int failure = errno;
        close(fd);
        return failure;
    }
    files->name_changes += create;
    *size = (uint64_t)end;
    *file = memory_allocate(sizeof **file);
    **file = (struct env_file){
        .host = host_of(env), .fd = fd, .size = *size, .sync = {.report = on_step}};
    return 0;
}

static int read_file(struct env *env, struct env_file *file, uint64_t offset, void *out,
                     size_t size)
{
    (void)env;
    ssize_t count = pread(file->fd, out, size, (off_t)offset);
    return count < 0 ? errno : (size_t)count < size ? EIO : 0;
}

static int write_file(struct env *env, struct env_file *file, uint64_t offset, struct slice bytes)
{
    (void)env;
    file->short_writes = bytes.size <= MAPPED_WRITE_BYTES_MAX ? file->short_writes + 1 : 0;
    if (file->short_writes > WRITES_BEFORE_MAPPING && offset + bytes.size <= file->size &&
        file_window_write(&file->window, file->fd, offset, bytes)) {
        return 0;
    }
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count =
            pwrite(file->fd, bytes.data + done, bytes.size - done, (off_t)(offset + done));
        if (count < 0) {
            return errno;
        }
        done += (size_t)count;
        file->size = MAX(file->size, offset + done);
    }
    return 0;
}

static int truncate_file(struct env *env, struct env_file *file, uint64_t size)
{
    (void)env;
    file->size = MIN(file->size, size);
    return ftruncate(file->fd, (off_t)size) == 0 ? 0 : errno;
}

static int remove_file(struct env *env, const char *name)
{
    struct files *files = host_of(env)->files;
    files->name_changes++;
    int fd = openat(files->folder, name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    int failure = unlinkat(files->folder, name, 0) == 0 ? 0 : errno;
    if (fd >= 0) {
        removed_file_free(fd);
    }
    return failure;
}

static int store_quorum_switch(struct env *env, node_id cause)
{
    return switch_file_store(host_of(env)->setup->data_folder, cause);
}

bool files_are_closing(const struct host *host)
{
    return host->files->closing_count > 0;
}

bool files_open(struct host *host, struct error *error)
{
    int data_folder = host->setup->data_folder;
    struct setup_name name = setup_name(host->env.self, "");
    bool exists = mkdirat(data_folder, name.text, 0700) == 0 || errno == EEXIST;
    int folder = exists ? openat(data_folder, name.text, O_DIRECTORY | O_CLOEXEC) : -1;
    host->files = memory_allocate(sizeof *host->files);
    *host->files = (struct files){
        .folder = folder,
        /* Opened afresh, since the launcher's descriptor may be one that cannot be synced. */
        .parent_folder = folder >= 0 ? openat(data_folder, ".", O_DIRECTORY | O_CLOEXEC) : -1,
        /* An earlier process may have died with names unsynced. */
        .name_changes = 1,
    };
    host->operations.file_open = open_file;
    host->operations.file_read = read_file;
    host->operations.file_write = write_file;
    host->operations.file_truncate = truncate_file;
    host->operations.file_sync = sync_file;
    host->operations.file_close = close_file;
    host->operations.file_remove = remove_file;
    host->operations.store_quorum_switch = store_quorum_switch;
    return host->files->parent_folder >= 0 ||
           error_set(error, "cannot open the folder %s: %s", name.text, strerror(errno));
}
