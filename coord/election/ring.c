/*
 * The ring election of Chang and Roberts. A CANDIDACY travels along live successors. A higher node
 * puts its own id in its place, or swallows it if it has sent its own already. The node whose id
 * comes back stands, and once it has won, ELECTED goes round once.
 */
#include "coord/election/state.h"

static int64_t lap_ns(const struct election *election, node_id next)
{
    return membership_timeout_ns(election->membership, next) +
           node_set_count(&election->members) *
               (MILLISECOND + membership_round_trip_ns(election->membership, next));
}

/* To the successor, unless that lies beyond `origin`, to which the message would then never return.
 */
static node_id pass_on(struct election *election, enum election_message type, node_id origin,
                       uint64_t number)
{
    struct node_set stops = *membership_reachable(election->membership);
    if (type == ELECTION_CANDIDACY && number == 0 && !election->is_textbook &&
        election_leader(election) == NODE_NONE) {
        /* The last leader may be silent and not yet missed. If it is not, it stands by itself. */
        node_set_remove(&stops, election->view.leader);
    }
    node_set_add(&stops, election->env->self);
    node_set_add(&stops, origin);
    node_id next = node_set_next_around(&stops, election->env->self);
    struct buffer *out = env_begin_message(election->env, (uint8_t)type);
    codec_put_varint(out, origin);
    codec_put_varint(out, number);
    if (node_set_has(membership_reachable(election->membership), next) &&
        next != election->env->self) {
        env_send(election->env, next);
    }
    return next;
}

static void hold(struct election *election)
{
    node_id next =
        pass_on(election, ELECTION_CANDIDACY, election->env->self, contest_challenge(election));
    if (next == election->env->self) {
        contest_stand(election);
    } else if (election->contest.phase == CONTEST_STANDING && !election->is_textbook) {
        contest_wait(election, CONTEST_STANDING, LEASE_NS);
    } else {
        /* Guards let it stand even if a cut keeps its id from coming back. */
        contest_wait(election, election->is_textbook ? CONTEST_OUTRANKED : CONTEST_ASKING,
                     lap_ns(election, next));
    }
}

static void on_candidacy(struct election *election, node_id candidate, uint64_t challenge)
{
    node_id self = election->env->self;
    bool has_joined = contest_take_challenge(election, challenge);
    bool is_running = !has_joined && election->contest.phase > CONTEST_HESITATING;
    if (candidate == self) {
        if (contest_is_needed(election)) {
            contest_stand(election);
        }
    } else if (candidate > self || !contest_can_lead(election)) {
        node_id next = pass_on(election, ELECTION_CANDIDACY, candidate, challenge);
        if (contest_is_needed(election) &&
            node_set_has(membership_reachable(election->membership), candidate)) {
            contest_give_way(election, lap_ns(election, next) + CAMPAIGN_SILENCE_NS);
        }
    } else if (contest_is_needed(election)) {
        if (!is_running) {
            hold(election);
        }
    } else if (election->textbook.is_leading) {
        textbook_tell(election, candidate);
    } else if (!election->leader.is_elected) {
        /* Its own leader is higher still, and will swallow it. */
        pass_on(election, ELECTION_CANDIDACY, candidate, challenge);
    }
}

static void on_elected(struct election *election, node_id winner, uint64_t epoch)
{
    if (winner == election->env->self) {
        return;
    }
    pass_on(election, ELECTION_ELECTED, winner, epoch);
    /* With guards, only the winner's own heartbeat makes this node a follower. */
    if (election->is_textbook) {
        textbook_follow(election, winner, epoch);
    }
}

static void announce(struct election *election)
{
    pass_on(election, ELECTION_ELECTED, election->env->self, election->view.epoch);
}

static void receive(struct election *election, enum election_message type, node_id from,
                    struct reader *in)
{
    (void)from;
    node_id origin = node_id_decode(in);
    uint64_t number = codec_get_bounded(in, INT64_MAX);
    if (!codec_finished(in) || !node_set_has(&election->members, origin)) {
        return;
    }
    if (type == ELECTION_CANDIDACY) {
        on_candidacy(election, origin, number);
    } else if (type == ELECTION_ELECTED) {
        on_elected(election, origin, number);
    }
}

const struct election_algorithm ring_election = {
    .hold = hold, .announce = announce, .receive = receive};
