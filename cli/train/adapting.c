#include "cli/train/adapting.h"

#include <inttypes.h>
#include <string.h>

#include "cli/output/display.h"
#include "cli/train/classes.h"
#include "cli/train/setup.h"

enum {
    USUAL_LORA_RANK = 8
};

static const char *const pooling_names[] = {
    [ONR_POOLING_MEAN] = "mean",
    [ONR_POOLING_FIRST] = "first",
    [ONR_POOLING_NONE] = "none",
    NULL,
};

/* -1 unless the model declares it beyond doubt. */
static int64_t declared_classes(const onr_model *model, const settings *asked)
{
    const onr_port *output = onr_model_output(model, 0);
    return asked->outputs.count == 0 && onr_port_rank(output) == 2 ? onr_port_size(output, 1) : -1;
}

static bool check_class_count(const job *work, const settings *asked, const text_list *classes)
{
    const int64_t head = asked->training.classes;
    const int64_t outputs = head ? head : declared_classes(work->model, asked);
    const int64_t count = (int64_t)classes->count;
    if (count == 0 || outputs < 0 || outputs == count ||
        (outputs == 1 && count == 2 && is_binary(asked))) {
        return true;
    }
    if (head) {
        return refuse("--classes is %" PRId64 ", but the data has %s", head, classes_text(classes));
    }
    return refuse("the model has %s, but the data has %s; add --classes %" PRId64 " for a new head",
                  count_text(outputs, "output"), classes_text(classes), count);
}

static bool describe_changes(const training_settings *flags, const training_data *data,
                             const char *labels, onr_adaptation *changes)
{
    const onr_pooling pooling = (onr_pooling)find_choice(
        flags->pooling, pooling_names,
        data->has_masks && !flags->features ? ONR_POOLING_NONE : ONR_POOLING_MEAN);
    const int64_t rank = flags->lora_rank ? flags->lora_rank : USUAL_LORA_RANK;
    const double alpha = flags->lora_alpha.flag ? flags->lora_alpha.number : (double)rank;
    bool is_valid =
        succeeded(onr_adaptation_set_lora_rank(changes, rank, alpha)) &&
        (!flags->classes ||
         succeeded(onr_adaptation_set_head(changes, flags->classes, flags->features, pooling))) &&
        (!flags->trains_quantized || succeeded(onr_adaptation_train_quantized(changes))) &&
        (!labels || succeeded(onr_adaptation_set_metadata(changes, "labels", labels)));
    for (size_t index = 0; is_valid && index < flags->lora_patterns.count; index++) {
        is_valid = succeeded(onr_adaptation_add_lora(changes, flags->lora_patterns.items[index]));
    }
    return is_valid;
}

static bool standardize_tables(const training_data *data, onr_adaptation *changes)
{
    /* With --list there is no data. */
    bool is_valid = !data->samples || data->tables.count > 0 ||
                    refuse("--standardize needs an input of floats [batch, columns]");
    for (size_t index = 0; is_valid && index < data->tables.count; index++) {
        is_valid = succeeded(
            onr_adaptation_standardize(changes, data->samples, data->tables.items[index]));
    }
    return is_valid;
}

/* NULL if there are none to store. One output for two classes has no ranking to name. */
static const char *labels_to_store(const job *work, const settings *asked, const text_list *classes)
{
    const int64_t head = asked->training.classes;
    if (classes->count == 0 || (head ? head : declared_classes(work->model, asked)) == 1) {
        return NULL;
    }
    const char *labels = text_list_join(classes, "\n");
    const char *old = model_metadata(work->model, "labels");
    return head || !old || strcmp(old, labels) != 0 ? labels : NULL;
}

static bool advise_on_features(const job *work, const training_settings *flags)
{
    if (flags->classes && !flags->features && strstr(failure_message(), "name the tensor")) {
        return refuse("%s, as in --features %s", failure_message(),
                      onr_port_name(onr_model_output(work->model, 0)));
    }
    return false;
}

bool model_adapt(job *work, const settings *asked, const training_data *data)
{
    const training_settings *flags = &asked->training;
    const text_list *classes = &data->classes;
    const text_list features = {(const char **)&flags->features, flags->features != NULL};
    if (!check_class_count(work, asked, classes) || !job_check_tensors(work, &features)) {
        return false;
    }
    const char *labels = labels_to_store(work, asked, classes);
    const bool has_changes = labels || flags->classes || flags->lora_patterns.count > 0 ||
                             asked->standardizes || flags->trains_quantized;
    if (asked->adapters_path || !has_changes) {
        return true;
    }
    onr_adaptation *changes = NULL;
    onr_model *adapted = NULL;
    const bool is_made = succeeded(onr_adaptation_create(&changes)) &&
                         describe_changes(flags, data, labels, changes) &&
                         (!asked->standardizes || standardize_tables(data, changes)) &&
                         (job_succeeded(work, onr_model_adapt(work->model, changes, &adapted)) ||
                          advise_on_features(work, flags));
    onr_adaptation_release(changes);
    if (is_made) {
        onr_model_release(work->model);
        work->model = adapted;
    }
    return is_made;
}
