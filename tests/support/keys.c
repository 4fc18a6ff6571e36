#include "tests/support/keys.h"

#include "base/array.h"

struct homes keys_homes(redisContext *connection, const char *key)
{
    struct homes homes = {0};
    const char *reply = redis_call(connection, "OWNERS %s", key);
    CHECK_EQUAL(reply[0], '[');
    for (char *rest = (char *)reply; *rest != ']'; homes.count++) {
        CHECK(homes.count < COUNT_OF(homes.ids));
        homes.ids[homes.count] = (unsigned)strtoul(rest + 1, &rest, 10);
        node_set_add(&homes.set, (node_id)homes.ids[homes.count]);
    }
    return homes;
}

unsigned keys_stranger(const struct homes *homes)
{
    node_id id = 1;
    while (node_set_has(&homes->set, id)) {
        id++;
    }
    return id;
}

void keys_send(redisContext *connection, int count, const char *command)
{
    for (int n = 0; n < count; n++) {
        CHECK_EQUAL(redisAppendCommand(connection, command, n), REDIS_OK);
    }
}

const char *keys_next_reply(redisContext *connection)
{
    void *reply = NULL;
    redisGetReply(connection, &reply);
    return reply_text(reply);
}

void keys_check(redisContext *connection, int count, const char *command, const char *expected)
{
    keys_send(connection, count, command);
    for (int n = 0; n < count; n++) {
        const char *reply = keys_next_reply(connection);
        if (strcmp(reply, expected) != 0) {
            FAIL("%s for %d gave %s, expected %s", command, n, reply, expected);
        }
    }
}

void keys_check_held_by_homes_alone(struct cluster *cluster, int count, const char *expected)
{
    const json_t *nodes = json_object_get(cluster_status(cluster), "nodes");
    struct homes *homes = memory_zeroed((size_t)count, sizeof *homes);
    test_defer(free, homes);
    redisContext *connection = cluster_connect(cluster, FRONT_DOOR);
    for (int n = 0; n < count; n++) {
        homes[n] = keys_homes(connection, text_of("k%d", n));
    }
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        node_id id = (node_id)json_member(json_array_get(nodes, i), "id");
        connection = cluster_connect(cluster, id);
        keys_send(connection, count, "PEEK k%d");
        for (int n = 0; n < count; n++) {
            const char *wanted = node_set_has(&homes[n].set, id) ? expected : "[]";
            const char *held = keys_next_reply(connection);
            if (strcmp(held, wanted) != 0) {
                FAIL("node %u holds %s for k%d, expected %s", id, held, n, wanted);
            }
        }
    }
}

int64_t keys_counter(struct cluster *cluster, const char *name)
{
    return json_member(json_object_get(cluster_status(cluster), "counters"), name);
}

int64_t keys_total(struct cluster *cluster, const char *member)
{
    const json_t *nodes = json_object_get(cluster_status(cluster), "nodes");
    int64_t total = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        total += json_member(json_array_get(nodes, i), member);
    }
    return total;
}
