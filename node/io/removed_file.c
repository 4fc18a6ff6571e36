/* On a thread, since a cut can wait a second for the disk to write or discard its blocks. In
 * steps, since freeing a large file's pages at once takes a core for tens of milliseconds. */
#include "node/io/removed_file.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    STEP_BYTES = 4 << 20,
    REST_US = 1000,
    /* Beyond this the disk cannot keep up, and the node must wait for it or fill it. */
    THREADS_MAX = 8,
};

static _Atomic unsigned thread_count;

static void *shrink_and_close(void *context)
{
    int fd = (int)(intptr_t)context;
    struct stat status;
    while (fstat(fd, &status) == 0 && status.st_nlink == 0 && status.st_size > 0 &&
           ftruncate(fd, MAX(status.st_size - STEP_BYTES, 0)) == 0) {
        usleep(REST_US);
    }
    thread_count--;
    close(fd);
    return NULL;
}

void removed_file_free(int fd)
{
    pthread_t thread;
    if (++thread_count <= THREADS_MAX &&
        pthread_create(&thread, NULL, shrink_and_close, (void *)(intptr_t)fd) == 0) {
        pthread_detach(thread);
    } else {
        thread_count--;
        close(fd);
    }
}
