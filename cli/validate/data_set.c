#include "cli/validate/data_set.h"

#include <stdlib.h>
#include <string.h>

#include "cli/folders.h"
#include "cli/input/files/tensors.h"
#include "cli/input/reshaping.h"
#include "cli/job.h"
#include "cli/output/display.h"
#include "cli/output/files/result_files.h"
#include "cli/validate/case_files.h"

/* ---- Intermediate tensors ---- */

static void add_intermediate(data_set *set, stored_tensor stored)
{
    set->intermediates = scratch_extend(set->intermediates, set->intermediate_count, sizeof stored);
    set->intermediates[set->intermediate_count++] = stored;
}

/* Undoes member_name(), by trying it on the model's names. */
static const char *name_in_model(const onr_model *model, const char *member)
{
    const onr_node *node = NULL;
    for (size_t index = 0; !onr_model_has_tensor(model, member) && strchr(member, '%') &&
                           (node = model_node(model, index));
         index++) {
        for (size_t output = 0; output < node->output_count; output++) {
            const arena_mark mark = scratch_mark();
            const bool is_same = strcmp(member_name(node->outputs[output]), member) == 0;
            scratch_rewind(mark);
            member = is_same ? node->outputs[output] : member;
        }
    }
    return member;
}

static bool add_bundle(data_set *set, const onr_model *model, const char *path)
{
    onr_bundle *bundle = NULL;
    if (!case_files_load_bundle(path, &bundle)) {
        return false;
    }
    set->bundles = (onr_bundle **)scratch_extend((void *)set->bundles, set->bundle_count,
                                                 sizeof(onr_bundle *));
    set->bundles[set->bundle_count++] = bundle;
    for (size_t index = 0; index < onr_bundle_count(bundle); index++) {
        const char *member = onr_bundle_name(bundle, index);
        add_intermediate(set, (stored_tensor){name_in_model(model, member), path, bundle, member});
    }
    return true;
}

static bool read_name(const char *path, const char **name)
{
    onr_tensor *tensor = NULL;
    const bool is_read = case_files_load_value(path, ONR_TYPE_UNDEFINED, &tensor);
    *name = text_format("%s", is_read ? onr_tensor_name(tensor) : "");
    onr_tensor_release(tensor);
    return is_read;
}

static int compare_stored(const void *first, const void *second)
{
    return strcmp(((const stored_tensor *)first)->name, ((const stored_tensor *)second)->name);
}

static bool check_intermediates(data_set *set, const onr_model *model)
{
    for (size_t index = 0; index < set->intermediate_count; index++) {
        const stored_tensor *stored = &set->intermediates[index];
        const job work = {.path = stored->path, .model = (onr_model *)model};
        if (!job_check_tensors(&work, &(text_list){(const char **)&stored->name, 1})) {
            return false;
        }
    }
    if (set->intermediate_count > 0) {
        qsort(set->intermediates, set->intermediate_count, sizeof(stored_tensor), compare_stored);
    }
    return true;
}

static bool find_intermediates(data_set *set, const onr_model *model, const char *folder)
{
    text_list names = {0};
    bool is_valid = case_files_list(folder, &names);
    for (size_t index = 0; is_valid && index < names.count; index++) {
        const char *file = names.items[index];
        stored_tensor stored = {.path = path_join(folder, file)};
        if (strncmp(file, "intermediate", strlen("intermediate")) != 0) {
            continue;
        }
        if (names_bundle(file)) {
            is_valid = add_bundle(set, model, stored.path);
        } else if (has_extension(file, ".pb")) {
            is_valid = read_name(stored.path, &stored.name);
            add_intermediate(set, stored);
        }
    }
    return is_valid && check_intermediates(set, model);
}

typedef struct intermediate_reader {
    const data_set *set;
    bool has_failed; /* Then the recorded failure names the file, which the library's may not. */
} intermediate_reader;

static onr_status read_intermediate(void *argument, const char *name, onr_tensor **tensor)
{
    intermediate_reader *reader = argument;
    const stored_tensor *stored =
        bsearch(&(stored_tensor){.name = name}, reader->set->intermediates,
                reader->set->intermediate_count, sizeof(stored_tensor), compare_stored);
    const bool is_read = stored->bundle
                             ? succeeded(onr_bundle_read(stored->bundle, stored->member, tensor)) ||
                                   refuse_within(stored->path)
                             : case_files_load_value(stored->path, ONR_TYPE_UNDEFINED, tensor);
    reader->has_failed = !is_read;
    return is_read ? ONR_OK : failure_status();
}

bool data_set_find_divergence(const data_set *set, onr_context *context, const char *wrong_output,
                              const onr_tolerance *allowed, onr_divergence **divergence)
{
    text_list names = {0};
    for (size_t index = 0; index < set->intermediate_count; index++) {
        text_list_add(&names, set->intermediates[index].name);
    }
    intermediate_reader reader = {.set = set};
    const onr_status status = onr_context_find_divergence_from_stored(
        context, names.items, names.count, read_intermediate, &reader, wrong_output, allowed,
        divergence);
    return !reader.has_failed && succeeded(status);
}

/* ---- Folders ---- */

/* Tools that mark every tensor as an output leave more files than the model has outputs. */
static bool load_outputs(data_set *set, const onr_model *model, const char *folder)
{
    text_list paths = {0};
    text_list outputs = {0};
    bool is_valid = case_files_list_numbered(folder, "output_", ".pb", &paths);
    for (size_t index = 0; is_valid && index < paths.count; index++) {
        stored_tensor stored = {"", paths.items[index], NULL, NULL};
        is_valid = paths.count <= set->expected.count || read_name(stored.path, &stored.name);
        if (onr_model_has_tensor(model, stored.name) && !ports_find(&set->expected, stored.name)) {
            add_intermediate(set, stored);
        } else {
            text_list_add(&outputs, stored.path);
        }
    }
    return is_valid && ports_load_files(&set->expected, &outputs);
}

/* ---- The old .npz layout ---- */

/* The array is called "inputs" or "outputs", and has one along its first axis for each port. */
static bool load_stack(const onr_bundle *bundle, const char *path, port_list *ports)
{
    onr_tensor *stack = NULL;
    if (!succeeded(onr_bundle_read(bundle, text_format("%ss", ports->noun), &stack))) {
        return refuse("%s: %s", path, failure_message());
    }
    const int64_t count = onr_tensor_rank(stack) > 0 ? onr_tensor_shape(stack)[0] : 0;
    bool is_valid =
        (size_t)count <= ports->count ||
        refuse("%s holds %s; %s", path, count_text(count, ports->noun), ports_text(ports));
    for (int64_t index = 0; is_valid && index < count; index++) {
        ports->slots[index].path = path;
        is_valid = row_copy(stack, index, false, &ports->slots[index].tensor);
    }
    onr_tensor_release(stack);
    return is_valid;
}

static bool load_archive(const char *path, bool wants_results, data_set *set)
{
    onr_bundle *bundle = NULL;
    const bool is_valid = case_files_load_bundle(path, &bundle) &&
                          load_stack(bundle, path, &set->inputs) &&
                          (!wants_results || load_stack(bundle, path, &set->expected));
    onr_bundle_release(bundle);
    return is_valid;
}

bool data_set_load(const char *path, const onr_model *model, bool wants_results, data_set *set)
{
    *set = (data_set){.inputs = model_inputs(model), .expected = model_outputs(model)};
    const bool is_loaded = names_bundle(path)
                               ? load_archive(path, wants_results, set)
                               : ports_load_folder(&set->inputs, path) &&
                                     (!wants_results || (load_outputs(set, model, path) &&
                                                         find_intermediates(set, model, path)));
    return is_loaded && ((ports_check_filled(&set->inputs, "") &&
                          (!wants_results || ports_check_filled(&set->expected, ""))) ||
                         refuse_within(path));
}

void data_set_release(data_set *set)
{
    ports_release(&set->inputs);
    ports_release(&set->expected);
    for (size_t index = 0; index < set->bundle_count; index++) {
        onr_bundle_release(set->bundles[index]);
    }
    *set = (data_set){0};
}
