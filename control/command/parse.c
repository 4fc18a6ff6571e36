#include "control/command/command.h"

#include "control/command/words.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

struct parser {
    struct command *command;
    const char *const *next;
    struct error *error;
};

/* Adds where to look to the error in hand. */
static bool point_to_help(const struct parser *parser)
{
    const char *name = command_specs[parser->command->id].name;
    return error_set(parser->error, "%s; see '%s%s%s --help'", parser->error->text,
                     parser->command->program, name[0] != '\0' ? " " : "", name);
}

static bool refuse_unknown(const struct parser *parser, const char *kind,
                           const struct word_guess *guess)
{
    error_set(parser->error, "unknown %s %s", kind, word_quote(guess->typed).text);
    return guess->best != NULL ? error_set(parser->error, "%s; did you mean '%s'?",
                                           parser->error->text, guess->best)
                               : point_to_help(parser);
}

static bool refuse_operands(const struct parser *parser)
{
    struct buffer synopsis = {0};
    command_synopsis(&synopsis, parser->command->program, parser->command->id);
    error_set(parser->error, "%s; usage: %s", parser->error->text, buffer_text(&synopsis));
    buffer_free(&synopsis);
    return false;
}

static bool find_command(const struct parser *parser, const char *word, enum command_id *found)
{
    struct word_guess guess = {.typed = word};
    for (enum command_id id = COMMAND_FOREGROUND + 1; id < COMMAND_COUNT; id++) {
        if (strcasecmp(word, command_specs[id].name) == 0) {
            *found = id;
            return true;
        }
        word_guess_offer(&guess, command_specs[id].name);
    }
    uint64_t size = 0;
    if (word_to_number(slice_of_text(word), NODE_ID_MAX, &size)) {
        return error_set(parser->error, "unknown command '%s'; did you mean '-n %s'?", word, word);
    }
    return refuse_unknown(parser, "command", &guess);
}

static bool find_option(const struct parser *parser, const char *name, enum option_id *found)
{
    struct word_guess guess = {.typed = name};
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        const char *const spellings[] = {option_specs[id].name, option_specs[id].alias};
        for (size_t i = 0; i < COUNT_OF(spellings) && spellings[i] != NULL; i++) {
            if (strcasecmp(name, spellings[i]) == 0) {
                *found = id;
                return true;
            }
            word_guess_offer(&guess, spellings[i]);
        }
    }
    return refuse_unknown(parser, "option", &guess);
}

/* As "--port 7000", "--port=7000", "-n 16" or "-n16". */
static bool take_option(struct parser *parser, const char *word)
{
    size_t name_size = word[1] != '-' && isdigit((uint8_t)word[2]) ? 2 : strcspn(word, "=");
    const char *value =
        word[name_size] == '\0' ? NULL : word + name_size + (word[name_size] == '=');
    char name[64];
    snprintf(name, MIN(sizeof name, name_size + 1), "%s", word);
    enum option_id id = OPTION_COUNT;
    if (!find_option(parser, name, &id)) {
        return false;
    }
    const struct option_spec *spec = &option_specs[id];
    if (spec->operand == NULL && value != NULL) {
        return error_set(parser->error, "%s takes no value", spec->name);
    }
    if (spec->operand != NULL && value == NULL) {
        if (*parser->next == NULL || strncmp(*parser->next, "--", 2) == 0) {
            return error_set(parser->error, "%s needs a value: %s %s", spec->name, spec->name,
                             spec->operand);
        }
        value = *parser->next++;
    }
    return options_set(&parser->command->options, id, value, parser->error);
}

static bool take_operand(struct parser *parser, const char *word)
{
    struct command *command = parser->command;
    if (command->id == COMMAND_FOREGROUND) {
        return find_command(parser, word, &command->id);
    }
    enum operand_kind kind = command_operand_kind(command->id, command->operand_count);
    if (kind == OPERAND_END || command->operand_count == COMMAND_OPERANDS_MAX) {
        error_set(parser->error, "%s is one word too many", word_quote(word).text);
        return refuse_operands(parser);
    }
    command->operands[command->operand_count++] = word;
    if (kind == OPERAND_PROGRAM) {
        command->program_words = parser->next - 1;
    }
    if (kind == OPERAND_TOPIC) {
        return find_command(parser, word, &command->topic);
    }
    return operand_specs[kind].check == NULL || operand_specs[kind].check(word, parser->error);
}

static bool check_whole(const struct parser *parser)
{
    struct command *command = parser->command;
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if (command->options.values[id].given && !(command_options(command->id) & OPTION_BIT(id))) {
            error_set(parser->error, "%s does not apply to %s", option_specs[id].name,
                      command->id != COMMAND_FOREGROUND ? command_specs[command->id].name
                                                        : "starting a cluster");
            return point_to_help(parser);
        }
    }
    const struct option_value *values = command->options.values;
    if (values[OPTION_SILENT].given && values[OPTION_TERM].given) {
        return error_set(parser->error, "--term lets a node say goodbye and --silent does not; "
                                        "choose one");
    }
    const enum operand_kind *kinds = command_specs[command->id].operands;
    for (size_t i = 0; kinds[i] != OPERAND_END; i++) {
        if (i >= command->operand_count && !operand_specs[kinds[i]].is_optional) {
            error_set(parser->error, "%s needs more words", command_specs[command->id].name);
            return refuse_operands(parser);
        }
    }
    return command_specs[command->id].check == NULL ||
           command_specs[command->id].check(command, parser->error);
}

/* A negative number is a value, and so is a lone dash. */
static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] != '\0' && !isdigit((uint8_t)word[1]);
}

bool command_parse(const char *program, const char *const *words, struct command *command,
                   struct error *error)
{
    *command = (struct command){.program = program, .options = options_default()};
    struct parser parser = {.command = command, .next = words, .error = error};
    bool options_ended = false;
    while (*parser.next != NULL && command->program_words == NULL) {
        const char *word = *parser.next++;
        if (options_ended || !is_option(word)) {
            if (!take_operand(&parser, word)) {
                return false;
            }
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (!take_option(&parser, word)) {
            return false;
        }
    }
    if (command->options.values[OPTION_HELP].given) {
        command->topic = command->id;
        command->id = COMMAND_HELP;
        return true;
    }
    return check_whole(&parser);
}
