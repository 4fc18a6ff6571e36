/*
 * The token ring. Each lock has a token that goes round the view in rising order of id. A node with
 * a waiter keeps it for one grant, and any other passes it on. A lap begins and ends at the leader,
 * where the token rests until some node says that it wants it.
 */
#include "coord/mutex/registry.h"

void token_ring_want(struct lock *lock)
{
    lock_ask_permit(lock->locks);
    codec_put_bytes(env_begin_message(lock->locks->env, MUTEX_WANT), lock->entry.key);
    mutex_send_to_leader(lock->locks);
}

/* To NODE_NONE it ends the lap. */
void token_ring_send(struct locks *locks, struct slice name, const struct token *token, node_id to)
{
    struct buffer *out = env_begin_message(locks->env, MUTEX_TOKEN);
    codec_put_bytes(out, name);
    mutex_put_view_id(out, token->view);
    codec_put_varint(out, token->lap);
    node_set_encode(out, &token->wanted_by);
    codec_put_varint(out, (uint64_t)token->unreported_ns);
    codec_put_u8(out, to == NODE_NONE);
    if (to == NODE_NONE) {
        mutex_send_to_leader(locks);
    } else {
        mutex_send(locks, to);
    }
}

/* The leader makes a new token for one that it has not heard of for a while. */
static void report_if_due(struct locks *locks, struct slice name, struct token *token)
{
    if (token->unreported_ns >= TICK_NS) {
        token->unreported_ns = 0;
        struct buffer *out = env_begin_message(locks->env, MUTEX_PROGRESS);
        codec_put_bytes(out, name);
        codec_put_varint(out, token->lap);
        mutex_send_to_leader(locks);
    }
}

/* Dead neighbours are skipped, because they are not in the view. */
static void pass(struct locks *locks, struct slice name, struct token *token, bool ends_lap)
{
    const struct view *view = election_view(locks->election);
    node_id next = ends_lap ? NODE_NONE : node_set_next(&view->members, locks->env->self);
    if (next != NODE_NONE) {
        locks->has_passed_token = true;
        token->unreported_ns += membership_round_trip_ns(locks->membership, next);
        report_if_due(locks, name, token);
    }
    token_ring_send(locks, name, token, next);
}

static void count_time_held(struct lock *lock)
{
    int64_t now_ns = env_now_ns(lock->locks->env);
    lock->token.unreported_ns += now_ns - lock->token_since_ns;
    lock->token_since_ns = now_ns;
}

void token_ring_tick(struct lock *lock)
{
    count_time_held(lock);
    report_if_due(lock->locks, lock->entry.key, &lock->token);
}

void token_ring_pass(struct lock *lock)
{
    count_time_held(lock);
    if (lock->waiter_count > 0) {
        node_set_add(&lock->token.wanted_by, lock->locks->env->self);
    }
    lock->has_token = false;
    pass(lock->locks, lock->entry.key, &lock->token, lock->ends_lap);
}

void token_ring_on_token(struct locks *locks, node_id from, struct reader *in)
{
    (void)from;
    struct slice name = mutex_get_name(in);
    struct token token = {.view = mutex_get_view_id(in)};
    token.lap = codec_get_bounded(in, INT64_MAX >> NODE_ID_BITS);
    token.wanted_by = node_set_decode(in);
    token.unreported_ns = (int64_t)codec_get_bounded(in, DURATION_MAX);
    bool lap_has_ended = codec_get_u8(in) != 0;
    if (!codec_finished(in) || !mutex_is_current(locks, token.view)) {
        return;
    }
    if (lap_has_ended) {
        registry_token_returned(locks, name, &token);
        return;
    }
    struct lock *lock = lock_find(locks, name);
    if (lock == NULL || lock->has_token || lock->claim.fence != 0) {
        pass(locks, name, &token, false);
        return;
    }
    lock->has_token = true;
    lock->ends_lap = false;
    lock->token = token;
    lock->token_since_ns = env_now_ns(locks->env);
    if (!lock_grant_next(lock)) {
        /* Without a permit its waiters are left to ask again, so that laps do not spin. */
        lock->has_token = false;
        pass(locks, name, &token, false);
    }
    lock_settle(lock);
}
