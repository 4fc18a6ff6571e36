/* put, get and del, as a client of one node; and where, from the ring. */
#include "control/command/steps.h"

#include "control/command/words.h"

#include <hiredis/hiredis.h>
#include <openssl/evp.h>

/* A running node answers within two seconds, if only to say that it has no quorum. */
#define REPLY_PATIENCE_NS (10 * SECOND)

enum {
    PHASE_BEGIN,
    PHASE_AUTHENTICATING,
    PHASE_ASKED,
};

static node_id choose_node(const struct action *action)
{
    const struct cluster_view *view = &action->driver->view;
    const node_id *homes = view_homes(view, action->command.operands[0]);
    for (unsigned i = 0; i < ring_replicas(view->ring); i++) {
        if (view_is_serving(view, homes[i])) {
            return homes[i];
        }
    }
    struct node_set running = view_nodes_in(view, NODE_UP);
    return node_set_is_empty(&running) ? homes[0] : node_set_highest(&running);
}

static void send_words(struct action *action, const char *name, const char *first,
                       const char *second)
{
    const char *words[] = {name, first, second};
    char *request = NULL;
    long long size = redisFormatCommandArgv(&request, second != NULL ? 3 : 2, words, NULL);
    action->driver->operations->send(action->stream, slice_of(request, (size_t)size));
    redisFreeCommand(request);
}

static void send_request(struct action *action, const char *name)
{
    struct driver *driver = action->driver;
    if (!action->command.has_nodes) {
        node_set_add(&action->nodes, choose_node(action));
    }
    node_id id = node_set_highest(&action->nodes);
    enum node_state state = driver->view.nodes[id].state;
    if (state != NODE_UP) {
        action_fail(action, "node %u is %s; '%s %s %u' brings it back", id, node_state_name(state),
                    action->command.program, state == NODE_DOWN ? "restart" : "resume", id);
        return;
    }
    action->stream = driver->operations->connect(driver, id, &action->waiter.wake);
    if (action->stream == NULL) {
        action_fail(action, "node %u takes no connection; try another with --via", id);
        return;
    }
    action->replies = redisReaderCreate();
    action->phase = PHASE_ASKED;
    if (driver->config->password[0] != '\0') {
        action->phase = PHASE_AUTHENTICATING;
        send_words(action, "AUTH", driver->config->password, NULL);
    }
    send_words(action, name, action->command.operands[0], action->command.operands[1]);
}

static redisReply *next_reply(struct action *action)
{
    struct buffer *input = &action->stream->input;
    redisReaderFeed(action->replies, (const char *)input->data, input->size);
    buffer_clear(input);
    void *reply = NULL;
    redisReaderGetReply(action->replies, &reply);
    return reply;
}

/* Sends the command `name` with the operands, and gives `take` a reply that is not an error. */
static bool call(struct action *action, const char *name,
                 void (*take)(struct action *action, const redisReply *reply))
{
    if (action->phase == PHASE_BEGIN) {
        send_request(action, name);
    }
    if (action->result.failed) {
        return true;
    }
    redisReply *reply = next_reply(action);
    if (reply != NULL && action->phase == PHASE_AUTHENTICATING) {
        action->phase = PHASE_ASKED;
        freeReplyObject(reply);
        reply = next_reply(action);
    }
    if (reply == NULL) {
        return (action->stream->ended ||
                action_is_due(action, action->began_ns + REPLY_PATIENCE_NS)) &&
               action_fail(action,
                           "node %u did not answer, and may or may not have done it; try again",
                           node_set_highest(&action->nodes));
    }
    if (reply->type == REDIS_REPLY_ERROR) {
        action_fail(action, "%s", reply->str);
    } else {
        take(action, reply);
    }
    freeReplyObject(reply);
    return true;
}

static void take_text(struct action *action, const redisReply *reply)
{
    buffer_append(&action->result.text, slice_of(reply->str, reply->len));
}

static void take_count(struct action *action, const redisReply *reply)
{
    buffer_printf(&action->result.text, "%lld", reply->integer);
}

/* JSON strings hold only UTF-8. */
static json_t *describe_value(const redisReply *reply)
{
    json_t *text = json_stringn(reply->str, reply->len);
    if (text != NULL) {
        return json_pack("{s:b, s:o}", "found", true, "value", text);
    }
    uint8_t *encoded = memory_allocate(reply->len / 3 * 4 + 5);
    EVP_EncodeBlock(encoded, (const uint8_t *)reply->str, (int)reply->len);
    json_t *report = json_pack("{s:b, s:n, s:s}", "found", true, "value", "base64", encoded);
    free(encoded);
    return report;
}

static void take_value(struct action *action, const redisReply *reply)
{
    if (reply->type == REDIS_REPLY_NIL) {
        action->result.report = json_pack("{s:b, s:n}", "found", false, "value");
        action_fail(action, "no key %s", word_quote(action->command.operands[0]).text);
    } else if (action->command.options.values[OPTION_JSON].given) {
        action->result.report = describe_value(reply);
    } else {
        take_text(action, reply);
    }
}

bool step_put(struct action *action)
{
    return call(action, "SET", take_text);
}

bool step_get(struct action *action)
{
    return call(action, "GET", take_value);
}

bool step_del(struct action *action)
{
    return call(action, "DEL", take_count);
}

bool step_where(struct action *action)
{
    const struct cluster_view *view = &action->driver->view;
    const node_id *homes = view_homes(view, action->command.operands[0]);
    json_t *ids = json_array();
    for (unsigned i = 0; i < ring_replicas(view->ring); i++) {
        buffer_printf(&action->result.text, "%s%u", i > 0 ? " " : "", homes[i]);
        json_array_append_new(ids, json_integer(homes[i]));
    }
    action->result.report = json_pack("{s:o}", "homes", ids);
    return true;
}
