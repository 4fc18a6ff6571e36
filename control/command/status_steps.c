/* status and wait: what the nodes report, held against the truth. */
#include "control/command/steps.h"

#define REST_MIN_NS MILLISECOND
#define REST_MAX_NS (50 * MILLISECOND)

static json_t *json_of_id(node_id id)
{
    return id != NODE_NONE ? json_integer(id) : json_null();
}

static json_t *describe_node(struct driver *driver, node_id id)
{
    const struct node_view *node = &driver->view.nodes[id];
    const struct node_report *report = &node->report;
    json_t *entry = json_pack("{s:i, s:s}", "id", id, "state", node_state_name(node->state));
    json_object_update_new(entry, driver->operations->describe(driver, id));
    json_object_update_new(
        entry,
        json_pack("{s:o, s:I, s:I, s:I, s:f, s:I, s:b, s:o?}", "leader",
                  json_of_id(view_is_serving(&driver->view, id) ? report->leader.id : NODE_NONE),
                  "keys", (json_int_t)report->store.keys, "hints", (json_int_t)report->store.hints,
                  "clients", (json_int_t)(node->state != NODE_DOWN ? report->clients : 0), "share",
                  ring_share(driver->view.ring, id), "log_bytes",
                  (json_int_t)report->store.log_bytes, "abstains", report->abstains, "failure",
                  node->failure.text[0] != '\0' ? driver_json_text(node->failure.text) : NULL));
    return entry;
}

bool step_status(struct action *action)
{
    struct driver *driver = action->driver;
    const struct cluster_view *view = &driver->view;
    if (!action_roll_call(action, ROLL_CALL_PATIENCE_NS)) {
        return false;
    }
    struct node_set leading = view_leaders(view);
    json_t *leaders = json_array();
    json_t *nodes = json_array();
    uint64_t epoch = 0;
    for (node_id id = 1; id <= view->node_count; id++) {
        if (node_set_has(&leading, id)) {
            json_array_append_new(leaders, json_integer(id));
        }
        json_array_append_new(nodes, describe_node(driver, id));
        epoch = MAX(epoch, view->nodes[id].report.leader.epoch);
    }
    struct error why;
    bool settled = view_is_settled(view, view->changed_ns, &why);
    json_t *status = json_pack(
        "{s:o, s:o, s:I, s:b, s:s?, s:i, s:i, s:i}", "leader",
        json_of_id(node_set_count(&leading) == 1 ? node_set_highest(&leading) : NODE_NONE),
        "leaders", leaders, "epoch", (json_int_t)epoch, "settled", settled, "pending",
        settled ? NULL : why.text, "replicas", (int)driver->config->replicas, "r",
        (int)driver->config->read_quorum, "w", (int)driver->config->write_quorum);
    json_object_update_new(status, driver->operations->describe(driver, NODE_NONE));
    json_object_update_new(status,
                           json_pack("{s:[], s:[], s:o}", "faults", "locks", "nodes", nodes));
    action->result.report = status;
    return true;
}

bool step_wait(struct action *action)
{
    const struct options *options = &action->command.options;
    const struct cluster_view *view = &action->driver->view;
    int64_t timeout_ns = (int64_t)options->values[OPTION_TIMEOUT].number;
    /* Even the shortest wait has time for one look. */
    int64_t patience_ns = MIN(MAX(timeout_ns, SECOND), ROLL_CALL_PATIENCE_NS);
    while (action_is_due(action, action->rest_until_ns) && action_roll_call(action, patience_ns)) {
        struct error why;
        if (options->values[OPTION_VIEWS].given ? view_is_agreed(view, &why)
                                                : view_is_settled(view, action->began_ns, &why)) {
            return true;
        }
        int64_t now_ns = driver_now_ns(action->driver);
        if (now_ns - action->began_ns >= timeout_ns) {
            return action_fail(action, "not settled after %s: %s", duration_format(timeout_ns).text,
                               why.text);
        }
        /* A roll call wakes every node, so they get at least as long again for their own work. */
        int64_t rest_ns =
            MAX(now_ns - action->roll_call.began_ns, (now_ns - action->began_ns) / 16);
        action->rest_until_ns = now_ns + MIN(MAX(rest_ns, REST_MIN_NS), REST_MAX_NS);
    }
    return false;
}
