/* The commands that read or change when a key expires. */
#include "node/resp/deadline.h"
#include "node/resp/key_step.h"

static void describe_expiry(struct resp_step *step, const struct dynamo_result *result,
                            int64_t origin_ms, int64_t unit_ms)
{
    if (result->sibling_count == 0 || result->siblings[0].expires_ms == 0) {
        resp_write_integer(&step->reply, result->sibling_count == 0 ? -2 : -1);
        return;
    }
    int64_t left_ms = MAX(result->siblings[0].expires_ms, origin_ms) - MAX(origin_ms, 0);
    resp_write_integer(&step->reply, left_ms / unit_ms + (left_ms % unit_ms * 2 >= unit_ms));
}

static void describe_seconds_left(struct resp_step *step, const struct dynamo_result *result)
{
    describe_expiry(step, result, resp_wall_ms(step->session->server), 1000);
}

static void describe_milliseconds_left(struct resp_step *step, const struct dynamo_result *result)
{
    describe_expiry(step, result, resp_wall_ms(step->session->server), 1);
}

static void describe_unix_seconds(struct resp_step *step, const struct dynamo_result *result)
{
    describe_expiry(step, result, 0, 1000);
}

static void describe_unix_milliseconds(struct resp_step *step, const struct dynamo_result *result)
{
    describe_expiry(step, result, 0, 1);
}

static void run_ttl(const struct resp_call *call)
{
    resp_call_submit_read(call, RESP_GATHER_ONE, describe_seconds_left);
}

static void run_pttl(const struct resp_call *call)
{
    resp_call_submit_read(call, RESP_GATHER_ONE, describe_milliseconds_left);
}

static void run_expiretime(const struct resp_call *call)
{
    resp_call_submit_read(call, RESP_GATHER_ONE, describe_unix_seconds);
}

static void run_pexpiretime(const struct resp_call *call)
{
    resp_call_submit_read(call, RESP_GATHER_ONE, describe_unix_milliseconds);
}

static void start_change(struct resp_step *step)
{
    struct dynamo_request request = resp_step_request(step, resp_step_written);
    dynamo_expire(resp_step_dynamo(step), &request, step->plan->expires_ms, step->plan->conditions);
}

static void submit_change(const struct resp_call *call, int64_t expires_ms, unsigned conditions)
{
    resp_call_submit(call, &(struct resp_plan){.access = RESP_ACCESS_WRITE,
                                               .gather = RESP_GATHER_SUM,
                                               .start = start_change,
                                               .expires_ms = expires_ms,
                                               .conditions = conditions});
}

static unsigned condition_named(struct slice option)
{
    static const struct {
        const char *option;
        enum dynamo_condition condition;
    } known[] = {
        {"nx", DYNAMO_IF_PERSISTENT},
        {"xx", DYNAMO_IF_EXPIRING},
        {"gt", DYNAMO_IF_LATER},
        {"lt", DYNAMO_IF_SOONER},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (resp_word_is(option, known[i].option)) {
            return known[i].condition;
        }
    }
    return 0;
}

static bool read_conditions(const struct resp_call *call, unsigned *conditions)
{
    for (size_t i = 3; i < call->count; i++) {
        unsigned condition = condition_named(call->arguments[i]);
        if (condition == 0) {
            resp_write_error(resp_call_reply(call), "ERR Unsupported option %.*s",
                             RESP_WORD_SHOWN(call->arguments[i], RESP_QUOTED_BYTES_MAX));
            return false;
        }
        *conditions |= condition;
    }
    if ((*conditions & DYNAMO_IF_PERSISTENT) != 0 && *conditions != DYNAMO_IF_PERSISTENT) {
        return resp_call_fail(
            call, "ERR NX and XX, GT or LT options at the same time are not compatible");
    }
    if ((*conditions & DYNAMO_IF_LATER) != 0 && (*conditions & DYNAMO_IF_SOONER) != 0) {
        return resp_call_fail(call, "ERR GT and LT options at the same time are not compatible");
    }
    return true;
}

static void change_deadline(const struct resp_call *call, enum resp_deadline_form form)
{
    unsigned conditions = 0;
    int64_t expires_ms;
    if (read_conditions(call, &conditions) &&
        resp_call_deadline(call, 2, form, INT64_MIN, &expires_ms)) {
        submit_change(call, expires_ms, conditions);
    }
}

static void run_expire(const struct resp_call *call)
{
    change_deadline(call, RESP_DEADLINE_EX);
}

static void run_pexpire(const struct resp_call *call)
{
    change_deadline(call, RESP_DEADLINE_PX);
}

static void run_expireat(const struct resp_call *call)
{
    change_deadline(call, RESP_DEADLINE_EXAT);
}

static void run_pexpireat(const struct resp_call *call)
{
    change_deadline(call, RESP_DEADLINE_PXAT);
}

static void run_persist(const struct resp_call *call)
{
    submit_change(call, 0, DYNAMO_IF_EXPIRING);
}

const struct resp_command resp_expiry_commands[] = {
    {"expire", run_expire, -3, RESP_WRITE, RESP_ONE_KEY, "key seconds [NX|XX|GT|LT]",
     "Make a key expire after some seconds"},
    {"pexpire", run_pexpire, -3, RESP_WRITE, RESP_ONE_KEY, "key milliseconds [NX|XX|GT|LT]",
     "Make a key expire after some milliseconds"},
    {"expireat", run_expireat, -3, RESP_WRITE, RESP_ONE_KEY, "key unix-seconds [NX|XX|GT|LT]",
     "Make a key expire at a time in seconds"},
    {"pexpireat", run_pexpireat, -3, RESP_WRITE, RESP_ONE_KEY,
     "key unix-milliseconds [NX|XX|GT|LT]", "Make a key expire at a time in milliseconds"},
    {"persist", run_persist, 2, RESP_WRITE, RESP_ONE_KEY, "key", "Make a key never expire"},
    {"ttl", run_ttl, 2, RESP_READONLY, RESP_ONE_KEY, "key", "Seconds until a key expires"},
    {"pttl", run_pttl, 2, RESP_READONLY, RESP_ONE_KEY, "key", "Milliseconds until a key expires"},
    {"expiretime", run_expiretime, 2, RESP_READONLY, RESP_ONE_KEY, "key",
     "When a key expires, in Unix seconds"},
    {"pexpiretime", run_pexpiretime, 2, RESP_READONLY, RESP_ONE_KEY, "key",
     "When a key expires, in Unix milliseconds"},
    {0},
};
