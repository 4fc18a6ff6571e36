/*
 * The token ring as textbooks print it. The token goes round whether or not anyone wants it. The
 * leader makes one when a lock is wanted and none has been heard of for a while, though it may only
 * be late.
 */
#include "coord/mutex/state.h"

/* Once it has been round unused, it rests this long at each node, to spare the processor. */
#define IDLE_HOP_NS MILLISECOND

enum {
    IDLE_HOPS_MAX = 60000 /* then it is put away */
};

struct ring_state {
    int64_t heard_ns; /* of the token, or 0 */
    uint64_t count;   /* of grants, as the token had it then */
    uint64_t idle_hops;
    struct timer rest;
};

static bool is_alive(const struct lock *lock)
{
    const struct ring_state *state = lock->state;
    int64_t lap_ns =
        (int64_t)node_set_count(election_members(lock->locks->election)) * 2 * IDLE_HOP_NS;
    return lock->has_token ||
           (state->heard_ns != 0 &&
            env_now_ns(lock->locks->env) - state->heard_ns < 4 * TICK_NS + lap_ns);
}

static void want(struct lock *lock, bool may_repeat)
{
    (void)may_repeat;
    if (!is_alive(lock)) {
        token_want(lock, true);
    }
}

static void send_on(void *context)
{
    struct lock *lock = context;
    struct locks *locks = lock->locks;
    struct ring_state *state = lock->state;
    node_id next = node_set_next_around(&election_view(locks->election)->members, locks->env->self);
    state->heard_ns = env_now_ns(locks->env);
    lock->token.unreported_ns += membership_round_trip_ns(locks->membership, next) / 2;
    token_report(locks, lock->entry.key, &lock->token);
    struct buffer *out = env_begin_message(locks->env, MUTEX_TOKEN);
    codec_put_bytes(out, lock->entry.key);
    codec_put_varint(out, state->count);
    codec_put_varint(out, state->idle_hops);
    codec_put_varint(out, (uint64_t)lock->token.unreported_ns);
    env_send(locks->env, next);
}

static void pass(struct lock *lock)
{
    send_on(lock);
}

static void take_token(struct lock *lock, uint64_t count, uint64_t idle_hops, int64_t unreported_ns)
{
    struct locks *locks = lock->locks;
    struct ring_state *state = lock->state;
    /* Two that meet become one. */
    if (lock->has_token || timer_is_running(&state->rest)) {
        return;
    }
    bool leads = election_is_in_office(locks->election);
    struct token token = {
        .kind = TOKEN_ON_LAP, .lap = count + 1, .unreported_ns = leads ? 0 : unreported_ns};
    *state = (struct ring_state){env_now_ns(locks->env), count + 1, 0, timer_make(send_on, lock)};
    if (lock_take_token(lock, &token)) {
        return;
    }
    lock->token = token;
    state->count = count;
    state->idle_hops = idle_hops + 1;
    if (idle_hops < node_set_count(&election_view(locks->election)->members)) {
        send_on(lock);
    } else if (idle_hops < IDLE_HOPS_MAX || !leads) {
        env_start_timer(locks->env, &state->rest, IDLE_HOP_NS);
    }
}

static bool receive(struct locks *locks, enum mutex_message type, node_id from, struct reader *in)
{
    (void)from;
    if (type != MUTEX_TOKEN && type != MUTEX_WANT && type != MUTEX_PROGRESS) {
        return false;
    }
    struct slice name = mutex_get_name(in);
    uint64_t count =
        type != MUTEX_WANT ? codec_get_bounded(in, INT64_MAX >> (NODE_ID_BITS + 1)) : 0;
    uint64_t idle_hops = type == MUTEX_TOKEN ? codec_get_bounded(in, INT32_MAX) : 0;
    int64_t unreported_ns = type == MUTEX_TOKEN ? (int64_t)codec_get_bounded(in, DURATION_MAX) : 0;
    if (!codec_finished(in)) {
        return true;
    }
    struct lock *lock = lock_open(locks, name);
    struct ring_state *state = lock->state;
    locks->last_lap = MAX(locks->last_lap, count);
    if (type == MUTEX_PROGRESS) {
        state->heard_ns = env_now_ns(locks->env);
    } else if (type == MUTEX_TOKEN) {
        take_token(lock, count, idle_hops, unreported_ns);
    } else if (!is_alive(lock) && election_leader(locks->election) == locks->env->self) {
        env_log(locks->env, EVENT_DECISION, "makes a token: none has been heard of");
        take_token(lock, locks->last_lap, 0, 0);
    }
    lock_settle(lock);
    return true;
}

static bool tend(struct lock *lock, bool is_tick)
{
    (void)is_tick;
    return is_alive(lock) || timer_is_running(&((struct ring_state *)lock->state)->rest);
}

static void forget(struct lock *lock)
{
    env_stop_timer(lock->locks->env, &((struct ring_state *)lock->state)->rest);
}

const struct mutex_algorithm circulating_token_mutex = {.state_bytes = sizeof(struct ring_state),
                                                        .want = want,
                                                        .pass = pass,
                                                        .tend = tend,
                                                        .forget = forget,
                                                        .receive = receive};
