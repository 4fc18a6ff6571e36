/* The inside of an action, for the steps that carry out commands. A step runs whenever there is
 * news or its time has come, so it must do no harm when nothing has changed. */
#pragma once

#include "control/command/action.h"

/* One round of reports from all running nodes. */
struct roll_call {
    bool under_way;
    uint64_t request;
    int64_t began_ns;
    int64_t view_changed_ns;
    struct node_set awaited;
};

struct action {
    struct driver *driver;
    struct driver_waiter waiter;
    struct command command;
    action_done *done;
    void *context;
    int64_t began_ns;
    bool resolved;
    struct node_set nodes; /* those that the command names */
    struct roll_call roll_call;
    struct action_result result;

    /* The rest is the step's own, and starts at zero. */
    unsigned phase;
    int64_t rest_until_ns;
    uint32_t *incarnations; /* by id */
    struct driver_stream *stream;
    struct redisReader *replies;
};

/* True once every running node has reported since this roll call began, or has been marked silent
 * after `patience_ns`. The next call then begins another. */
bool action_roll_call(struct action *action, int64_t patience_ns);

/* True if the time has come. If not, the step will run again by then. */
bool action_is_due(struct action *action, int64_t deadline_ns);

/* Returns true, so that a step can end with it. */
__attribute__((format(printf, 2, 3))) bool action_fail(struct action *action, const char *format,
                                                       ...);

/* A node that has not reported after this long is stuck, as under a debugger. */
#define ROLL_CALL_PATIENCE_NS (5 * SECOND)

bool step_status(struct action *action);
bool step_wait(struct action *action);

bool step_kill(struct action *action);
bool step_restart(struct action *action);
bool step_pause(struct action *action);
bool step_resume(struct action *action);

bool step_put(struct action *action);
bool step_get(struct action *action);
bool step_del(struct action *action);
bool step_where(struct action *action);
