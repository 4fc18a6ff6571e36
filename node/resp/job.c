#include "node/resp/job.h"

enum {
    /* A smaller request shares its job's allocation; a larger one is taken from the parser. */
    COPIED_BYTES_MAX = 16 << 10,
    HELD_LIST_BYTES_MAX = 1 << 20,
};

struct resp_job *resp_job_create(struct slabs *slabs, const struct resp_plan *plan,
                                 struct resp_parser *request, enum resp_protocol protocol)
{
    size_t count = request->arguments.count;
    bool copied = request->bytes.size <= COPIED_BYTES_MAX;
    size_t bytes =
        sizeof(struct resp_job) + count * sizeof(struct slice) + (copied ? request->bytes.size : 0);
    struct resp_job *job = slab_allocate(slabs, bytes);
    *job = (struct resp_job){
        .plan = *plan, .protocol = protocol, .bytes = bytes, .argument_count = count};
    const uint8_t *next = request->bytes.data;
    if (copied) {
        next = memcpy(&job->arguments[count], next, request->bytes.size);
    } else {
        job->taken_bytes = request->bytes;
        request->bytes = (struct buffer){0};
    }
    for (size_t i = 0; i < count; i++) {
        job->arguments[i] = slice_of(next, request->arguments.items[i].size);
        next += job->arguments[i].size;
    }
    return job;
}

void resp_job_destroy(struct slabs *slabs, struct resp_job *job)
{
    free(job->error.bytes.data);
    free(job->list.bytes.data);
    free(job->taken_bytes.data);
    slab_release(slabs, job, job->bytes);
}

static void gather_element(struct resp_job *job, const struct resp_step *step,
                           struct resp_writer *out)
{
    struct slice element = buffer_slice(&step->reply.bytes);
    if (job->streaming) {
        buffer_append(&out->bytes, element.size > 0 ? element : buffer_slice(&job->error.bytes));
        return;
    }
    if (resp_job_has_failed(job)) {
        return;
    }
    if (job->gathered_count < job->key_count &&
        job->list.bytes.size + element.size <= HELD_LIST_BYTES_MAX) {
        buffer_append(&job->list.bytes, element);
        return;
    }
    resp_write_array(out, job->key_count);
    buffer_append(&out->bytes, buffer_slice(&job->list.bytes));
    buffer_append(&out->bytes, element);
    buffer_free(&job->list.bytes);
    job->streaming = true;
}

bool resp_job_gather(struct resp_job *job, const struct resp_step *step, struct resp_writer *out)
{
    job->gathered_count++;
    job->sum += step->counted;
    if (job->plan.gather == RESP_GATHER_LIST) {
        gather_element(job, step, out);
    }
    if (job->gathered_count < job->key_count) {
        return false;
    }
    if (resp_job_has_failed(job) && !job->streaming) {
        buffer_append(&out->bytes, buffer_slice(&job->error.bytes));
    } else if (job->plan.gather == RESP_GATHER_ONE) {
        buffer_append(&out->bytes, buffer_slice(&step->reply.bytes));
    } else if (job->plan.gather == RESP_GATHER_SUM) {
        resp_write_integer(out, job->sum);
    } else if (job->plan.gather == RESP_GATHER_OK) {
        resp_write_ok(out);
    }
    return true;
}
