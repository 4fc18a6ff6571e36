/* Freeing a removed file, on a disk that takes as long as the test says. */
#include "node/io/removed_file.h"
#include "tests/support/test.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FILE_BYTES = 50 << 20,
};

static sem_t disk_is_ready;
static _Atomic unsigned cut_count;
static _Atomic bool has_cut_on_main_thread;

/* Takes the place of the C library's. */
int ftruncate(int fd, off_t length)
{
    if (gettid() == getpid()) {
        has_cut_on_main_thread = true;
    } else {
        sem_wait(&disk_is_ready);
        sem_post(&disk_is_ready);
    }
    cut_count++;
    return (int)syscall(SYS_ftruncate, fd, length);
}

/* The size that a file is left with, once its descriptor has been closed. */
static off_t size_after_freeing(bool keeps_a_name)
{
    sem_init(&disk_is_ready, 0, 0);
    cut_count = 0;
    char path[] = P_tmpdir "/ringside-removed-XXXXXX";
    int fd = mkstemp(path);
    int watcher = open(path, O_RDONLY | O_CLOEXEC);
    CHECK(truncate(path, FILE_BYTES) == 0 && flock(fd, LOCK_EX) == 0);
    CHECK(keeps_a_name || unlink(path) == 0);

    removed_file_free(fd);
    sem_post(&disk_is_ready);
    CHECK(flock(watcher, LOCK_EX) == 0); /* waits for the close */

    off_t size = lseek(watcher, 0, SEEK_END);
    close(watcher);
    CHECK(!keeps_a_name || unlink(path) == 0);
    return size;
}

TEST(a_removed_file_is_freed_in_steps_that_the_caller_does_not_wait_for)
{
    CHECK_EQUAL(size_after_freeing(false), 0);
    CHECK(!has_cut_on_main_thread);
    CHECK(cut_count > 10);
}

TEST(a_file_that_a_backup_links_to_is_left_whole)
{
    CHECK_EQUAL(size_after_freeing(true), FILE_BYTES);
}
