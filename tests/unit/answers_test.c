/* What commands answer, and which removals they refuse, in the simulator. */
#include "sim/play.h"
#include "tests/support/test.h"

#include <stdio.h>

static struct scenario scenario;
static struct outcome outcome;
static struct buffer answer;

static void forget(void *unused)
{
    (void)unused;
    outcome_free(&outcome);
    outcome = (struct outcome){0};
    scenario_free(&scenario);
    buffer_free(&answer);
}

static void keep_last_answer(const struct scenario_line *line, const struct command *command,
                             const struct action_result *result, int64_t time_ns)
{
    (void)command;
    (void)time_ns;
    if (line == &scenario.lines.items[scenario.lines.count - 1]) {
        buffer_append(&answer, result->failed ? slice_of_text(result->error.text)
                                              : buffer_slice(&result->text));
    }
}

/* Plays a scenario that must pass, and returns the answer to its last line. */
static const char *last_answer(const char *file)
{
    forget(NULL);
    test_defer(forget, NULL);
    test_note("%s", file);
    struct error error;
    if (!scenario_parse(&scenario, "cluster", "t", slice_of_text(file), &error) ||
        !sim_play(&(struct play){&scenario, &outcome, .narrate = keep_last_answer}, &error) ||
        outcome_fault(&outcome, &error) != NULL) {
        FAIL("%s", outcome.failure.text[0] != '\0' ? outcome.failure.text : error.text);
    }
    return buffer_text(&answer);
}

TEST(a_command_claims_only_the_nodes_that_it_changed)
{
    static const char *const examples[][2] = {
        {"kill 2\nkill 2", "node 2 was already down"},
        {"kill 2-3\nkill 1-3", "killed node 1; nodes 2-3 were already down"},
        {"resume 1", "node 1 was not paused"},
        {"pause 1\nkill 3\nresume 1-3", "resumed node 1; node 2 was not paused; node 3 was down"},
        {"pause 1\npause 1-2", "paused node 2; node 1 was already paused"},
        {"kill 1\n! pause 1", "node 1 is down; 'cluster restart 1' brings it back"},
        {"skew 1 0", "no skew was in force on node 1"},
        {"skew 2 +1s\nskew 1-3 0", "ended the skew of node 2"},
        {"disk 2 full\ndisk 1-2 ok", "mended the disk of node 2; node 1 was free of disk faults"},
        {"partition 1\nwait\nelect 1-2",
         "started an election on node 2; node 1 was unable to start an election: a candidate needs "
         "its votes, and tested, healthy links to a majority"},
        {"kill 1\nwait\nelect 1-2", "started an election on node 2; node 1 was not running"},
        {"reset", "settled"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        CHECK_TEXT(last_answer(examples[i][0]), examples[i][1]);
    }
}

TEST(a_join_that_is_called_off_leaves_its_id_alone_until_the_change_ends)
{
    CHECK_CONTAINS(last_answer("start -n 3\npause 1\nadd &\nsleep 1ms\nkill 4\nremove 4 &\n"
                               "sleep 1ms\nresume 1 &\nadd"),
                   "added node 5");
}

/* Nodes 1 and 2 acknowledge a write that no other node has, as replicas or as fallbacks. */
#define WRITE_ON_TWO(key) "partition 1-2\nwait\nput " key " v --via 1\n"

TEST(removal_is_refused_while_the_dead_may_hold_the_only_copies)
{
    static const char *const keys[] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char file[256];
        snprintf(file, sizeof file,
                 "start -n 7\n" WRITE_ON_TWO("%s") "kill 1-2\nheal\nwait\n! remove 1-2\n"
                                                   "restart 1-2\nremove 1-2\nwait\nget %s",
                 keys[i], keys[i]);
        CHECK_TEXT(last_answer(file), "v");
    }
    CHECK_TEXT(
        last_answer(WRITE_ON_TWO("k") "kill 1-2\nheal\n! remove 1-2"),
        "nodes 1-2 may hold the only copies of an acknowledged write: it took only 2 "
        "copies, and not every write is known to have reached its replicas; restart them and "
        "then remove them, or give --accept-loss");
    static const char *const examples[][2] = {
        {"start -w 1\npartition 1\nwait\nput k v --via 1\nkill 1\nheal\n! remove 1", "only 1 copy"},
        {WRITE_ON_TWO("k") "kill 1-2\nheal\nremove 1 &\nsleep 1s\n! remove 2", "node 1 lost data"},
        {WRITE_ON_TWO("k") "kill 1\nrestart 2 --wipe\nheal\nwait\n! remove 1", "node 2 lost data"},
        {WRITE_ON_TWO("k") "kill 1\ntruncate 2 90%\nheal\n! remove 1", "node 2 lost data"},
        {WRITE_ON_TWO("k") "remove 1-2 &\nsleep 1s\nkill 1-2\nheal\n! remove 1-2", "only 2 copies"},
        {"start --replicas 1\nput k v\nwait\nkill 2\n! remove 2", "no other replica"},
        {"start --replicas 2\nput k v\nwait\nkill 1\nrestart 2 --wipe\n! remove 1",
         "no other replica"},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        CHECK_CONTAINS(last_answer(examples[i][0]), examples[i][1]);
    }
}

TEST(with_consent_the_removal_goes_on_and_says_what_it_may_have_cost)
{
    CHECK_CONTAINS(last_answer(WRITE_ON_TWO("k") "kill 1-2\nheal\nremove 1-2 --accept-loss"),
                   "acknowledged writes may have been lost");
    CHECK(outcome.verdict.excused[PROMISE_K1] > 0);
    CHECK_CONTAINS(
        last_answer("start --replicas 1\nload\nsleep 1s\nkill 2\nremove 2 --accept-loss"),
        "acknowledged writes may have been lost");
    CHECK(strstr(last_answer("put k v\nkill 2\nremove 2 --accept-loss"), "lost") == NULL);
}

TEST(no_consent_is_needed_where_no_write_can_be_lost)
{
    static const char *const files[] = {
        "load --rate 2000\nsleep 1s\nkill 1\nremove 1",
        "load --rate 2000\nsleep 1s\nkill 1\nremove 1\nkill 2\nremove 2\nkill 3\nremove 3",
        "load --rate 2000\nsleep 1s\nrestart 2 --wipe\nsleep 1s\nkill 1\nremove 1",
        "put k v\nsleep 10ms\nkill 1-2\nremove 1-2",
        "put k v\nwait\nkill 1-2\nremove 1 &\nsleep 1s\nremove 2",
        "kill 1\nwait\nput k v --via 2\nwait\nkill 2\nremove 1-2",
        "start -w 1\nput k v\nwait\nkill 1\nremove 1",
        "start -n 1\nload --rate 2000\nsleep 1s\nadd --count 2\nwait\nkill 1\nremove 1",
        ("start -n 1\nput k v\nadd --count 4\nwait\nload --rate 500\nsleep 1s\nkill 3\nkill 2\n"
         "sleep 1s\nrestart 2\nkill 1\nrestart 3\nremove 1"),
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        CHECK_CONTAINS(last_answer(files[i]), "removed node");
    }
    CHECK_CONTAINS(last_answer(WRITE_ON_TWO("k") "heal\nremove 1-2"), "removed nodes");
    CHECK_CONTAINS(last_answer(WRITE_ON_TWO("k") "kill 1\nheal\nremove 1"), "removed node");
}
