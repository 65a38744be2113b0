#include "cli/flags/flags.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "cli/flags/table.h"
#include "cli/output/colour.h"

file_list flag_files(const command *chosen, const settings *asked, file_role role)
{
    file_list files = {0};
    for (const flag *row = flag_table; row < flag_table + flag_count; row++) {
        if (!(row->group & chosen->flag_groups) || !row->kind || row->kind->role != role) {
            continue;
        }
        const void *field = (const char *)asked + row->offset;
        const text_list paths = row->kind == &an_input_list ? *(const text_list *)field
                                                            : (text_list){(const char **)field, 1};
        for (size_t index = 0; index < paths.count && paths.items[index]; index++) {
            files.items = scratch_extend(files.items, files.count, sizeof *files.items);
            files.items[files.count++] = (file_argument){
                row->letter ? text_format("-%c", row->letter) : row->name, paths.items[index]};
        }
    }
    return files;
}

/* ---- Parsing ---- */

static const unsigned any_group = ~0U;

/* One spelling may have a row for each of several commands. */
static const flag *find_flag(const char *spelling, unsigned groups)
{
    for (const flag *row = flag_table; row < flag_table + flag_count; row++) {
        bool is_spelled = strcmp(spelling, row->name) == 0 ||
                          (row->letter && spelling[1] == row->letter && !spelling[2]);
        if (is_spelled && (row->group & groups)) {
            return row;
        }
    }
    return NULL;
}

static bool refuse_flag(const char *spelling, const command *chosen)
{
    if (find_flag(spelling, any_group)) {
        return chosen ? refuse("%s is not a flag of %s; see `onnxrun %s --help`", spelling,
                               chosen->name, chosen->name)
                      : refuse("%s must come after a command", spelling);
    }
    text_list names = {0};
    for (const flag *row = flag_table; row < flag_table + flag_count; row++) {
        if (!chosen || (row->group & chosen->flag_groups)) {
            text_list_add(&names, row->name);
        }
    }
    const char *advice = suggest(spelling, &names);
    return refuse("unknown flag %s%s", spelling, advice[0] ? advice : "; --help lists them");
}

static bool store_value(const flag *row, const char *spelling, const char *value, settings *asked)
{
    void *field = (char *)asked + row->offset;
    if (!row->placeholder && value) {
        return refuse("%s takes no value", spelling);
    }
    if (!row->kind) {
        *(bool *)field = true;
        return true;
    }
    if (!row->placeholder) {
        return row->kind->store(row, "", field);
    }
    const char *expectation = row->kind->expectation ? row->kind->expectation : row->placeholder;
    if (!value) {
        return refuse("%s needs a value: %s", spelling, expectation);
    }
    return row->kind->store(row, value, field) ||
           refuse("%s expects %s, not \"%s\"", spelling, expectation, value);
}

bool parse_flag(char ***cursor, const command *chosen, settings *asked)
{
    const char *argument = **cursor;
    /* A number may follow its letter, as in -j4. */
    const bool is_joined =
        isalpha((unsigned char)argument[1]) && isdigit((unsigned char)argument[2]);
    int length = is_joined ? 2 : (int)strcspn(argument, "=");
    const char *spelling = text_format("%.*s", length, argument);
    const char *value = argument[length] ? argument + length + !is_joined : NULL;
    const flag *row = find_flag(spelling, chosen ? chosen->flag_groups : FLAGS_COMMON);
    if (!row) {
        return refuse_flag(spelling, chosen);
    }
    const char *next = (*cursor)[1];
    /* A forgotten value must not swallow the next flag. */
    if (row->placeholder && !value && next && !(next[0] == '-' && find_flag(next, any_group))) {
        value = next;
        ++*cursor;
    }
    return store_value(row, spelling, value, asked);
}

/* ---- Help ---- */

enum {
    USAGE_WIDTH = 26
};

static const char *group_title(flag_group group)
{
    switch (group) {
    case FLAGS_TENSORS:
        return "Inputs and outputs";
    case FLAGS_TRAINING_DATA:
        return "Data";
    case FLAGS_ADAPTING:
        return "A new head, and LoRA";
    case FLAGS_KEEPING:
        return "The best model, checkpoints and logs";
    case FLAGS_MODEL:
        return "Model";
    case FLAGS_LOSS:
        return "Loss";
    case FLAGS_OPTIMIZER:
        return "Optimizer";
    case FLAGS_SAMPLING:
        return "Sampling (the defaults are those of the model's files)";
    case FLAGS_TEXT:
        return "Text";
    case FLAGS_IMAGES:
        return "Images";
    case FLAGS_AUDIO:
        return "Audio";
    case FLAGS_COMMON:
        return "Flags of every command";
    default:
        return "Flags";
    }
}

void print_flags(unsigned groups)
{
    for (const flag *row = flag_table; row < flag_table + flag_count; row++) {
        if (!(row->group & groups)) {
            continue;
        }
        if (row == flag_table || row->group != row[-1].group) {
            printf("\n%s:\n", painted(stdout, COLOUR_BOLD, group_title(row->group)));
        }
        const char *usage =
            text_format("%s%s %s", row->letter ? text_format("-%c, ", row->letter) : "", row->name,
                        row->placeholder ? row->placeholder : "");
        if (strlen(usage) > USAGE_WIDTH) {
            printf("  %s\n", usage);
            usage = "";
        }
        printf("  %-*s %s\n", USAGE_WIDTH, usage, row->help);
    }
}
