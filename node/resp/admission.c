#include "node/resp/admission.h"

#include "node/resp/session.h"

/* A request that fails after this long was not refused but stuck, as those behind it would be. */
#define STUCK_NS (DYNAMO_DEADLINE_NS / 2)
/* A client that takes longer than this over its replies must not hold up the others. */
#define UNSENT_COUNTS_NS SECOND
#define CHECK_INTERVAL_NS (250 * MILLISECOND)

enum {
    /* What a request costs besides its bytes. */
    REQUEST_BYTES = 2 << 10,
    UNSENT_BYTES_MAX = 32 << 20,

    /* A request of this size is read without waiting in line. */
    FREE_BYTES = 64 << 10,
    /* Between two checks. */
    PROGRESS_BYTES_MIN = 256 << 10,
    /* Of the node's share: what may be ahead. */
    SHARES = 2,
    /* However large they are, so that one client cannot hold up the line. */
    READ_AT_ONCE_MIN = 2,
};

enum resp_traffic {
    RESP_TRAFFIC_SMALL,
    RESP_TRAFFIC_LARGE_WRITES,
    RESP_TRAFFIC_LARGE_READS,
    RESP_TRAFFIC_MESSAGES, /* of any size, since they must keep their order */
    RESP_TRAFFIC_COUNT,
};

struct resp_admission_queue {
    struct resp_step_queue waiting;
    size_t waiting_bytes;
    size_t admitted_bytes;
    /* A request that has waited since before this shares the failure of those ahead of it. */
    int64_t doomed_ns;
    struct error failure;
};

struct resp_admission {
    struct resp_admission_queue queues[RESP_TRAFFIC_COUNT];
    size_t share_bytes;
    uint64_t plan_version; /* that the share is for */
    size_t unsent_bytes;   /* of large replies that clients have had little time to take */
    struct timer admit;
    TAILQ_HEAD(, resp_session) intake_line;
};

static size_t share_bytes(struct resp_server *server)
{
    struct resp_admission *admission = server->admission;
    if (admission->share_bytes == 0 || admission->plan_version != server->owner.plan->version) {
        admission->plan_version = server->owner.plan->version;
        admission->share_bytes = dynamo_share_bytes(server->dynamo);
    }
    return admission->share_bytes;
}

static bool is_among(const struct resp_step *step, enum resp_traffic traffic)
{
    return step->admission.queue == &step->server->admission->queues[traffic];
}

static bool has_room_for(const struct resp_step *step)
{
    struct resp_server *server = step->server;
    size_t admitted_bytes = step->admission.queue->admitted_bytes;
    if (is_among(step, RESP_TRAFFIC_LARGE_READS) &&
        server->admission->unsent_bytes >= UNSENT_BYTES_MAX) {
        return false;
    }
    return admitted_bytes == 0 || admitted_bytes + step->admission.bytes <= share_bytes(server);
}

static void report_load(const struct resp_step *step)
{
    struct resp_server *server = step->server;
    const struct resp_admission_queue *queues = server->admission->queues;
    if (!is_among(step, RESP_TRAFFIC_SMALL)) {
        size_t writes = queues[RESP_TRAFFIC_LARGE_WRITES].admitted_bytes;
        size_t reads = queues[RESP_TRAFFIC_LARGE_READS].admitted_bytes;
        /* Each has a share of its own. */
        bool is_over = MAX(writes, reads) > share_bytes(server);
        dynamo_set_bytes_in_flight(server->dynamo, is_over ? writes + reads : MAX(writes, reads));
    }
}

static void admit(struct resp_step *step, int64_t now_ns)
{
    REQUIRE(!step->admission.is_admitted);
    step->admission.queue->admitted_bytes += step->admission.bytes;
    step->admission.is_admitted = true;
    step->admission.since_ns = now_ns;
    report_load(step);
}

static void refuse(struct resp_step *step)
{
    struct error error;
    error_set(&error, "%s; that befell a request ahead of this one, which was not run",
              step->admission.queue->failure.text);
    step->state = RESP_STEP_RUNNING;
    resp_step_fail(step, error.text);
}

static bool is_doomed(const struct resp_step *step)
{
    return step->admission.since_ns < step->admission.queue->doomed_ns;
}

/* There may be room for the next in line. */
static void wake_line(struct resp_server *server)
{
    struct resp_session *session;
    TAILQ_FOREACH (session, &server->admission->intake_line, intake.in_line) {
        if (session->intake.is_waiting) {
            resp_session_wake(session);
            return;
        }
    }
}

static void admit_waiting(void *context)
{
    struct resp_server *server = context;
    int64_t now_ns = env_now_ns(server->env);
    for (size_t i = 0; i < RESP_TRAFFIC_COUNT; i++) {
        struct resp_admission_queue *queue = &server->admission->queues[i];
        for (struct resp_step *step; (step = STAILQ_FIRST(&queue->waiting)) != NULL &&
                                     (is_doomed(step) || has_room_for(step));) {
            REQUIRE(step->state == RESP_STEP_QUEUED);
            STAILQ_REMOVE_HEAD(&queue->waiting, in_ready);
            queue->waiting_bytes -= step->admission.bytes;
            if (is_doomed(step)) {
                refuse(step);
            } else {
                admit(step, now_ns);
                resp_step_resume(step);
            }
        }
    }
    wake_line(server);
}

struct resp_admission *resp_admission_create(struct resp_server *server)
{
    struct resp_admission *admission = memory_zeroed(1, sizeof *admission);
    for (size_t i = 0; i < RESP_TRAFFIC_COUNT; i++) {
        STAILQ_INIT(&admission->queues[i].waiting);
        admission->queues[i].doomed_ns = -NEVER;
    }
    TAILQ_INIT(&admission->intake_line);
    admission->admit = timer_make(admit_waiting, server);
    return admission;
}

void resp_admission_destroy(struct resp_server *server)
{
    env_cancel_deferred(server->env, &server->admission->admit);
    free(server->admission);
}

void resp_admission_verify(const struct resp_server *server)
{
    const struct resp_admission *admission = server->admission;
    for (size_t i = 0; i < RESP_TRAFFIC_COUNT; i++) {
        const struct resp_admission_queue *queue = &admission->queues[i];
        REQUIRE(STAILQ_EMPTY(&queue->waiting) == (queue->waiting_bytes == 0));
        /* Something is under way whose end will let it in. */
        REQUIRE_IF(queue->waiting_bytes > 0,
                   queue->admitted_bytes > 0 || admission->unsent_bytes >= UNSENT_BYTES_MAX);
        REQUIRE_IF(TAILQ_EMPTY(&server->sessions),
                   queue->admitted_bytes + admission->unsent_bytes == 0 &&
                       TAILQ_EMPTY(&admission->intake_line));
    }
}

static void weigh(struct resp_step *step)
{
    enum resp_access access = step->access;
    size_t bytes = step->request_bytes + step->fetched_bytes;
    step->admission.bytes = REQUEST_BYTES + bytes;
    enum resp_traffic traffic = access == RESP_ACCESS_PUBLISH   ? RESP_TRAFFIC_MESSAGES
                                : bytes <= RESP_SMALL_BYTES_MAX ? RESP_TRAFFIC_SMALL
                                : access == RESP_ACCESS_READ    ? RESP_TRAFFIC_LARGE_READS
                                                                : RESP_TRAFFIC_LARGE_WRITES;
    step->admission.queue = &step->server->admission->queues[traffic];
}

bool resp_admission_enter(struct resp_step *step)
{
    if (step->admission.is_admitted || step->access == RESP_ACCESS_LOCAL ||
        step->access == RESP_ACCESS_LOCK || step->access == RESP_ACCESS_BARRIER) {
        return true;
    }
    weigh(step);
    struct resp_admission_queue *queue = step->admission.queue;
    int64_t now_ns = resp_work_ns(step->server);
    step->admission.since_ns = MIN(now_ns, step->admission.since_ns);
    step->began_ns = MIN(step->began_ns, step->admission.since_ns);
    if (is_doomed(step)) {
        refuse(step);
    } else if (STAILQ_EMPTY(&queue->waiting) && has_room_for(step)) {
        admit(step, now_ns);
    } else {
        step->state = RESP_STEP_QUEUED;
        STAILQ_INSERT_TAIL(&queue->waiting, step, in_ready);
        queue->waiting_bytes += step->admission.bytes;
    }
    return step->admission.is_admitted;
}

void resp_admission_leave(struct resp_step *step, const char *error)
{
    if (!step->admission.is_admitted) {
        return;
    }
    struct resp_server *server = step->server;
    struct resp_admission_queue *queue = step->admission.queue;
    REQUIRE(queue->admitted_bytes >= step->admission.bytes);
    queue->admitted_bytes -= step->admission.bytes;
    step->admission.is_admitted = false;
    report_load(step);
    if (error != NULL && env_now_ns(server->env) - step->admission.since_ns >= STUCK_NS) {
        queue->doomed_ns = env_now_ns(server->env) - STUCK_NS;
        error_set(&queue->failure, "%s", error);
    }
    step->admission.since_ns = NEVER;
    if (!STAILQ_EMPTY(&queue->waiting)) {
        if (error == NULL) {
            dynamo_note_progress(server->dynamo);
        }
        env_defer(server->env, &server->admission->admit);
    }
}

void resp_admission_measure(const struct resp_server *server, size_t *admitted_bytes,
                            size_t *buffered_bytes)
{
    *admitted_bytes = *buffered_bytes = 0;
    const struct resp_session *session;
    TAILQ_FOREACH (session, &server->sessions, in_server) {
        *buffered_bytes += session->input.size - session->input_parsed +
                           (session->parsing != NULL ? session->parsing->request.bytes.size : 0);
    }
    for (size_t i = 0; i < RESP_TRAFFIC_COUNT; i++) {
        *admitted_bytes += server->admission->queues[i].admitted_bytes;
        const struct resp_step *step;
        STAILQ_FOREACH (step, &server->admission->queues[i].waiting, in_ready) {
            *buffered_bytes += step->request_bytes;
        }
    }
}

static void set_unsent(struct resp_session *session, size_t bytes)
{
    struct resp_admission *admission = session->server->admission;
    if (admission->unsent_bytes >= UNSENT_BYTES_MAX) {
        env_defer(session->server->env, &admission->admit);
    }
    REQUIRE(admission->unsent_bytes >= session->counted_unsent_bytes);
    admission->unsent_bytes += bytes - session->counted_unsent_bytes;
    session->counted_unsent_bytes = bytes;
}

static void stop_counting_unsent(void *context)
{
    set_unsent(context, 0);
}

void resp_admission_count_unsent(struct resp_session *session, size_t bytes)
{
    struct env *env = session->server->env;
    if (bytes <= RESP_SMALL_BYTES_MAX) {
        if (session->has_large_backlog) {
            session->has_large_backlog = false;
            env_stop_timer(env, &session->counting_unsent);
            set_unsent(session, 0);
        }
        return;
    }
    if (!session->has_large_backlog) {
        session->has_large_backlog = true;
        session->counting_unsent = timer_make(stop_counting_unsent, session);
        env_start_timer(env, &session->counting_unsent, env_from_real_ns(env, UNSENT_COUNTS_NS));
    }
    if (timer_is_running(&session->counting_unsent)) {
        set_unsent(session, bytes);
    }
}

static bool is_in_line(const struct resp_intake *intake)
{
    return intake->in_line.tqe_prev != NULL;
}

static void leave_line(struct resp_session *session)
{
    struct resp_intake *intake = &session->intake;
    if (is_in_line(intake)) {
        TAILQ_REMOVE(&session->server->admission->intake_line, session, intake.in_line);
        env_stop_timer(session->server->env, &intake->check);
        *intake = (struct resp_intake){.allowed_bytes = intake->allowed_bytes};
        wake_line(session->server);
    }
}

static void schedule_check(struct resp_session *session)
{
    struct env *env = session->server->env;
    session->intake.checked_offset = session->input_offset;
    env_start_timer(env, &session->intake.check, env_from_real_ns(env, CHECK_INTERVAL_NS));
}

static void check_progress(void *context)
{
    struct resp_session *session = context;
    REQUIRE(is_in_line(&session->intake) && !session->intake.is_waiting);
    if (session->input_offset - session->intake.checked_offset < PROGRESS_BYTES_MIN) {
        leave_line(session);
    } else {
        schedule_check(session);
    }
}

static bool has_turn(struct resp_session *session)
{
    struct resp_server *server = session->server;
    size_t limit = SHARES * share_bytes(server);
    const struct resp_admission_queue *queues = server->admission->queues;
    size_t ahead = queues[RESP_TRAFFIC_LARGE_WRITES].waiting_bytes +
                   queues[RESP_TRAFFIC_MESSAGES].waiting_bytes;
    for (struct resp_session *other = TAILQ_FIRST(&server->admission->intake_line);
         other != session && ahead < limit; other = TAILQ_NEXT(other, intake.in_line)) {
        if (other->intake.is_waiting) {
            return false;
        }
        ahead += MIN(other->intake.allowed_bytes, limit / READ_AT_ONCE_MIN);
    }
    return ahead < limit;
}

bool resp_intake_allows(struct resp_session *session)
{
    struct resp_intake *intake = &session->intake;
    struct resp_step *step = session->parsing;
    size_t claimed = step != NULL ? resp_parser_claimed_bytes(&step->request) : 0;
    if (claimed <= FREE_BYTES || claimed <= intake->allowed_bytes) {
        return true;
    }
    session->reads_large_request = true;
    /* What a client sent before it ended has been read already. */
    if (session->input_ended) {
        leave_line(session);
        return true;
    }
    if (!is_in_line(intake)) {
        intake->check = timer_make(check_progress, session);
        TAILQ_INSERT_TAIL(&session->server->admission->intake_line, session, intake.in_line);
    }
    intake->is_waiting = !has_turn(session);
    if (intake->is_waiting) {
        env_stop_timer(session->server->env, &intake->check);
        step->admission.since_ns = MIN(step->admission.since_ns, env_now_ns(session->server->env));
        return false;
    }
    intake->allowed_bytes = claimed;
    if (!timer_is_running(&intake->check)) {
        schedule_check(session);
        wake_line(session->server);
    }
    return true;
}

void resp_intake_pass(struct resp_session *session)
{
    if (session->reads_large_request && session->intake.is_waiting) {
        leave_line(session);
    }
}

void resp_intake_end(struct resp_session *session)
{
    if (session->reads_large_request) {
        session->reads_large_request = false;
        session->intake.allowed_bytes = 0;
        leave_line(session);
    }
}
