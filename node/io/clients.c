/*
 * The client connections of the real env, from its listeners and from the launcher's front door.
 *
 * Serving thousands of clients in strict rotation finds each one's sockets and buffers gone from
 * the cache, here and in the client, which costs a third of the throughput. So while many clients
 * are active, the others' requests wait in line, and one that has waited is then served several
 * times running. No client stays active for long without input, so the line moves whatever happens.
 */
#include "node/io/host_parts.h"

#include "node/io/listener.h"
#include "node/io/stream.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

/* Closing a socket with input unread resets it, and a client that is still sending an oversized
 * request would never read why it was refused. So input is discarded for up to this long. */
#define LINGER_NS (2 * SECOND)
#define ACTIVE_MAX_NS (20 * MILLISECOND)
#define CORKED_MAX_NS MILLISECOND

enum {
    /* The nodes share the processors' caches, so each has its part of the first, within the others.
     */
    ACTIVE_COUNT_OF_ALL = 640,
    ACTIVE_COUNT_MIN = 16,
    ACTIVE_COUNT_MAX = 128,
    BURST_REQUESTS = 6,
    /* More input than this is a burst in itself, and never waits. */
    WAITING_INPUT_BYTES_MAX = 1024,
    /* More output than this is worth a send of its own. */
    CORKED_BYTES_MAX = 16 << 10,
};

enum client_state {
    CLIENT_IDLE,
    CLIENT_IN_LINE,
    CLIENT_ACTIVE, /* it awaits a reply, or is expected back with the next request of its burst */
};

struct clients {
    struct host *host;
    struct listener listeners[2];
    struct loop_source front_door;
    LIST_HEAD(, env_client) all;
    size_t count;
    /* Clients never take the descriptors that peers and files need. */
    size_t count_max;
    bool warned;

    TAILQ_HEAD(client_queue, env_client) line;
    struct client_queue active; /* oldest first */
    size_t active_count;
    size_t active_limit;
    int64_t limited_ns; /* when that was worked out */
    struct timer move_line;
};

struct env_client {
    struct stream stream;
    struct host *host;
    void *session;
    bool closing;
    struct timer linger;
    struct timer uncork;
    LIST_ENTRY(env_client) link;

    enum client_state state;
    TAILQ_ENTRY(env_client) in_queue;
    struct buffer waiting_input;
    int64_t served_ns; /* 0 before its first input */
    unsigned burst_left;
    bool is_prompt; /* its latest input came soon after the one before */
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

static void uncork(void *context)
{
    struct env_client *client = context;
    env_stop_timer(&client->host->env, &client->uncork);
    stream_flush(&client->stream);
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
        struct env *env = &client->host->env;
        env_start_timer(env, &client->linger, env_from_real_ns(env, LINGER_NS));
    }
}

static void make_idle(struct env_client *client)
{
    struct clients *clients = client->host->clients;
    if (client->state == CLIENT_IN_LINE) {
        TAILQ_REMOVE(&clients->line, client, in_queue);
        if (TAILQ_EMPTY(&clients->line)) {
            env_stop_timer(&client->host->env, &clients->move_line);
        }
    } else if (client->state == CLIENT_ACTIVE) {
        TAILQ_REMOVE(&clients->active, client, in_queue);
        if (clients->active_count-- == clients->active_limit && !TAILQ_EMPTY(&clients->line)) {
            env_start_real_timer_at(&client->host->env, &clients->move_line, 0);
        }
    }
    client->state = CLIENT_IDLE;
}

static void serve(struct env_client *client, struct slice bytes)
{
    struct host *host = client->host;
    if (client->state == CLIENT_ACTIVE) {
        TAILQ_REMOVE(&host->clients->active, client, in_queue);
    } else {
        make_idle(client);
        host->clients->active_count++;
    }
    client->state = CLIENT_ACTIVE;
    client->served_ns = host->turn_ns;
    TAILQ_INSERT_TAIL(&host->clients->active, client, in_queue);
    host->handler.client_input(client->session, bytes);
}

static void serve_from_line(struct env_client *client)
{
    client->burst_left = BURST_REQUESTS - 1;
    serve(client, buffer_slice(&client->waiting_input));
    buffer_clear(&client->waiting_input);
}

static void move_line(void *context)
{
    struct clients *clients = context;
    struct env_client *oldest;
    while ((oldest = TAILQ_FIRST(&clients->active)) != NULL &&
           oldest->served_ns + ACTIVE_MAX_NS <= clients->host->turn_ns) {
        make_idle(oldest);
    }
    while (clients->active_count < clients->active_limit && !TAILQ_EMPTY(&clients->line)) {
        serve_from_line(TAILQ_FIRST(&clients->line));
    }
    if (!TAILQ_EMPTY(&clients->line)) {
        env_start_real_timer_at(&clients->host->env, &clients->move_line,
                                TAILQ_FIRST(&clients->active)->served_ns + ACTIVE_MAX_NS);
    }
}

static void limit_active(struct clients *clients)
{
    const struct host *host = clients->host;
    const struct segment *segment = &host->setup->segment;
    size_t total = clients->count;
    for (node_id id = 1; id <= segment->node_count; id++) {
        total += id != host->env.self ? atomic_load(&segment_node(segment, id)->client_count) : 0;
    }
    size_t share = ACTIVE_COUNT_OF_ALL * clients->count / total;
    clients->active_limit = MIN(MAX(share, ACTIVE_COUNT_MIN), ACTIVE_COUNT_MAX);
    clients->limited_ns = host->turn_ns;
}

static void count_clients(struct clients *clients, size_t count)
{
    clients->count = count;
    atomic_store(&clients->host->place->client_count, (uint32_t)count);
}

static void on_input(struct stream *stream, struct slice bytes)
{
    struct env_client *client = client_of(stream);
    struct clients *clients = client->host->clients;
    if (client->closing) {
        return;
    }
    if (clients->active_count >= ACTIVE_COUNT_MIN &&
        client->host->turn_ns - clients->limited_ns >= ACTIVE_MAX_NS) {
        limit_active(clients);
    }
    client->is_prompt =
        client->served_ns == 0 || client->host->turn_ns - client->served_ns < ACTIVE_MAX_NS;
    bool is_crowded =
        clients->active_count >= clients->active_limit || !TAILQ_EMPTY(&clients->line);
    if (client->state == CLIENT_IDLE && client->burst_left == 0 && is_crowded &&
        bytes.size <= WAITING_INPUT_BYTES_MAX) {
        if (TAILQ_EMPTY(&clients->line)) {
            env_start_real_timer_at(&client->host->env, &clients->move_line, 0);
        }
        client->state = CLIENT_IN_LINE;
        TAILQ_INSERT_TAIL(&clients->line, client, in_queue);
        buffer_append(&client->waiting_input, bytes);
        return;
    }
    /* A client that sends more without a reply does not take turns with the node. */
    if (client->state == CLIENT_IN_LINE) {
        serve_from_line(client);
    }
    client->burst_left -= client->burst_left > 0;
    if (!client->closing) {
        serve(client, bytes);
    }
}

static void on_drained(struct stream *stream)
{
    struct env_client *client = client_of(stream);
    if (client->closing) {
        go_on_closing(client);
    } else {
        client->host->handler.client_drained(client->session);
    }
}

static void on_ended(struct stream *stream, bool gone)
{
    struct env_client *client = client_of(stream);
    if (client->state == CLIENT_IN_LINE) {
        serve_from_line(client);
    }
    if (client->closing) {
        go_on_closing(client);
    } else {
        client->host->handler.client_ended(client->session, gone);
    }
}

static void on_closed(struct stream *stream)
{
    struct env_client *client = client_of(stream);
    env_stop_timer(&client->host->env, &client->linger);
    env_stop_timer(&client->host->env, &client->uncork);
    LIST_REMOVE(client, link);
    count_clients(client->host->clients, client->host->clients->count - 1);
    buffer_free(&client->waiting_input);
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
        env_log(&clients->host->env, EVENT_WARNING,
                "refusing clients: `ulimit -n` leaves room for %zu on each node",
                clients->count_max);
    }
}

static void adopt(void *context, int fd)
{
    struct clients *clients = context;
    struct host *host = clients->host;
    if (host->handler.client_opened == NULL) {
        close(fd);
    } else if (clients->count >= clients->count_max) {
        refuse(clients, fd);
    } else {
        struct env_client *client = memory_allocate(sizeof *client);
        *client = (struct env_client){.host = host,
                                      .linger = timer_make(close_now, client),
                                      .uncork = timer_make(uncork, client)};
        LIST_INSERT_HEAD(&clients->all, client, link);
        count_clients(clients, clients->count + 1);
        stream_open(&client->stream, host->loop, fd, &callbacks);
        client->session = host->handler.client_opened(host->handler.context, client);
    }
}

static void on_front_door(struct loop_source *source)
{
    for (int fd = -1; news_receive_client(source->fd, &fd);) {
        if (fd >= 0) {
            adopt(CONTAINER_OF(source, struct clients, front_door), fd);
        }
    }
}

static void write_to_client(struct env *env, struct env_client *client, struct slice bytes,
                            bool has_more)
{
    if (client->state == CLIENT_ACTIVE && !(client->is_prompt && client->burst_left > 0)) {
        make_idle(client);
    }
    stream_queue(&client->stream, bytes);
    if (!has_more || stream_backlog(&client->stream) >= CORKED_BYTES_MAX) {
        uncork(client);
    } else if (!timer_is_running(&client->uncork)) {
        env_start_real_timer_at(env, &client->uncork, client->host->turn_ns + CORKED_MAX_NS);
    }
}

static size_t backlog_of(struct env *env, struct env_client *client)
{
    (void)env;
    return stream_backlog(&client->stream);
}

static void set_reading(struct env *env, struct env_client *client, bool reading)
{
    (void)env;
    stream_set_reading(&client->stream, reading);
}

static void close_client(struct env *env, struct env_client *client)
{
    client->closing = true;
    uncork(client);
    make_idle(client);
    set_reading(env, client, true);
    go_on_closing(client);
}

void clients_open(struct host *host)
{
    const struct node_setup *setup = host->setup;
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct clients *clients = host->clients = memory_allocate(sizeof *clients);
    *clients = (struct clients){
        .host = host,
        .front_door = {.fd = setup->channel, .readable = on_front_door},
        .count_max = limit.rlim_cur - setup_reserved_descriptors(setup->segment.node_count),
        .line = TAILQ_HEAD_INITIALIZER(clients->line),
        .active = TAILQ_HEAD_INITIALIZER(clients->active),
        .active_limit = ACTIVE_COUNT_MAX,
        .move_line = timer_make(move_line, clients),
    };
    count_clients(clients, 0);
    loop_start(host->loop, &clients->front_door, LOOP_WATCH);
    const int sockets[] = {setup->client_listener, setup->tcp_listener};
    for (size_t i = 0; i < COUNT_OF(sockets) && sockets[i] >= 0; i++) {
        listener_open(&clients->listeners[i], &host->env, host->loop, sockets[i], adopt, clients);
    }
    host->operations.client_write = write_to_client;
    host->operations.client_backlog = backlog_of;
    host->operations.client_set_reading = set_reading;
    host->operations.client_close = close_client;
}

void clients_stop(struct host *host)
{
    struct env_client *client = NULL;
    LIST_FOREACH (client, &host->clients->all, link) {
        close_client(&host->env, client);
    }
}

bool clients_have_backlog(const struct host *host)
{
    struct env_client *client = NULL;
    LIST_FOREACH (client, &host->clients->all, link) {
        if (stream_backlog(&client->stream) > 0) {
            return true;
        }
    }
    return false;
}
