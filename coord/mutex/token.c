/* What algorithms share in handling tokens: asking the leader, lending, and saying that one is not
 * lost. */
#include "coord/mutex/registry.h"

void token_want(struct lock *lock, bool may_repeat)
{
    if (may_repeat || !lock->has_asked) {
        lock->has_asked = election_leader(lock->locks->election) != NODE_NONE;
        codec_put_bytes(env_begin_message(lock->locks->env, MUTEX_WANT), lock->entry.key);
        mutex_send_to_leader(lock->locks);
    }
}

void token_put(struct locks *locks, enum mutex_message type, struct slice name,
               const struct token *token)
{
    struct buffer *out = env_begin_message(locks->env, (uint8_t)type);
    codec_put_bytes(out, name);
    view_id_put(out, token->view);
    codec_put_u8(out, token->kind == TOKEN_LENT);
    codec_put_varint(out, token->lap);
    node_set_encode(out, &token->wanted_by);
    codec_put_varint(out, (uint64_t)token->unreported_ns);
}

bool token_get(struct locks *locks, struct reader *in, struct slice *name, struct token *token)
{
    *name = mutex_get_name(in);
    *token = (struct token){.view = view_id_get(in)};
    token->kind = codec_get_u8(in) != 0 ? TOKEN_LENT : TOKEN_ON_LAP;
    token->lap = codec_get_bounded(in, INT64_MAX >> NODE_ID_BITS);
    token->wanted_by = node_set_decode(in);
    token->unreported_ns = (int64_t)codec_get_bounded(in, DURATION_MAX);
    return codec_finished(in) && mutex_is_current(locks, token->view);
}

void token_report(struct locks *locks, struct slice name, struct token *token)
{
    bool is_watched =
        token->kind == TOKEN_ON_LAP || (token->kind == TOKEN_LENT && locks->is_guarded);
    if (is_watched && token->unreported_ns >= TICK_NS) {
        token->unreported_ns = 0;
        struct buffer *out = env_begin_message(locks->env, MUTEX_PROGRESS);
        codec_put_bytes(out, name);
        codec_put_varint(out, token->lap);
        mutex_send_to_leader(locks);
    }
}

void token_count_time_held(struct lock *lock)
{
    int64_t now_ns = env_now_ns(lock->locks->env);
    lock->token.unreported_ns += now_ns - lock->token_since_ns;
    lock->token_since_ns = now_ns;
}

static void give_back(struct locks *locks, struct slice name, const struct token *token)
{
    token_put(locks, MUTEX_RELEASE, name, token);
    if (locks->is_guarded) {
        mutex_send_to_leader(locks);
    } else {
        /* A node that has just started may be lent one before it knows who leads. */
        env_send(locks->env, token->lender);
    }
}

void token_give_up(struct lock *lock)
{
    token_count_time_held(lock);
    lock->has_token = false;
    if (lock->token.kind == TOKEN_ON_LAP) {
        lock->locks->algorithm->pass(lock);
    } else if (lock->token.kind == TOKEN_LENT) {
        give_back(lock->locks, lock->entry.key, &lock->token);
    }
}

void token_on_grant(struct locks *locks, node_id from, struct reader *in)
{
    struct slice name;
    struct token token;
    if (!token_get(locks, in, &name, &token) || token.kind != TOKEN_LENT) {
        return;
    }
    token.lender = from;
    locks->last_lap = MAX(locks->last_lap, token.lap);
    struct lock *lock = lock_find(locks, name);
    bool is_its_turn = lock != NULL && (lock->has_right || locks->algorithm->leave == NULL);
    if (!is_its_turn || !lock_take_token(lock, &token)) {
        give_back(locks, name, &token);
    }
}

void token_on_release(struct locks *locks, node_id from, struct reader *in)
{
    (void)from;
    struct slice name;
    struct token token;
    if (token_get(locks, in, &name, &token)) {
        registry_token_returned(locks, name, &token);
    }
}
