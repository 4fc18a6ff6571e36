/*
 * A failure detector that probes and gossips, after SWIM (Das, Gupta and Motivala, "SWIM: Scalable
 * Weakly-consistent Infection-style Process Group Membership Protocol", 2002).
 *
 * 1. In every period a node sends PING to one peer, which answers PONG. So background messages
 *    grow as N.
 * 2. A peer that misses several pings in a row is unreachable, until it answers one.
 * 3. Whoever finds a change tells the others in a RUMOUR. Unlike in SWIM, that is never believed:
 *    its hearers probe for themselves, because their links may differ from the teller's.
 * 4. A peer that hangs up is dead at once, until a later incarnation of it is heard.
 */
#include "coord/membership/membership.h"

#define PERIOD_NS (250 * MILLISECOND)
#define TICK_NS (20 * MILLISECOND)
#define TIMEOUT_MIN_NS (76 * MILLISECOND)
/* More processes on the same cores wait longer for their turn. */
#define TIMEOUT_PER_MEMBER_NS (250 * MICROSECOND)
#define ROUND_TRIP_MAX_NS SECOND
/* After a stall this long, the node may have missed rumours. */
#define STALL_NS SECOND

enum {
    /* Tries are counted, not timed, so a stall of this node costs a peer one try at most. */
    TRIES = 5,
    /* A peer that is still heard from is more likely busy than cut off one way. */
    TRIES_WHILE_HEARD = 10,
    FAR_HALF_PERIODS = 4,
};

enum {
    PING = MESSAGE_MEMBERSHIP,
    PONG,
    RUMOUR,
};

/* Why a probe was sent, which decides what follows if it finds a change. */
enum cause {
    CAUSE_HEARSAY,  /* nothing: the others have been told */
    CAUSE_GREETING, /* nothing; the answer lists the dead */
    CAUSE_DOUBT,    /* a rumour */
    CAUSE_ROUTINE,  /* a rumour and a probe of every peer, since faults seldom hit one link alone */
};

struct peer {
    int64_t pinged_ns;
    int64_t answered_ns;
    int64_t samples_ns[2];
    int64_t last_round_trip_ns; /* whether or not it was a sample */
    uint32_t incarnation;
    uint32_t dead_through;
    uint8_t tries;
    uint8_t cause;
    bool heard;
};

struct membership {
    struct env *env;
    struct node_set members;
    struct node_set reachable;
    struct node_set dead;
    struct node_set probing;
    /* News that is yet to be gossiped. */
    struct node_set lost;
    struct node_set regained;
    struct peer *peers;
    struct vivaldi *vivaldi;
    /* The other members: the half that comes next clockwise, and the rest. */
    struct node_set near;
    struct node_set far;
    ARRAY(struct membership_observer) observers;
    size_t periods;
    node_id last_near;
    node_id last_far;
    node_id last_unreachable;
    int64_t timeout_min_ns;
    int64_t period_began_ns;
    int64_t probed_all_ns;
    int64_t patience_ns;
    int64_t patient_until_ns;
    struct timer greeting;
    struct timer period;
    struct timer tick;
};

static bool is_peer(const struct membership *membership, node_id id)
{
    return id <= NODE_ID_MAX && id != membership->env->self &&
           node_set_has(&membership->members, id);
}

static void notify(struct membership *membership, node_id id)
{
    ARRAY_FOREACH (observer, &membership->observers) {
        observer->changed(observer->context, id);
    }
}

static void keep_ticking(struct membership *membership)
{
    if (!timer_is_running(&membership->tick)) {
        env_start_timer(membership->env, &membership->tick, TICK_NS);
    }
}

/* `accuser` is a node that says it cannot reach `id`, and so cannot tell `id` itself. */
static void ping(struct membership *membership, node_id id, enum cause cause, node_id accuser)
{
    REQUIRE(is_peer(membership, id));
    membership->peers[id].pinged_ns = env_now_ns(membership->env);
    struct buffer *out = env_begin_message(membership->env, PING);
    codec_put_u64(out, (uint64_t)membership->peers[id].pinged_ns);
    codec_put_varint(out, cause);
    codec_put_varint(out, accuser);
    vivaldi_put_note(membership->vivaldi, out, id);
    env_send(membership->env, id);
}

/* A reachable peer is pinged until it answers or is given up; any other just once. */
static void probe_for(struct membership *membership, node_id id, enum cause cause, node_id accuser)
{
    if (!is_peer(membership, id) || node_set_has(&membership->probing, id) ||
        node_set_has(&membership->dead, id)) {
        return;
    }
    if (node_set_has(&membership->reachable, id)) {
        struct peer *peer = &membership->peers[id];
        peer->tries = 1;
        peer->cause = (uint8_t)cause;
        peer->heard = false;
        node_set_add(&membership->probing, id);
        keep_ticking(membership);
    }
    ping(membership, id, cause, accuser);
}

static void probe(struct membership *membership, node_id id, enum cause cause)
{
    probe_for(membership, id, cause, NODE_NONE);
}

static void probe_unless_recent(struct membership *membership, node_id id, enum cause cause,
                                int64_t recent_ns)
{
    if (env_now_ns(membership->env) - membership->peers[id].pinged_ns >= recent_ns) {
        probe(membership, id, cause);
    }
}

static void probe_all(struct membership *membership, enum cause cause)
{
    membership->probed_all_ns = env_now_ns(membership->env);
    NODE_SET_FOREACH (id, &membership->members) {
        probe(membership, id, cause);
    }
}

static void set_reachable(struct membership *membership, node_id id, bool reachable,
                          enum cause cause, const char *reason)
{
    REQUIRE(id != membership->env->self);
    REQUIRE_IF(reachable, !node_set_has(&membership->dead, id));
    node_set_remove(&membership->probing, id);
    if (node_set_has(&membership->reachable, id) == reachable) {
        return;
    }
    node_set_put(&membership->reachable, id, reachable);
    node_set_remove(reachable ? &membership->lost : &membership->regained, id);
    if (!reachable) {
        vivaldi_forget(membership->vivaldi, id);
    }
    env_log(membership->env, EVENT_DECISION, "node %u is %s: %s", id,
            reachable ? "reachable" : "unreachable", reason);
    if (cause >= CAUSE_DOUBT) {
        node_set_add(reachable ? &membership->regained : &membership->lost, id);
        keep_ticking(membership);
    }
    if (cause == CAUSE_ROUTINE &&
        env_now_ns(membership->env) - membership->probed_all_ns >= TICK_NS) {
        probe_all(membership, CAUSE_DOUBT);
    }
    notify(membership, id);
}

static void gossip(struct membership *membership)
{
    if (node_set_is_empty(&membership->lost) && node_set_is_empty(&membership->regained)) {
        return;
    }
    struct node_set false_news = node_set_intersection(&membership->lost, &membership->reachable);
    REQUIRE(node_set_is_empty(&false_news));
    struct buffer *out = env_begin_message(membership->env, RUMOUR);
    node_set_encode(out, &membership->lost);
    node_set_encode(out, &membership->regained);
    membership->lost = membership->regained = (struct node_set){0};
    env_send_to_others(membership->env, &membership->reachable);
}

static bool has_tries_left(const struct peer *peer)
{
    return peer->tries < (peer->heard ? TRIES_WHILE_HEARD : TRIES);
}

/* Rules 2 and 3. */
static void on_tick(void *context)
{
    struct membership *membership = context;
    int64_t now_ns = env_now_ns(membership->env);
    NODE_SET_FOREACH (id, &membership->probing) {
        struct peer *peer = &membership->peers[id];
        REQUIRE(peer->tries <= TRIES_WHILE_HEARD && node_set_has(&membership->reachable, id));
        bool has_tries = has_tries_left(peer);
        /* An answer to any try counts, so on a slow link only the last waits a whole timeout. */
        int64_t timeout_ns = membership_timeout_ns(membership, id);
        if (now_ns - peer->pinged_ns < (has_tries ? MIN(timeout_ns, PERIOD_NS) : timeout_ns)) {
            continue;
        }
        if (has_tries) {
            peer->tries++;
            ping(membership, id, peer->cause, NODE_NONE);
        } else if (!membership_is_patient(membership) ||
                   now_ns - peer->pinged_ns >= membership->patience_ns) {
            set_reachable(membership, id, false, peer->cause, "it missed its probes");
        }
    }
    gossip(membership);
    if (!node_set_is_empty(&membership->probing)) {
        keep_ticking(membership);
    }
}

static void probe_next(struct membership *membership, struct node_set among, node_id *last)
{
    node_id id = node_set_next_around(&among, *last);
    if (id != NODE_NONE) {
        *last = id;
        probe(membership, id, CAUSE_ROUTINE);
    }
}

/* Rule 1. */
static void on_period(void *context)
{
    struct membership *membership = context;
    int64_t now_ns = env_now_ns(membership->env);
    if (now_ns - membership->period_began_ns > PERIOD_NS + STALL_NS) {
        probe_all(membership, CAUSE_HEARSAY);
    }
    membership->period_began_ns = now_ns;
    /* Two beats and three by turns. */
    env_start_timer_on_beat(membership->env, &membership->period,
                            PERIOD_NS + (membership->periods % 2 == 0 ? 1 : -1) * ENV_BEAT_NS / 2);

    /* A probe tests a link for both its ends, so each node looks after half of the circle. It goes
     * slowly round the other half, in case the word from a link's other end cannot get through. */
    const struct node_set *reachable = &membership->reachable;
    probe_next(membership, node_set_intersection(&membership->near, reachable),
               &membership->last_near);
    if (++membership->periods % FAR_HALF_PERIODS == 0) {
        probe_next(membership, node_set_intersection(&membership->far, reachable),
                   &membership->last_far);
    }
    struct node_set absent = node_set_difference(&membership->members, reachable);
    probe_next(membership, node_set_difference(&absent, &membership->dead),
               &membership->last_unreachable);
}

static void on_greeting(void *context)
{
    probe_all(context, CAUSE_GREETING);
}

/* Rule 1. */
static void on_ping(void *context, struct message *message)
{
    struct membership *membership = context;
    struct reader *in = &message->body;
    node_id from = message->from;
    uint64_t stamp = codec_get_u64(in);
    uint64_t cause = codec_get_bounded(in, CAUSE_ROUTINE);
    node_id accuser = node_id_decode(in);
    struct vivaldi_note note = vivaldi_get_note(in);
    if (!codec_finished(in) || !is_peer(membership, from)) {
        return;
    }
    if (node_set_has(&membership->reachable, from)) {
        vivaldi_hear(membership->vivaldi, from, &note);
    }
    struct buffer *out = env_begin_message(membership->env, PONG);
    codec_put_u64(out, stamp);
    codec_put_varint(out, cause);
    if (cause == CAUSE_GREETING) {
        node_set_encode(out, &membership->dead);
    }
    vivaldi_put_note(membership->vivaldi, out, from);
    env_send(membership->env, from);
    if (node_set_has(&membership->reachable, accuser)) {
        probe_unless_recent(membership, accuser, CAUSE_ROUTINE,
                            membership_timeout_ns(membership, accuser));
    }
}

static void take_answer(struct membership *membership, node_id id, int64_t asked_ns,
                        enum cause cause)
{
    struct peer *peer = &membership->peers[id];
    int64_t now_ns = env_now_ns(membership->env);
    peer->last_round_trip_ns = now_ns - asked_ns;
    /* Samples never overlap and the lower of two counts, so one pause cannot pass for distance. */
    bool is_sample = asked_ns >= peer->answered_ns && asked_ns <= now_ns;
    if (is_sample) {
        peer->answered_ns = now_ns;
        peer->samples_ns[1] = peer->samples_ns[0];
        peer->samples_ns[0] = MIN(now_ns - asked_ns, ROUND_TRIP_MAX_NS);
    }
    set_reachable(membership, id, true, cause, "it answered");
    if (is_sample && peer->samples_ns[0] > 2 * peer->samples_ns[1] + TIMEOUT_MIN_NS / 2) {
        probe(membership, id, CAUSE_DOUBT);
    }
}

static void on_pong(void *context, struct message *message)
{
    struct membership *membership = context;
    struct reader *in = &message->body;
    node_id from = message->from;
    int64_t asked_ns = (int64_t)codec_get_u64(in);
    enum cause cause = (enum cause)codec_get_bounded(in, CAUSE_ROUTINE);
    struct node_set dead = cause == CAUSE_GREETING ? node_set_decode(in) : (struct node_set){0};
    struct vivaldi_note note = vivaldi_get_note(in);
    if (!codec_finished(in) || !is_peer(membership, from)) {
        return;
    }
    vivaldi_measure(membership->vivaldi, from, asked_ns);
    vivaldi_hear(membership->vivaldi, from, &note);
    take_answer(membership, from, asked_ns, cause);
    dead = node_set_intersection(&dead, &membership->probing);
    NODE_SET_FOREACH (id, &dead) {
        if (membership->peers[id].incarnation == 0) {
            set_reachable(membership, id, false, CAUSE_HEARSAY, "a peer saw it die");
        }
    }
}

/* Rule 3. */
static void on_rumour(void *context, struct message *message)
{
    struct membership *membership = context;
    struct reader *in = &message->body;
    node_id from = message->from;
    struct node_set lost = node_set_decode(in);
    struct node_set regained = node_set_decode(in);
    if (!codec_finished(in) || !is_peer(membership, from)) {
        return;
    }
    lost = node_set_intersection(&lost, &membership->reachable);
    NODE_SET_FOREACH (id, &lost) {
        probe_for(membership, id, CAUSE_HEARSAY, from);
        membership->peers[id].cause = CAUSE_HEARSAY;
    }
    regained = node_set_difference(&regained, &membership->reachable);
    NODE_SET_FOREACH (id, &regained) {
        probe_unless_recent(membership, id, CAUSE_HEARSAY, TICK_NS);
    }
}

#define PROBE_FIELDS "_sent:us cause:hearsay|greeting|doubt|routine"

static const struct route routes[] = {
    {PING, "ping", on_ping, .fields = PROBE_FIELDS " accuser?"},
    {PONG, "pong", on_pong, .fields = PROBE_FIELDS},
    {RUMOUR, "rumour", on_rumour, .fields = "lost?:nodes regained?:nodes"},
    {0},
};

static void arrange_circle(struct membership *membership)
{
    struct env *env = membership->env;
    unsigned count = node_set_count(&membership->members);
    membership->timeout_min_ns = TIMEOUT_MIN_NS + count * TIMEOUT_PER_MEMBER_NS;
    membership->near = (struct node_set){0};
    membership->far = membership->members;
    node_set_remove(&membership->far, env->self);
    node_id id = env->self;
    for (unsigned i = 0; i < count / 2; i++) {
        id = node_set_next_around(&membership->far, id);
        node_set_remove(&membership->far, id);
        node_set_add(&membership->near, id);
    }
    membership->last_near = membership->last_far = id;
    if (count == 1) {
        env_stop_timer(env, &membership->period);
    } else if (!timer_is_running(&membership->period)) {
        membership->period_began_ns = env_now_ns(env);
        env_start_timer(env, &membership->period,
                        random_between(&env->random, PERIOD_NS / 2, PERIOD_NS * 3 / 2));
    }
}

struct membership *membership_create(struct env *env, const struct node_set *members)
{
    struct membership *membership = memory_allocate(sizeof *membership);
    *membership = (struct membership){
        .env = env,
        .members = *members,
        .reachable = *members,
        .peers = memory_zeroed(NODE_ID_MAX + 1, sizeof(struct peer)),
        .vivaldi = vivaldi_create(env),
        .last_unreachable = env->self,
        .greeting = timer_make(on_greeting, membership),
        .period = timer_make(on_period, membership),
        .tick = timer_make(on_tick, membership),
    };
    NODE_SET_FOREACH (id, members) {
        membership->peers[id].pinged_ns = env_now_ns(env) - MINUTE;
    }
    membership->peers[env->self].incarnation = env->incarnation;
    router_add(&env->router, routes, membership);
    env_start_timer(env, &membership->greeting, 0);
    arrange_circle(membership);
    return membership;
}

void membership_set_members(struct membership *membership, const struct node_set *members)
{
    struct node_set added = node_set_difference(members, &membership->members);
    struct node_set removed = node_set_difference(&membership->members, members);
    if (node_set_equal(members, &membership->members)) {
        return;
    }
    node_set_remove(&removed, membership->env->self);
    membership->members = *members;
    membership->dead = node_set_difference(&membership->dead, &removed);
    arrange_circle(membership);
    NODE_SET_FOREACH (id, &removed) {
        set_reachable(membership, id, false, CAUSE_HEARSAY, "it is a member no more");
    }
    NODE_SET_FOREACH (id, &added) {
        /* The id may have been another node's. The latest incarnation heard of is not sure to be
         * that one's, as the new node may have called before this one heard of the removal. */
        struct peer *peer = &membership->peers[id];
        *peer = (struct peer){.incarnation = peer->incarnation, .dead_through = peer->dead_through};
        probe(membership, id, CAUSE_HEARSAY);
    }
}

void membership_destroy(struct membership *membership)
{
    env_stop_timer(membership->env, &membership->greeting);
    env_stop_timer(membership->env, &membership->period);
    env_stop_timer(membership->env, &membership->tick);
    ARRAY_FREE(&membership->observers);
    vivaldi_destroy(membership->vivaldi);
    free(membership->peers);
    free(membership);
}

void membership_start_quietly(struct membership *membership)
{
    env_stop_timer(membership->env, &membership->greeting);
    node_id highest = node_set_highest(&membership->members);
    if (is_peer(membership, highest)) {
        ping(membership, highest, CAUSE_HEARSAY, NODE_NONE);
    }
}

void membership_observe(struct membership *membership, struct membership_observer observer)
{
    ARRAY_PUSH(&membership->observers, observer);
}

bool membership_admit(struct membership *membership, node_id from, uint32_t incarnation)
{
    if (!is_peer(membership, from)) {
        return from == membership->env->self && incarnation == membership->env->incarnation;
    }
    if (membership_is_over(membership, from, incarnation)) {
        return false;
    }
    struct peer *peer = &membership->peers[from];
    peer->heard = true;
    if (incarnation > peer->incarnation) {
        peer->incarnation = incarnation;
        node_set_remove(&membership->dead, from);
        peer->tries = 0;
        if (!node_set_has(&membership->reachable, from)) {
            probe(membership, from, CAUSE_HEARSAY);
        }
        notify(membership, from);
    } else if (!node_set_has(&membership->reachable, from)) {
        probe_unless_recent(membership, from, CAUSE_HEARSAY, TICK_NS);
    }
    return true;
}

bool membership_is_steady(const struct membership *membership)
{
    NODE_SET_FOREACH (id, &membership->probing) {
        if (!has_tries_left(&membership->peers[id])) {
            return false;
        }
    }
    return true;
}

void membership_verify(const struct membership *membership)
{
    node_id self = membership->env->self;
    REQUIRE(node_set_has(&membership->reachable, self) &&
            !node_set_has(&membership->probing, self));
    /* Otherwise a silent peer would never be given up. */
    REQUIRE_IF(!timer_is_running(&membership->tick), node_set_is_empty(&membership->probing));
    REQUIRE_IF(membership->last_near != self, timer_is_running(&membership->period));
}

/* Rule 4. */
void membership_peer_died(struct membership *membership, node_id peer, uint32_t incarnation)
{
    if (!is_peer(membership, peer) || membership_is_over(membership, peer, incarnation)) {
        return;
    }
    membership->peers[peer].incarnation = membership->peers[peer].dead_through = incarnation;
    node_set_add(&membership->dead, peer);
    if (node_set_has(&membership->reachable, peer)) {
        set_reachable(membership, peer, false, CAUSE_HEARSAY, "it hung up");
    } else {
        notify(membership, peer);
    }
}

const struct node_set *membership_reachable(const struct membership *membership)
{
    return &membership->reachable;
}

uint32_t membership_incarnation(const struct membership *membership, node_id peer)
{
    return node_set_has(&membership->members, peer) ? membership->peers[peer].incarnation : 0;
}

bool membership_is_over(const struct membership *membership, node_id peer, uint32_t incarnation)
{
    return incarnation < membership->peers[peer].incarnation ||
           incarnation <= membership->peers[peer].dead_through;
}

int64_t membership_round_trip_ns(const struct membership *membership, node_id peer)
{
    if (!is_peer(membership, peer)) {
        return 0;
    }
    return MIN(membership->peers[peer].samples_ns[0], membership->peers[peer].samples_ns[1]);
}

bool membership_answers_within(const struct membership *membership, node_id peer, int64_t limit_ns)
{
    return node_set_has(&membership->reachable, peer) &&
           membership->peers[peer].last_round_trip_ns <= limit_ns;
}

const struct vivaldi *membership_vivaldi(const struct membership *membership)
{
    return membership->vivaldi;
}

int64_t membership_timeout_ns(const struct membership *membership, node_id peer)
{
    return membership->timeout_min_ns + membership_round_trip_ns(membership, peer) * 3 / 2;
}

void membership_doubt(struct membership *membership, node_id peer)
{
    probe_unless_recent(membership, peer, CAUSE_DOUBT, membership_timeout_ns(membership, peer));
}

void membership_be_patient(struct membership *membership, int64_t patience_ns, int64_t until_ns)
{
    membership->patience_ns = patience_ns;
    membership->patient_until_ns = until_ns;
}

bool membership_is_patient(const struct membership *membership)
{
    return env_now_ns(membership->env) < membership->patient_until_ns;
}

void membership_probe_all(struct membership *membership)
{
    probe_all(membership, CAUSE_HEARSAY);
}

void membership_answered(struct membership *membership, node_id peer, int64_t asked_ns)
{
    if (is_peer(membership, peer)) {
        take_answer(membership, peer, asked_ns, CAUSE_DOUBT);
    }
}

const char *membership_message_name(uint8_t type)
{
    return routes_find_name(routes, type);
}
