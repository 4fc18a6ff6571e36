#include "node/io/sockets.h"

#include "node/io/clock.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
    BIND_RETRY_US = 1000,
};

static int keep_if(bool succeeded, int fd)
{
    if (succeeded || fd < 0) {
        return fd;
    }
    int failure = errno;
    close(fd);
    errno = failure;
    return -1;
}

static struct sockaddr_un unix_address(int folder, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder, name);
    return address;
}

int sockets_listen_unix(int folder, const char *name)
{
    struct sockaddr_un address = unix_address(folder, name);
    unlinkat(folder, name, 0);
    int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    return keep_if(fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                       listen(fd, SOMAXCONN) == 0,
                   fd);
}

int sockets_connect_unix(int folder, const char *name)
{
    struct sockaddr_un address = unix_address(folder, name);
    int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    return keep_if(fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0, fd);
}

static int listen_at(const struct addrinfo *where, uint16_t *port)
{
    static const int on = 1;
    struct sockaddr_in6 bound = {0};
    _Static_assert(offsetof(struct sockaddr_in6, sin6_port) ==
                       offsetof(struct sockaddr_in, sin_port),
                   "one field gives the port of both families");
    socklen_t bound_size = sizeof bound;
    int fd = socket(where->ai_family, SOCKET_TYPE, 0);
    fd = keep_if(fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                     setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
                     bind(fd, where->ai_addr, where->ai_addrlen) == 0 &&
                     listen(fd, SOMAXCONN) == 0 &&
                     getsockname(fd, (struct sockaddr *)&bound, &bound_size) == 0,
                 fd);
    if (fd >= 0) {
        *port = ntohs(bound.sin6_port);
    }
    return fd;
}

int sockets_listen_tcp(const char *address, uint16_t *port, int64_t patience_ns)
{
    char service[8];
    snprintf(service, sizeof service, "%u", *port);
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                             .ai_socktype = SOCK_STREAM};
    struct addrinfo *where = NULL;
    if (getaddrinfo(address, service, &hints, &where) != 0) {
        errno = EINVAL;
        return -1;
    }
    int64_t deadline_ns = clock_now_ns() + patience_ns;
    int fd = listen_at(where, port);
    while (fd < 0 && errno == EADDRINUSE && clock_now_ns() < deadline_ns) {
        usleep(BIND_RETRY_US);
        fd = listen_at(where, port);
    }
    freeaddrinfo(where);
    return fd;
}
