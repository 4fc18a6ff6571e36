/* The simulator itself, with nodes that note what reaches them and echo what clients write. */
#include "sim/client.h"
#include "sim/disk.h"
#include "tests/support/test.h"

#include <errno.h>

enum {
    NODES = 3,
    /* A message is a type, a lane and a number. */
    PLAIN = 1,
    RELAYED, /* to a random node, counting down */
    COUNTED, /* in any order, and any number of times */
    FATAL,   /* the filter kills its sender */
};

struct probe {
    struct env *env;
    uint64_t message_count;
    uint64_t overtaken_count;
    uint64_t last_number[2]; /* by lane */
    struct node_set deaths;
    struct env_client *client;
    unsigned input_count;
    unsigned drained_count;
    bool lanes_crossed;
    bool ended;
    bool gone;
    bool synced;
};

static struct sim_world *world;
static struct probe probes[NODES + 1];

static void send_number(node_id from, node_id to, uint8_t type, enum env_lane lane, uint64_t number)
{
    struct env *env = probes[from].env;
    struct buffer *out = env_begin_message(env, type);
    codec_put_u8(out, lane);
    codec_put_u64(out, number);
    env->operations->send(env, to, lane, buffer_slice(out));
}

static void on_message(void *context, node_id from, uint32_t incarnation, struct slice message)
{
    struct probe *probe = context;
    CHECK(from != NODE_NONE && incarnation > 0);
    struct reader in = codec_reader(message);
    uint8_t type = codec_get_u8(&in);
    uint8_t lane = codec_get_u8(&in);
    uint64_t number = codec_get_u64(&in);
    probe->message_count++;
    if (type == PLAIN) {
        CHECK(number > probe->last_number[lane]);
        probe->lanes_crossed |= number < probe->last_number[!lane];
        probe->last_number[lane] = number;
    } else if (type == COUNTED) {
        probe->overtaken_count += number < probe->last_number[lane];
        probe->last_number[lane] = MAX(probe->last_number[lane], number);
    } else if (number > 0) {
        node_id to = (node_id)random_between(&probe->env->random, 1, NODES);
        send_number(probe->env->self, to, RELAYED, lane, number - 1);
    } else if (lane == ENV_LANE_BULK) {
        send_number(probe->env->self, from, FATAL, ENV_LANE_FAST, 0);
        send_number(probe->env->self, from, PLAIN, ENV_LANE_FAST, 1);
    }
}

static void on_death(void *context, node_id peer, uint32_t incarnation)
{
    CHECK(incarnation > 0);
    node_set_add(&((struct probe *)context)->deaths, peer);
}

static void *on_opened(void *context, struct env_client *client)
{
    ((struct probe *)context)->client = client;
    return context;
}

static void on_input(void *session, struct slice bytes)
{
    struct probe *probe = session;
    probe->input_count++;
    probe->env->operations->client_write(probe->env, probe->client, bytes, false);
}

static void on_drained(void *session)
{
    ((struct probe *)session)->drained_count++;
}

static void on_ended(void *session, bool gone)
{
    struct probe *probe = session;
    probe->ended = true;
    probe->gone = gone;
}

static void on_terminate(void *context)
{
    struct env *env = ((struct probe *)context)->env;
    env->operations->exit(env, NULL);
    send_number(env->self, 1, PLAIN, ENV_LANE_FAST, 1);
}

static bool boot(void *context, struct env *env, struct env_handler *handler, struct error *error)
{
    struct probe *probe = (struct probe *)context + env->self;
    *probe = (struct probe){.env = env};
    *handler =
        (struct env_handler){probe,    on_message,   on_death, on_opened, on_input, on_drained,
                             on_ended, on_terminate, NULL,     NULL,      NULL};
    struct slice contents;
    return !sim_disk_read(world, env->self, "broken", &contents) || error_set(error, "broken");
}

static bool filter(void *context, node_id from, node_id to, struct slice message)
{
    CHECK(context == probes && to != NODE_NONE);
    if (message.data[0] == FATAL) {
        sim_kill(world, from, false);
    }
    return message.data[0] != FATAL;
}

static void destroy_world(void *context)
{
    sim_destroy(*(struct sim_world **)context);
    world = NULL;
}

static void start_world(uint64_t seed)
{
    if (world != NULL) {
        sim_destroy(world);
    } else {
        test_defer(destroy_world, &world);
    }
    world = sim_create(&(struct sim_options){
        .seed = seed, .node_count = NODES, .context = probes, .boot = boot, .filter = filter});
    for (unsigned id = 1; id <= NODES; id++) {
        CHECK(sim_start(world, (node_id)id));
    }
}

static void add_fault(struct link_rule rule, node_id from, node_id to)
{
    struct error error;
    node_set_add(&rule.from, from);
    node_set_add(&rule.to, to);
    CHECK(link_faults_add(sim_faults(world), sim_hits(world), &rule, &error));
}

static uint64_t digest_of_run(uint64_t seed)
{
    start_world(seed);
    add_fault((struct link_rule){.kind = LINK_DROP, .chance = LINK_CERTAIN / 100}, 1, 2);
    sim_client_write(sim_client_connect(world, 1, NULL, NULL), slice_of_text("hello"));
    for (int i = 0; i < 20; i++) {
        send_number(1, 2, RELAYED, ENV_LANE_FAST, 500);
    }
    sim_run_for(world, 2 * MILLISECOND);
    sim_power_cut(world, 3);
    CHECK(sim_start(world, 3));
    sim_run_for(world, SECOND);
    CHECK(sim_messages_sent(world) > 1000);
    return sim_digest(world);
}

TEST(a_seed_fixes_a_run)
{
    uint64_t digest = digest_of_run(1);
    CHECK(digest != digest_of_run(2));
    CHECK(digest == digest_of_run(1));
}

TEST(each_lane_keeps_its_order_under_jitter)
{
    start_world(1);
    add_fault((struct link_rule){.kind = LINK_DELAY, .delay_ns = SECOND, .jitter_ns = MILLISECOND},
              1, 2);
    for (uint64_t number = 1; number <= 1000; number++) {
        send_number(1, 2, PLAIN, number % 2, number);
        sim_run_for(world, 100 * MICROSECOND);
    }
    sim_run_for(world, 898 * MILLISECOND);
    CHECK_EQUAL(probes[2].message_count, 0);
    sim_run_for(world, 104 * MILLISECOND);
    CHECK_EQUAL(probes[2].message_count, 1000);
    CHECK(probes[2].lanes_crossed);
}

static void send_counted(uint64_t count)
{
    for (uint64_t number = 1; number <= count; number++) {
        send_number(1, 2, COUNTED, ENV_LANE_FAST, number);
    }
}

TEST(a_copy_follows_at_once_or_comes_late)
{
    for (int64_t late_ns = 0; late_ns <= SECOND; late_ns += SECOND) {
        start_world(1);
        add_fault(
            (struct link_rule){.kind = LINK_DUPLICATE, .chance = LINK_CERTAIN, .late_ns = late_ns},
            1, 2);
        send_counted(100);
        sim_run_for(world, MILLISECOND);
        CHECK(late_ns > 0 ? probes[2].message_count < 105 : probes[2].message_count == 200);
        sim_run_for(world, SECOND);
        CHECK_EQUAL(probes[2].message_count, 200);
        CHECK(late_ns > 0 ? probes[2].overtaken_count >= 99 : probes[2].overtaken_count == 0);
    }
}

TEST(reordered_messages_overtake_and_healing_lets_them_go)
{
    start_world(1);
    add_fault((struct link_rule){.kind = LINK_REORDER, .late_ns = SECOND}, 1, 2);
    send_counted(1000);
    sim_hurry_messages(world);
    sim_run_for(world, 500 * MILLISECOND);
    CHECK(probes[2].message_count > 400 && probes[2].message_count < 600);
    link_faults_heal(sim_faults(world));
    sim_hurry_messages(world);
    sim_run_for(world, MILLISECOND);
    CHECK_EQUAL(probes[2].message_count, 1000);
    CHECK(probes[2].overtaken_count > 900);
}

TEST(a_shorter_delay_replaces_the_wait_of_held_messages)
{
    start_world(1);
    add_fault((struct link_rule){.kind = LINK_DELAY, .delay_ns = MINUTE}, 1, 2);
    send_counted(100);
    add_fault((struct link_rule){.kind = LINK_DELAY, .delay_ns = SECOND}, 1, 2);
    sim_hurry_messages(world);
    sim_run_for(world, 990 * MILLISECOND);
    CHECK_EQUAL(probes[2].message_count, 0);
    sim_run_for(world, 20 * MILLISECOND);
    CHECK(probes[2].message_count == 100 && probes[2].overtaken_count == 0);
}

TEST(a_file_is_cut_short_by_a_share_of_what_precedes_its_zeros)
{
    start_world(1);
    struct slice contents;
    sim_disk_write(world, 1, "file", slice_of("0123456789\0\0\0\0\0\0", 16));
    sim_disk_cut_short(world, 1, "file", LINK_CERTAIN * 3 / 10);
    sim_disk_cut_short(world, 1, "missing", LINK_CERTAIN);
    sim_power_cut(world, 1);
    CHECK(sim_disk_read(world, 1, "file", &contents));
    CHECK(slice_equal(contents, slice_of_text("0123456")));
}

TEST(a_paused_node_gets_a_bounded_queue_when_it_resumes)
{
    start_world(1);
    sim_pause(world, 2);
    for (uint64_t number = 1; number <= 100000; number++) {
        send_number(1, 2, PLAIN, ENV_LANE_FAST, number);
    }
    sim_kill(world, 1, false);
    sim_run_for(world, MINUTE);
    CHECK_EQUAL(probes[2].message_count, 0);
    sim_resume(world, 2);
    sim_run_for(world, 0);
    CHECK(probes[2].message_count > 10000 && probes[2].message_count < 100000);
    CHECK(node_set_has(&probes[2].deaths, 1));
}

TEST(nothing_reaches_a_process_started_after_the_send)
{
    start_world(1);
    send_number(1, 2, PLAIN, ENV_LANE_FAST, 1);
    sim_kill(world, 2, false);
    send_number(1, 2, PLAIN, ENV_LANE_FAST, 2);
    CHECK(sim_start(world, 2));
    send_number(1, 2, PLAIN, ENV_LANE_FAST, 3);
    sim_run_for(world, SECOND);
    CHECK_EQUAL(probes[2].env->incarnation, 2);
    CHECK_EQUAL(probes[2].message_count, 1);
    CHECK_EQUAL(probes[2].last_number[ENV_LANE_FAST], 3);
}

TEST(a_cut_or_a_silent_kill_hides_a_death)
{
    start_world(1);
    add_fault((struct link_rule){.kind = LINK_CUT}, 3, 1);
    sim_kill(world, 3, false);
    sim_run_for(world, SECOND);
    CHECK(node_set_has(&probes[2].deaths, 3));
    sim_kill(world, 2, true);
    sim_run_for(world, SECOND);
    CHECK(node_set_is_empty(&probes[1].deaths));
}

TEST(a_clean_exit_sends_its_messages_and_a_kill_in_mid_turn_does_not)
{
    start_world(1);
    send_number(1, 2, RELAYED, ENV_LANE_BULK, 0);
    sim_run_for(world, SECOND);
    CHECK_EQUAL(sim_state(world, 2), SIM_DEAD);
    CHECK_EQUAL(probes[1].message_count, 0);
    sim_terminate(world, 3);
    sim_run_for(world, SECOND);
    CHECK_EQUAL(probes[1].message_count, 1);
    CHECK_EQUAL(node_set_count(&probes[1].deaths), 2);

    sim_disk_write(world, 3, "broken", slice_of_text(""));
    CHECK(!sim_start(world, 3) && sim_program(world, 3) == NULL);
    CHECK_TEXT(sim_failure(world, 3), "broken");
}

static void note_time(void *context)
{
    *(int64_t *)context = sim_now_ns(world);
}

TEST(timers_fire_on_true_time_and_skew_moves_only_the_wall_clock)
{
    start_world(1);
    int64_t start_ns = sim_now_ns(world);
    int64_t fired_ns[3] = {0};
    struct timer timers[] = {timer_make(note_time, &fired_ns[0]),
                             timer_make(note_time, &fired_ns[1]),
                             timer_make(note_time, &fired_ns[2])};
    timer_start(sim_timers(world), &timers[0], start_ns + 7);
    env_start_timer(probes[1].env, &timers[1], SECOND);
    env_start_timer(probes[2].env, &timers[2], SECOND);
    sim_skew(world, 1, -HOUR);
    sim_pause(world, 2);
    sim_run_for(world, MINUTE);
    sim_resume(world, 2);
    sim_run_for(world, MINUTE);
    CHECK_EQUAL(fired_ns[0] - start_ns, 7);
    CHECK_EQUAL(fired_ns[1] - start_ns, SECOND);
    CHECK_EQUAL(fired_ns[2] - start_ns, MINUTE);
    CHECK_EQUAL(env_wall_ns(probes[2].env) - env_wall_ns(probes[1].env), HOUR);
}

static void count_change(void *context)
{
    ++*(unsigned *)context;
}

TEST(client_bytes_arrive_whole_in_pieces_and_under_back_pressure)
{
    start_world(1);
    static uint8_t bytes[1 << 20];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)(i % 251);
    }
    unsigned changes = 0;
    struct probe *probe = &probes[1];
    struct sim_client *client = sim_client_connect(world, 1, count_change, &changes);
    sim_client_set_reading(client, false);
    sim_client_write(client, slice_of(bytes, sizeof bytes));
    sim_client_half_close(client);
    sim_run_for(world, SECOND);
    CHECK(probe->input_count > 16 && probe->ended && !probe->gone);
    CHECK_EQUAL(probe->env->operations->client_backlog(probe->env, probe->client), sizeof bytes);
    CHECK_EQUAL(changes + probe->drained_count, 0);

    sim_client_set_reading(client, true);
    sim_run_for(world, SECOND);
    CHECK_BYTES(buffer_slice(sim_client_received(client)), slice_of(bytes, sizeof bytes));
    CHECK(changes == 1 && probe->drained_count == 1 && !sim_client_hung_up(client));
    sim_kill(world, 1, false);
    sim_run_for(world, SECOND);
    CHECK(changes == 2 && sim_client_hung_up(client));
    CHECK(sim_client_connect(world, 1, NULL, NULL) == NULL);
}

TEST(a_node_that_is_not_reading_still_sees_a_hang_up)
{
    start_world(1);
    struct probe *probe = &probes[1];
    struct sim_client *client = sim_client_connect(world, 1, NULL, NULL);
    sim_run_for(world, SECOND);
    probe->env->operations->client_set_reading(probe->env, probe->client, false);
    sim_client_write(client, slice_of_text("unread"));
    sim_client_close(client);
    sim_run_for(world, SECOND);
    CHECK(probe->input_count == 0 && probe->gone);
    probe->env->operations->client_close(probe->env, probe->client);
    sim_run_for(world, SECOND);
}

static void on_synced(void *context, int error)
{
    ((struct probe *)context)->synced = error == 0;
}

static struct env_file *create_file(const char *name)
{
    struct env_file *file;
    uint64_t size;
    CHECK_EQUAL(probes[1].env->operations->file_open(probes[1].env, name, true, &file, &size), 0);
    return file;
}

static int fill(struct env_file *file, uint64_t offset, char letter)
{
    char block[2048];
    memset(block, letter, sizeof block);
    return probes[1].env->operations->file_write(probes[1].env, file, offset,
                                                 slice_of(block, sizeof block));
}

TEST(a_power_cut_keeps_what_was_synced_and_any_part_of_the_rest)
{
    unsigned lost = 0, kept = 0, torn = 0, holed = 0, uncreated = 0, unremoved = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        start_world(seed);
        struct env *env = probes[1].env;
        env->operations->file_close(env, create_file("removed"));
        struct env_file *file = create_file("data");
        CHECK_EQUAL(fill(file, 0, 'a'), 0);
        env->operations->file_sync(env, file, on_synced, &probes[1]);
        CHECK_EQUAL(fill(file, 2048, 'b'), 0);
        create_file("created");
        CHECK_EQUAL(env->operations->file_remove(env, "removed"), 0);
        sim_run_for(world, SECOND);
        CHECK(probes[1].synced);
        sim_power_cut(world, 1);

        struct slice data;
        uncreated += !sim_disk_read(world, 1, "created", &data);
        unremoved += sim_disk_read(world, 1, "removed", &data);
        CHECK(sim_disk_read(world, 1, "data", &data) && data.size >= 2048);
        CHECK(data.data[0] == 'a' && memcmp(data.data, data.data + 1, 2047) == 0);
        bool has_zeros = memchr(data.data, 0, data.size) != NULL;
        lost += data.size == 2048;
        torn += data.size > 2048 && data.size < 4096;
        kept += data.size == 4096 && !has_zeros;
        holed += has_zeros && data.data[data.size - 1] == 'b';
    }
    CHECK(lost > 5 && kept > 5 && torn > 5 && holed > 5);
    CHECK(uncreated > 25 && uncreated < 75 && unremoved > 25 && unremoved < 75);
}

static void change_at_random(struct env_file *file, struct random *random)
{
    struct env *env = probes[1].env;
    for (unsigned i = 0; i < 4; i++) {
        uint64_t offset = random_below(random, 4) * 1500;
        CHECK_EQUAL(random_chance(random, 1, 4)
                        ? env->operations->file_truncate(env, file, offset)
                        : fill(file, offset, (char)random_between(random, 'a', 'z')),
                    0);
    }
}

static struct buffer copy_of_data(void)
{
    struct slice data;
    struct buffer copy = {0};
    CHECK(sim_disk_read(world, 1, "data", &data));
    buffer_append(&copy, data);
    return copy;
}

TEST(a_power_cut_undoes_overwrites_and_truncations_only_back_to_the_last_sync)
{
    unsigned undone = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        start_world(seed);
        struct random random = random_stream(seed, 1);
        struct env_file *file = create_file("data");
        change_at_random(file, &random);
        struct buffer synced = copy_of_data();
        probes[1].env->operations->file_sync(probes[1].env, file, on_synced, &probes[1]);
        change_at_random(file, &random);
        sim_run_for(world, SECOND);
        change_at_random(file, &random);
        struct buffer latest = copy_of_data();
        sim_power_cut(world, 1);

        struct buffer left = copy_of_data();
        size_t strays = 0;
        for (size_t i = 0; i < left.size; i++) {
            strays += left.data[i] != (i < synced.size ? synced.data[i] : 0) &&
                      (i >= latest.size || left.data[i] != latest.data[i]);
        }
        CHECK_EQUAL(strays, 0);
        undone += slice_equal(buffer_slice(&left), buffer_slice(&synced));
        buffer_free(&synced);
        buffer_free(&latest);
        buffer_free(&left);
    }
    CHECK(undone > 20 && undone < 100);
}

TEST(a_full_disk_takes_part_of_a_write_and_a_kill_keeps_it)
{
    start_world(1);
    sim_disk_write(world, 1, "vote", slice_of_text("kept"));
    sim_disk_set_capacity(world, 1, 3004);
    struct env_file *file = create_file("log-a");
    CHECK_EQUAL(fill(file, 0, 'a'), 0);
    CHECK_EQUAL(fill(file, 2048, 'b'), ENOSPC);
    CHECK_EQUAL(fill(file, 0, 'c'), ENOSPC);
    sim_disk_allow_overwrites(world, 1, true);
    CHECK_EQUAL(fill(file, 0, 'c'), 0);
    CHECK_EQUAL(fill(file, 2048, 'c'), ENOSPC);
    sim_kill(world, 1, false);
    CHECK_EQUAL(sim_disk_used_bytes(world, 1), 3004);
    sim_disk_wipe(world, 1, "log");
    CHECK_EQUAL(sim_disk_used_bytes(world, 1), 4);
}
