#include "cli/live/background.h"

#include "base/duration.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void background_start(void *(*run)(void *context), void *context)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure != 0) {
        fprintf(stderr, "cannot start a thread: %s; raise 'ulimit -u'\n", strerror(failure));
        exit(EXIT_FAILURE);
    }
    pthread_detach(thread);
}

void background_sleep(int64_t duration_ns)
{
    nanosleep(&(struct timespec){duration_ns / SECOND, duration_ns % SECOND}, NULL);
}
