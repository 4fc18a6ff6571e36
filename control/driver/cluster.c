#include "control/driver/cluster.h"

#include "control/syntax/words.h"
#include "coord/ring/ring.h"

#define HEALTHY_ROUND_TRIP_NS (300 * MILLISECOND)
/* A little within and a little beyond the limits in coord/election/fitness.c. */
#define MILD_ROUND_TRIP_NS (375 * MILLISECOND)
#define MILD_LOSS (LINK_CERTAIN / 25)
#define FAILING_ROUND_TRIP_NS (400 * MILLISECOND)
#define FAILING_LOSS (LINK_CERTAIN / 10)
/* A message that comes twice is answered twice, which hides the loss of one answer. */
#define FAILING_LOSS_OF_COPIES (LINK_CERTAIN / 5 * 2)
/* Less than this is lost in the spread of random points. */
#define UNEVEN_LOAD_RATIO 1.05

const char *node_state_name(enum node_state state)
{
    static const char *const names[] = {
        [NODE_DOWN] = "down",
        [NODE_UP] = "up",
        [NODE_PAUSED] = "paused",
    };
    return names[state];
}

struct node_set cluster_nodes_in(const struct cluster_state *cluster, enum node_state state)
{
    struct node_set nodes = {0};
    NODE_SET_FOREACH (id, &cluster->plan.members) {
        if (cluster->nodes[id].state == state) {
            node_set_add(&nodes, id);
        }
    }
    return nodes;
}

bool cluster_is_serving(const struct cluster_state *cluster, node_id id)
{
    const struct node_status *node = &cluster->nodes[id];
    return node->state == NODE_UP && node->started && !node->silent;
}

struct node_set cluster_serving_nodes(const struct cluster_state *cluster)
{
    struct node_set nodes = {0};
    NODE_SET_FOREACH (id, &cluster->plan.members) {
        if (cluster_is_serving(cluster, id)) {
            node_set_add(&nodes, id);
        }
    }
    return nodes;
}

struct node_set cluster_leaders(const struct cluster_state *cluster)
{
    struct node_set leaders = {0};
    NODE_SET_FOREACH (id, &cluster->plan.members) {
        if (cluster_is_serving(cluster, id) && cluster->nodes[id].report.leader.id == id) {
            node_set_add(&leaders, id);
        }
    }
    return leaders;
}

const node_id *cluster_preference_list(const struct cluster_state *cluster, const char *key)
{
    return ring_preference_list(cluster_ring(cluster), ring_position(slice_of_text(key)));
}

bool cluster_find_zone(const struct cluster_state *cluster, const char *name,
                       struct node_set *nodes, struct error *error)
{
    const struct zones *zones = ring_zones(plan_target(&cluster->plan));
    if (zones == NULL) {
        return error_set(error, "there is no zone %s; this cluster was started without --zones",
                         word_quote(name).text);
    }
    if (zones_find(zones, slice_of_text(name)) == ZONE_NONE) {
        error_set(error, "there is no zone %s; this cluster has", word_quote(name).text);
        for (unsigned zone = 1; zone <= zones->count; zone++) {
            error_set(error, "%s%s %s", error->text, zone > 1 ? "," : "", zones->names[zone]);
        }
        return false;
    }
    *nodes = (struct node_set){0};
    NODE_SET_FOREACH (id, &cluster->plan.members) {
        const char *its = plan_zone_name(&cluster->plan, id);
        if (its != NULL && strcmp(its, name) == 0) {
            node_set_add(nodes, id);
        }
    }
    return true;
}

bool zones_are_uneven(const struct ring *ring, struct error *effect)
{
    struct zone_load {
        const char *name;
        double weight;
        double load;
    } light = {0}, heavy = {0};
    for (unsigned zone = 1; ring_zones(ring) != NULL && zone <= ring_zones(ring)->count; zone++) {
        struct node_set nodes = ring_zone_members(ring, zone);
        double weight = ring_weight_of(ring, &nodes);
        if (weight > 0) {
            struct zone_load its = {ring_zones(ring)->names[zone], weight,
                                    ring_share_of(ring, &nodes) / weight};
            light = light.name == NULL || weight < light.weight ? its : light;
            heavy = weight > heavy.weight ? its : heavy;
        }
    }
    if (light.weight == heavy.weight || light.load < UNEVEN_LOAD_RATIO * heavy.load) {
        return false;
    }
    return !error_set(effect,
                      "the zones are uneven: %s weighs %g and %s weighs %g, so for its weight a "
                      "node in %s holds %.2f times as much as one in %s",
                      light.name, light.weight, heavy.name, heavy.weight, light.name,
                      light.load / heavy.load, heavy.name);
}

struct node_set cluster_abstainers(const struct cluster_state *cluster)
{
    struct node_set abstainers = {0};
    NODE_SET_FOREACH (id, &cluster->plan.members) {
        if (cluster_is_serving(cluster, id) && cluster->nodes[id].report.abstains) {
            node_set_add(&abstainers, id);
        }
    }
    return abstainers;
}

enum link_grade link_grade(const struct link_faults *faults, node_id a, node_id b)
{
    if (!link_faults_connected(faults, a, b)) {
        return GRADE_CUT;
    }
    struct link_bounds out = link_faults_bounds(faults, a, b);
    struct link_bounds back = link_faults_bounds(faults, b, a);
    if (out.least_delay_ns + back.least_delay_ns >= FAILING_ROUND_TRIP_NS ||
        out.loss + back.loss >=
            (out.duplicates || back.duplicates ? FAILING_LOSS_OF_COPIES : FAILING_LOSS)) {
        return GRADE_FAILING;
    }
    int64_t longest_ns = out.most_delay_ns + back.most_delay_ns;
    if (longest_ns > MILD_ROUND_TRIP_NS || out.loss + back.loss > MILD_LOSS) {
        return GRADE_BORDERLINE;
    }
    return longest_ns > HEALTHY_ROUND_TRIP_NS || out.loss + back.loss > 0 ? GRADE_MILD
                                                                          : GRADE_HEALTHY;
}

bool link_hides_loss(const struct link_faults *faults, node_id a, node_id b)
{
    struct link_bounds out = link_faults_bounds(faults, a, b);
    struct link_bounds back = link_faults_bounds(faults, b, a);
    return (out.duplicates || back.duplicates) && out.loss + back.loss > MILD_LOSS &&
           link_grade(faults, a, b) == GRADE_BORDERLINE;
}

enum link_grade cluster_link_grade(const struct cluster_state *cluster, node_id a, node_id b)
{
    return node_set_has(&cluster->nodes[a].cut, b) ? GRADE_CUT
           : cluster->faults != NULL               ? link_grade(cluster->faults, a, b)
                                                   : GRADE_HEALTHY;
}

struct node_set cluster_linked_to(const struct cluster_state *cluster, node_id id,
                                  const struct node_set *nodes, enum link_grade worst)
{
    struct node_set linked = node_set_difference(nodes, &cluster->nodes[id].cut);
    if (cluster->faults != NULL && cluster->faults->rule_count > 0) {
        NODE_SET_FOREACH (peer, &linked) {
            if (cluster_link_grade(cluster, id, peer) > worst) {
                node_set_remove(&linked, peer);
            }
        }
    }
    return linked;
}

static bool has_majority(const struct cluster_state *cluster, node_id id, enum link_grade worst)
{
    struct electorate electorate = electorate_of(&cluster->plan);
    struct node_set abstainers = cluster_abstainers(cluster);
    struct node_set voters = cluster_nodes_in(cluster, NODE_UP);
    voters = node_set_difference(&voters, &abstainers);
    struct node_set votes = cluster_linked_to(cluster, id, &voters, worst);
    return node_set_has(&voters, id) && node_set_has(&electorate.sitting.voters, id) &&
           (cluster->is_textbook || electorate_is_majority(&electorate, &votes));
}

bool cluster_is_fit(const struct cluster_state *cluster, node_id id)
{
    return has_majority(cluster, id,
                        cluster->nodes[id].report.is_unfit ? GRADE_HEALTHY : GRADE_BORDERLINE);
}

node_id cluster_true_leader(const struct cluster_state *cluster)
{
    node_id unfit = NODE_NONE;
    for (node_id id = node_set_highest(&cluster->plan.members); id > NODE_NONE; id--) {
        if (!node_set_has(&cluster->plan.members, id) ||
            !has_majority(cluster, id, GRADE_FAILING)) {
            continue;
        }
        if (cluster_is_fit(cluster, id)) {
            return id;
        }
        unfit = (node_id)MAX(unfit, id);
    }
    return unfit;
}
