#include "train/adapt/merge.h"

#include <string.h>

#include "base/tensor/types.h"
#include "train/adapt/adapted_model.h"
#include "train/adapt/lora.h"

typedef struct merger {
    const onr_model *model;
    const onr_tensor *const *tensors;
    const onnx_weight *weights;
    size_t count;
    table by_name;   /* Of `weights`. */
    table remaining; /* The weights of the model without the adapters that can be merged. */
    text name;
} merger;

/* Creates weight + scale * b a, in the weight's type and orientation. `a_weight` is the entry of
 * `a` among the adapted model's weights. */
static onr_status add_low_rank_update(const onnx_weight *a_weight, const onr_tensor *weight,
                                      const onr_tensor *a, const onr_tensor *b, double scale,
                                      onr_tensor **merged)
{
    const int64_t rank = a->shape[0];
    const int64_t inputs = a->shape[1];
    const int64_t outputs = b->shape[0];
    double *row = memory_allocate(2 * (size_t)inputs, sizeof *row);
    onr_status status =
        row ? tensor_allocate(weight->type, 2, weight->shape, merged) : fail_memory();
    const int64_t stride = a_weight->is_for_transposed ? 1 : outputs;
    for (int64_t output = 0; status == ONR_OK && output < outputs; output++) {
        const size_t start = (size_t)(a_weight->is_for_transposed ? output * inputs : output) *
                             onr_type_size(weight->type);
        double *of_a = row + inputs;
        load_doubles(weight->type, (const char *)weight->data + start, stride, inputs, row);
        for (int64_t k = 0; k < rank; k++) {
            const double factor = scale * tensor_double(b, output * rank + k);
            load_doubles(a->type, (const char *)a->data + (size_t)(k * inputs) * sizeof(float), 1,
                         inputs, of_a);
            for (int64_t input = 0; input < inputs; input++) {
                row[input] += factor * of_a[input];
            }
        }
        store_doubles(weight->type, (char *)(*merged)->data + start, stride, inputs, row);
    }
    memory_free(row);
    return status;
}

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
static onr_status merge_weight(merger *m, const onnx_weight *weight, onr_tensor **merged)
{
    text_clear(&m->name);
    text_print(&m->name, "%s" LORA_A_SUFFIX, weight->name);
    if (m->name.has_failed) {
        return fail_memory();
    }
    const onnx_weight *a = table_find_name(&m->by_name, text_string(&m->name));
    if (!a || !a->is_added || table_find_name(&m->remaining, a->name)) {
        *merged = onr_tensor_retain(present_value(m, weight));
        return ONR_OK;
    }
    const onr_adaptation *changes = &m->model->adaptation->changes;
    return add_low_rank_update(a, present_value(m, weight), present_value(m, a),
                               present_value(m, a + 1), changes->alpha / (double)changes->rank,
                               merged);
}

/* The plain model's weights are among the adapted one's, in the same order. */
static onr_status save_plain(merger *m, const onnx_model *plain, onr_metadata entry,
                             const char *path)
{
    size_t count = 0;
    const onnx_weight *kept = onnx_model_weights(plain, &count);
    onr_tensor **merged = (onr_tensor **)memory_allocate(count, sizeof(onr_tensor *));
    onr_status status = merged ? index_weights(kept, count, &m->remaining) : fail_memory();
    for (size_t i = 0, next = 0; status == ONR_OK && i < m->count && next < count; i++) {
        if (strcmp(m->weights[i].name, kept[next].name) == 0) {
            status = merge_weight(m, &m->weights[i], &merged[next++]);
        }
    }
    if (status == ONR_OK) {
        status = onnx_model_save(plain, (const onr_tensor *const *)merged, entry, path);
    }
    for (size_t i = 0; merged && i < count; i++) {
        onr_tensor_release(merged[i]);
    }
    memory_free((void *)merged);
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
