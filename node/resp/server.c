#include "node/resp/server.h"

#include "node/resp/session.h"

struct resp_server *resp_server_create(struct env *env, const struct cluster_config *config,
                                       struct dynamo *dynamo, struct coord *coord,
                                       struct resp_owner owner)
{
    struct resp_server *server = memory_allocate(sizeof *server);
    *server = (struct resp_server){
        .env = env,
        .config = config,
        .dynamo = dynamo,
        .coord = coord,
        .owner = owner,
        .started_ns = env_real_now_ns(env),
    };
    TAILQ_INIT(&server->sessions);
    order_set_audience(coord_order(coord), resp_channels_audience(server));
    return server;
}

void resp_server_destroy(struct resp_server *server)
{
    while (!TAILQ_EMPTY(&server->sessions)) {
        resp_session_destroy(TAILQ_FIRST(&server->sessions));
    }
    for (size_t kind = 0; kind < RESP_TOPIC_KIND_COUNT; kind++) {
        table_free(&server->topics.by_kind[kind]);
    }
    resp_step_pool_free(&server->step_pool);
    free(server);
}

uint32_t resp_server_client_count(const struct resp_server *server)
{
    return server->client_count;
}
