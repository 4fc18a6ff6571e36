#include "cli/foreground.h"

#include "base/array.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t watched_signals(void)
{
    static const int numbers[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t watched;
    sigemptyset(&watched);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        sigaddset(&watched, numbers[i]);
    }
    return watched;
}

pid_t foreground_fork(void)
{
    sigset_t watched = watched_signals();
    sigset_t original;
    sigprocmask(SIG_BLOCK, &watched, &original);
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || getppid() != parent) {
            raise(SIGTERM);
        }
        sigprocmask(SIG_SETMASK, &original, NULL);
    }
    return child;
}

int foreground_wait(pid_t child)
{
    sigset_t watched = watched_signals();
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t signal;
        /* What the terminal sends reaches the child by itself. */
        if (sigwaitinfo(&watched, &signal) > 0 && signal.si_signo != SIGCHLD &&
            signal.si_code != SI_KERNEL) {
            kill(child, signal.si_signo);
        }
    }
    return status;
}
