#include "control/command/caller.h"

#include "node/resp/writer.h"

enum {
    ARGUMENTS_MAX = 8
};

/* In one write, with WASFULL behind it if that is wanted. */
static void send_words(struct caller *caller, const char *const *words)
{
    struct resp_writer request = {.protocol = RESP_2};
    resp_write_words(&request, words);
    if (caller->awaits_fullness) {
        resp_write_words(&request, WORDS("WASFULL"));
    }
    caller->driver->operations->send(caller->stream, buffer_slice(&request.bytes));
    buffer_free(&request.bytes);
}

uint32_t caller_enrol(struct driver *driver)
{
    return driver->recorder != NULL ? ++driver->recorder->client_count : 0;
}

static void begin_operation(struct caller *caller, const char *const *words)
{
    struct recorder *recorder = caller->driver->recorder;
    struct history *history = &recorder->history;
    struct slice arguments[ARGUMENTS_MAX];
    size_t count = 0;
    for (; count < ARGUMENTS_MAX && words[count + 1] != NULL; count++) {
        arguments[count] = slice_of_text(words[count + 1]);
    }
    struct operation operation = {
        .time.start_ns = recorder_time_ns(recorder, driver_now_ns(caller->driver)),
        .client = caller->client,
        .node = caller->node,
        .name = history_keep_text(history, slice_of_text(words[0])),
        .arguments = history_keep_texts(history, arguments, count),
    };
    ARRAY_PUSH(&history->operations, operation);
    caller->operation = history->operations.count;
    caller->awaits_fullness = operation_is_write(&operation) || operation_is(&operation, "GET") ||
                              operation_is(&operation, "DGET") ||
                              operation_is(&operation, "FLUSHALL");
}

static struct texts keep_results(struct history *history, const redisReply *const *replies,
                                 size_t count)
{
    const char **items = memory_zeroed(count, sizeof *items);
    for (size_t i = 0; i < count; i++) {
        const redisReply *reply = replies[i];
        items[i] =
            reply->type == REDIS_REPLY_INTEGER
                ? history_keep_text(history, slice_of_text(word_of_number(reply->integer).text))
                : history_keep_text(history, slice_of(reply->str, reply->len));
    }
    struct texts kept = {history_keep(history, items, count * sizeof *items), count};
    free(items);
    return kept;
}

/* `reply` is null if none came. */
static void end_operation(struct caller *caller, const redisReply *reply, bool full)
{
    struct recorder *recorder = caller->driver->recorder;
    struct operation *operation = &recorder->history.operations.items[caller->operation - 1];
    caller->operation = 0;
    operation->time.end_ns = recorder_time_ns(recorder, driver_now_ns(caller->driver));
    operation->full = full;
    if (reply == NULL) {
        operation->reply = REPLY_UNKNOWN;
    } else if (reply->type == REDIS_REPLY_NIL) {
        operation->reply = REPLY_NIL;
    } else if (reply->type == REDIS_REPLY_INTEGER) {
        operation->reply = REPLY_NUMBER;
        operation->number = reply->integer;
    } else if (reply->type == REDIS_REPLY_ARRAY) {
        operation->reply = REPLY_LIST;
        operation->result = keep_results(
            &recorder->history, (const redisReply *const *)reply->element, reply->elements);
    } else {
        operation->reply = reply->type == REDIS_REPLY_ERROR ? REPLY_ERROR : REPLY_TEXT;
        operation->result = keep_results(&recorder->history, &reply, 1);
    }
}

bool caller_open(struct caller *caller, struct driver *driver, node_id node, uint32_t client,
                 struct timer *wake)
{
    *caller = (struct caller){
        .driver = driver,
        .node = node,
        .client = client,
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

bool caller_open_running(struct caller *caller, struct driver *driver, node_id via,
                         struct random *random, uint32_t client, struct timer *wake)
{
    struct node_set running = view_nodes_in(&driver->view, NODE_UP);
    node_id id = via != NODE_NONE ? via : node_set_pick(&running, random);
    return node_set_has(&running, id) && caller_open(caller, driver, id, client, wake);
}

void caller_close(struct caller *caller)
{
    if (caller->operation != 0) {
        end_operation(caller, caller->answer, false);
    }
    freeReplyObject(caller->answer);
    if (caller_is_open(caller)) {
        caller->driver->operations->disconnect(caller->stream);
        redisReaderFree(caller->replies);
    }
    *caller = (struct caller){0};
}

void caller_ask(struct caller *caller, const char *const *words)
{
    if (caller->client != 0) {
        begin_operation(caller, words);
    }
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
    for (redisReply *reply; (reply = next_reply(caller)) != NULL;) {
        bool full = false;
        if (caller->awaits_authentication) {
            caller->awaits_authentication = false;
            freeReplyObject(reply);
            continue;
        }
        if (caller->awaits_fullness && caller->answer == NULL) {
            caller->answer = reply;
            continue;
        }
        if (caller->awaits_fullness) {
            full = reply->integer == 1;
            freeReplyObject(reply);
            reply = caller->answer;
            caller->answer = NULL;
            caller->awaits_fullness = false;
        }
        if (caller->operation != 0) {
            end_operation(caller, reply, full);
        }
        return reply;
    }
    return NULL;
}
