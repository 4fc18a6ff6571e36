#include "node/node.h"

#include "node/resp/server.h"

struct node {
    struct env *env;
    struct plan plan;
    struct coord *coord;
    struct wall_clock *clock;
    struct median *median;
    struct timer median_ready;
    struct dynamo *dynamo;
    struct resp_server *server;
    bool retiring;
    struct timer drained;
};

static void on_message(void *context, node_id from, uint32_t incarnation, struct slice message)
{
    struct node *node = context;
    if (!membership_admit(node->coord->membership, from, incarnation)) {
        return;
    }
    router_deliver(&node->env->router, from, message);
    /* Probes come several times a second, so watching needs no timer of its own. */
    if (message_family_of(message.data[0]) == MESSAGE_MEMBERSHIP) {
        wall_clock_watch(node->clock);
        median_watch(node->median, from);
        dynamo_watch(node->dynamo, from);
    }
}

static void on_foreseen(void *context, struct slice message)
{
    struct node *node = context;
    dynamo_foresee(node->dynamo, message);
}

static void verify(void *context)
{
    struct node *node = context;
    wall_clock_verify(node->clock);
    median_verify(node->median);
    resp_server_verify(node->server);
    coord_verify(node->coord);
    dynamo_verify(node->dynamo);
}

static void on_peer_died(void *context, node_id peer, uint32_t incarnation)
{
    struct node *node = context;
    membership_peer_died(node->coord->membership, peer, incarnation);
}

static void *on_client_opened(void *context, struct env_client *client)
{
    struct node *node = context;
    return resp_server_accept(node->server, client);
}

static void on_median_ready(void *context)
{
    struct node *node = context;
    resp_server_wake(node->server);
}

static void on_retired(void *context)
{
    struct node *node = context;
    node->env->operations->exit(node->env, NULL);
}

/* Its tokens need no handing over: its exit changes the view, which makes new ones. */
static void on_drained(void *context)
{
    struct node *node = context;
    election_retire(node->coord->election);
    node->drained = timer_make(on_retired, node);
    env_start_timer(node->env, &node->drained, 1);
}

static void on_terminate(void *context)
{
    struct node *node = context;
    if (!node->retiring) {
        node->retiring = true;
        node->drained = timer_make(on_drained, node);
        resp_server_drain(node->server, &node->drained);
    }
}

static void destroy(void *context)
{
    struct node *node = context;
    env_stop_timer(node->env, &node->drained);
    dynamo_destroy(node->dynamo);
    median_destroy(node->median);
    wall_clock_destroy(node->clock);
    coord_destroy(node->coord);
    resp_server_destroy(node->server);
    plan_free(&node->plan);
    free(node);
}

static bool adopt_plan(void *context, struct slice text)
{
    struct node *node = context;
    struct plan offered;
    if (!plan_decode(&offered, node->plan.ring_cache, text)) {
        return false;
    }
    if (offered.version > node->plan.version && node_set_has(&offered.members, node->env->self)) {
        struct plan last = node->plan;
        node->plan = offered;
        offered = last;
        env_log(node->env, EVENT_DECISION, "takes up plan %llu: %s",
                (unsigned long long)node->plan.version, plan_phase_name(node->plan.phase));
        median_adopt(node->median);
        dynamo_adopt(node->dynamo);
        coord_adopt(node->coord, &node->plan);
    }
    plan_free(&offered);
    return true;
}

static bool create_parts(struct node *node, const struct node_options *options, struct error *error)
{
    const struct cluster_config *config = options->config;
    const struct plan *plan = &node->plan;
    bool is_new =
        plan->phase == PLAN_MEET && !node_set_has(ring_members(plan->ring), node->env->self);
    struct election_options coord_options = {
        .algorithm = config->election,
        .is_textbook = config->is_textbook,
        .plan = plan,
        .founding = options->founding || is_new,
        .cold_start = options->cold_start,
        .durable = !config->temporary,
        .slack_bytes = config->slack_bytes,
    };
    node->coord = coord_create(node->env, &coord_options, config->mutex, config->order, error);
    if (node->coord == NULL) {
        return false;
    }
    node->clock =
        wall_clock_create(node->env, node->coord,
                          (struct wall_clock_options){config->clock_sync, config->slew_divisor,
                                                      plan, config->is_textbook});
    node->median_ready = timer_make(on_median_ready, node);
    node->median =
        median_create(node->env, node->clock, node->coord->membership,
                      (struct median_options){plan, options->founding, options->cold_start,
                                              options->last_median_offsets_ns[node->env->self],
                                              &node->median_ready});
    struct dynamo_options dynamo_options = {
        .plan = plan,
        .clock = node->clock,
        .median = node->median,
        .identity = config->identity,
        .read_quorum = config->read_quorum,
        .write_quorum = config->write_quorum,
        .sync = config->fsync,
        .slack_bytes = config->slack_bytes,
        .is_disposable = config->temporary && !config->fsync,
        .founding = options->founding,
    };
    node->dynamo = dynamo_create(node->env, node->coord->membership, &dynamo_options, error);
    if (node->dynamo == NULL) {
        median_destroy(node->median);
        wall_clock_destroy(node->clock);
        coord_destroy(node->coord);
        return false;
    }
    node->server =
        resp_server_create(node->env, config, node->dynamo, node->coord,
                           (struct resp_owner){node, plan, adopt_plan, node->clock, node->median});
    return true;
}

struct node *node_create(struct env *env, const struct node_options *options,
                         struct env_handler *handler, struct error *error)
{
    env->slowness = options->config->slowness;
    struct node *node = memory_allocate(sizeof *node);
    *node = (struct node){.env = env, .plan = plan_copy(options->plan)};
    if (!create_parts(node, options, error)) {
        plan_free(&node->plan);
        free(node);
        return NULL;
    }
    *handler = (struct env_handler){
        .context = node,
        .message = on_message,
        .foresee = on_foreseen,
        .peer_died = on_peer_died,
        .client_opened = on_client_opened,
        .client_input = resp_session_input,
        .client_drained = resp_session_drained,
        .client_ended = resp_session_ended,
        .terminate = on_terminate,
        .destroy = destroy,
        .verify = verify,
    };
    return node;
}

struct node_report node_report(struct node *node)
{
    struct node_report report = {
        .taken_ns = env_real_now_ns(node->env),
        .reachable = *membership_reachable(node->coord->membership),
        .leader = coord_leader(node->coord),
        .vote_failure = election_disk_failure(node->coord->election),
        .oldest_test_ns = env_to_real_ns(node->env, election_oldest_test_ns(node->coord->election)),
        .abstains = election_abstains(node->coord->election),
        .is_unfit = !election_is_fit(node->coord->election),
        .has_locks = locks_are_in_use(node->coord->locks),
        .clients = resp_server_client_count(node->server),
        .plan_version = node->plan.version,
        .has_confirmed_voters = coord_has_confirmed_voters(node->coord),
        .store = dynamo_status(node->dynamo),
        .place = vivaldi_estimate(membership_vivaldi(node->coord->membership)),
        .clock = wall_clock_report(node->clock),
        .median_offset_ns = median_read_offset_ns(node->median),
        .has_clock_news = median_has_news(node->median),
        .latencies = *resp_server_latencies(node->server),
    };
    report.store.oldest_write_ns = env_to_real_ns(
        node->env, MIN(report.store.oldest_write_ns, order_oldest_ns(node->coord->order)));
    report.busy = report.store.busy || report.has_clock_news || !coord_is_steady(node->coord);
    return report;
}

const char *node_message_name(uint8_t type)
{
    if (message_family_of(type) == MESSAGE_RESP) {
        return resp_message_name(type);
    }
    if (message_family_of(type) == MESSAGE_CLOCK) {
        return wall_clock_message_name(type);
    }
    return message_family_of(type) == MESSAGE_DYNAMO ? routes_find_name(dynamo_routes, type)
                                                     : coord_message_name(type);
}
