#include "tests/support/wiretap.h"

static bool count(struct sim_cluster *cluster, node_id from, node_id to, struct slice message)
{
    struct wiretap *tap = cluster->filter_state;
    tap->counts[message.data[0]] += from != to;
    return true;
}

static void detach(void *context)
{
    struct sim_cluster *cluster = context;
    cluster->filter = NULL;
    free(cluster->filter_state);
}

struct wiretap *wiretap_attach(struct sim_cluster *cluster)
{
    cluster->filter = count;
    cluster->filter_state = memory_zeroed(1, sizeof(struct wiretap));
    test_defer(detach, cluster);
    return cluster->filter_state;
}

void wiretap_reset(struct wiretap *tap)
{
    *tap = (struct wiretap){0};
}

uint64_t wiretap_total(const struct wiretap *tap, enum message_family family)
{
    uint64_t total = 0;
    for (unsigned type = 0; type <= UINT8_MAX; type++) {
        total += message_family_of((uint8_t)type) == family ? tap->counts[type] : 0;
    }
    return total;
}
