#include "node/io/clients.h"

#include "node/io/news.h"
#include "node/io/stream.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

/* Closing a socket with input unread resets it, and a client that is still sending an oversized
 * request would never read why it was refused. So input is discarded for up to this long. */
#define LINGER_NS (2 * SECOND)

struct env_client {
    struct stream stream;
    struct clients *clients;
    void *session;
    bool closing;
    struct timer linger;
    LIST_ENTRY(env_client) link;
};

static struct env_client *client_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct env_client, stream);
}

static void close_now(void *context)
{
    struct env_client *client = context;
    stream_close(&client->stream);
}

static void go_on_closing(struct env_client *client)
{
    if (stream_backlog(&client->stream) > 0) {
        return;
    }
    if (client->stream.input_ended) {
        close_now(client);
    } else if (!timer_is_running(&client->linger)) {
        shutdown(client->stream.source.fd, SHUT_WR);
        struct env *env = client->clients->env;
        env_start_timer(env, &client->linger, env_from_real_ns(env, LINGER_NS));
    }
}

static void on_input(struct stream *stream, struct slice bytes)
{
    struct env_client *client = client_of(stream);
    if (!client->closing) {
        client->clients->handler->client_input(client->session, bytes);
    }
}

static void on_drained(struct stream *stream)
{
    struct env_client *client = client_of(stream);
    if (client->closing) {
        go_on_closing(client);
    } else {
        client->clients->handler->client_drained(client->session);
    }
}

static void on_ended(struct stream *stream, bool gone)
{
    struct env_client *client = client_of(stream);
    if (client->closing) {
        go_on_closing(client);
    } else {
        client->clients->handler->client_ended(client->session, gone);
    }
}

static void on_closed(struct stream *stream)
{
    struct env_client *client = client_of(stream);
    env_stop_timer(client->clients->env, &client->linger);
    LIST_REMOVE(client, link);
    client->clients->count--;
    free(client);
}

static const struct stream_callbacks callbacks = {on_input, on_drained, on_ended, on_closed};

static void refuse(struct clients *clients, int fd)
{
    static const char reply[] = "-ERR max number of clients reached; raise `ulimit -n`\r\n";
    send(fd, reply, sizeof reply - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    close(fd);
    if (!clients->warned) {
        clients->warned = true;
        env_log(clients->env, EVENT_WARNING,
                "refusing clients: `ulimit -n` leaves room for %zu on each node",
                clients->count_max);
    }
}

static void adopt(void *context, int fd)
{
    struct clients *clients = context;
    if (clients->stopped) {
        close(fd);
        return;
    }
    if (clients->count >= clients->count_max) {
        refuse(clients, fd);
        return;
    }
    struct env_client *client = memory_allocate(sizeof *client);
    *client = (struct env_client){.clients = clients, .linger = timer_make(close_now, client)};
    LIST_INSERT_HEAD(&clients->all, client, link);
    clients->count++;
    stream_open(&client->stream, clients->loop, fd, &callbacks);
    client->session = clients->handler->client_opened(clients->handler->context, client);
}

static void on_front_door(struct loop_source *source, enum loop_job job, int result,
                          const uint8_t *data)
{
    (void)job;
    (void)result;
    (void)data;
    for (int fd = -1; news_receive_client(source->fd, &fd);) {
        if (fd >= 0) {
            adopt(CONTAINER_OF(source, struct clients, front_door), fd);
        }
    }
}

void clients_init(struct clients *clients, struct env *env, struct loop *loop,
                  const struct env_handler *handler, const struct node_setup *setup)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    *clients = (struct clients){
        .env = env,
        .loop = loop,
        .handler = handler,
        .front_door = {.fd = setup->channel, .report = on_front_door},
        .count_max = limit.rlim_cur - setup_reserved_descriptors(setup->segment.node_count),
    };
    loop_start(loop, &clients->front_door, LOOP_WATCH);
    listener_open(&clients->unix_listener, env, loop, setup->client_listener, adopt, clients);
    if (setup->tcp_listener >= 0) {
        listener_open(&clients->tcp_listener, env, loop, setup->tcp_listener, adopt, clients);
    }
}

void clients_stop(struct clients *clients)
{
    clients->stopped = true;
    struct env_client *client = NULL;
    LIST_FOREACH (client, &clients->all, link) {
        clients_close(clients->env, client);
    }
}

bool clients_have_backlog(const struct clients *clients)
{
    struct env_client *client = NULL;
    LIST_FOREACH (client, &clients->all, link) {
        if (stream_backlog(&client->stream) > 0) {
            return true;
        }
    }
    return false;
}

void clients_write(struct env *env, struct env_client *client, struct slice bytes)
{
    (void)env;
    stream_write(&client->stream, bytes);
}

size_t clients_backlog(struct env *env, struct env_client *client)
{
    (void)env;
    return stream_backlog(&client->stream);
}

void clients_set_reading(struct env *env, struct env_client *client, bool reading)
{
    (void)env;
    stream_set_reading(&client->stream, reading);
}

void clients_close(struct env *env, struct env_client *client)
{
    (void)env;
    client->closing = true;
    stream_set_reading(&client->stream, true);
    go_on_closing(client);
}
