/* Client threads that keep a real cluster busy while a test breaks it. */
#pragma once

#include "base/error.h"
#include "tests/support/cluster.h"

#include <pthread.h>
#include <stdatomic.h>

struct workers;

struct worker {
    struct workers *crew;
    unsigned index;
    unsigned node;
    redisContext *connection;
    _Atomic uint64_t rounds; /* completed */
    struct error complaint;
    _Atomic bool has_complained;
    pthread_t thread;
};

enum {
    WORKERS_MAX = 16
};

struct workers {
    struct cluster *cluster;
    /* One round of work. False if the connection failed: the worker then connects again. */
    bool (*round)(struct worker *worker);
    void *shared;
    _Atomic bool stopping;
    unsigned count;
    struct worker each[WORKERS_MAX];
};

/* They stop at the end of the test at the latest. */
struct workers *workers_create(struct cluster *cluster, bool (*round)(struct worker *worker),
                               void *shared);
void workers_add(struct workers *crew, unsigned node);

/* Waits until each has done this many more rounds, but for the one on node `excused`. Fails the
 * test on any complaint. */
void workers_await_rounds(struct workers *crew, uint64_t rounds, unsigned excused);
void workers_stop(struct workers *crew);

/* For a worker's thread. Null if the connection failed. The reply lasts until its next call. */
const redisReply *worker_call(struct worker *worker, const char *format, ...);
/* Ends the worker. Returns false. */
__attribute__((format(printf, 2, 3))) bool worker_complain(struct worker *worker,
                                                           const char *format, ...);
