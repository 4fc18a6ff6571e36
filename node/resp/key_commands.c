/*
 * The origin's side of plain commands, which see one value where the store may hold siblings, and
 * Ringside's own, which show the store as it is: siblings, contexts, quorums and replicas.
 */
#include "node/resp/command.h"

enum {
    BYTES_AS_COSTLY_AS_A_STEP = 8 << 10
};

static void on_done(void *context, const struct dynamo_result *result)
{
    struct resp_step *step = context;
    if (result->error != NULL) {
        resp_step_fail(step, result->error);
    } else if (result->needed_bytes > 0) {
        resp_step_readmit(step, result->needed_bytes);
    } else if (result->needs_consensus) {
        resp_submit_atomic(step);
    } else {
        size_t size = result->context.size + result->reply.size;
        for (size_t i = 0; i < result->sibling_count; i++) {
            size += result->siblings[i].value.size;
        }
        struct resp_pipeline *pipeline = &step->session->pipeline;
        *(step->access == RESP_ACCESS_READ ? &pipeline->last_read_bytes
                                           : &pipeline->last_written_reply_bytes) = (uint32_t)size;
        step->session->work_in_turn += (unsigned)(size / BYTES_AS_COSTLY_AS_A_STEP);
        if (!result->had_strict_quorum) {
            resp_step_note_missed_quorum(step);
        }
        step->describe(step, result);
        resp_step_finish(step);
    }
}

struct dynamo_request resp_plain_request(struct resp_step *step, resp_describer *describe)
{
    REQUIRE(step->admission.is_admitted);
    step->describe = describe;
    return (struct dynamo_request){
        .key = step->key,
        .began_ns = resp_work_ns(step->server),
        .strictness = resp_plain_strictness(step->server),
        .read_bytes_max = MAX(2 * step->fetched_bytes, RESP_SMALL_BYTES_MAX),
        .done = on_done,
        .context = step,
    };
}

static void describe_ok(struct resp_step *step, const struct dynamo_result *result)
{
    (void)result;
    resp_write_ok(&step->reply);
}

static void describe_existed(struct resp_step *step, const struct dynamo_result *result)
{
    resp_write_integer(&step->reply, result->existed);
}

static void describe_value(struct resp_step *step, const struct dynamo_result *result)
{
    if (result->sibling_count > 0) {
        resp_write_bulk(&step->reply, result->siblings[0].value);
    } else {
        resp_write_nil(&step->reply);
    }
}

void resp_run_get(struct resp_step *step)
{
    struct dynamo_request request = resp_plain_request(step, describe_value);
    dynamo_read(step->server->dynamo, &request);
}

static void describe_by_command(struct resp_step *step, const struct dynamo_result *result)
{
    struct resp_run run;
    struct resp_call call = resp_call_of(step, &run);
    if (result->sibling_count > 0) {
        const struct dynamo_sibling *latest = &result->siblings[0];
        run.value = (struct dynamo_value){
            .exists = true, .bytes = latest->value, .expires_ms = latest->expires_ms};
    }
    step->command->apply(&call);
}

void resp_run_read(struct resp_step *step)
{
    struct dynamo_request request = resp_plain_request(step, describe_by_command);
    dynamo_read(step->server->dynamo, &request);
}

void resp_run_set(struct resp_step *step)
{
    struct dynamo_value value = {.bytes = step->arguments[2]};
    if (step->count > 3) {
        struct resp_run run;
        struct resp_call call = resp_call_of(step, &run);
        if (resp_set_is_conditional(&call)) {
            resp_run_atomic(step);
            return;
        }
        step->command->apply(&call);
        if (!run.has_changed) {
            return;
        }
        value = run.value;
        step->reply.bytes.size = 0; /* it is not OK yet */
    }
    struct dynamo_request request = resp_plain_request(step, describe_ok);
    dynamo_set(step->server->dynamo, &request, value.bytes, value.expires_ms);
}

void resp_run_del(struct resp_step *step)
{
    struct dynamo_request request = resp_plain_request(step, describe_existed);
    if (dynamo_is_linearizable(step->server->dynamo, &request)) {
        resp_submit_atomic(step);
    } else {
        dynamo_delete(step->server->dynamo, &request);
    }
}

void resp_run_expire(struct resp_step *step)
{
    struct resp_run run;
    struct resp_call call = resp_call_of(step, &run);
    int64_t expires_ms;
    unsigned conditions;
    if (!resp_read_expire(&call, &expires_ms, &conditions)) {
        return;
    }
    struct dynamo_request request = resp_plain_request(step, describe_existed);
    if (dynamo_is_linearizable(step->server->dynamo, &request)) {
        resp_submit_atomic(step);
    } else {
        dynamo_expire(step->server->dynamo, &request, expires_ms, conditions);
    }
}

/* DGET puts the context first. */
static void describe_siblings(struct resp_step *step, const struct dynamo_result *result)
{
    bool has_context = resp_word_is(step->arguments[0], "dget");
    resp_write_array(&step->reply, has_context + result->sibling_count);
    if (has_context) {
        resp_write_bulk(&step->reply, result->context);
    }
    for (size_t i = 0; i < result->sibling_count; i++) {
        resp_write_bulk(&step->reply, result->siblings[i].value);
    }
}

/* The request may end with a quorum of its own. */
static bool read_versioned(struct resp_step *step, struct dynamo_request *request)
{
    bool reads = step->access == RESP_ACCESS_READ;
    size_t index = (size_t)abs(step->command->arity);
    *request = resp_plain_request(step, reads ? describe_siblings : describe_ok);
    request->strictness = resp_versioned_strictness(step->server);
    if (step->count == index) {
        return true;
    }
    if (step->count != index + 2 || !resp_word_is(step->arguments[index], reads ? "r" : "w")) {
        return resp_refuse(step, RESP_ERROR_SYNTAX);
    }
    unsigned replica_count = dynamo_replica_count(step->server->dynamo);
    int64_t quorum;
    if (!resp_read_integer(step, index + 1, &quorum)) {
        return false;
    }
    request->quorum = (unsigned)quorum;
    return (quorum >= 1 && quorum <= replica_count) ||
           resp_refuse(step, "ERR %s must be from 1 to %u, the number of replicas",
                       reads ? "R" : "W", replica_count);
}

static void run_dget(struct resp_step *step)
{
    struct dynamo_request request;
    if (read_versioned(step, &request)) {
        dynamo_read_versions(step->server->dynamo, &request);
    }
}

static void run_dput(struct resp_step *step)
{
    struct dynamo_request request;
    if (read_versioned(step, &request)) {
        dynamo_put(step->server->dynamo, &request, step->arguments[2], step->arguments[3]);
    }
}

static void run_ddel(struct resp_step *step)
{
    struct dynamo_request request;
    if (read_versioned(step, &request)) {
        dynamo_delete_versions(step->server->dynamo, &request, step->arguments[2]);
    }
}

static void run_peek(struct resp_step *step)
{
    step->began_ns = NEVER; /* so that watching a key does not change the latencies */
    struct dynamo_request request;
    if (read_versioned(step, &request)) {
        dynamo_peek(step->server->dynamo, &request);
    }
}

static void run_owners(struct resp_step *step)
{
    unsigned replica_count = dynamo_replica_count(step->server->dynamo);
    const node_id *ids = dynamo_preference_list(step->server->dynamo, step->arguments[1]);
    struct resp_writer *out = &step->reply;
    resp_write_array(out, replica_count);
    for (unsigned i = 0; i < replica_count; i++) {
        resp_write_integer(out, ids[i]);
    }
}

const struct resp_command resp_version_commands[] = {
    {"dget", run_dget, NULL, -2, RESP_READONLY, RESP_ONE_KEY, "key [R replicas]",
     "Read a context, then every sibling"},
    {"dput", run_dput, NULL, -4, RESP_WRITE, RESP_ONE_KEY, "key context value [W replicas]",
     "Write a value in place of the siblings that the context covers"},
    {"ddel", run_ddel, NULL, -3, RESP_WRITE, RESP_ONE_KEY, "key context [W replicas]",
     "Delete the siblings that the context covers"},
    {"peek", run_peek, NULL, 2, RESP_READONLY, RESP_ONE_KEY, "key",
     "Read the siblings on this node alone"},
    {"owners", run_owners, NULL, 2, RESP_READONLY, RESP_ONE_KEY, "key",
     "List the nodes that are a key's replicas"},
    {0},
};
