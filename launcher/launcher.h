/*
 * A real cluster, from its options to its end. The launcher prints its own errors, and SIGINT,
 * SIGTERM, SIGHUP or the removal of its folder stop it. However it ends, no node outlives it.
 */
#pragma once

#include "control/command/command.h"

#include <sys/types.h>

enum {
    EXIT_USAGE = 2
};

struct launcher_options {
    const char *program;
    const char *folder_name;
    struct options options;
    char password[CONFIG_PASSWORD_BYTES_MAX + 1]; /* empty for none */
    /* The folder is the launcher's alone, and goes when it does. It prints no ready line, and stops
     * when the process that started it ends. */
    bool is_private;
    /* As in fleet_options. */
    char *title;
    size_t title_bytes;
};

/* Makes this process the launcher, which it can be once, and returns its exit status. With a
 * `ready_pipe` it writes its TCP port there when ready, and lets go of its standard streams;
 * with -1 it prints events. */
int launcher_run(const struct launcher_options *options, int ready_pipe);

/* Starts a launcher in a session of its own. Returns 0 once it is ready, or its exit status. */
int launcher_spawn(const struct launcher_options *options, pid_t *pid, uint16_t *port);
