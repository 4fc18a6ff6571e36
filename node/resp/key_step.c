#include "node/resp/key_step.h"

void resp_step_written(void *context, const struct dynamo_result *result)
{
    struct resp_step *step = context;
    if (result->error != NULL) {
        resp_step_fail(step, result->error);
        return;
    }
    step->session->fell_short |= !result->full;
    step->counted = result->existed;
    resp_step_finish(step);
}

void resp_step_read(void *context, const struct dynamo_result *result)
{
    struct resp_step *step = context;
    if (result->error != NULL) {
        resp_step_fail(step, result->error);
        return;
    }
    size_t size = result->context.size;
    for (size_t i = 0; i < result->sibling_count; i++) {
        size += result->siblings[i].value.size;
    }
    if (resp_step_may_reply(step, size)) {
        step->session->fell_short |= !result->full;
        step->counted = result->sibling_count > 0;
        if (step->plan->describe != NULL) {
            step->plan->describe(step, result);
        }
        resp_step_finish(step);
    }
}
