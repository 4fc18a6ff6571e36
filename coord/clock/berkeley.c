/*
 * The Berkeley algorithm. Nobody knows the true time. The leader polls every node's clock, allowing
 * half the round trip, averages those that are near the median, and tells each node how far it is
 * from that average.
 *
 * It is the hardware clocks that are averaged. So the errors of one round are not fed into the
 * next, and a new leader finds the same time as the old one.
 */
#include "coord/clock/protocol.h"

/* A clock this far from the median is left out of the average, until it is well inside again. With
 * one limit, noise would move a clock in and out, and the average with it. */
#define OUTLIER_NS (1500 * MILLISECOND)
#define READMITTED_NS (1250 * MILLISECOND)

/* The narrowest of one node's readings in this round. */
struct reading {
    node_id node;
    uint8_t exchanges;
    struct clock_moment departed; /* of the poll that is unanswered */
    int64_t taken_ns;             /* on that node's monotonic clock */
    int64_t ahead_ns;             /* of the leader's clock */
    int64_t radius_ns;
};

struct berkeley {
    int64_t began_ns;
    ARRAY(struct reading) readings; /* in order of id; none between rounds */
    size_t awaited;
    struct node_set outliers;
    struct timer deadline;
};

static node_id leader_of(const struct wall_clock *clock)
{
    return coord_leader(clock->coord).id;
}

static bool leads(const struct wall_clock *clock)
{
    return leader_of(clock) == clock->env->self;
}

static void send_poll(struct env *env, struct reading *reading)
{
    reading->departed = clock_depart(env);
    clock_put_time(env_begin_message(env, BERKELEY_POLL), reading->departed.now_ns);
    env_send(env, reading->node);
}

static int compare_clocks(const void *left, const void *right)
{
    int64_t a = ((const struct reading *)left)->ahead_ns;
    int64_t b = ((const struct reading *)right)->ahead_ns;
    return (a > b) - (a < b);
}

static int compare_nodes(const void *left, const void *right)
{
    return ((const struct reading *)left)->node - ((const struct reading *)right)->node;
}

/* Of two in the middle, the one nearer to the leader's own clock. */
static int64_t median_ns(const struct reading *readings, size_t count)
{
    struct reading *sorted = memory_allocate(count * sizeof *sorted);
    memcpy(sorted, readings, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_clocks);
    int64_t low_ns = sorted[(count - 1) / 2].ahead_ns;
    int64_t high_ns = sorted[count / 2].ahead_ns;
    free(sorted);
    return magnitude(low_ns) <= magnitude(high_ns) ? low_ns : high_ns;
}

static struct reading average(const struct reading *readings, size_t count,
                              struct node_set *outliers)
{
    int64_t middle_ns = median_ns(readings, count);
    struct reading sum = {0};
    int64_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        node_id id = readings[i].node;
        if (magnitude(readings[i].ahead_ns - middle_ns) >
            (node_set_has(outliers, id) ? READMITTED_NS : OUTLIER_NS)) {
            node_set_add(outliers, id);
        } else {
            node_set_remove(outliers, id);
            sum.ahead_ns += readings[i].ahead_ns - middle_ns;
            sum.radius_ns += readings[i].radius_ns;
            kept++;
        }
    }
    kept = MAX(kept, 1);
    return (struct reading){.ahead_ns = middle_ns + sum.ahead_ns / kept,
                            .radius_ns = sum.radius_ns / kept + CLOCK_PRECISION_NS};
}

static void end_round(void *context)
{
    struct wall_clock *clock = context;
    struct berkeley *berkeley = clock->state;
    struct reading *readings = berkeley->readings.items;
    size_t count = 0;
    for (size_t i = 0; i < berkeley->readings.count; i++) {
        if (readings[i].exchanges > 0) {
            readings[count++] = readings[i];
        }
    }
    berkeley->readings.count = 0;
    env_stop_timer(clock->env, &berkeley->deadline);
    if (count == 0 || berkeley->began_ns < clock->valid_from_ns) {
        return;
    }
    struct reading mean = average(readings, count, &berkeley->outliers);
    for (size_t i = 0; i < count; i++) {
        struct buffer *out = env_begin_message(clock->env, BERKELEY_ADJUST);
        clock_put_time(out, readings[i].taken_ns);
        clock_put_time(out, mean.ahead_ns - readings[i].ahead_ns);
        clock_put_time(out, mean.radius_ns + readings[i].radius_ns);
        env_send(clock->env, readings[i].node);
    }
}

/* However many ask, there is one round at a time, and a pause between two. */
static void begin_round(struct wall_clock *clock)
{
    struct berkeley *berkeley = clock->state;
    struct env *env = clock->env;
    int64_t now_ns = env_real_now_ns(env);
    if (berkeley->readings.count > 0 ||
        env_from_real_ns(env, now_ns - berkeley->began_ns) < CLOCK_POLL_MIN_NS) {
        return;
    }
    const struct membership *membership = coord_membership(clock->coord);
    int64_t timeout_ns = 0;
    berkeley->began_ns = now_ns;
    berkeley->awaited = 0;
    NODE_SET_FOREACH (id, membership_reachable(membership)) {
        struct reading reading = {.node = id, .exchanges = CLOCK_EXCHANGES, .taken_ns = now_ns};
        if (id != env->self) {
            reading.exchanges = 0;
            send_poll(env, &reading);
            berkeley->awaited++;
            timeout_ns = MAX(timeout_ns, membership_timeout_ns(membership, id));
        }
        ARRAY_PUSH(&berkeley->readings, reading);
    }
    env_start_timer(env, &berkeley->deadline, CLOCK_EXCHANGES * timeout_ns + 1);
}

/* A follower that is content waits to be polled. */
static void poll_or_ask(struct wall_clock *clock)
{
    if (leads(clock)) {
        begin_round(clock);
    } else if (leader_of(clock) != NODE_NONE && wall_clock_interval_ns(clock) < CLOCK_POLL_MAX_NS) {
        env_begin_message(clock->env, BERKELEY_ASK);
        env_send(clock->env, leader_of(clock));
    }
}

static void on_poll(struct wall_clock *clock, node_id from, struct reader *in)
{
    int64_t polled_ns = clock_get_time(in);
    if (codec_finished(in)) {
        struct clock_moment moment = clock_depart(clock->env);
        struct buffer *out = env_begin_message(clock->env, BERKELEY_READING);
        clock_put_time(out, polled_ns);
        clock_put_time(out, moment.now_ns);
        clock_put_time(out, moment.hardware_ns);
        env_send(clock->env, from);
    }
}

static void on_reading(struct wall_clock *clock, node_id from, struct reader *in)
{
    struct berkeley *berkeley = clock->state;
    int64_t polled_ns = clock_get_time(in);
    int64_t taken_ns = clock_get_time(in);
    int64_t hardware_ns = clock_get_time(in);
    if (!codec_finished(in) || berkeley->readings.count == 0 ||
        !clock_is_near(hardware_ns, clock->watched.hardware_ns)) {
        return;
    }
    struct reading *reading = bsearch(&(struct reading){.node = from}, berkeley->readings.items,
                                      berkeley->readings.count, sizeof *reading, compare_nodes);
    if (reading == NULL || reading->departed.now_ns != polled_ns) {
        return;
    }
    struct clock_sample sample =
        clock_measure(clock->env, reading->departed, hardware_ns, hardware_ns);
    if (reading->exchanges++ == 0 || sample.radius_ns < reading->radius_ns) {
        reading->taken_ns = taken_ns;
        reading->ahead_ns = sample.offset_ns;
        reading->radius_ns = sample.radius_ns;
    }
    if (reading->exchanges < CLOCK_EXCHANGES) {
        send_poll(clock->env, reading);
    } else if (--berkeley->awaited == 0) {
        end_round(clock);
    }
}

static void on_adjust(struct wall_clock *clock, node_id from, struct reader *in)
{
    struct clock_sample sample;
    sample.round = sample.at_ns = clock_get_time(in);
    sample.offset_ns = clock_get_time(in);
    sample.radius_ns = clock_get_time(in);
    if (codec_finished(in) && clock_is_valid_moment(clock, sample.at_ns) &&
        clock_is_near(sample.offset_ns, 0) && sample.radius_ns >= 0 &&
        clock_is_near(sample.radius_ns, 0)) {
        wall_clock_take_sample(clock, from, sample);
    }
}

static void receive(struct wall_clock *clock, node_id from, uint8_t type, struct reader *in)
{
    if (type == BERKELEY_POLL) {
        on_poll(clock, from, in);
    } else if (type == BERKELEY_READING) {
        on_reading(clock, from, in);
    } else if (type == BERKELEY_ADJUST) {
        on_adjust(clock, from, in);
    } else if (type == BERKELEY_ASK && leads(clock)) {
        begin_round(clock);
    }
}

static void *create(struct wall_clock *clock)
{
    struct berkeley *berkeley = memory_allocate(sizeof *berkeley);
    *berkeley = (struct berkeley){.deadline = timer_make(end_round, clock)};
    return berkeley;
}

static void destroy(struct wall_clock *clock)
{
    struct berkeley *berkeley = clock->state;
    env_stop_timer(clock->env, &berkeley->deadline);
    ARRAY_FREE(&berkeley->readings);
    free(berkeley);
}

const struct clock_protocol berkeley_protocol = {
    .create = create,
    .destroy = destroy,
    .poll = poll_or_ask,
    .receive = receive,
    .is_source = leads,
};
