/*
 * Everything that protocol code may ask of the world: time, timers, random numbers, messages,
 * client connections and files. node/io implements it with io_uring and shared memory, and sim in
 * virtual time.
 *
 * An env calls its node from one thread, in turns. A turn delivers what has arrived, fires the
 * timers that are due, and ends with the deferred tasks. No env function calls back into the node
 * before it returns.
 *
 * A node's own time is that of `env_now_ns`, its timers and its events. It runs `slowness` times
 * slower than the real time of the `now_ns` operation, so what a node is told or tells in real
 * time must be converted.
 */
#pragma once

#include "base/client_faults.h"
#include "base/duration.h"
#include "base/event.h"
#include "base/leap.h"
#include "base/message.h"
#include "base/node_set.h"
#include "base/quorum_switch.h"
#include "base/random.h"
#include "base/rare_path.h"
#include "base/require.h"
#include "base/router.h"
#include "base/timer.h"

struct env;
struct env_client;
struct env_file;
struct tracer;

/* A lane keeps its order as a rule, but any message may be lost, overtaken, or delivered twice. */
enum env_lane {
    ENV_LANE_FAST,
    ENV_LANE_BULK,
};

struct env_operations {
    /* Monotonic, running through suspend, and never earlier than the arrival of the input in hand.
     * All nodes' clocks tick at one rate, but protocols compare readings from one boot only. */
    int64_t (*now_ns)(struct env *env);
    /* The hardware clock, since 1970. It may be wrong by any amount, and may jump. The time of day
     * is coord/clock/wall_clock.h. */
    int64_t (*wall_ns)(struct env *env);
    /* What a right hardware clock would read. Only a time server may ask. */
    int64_t (*reference_ns)(struct env *env);
    /* The latest announcement. Neither of those clocks allows for it. */
    struct leap (*leap)(struct env *env);

    /* Copies the message and never blocks. It may be lost. It reaches no process that was started
     * after it was sent. A node may send to itself. */
    void (*send)(struct env *env, node_id to, enum env_lane lane, struct slice message);

    /* Queues all the bytes. The node bounds the queue by watching `client_backlog`. With
     * `has_more`, they may wait a moment for the next ones, as with MSG_MORE. */
    void (*client_write)(struct env *env, struct env_client *client, struct slice bytes,
                         bool has_more);
    size_t (*client_backlog)(struct env *env, struct env_client *client);
    /* While reading is off, a bounded amount of input may still arrive. A hang-up is still seen. */
    void (*client_set_reading)(struct env *env, struct env_client *client, bool reading);
    /* Sends what is queued, then closes. The node hears no more of this client. */
    void (*client_close)(struct env *env, struct env_client *client);

    /* Files live in the node's own folder. These return 0 or an errno value. */

    /* ENOENT if it does not exist and `create` is false. */
    int (*file_open)(struct env *env, const char *name, bool create, struct env_file **file,
                     uint64_t *size);
    /* Reads exactly `size` bytes. */
    int (*file_read)(struct env *env, struct env_file *file, uint64_t offset, void *out,
                     size_t size);
    /* Written bytes survive the death of the process. After an error, any prefix may be there. */
    int (*file_write)(struct env *env, struct env_file *file, uint64_t offset, struct slice bytes);
    int (*file_truncate)(struct env *env, struct env_file *file, uint64_t size);
    /* Off the loop, makes what was written so far, and the folder's names, survive a power cut.
     * One sync at a time for each file. `done` runs in a later turn, unless the file is closed. */
    void (*file_sync)(struct env *env, struct env_file *file,
                      void (*done)(void *context, int error), void *context);
    void (*file_close)(struct env *env, struct env_file *file);
    /* The file must be closed. Its space may come back later. */
    int (*file_remove)(struct env *env, const char *name);

    /* Makes the cluster start with its quorum switch on, after a power cut too. It blocks, but is
     * needed only once. Returns 0 or an errno value. */
    int (*store_quorum_switch)(struct env *env, node_id cause);

    void (*emit)(struct env *env, const struct event *event);
    /* Ends the process when this turn ends. `failure` is null for a clean exit, after which the
     * turn's messages are still sent. */
    void (*exit)(struct env *env, const char *failure);
};

/* What an env calls. Slices are valid until the call returns. */
struct env_handler {
    void *context;
    /* `message` has at least its type byte. `incarnation` is the sender's. */
    void (*message)(void *context, node_id from, uint32_t incarnation, struct slice message);
    /* Proof that this incarnation and all before it will never run again. What it sent earlier may
     * still arrive. A cut or a silent kill hides the death. */
    void (*peer_died)(void *context, node_id peer, uint32_t incarnation);

    /* Returns the node's own state for the connection, which the other client calls are given. */
    void *(*client_opened)(void *context, struct env_client *client);
    void (*client_input)(void *session, struct slice bytes);
    /* The client's backlog has fallen to zero. */
    void (*client_drained)(void *session);
    /* No more input will come, though the client may still be reading. The node must call
     * `client_close` sooner or later. If `gone`, nothing written can reach the client. */
    void (*client_ended)(void *session, bool gone);

    /* SIGTERM: hand over any roles, then call `exit`. */
    void (*terminate)(void *context);
    /* Frees the node, sending and writing nothing. It stops its timers and closes its files. */
    void (*destroy)(void *context);

    /* Optional: asserts the node's invariants, and changes nothing. The simulator calls it after
     * every turn. */
    void (*verify)(void *context);

    /* Optional, and only for speed: an env may show a turn's messages before it delivers the first,
     * and ones that it never delivers. The node may use that to warm its caches. */
    void (*foresee)(void *context, struct slice message);
};

/* A node's part of a causal trace; see tracer.h. */
struct env_tracing {
    struct tracer *tracer; /* null while tracing is off */
    /* Writes a step of an algorithm to the trace alone. Only if `env_is_traced`. */
    __attribute__((format(printf, 2, 3))) void (*note)(struct env *env, const char *format, ...);
    uint32_t events;
    bool heard_chatter; /* the latest message was left out */
    uint64_t led_epoch;
};

struct env {
    const struct env_operations *operations;
    node_id self;
    /* At least 1, and higher at every start of this node, even if its disk was lost. */
    uint32_t incarnation;
    int64_t slowness; /* up to ENV_SLOWNESS_MAX; 0 counts as 1 */
    struct quorum_switch *quorum_switch;
    struct client_faults *client_faults;
    /* If the node has made it, it is deferred in the first turn that finds a new version there. */
    struct timer clients_changed;
    uint32_t clients_version;
    /* Outlives the process: the lowest quorum of a write that it has coordinated since its last
     * report, or 0. Null where a report is taken as it dies. */
    _Atomic unsigned *unreported_quorum;
    struct random random;
    struct timer_heap timers;
    struct timer_heap deferred;
    struct buffer outgoing;
    struct router router; /* the node's modules add their routes */
    struct buffer looped; /* see env_loop_back */
    struct buffer delivering;
    struct timer deliver_looped;
    struct env_tracing tracing;
    bool *reached; /* by rare path; null but in the simulator */
};

enum {
    /* An incarnation fits in this many bits. */
    ENV_INCARNATION_BITS = 24,
    ENV_SLOWNESS_MAX = 1000,
};

#define ENV_BEAT_NS (100 * MILLISECOND)

/* For implementations. */
void env_init(struct env *env, const struct env_operations *operations, node_id self,
              uint32_t incarnation, uint64_t seed);
void env_free(struct env *env);
/* Fires the timers due at the real time `now_ns`, then runs deferred tasks until none is left. */
void env_finish_turn(struct env *env, int64_t now_ns);

/* A time or a duration of the node's own, in real time. What is too far off becomes NEVER. */
static inline int64_t env_to_real_ns(const struct env *env, int64_t own_ns)
{
    int64_t real_ns = own_ns;
    if (env->slowness > 1 && __builtin_mul_overflow(own_ns, env->slowness, &real_ns)) {
        return own_ns > 0 ? NEVER : -NEVER;
    }
    return real_ns;
}

static inline int64_t env_from_real_ns(const struct env *env, int64_t real_ns)
{
    return env->slowness > 1 && real_ns != NEVER ? real_ns / env->slowness : real_ns;
}

/* The real time that a link layer adds to each message between nodes. */
static inline int64_t env_link_latency_ns(const struct env *env)
{
    return env->slowness > 1 ? env->slowness * MILLISECOND : 0;
}

/* For implementations: the event as the outside world is told it. */
static inline struct event env_real_event(const struct env *env, const struct event *event)
{
    struct event real = *event;
    real.until_ns = env_to_real_ns(env, event->until_ns);
    return real;
}

static inline void env_reach(struct env *env, enum rare_path path)
{
    if (env->reached != NULL) {
        env->reached[path] = true;
    }
}

static inline bool env_is_traced(const struct env *env)
{
    return env->tracing.tracer != NULL;
}

static inline int64_t env_real_now_ns(struct env *env)
{
    return env->operations->now_ns(env);
}

static inline int64_t env_now_ns(struct env *env)
{
    return env_from_real_ns(env, env_real_now_ns(env));
}

static inline int64_t env_wall_ns(struct env *env)
{
    return env->operations->wall_ns(env);
}

static inline void env_start_real_timer_at(struct env *env, struct timer *timer, int64_t real_ns)
{
    timer_start(&env->timers, timer, real_ns);
}

static inline int64_t env_reference_ns(struct env *env)
{
    return env->operations->reference_ns(env);
}

static inline struct leap env_leap(struct env *env)
{
    return env->operations->leap(env);
}

static inline void env_start_timer_at(struct env *env, struct timer *timer, int64_t deadline_ns)
{
    env_start_real_timer_at(env, timer, env_to_real_ns(env, deadline_ns));
}

/* Long work goes on in steps with a delay of at least 1, which lets input in between them. */
static inline void env_start_timer(struct env *env, struct timer *timer, int64_t delay_ns)
{
    env_start_timer_at(env, timer, env_now_ns(env) + delay_ns);
}

/* At the last beat within `delay_ns`, which is at least ENV_BEAT_NS. Nodes that share a clock then
 * wake together, which costs a machine far less than waking one by one. */
static inline void env_start_timer_on_beat(struct env *env, struct timer *timer, int64_t delay_ns)
{
    env_start_timer_at(env, timer, (env_now_ns(env) + delay_ns) / ENV_BEAT_NS * ENV_BEAT_NS);
}

static inline void env_stop_timer(struct env *env, struct timer *timer)
{
    timer_stop(&env->timers, timer);
}

/* Runs `task` once at the end of this turn, however often it is asked for: the way to batch. */
static inline void env_defer(struct env *env, struct timer *task)
{
    if (!timer_is_running(task)) {
        timer_start(&env->deferred, task, 0);
    }
}

static inline void env_cancel_deferred(struct env *env, struct timer *task)
{
    timer_stop(&env->deferred, task);
}

/* Starts a message in the env's one outgoing buffer. It may then be sent to any number of nodes. */
static inline struct buffer *env_begin_message(struct env *env, uint8_t type)
{
    buffer_clear(&env->outgoing);
    codec_put_u8(&env->outgoing, type);
    return &env->outgoing;
}

static inline void env_send(struct env *env, node_id to)
{
    env->operations->send(env, to, ENV_LANE_FAST, buffer_slice(&env->outgoing));
}

/* To each of these but this node. */
void env_send_to_others(struct env *env, const struct node_set *nodes);

static inline void env_send_bulk(struct env *env, node_id to)
{
    env->operations->send(env, to, ENV_LANE_BULK, buffer_slice(&env->outgoing));
}

/* Hands the message to this node's own router at the end of the turn. It is never lost. */
void env_loop_back(struct env *env);

/* Emits a decision, notice or warning. Pass users' bytes through buffer_append_printable first. */
__attribute__((format(printf, 3, 4))) void env_log(struct env *env, enum event_kind kind,
                                                   const char *format, ...);
