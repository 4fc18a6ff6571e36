/*
 * A node's links to its peers and to itself: it picks each message's lane, applies the faults, and
 * tells of deaths. A fault, or the env's slowness, holds a message back in its sender.
 */
#include "node/io/host_parts.h"

#include "node/trace/tracer.h"

enum {
    /* Of messages that are held back, and of those to itself. More are lost. */
    KEPT_BYTES_MAX = 96 << 20
};

struct held {
    TAILQ_ENTRY(held) link;
    struct host *host;
    struct timer due;
    int64_t due_ns;
    bool is_late; /* it has left its lane's order */
    struct peer to;
    enum env_lane lane;
    size_t size;
    uint8_t bytes[];
};

struct link {
    /* The highest incarnation known to be dead, whether or not the node was told. */
    uint32_t dead;
    struct held *last_held[ENV_LANE_BULK + 1]; /* that keeps the lane's order */
};

struct links {
    struct host *host;
    struct board_sent *sent;
    struct buffer to_self;
    struct buffer from_self;
    struct buffer stamped;
    struct loop_source deaths;
    uint64_t restarts_seen;

    /* This process's copy of the table. Null until there has been a fault. */
    struct link_faults *faults;
    uint64_t faults_version;
    bool has_rules; /* kept here, so that a send need not touch the table */
    /* Not the env's own, so that a fault leaves the node's choices as they were. */
    struct random fault_random;
    TAILQ_HEAD(, held) held; /* oldest first */
    size_t held_bytes;
    struct link to[]; /* indexed by id */
};

static void transmit(struct host *host, struct peer to, enum env_lane lane, struct slice message)
{
    const struct segment *segment = &host->setup->segment;
    if (to.incarnation <= host->links->to[to.id].dead) {
        return;
    }
    if (segment->ring_capacity > 0 && MAX(to.id, host->env.self) <= segment->ringed_count) {
        ring_lanes_send(host, to, lane, message);
    } else {
        socket_lanes_send(host, to, lane, message);
    }
}

static void release(void *context)
{
    struct held *held = context;
    struct links *links = held->host->links;
    struct held **last = &links->to[held->to.id].last_held[held->lane];
    *last = *last != held ? *last : NULL;
    TAILQ_REMOVE(&links->held, held, link);
    links->held_bytes -= sizeof *held + held->size;
    transmit(held->host, held->to, held->lane, slice_of(held->bytes, held->size));
    free(held);
}

/* Timers with one deadline fire in the order they were started, which keeps the lane's. */
static void transmit_after(struct host *host, struct peer to, enum env_lane lane,
                           struct slice message, int64_t delay_ns, int64_t late_ns)
{
    struct links *links = host->links;
    struct held **last = &links->to[to.id].last_held[lane];
    if (delay_ns + late_ns == 0 && *last == NULL) {
        transmit(host, to, lane, message);
        return;
    }
    if (links->held_bytes >= KEPT_BYTES_MAX) {
        return;
    }
    struct held *held = memory_allocate(sizeof *held + message.size);
    *held = (struct held){.host = host,
                          .due = timer_make(release, held),
                          .due_ns = env_real_now_ns(&host->env) + delay_ns + late_ns,
                          .is_late = late_ns > 0,
                          .to = to,
                          .lane = lane,
                          .size = message.size};
    memcpy(held->bytes, message.data, message.size);
    if (!held->is_late) {
        held->due_ns = MAX(held->due_ns, *last != NULL ? (*last)->due_ns : 0);
        *last = held;
    }
    TAILQ_INSERT_TAIL(&links->held, held, link);
    links->held_bytes += sizeof *held + held->size;
    env_start_real_timer_at(&host->env, &held->due, held->due_ns);
}

/* What is held then waits no longer than a message that is sent now. */
static void hurry_held(struct env *env, const struct links *links)
{
    int64_t soon_ns = env_real_now_ns(env) + env_link_latency_ns(env);
    struct held *held;
    TAILQ_FOREACH (held, &links->held, link) {
        struct link_bounds link = link_faults_bounds(links->faults, env->self, held->to.id);
        if (!held->is_late || !link.holds) {
            held->due_ns = MIN(held->due_ns, soon_ns + link.delay_ns + link.jitter_ns);
            env_start_real_timer_at(env, &held->due, held->due_ns);
        }
    }
}

const struct link_faults *links_faults(struct host *host)
{
    static const struct link_faults none;
    struct links *links = host->links;
    struct snapshot *posted = segment_faults(&host->setup->segment);
    if (atomic_load(&posted->version) != links->faults_version) {
        links->faults = memory_resize(links->faults, sizeof *links->faults);
        links->faults_version = snapshot_read(posted, links->faults, sizeof *links->faults);
        links->has_rules = links->faults->rule_count > 0;
        hurry_held(&host->env, links);
    }
    return links->faults != NULL ? links->faults : &none;
}

/* While tracing is on, every message between nodes ends with its stamp. */
static struct slice stamp(struct host *host, node_id to, struct slice message)
{
    struct buffer *stamped = &host->links->stamped;
    buffer_clear(stamped);
    buffer_append(stamped, message);
    codec_put_u32(stamped, tracer_send(&host->env, to, message));
    return buffer_slice(stamped);
}

/* Out of line, so that a message that nothing happens to saves no registers for it. */
__attribute__((noinline)) static void send_with_care(struct host *host, struct peer to,
                                                     enum env_lane lane, struct slice unstamped)
{
    struct env *env = &host->env;
    struct slice message = env_is_traced(env) ? stamp(host, to.id, unstamped) : unstamped;
    lane = message.size > MESSAGE_FAST_BYTES_MAX ? ENV_LANE_BULK : lane;
    struct link_verdict verdict =
        link_faults_judge(links_faults(host), &host->board->hits, &host->links->fault_random,
                          env->self, to.id, message.data[0]);
    if (watchlist_has(&host->board->watchlist, message.data[0])) {
        node_events_note_message(host, to.id, unstamped, verdict.lost);
    }
    int64_t delay_ns = verdict.delay_ns + env_link_latency_ns(env);
    if (!verdict.lost) {
        transmit_after(host, to, lane, message, delay_ns, verdict.late_ns);
    }
    if (verdict.duplicated) {
        transmit_after(host, to, lane, message, delay_ns, verdict.copy_late_ns);
    }
}

static void send_message(struct env *env, node_id to, enum env_lane lane, struct slice message)
{
    struct host *host = host_of(env);
    struct links *links = host->links;
    const struct segment *segment = &host->setup->segment;
    REQUIRE(message.size > 0 && message.size <= MESSAGE_BYTES_MAX);
    if (to == env->self || to == NODE_NONE || to > segment->node_count) {
        if (to == env->self && links->to_self.size < KEPT_BYTES_MAX) {
            codec_put_bytes(&links->to_self, message);
        }
        return;
    }
    _Atomic uint64_t *sent = &links->sent->by_type[message.data[0]];
    /* It is the only writer, so this needs no locked instruction. */
    atomic_store_explicit(sent, atomic_load_explicit(sent, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    struct peer peer = {to, atomic_load(&segment_node(segment, to)->incarnation)};
    if (atomic_load(&segment_faults(segment)->version) != links->faults_version ||
        links->has_rules || links->held_bytes > 0 || env_link_latency_ns(env) > 0 ||
        env_is_traced(env) || message.size > MESSAGE_FAST_BYTES_MAX ||
        watchlist_has(&host->board->watchlist, message.data[0])) {
        send_with_care(host, peer, lane, message);
    } else {
        transmit(host, peer, lane, message);
    }
}

void links_deliver(struct host *host, struct peer from, struct slice message)
{
    if (env_is_traced(&host->env) && from.id != host->env.self) {
        REQUIRE(message.size > sizeof(uint32_t));
        struct reader stamp = codec_reader(slice_after(message, message.size - sizeof(uint32_t)));
        message.size -= sizeof(uint32_t);
        tracer_receive(&host->env, from.id, from.incarnation, codec_get_u32(&stamp),
                       message.data[0]);
    }
    if (host->handler.message != NULL) {
        host->handler.message(host->handler.context, from.id, from.incarnation, message);
    }
}

static void note_death(void *context, struct peer dead)
{
    struct host *host = context;
    if (dead.incarnation <= host->links->to[dead.id].dead) {
        return;
    }
    host->links->to[dead.id].dead = dead.incarnation;
    ring_lanes_forget(host, dead);
    if (host->handler.peer_died != NULL &&
        !link_faults_hide_death(links_faults(host), dead.id, dead.incarnation, host->env.self)) {
        host->handler.peer_died(host->handler.context, dead.id, dead.incarnation);
    }
}

static void on_deaths(struct loop_source *source)
{
    struct host *host = CONTAINER_OF(source, struct links, deaths)->host;
    deaths_list(source->fd, host->setup->segment.node_count, note_death, host);
}

/* A restart takes the old lifeline out of the set, perhaps before this node has looked. */
static void check_restarts(struct host *host)
{
    const struct segment *segment = &host->setup->segment;
    uint64_t restarts = atomic_load(&host->board->restarts);
    if (restarts != host->links->restarts_seen) {
        host->links->restarts_seen = restarts;
        for (node_id id = 1; id <= segment->node_count; id++) {
            note_death(host, (struct peer){id, atomic_load(&segment_node(segment, id)->ended)});
        }
    }
}

void links_open(struct host *host)
{
    struct links *links = host->links = memory_zeroed(
        1, sizeof *links + (host->setup->segment.node_count + 1U) * sizeof *links->to);
    *links = (struct links){
        .host = host,
        .sent = segment_sent(&host->setup->segment, host->env.self),
        .deaths = {.fd = host->setup->deaths, .readable = on_deaths},
        .fault_random = random_stream(host->env.random.state, 0),
        .held = TAILQ_HEAD_INITIALIZER(links->held),
    };
    host->operations.send = send_message;
    ring_lanes_open(host);
    socket_lanes_open(host);
    /* Before there is a handler: processes that were replaced by now are no news to the node. */
    check_restarts(host);
    loop_start(host->loop, &links->deaths, LOOP_WATCH);
}

void links_receive(struct host *host, const struct node_set *callers)
{
    struct links *links = host->links;
    if (node_set_has(callers, DOORBELL_LAUNCHER)) {
        check_restarts(host);
    }
    /* A delay may have ended. */
    links_faults(host);
    /* What the node sends itself from here on waits for the next turn. */
    struct buffer batch = links->to_self;
    links->to_self = links->from_self;
    links->from_self = batch;
    struct peer self = {host->env.self, host->env.incarnation};
    for (struct reader in = codec_reader(buffer_slice(&batch)); in.rest.size > 0;) {
        links_deliver(host, self, codec_get_bytes(&in));
    }
    buffer_clear(&links->from_self);
    ring_lanes_answer(host, callers);
}

bool links_have_input(const struct host *host)
{
    return host->links->to_self.size > 0;
}

bool links_have_backlog(const struct host *host)
{
    return ring_lanes_have_backlog(host) || socket_lanes_have_backlog(host) ||
           host->links->held_bytes > 0;
}
