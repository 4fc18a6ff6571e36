/* Real processes with too much work, and with no room to write. */
#include "tests/support/cluster.h"

#include "base/minmax.h"

#include <errno.h>
#include <sys/resource.h>

TEST(the_overload_benchmark_loses_no_request_of_either_size)
{
    json_t *rows = json_object_get(
        json_of(cluster_do(cluster_create(), "bench", "overload", "-n", "3", "--value-size",
                           "100,1048576", "--reads", "50", "--duration", "100ms", "--json")),
        "rows");
    CHECK_EQUAL(json_array_size(rows), 2);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        CHECK_EQUAL(json_member(row, "errors"), 0);
        CHECK_EQUAL(json_member(row, "clients"), 10 * json_member(row, "saturating_clients"));
    }
}

static void limit_files(struct cluster *cluster, rlim_t bytes)
{
    for (unsigned id = 1; id <= 3; id++) {
        pid_t pid = cluster_pid(cluster, id);
        struct rlimit limit;
        CHECK_EQUAL(prlimit(pid, RLIMIT_FSIZE, NULL, &limit), 0);
        limit.rlim_cur = MIN(bytes, limit.rlim_max);
        CHECK_EQUAL(prlimit(pid, RLIMIT_FSIZE, &limit, NULL), 0);
    }
}

TEST(files_that_cannot_be_written_are_named_until_they_can)
{
    struct cluster *cluster = cluster_start("-n", "3");
    redisContext *connection = cluster_connect(cluster, 1);
    CHECK(strtoll(redis_call(connection, "LOCK first 100"), NULL, 10) > 0);
    limit_files(cluster, 1);
    const char *cause = strerror(EFBIG);
    CHECK_CONTAINS(redis_call(connection, "SET k 1"), text_of("its log: %s", cause));
    CHECK_CONTAINS(redis_call(connection, "LOCK l 60000"), text_of("its vote file: %s", cause));
    CHECK_CONTAINS(cluster_do(cluster, "status"), cause);
    AWAIT(json_is_string(json_object_get(cluster_node(cluster, 3), "disk_failure")));

    limit_files(cluster, RLIM_INFINITY);
    cluster_do(cluster, "wait");
    CHECK_TEXT(redis_call(connection, "SET k 2"), "OK");
    AWAIT(strtoll(redis_call(connection, "LOCK m 100"), NULL, 10) > 0);
    AWAIT(strstr(cluster_do(cluster, "status"), cause) == NULL);
    CHECK(json_is_null(json_object_get(cluster_node(cluster, 3), "disk_failure")));
}
