#include "cli/output/files/saved_case.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/folders.h"
#include "cli/output/files/model_copy.h"
#include "cli/output/files/standard_output.h"
#include "cli/validate/cases.h"

/* ---- Before the run ---- */

/* `validate` checks each model of a folder against each of its data sets. */
static bool check_folder(const char *folder, const job *work, const char **model)
{
    text_list names = {0};
    text_list sets = {0};
    *model = NULL;
    if (!is_folder(folder)) {
        return !path_is_taken(folder) || refuse("%s is not a folder", folder);
    }
    if (!list_folder(folder, &names) || !list_data_sets(folder, &sets)) {
        return false;
    }
    for (size_t index = 0; index < names.count; index++) {
        const char *path = path_join(folder, names.items[index]);
        if (model_extension_length(path) == 0 || is_folder(path)) {
            continue;
        }
        if (!model_is_same(work, path)) {
            return refuse("%s is another model; choose a new folder", path);
        }
        *model = path;
    }
    return *model || sets.count == 0 ||
           refuse("%s is the data of an unknown model; choose a new folder", sets.items[0]);
}

bool case_check_target(const settings *asked, const job *work, const input_set *inputs)
{
    const char *model = NULL;
    const bool is_valid =
        ((asked->case_folder[0] && !names_standard_output(asked->case_folder)) ||
         refuse("it needs the name of a folder")) &&
        (!inputs->folder || refuse("a case is one run, and -i is a folder; give one file")) &&
        (!asked->adapters_path ||
         refuse("a case has no adapters; make one model of them with `onnxrun merge`")) &&
        check_folder(asked->case_folder, work, &model) &&
        (model || model_check_copy(work, asked->case_folder));
    return is_valid || refuse_within("--save-case");
}

/* ---- The data set ---- */

static bool save_numbered(const onr_tensor *tensor, const char *name, const char *folder,
                          const char *noun, size_t *number)
{
    return succeeded(onr_tensor_save(
        tensor, name, path_join(folder, text_format("%s_%zu.pb", noun, (*number)++))));
}

/* Files are read as the type of the input in their place, so each optional has one of its own. */
static bool save_input(const slot *input, const char *folder, size_t *number)
{
    const char *name = onr_port_name(input->port);
    const onr_tensor *tensor = input->tensor;
    if (onr_port_type(input->port) != ONR_TYPE_OPTIONAL ||
        onr_tensor_type(tensor) == ONR_TYPE_OPTIONAL) {
        return !tensor || save_numbered(tensor, name, folder, "input", number);
    }
    onr_tensor *optional = NULL;
    const bool is_saved =
        succeeded(onr_container_create(ONR_TYPE_OPTIONAL, &tensor, tensor != NULL, &optional)) &&
        save_numbered(optional, name, folder, "input", number);
    onr_tensor_release(optional);
    return is_saved;
}

/* The model's own outputs come first, and then any that --output chose. */
static bool save_results(const job *work, const char *folder)
{
    size_t outputs = 0;
    size_t intermediates = 0;
    bool is_saved = true;
    for (size_t index = 0; is_saved && index < onr_context_output_count(work->context); index++) {
        const onr_tensor *result = onr_context_output(work->context, index);
        const char *name = onr_context_output_name(work->context, index);
        if (index < onr_model_output_count(work->model)) {
            is_saved = save_numbered(result, name, folder, "output", &outputs);
        } else if (!onr_type_is_container(onr_tensor_type(result))) {
            is_saved = save_numbered(result, name, folder, "intermediate", &intermediates);
        }
    }
    return is_saved;
}

/* As `validate` will run it: with the default seed, and for the model's own outputs. */
static bool rerun_and_save(const settings *asked, const char *model, const input_set *inputs,
                           const char *folder)
{
    settings plain = *asked;
    plain.seed = 0;
    onr_options *options = NULL;
    job again = {0};
    bool is_saved = make_options(&plain, &options) && job_load(&again, model, options);
    text_list names = {0};
    for (size_t index = 0; is_saved && index < onr_model_output_count(again.model); index++) {
        text_list_add(&names, onr_port_name(onr_model_output(again.model, index)));
    }
    for (size_t index = 0; index < asked->outputs.count; index++) {
        if (!text_list_has(&names, asked->outputs.items[index])) {
            text_list_add(&names, asked->outputs.items[index]);
        }
    }
    is_saved = is_saved && job_start(&again, &names) && inputs_feed(&inputs->ports, &again) &&
               job_succeeded(&again, onr_context_run(again.context)) &&
               save_results(&again, folder);
    job_close(&again);
    onr_options_release(options);
    return is_saved;
}

static bool fill_data_set(const settings *asked, const job *work, const input_set *inputs,
                          const char *folder)
{
    size_t number = 0;
    bool is_saved = true;
    for (size_t index = 0; is_saved && index < inputs->ports.count; index++) {
        is_saved = save_input(&inputs->ports.slots[index], folder, &number);
    }
    return is_saved &&
           (asked->seed || asked->outputs.count ? rerun_and_save(asked, work->path, inputs, folder)
                                                : save_results(work, folder));
}

/* A folder cannot be renamed over one that has files, so two runs at once each get a number. */
static bool publish(const char *draft, const char *folder, const char **path)
{
    for (size_t number = 0;; number++) {
        *path = path_join(folder, text_format("test_data_set_%zu", number));
        if (!path_is_taken(*path) && rename(draft, *path) == 0) {
            return true;
        }
        if (!path_is_taken(*path)) {
            return refuse("cannot write %s: %s", *path, strerror(errno));
        }
    }
}

static void remove_draft(const char *draft)
{
    text_list names = {0};
    if (is_folder(draft) && list_folder(draft, &names)) {
        for (size_t index = 0; index < names.count; index++) {
            (void)unlink(path_join(draft, names.items[index]));
        }
        (void)rmdir(draft);
    }
}

/* It is written under a hidden name, so `validate` never finds half of one. */
static bool add_data_set(const settings *asked, const job *work, const input_set *inputs,
                         const char **path)
{
    char *hidden = text_format("%s/.onnxrun-XXXXXX", asked->case_folder);
    if (!mkdtemp(hidden)) {
        return refuse("cannot write in %s: %s", asked->case_folder, strerror(errno));
    }
    /* Unlike that folder, this one has the usual permissions. */
    const char *draft = path_join(hidden, "data");
    const bool is_added = make_folder(draft) && fill_data_set(asked, work, inputs, draft) &&
                          publish(draft, asked->case_folder, path);
    remove_draft(draft);
    (void)rmdir(hidden);
    return is_added;
}

/* Other kernels than those of this run will round differently. */
static bool add_tolerances(const char *folder)
{
    const char *path = path_join(folder, "data.json");
    return path_is_taken(path) || succeeded(onr_text_save("{\"scaled\": true}\n", path));
}

bool case_save(const settings *asked, const job *work, const input_set *inputs, const char **path)
{
    const char *folder = asked->case_folder;
    const char *model = NULL;
    if (!check_folder(folder, work, &model) || !make_folder(folder) ||
        !(model || (model_copy(work, folder) && add_tolerances(folder))) ||
        !add_data_set(asked, work, inputs, path)) {
        return refuse_within("--save-case");
    }
    const bool is_rounded = asked->precision && strcmp(asked->precision, "f32") != 0;
    note("wrote %s; check it with `onnxrun validate %s%s`", *path, folder,
         is_rounded ? text_format(" --precision %s", asked->precision) : "");
    return true;
}
