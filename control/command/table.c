#include "control/command/steps.h"

#define TAKES(name) OPTION_BIT(OPTION_##name)

const struct command_spec command_specs[COMMAND_COUNT] = {
    [COMMAND_FOREGROUND] = {"", .options = OPTIONS_OF_START | TAKES(DIR) | TAKES(VERSION),
                            .summary = "run a cluster in the foreground; Ctrl-C stops it"},
    [COMMAND_START] = {"start", .options = OPTIONS_OF_START | TAKES(DIR),
                       .summary = "start a cluster in the background",
                       .details = "Returns once a leader is known and clients are served. Events "
                                  "go to DIR/launcher.log."},
    [COMMAND_STOP] = {"stop", .options = TAKES(DIR), .summary = "stop the cluster",
                      .details = "Returns once every process is gone. Stored data is kept."},
    [COMMAND_EXEC] = {"exec", .operands = {OPERAND_PROGRAM}, .options = OPTIONS_OF_START,
                      .summary = "run a command with a temporary cluster",
                      .details = "The cluster has a private folder, free ports and a random "
                                 "password. COMMAND finds\nit in CLUSTER_DIR and REDIS_URL, and "
                                 "its exit status is passed on."},
    [COMMAND_STATUS] = {"status", .options = TAKES(JSON) | TAKES(DIR), .step = step_status,
                        .summary = "show the leader, the epoch and every node"},
    [COMMAND_WAIT] = {"wait", .options = TAKES(TIMEOUT) | TAKES(VIEWS) | TAKES(DIR),
                      .step = step_wait, .summary = "wait until the cluster has settled",
                      .details = "Every running node then knows whom it can reach and who leads "
                                 "its group, and no\nrepair or earlier write that could proceed "
                                 "is pending."},
    [COMMAND_KILL] = {"kill", .operands = {OPERAND_NODES},
                      .options = TAKES(SILENT) | TAKES(TERM) | TAKES(DIR), .step = step_kill,
                      .summary = "kill nodes, as SIGKILL does",
                      .details = "A dead node stays dead until it is restarted."},
    [COMMAND_RESTART] = {"restart", .operands = {OPERAND_NODES},
                         .options = TAKES(WIPE) | TAKES(DIR), .step = step_restart,
                         .summary = "start nodes again, killing them first if need be",
                         .details = "Returns once they have read their data and take requests."},
    [COMMAND_PAUSE] = {"pause", .operands = {OPERAND_NODES}, .options = TAKES(DIR),
                       .step = step_pause, .summary = "freeze nodes, as SIGSTOP does"},
    [COMMAND_RESUME] = {"resume", .operands = {OPERAND_NODES}, .options = TAKES(DIR),
                        .step = step_resume, .summary = "let paused nodes go on, as SIGCONT does"},
    [COMMAND_PARTITION] =
        {"partition", .operands = {OPERAND_GROUPS}, .options = TAKES(DIR), .step = step_partition,
         .summary = "cut every link between groups of nodes",
         .details =
             "Nodes that are not named form one more group. It replaces an earlier partition."},
    [COMMAND_CUT] = {"cut", .operands = {OPERAND_FROM, OPERAND_TO},
                     .options = TAKES(BOTH) | TAKES(DIR), .step = step_cut,
                     .summary = "lose every message in one direction"},
    [COMMAND_DELAY] =
        {"delay", .operands = {OPERAND_FROM, OPERAND_TO, OPERAND_DURATION},
         .options = TAKES(BOTH) |
                    TAKES(JITTER) | TAKES(DIR),
         .step = step_delay, .summary = "delay messages in one direction",
         .details = "Messages keep their order. A later delay on the same links replaces it."},
    [COMMAND_DROP] = {"drop", .operands = {OPERAND_FROM, OPERAND_TO, OPERAND_CHANCE},
                      .options = TAKES(BOTH) | TAKES(TYPE) | TAKES(DROP_COUNT) | TAKES(DIR),
                      .step = step_drop, .summary = "lose a share of the messages in one direction",
                      .details = "To lose one token: drop all all 100% --type token --count 1"},
    [COMMAND_SKEW] = {"skew", .operands = {OPERAND_NODES, OPERAND_OFFSET},
                      .options = TAKES(DRIFT) | TAKES(DIR), .step = step_skew,
                      .summary = "set wall clocks wrong, as by +10m or -1h",
                      .details = "It replaces an earlier skew of those nodes, and 0 ends one. The "
                                 "host's clock is\nnever changed."},
    [COMMAND_HEAL] = {"heal", .options = TAKES(DIR), .step = step_heal,
                      .summary = "end every partition, cut, delay and drop"},
    [COMMAND_RESET] = {"reset", .options = TAKES(FLUSH) | TAKES(TIMEOUT) | TAKES(DIR),
                       .step = step_reset, .summary = "undo every fault, and wait until settled",
                       .details = "For use between tests: it heals, ends skews, resumes paused "
                                  "nodes and restarts dead\nones."},
    [COMMAND_PUT] = {"put", .operands = {OPERAND_KEY, OPERAND_VALUE},
                     .options = TAKES(VIA) | TAKES(DIR), .step = step_put,
                     .summary = "store a value",
                     .details = "Put -- in front of a key or value that begins with a dash."},
    [COMMAND_GET] = {"get", .operands = {OPERAND_KEY},
                     .options = TAKES(VIA) | TAKES(JSON) | TAKES(DIR), .step = step_get,
                     .summary = "print a value",
                     .details = "Exits with 1 if there is no such key. On a terminal, bytes that "
                                "are not plain text\nare shown as \\xNN."},
    [COMMAND_DEL] = {"del", .operands = {OPERAND_KEY}, .options = TAKES(VIA) | TAKES(DIR),
                     .step = step_del, .summary = "delete a key",
                     .details = "Prints 1 if it had a value, and 0 if not."},
    [COMMAND_WHERE] = {"where", .operands = {OPERAND_KEY}, .options = TAKES(JSON) | TAKES(DIR),
                       .step = step_where, .summary = "list the nodes that hold a key, in order"},
    [COMMAND_HELP] = {"help", .operands = {OPERAND_TOPIC}, .summary = "explain a command"},
};

option_set command_options(enum command_id id)
{
    return command_specs[id].options | TAKES(HELP);
}

enum operand_kind command_operand_kind(enum command_id id, size_t index)
{
    const enum operand_kind *kind = command_specs[id].operands;
    for (; index > 0 && *kind != OPERAND_END && !operand_specs[*kind].repeats; index--) {
        kind++;
    }
    return *kind;
}
