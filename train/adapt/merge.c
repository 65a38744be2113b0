#include "train/adapt/merge.h"

#include <string.h>

#include "kernels/data/copy.h"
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
    onr_tensor **joined; /* Two for each: see join_parts(). */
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

/* The A of a weight's adapter, or of this part's, if it is to be merged. Its B comes next. */
static const onnx_weight *find_adapter(merger *m, const onnx_weight *weight, const char *part)
{
    text_clear(&m->name);
    text_print(&m->name, "%s%s%s" LORA_A_SUFFIX, weight->name, part ? "." : "", part ? part : "");
    const onnx_weight *a = table_find_name(&m->by_name, text_string(&m->name));
    return a && a->is_added && !table_find_name(&m->remaining, a->name) ? a : NULL;
}

/* The adapters of a fused layer's parts are one of a higher rank, whose B has a block for each. The
 * keys and the values are equally wide, and come last. */
static onr_status join_parts(const merger *m, const onnx_weight *const parts[FUSED_PARTS],
                             int64_t inputs, int64_t outputs, onr_tensor *joined[2])
{
    const int64_t rank = m->model->adaptation->changes.rank;
    const int64_t shapes[2][2] = {{FUSED_PARTS * rank, inputs}, {outputs, FUSED_PARTS * rank}};
    onr_status status = onr_tensor_create(ONR_TYPE_FLOAT32, 2, shapes[0], &joined[0]);
    status =
        status == ONR_OK ? onr_tensor_create(ONR_TYPE_FLOAT32, 2, shapes[1], &joined[1]) : status;
    for (int i = 0; status == ONR_OK && i < FUSED_PARTS; i++) {
        if (parts[i]) {
            const onr_tensor *a = present_value(m, parts[i]);
            const onr_tensor *b = present_value(m, parts[i] + 1);
            const int64_t first = i == 0 ? 0 : outputs - (FUSED_PARTS - i) * b->shape[0];
            memcpy((float *)joined[0]->data + i * a->count, a->data, tensor_bytes(a));
            copy_matrix(sizeof(float), b->shape[0], rank,
                        (matrix){element_address(joined[1], (first * FUSED_PARTS + i) * rank),
                                 FUSED_PARTS * rank, 1},
                        (matrix){b->data, rank, 1});
        }
    }
    return status;
}

/* `weight` is of the adapted model. */
static onr_status merge_weight(merger *m, const onnx_weight *weight, size_t index)
{
    const onnx_weight *whole = find_adapter(m, weight, NULL);
    const onnx_weight *any = whole;
    const onnx_weight *parts[FUSED_PARTS];
    for (int i = 0; i < FUSED_PARTS; i++) {
        parts[i] = find_adapter(m, weight, fused_part_names[i]);
        any = any ? any : parts[i];
    }
    const onr_tensor *old = present_value(m, weight);
    if (!any) {
        m->kept[index] = old;
        return m->name.has_failed ? fail_memory() : ONR_OK;
    }
    const bool is_transposed = any->is_for_transposed;
    onr_tensor **joined = &m->joined[2 * index];
    onr_status status = m->name.has_failed ? fail_memory() : ONR_OK;
    if (status == ONR_OK && !whole) {
        status =
            join_parts(m, parts, old->shape[is_transposed], old->shape[!is_transposed], joined);
    }
    const onr_adaptation *changes = &m->model->adaptation->changes;
    m->sources[index] = &m->merged[index].source;
    return status != ONR_OK
               ? status
               : merged_weight_create(&m->space, old, is_transposed,
                                      whole ? present_value(m, whole) : joined[0],
                                      whole ? present_value(m, whole + 1) : joined[1],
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
    m->joined = (onr_tensor **)memory_allocate(2 * count, sizeof(onr_tensor *));
    onr_status status = m->kept && m->sources && m->merged && m->joined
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
    for (size_t i = 0; m->joined && i < 2 * count; i++) {
        onr_tensor_release(m->joined[i]);
    }
    memory_free((void *)m->joined);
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
