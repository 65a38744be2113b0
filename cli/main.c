/* The onnxrun program: finds the command, parses its flags, and turns its end into an exit status.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/file_guard.h"
#include "cli/flags/flags.h"
#include "cli/job.h"
#include "cli/output/display.h"

static const command *const commands[] = {
    &run_command,       &validate_command, &bench_command, &inspect_command,
    &gradcheck_command, &train_command,    &merge_command, &generate_command,
    &embed_command,     &tokenize_command, &ops_command,
};

static void print_commands(void)
{
    puts("onnxrun runs and fine-tunes ONNX models.\n\nUsage: onnxrun COMMAND [FLAGS]\n\nCommands:");
    text_table table = {.alignments = "ll"};
    for (size_t index = 0; index < COUNT_OF(commands); index++) {
        const command *row = commands[index];
        table_add_row(&table, text_format("%s %s", row->name, row->operands), row->summary);
    }
    table_print(&table, "  ");
    print_flags(FLAGS_COMMON);
    puts("\nExample:\n  onnxrun run builtin:fashion-mnist -i boot.png --top 3\n\n"
         "`onnxrun COMMAND --help` has the rest. The exit status is 0 for success, 1 for a check\n"
         "that failed, and 2 for bad usage, bad input or a missing device.");
}

static void print_help(const command *chosen)
{
    printf("Usage: onnxrun %s %s [FLAGS]\n\n%s.\n%s\n\nExamples:\n%s\n", chosen->name,
           chosen->operands, chosen->summary, chosen->details, chosen->examples);
    print_flags(chosen->flag_groups);
}

static bool find_command(const char *name, const command **found)
{
    text_list names = {0};
    for (size_t index = 0; index < COUNT_OF(commands); index++) {
        if (name && strcmp(name, commands[index]->name) == 0) {
            *found = commands[index];
            return true;
        }
        text_list_add(&names, commands[index]->name);
    }
    const char *choices = text_list_join(&names, ", ");
    if (!name) {
        return refuse("usage: onnxrun COMMAND [FLAGS], where COMMAND is one of %s; see --help",
                      choices);
    }
    const char *advice = suggest(name, &names);
    if (!advice[0] && access(name, F_OK) == 0) {
        advice = text_format("; did you mean `onnxrun run %s`?", name);
    }
    return refuse("unknown command \"%s\"%s", name,
                  advice[0] ? advice : text_format("; the commands are %s", choices));
}

static bool parse_arguments(char **arguments, const command **chosen, settings *asked)
{
    bool takes_flags = true;
    bool is_valid = true;
    for (char **cursor = arguments; is_valid && *cursor; cursor++) {
        const char *word = *cursor;
        if (takes_flags && strcmp(word, "--") == 0) {
            takes_flags = false;
        } else if (takes_flags && word[0] == '-' && word[1]) {
            is_valid = parse_flag(&cursor, *chosen, asked);
        } else if (*chosen) {
            text_list_add(&asked->operands, word);
        } else if (strcmp(word, "help") == 0) {
            asked->wants_help = true;
        } else {
            is_valid = find_command(word, chosen);
        }
    }
    return is_valid;
}

static bool check_operands(const command *chosen, const text_list *operands)
{
    if (operands->count < chosen->fewest_operands) {
        return refuse("usage: onnxrun %s %s [FLAGS]; see `onnxrun %s --help`", chosen->name,
                      chosen->operands, chosen->name);
    }
    if (operands->count > chosen->most_operands) {
        return refuse("%s takes one %s, so \"%s\" is one too many; %s", chosen->name,
                      chosen->operands, operands->items[chosen->most_operands],
                      chosen->operand_advice ? chosen->operand_advice : "inputs go after -i");
    }
    return true;
}

static exit_status perform(const command *chosen, const settings *asked)
{
    if (asked->is_quiet) {
        notes_silence();
    }
    onr_set_memory_limit((size_t)asked->memory_limit << 20);
    onr_options *options = NULL;
    bool is_ready = check_operands(chosen, &asked->operands) && guard_command(chosen, asked) &&
                    (chosen->forks || make_options(asked, &options));
    exit_status status = is_ready ? chosen->perform(asked, options) : EXIT_REFUSED;
    onr_options_release(options);
    return status;
}

static exit_status dispatch(char **arguments)
{
    const command *chosen = NULL;
    settings asked = default_settings();
    if (!parse_arguments(arguments, &chosen, &asked)) {
        return EXIT_REFUSED;
    }
    if (asked.wants_version) {
        printf(asked.wants_json ? "{\"version\": \"%s\"}\n" : "onnxrun %s\n", onr_version());
    } else if (asked.wants_help && chosen) {
        print_help(chosen);
    } else if (asked.wants_help) {
        print_commands();
    } else {
        return chosen || find_command(NULL, &chosen) ? perform(chosen, &asked) : EXIT_REFUSED;
    }
    return EXIT_DONE;
}

static bool flush_results(void)
{
    if (fflush(stdout) != 0) {
        return refuse("cannot write to standard output: %s", strerror(errno));
    }
    return !ferror(stdout) || refuse("cannot write to standard output");
}

int main(int count, char **arguments)
{
    report_initialize();
    exit_status status = dispatch(count > 0 ? arguments + 1 : arguments);
    if (status == EXIT_REFUSED || !flush_results()) {
        status = EXIT_REFUSED;
        failure_print();
    }
    scratch_free();
    return (int)status;
}
