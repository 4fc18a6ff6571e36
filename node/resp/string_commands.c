/* Redis's own commands on keys, which see one value where the store may hold siblings. */
#include "node/resp/command.h"
#include "node/resp/key_step.h"

static int64_t wall_ms(const struct resp_server *server)
{
    return env_wall_ns(server->env) / MILLISECOND;
}

static void start_read(struct resp_step *step)
{
    struct dynamo_request request = resp_step_request(step, resp_step_read);
    dynamo_read(resp_step_dynamo(step), &request);
}

static void submit_read(const struct resp_call *call, enum resp_gather gather,
                        void (*describe)(struct resp_step *step,
                                         const struct dynamo_result *result))
{
    resp_call_submit(call, &(struct resp_plan){.access = RESP_ACCESS_READ,
                                               .gather = gather,
                                               .start = start_read,
                                               .describe = describe});
}

static void describe_value(struct resp_step *step, const struct dynamo_result *result)
{
    if (result->sibling_count > 0) {
        resp_write_bulk(&step->reply, result->siblings[0].value);
    } else {
        resp_write_nil(&step->reply);
    }
}

static void describe_length(struct resp_step *step, const struct dynamo_result *result)
{
    size_t size = result->sibling_count > 0 ? result->siblings[0].value.size : 0;
    resp_write_integer(&step->reply, (int64_t)size);
}

static void describe_type(struct resp_step *step, const struct dynamo_result *result)
{
    resp_write_status(&step->reply, result->sibling_count > 0 ? "string" : "none");
}

static void describe_lifetime(struct resp_step *step, const struct dynamo_result *result,
                              int64_t unit_ms)
{
    if (result->sibling_count == 0 || result->siblings[0].expires_ms == 0) {
        resp_write_integer(&step->reply, result->sibling_count == 0 ? -2 : -1);
        return;
    }
    int64_t now_ms = MAX(wall_ms(step->session->server), 0);
    int64_t left_ms = MAX(result->siblings[0].expires_ms, now_ms) - now_ms;
    resp_write_integer(&step->reply, left_ms / unit_ms + (left_ms % unit_ms * 2 >= unit_ms));
}

static void describe_seconds_left(struct resp_step *step, const struct dynamo_result *result)
{
    describe_lifetime(step, result, 1000);
}

static void describe_milliseconds_left(struct resp_step *step, const struct dynamo_result *result)
{
    describe_lifetime(step, result, 1);
}

static void run_get(const struct resp_call *call)
{
    submit_read(call, RESP_GATHER_ONE, describe_value);
}

static void run_mget(const struct resp_call *call)
{
    submit_read(call, RESP_GATHER_LIST, describe_value);
}

static void run_exists(const struct resp_call *call)
{
    submit_read(call, RESP_GATHER_SUM, NULL);
}

static void run_strlen(const struct resp_call *call)
{
    submit_read(call, RESP_GATHER_ONE, describe_length);
}

static void run_type(const struct resp_call *call)
{
    submit_read(call, RESP_GATHER_ONE, describe_type);
}

static void run_ttl(const struct resp_call *call)
{
    submit_read(call, RESP_GATHER_ONE, describe_seconds_left);
}

static void run_pttl(const struct resp_call *call)
{
    submit_read(call, RESP_GATHER_ONE, describe_milliseconds_left);
}

static void start_set(struct resp_step *step)
{
    struct dynamo_request request = resp_step_request(step, resp_step_written);
    dynamo_set(resp_step_dynamo(step), &request, step->arguments[step->plan->value_offset],
               step->plan->expires_ms);
}

static void submit_set(const struct resp_call *call, unsigned value_offset, int64_t expires_ms)
{
    resp_call_submit(call, &(struct resp_plan){.access = RESP_ACCESS_WRITE,
                                               .gather = RESP_GATHER_OK,
                                               .start = start_set,
                                               .value_offset = value_offset,
                                               .expires_ms = expires_ms});
}

struct expiry_form {
    const char *option;
    int64_t unit_ms;
    bool relative;
};

enum {
    EXPIRY_EX,
    EXPIRY_PX,
};

static const struct expiry_form expiry_forms[] = {
    [EXPIRY_EX] = {"ex", 1000, true},
    [EXPIRY_PX] = {"px", 1, true},
    {"exat", 1000, false},
    {"pxat", 1, false},
};

static const struct expiry_form *find_expiry_form(struct slice option)
{
    for (size_t i = 0; i < COUNT_OF(expiry_forms); i++) {
        if (resp_word_is(option, expiry_forms[i].option)) {
            return &expiry_forms[i];
        }
    }
    return NULL;
}

static void submit_expiring_set(const struct resp_call *call, unsigned value_offset,
                                const struct expiry_form *form, size_t time_index)
{
    int64_t time;
    if (!resp_call_integer(call, time_index, &time)) {
        return;
    }
    int64_t origin_ms = form->relative ? wall_ms(call->server) : 0;
    int64_t expires_ms;
    if (time <= 0 || __builtin_mul_overflow(time, form->unit_ms, &expires_ms) ||
        __builtin_add_overflow(expires_ms, origin_ms, &expires_ms) || expires_ms <= 0) {
        resp_write_error(resp_call_reply(call), "ERR invalid expire time in '%s' command",
                         call->command->name);
        return;
    }
    submit_set(call, value_offset, expires_ms);
}

/* The options of SET that depend on the value being replaced. */
static const char *find_condition(struct slice option)
{
    static const char *const conditions[][2] = {
        {"nx", "SET NX"}, {"xx", "SET XX"}, {"get", "SET GET"}, {"keepttl", "SET KEEPTTL"}};
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        if (resp_word_is(option, conditions[i][0])) {
            return conditions[i][1];
        }
    }
    return NULL;
}

static void run_set(const struct resp_call *call)
{
    const struct expiry_form *chosen = NULL;
    size_t time_index = 0;
    for (size_t i = 3; i < call->count; i += 2) {
        const char *condition = find_condition(call->arguments[i]);
        if (condition != NULL) {
            resp_call_refuse_consensus(call, condition);
            return;
        }
        const struct expiry_form *form = find_expiry_form(call->arguments[i]);
        if (form == NULL || (chosen != NULL && form != chosen) || i + 1 == call->count) {
            resp_call_fail(call, RESP_ERROR_SYNTAX);
            return;
        }
        chosen = form;
        time_index = i + 1;
    }
    if (chosen != NULL) {
        submit_expiring_set(call, 1, chosen, time_index);
    } else {
        submit_set(call, 1, 0);
    }
}

static void run_setex(const struct resp_call *call)
{
    submit_expiring_set(call, 2, &expiry_forms[EXPIRY_EX], 2);
}

static void run_psetex(const struct resp_call *call)
{
    submit_expiring_set(call, 2, &expiry_forms[EXPIRY_PX], 2);
}

static void run_mset(const struct resp_call *call)
{
    submit_set(call, 1, 0);
}

static void start_delete(struct resp_step *step)
{
    struct dynamo_request request = resp_step_request(step, resp_step_written);
    dynamo_delete(resp_step_dynamo(step), &request);
}

static void run_del(const struct resp_call *call)
{
    resp_call_submit(call, &(struct resp_plan){.access = RESP_ACCESS_WRITE,
                                               .gather = RESP_GATHER_SUM,
                                               .start = start_delete});
}

const struct resp_command resp_string_commands[] = {
    {"get", run_get, 2, RESP_READONLY, RESP_ONE_KEY, "key",
     "Read a key's value; of siblings, the latest"},
    {"set", run_set, -3, RESP_WRITE, RESP_ONE_KEY,
     "key value [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds]",
     "Write a value, replacing all earlier ones"},
    {"del", run_del, -2, RESP_WRITE, RESP_ALL_KEYS, "key [key ...]",
     "Delete keys, and count those that existed"},
    {"mget", run_mget, -2, RESP_READONLY, RESP_ALL_KEYS, "key [key ...]",
     "Read several keys, each by itself"},
    {"mset", run_mset, -3, RESP_WRITE, RESP_KEY_VALUE_PAIRS, "key value [key value ...]",
     "Write several keys, each by itself"},
    {"exists", run_exists, -2, RESP_READONLY, RESP_ALL_KEYS, "key [key ...]",
     "Count the keys that exist"},
    {"setex", run_setex, 4, RESP_WRITE, RESP_ONE_KEY, "key seconds value",
     "Write a value that expires after some seconds"},
    {"psetex", run_psetex, 4, RESP_WRITE, RESP_ONE_KEY, "key milliseconds value",
     "Write a value that expires after some milliseconds"},
    {"unlink", run_del, -2, RESP_WRITE, RESP_ALL_KEYS, "key [key ...]", "The same as DEL"},
    {"strlen", run_strlen, 2, RESP_READONLY, RESP_ONE_KEY, "key", "Count the bytes of a value"},
    {"type", run_type, 2, RESP_READONLY, RESP_ONE_KEY, "key", "Answer string, or none"},
    {"ttl", run_ttl, 2, RESP_READONLY, RESP_ONE_KEY, "key", "Seconds until a key expires"},
    {"pttl", run_pttl, 2, RESP_READONLY, RESP_ONE_KEY, "key", "Milliseconds until a key expires"},
    {0},
};
