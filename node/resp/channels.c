#include "node/resp/channels.h"

#include "base/glob.h"
#include "node/resp/command.h"

/* Publishers wait for a subscriber that is behind, but only while it reads, and not for ever. */
#define LAG_SILENCE_NS (500 * MILLISECOND)
#define LAG_LIMIT_NS (4 * SECOND)
#define OFF_MAJORITY "UNAVAILABLE this node is not with a majority that has a leader; "

enum {
    /* It is behind from the first until it is down to the second. */
    BEHIND_BYTES = 8 << 20,
    CAUGHT_UP_BYTES = 1 << 20,
    /* Redis's own limit for a subscriber that does not keep up. */
    UNREAD_BYTES_MAX = 32 << 20
};

struct topic {
    struct table_entry by_name;
    struct glob *glob; /* null for a channel */
    TAILQ_HEAD(, subscription) subscriptions;
    uint64_t count;
    uint8_t name[];
};

struct subscription {
    struct table_entry by_name; /* in its session */
    TAILQ_ENTRY(subscription) in_topic;
    struct topic *topic;
    struct resp_session *session;
};

static struct topic *topic_of(struct table_entry *entry)
{
    return entry != NULL ? CONTAINER_OF(entry, struct topic, by_name) : NULL;
}

static void join(struct resp_session *session, enum resp_topic_kind kind, struct slice name)
{
    struct table *topics = &session->server->topics.by_kind[kind];
    if (table_find(&session->subscriptions.by_kind[kind], name) != NULL) {
        return;
    }
    struct topic *topic = topic_of(table_find(topics, name));
    if (topic == NULL) {
        topic = memory_zeroed(1, sizeof *topic + name.size);
        topic->glob = kind == RESP_TOPIC_PATTERN ? glob_create(name) : NULL;
        TAILQ_INIT(&topic->subscriptions);
        table_add(topics, &topic->by_name, slice_copy_to(topic->name, name));
    }
    struct subscription *subscription = memory_allocate(sizeof *subscription);
    *subscription = (struct subscription){.topic = topic, .session = session};
    table_add(&session->subscriptions.by_kind[kind], &subscription->by_name, topic->by_name.key);
    TAILQ_INSERT_TAIL(&topic->subscriptions, subscription, in_topic);
    topic->count++;
    session->is_subscribed = true;
}

static void leave(struct resp_session *session, enum resp_topic_kind kind, struct slice name)
{
    struct table_entry *entry = table_find(&session->subscriptions.by_kind[kind], name);
    if (entry == NULL) {
        return;
    }
    struct subscription *subscription = CONTAINER_OF(entry, struct subscription, by_name);
    struct topic *topic = subscription->topic;
    table_remove(&session->subscriptions.by_kind[kind], entry);
    TAILQ_REMOVE(&topic->subscriptions, subscription, in_topic);
    free(subscription);
    session->is_subscribed = resp_topics_count(&session->subscriptions) > 0;
    REQUIRE((topic->count == 1) == TAILQ_EMPTY(&topic->subscriptions));
    if (--topic->count == 0) {
        table_remove(&session->server->topics.by_kind[kind], &topic->by_name);
        free(topic->glob);
        free(topic);
    }
}

void resp_channels_leave_all(struct resp_session *session)
{
    for (enum resp_topic_kind kind = 0; kind < RESP_TOPIC_KIND_COUNT; kind++) {
        struct table *subscriptions = &session->subscriptions.by_kind[kind];
        while (subscriptions->oldest != NULL) {
            leave(session, kind, subscriptions->oldest->key);
        }
        table_free(subscriptions);
    }
}

/* The channel itself, then each pattern that it matches. `last` is null for the first. */
static struct topic *next_topic(struct resp_server *server, struct slice channel,
                                const struct topic *last)
{
    struct table *tables = server->topics.by_kind;
    struct table_entry *entry =
        last == NULL ? table_find(&tables[RESP_TOPIC_CHANNEL], channel) : NULL;
    if (entry != NULL) {
        return topic_of(entry);
    }
    entry = last != NULL && last->glob != NULL ? last->by_name.newer
                                               : tables[RESP_TOPIC_PATTERN].oldest;
    while (entry != NULL && !glob_matches(topic_of(entry)->glob, channel)) {
        entry = entry->newer;
    }
    return topic_of(entry);
}

static uint64_t count(void *context, struct slice channel)
{
    uint64_t sum = 0;
    for (const struct topic *topic = NULL; (topic = next_topic(context, channel, topic)) != NULL;) {
        sum += topic->count;
    }
    return sum;
}

static void drop(struct resp_session *session, const char *reason)
{
    if (session->client != NULL) {
        env_log(session->server->env, EVENT_DECISION, "closed subscriber %" PRIu64 ": %s",
                session->id, reason);
        resp_session_hang_up(session);
    }
}

/* Returns what it has left to read. */
static size_t watch_lag(struct resp_session *session)
{
    struct resp_lag *lag = &session->lag;
    size_t unread = resp_session_backlog(session) + session->output.bytes.size +
                    session->held_pushes.bytes.size;
    if (unread <= CAUGHT_UP_BYTES || session->client == NULL) {
        lag->is_behind = false;
    } else if (!lag->is_behind && unread > BEHIND_BYTES) {
        lag->is_behind = session->server->has_laggards = true;
        lag->since_ns = lag->read_ns = env_now_ns(session->server->env);
    } else if (unread < lag->unread_bytes) {
        lag->read_ns = env_now_ns(session->server->env);
    }
    lag->unread_bytes = unread;
    return unread;
}

static void push(struct resp_session *session, const struct topic *topic, struct slice channel,
                 struct slice payload)
{
    if (watch_lag(session) > UNREAD_BYTES_MAX) {
        drop(session, "it has 32 MiB of messages unread");
    }
    if (session->client == NULL) {
        return;
    }
    REQUIRE(session->server->has_laggards || !session->lag.is_behind);
    struct resp_writer *out = resp_session_push(session, topic->glob != NULL ? 4 : 3);
    resp_write_text(out, topic->glob != NULL ? "pmessage" : "message");
    if (topic->glob != NULL) {
        resp_write_bulk(out, topic->by_name.key);
    }
    resp_write_bulk(out, channel);
    resp_write_bulk(out, payload);
    watch_lag(session);
}

static void deliver(void *context, struct slice channel, struct slice payload)
{
    for (const struct topic *topic = NULL; (topic = next_topic(context, channel, topic)) != NULL;) {
        const struct subscription *subscription;
        TAILQ_FOREACH (subscription, &topic->subscriptions, in_topic) {
            push(subscription->session, topic, channel, payload);
        }
    }
}

static void dismiss(void *context)
{
    struct resp_server *server = context;
    struct resp_session *session;
    TAILQ_FOREACH (session, &server->sessions, in_server) {
        if (session->is_subscribed) {
            drop(session, "this node may have missed a message");
        }
    }
}

static bool is_empty(void *context)
{
    const struct resp_server *server = context;
    return resp_topics_count(&server->topics) == 0;
}

static bool is_behind(void *context)
{
    struct resp_server *server = context;
    if (!server->has_laggards) {
        return false;
    }
    int64_t now_ns = env_now_ns(server->env);
    bool is_awaited = false;
    struct resp_session *session;
    server->has_laggards = false;
    TAILQ_FOREACH (session, &server->sessions, in_server) {
        const struct resp_lag *lag = &session->lag;
        if (lag->is_behind) {
            watch_lag(session);
            server->has_laggards |= lag->is_behind;
            is_awaited |= lag->is_behind && now_ns < lag->read_ns + LAG_SILENCE_NS &&
                          now_ns < lag->since_ns + LAG_LIMIT_NS;
        }
    }
    return is_awaited;
}

struct order_audience resp_channels_audience(struct resp_server *server)
{
    return (struct order_audience){server, count, deliver, dismiss, is_empty, is_behind};
}

static void publish_done(void *context, enum order_outcome outcome, uint64_t receivers)
{
    struct resp_step *step = context;
    if (outcome == ORDER_REFUSED) {
        resp_step_fail(step, OFF_MAJORITY "the message was not sent");
    } else if (outcome == ORDER_BUSY) {
        resp_step_fail(step, "UNAVAILABLE earlier messages are still under way; the "
                             "message was not sent");
    } else if (outcome == ORDER_UNKNOWN) {
        resp_step_fail(step, "UNAVAILABLE the message has not found its place in the order; it may "
                             "still be delivered");
    } else {
        resp_write_integer(&step->reply, (int64_t)receivers);
        resp_step_finish(step);
    }
}

static bool check_names(struct resp_step *step, size_t end)
{
    for (size_t i = 1; i < end; i++) {
        if (step->arguments[i].size > ORDER_CHANNEL_BYTES_MAX) {
            return resp_refuse(
                step, "ERR name too large: the limit is 64 KiB for a channel or a pattern");
        }
    }
    return true;
}

static void run_publish(struct resp_step *step)
{
    if (check_names(step, 2)) {
        order_publish(step->server->coord->order, step->arguments[1], step->arguments[2],
                      publish_done, step);
    }
}

static enum resp_topic_kind kind_of(const struct resp_step *step)
{
    return step->command->name[0] == 'p' ? RESP_TOPIC_PATTERN : RESP_TOPIC_CHANNEL;
}

/* By a push, so that it has its true place among the messages. `name` is null if there was nothing
 * to leave. `change` is what that name does to the count. */
static void confirm(const struct resp_step *step, const struct slice *name, int change)
{
    struct resp_writer *out = resp_session_push(step->session, 3);
    resp_write_text(out, step->command->name);
    if (name != NULL) {
        resp_write_bulk(out, *name);
    } else {
        resp_write_nil(out);
    }
    resp_write_integer(out, (int64_t)resp_topics_count(&step->session->subscriptions) + change);
}

static void join_done(void *context, enum order_outcome outcome, uint64_t receivers)
{
    (void)receivers;
    struct resp_step *step = context;
    if (outcome != ORDER_DONE) {
        resp_step_fail(step, OFF_MAJORITY "subscribe through another");
        return;
    }
    for (size_t i = 1; i < step->count; i++) {
        join(step->session, kind_of(step), step->arguments[i]);
        confirm(step, &step->arguments[i], 0);
    }
    resp_step_finish(step);
}

static void run_subscribe(struct resp_step *step)
{
    if (check_names(step, step->count)) {
        order_join(step->server->coord->order, join_done, step);
    }
}

static void run_unsubscribe(struct resp_step *step)
{
    if (!check_names(step, step->count)) {
        return;
    }
    const struct table *own = &step->session->subscriptions.by_kind[kind_of(step)];
    for (size_t i = 1; i < step->count; i++) {
        leave(step->session, kind_of(step), step->arguments[i]);
        confirm(step, &step->arguments[i], 0);
    }
    if (step->count == 1 && own->count == 0) {
        confirm(step, NULL, 0);
    }
    while (step->count == 1 && own->count > 0) {
        confirm(step, &own->oldest->key, -1);
        leave(step->session, kind_of(step), own->oldest->key);
    }
    resp_step_finish(step);
}

/* What PUBSUB asks of each node. It answers with names, and their numbers of subscriptions. */
enum inquiry {
    INQUIRY_CHANNELS, /* all, or those that match a pattern */
    INQUIRY_NUMPAT,
    INQUIRY_NUMSUB, /* the channels that it names */
};

static void put_topic(struct buffer *out, struct table_entry *entry)
{
    if (entry != NULL) {
        codec_put_bytes(out, entry->key);
        codec_put_varint(out, topic_of(entry)->count);
    }
}

void resp_topics_answer(struct resp_server *server, struct reader *question, struct buffer *answer)
{
    uint64_t inquiry = codec_get_varint(question);
    const struct table *topics =
        &server->topics
             .by_kind[inquiry == INQUIRY_NUMPAT ? RESP_TOPIC_PATTERN : RESP_TOPIC_CHANNEL];
    if (inquiry == INQUIRY_NUMSUB) {
        while (question->rest.size > 0) {
            put_topic(answer, table_find(topics, codec_get_bytes(question)));
        }
        return;
    }
    struct glob *glob =
        question->rest.size > 0
            ? glob_create(slice_prefix(codec_get_bytes(question), ORDER_CHANNEL_BYTES_MAX))
            : NULL;
    for (struct table_entry *each = topics->oldest; each != NULL; each = each->newer) {
        put_topic(answer, glob == NULL || glob_matches(glob, each->key) ? each : NULL);
    }
    free(glob);
}

static enum inquiry inquiry_of(const struct resp_step *step)
{
    return (enum inquiry)RESP_WORD_AMONG(step->arguments[1], "channels", "numpat", "numsub");
}

/* A topic over all nodes. */
struct total {
    struct table_entry by_name;
    uint64_t count;
    const uint8_t *answer; /* that last added to it, since one may repeat a name */
};

static void add_up(struct table *totals, struct slice answer)
{
    for (struct reader in = codec_reader(answer); in.rest.size > 0;) {
        struct slice name = codec_get_bytes(&in);
        uint64_t count = codec_get_varint(&in);
        struct table_entry *entry = table_find(totals, name);
        struct total *total = entry != NULL ? CONTAINER_OF(entry, struct total, by_name)
                                            : memory_zeroed(1, sizeof *total);
        if (entry == NULL) {
            table_add(totals, &total->by_name, name);
        }
        total->count += total->answer != answer.data ? count : 0;
        total->answer = answer.data;
    }
}

static void write_totals(struct resp_step *step, const struct table *totals)
{
    struct resp_writer *out = &step->reply;
    if (inquiry_of(step) == INQUIRY_NUMPAT) {
        resp_write_integer(out, (int64_t)totals->count);
    } else if (inquiry_of(step) == INQUIRY_CHANNELS) {
        resp_write_array(out, totals->count);
        for (const struct table_entry *each = totals->oldest; each != NULL; each = each->newer) {
            resp_write_bulk(out, each->key);
        }
    } else {
        resp_write_array(out, 2 * (step->count - 2));
        for (size_t i = 2; i < step->count; i++) {
            struct table_entry *entry = table_find(totals, step->arguments[i]);
            resp_write_bulk(out, step->arguments[i]);
            resp_write_integer(out, entry != NULL
                                        ? (int64_t)CONTAINER_OF(entry, struct total, by_name)->count
                                        : 0);
        }
    }
}

/* Nodes that a majority cannot reach drop their subscribers, so a majority's answers are all. */
static void on_gathered(struct resp_step *step, struct reader *answers, bool is_whole)
{
    struct table totals = {0};
    unsigned answer_count = 0;
    for (; answers->rest.size > 0; answer_count++) {
        add_up(&totals, codec_get_bytes(answers));
    }
    if (is_whole && 2 * answer_count > node_set_count(&step->server->owner.plan->members)) {
        write_totals(step, &totals);
        resp_step_finish(step);
    } else {
        resp_step_fail(step, "UNAVAILABLE some nodes did not say who subscribes through them");
    }
    for (struct table_entry *each = totals.oldest, *next; each != NULL; each = next) {
        next = each->newer;
        free(CONTAINER_OF(each, struct total, by_name));
    }
    table_free(&totals);
}

static void run_pubsub(struct resp_step *step)
{
    if (inquiry_of(step) == INQUIRY_CHANNELS && step->count > 3) {
        resp_refuse(
            step,
            "ERR unknown subcommand or wrong number of arguments for '%.*s'. Try PUBSUB HELP.",
            RESP_WORD_SHOWN(step->arguments[1], RESP_QUOTED_BYTES_MAX));
    } else if (check_names(step, step->count)) {
        struct buffer question = {0};
        codec_put_varint(&question, inquiry_of(step));
        for (size_t i = 2; i < step->count; i++) {
            codec_put_bytes(&question, step->arguments[i]);
        }
        resp_gather(step, RESP_QUESTION_TOPICS, buffer_slice(&question), on_gathered);
        buffer_free(&question);
    }
}

static const struct resp_command subcommands[] = {
    {"pubsub|channels", run_pubsub, NULL, -2, RESP_ALONE, RESP_NO_KEYS, "[pattern]",
     "List the channels that have subscribers, on any node"},
    {"pubsub|numsub", run_pubsub, NULL, -2, RESP_ALONE, RESP_NO_KEYS, "[channel ...]",
     "Count the subscribers of each, on all nodes"},
    {"pubsub|numpat", run_pubsub, NULL, 2, RESP_ALONE, RESP_NO_KEYS, "",
     "Count the different patterns that have subscribers"},
    RESP_HELP_SUBCOMMAND("pubsub"),
    {0},
};

const struct resp_command resp_channel_commands[] = {
    {"publish", run_publish, NULL, 3, RESP_PUBLISHES, RESP_NO_KEYS, "channel message",
     "Send a message to the subscribers of all nodes, in one order"},
    {"subscribe", run_subscribe, NULL, -2, RESP_SUBSCRIBES | RESP_WHILE_SUBSCRIBED, RESP_NO_KEYS,
     "channel [channel ...]", "Receive the messages of these channels"},
    {"unsubscribe", run_unsubscribe, NULL, -1, RESP_SUBSCRIBES | RESP_WHILE_SUBSCRIBED,
     RESP_NO_KEYS, "[channel ...]", "Leave these channels, or all"},
    {"psubscribe", run_subscribe, NULL, -2, RESP_SUBSCRIBES | RESP_WHILE_SUBSCRIBED, RESP_NO_KEYS,
     "pattern [pattern ...]", "Receive the messages of the channels that match"},
    {"punsubscribe", run_unsubscribe, NULL, -1, RESP_SUBSCRIBES | RESP_WHILE_SUBSCRIBED,
     RESP_NO_KEYS, "[pattern ...]", "Leave these patterns, or all"},
    {"pubsub", NULL, NULL, -2, 0, RESP_SUBCOMMANDS(subcommands), "", "Describe the subscriptions"},
    {0},
};
