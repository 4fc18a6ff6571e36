#include "control/scenario/load.h"

#include "control/command/subscriber.h"

#include <stdio.h>

/* A running node answers within two seconds. */
#define PATIENCE_NS (3 * SECOND)
#define LOCK_WAIT_NS (4 * SECOND)
#define RECONNECT_NS (20 * MILLISECOND)
#define HOLD_MAX_NS (20 * MILLISECOND)
#define PUBLISH_BEAT_NS (100 * MILLISECOND)
#define LOCK_REST_MAX_NS (200 * MILLISECOND)

/* One in this many. */
enum {
    ODDS_OF_MOVING = 100,
    ODDS_OF_MOVING_WITH_LOCK = 8,
    ODDS_OF_ABANDONING = 50,
    ODDS_OF_RENEWING = 4,
    ODDS_OF_ASKING_TIME = 16,
};

enum role {
    ROLE_KEYS,
    ROLE_LOCKS,
    ROLE_PUBLISHER,
};

struct client {
    struct load *load;
    uint32_t id;
    enum role role;
    struct random random;
    struct caller caller;
    struct timer wake;
    bool is_asking;
    int64_t due_ns; /* of the answer, or else of the next request */
    int64_t asked_ns;

    char subject[32];
    uint64_t write_count;
    bool wants_context;
    struct buffer context; /* to write with next, unless it is empty */
    bool wants_fence;
    int64_t fence; /* of the grant in hand, or 0 */
};

struct load {
    struct driver *driver;
    node_id via;
    uint64_t key_count;
    uint64_t lock_count;
    int64_t interval_ns; /* between one client's requests on keys */
    struct timer *stop_wake;
    size_t client_count;
    struct client clients[];
};

static void ask(struct client *client, int64_t patience_ns, const char *const *words)
{
    client->is_asking = true;
    client->asked_ns = driver_now_ns(client->load->driver);
    client->due_ns = client->asked_ns + driver_stretch_ns(client->load->driver, patience_ns);
    caller_ask(&client->caller, words);
}

/* With `context` a DPUT, and without it a SET. */
static void write_value(struct client *client, const char *context)
{
    char value[48];
    snprintf(value, sizeof value, "c%u-%llu", client->id,
             (unsigned long long)++client->write_count);
    ask(client, PATIENCE_NS,
        context != NULL ? WORDS("DPUT", client->subject, context, value)
                        : WORDS("SET", client->subject, value));
}

static void use_context(struct client *client)
{
    const char *context = buffer_text(&client->context);
    if (random_chance(&client->random, 1, 6)) {
        ask(client, PATIENCE_NS, WORDS("DDEL", client->subject, context));
    } else {
        write_value(client, context);
    }
    buffer_clear(&client->context);
}

/* A SET or DEL may replace whatever it meets, which would hide a lost DPUT, so a third of the keys
 * never get one. Another third get nothing else. */
static void use_key(struct client *client)
{
    uint64_t key = random_below(&client->random, client->load->key_count);
    bool is_plain = key % 3 == 0 ? random_chance(&client->random, 1, 2) : key % 3 == 1;
    uint64_t percent = random_below(&client->random, 100);
    snprintf(client->subject, sizeof client->subject, "key:%llu", (unsigned long long)key);
    client->wants_context = !is_plain && percent >= 55;
    if (percent < 35) {
        ask(client, PATIENCE_NS, WORDS("GET", client->subject));
    } else if (percent < 50 || client->wants_context) {
        ask(client, PATIENCE_NS, WORDS("DGET", client->subject));
    } else if (is_plain && percent >= 90) {
        ask(client, PATIENCE_NS, WORDS("DEL", client->subject));
    } else {
        write_value(client, is_plain ? NULL : "");
    }
}

/* On both sides of the longest lease that a node keeps by itself. */
static struct number_word pick_lease_ms(struct client *client)
{
    static const int64_t leases_ms[] = {50, 150, 300, 800, 1500};
    /* One long lease makes some algorithms go through the leader, so some loads have none. */
    uint64_t choices = client->load->driver->config->seed % 2 == 0 ? 3 : COUNT_OF(leases_ms);
    bool is_rare = random_chance(&client->random, 1, 200);
    return word_of_number(
        leases_ms[random_below(&client->random, is_rare ? COUNT_OF(leases_ms) : choices)]);
}

static void use_lock(struct client *client)
{
    struct number_word fence = word_of_number(client->fence);
    client->wants_fence =
        client->fence == 0 || random_chance(&client->random, 1, ODDS_OF_ABANDONING);
    if (client->wants_fence) {
        client->fence = 0;
        snprintf(client->subject, sizeof client->subject, "lock:%llu",
                 (unsigned long long)random_below(&client->random, client->load->lock_count));
        ask(client, LOCK_WAIT_NS + PATIENCE_NS,
            WORDS("LOCK", client->subject, pick_lease_ms(client).text, "WAIT",
                  word_of_number(LOCK_WAIT_NS / MILLISECOND).text));
    } else if (random_chance(&client->random, 1, ODDS_OF_RENEWING)) {
        ask(client, PATIENCE_NS,
            WORDS("RENEW", client->subject, fence.text, pick_lease_ms(client).text));
    } else {
        ask(client, PATIENCE_NS, WORDS("UNLOCK", client->subject, fence.text));
        client->fence = 0;
    }
}

static void publish(struct client *client)
{
    char message[48];
    snprintf(message, sizeof message, "m%u-%llu", client->id,
             (unsigned long long)++client->write_count);
    ask(client, PATIENCE_NS,
        WORDS("PUBLISH", random_chance(&client->random, 2, 3) ? "news" : "sport", message));
}

/* Publishers keep one beat, so that messages from different nodes cross. */
static int64_t next_request_ns(struct client *client)
{
    int64_t now_ns = driver_now_ns(client->load->driver);
    switch (client->role) {
    case ROLE_LOCKS:
        return now_ns + random_between(&client->random, 0,
                                       client->fence != 0 ? HOLD_MAX_NS : LOCK_REST_MAX_NS);
    case ROLE_PUBLISHER:
        return random_chance(&client->random, 1, 2) ? now_ns + 1
                                                    : roundup(now_ns + 1, PUBLISH_BEAT_NS);
    default:
        return client->asked_ns + random_between(&client->random, 0, 2 * client->load->interval_ns);
    }
}

/* `reply` is null if none came. */
static void take_answer(struct client *client, const redisReply *reply)
{
    client->is_asking = false;
    if (reply != NULL && client->wants_context && reply->type == REDIS_REPLY_ARRAY) {
        buffer_append_text(&client->context, reply->element[0]->str);
    } else if (reply != NULL && client->wants_fence && reply->type == REDIS_REPLY_INTEGER) {
        client->fence = reply->integer;
    }
    client->wants_context = false;
    client->due_ns = next_request_ns(client);
    uint64_t odds = client->role == ROLE_LOCKS ? ODDS_OF_MOVING_WITH_LOCK : ODDS_OF_MOVING;
    if (reply == NULL || random_chance(&client->random, 1, odds)) {
        caller_close(&client->caller);
    }
}

static void wake_client(void *context)
{
    struct client *client = context;
    struct load *load = client->load;
    int64_t now_ns = driver_now_ns(load->driver);
    if (caller_is_open(&client->caller)) {
        redisReply *reply = caller_answer(&client->caller);
        bool was_dropped = caller_was_dropped(&client->caller);
        if (client->is_asking && (reply != NULL || was_dropped || now_ns >= client->due_ns)) {
            take_answer(client, reply);
        }
        if (was_dropped) {
            caller_close(&client->caller);
        }
        freeReplyObject(reply);
    }
    if (load->stop_wake != NULL && !client->is_asking) {
        timer_start(load->driver->timers, load->stop_wake, now_ns);
        return;
    }
    if (!client->is_asking && now_ns >= client->due_ns) {
        if (!caller_is_open(&client->caller) &&
            !caller_open_running(&client->caller, load->driver, load->via, &client->random,
                                 client->id, &client->wake)) {
            client->due_ns = now_ns + RECONNECT_NS;
        } else if (client->role == ROLE_KEYS &&
                   random_chance(&client->random, 1, ODDS_OF_ASKING_TIME)) {
            ask(client, PATIENCE_NS, WORDS("TIME"));
        } else {
            (client->role == ROLE_LOCKS       ? use_lock
             : client->role == ROLE_PUBLISHER ? publish
             : client->context.size > 0       ? use_context
                                              : use_key)(client);
        }
    }
    timer_start(load->driver->timers, &client->wake, client->due_ns);
}

struct load *load_start(struct driver *driver, const struct options *options, node_id via)
{
    const struct option_value *values = options->values;
    size_t key_users = values[OPTION_KEYS].number > 0 ? values[OPTION_CLIENTS].number : 0;
    size_t lock_users = values[OPTION_LOCKS].number > 0 ? values[OPTION_CLIENTS].number : 0;
    size_t count = key_users + lock_users + values[OPTION_SUBSCRIBERS].number;
    int64_t rate = (int64_t)values[OPTION_RATE].number;
    struct load *load = memory_zeroed(1, sizeof *load + count * sizeof *load->clients);
    *load = (struct load){
        .driver = driver,
        .via = via,
        .key_count = values[OPTION_KEYS].number,
        .lock_count = values[OPTION_LOCKS].number,
        .interval_ns = rate > 0 ? (int64_t)key_users * SECOND / rate : 0,
        .client_count = count,
    };
    for (size_t i = 0; i < count; i++) {
        struct client *client = &load->clients[i];
        client->load = load;
        client->id = caller_enrol(driver);
        client->role = i < key_users                ? ROLE_KEYS
                       : i < key_users + lock_users ? ROLE_LOCKS
                                                    : ROLE_PUBLISHER;
        client->random = random_stream(~driver->config->seed, client->id);
        client->wake = timer_make(wake_client, client);
        client->due_ns =
            driver_now_ns(driver) + random_between(&client->random, 0, load->interval_ns);
        timer_start(driver->timers, &client->wake, client->due_ns);
    }
    for (size_t i = 0; i < values[OPTION_SUBSCRIBERS].number; i++) {
        static const char *const both[] = {"SUBSCRIBE", "news", "sport", NULL};
        static const char *const one[] = {"SUBSCRIBE", "news", NULL};
        subscriber_start(driver, via, i % 3 == 2 ? one : both);
    }
    return load;
}

void load_stop(struct load *load, struct timer *wake)
{
    load->stop_wake = wake;
    for (size_t i = 0; i < load->client_count; i++) {
        struct client *client = &load->clients[i];
        if (client->role == ROLE_LOCKS) {
            client->is_asking = false;
            caller_close(&client->caller);
        }
    }
}

bool load_is_quiet(const struct load *load)
{
    for (size_t i = 0; i < load->client_count; i++) {
        if (load->clients[i].is_asking) {
            return false;
        }
    }
    return true;
}

void load_destroy(struct load *load)
{
    for (size_t i = 0; i < load->client_count; i++) {
        caller_close(&load->clients[i].caller);
        timer_stop(load->driver->timers, &load->clients[i].wake);
        buffer_free(&load->clients[i].context);
    }
    free(load);
}
