/*
 * Opening sockets. A Unix socket is named by an open folder and a name in it, so the folder's path
 * may be longer than a socket address. Each function returns a close-on-exec, non-blocking
 * descriptor, or -1 with errno set.
 */
#pragma once

#include <stdint.h>

/* Replaces whatever has that name. */
int sockets_listen_unix(int folder, const char *name);

/* Never waits: EAGAIN if the listener's queue is full. */
int sockets_connect_unix(int folder, const char *name);

/* `address` is numeric, IPv4 or IPv6 (else EINVAL). A `*port` of 0 is replaced by a free one.
 * Accepted connections have TCP_NODELAY. The listener of a killed process outlives it until the
 * kernel has taken its io_uring apart, so a port in use is tried again for `patience_ns`. */
int sockets_listen_tcp(const char *address, uint16_t *port, int64_t patience_ns);
