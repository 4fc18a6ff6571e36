#include "tests/support/workers.h"

#include "base/memory.h"

#include <signal.h>
#include <stdio.h>

enum {
    RECONNECT_PAUSE_US = 2000
};

static _Thread_local redisReply *last_reply;

const redisReply *worker_call(struct worker *worker, const char *format, ...)
{
    freeReplyObject(last_reply);
    va_list arguments;
    va_start(arguments, format);
    last_reply = redisvCommand(worker->connection, format, arguments);
    va_end(arguments);
    return last_reply;
}

bool worker_complain(struct worker *worker, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(worker->complaint.text, sizeof worker->complaint.text, format, arguments);
    va_end(arguments);
    worker->has_complained = true;
    return false;
}

static void *work(void *context)
{
    struct worker *worker = context;
    while (!worker->crew->stopping && !worker->has_complained) {
        worker->connection = cluster_try_connect(worker->crew->cluster, worker->node);
        if (worker->connection == NULL) {
            usleep(RECONNECT_PAUSE_US);
            continue;
        }
        while (!worker->crew->stopping && worker->crew->round(worker)) {
            worker->rounds++;
        }
        redisFree(worker->connection);
    }
    freeReplyObject(last_reply);
    return NULL;
}

static void join_all(struct workers *crew)
{
    if (!atomic_exchange(&crew->stopping, true)) {
        for (unsigned i = 0; i < crew->count; i++) {
            pthread_join(crew->each[i].thread, NULL);
        }
    }
}

static void destroy(void *context)
{
    join_all(context);
    free(context);
}

struct workers *workers_create(struct cluster *cluster, bool (*round)(struct worker *worker),
                               void *shared)
{
    signal(SIGPIPE, SIG_IGN);
    struct workers *crew = memory_zeroed(1, sizeof *crew);
    crew->cluster = cluster;
    crew->round = round;
    crew->shared = shared;
    test_defer(destroy, crew);
    return crew;
}

void workers_add(struct workers *crew, unsigned node)
{
    CHECK(crew->count < WORKERS_MAX);
    struct worker *worker = &crew->each[crew->count];
    *worker = (struct worker){.crew = crew, .index = crew->count, .node = node};
    CHECK(pthread_create(&worker->thread, NULL, work, worker) == 0);
    crew->count++;
}

static void check_no_complaint(const struct workers *crew)
{
    for (unsigned i = 0; i < crew->count; i++) {
        if (crew->each[i].has_complained) {
            FAIL("the client of node %u: %s", crew->each[i].node, crew->each[i].complaint.text);
        }
    }
}

static bool has_done(const struct worker *worker, uint64_t rounds)
{
    check_no_complaint(worker->crew);
    return worker->rounds >= rounds;
}

void workers_await_rounds(struct workers *crew, uint64_t rounds, unsigned excused)
{
    uint64_t goals[WORKERS_MAX] = {0};
    for (unsigned i = 0; i < crew->count; i++) {
        goals[i] = crew->each[i].rounds + rounds;
    }
    for (unsigned i = 0; i < crew->count; i++) {
        AWAIT(crew->each[i].node == excused || has_done(&crew->each[i], goals[i]));
    }
}

void workers_stop(struct workers *crew)
{
    join_all(crew);
    check_no_complaint(crew);
}
