/*
 * A candidate asks for promises of a new epoch. It gives its own last, so that a node that cannot
 * win does not raise its epoch above that of a healthy leader.
 */
#include "coord/election/state.h"

static struct node_set reachable_voters(const struct election *election)
{
    return node_set_difference(membership_reachable(election->membership),
                               &election->campaign.abstainers);
}

bool campaign_is_possible(const struct election *election)
{
    struct node_set voters = reachable_voters(election);
    return !election->voter.abstains && election->voter.file.failure == 0 &&
           electorate_is_majority(&election->electorate, &voters) &&
           env_now_ns(election->env) >= election->voter.awake_ns;
}

void campaign_end(struct election *election)
{
    election->campaign.epoch = 0;
    env_stop_timer(election->env, &election->campaign.retry);
}

void campaign_advance(struct election *election)
{
    struct campaign *campaign = &election->campaign;
    struct voter *voter = &election->voter;
    struct node_set votes = campaign->promised;
    node_set_add(&votes, election->env->self);
    if (campaign->epoch == 0 ||
        !node_set_has(&election->electorate.sitting.voters, election->env->self) ||
        !electorate_is_majority(&election->electorate, &votes)) {
        return;
    }
    if (voter->promised_epoch < campaign->epoch && !voter_is_bound(election)) {
        votes_promise(election, campaign->epoch, election->env->self);
    } else if (voter->promised_epoch == campaign->epoch &&
               voter->promised_to == election->env->self && voter->promise_record == 0) {
        uint64_t epoch = campaign->epoch;
        campaign_end(election);
        leader_begin(election, epoch);
    }
}

static void ask(struct election *election)
{
    struct campaign *campaign = &election->campaign;
    const struct voter *voter = &election->voter;
    bool own_is_taken =
        voter->promised_epoch > campaign->epoch ||
        (voter->promised_epoch == campaign->epoch && voter->promised_to != election->env->self);
    if (campaign->epoch == 0 || campaign->highest_epoch_seen >= campaign->epoch || own_is_taken) {
        campaign->epoch = MAX(campaign->highest_epoch_seen, voter->promised_epoch) + 1;
        campaign->promised = (struct node_set){0};
        env_log(election->env, EVENT_DECISION, "stands for epoch %llu: no higher node does",
                (unsigned long long)campaign->epoch);
    }
    struct buffer *out = env_begin_message(election->env, ELECTION_PREPARE);
    codec_put_varint(out, campaign->epoch);
    ledger_put_version(out, voter->ledger.version);
    /* Those that have promised too: they may have come to follow a lower node since. */
    election_send_to_others(election, membership_reachable(election->membership));
    env_start_timer(election->env, &campaign->retry, HEARTBEAT_INTERVAL_NS);
    campaign_advance(election);
}

/* A candidate that only believes that it reaches a majority would hold back every node below it. */
static void ask_again(void *context)
{
    struct election *election = context;
    struct node_set silent = reachable_voters(election);
    silent = node_set_difference(&silent, &election->campaign.promised);
    NODE_SET_FOREACH (id, &silent) {
        membership_doubt(election->membership, id);
    }
    ask(election);
}

void campaign_begin(struct election *election)
{
    ask(election);
}

void campaign_on_promise(struct election *election, node_id from, struct reader *in)
{
    struct campaign *campaign = &election->campaign;
    uint64_t epoch = codec_get_varint(in);
    struct ledger_version version = ledger_get_version(in);
    if (in->failed || epoch == 0 || epoch != campaign->epoch || from == election->env->self) {
        return;
    }
    if (ledger_version_compare(version, election->voter.ledger.version) > 0 &&
        (in->rest.size == 0 || !votes_change_ledger(election, version, in->rest))) {
        return;
    }
    node_set_add(&campaign->promised, from);
    node_set_remove(&campaign->abstainers, from);
    campaign_advance(election);
}

void campaign_on_refuse(struct election *election, node_id from, struct reader *in)
{
    struct campaign *campaign = &election->campaign;
    uint64_t refused_epoch = codec_get_varint(in);
    uint64_t promised_epoch = codec_get_bounded(in, INT64_MAX);
    bool abstains = codec_get_u8(in) != 0;
    if (!codec_finished(in)) {
        return;
    }
    if (abstains) {
        node_set_add(&campaign->abstainers, from);
        election_review_soon(election);
        return;
    }
    bool is_news = promised_epoch > campaign->highest_epoch_seen;
    campaign->highest_epoch_seen = MAX(campaign->highest_epoch_seen, promised_epoch);
    if (election->leader.is_elected && refused_epoch == election->view.epoch) {
        leader_step_down(election, "a voter has promised a later epoch");
    } else if (refused_epoch == campaign->epoch && campaign->epoch != 0 && is_news) {
        ask(election);
    }
}

void campaign_init(struct election *election)
{
    election->campaign.retry = timer_make(ask_again, election);
}
