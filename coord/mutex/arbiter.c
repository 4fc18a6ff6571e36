#include "coord/mutex/arbiter.h"

static void ask_for_new_view(struct locks *locks)
{
    view_id_put(env_begin_message(locks->env, MUTEX_RENEW_VIEW), mutex_view_id(locks));
    mutex_send_to_leader(locks);
}

/* A node that restarts has forgotten its votes and replies, so it sits out the view that it finds.
 * It does so in each epoch, because the first leader that it hears may be a deposed one. */
static bool takes_part(struct locks *locks)
{
    if (!locks->is_guarded) {
        return true;
    }
    node_id leader = election_leader(locks->election);
    bool is_inherited =
        leader != locks->env->self && view_id_equal(mutex_view_id(locks), locks->first_view);
    if (is_inherited) {
        ask_for_new_view(locks);
    }
    return leader != NODE_NONE && !is_inherited;
}

/* A request made before the block has come could outrun the news of the view, and be ignored. */
bool arbiter_may_ask(struct locks *locks)
{
    bool has_block = mutex_is_current(locks, locks->block.view);
    locks->awaits_permit |= !has_block;
    return takes_part(locks) && has_block;
}

void arbiter_send(struct locks *locks, enum mutex_message type, node_id to, struct slice name,
                  uint64_t stamp, uint64_t round)
{
    struct buffer *out = env_begin_message(locks->env, (uint8_t)type);
    codec_put_bytes(out, name);
    view_id_put(out, mutex_view_id(locks));
    codec_put_varint(out, locks->clock);
    codec_put_varint(out, locks->last_lap);
    codec_put_varint(out, stamp);
    codec_put_varint(out, round);
    mutex_send(locks, to);
}

bool arbiter_read(struct locks *locks, node_id from, struct reader *in,
                  struct arbiter_message *message)
{
    *message = (struct arbiter_message){.from = from, .name = mutex_get_name(in)};
    struct view_id view = view_id_get(in);
    uint64_t clock = codec_get_bounded(in, INT64_MAX);
    uint64_t lap = codec_get_bounded(in, INT64_MAX >> (NODE_ID_BITS + 1));
    message->stamp = codec_get_bounded(in, clock);
    message->round = codec_get_varint(in);
    if (!codec_finished(in) || !mutex_is_current(locks, view) || !takes_part(locks)) {
        return false;
    }
    locks->clock = MAX(locks->clock, clock);
    locks->last_lap = MAX(locks->last_lap, lap);
    return true;
}

void arbiter_leave(struct lock *lock)
{
    lock->has_right = lock->has_asked = false;
    if (lock->locks->algorithm->leave != NULL) {
        lock->locks->algorithm->leave(lock);
    }
}

void arbiter_enter(struct lock *lock)
{
    struct locks *locks = lock->locks;
    const struct locks_request *waiter = TAILQ_FIRST(&lock->waiters);
    lock->has_right = true;
    if (lock->has_token || lock->claim.fence != 0) {
        return;
    }
    if (waiter == NULL) {
        arbiter_leave(lock);
    } else if (!lock_has_permit(locks)) {
        locks->awaits_permit = true;
    } else if (lock_lease_is_long(locks, waiter->change.lease_ns) ||
               locks->last_lap + 1 >= locks->block.end) {
        token_want(lock, true);
    } else {
        lock_take_token(lock, &(struct token){TOKEN_OWN, .view = mutex_view_id(locks),
                                              .lap = ++locks->last_lap});
        if (locks->last_lap + 1 == locks->block.end) {
            ask_for_new_view(locks);
        }
    }
}

void arbiter_take_block(struct locks *locks, struct lap_block block)
{
    if (mutex_is_current(locks, block.view)) {
        locks->block = block;
        locks->last_lap = MAX(locks->last_lap, block.first);
    }
    bool has_waiting = locks->awaits_permit;
    locks->awaits_permit = false;
    for (struct table_entry *entry = locks->by_name.oldest; has_waiting && entry != NULL;
         entry = entry->newer) {
        lock_want(CONTAINER_OF(entry, struct lock, entry), false);
    }
}
