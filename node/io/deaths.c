#include "node/io/deaths.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

bool deaths_add(int deaths, struct peer process, int ends[2])
{
    /* It asks for no events, since a hang-up is always reported. */
    struct epoll_event event = {.data.u64 = (uint64_t)process.incarnation << 32 | process.id};
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return false;
    }
    if (epoll_ctl(deaths, EPOLL_CTL_ADD, ends[0], &event) != 0) {
        close(ends[0]);
        close(ends[1]);
        return false;
    }
    return true;
}

void deaths_remove(int deaths, int read_end)
{
    epoll_ctl(deaths, EPOLL_CTL_DEL, read_end, NULL);
    close(read_end);
}

void deaths_list(int deaths, node_id node_count, void (*found)(void *context, struct peer dead),
                 void *context)
{
    struct epoll_event *events = memory_allocate(node_count * sizeof *events);
    int count = 0;
    do {
        /* With no timeout the kernel peeks without its lock, and can miss what is ready while
         * another node is looking. The wait itself happens only if a restart has just emptied
         * the set. */
        count = epoll_wait(deaths, events, node_count, 1);
    } while (count < 0 && errno == EINTR);
    for (int i = 0; i < count; i++) {
        uint64_t data = events[i].data.u64;
        found(context, (struct peer){(node_id)data, (uint32_t)(data >> 32)});
    }
    free(events);
}
