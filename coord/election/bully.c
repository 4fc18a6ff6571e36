/*
 * Bully. A node that misses a leader, or outranks the one it has, sends ELECTION to every higher
 * node. One that could lead answers OK and holds an election of its own. A node that gets no OK
 * stands, and once a majority has promised, its first heartbeat is the COORDINATOR message.
 */
#include "coord/election/state.h"

/* Each node first leaves a moment for those above it, so that the usual election costs N messages
 * and not N squared. */
#define HESITATION_NS (20 * MILLISECOND)
#define HESITATION_MAX_NS (200 * MILLISECOND)

/* Not the last leader: if it could lead, this node would be following it. */
static struct node_set higher_nodes(const struct election *election)
{
    struct node_set above = node_set_range(election->env->self + 1, NODE_ID_MAX);
    above = node_set_intersection(&above, &election->electorate.sitting.voters);
    node_set_remove(&above, election->view.leader);
    return node_set_intersection(&above, membership_reachable(election->membership));
}

static bool needs_election(const struct election *election)
{
    bool follows_higher = voter_is_bound(election) && election->view.leader > election->env->self;
    return !election->leader.is_elected && !follows_higher && campaign_is_possible(election);
}

static void enter(struct election *election, enum bully_phase phase, int64_t duration_ns)
{
    election->bully.phase = phase;
    env_start_timer(election->env, &election->bully.timer, duration_ns);
}

static void stand(struct election *election)
{
    /* It asks again from time to time, in case a higher node has become able to lead. */
    enter(election, BULLY_STANDING, LEASE_NS);
    if (election->campaign.epoch == 0) {
        campaign_begin(election);
    }
}

static void hold_election(struct election *election)
{
    struct node_set higher = higher_nodes(election);
    if (node_set_is_empty(&higher)) {
        stand(election);
        return;
    }
    env_begin_message(election->env, ELECTION_ELECTION);
    election_send_to_others(election, &higher);
    enter(election, BULLY_ASKING,
          membership_timeout_ns(election->membership, node_set_highest(&higher)));
}

void bully_on_election(struct election *election, node_id from, struct reader *in)
{
    (void)in;
    if (from < election->env->self && campaign_is_possible(election)) {
        env_begin_message(election->env, ELECTION_OK);
        env_send(election->env, from);
        election_review_soon(election);
    }
}

void bully_on_ok(struct election *election, node_id from, struct reader *in)
{
    (void)in;
    if (from > election->env->self &&
        (election->bully.phase == BULLY_ASKING || election->bully.phase == BULLY_STANDING)) {
        campaign_end(election);
        enter(election, BULLY_OUTRANKED, CAMPAIGN_SILENCE_NS);
    }
}

static void on_timer(void *context)
{
    struct election *election = context;
    if (!needs_election(election)) {
        bully_review(election);
    } else if (election->bully.phase == BULLY_ASKING) {
        stand(election);
    } else {
        hold_election(election);
    }
}

void bully_review(struct election *election)
{
    if (!needs_election(election)) {
        election->bully.phase = BULLY_IDLE;
        env_stop_timer(election->env, &election->bully.timer);
        campaign_end(election);
        return;
    }
    struct node_set higher = higher_nodes(election);
    int64_t rank = node_set_count(&higher);
    const struct voter *voter = &election->voter;
    int64_t rival_until_ns =
        voter->best.from > election->env->self ? voter->best.heard_ns + CAMPAIGN_SILENCE_NS : 0;
    int64_t hesitation_ns = MAX(MIN(rank * HESITATION_NS, HESITATION_MAX_NS + rank * MILLISECOND),
                                rival_until_ns - env_now_ns(election->env));
    if (election->bully.phase == BULLY_STANDING) {
        campaign_advance(election);
    } else if (hesitation_ns == 0) {
        hold_election(election);
    } else if (election->bully.phase == BULLY_IDLE) {
        enter(election, BULLY_HESITATING, hesitation_ns);
    }
}

void bully_init(struct election *election)
{
    election->bully.timer = timer_make(on_timer, election);
}
