#include <math.h>
#include <string.h>
#include <zlib.h>

#include "train/adapt/adapter.h"

enum {
    /* Before this, arithmetic did not broadcast by itself. */
    FIRST_ADAPTABLE_OPSET = 7
};

char *adapter_add_weight(adapter *a, const char *name, int rank, const int64_t *sizes,
                         int64_t inputs)
{
    model_editor *d = &a->draft;
    char *unique = editor_name(d, name);
    onr_tensor *values = NULL;
    d->status =
        d->status == ONR_OK ? onr_tensor_create(ONR_TYPE_FLOAT32, rank, sizes, &values) : d->status;
    if (!values) {
        return unique;
    }
    const uint64_t key = hash_bytes(hash_word(0, a->seed), unique, strlen(unique));
    for (int64_t i = 0; inputs > 0 && i < values->count; i++) {
        const uint64_t bits = hash_word(hash_word(hash_word(key, (uint64_t)i), key), 0);
        ((float *)values->data)[i] =
            (float)(((double)(bits >> 11) * 0x1p-52 - 1) / sqrt((double)inputs));
    }
    (void)editor_initializer(d, unique, ONR_TYPE_FLOAT32, rank, sizes, values->data);
    onr_tensor_release(values);
    d->status = array_push(&a->added, (added_weight){unique, false}) ? d->status : fail_memory();
    return unique;
}

const char *adapter_cast(adapter *a, const char *x, onr_type from, onr_type to, const char *name)
{
    if (from == to) {
        return x;
    }
    x = editor_node(&a->draft, "Cast", x, NULL, editor_name(&a->draft, name));
    editor_attribute(&a->draft, "to", 0, &(int64_t){to});
    return x;
}

static onr_status check_opset(const onnx_model *base)
{
    for (size_t i = 0; i < base->summary.opset_count; i++) {
        const onr_opset *opset = &base->summary.opsets[i];
        if (!opset->domain[0] && opset->version >= FIRST_ADAPTABLE_OPSET) {
            return ONR_OK;
        }
    }
    return fail(ONR_ERROR_UNSUPPORTED, "a head or an adapter needs a model of opset %d or later",
                FIRST_ADAPTABLE_OPSET);
}

static void edit(adapter *a, const head_site *site, bool leaves_out_mergeable)
{
    const onr_adaptation *wanted = a->wanted;
    model_editor *d = &a->draft;
    if (d->status == ONR_OK && (wanted->classes > 0 || wanted->patterns.count > 0)) {
        d->status = check_opset(d->base);
    }
    if (wanted->classes > 0) {
        editor_keep_only(d, site->tensor);
        editor_set_metadata(d, "labels", NULL);
    }
    /* The head comes first, so that the adapters see all that reads a weight. */
    const size_t old_nodes = d->status == ONR_OK ? d->proto->graph->n_node : 0;
    if (wanted->classes > 0) {
        head_add(a, site);
    }
    if (d->status == ONR_OK && wanted->patterns.count > 0) {
        lora_add(a, old_nodes, leaves_out_mergeable);
    }
    for (size_t i = 0; i < wanted->metadata.count; i++) {
        editor_set_metadata(d, wanted->metadata.items[i].key, wanted->metadata.items[i].value);
    }
}

/* The new weights are the last initializers, in order, and only Constant nodes come after them. */
static void mark_added(onnx_model *model, const added_weight *added, size_t count)
{
    size_t next = 0;
    for (size_t i = 0; next < count && i < model->weights.count; i++) {
        onnx_weight *weight = &model->weights.items[i];
        if (strcmp(weight->name, added[next].name) == 0) {
            weight->is_added = true;
            weight->is_for_transposed = added[next++].is_for_transposed;
        }
    }
}

onr_status onnx_model_adapt(const onnx_model *base, const onr_adaptation *wanted,
                            const head_site *site, uint64_t seed, bool leaves_out_mergeable,
                            onnx_model **adapted)
{
    adapter a = {.wanted = wanted, .seed = seed};
    editor_open(&a.draft, base, NULL);
    edit(&a, site, leaves_out_mergeable);
    /* The names of the added weights lie in the draft's arena. */
    arena names = {0};
    for (size_t i = 0; i < a.added.count; i++) {
        const char **name = &a.added.items[i].name;
        *name = arena_copy_string(&names, *name, strlen(*name));
        a.draft.status = *name ? a.draft.status : fail_memory();
    }
    const onr_status status = editor_finish(&a.draft, adapted);
    if (status == ONR_OK) {
        mark_added(*adapted, a.added.items, a.added.count);
    }
    arena_free(&names);
    array_free(&a.added);
    return status;
}

onr_status onnx_model_with_weights(const onnx_model *base, const onr_tensor *const *tensors,
                                   onnx_model **changed)
{
    model_editor d;
    editor_open(&d, base, tensors);
    const onr_status status = editor_finish(&d, changed);
    for (size_t i = 0; status == ONR_OK && i < base->weights.count; i++) {
        (*changed)->weights.items[i].is_added = base->weights.items[i].is_added;
        (*changed)->weights.items[i].is_for_transposed = base->weights.items[i].is_for_transposed;
    }
    return status;
}

void onnx_model_mark_changed(onnx_model *model, size_t weight)
{
    model->weights.items[weight].is_changed = true;
}

/* ---- The fingerprint ---- */

static uLong add_string(uLong sum, const char *string)
{
    return crc32_z(sum, (const Bytef *)string, strlen(string) + 1);
}

static uLong add_tensor(uLong sum, const onr_tensor *tensor, bool has_values)
{
    sum = add_string(sum, onr_type_name(tensor->type));
    sum = crc32_z(sum, (const Bytef *)tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
    if (has_values && tensor->count > 0) {
        sum = crc32_z(sum, tensor->data, tensor_bytes(tensor));
        storage_drop_pages(tensor->storage, tensor->data, tensor_bytes(tensor));
    }
    return sum;
}

uint32_t onnx_model_fingerprint(const onnx_model *model)
{
    const onnx_graph *body = &model->main.body;
    uLong sum = 0;
    for (int i = 0; i < body->node_count; i++) {
        sum = add_string(sum, body->nodes[i].origin.operator_name);
    }
    for (size_t i = 0; i < model->weights.count; i++) {
        const onnx_weight *weight = &model->weights.items[i];
        sum = add_tensor(add_string(sum, weight->name), weight->tensor, !weight->is_added);
    }
    for (int i = 0; i < body->initializer_count; i++) {
        const onr_tensor *tensor = body->initializers[i].tensor;
        if (tensor && !onr_type_is_floating(tensor->type)) {
            sum = add_tensor(sum, tensor, tensor->type != ONR_TYPE_STRING);
        }
    }
    return (uint32_t)sum;
}
