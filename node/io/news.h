/*
 * The channel between the launcher and one node: a Unix stream socket. Down it go clients, each a
 * descriptor riding on one byte. Up it goes news, each piece framed by its length.
 */
#pragma once

#include "node/io/fleet.h"

void news_encode(struct buffer *out, const struct fleet_news *news);

/* Takes one piece off the front of `input`, and points into it. False if none is whole yet. */
bool news_decode(struct slice *input, struct fleet_news *news);

/* Neither waits. */
bool news_send_client(int channel, int client);
/* False if none is waiting. `*client` is -1 if this process had no descriptor free for it. */
bool news_receive_client(int channel, int *client);
