#include "coord/clock/median.h"

#include "base/retry.h"
#include "coord/clock/protocol.h"

/* A clock that has moved this far has been set. The others must hear of it, and at once. */
#define STEP_NS (250 * MILLISECOND)
/* Less is drift or slew, which is announced at intervals that grow with the cluster. */
#define DRIFT_NS (5 * MILLISECOND)
#define DRIFT_INTERVAL_NS SECOND
#define DRIFT_INTERVAL_PER_MEMBER_NS (50 * MILLISECOND)
/* Clocks this close count as agreeing. */
#define AGREEMENT_NS SECOND
#define NOISE_NS MILLISECOND

#define REPEAT_NS (200 * MILLISECOND)
#define READY_WITHIN_NS SECOND
/* An answer that took longer may have waited in a paused node, so it is asked for once more. */
#define PROMPT_ANSWER_NS (20 * MILLISECOND)

/* Times are real and monotonic. */
struct vote {
    int64_t offset_ns;
    int64_t valid_from_ns; /* the answer to an earlier question is out of date */
    int64_t round_trip_ns; /* of the latest answer, which it may be wrong by */
};

struct median {
    struct env *env;
    struct wall_clock *wall;
    struct membership *membership;
    struct median_options options;

    struct node_set peers;
    struct vote votes[NODE_ID_MAX + 1];
    /* Until they answer, these vote for the median that the node last knew, if it knew one. */
    struct node_set unheard;
    bool is_informed;
    bool is_ready;
    /* The median is this node's own offset, held between these two of the others'. */
    bool has_bounds;
    int64_t low_ns;
    int64_t high_ns;

    struct node_set absent;
    struct node_set to_ask;
    struct node_set asked_again;
    struct node_set behind;  /* they have not asked since its clock last moved */
    struct node_set to_tell; /* those of them that must be told until they do */
    int64_t told_offset_ns;
    int64_t told_ns;
    struct retry repeat;
    struct timer give_up;
};

ORDER_BY(compare_times, int64_t, *item)

static void find_bounds(struct median *median)
{
    int64_t offsets[NODE_ID_MAX];
    size_t count = 0;
    bool knows_one = median->is_informed || median->options.last_offset_ns != 0;
    NODE_SET_FOREACH (id, &median->peers) {
        if (knows_one || !node_set_has(&median->unheard, id)) {
            offsets[count++] = median->votes[id].offset_ns;
        }
    }
    qsort(offsets, count, sizeof *offsets, compare_times);
    median->low_ns = count > 1 ? offsets[count / 2 - 1] : INT64_MIN;
    median->high_ns = count > 0 ? offsets[count / 2] : INT64_MAX;
    median->has_bounds = true;
}

static int64_t median_offset_ns(struct median *median, int64_t own_ns)
{
    if (!median->has_bounds) {
        find_bounds(median);
    }
    REQUIRE(median->low_ns <= median->high_ns);
    return MIN(MAX(own_ns, median->low_ns), median->high_ns);
}

static struct node_set in_reach(const struct median *median, const struct node_set *nodes)
{
    return node_set_intersection(nodes, membership_reachable(median->membership));
}

static bool reaches_any(const struct median *median, const struct node_set *nodes)
{
    struct node_set reached = in_reach(median, nodes);
    return !node_set_is_empty(&reached);
}

static void ask(struct median *median, node_id peer)
{
    REQUIRE(node_set_has(&median->peers, peer));
    clock_put_time(env_begin_message(median->env, MEDIAN_ASK), env_real_now_ns(median->env));
    env_send(median->env, peer);
}

static void tell(struct median *median, const struct node_set *peers, bool is_step)
{
    struct node_set reached = in_reach(median, peers);
    codec_put_u8(env_begin_message(median->env, MEDIAN_MOVED), is_step);
    env_send_to_others(median->env, &reached);
}

static void repeat_later(struct median *median)
{
    if (!retry_is_waiting(&median->repeat)) {
        retry_await(&median->repeat, REPEAT_NS);
    }
}

static void catch_up(struct median *median, struct node_set among)
{
    among = in_reach(median, &among);
    struct node_set to_ask = node_set_intersection(&median->to_ask, &among);
    struct node_set to_tell = node_set_intersection(&median->to_tell, &among);
    NODE_SET_FOREACH (id, &to_ask) {
        ask(median, id);
    }
    tell(median, &to_tell, true);
    if (!node_set_is_empty(&to_ask) || !node_set_is_empty(&to_tell)) {
        repeat_later(median);
    }
}

static void repeat(void *context)
{
    struct median *median = context;
    catch_up(median, median->peers);
}

static void watch(struct median *median, int64_t own_ns, int64_t step_ns)
{
    int64_t moved_ns = magnitude(own_ns - median->told_offset_ns);
    if (moved_ns <= MIN(step_ns, DRIFT_NS)) {
        return;
    }
    int64_t now_ns = env_now_ns(median->env);
    int64_t interval_ns =
        MAX(DRIFT_INTERVAL_NS, node_set_count(&median->peers) * DRIFT_INTERVAL_PER_MEMBER_NS);
    if (moved_ns > step_ns) {
        median->to_tell = median->peers;
        repeat_later(median);
    } else if (now_ns - median->told_ns < interval_ns) {
        return;
    }
    tell(median, &median->peers, moved_ns > step_ns);
    median->behind = median->peers;
    median->told_offset_ns = own_ns;
    median->told_ns = now_ns;
}

/* Or the error of a slow link would outlast the link's slowness. */
static bool can_be_refined(const struct median *median, node_id peer)
{
    int64_t was_ns = env_from_real_ns(median->env, median->votes[peer].round_trip_ns);
    return was_ns > NOISE_NS + 2 * membership_round_trip_ns(median->membership, peer);
}

void median_watch(struct median *median, node_id peer)
{
    watch(median, wall_clock_offset_ns(median->wall), STEP_NS);
    if (node_set_has(&median->peers, peer) && can_be_refined(median, peer)) {
        ask(median, peer);
    }
}

void median_expect_step(struct median *median)
{
    watch(median, wall_clock_offset_ns(median->wall), NOISE_NS);
}

int64_t median_read_offset_ns(struct median *median)
{
    return median_offset_ns(median, wall_clock_offset_ns(median->wall));
}

int64_t median_read_ns(struct median *median)
{
    return env_real_now_ns(median->env) + median_read_offset_ns(median);
}

static void become_ready(void *context)
{
    struct median *median = context;
    if (!median->is_ready) {
        median->is_ready = true;
        env_stop_timer(median->env, &median->give_up);
        env_defer(median->env, median->options.ready);
    }
}

static void become_informed(struct median *median, int64_t offset_ns)
{
    REQUIRE(!median->is_informed);
    NODE_SET_FOREACH (id, &median->unheard) {
        median->votes[id].offset_ns = offset_ns;
    }
    median->is_informed = true;
    median->has_bounds = false;
    become_ready(median);
}

/* How many of these peers, and this node, have an offset in that range. */
static unsigned count_between(const struct median *median, const struct node_set *peers,
                              int64_t own_ns, int64_t least_ns, int64_t most_ns)
{
    unsigned count = own_ns >= least_ns && own_ns <= most_ns;
    NODE_SET_FOREACH (id, peers) {
        count += median->votes[id].offset_ns >= least_ns && median->votes[id].offset_ns <= most_ns;
    }
    return count;
}

/* The unheard cannot move a median on which a majority of all members agrees. */
static void conclude_if_all_answered(struct median *median)
{
    if (median->is_informed || reaches_any(median, &median->unheard)) {
        return;
    }
    struct node_set heard = node_set_difference(&median->peers, &median->unheard);
    int64_t own_ns = wall_clock_offset_ns(median->wall);
    int64_t offset_ns = median_offset_ns(median, own_ns);
    unsigned agreeing =
        count_between(median, &heard, own_ns, offset_ns - AGREEMENT_NS, offset_ns + AGREEMENT_NS);
    if (node_set_is_empty(&median->unheard) || 2 * agreeing > node_set_count(&median->peers) + 1) {
        become_informed(median, offset_ns);
    }
    become_ready(median);
}

static void on_moved(struct median *median, node_id from, struct reader *in)
{
    bool is_step = codec_get_u8(in) != 0;
    if (!codec_finished(in)) {
        return;
    }
    if (is_step) {
        median->votes[from].valid_from_ns = env_real_now_ns(median->env);
        node_set_add(&median->to_ask, from);
        node_set_remove(&median->asked_again, from);
        repeat_later(median);
    }
    ask(median, from);
}

static void on_ask(struct median *median, node_id from, struct reader *in)
{
    int64_t asked_ns = clock_get_time(in);
    if (!codec_finished(in)) {
        return;
    }
    node_set_remove(&median->to_tell, from);
    node_set_remove(&median->behind, from);
    int64_t own_ns = wall_clock_offset_ns(median->wall);
    int64_t now_ns = env_real_now_ns(median->env);
    struct buffer *out = env_begin_message(median->env, MEDIAN_ANSWER);
    clock_put_time(out, asked_ns);
    clock_put_time(out, now_ns + own_ns);
    clock_put_time(out, now_ns + median_offset_ns(median, own_ns));
    codec_put_u8(out, median->is_informed);
    env_send(median->env, from);
}

static void on_answer(struct median *median, node_id from, struct reader *in)
{
    int64_t asked_ns = clock_get_time(in);
    int64_t its_clock_ns = clock_get_time(in);
    int64_t its_median_ns = clock_get_time(in);
    bool is_informed = codec_get_u8(in) != 0;
    int64_t now_ns = env_real_now_ns(median->env);
    int64_t own_ns = now_ns + median->told_offset_ns;
    struct vote *vote = &median->votes[from];
    if (!codec_finished(in) || asked_ns < vote->valid_from_ns || asked_ns > now_ns ||
        !clock_is_near(its_clock_ns, own_ns) || !clock_is_near(its_median_ns, own_ns)) {
        return;
    }
    /* The clock was read between question and answer. A vote that fits stays as it is, so that a
     * slow link cannot move it. */
    bool fits =
        vote->offset_ns >= its_clock_ns - now_ns && vote->offset_ns <= its_clock_ns - asked_ns;
    if (!fits) {
        vote->offset_ns = its_clock_ns - (asked_ns + (now_ns - asked_ns) / 2);
    }
    REQUIRE(vote->offset_ns >= its_clock_ns - now_ns && vote->offset_ns <= its_clock_ns - asked_ns);
    vote->valid_from_ns = asked_ns;
    vote->round_trip_ns = now_ns - asked_ns;
    median->has_bounds = false;
    node_set_remove(&median->unheard, from);
    bool is_rough = env_from_real_ns(median->env, now_ns - asked_ns) > PROMPT_ANSWER_NS;
    if (!fits && is_rough && !node_set_has(&median->asked_again, from)) {
        node_set_add(&median->asked_again, from);
        vote->valid_from_ns = now_ns;
        ask(median, from);
    } else {
        node_set_remove(&median->to_ask, from);
    }
    if (is_informed && !median->is_informed) {
        become_informed(median, vote->offset_ns + (its_median_ns - its_clock_ns));
    }
    conclude_if_all_answered(median);
}

static void receive(void *context, struct message *message)
{
    static void (*const handlers[])(struct median *, node_id, struct reader *) = {on_moved, on_ask,
                                                                                  on_answer};
    struct median *median = context;
    if (node_set_has(&median->peers, message->from)) {
        watch(median, wall_clock_offset_ns(median->wall), STEP_NS);
        handlers[message->type - MEDIAN_MOVED](median, message->from, &message->body);
    }
}

const struct route median_routes[] = {
    {MEDIAN_MOVED, "clock-moved", receive, .fields = "step:flag"},
    {MEDIAN_ASK, "clock-ask", receive, .fields = ""},
    {MEDIAN_ANSWER, "clock-answer", receive,
     .fields = "_asked:us clock_us:us median_us:us informed:flag"},
    {0},
};

/* One that was out of reach has missed what was announced meanwhile. */
static void on_peer_changed(void *context, node_id peer)
{
    struct median *median = context;
    if (!node_set_has(membership_reachable(median->membership), peer)) {
        node_set_add(&median->absent, peer);
        conclude_if_all_answered(median);
    } else if (node_set_has(&median->absent, peer)) {
        node_set_remove(&median->absent, peer);
        if (node_set_has(&median->behind, peer)) {
            node_set_add(&median->to_tell, peer);
        }
        catch_up(median, node_set_of(peer));
    }
}

bool median_is_ready(const struct median *median)
{
    return median->is_ready;
}

bool median_has_news(struct median *median)
{
    bool has_stepped =
        magnitude(wall_clock_offset_ns(median->wall) - median->told_offset_ns) > STEP_NS;
    return reaches_any(median, &median->to_ask) ||
           reaches_any(median, has_stepped ? &median->peers : &median->to_tell);
}

bool median_is_sure(struct median *median)
{
    /* The last known vote of a node out of reach may be far from what its clock says now. */
    struct node_set reached = in_reach(median, &median->peers);
    int64_t own_ns = wall_clock_offset_ns(median->wall);
    unsigned as_late = count_between(median, &reached, own_ns,
                                     median_offset_ns(median, own_ns) - AGREEMENT_NS, INT64_MAX);
    return median->is_informed && 2 * as_late > node_set_count(&reached) + 1 &&
           !median_has_news(median);
}

void median_adopt(struct median *median)
{
    int64_t offset_ns = median_read_offset_ns(median);
    struct node_set added = node_set_difference(&median->options.plan->members, &median->peers);
    median->peers = median->options.plan->members;
    node_set_remove(&median->peers, median->env->self);
    node_set_remove(&added, median->env->self);
    NODE_SET_FOREACH (id, &added) {
        median->votes[id] = (struct vote){offset_ns, env_real_now_ns(median->env), 0};
    }
    median->unheard = node_set_intersection(&median->unheard, &median->peers);
    median->unheard = node_set_union(&median->unheard, &added);
    median->to_ask = node_set_intersection(&median->to_ask, &median->peers);
    median->to_tell = node_set_intersection(&median->to_tell, &median->peers);
    median->has_bounds = false;
}

struct median *median_create(struct env *env, struct wall_clock *wall,
                             struct membership *membership, struct median_options options)
{
    struct median *median = memory_zeroed(1, sizeof *median);
    median->env = env;
    median->wall = wall;
    median->membership = membership;
    median->options = options;
    median->told_offset_ns = wall_clock_offset_ns(wall);
    median->told_ns = env_now_ns(env);
    retry_init(&median->repeat, env, 0, repeat, median);
    median->give_up = timer_make(become_ready, median);
    median->is_informed = median->is_ready = options.founding;
    median_adopt(median);
    if (!options.founding) {
        NODE_SET_FOREACH (id, &median->peers) {
            median->votes[id].offset_ns = options.last_offset_ns;
        }
        /* Any clock may have been set while it was down, its own too. */
        median->to_ask = median->peers;
        median->to_tell = options.cold_start ? (struct node_set){0} : median->peers;
        /* A member that has yet to hear of this node drops its question. */
        median->absent = median->to_tell;
        retry_await(&median->repeat, 0);
        env_start_timer(env, &median->give_up, READY_WITHIN_NS);
        conclude_if_all_answered(median);
    }
    router_add(&env->router, median_routes, median);
    membership_observe(membership, (struct membership_observer){median, on_peer_changed});
    return median;
}

void median_destroy(struct median *median)
{
    retry_stop(&median->repeat);
    env_stop_timer(median->env, &median->give_up);
    env_cancel_deferred(median->env, median->options.ready);
    free(median);
}

void median_verify(const struct median *median)
{
    REQUIRE(!node_set_has(&median->peers, median->env->self));
    REQUIRE_IF(median->is_informed, median->is_ready);
    /* Requests wait until it is ready, so that must come. */
    REQUIRE(median->is_ready != timer_is_running(&median->give_up));
}
