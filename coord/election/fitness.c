/*
 * A node is fit if it has healthy links to a majority, and a fit node outranks every unfit one,
 * whatever their ids. Each node judges itself, and tells the others in its echoes. Nobody is fit
 * when all links are bad, and then the highest node does as well as it can.
 *
 * A link is tested with bursts of ECHO, and judged by cumulative sums (Page, "Continuous Inspection
 * Schemes", 1954). A lost echo adds a weight to a sum, and an answered one takes 1 away. A verdict
 * changes only when its sum reaches 0 or its limit, so one unlucky burst changes none, and a link
 * on the border is tested for longer.
 */
#include "coord/election/guarded.h"

/* Longer than an election takes on good links, so the usual one sends no echo. */
#define TEST_DELAY_NS (200 * MILLISECOND)
#define TEST_TIME_NS SECOND
/* An unfit node says so about once a second. */
#define UNFIT_MEMORY_NS (3 * SECOND)
/* What a candidate's lossy link must keep to. A healthy one takes 300 ms, and the host the rest. */
#define RETURN_LIMIT_NS (330 * MILLISECOND)
/* Well above the limit of health, so links of one length are not found both healthy and failing. */
#define FAILING_LIMIT_NS (395 * MILLISECOND)
#define LONG_LINK_NS (40 * MILLISECOND)
#define REST_NS (600 * MILLISECOND)
/* While echoes are out, it wakes this often. If it wakes as much too late, it has stalled. */
#define TICK_NS (40 * MILLISECOND)
/* Between echoes, on average, from the highest node. */
#define PACE_NS (40 * MICROSECOND)

enum {
    /* Bursts grow through these sizes, so that a link that is plainly bad costs little. */
    FIRST_ECHOES = 4,
    SHORT_ECHOES = 64,
    LONG_ECHOES = 256,
    ROUTINE_ECHOES = 32,
    FEW_PEERS = 16,
    SLOWEST_PLACE = 128,
    /* With these weights, the sums rise under a loss of more than 2.4% and 6.7%. */
    UNHEALTHY_WEIGHT = 40,
    UNHEALTHY_LIMIT = 512,
    FAILING_WEIGHT = 14,
    FAILING_LIMIT = 224,
};

enum verdict {
    UNTESTED,
    HEALTHY,
    UNHEALTHY,
    FAILING, /* unhealthy, and too bad to use */
};

enum watch {
    WATCH_NONE,    /* and every verdict is forgotten */
    WATCH_PASSIVE, /* verdicts are kept, but nothing is sent */
    WATCH_DOUBTED, /* by the leader: the links in doubt, and the unhealthy over and over */
    WATCH_ALL,     /* by a candidate: over and over, and any loss makes a link unhealthy */
};

struct burst {
    int64_t sent_ns; /* 0 if none is out */
    int size;
    int answered; /* soon enough for a link that is not failing */
    int prompt;   /* soon enough for a healthy one */
    uint64_t answers[LONG_ECHOES / 64];
};

struct link {
    enum verdict verdict;
    int unhealthy_sum; /* above 0 while the link is in doubt */
    int failing_sum;
    struct burst burst;
    int next_size; /* 0 if the next burst begins a test */
    int64_t rest_until_ns;
};

struct fitness {
    enum watch watch;
    struct node_set peers; /* those that it watches */
    struct link *links;    /* by id; null until it first has a verdict or a doubt */
    struct node_set healthy;
    struct node_set unhealthy;
    struct node_set failing;
    node_id last_served;
    int64_t paced_until_ns;
    int64_t stalled_ns; /* when this node last woke late */
    int64_t tick_ns;
    struct timer tick;
    int64_t test_from_ns; /* NEVER while it has no cause to test all its links */
    struct timer test_delay;

    struct node_set abstainers;
    bool leader_is_unfit;
    int64_t leader_unfit_since_ns;
    /* Those that last said so of themselves, and until when that is believed. */
    struct node_set unfit;
    int64_t unfit_until_ns[NODE_ID_MAX + 1];
};

/* Ranks. */

struct node_set fitness_reachable_voters(const struct election *election)
{
    return node_set_difference(membership_reachable(election->membership),
                               &election->fitness->abstainers);
}

bool fitness_may_stand(const struct election *election)
{
    struct node_set voters = fitness_reachable_voters(election);
    return election_is_eligible(election, election->env->self) && !election->vote->is_lost &&
           vote_file_failure(election->file) == 0 && election_is_majority(election, &voters) &&
           env_now_ns(election->env) >= election->awake_ns;
}

/* Every link counts as healthy until a test says otherwise. */
static bool may_be_fit(const struct election *election)
{
    struct node_set voters = fitness_reachable_voters(election);
    voters = node_set_difference(&voters, &election->fitness->unhealthy);
    return election_is_majority(election, &voters);
}

static bool is_proven_fit(const struct election *election)
{
    struct node_set voters = fitness_reachable_voters(election);
    voters = node_set_intersection(&voters, &election->fitness->healthy);
    node_set_add(&voters, election->env->self);
    return election_is_majority(election, &voters);
}

/* After a leader that had bad links, the next node down may well have them too. */
static bool is_fit(const struct election *election)
{
    return election->fitness->leader_is_unfit ? is_proven_fit(election) : may_be_fit(election);
}

struct rank fitness_rank(const struct election *election)
{
    return (struct rank){is_fit(election), election->env->self};
}

struct rank fitness_leader_rank(const struct election *election)
{
    return (struct rank){!election->fitness->leader_is_unfit, election->view.leader};
}

bool fitness_is_known(const struct election *election)
{
    return !is_fit(election) || is_proven_fit(election);
}

bool fitness_others_are_testing(const struct election *election)
{
    const struct fitness *fitness = election->fitness;
    int64_t tested_ns = fitness->leader_unfit_since_ns + TEST_DELAY_NS + TEST_TIME_NS;
    return fitness->leader_is_unfit && is_fit(election) && env_now_ns(election->env) < tested_ns;
}

bool fitness_is_unhealthy(const struct election *election, node_id peer)
{
    return node_set_has(&election->fitness->unhealthy, peer);
}

int64_t fitness_oldest_echo_ns(const struct election *election)
{
    const struct fitness *fitness = election->fitness;
    int64_t oldest_ns = NEVER;
    if (fitness->watch == WATCH_DOUBTED && fitness->links != NULL) {
        NODE_SET_FOREACH (peer, &fitness->peers) {
            const struct link *link = &fitness->links[peer];
            if (link->burst.size > 0 && link->verdict != FAILING) {
                oldest_ns = MIN(oldest_ns, link->burst.sent_ns);
            }
        }
    }
    return oldest_ns;
}

struct node_set fitness_usable_nodes(const struct election *election)
{
    const struct node_set *reachable = membership_reachable(election->membership);
    return is_fit(election) ? node_set_difference(reachable, &election->fitness->failing)
                            : *reachable;
}

struct node_set fitness_live_nodes(const struct election *election)
{
    struct node_set live = fitness_usable_nodes(election);
    NODE_SET_FOREACH (id, &election->fitness->unfit) {
        if (env_now_ns(election->env) < election->fitness->unfit_until_ns[id] && is_fit(election)) {
            node_set_remove(&live, id);
        }
    }
    return live;
}

/* What a node says of itself may call for an election, if it is news. */
static void note_member(struct election *election, struct node_set *set, node_id id, bool is_member)
{
    REQUIRE(id != election->env->self);
    if (is_member != node_set_has(set, id)) {
        node_set_put(set, id, is_member);
        election_review_soon(election);
    }
}

void fitness_hear(struct election *election, struct rank rank)
{
    note_member(election, &election->fitness->unfit, rank.id, !rank.is_fit);
    if (!rank.is_fit) {
        election->fitness->unfit_until_ns[rank.id] = env_now_ns(election->env) + UNFIT_MEMORY_NS;
    }
}

void fitness_hear_leader(struct election *election, struct rank leader)
{
    struct fitness *fitness = election->fitness;
    if (!leader.is_fit || fitness->leader_is_unfit) {
        election_review_soon(election);
    }
    if (!leader.is_fit && !fitness->leader_is_unfit) {
        fitness->leader_unfit_since_ns = env_now_ns(election->env);
    }
    fitness->leader_is_unfit = !leader.is_fit;
    fitness_hear(election, leader);
}

void fitness_hear_abstention(struct election *election, node_id id, bool abstains)
{
    note_member(election, &election->fitness->abstainers, id, abstains);
}

/* Tests of links. */

static struct link *link_to(struct fitness *fitness, node_id peer)
{
    if (fitness->links == NULL) {
        fitness->links = memory_zeroed(NODE_ID_MAX + 1, sizeof *fitness->links);
    }
    return &fitness->links[peer];
}

static void tick_by(struct election *election, int64_t deadline_ns)
{
    struct fitness *fitness = election->fitness;
    if (fitness->watch != WATCH_NONE && deadline_ns != NEVER &&
        (!timer_is_running(&fitness->tick) || deadline_ns < fitness->tick_ns)) {
        fitness->tick_ns = deadline_ns;
        env_start_timer_at(election->env, &fitness->tick, deadline_ns);
    }
}

static void tick_soon(struct election *election)
{
    tick_by(election, env_now_ns(election->env) + 1);
}

static void set_verdict(struct election *election, node_id peer, enum verdict verdict)
{
    struct fitness *fitness = election->fitness;
    struct link *link = link_to(fitness, peer);
    REQUIRE_IF(verdict >= UNHEALTHY, link->unhealthy_sum > 0 && peer != election->env->self);
    if (link->verdict != verdict) {
        link->verdict = verdict;
        node_set_put(&fitness->healthy, peer, verdict == HEALTHY);
        node_set_put(&fitness->unhealthy, peer, verdict >= UNHEALTHY);
        node_set_put(&fitness->failing, peer, verdict == FAILING);
        lease_check_view_soon(election);
        election_review_soon(election);
    }
}

static void doubt(struct link *link, int echoes)
{
    link->unhealthy_sum = MAX(link->unhealthy_sum, echoes);
}

/* A link that loses 3% passes one short test in seven. Among few links, that luck could make a
 * majority, and so a leader that is soon replaced. */
static int echoes_to_pass(const struct fitness *fitness)
{
    return node_set_count(&fitness->peers) <= FEW_PEERS ? LONG_ECHOES : SHORT_ECHOES;
}

/* Silence says nothing of loss, so once it is over the link has to pass only a first test. */
static void find_silent(struct election *election, node_id peer)
{
    struct link *link = link_to(election->fitness, peer);
    doubt(link, echoes_to_pass(election->fitness));
    link->failing_sum = MAX(link->failing_sum, SHORT_ECHOES);
    set_verdict(election, peer, FAILING);
}

static int add_burst(int sum, int size, int passed, int weight, int limit)
{
    return MIN(MAX(sum + (size - passed) * weight - passed, 0), limit);
}

/* Returns whether more echoes could change the verdict. */
static bool weigh(struct election *election, node_id peer, const struct burst *burst)
{
    struct link *link = link_to(election->fitness, peer);
    bool is_strict = election->fitness->watch == WATCH_ALL;
    int weight = is_strict ? UNHEALTHY_LIMIT + LONG_ECHOES : UNHEALTHY_WEIGHT;
    link->unhealthy_sum =
        add_burst(link->unhealthy_sum, burst->size, burst->prompt, weight, UNHEALTHY_LIMIT);
    link->failing_sum =
        add_burst(link->failing_sum, burst->size, burst->answered, FAILING_WEIGHT, FAILING_LIMIT);
    REQUIRE(link->failing_sum <= link->unhealthy_sum);
    if (link->failing_sum == FAILING_LIMIT) {
        set_verdict(election, peer, FAILING);
        return false;
    }
    if (link->unhealthy_sum == 0) {
        set_verdict(election, peer, HEALTHY);
        return false;
    }
    bool is_unhealthy = link->unhealthy_sum == UNHEALTHY_LIMIT;
    if (link->verdict == FAILING ? link->failing_sum == 0 : is_unhealthy) {
        set_verdict(election, peer, UNHEALTHY);
    }
    return !is_unhealthy || (!is_strict && link->failing_sum > 0);
}

/* Every echo of the burst is answered or overdue. */
static void judge(struct election *election, node_id peer, int64_t now_ns)
{
    struct fitness *fitness = election->fitness;
    struct link *link = link_to(fitness, peer);
    struct burst burst = link->burst;
    link->burst = (struct burst){0};
    /* The answers may have waited for this node, and not for the link. */
    if (burst.prompt < burst.size && fitness->stalled_ns > burst.sent_ns) {
        return;
    }
    enum verdict earlier = link->verdict;
    bool was_unhealthy = earlier >= UNHEALTHY;
    /* A moment's outage can take all of a routine burst. Like a heartbeat, it only raises doubt. */
    if (burst.size == ROUTINE_ECHOES && burst.prompt < burst.size && !was_unhealthy &&
        fitness->watch == WATCH_DOUBTED) {
        doubt(link, SHORT_ECHOES);
        return;
    }
    if (burst.answered == 0) {
        find_silent(election, peer);
    }
    bool goes_on = burst.answered > 0 && weigh(election, peer, &burst);
    link->next_size = goes_on ? MIN(burst.size * SHORT_ECHOES / FIRST_ECHOES, LONG_ECHOES) : 0;
    link->rest_until_ns = goes_on ? 0 : now_ns + REST_NS;
    if (was_unhealthy && link->verdict == HEALTHY) {
        env_log(election->env, EVENT_DECISION, "its link to node %u is healthy again", peer);
    } else if (!was_unhealthy && link->verdict >= UNHEALTHY) {
        env_log(election->env, EVENT_DECISION,
                "its link to node %u is unhealthy: %d of %d echoes were lost or late", peer,
                burst.size - burst.prompt, burst.size);
    }
    /* The fault may be at this end, and be slow to show on the other links. */
    if (link->verdict > MAX(earlier, HEALTHY)) {
        NODE_SET_FOREACH (id, &fitness->peers) {
            doubt(link_to(fitness, id), was_unhealthy ? echoes_to_pass(fitness) : SHORT_ECHOES);
        }
        tick_soon(election);
    }
}

static void send_echo(struct election *election, node_id to, enum election_message type,
                      uint8_t index, int64_t sent_ns)
{
    struct buffer *out = env_begin_message(election->env, (uint8_t)type);
    codec_put_u8(out, index);
    codec_put_varint(out, (uint64_t)sent_ns);
    codec_put_u8(out, may_be_fit(election));
    codec_put_u8(out, election->vote->is_lost);
    env_send(election->env, to);
}

static void send_burst(struct election *election, node_id peer, int64_t now_ns)
{
    struct fitness *fitness = election->fitness;
    struct link *link = link_to(fitness, peer);
    if (link->next_size == 0) {
        link->next_size = link->verdict >= UNHEALTHY ? FIRST_ECHOES : SHORT_ECHOES;
        doubt(link, fitness->watch == WATCH_ALL ? echoes_to_pass(fitness) : 0);
    }
    int size = MAX(MIN(link->next_size, link->unhealthy_sum), FIRST_ECHOES);
    link->burst = (struct burst){.sent_ns = now_ns, .size = size};
    for (int index = 0; index < size; index++) {
        send_echo(election, peer, ELECTION_ECHO, (uint8_t)index, now_ns);
    }
    /* The higher a node, the sooner its verdicts are needed. Together they send about N log N. */
    struct node_set higher =
        election_higher_nodes(election, *membership_reachable(election->membership));
    int64_t place = fitness->watch == WATCH_DOUBTED ? 1 : 1 + node_set_count(&higher);
    fitness->paced_until_ns = MAX(fitness->paced_until_ns, now_ns - TICK_NS / 2) +
                              MIN(place, SLOWEST_PLACE) * size * PACE_NS;
    fitness->last_served = peer;
}

/* Returns when the link next needs attention. */
static int64_t advance_test(struct election *election, node_id peer, int64_t now_ns)
{
    struct fitness *fitness = election->fitness;
    struct link *link = link_to(fitness, peer);
    const struct burst *burst = &link->burst;
    if (burst->size > 0) {
        if (burst->answered < burst->size && now_ns - burst->sent_ns <= FAILING_LIMIT_NS) {
            return now_ns + TICK_NS;
        }
        judge(election, peer, now_ns);
    }
    if (fitness->watch == WATCH_DOUBTED && link->unhealthy_sum == 0) {
        return NEVER;
    }
    int64_t due_ns = MAX(link->rest_until_ns, fitness->paced_until_ns);
    if (now_ns < due_ns) {
        return due_ns;
    }
    send_burst(election, peer, now_ns);
    return now_ns + TICK_NS;
}

static void on_tick(void *context)
{
    struct election *election = context;
    struct fitness *fitness = election->fitness;
    int64_t now_ns = env_now_ns(election->env);
    if (now_ns - fitness->tick_ns > TICK_NS) {
        fitness->stalled_ns = now_ns;
    }
    bool sends =
        fitness->watch == WATCH_ALL || (fitness->watch == WATCH_DOUBTED && fitness->links != NULL);
    int64_t next_ns = NEVER;
    node_id peer = fitness->last_served;
    for (unsigned left = node_set_count(&fitness->peers); left > 0; left--) {
        peer = node_set_next_around(&fitness->peers, peer);
        uint32_t incarnation = membership_incarnation(election->membership, peer);
        if (node_set_has(membership_reachable(election->membership), peer)) {
            int64_t due_ns = sends ? advance_test(election, peer, now_ns) : NEVER;
            next_ns = MIN(next_ns, due_ns);
        } else if (incarnation == 0 ||
                   !membership_is_over(election->membership, peer, incarnation)) {
            /* One answer makes it reachable again, however bad its link. A death says nothing. */
            find_silent(election, peer);
        }
    }
    tick_by(election, next_ns);
}

/* Without the lower limit, a node on the border would take over and be replaced, over and over. And
 * a leader on the border would shut out a peer that has healthy links to all the others. */
static int64_t prompt_limit_ns(const struct election *election, const struct link *link)
{
    const struct fitness *fitness = election->fitness;
    struct node_set shut_out =
        node_set_intersection(&fitness->failing, membership_reachable(election->membership));
    bool is_returning = fitness->watch == WATCH_ALL && link->unhealthy_sum > LONG_ECHOES;
    return is_returning || !node_set_is_empty(&shut_out) ? RETURN_LIMIT_NS
                                                         : LINK_ROUND_TRIP_LIMIT_NS;
}

static void count_answer(struct election *election, node_id peer, uint8_t index, int64_t sent_ns)
{
    struct link *link = link_to(election->fitness, peer);
    struct burst *burst = &link->burst;
    int64_t round_trip_ns = env_now_ns(election->env) - sent_ns;
    uint64_t bit = UINT64_C(1) << (index % 64);
    if (sent_ns != burst->sent_ns || index >= burst->size ||
        (burst->answers[index / 64] & bit) != 0 || round_trip_ns > FAILING_LIMIT_NS) {
        return;
    }
    burst->answers[index / 64] |= bit;
    burst->prompt += round_trip_ns <= prompt_limit_ns(election, link);
    if (++burst->answered == burst->size) {
        tick_soon(election);
    }
}

/* ECHO, or its answer ECHOED. */
static void on_echo(void *context, struct message *message)
{
    struct election *election = context;
    uint8_t index = codec_get_u8(&message->body);
    int64_t sent_ns = (int64_t)codec_get_bounded(&message->body, INT64_MAX);
    struct rank rank = {codec_get_u8(&message->body) != 0, message->from};
    bool abstains = codec_get_u8(&message->body) != 0;
    if (!election_has_read(election, message)) {
        return;
    }
    fitness_hear(election, rank);
    fitness_hear_abstention(election, message->from, abstains);
    if (message->type == ELECTION_ECHO) {
        send_echo(election, message->from, ELECTION_ECHOED, index, sent_ns);
    } else {
        count_answer(election, message->from, index, sent_ns);
    }
}

#define ECHO_FIELDS "index:byte _sent fit:flag abstains?:flag"

const struct route fitness_routes[] = {
    {ELECTION_ECHO, "echo", on_echo, .fields = ECHO_FIELDS},
    {ELECTION_ECHOED, "echoed", on_echo, .fields = ECHO_FIELDS},
    {0},
};

/* Whether it is fit only by this link, and a third node might be fit without it. */
static bool depends_on(const struct election *election, node_id peer)
{
    struct node_set rest = fitness_reachable_voters(election);
    rest = node_set_difference(&rest, &election->fitness->unhealthy);
    node_set_remove(&rest, peer);
    return !election_is_majority(election, &rest) && node_set_count(&rest) > 1 &&
           may_be_fit(election);
}

void fitness_note_heartbeat(struct election *election, node_id peer, bool was_answered)
{
    struct fitness *fitness = election->fitness;
    /* Heartbeats alone miss a loss of 10% for three seconds, one time in twenty-five. */
    if (was_answered && depends_on(election, peer) && link_to(fitness, peer)->burst.size == 0) {
        doubt(link_to(fitness, peer), ROUTINE_ECHOES);
        tick_soon(election);
    }
    if (was_answered != node_set_has(&fitness->unhealthy, peer)) {
        return;
    }
    /* It has fallen into doubt, or a mere silence is over. */
    struct link *link = link_to(fitness, peer);
    if (link->unhealthy_sum > LONG_ECHOES) {
        return;
    }
    doubt(link, SHORT_ECHOES);
    link->rest_until_ns = 0;
    tick_soon(election);
    if (was_answered) {
        return;
    }
    /* If its other links are long too, it must not blame this peer before it has tested them. */
    NODE_SET_FOREACH (id, &fitness->peers) {
        if (membership_round_trip_ns(election->membership, id) > LONG_LINK_NS) {
            doubt(link_to(fitness, id), SHORT_ECHOES);
        }
    }
}

void fitness_peer_changed(struct election *election, node_id peer)
{
    struct fitness *fitness = election->fitness;
    /* It may have restarted with its vote file. If not, it will say so again. */
    node_set_remove(&fitness->abstainers, peer);
    if (fitness->links != NULL) {
        fitness->links[peer].burst = (struct burst){0};
        fitness->links[peer].next_size = 0;
        fitness->links[peer].rest_until_ns = 0;
    }
    tick_soon(election);
}

void fitness_take_office(struct election *election)
{
    struct fitness *fitness = election->fitness;
    /* As a candidate it counted any loss, which would leave it no margin in office. */
    if (is_fit(election)) {
        struct node_set forgiven = node_set_difference(&fitness->unhealthy, &fitness->failing);
        NODE_SET_FOREACH (peer, &forgiven) {
            set_verdict(election, peer, UNTESTED);
            fitness->links[peer] = (struct link){.unhealthy_sum = SHORT_ECHOES};
        }
    }
    fitness->leader_is_unfit = false;
}

static enum watch choose_watch(struct election *election)
{
    struct fitness *fitness = election->fitness;
    node_id self = election->env->self;
    if (election_is_elected(election)) {
        /* If it loses office for want of answers, it needs its verdicts at once. */
        fitness->test_from_ns = 0;
        return WATCH_DOUBTED;
    }
    /* No verdict could put such a follower above its leader. */
    if (!election_is_eligible(election, self) || election->vote->is_lost ||
        (lease_holder(election) > self && !fitness->leader_is_unfit)) {
        fitness->test_from_ns = NEVER;
        /* No answer would tell it when they vote again. */
        fitness->abstainers = (struct node_set){0};
        return WATCH_NONE;
    }
    int64_t now_ns = env_now_ns(election->env);
    if (fitness->test_from_ns == NEVER) {
        fitness->test_from_ns = now_ns + TEST_DELAY_NS;
        env_start_timer_at(election->env, &fitness->test_delay, fitness->test_from_ns);
    }
    return now_ns >= fitness->test_from_ns &&
                   election_is_majority(election, membership_reachable(election->membership))
               ? WATCH_ALL
               : WATCH_PASSIVE;
}

void fitness_review(struct election *election)
{
    struct fitness *fitness = election->fitness;
    enum watch watch = choose_watch(election);
    struct node_set peers = watch != WATCH_NONE ? election->members : (struct node_set){0};
    node_set_remove(&peers, election->env->self);
    if (watch == fitness->watch && node_set_equal(&peers, &fitness->peers)) {
        return;
    }
    if (fitness->links != NULL) {
        NODE_SET_FOREACH (peer, &fitness->peers) {
            struct link *link = &fitness->links[peer];
            link->rest_until_ns = 0;
            if (!node_set_has(&peers, peer)) {
                set_verdict(election, peer, UNTESTED);
                *link = (struct link){0};
            } else if (link->verdict == HEALTHY && fitness->watch == WATCH_DOUBTED) {
                /* It may have passed its test long ago. */
                set_verdict(election, peer, UNTESTED);
            }
        }
    }
    fitness->watch = watch;
    fitness->peers = peers;
    env_stop_timer(election->env, &fitness->tick);
    tick_soon(election);
}

void fitness_start(struct election *election)
{
    struct fitness *fitness = election->fitness = memory_zeroed(1, sizeof *fitness);
    fitness->tick = timer_make(on_tick, election);
    fitness->test_from_ns = NEVER;
    fitness->test_delay = timer_make(election->mode->review, election);
    router_add(&election->env->router, fitness_routes, election);
}

void fitness_stop(struct election *election)
{
    env_stop_timer(election->env, &election->fitness->tick);
    env_stop_timer(election->env, &election->fitness->test_delay);
    free(election->fitness->links);
    free(election->fitness);
}
