/* The program: reads one command line, and runs it here or in the cluster's launcher. */
#include "cli/exec.h"
#include "cli/password.h"
#include "cli/status_view.h"
#include "launcher/control.h"
#include "launcher/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    JSON_DIGITS = 6
};

/* What the user would type again: "./cluster" as it is, and otherwise the last part of the path. */
static const char *program_name(const char *called)
{
    const char *slash = strrchr(called, '/');
    return slash == NULL || (called[0] == '.' && slash == called + 1) ? called : slash + 1;
}

static const char *folder_name(const struct command *command)
{
    const struct option_value *option = &command->options.values[OPTION_DIR];
    const char *inherited = getenv("CLUSTER_DIR");
    return option->given || inherited == NULL || inherited[0] == '\0' ? option->text : inherited;
}

static int complain(const char *program, const struct error *error, int exit_status)
{
    fprintf(stderr, "%s: %s\n", program, error->text);
    return exit_status;
}

/* Frees the text. */
static int print(const char *program, struct buffer *text)
{
    fwrite(buffer_text(text), 1, text->size, stdout);
    buffer_free(text);
    if (fflush(stdout) == 0 && !ferror(stdout)) {
        return EXIT_SUCCESS;
    }
    fprintf(stderr, "%s: cannot write the output: %s\n", program, strerror(errno));
    return EXIT_FAILURE;
}

static int start_cluster(const struct command *command, int argc, char **argv)
{
    struct launcher_options options = {
        .program = command->program,
        .folder_name = folder_name(command),
        .options = command->options,
        .title = argv[0],
        .title_bytes = (size_t)(strchr(argv[argc - 1], '\0') + 1 - argv[0]),
    };
    const char *password_file = command->options.values[OPTION_PASSWORD_FILE].text;
    struct error error;
    if (password_file != NULL && !password_read(password_file, options.password, &error)) {
        return complain(command->program, &error, EXIT_FAILURE);
    }
    /* If the caller ignored it, children would vanish unseen. */
    signal(SIGCHLD, SIG_DFL);
    pid_t launcher = 0;
    uint16_t port = 0;
    switch (command->id) {
    case COMMAND_START:
        return launcher_spawn(&options, &launcher, &port);
    case COMMAND_EXEC:
        return exec_with_cluster(&options, command->program_words);
    default:
        return launcher_run(&options, -1);
    }
}

static int stop_cluster(const struct command *command)
{
    bool was_running = false;
    struct error error;
    if (!lock_stop_holder(folder_name(command), &was_running, &error)) {
        return complain(command->program, &error, EXIT_FAILURE);
    }
    if (!was_running) {
        fprintf(stderr, "%s: no cluster is running in %s\n", command->program,
                folder_name(command));
    }
    return EXIT_SUCCESS;
}

static void render(struct buffer *out, const struct command *command,
                   const struct action_result *result)
{
    bool terminal = isatty(STDOUT_FILENO);
    if (command->options.values[OPTION_JSON].given && result->report != NULL) {
        char *json = json_dumps(result->report, JSON_INDENT(2) | JSON_ENSURE_ASCII |
                                                    JSON_REAL_PRECISION(JSON_DIGITS));
        buffer_printf(out, "%s\n", json);
        free(json);
    } else if (result->failed) {
        return;
    } else if (command->id == COMMAND_STATUS) {
        status_view(out, result->report, terminal && getenv("NO_COLOR") == NULL);
    } else if (command->id == COMMAND_GET || result->text.size > 0) {
        (terminal ? buffer_append_printable : buffer_append)(out, buffer_slice(&result->text));
        buffer_append_text(out, "\n");
    }
}

static int ask_launcher(const struct command *command, const char *const *words)
{
    struct action_result result = control_call(folder_name(command), command->program, words);
    struct buffer out = {0};
    render(&out, command, &result);
    buffer_free(&result.text);
    json_decref(result.report);
    int status = print(command->program, &out);
    return result.failed ? complain(command->program, &result.error, EXIT_FAILURE) : status;
}

int main(int argc, char **argv)
{
    /* A closed standard stream would otherwise be taken by the first file opened. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) {
            return EXIT_FAILURE;
        }
    }
    const char *program = program_name(argv[0]);
    const char *const *words = (const char *const *)argv + 1;
    struct command command;
    struct error error;
    if (!command_parse(program, words, &command, &error)) {
        return complain(program, &error, EXIT_USAGE);
    }
    struct buffer text = {0};
    switch (command.id) {
    case COMMAND_HELP:
        command_help(&text, program, command.topic);
        return print(program, &text);
    case COMMAND_FOREGROUND:
        if (command.options.values[OPTION_VERSION].given) {
            buffer_printf(&text, "%s (Ringside) " RINGSIDE_VERSION "\n", program);
            return print(program, &text);
        }
        return start_cluster(&command, argc, argv);
    case COMMAND_START:
    case COMMAND_EXEC:
        return start_cluster(&command, argc, argv);
    case COMMAND_STOP:
        return stop_cluster(&command);
    default:
        return ask_launcher(&command, words);
    }
}
