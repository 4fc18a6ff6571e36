/* A listening socket on the loop. Out of descriptors, it rests and tries again; it never spins. */
#pragma once

#include "base/env.h"
#include "node/io/loop.h"

struct listener {
    struct loop_source source;
    struct env *env;
    struct loop *loop;
    struct timer rest;
    bool warned;
    void (*accepted)(void *context, int fd);
    void *context;
};

void listener_open(struct listener *listener, struct env *env, struct loop *loop, int fd,
                   void (*accepted)(void *context, int fd), void *context);
