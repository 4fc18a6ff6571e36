/*
 * The origin's side of atomic commands, scripts and transactions. Each is encoded whole, with the
 * sources of its scripts, and goes to the replicas of its one key. One that names none goes to
 * those of the empty key, which it cannot touch, so that the same bound on a node's work covers it.
 */
#include "node/resp/command.h"

#define SEVERAL_KEYS "it names several keys, and " RESP_ONE_KEY_ADVICE
#define PIPELINE_ADVICE                                                                            \
    ". To send commands in one batch, use a pipeline: pipeline(transaction=False) in redis-py"

/* What WATCH and MULTI have gathered. EXEC takes it from the session. */
struct resp_transaction {
    struct resp_header header;
    struct buffer key;
    struct buffer calls;
    bool has_errors;
    bool has_lost_watch; /* its WATCH failed, so nothing shows that the key is unchanged */
    const char *refusal; /* why it cannot be atomic, or null */
};

void resp_transaction_destroy(struct resp_transaction *transaction)
{
    if (transaction != NULL) {
        buffer_free(&transaction->key);
        buffer_free(&transaction->calls);
        free(transaction);
    }
}

void resp_transaction_discard(struct resp_session *session)
{
    resp_transaction_destroy(session->transaction);
    session->transaction = NULL;
    session->in_transaction = false;
}

static struct resp_transaction *transaction_of(struct resp_session *session)
{
    if (session->transaction == NULL) {
        session->transaction = memory_zeroed(1, sizeof *session->transaction);
        session->transaction->header.form = RESP_FORM_TRANSACTION;
    }
    return session->transaction;
}

static bool names_digest(struct slice command)
{
    return RESP_WORD_AMONG(command, "evalsha", "evalsha_ro") >= 0;
}

/* Adds to `wanted` if it names a script that this node lacks. */
static void encode_call(struct resp_step *step, const struct slice *arguments, size_t count,
                        struct buffer *wanted)
{
    const struct slice *source =
        names_digest(arguments[0]) ? resp_scripts_find(step->server, arguments[1]) : NULL;
    if (source == NULL) {
        if (names_digest(arguments[0])) {
            resp_scripts_want(step->server, arguments[1], wanted);
        }
        resp_encode_call(&step->encoded, arguments, count);
        return;
    }
    codec_put_varint(&step->encoded, count);
    codec_put_bytes(&step->encoded,
                    slice_of_text(resp_word_is(arguments[0], "evalsha") ? "eval" : "eval_ro"));
    for (size_t i = 1; i < count; i++) {
        codec_put_bytes(&step->encoded, i == 1 ? *source : arguments[i]);
    }
}

/* Returns the digests of the scripts that it lacks. */
static struct buffer encode(struct resp_step *step)
{
    const struct resp_transaction *transaction = step->transaction;
    struct resp_header header =
        transaction != NULL ? transaction->header
                            : (struct resp_header){.has_key = resp_step_keys(step).count > 0};
    header.protocol = step->reply.protocol;
    if (transaction != NULL || (step->command->flags & RESP_RUNS_SCRIPT) != 0) {
        header.seed = random_next(&step->server->env->random);
    }
    struct buffer wanted = {0};
    step->encoded.size = 0;
    resp_encode_header(&step->encoded, &header);
    if (step->batch != NULL) {
        resp_encode_call(&step->encoded,
                         (struct slice[]){slice_of_text(step->command->name), step->key}, 2);
        return wanted;
    }
    if (transaction == NULL) {
        encode_call(step, step->arguments, step->count, &wanted);
        return wanted;
    }
    struct reader in = codec_reader(buffer_slice(&transaction->calls));
    while (in.rest.size > 0 && step->encoded.size <= RESP_REQUEST_BYTES_MAX) {
        size_t count;
        const struct slice *arguments = resp_decode_call(&step->server->interpreter, &in, &count);
        /* If it does not compile, the interpreter says so in its place. */
        if (RESP_WORD_AMONG(arguments[0], "eval", "eval_ro") >= 0) {
            resp_scripts_learn(step, arguments[1], &step->reply);
            step->reply.bytes.size = 0;
        }
        encode_call(step, arguments, count, &wanted);
    }
    return wanted;
}

static void describe_reply(struct resp_step *step, const struct dynamo_result *result)
{
    buffer_append(&step->reply.bytes, result->reply);
}

static void submit(struct resp_step *step, bool makes_strict, resp_describer *describe)
{
    if (makes_strict && !resp_make_strict(step)) {
        return;
    }
    struct dynamo_request request = resp_plain_request(step, describe);
    request.strictness.is_strict = true;
    dynamo_atomic(step->server->dynamo, &request, buffer_slice(&step->encoded));
}

/* It would be refused whatever the value. That must not make the whole cluster strict. */
static bool is_malformed(struct resp_step *step)
{
    struct buffer own = {0};
    struct resp_run run;
    struct resp_call call = resp_call_of(step, &run);
    run.own = &own;
    step->command->apply(&call);
    buffer_free(&own);
    step->reply.bytes.size = step->reply.bytes.data[0] == '-' ? step->reply.bytes.size : 0;
    return step->reply.bytes.size > 0;
}

void resp_submit_atomic(struct resp_step *step)
{
    encode(step);
    submit(step, false, describe_reply);
}

void resp_run_atomic(struct resp_step *step)
{
    if (quorum_switch_read(step->server->env->quorum_switch) != 0 || !is_malformed(step)) {
        encode(step);
        submit(step, true, describe_reply);
    }
}

/* A script or a transaction, once it has been encoded with all the scripts that can be had. */
static void submit_scripted(struct resp_step *step)
{
    if (step->encoded.size > RESP_REQUEST_BYTES_MAX) {
        resp_step_fail(step, "ERR too large: the limit is 64 MiB for a transaction with its "
                             "scripts; nothing was applied");
    } else if (step->transaction != NULL) {
        submit(step, step->transaction->header.has_key, describe_reply);
    } else if (names_digest(step->arguments[0]) &&
               resp_scripts_find(step->server, step->arguments[1]) == NULL) {
        resp_refuse(step, RESP_ERROR_NO_SCRIPT);
        resp_step_finish(step);
    } else {
        submit(step, resp_step_keys(step).count > 0, describe_reply);
    }
}

static void on_fetched(struct resp_step *step, struct reader *answers, bool is_whole)
{
    (void)is_whole;
    resp_scripts_take(step->server, answers);
    struct buffer wanted = encode(step);
    buffer_free(&wanted);
    submit_scripted(step);
}

static void run_scripted(struct resp_step *step)
{
    /* Again, as a SCRIPT FLUSH may have been under way when it was taken. */
    if (step->transaction == NULL && !names_digest(step->arguments[0]) &&
        !resp_scripts_learn(step, step->arguments[1], &step->reply)) {
        return;
    }
    struct buffer wanted = encode(step);
    if (wanted.size > 0) {
        resp_scripts_fetch(step, &wanted, on_fetched);
    } else {
        submit_scripted(step);
    }
}

/* Makes a step that was to be answered at once into a write of the key. */
static void turn_into_write(struct resp_step *step, struct slice key,
                            void (*run)(struct resp_step *step))
{
    step->access = RESP_ACCESS_WRITE;
    step->key = key;
    step->run = run;
}

static void prepare_eval(struct resp_step *step)
{
    struct resp_keys keys = resp_step_keys(step);
    if (names_digest(step->arguments[0]) && step->arguments[1].size != RESP_SHA_BYTES) {
        resp_refuse(step, RESP_ERROR_NO_SCRIPT);
    } else if (keys.error != NULL) {
        resp_refuse(step, "%s", keys.error);
    } else if (!resp_keys_are_all(keys, keys.first)) {
        resp_refuse(step, "ERR script not run: " SEVERAL_KEYS);
    } else if (names_digest(step->arguments[0]) ||
               resp_scripts_learn(step, step->arguments[1], &step->reply)) {
        turn_into_write(step, keys.count > 0 ? keys.first[0] : slice_of("", 0), run_scripted);
    }
}

/* False if it names a key other than the transaction's. */
static bool adopt_key(struct resp_transaction *transaction, const struct resp_step *step)
{
    struct resp_keys keys = resp_step_keys(step);
    if (keys.count > 0 && !transaction->header.has_key) {
        transaction->header.has_key = true;
        buffer_append(&transaction->key, keys.first[0]);
    }
    struct slice own = buffer_slice(&transaction->key);
    return resp_keys_are_all(keys, &own);
}

void resp_transaction_queue(struct resp_step *step)
{
    struct resp_transaction *transaction = step->session->transaction;
    const char *refusal = NULL;
    if (step->command->apply == NULL) {
        refusal = "a transaction works on one key's value alone; send other commands outside "
                  "it" PIPELINE_ADVICE;
    } else if (!adopt_key(transaction, step)) {
        refusal = SEVERAL_KEYS PIPELINE_ADVICE;
    } else if (transaction->calls.size + step->request.bytes.size > RESP_REQUEST_BYTES_MAX) {
        refusal = "the limit is 64 MiB for a transaction" PIPELINE_ADVICE;
    }
    if (refusal != NULL) {
        transaction->refusal = transaction->refusal != NULL ? transaction->refusal : refusal;
        resp_refuse(step, "ERR '%s' cannot join this transaction: %s", step->command->name,
                    refusal);
        return;
    }
    resp_encode_call(&transaction->calls, step->arguments, step->count);
    resp_write_status(&step->reply, "QUEUED");
}

static void prepare_exec(struct resp_step *step)
{
    struct resp_session *session = step->session;
    struct resp_transaction *transaction = session->transaction;
    if (!session->in_transaction) {
        resp_refuse(step, "ERR EXEC without MULTI");
        return;
    }
    if (transaction->refusal != NULL) {
        resp_refuse(step, "EXECABORT Transaction discarded because of: %s", transaction->refusal);
    } else if (transaction->has_errors) {
        resp_refuse(step, "EXECABORT Transaction discarded because of previous errors.");
    } else if (transaction->has_lost_watch) {
        resp_write_nil_array(&step->reply);
    } else {
        turn_into_write(step, buffer_slice(&transaction->key), run_scripted);
        step->request_bytes = transaction->calls.size;
        step->transaction = transaction;
        session->transaction = NULL;
    }
    resp_transaction_discard(session);
}

void resp_transaction_note_refusal(struct resp_step *step)
{
    if (step->command != NULL && step->command->run == prepare_exec) {
        struct buffer error = step->reply.bytes;
        step->reply.bytes = (struct buffer){0};
        size_t start = strlen(memcmp(error.data, "-ERR ", 5) == 0 ? "-ERR " : "-");
        resp_refuse(step, "EXECABORT Transaction discarded because of: %.*s",
                    (int)(error.size - start - 2), (const char *)error.data + start);
        buffer_free(&error);
        resp_transaction_discard(step->session);
    } else if (step->session->in_transaction) {
        step->session->transaction->has_errors = true;
    }
}

static void run_multi(struct resp_step *step)
{
    if (step->session->in_transaction) {
        resp_refuse(step, "ERR MULTI calls can not be nested");
        return;
    }
    transaction_of(step->session);
    step->session->in_transaction = true;
    resp_write_ok(&step->reply);
}

static void run_unwatch(struct resp_step *step)
{
    resp_transaction_discard(step->session);
    resp_write_ok(&step->reply);
}

static void apply_unwatch(const struct resp_call *call)
{
    resp_write_ok(call->reply);
}

static void run_discard(struct resp_step *step)
{
    if (step->session->in_transaction || resp_refuse(step, "ERR DISCARD without MULTI")) {
        run_unwatch(step);
    }
}

static void describe_watch(struct resp_step *step, const struct dynamo_result *result)
{
    struct resp_transaction *transaction = step->session->transaction;
    struct reader in = codec_reader(result->reply);
    transaction->header.tag = codec_get_u64(&in);
    transaction->has_lost_watch = !codec_finished(&in);
    resp_write_ok(&step->reply);
}

static void run_watch(struct resp_step *step)
{
    step->encoded.size = 0;
    resp_encode_header(&step->encoded,
                       &(struct resp_header){.form = RESP_FORM_WATCH, .has_key = true});
    submit(step, true, describe_watch);
}

/* A client may send its transaction without a look at this reply. So a WATCH that fails dooms it.
 */
static void prepare_watch(struct resp_step *step)
{
    struct resp_transaction *transaction = transaction_of(step->session);
    if (step->session->in_transaction) {
        resp_refuse(step, "ERR WATCH inside MULTI is not allowed");
    } else if (!adopt_key(transaction, step)) {
        transaction->refusal = SEVERAL_KEYS;
        resp_refuse(step, "ERR this transaction will not run: " SEVERAL_KEYS);
    } else if (transaction->header.form == RESP_FORM_WATCHED) {
        resp_write_ok(&step->reply);
    } else {
        transaction->header.form = RESP_FORM_WATCHED;
        transaction->has_lost_watch = true;
        turn_into_write(step, step->arguments[1], run_watch);
        step->may_wait = true; /* so that the transaction stays as it is meanwhile */
    }
}

#define SCRIPT_SYNTAX " numkeys [key] [arg ...]"

const struct resp_command resp_script_commands[] = {
    {"evalsha", prepare_eval, resp_apply_eval, -3, RESP_PREPARES | RESP_RUNS_SCRIPT | RESP_WRITE,
     RESP_NO_KEYS, "sha1" SCRIPT_SYNTAX, "Run a script that has been loaded"},
    {"eval", prepare_eval, resp_apply_eval, -3, RESP_PREPARES | RESP_RUNS_SCRIPT | RESP_WRITE,
     RESP_NO_KEYS, "script" SCRIPT_SYNTAX, "Run a Lua script on one key, atomically"},
    {"evalsha_ro", prepare_eval, resp_apply_eval, -3,
     RESP_PREPARES | RESP_RUNS_SCRIPT | RESP_READONLY, RESP_NO_KEYS, "sha1" SCRIPT_SYNTAX,
     "As EVALSHA, but it may not write"},
    {"eval_ro", prepare_eval, resp_apply_eval, -3, RESP_PREPARES | RESP_RUNS_SCRIPT | RESP_READONLY,
     RESP_NO_KEYS, "script" SCRIPT_SYNTAX, "As EVAL, but it may not write"},
    {"script", NULL, NULL, -2, 0, RESP_SUBCOMMANDS(resp_script_subcommands), "",
     "Load and forget scripts"},
    {0},
};

const struct resp_command resp_transaction_commands[] = {
    {"multi", run_multi, NULL, 1, RESP_NEVER_QUEUED, RESP_NO_KEYS, "",
     "Begin a transaction on one key"},
    {"exec", prepare_exec, NULL, 1, RESP_PREPARES | RESP_NEVER_QUEUED | RESP_WRITE, RESP_NO_KEYS,
     "", "Run the transaction, atomically"},
    {"discard", run_discard, NULL, 1, RESP_NEVER_QUEUED, RESP_NO_KEYS, "", "Drop the transaction"},
    {"watch", prepare_watch, NULL, -2, RESP_PREPARES | RESP_NEVER_QUEUED | RESP_READONLY,
     RESP_ALL_KEYS, "key", "Let the next transaction run only if the key is unchanged"},
    {"unwatch", run_unwatch, apply_unwatch, 1, 0, RESP_NO_KEYS, "", "Stop watching"},
    {0},
};
