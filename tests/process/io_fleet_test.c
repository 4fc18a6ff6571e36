/* The life of node processes: starting, reporting, events, files, and limits of the machine. */
#include "tests/support/rig.h"

#include "node/io/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

TEST(a_node_has_a_name_and_none_of_the_launchers_descriptors)
{
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    struct rig *rig = rig_start((struct fleet_options){.title = program_invocation_name,
                                                       .title_bytes = sizeof "ringside-n7"},
                                7);
    close(ends[1]);
    struct pollfd widowed = {.fd = ends[0]};
    CHECK_EQUAL(poll(&widowed, 1, 0), 1);
    close(ends[0]);
    CHECK_TEXT(file_text(text_of("/proc/%d/comm", fleet_pid(rig->fleet, 7))), "ringside-n7\n");
    CHECK_TEXT(file_text(text_of("/proc/%d/cmdline", fleet_pid(rig->fleet, 7))), "ringside-n7");
}

TEST_ON_BOTH_LOOPS(a_node_runs_on_the_loop_that_the_fleet_names)
{
    struct rig *rig = rig_start(options, 1);
    const char *maps = file_text(text_of("/proc/%d/maps", fleet_pid(rig->fleet, 1)));
    CHECK_EQUAL(strstr(maps, "[io_uring]") == NULL, fleet_uses_epoll(rig->fleet));
    CHECK(fleet_uses_epoll(rig->fleet) || !options.use_epoll);
}

static bool refuses(struct rig *rig, node_id id)
{
    int fd = rig_try_connect(rig, id);
    if (fd >= 0) {
        close(fd);
    }
    return fd < 0 && errno == ECONNREFUSED;
}

TEST_ON_BOTH_LOOPS(a_dead_nodes_address_refuses_connections)
{
    struct rig *rig = rig_start(options, 2);
    kill(fleet_pid(rig->fleet, 1), SIGKILL);
    AWAIT(refuses(rig, 1));
}

TEST(a_failure_reaches_the_launcher_and_the_log)
{
    struct rig *rig = rig_start((struct fleet_options){0}, 1);
    send_all(rig_connect(rig, 1), &(struct order){.verb = ORDER_FAIL}, sizeof(struct order));
    CHECK_EQUAL(WEXITSTATUS(rig_end(rig, 1, 0)), 1);
    CHECK_CONTAINS(rig_told(rig), "1: it was told to fail\n");

    struct node_set first = node_set_range(1, 1);
    struct error error;
    CHECK(fleet_start(rig->fleet, &first, 2, &(struct puppet_options){.refusal = "no"}, &error));
    CHECK_EQUAL(WEXITSTATUS(rig_end(rig, 1, 0)), 1);
    CHECK_CONTAINS(rig_told(rig), "1: no\n");
    CHECK(!fleet_read_report(rig->fleet, 1, &(struct puppet_report){0}));
    CHECK_CONTAINS(file_text(text_of("%s/node-1.log", rig->path)), "Z failed: no\n");
}

TEST(a_port_in_use_is_named)
{
    uint16_t port = 0;
    int holder = sockets_listen_tcp("127.0.0.1", &port, 0);
    struct rig *rig = rig_create(
        (struct fleet_options){.tcp_address = "127.0.0.1", .tcp_base_port = port - 1}, 1);
    struct node_set first = node_set_range(1, 1);
    struct error error;
    CHECK(!fleet_start(rig->fleet, &first, 1, &rig->puppet, &error));
    CHECK_CONTAINS(error.text, text_of("port %u: Address already in use", port));
    CHECK_EQUAL(fleet_pid(rig->fleet, 1), 0);
    close(holder);
}

TEST_ON_BOTH_LOOPS(a_paused_node_keeps_its_last_report_and_answers_when_resumed)
{
    struct rig *rig = rig_start(options, 1);
    order_on(rig_connect(rig, 1), ORDER_IDENTIFY);
    CHECK_EQUAL(rig_report(rig, 1).clients, 1);
    rig_await_rest(rig);
    rig_pause(rig, 1);
    rig_connect(rig, 1);
    uint64_t request = fleet_request_reports(rig->fleet);
    struct puppet_report report;
    CHECK(fleet_read_report(rig->fleet, 1, &report) && report.clients == 1);
    CHECK(!fleet_has_answered(rig->fleet, 1, request));
    rig_resume(rig, 1);
    AWAIT(fleet_has_answered(rig->fleet, 1, request));
    CHECK(fleet_read_report(rig->fleet, 1, &report) && report.clients == 2);
}

TEST(the_launcher_hears_changes_of_leader_and_the_rest_only_when_recording)
{
    struct rig *rig = rig_start((struct fleet_options){0}, 1);
    rig_order(rig, 1, ORDER_EMIT, .kind = EVENT_DECISION, .count = 5);
    rig_order(rig, 1, ORDER_EMIT, .kind = EVENT_LOCK_GRANTED, .count = 5);
    rig_order(rig, 1, ORDER_EMIT, .kind = EVENT_LEADERSHIP, .count = 5, .size = 1);
    rig_order(rig, 1, ORDER_EMIT, .kind = EVENT_LEADERSHIP, .count = 5, .size = 2);
    rig_listen(rig);
    CHECK_EQUAL(rig->events[EVENT_DECISION] + rig->events[EVENT_LOCK_GRANTED], 0);
    CHECK_EQUAL(rig->events[EVENT_LEADERSHIP], 2);
    fleet_set_recording(rig->fleet, true);
    rig_order(rig, 1, ORDER_EMIT, .kind = EVENT_LOCK_GRANTED, .count = 20000);
    AWAIT(rig_listen(rig)->events[EVENT_LOCK_GRANTED] == 20000);
}

static off_t size_of(struct rig *rig, const char *name)
{
    struct stat status;
    CHECK_EQUAL(fstatat(rig->options.log_folder, name, &status, 0), 0);
    return status.st_size;
}

TEST(a_flood_of_events_is_bounded_in_the_log_and_on_the_way_to_a_deaf_launcher)
{
    struct rig *rig = rig_start((struct fleet_options){0}, 1);
    rig_order(rig, 1, ORDER_EMIT, .kind = EVENT_NOTICE, .count = 150000);
    CHECK(size_of(rig, "node-1.log") + size_of(rig, "node-1.log.1") < 5 << 20);
    AWAIT(rig_listen(rig)->events[EVENT_WARNING] == 1);
    CHECK_CONTAINS(rig_told(rig),
                   text_of("1: %d events were lost", (int)(150000 - rig->events[EVENT_NOTICE])));
}

TEST_ON_BOTH_LOOPS(files_outlive_their_process_and_may_be_closed_in_mid_sync)
{
    struct rig *rig = rig_start(options, 1);
    CHECK_EQUAL(rig_order(rig, 1, ORDER_STORE, .size = 100000), 0);
    rig_end(rig, 1, SIGKILL);
    rig_start_nodes(rig, 1, 1);
    int fd = rig_connect(rig, 1);
    CHECK_EQUAL(order_on(fd, ORDER_STORE, .size = 7), 100000);
    CHECK_EQUAL(size_of(rig, "node-1/stored"), 7);
    size_t descriptors = process_descriptors(fleet_pid(rig->fleet, 1));
    for (unsigned round = 0; round < 10; round++) {
        CHECK_EQUAL(order_on(fd, ORDER_ABANDON), 0);
        CHECK_EQUAL(order_on(fd, ORDER_STORE, .size = 7), 0);
    }
    AWAIT(process_descriptors(fleet_pid(rig->fleet, 1)) == descriptors);

    struct rlimit small = {4096, 4096};
    CHECK_EQUAL(prlimit(fleet_pid(rig->fleet, 1), RLIMIT_FSIZE, &small, NULL), 0);
    CHECK_EQUAL(order_on(fd, ORDER_STORE, .size = 5000), -EFBIG);
    CHECK_EQUAL(rig_end(rig, 1, SIGTERM), 0);
}

TEST(a_fleet_of_256_starts_talks_and_sees_a_death)
{
    struct rig *rig = rig_create((struct fleet_options){0}, 256);
    rig->puppet.greeted = 256;
    rig_start_nodes(rig, 1, 256);
    AWAIT(rig_report(rig, 256).messages == 512);
    rig_end(rig, 100, SIGKILL);
    AWAIT(rig_report(rig, 1).deaths == 1 && rig_report(rig, 256).deaths == 1);
}

/* As a launcher of its own: starts a fleet, waits until its messages have arrived, pauses a node
 * and dies. Writes that node's pid and the notices, or 0 and the error. */
__attribute__((noreturn)) static void launch_and_die(const struct fleet_options *options, int out)
{
    struct error error;
    struct fleet *fleet = fleet_create(options, &error);
    struct node_set all = node_set_range(1, (node_id)options->node_count);
    if (fleet == NULL ||
        !fleet_start(fleet, &all, 1, &(struct puppet_options){.greeted = 1}, &error)) {
        dprintf(out, "0 %s", error.text);
        _exit(0);
    }
    alarm(PATIENCE_NS / SECOND);
    struct puppet_report report = {0};
    while (report.messages < 2UL * options->node_count) {
        fleet_request_reports(fleet);
        usleep(1000);
        fleet_read_report(fleet, 1, &report);
    }
    kill(fleet_pid(fleet, 1), SIGSTOP);
    waitpid(fleet_pid(fleet, 1), NULL, WUNTRACED);
    dprintf(out, "%d ran %s", fleet_pid(fleet, 1), fleet_notices(fleet));
    _exit(0);
}

static const char *launch_under(void (*restrict_process)(uint64_t amount), uint64_t amount,
                                unsigned node_count)
{
    struct fleet_options options = {0};
    const char *path = text_of("%s/outcome", rig_complete_options(&options, node_count));
    pid_t launcher = fork();
    CHECK(launcher >= 0);
    if (launcher == 0) {
        int out = open(path, O_WRONLY | O_CREAT, 0600);
        fchmod(options.socket_folder, 0777);
        restrict_process(amount);
        launch_and_die(&options, out);
    }
    int status = 0;
    AWAIT(waitpid(launcher, &status, 0) == launcher);
    CHECK_EQUAL(status, 0);
    char *outcome = NULL;
    pid_t paused = (pid_t)strtol(file_text(path), &outcome, 10);
    AWAIT(paused == 0 || process_is_gone(paused));
    return outcome + 1;
}

static void fail_call(int call, int failure, unsigned condition_count,
                      struct scmp_arg_cmp condition)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(failure), call, condition_count, condition) != 0 ||
        seccomp_load(filter) != 0) {
        _exit(2);
    }
}

static void refuse_io_uring(uint64_t failure)
{
    fail_call(SCMP_SYS(io_uring_setup), (int)failure, 0, (struct scmp_arg_cmp){0});
    fail_call(SCMP_SYS(close_range), (int)failure, 0, (struct scmp_arg_cmp){0});
}

static void limit_shared_memory(uint64_t bytes)
{
    fail_call(SCMP_SYS(fallocate), ENOSPC, 1, SCMP_A3(SCMP_CMP_GT, bytes));
}

static void limit_file_size(uint64_t bytes)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes});
}

static void limit_descriptors(uint64_t count)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, count});
}

static void limit_locked_memory(uint64_t bytes)
{
    enum {
        NOBODY = 65534
    };
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}) != 0 ||
        (geteuid() == 0 && setuid(NOBODY) != 0)) {
        _exit(2);
    }
}

TEST(a_refused_io_uring_gives_way_to_epoll_and_the_likely_cause)
{
    CHECK_CONTAINS(launch_under(refuse_io_uring, EPERM, 3),
                   "ran running on epoll, because io_uring is refused (Operation not permitted): "
                   "probably a seccomp profile");
    CHECK_CONTAINS(launch_under(refuse_io_uring, EINVAL, 3), "needs Linux 6.1");
    CHECK_CONTAINS(launch_under(limit_locked_memory, 64 << 10, 16),
                   "ran running on epoll, because io_uring needs `ulimit -l 384`");
}

TEST(a_small_dev_shm_shrinks_the_rings_then_gives_way_to_sockets_then_is_named)
{
    const char *outcome = launch_under(limit_shared_memory, 1 << 20, 16);
    CHECK(strncmp(outcome, "ran ", 4) == 0 && strstr(outcome, "sockets") == NULL);
    CHECK_CONTAINS(launch_under(limit_shared_memory, 1 << 20, 32),
                   "running on sockets, because /dev/shm lacks");
    CHECK_CONTAINS(launch_under(limit_shared_memory, 4096, 3), "KiB in /dev/shm for 3 nodes");
    CHECK_CONTAINS(launch_under(limit_file_size, 1 << 20, 16), "ran ");
}

TEST(a_low_limit_on_open_files_is_enough_or_is_named)
{
    CHECK_CONTAINS(launch_under(limit_descriptors, 135, 16),
                   "16 nodes need 136 open files, and `ulimit -n` allows 135");
    CHECK_CONTAINS(launch_under(limit_descriptors, 136, 16), "ran ");
}
