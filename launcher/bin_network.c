#include "launcher/bin_network.h"

#include "control/bin/bin.h"
#include "control/bin/line.h"
#include "launcher/bin_fleet.h"
#include "node/io/clock.h"

#include <math.h>

enum {
    HELD_BYTES_MAX = 64 << 20, /* of one sender */
    INIT_CLIENT = 0,
};

/* In the order of --latency-dist. */
enum distribution {
    CONSTANT,
    UNIFORM,
    EXPONENTIAL,
};

struct bin_node {
    struct bin_network *network;
    node_id id;
    struct env env;       /* for the tracer */
    json_t *named_leader; /* its last such answer in the trace */
    size_t held_bytes;
};

/* Each has its own random numbers, so that a seed fixes its delays whatever the others do. */
struct link {
    struct random random;
    int64_t last_due_ns; /* under a `delay`, which keeps the order */
};

struct packet {
    node_id from; /* NODE_NONE for a client or a service */
    node_id to;
    uint32_t from_incarnation;
    uint32_t to_incarnation;
    uint32_t stamp; /* in the trace, or 0 */
    uint8_t type;
    struct slice text; /* with its newline */
};

struct held {
    TAILQ_ENTRY(held) link;
    struct bin_node *payer;
    struct timer due;
    int64_t undelayed_ns;
    struct packet message;
    uint8_t bytes[];
};

struct bin_network {
    struct supervisor *supervisor;
    struct options options;
    node_id count;
    struct bin_node *nodes; /* by id */
    struct link *links;     /* by both ids, with NODE_NONE for the services */
    struct services *services;
    TAILQ_HEAD(, held) held;
    uint64_t next_id;
    struct buffer text;
    struct buffer fields;

    struct buffer traced; /* is written once a turn */
    struct timer trace_flush;
    void (*write_trace)(struct tracer *tracer, struct env *env, struct slice lines);
};

static struct driver *driver_of(const struct bin_network *network)
{
    return &network->supervisor->driver;
}

static bool is_traced(const struct bin_node *node)
{
    return env_is_traced(&node->env) && !node->env.tracing.tracer->is_closed;
}

static void deliver(struct bin_network *network, const struct packet *message)
{
    struct bin_node *node = &network->nodes[message->to];
    if (node->env.incarnation != message->to_incarnation ||
        !bin_fleet_give(network->supervisor->bin_fleet, message->from, message->to,
                        message->text)) {
        return;
    }
    if (message->stamp != 0 && is_traced(node)) {
        tracer_receive(&node->env, message->from, message->from_incarnation, message->stamp,
                       message->type);
    }
    if (network->options.values[OPTION_LOG_NET_RECV].given) {
        fprintf(stderr, "n%u receives %.*s", message->to - 1, (int)message->text.size,
                (const char *)message->text.data);
    }
}

static void release(void *context)
{
    struct held *held = context;
    struct bin_network *network = held->payer->network;
    TAILQ_REMOVE(&network->held, held, link);
    held->payer->held_bytes -= sizeof *held + held->message.text.size;
    deliver(network, &held->message);
    free(held);
}

static struct link *link_of(const struct bin_network *network, node_id from, node_id to)
{
    return &network->links[(size_t)from * (network->count + 1U) + to];
}

static int64_t draw_latency_ns(const struct bin_network *network, struct link *link)
{
    int64_t mean_ns = (int64_t)network->options.values[OPTION_LATENCY].number;
    switch (network->options.values[OPTION_LATENCY_DIST].number) {
    case UNIFORM:
        return random_between(&link->random, 0, 2 * mean_ns);
    case EXPONENTIAL:
        return llround(-log1p(-ldexp((double)(random_next(&link->random) >> 11), -53)) *
                       (double)mean_ns);
    default:
        return mean_ns;
    }
}

/* `delay_ns` and `late_ns` are as in a link_verdict. */
static void transmit(struct bin_node *payer, const struct packet *message, int64_t latency_ns,
                     int64_t delay_ns, int64_t late_ns)
{
    struct bin_network *network = payer->network;
    struct link *link = link_of(network, message->from, message->to);
    if (latency_ns + delay_ns + late_ns + link->last_due_ns == 0) {
        deliver(network, message);
        return;
    }
    if (payer->held_bytes > HELD_BYTES_MAX) {
        bin_fleet_fail(
            network->supervisor->bin_fleet, payer->id,
            "floods the network: it has %d MiB of messages under way, which is the limit",
            HELD_BYTES_MAX >> 20);
        return;
    }
    int64_t undelayed_ns = clock_now_ns() + latency_ns;
    int64_t due_ns = undelayed_ns + delay_ns + late_ns;
    if (late_ns == 0 && delay_ns + link->last_due_ns > 0) {
        due_ns = link->last_due_ns = MAX(due_ns, link->last_due_ns);
    }
    struct held *held = memory_allocate(sizeof *held + message->text.size);
    *held = (struct held){.payer = payer,
                          .due = timer_make(release, held),
                          .undelayed_ns = undelayed_ns,
                          .message = *message};
    held->message.text = slice_copy_to(held->bytes, message->text);
    payer->held_bytes += sizeof *held + message->text.size;
    TAILQ_INSERT_TAIL(&network->held, held, link);
    timer_start(driver_of(network)->timers, &held->due, due_ns);
}

void bin_network_review_faults(struct bin_network *network)
{
    struct driver *driver = driver_of(network);
    struct held *held;
    TAILQ_FOREACH (held, &network->held, link) {
        const struct packet *message = &held->message;
        if (message->from != NODE_NONE &&
            !link_faults_bounds(driver->faults, message->from, message->to).holds) {
            timer_start(driver->timers, &held->due, held->undelayed_ns);
        }
    }
    for (node_id from = 1; from <= network->count; from++) {
        for (node_id to = 1; to <= network->count; to++) {
            struct link *link = link_of(network, from, to);
            if (link->last_due_ns != 0 && !link_faults_bounds(driver->faults, from, to).holds) {
                link->last_due_ns = 0;
            }
        }
    }
}

static const char *fields_of(struct bin_network *network, json_t *body)
{
    buffer_clear(&network->fields);
    line_append_fields(&network->fields, body);
    return buffer_text(&network->fields);
}

/* A line of the trace, for a message that passes no link between nodes. Clients poll for the
 * leader, so of that only a new answer is worth one. */
static void note(struct bin_node *node, const char *what, json_t *body)
{
    const char *type = body_type(body);
    json_t *shown = json_copy(body);
    json_object_del(shown, "msg_id");
    json_object_del(shown, "in_reply_to");
    bool names_leader = strcmp(type, "leader_ok") == 0;
    if (names_leader ? !json_equal(shown, node->named_leader) : strcmp(type, "leader") != 0) {
        env_log(&node->env, EVENT_DECISION, "%s %.40s %s", what, type,
                json_object_size(shown) > 1 ? fields_of(node->network, shown) : "");
    }
    json_decref(names_leader ? node->named_leader : shown);
    node->named_leader = names_leader ? shown : node->named_leader;
}

static struct packet compose(struct bin_network *network, const char *source, node_id to,
                             json_t *body)
{
    buffer_clear(&network->text);
    buffer_printf(&network->text, "{\"id\":%" PRIu64 ",\"src\":\"%s\",\"dest\":\"n%u\",\"body\":",
                  network->next_id++, source, to - 1);
    line_append_json(&network->text, body);
    buffer_append_text(&network->text, "}\n");
    return (struct packet){.to = to,
                           .to_incarnation = network->nodes[to].env.incarnation,
                           .text = buffer_slice(&network->text)};
}

void bin_network_ask(struct bin_network *network, node_id id, uint32_t client, json_t *body)
{
    char name[32];
    if (client != INIT_CLIENT && is_traced(&network->nodes[id])) {
        snprintf(name, sizeof name, "client %u asks", client);
        note(&network->nodes[id], name, body);
    }
    snprintf(name, sizeof name, "c%u", client);
    struct packet message = compose(network, name, id, body);
    deliver(network, &message);
}

static void ask_service(struct bin_node *node, const struct line *line)
{
    struct bin_network *network = node->network;
    json_t *reply =
        services_answer(network->services, line->destination.name, line->source.name, line->body);
    json_t *asked = json_object_get(line->body, "msg_id");
    if (asked != NULL) {
        json_object_set(reply, "in_reply_to", asked);
    }
    driver_of(network)->service_messages += 2;
    if (is_traced(node)) {
        note(node, phrase_of("asks %s", line->destination.name).text, line->body);
        note(node, phrase_of("%s answers", line->destination.name).text, reply);
    }
    if (line->source.kind == ADDRESS_NODE) {
        struct link *link = link_of(network, NODE_NONE, node->id);
        struct packet message =
            compose(network, line->destination.name, (node_id)line->source.number, reply);
        transmit(node, &message, draw_latency_ns(network, link) + draw_latency_ns(network, link), 0,
                 0);
    } else if (line->source.kind == ADDRESS_CLIENT) {
        struct error why;
        if (!bin_clients_take_reply(driver_of(network), line->source.number, reply, &why)) {
            bin_fleet_fail(network->supervisor->bin_fleet, node->id,
                           "passed a client's request to %s, and got an answer %s",
                           line->destination.name, why.text);
        }
    }
    json_decref(reply);
}

static void show_to_watchers(struct bin_node *node, const struct packet *message, json_t *body,
                             bool lost)
{
    struct event_log *log = &node->network->supervisor->log;
    int64_t now_ns = clock_now_ns();
    if (!watchlist_admit(log->watchlist, now_ns)) {
        atomic_fetch_add(&log->watchlist->unseen[message->type], 1);
        return;
    }
    event_log_post(log, (struct event_item){.message_event = {
                                                .at_ns = now_ns,
                                                .from = message->from,
                                                .to = message->to,
                                                .type = message->type,
                                                .lost = lost,
                                                .fields = fields_of(node->network, body),
                                            }});
}

/* The line goes on as it was printed, with an `id` if it has none. */
static void pass_on(struct bin_node *node, const struct line *line, struct slice text)
{
    struct bin_network *network = node->network;
    struct driver *driver = driver_of(network);
    struct packet message = {
        .from = node->id,
        .to = (node_id)line->destination.number,
        .from_incarnation = node->env.incarnation,
        .to_incarnation = network->nodes[line->destination.number].env.incarnation,
        .type = harness.program->learn_type(line->type),
    };
    buffer_clear(&network->text);
    if (json_object_get(line->whole, "id") == NULL) {
        struct slice before;
        word_split(&text, '{', &before);
        buffer_printf(&network->text, "{\"id\":%" PRIu64 ",", network->next_id++);
    }
    buffer_append(&network->text, text);
    buffer_append_text(&network->text, "\n");
    message.text = buffer_slice(&network->text);

    struct link *link = link_of(network, message.from, message.to);
    int64_t latency_ns = draw_latency_ns(network, link);
    struct link_verdict verdict = link_faults_judge(driver->faults, driver->hits, &link->random,
                                                    message.from, message.to, message.type);
    segment_sent(fleet_segment(network->supervisor->fleet), message.from)->by_type[message.type]++;
    if (is_traced(node) && message.to != message.from) {
        const char *name = harness.program->message_name(message.type);
        network->supervisor->trace.tracer.names[message.type] = name;
        message.stamp =
            tracer_send_described(&node->env, message.to, name, fields_of(network, line->body));
    }
    if (watchlist_has(network->supervisor->log.watchlist, message.type)) {
        show_to_watchers(node, &message, line->body, verdict.lost);
    }
    if (!verdict.lost) {
        transmit(node, &message, latency_ns, verdict.delay_ns, verdict.late_ns);
    }
    if (verdict.duplicated) {
        transmit(node, &message, latency_ns, verdict.delay_ns, verdict.copy_late_ns);
    }
}

static bool take_reply(struct bin_node *node, const struct line *line, struct error *why)
{
    struct bin_network *network = node->network;
    if (line->destination.number != INIT_CLIENT) {
        if (is_traced(node)) {
            note(node, phrase_of("replies to client %u:", line->destination.number).text,
                 line->body);
        }
        return bin_clients_take_reply(driver_of(network), line->destination.number, line->body,
                                      why);
    }
    if (strcmp(line->type, "init_ok") != 0 || body_integer(line->body, "in_reply_to") != 1) {
        return error_set(why, "to c0 that is not an init_ok with \"in_reply_to\": 1");
    }
    if (!driver_of(network)->cluster.nodes[node->id].started) {
        supervisor_note_start(network->supervisor, node->id);
    }
    return true;
}

static bool route(void *context, node_id from, struct slice text, struct error *why)
{
    struct bin_network *network = context;
    struct bin_node *node = &network->nodes[from];
    if (network->options.values[OPTION_LOG_NET_SEND].given) {
        fprintf(stderr, "n%u sends %.*s\n", from - 1, (int)text.size, (const char *)text.data);
    }
    struct line line;
    bool is_sound = line_parse(&line, text, network->count, why) &&
                    (line.destination.kind != ADDRESS_CLIENT || take_reply(node, &line, why));
    if (is_sound && line.destination.kind == ADDRESS_SERVICE) {
        ask_service(node, &line);
    } else if (is_sound && line.destination.kind == ADDRESS_NODE) {
        pass_on(node, &line, text);
    }
    json_decref(line.whole);
    return is_sound;
}

static void send_init(struct bin_node *node)
{
    struct bin_network *network = node->network;
    json_t *names = json_array();
    for (node_id id = 1; id <= network->count; id++) {
        json_array_append_new(names, node_name_json(id));
    }
    json_t *body = json_pack("{s:s, s:i, s:O, s:o}", "type", "init", "msg_id", 1, "node_id",
                             json_array_get(names, node->id - 1U), "node_ids", names);
    bin_network_ask(network, node->id, INIT_CLIENT, body);
    json_decref(body);
}

bool bin_network_start(struct bin_network *network, const struct node_set *nodes,
                       uint32_t incarnation, struct error *error)
{
    struct supervisor *supervisor = network->supervisor;
    NODE_SET_FOREACH (id, nodes) {
        struct bin_node *node = &network->nodes[id];
        if (!bin_fleet_start(supervisor->bin_fleet, id, error)) {
            return false;
        }
        node->env.incarnation = incarnation;
        if (network->write_trace != NULL) {
            tracer_attach(&supervisor->trace.tracer, &node->env);
        }
        send_init(node);
    }
    return true;
}

static void flush_trace(void *context)
{
    struct bin_network *network = context;
    struct tracer *tracer = &network->supervisor->trace.tracer;
    if (network->traced.size > 0 && !tracer->is_closed) {
        network->write_trace(tracer, &network->supervisor->log.env, buffer_slice(&network->traced));
    }
    buffer_clear(&network->traced);
}

static void keep_for_trace(struct tracer *tracer, struct env *env, struct slice line)
{
    (void)env;
    struct bin_network *network = CONTAINER_OF(tracer, struct supervisor, trace.tracer)->network;
    if (network->traced.size == 0) {
        driver_wake(driver_of(network), &network->trace_flush);
    }
    buffer_append(&network->traced, line);
}

static int64_t now_ns(struct env *env)
{
    (void)env;
    return clock_now_ns();
}

bool bin_network_open(struct supervisor *supervisor, const struct options *options,
                      struct error *error)
{
    static const struct env_operations for_tracer = {.now_ns = now_ns, .emit = tracer_emit};
    node_id count = (node_id)supervisor->config.node_count;
    size_t link_count = (size_t)(count + 1U) * (count + 1U);
    struct bin_network *network = supervisor->network = memory_allocate(sizeof *network);
    *network = (struct bin_network){
        .supervisor = supervisor,
        .options = *options,
        .count = count,
        .nodes = memory_zeroed(count + 1U, sizeof *network->nodes),
        .links = memory_zeroed(link_count, sizeof *network->links),
        .services = services_create(supervisor->config.seed),
        .trace_flush = timer_make(flush_trace, network),
        .held = TAILQ_HEAD_INITIALIZER(network->held),
    };
    for (size_t i = 0; i < link_count; i++) {
        network->links[i].random = random_stream(supervisor->config.seed, i + 1);
    }
    for (node_id id = 1; id <= count; id++) {
        network->nodes[id] =
            (struct bin_node){network, id, .env = {.operations = &for_tracer, .self = id}};
    }
    if (supervisor->trace_path[0] != '\0') {
        network->write_trace = supervisor->trace.tracer.write;
        supervisor->trace.tracer.write = keep_for_trace;
    }
    return bin_fleet_open(supervisor, options, route, network, error);
}

void bin_network_close(struct bin_network *network)
{
    struct timer_heap *timers = driver_of(network)->timers;
    for (node_id id = 1; id <= network->count; id++) {
        json_decref(network->nodes[id].named_leader);
    }
    for (struct held *held = TAILQ_FIRST(&network->held), *next; held != NULL; held = next) {
        next = TAILQ_NEXT(held, link);
        timer_stop(timers, &held->due);
        free(held);
    }
    timer_stop(timers, &network->trace_flush);
    flush_trace(network);
    services_destroy(network->services);
    buffer_free(&network->traced);
    buffer_free(&network->text);
    buffer_free(&network->fields);
    free(network->links);
    free(network->nodes);
    free(network);
}
