#include "node/io/listener.h"

#define REST_NS (50 * MILLISECOND)

static void start_accepting(void *context)
{
    struct listener *listener = context;
    loop_start(listener->loop, &listener->source, LOOP_ACCEPT);
}

static void on_accept(struct loop_source *source, enum loop_job job, int result,
                      const uint8_t *data)
{
    (void)job;
    (void)data;
    struct listener *listener = CONTAINER_OF(source, struct listener, source);
    if (result >= 0) {
        listener->accepted(listener->context, result);
        return;
    }
    if (!listener->warned) {
        listener->warned = true;
        env_log(listener->env, EVENT_WARNING,
                "new connections must wait: %s; `ulimit -n` may be too low", strerror(-result));
    }
    env_start_timer(listener->env, &listener->rest, env_from_real_ns(listener->env, REST_NS));
}

void listener_open(struct listener *listener, struct env *env, struct loop *loop, int fd,
                   void (*accepted)(void *context, int fd), void *context)
{
    *listener = (struct listener){
        .source = {.fd = fd, .report = on_accept},
        .env = env,
        .loop = loop,
        .rest = timer_make(start_accepting, listener),
        .accepted = accepted,
        .context = context,
    };
    start_accepting(listener);
}
