/* put, get and del, as a client of one node; and where, from the ring. */
#include "control/command/steps.h"

#include "control/command/words.h"

#include <openssl/evp.h>

/* Sends the command `name` with the operands, and gives `take` a reply that is not an error. */
static bool call(struct action *action, const char *name,
                 void (*take)(struct action *action, const redisReply *reply))
{
    const char *const *operands = action->command.operands;
    redisReply *reply =
        action_call(action, WORDS(name, operands[0], operands[1]), REPLY_PATIENCE_NS);
    if (reply == NULL) {
        return action->result.failed;
    }
    take(action, reply);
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
    for (unsigned i = 0; i < ring_replicas(view_ring(view)); i++) {
        buffer_printf(&action->result.text, "%s%u", i > 0 ? " " : "", homes[i]);
        json_array_append_new(ids, json_integer(homes[i]));
    }
    action->result.report = json_pack("{s:o}", "homes", ids);
    return true;
}
