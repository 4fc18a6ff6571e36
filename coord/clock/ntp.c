/*
 * NTP. The lowest few members are time servers, and have a reference clock. Any other node asks
 * them in turn, and gets an offset and a delay from four timestamps: its own as the request left
 * and as the reply came, and the server's as the request came and as the reply left.
 *
 * A reply repeats the request, so neither side keeps any state for an exchange.
 */
#include "coord/clock/protocol.h"

enum {
    SERVERS = 3
};

struct request {
    int64_t round; /* when it began */
    uint8_t number;
    struct clock_moment departed;
};

static struct node_set servers(const struct wall_clock *clock)
{
    struct node_set lowest = {0};
    node_id id = NODE_NONE;
    for (unsigned i = 0; i < SERVERS; i++) {
        id = node_set_next_around(&clock->plan->members, id);
        node_set_add(&lowest, id);
    }
    return lowest;
}

static bool is_server(const struct wall_clock *clock)
{
    struct node_set lowest = servers(clock);
    return node_set_has(&lowest, clock->env->self);
}

static struct buffer *begin_message(struct env *env, uint8_t type, struct request request)
{
    struct buffer *out = env_begin_message(env, type);
    clock_put_time(out, request.round);
    codec_put_u8(out, request.number);
    clock_put_time(out, request.departed.now_ns);
    clock_put_time(out, request.departed.hardware_ns);
    return out;
}

static struct request get_request(struct reader *in)
{
    struct request request;
    request.round = clock_get_time(in);
    request.number = codec_get_u8(in);
    request.departed.now_ns = clock_get_time(in);
    request.departed.hardware_ns = clock_get_time(in);
    return request;
}

static void ask(struct env *env, node_id server, int64_t round, uint8_t number)
{
    begin_message(env, NTP_REQUEST, (struct request){round, number, clock_depart(env)});
    env_send(env, server);
}

static void read_reference(struct wall_clock *clock)
{
    struct clock_moment departed = clock_depart(clock->env);
    int64_t true_ns = env_reference_ns(clock->env);
    struct clock_sample sample = clock_measure(clock->env, departed, true_ns, true_ns);
    sample.round = departed.now_ns;
    wall_clock_watch(clock);
    if (departed.now_ns >= clock->valid_from_ns) {
        wall_clock_take_sample(clock, clock->env->self, sample);
    }
}

/* Taking servers in turn leaves the filter to find the nearest. */
static void poll_servers(struct wall_clock *clock)
{
    struct node_set near = servers(clock);
    near = node_set_intersection(&near, membership_reachable(coord_membership(clock->coord)));
    if (is_server(clock)) {
        read_reference(clock);
    } else if (!node_set_is_empty(&near)) {
        /* The last one asked may be silent, so a node that lacks samples picks at random. */
        bool is_settled = wall_clock_interval_ns(clock) > SECOND;
        node_id server = is_settled ? node_set_next_around(&near, clock->source)
                                    : node_set_pick(&near, &clock->env->random);
        ask(clock->env, server, env_real_now_ns(clock->env), 1);
    }
}

static void on_request(struct wall_clock *clock, node_id from, struct reader *in)
{
    if (!is_server(clock)) {
        return;
    }
    int64_t arrived_ns = env_reference_ns(clock->env);
    struct request request = get_request(in);
    if (codec_finished(in)) {
        struct buffer *out = begin_message(clock->env, NTP_REPLY, request);
        clock_put_time(out, arrived_ns);
        clock_put_time(out, env_reference_ns(clock->env));
        env_send(clock->env, from);
    }
}

static void on_reply(struct wall_clock *clock, node_id from, struct reader *in)
{
    struct request request = get_request(in);
    int64_t arrived_ns = clock_get_time(in);
    int64_t left_ns = clock_get_time(in);
    int64_t own_ns = clock->watched.hardware_ns;
    if (!codec_finished(in) || !clock_is_valid_moment(clock, request.departed.now_ns) ||
        !clock_is_near(request.departed.hardware_ns, own_ns) ||
        !clock_is_near(arrived_ns, own_ns) || !clock_is_near(left_ns, own_ns)) {
        return;
    }
    struct clock_sample sample = clock_measure(clock->env, request.departed, arrived_ns, left_ns);
    sample.round = request.round;
    wall_clock_take_sample(clock, from, sample);
    if (request.number < CLOCK_EXCHANGES) {
        ask(clock->env, from, request.round, request.number + 1);
    }
}

static void receive(struct wall_clock *clock, node_id from, uint8_t type, struct reader *in)
{
    if (type == NTP_REQUEST) {
        on_request(clock, from, in);
    } else if (type == NTP_REPLY) {
        on_reply(clock, from, in);
    }
}

const struct clock_protocol ntp_protocol = {
    .poll = poll_servers,
    .receive = receive,
    .is_source = is_server,
};
