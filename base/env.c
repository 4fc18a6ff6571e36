#include "base/env.h"

#include "base/require.h"

#include <stdio.h>

void env_init(struct env *env, const struct env_operations *operations, node_id self,
              uint32_t incarnation, uint64_t seed)
{
    REQUIRE(incarnation > 0 && incarnation >> ENV_INCARNATION_BITS == 0);
    *env = (struct env){
        .operations = operations,
        .self = self,
        .incarnation = incarnation,
        .random = random_stream(seed, (uint64_t)incarnation << NODE_ID_BITS | self),
    };
}

void env_free(struct env *env)
{
    timer_heap_free(&env->timers);
    timer_heap_free(&env->deferred);
    buffer_free(&env->outgoing);
}

void env_finish_turn(struct env *env, int64_t now_ns)
{
    while (timer_heap_fire_one(&env->timers, now_ns)) {
    }
    while (timer_heap_fire_one(&env->deferred, 0)) {
    }
}

void env_log(struct env *env, enum event_kind kind, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    env->operations->emit(env, &(struct event){.kind = kind, .text = text});
}
