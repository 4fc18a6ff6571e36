/* Machines that are short of something, or forbid it. */
#include "base/array.h"
#include "base/require.h"
#include "tests/support/keys.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum {
    NOBODY = 65534,
    VALUE_BYTES = 20000,
};

/* What the `prepare` functions act on. */
static int limited_resource;
static rlim_t limit;
static const char *mount_point;
static const char *mount_options;

static void give_up_root(void)
{
    if (geteuid() == 0) {
        REQUIRE(chown(".", NOBODY, NOBODY) == 0 && setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 &&
                setuid(NOBODY) == 0);
    }
}

static void lower_limit(void)
{
    give_up_root();
    REQUIRE(setrlimit(limited_resource, &(struct rlimit){limit, limit}) == 0);
}

static void lower_soft_limit(void)
{
    struct rlimit both;
    getrlimit(limited_resource, &both);
    REQUIRE(setrlimit(limited_resource, &(struct rlimit){limit, both.rlim_max}) == 0);
}

static void set_up_namespace(const char *file, const char *text)
{
    int fd = open(file, O_WRONLY | O_CLOEXEC);
    REQUIRE(write(fd, text, strlen(text)) > 0);
}

/* Only the new process and its children see it. */
static void mount_small_disk(void)
{
    const char *user = text_of("0 %u 1", geteuid());
    const char *group = text_of("0 %u 1", getegid());
    REQUIRE(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0);
    set_up_namespace("/proc/self/setgroups", "deny");
    set_up_namespace("/proc/self/uid_map", user);
    set_up_namespace("/proc/self/gid_map", group);
    REQUIRE(mount("tmpfs", mount_point, "tmpfs", 0, mount_options) == 0);
}

static void refuse_io_uring(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    REQUIRE(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(io_uring_setup), 0) == 0 &&
            seccomp_load(filter) == 0);
}

static struct run *start_with(struct cluster *cluster, void (*prepare)(void), const char *size)
{
    cluster->prepare = prepare;
    struct run *run = cluster_run(cluster, "start", "-n", size, "--io", "uring");
    cluster->prepare = NULL;
    return run;
}

/* Through every node, with enough bytes to fill small rings, in messages that fit one. Pipelined,
 * so that the writes share their syncs. */
static void check_serves(struct cluster *cluster)
{
    const char *value = text_of("%0800d", 0);
    for (int client = 0; client < 16; client++) {
        redisContext *connection = cluster_connect(cluster, FRONT_DOOR);
        keys_check(connection, 50, text_of("SET %d:%%d %s", client, value), "OK");
        keys_check(connection, 50, text_of("GET %d:%%d", client), value);
    }
    CHECK(strstr(cluster_do(cluster, "status"), " down ") == NULL);
}

TEST(a_low_soft_limit_on_open_files_is_raised_and_a_hard_one_named)
{
    limited_resource = RLIMIT_NOFILE;
    limit = 32;
    struct cluster *cluster = cluster_create();
    run_succeed(start_with(cluster, lower_soft_limit, "16"));
    check_serves(cluster);
    CHECK_REFUSED(start_with(cluster_create(), lower_limit, "16"), "ulimit -n");
}

TEST(it_runs_with_no_lockable_memory)
{
    limited_resource = RLIMIT_MEMLOCK;
    limit = 0;
    struct cluster *cluster = cluster_create();
    run_succeed(start_with(cluster, lower_limit, "16"));
    check_serves(cluster);
}

TEST(a_low_limit_on_file_size_is_enough_or_is_named)
{
    limited_resource = RLIMIT_FSIZE;
    limit = 1 << 20;
    struct cluster *cluster = cluster_create();
    run_succeed(start_with(cluster, lower_limit, "16"));
    cluster_do(cluster, "put", "k", "v");
    redisContext *connection = cluster_connect(cluster, 1);
    CHECK_CONTAINS(redis_call(connection, "SET k %s", text_of("%2000000s", "v")), "-UNAVAILABLE");
    /* That request may have run out of time before every log had failed. */
    const char *reply;
    AWAIT(strstr(reply = redis_call(connection, "SET k %s", text_of("%2000000s", "v")),
                 strerror(EFBIG)) != NULL);
    CHECK(strstr(reply, "reached 0 of the 2") != NULL ||
          strstr(reply, "reached 1 of the 2") != NULL);
    limit = 8 << 10;
    const struct run *run = start_with(cluster_create(), lower_limit, "16");
    CHECK_REFUSED(run, "ulimit -f");
    CHECK(strstr(run->err, "/dev/shm") == NULL);
}

TEST(a_first_start_that_fails_does_not_bind_the_next)
{
    struct cluster *cluster = cluster_start("-n", "1", "--temp");
    cluster_do(cluster, "stop");
    CHECK_EQUAL(mkdir(cluster_path(cluster, "node-9.log"), 0700), 0);
    CHECK_REFUSED(cluster_run(cluster, "start", "-n", "9"), "node 9 did not start");
    cluster_do(cluster, "start", "-n", "3");
    check_serves(cluster);
}

TEST(a_small_dev_shm_is_enough_or_is_named)
{
    mount_point = "/dev/shm";
    static const char *const enough[] = {"size=64m", "size=1m"};
    for (size_t i = 0; i < COUNT_OF(enough); i++) {
        mount_options = enough[i];
        struct cluster *cluster = cluster_create();
        run_succeed(start_with(cluster, mount_small_disk, "16"));
        check_serves(cluster);
        cluster_do(cluster, "stop");
    }
    mount_options = "size=4k";
    CHECK_CONTAINS(start_with(cluster_create(), mount_small_disk, "16")->err, "/dev/shm");
}

TEST(a_full_disk_is_named_and_nothing_is_acknowledged_falsely)
{
    struct cluster *cluster = cluster_create();
    CHECK_EQUAL(mkdir(cluster->dir, 0700), 0);
    mount_point = cluster->dir;
    mount_options = "size=2m";
    cluster->prepare = mount_small_disk;
    struct run *launcher = cluster_spawn(cluster, "-n", "3");
    cluster->prepare = NULL;
    AWAIT(strstr(run_output(launcher), "ready") != NULL);
    cluster->dir = text_of("/proc/%d/root%s", launcher->pid, cluster->dir);
    file_put(cluster_path(cluster, "ballast"), text_of("%1000000s", ""));

    redisContext *client = cluster_connect(cluster, 1);
    const char *value = text_of("%*s", VALUE_BYTES, "v");
    int acknowledged = 0;
    const char *reply = NULL;
    while (strcmp(reply = redis_call(client, "SET %d %s", acknowledged, value), "OK") == 0) {
        acknowledged++;
        CHECK(acknowledged * VALUE_BYTES < 2 << 20);
    }
    CHECK(acknowledged > 0 && reply[0] == '-');
    AWAIT(strstr(run_output(launcher), strerror(ENOSPC)) != NULL);

    cluster_do(cluster, "kill", "all");
    unlink(cluster_path(cluster, "ballast"));
    cluster_do(cluster, "restart", "all");
    client = cluster_connect(cluster, 2);
    for (int key = 0; key < acknowledged; key++) {
        CHECK_TEXT(redis_call(client, "GET %d", key), value);
    }
    CHECK_TEXT(redis_call(client, "SET more room"), "OK");
}

TEST(a_start_on_a_full_disk_names_it)
{
    struct cluster *cluster = cluster_create();
    CHECK_EQUAL(mkdir(cluster->dir, 0700), 0);
    mount_point = cluster->dir;
    static const char *const sizes[] = {"size=4k", "size=16k"};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        mount_options = sizes[i];
        CHECK_REFUSED(start_with(cluster, mount_small_disk, "5"), strerror(ENOSPC));
    }
}

TEST(a_long_path_with_spaces_works_for_a_user_who_is_not_root)
{
    struct cluster *cluster = cluster_create();
    cluster->dir = text_of("%s/it's a/%*s", cluster->scratch,
                           200 - (int)(strlen(cluster->scratch) + strlen("/it's a/")), "long");
    cluster->prepare = give_up_root;
    CHECK_CONTAINS(cluster_do(cluster, "start", "-n", "3"), "long' && redis-cli -s cluster.sock");
    cluster_do(cluster, "put", "k", "v");
    cluster_do(cluster, "restart", "all");
    CHECK_TEXT(cluster_do(cluster, "get", "k"), "v\n");
    check_serves(cluster);
}

TEST(where_io_uring_is_refused_it_runs_on_epoll_and_says_so_in_one_line)
{
    struct cluster *cluster = cluster_create();
    struct run *run = start_with(cluster, refuse_io_uring, "3");
    run_succeed(run);
    CHECK_CONTAINS(run->err, "running on epoll");
    CHECK_TEXT(strchr(run->err, '\n'), "\n");
    CHECK_CONTAINS(cluster_do(cluster, "status", "--json"), "\"io\": \"epoll\"");
    check_serves(cluster);
}
