/* A child that this process stands in for: it gets the signals that would end this one. */
#pragma once

#include <sys/types.h>

/* As fork. The child gets SIGTERM if its parent dies. */
pid_t foreground_fork(void);

/* Returns its status, as waitpid gives it. The signals stay blocked, so that clean-up can follow.
 */
int foreground_wait(pid_t child);
