/* Enters faults and waits in the history, each with the truth that it leaves. */
#include "control/action/step.h"

#include <ctype.h>

static unsigned effects_of(const struct driver *driver, const struct command *command)
{
    static const unsigned effects[COMMAND_COUNT] = {
        [COMMAND_KILL] = FAULT_CRASHES,
        [COMMAND_RESTART] = FAULT_CRASHES,
        [COMMAND_ERASE] = FAULT_CRASHES | FAULT_WIPES | FAULT_LOSES_VOTES,
        [COMMAND_TRUNCATE] = FAULT_CRASHES | FAULT_WIPES,
        [COMMAND_POWER_CUT] = FAULT_CRASHES | FAULT_CUTS_POWER,
        [COMMAND_SKEW] = FAULT_SKEWS,
        [COMMAND_DELAY] = FAULT_MISLEADS,
        [COMMAND_DUPLICATE] = FAULT_MISLEADS,
        [COMMAND_REORDER] = FAULT_MISLEADS,
        [COMMAND_LEAP] = FAULT_MISLEADS,
        [COMMAND_TOPOLOGY] = FAULT_MISLEADS,
    };
    /* Berkeley averages, so one clock moves the rest. */
    bool drags = command->id == COMMAND_SKEW && driver->config->clock_sync == WALL_CLOCK_BERKELEY;
    return effects[command->id] | (drags ? FAULT_MISLEADS : 0) |
           (command->options.values[OPTION_WIPE].given ? FAULT_WIPES : 0);
}

static bool is_impaired(const struct driver *driver)
{
    static const struct link_types every_type;
    for (uint32_t i = 0; i < driver->faults->rule_count; i++) {
        const struct link_rule *rule = &driver->faults->rules[i];
        bool has_types = memcmp(&rule->types, &every_type, sizeof every_type) != 0;
        /* One lost message excuses nothing. */
        if (rule->kind == LINK_DROP && rule->chance > 0 && rule->count != 1 &&
            (has_types || rule->count > 0)) {
            return true;
        }
    }
    return driver->config->slowness > 1 || !node_set_is_empty(&driver->impaired_disks) ||
           driver->cluster.plan.phase != PLAN_STABLE;
}

static bool is_delayed(const struct link_faults *faults)
{
    for (uint32_t i = 0; i < faults->rule_count; i++) {
        const struct link_rule *rule = &faults->rules[i];
        if (rule->delay_ns + rule->jitter_ns + rule->late_ns > 0) {
            return true;
        }
    }
    return false;
}

static bool is_unhealthy(const struct link_faults *faults, node_id from, node_id to)
{
    enum link_grade grade = link_grade(faults, from, to);
    return grade != GRADE_HEALTHY && grade != GRADE_CUT;
}

static bool is_severe(const struct link_faults *faults, node_id from, node_id to)
{
    enum link_grade grade = link_grade(faults, from, to);
    return grade == GRADE_BORDERLINE || grade == GRADE_FAILING;
}

/* Nodes that have such links to the same others share one cut. */
static struct links list_links(const struct driver *driver,
                               bool (*is_listed)(const struct link_faults *faults, node_id from,
                                                 node_id to))
{
    const struct node_set *members = &driver->cluster.plan.members;
    ARRAY(struct cut) cuts = {0};
    NODE_SET_FOREACH (from, members) {
        struct cut cut = {0};
        NODE_SET_FOREACH (to, members) {
            if (is_listed(driver->faults, from, to)) {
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
    struct links kept = {
        history_keep(&driver->recorder->history, cuts.items, cuts.count * sizeof *cuts.items),
        cuts.count};
    ARRAY_FREE(&cuts);
    return kept;
}

void driver_record_fault(struct driver *driver, int64_t began_ns, const char *words,
                         unsigned effects, const struct node_set *nodes)
{
    struct recorder *recorder = driver->recorder;
    if (recorder == NULL) {
        return;
    }
    struct fault fault = {
        .time = {recorder_time_ns(recorder, began_ns), driver_history_ns(driver)},
        .command = history_keep_text(&recorder->history, slice_of_text(words)),
        .effects = effects,
        .nodes = *nodes,
        .members = driver->cluster.plan.members,
        .running = cluster_nodes_in(&driver->cluster, NODE_UP),
        .delayed = is_delayed(driver->faults),
        .hides_loss = list_links(driver, link_hides_loss).count > 0,
        .impaired = is_impaired(driver),
        .cuts = list_links(driver, link_faults_block),
        .unhealthy = list_links(driver, is_unhealthy),
        .severe = list_links(driver, is_severe),
    };
    ARRAY_PUSH(&recorder->history.faults, fault);
}

void action_record(const struct action *action)
{
    const struct command *command = &action->command;
    struct driver *driver = action->driver;
    if (driver->recorder != NULL && command->id == COMMAND_WAIT &&
        !command->options.values[OPTION_VIEWS].given) {
        ARRAY_PUSH(&driver->recorder->history.waits,
                   (struct interval){recorder_time_ns(driver->recorder, action->began_ns),
                                     driver_history_ns(driver)});
    }
    if ((command_specs[command->id].traits & COMMAND_IS_FAULT) == 0) {
        return;
    }
    struct buffer words = {0};
    command_format(&words, command);
    /* With the ids, where the words do not show them. */
    if (command_specs[command->id].operands[0] == OPERAND_NODES &&
        (command->operand_count == 0 || !isdigit((uint8_t)command->operands[0][0]))) {
        buffer_printf(&words, " (%s)", node_list_name(&action->nodes).text);
    }
    driver_trace_fault(driver, action->began_ns, buffer_slice(&words));
    driver_record_fault(driver, action->began_ns, buffer_text(&words), effects_of(driver, command),
                        &action->nodes);
    buffer_free(&words);
}
