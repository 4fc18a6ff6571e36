/*
 * The flow of one connection: when to read, parse, send and close.
 *
 * While the pipeline waits for the cluster, reading stops and the client is slowed down. While it
 * waits for the client to take replies, reading must go on: many clients write a whole pipeline
 * before they read, and would wait for ever. That input is kept, unparsed, up to a bound.
 */
#include "node/resp/session.h"

#include "node/resp/command.h"
#include "node/trace/tracer.h"

/* How long a client at that bound may go without taking a reply. */
#define STALL_NS (5 * SECOND)
/* A request is answered within two seconds. This ends the wait for a client that does not read. */
#define DRAIN_MAX_NS (3 * SECOND)

enum {
    READ_AHEAD_BYTES = 64 << 10,
    STALLED_INPUT_BYTES_MAX = 256 << 20,
    /* Requests and steps. A node that answers by itself would otherwise serve a million keys in
     * one turn, and its peers would take it for dead. */
    WORK_IN_TURN_MAX = 2048,
};

static const char pipeline_too_long[] =
    "ERR pipeline too long: the limit is 256 MiB of requests sent ahead of unread replies; this "
    "command and the later ones were not run; send smaller batches";

void resp_session_close_after_replies(struct resp_session *session)
{
    session->closing = true;
    resp_intake_end(session);
    resp_session_wake(session);
}

static void take_request(struct resp_session *session, struct slice *input)
{
    REQUIRE(!session->closing);
    struct resp_step *step =
        session->parsing != NULL ? session->parsing : resp_step_create(session);
    session->parsing = step;
    step->request.stranger = !session->authenticated;
    size_t size_before = input->size;
    enum resp_parse_result result = resp_parse(&step->request, input);
    session->input_offset += size_before - input->size;
    switch (result) {
    case RESP_PARSE_MORE:
        break;
    case RESP_PARSE_REQUEST:
        session->parsing = NULL;
        step->arguments = step->request.arguments.items;
        step->count = step->request.arguments.count;
        if (client_faults_attention(session->server->env->client_faults) != 0) {
            resp_intercept(step);
        } else {
            resp_command_dispatch(step);
        }
        break;
    case RESP_PARSE_OVERSIZED: {
        struct resp_step *refusal = resp_step_create(session);
        resp_refuse(refusal, "%s", step->request.error);
        resp_transaction_note_refusal(refusal);
        resp_step_submit(refusal);
        step->admission.since_ns = NEVER;
        break;
    }
    case RESP_PARSE_MALFORMED:
        session->last_error = step->request.error;
        resp_session_close_after_replies(session);
        break;
    case RESP_PARSE_HTTP:
        env_log(session->server->env, EVENT_DECISION,
                "closed client %" PRIu64 ": it sent HTTP to a Redis port", session->id);
        resp_session_close_after_replies(session);
        break;
    }
    if (result != RESP_PARSE_MORE) {
        resp_intake_end(session);
    }
}

static void go_on_next_turn(struct resp_session *session)
{
    if (!timer_is_running(&session->next_turn)) {
        env_start_timer(session->server->env, &session->next_turn, 1);
    }
}

static struct slice run_and_feed(struct resp_session *session, struct slice input)
{
    while (session->work_in_turn < WORK_IN_TURN_MAX) {
        if (!resp_pipeline_advance(session) &&
            (session->parked == NULL || !resp_intercept_resume(session))) {
            if (session->parked != NULL || session->closing || !resp_pipeline_has_room(session)) {
                resp_intake_pass(session);
                return input;
            }
            if (!resp_intake_allows(session) || input.size == 0) {
                return input;
            }
            take_request(session, &input);
        }
        session->work_in_turn++;
    }
    go_on_next_turn(session);
    return input;
}

/* Runs the pipeline and feeds it from `input`, until it is stuck. Returns the input left over. */
static struct slice work(struct resp_session *session, struct slice input)
{
    struct resp_server *server = session->server;
    if (median_is_ready(server->owner.median)) {
        server->is_working = true;
        server->work_ns = NEVER;
        input = run_and_feed(session, input);
        server->is_working = false;
    }
    return input;
}

static struct slice kept_input(const struct resp_session *session)
{
    return slice_after(buffer_slice(&session->input), session->input_parsed);
}

static void work_on_kept_input(struct resp_session *session)
{
    size_t left = work(session, kept_input(session)).size;
    if (session->closing) {
        left = 0;
    }
    session->input_parsed = session->input.size - left;
    /* Moving no more bytes than were parsed keeps the total linear. */
    if (session->input_parsed >= left) {
        buffer_consume(&session->input, session->input_parsed);
        session->input_parsed = 0;
    }
}

/* Where a push can go now. */
static struct resp_writer *release_pushes(struct resp_session *session)
{
    if (resp_pipeline_is_streaming(&session->pipeline)) {
        return &session->held_pushes;
    }
    if (session->held_pushes.bytes.size > 0) {
        buffer_append(&session->output.bytes, buffer_slice(&session->held_pushes.bytes));
        buffer_free(&session->held_pushes.bytes);
    }
    return &session->output;
}

struct resp_writer *resp_session_aside(struct resp_session *session)
{
    session->may_cork = false;
    resp_session_wake(session);
    return release_pushes(session);
}

struct resp_writer *resp_session_push(struct resp_session *session, size_t count)
{
    struct resp_writer *out = resp_session_aside(session);
    out->protocol = session->protocol;
    resp_write_push(out, count);
    return out;
}

/* One send for a whole pipeline spares both ends. But a driver that watches requests takes a reply
 * for sent once its turn has ended. */
static bool expects_more_replies(const struct resp_session *session)
{
    const struct resp_pipeline *pipeline = &session->pipeline;
    return session->may_cork && pipeline->unfinished_count > 0 && !pipeline->waiting &&
           client_faults_attention(session->server->env->client_faults) == 0;
}

static void send_output(struct resp_session *session)
{
    struct env *env = session->server->env;
    struct buffer *output = &session->output.bytes;
    if (session->client != NULL && output->size > 0) {
        if (env_is_traced(env)) {
            tracer_reply(env, session->id);
        }
        env->operations->client_write(env, session->client, buffer_slice(output),
                                      expects_more_replies(session));
    }
    buffer_clear(output);
}

/* One reading of the clock serves all the replies that leave together. */
static void time_replies(struct resp_server *server)
{
    int64_t now_ns = server->untimed.count > 0 ? env_real_now_ns(server->env) : 0;
    for (size_t i = 0; i < server->untimed.count; i++) {
        int64_t latency_ns = now_ns - env_to_real_ns(server->env, server->untimed.items[i]);
        coarse_histogram_add(&server->latencies, latency_ns / MICROSECOND, 1);
    }
    server->untimed.count = 0;
}

static void regulate_reading(struct resp_session *session)
{
    struct env *env = session->server->env;
    REQUIRE(session->client != NULL);
    size_t backlog = resp_session_backlog(session);
    bool waits_for_client = backlog >= resp_session_window_bytes(session);
    size_t kept_max =
        waits_for_client && session->authenticated ? STALLED_INPUT_BYTES_MAX : READ_AHEAD_BYTES;
    size_t kept_bytes = kept_input(session).size;
    bool reading = (session->overtaking != NULL &&
                    resp_overtaking_wants_input(session->overtaking, kept_bytes)) ||
                   kept_bytes < kept_max;
    if (reading && session->reading) {
        return;
    }
    if (reading != session->reading) {
        session->reading = reading;
        env->operations->client_set_reading(env, session->client, reading);
    }
    if (reading || !waits_for_client) {
        env_stop_timer(env, &session->stall_timer);
    } else if (!timer_is_running(&session->stall_timer)) {
        session->stalled_backlog = backlog;
        env_start_timer(env, &session->stall_timer, env_from_real_ns(env, STALL_NS));
    }
}

static void check_stall(void *context)
{
    struct resp_session *session = context;
    if (resp_session_backlog(session) >= session->stalled_backlog) {
        env_log(session->server->env, EVENT_DECISION,
                "closing client %" PRIu64 ": it keeps sending and reads no replies", session->id);
        session->last_error = session->authenticated ? pipeline_too_long : RESP_ERROR_NO_AUTH;
        resp_session_close_after_replies(session);
    }
    resp_session_wake(session);
}

static void close_client(struct resp_session *session)
{
    struct env *env = session->server->env;
    if (session->client != NULL) {
        env->operations->client_close(env, session->client);
        session->client = NULL;
        REQUIRE(session->server->client_count > 0);
        session->server->client_count--;
    }
}

/* Without a word to the client. */
static void destroy(struct resp_session *session)
{
    struct env *env = session->server->env;
    TAILQ_REMOVE(&session->server->sessions, session, in_server);
    resp_intake_end(session);
    resp_admission_count_unsent(session, 0);
    env_cancel_deferred(env, &session->serve_task);
    env_stop_timer(env, &session->next_turn);
    env_stop_timer(env, &session->disk_check);
    env_stop_timer(env, &session->stall_timer);
    resp_channels_leave_all(session);
    resp_monitor_end(session);
    resp_intercept_close(session);
    resp_transaction_discard(session);
    buffer_free(&session->held_pushes.bytes);
    if (session->overtaking != NULL) {
        resp_overtaking_destroy(session->overtaking);
    }
    resp_pipeline_free(&session->pipeline);
    if (session->parsing != NULL) {
        resp_step_destroy(session->parsing);
    }
    buffer_free(&session->output.bytes);
    buffer_free(&session->input);
    buffer_free(&session->name);
    buffer_free(&session->library_name);
    buffer_free(&session->library_version);
    free(session);
}

static void serve(void *context)
{
    struct resp_session *session = context;
    struct resp_server *server = session->server;
    bool borrows = session->output.bytes.data == NULL;
    if (borrows) {
        session->output.bytes = server->spare_output;
    }
    work_on_kept_input(session);
    if (session->parked == NULL && !resp_overtaking_advance(session, kept_input(session))) {
        go_on_next_turn(session);
    }
    release_pushes(session);
    bool is_idle = session->input.size == 0 && session->pipeline.step_count == 0 &&
                   session->pipeline.issuing == NULL && session->parked == NULL;
    bool finished = (session->closing || session->input_ended) && is_idle &&
                    (session->overtaking == NULL || resp_overtaking_is_idle(session->overtaking));
    REQUIRE_IF(finished, session->held_pushes.bytes.size == 0);
    if (finished && session->last_error != NULL) {
        resp_write_error(&session->output, "%s", session->last_error);
        session->last_error = NULL;
    }
    bool sending = session->output.bytes.size > 0;
    send_output(session);
    time_replies(server);
    if (borrows) {
        server->spare_output = session->output.bytes;
        session->output.bytes = (struct buffer){0};
    }

    /* A client that may still be writing is heard out, or it might never come to read. */
    size_t backlog = resp_session_backlog(session);
    resp_admission_count_unsent(session, backlog);
    if (finished && (session->input_ended || backlog == 0)) {
        close_client(session);
        destroy(session);
        if (server->drained != NULL && TAILQ_EMPTY(&server->sessions) &&
            timer_is_running(server->drained)) {
            env_start_timer(server->env, server->drained, 0);
        }
        return;
    }
    if (!session->input_ended) {
        regulate_reading(session);
    }
    /* What the env sent at once, or nobody will read, makes room with no word of a drain. */
    if (sending && backlog == 0 && !is_idle) {
        resp_session_wake(session);
    }
}

static void begin_turn(void *context)
{
    struct resp_session *session = context;
    session->work_in_turn = 0;
    resp_session_wake(session);
}

void *resp_server_accept(struct resp_server *server, struct env_client *client)
{
    struct resp_session *session = memory_allocate(sizeof *session);
    *session = (struct resp_session){
        .server = server,
        .client = client,
        .id = ++server->connections_received,
        .opened_ns = env_real_now_ns(server->env),
        .protocol = RESP_2,
        .authenticated = !resp_server_has_password(server),
        .reading = true,
        .serve_task = timer_make(serve, session),
        .next_turn = timer_make(begin_turn, session),
        .stall_timer = timer_make(check_stall, session),
    };
    resp_pipeline_init(&session->pipeline);
    resp_intercept_open(session);
    TAILQ_INSERT_TAIL(&server->sessions, session, in_server);
    server->client_count++;
    if (server->drained != NULL) {
        resp_session_ended(session, false);
    }
    return session;
}

void resp_session_input(void *context, struct slice bytes)
{
    struct resp_session *session = context;
    if (session->input_ended) {
        return; /* the server is draining */
    }
    /* A client that sends more before it is answered has a use for each reply as it comes. */
    session->may_cork = session->pipeline.step_count == 0 && session->output.bytes.size == 0;
    if (session->input.size == 0) {
        bytes = work(session, bytes);
    }
    if (!session->closing) {
        buffer_append(&session->input, bytes);
    }
    resp_session_wake(session);
}

void resp_session_drained(void *context)
{
    struct resp_session *session = context;
    env_stop_timer(session->server->env, &session->stall_timer);
    resp_session_wake(session);
}

void resp_session_ended(void *context, bool gone)
{
    struct resp_session *session = context;
    session->input_ended = true;
    env_stop_timer(session->server->env, &session->stall_timer);
    if (gone) {
        close_client(session);
    }
    resp_lock_interrupt(session);
    resp_session_wake(session);
}

void resp_session_hang_up(struct resp_session *session)
{
    send_output(session);
    resp_session_ended(session, true);
}

struct resp_server *resp_server_create(struct env *env, const struct cluster_config *config,
                                       struct dynamo *dynamo, struct coord *coord,
                                       struct resp_owner owner)
{
    struct resp_server *server = memory_allocate(sizeof *server);
    *server = (struct resp_server){
        .env = env,
        .config = config,
        .dynamo = dynamo,
        .coord = coord,
        .owner = owner,
        .started_ns = env_real_now_ns(env),
    };
    TAILQ_INIT(&server->sessions);
    env->clients_changed = timer_make(resp_intercept_review, server);
    server->admission = resp_admission_create(server);
    order_set_audience(coord->order, resp_channels_audience(server));
    dynamo_set_interpreter(dynamo, resp_interpret, &server->interpreter);
    membership_observe(coord->membership,
                       (struct membership_observer){server, resp_scripts_on_peer});
    router_add(&env->router, resp_gather_routes, server);
    return server;
}

void resp_server_wake(struct resp_server *server)
{
    struct resp_session *session = NULL;
    TAILQ_FOREACH (session, &server->sessions, in_server) {
        resp_session_wake(session);
    }
}

void resp_server_drain(struct resp_server *server, struct timer *drained)
{
    server->drained = drained;
    env_start_timer(server->env, drained, TAILQ_EMPTY(&server->sessions) ? 0 : DRAIN_MAX_NS);
    struct resp_session *session = NULL;
    TAILQ_FOREACH (session, &server->sessions, in_server) {
        resp_session_ended(session, false);
    }
}

void resp_server_destroy(struct resp_server *server)
{
    for (struct resp_session *each = TAILQ_FIRST(&server->sessions), *next; each != NULL;
         each = next) {
        next = TAILQ_NEXT(each, in_server);
        destroy(each);
    }
    for (size_t kind = 0; kind < RESP_TOPIC_KIND_COUNT; kind++) {
        table_free(&server->topics.by_kind[kind]);
    }
    env_cancel_deferred(server->env, &server->env->clients_changed);
    server->env->clients_changed = (struct timer){0};
    ARRAY_FREE(&server->monitors);
    ARRAY_FREE(&server->untimed);
    buffer_free(&server->note);
    resp_gathers_free(&server->gathers);
    resp_scripts_free(&server->scripts);
    resp_interpreter_free(&server->interpreter);
    resp_admission_destroy(server);
    resp_step_pool_free(&server->step_pool);
    buffer_free(&server->spare_output);
    free(server);
}

/* A session's own invariants are asserted where it changes, as there may be thousands. */
void resp_server_verify(const struct resp_server *server)
{
    if (TAILQ_EMPTY(&server->sessions)) {
        REQUIRE(server->client_count == 0);
        REQUIRE(server->read_ahead_bytes == 0);
        REQUIRE(resp_topics_count(&server->topics) == 0);
    }
    resp_admission_verify(server);
}

uint32_t resp_server_client_count(const struct resp_server *server)
{
    return server->client_count;
}

const struct coarse_histogram *resp_server_latencies(const struct resp_server *server)
{
    return &server->latencies;
}

const char *resp_message_name(uint8_t type)
{
    return routes_find_name(resp_gather_routes, type);
}
