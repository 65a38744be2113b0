#include "train/adapt/merge.h"

#include <string.h>

#include "train/adapt/adapted_model.h"
#include "train/adapt/lora.h"
#include "train/adapt/merged_weight.h"

typedef struct merger {
    const onr_model *model;
    const onr_tensor *const *tensors;
    const onnx_weight *weights;
    size_t count;
    table by_name;   /* Of `weights`. */
    table remaining; /* The weights of the model without the adapters that can be merged. */
    text name;
    merge_space space;
    /* These have an entry for each weight of the plain model. */
    const onr_tensor **kept;
    const byte_source **sources;
    merged_weight *merged;
} merger;

static onr_status index_weights(const onnx_weight *weights, size_t count, table *by_name)
{
    for (size_t i = 0; i < count; i++) {
        if (!table_find_name(by_name, weights[i].name) &&
            !table_insert_named(by_name, (void *)&weights[i])) {
            return fail_memory();
        }
    }
    return ONR_OK;
}

static const onr_tensor *present_value(const merger *m, const onnx_weight *weight)
{
    const onr_tensor *changed = m->tensors ? m->tensors[weight - m->weights] : NULL;
    return changed ? changed : weight->tensor;
}

/* `weight` is of the adapted model. Its adapter's B comes straight after the A. */
static onr_status merge_weight(merger *m, const onnx_weight *weight, size_t index)
{
    text_clear(&m->name);
    text_print(&m->name, "%s" LORA_A_SUFFIX, weight->name);
    if (m->name.has_failed) {
        return fail_memory();
    }
    const onnx_weight *a = table_find_name(&m->by_name, text_string(&m->name));
    if (!a || !a->is_added || table_find_name(&m->remaining, a->name)) {
        m->kept[index] = present_value(m, weight);
        return ONR_OK;
    }
    const onr_adaptation *changes = &m->model->adaptation->changes;
    m->sources[index] = &m->merged[index].source;
    return merged_weight_create(&m->space, present_value(m, weight), a->is_for_transposed,
                                present_value(m, a), present_value(m, a + 1),
                                changes->alpha / (double)changes->rank, &m->merged[index]);
}

/* The plain model's weights are among the adapted one's, in the same order. */
static onr_status save_plain(merger *m, const onnx_model *plain, onr_metadata entry,
                             const char *path)
{
    size_t count = 0;
    const onnx_weight *kept = onnx_model_weights(plain, &count);
    m->kept = (const onr_tensor **)memory_allocate(count, sizeof(onr_tensor *));
    m->sources = (const byte_source **)memory_allocate(count, sizeof(byte_source *));
    m->merged = memory_allocate(count, sizeof *m->merged);
    onr_status status = m->kept && m->sources && m->merged
                            ? index_weights(kept, count, &m->remaining)
                            : fail_memory();
    for (size_t i = 0, next = 0; status == ONR_OK && i < m->count && next < count; i++) {
        if (strcmp(m->weights[i].name, kept[next].name) == 0) {
            status = merge_weight(m, &m->weights[i], next++);
        }
    }
    if (status == ONR_OK) {
        status = onnx_model_save_with(plain, &(model_changes){m->kept, m->sources, entry}, path);
    }
    merge_space_free(&m->space);
    memory_free(m->merged);
    memory_free((void *)m->sources);
    memory_free((void *)m->kept);
    return status;
}

onr_status model_save_merged(const onr_model *model, const onr_tensor *const *tensors,
                             onr_metadata entry, const char *path)
{
    if (!model_has_lora(model)) {
        return onnx_model_save(model->source, tensors, entry, path);
    }
    merger m = {.model = model, .tensors = tensors};
    m.weights = onnx_model_weights(model->source, &m.count);
    onnx_model *plain = NULL;
    onr_status status = index_weights(m.weights, m.count, &m.by_name);
    status = status == ONR_OK ? adapted_graph_build(model->base, model->adaptation, true, &plain)
                              : status;
    status = status == ONR_OK ? save_plain(&m, plain, entry, path) : status;
    onnx_model_free(plain);
    table_free(&m.by_name);
    table_free(&m.remaining);
    text_free(&m.name);
    return status;
}
