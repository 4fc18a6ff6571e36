#include "launcher/supervisor.h"

#include "control/node_list.h"
#include "control/rebalance/mover.h"
#include "control/syntax/address.h"
#include "launcher/bin_fleet.h"
#include "launcher/bin_network.h"
#include "launcher/lock.h"
#include "node/io/clock.h"
#include "node/io/setup.h"
#include "node/io/sockets.h"
#include "node/io/stream.h"
#include "node/io/switch_file.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static struct supervisor *supervisor_of(struct driver *driver)
{
    return CONTAINER_OF(driver, struct supervisor, driver);
}

static pid_t pid_of(const struct supervisor *supervisor, node_id id)
{
    return supervisor->bin_fleet != NULL ? bin_fleet_pid(supervisor->bin_fleet, id)
                                         : fleet_pid(supervisor->fleet, id);
}

static json_t *json_unless_zero(json_int_t number)
{
    return number != 0 ? json_integer(number) : json_null();
}

static void tell_of_leader(struct supervisor *supervisor, node_id id, const struct fleet_news *news,
                           const char *kind, const char *change)
{
    uint64_t epoch = news->event.number;
    event_log_tell(
        &supervisor->log, news->at_ns,
        json_pack("{s:s, s:i, s:I}", "kind", kind, "node", id, "epoch", (json_int_t)epoch),
        phrase_of("node %u %s epoch %" PRIu64, id, change, epoch).text);
}

/* The event's members give the node's present status. */
static void tell_of_node(struct supervisor *supervisor, node_id id, const char *change,
                         const char *detail)
{
    const struct node_status *node = &supervisor->driver.cluster.nodes[id];
    json_t *members = json_pack(
        "{s:s, s:i, s:s, s:o, s:o}", "kind", "node", "node", id, "state",
        node_state_name(node->state), "pid", json_unless_zero(pid_of(supervisor, id)), "failure",
        node->failure.text[0] != '\0' ? driver_json_text(node->failure.text) : json_null());
    if (node->state == NODE_DOWN && node->killed_ns != 0) {
        int64_t wall_ns = clock_read_ns(CLOCK_REALTIME) - (clock_now_ns() - node->killed_ns);
        json_object_set_new(members, "killed_us", json_integer(wall_ns / MICROSECOND));
    }
    event_log_tell(&supervisor->log, clock_now_ns(), members,
                   phrase_of("node %u is %s%s", id, change, detail).text);
}

static void take_event(struct supervisor *supervisor, node_id id, const struct fleet_news *news)
{
    const struct event *event = &news->event;
    if (event->kind == EVENT_REQUEST) {
        request_log_take(&supervisor->driver, id, news->at_ns, event->name);
    } else if (supervisor->driver.recorder != NULL) {
        recorder_take_event(supervisor->driver.recorder, id, news->at_ns, event);
    }
    if (event->kind == EVENT_WARNING) {
        error_set(&supervisor->warning, "node %u: %s", id, event->text);
        driver_notify(&supervisor->driver);
    }
    if (event->kind == EVENT_WARNING || event->kind == EVENT_NOTICE) {
        env_log(&supervisor->log.env, event->kind, "node %u: %s", id, event->text);
    } else if (event->kind == EVENT_LEADERSHIP && event->until_ns <= news->at_ns) {
        tell_of_leader(supervisor, id, news, "step-down", "steps down from");
    } else if (event->kind == EVENT_LEADERSHIP && event->number != supervisor->announced_epoch) {
        supervisor->announced_epoch = event->number;
        tell_of_leader(supervisor, id, news, "leader", "is the leader in");
    }
}

void supervisor_note_start(struct supervisor *supervisor, node_id id)
{
    supervisor->driver.cluster.nodes[id].started = true;
    tell_of_node(supervisor, id, "up", phrase_of(" (pid %d)", pid_of(supervisor, id)).text);
    driver_note_change(&supervisor->driver);
}

static void take_news(struct supervisor *supervisor)
{
    struct fleet_news news;
    for (node_id id; (id = fleet_receive(supervisor->fleet, &news)) != NODE_NONE;) {
        struct node_status *node = &supervisor->driver.cluster.nodes[id];
        switch (news.kind) {
        case FLEET_READY:
            supervisor_note_start(supervisor, id);
            break;
        case FLEET_FAILED:
            error_set(&node->failure, "%s", news.event.text);
            break;
        case FLEET_EVENT:
            take_event(supervisor, id, &news);
            break;
        case FLEET_MESSAGE_EVENT:
            event_log_post(&supervisor->log, (struct event_item){news.message_event, NULL});
            break;
        case FLEET_REPORTED:
            driver_notify(&supervisor->driver);
            break;
        }
    }
}

static void report_news(struct loop_source *source)
{
    take_news(CONTAINER_OF(source, struct supervisor, news));
}

static void note_exit(struct supervisor *supervisor, node_id id, int status)
{
    struct node_status *node = &supervisor->driver.cluster.nodes[id];
    take_news(supervisor);
    fleet_reaped(supervisor->fleet, id);
    bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    bool has_failed = supervisor->bin_fleet != NULL
                          ? bin_fleet_reaped(supervisor->bin_fleet, id, status, &node->failure)
                          : !killed && status != 0;
    driver_note_death(&supervisor->driver, id);
    if (status == 0 &&
        !node_set_has(ring_members(plan_target(&supervisor->driver.cluster.plan)), id)) {
        tell_of_node(supervisor, id, "removed", "");
        return;
    }
    if (!has_failed) {
        tell_of_node(supervisor, id, "down: ", killed ? "killed" : "it exited");
        return;
    }
    if (node->failure.text[0] == '\0') {
        error_set(&node->failure, "%s; see node-%u.log",
                  WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it failed", id);
    }
    tell_of_node(supervisor, id, "down: ", node->failure.text);
}

static node_id node_with_pid(const struct supervisor *supervisor, pid_t pid)
{
    node_id id = supervisor->driver.cluster.capacity;
    while (id != NODE_NONE && pid_of(supervisor, id) != pid) {
        id--;
    }
    return id;
}

void supervisor_observe(struct supervisor *supervisor)
{
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        /* A shell may have left children of its own to the process that it became. */
        node_id id = node_with_pid(supervisor, pid);
        if (id == NODE_NONE) {
            continue;
        }
        struct node_status *node = &supervisor->driver.cluster.nodes[id];
        if (WIFSTOPPED(status) || WIFCONTINUED(status)) {
            node->state = WIFSTOPPED(status) ? NODE_PAUSED : NODE_UP;
            tell_of_node(supervisor, id, WIFSTOPPED(status) ? "paused" : "resumed", "");
        } else {
            note_exit(supervisor, id, status);
        }
        if (node->state != NODE_UP) {
            fleet_read_report(supervisor->fleet, id, &node->report);
            losses_amend_report(
                &supervisor->driver.cluster, id,
                segment_node(fleet_segment(supervisor->fleet), id)->unreported_quorum);
        }
        driver_note_change(&supervisor->driver);
    }
}

static int64_t now_ns(struct driver *driver)
{
    (void)driver;
    return clock_now_ns();
}

static void signal_node(struct driver *driver, node_id id, int number)
{
    struct supervisor *supervisor = supervisor_of(driver);
    pid_t pid = pid_of(supervisor, id);
    if (pid > 0 && supervisor->bin_fleet != NULL) {
        bin_fleet_signal(supervisor->bin_fleet, id, number);
    } else if (pid > 0) {
        kill(pid, number);
    }
}

/* In the node's process, which has a copy of the supervisor. */
static void *boot(struct env *env, const void *options, struct env_handler *handler,
                  struct error *error)
{
    const struct supervisor *own = options;
    if (own->trace_path[0] != '\0') {
        /* Even with no file, it must stamp its messages as its peers do. */
        struct trace_file *file = memory_allocate(sizeof *file);
        if (!trace_file_open(file, own->trace_path, own->traces_chatter, error)) {
            env_log(env, EVENT_WARNING, "is left out of the trace: %s", error->text);
        }
        tracer_attach(&file->tracer, env);
    }
    return lock_for_node(own->folder.path, error)
               ? harness.program->node->start(env, &own->driver.node_options, handler, error)
               : NULL;
}

static bool start_nodes(struct driver *driver, const struct node_set *nodes, bool wipe,
                        struct error *error)
{
    struct supervisor *supervisor = supervisor_of(driver);
    struct stored *stored = &supervisor->stored;
    NODE_SET_FOREACH (id, nodes) {
        if (wipe && !folder_wipe_node(&supervisor->folder, id, error)) {
            return false;
        }
    }
    driver->node_options.founding = stored->founding;
    bool started =
        stored_next_incarnation(stored, error) &&
        (supervisor->network != NULL
             ? bin_network_start(supervisor->network, nodes, stored->incarnation, error)
             : fleet_start(supervisor->fleet, nodes, stored->incarnation, supervisor, error));
    NODE_SET_FOREACH (id, nodes) {
        struct node_status *node = &driver->cluster.nodes[id];
        if (pid_of(supervisor, id) > 0) {
            *node = (struct node_status){
                .state = NODE_UP, .incarnation = stored->incarnation, .cut = node->cut};
        }
    }
    return started;
}

static void forget_node(struct driver *driver, node_id id)
{
    folder_forget_node(&supervisor_of(driver)->folder, id);
    fleet_remove_sockets(supervisor_of(driver)->fleet, id);
}

static bool store_plan(struct driver *driver, const struct plan *plan, struct error *error)
{
    struct supervisor *supervisor = supervisor_of(driver);
    if (!stored_set_plan(&supervisor->stored, plan, error)) {
        return false;
    }
    if (plan->phase == PLAN_MEET) {
        env_log(&supervisor->log.env, EVENT_NOTICE, "%s", mover_name_change(plan).text);
    } else if (plan->phase == PLAN_STABLE) {
        env_log(&supervisor->log.env, EVENT_NOTICE, "the ring has changed: its members are %s",
                node_list_ids(&plan->members).text);
    }
    return true;
}

static bool store_quorum_switch(struct driver *driver, node_id cause, struct error *error)
{
    struct supervisor *supervisor = supervisor_of(driver);
    int failure = switch_file_store(supervisor->folder.data_fd, cause);
    if (failure == 0 && driver->config->quorum == QUORUM_AUTO) {
        env_log(&supervisor->log.env, EVENT_NOTICE, "plain commands are %s again",
                cause == NODE_NONE ? "sloppy" : "strict");
    }
    return failure == 0 || error_set(error, "cannot change %s/" SWITCH_FILE ": %s",
                                     supervisor->folder.name, strerror(failure));
}

static void post_faults(struct driver *driver)
{
    fleet_set_faults(supervisor_of(driver)->fleet, driver->faults);
    if (supervisor_of(driver)->network != NULL) {
        bin_network_review_faults(supervisor_of(driver)->network);
    }
}

static void wake_nodes(struct driver *driver)
{
    fleet_wake(supervisor_of(driver)->fleet);
}

static void take_news_now(struct driver *driver)
{
    take_news(supervisor_of(driver));
}

static uint64_t messages_sent(struct driver *driver, uint8_t type)
{
    const struct segment *segment = fleet_segment(supervisor_of(driver)->fleet);
    uint64_t count = 0;
    for (node_id id = 1; id <= segment->node_count; id++) {
        count += atomic_load(&segment_sent(segment, id)->by_type[type]);
    }
    return count;
}

static void watch_messages(struct driver *driver, struct message_watcher *watcher)
{
    struct supervisor *supervisor = supervisor_of(driver);
    if (watcher != NULL) {
        supervisor->reader.messages = watcher;
        event_log_join(&supervisor->log, &supervisor->reader);
    } else {
        take_news(supervisor);
        event_log_flush(&supervisor->log);
        event_log_leave(&supervisor->log, &supervisor->reader);
    }
}

static uint64_t request_reports(struct driver *driver)
{
    return fleet_request_reports(supervisor_of(driver)->fleet);
}

static bool collect_report(struct driver *driver, node_id id, uint64_t request)
{
    const struct fleet *fleet = supervisor_of(driver)->fleet;
    return supervisor_of(driver)->network != NULL ||
           (fleet_has_answered(fleet, id, request) &&
            fleet_read_report(fleet, id, &driver->cluster.nodes[id].report));
}

static json_t *describe(struct driver *driver, node_id id)
{
    const struct supervisor *supervisor = supervisor_of(driver);
    const struct fleet *fleet = supervisor->fleet;
    json_t *socket =
        supervisor->network != NULL
            ? json_null()
            : driver_json_text(phrase_of("%s/%s", supervisor->folder.path,
                                         id == NODE_NONE ? FOLDER_FRONT_DOOR
                                                         : setup_name(id, SETUP_CLIENT_SOCKET).text)
                                   .text);
    if (id != NODE_NONE) {
        return json_pack("{s:o, s:o, s:o}", "pid", json_unless_zero(pid_of(supervisor, id)),
                         "socket", socket, "port", json_unless_zero(fleet_port(fleet, id)));
    }
    return json_pack(
        "{s:i, s:o, s:s?, s:o, s:s, s:s, s:o}", "launcher_pid", getpid(), "socket", socket,
        "address", supervisor->address, "port", json_unless_zero(supervisor->front_port), "io",
        fleet_uses_epoll(fleet) ? "epoll" : "uring", "transport",
        supervisor->network != NULL ? "pipe"
        : fleet_uses_sockets(fleet) ? "socket"
                                    : "shm",
        "bin",
        supervisor->network != NULL ? driver_json_text(supervisor->bin.words[0]) : json_null());
}

/* For commands that act as clients. */
struct node_stream {
    struct driver_stream shown;
    struct stream stream;
    struct driver *driver;
};

static void take_input(struct stream *stream, struct slice bytes)
{
    struct node_stream *link = CONTAINER_OF(stream, struct node_stream, stream);
    buffer_append(&link->shown.input, bytes);
    driver_wake(link->driver, link->shown.wake);
}

static void ended(struct stream *stream, bool gone)
{
    (void)gone;
    struct node_stream *link = CONTAINER_OF(stream, struct node_stream, stream);
    link->shown.ended = true;
    driver_wake(link->driver, link->shown.wake);
}

static void closed(struct stream *stream)
{
    struct node_stream *link = CONTAINER_OF(stream, struct node_stream, stream);
    buffer_free(&link->shown.input);
    free(link);
}

static struct driver_stream *node_stream_connect(struct driver *driver, node_id id,
                                                 struct timer *wake)
{
    static const struct stream_callbacks callbacks = {take_input, NULL, ended, closed};
    const struct supervisor *supervisor = supervisor_of(driver);
    int connection =
        sockets_connect_unix(supervisor->folder.fd, setup_name(id, SETUP_CLIENT_SOCKET).text);
    if (connection < 0) {
        return NULL;
    }
    struct node_stream *link = memory_allocate(sizeof *link);
    *link = (struct node_stream){.shown.wake = wake, .driver = driver};
    stream_open(&link->stream, supervisor->loop, connection, &callbacks);
    return &link->shown;
}

static void node_stream_send(struct driver_stream *stream, struct slice bytes)
{
    stream_write(&CONTAINER_OF(stream, struct node_stream, shown)->stream, bytes);
}

static void node_stream_disconnect(struct driver_stream *stream)
{
    stream_close(&CONTAINER_OF(stream, struct node_stream, shown)->stream);
}

static void ask(struct driver *driver, node_id id, uint32_t client, json_t *body)
{
    bin_network_ask(supervisor_of(driver)->network, id, client, body);
}

static const struct driver_operations operations = {
    .now_ns = now_ns,
    .signal = signal_node,
    .start = start_nodes,
    .forget = forget_node,
    .store_plan = store_plan,
    .store_quorum_switch = store_quorum_switch,
    .post_faults = post_faults,
    .wake_nodes = wake_nodes,
    .take_news = take_news_now,
    .messages_sent = messages_sent,
    .watch_messages = watch_messages,
    .request_reports = request_reports,
    .collect_report = collect_report,
    .describe = describe,
    .connect = node_stream_connect,
    .send = node_stream_send,
    .disconnect = node_stream_disconnect,
    .ask = ask,
};

static bool open_trace(struct supervisor *supervisor, struct error *error)
{
    supervisor->driver.tracer = &supervisor->trace.tracer;
    return trace_file_open(&supervisor->trace, supervisor->trace_path, false, error);
}

/* An earlier start's trace goes, so that it cannot pass for this one's. */
static bool begin_trace(struct supervisor *supervisor, const struct launcher_options *given,
                        struct error *error)
{
    char *path = supervisor->trace_path;
    supervisor->traces_chatter = given->options.values[OPTION_TRACE_IDLE].given;
    if (given->trace_path != NULL) {
        return realpath(given->trace_path, path) != NULL
                   ? open_trace(supervisor, error)
                   : error_set(error, "cannot write %s: %s", given->trace_path, strerror(errno));
    }
    snprintf(path, sizeof supervisor->trace_path, "%s/" FOLDER_TRACE, supervisor->folder.path);
    if (options_ask_for_trace(&given->options)) {
        return trace_file_create(path, error) && open_trace(supervisor, error);
    }
    trace_file_remove(path);
    path[0] = '\0';
    return true;
}

bool supervisor_open(struct supervisor *supervisor, const struct launcher_options *given,
                     struct error *error)
{
    const struct plan *plan = &supervisor->stored.plan;
    unsigned wanted = supervisor->config.node_count;
    unsigned joiners = wanted - MIN(stored_size(&supervisor->stored), wanted);
    bool is_bin = harness_is_bin();
    supervisor->program = is_bin ? (struct program){.report_bytes = sizeof(struct node_report)}
                                 : *harness.program->node;
    supervisor->program.start = boot;
    supervisor->address = address_to_bind(&given->options);
    supervisor->front_port = (uint16_t)given->options.values[OPTION_PORT].number;
    struct fleet_options options = {
        .program = &supervisor->program,
        .node_count = MIN(node_set_highest(&plan->members) + joiners, OPTIONS_REAL_NODES_MAX),
        .wished_capacity = is_bin ? 0 : OPTIONS_REAL_NODES_MAX,
        .seed = supervisor->config.seed,
        .socket_folder = supervisor->folder.fd,
        .data_folder = supervisor->folder.data_fd,
        .log_folder = supervisor->folder.fd,
        .use_epoll = is_bin || options_chose(&given->options, OPTION_IO, "epoll"),
        .use_sockets = is_bin || options_chose(&given->options, OPTION_TRANSPORT, "socket"),
        .tcp_address = supervisor->address,
        .tcp_base_port = supervisor->front_port,
        .title = given->title,
        .title_bytes = given->title_bytes,
    };
    supervisor->fleet =
        begin_trace(supervisor, given, error) ? fleet_create(&options, error) : NULL;
    if (supervisor->fleet == NULL) {
        return false;
    }
    const struct segment *segment = fleet_segment(supervisor->fleet);
    struct driver *driver = &supervisor->driver;
    *driver = (struct driver){
        .operations = &operations,
        .config = &supervisor->config,
        .faults = &supervisor->faults,
        .hits = fleet_fault_hits(supervisor->fleet),
        .quorum_switch = &segment_board(segment)->quorum_switch,
        .clients = &segment_board(segment)->clients,
        .recorder = given->guest.recorder,
        .tracer = driver->tracer,
        .timers = &supervisor->log.env.timers,
    };
    driver_open(driver, plan_copy(plan), segment->node_count);
    supervisor->log.watchlist = &segment_board(segment)->watchlist;
    fleet_set_recording(supervisor->fleet, driver->recorder != NULL);
    if (supervisor->stored.founding) {
        unlinkat(options.data_folder, SWITCH_FILE, 0);
    }
    quorum_switch_turn_on(driver->quorum_switch, switch_file_load(options.data_folder));
    for (const char *line = fleet_notices(supervisor->fleet); *line != '\0';) {
        const char *end = strchr(line, '\n');
        env_log(&supervisor->log.env, EVENT_WARNING, "%.*s", (int)(end - line), line);
        line = end + 1;
    }
    supervisor->news =
        (struct loop_source){.fd = fleet_descriptor(supervisor->fleet), .readable = report_news};
    loop_start(supervisor->loop, &supervisor->news, LOOP_WATCH);
    return !is_bin || bin_network_open(supervisor, &given->options, error);
}

void supervisor_close(struct supervisor *supervisor)
{
    if (supervisor->network != NULL) {
        bin_fleet_close(supervisor->bin_fleet);
        bin_network_close(supervisor->network);
        supervisor->bin_fleet = NULL;
        supervisor->network = NULL;
    }
    if (supervisor->driver.tracer != NULL) {
        supervisor->driver.tracer = NULL;
        trace_file_close(&supervisor->trace);
    }
    if (supervisor->fleet == NULL) {
        return;
    }
    mover_stop(&supervisor->driver);
    request_log_close(&supervisor->driver);
    /* What was acknowledged is in the logs already. All are frozen before any is killed, so that
     * the last ones hold no elections. */
    struct node_set all = supervisor->driver.cluster.plan.members;
    NODE_SET_FOREACH (id, &all) {
        signal_node(&supervisor->driver, id, SIGSTOP);
    }
    NODE_SET_FOREACH (id, &all) {
        signal_node(&supervisor->driver, id, SIGKILL);
    }
    NODE_SET_FOREACH (id, &all) {
        pid_t pid = pid_of(supervisor, id);
        if (pid > 0) {
            TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
            fleet_reaped(supervisor->fleet, id);
        }
    }
    fleet_destroy(supervisor->fleet);
    supervisor->fleet = NULL;
    driver_close(&supervisor->driver);
}
