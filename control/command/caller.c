#include "control/command/caller.h"

static void send_words(struct caller *caller, const char *const *words)
{
    int count = 0;
    while (words[count] != NULL) {
        count++;
    }
    char *request = NULL;
    long long size = redisFormatCommandArgv(&request, count, (const char **)words, NULL);
    caller->driver->operations->send(caller->stream, slice_of(request, (size_t)size));
    redisFreeCommand(request);
}

bool caller_open(struct caller *caller, struct driver *driver, node_id node, struct timer *wake)
{
    *caller = (struct caller){
        .driver = driver,
        .node = node,
        .stream = driver->operations->connect(driver, node, wake),
    };
    if (caller->stream == NULL) {
        return false;
    }
    caller->replies = redisReaderCreate();
    if (driver->config->password[0] != '\0') {
        caller->awaits_authentication = true;
        send_words(caller, WORDS("AUTH", driver->config->password));
    }
    return true;
}

void caller_close(struct caller *caller)
{
    if (caller_is_open(caller)) {
        caller->driver->operations->disconnect(caller->stream);
        redisReaderFree(caller->replies);
    }
    *caller = (struct caller){0};
}

void caller_ask(struct caller *caller, const char *const *words)
{
    send_words(caller, words);
}

static redisReply *next_reply(struct caller *caller)
{
    void *reply = NULL;
    redisReaderGetReply(caller->replies, &reply);
    return reply;
}

redisReply *caller_answer(struct caller *caller)
{
    struct buffer *input = &caller->stream->input;
    redisReaderFeed(caller->replies, (const char *)input->data, input->size);
    buffer_clear(input);
    redisReply *reply = next_reply(caller);
    if (reply != NULL && caller->awaits_authentication) {
        caller->awaits_authentication = false;
        freeReplyObject(reply);
        reply = next_reply(caller);
    }
    return reply;
}
