#include "node/resp/pipeline.h"

#include "base/prefetch.h"
#include "node/resp/command.h"

#include <xxhash.h>

enum {
    /* The window allows for what reads are expected to fetch. When that was too little, a large
     * read that would pass this waits until it is the oldest. */
    HELD_BYTES_MAX = 2 * RESP_PIPELINE_BYTES,
    SPARE_STEPS_MAX = 256,
    SPARE_BYTES_MAX = 10 << 10,
    HELD_LIST_BYTES_MAX = 1 << 20,
};

/* A request on several keys. Its steps' integers are summed, their values listed, and their OKs
 * made one. If one fails, the reply is its error. */
struct resp_batch {
    struct resp_step *request;
    size_t key_count;
    size_t issued_count;
    size_t gathered_count;
    int64_t sum;
    struct buffer error; /* of the first step that failed */
    struct buffer list;  /* elements held back, so that an error can still replace them */
    bool streaming;      /* the list grew too long for that */
};

struct resp_step *resp_step_create(struct resp_session *session)
{
    struct resp_step_pool *pool = &session->server->step_pool;
    struct resp_step *step = pool->spare.count > 0 ? pool->spare.items[--pool->spare.count]
                                                   : memory_zeroed(1, sizeof *step);
    if (pool->spare.count > 0) {
        prefetch(pool->spare.items[pool->spare.count - 1], sizeof *step);
    }
    struct buffer reply = step->reply.bytes;
    memset(step, 0, offsetof(struct resp_step, request));
    step->session = session;
    step->server = session->server;
    step->reply = (struct resp_writer){reply, session->protocol};
    step->admission.since_ns = NEVER;
    step->began_ns = NEVER;
    return step;
}

static void free_step(struct resp_step *step)
{
    resp_parser_free(&step->request);
    buffer_free(&step->encoded);
    buffer_free(&step->reply.bytes);
    free(step);
}

void resp_step_destroy(struct resp_step *step)
{
    struct resp_step_pool *pool = &step->server->step_pool;
    resp_transaction_destroy(step->transaction);
    if (step->intercepted != NULL) {
        resp_intercept_forget(step);
    }
    if (pool->spare.count == SPARE_STEPS_MAX || step->request.state != RESP_PARSER_START ||
        step->encoded.capacity + step->request.line.capacity + step->request.bytes.capacity +
                step->reply.bytes.capacity >
            SPARE_BYTES_MAX) {
        free_step(step);
        return;
    }
    resp_parser_release(&step->request);
    step->reply.bytes.size = 0;
    ARRAY_PUSH(&pool->spare, step);
}

void resp_step_pool_free(struct resp_step_pool *pool)
{
    for (size_t i = 0; i < pool->spare.count; i++) {
        free_step(pool->spare.items[i]);
    }
    ARRAY_FREE(&pool->spare);
}

static void destroy_batch(struct resp_batch *batch)
{
    resp_step_destroy(batch->request);
    buffer_free(&batch->error);
    buffer_free(&batch->list);
    free(batch);
}

/* Takes a batch's finished steps in order, and writes its reply to `out`. */
static void gather(struct resp_batch *batch, struct slice element, struct resp_writer *out)
{
    REQUIRE(batch->gathered_count < batch->issued_count);
    bool is_last = batch->gathered_count + 1 == batch->key_count;
    if (batch->streaming) {
        buffer_append(&out->bytes, element);
    } else if (batch->error.size > 0 || element.size == 0 || element.data[0] == '+') {
        struct slice reply = batch->error.size > 0 ? buffer_slice(&batch->error) : element;
        buffer_append(&out->bytes, slice_prefix(reply, is_last ? reply.size : 0));
    } else if (element.data[0] == ':') {
        batch->sum += element.data[1] == '1';
        if (is_last) {
            resp_write_integer(out, batch->sum);
        }
    } else if (!is_last && batch->list.size + element.size <= HELD_LIST_BYTES_MAX) {
        buffer_append(&batch->list, element);
    } else {
        resp_write_array(out, batch->key_count);
        buffer_append(&out->bytes, buffer_slice(&batch->list));
        buffer_append(&out->bytes, element);
        buffer_free(&batch->list);
        batch->streaming = true;
    }
}

void resp_pipeline_init(struct resp_pipeline *pipeline)
{
    *pipeline = (struct resp_pipeline){0};
    STAILQ_INIT(&pipeline->steps);
    STAILQ_INIT(&pipeline->ready);
}

static void remove_oldest_step(struct resp_pipeline *pipeline)
{
    struct resp_step *step = STAILQ_FIRST(&pipeline->steps);
    STAILQ_REMOVE_HEAD(&pipeline->steps, in_order);
    pipeline->step_count--;
    pipeline->held_bytes -= step->held_bytes;
    REQUIRE_IF(pipeline->step_count == 0, pipeline->held_bytes == 0);
    if (step->batch != NULL && ++step->batch->gathered_count == step->batch->key_count) {
        destroy_batch(step->batch);
    }
    resp_step_destroy(step);
}

void resp_pipeline_free(struct resp_pipeline *pipeline)
{
    while (!STAILQ_EMPTY(&pipeline->steps)) {
        remove_oldest_step(pipeline);
    }
    if (pipeline->issuing != NULL && pipeline->issuing->batch != NULL) {
        destroy_batch(pipeline->issuing->batch);
    } else if (pipeline->issuing != NULL) {
        resp_step_destroy(pipeline->issuing);
    }
}

/* Its request, and `reply_bytes` that it has or expects. */
static void hold(struct resp_step *step, size_t reply_bytes)
{
    size_t bytes = step->request_bytes + reply_bytes;
    step->session->pipeline.held_bytes += bytes - step->held_bytes;
    step->held_bytes = bytes;
}

static size_t unsent_bytes(const struct resp_session *session)
{
    return resp_session_backlog(session) + session->output.bytes.size;
}

static bool window_is_open(const struct resp_session *session)
{
    const struct resp_pipeline *pipeline = &session->pipeline;
    return pipeline->step_count < RESP_PIPELINE_STEPS_MAX && !pipeline->waiting &&
           unsent_bytes(session) + pipeline->held_bytes < resp_session_window_bytes(session);
}

bool resp_pipeline_is_streaming(const struct resp_pipeline *pipeline)
{
    const struct resp_step *oldest =
        pipeline->step_count > 0 ? STAILQ_FIRST(&pipeline->steps) : pipeline->issuing;
    return oldest != NULL && oldest->batch != NULL && oldest->batch->streaming;
}

bool resp_pipeline_has_room(const struct resp_session *session)
{
    return session->pipeline.issuing == NULL && window_is_open(session);
}

/* A step is expected to fetch what the last of its kind did, until the replicas say otherwise. */
static bool has_room_to_fetch(struct resp_step *step)
{
    struct resp_pipeline *pipeline = &step->session->pipeline;
    bool reads = step->access == RESP_ACCESS_READ;
    if (step->admission.is_admitted || (!reads && step->access != RESP_ACCESS_WRITE)) {
        return true;
    }
    step->fetched_bytes = MAX(step->fetched_bytes, reads ? pipeline->last_read_bytes
                                                         : pipeline->last_written_reply_bytes);
    hold(step, 0);
    /* The oldest step does not count the others, which can leave only after it. */
    size_t others_bytes = step == STAILQ_FIRST(&pipeline->steps) ? 0 : pipeline->held_bytes;
    if (step->fetched_bytes > RESP_SMALL_BYTES_MAX &&
        unsent_bytes(step->session) + others_bytes >= HELD_BYTES_MAX) {
        step->state = RESP_STEP_POSTPONED;
        return false;
    }
    hold(step, step->fetched_bytes);
    return true;
}

static void start(struct resp_step *step)
{
    REQUIRE(step->state == RESP_STEP_QUEUED || step->state == RESP_STEP_POSTPONED);
    step->state = RESP_STEP_RUNNING;
    if (step->batch != NULL) {
        buffer_append(&step->reply.bytes, buffer_slice(&step->batch->error));
    }
    bool is_pointless = step->access == RESP_ACCESS_READ && step->session->client == NULL;
    if (step->reply.bytes.size == 0 && !is_pointless && has_room_to_fetch(step) &&
        resp_admission_enter(step)) {
        step->run(step);
    }
    if (step->state == RESP_STEP_RUNNING && (step->reply.bytes.size > 0 || is_pointless)) {
        resp_step_finish(step);
    }
}

static bool has_name(const struct resp_step *step)
{
    return step->access >= RESP_ACCESS_READ && step->access <= RESP_ACCESS_LOCK;
}

static uint8_t *name_count_of(const struct resp_step *step)
{
    struct resp_pipeline *pipeline = &step->session->pipeline;
    return &pipeline->name_counts[step->name_hash % COUNT_OF(pipeline->name_counts)];
}

/* False if no unfinished step has its name. */
static bool queue_on_name(struct resp_step *step)
{
    struct slice name = step->key;
    step->name_hash = XXH3_64bits(name.data, name.size);
    if ((*name_count_of(step))++ == 0) {
        return false;
    }
    for (struct resp_step *other = STAILQ_FIRST(&step->session->pipeline.steps); other != step;
         other = STAILQ_NEXT(other, in_order)) {
        if (other->name_hash == step->name_hash && other->state != RESP_STEP_FINISHED &&
            other->next_on_name == NULL && slice_equal(other->key, name)) {
            other->next_on_name = step;
            return true;
        }
    }
    return false;
}

static void issue(struct resp_step *step)
{
    struct resp_pipeline *pipeline = &step->session->pipeline;
    REQUIRE(pipeline->step_count < RESP_PIPELINE_STEPS_MAX && !pipeline->waiting);
    STAILQ_INSERT_TAIL(&pipeline->steps, step, in_order);
    pipeline->step_count++;
    pipeline->unfinished_count++;
    pipeline->waiting = step->may_wait;
    if (step->access != RESP_ACCESS_LOCAL) {
        pipeline->latest_access = step->access;
        for (size_t i = 1; i < step->count; i++) {
            step->request_bytes += sizeof(struct slice) + step->arguments[i].size;
        }
        hold(step, 0);
    }
    if (!has_name(step) || !queue_on_name(step)) {
        start(step);
    }
}

/* The request that is being issued, or the next key of it. */
static struct resp_step *take_next_step(struct resp_pipeline *pipeline)
{
    struct resp_step *request = pipeline->issuing;
    struct resp_batch *batch = request->batch;
    if (batch == NULL || batch->issued_count + 1 == batch->key_count) {
        pipeline->issuing = NULL;
    }
    if (batch == NULL) {
        return request;
    }
    struct resp_step *step = resp_step_create(request->session);
    size_t stride = request->command->shape.key_stride;
    step->command = request->command;
    step->access = request->access;
    step->arguments = &request->arguments[batch->issued_count++ * stride];
    step->count = 1 + stride;
    step->key = step->arguments[1];
    step->run = request->run;
    step->batch = batch;
    step->admission.since_ns = batch->issued_count == 1 ? request->admission.since_ns : NEVER;
    return step;
}

static bool may_overlap(const struct resp_pipeline *pipeline, enum resp_access access)
{
    return pipeline->unfinished_count == 0 || access == RESP_ACCESS_LOCAL ||
           (pipeline->latest_access <= RESP_ACCESS_WRITE && access <= RESP_ACCESS_WRITE) ||
           (pipeline->latest_access == access && access != RESP_ACCESS_BARRIER);
}

void resp_step_submit(struct resp_step *step)
{
    struct resp_pipeline *pipeline = &step->session->pipeline;
    REQUIRE(pipeline->issuing == NULL);
    if (step->reply.bytes.size > 0) {
        step->access = RESP_ACCESS_LOCAL;
    } else if (has_name(step) && step->command->shape.last_key < 0 && !step->may_wait) {
        step->batch = memory_allocate(sizeof *step->batch);
        *step->batch =
            (struct resp_batch){.request = step, .key_count = resp_step_keys(step).count};
    }
    if (step->batch == NULL && may_overlap(pipeline, step->access)) {
        issue(step);
    } else {
        pipeline->issuing = step;
    }
}

/* Moves the oldest step's reply to the output. False if a fault withholds it. */
static bool collect(struct resp_step *step)
{
    struct resp_batch *batch = step->batch;
    struct resp_step *request = batch != NULL ? batch->request : step;
    struct resp_writer *output = &step->session->output;
    bool is_last = batch == NULL || batch->gathered_count + 1 == batch->key_count;
    if (request->intercepted != NULL && is_last && resp_intercept_withholds(request)) {
        return false;
    }
    size_t offset = output->bytes.size;
    if (batch != NULL) {
        gather(batch, buffer_slice(&step->reply.bytes), output);
    } else {
        buffer_append(&output->bytes, buffer_slice(&step->reply.bytes));
    }
    if (request->intercepted != NULL) {
        resp_intercept_reply(request, offset, is_last);
    }
    if (step->began_ns != NEVER && step->access != RESP_ACCESS_PUBLISH) {
        ARRAY_PUSH(&step->server->untimed, step->began_ns);
    }
    return true;
}

bool resp_pipeline_advance(struct resp_session *session)
{
    struct resp_pipeline *pipeline = &session->pipeline;
    unsigned count_before = pipeline->step_count;
    struct resp_step *oldest;
    while ((oldest = STAILQ_FIRST(&pipeline->steps)) != NULL &&
           oldest->state == RESP_STEP_FINISHED && collect(oldest)) {
        remove_oldest_step(pipeline);
    }
    REQUIRE(pipeline->unfinished_count <= pipeline->step_count);
    struct resp_step *ready = STAILQ_FIRST(&pipeline->ready);
    if (ready != NULL) {
        STAILQ_REMOVE_HEAD(&pipeline->ready, in_ready);
        start(ready);
    } else if (oldest != NULL && oldest->state == RESP_STEP_POSTPONED &&
               unsent_bytes(session) < RESP_PIPELINE_BYTES) {
        start(oldest);
    } else if (pipeline->issuing != NULL && window_is_open(session) &&
               may_overlap(pipeline, pipeline->issuing->access)) {
        issue(take_next_step(pipeline));
    } else {
        return pipeline->step_count < count_before;
    }
    return true;
}

void resp_step_resume(struct resp_step *step)
{
    REQUIRE(step->state != RESP_STEP_FINISHED);
    step->state = RESP_STEP_QUEUED;
    STAILQ_INSERT_TAIL(&step->session->pipeline.ready, step, in_ready);
    resp_session_wake(step->session);
}

void resp_step_readmit(struct resp_step *step, size_t needed_bytes)
{
    resp_admission_leave(step, NULL);
    REQUIRE(step->state == RESP_STEP_RUNNING && step->reply.bytes.size == 0);
    step->fetched_bytes = needed_bytes;
    resp_step_resume(step);
}

void resp_step_note_missed_quorum(struct resp_step *step)
{
    step->session->missed_strict_quorum = true;
    (step->batch != NULL ? step->batch->request : step)->missed_strict_quorum = true;
}

void resp_step_finish(struct resp_step *step)
{
    struct resp_pipeline *pipeline = &step->session->pipeline;
    REQUIRE(step->state == RESP_STEP_RUNNING);
    REQUIRE_IF(step->may_wait, pipeline->waiting);
    resp_admission_leave(step, NULL);
    step->state = RESP_STEP_FINISHED;
    hold(step, step->reply.bytes.size);
    pipeline->unfinished_count--;
    pipeline->waiting &= !step->may_wait;
    if (step->reply.bytes.size > 0 && step->reply.bytes.data[0] == '-' &&
        resp_command_concerns_keys(step->command)) {
        resp_step_note_missed_quorum(step);
    }
    if (has_name(step)) {
        (*name_count_of(step))--;
    }
    if (step->next_on_name != NULL) {
        resp_step_resume(step->next_on_name);
    }
    resp_session_wake(step->session);
}

void resp_step_fail(struct resp_step *step, const char *error)
{
    resp_admission_leave(step, error);
    struct error explained;
    /* Commands on locks and channels need a leader. */
    if (!resp_command_concerns_keys(step->command) &&
        strncmp(error, "UNAVAILABLE", strlen("UNAVAILABLE")) == 0) {
        error_set(&explained, "%s", error);
        election_explain_disks(step->server->coord->election, &explained);
        error = explained.text;
    }
    buffer_clear(&step->reply.bytes);
    resp_refuse(step, "%s", error);
    if (step->batch != NULL && step->batch->error.size == 0) {
        buffer_append(&step->batch->error, buffer_slice(&step->reply.bytes));
    }
    resp_step_finish(step);
}
