/* Nodes that are killed and restarted at once, again and again, under load. */
#include "tests/support/cluster.h"

#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>

enum {
    RESTARTS = 200,
    STEADY_NODE = 5,
};

struct load {
    const struct cluster *cluster;
    pthread_t thread;
    atomic_bool stopped;
    atomic_int acknowledged;
};

/* Reconnects through the front door, so that connections die with the nodes. */
static void *write_keys(void *context)
{
    struct load *load = context;
    while (!load->stopped) {
        redisContext *client = cluster_try_connect(load->cluster, FRONT_DOOR);
        for (int key = 0; client != NULL && client->err == 0 && key < 20; key++) {
            redisReply *reply = redisCommand(client, "SET %d value", key);
            load->acknowledged += reply != NULL && reply->type == REDIS_REPLY_STATUS;
            freeReplyObject(reply);
        }
        redisFree(client);
    }
    return NULL;
}

static void stop_load(void *context)
{
    struct load *load = context;
    if (!atomic_exchange(&load->stopped, true)) {
        pthread_join(load->thread, NULL);
    }
}

static int descriptor_count(pid_t pid)
{
    DIR *descriptors = opendir(text_of("/proc/%d/fd", pid));
    CHECK(descriptors != NULL);
    int count = 0;
    while (readdir(descriptors) != NULL) {
        count++;
    }
    closedir(descriptors);
    return count;
}

TEST(two_hundred_restarts_under_load_leak_no_descriptor)
{
    struct cluster *cluster = cluster_start("-n", "5", "--port", "0");
    pid_t launcher = cluster_launcher_pid(cluster);
    pid_t steady = cluster_pid(cluster, STEADY_NODE);
    int64_t port = json_member(cluster_node(cluster, 1), "port");
    int launcher_count = descriptor_count(launcher);
    int steady_count = descriptor_count(steady);

    static struct load load;
    load.cluster = cluster;
    CHECK_EQUAL(pthread_create(&load.thread, NULL, write_keys, &load), 0);
    test_defer(stop_load, &load);
    for (int round = 0; round < RESTARTS; round++) {
        test_note("round %d", round);
        int before = load.acknowledged;
        cluster_do(cluster, "restart", text_of("%d", 1 + round % (STEADY_NODE - 1)));
        AWAIT(load.acknowledged > before);
    }
    stop_load(&load);
    cluster_do(cluster, "wait");

    /* A node opens two sockets to and from each peer when it first needs them. */
    AWAIT(descriptor_count(steady) <= steady_count + 4 * (STEADY_NODE - 1));
    AWAIT(descriptor_count(launcher) <= launcher_count);
    CHECK_TEXT(redis_call(cluster_connect_port(port), "GET 0"), "value");
}
