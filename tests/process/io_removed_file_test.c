/* Freeing a removed file, on a disk that takes as long as the test says. */
#include "node/io/removed_file.h"
#include "tests/support/test.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TEMPLATE P_tmpdir "/ringside-removed-XXXXXX"

enum {
    FILE_COUNT = 30,
    FILE_BYTES = 50 << 20,
};

static pthread_mutex_t disk = PTHREAD_MUTEX_INITIALIZER; /* held to stall it */
static _Atomic unsigned cut_count;
static _Atomic bool has_cut_on_main_thread;

/* Takes the place of the C library's. */
int ftruncate(int fd, off_t length)
{
    if (gettid() == getpid()) {
        has_cut_on_main_thread = true;
    } else {
        pthread_mutex_lock(&disk);
        pthread_mutex_unlock(&disk);
    }
    cut_count++;
    return (int)syscall(SYS_ftruncate, fd, length);
}

/* Has a new file freed, and returns another descriptor of it, whose flock waits for the close. */
static int begin_freeing(char path[], bool keeps_a_name)
{
    int fd = mkstemp(path);
    int watcher = open(path, O_RDONLY | O_CLOEXEC);
    CHECK(truncate(path, FILE_BYTES) == 0 && flock(fd, LOCK_EX) == 0);
    CHECK(keeps_a_name || unlink(path) == 0);
    removed_file_free(fd);
    return watcher;
}

static off_t size_once_closed(int watcher)
{
    CHECK(flock(watcher, LOCK_EX) == 0);
    off_t size = lseek(watcher, 0, SEEK_END);
    close(watcher);
    return size;
}

TEST(a_removed_file_is_freed_in_steps_that_the_caller_does_not_wait_for)
{
    pthread_mutex_lock(&disk);
    cut_count = 0;
    int watcher = begin_freeing((char[]){TEMPLATE}, false);
    pthread_mutex_unlock(&disk);
    CHECK_EQUAL(size_once_closed(watcher), 0);
    CHECK(!has_cut_on_main_thread);
    CHECK(cut_count > 10);
}

TEST(removed_files_do_not_pile_up_behind_a_stalled_disk)
{
    pthread_mutex_lock(&disk);
    int watchers[FILE_COUNT];
    unsigned open_count = 0;
    for (size_t i = 0; i < FILE_COUNT; i++) {
        watchers[i] = begin_freeing((char[]){TEMPLATE}, false);
        open_count += flock(watchers[i], LOCK_EX | LOCK_NB) != 0;
    }
    pthread_mutex_unlock(&disk);
    for (size_t i = 0; i < FILE_COUNT; i++) {
        size_once_closed(watchers[i]);
    }
    CHECK(open_count > 0 && open_count <= 8);
}

TEST(a_file_that_a_backup_links_to_is_left_whole)
{
    char path[] = TEMPLATE;
    off_t size = size_once_closed(begin_freeing(path, true));
    unlink(path);
    CHECK_EQUAL(size, FILE_BYTES);
}
