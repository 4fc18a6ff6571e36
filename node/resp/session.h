/* The server and a client's connection, as commands see them. */
#pragma once

#include "node/resp/admission.h"
#include "node/resp/channels.h"
#include "node/resp/intercept.h"
#include "node/resp/interpreter.h"
#include "node/resp/overtaking.h"
#include "node/resp/pipeline.h"
#include "node/resp/script_cache.h"
#include "node/resp/server.h"

/* What INFO and HELLO claim, since clients choose their commands by it. */
#define RESP_REDIS_VERSION "7.0.0"

struct resp_server {
    struct env *env;
    const struct cluster_config *config;
    struct dynamo *dynamo;
    struct coord *coord;
    struct resp_owner owner;
    TAILQ_HEAD(, resp_session) sessions;
    struct buffer spare_output;                     /* lent to each session while it is served */
    const struct resp_command *recent_commands[32]; /* by a hash of their names */
    struct resp_admission *admission;
    struct resp_topics topics;
    size_t read_ahead_bytes; /* input kept for the sake of overtaking */
    bool has_laggards;       /* some subscriber may be behind */
    struct timer *drained;   /* null unless it is draining */
    int64_t started_ns;
    bool is_working; /* see resp_work_ns */
    int64_t work_ns; /* NEVER if it has not been read */
    uint32_t client_count;
    uint64_t connections_received;
    uint64_t commands_processed;
    ARRAY(int64_t) untimed; /* when each step began whose reply is about to be sent */
    struct coarse_histogram latencies;
    struct resp_interpreter interpreter;
    struct resp_scripts scripts;
    struct resp_gathers gathers;
    struct resp_step_pool step_pool;
    ARRAY(struct resp_session *) monitors;
    struct buffer note; /* for the driver, of a request */
};

/* What every request touches comes first. */
struct resp_session {
    struct resp_server *server;
    /* Null once the client is gone. The session stays until the writes it sent are done. */
    struct env_client *client;
    uint64_t id;
    enum resp_protocol protocol;
    unsigned work_in_turn;
    bool authenticated;
    bool in_transaction;       /* after MULTI */
    bool missed_strict_quorum; /* some request on a key did, since the last WASFULL */
    bool is_subscribed;
    bool reading;
    bool input_ended;
    bool closing;
    bool reads_large_request; /* so `intake` is in use */
    bool has_large_backlog;
    bool is_monitor;
    bool may_cork;             /* its pipeline came in one input, and it has had no push since */
    struct resp_step *parsing; /* null between requests */
    struct resp_step *parked;  /* whole, but kept back; see intercept.h */
    struct resp_overtaking *overtaking;
    uint64_t input_offset; /* how much has ever been parsed */
    struct buffer input;   /* what arrived while the pipeline had no room */
    size_t input_parsed;
    struct resp_pipeline pipeline;
    struct resp_writer output; /* replies in order */
    struct timer serve_task;
    struct resp_writer held_pushes; /* until the reply that is half sent has ended */

    TAILQ_ENTRY(resp_session) in_server;
    int64_t opened_ns;
    struct resp_transaction *transaction; /* null until MULTI or WATCH */
    struct buffer name;
    struct buffer library_name;
    struct buffer library_version;
    struct resp_topics subscriptions;
    struct resp_lag lag;
    const char *last_error; /* sent after every other reply */
    struct resp_intake intake;
    struct timer next_turn;
    struct timer disk_check;  /* while a LOCK waits */
    struct timer stall_timer; /* only while it is not reading */
    size_t stalled_backlog;
    struct timer counting_unsent; /* its large backlog counts against admission while this runs */
    size_t counted_unsent_bytes;
    struct resp_interception interception;
};

/* Takes no more requests, and closes the connection once those already taken are answered. */
void resp_session_close_after_replies(struct resp_session *session);

/* Sends what is ready, and closes the connection now. */
void resp_session_hang_up(struct resp_session *session);

/* Where to write what answers no request, behind the replies sent so far. */
struct resp_writer *resp_session_aside(struct resp_session *session);

/* Begins a message of `count` elements there. */
struct resp_writer *resp_session_push(struct resp_session *session, size_t count);

/* RESP2 cannot tell a message from a reply, so a subscriber may do little else. */
static inline bool resp_session_only_listens(const struct resp_session *session)
{
    return session->protocol == RESP_2 && session->is_subscribed;
}

/* Has the session look at its pipeline, and send what is ready, at the end of this turn. */
static inline void resp_session_wake(struct resp_session *session)
{
    env_defer(session->server->env, &session->serve_task);
}

/* One reading of the clock serves all the steps that a session starts in one go. */
static inline int64_t resp_work_ns(struct resp_server *server)
{
    if (!server->is_working || server->work_ns == NEVER) {
        server->work_ns = env_now_ns(server->env);
    }
    return server->work_ns;
}

static inline size_t resp_session_backlog(const struct resp_session *session)
{
    struct env *env = session->server->env;
    return session->client != NULL ? env->operations->client_backlog(env, session->client) : 0;
}

static inline size_t resp_session_window_bytes(const struct resp_session *session)
{
    return session->authenticated ? RESP_PIPELINE_BYTES : RESP_PIPELINE_STRANGER_BYTES;
}

static inline bool resp_server_has_password(const struct resp_server *server)
{
    return server->config->password[0] != '\0';
}

static inline int64_t resp_now_ms(const struct resp_server *server)
{
    return median_read_ns(server->owner.median) / MILLISECOND;
}
