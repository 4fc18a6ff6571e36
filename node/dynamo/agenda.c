#include "node/dynamo/agenda.h"

#include "node/dynamo/state.h"

/* Between two runs with one peer, so that a steady need or a steady failure does not spin. */
#define REST_NS (100 * MILLISECOND)
/* Under a new plan, a run mostly fails because its peer has yet to hear of that. */
#define FIRST_REST_NS (2 * MILLISECOND)

/* Comparing costs more as the index outgrows the caches, and then hardly grows. */
#define SPREAD_FOR_EACH_KEY_NS 300
#define SPREAD_MAX_NS (50 * MILLISECOND)

enum {
    RUNNING_MAX = 4
};

static void start_what_can(void *context)
{
    struct agenda *agenda = context;
    struct node_set ready = node_set_intersection(&agenda->waiting, agenda->dynamo->reachable);
    ready = node_set_difference(&ready, &agenda->running);
    ready = node_set_difference(&ready, &agenda->resting);
    while (!node_set_is_empty(&ready) && node_set_count(&agenda->running) < RUNNING_MAX &&
           !timer_is_running(&agenda->gap)) {
        node_id peer = node_set_next_around(&ready, agenda->last_started);
        node_set_remove(&ready, peer);
        node_set_remove(&agenda->waiting, peer);
        node_set_add(&agenda->running, peer);
        agenda->running_since_ns[peer] = agenda->waiting_since_ns[peer];
        agenda->last_started = peer;
        if (agenda->gap_ns > 0) {
            env_start_timer(agenda->dynamo->env, &agenda->gap, agenda->gap_ns);
        }
        agenda->start(agenda->dynamo, peer);
    }
}

static void end_rest(void *context)
{
    struct agenda *agenda = context;
    agenda->resting = (struct node_set){0};
    start_what_can(agenda);
}

void agenda_init(struct agenda *agenda, struct dynamo *dynamo,
                 void (*start)(struct dynamo *dynamo, node_id peer))
{
    agenda->dynamo = dynamo;
    agenda->start = start;
    agenda->rest_ns = REST_NS;
    agenda->last_started = dynamo->env->self;
    agenda->wake = timer_make(start_what_can, agenda);
    agenda->gap = timer_make(start_what_can, agenda);
    agenda->rest = timer_make(end_rest, agenda);
}

void agenda_free(struct agenda *agenda)
{
    env_cancel_deferred(agenda->dynamo->env, &agenda->wake);
    env_stop_timer(agenda->dynamo->env, &agenda->gap);
    env_stop_timer(agenda->dynamo->env, &agenda->rest);
}

void agenda_wake(struct agenda *agenda)
{
    env_defer(agenda->dynamo->env, &agenda->wake);
}

void agenda_add(struct agenda *agenda, node_id peer, int64_t since_ns)
{
    if (node_set_has(&agenda->waiting, peer)) {
        agenda->waiting_since_ns[peer] = MIN(agenda->waiting_since_ns[peer], since_ns);
        return;
    }
    node_set_add(&agenda->waiting, peer);
    agenda->waiting_since_ns[peer] = since_ns;
    agenda_wake(agenda);
}

void agenda_clear(struct agenda *agenda)
{
    agenda->waiting = agenda->resting = (struct node_set){0};
    agenda->gap_ns = 0;
    agenda->rest_ns = FIRST_REST_NS;
    env_stop_timer(agenda->dynamo->env, &agenda->rest);
}

void agenda_spread(struct agenda *agenda)
{
    uint64_t keys = store_summarize(agenda->dynamo->store, STORE_KEYS, STORE_EVERYTHING).entries;
    agenda->gap_ns = MIN((int64_t)keys * SPREAD_FOR_EACH_KEY_NS, SPREAD_MAX_NS) /
                     (node_set_count(&agenda->waiting) + 1);
}

void agenda_finish(struct agenda *agenda, node_id peer, bool succeeded)
{
    node_set_remove(&agenda->running, peer);
    if (!succeeded) {
        agenda_add(agenda, peer, agenda->running_since_ns[peer]);
    }
    if (node_set_has(&agenda->waiting, peer)) {
        node_set_add(&agenda->resting, peer);
        if (!timer_is_running(&agenda->rest)) {
            env_start_timer(agenda->dynamo->env, &agenda->rest, agenda->rest_ns);
            agenda->rest_ns = MIN(2 * agenda->rest_ns, REST_NS);
        }
    }
    agenda_wake(agenda);
}

int64_t agenda_oldest_ns(const struct agenda *agenda)
{
    int64_t oldest_ns = NEVER;
    NODE_SET_FOREACH (peer, &agenda->waiting) {
        if (dynamo_reaches(agenda->dynamo, peer)) {
            oldest_ns = MIN(oldest_ns, agenda->waiting_since_ns[peer]);
        }
    }
    NODE_SET_FOREACH (peer, &agenda->running) {
        oldest_ns = MIN(oldest_ns, agenda->running_since_ns[peer]);
    }
    return oldest_ns;
}
