#include "control/command/view.h"

#include "control/command/barrier.h"
#include "coord/ring/hasher.h"

const char *node_state_name(enum node_state state)
{
    static const char *const names[] = {
        [NODE_DOWN] = "down",
        [NODE_UP] = "up",
        [NODE_PAUSED] = "paused",
    };
    return names[state];
}

struct node_set view_nodes_in(const struct cluster_view *view, enum node_state state)
{
    struct node_set nodes = {0};
    NODE_SET_FOREACH (id, &view->plan.members) {
        if (view->nodes[id].state == state) {
            node_set_add(&nodes, id);
        }
    }
    return nodes;
}

bool view_is_serving(const struct cluster_view *view, node_id id)
{
    const struct node_view *node = &view->nodes[id];
    return node->state == NODE_UP && node->started && !node->silent;
}

struct node_set view_leaders(const struct cluster_view *view)
{
    struct node_set leaders = {0};
    NODE_SET_FOREACH (id, &view->plan.members) {
        if (view_is_serving(view, id) && view->nodes[id].report.leader.id == id) {
            node_set_add(&leaders, id);
        }
    }
    return leaders;
}

const node_id *view_homes(const struct cluster_view *view, const char *key)
{
    struct ring_hasher *hasher = ring_hasher_create();
    uint64_t position = ring_hasher_position(hasher, slice_of_text(key));
    ring_hasher_destroy(hasher);
    return ring_homes(view_ring(view), position);
}

node_id view_true_leader(const struct cluster_view *view)
{
    struct electorate electorate = electorate_of(&view->plan);
    struct node_set voters = view_nodes_in(view, NODE_UP);
    NODE_SET_FOREACH (id, &voters) {
        if (view->nodes[id].report.abstains) {
            node_set_remove(&voters, id);
        }
    }
    node_id leader = NODE_NONE;
    NODE_SET_FOREACH (id, &voters) {
        struct node_set votes = node_set_difference(&voters, &view->nodes[id].cut);
        if (node_set_has(&electorate.sitting.voters, id) &&
            (view->is_textbook || electorate_is_majority(&electorate, &votes))) {
            leader = id;
        }
    }
    return leader;
}

static bool knows_its_reach(const struct node_view *node, node_id id,
                            const struct node_set *running, struct error *why)
{
    struct node_set truth = node_set_difference(running, &node->cut);
    struct node_set lost = node_set_difference(&node->report.reachable, &truth);
    struct node_set found = node_set_difference(&truth, &node->report.reachable);
    if (!node_set_is_empty(&lost)) {
        return error_set(why, "node %u has not noticed that node %u is out of reach", id,
                         node_set_highest(&lost));
    }
    if (!node_set_is_empty(&found)) {
        return error_set(why, "node %u has not noticed that it can reach node %u", id,
                         node_set_highest(&found));
    }
    return true;
}

struct node_set view_mistaken_about_reach(const struct cluster_view *view)
{
    struct node_set running = view_nodes_in(view, NODE_UP);
    struct node_set mistaken = {0};
    NODE_SET_FOREACH (id, &running) {
        struct error why;
        if (!knows_its_reach(&view->nodes[id], id, &running, &why)) {
            node_set_add(&mistaken, id);
        }
    }
    return mistaken;
}

static bool knows_its_leader(const struct cluster_view *view, node_id id, node_id leader,
                             struct error *why)
{
    struct coord_leader named = view->nodes[id].report.leader;
    if (leader == NODE_NONE || node_set_has(&view->nodes[id].cut, leader)) {
        return named.id == NODE_NONE ||
               error_set(why, "node %u still names node %u as leader, but should name none", id,
                         named.id);
    }
    if (named.id != leader) {
        return error_set(why, "node %u does not name node %u as leader yet", id, leader);
    }
    return view->is_textbook || named.epoch == view->nodes[leader].report.leader.epoch ||
           error_set(why, "nodes %u and %u differ on the epoch", id, leader);
}

bool view_is_agreed(const struct cluster_view *view, struct error *why)
{
    struct node_set running = view_nodes_in(view, NODE_UP);
    NODE_SET_FOREACH (id, &running) {
        if (!view_is_serving(view, id)) {
            return error_set(why, "node %u %s", id,
                             view->nodes[id].started ? "does not answer" : "is still starting");
        }
    }
    node_id leader = view_true_leader(view);
    NODE_SET_FOREACH (id, &running) {
        if (view->is_textbook) {
            struct node_set group = node_set_difference(&running, &view->nodes[id].cut);
            group = node_set_intersection(&group, ring_members(view_ring(view)));
            leader = node_set_highest(&group);
        }
        if (!knows_its_reach(&view->nodes[id], id, &running, why) ||
            !knows_its_leader(view, id, leader, why)) {
            return false;
        }
    }
    return true;
}

bool view_is_settled(const struct cluster_view *view, int64_t since_ns, struct error *why)
{
    if (!view_is_agreed(view, why)) {
        return false;
    }
    if (view->plan.phase != PLAN_STABLE && barrier_look(view, why) != BARRIER_BLOCKED) {
        return error_set(why, "the ring is changing");
    }
    struct node_set running = view_nodes_in(view, NODE_UP);
    NODE_SET_FOREACH (id, &running) {
        const struct node_report *report = &view->nodes[id].report;
        if (report->plan_version != view->plan.version) {
            return error_set(why, "node %u has not heard that the ring has changed", id);
        }
        if (report->busy) {
            return error_set(why, "node %u is busy with %s", id,
                             report->store.busy ? "a repair or a sync" : "an election");
        }
        if (report->store.oldest_write_ns <= since_ns) {
            return error_set(why, "node %u has a write that is still on its way to a home", id);
        }
    }
    return true;
}
