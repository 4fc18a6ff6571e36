/* Enters faults and waits in the history, each with the truth that it leaves. */
#include "control/command/steps.h"

#include <ctype.h>

static unsigned effects_of(const struct driver *driver, const struct command *command)
{
    switch (command->id) {
    case COMMAND_KILL:
        return FAULT_CRASHES;
    case COMMAND_RESTART:
        return FAULT_CRASHES | (command->options.values[OPTION_WIPE].given ? FAULT_WIPES : 0);
    case COMMAND_POWER_CUT:
        return FAULT_CRASHES | FAULT_CUTS_POWER;
    case COMMAND_SKEW:
        return FAULT_SKEWS;
    case COMMAND_DELAY:
    case COMMAND_TOPOLOGY:
        return driver->config->clock_sync != WALL_CLOCK_OFF ? FAULT_MISLEADS : 0;
    default:
        return 0;
    }
}

static bool is_impaired(const struct driver *driver)
{
    for (uint32_t i = 0; i < driver->faults->rule_count; i++) {
        const struct link_rule *rule = &driver->faults->rules[i];
        /* One lost message excuses nothing. */
        if (rule->delay_ns + rule->jitter_ns > 0 || (rule->chance > 0 && rule->count != 1)) {
            return true;
        }
    }
    return driver->config->slowness > 1 || !node_set_is_empty(&driver->impaired_disks) ||
           driver->view.plan.phase != PLAN_STABLE;
}

/* Nodes that are cut from the same others share one entry. */
static void list_cuts(const struct driver *driver, struct fault *fault)
{
    ARRAY(struct cut) cuts = {0};
    NODE_SET_FOREACH (from, &driver->view.plan.members) {
        struct cut cut = {0};
        NODE_SET_FOREACH (to, &driver->view.nodes[from].cut) {
            if (link_faults_block(driver->faults, from, to)) {
                node_set_add(&cut.to, to);
            }
        }
        if (node_set_is_empty(&cut.to)) {
            continue;
        }
        size_t place = 0;
        while (place < cuts.count && !node_set_equal(&cuts.items[place].to, &cut.to)) {
            place++;
        }
        if (place == cuts.count) {
            ARRAY_PUSH(&cuts, cut);
        }
        node_set_add(&cuts.items[place].from, from);
    }
    fault->cuts =
        history_keep(&driver->recorder->history, cuts.items, cuts.count * sizeof *cuts.items);
    fault->cut_count = cuts.count;
    ARRAY_FREE(&cuts);
}

void driver_record_fault(struct driver *driver, int64_t began_ns, const char *words,
                         unsigned effects, const struct node_set *nodes)
{
    struct recorder *recorder = driver->recorder;
    if (recorder == NULL) {
        return;
    }
    struct fault fault = {
        .time = {recorder_time_ns(recorder, began_ns),
                 recorder_time_ns(recorder, driver_now_ns(driver))},
        .command = history_keep_text(&recorder->history, slice_of_text(words)),
        .effects = effects,
        .nodes = *nodes,
        .members = driver->view.plan.members,
        .running = view_nodes_in(&driver->view, NODE_UP),
        .impaired = is_impaired(driver),
    };
    list_cuts(driver, &fault);
    ARRAY_PUSH(&recorder->history.faults, fault);
}

void action_record(const struct action *action)
{
    const struct command *command = &action->command;
    struct driver *driver = action->driver;
    if (command->id == COMMAND_WAIT && !command->options.values[OPTION_VIEWS].given) {
        ARRAY_PUSH(&driver->recorder->history.waits,
                   (struct period){recorder_time_ns(driver->recorder, action->began_ns),
                                   recorder_time_ns(driver->recorder, driver_now_ns(driver))});
    }
    if ((command_specs[command->id].traits & COMMAND_IS_FAULT) == 0) {
        return;
    }
    struct buffer words = {0};
    command_format(&words, command);
    /* With the ids, where the words do not show them. */
    if (command_specs[command->id].operands[0] == OPERAND_NODES &&
        (command->operand_count == 0 || !isdigit((uint8_t)command->operands[0][0]))) {
        buffer_append_text(&words, " (");
        action_name_nodes(&words, &action->nodes);
        buffer_append_text(&words, ")");
    }
    driver_record_fault(driver, action->began_ns, buffer_text(&words), effects_of(driver, command),
                        &action->nodes);
    buffer_free(&words);
}
