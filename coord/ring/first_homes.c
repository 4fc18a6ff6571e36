/*
 * A flow problem, solved by push and relabel. An arc's first home can pass that role to any other
 * home of the arc, and every surplus is passed along a shortest chain to a node that is short.
 */
#include "coord/ring/first_homes.h"

#include "base/array.h"
#include "coord/ring/quota.h"

enum {
    UNREACHED = UINT16_MAX + 1
};

struct flow {
    struct arc_table *table;
    size_t id_count;
    struct quota *quotas; /* by id */
    uint32_t *distances;  /* by id: how many passes lead from the node to one that is short */
};

static void set_quotas(const struct flow *flow, const struct ring_options *options)
{
    const struct arc_table *table = flow->table;
    for (size_t arc = 0; arc < table->count; arc++) {
        const node_id *homes = arc_table_homes(table, arc);
        flow->quotas[homes[0]].held++;
        for (unsigned i = 0; i < table->replicas; i++) {
            flow->quotas[homes[i]].least = 1;
            flow->quotas[homes[i]].most++;
        }
    }
    for (unsigned id = 1; id < flow->id_count; id++) {
        flow->quotas[id].weight = ring_options_weight(options, id);
    }
    quota_apportion(flow->quotas, flow->id_count, table->count);
}

/* The place in `homes` of the first that is nearest to a node that is short. */
static unsigned nearest_home(const struct flow *flow, const node_id *homes)
{
    unsigned nearest = 0;
    for (unsigned i = 1; i < flow->table->replicas; i++) {
        nearest = flow->distances[homes[i]] < flow->distances[homes[nearest]] ? i : nearest;
    }
    return nearest;
}

static void measure_distances(const struct flow *flow)
{
    for (size_t id = 0; id < flow->id_count; id++) {
        flow->distances[id] = flow->quotas[id].held < flow->quotas[id].due ? 0 : UNREACHED;
    }
    for (bool shortened = true; shortened;) {
        shortened = false;
        for (size_t arc = 0; arc < flow->table->count; arc++) {
            const node_id *homes = arc_table_homes(flow->table, arc);
            uint32_t distance = flow->distances[homes[nearest_home(flow, homes)]] + 1;
            if (distance < flow->distances[homes[0]]) {
                flow->distances[homes[0]] = distance;
                shortened = true;
            }
        }
    }
}

/* No pass makes a node short, so distances only grow, and the rounds come to an end. */
static bool pass_surplus(const struct flow *flow)
{
    bool passed = false;
    for (size_t arc = 0; arc < flow->table->count; arc++) {
        node_id *homes = arc_table_homes(flow->table, arc);
        node_id giver = homes[0];
        if (flow->quotas[giver].held <= flow->quotas[giver].due) {
            continue;
        }
        unsigned place = nearest_home(flow, homes);
        node_id taker = homes[place];
        bool filled =
            flow->distances[taker] == 0 && flow->quotas[taker].held >= flow->quotas[taker].due;
        if (taker != giver && !filled) {
            homes[0] = taker;
            homes[place] = giver;
            flow->quotas[giver].held--;
            flow->quotas[taker].held++;
            passed = true;
        }
    }
    return passed;
}

void first_homes_balance(struct arc_table *table, const struct ring_options *options)
{
    struct flow flow = {.table = table, .id_count = (size_t)options->node_count + 1};
    flow.quotas = memory_zeroed(flow.id_count, sizeof *flow.quotas);
    flow.distances = memory_zeroed(flow.id_count, sizeof *flow.distances);
    set_quotas(&flow, options);
    do {
        measure_distances(&flow);
    } while (pass_surplus(&flow));
    free(flow.quotas);
    free(flow.distances);
}
