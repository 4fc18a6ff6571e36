/*
 * One process's event loop, on io_uring or on epoll. An owner says which jobs it wants done on a
 * descriptor. That only sets bits; loop_run takes the changes to the kernel in one batch, and is
 * the only place that calls back.
 *
 * A descriptor is closed, and its source given back, only once the kernel has finished with both,
 * so a late completion can never reach whoever reuses either.
 */
#pragma once

#include "base/error.h"
#include "base/slice.h"

#include <sys/queue.h>

/* A negative result is an errno value, and ends the job. */
enum loop_job {
    /* These report again and again, until stopped. */
    LOOP_WATCH,   /* something new is readable; edge-triggered, and a source's only job */
    LOOP_ACCEPT,  /* the result is a connection */
    LOOP_RECEIVE, /* the result counts bytes at `data`, and 0 ends it; some may follow a stop */
    LOOP_HANGUP,  /* the result holds POLLRDHUP, POLLHUP or POLLERR; a receive needs it to end */
    /* These report once. */
    LOOP_SEND, /* the result counts the bytes of `output` that went */
    LOOP_SYNC_FILE,
    LOOP_SYNC_FOLDER,
    /* Silences the other jobs and closes the descriptor, if any. The source may then be freed. */
    LOOP_CLOSE,
};

struct loop_source {
    int fd;
    /* A watch needs only this, and nothing if it is only there to end a wait. */
    void (*readable)(struct loop_source *source);
    void (*report)(struct loop_source *source, enum loop_job job, int result, const uint8_t *data);
    /* Asked at the last moment. The bytes must stay put until the send or the close reports. */
    struct slice (*output)(struct loop_source *source);

    /* The rest is the loop's, and starts zeroed. Sets of jobs have a bit for each. */
    unsigned wanted;
    unsigned active;
    union {
        struct {
            unsigned cancelled;
            bool is_starved; /* its receive waits for its turn at the buffers */
            bool has_hung_up;
            TAILQ_ENTRY(loop_source) among_starved;
        } uring;
        uint32_t epoll_events;
    };
    bool changed;
    TAILQ_ENTRY(loop_source) link;
};

struct loop;

/* Null, with errno set, if the kernel refuses. A loop lasts as long as its process. */
struct loop *loop_create_uring(void);
struct loop *loop_create_epoll(void);

/* Whether that many processes can each have an io_uring. If not, `why` has the likely cause. */
bool loop_probe_uring(unsigned process_count, struct error *why);

void loop_start(struct loop *loop, struct loop_source *source, enum loop_job job);
void loop_stop(struct loop *loop, struct loop_source *source, enum loop_job job);

/* True if loop_run has something to do. It must then be called next, with no change to a source. */
bool loop_has_work(struct loop *loop);

/* Submits the changes, waits up to `timeout_ns` (or NEVER) for a report, and makes those that are
 * ready. It may return early. */
void loop_run(struct loop *loop, int64_t timeout_ns);
