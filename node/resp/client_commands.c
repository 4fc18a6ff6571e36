/* CLIENT: the labels that a connection carries, and the list of a node's connections. */
#include "node/resp/command.h"

#include <inttypes.h>

enum {
    LABEL_BYTES_MAX = 1024
};

/* Labels are printed in CLIENT LIST, where a space or a line end would forge a field. */
static bool set_label(const struct resp_call *call, struct buffer *label, struct slice value,
                      const char *what)
{
    if (value.size > LABEL_BYTES_MAX) {
        resp_write_error(resp_call_reply(call), "ERR %s cannot be longer than %d bytes.", what,
                         LABEL_BYTES_MAX);
        return false;
    }
    for (size_t i = 0; i < value.size; i++) {
        if (value.data[i] <= ' ' || value.data[i] > '~') {
            resp_write_error(resp_call_reply(call),
                             "ERR %s cannot contain spaces, newlines or special characters.", what);
            return false;
        }
    }
    buffer_clear(label);
    buffer_append(label, value);
    return true;
}

bool resp_call_set_client_name(const struct resp_call *call, struct slice name)
{
    return set_label(call, &call->session->name, name, "Client names");
}

static void run_setname(const struct resp_call *call)
{
    if (resp_call_set_client_name(call, call->arguments[2])) {
        resp_write_ok(resp_call_reply(call));
    }
}

static void run_getname(const struct resp_call *call)
{
    if (call->session->name.size > 0) {
        resp_write_bulk(resp_call_reply(call), buffer_slice(&call->session->name));
    } else {
        resp_write_nil(resp_call_reply(call));
    }
}

static void run_setinfo(const struct resp_call *call)
{
    struct resp_session *session = call->session;
    bool is_name = resp_word_is(call->arguments[2], "lib-name");
    if (!is_name && !resp_word_is(call->arguments[2], "lib-ver")) {
        resp_write_error(resp_call_reply(call), "ERR Unrecognized option '%.*s'",
                         RESP_WORD_SHOWN(call->arguments[2], RESP_QUOTED_BYTES_MAX));
    } else if (set_label(call, is_name ? &session->library_name : &session->library_version,
                         call->arguments[3], is_name ? "lib-name" : "lib-ver")) {
        resp_write_ok(resp_call_reply(call));
    }
}

static void run_id(const struct resp_call *call)
{
    resp_write_integer(resp_call_reply(call), (int64_t)call->session->id);
}

/* One line for `only`, or with null for every connection. */
static void list_clients(const struct resp_call *call, const struct resp_session *only)
{
    int64_t now_ns = env_real_now_ns(call->server->env);
    struct buffer lines = {0};
    struct resp_session *session;
    TAILQ_FOREACH (session, &call->server->sessions, in_server) {
        if (session->client != NULL && (only == NULL || session == only)) {
            buffer_printf(
                &lines,
                "id=%" PRIu64 " name=%s age=%" PRId64 " flags=%s db=0 qbuf=%zu omem=%zu "
                "user=default resp=%d lib-name=%s lib-ver=%s\n",
                session->id, buffer_text(&session->name), (now_ns - session->opened_ns) / SECOND,
                session->pipeline.waiting ? "b" : "N", session->input.size - session->input_parsed,
                resp_session_backlog(session), (int)session->protocol,
                buffer_text(&session->library_name), buffer_text(&session->library_version));
        }
    }
    resp_write_verbatim(resp_call_reply(call), buffer_slice(&lines));
    buffer_free(&lines);
}

static void run_info(const struct resp_call *call)
{
    list_clients(call, call->session);
}

static void run_list(const struct resp_call *call)
{
    list_clients(call, NULL);
}

static const struct resp_command subcommands[] = {
    {"client|id", run_id, 2, 0, RESP_NO_KEYS, "", "This connection's number on its node"},
    {"client|getname", run_getname, 2, 0, RESP_NO_KEYS, "", "This connection's name"},
    {"client|setname", run_setname, 3, 0, RESP_NO_KEYS, "name", "Name this connection"},
    {"client|setinfo", run_setinfo, 4, 0, RESP_NO_KEYS, "LIB-NAME|LIB-VER value",
     "Say which client library this is"},
    {"client|info", run_info, 2, 0, RESP_NO_KEYS, "", "Describe this connection"},
    {"client|list", run_list, 2, 0, RESP_NO_KEYS, "", "Describe this node's connections"},
    RESP_HELP_SUBCOMMAND("client"),
    {0},
};

const struct resp_command resp_client_commands[] = {
    {"client", NULL, -2, 0, RESP_SUBCOMMANDS(subcommands), "", "Name and list connections"},
    {0},
};
