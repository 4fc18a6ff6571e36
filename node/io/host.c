#include "node/io/host.h"

#include "node/io/affinity.h"
#include "node/io/clock.h"
#include "node/io/host_parts.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#define REPORT_INTERVAL_NS (150 * MILLISECOND)
#define NEWS_RETRY_NS (10 * MILLISECOND)
/* How long a clean exit waits for slow peers and clients to take its last bytes. */
#define FAREWELL_NS (250 * MILLISECOND)
/* After a lull this long, the few turns of a heartbeat are no sign that more will follow. */
#define LULL_NS (20 * MILLISECOND)
#define SLOW_YIELD_NS MILLISECOND
#define WASTED_MAX_NS (10 * MILLISECOND)
#define YIELD_BAN_MIN_NS (20 * MILLISECOND)
#define YIELD_BAN_MAX_NS SECOND

enum {
    BUSY_STREAK = 8,
    YIELDS_BEFORE_SLEEP = 8,
    WAIT_TO_WORK_RATIO_MIN = 32,
    WASTED_YIELDS_MAX = 3,
};

struct process {
    struct host host;
    struct loop_source doorbell;
    struct loop_source signals;
    const struct program *program;
    void *instance;
    void *report;
    int64_t report_due_ns;
    uint64_t request; /* the launcher's latest, for a report */
    bool terminating;
    bool exiting;

    unsigned streak;   /* of turns since the last lull */
    int64_t worked_ns; /* processor time used, as of the last slow yield */
    unsigned wasted_yields;
    int64_t wasted_ns;
    int64_t yield_ban_ns;
    int64_t yield_ban_ends_ns;
    struct affinity affinity;
};

static int64_t now_ns(struct env *env)
{
    (void)env;
    return clock_now_ns();
}

static int64_t reference_ns(struct env *env)
{
    (void)env;
    return clock_read_ns(CLOCK_REALTIME);
}

static int64_t wall_ns(struct env *env)
{
    const struct link_skew *skew = &links_faults(host_of(env))->skews[env->self];
    return reference_ns(env) + link_skew_at(skew, skew->drift_ppb != 0 ? now_ns(env) : 0);
}

static struct leap announced_leap(struct env *env)
{
    return links_faults(host_of(env))->leap;
}

static void exit_after_turn(struct env *env, const char *failure)
{
    CONTAINER_OF(env, struct process, host.env)->exiting = true;
    /* Ending here and now is the one way to be sure that nothing more of this turn gets out. */
    if (failure != NULL) {
        node_events_fail(host_of(env), failure);
    }
}

static void on_signal(struct loop_source *source)
{
    struct process *process = CONTAINER_OF(source, struct process, signals);
    struct signalfd_siginfo signal;
    if (read(source->fd, &signal, sizeof signal) > 0 && !process->terminating &&
        !process->exiting) {
        process->terminating = true;
        process->host.handler.terminate(process->host.handler.context);
    }
}

static void publish_report(struct process *process, int64_t at_ns)
{
    const struct host *host = &process->host;
    process->program->report(process->instance, process->report);
    snapshot_write(segment_report(&host->setup->segment, host->env.self), process->report,
                   process->program->report_bytes);
    atomic_store(&host->place->unreported_quorum, 0);
    process->report_due_ns = at_ns + REPORT_INTERVAL_NS;
}

static void take_turn(struct process *process, int64_t timeout_ns)
{
    struct host *host = &process->host;
    struct board_node *place = host->place;
    loop_run(host->loop, timeout_ns);
    doorbell_wake(&place->doorbell);
    struct node_set callers =
        doorbell_take_callers(&place->doorbell, host->setup->segment.node_count);
    links_receive(host, &callers);
    int64_t at_ns = clock_now_ns();
    process->streak = at_ns - host->turn_ns < LULL_NS ? MIN(process->streak + 1, BUSY_STREAK) : 0;
    host->turn_ns = at_ns;
    env_finish_turn(&host->env, at_ns);
    /* First, so that whatever peers hear of this turn, the launcher hears too. */
    node_events_flush(host);
    ring_lanes_flush(host);

    bool asked = process->request != atomic_load(&place->report_answered);
    if (!process->exiting && (asked || at_ns >= process->report_due_ns)) {
        publish_report(process, at_ns);
    }
    if (!process->exiting && asked) {
        atomic_store(&place->report_answered, process->request);
        node_events_tell(host, FLEET_REPORTED);
    }
}

static bool has_work(struct process *process)
{
    struct host *host = &process->host;
    /* Read first, so that the answer reflects all that had arrived when the launcher asked. */
    process->request = atomic_load(&host->board->report_request);
    return links_have_input(host) ||
           doorbell_has_callers(&host->place->doorbell, host->setup->segment.node_count) ||
           (!process->exiting && process->request != atomic_load(&host->place->report_answered)) ||
           loop_has_work(host->loop);
}

/*
 * With more nodes than cores a reply is often one time slice away, and a yield costs far less than
 * a sleep and the wake-up that ends it. But a yield to a program that computes, such as a compiler,
 * gives away a whole time slice, where a sleeper would be woken at once. The cluster's own load
 * makes slow yields too, and those pay, in larger batches. So a slow yield is wasted if the node
 * has had far less than its share of the processor since the last one, and after a few time slices
 * of those in a row it does without for a while. It must not give up sooner: nodes that sleep make
 * the others' yields slow, so one false alarm spreads to them all.
 */
static void yield(struct process *process, int64_t began_ns)
{
    sched_yield();
    int64_t took_ns = clock_now_ns() - began_ns;
    affinity_note_yield(&process->affinity, &process->host.board->yields, began_ns,
                        began_ns + took_ns);
    if (took_ns < SLOW_YIELD_NS) {
        return;
    }
    int64_t worked_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t ratio = MAX(WAIT_TO_WORK_RATIO_MIN, 2 * process->host.setup->segment.ringed_count);
    bool is_wasted = (worked_ns - process->worked_ns) * ratio < took_ns;
    process->worked_ns = worked_ns;
    process->wasted_yields = is_wasted ? process->wasted_yields + 1 : 0;
    process->wasted_ns = is_wasted ? process->wasted_ns + took_ns : 0;
    if (process->wasted_yields >= WASTED_YIELDS_MAX && process->wasted_ns >= WASTED_MAX_NS) {
        /* A short burst, as of a browser that redraws, earns only a short ban. */
        bool has_gone_on = began_ns - process->yield_ban_ends_ns < 5 * YIELD_BAN_MIN_NS;
        process->yield_ban_ns = MAX(
            YIELD_BAN_MIN_NS, has_gone_on ? MIN(2 * process->yield_ban_ns, YIELD_BAN_MAX_NS) : 0);
        process->yield_ban_ends_ns = began_ns + took_ns + process->yield_ban_ns;
    }
}

/* Waits for work until `deadline_ns` at the latest, and does it. */
static void wait_and_take_turn(struct process *process, int64_t deadline_ns)
{
    struct host *host = &process->host;
    if (!node_events_flush(host)) {
        deadline_ns = MIN(deadline_ns, clock_now_ns() + NEWS_RETRY_NS);
    }
    deadline_ns = MIN(deadline_ns, timer_heap_next_ns(&host->env.timers));
    for (unsigned yields = 0; !has_work(process); yields++) {
        int64_t at_ns = clock_now_ns();
        if (at_ns >= deadline_ns) {
            break;
        }
        if (process->streak < BUSY_STREAK || yields == YIELDS_BEFORE_SLEEP ||
            at_ns < process->yield_ban_ends_ns) {
            affinity_note_sleep(&process->affinity);
            bool quiet = doorbell_doze(&host->place->doorbell, host->setup->segment.node_count);
            take_turn(process, !quiet ? 0 : deadline_ns == NEVER ? NEVER : deadline_ns - at_ns);
            return;
        }
        yield(process, at_ns);
    }
    take_turn(process, 0);
}

static bool open_loop(struct process *process, struct error *error)
{
    struct host *host = &process->host;
    if (!host->setup->use_epoll && (host->loop = loop_create_uring()) == NULL) {
        env_log(&host->env, EVENT_NOTICE,
                "runs on epoll: io_uring is refused (%s); `ulimit -l` may be too low",
                strerror(errno));
    }
    host->loop = host->loop != NULL ? host->loop : loop_create_epoll();
    sigset_t terminate;
    sigemptyset(&terminate);
    sigaddset(&terminate, SIGTERM);
    int signals = host->loop != NULL ? signalfd(-1, &terminate, SFD_NONBLOCK | SFD_CLOEXEC) : -1;
    if (signals < 0) {
        return error_set(error, "cannot make an event loop: %s", strerror(errno));
    }
    process->signals = (struct loop_source){.fd = signals, .readable = on_signal};
    loop_start(host->loop, &process->signals, LOOP_WATCH);
    /* It only ends a wait: every turn looks at the callers anyway. */
    process->doorbell = (struct loop_source){.fd = host->setup->doorbells[host->env.self]};
    loop_start(host->loop, &process->doorbell, LOOP_WATCH);
    return true;
}

static bool start(struct process *process, const void *options, struct error *error)
{
    struct host *host = &process->host;
    const struct node_setup *setup = host->setup;
    env_init(&host->env, &host->operations, setup->id, setup->incarnation, setup->seed);
    host->env.quorum_switch = &host->board->quorum_switch;
    host->env.client_faults = &host->board->clients;
    host->env.unreported_quorum = &host->place->unreported_quorum;
    if (!node_events_open(host, error) || !open_loop(process, error) || !files_open(host, error)) {
        return false;
    }
    env_log(&host->env, EVENT_DECISION, "starting as process %d, incarnation %u", getpid(),
            setup->incarnation);
    links_open(host);
    clients_open(host);
    process->instance = process->program->start(&host->env, options, &host->handler, error);
    return process->instance != NULL;
}

static void say_farewell(struct process *process)
{
    struct host *host = &process->host;
    host->handler.destroy(host->handler.context);
    process->instance = NULL;
    host->handler = (struct env_handler){0};
    clients_stop(host);
    env_log(&host->env, EVENT_DECISION, "stopping");
    int64_t deadline_ns = clock_now_ns() + env_link_latency_ns(&host->env) + FAREWELL_NS;
    while (clock_now_ns() < deadline_ns &&
           (!node_events_flush(host) || links_have_backlog(host) || clients_have_backlog(host) ||
            files_are_closing(host))) {
        wait_and_take_turn(process, deadline_ns);
    }
}

void host_run(const struct node_setup *setup, const struct program *program, const void *options)
{
    struct process process = {
        .host = {.operations = {.now_ns = now_ns,
                                .wall_ns = wall_ns,
                                .reference_ns = reference_ns,
                                .leap = announced_leap,
                                .exit = exit_after_turn},
                 .setup = setup,
                 .board = segment_board(&setup->segment),
                 .place = segment_node(&setup->segment, setup->id)},
        .program = program,
        .report = memory_zeroed(1, program->report_bytes),
    };
    struct error error;
    if (!start(&process, options, &error)) {
        node_events_fail(&process.host, error.text);
    }
    publish_report(&process, clock_now_ns());
    node_events_tell(&process.host, FLEET_READY);
    while (!process.exiting) {
        wait_and_take_turn(&process, NEVER);
    }
    say_farewell(&process);
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
    /* Not exit(): its handlers and stdio buffers are the launcher's. */
    _exit(0);
}
