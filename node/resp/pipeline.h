/*
 * One connection's commands in progress. Each request is a step, or on several keys a step for
 * each. Steps run concurrently within a bounded window, except that:
 *
 * - steps on one name run one after another;
 * - steps on keys, on locks and on channels never overlap, so a pipeline's writes stay inside its
 *   lock, and are done before the message that tells of them;
 * - a barrier overlaps nothing: it starts after all earlier steps, and ends before any later one;
 * - nothing is taken in behind a step that may wait, though see overtaking.h.
 *
 * Replies come out in the order of requests. A step may finish inside its own `run`: finishing only
 * takes note, and the session's next `resp_pipeline_advance` acts on it.
 *
 * A request is parsed straight into its step, and a node's connections share their spare steps. So
 * a small request allocates nothing, and an idle connection holds nothing.
 */
#pragma once

#include "node/resp/parser.h"
#include "node/resp/writer.h"

#include <sys/queue.h>

enum {
    RESP_PIPELINE_STEPS_MAX = 128,
    /* No step is issued while this much is held in requests, replies and the client's backlog. */
    RESP_PIPELINE_BYTES = 4 << 20,
    /* The same until the client has authenticated. */
    RESP_PIPELINE_STRANGER_BYTES = 64 << 10,
    /* Any read may fetch this much. */
    RESP_SMALL_BYTES_MAX = 16 << 10,
};

struct dynamo_result;
struct resp_session;
struct resp_step;

typedef void resp_describer(struct resp_step *step, const struct dynamo_result *result);

enum resp_access {
    RESP_ACCESS_LOCAL, /* it needs nothing but this node, and runs as soon as it is taken */
    RESP_ACCESS_READ,  /* changes nothing, so it may be repeated, or skipped if nobody listens */
    RESP_ACCESS_WRITE,
    RESP_ACCESS_LOCK,
    RESP_ACCESS_PUBLISH,
    RESP_ACCESS_BARRIER,
};

enum resp_step_state {
    RESP_STEP_QUEUED,
    RESP_STEP_RUNNING,
    RESP_STEP_POSTPONED, /* its reply would find no room; it runs when it is the oldest */
    RESP_STEP_FINISHED,
};

/* See admission.h. */
struct resp_step_admission {
    struct resp_admission_queue *queue;
    bool is_admitted;
    size_t bytes;
    int64_t since_ns; /* it has waited, or been admitted; NEVER if neither */
};

struct resp_step {
    struct resp_session *session;
    struct resp_server *server;
    const struct resp_command *command; /* null if it is not served */
    void (*run)(struct resp_step *step);
    const struct slice *arguments; /* for a key of a batch, the second is that key */
    size_t count;
    struct slice key;
    struct resp_transaction *transaction; /* for EXEC */
    struct resp_intercepted *intercepted; /* or null; see intercept.h */
    struct resp_writer reply;
    enum resp_access access;
    bool missed_strict_quorum;
    bool may_wait; /* for a lock, for the leader, or for what later commands depend on */
    union {        /* what its command keeps while it runs */
        resp_describer *describe;
        struct locks_request *lock_request;
        struct resp_overtaker *overtaker;
        size_t listed_count;
    };

    /* The pipeline's own. */
    enum resp_step_state state;
    struct resp_batch *batch; /* null unless its request may have several keys */
    size_t request_bytes;
    size_t fetched_bytes; /* what its read is expected to bring */
    size_t held_bytes;
    struct resp_step_admission admission;
    int64_t began_ns; /* when it first asked for admission; NEVER if its latency is not counted */
    uint64_t name_hash;
    struct resp_step *next_on_name;
    STAILQ_ENTRY(resp_step) in_order;
    STAILQ_ENTRY(resp_step) in_ready; /* or among those that wait for admission */
    /* A spare step keeps these, and its reply's buffer. */
    struct resp_parser request;
    struct buffer encoded; /* an atomic command */
};

STAILQ_HEAD(resp_step_queue, resp_step);

/* What a node's pipelines share. A zeroed one is empty. */
struct resp_step_pool {
    ARRAY(struct resp_step *) spare;
};

struct resp_pipeline {
    struct resp_step_queue steps;
    struct resp_step_queue ready;
    struct resp_step *issuing; /* taken, but it or some of its keys are not yet among `steps` */
    size_t held_bytes;
    uint32_t last_read_bytes;
    uint32_t last_written_reply_bytes; /* as of GETSET, or a script */
    uint8_t step_count;
    uint8_t unfinished_count;
    bool waiting;                   /* a step that may wait is unfinished */
    enum resp_access latest_access; /* every unfinished step may overlap with it */
    /* Unfinished steps by their names' hashes. Where it is 0, a new step need look for no other. */
    uint8_t name_counts[2 * RESP_PIPELINE_STEPS_MAX];
};

void resp_pipeline_init(struct resp_pipeline *pipeline);
/* Nothing may finish a step afterwards. */
void resp_pipeline_free(struct resp_pipeline *pipeline);
void resp_step_pool_free(struct resp_step_pool *pool);

/* Whether the session's output ends in the middle of a reply. */
bool resp_pipeline_is_streaming(const struct resp_pipeline *pipeline);
bool resp_pipeline_has_room(const struct resp_session *session);
/* Moves finished replies to the output and starts at most one step. False if it did nothing. */
bool resp_pipeline_advance(struct resp_session *session);

/* For a request to be parsed into. */
struct resp_step *resp_step_create(struct resp_session *session);
void resp_step_destroy(struct resp_step *step);
/* Puts it in a pipeline that has room. If it has a reply already, it is not run. */
void resp_step_submit(struct resp_step *step);

/* It has been admitted, or its turn on its name has come, and runs at the next advance. */
void resp_step_resume(struct resp_step *step);
/* It did nothing, as its read needs more than was admitted. It will be run again. */
void resp_step_readmit(struct resp_step *step, size_t needed_bytes);
/* It failed, or succeeded without a quorum of the key's own replicas. */
void resp_step_note_missed_quorum(struct resp_step *step);
void resp_step_finish(struct resp_step *step);
/* Finishes with the cluster's error. Its request's steps that have not started never will. */
void resp_step_fail(struct resp_step *step, const char *error);
