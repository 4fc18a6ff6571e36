/* The launcher's end of the control socket (control.h). No client waits for another. */
#pragma once

#include "launcher/supervisor.h"
#include "node/io/listener.h"

struct control_server {
    struct supervisor *supervisor;
    struct listener listener;
    /* Until then the cluster is not founded, and commands wait. */
    bool ready;
    LIST_HEAD(, control_client) clients;
};

bool control_server_start(struct control_server *server, struct supervisor *supervisor,
                          struct error *error);

void control_server_set_ready(struct control_server *server);
