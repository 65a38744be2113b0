#include "cli/file_guard.h"

#include <string.h>
#include <unistd.h>

#include "cli/flags/flags.h"
#include "cli/folders.h"
#include "cli/input/files/audio.h"
#include "cli/input/files/images.h"
#include "cli/input/files/tensors.h"
#include "cli/output/files/standard_output.h"
#include "cli/train/run.h"
#include "cli/train/setup.h"

typedef struct output {
    file_argument given;
    const char *resolved;
    struct stat facts; /* All zero if it does not exist. */
    bool may_replace_model;
} output;

static const command *guarded_command;
static const settings *guarded_settings;
static output *outputs;
static size_t output_count;
static bool has_refused;

/* Devices and pipes lose nothing by being written twice. */
static bool is_same_regular_file(const struct stat *one, const struct stat *other)
{
    return S_ISREG(one->st_mode) && one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* ---- Outputs ---- */

static bool collide(const output *one, const output *other)
{
    if (names_standard_output(one->given.path) && names_standard_output(other->given.path)) {
        return true;
    }
    return one->facts.st_mode ? is_same_regular_file(&one->facts, &other->facts)
                              : strcmp(one->resolved, other->resolved) == 0;
}

static bool add_output(file_argument given)
{
    const bool is_standard = names_standard_output(given.path);
    output added = {given, is_standard ? "" : resolve_path(given.path),
                    .may_replace_model = given.path == guarded_settings->training.output_path};
    if (is_standard ? fstat(STDOUT_FILENO, &added.facts) : stat(added.resolved, &added.facts)) {
        added.facts = (struct stat){0};
    }
    for (size_t index = 0; index < output_count; index++) {
        if (collide(&outputs[index], &added)) {
            return refuse("%s and %s would both write %s; they must differ",
                          outputs[index].given.flag, given.flag,
                          is_standard ? "to standard output" : given.path);
        }
    }
    outputs = scratch_extend(outputs, output_count, sizeof added);
    outputs[output_count++] = added;
    return true;
}

/* The flag may name only their folder. */
static bool add_peft_files(const training_settings *flags)
{
    const char *folder = flags->adapters_path ? peft_folder_of(flags->adapters_path) : NULL;
    return !folder ||
           (add_output(
                (file_argument){"--save-adapters", path_join(folder, "adapter_config.json")}) &&
            (folder != flags->adapters_path ||
             add_output((file_argument){"--save-adapters", path_join(folder, PEFT_TENSORS)})));
}

/* A signal saves a checkpoint even if none was asked for. */
static bool add_checkpoint_files(const training_settings *flags)
{
    if (!flags->output_path && !flags->adapters_path) {
        return true;
    }
    const char *path = checkpoint_path(flags);
    return (flags->checkpoint_path || add_output((file_argument){"the checkpoint", path})) &&
           add_output((file_argument){"the earlier checkpoint", text_format("%s.previous", path)});
}

bool guard_is_needed(void)
{
    bool is_needed = false;
    for (size_t index = 0; index < output_count; index++) {
        is_needed |= S_ISREG(outputs[index].facts.st_mode);
    }
    return is_needed;
}

/* ---- Inputs ---- */

/* The output that would replace the file, or NULL. */
static const output *find_overwriting_output(const char *path, bool is_model)
{
    struct stat facts;
    if (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &facts) : stat(path, &facts)) {
        return NULL;
    }
    for (size_t index = 0; index < output_count; index++) {
        if (is_same_regular_file(&outputs[index].facts, &facts) &&
            !(is_model && outputs[index].may_replace_model)) {
            return &outputs[index];
        }
    }
    return NULL;
}

static bool check_not_overwritten(const char *path, const char *what, bool is_model)
{
    const output *writer = guard_is_needed() ? find_overwriting_output(path, is_model) : NULL;
    if (!writer) {
        return true;
    }
    has_refused = true;
    const char *written = writer->given.path;
    return refuse("%s would write over %s, which is %s%s", writer->given.flag, written, what,
                  strcmp(written, path) == 0 ? "" : text_format(" (%s)", path));
}

bool guard_input(const char *path, const char *what)
{
    return check_not_overwritten(path, what, false);
}

bool guard_has_refused(void)
{
    return has_refused;
}

static bool is_sample_at_risk(const char *path)
{
    return find_overwriting_output(path, false) &&
           (is_image(path) || is_audio_file(path) || strcmp(basename(path), PEFT_TENSORS) == 0 ||
            is_numbered(basename(path), "input_", ".pb"));
}

static bool check_file_or_folder(const char *path, const char *what)
{
    text_list at_risk = {0};
    if (!is_folder(path)) {
        return guard_input(path, what);
    }
    return list_files_below(path, is_sample_at_risk, &at_risk) &&
           (at_risk.count == 0 || guard_input(at_risk.items[0], what));
}

/* It is [NAME=]FILE[:PART]. Names and paths may both contain "=", so each split is tried. */
static bool check_argument(file_argument given)
{
    const char *what = text_format("read for %s", given.flag);
    for (const char *rest = given.path; rest;) {
        const char *part = NULL;
        if (!check_file_or_folder(split_part_name(rest, &part), what) ||
            (strncmp(rest, "-:", 2) == 0 && !guard_input("-", what))) {
            return false;
        }
        rest = strchr(rest, '=');
        rest = rest ? rest + 1 : NULL;
    }
    return true;
}

static bool check_named_inputs(void)
{
    const text_list *operands = &guarded_settings->operands;
    const file_list inputs = flag_files(guarded_command, guarded_settings, FILE_READ);
    bool are_safe = true;
    for (size_t index = 0; are_safe && index < operands->count; index++) {
        are_safe = check_not_overwritten(operands->items[index], "the model", true);
    }
    for (size_t index = 0; are_safe && guard_is_needed() && index < inputs.count; index++) {
        are_safe = check_argument(inputs.items[index]);
    }
    return are_safe;
}

/* ---- The whole ---- */

static bool reserve_standard_output(void)
{
    for (size_t index = 0; index < output_count; index++) {
        if (names_standard_output(outputs[index].given.path)) {
            /* For `run`, --json then chooses the format. */
            return (!guarded_settings->wants_json || guarded_command == &run_command ||
                    refuse("%s and --json would both write to standard output",
                           outputs[index].given.flag)) &&
                   standard_output_reserve();
        }
    }
    return true;
}

bool guard_command(const command *chosen, const settings *asked)
{
    guarded_command = chosen;
    guarded_settings = asked;
    const file_list written = flag_files(chosen, asked, FILE_WRITTEN);
    for (size_t index = 0; index < written.count; index++) {
        if (!add_output(written.items[index])) {
            return false;
        }
    }
    return add_peft_files(&asked->training) && add_checkpoint_files(&asked->training) &&
           check_named_inputs() && reserve_standard_output();
}

bool guard_more_outputs(const char *flag, const text_list *paths)
{
    for (size_t index = 0; index < paths->count; index++) {
        if (!add_output((file_argument){flag, paths->items[index]})) {
            return false;
        }
    }
    return check_named_inputs();
}
