#include "control/command/steps.h"

#include <hiredis/hiredis.h>
#include <stdio.h>

bool action_fail(struct action *action, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action->result.error.text, sizeof action->result.error.text, format, arguments);
    va_end(arguments);
    action->result.failed = true;
    return true;
}

bool action_is_due(struct action *action, int64_t deadline_ns)
{
    if (driver_now_ns(action->driver) >= deadline_ns) {
        return true;
    }
    timer_start(action->driver->timers, &action->waiter.wake, deadline_ns);
    return false;
}

bool action_roll_call(struct action *action, int64_t patience_ns)
{
    struct driver *driver = action->driver;
    struct roll_call *roll_call = &action->roll_call;
    /* Reports from before a change say nothing of the cluster as it is now. */
    if (!roll_call->under_way || roll_call->view_changed_ns != driver->view.changed_ns) {
        *roll_call = (struct roll_call){
            .under_way = true,
            .began_ns = roll_call->under_way ? roll_call->began_ns : driver_now_ns(driver),
            .view_changed_ns = driver->view.changed_ns,
            .awaited = view_nodes_in(&driver->view, NODE_UP),
            .request = driver->operations->request_reports(driver),
        };
    }
    NODE_SET_FOREACH (id, &roll_call->awaited) {
        struct node_view *node = &driver->view.nodes[id];
        if (!node->started || driver->operations->collect_report(driver, id, roll_call->request)) {
            node->silent = false;
            node_set_remove(&roll_call->awaited, id);
        }
    }
    if (!node_set_is_empty(&roll_call->awaited) &&
        !action_is_due(action, roll_call->began_ns + patience_ns)) {
        return false;
    }
    NODE_SET_FOREACH (id, &roll_call->awaited) {
        driver->view.nodes[id].silent = true;
    }
    roll_call->under_way = false;
    return true;
}

static bool advance(struct action *action)
{
    const struct command *command = &action->command;
    if (command->has_nodes && !action->resolved) {
        if (command->nodes.kind == SELECTOR_LEADER &&
            !action_roll_call(action, ROLL_CALL_PATIENCE_NS)) {
            return false;
        }
        action->resolved = selector_resolve(&command->nodes, &action->driver->view, &action->nodes,
                                            &action->result.error);
        if (!action->resolved) {
            action->result.failed = true;
            return true;
        }
    }
    return command_specs[command->id].step(action);
}

static void wake(void *context)
{
    struct action *action = context;
    if (advance(action)) {
        action->done(action->context, &action->result);
        action_cancel(action);
    }
}

struct action *action_start(struct driver *driver, const struct command *command, action_done *done,
                            void *context)
{
    struct action *action = memory_allocate(sizeof *action);
    *action = (struct action){
        .driver = driver,
        .waiter.wake = timer_make(wake, action),
        .command = *command,
        .done = done,
        .context = context,
        .began_ns = driver_now_ns(driver),
    };
    LIST_INSERT_HEAD(&driver->waiters, &action->waiter, link);
    timer_start(driver->timers, &action->waiter.wake, action->began_ns);
    return action;
}

void action_cancel(struct action *action)
{
    if (action->stream != NULL) {
        action->driver->operations->disconnect(action->stream);
        redisReaderFree(action->replies);
    }
    timer_stop(action->driver->timers, &action->waiter.wake);
    LIST_REMOVE(&action->waiter, link);
    buffer_free(&action->result.text);
    json_decref(action->result.report);
    free(action->incarnations);
    free(action);
}
