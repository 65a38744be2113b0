/* onnxrun validate: checks models against their stored outputs, or against another way to run. */
#include <string.h>

#include "cli/commands/commands.h"
#include "cli/file_guard.h"
#include "cli/folders.h"
#include "cli/input/files/tensors.h"
#include "cli/input/inputs.h"
#include "cli/validate/archive.h"
#include "cli/validate/manifest.h"
#include "cli/validate/reports.h"
#include "cli/validate/tolerances.h"
#include "cli/validate/worker_pool.h"

static bool check_flags(const settings *asked)
{
    const validation_settings *flags = &asked->validation;
    settings other;
    if (!flags->against && (gives_inputs(asked) || asked->outputs.count > 0)) {
        return refuse("inputs, --dim and --output are for --against; stored outputs go with their "
                      "stored inputs");
    }
    return dimensions_check(&asked->dimensions, NULL, NULL) &&
           (!flags->against || settings_against(asked, &other)) &&
           (!flags->manifest_path || manifest_check_form(flags->manifest_path)) &&
           (!flags->junit_path || check_writable(flags->junit_path)) &&
           (!flags->markdown_path || check_writable(flags->markdown_path));
}

/* A data set is a file, or a folder of them. */
static bool guard_data_set(const char *path)
{
    text_list files = {0};
    bool is_safe =
        guard_input(path, "a case's data") && (!is_folder(path) || list_folder(path, &files));
    for (size_t index = 0; is_safe && index < files.count; index++) {
        const char *name = files.items[index];
        is_safe = !(has_extension(name, ".pb") || names_bundle(name)) ||
                  guard_input(path_join(path, name), "a case's data");
    }
    return is_safe;
}

static bool guard_case(const test_case *item, const validation_settings *flags)
{
    if (names_builtin(item->path)) {
        return true;
    }
    const char *manifest = manifest_locate(flags->manifest_path, item->path);
    if (manifest && !guard_input(manifest, "a manifest")) {
        return false;
    }
    if (item->is_archive) {
        /* Its checksum is checked with the archive's. */
        const int stem = (int)(strlen(item->path) - archive_extension_length(item->path));
        return guard_input(item->path, "an archive of cases") &&
               guard_input(text_format("%.*s.onnx", stem, item->path), "a case's model");
    }
    text_list sets = {0};
    bool is_safe = guard_input(item->path, "a case's model") && guard_tolerances(item->folder) &&
                   list_data_sets(item->folder, &sets);
    for (size_t index = 0; is_safe && index < sets.count; index++) {
        is_safe = guard_data_set(sets.items[index]);
    }
    return is_safe;
}

/* The names inside an archive are not known until it is opened. That takes long, so it is done only
 * for a pattern that matches no name outside. */
static case_list choose_items(const case_list *all, const text_list *patterns)
{
    bool opens_archives = false;
    for (size_t pattern = 0; pattern < patterns->count; pattern++) {
        bool is_matched = false;
        for (size_t index = 0; !is_matched && index < all->count; index++) {
            is_matched =
                is_chosen(all->items[index].name, &(text_list){patterns->items + pattern, 1});
        }
        opens_archives |= !is_matched;
    }
    case_list chosen = {scratch_allocate(all->count, sizeof(test_case)), 0};
    for (const test_case *item = all->items; item < all->items + all->count; item++) {
        if ((item->is_archive && opens_archives) || is_chosen(item->name, patterns)) {
            chosen.items[chosen.count++] = *item;
        }
    }
    return chosen;
}

static bool check_patterns_matched(const case_list *all, const json_t *outcomes,
                                   const text_list *patterns)
{
    for (size_t pattern = 0; pattern < patterns->count; pattern++) {
        bool is_matched = false;
        for (size_t index = 0; !is_matched && index < json_array_size(outcomes); index++) {
            const json_t *name = json_object_get(json_array_get(outcomes, index), "name");
            is_matched =
                is_chosen(json_string_value(name), &(text_list){patterns->items + pattern, 1});
        }
        text_list names = {0};
        for (size_t index = 0; !is_matched && index < all->count; index++) {
            text_list_add(&names, basename(all->items[index].name));
        }
        if (!is_matched) {
            return refuse("no case is called \"%s\"%s", patterns->items[pattern],
                          suggest(patterns->items[pattern], &names));
        }
    }
    return true;
}

/* Each model takes the dimensions that it has, so a misspelt name shows only at the end. */
static bool check_dimensions_matched(const json_t *outcomes, const text_list *arguments)
{
    text_list names = {0};
    size_t models = 0;
    for (size_t index = 0; arguments->count > 0 && index < json_array_size(outcomes); index++) {
        const json_t *own = json_object_get(json_array_get(outcomes, index), "dimensions");
        models += json_is_array(own);
        for (size_t item = 0; item < json_array_size(own); item++) {
            const char *name = json_string_value(json_array_get(own, item));
            if (!text_list_has(&names, name)) {
                text_list_add(&names, name);
            }
        }
    }
    return models == 0 ||
           dimensions_check(arguments, &names, models > 1 ? "the models'" : "the model's");
}

static bool check_all(const settings *asked, json_t *outcomes, counters *total)
{
    case_list all = {0};
    for (size_t index = 0; index < asked->operands.count; index++) {
        if (!cases_find(asked->operands.items[index], &all)) {
            return false;
        }
    }
    const validation_settings *flags = &asked->validation;
    for (size_t index = 0; guard_is_needed() && index < all.count; index++) {
        if (!guard_case(&all.items[index], flags)) {
            return false;
        }
    }
    const case_list chosen = choose_items(&all, &flags->names);
    settings shared = *asked;
    if (asked->threads == 0) {
        const int64_t jobs =
            flags->jobs < (int64_t)chosen.count ? flags->jobs : (int64_t)chosen.count;
        shared.threads = jobs > 1 ? (onr_available_cores() + jobs - 1) / jobs : 0;
    }
    return worker_pool_check(&chosen, &shared, outcome_print, outcomes, total) &&
           check_patterns_matched(&all, outcomes, &flags->names) &&
           check_dimensions_matched(outcomes, &asked->dimensions) &&
           (!flags->junit_path || outcomes_save_junit(outcomes, flags->junit_path)) &&
           (!flags->markdown_path || outcomes_save_markdown(outcomes, flags->markdown_path));
}

static exit_status validate(const settings *asked, onr_options *options)
{
    (void)options;
    json_t *outcomes = json_array();
    counters total = {0};
    if (!check_flags(asked) || !check_all(asked, outcomes, &total)) {
        json_decref(outcomes);
        return EXIT_REFUSED;
    }
    const size_t passed = count_passed(outcomes);
    const size_t failed = json_array_size(outcomes) - passed;
    finish_output(asked,
                  json_pack("{sI sI sO}", "passed", (json_int_t)passed, "failed",
                            (json_int_t)failed, "cases", outcomes),
                  &total);
    if (!asked->wants_json) {
        outcomes_print_total(outcomes);
    }
    json_decref(outcomes);
    return failed ? EXIT_CHECK_FAILED : EXIT_DONE;
}

const command validate_command = {
    .name = "validate",
    .operands = "PATH...",
    .fewest_operands = 1,
    .most_operands = SIZE_MAX,
    .flag_groups = FLAGS_VALIDATE | FLAGS_TENSORS | FLAGS_IMAGES | FLAGS_AUDIO | FLAGS_COMMON,
    .summary = "Check models against their stored outputs",
    .details = "A PATH is a model, an archive such as .tar.gz, or a folder to search. Beside each\n"
               "model are folders called test_data_set_N, holding input_N.pb and output_N.pb. A\n"
               "case that can't run fails. --against needs no stored data, takes inputs as `run`\n"
               "does, and names the first node at which the two configurations differ.",
    .examples = "  onnxrun validate zoo/ -j 4 --timeout 300 --junit report.xml\n"
                "  onnxrun validate resnet50-v1-12.tar.gz --rtol 1e-3 --atol 1e-5\n"
                "  onnxrun validate net.onnx --precision bf16 --against f32 --rtol 0.02",
    .forks = true,
    .perform = validate,
};
