/* Builds one node's part of the store, and hands each message to its part. */
#include "node/dynamo/dynamo.h"

#include "node/dynamo/collection/collector.h"
#include "node/dynamo/collection/expiry.h"
#include "node/dynamo/collection/flush.h"
#include "node/dynamo/collection/generations.h"
#include "node/dynamo/rebalance/cleanup.h"
#include "node/dynamo/rebalance/move.h"
#include "node/dynamo/repair/anti_entropy.h"
#include "node/dynamo/repair/batch.h"
#include "node/dynamo/repair/exchange.h"
#include "node/dynamo/repair/hints.h"
#include "node/dynamo/replica/congestion.h"
#include "node/dynamo/request/consensus.h"
#include "node/dynamo/request/forward.h"
#include "node/dynamo/request/read.h"
#include "node/dynamo/request/scan.h"
#include "node/dynamo/request/write.h"

struct inbox {
    /* The positions of keys that the next messages are about. More would not stay cached. */
    size_t foreseen_count;
    uint64_t foreseen[256];
    uint32_t incarnations[NODE_ID_MAX + 1];
    uint64_t recovered; /* the store's latest change when it opened */
};

/* The type, its name, its handler, and whether it holds versions and so can be too old. */
#define MESSAGES(X)                                                                                \
    X(WIRE_FORWARD, "forward", write_receive_forward, true)                                        \
    X(WIRE_REPLICATE, "replicate", write_receive_replicate, true)                                  \
    X(WIRE_STAMP, "stamp", read_receive, false)                                                    \
    X(WIRE_PREPARE, "key-prepare", read_receive, false)                                            \
    X(WIRE_ACCEPT, "key-accept", write_receive_replicate, true)                                    \
    X(WIRE_COMMAND, "command", consensus_receive_command, true)                                    \
    X(WIRE_READ, "read", read_receive, false)                                                      \
    X(WIRE_RECORDS, "records", batch_receive, true)                                                \
    X(WIRE_REPAIR_COMPARE, "repair-compare", exchange_receive_compare, false)                      \
    X(WIRE_REPAIR_PULL, "repair-pull", exchange_receive_pull, false)                               \
    X(WIRE_GENERATION_WANTED, "sweep-wanted", generations_receive_wanted, false)                   \
    X(WIRE_GENERATION_ADVANCE, "sweep-advance", generations_receive_advance, false)                \
    X(WIRE_COLLECT_CHECK, "collect-check", collector_receive_check, false)                         \
    X(WIRE_COLLECT, "collect", collector_receive_collect, true)                                    \
    X(WIRE_LIST, "list", scan_receive_list, false)                                                 \
    X(WIRE_TOTAL, "total", scan_receive_total, false)                                              \
    X(WIRE_COUNT, "count", scan_receive_count, false)                                              \
    X(WIRE_FLUSH_PREPARE, "flush-prepare", flush_receive, false)                                   \
    X(WIRE_FLUSH, "flush", flush_receive, false)                                                   \
    X(WIRE_LOAD, "load", congestion_receive_notice, false)                                         \
    X(WIRE_INQUIRY, "inquiry", forward_receive_inquiry, false)                                     \
    X(WIRE_TOO_OLD, "too-old", tasks_receive, false)                                               \
    X(WIRE_WRITTEN, "written", tasks_receive, false)                                               \
    X(WIRE_STORED, "stored", tasks_receive, false)                                                 \
    X(WIRE_VALUE, "value", tasks_receive, false)                                                   \
    X(WIRE_ANSWER, "answer", tasks_receive, false)                                                 \
    X(WIRE_UNKNOWN, "unknown", tasks_receive, false)                                               \
    X(WIRE_UNDER_WAY, "under-way", tasks_receive, false)                                           \
    X(WIRE_WITHHELD, "withheld", tasks_receive, false)

void dynamo_foresee(struct dynamo *dynamo, struct slice message)
{
    struct inbox *inbox = dynamo->inbox;
    if (message.data[0] >= WIRE_TOO_OLD && message.data[0] < WIRE_TYPE_END) {
        tasks_prefetch(dynamo, wire_peek_number(message));
    } else if (message.data[0] >= WIRE_FORWARD && message.data[0] <= WIRE_READ &&
               inbox->foreseen_count < COUNT_OF(inbox->foreseen)) {
        inbox->foreseen[inbox->foreseen_count++] = wire_peek_position(message);
    }
}

static void prefetch_foreseen(struct dynamo *dynamo)
{
    struct inbox *inbox = dynamo->inbox;
    if (inbox->foreseen_count > 1) {
        ring_prefetch(dynamo->ring, inbox->foreseen, inbox->foreseen_count);
        store_prefetch(dynamo->store, inbox->foreseen, inbox->foreseen_count);
    }
    inbox->foreseen_count = 0;
}

/* Every type has the same header, which is taken in first. */
static void receive(void *context, struct message *raw)
{
    static const struct {
        void (*receive)(struct dynamo *dynamo, struct dynamo_message *message);
        bool holds_versions;
    } handlers[] = {
#define HANDLER(type, name, receive, holds_versions)                                               \
    [(type)-MESSAGE_DYNAMO] = {receive, holds_versions},
        MESSAGES(HANDLER)};
    struct dynamo *dynamo = context;
    struct dynamo_message message;
    prefetch_foreseen(dynamo);
    if (!wire_open(dynamo, raw, &message)) {
        return;
    }
    flush_observe(dynamo, message.flush_stamp, message.lead_us);
    if (handlers[raw->type - MESSAGE_DYNAMO].holds_versions &&
        wire_is_too_old(dynamo, message.generation)) {
        env_reach(dynamo->env, RARE_MESSAGE_TOO_OLD);
        /* The header tells a sender that has just started which generation it is. */
        wire_begin(dynamo, WIRE_TOO_OLD, message.number);
        wire_send(dynamo, message.from);
    } else {
        handlers[raw->type - MESSAGE_DYNAMO].receive(dynamo, &message);
    }
}

#define ROUTE(type, name, ...) {type, name, receive, WIRE_HEADER_FIELDS, wire_describe},
const struct route dynamo_routes[] = {MESSAGES(ROUTE){0}};

static void on_peer_changed(void *context, node_id peer)
{
    struct dynamo *dynamo = context;
    uint32_t known = dynamo->inbox->incarnations[peer];
    dynamo->inbox->incarnations[peer] = membership_incarnation(dynamo->membership, peer);
    bool is_new = dynamo->inbox->incarnations[peer] != known;
    bool restarted = is_new && known != 0;
    /* When all start together, an exchange's first question may have come before its peer did. */
    bool started_late = is_new && node_set_has(&anti_entropy_queue(dynamo)->running, peer);
    tasks_peer_changed(dynamo, peer, restarted || started_late);
    anti_entropy_peer_changed(dynamo, peer, restarted);
    peer_queue_wake(hints_queue(dynamo));
    peer_queue_wake(move_queue(dynamo));
    peer_queue_wake(cleanup_queue(dynamo));
}

static void on_saving(struct dynamo *dynamo, const struct copy *copy, const struct record *record)
{
    expiry_notice(dynamo, record);
    collector_notice(dynamo, copy, record);
    anti_entropy_notice(dynamo, copy, record);
}

struct dynamo *dynamo_create(struct env *env, struct membership *membership,
                             const struct dynamo_options *options, struct error *error)
{
    struct dynamo *dynamo = memory_allocate(sizeof *dynamo);
    *dynamo = (struct dynamo){
        .env = env,
        .membership = membership,
        .reachable = membership_reachable(membership),
        .plan = options->plan,
        .ring = plan_holding_ring(options->plan),
        .read_ring = plan_read_ring(options->plan),
        .options = *options,
        .clock.wall = options->clock,
        .slabs.is_coarse = true,
        .sequence = (uint64_t)env->incarnation << RECORD_COUNTER_BITS,
        .joined_generation = NOT_JOINED,
    };
    struct store_options store_options = {.sync = options->sync,
                                          .is_disposable = options->is_disposable,
                                          .slack_bytes = options->slack_bytes,
                                          .progressed = acks_release,
                                          .dropping_note = notes_keep_flush,
                                          .context = dynamo};
    dynamo->store = store_open(env, &store_options, error);
    if (dynamo->store == NULL || (notes_exist(dynamo) && !notes_load(dynamo, error))) {
        if (dynamo->store != NULL) {
            store_close(dynamo->store);
        }
        free(dynamo);
        return NULL;
    }
    dynamo->inbox = memory_zeroed(1, sizeof *dynamo->inbox);
    tasks_create(dynamo);
    acks_create(dynamo);
    congestion_create(dynamo);
    attempts_create(dynamo);
    forwards_create(dynamo);
    writes_create(dynamo);
    consensus_create(dynamo);
    replica_create(dynamo, (struct replica_observer){hints_keep, on_saving});
    anti_entropy_create(dynamo);
    hints_create(dynamo);
    generations_create(dynamo);
    collector_create(dynamo);
    expiry_create(dynamo);
    flush_create(dynamo);
    cleanup_create(dynamo);
    move_create(dynamo);
    REQUIRE(notes_exist(dynamo));
    dynamo->inbox->recovered = store_latest(dynamo->store);
    router_add(&env->router, dynamo_routes, dynamo);
    membership_observe(membership, (struct membership_observer){dynamo, on_peer_changed});
    return dynamo;
}

void dynamo_destroy(struct dynamo *dynamo)
{
    tasks_destroy(dynamo);
    move_destroy(dynamo);
    cleanup_destroy(dynamo);
    flush_destroy(dynamo);
    expiry_destroy(dynamo);
    collector_destroy(dynamo);
    generations_destroy(dynamo);
    hints_destroy(dynamo);
    anti_entropy_destroy(dynamo);
    replica_destroy(dynamo);
    consensus_destroy(dynamo);
    writes_destroy(dynamo);
    forwards_destroy(dynamo);
    attempts_destroy(dynamo);
    congestion_destroy(dynamo);
    acks_destroy(dynamo);
    store_close(dynamo->store);
    slabs_free(&dynamo->slabs);
    free(dynamo->inbox);
    free(dynamo);
}

void dynamo_adopt(struct dynamo *dynamo)
{
    dynamo->ring = plan_holding_ring(dynamo->plan);
    dynamo->read_ring = plan_read_ring(dynamo->plan);
    generations_adopt(dynamo);
    move_adopt(dynamo);
    collector_abandon(dynamo);
}

void dynamo_watch(struct dynamo *dynamo, node_id peer)
{
    node_set_remove(&dynamo->slow, peer);
    expiry_watch(dynamo);
}

void dynamo_verify(const struct dynamo *dynamo)
{
    const struct notes *notes = &dynamo->notes;
    REQUIRE(dynamo->clock.highest >= MAX(notes->flush_stamp, notes->collected_stamp));
    REQUIRE(dynamo->clock.lead_us <= HYBRID_LEAD_MAX_US);
    REQUIRE(dynamo->read_ring == plan_read_ring(dynamo->plan));
    REQUIRE(notes->holding_serial == plan_holding_serial(dynamo->plan));
    store_verify(dynamo->store);
    tasks_verify(dynamo);
    acks_verify(dynamo);
    writes_verify(dynamo);
    consensus_verify(dynamo);
    generations_verify(dynamo);
    collector_verify(dynamo);
    expiry_verify(dynamo);
}

static struct dynamo_backlog find_backlog(const struct dynamo *dynamo)
{
    struct dynamo_backlog backlog = {.since_ns = writes_oldest_ns(dynamo)};
    if (backlog.since_ns != NEVER) {
        backlog.owed_to = dynamo->plan->members;
    }
    const struct peer_queue *queues[] = {hints_queue(dynamo), anti_entropy_queue(dynamo),
                                         cleanup_queue(dynamo)};
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        struct node_set owed = node_set_union(&queues[i]->waiting, &queues[i]->running);
        owed = node_set_intersection(&owed, &dynamo->plan->members);
        NODE_SET_FOREACH (peer, &owed) {
            int64_t since_ns = peer_queue_owed_since_ns(queues[i], peer);
            if (since_ns != NEVER) {
                node_set_add(&backlog.owed_to, peer);
                backlog.since_ns = MIN(backlog.since_ns, since_ns);
            }
        }
    }
    backlog.low_quorum = writes_low_quorum(dynamo, backlog.since_ns);
    backlog.since_ns = env_to_real_ns(dynamo->env, MIN(backlog.since_ns, env_now_ns(dynamo->env)));
    return backlog;
}

struct dynamo_status dynamo_status(const struct dynamo *dynamo)
{
    struct store_summary keys = dynamo_summarize(dynamo, STORE_KEYS);
    int64_t handoff_ns = MIN(peer_queue_oldest_ns(hints_queue(dynamo)), cleanup_oldest_ns(dynamo));
    int64_t repair_ns = peer_queue_oldest_ns(anti_entropy_queue(dynamo));
    int64_t write_ns = MIN(writes_oldest_ns(dynamo), store_failed_ns(dynamo->store));
    write_ns = MIN(write_ns, forwards_oldest_write_ns(dynamo));
    return (struct dynamo_status){
        .keys = keys.marked[RECORD_MARK_LIVE] - cleanup_live_count(dynamo),
        .tombstones = keys.entries - keys.marked[RECORD_MARK_LIVE],
        .hints = dynamo_summarize(dynamo, STORE_HINTS).entries,
        .is_in_sync = dynamo->notes.is_in_sync,
        .log_bytes = store_log_bytes(dynamo->store),
        .disk_failure = store_failure(dynamo->store),
        .busy = store_durable(dynamo->store) < dynamo->inbox->recovered ||
                flush_is_removing(dynamo) || expiry_has_gone_back(dynamo),
        .oldest_write_ns = MIN(write_ns, MIN(handoff_ns, repair_ns)),
        .move = move_status(dynamo),
        .backlog = find_backlog(dynamo),
        .counters = dynamo->counters,
    };
}
