#include "sim/client.h"
#include "sim/internal.h"

enum {
    INPUT_BYTES_MAX = 64 * 1024,
    SPLIT_ONE_IN = 4,
};

/* A whole connection. It is freed once both ends are closed. */
struct env_client {
    LIST_ENTRY(env_client) link;
    struct sim_node *node;
    struct sim_client client;
    struct timer to_node;   /* in the node's inbox */
    struct timer to_client; /* in the world's heap */
    struct buffer input;
    size_t input_delivered;
    struct buffer backlog;

    void *session;
    bool opened;
    bool reading;
    bool drained;
    bool told_ended;
    bool told_gone;
    bool closed;
};

static struct env_client *connection_of(struct sim_client *client)
{
    return CONTAINER_OF(client, struct env_client, client);
}

static void notify_node(struct env_client *connection)
{
    struct sim_node *node = connection->node;
    if (!connection->closed && !timer_is_running(&connection->to_node)) {
        sim_post(node, &connection->to_node, sim_arrival_ns(node->world, 0));
    }
}

static void notify_client(struct env_client *connection)
{
    struct sim_world *world = connection->node->world;
    if (!timer_is_running(&connection->to_client)) {
        timer_start(&world->timers, &connection->to_client, sim_arrival_ns(world, 0));
    }
}

static void free_connection(struct env_client *connection)
{
    timer_stop(&connection->node->world->timers, &connection->to_client);
    LIST_REMOVE(connection, link);
    buffer_free(&connection->client.stream.input);
    buffer_free(&connection->input);
    buffer_free(&connection->backlog);
    free(connection);
}

static void deliver_input(struct env_client *connection)
{
    struct sim_node *node = connection->node;
    size_t size = MIN(connection->input.size - connection->input_delivered, INPUT_BYTES_MAX);
    if (random_chance(&node->world->random, 1, SPLIT_ONE_IN)) {
        size = 1 + random_below(&node->world->random, size);
    }
    /* A copy of its own, so that a sanitizer catches a node that reads past it or keeps it. */
    uint8_t *piece = memcpy(slab_allocate(&node->world->packets, size),
                            connection->input.data + connection->input_delivered, size);
    connection->input_delivered += size;
    if (connection->input_delivered > connection->input.size / 2) {
        buffer_consume(&connection->input, connection->input_delivered);
        connection->input_delivered = 0;
    }
    sim_add_to_digest(node, SIM_HAPPENED_CLIENT_INPUT, 0, slice_of(piece, size));
    node->handler.client_input(connection->session, slice_of(piece, size));
    slab_release(&node->world->packets, piece, size);
}

static void deliver_end(struct env_client *connection)
{
    bool gone = connection->client.closed;
    bool ended = connection->client.half_closed && connection->input.size == 0;
    if (gone ? !connection->told_gone : ended && !connection->told_ended) {
        connection->told_ended = true;
        connection->told_gone = gone;
        connection->node->handler.client_ended(connection->session, gone);
    }
}

static bool has_input(const struct env_client *connection)
{
    return connection->reading && connection->input.size > 0 && !connection->told_ended;
}

static void arrive_at_node(void *context)
{
    struct env_client *connection = context;
    const struct env_handler *handler = &connection->node->handler;
    if (!connection->opened) {
        connection->opened = true;
        connection->session = handler->client_opened(handler->context, connection);
    }
    bool drained = connection->drained && connection->backlog.size == 0;
    connection->drained = false;
    if (!connection->closed && drained) {
        handler->client_drained(connection->session);
    }
    if (!connection->closed && has_input(connection)) {
        deliver_input(connection);
    }
    if (has_input(connection)) {
        notify_node(connection);
    } else if (!connection->closed) {
        deliver_end(connection);
    }
}

static void arrive_at_client(void *context)
{
    struct env_client *connection = context;
    struct sim_client *client = &connection->client;
    if (client->closed && connection->closed) {
        free_connection(connection);
        return;
    }
    if (client->closed || client->stream.ended || !client->reading ||
        (connection->backlog.size == 0 && !connection->closed)) {
        return;
    }
    buffer_append(&client->stream.input, buffer_slice(&connection->backlog));
    buffer_clear(&connection->backlog);
    client->stream.ended = connection->closed;
    connection->drained = true;
    notify_node(connection);
    if (client->stream.wake != NULL) {
        struct sim_world *world = connection->node->world;
        timer_start(&world->driver_timers, client->stream.wake, world->now_ns);
    } else if (client->changed != NULL) {
        client->changed(client->context);
    }
}

struct sim_client *sim_client_connect(struct sim_world *world, node_id id,
                                      void (*changed)(void *context), void *context)
{
    struct sim_node *node = sim_node(world, id);
    if (node->state == SIM_DEAD) {
        return NULL;
    }
    struct env_client *connection = memory_allocate(sizeof *connection);
    *connection = (struct env_client){
        .node = node,
        .client = {.changed = changed, .context = context, .reading = true},
        .to_node = timer_make(arrive_at_node, connection),
        .to_client = timer_make(arrive_at_client, connection),
        .reading = true,
    };
    LIST_INSERT_HEAD(&node->clients, connection, link);
    notify_node(connection);
    return &connection->client;
}

void sim_client_write(struct sim_client *client, struct slice bytes)
{
    REQUIRE(!client->half_closed && !client->closed);
    struct env_client *connection = connection_of(client);
    if (!connection->closed) {
        buffer_append(&connection->input, bytes);
        notify_node(connection);
    }
}

struct buffer *sim_client_received(struct sim_client *client)
{
    return &client->stream.input;
}

bool sim_client_hung_up(const struct sim_client *client)
{
    return client->stream.ended;
}

void sim_client_set_reading(struct sim_client *client, bool reading)
{
    client->reading = reading;
    notify_client(connection_of(client));
}

void sim_client_half_close(struct sim_client *client)
{
    client->half_closed = true;
    notify_node(connection_of(client));
}

void sim_client_close(struct sim_client *client)
{
    REQUIRE(!client->closed);
    client->closed = true;
    notify_node(connection_of(client));
    notify_client(connection_of(client));
}

static void client_write(struct env *env, struct env_client *connection, struct slice bytes,
                         bool has_more)
{
    (void)has_more; /* all output takes a random time to arrive */
    REQUIRE(!connection->closed);
    struct sim_node *node = sim_node_of(env);
    if (!node->muted && !connection->client.closed) {
        sim_add_to_digest(node, SIM_HAPPENED_CLIENT_OUTPUT, 0, bytes);
        buffer_append(&connection->backlog, bytes);
        notify_client(connection);
    }
}

static size_t client_backlog(struct env *env, struct env_client *connection)
{
    REQUIRE(connection->node == sim_node_of(env) && !connection->closed);
    return connection->backlog.size;
}

static void client_set_reading(struct env *env, struct env_client *connection, bool reading)
{
    REQUIRE(connection->node == sim_node_of(env) && !connection->closed);
    connection->reading = reading;
    if (has_input(connection)) {
        notify_node(connection);
    }
}

static void client_close(struct env *env, struct env_client *connection)
{
    REQUIRE(!connection->closed);
    connection->closed = true;
    timer_stop(&sim_node_of(env)->inbox, &connection->to_node);
    notify_client(connection);
}

void sim_connections_offer(struct env_operations *operations)
{
    operations->client_write = client_write;
    operations->client_backlog = client_backlog;
    operations->client_set_reading = client_set_reading;
    operations->client_close = client_close;
}

void sim_connections_close(struct sim_node *node)
{
    struct env_client *connection;
    LIST_FOREACH (connection, &node->clients, link) {
        if (!connection->closed) {
            client_close(&node->env, connection);
        }
    }
}

void sim_connections_free(struct sim_node *node)
{
    struct env_client *next;
    for (struct env_client *connection = LIST_FIRST(&node->clients); connection != NULL;
         connection = next) {
        next = LIST_NEXT(connection, link);
        free_connection(connection);
    }
}
