#include "node/io/node_program.h"

#include "node/node.h"

static void *start(struct env *env, const void *options, struct env_handler *handler,
                   struct error *error)
{
    return node_create(env, options, handler, error);
}

static void report(void *instance, void *out)
{
    *(struct node_report *)out = node_report(instance);
}

const struct program node_program = {
    .start = start,
    .report = report,
    .report_bytes = sizeof(struct node_report),
};
