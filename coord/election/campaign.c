/*
 * Epochs, as in the first phase of Paxos (Lamport, "Paxos Made Simple", 2001).
 *
 * 1. A candidate sends PREPARE with a new epoch.
 * 2. A voter that has promised no epoch as high puts this one on disk, and answers PROMISE with its
 *    ledger. Otherwise it answers REFUSE, as it does to every leader of an earlier epoch.
 * 3. The candidate is elected once a majority has promised. It gives its own promise last, so that
 *    a node that cannot win does not raise its epoch above that of a healthy leader.
 *
 * A voter promises nothing while a lease binds it, and then only to the best candidate that it has
 * heard. If a candidate outranks the leader, the voter asks the leader to YIELD.
 */
#include "base/retry.h"
#include "coord/election/guarded.h"

/* A campaign repeats itself at each heartbeat interval, so one this long unheard is over. */
#define CAMPAIGN_SILENCE_NS (3 * HEARTBEAT_INTERVAL_NS)

struct prepare {
    struct rank from; /* zeroed if there is none */
    uint64_t epoch;
    struct ledger_version version;
    int64_t sent_ns; /* on the candidate's clock */
    int64_t heard_ns;
    bool is_unanswered; /* it waits for a lease to end */
};

struct campaign {
    /* As a candidate. */
    uint64_t epoch; /* 0 unless it stands */
    uint64_t highest_epoch_seen;
    uint64_t led_epoch; /* the latest in which a voter that refused had seen a leader */
    struct node_set promised;
    int64_t asked_ns[NODE_ID_MAX + 1]; /* when the latest prepare that each answered was sent */
    struct retry retry;

    /* As a voter. Its file has only the epoch, which after a restart is promised to nobody. */
    uint64_t promised_epoch;
    node_id promised_to;
    struct prepare best; /* from the highest candidate heard lately that has yet to win */
    int64_t latest_prepare_ns[NODE_ID_MAX + 1]; /* each candidate's, on its clock */
};

/* The voter. */

static bool has_promised(const struct election *election, uint64_t epoch, node_id candidate)
{
    return epoch == election->vote->promised_epoch && epoch == election->campaign->promised_epoch &&
           candidate == election->campaign->promised_to;
}

static void promise(struct election *election, uint64_t epoch, node_id candidate)
{
    REQUIRE(!lease_binds(election) && epoch > election->vote->promised_epoch);
    election->campaign->promised_epoch = epoch;
    election->campaign->promised_to = candidate;
    vote_file_promise(election->file, epoch);
}

void campaign_promise_saved(struct election *election)
{
    const struct prepare *best = &election->campaign->best;
    if (best->from.id != NODE_NONE && has_promised(election, best->epoch, best->from.id) &&
        vote_file_is_promise_durable(election->file)) {
        struct buffer *out = env_begin_message(election->env, ELECTION_PROMISE);
        codec_put_varint(out, best->epoch);
        codec_put_varint(out, (uint64_t)best->sent_ns);
        replication_put_ledger(election, out, best->from.id, best->version);
        env_send(election->env, best->from.id);
    }
}

static void refuse(struct election *election, node_id to, uint64_t epoch)
{
    struct buffer *out = env_begin_message(election->env, ELECTION_REFUSE);
    codec_put_varint(out, epoch);
    codec_put_varint(out, election->vote->promised_epoch);
    codec_put_varint(out, election->view.epoch);
    codec_put_u8(out, election->vote->is_lost);
    env_send(election->env, to);
}

static bool is_recent(const struct election *election, const struct prepare *prepare)
{
    return env_now_ns(election->env) - prepare->heard_ns <= CAMPAIGN_SILENCE_NS;
}

/* Rule 2. */
void campaign_answer(struct election *election)
{
    struct prepare *best = &election->campaign->best;
    if (!best->is_unanswered || lease_binds(election) || !is_recent(election, best)) {
        return;
    }
    best->is_unanswered = false;
    if (best->epoch > election->vote->promised_epoch) {
        promise(election, best->epoch, best->from.id);
    } else if (has_promised(election, best->epoch, best->from.id)) {
        campaign_promise_saved(election);
    } else {
        refuse(election, best->from.id, best->epoch);
    }
}

bool campaign_accept_leader(struct election *election, node_id leader, uint64_t epoch)
{
    struct campaign *campaign = election->campaign;
    if (epoch < election->vote->promised_epoch ||
        (epoch == election->view.epoch && leader != election->view.leader)) {
        refuse(election, leader, epoch);
        return false;
    }
    /* Not on disk yet, but a majority's promises already shut out every earlier epoch. */
    if (epoch > election->vote->promised_epoch) {
        vote_file_learn_epoch(election->file, epoch);
        campaign->promised_epoch = epoch;
        campaign->promised_to = leader;
    }
    lease_step_down(election, "another node leads a later epoch");
    return true;
}

void campaign_note_winner(struct election *election, node_id leader, uint64_t epoch)
{
    struct prepare *best = &election->campaign->best;
    if (leader == best->from.id && epoch >= best->epoch) {
        *best = (struct prepare){0};
    }
}

int64_t campaign_rival_until_ns(const struct election *election)
{
    const struct prepare *best = &election->campaign->best;
    return rank_is_above(best->from, fitness_rank(election)) ? best->heard_ns + CAMPAIGN_SILENCE_NS
                                                             : 0;
}

/* By this node, if it stands or would, or by a candidate that it has heard from lately. */
static bool is_outranked(const struct election *election, struct rank candidate)
{
    const struct prepare *best = &election->campaign->best;
    struct rank own = fitness_rank(election);
    bool would_stand = campaign_is_running(election) ||
                       (own.is_fit && !candidate.is_fit && fitness_may_stand(election));
    return (would_stand && rank_is_above(own, candidate)) ||
           (best->from.id != candidate.id && rank_is_above(best->from, candidate) &&
            is_recent(election, best));
}

/* A leader that yields then leaves the candidate time to win. */
static void yield_to(struct election *election, struct rank candidate)
{
    struct prepare *best = &election->campaign->best;
    if (lease_yield_to(election, candidate) &&
        (rank_is_above(candidate, best->from) || !is_recent(election, best))) {
        *best = (struct prepare){.from = candidate, .heard_ns = env_now_ns(election->env)};
    }
}

static void on_prepare(void *context, struct message *message)
{
    struct election *election = context;
    struct campaign *campaign = election->campaign;
    const struct view *view = &election->view;
    struct reader *in = &message->body;
    node_id from = message->from;
    struct prepare prepare = {
        .from.id = from, .heard_ns = env_now_ns(election->env), .is_unanswered = true};
    prepare.epoch = codec_get_bounded(in, INT64_MAX);
    uint64_t led_epoch = codec_get_varint(in);
    prepare.from.is_fit = codec_get_u8(in) != 0;
    bool may_depose = codec_get_u8(in) != 0;
    prepare.sent_ns = (int64_t)codec_get_bounded(in, INT64_MAX);
    prepare.version = ledger_get_version(in);
    /* A late copy would keep alive a claim that its sender has given up. */
    if (!election_has_read(election, message) ||
        prepare.sent_ns < campaign->latest_prepare_ns[from]) {
        return;
    }
    campaign->latest_prepare_ns[from] = prepare.sent_ns;
    bool has_leader = lease_is_given(election);
    /* One that does not know of this leader may be a late one from before its election. */
    if (has_leader && led_epoch < view->epoch) {
        if (from != view->leader) {
            refuse(election, from, prepare.epoch);
        }
        return;
    }
    /* A promise would come too late to count, and the candidate's claim to be fit is as stale. */
    if (has_leader && !membership_answers_within(election->membership, from, LEASE_MAX_NS)) {
        membership_doubt(election->membership, from);
        return;
    }
    fitness_hear(election, prepare.from);
    if (election->vote->is_lost) {
        refuse(election, from, prepare.epoch);
    } else if (!is_outranked(election, prepare.from)) {
        campaign->best = prepare;
    }
    if (may_depose && election_is_elected(election)) {
        yield_to(election, prepare.from);
    } else if (may_depose && has_leader && from != view->leader &&
               rank_is_above(prepare.from, fitness_leader_rank(election))) {
        struct buffer *out = env_begin_message(election->env, ELECTION_YIELD);
        codec_put_varint(out, view->epoch);
        codec_put_varint(out, from);
        codec_put_u8(out, prepare.from.is_fit);
        env_send(election->env, view->leader);
    }
    campaign_answer(election);
}

static void on_yield(void *context, struct message *message)
{
    struct election *election = context;
    uint64_t epoch = codec_get_varint(&message->body);
    struct rank candidate = {.id = node_id_decode(&message->body)};
    candidate.is_fit = codec_get_u8(&message->body) != 0;
    if (election_has_read(election, message) && election_is_elected(election) &&
        epoch == election->view.epoch && candidate.id != election->env->self) {
        yield_to(election, candidate);
    }
}

/* The candidate. */

bool campaign_is_running(const struct election *election)
{
    return election->campaign->epoch != 0;
}

void campaign_end(struct election *election)
{
    election->campaign->epoch = 0;
    retry_stop(&election->campaign->retry);
}

/* After one lease, the voter may have lost its file and recovered without the promise. */
static struct node_set recent_promises(const struct election *election)
{
    struct node_set recent = election->campaign->promised;
    int64_t now_ns = env_now_ns(election->env);
    NODE_SET_FOREACH (id, &recent) {
        if (now_ns >= election->campaign->asked_ns[id] + LEASE_MAX_NS) {
            node_set_remove(&recent, id);
        }
    }
    return recent;
}

/* Rule 3. */
void campaign_advance(struct election *election)
{
    node_id self = election->env->self;
    uint64_t epoch = election->campaign->epoch;
    struct node_set votes = recent_promises(election);
    node_set_add(&votes, self);
    if (epoch == 0 || !election_is_eligible(election, self) || lease_binds(election) ||
        !election_is_majority(election, &votes)) {
        return;
    }
    if (election->vote->promised_epoch < epoch) {
        promise(election, epoch, self);
    } else if (has_promised(election, epoch, self) &&
               vote_file_is_promise_durable(election->file)) {
        int64_t asked_ns = 0;
        NODE_SET_FOREACH (id, &votes) {
            asked_ns = MAX(asked_ns, id != self ? election->campaign->asked_ns[id] : 0);
        }
        campaign_end(election);
        lease_take_office(election, epoch,
                          asked_ns != 0 ? env_now_ns(election->env) - asked_ns : 0);
        election->algorithm->announce(election->algorithm_state, epoch);
    }
}

/* Rule 1. */
static void ask(struct election *election)
{
    struct campaign *campaign = election->campaign;
    struct env *env = election->env;
    REQUIRE(!election_is_elected(election) && !election->vote->is_lost);
    uint64_t promised_epoch = election->vote->promised_epoch;
    bool own_is_taken =
        promised_epoch >= campaign->epoch && !has_promised(election, campaign->epoch, env->self);
    if (campaign->highest_epoch_seen >= campaign->epoch || own_is_taken) {
        campaign->epoch = MAX(campaign->highest_epoch_seen, promised_epoch) + 1;
        campaign->promised = (struct node_set){0};
        env_log(env, EVENT_DECISION, "stands for epoch %llu: no higher node does",
                (unsigned long long)campaign->epoch);
    }
    struct buffer *out = env_begin_message(env, ELECTION_PREPARE);
    codec_put_varint(out, campaign->epoch);
    codec_put_varint(out, MAX(campaign->led_epoch, election->view.epoch));
    codec_put_u8(out, fitness_rank(election).is_fit);
    codec_put_u8(out, fitness_is_known(election));
    codec_put_varint(out, (uint64_t)env_now_ns(env));
    ledger_put_version(out, election->vote->ledger.version);
    /* Those that have promised too: they may have come to follow a lower node since. */
    env_send_to_others(env, membership_reachable(election->membership));
    retry_await(&campaign->retry, HEARTBEAT_INTERVAL_NS);
    campaign_advance(election);
}

/* A promise that it won now could only undo the higher candidate's election. */
static void ask_unless_outranked(struct election *election)
{
    if (env_now_ns(election->env) < campaign_rival_until_ns(election)) {
        campaign_end(election);
    } else {
        ask(election);
    }
}

/* A candidate that only believes that it reaches a majority would hold back every node below it. */
static void ask_again(void *context)
{
    struct election *election = context;
    struct node_set silent = fitness_reachable_voters(election);
    struct node_set promised = recent_promises(election);
    silent = node_set_difference(&silent, &promised);
    NODE_SET_FOREACH (id, &silent) {
        membership_doubt(election->membership, id);
    }
    ask_unless_outranked(election);
}

void campaign_begin(struct election *election)
{
    if (!campaign_is_running(election)) {
        ask_unless_outranked(election);
    }
}

static void on_promise(void *context, struct message *message)
{
    struct election *election = context;
    struct campaign *campaign = election->campaign;
    struct reader *in = &message->body;
    node_id from = message->from;
    uint64_t epoch = codec_get_varint(in);
    int64_t asked_ns = (int64_t)codec_get_bounded(in, (uint64_t)env_now_ns(election->env));
    if (in->failed || epoch == 0 || epoch != campaign->epoch ||
        !replication_take_ledger(election, message)) {
        return;
    }
    node_set_add(&campaign->promised, from);
    campaign->asked_ns[from] = MAX(campaign->asked_ns[from], asked_ns);
    fitness_hear_abstention(election, from, false);
    campaign_advance(election);
}

/* The answer to a prepare, or to a heartbeat. */
static void on_refuse(void *context, struct message *message)
{
    struct election *election = context;
    struct campaign *campaign = election->campaign;
    struct reader *in = &message->body;
    uint64_t refused_epoch = codec_get_varint(in);
    uint64_t promised_epoch = codec_get_bounded(in, INT64_MAX);
    uint64_t led_epoch = codec_get_bounded(in, INT64_MAX);
    bool abstains = codec_get_u8(in) != 0;
    if (!election_has_read(election, message)) {
        return;
    }
    REQUIRE_OF_PEERS(led_epoch <= promised_epoch);
    if (abstains) {
        fitness_hear_abstention(election, message->from, true);
        return;
    }
    bool is_news = promised_epoch > campaign->highest_epoch_seen || led_epoch > campaign->led_epoch;
    campaign->led_epoch = MAX(campaign->led_epoch, led_epoch);
    campaign->highest_epoch_seen = MAX(campaign->highest_epoch_seen, promised_epoch);
    if (election_is_elected(election)) {
        if (refused_epoch == election->view.epoch && promised_epoch > refused_epoch) {
            lease_hear_refusal(election, message->from);
        }
    } else if (campaign_is_running(election) && refused_epoch == campaign->epoch && is_news) {
        ask_unless_outranked(election);
    }
}

const struct route campaign_routes[] = {
    {ELECTION_PREPARE, "prepare", on_prepare,
     .fields = "epoch _led_epoch _fit:flag _may_depose:flag _sent ledger:pair"},
    {ELECTION_PROMISE, "promise", on_promise, .fields = "epoch _sent ledger:pair"},
    {ELECTION_REFUSE, "refuse", on_refuse, .fields = "epoch promised led abstains?:flag"},
    {ELECTION_YIELD, "yield", on_yield, .fields = "epoch candidate fit:flag"},
    {0},
};

void campaign_peer_changed(struct election *election, node_id peer)
{
    struct campaign *campaign = election->campaign;
    node_set_remove(&campaign->promised, peer);
    if (peer == campaign->best.from.id &&
        !node_set_has(membership_reachable(election->membership), peer)) {
        campaign->best = (struct prepare){0};
    }
}

void campaign_verify(const struct election *election)
{
    const struct campaign *campaign = election->campaign;
    node_id self = election->env->self;
    REQUIRE(campaign_is_running(election) == retry_is_waiting(&campaign->retry));
    REQUIRE_IF(campaign_is_running(election), !election_is_elected(election));
    REQUIRE(!node_set_has(&campaign->promised, self) && campaign->best.from.id != self);
    REQUIRE(MAX(election->view.epoch, campaign->promised_epoch) <= election->vote->promised_epoch);
    REQUIRE_IF(campaign->best.is_unanswered, !election->vote->is_lost);
}

void campaign_start(struct election *election)
{
    election->campaign = memory_zeroed(1, sizeof *election->campaign);
    retry_init(&election->campaign->retry, election->env, 0, ask_again, election);
    router_add(&election->env->router, campaign_routes, election);
}

void campaign_stop(struct election *election)
{
    campaign_end(election);
    free(election->campaign);
}
