/* add, remove and resizing: each begins a change of the ring, and waits until it is over. */
#include "control/command/barrier.h"
#include "control/command/mover.h"
#include "control/command/steps.h"
#include "control/node_list.h"

#include <inttypes.h>

enum {
    PHASE_BEGIN,
    PHASE_MOVING,
};

/* The ring that is asked for. */
struct wish {
    uint32_t weights[NODE_ID_MAX];
    struct node_set added;
    struct node_set abandoned;
};

/* Above every id in use, those of the ring that is being left included. */
static bool wish_to_add(struct action *action, struct wish *wish, uint32_t weight)
{
    const struct cluster_view *view = &action->driver->view;
    struct node_set used = node_set_union(&view->plan.members, ring_members(view->plan.ring));
    used = node_set_union(&used, &wish->added);
    node_id id = node_set_highest(&used) + 1;
    if (id > view->capacity) {
        return error_set(
            &action->result.error,
            "ids end at %u here, and a new node takes the id above the highest member's%s",
            view->capacity,
            view->capacity < OPTIONS_REAL_NODES_MAX
                ? "; 'ulimit -n', the size of /dev/shm or --port leaves no room for more"
                : "");
    }
    node_set_add(&wish->added, id);
    wish->weights[id - 1] = weight;
    return true;
}

/* What is abandoned never comes back, so the rest must be enough to finish with. */
static bool can_do_without(const struct plan *plan, struct error *error)
{
    struct chamber old = electorate_of(plan).sitting;
    if (node_set_count(&old.voters) < old.needed) {
        return error_set(error, "the members that are left are too few to agree on that; restart "
                                "some of the dead nodes first");
    }
    for (size_t index = 0; index < ring_arc_count(plan->ring); index++) {
        const node_id *homes = ring_arc(plan->ring, index).homes;
        unsigned lost = 0;
        for (unsigned i = 0; i < ring_replicas(plan->ring); i++) {
            lost += node_set_has(&plan->abandoned, homes[i]);
        }
        if (lost == ring_replicas(plan->ring)) {
            return error_set(error, "some keys would lose every copy; restart node %u first",
                             homes[0]);
        }
    }
    return true;
}

static bool begin_change(struct action *action, const struct wish *wish)
{
    struct driver *driver = action->driver;
    struct error *error = &action->result.error;
    const struct ring *ring = driver->view.plan.ring;
    uint64_t points = ring_point_count_after(ring, wish->weights);
    if (points == 0) {
        return error_set(error, "that would leave no node; to end the cluster, use '%s stop'",
                         action->command.program);
    }
    if (points > RING_POINTS_MAX) {
        return error_set(error,
                         "the ring would have %" PRIu64 " virtual nodes, and the limit is %d",
                         points, RING_POINTS_MAX);
    }
    struct plan plan =
        plan_change(&driver->view.plan, ring_change(ring, wish->weights), &wish->abandoned);
    if (!can_do_without(&plan, error)) {
        plan_free(&plan);
        return false;
    }
    NODE_SET_FOREACH (id, &wish->added) {
        driver->operations->forget(driver, id);
        driver->view.nodes[id] = (struct node_view){0};
        node_set_add(&action->nodes, id);
    }
    if (!mover_set_plan(driver, plan, error)) {
        return false;
    }
    mover_resume(driver);
    bool has_started = node_set_is_empty(&wish->added) ||
                       driver->operations->start(driver, &wish->added, false, error);
    struct buffer words = {0};
    mover_name_change(&words, &driver->view.plan);
    driver_record_fault(driver, action->began_ns, buffer_text(&words),
                        node_set_is_empty(&wish->abandoned) ? 0 : FAULT_CRASHES | FAULT_WIPES,
                        &wish->abandoned);
    buffer_free(&words);
    return has_started ||
           error_set(error, "%s; the change waits until it is restarted or removed", error->text);
}

/* A later `remove` may have taken the place of an `add`. */
static void note_called_off(struct action *action)
{
    struct node_set gone = node_set_difference(&action->nodes, &action->driver->view.plan.members);
    action->nodes = node_set_difference(&action->nodes, &gone);
    if (!node_set_is_empty(&gone)) {
        buffer_append_text(&action->result.text, "another command has removed ");
        action_name_nodes(&action->result.text, &gone);
        buffer_append_text(&action->result.text, node_set_is_empty(&action->nodes) ? "" : "; ");
    }
}

static bool report_change(struct action *action, const char *verb)
{
    if (strcmp(verb, "added") == 0) {
        note_called_off(action);
    }
    struct mover_traffic traffic = mover_traffic(&action->driver->view);
    int64_t took_ns = driver_now_ns(action->driver) - action->began_ns;
    struct buffer *text = &action->result.text;
    if (!node_set_is_empty(&action->nodes)) {
        buffer_printf(text, "%s ", verb);
        action_name_nodes(text, &action->nodes);
        buffer_printf(text, " in %s: moved %" PRIu64 " copies, %.1f MB",
                      duration_format(took_ns).text, traffic.copies, (double)traffic.bytes / 1e6);
    }
    action->result.report =
        json_pack("{s:o, s:f, s:I, s:I}", verb, node_list_json(&action->nodes), "seconds",
                  (double)took_ns / SECOND, "copies", (json_int_t)traffic.copies, "bytes",
                  (json_int_t)traffic.bytes);
    return true;
}

static bool change_ring(struct action *action,
                        bool (*make_wish)(struct action *action, struct wish *wish),
                        const char *verb)
{
    const struct cluster_view *view = &action->driver->view;
    const struct option_value *timeout = &action->command.options.values[OPTION_TIMEOUT];
    if (action->phase == PHASE_BEGIN && plan_may_change(&view->plan)) {
        struct wish wish = {0};
        NODE_SET_FOREACH (id, ring_members(plan_target(&view->plan))) {
            wish.weights[id - 1] = ring_weight(plan_target(&view->plan), id);
        }
        action->phase = PHASE_MOVING;
        action->result.failed = !make_wish(action, &wish) || !begin_change(action, &wish);
    }
    if (action->result.failed) {
        return true;
    }
    struct node_set paused = view_nodes_in(view, NODE_PAUSED);
    if (action->phase == PHASE_MOVING && view->plan.phase == PLAN_STABLE &&
        (action->driver->mover == NULL || !node_set_is_empty(&paused))) {
        return report_change(action, verb);
    }
    struct error why = {"its next step"};
    if (!timeout->given || !action_is_due(action, action->began_ns + (int64_t)timeout->number)) {
        return false;
    }
    barrier_look(view, &why);
    return action_fail(action, "not done after %s; %s waits for %s",
                       duration_format((int64_t)timeout->number).text,
                       action->phase == PHASE_MOVING ? "the change goes on, and"
                                                     : "nothing was changed, as an earlier change",
                       why.text);
}

static bool wish_for_more(struct action *action, struct wish *wish)
{
    const struct option_value *options = action->command.options.values;
    uint64_t count = options[OPTION_HOW_MANY].given ? options[OPTION_HOW_MANY].number : 1;
    while (count > 0 && wish_to_add(action, wish, (uint32_t)options[OPTION_WEIGHT].number)) {
        count--;
    }
    return count == 0;
}

static bool wish_for_fewer(struct action *action, struct wish *wish)
{
    NODE_SET_FOREACH (id, &action->nodes) {
        wish->weights[id - 1] = 0;
    }
    struct node_set down = view_nodes_in(&action->driver->view, NODE_DOWN);
    wish->abandoned = node_set_intersection(&action->nodes, &down);
    return true;
}

/* The highest ids leave first. */
static bool wish_for_size(struct action *action, struct wish *wish)
{
    const struct cluster_config *config = action->driver->config;
    unsigned size = 0;
    NODE_SET_FOREACH (id, ring_members(plan_target(&action->driver->view.plan))) {
        if (size++ >= config->node_count) {
            wish->weights[id - 1] = 0;
            node_set_add(&action->nodes, id);
        }
    }
    while (size < config->node_count && wish_to_add(action, wish, config->weights[size])) {
        size++;
    }
    return size >= config->node_count;
}

bool step_add(struct action *action)
{
    return change_ring(action, wish_for_more, "added");
}

bool step_remove(struct action *action)
{
    return change_ring(action, wish_for_fewer, "removed");
}

/* Nobody can mend a fault before the cluster is ready, so it does not wait for that. */
static bool step_resize(struct action *action)
{
    const struct cluster_view *view = &action->driver->view;
    struct error why;
    if (view->plan.phase != PLAN_STABLE && barrier_look(view, &why) == BARRIER_BLOCKED) {
        return action_fail(action,
                           "not resized: the change waits for %s; start it without -n to mend that",
                           why.text);
    }
    bool shrinks =
        !node_set_has(ring_members(plan_target(&view->plan)), node_set_highest(&action->nodes));
    return change_ring(action, wish_for_size, shrinks ? "removed" : "added");
}

struct action *mover_resize(struct driver *driver, const char *program, action_done *done,
                            void *context)
{
    struct action *action = action_start(
        driver, &(struct command){.program = program, .id = COMMAND_ADD}, done, context);
    action->step = step_resize;
    return action;
}
