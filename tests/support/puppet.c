#include "tests/support/puppet.h"

#include "base/require.h"

#include <sys/queue.h>
#include <unistd.h>

enum {
    /* A numbered message's type is its lane. */
    TYPE_RALLY = ENV_LANE_BULK + 1
};

struct heard {
    uint32_t incarnation;
    uint64_t number;
};

struct puppet {
    struct env *env;
    struct puppet_options options;
    struct puppet_report report;
    uint64_t sent;
    struct heard heard[NODE_ID_MAX + 1][TYPE_RALLY];
    ARRAY(int) hoard;
    LIST_HEAD(, session) sessions;
};

struct session {
    struct puppet *puppet;
    struct env_client *client;
    struct buffer input;
    bool echoing;
    bool dismissed;
    struct env_file *file;
    int64_t earlier_size;
    LIST_ENTRY(session) link;
};

static void send_numbered(struct puppet *puppet, node_id to, enum env_lane lane, size_t size)
{
    uint8_t true_lane = size > MESSAGE_FAST_BYTES_MAX ? ENV_LANE_BULK : (uint8_t)lane;
    struct buffer *out = env_begin_message(puppet->env, true_lane);
    codec_put_u64(out, ++puppet->sent);
    memset(buffer_reserve(out, size - out->size), (uint8_t)puppet->sent, size - out->size);
    out->size = size;
    puppet->env->operations->send(puppet->env, to, lane, buffer_slice(out));
}

static void rally(struct puppet *puppet, node_id to, uint64_t left)
{
    if (left == 0) {
        puppet->report.rallies_ended++;
        return;
    }
    codec_put_u64(env_begin_message(puppet->env, TYPE_RALLY), left - 1);
    env_send(puppet->env, to);
}

static void on_message(void *context, node_id from, uint32_t incarnation, struct slice message)
{
    struct puppet *puppet = context;
    struct reader in = codec_reader(message);
    uint8_t type = codec_get_u8(&in);
    uint64_t number = codec_get_u64(&in);
    if (type == TYPE_RALLY) {
        rally(puppet, from, number);
        return;
    }
    REQUIRE(type < TYPE_RALLY && in.rest.size > 0);
    struct heard *heard = &puppet->heard[from][type];
    bool whole = in.rest.data[0] == (uint8_t)number &&
                 memcmp(in.rest.data, in.rest.data + 1, in.rest.size - 1) == 0;
    puppet->report.wrong +=
        !whole || (incarnation == heard->incarnation && number <= heard->number);
    *heard = (struct heard){incarnation, number};
    puppet->report.messages++;
    puppet->report.last_incarnation = incarnation;
    puppet->report.last_arrival_ns = env_now_ns(puppet->env);
}

static void on_peer_died(void *context, node_id peer, uint32_t incarnation)
{
    struct puppet_report *report = &((struct puppet *)context)->report;
    report->deaths++;
    report->last_dead = peer;
    report->last_dead_incarnation = incarnation;
}

static void reply(struct session *session, int64_t value)
{
    struct env *env = session->puppet->env;
    env->operations->client_write(env, session->client, slice_of(&value, sizeof value), false);
}

static void on_synced(void *context, int error)
{
    struct session *session = context;
    struct env *env = session->puppet->env;
    env->operations->file_close(env, session->file);
    session->file = NULL;
    reply(session, error != 0 ? -error : session->earlier_size);
}

/* Returns 0 once the sync has begun, or an errno value. */
static int store(struct session *session, size_t size)
{
    struct env *env = session->puppet->env;
    const struct env_operations *files = env->operations;
    uint64_t earlier_size = 0;
    int error = files->file_open(env, "stored", true, &session->file, &earlier_size);
    if (error != 0) {
        return error;
    }
    session->earlier_size = (int64_t)earlier_size;
    uint8_t *bytes = memory_zeroed(2, size);
    memset(bytes, 'x', size);
    error = files->file_truncate(env, session->file, 0);
    error = error != 0 ? error : files->file_write(env, session->file, 0, slice_of(bytes, size));
    if (error == 0) {
        REQUIRE(files->file_read(env, session->file, 0, bytes + size, size) == 0);
        REQUIRE(memcmp(bytes, bytes + size, size) == 0);
        REQUIRE(files->file_read(env, session->file, 1, bytes, size) != 0);
        files->file_sync(env, session->file, on_synced, session);
    } else {
        files->file_close(env, session->file);
        session->file = NULL;
    }
    free(bytes);
    return error;
}

static void toggle_hoard(struct puppet *puppet)
{
    if (puppet->hoard.count == 0) {
        for (int fd = dup(STDIN_FILENO); fd >= 0; fd = dup(STDIN_FILENO)) {
            ARRAY_PUSH(&puppet->hoard, fd);
        }
        return;
    }
    while (puppet->hoard.count > 0) {
        close(puppet->hoard.items[--puppet->hoard.count]);
    }
}

static void obey(struct session *session, const struct order *order)
{
    struct puppet *puppet = session->puppet;
    struct env *env = puppet->env;
    int64_t answer = env->self;
    switch (order->verb) {
    case ORDER_IDENTIFY:
        break;
    case ORDER_SEND:
        for (uint64_t i = 0; i < order->count; i++) {
            send_numbered(puppet, order->to, order->lane,
                          MAX(order->size, PUPPET_MESSAGE_BYTES_MIN));
        }
        break;
    case ORDER_RALLY:
        rally(puppet, order->to, order->count);
        break;
    case ORDER_ECHO:
        session->echoing = true;
        break;
    case ORDER_DEAFEN:
        env->operations->client_set_reading(env, session->client, false);
        break;
    case ORDER_DISMISS:
        session->dismissed = true;
        break;
    case ORDER_STORE:
        answer = -store(session, order->size);
        if (answer == 0) {
            return;
        }
        break;
    case ORDER_ABANDON:
        REQUIRE(store(session, 1) == 0);
        env->operations->file_close(env, session->file);
        session->file = NULL;
        answer = -env->operations->file_remove(env, "stored");
        break;
    case ORDER_EMIT:
        for (uint64_t i = 0; i < order->count; i++) {
            env->operations->emit(env, &(struct event){.kind = order->kind,
                                                       .text = "something happened",
                                                       .name = slice_of_text("door"),
                                                       .number = order->size,
                                                       .until_ns = env_now_ns(env) + HOUR});
        }
        break;
    case ORDER_WALL:
        answer = env_wall_ns(env);
        break;
    case ORDER_HOARD:
        toggle_hoard(puppet);
        break;
    case ORDER_FAIL:
        env->operations->exit(env, "it was told to fail");
        break;
    }
    reply(session, answer);
}

static void free_session(struct session *session)
{
    struct env *env = session->puppet->env;
    if (session->file != NULL) {
        env->operations->file_close(env, session->file);
    }
    session->puppet->report.clients--;
    LIST_REMOVE(session, link);
    buffer_free(&session->input);
    free(session);
}

static void close_session(struct session *session)
{
    struct env *env = session->puppet->env;
    env->operations->client_close(env, session->client);
    free_session(session);
}

static void on_input(void *context, struct slice bytes)
{
    struct session *session = context;
    struct puppet *puppet = session->puppet;
    struct env *env = puppet->env;
    while (!session->echoing && !session->dismissed && bytes.size > 0) {
        struct order order;
        struct slice part = slice_prefix(bytes, sizeof order - session->input.size);
        buffer_append(&session->input, part);
        bytes = slice_after(bytes, part.size);
        if (session->input.size == sizeof order) {
            memcpy(&order, session->input.data, sizeof order);
            buffer_clear(&session->input);
            obey(session, &order);
        }
    }
    if (session->dismissed) {
        close_session(session);
    } else if (session->echoing) {
        env->operations->client_write(env, session->client, bytes, false);
        size_t backlog = env->operations->client_backlog(env, session->client);
        puppet->report.highest_backlog = MAX(puppet->report.highest_backlog, backlog);
        env->operations->client_set_reading(env, session->client,
                                            backlog < PUPPET_ECHO_BACKLOG_BYTES);
    }
}

static void on_drained(void *context)
{
    struct session *session = context;
    if (session->echoing) {
        struct env *env = session->puppet->env;
        env->operations->client_set_reading(env, session->client, true);
    }
}

/* An echo ends with its input. Any other session stays until the client has gone. */
static void on_ended(void *context, bool gone)
{
    struct session *session = context;
    session->puppet->report.half_closed += !gone;
    if (gone || session->echoing) {
        close_session(session);
    }
}

static void *on_opened(void *context, struct env_client *client)
{
    struct puppet *puppet = context;
    struct session *session = memory_allocate(sizeof *session);
    *session = (struct session){.puppet = puppet, .client = client};
    LIST_INSERT_HEAD(&puppet->sessions, session, link);
    puppet->report.clients++;
    return session;
}

static void greet(struct puppet *puppet)
{
    send_numbered(puppet, puppet->options.greeted, ENV_LANE_FAST, PUPPET_MESSAGE_BYTES_MIN);
    send_numbered(puppet, puppet->options.greeted, ENV_LANE_BULK, PUPPET_MESSAGE_BYTES_MIN);
}

static void on_terminate(void *context)
{
    struct puppet *puppet = context;
    greet(puppet);
    puppet->env->operations->exit(puppet->env, NULL);
}

static void destroy(void *context)
{
    struct puppet *puppet = context;
    struct session *next = NULL;
    for (struct session *session = LIST_FIRST(&puppet->sessions); session != NULL; session = next) {
        next = LIST_NEXT(session, link);
        free_session(session);
    }
    ARRAY_FREE(&puppet->hoard);
    free(puppet);
}

static void *start(struct env *env, const void *options, struct env_handler *handler,
                   struct error *error)
{
    const struct puppet_options *given = options;
    if (given->refusal != NULL) {
        error_set(error, "%s", given->refusal);
        return NULL;
    }
    struct puppet *puppet = memory_zeroed(1, sizeof *puppet);
    puppet->env = env;
    puppet->options = *given;
    *handler =
        (struct env_handler){puppet,   on_message,   on_peer_died, on_opened, on_input, on_drained,
                             on_ended, on_terminate, destroy,      NULL,      NULL};
    greet(puppet);
    return puppet;
}

static void report(void *instance, void *out)
{
    *(struct puppet_report *)out = ((struct puppet *)instance)->report;
}

const struct program puppet_program = {start, report, sizeof(struct puppet_report)};
