#include "node/io/files.h"

#include "base/memory.h"
#include "base/require.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct env_file {
    struct files *files;
    int fd;
    /* A sync points this at the file, then at each folder whose names are not yet safe. */
    struct loop_source sync;
    uint64_t name_changes_due;
    void (*done)(void *context, int error); /* null between syncs */
    void *context;
    bool closed;
};

/* Freeing a large file's pages at once would stall every request for tens of milliseconds. */
#define SHRINK_INTERVAL_NS MILLISECOND
enum {
    SHRINK_BYTES = 256 << 10
};

static void forget_removed(struct files *files)
{
    if (files->removed >= 0) {
        close(files->removed);
    }
    files->removed = -1;
}

/* One that has another name, as in a backup made of links, must be left whole. */
static void shrink_removed(void *context)
{
    struct files *files = context;
    struct stat status;
    if (fstat(files->removed, &status) == 0 && status.st_nlink == 0 &&
        status.st_size > SHRINK_BYTES &&
        ftruncate(files->removed, status.st_size - SHRINK_BYTES) == 0) {
        env_start_real_timer_at(files->env, &files->shrink,
                                env_real_now_ns(files->env) + SHRINK_INTERVAL_NS);
    } else {
        forget_removed(files);
    }
}

bool files_init(struct files *files, struct env *env, struct loop *loop,
                const struct node_setup *setup, struct error *error)
{
    struct setup_name name = setup_name(setup->id, "");
    bool exists = mkdirat(setup->data_folder, name.text, 0700) == 0 || errno == EEXIST;
    *files = (struct files){
        .env = env,
        .loop = loop,
        .removed = -1,
        .shrink = timer_make(shrink_removed, files),
        .folder = exists ? openat(setup->data_folder, name.text, O_DIRECTORY | O_CLOEXEC) : -1,
        /* An earlier process may have died with names unsynced. */
        .name_changes = 1,
    };
    /* Opened afresh, since the launcher's descriptor may be one that cannot be synced. */
    files->parent_folder =
        files->folder >= 0 ? openat(setup->data_folder, ".", O_DIRECTORY | O_CLOEXEC) : -1;
    return files->parent_folder >= 0 ||
           error_set(error, "cannot open the folder %s: %s", name.text, strerror(errno));
}

static void start_step(struct env_file *file, int fd, enum loop_job job)
{
    file->sync.fd = fd;
    loop_start(file->files->loop, &file->sync, job);
}

static void release(struct env_file *file)
{
    close(file->fd);
    start_step(file, -1, LOOP_CLOSE);
}

static void on_step(struct loop_source *source, enum loop_job job, int result, const uint8_t *data)
{
    (void)data;
    struct env_file *file = CONTAINER_OF(source, struct env_file, sync);
    struct files *files = file->files;
    if (job == LOOP_CLOSE) {
        free(file);
        return;
    }
    if (file->closed) {
        release(file);
        return;
    }
    if (result == 0 && source->fd == files->parent_folder) {
        files->parent_synced = true;
    } else if (result == 0 && source->fd == files->folder &&
               files->name_changes_synced < file->name_changes_due) {
        files->name_changes_synced = file->name_changes_due;
    }

    if (result == 0 && files->name_changes_synced < file->name_changes_due) {
        start_step(file, files->folder, LOOP_SYNC_FOLDER);
    } else if (result == 0 && !files->parent_synced) {
        start_step(file, files->parent_folder, LOOP_SYNC_FOLDER);
    } else {
        void (*done)(void *context, int error) = file->done;
        file->done = NULL;
        done(file->context, -result);
    }
}

int files_open(struct files *files, const char *name, bool create, struct env_file **file,
               uint64_t *size)
{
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
    **file = (struct env_file){.files = files, .fd = fd, .sync = {.report = on_step}};
    return 0;
}

int files_remove(struct files *files, const char *name)
{
    files->name_changes++;
    forget_removed(files);
    files->removed = openat(files->folder, name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    env_start_real_timer_at(files->env, &files->shrink, 0);
    return unlinkat(files->folder, name, 0) == 0 ? 0 : errno;
}

int files_read(struct env *env, struct env_file *file, uint64_t offset, void *out, size_t size)
{
    (void)env;
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->fd, (uint8_t *)out + done, size - done, (off_t)(offset + done));
        if (count <= 0) {
            return count < 0 ? errno : EIO;
        }
        done += (size_t)count;
    }
    return 0;
}

int files_write(struct env *env, struct env_file *file, uint64_t offset, struct slice bytes)
{
    (void)env;
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count =
            pwrite(file->fd, bytes.data + done, bytes.size - done, (off_t)(offset + done));
        if (count < 0) {
            return errno;
        }
        done += (size_t)count;
    }
    return 0;
}

int files_truncate(struct env *env, struct env_file *file, uint64_t size)
{
    (void)env;
    return ftruncate(file->fd, (off_t)size) == 0 ? 0 : errno;
}

void files_sync(struct env *env, struct env_file *file, void (*done)(void *context, int error),
                void *context)
{
    (void)env;
    REQUIRE(file->done == NULL);
    file->done = done;
    file->context = context;
    file->name_changes_due = file->files->name_changes;
    start_step(file, file->fd, LOOP_SYNC_FILE);
}

void files_close(struct env *env, struct env_file *file)
{
    (void)env;
    file->closed = true;
    if (file->done == NULL) {
        release(file);
    }
}
