#include "launcher/event_log.h"

#include "launcher/folder.h"
#include "node/io/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define RETRY_NS (100 * MILLISECOND)

enum {
    UNSHOWN_BYTES_MAX = 1 << 20
};

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. O_NONBLOCK would reach the
 * other users of the terminal. */
static void show(void *context)
{
    struct event_log *log = context;
    struct buffer *unshown = &log->unshown;
    struct pollfd output = {.fd = STDOUT_FILENO, .events = POLLOUT};
    while (unshown->size > 0 && poll(&output, 1, 0) == 1) {
        ssize_t written = write(STDOUT_FILENO, unshown->data, MIN(unshown->size, PIPE_BUF));
        buffer_consume(unshown, written > 0 ? (size_t)written : unshown->size);
    }
    if (unshown->size > 0) {
        env_start_timer(&log->env, &log->retry, RETRY_NS);
    }
}

static int64_t now_ns(struct env *env)
{
    (void)env;
    return clock_now_ns();
}

static void emit(struct env *env, const struct event *event)
{
    struct event_log *log = CONTAINER_OF(env, struct event_log, env);
    const char *label = event->kind == EVENT_WARNING ? "warning: " : "";

    int64_t wall_ns = clock_read_ns(CLOCK_REALTIME);
    time_t seconds = wall_ns / SECOND;
    int milliseconds = (int)(wall_ns % SECOND / MILLISECOND);
    struct tm local;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%F %T", localtime_r(&seconds, &local));

    dprintf(log->file, "%s.%03d %s%s\n", stamp, milliseconds, label, event->text);
    if (event->kind == EVENT_WARNING && log->starting_program != NULL) {
        fprintf(stderr, "%s: %s%s\n", log->starting_program, label, event->text);
    }
    if (log->live && log->unshown.size < UNSHOWN_BYTES_MAX) {
        buffer_printf(&log->unshown, "%s.%03d %s%s\n", strchr(stamp, ' ') + 1, milliseconds, label,
                      event->text);
        show(log);
    }
}

void event_log_open(struct event_log *log, int folder, const char *program)
{
    static const struct env_operations operations = {.now_ns = now_ns, .emit = emit};
    *log = (struct event_log){
        .env.operations = &operations,
        .file = openat(folder, FOLDER_LOG, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
                       0600),
        .starting_program = program,
        .retry = timer_make(show, log),
    };
}
