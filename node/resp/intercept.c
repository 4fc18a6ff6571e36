#include "node/resp/intercept.h"

#include "base/glob.h"
#include "node/resp/command.h"

enum {
    SHOWN_BYTES_MAX = 64
};

struct resp_intercepted {
    uint64_t number;
    bool is_at_gate;
    bool is_unanswered; /* and counted as such */
    enum client_fault_kind fault;
    int64_t due_ns; /* in real time */
    uint32_t heals; /* the cluster's, before it was hit */
    struct buffer reply;
};

static struct client_faults *shared_of(const struct resp_server *server)
{
    return server->env->client_faults;
}

static void wake(void *context)
{
    resp_session_wake(context);
}

void resp_intercept_open(struct resp_session *session)
{
    session->interception = (struct resp_interception){
        .resets = atomic_load(&shared_of(session->server)->resets),
        .parked_due = timer_make(wake, session),
        .reply_due = timer_make(wake, session),
    };
}

void resp_intercept_close(struct resp_session *session)
{
    env_stop_timer(session->server->env, &session->interception.parked_due);
    env_stop_timer(session->server->env, &session->interception.reply_due);
    buffer_free(&session->interception.transaction_key);
    if (session->parked != NULL) {
        resp_step_destroy(session->parked);
    }
}

void resp_intercept_forget(struct resp_step *request)
{
    buffer_free(&request->intercepted->reply);
    free(request->intercepted);
}

bool resp_intercept_was_held(const struct resp_step *step)
{
    return step->intercepted != NULL && step->intercepted->fault == CLIENT_FAULT_HOLD;
}

static void send_note(struct resp_server *server)
{
    struct event event = {.kind = EVENT_REQUEST, .name = buffer_slice(&server->note)};
    server->env->operations->emit(server->env, &event);
    buffer_clear(&server->note);
}

void resp_intercept_tell(struct resp_server *server, enum request_note_kind kind)
{
    request_note_begin(&server->note, &(struct request_note){.kind = kind});
    send_note(server);
}

static void tell_if_at_gate(struct resp_server *server)
{
    const struct client_faults *shared = shared_of(server);
    if ((client_faults_attention(shared) & CLIENTS_GATED) != 0 &&
        atomic_load(&shared->numbered) >= atomic_load(&shared->gate)) {
        resp_intercept_tell(server, REQUEST_NEWS);
    }
}

static bool is_secret(const struct slice *arguments, size_t place)
{
    if (resp_word_is(arguments[0], "hello")) {
        /* Its options are AUTH with two words, and SETNAME with one. */
        size_t option = 2;
        while (option + 1 < place && resp_word_is(arguments[option], "setname")) {
            option += 2;
        }
        bool is_name =
            place <= option + 1 && place >= option && resp_word_is(arguments[option], "setname");
        return place >= 2 && !is_name &&
               !(place == option && resp_word_is(arguments[place], "auth"));
    }
    return (place >= 1 && resp_word_is(arguments[0], "auth")) ||
           (place >= 2 && RESP_WORD_AMONG(arguments[0], "acl", "migrate") >= 0) ||
           (place >= 3 && resp_word_is(arguments[0], "config") &&
            resp_word_is(arguments[1], "set"));
}

static void tell_of_request(struct resp_step *step)
{
    struct resp_server *server = step->server;
    uint32_t attention = client_faults_attention(shared_of(server));
    if ((attention & CLIENTS_RECORDED) == 0 && attention < CLIENTS_MONITORED) {
        return;
    }
    request_note_begin(&server->note, &(struct request_note){
                                          .kind = REQUEST_TAKEN,
                                          .number = step->intercepted->number,
                                          .connection = step->session->id,
                                          .incarnation = server->env->incarnation,
                                          .wall_ns = median_read_ns(server->owner.median),
                                          .fault = step->intercepted->fault,
                                      });
    for (size_t i = 0; i < step->count; i++) {
        codec_put_bytes(&server->note, is_secret(step->arguments, i) ? slice_of_text("(redacted)")
                                                                     : step->arguments[i]);
    }
    send_note(server);
}

/* Libraries send these by themselves, and differ in how many. */
static bool is_handshake(struct slice name)
{
    return RESP_WORD_AMONG(name, "hello", "auth", "select", "client", "command", "info", "config",
                           "readonly", "monitor", "wasfull") >= 0;
}

static bool fits(const struct client_rule *rule, const struct resp_step *step,
                 struct resp_keys keys)
{
    struct slice name = step->arguments[0];
    if (rule->command[0] != '\0' ? !resp_word_is(name, rule->command) : is_handshake(name)) {
        return false;
    }
    if (!rule->has_key) {
        return true;
    }
    struct glob *glob = glob_create(slice_of_text(rule->key));
    const struct buffer *queued = &step->session->interception.transaction_key;
    bool has_key = strcmp(rule->command, "exec") == 0 && queued->size > 0 &&
                   glob_matches(glob, buffer_slice(queued));
    for (size_t i = 0; i < keys.count && !has_key; i++) {
        has_key = glob_matches(glob, keys.first[i * keys.stride]);
    }
    free(glob);
    return has_key;
}

static void announce_hit(const struct resp_step *step, struct resp_keys keys,
                         enum client_fault_kind fault)
{
    struct buffer text = {0};
    buffer_append_printable(&text, slice_prefix(step->arguments[0], SHOWN_BYTES_MAX));
    if (keys.count > 0) {
        buffer_append_text(&text, " ");
        buffer_append_printable(&text, slice_prefix(keys.first[0], SHOWN_BYTES_MAX));
    }
    env_log(step->server->env, EVENT_NOTICE, "clients %s hit %s from client %" PRIu64,
            client_fault_name(fault), buffer_text(&text), step->session->id);
    buffer_free(&text);
}

/* Of several faults that could hit a request, the first does, and the others keep their counts. */
static void choose_fault(struct resp_step *step)
{
    struct resp_session *session = step->session;
    struct resp_interception *interception = &session->interception;
    struct resp_intercepted *own = step->intercepted;
    struct client_faults *shared = shared_of(step->server);
    const struct resp_command *command = resp_command_find(step->arguments[0], NULL);
    struct resp_keys keys = command != NULL && resp_command_takes(command, step->count)
                                ? resp_keys_of(command, step->arguments, step->count)
                                : (struct resp_keys){0};
    bool is_queued =
        session->in_transaction && (command == NULL || (command->flags & RESP_NEVER_QUEUED) == 0);
    if (!session->in_transaction) {
        interception->loses_transaction = false;
        buffer_clear(&interception->transaction_key);
    } else if (keys.count > 0) {
        buffer_clear(&interception->transaction_key);
        buffer_append(&interception->transaction_key, keys.first[0]);
    }
    own->fault =
        interception->loses_transaction && !is_queued ? CLIENT_FAULT_LOSE_REPLY : CLIENT_FAULT_NONE;
    own->heals = atomic_load(&shared->heals);
    bool may_hit = own->fault == CLIENT_FAULT_NONE && !resp_overtaking_has_run(session);
    for (uint32_t i = 0, count = atomic_load(&shared->fault_count); i < count; i++) {
        struct client_fault *fault = &shared->faults[i];
        struct client_rule rule = fault->rule;
        if (!client_fault_is_spent(fault) && fits(&rule, step, keys) &&
            client_fault_count(fault, may_hit)) {
            may_hit = false;
            own->fault = rule.kind;
            own->due_ns = rule.duration_ns == NEVER
                              ? NEVER
                              : env_real_now_ns(step->server->env) + rule.duration_ns;
            announce_hit(step, keys, rule.kind);
        }
    }
    /* A queued command is applied only by its EXEC. */
    if (own->fault == CLIENT_FAULT_LOSE_REPLY && is_queued) {
        interception->loses_transaction = true;
        own->fault = CLIENT_FAULT_NONE;
    }
}

static void reset_if_due(struct resp_session *session)
{
    struct client_faults *shared = shared_of(session->server);
    uint32_t resets = atomic_load(&shared->resets);
    if (session->interception.resets != resets && session->client != NULL &&
        session->interception.role <= CLIENT_ROLE_LINE && !session->is_monitor) {
        atomic_fetch_add(&shared->closed, 1);
        resp_session_close_after_replies(session);
        resp_session_hang_up(session);
    }
    session->interception.resets = resets;
}

void resp_intercept_review(void *context)
{
    struct resp_server *server = context;
    struct resp_session *session = NULL;
    TAILQ_FOREACH (session, &server->sessions, in_server) {
        reset_if_due(session);
        if (session->parked != NULL || timer_is_running(&session->interception.reply_due)) {
            resp_session_wake(session);
        }
    }
}

/* False if it must wait for the gate. */
static bool admit(struct resp_step *step)
{
    struct resp_session *session = step->session;
    struct client_faults *shared = shared_of(step->server);
    enum client_role role = session->interception.role;
    if (role == CLIENT_ROLE_CLIENT && session->authenticated && !is_handshake(step->arguments[0])) {
        step->intercepted->number = client_faults_take_number(shared);
        if (step->intercepted->number == 0) {
            return false;
        }
    }
    if (role <= CLIENT_ROLE_LINE && (session->authenticated || is_handshake(step->arguments[0]))) {
        choose_fault(step);
    }
    tell_of_request(step);
    if (step->intercepted->fault == CLIENT_FAULT_RESET) {
        atomic_fetch_add(&shared->resets, 1);
        atomic_fetch_add(&shared->version, 1);
        resp_intercept_tell(step->server, REQUEST_RESET);
    }
    return true;
}

static bool lasts(struct resp_step *step, struct timer *due)
{
    struct env *env = step->server->env;
    const struct resp_intercepted *own = step->intercepted;
    if (step->server->drained != NULL || own->heals != atomic_load(&env->client_faults->heals) ||
        env_real_now_ns(env) >= own->due_ns) {
        env_stop_timer(env, due);
        return false;
    }
    if (own->due_ns != NEVER) {
        env_start_real_timer_at(env, due, own->due_ns);
    }
    return true;
}

static void dispatch(struct resp_step *step)
{
    struct resp_intercepted *own = step->intercepted;
    step->admission.since_ns = NEVER;
    resp_command_dispatch(step);
    if (own->fault == CLIENT_FAULT_LOSE_REPLY) {
        resp_session_close_after_replies(step->session);
    }
    own->is_unanswered = own->number != 0 && !step->may_wait && own->fault != CLIENT_FAULT_DELAY;
    atomic_fetch_add(&shared_of(step->server)->nodes[step->server->env->self].unanswered,
                     own->is_unanswered);
}

bool resp_intercept_resume(struct resp_session *session)
{
    struct resp_step *step = session->parked;
    struct resp_intercepted *own = step->intercepted;
    reset_if_due(session);
    bool is_new = own->is_at_gate;
    bool is_dropped = is_new && session->closing;
    if (is_new && !is_dropped) {
        own->is_at_gate = !admit(step);
        is_dropped = own->is_at_gate && step->server->drained != NULL;
    }
    bool is_kept = own->fault == CLIENT_FAULT_HOLD ||
                   (own->fault == CLIENT_FAULT_HANG && session->client != NULL);
    if (!is_dropped &&
        (own->is_at_gate || (is_kept && lasts(step, &session->interception.parked_due)))) {
        if (is_new) {
            tell_if_at_gate(session->server);
        }
        return false;
    }
    session->parked = NULL;
    if (is_dropped || client_fault_discards(own->fault)) {
        resp_step_destroy(step);
        resp_session_close_after_replies(session);
    } else {
        dispatch(step);
    }
    tell_if_at_gate(session->server);
    return true;
}

void resp_intercept(struct resp_step *step)
{
    if (step->session->interception.role == CLIENT_ROLE_OWN ||
        resp_word_is(step->arguments[0], "harness")) {
        resp_command_dispatch(step);
        return;
    }
    step->intercepted = memory_zeroed(1, sizeof *step->intercepted);
    step->intercepted->is_at_gate = true;
    step->session->parked = step;
}

bool resp_intercept_withholds(struct resp_step *request)
{
    return request->intercepted->fault == CLIENT_FAULT_DELAY && request->session->client != NULL &&
           lasts(request, &request->session->interception.reply_due);
}

void resp_intercept_reply(struct resp_step *request, size_t offset, bool is_last)
{
    struct resp_server *server = request->server;
    struct resp_intercepted *own = request->intercepted;
    struct buffer *output = &request->session->output.bytes;
    bool is_recorded =
        own->number != 0 && (client_faults_attention(shared_of(server)) & CLIENTS_RECORDED) != 0;
    if (is_recorded) {
        buffer_append(&own->reply, slice_after(buffer_slice(output), offset));
    }
    bool is_lost = own->fault == CLIENT_FAULT_LOSE_REPLY || request->session->client == NULL;
    output->size = is_lost ? offset : output->size;
    if (is_last && is_recorded) {
        request_note_begin(&server->note,
                           &(struct request_note){.kind = REQUEST_ANSWERED,
                                                  .number = own->number,
                                                  .was_strict = !request->missed_strict_quorum,
                                                  .is_lost = is_lost});
        buffer_append(&server->note, buffer_slice(&own->reply));
        send_note(server);
    }
    if (is_last && own->is_unanswered) {
        atomic_fetch_sub(&shared_of(server)->nodes[server->env->self].unanswered, 1);
        tell_if_at_gate(server);
    }
}
