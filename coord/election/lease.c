/*
 * The leader's lease (Gray and Cheriton, "Leases", 1989).
 *
 * 1. An elected node sends a HEARTBEAT at every beat. It carries the view, and a lease's length.
 * 2. A voter answers FOLLOWING, and is then bound for at least that long: it promises no new epoch.
 * 3. The leader acts for that long from the sending of a heartbeat that a majority has answered.
 * 4. The leader's RESIGN, or proof of its death, frees the voters at once.
 *
 * A lease is short while messages are prompt. When they are late it grows at once, and shrinks
 * slowly. A leader whose short lease runs out cannot act, but it keeps its epoch, and steps down
 * only once the longest would have run out too. A sudden delay then costs no election.
 */
#include "coord/election/guarded.h"

/* A voter that wakes this late has stalled. */
#define STALL_NS (20 * MILLISECOND)
/* Overloaded nodes can take turns that outlast any lease, and an election would not help them. */
#define OVERLOAD_PATIENCE_NS (2 * SECOND)
/* Joins are gathered for a moment, since each new view is sent to everyone. */
#define JOIN_DELAY_NS (2 * MILLISECOND)

/* Takeovers that follow each other within the memory wait twice as long each time. */
#define TAKEOVER_MEMORY_NS (10 * SECOND)
#define TAKEOVER_DELAY_MIN_NS (250 * MILLISECOND)
#define TAKEOVER_DELAY_MAX_NS (3 * SECOND)
/* Time enough for a fit node to take over from an unfit leader. */
#define UNFIT_PATIENCE_NS (3 * SECOND)

enum {
    /* A lease covers one beat, and this many times the worst delay of late. */
    DELAYS_PER_LEASE = 7,
    /* It shrinks by one part in this many of the time that passes. */
    SHRINK_DIVISOR = 32,
    /* The heartbeat of this many beats ago is overdue. */
    ROUNDS = LINK_ROUND_TRIP_LIMIT_NS / HEARTBEAT_INTERVAL_NS + 1
};

/* How long recent delays call for waiting, as of some time. A zeroed one is the shortest. */
struct length {
    int64_t ns;
    int64_t at_ns;
};

/* The heartbeats of one beat. */
struct round {
    int64_t sent_ns;
    struct node_set unanswered; /* by members of the view, in time */
};

struct follower {
    int64_t heard_ns;
    int64_t followed_ns;    /* when the last heartbeat that it answered was sent */
    int64_t bound_until_ns; /* at the least, by that answer */
    uint32_t incarnation;
};

/* What a node keeps from its winning until it steps down. */
struct office {
    struct node_set refusers; /* they have promised a later epoch */
    int64_t elected_ns;
    int64_t until_ns; /* of its lease; 0 until a majority has answered in time */
    struct length length;
    int64_t sent_ns;       /* its latest heartbeat */
    int64_t followed_ns;   /* the latest that a majority has answered */
    struct node_set ahead; /* those that have answered a later one */
    struct round rounds[ROUNDS];
    bool view_is_spent;
    /* When the electorate last changed, or it was elected, and the ledger's index after that. */
    int64_t electorate_ns;
    uint64_t electorate_index;
    struct follower followers[NODE_ID_MAX + 1];
};

struct lease {
    /* As the leader. */
    struct office *office; /* null unless it is elected */
    struct timer heartbeat;
    struct timer view_check;
    int64_t fit_ns; /* its last heartbeat as a fit leader */
    int64_t yielded_ns;
    int64_t takeover_delay_ns;

    /* As a voter. */
    int64_t bound_until_ns; /* the end of the lease that it gave; 0 if that ended early */
    int64_t given_ns;       /* its length */
    struct length length;   /* what its own link needs, as of the last heartbeat */
    struct timer end;
    bool has_woken; /* that timer has marked the end of the wait after its start */
    uint32_t leader_incarnation;
    int64_t latest_beat_ns;  /* the leader's, on its clock; NEVER once it has resigned */
    uint64_t defended_epoch; /* its leader resigned only to stand again */
};

bool election_is_elected(const struct election *election)
{
    return election->lease != NULL && election->lease->office != NULL;
}

node_id lease_holder(const struct election *election)
{
    const struct lease *lease = election->lease;
    int64_t until_ns = lease->office != NULL ? lease->office->until_ns : lease->bound_until_ns;
    return env_now_ns(election->env) < until_ns &&
                   node_set_has(&election->view.members, election->env->self)
               ? election->view.leader
               : NODE_NONE;
}

/* The longest that a leader and its voters wait for each other. */
static int64_t patience_ns(const struct election *election)
{
    return membership_is_patient(election->membership) ? OVERLOAD_PATIENCE_NS : LEASE_MAX_NS;
}

/* Allows for that delay, and returns a lease's length. No lease ends before an earlier one. */
static int64_t adapt(const struct election *election, struct length *length, int64_t delay_ns,
                     int64_t now_ns)
{
    int64_t needed_ns = HEARTBEAT_INTERVAL_NS + DELAYS_PER_LEASE * MIN(delay_ns, LEASE_MAX_NS);
    int64_t kept_ns = length->ns - (now_ns - length->at_ns) / SHRINK_DIVISOR;
    length->ns = MIN(MAX(MAX(needed_ns, kept_ns), LEASE_MIN_NS), patience_ns(election));
    length->at_ns = now_ns;
    return MIN(length->ns, LEASE_MAX_NS);
}

/* The voter. */

bool lease_is_given(const struct election *election)
{
    return election_is_elected(election) ||
           env_now_ns(election->env) < election->lease->bound_until_ns;
}

bool lease_binds(const struct election *election)
{
    return lease_is_given(election) || env_now_ns(election->env) < election->awake_ns;
}

bool lease_has_lost_leader(const struct election *election)
{
    node_id last = election->view.leader;
    return last != NODE_NONE && last != election->env->self &&
           election->lease->latest_beat_ns != NEVER && !lease_binds(election);
}

bool lease_leader_stands_again(const struct election *election)
{
    return election->view.epoch != 0 && election->lease->defended_epoch == election->view.epoch;
}

/* The end of the wait after a start counts even in a lease: this node may outrank its leader. */
static void bind_until(struct election *election, int64_t until_ns)
{
    struct lease *lease = election->lease;
    lease->bound_until_ns = until_ns;
    env_start_timer_at(election->env, &lease->end,
                       lease->has_woken ? until_ns : election->awake_ns);
}

static void on_lease_end(void *context)
{
    struct election *election = context;
    struct lease *lease = election->lease;
    lease->has_woken = true;
    int64_t now_ns = env_now_ns(election->env);
    int64_t until_ns = lease->bound_until_ns;
    /* If this node has stalled, or the nodes are overloaded, the leader may be only late. */
    if (until_ns != 0 &&
        (now_ns > until_ns + STALL_NS || membership_is_patient(election->membership))) {
        until_ns = lease->length.at_ns + MAX(lease->length.ns, LEASE_MAX_NS);
    }
    if (now_ns < until_ns) {
        bind_until(election, until_ns);
    }
    campaign_answer(election);
    election_review_soon(election);
}

/* Its own link may be less steady than the majority's. A longer silence says nothing of that. */
static void give_lease(struct election *election, int64_t asked_ns, bool is_new_epoch)
{
    struct lease *lease = election->lease;
    int64_t now_ns = env_now_ns(election->env);
    int64_t silence_ns = now_ns - lease->length.at_ns;
    if (is_new_epoch || silence_ns > patience_ns(election)) {
        lease->length = (struct length){0};
        silence_ns = 0;
    }
    int64_t own_ns = adapt(election, &lease->length, silence_ns - HEARTBEAT_INTERVAL_NS, now_ns);
    if (now_ns >= lease->bound_until_ns) {
        election_review_soon(election);
    }
    lease->given_ns = MAX(asked_ns, own_ns);
    bind_until(election, now_ns + lease->given_ns);
}

/* Rule 2. */
static void on_heartbeat(void *context, struct message *message)
{
    struct election *election = context;
    struct lease *lease = election->lease;
    struct reader *in = &message->body;
    struct view view = {.leader = message->from, .epoch = codec_get_bounded(in, INT64_MAX)};
    view.number = codec_get_varint(in);
    view.members = node_set_decode(in);
    int64_t sent_ns = (int64_t)codec_get_bounded(in, INT64_MAX);
    int64_t length_ns = (int64_t)codec_get_bounded(in, LEASE_MAX_NS);
    bool is_fit = codec_get_u8(in) != 0;
    int64_t clock_ns = (int64_t)codec_get_bounded(in, LEDGER_CLOCK_MAX_NS);
    if (!election_has_read(election, message) ||
        !campaign_accept_leader(election, view.leader, view.epoch)) {
        return;
    }
    REQUIRE_OF_PEERS(node_set_has(&view.members, view.leader));
    REQUIRE(!election_is_elected(election) && view.epoch == election->vote->promised_epoch);
    campaign_note_winner(election, view.leader, view.epoch);
    /* One that was overtaken is covered by the lease that the later one was given. */
    if (view.epoch > election->view.epoch || sent_ns > lease->latest_beat_ns) {
        fitness_hear_leader(election, (struct rank){is_fit, view.leader});
        lease->latest_beat_ns = sent_ns;
        lease->leader_incarnation = membership_incarnation(election->membership, view.leader);
        give_lease(election, length_ns, view.epoch > election->view.epoch);
    }
    vote_file_hear_clock(election->file, view.epoch, clock_ns);

    struct buffer *out = env_begin_message(election->env, ELECTION_FOLLOWING);
    codec_put_varint(out, view.epoch);
    codec_put_varint(out, (uint64_t)sent_ns);
    codec_put_varint(out, (uint64_t)MIN(length_ns, lease->given_ns));
    codec_put_u8(out, election->vote->is_lost);
    ledger_put_version(out, election->vote->ledger.version);
    ledger_put_version(out, election->vote->durable_version);
    env_send(election->env, view.leader);
    if (view.epoch > election->view.epoch || view.number > election->view.number) {
        election_set_view(election, &view);
    }
}

/* Rule 4. */
static void on_resign(void *context, struct message *message)
{
    struct election *election = context;
    uint64_t epoch = codec_get_varint(&message->body);
    bool stands_again = codec_get_u8(&message->body) != 0;
    if (election_has_read(election, message) && epoch == election->view.epoch &&
        message->from == election->view.leader) {
        election->lease->defended_epoch = stands_again ? epoch : 0;
        election->lease->latest_beat_ns = NEVER;
        bind_until(election, 0);
    }
}

/* The leader. */

static void resign(struct election *election, const char *reason, bool stands_again)
{
    struct lease *lease = election->lease;
    if (lease->office == NULL) {
        return;
    }
    int64_t until_ns = lease->office->until_ns;
    if (until_ns != 0) {
        election_emit_office(election, MIN(env_now_ns(election->env), until_ns));
    }
    env_log(election->env, EVENT_DECISION, "steps down: %s", reason);
    free(lease->office);
    lease->office = NULL;
    env_stop_timer(election->env, &lease->heartbeat);
    env_stop_timer(election->env, &lease->view_check);
    replication_end(election);
    struct buffer *out = env_begin_message(election->env, ELECTION_RESIGN);
    codec_put_varint(out, election->view.epoch);
    codec_put_u8(out, stands_again);
    env_send_to_others(election->env, &election->members);
    bind_until(election, 0);
    if (until_ns != 0) {
        election->observer.role_changed(election->observer.context);
    }
}

void lease_step_down(struct election *election, const char *reason)
{
    resign(election, reason, false);
}

void lease_stand_again(struct election *election)
{
    resign(election, "an election was called", true);
}

/* Null if it is not elected, or has now stepped down. */
static struct office *keep_office(struct election *election)
{
    struct office *office = election_is_elected(election) ? election->lease->office : NULL;
    if (office == NULL || env_now_ns(election->env) < MAX(office->followed_ns, office->elected_ns) +
                                                          patience_ns(election)) {
        return office;
    }
    env_reach(election->env, RARE_LEADER_LAPSED);
    lease_step_down(election, "no majority renewed its lease");
    return NULL;
}

static int64_t next_beat_ns(const struct office *office)
{
    return (office->sent_ns / HEARTBEAT_INTERVAL_NS + 1) * HEARTBEAT_INTERVAL_NS;
}

/* Rule 3: those that are ahead have become a majority. */
static void renew(struct election *election)
{
    struct office *office = election->lease->office;
    int64_t followed_ns = NEVER;
    int64_t until_ns = NEVER;
    NODE_SET_FOREACH (id, &office->ahead) {
        followed_ns = MIN(followed_ns, office->followers[id].followed_ns);
        until_ns = MIN(until_ns, office->followers[id].bound_until_ns);
    }
    NODE_SET_FOREACH (id, &office->ahead) {
        if (office->followers[id].followed_ns == followed_ns) {
            node_set_remove(&office->ahead, id);
        }
    }
    int64_t now_ns = env_now_ns(election->env);
    REQUIRE(followed_ns > office->followed_ns && until_ns <= now_ns + LEASE_MAX_NS);
    office->followed_ns = followed_ns;
    adapt(election, &office->length, now_ns - followed_ns, now_ns);
    if (followed_ns == office->sent_ns && office->electorate_ns <= followed_ns) {
        env_start_timer_at(election->env, &election->lease->heartbeat, next_beat_ns(office));
    }
    int64_t last_until_ns = office->until_ns;
    if (until_ns > MAX(last_until_ns, now_ns)) {
        office->until_ns = until_ns;
        election_emit_office(election, until_ns);
        if (last_until_ns == 0) {
            election->observer.role_changed(election->observer.context);
        } else if (last_until_ns <= now_ns) {
            election->observer.committed(election->observer.context);
        }
    }
}

/* An answer counts for its own heartbeat and for every earlier one. */
static void count_vote(struct election *election, node_id voter, int64_t sent_ns, int64_t length_ns)
{
    struct office *office = election->lease->office;
    struct follower *follower = &office->followers[voter];
    if (sent_ns > MAX(follower->followed_ns, office->followed_ns)) {
        follower->followed_ns = sent_ns;
        follower->bound_until_ns = sent_ns + length_ns;
        node_set_add(&office->ahead, voter);
        while (election_is_majority(election, &office->ahead)) {
            renew(election);
        }
    }
}

static struct round *round_at(struct office *office, int64_t sent_ns)
{
    return &office->rounds[sent_ns / HEARTBEAT_INTERVAL_NS % ROUNDS];
}

/* Rule 1. A new view is taken up after the sending, so nobody is asked about one unheard of. */
static void send_heartbeat(struct election *election, const struct view *view)
{
    struct lease *lease = election->lease;
    struct office *office = lease->office;
    int64_t now_ns = env_now_ns(election->env);
    /* It is late itself, or a majority is. */
    int64_t overdue_ns = now_ns - (office->followed_ns + HEARTBEAT_INTERVAL_NS);
    int64_t length_ns = adapt(election, &office->length, overdue_ns, now_ns);
    bool is_fit = fitness_rank(election).is_fit;
    struct buffer *out = env_begin_message(election->env, ELECTION_HEARTBEAT);
    codec_put_varint(out, view->epoch);
    codec_put_varint(out, view->number);
    node_set_encode(out, &view->members);
    codec_put_varint(out, (uint64_t)now_ns);
    codec_put_varint(out, (uint64_t)length_ns);
    codec_put_u8(out, is_fit);
    codec_put_varint(out, (uint64_t)ledger_clock_ns(&election->vote->ledger, election->env));
    env_send_to_others(election->env, &election->members);
    lease->fit_ns = is_fit ? now_ns : lease->fit_ns;
    office->sent_ns = now_ns;
    /* A short lease would not outlast two losses, so without a majority's answer it goes again. */
    int64_t repeat_ns = now_ns + (length_ns - HEARTBEAT_INTERVAL_NS) / 3;
    env_start_timer_at(election->env, &lease->heartbeat, MIN(repeat_ns, next_beat_ns(office)));

    /* Heartbeats watch the view's links at no cost: one that goes unanswered calls for a test. */
    struct round *round = round_at(office, now_ns);
    if (now_ns - round->sent_ns > LINK_ROUND_TRIP_LIMIT_NS) {
        round->unanswered = node_set_intersection(&round->unanswered, &election->members);
        NODE_SET_FOREACH (id, &round->unanswered) {
            fitness_note_heartbeat(election, id, false);
        }
        *round = (struct round){now_ns, view->members};
        node_set_remove(&round->unanswered, election->env->self);
    }
    if (view->epoch != election->view.epoch || view->number != election->view.number) {
        election_set_view(election, view);
    }
    count_vote(election, election->env->self, now_ns, length_ns);
}

/* A view does not outlast the restart of a member, which has forgotten what it did in it. */
static void note_incarnation(struct election *election, node_id id)
{
    struct office *office = election->lease->office;
    struct follower *follower = &office->followers[id];
    uint32_t incarnation = membership_incarnation(election->membership, id);
    if (follower->incarnation != 0 && follower->incarnation != incarnation) {
        office->view_is_spent |= node_set_has(&election->view.members, id);
        replication_forget_follower(election, id);
    }
    follower->incarnation = incarnation;
}

/* It keeps the number of `last` if nothing has changed. */
static struct view next_view(struct election *election, const struct view *last)
{
    struct office *office = election->lease->office;
    struct view view = *last;
    int64_t now_ns = env_now_ns(election->env);
    view.members = fitness_usable_nodes(election);
    office->followers[election->env->self].heard_ns = now_ns;
    NODE_SET_FOREACH (id, &view.members) {
        struct follower *follower = &office->followers[id];
        note_incarnation(election, id);
        /* A node that has just been added has had no heartbeat to answer. */
        follower->heard_ns = follower->heard_ns != 0 ? follower->heard_ns : now_ns;
        if (now_ns - follower->heard_ns > 2 * HEARTBEAT_INTERVAL_NS) {
            membership_doubt(election->membership, id);
        }
        if (now_ns - follower->heard_ns > LEASE_MAX_NS) {
            node_set_remove(&view.members, id);
        }
    }
    view.number += office->view_is_spent || !node_set_equal(&view.members, &last->members);
    office->view_is_spent = false;
    return view;
}

/* A beat or a check of the view is due. */
static void on_timer(void *context)
{
    struct election *election = context;
    if (keep_office(election) != NULL) {
        struct view view = next_view(election, &election->view);
        if (view.number != election->view.number ||
            !timer_is_running(&election->lease->heartbeat)) {
            send_heartbeat(election, &view);
        }
    }
}

void lease_check_view_soon(struct election *election)
{
    if (election_is_elected(election) && !timer_is_running(&election->lease->view_check)) {
        env_start_timer(election->env, &election->lease->view_check, JOIN_DELAY_NS);
    }
}

void election_renew_view(struct election *election)
{
    if (election_is_elected(election)) {
        election->lease->office->view_is_spent = true;
        lease_check_view_soon(election);
    }
}

void lease_electorate_changed(struct election *election, bool view_had_majority)
{
    struct office *office = keep_office(election);
    if (office == NULL) {
        return;
    }
    /* Locks and ordering cannot begin in a view without a majority, and wait for the next. */
    office->view_is_spent |=
        !view_had_majority && election_is_majority(election, &election->view.members);
    /* Later than any heartbeat that the last electorate can have answered. */
    office->electorate_ns = env_now_ns(election->env) + 1;
    office->electorate_index = election_append(election, slice_of_text(""));
    env_start_timer(election->env, &election->lease->heartbeat, 1);
}

static void on_following(void *context, struct message *message)
{
    struct election *election = context;
    struct reader *in = &message->body;
    node_id from = message->from;
    int64_t now_ns = env_now_ns(election->env);
    uint64_t epoch = codec_get_varint(in);
    int64_t sent_ns = (int64_t)codec_get_bounded(in, (uint64_t)now_ns);
    int64_t length_ns = (int64_t)codec_get_bounded(in, LEASE_MAX_NS);
    bool abstains = codec_get_u8(in) != 0;
    struct ledger_version held = ledger_get_version(in);
    struct ledger_version durable = ledger_get_version(in);
    if (!election_has_read(election, message) || epoch != election->view.epoch ||
        keep_office(election) == NULL) {
        return;
    }
    struct office *office = election->lease->office;
    office->followers[from].heard_ns = now_ns;
    node_set_remove(&office->refusers, from);
    membership_answered(election->membership, from, sent_ns);
    if (now_ns - sent_ns <= LINK_ROUND_TRIP_LIMIT_NS) {
        node_set_remove(&round_at(office, sent_ns)->unanswered, from);
        fitness_note_heartbeat(election, from, true);
    }
    fitness_hear_abstention(election, from, abstains);
    if (!node_set_has(&election->view.members, from)) {
        lease_check_view_soon(election);
    }
    if (!abstains) {
        count_vote(election, from, sent_ns, length_ns);
        replication_hear_follower(election, from, sent_ns, held, durable);
    }
}

static bool awaits_fit_successor(const struct election *election)
{
    return env_now_ns(election->env) - election->lease->fit_ns <= UNFIT_PATIENCE_NS;
}

bool lease_yield_to(struct election *election, struct rank candidate)
{
    REQUIRE(election_is_elected(election) && candidate.id != election->env->self);
    struct lease *lease = election->lease;
    int64_t now_ns = env_now_ns(election->env);
    struct rank own = fitness_rank(election);
    bool is_as_fit = own.is_fit == candidate.is_fit;
    /* An unfit one would lead only until some other node had finished its tests. */
    if (!rank_is_above(candidate, own) || (!candidate.is_fit && awaits_fit_successor(election))) {
        return false;
    }
    if (now_ns - lease->yielded_ns > TAKEOVER_MEMORY_NS) {
        lease->takeover_delay_ns = 0;
    }
    if (is_as_fit && now_ns < lease->office->elected_ns + lease->takeover_delay_ns) {
        return false;
    }
    lease->yielded_ns = now_ns;
    lease->takeover_delay_ns =
        MIN(MAX(2 * lease->takeover_delay_ns, TAKEOVER_DELAY_MIN_NS), TAKEOVER_DELAY_MAX_NS);
    env_reach(election->env, is_as_fit ? RARE_TAKEOVER : RARE_UNFIT_LEADER_REPLACED);
    lease_step_down(election, is_as_fit ? "a higher node is taking over"
                                        : "a node with healthier links is taking over");
    return true;
}

/* Only a new epoch lets that voter follow. One with an unhealthy link is not worth an election,
 * unless no fit node has come forward and the view must take everyone. */
void lease_hear_refusal(struct election *election, node_id voter)
{
    node_set_add(&election->lease->office->refusers, voter);
    if (!fitness_is_unhealthy(election, voter) || !awaits_fit_successor(election)) {
        resign(election, "a voter has promised a later epoch", true);
    }
}

void lease_take_office(struct election *election, uint64_t epoch, int64_t round_trip_ns)
{
    REQUIRE(!lease_binds(election) && epoch > election->view.epoch);
    REQUIRE(vote_file_is_promise_durable(election->file));
    fitness_take_office(election);
    struct office *office = election->lease->office = memory_zeroed(1, sizeof *office);
    office->elected_ns = office->electorate_ns = env_now_ns(election->env);
    office->followed_ns = office->elected_ns - HEARTBEAT_INTERVAL_NS;
    adapt(election, &office->length, round_trip_ns, office->elected_ns);
    NODE_SET_FOREACH (id, &election->members) {
        office->followers[id].heard_ns = office->elected_ns;
    }
    /* A leader that let its lease run out is left out until it answers, or locks would wait. */
    if (election->lease->bound_until_ns != 0) {
        office->followers[election->view.leader].heard_ns -= LEASE_MAX_NS + 1;
    }
    replication_begin(election, epoch);
    office->electorate_index = election_append(election, slice_of_text(""));
    struct view view = next_view(election, &(struct view){election->env->self, .epoch = epoch});
    send_heartbeat(election, &view);
}

bool lease_is_confirmed(const struct election *election)
{
    const struct office *office = election->lease->office;
    return office != NULL && office->until_ns != 0 &&
           office->followed_ns >= office->electorate_ns &&
           election_commit_index(election) >= office->electorate_index;
}

bool lease_is_steady(const struct election *election)
{
    if (!election_is_elected(election)) {
        return true;
    }
    struct node_set usable = fitness_usable_nodes(election);
    usable = node_set_difference(&usable, &election->lease->office->refusers);
    return node_set_equal(&election->view.members, &usable);
}

const struct route lease_routes[] = {
    {ELECTION_HEARTBEAT, "heartbeat", on_heartbeat,
     .fields = "epoch view members:nodes _sent lease_ms:ms fit:flag"},
    {ELECTION_FOLLOWING, "following", on_following,
     .fields = "epoch _sent lease_ms:ms abstains?:flag ledger:pair durable:pair"},
    {ELECTION_RESIGN, "resign", on_resign, .fields = "epoch stands_again:flag"},
    {0},
};

void lease_peer_changed(struct election *election, node_id peer)
{
    if (election_is_elected(election)) {
        note_incarnation(election, peer);
        lease_check_view_soon(election);
    } else if (peer == election->view.leader &&
               membership_is_over(election->membership, peer,
                                  election->lease->leader_incarnation)) {
        bind_until(election, 0); /* rule 4 */
    }
}

void lease_verify(const struct election *election)
{
    const struct lease *lease = election->lease;
    const struct view *view = &election->view;
    node_id self = election->env->self;
    REQUIRE_IF(lease->bound_until_ns != 0, view->leader != NODE_NONE);
    REQUIRE_IF(!lease->has_woken, timer_is_running(&lease->end));
    REQUIRE((lease->office != NULL) == timer_is_running(&lease->heartbeat));
    REQUIRE_IF(timer_is_running(&lease->view_check), lease->office != NULL);
    if (lease->office != NULL) {
        REQUIRE(view->leader == self && node_set_has(&view->members, self));
        REQUIRE(election_is_eligible(election, self) && !election->vote->is_lost);
        REQUIRE(election->vote->promised_epoch == view->epoch);
        REQUIRE(lease->office->until_ns <= lease->office->followed_ns + LEASE_MAX_NS);
    }
}

void lease_start(struct election *election)
{
    election->lease = memory_allocate(sizeof *election->lease);
    *election->lease = (struct lease){.heartbeat = timer_make(on_timer, election),
                                      .view_check = timer_make(on_timer, election),
                                      .end = timer_make(on_lease_end, election)};
    router_add(&election->env->router, lease_routes, election);
    bind_until(election, 0);
}

void lease_stop(struct election *election)
{
    env_stop_timer(election->env, &election->lease->heartbeat);
    env_stop_timer(election->env, &election->lease->view_check);
    env_stop_timer(election->env, &election->lease->end);
    free(election->lease->office);
    free(election->lease);
}
