#include "tests/support/contenders.h"

static void ask(struct contender *contender)
{
    contender->fence = 0;
    contender->grants_when_asked = contender->contest->grants;
    sim_send(contender->client, "LOCK contested %lld", (long long)contender->lease_ms);
}

static void release(void *context)
{
    struct contender *contender = context;
    sim_send(contender->client, "UNLOCK contested %llu", (unsigned long long)contender->fence);
}

static void take_grant(struct contender *contender, const char *reply)
{
    struct contest *contest = contender->contest;
    if (reply[0] != ':') {
        FAIL("LOCK answered %s", reply);
    }
    contender->fence = strtoull(reply + 1, NULL, 10);
    contender->most_overtaken =
        MAX(contender->most_overtaken, contest->grants - contender->grants_when_asked);
    contender->grants++;
    contest->grants++;
    struct sim_world *world = contest->cluster->world;
    timer_start(sim_timers(world), &contender->hold, sim_now_ns(world) + contest->hold_ns);
}

static void on_input(void *context)
{
    struct contender *contender = context;
    struct buffer *received = sim_client_received(contender->client);
    if (received->size == 0 || received->data[received->size - 1] != '\n') {
        return;
    }
    if (contender->fence == 0) {
        take_grant(contender, buffer_text(received));
    } else if (received->data[0] == ':') {
        ask(contender);
    } else {
        release(contender);
    }
    buffer_clear(received);
}

static void destroy(void *context)
{
    struct contest *contest = context;
    for (size_t i = 0; i < contest->count; i++) {
        timer_stop(sim_timers(contest->cluster->world), &contest->contenders[i].hold);
        sim_client_close(contest->contenders[i].client);
    }
    free(contest);
}

struct contest *contest_create(struct sim_cluster *cluster, int64_t hold_ns)
{
    struct contest *contest = memory_zeroed(1, sizeof *contest);
    contest->cluster = cluster;
    contest->hold_ns = hold_ns;
    test_defer(destroy, contest);
    return contest;
}

struct contender *contest_join(struct contest *contest, node_id id, int64_t lease_ms)
{
    CHECK(contest->count < COUNT_OF(contest->contenders));
    struct contender *contender = &contest->contenders[contest->count++];
    *contender = (struct contender){
        .contest = contest,
        .client = sim_client_connect(contest->cluster->world, id, on_input, contender),
        .node = id,
        .lease_ms = lease_ms,
        .hold = timer_make(release, contender),
    };
    ask(contender);
    return contender;
}

void contest_check_all_served(struct contest *contest, int64_t limit_ns)
{
    struct sim_world *world = contest->cluster->world;
    int64_t deadline_ns = sim_now_ns(world) + limit_ns;
    uint64_t before[COUNT_OF(contest->contenders)] = {0};
    for (size_t i = 0; i < contest->count; i++) {
        before[i] = contest->contenders[i].grants;
    }
    for (size_t i = 0; i < contest->count; i++) {
        const struct contender *contender = &contest->contenders[i];
        while (contender->grants == before[i] && sim_state(world, contender->node) == SIM_RUNNING &&
               !sim_client_hung_up(contender->client)) {
            if (sim_now_ns(world) >= deadline_ns) {
                FAIL("a waiter on node %u was not served in time", contender->node);
            }
            sim_run_for(world, MILLISECOND);
        }
    }
}
