#include "node/node.h"

#include "node/resp/server.h"

struct node {
    struct env *env;
    struct coord *coord;
    struct dynamo *dynamo;
    struct resp_server *server;
    bool retiring;
};

static void on_message(void *context, node_id from, uint32_t incarnation, struct slice message)
{
    struct node *node = context;
    if (!membership_admit(coord_membership(node->coord), from, incarnation)) {
        return;
    }
    if (message_family_of(message.data[0]) == MESSAGE_DYNAMO) {
        dynamo_receive(node->dynamo, from, message);
    } else {
        coord_receive(node->coord, from, message);
    }
}

static void on_peer_died(void *context, node_id peer, uint32_t incarnation)
{
    struct node *node = context;
    coord_peer_died(node->coord, peer, incarnation);
}

static void *on_client_opened(void *context, struct env_client *client)
{
    struct node *node = context;
    return resp_server_accept(node->server, client);
}

static void on_retired(void *context)
{
    struct node *node = context;
    node->env->operations->exit(node->env, NULL);
}

static void on_terminate(void *context)
{
    struct node *node = context;
    if (!node->retiring) {
        node->retiring = true;
        coord_retire(node->coord, on_retired, node);
    }
}

static void destroy(void *context)
{
    struct node *node = context;
    dynamo_destroy(node->dynamo);
    coord_destroy(node->coord);
    resp_server_destroy(node->server);
    free(node);
}

struct node *node_create(struct env *env, const struct node_options *options,
                         struct env_handler *handler, struct error *error)
{
    const struct cluster_config *config = options->config;
    struct election_options coord_options = {
        .members = *ring_members(options->ring),
        .founding = options->founding,
        .cold_start = options->cold_start,
        .durable = !config->temporary,
    };
    struct coord *coord = coord_create(env, &coord_options, error);
    if (coord == NULL) {
        return NULL;
    }
    struct dynamo_options dynamo_options = {
        .ring = options->ring,
        .identity = config->identity,
        .read_quorum = config->read_quorum,
        .write_quorum = config->write_quorum,
        .strict = config->strict_quorum,
        .sync = config->fsync,
        .founding = options->founding,
    };
    struct dynamo *dynamo = dynamo_create(env, coord_membership(coord), &dynamo_options, error);
    if (dynamo == NULL) {
        coord_destroy(coord);
        return NULL;
    }
    struct node *node = memory_allocate(sizeof *node);
    *node =
        (struct node){env, coord, dynamo, resp_server_create(env, config, dynamo, coord), false};
    *handler = (struct env_handler){
        .context = node,
        .message = on_message,
        .peer_died = on_peer_died,
        .client_opened = on_client_opened,
        .client_input = resp_session_input,
        .client_drained = resp_session_drained,
        .client_ended = resp_session_ended,
        .terminate = on_terminate,
        .destroy = destroy,
    };
    return node;
}

struct node_report node_report(struct node *node)
{
    struct node_report report = {
        .reachable = *membership_reachable(coord_membership(node->coord)),
        .leader = coord_leader(node->coord),
        .abstains = coord_abstains(node->coord),
        .has_locks = locks_are_in_use(coord_locks(node->coord)),
        .clients = resp_server_client_count(node->server),
        .store = dynamo_status(node->dynamo),
    };
    report.busy = report.store.busy || !coord_is_steady(node->coord);
    return report;
}

const char *node_message_name(uint8_t type)
{
    return message_family_of(type) == MESSAGE_DYNAMO ? dynamo_message_name(type)
                                                     : coord_message_name(type);
}
