/*
 * A client of one node, on any driver. It asks one thing at a time, and has its timer started when
 * there may be an answer. While the driver records, it enters what it asks in the history.
 */
#pragma once

#include "control/command/driver.h"
#include "control/command/words.h"

#include <hiredis/hiredis.h>

/* A zeroed caller is closed. */
struct caller {
    struct driver *driver;
    node_id node;
    struct driver_stream *stream;
    redisReader *replies;
    bool awaits_authentication;
};

/* False if the node takes no connection. */
bool caller_open(struct caller *caller, struct driver *driver, node_id node, struct timer *wake);
void caller_close(struct caller *caller);

/* `words` ends with a null. */
void caller_ask(struct caller *caller, const char *const *words);

/* Null until it has come. Free it with freeReplyObject. */
redisReply *caller_answer(struct caller *caller);

static inline bool caller_is_open(const struct caller *caller)
{
    return caller->stream != NULL;
}

/* The node has hung up, so no answer will come but one that is already here. */
static inline bool caller_was_dropped(const struct caller *caller)
{
    return caller->stream->ended;
}
