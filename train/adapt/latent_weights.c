#include "train/adapt/latent_weights.h"

#include <math.h>
#include <string.h>

#include "base/tensor/types.h"
#include "engine/roles.h"
#include "train/adapt/adapted_model.h"

/* A stored tensor that only a DequantizeLinear reads, with a grid for all of it or along an axis.
 */
typedef struct quantized_weight {
    const edited_node *node;
    const char *name;
    const onr_tensor *codes; /* NULL if the node has no such weight. */
    const onr_tensor *scales;
    const onr_tensor *zero_points; /* Or NULL. */
    int64_t run;                   /* How many elements in a row share a scale. */
} quantized_weight;

static quantized_weight find_weight(const model_editor *editor, const edited_node *n)
{
    if (strcmp(n->operator_name, "DequantizeLinear") != 0 || n->input_count < 2) {
        return (quantized_weight){0};
    }
    const bool has_zero = n->input_count > 2 && n->inputs[2][0];
    quantized_weight w = {n,
                          n->inputs[0],
                          editor_base_initializer(editor, n->inputs[0]),
                          editor_base_initializer(editor, n->inputs[1]),
                          has_zero ? editor_base_initializer(editor, n->inputs[2]) : NULL,
                          1};
    if (!w.codes || !w.scales || w.codes->rank == 0 || w.codes->count == 0 || w.scales->rank > 1 ||
        w.scales->type != ONR_TYPE_FLOAT32 || editor_find_tensor(editor, w.name)->read_count != 1 ||
        (has_zero && (!w.zero_points || w.zero_points->count != w.scales->count))) {
        return (quantized_weight){0};
    }
    int64_t axis = edited_node_integer(n, "axis", 1);
    axis += axis < 0 ? w.codes->rank : 0;
    for (int64_t inner = axis + 1; axis >= 0 && inner < w.codes->rank; inner++) {
        w.run *= w.codes->shape[inner];
    }
    const onr_type type = w.codes->type;
    const bool fits = w.scales->count == 1 || (axis >= 0 && axis < w.codes->rank &&
                                               w.codes->shape[axis] == w.scales->count);
    return fits && (type == ONR_TYPE_INT8 || type == ONR_TYPE_UINT8 || type == ONR_TYPE_INT32)
               ? w
               : (quantized_weight){0};
}

static double converted(const quantized_weight *w, int64_t index, double x, bool quantizes)
{
    const int64_t place = index / w->run % w->scales->count;
    const float scale = (float)tensor_double(w->scales, place);
    const double zero = w->zero_points ? tensor_double(w->zero_points, place) : 0;
    if (!quantizes) {
        return (float)(x - zero) * scale;
    }
    const onr_type type = w->codes->type;
    const double lowest = type == ONR_TYPE_INT32 ? INT32_MIN : type == ONR_TYPE_INT8 ? INT8_MIN : 0;
    const double highest = type == ONR_TYPE_INT32 ? INT32_MAX : lowest + UINT8_MAX;
    return fmin(fmax(nearbyintf((float)x / scale) + zero, lowest), highest);
}

/* From codes to floats, or back. NULL if the editor has failed. */
static onr_tensor *convert(model_editor *editor, const quantized_weight *w, const onr_tensor *from)
{
    const bool quantizes = from != w->codes;
    onr_tensor *to = NULL;
    (void)editor_check(editor, tensor_allocate(quantizes ? w->codes->type : ONR_TYPE_FLOAT32,
                                               from->rank, from->shape, &to));
    for (int64_t i = 0; to && i < to->count; i++) {
        const double number = converted(w, i, tensor_double(from, i), quantizes);
        store_doubles(to->type, element_address(to, i), 1, 1, &number);
    }
    return to;
}

/* ---- Adding the copies ---- */

static void add_latent(model_editor *editor, const quantized_weight *w)
{
    const char *name = editor_unique_name(editor, editor_text(editor, "%s.latent", w->name));
    onr_tensor *values = convert(editor, w, w->codes);
    if (!values) {
        return;
    }
    editor_remove_initializer(editor, w->name);
    editor_add_weight(editor, name, values, false);
    onr_tensor_release(values);
    /* A bias's grid is too fine to matter, and nothing quantizes to 32 bits. */
    if (w->codes->type == ONR_TYPE_INT32) {
        editor_make_identity(editor, w->node, name);
        return;
    }
    const char *zero = w->zero_points ? w->node->inputs[2] : NULL;
    onr_tensor *zeros = NULL;
    if (!zero && editor_check(editor, onr_tensor_create(w->codes->type, w->scales->rank,
                                                        w->scales->shape, &zeros))) {
        zero = editor_add_initializer(editor, editor_unique_name(editor, name), zeros->type,
                                      zeros->rank, zeros->shape, zeros->data);
    }
    onr_tensor_release(zeros);
    editor_insert_after(editor, NULL);
    (void)editor_add_node(editor, "QuantizeLinear", name, w->node->inputs[1], w->name);
    editor_add_input(editor, zero ? zero : "");
    editor_copy_attribute(editor, w->node, "axis");
}

static onr_status has_parameters(const onnx_model *model, bool *has_any)
{
    size_t count = 0;
    (void)onnx_model_weights(model, &count);
    weight_analysis *analyses = memory_allocate(count, sizeof *analyses);
    const onr_status status =
        analyses ? onnx_model_analyse_weights(model, analyses) : fail_memory();
    for (size_t i = 0; status == ONR_OK && i < count; i++) {
        *has_any |= analyses[i].role == WEIGHT_LEARNED;
    }
    memory_free(analyses);
    return status;
}

static onr_status add_all(const onr_model *quantized, onr_model **latent)
{
    model_editor *editor = NULL;
    onr_status status = editor_open(quantized->source, NULL, &editor);
    if (status != ONR_OK) {
        return status;
    }
    const size_t count = editor_node_count(editor);
    const edited_node *nodes = editor_index_graph(editor);
    bool has_any = false;
    for (size_t i = 0; editor_is_valid(editor) && i < count; i++) {
        const quantized_weight w = find_weight(editor, &nodes[i]);
        if (w.codes) {
            add_latent(editor, &w);
            has_any = true;
        }
    }
    onnx_model *source = NULL;
    status = has_any ? editor_finish(editor, &source) : editor_close(editor);
    return source ? model_create_like(quantized, source, latent) : status;
}

onr_status model_with_latent_weights(const onr_model *quantized, onr_model **latent)
{
    *latent = NULL;
    const bool is_asked = quantized->adaptation && quantized->adaptation->changes.trains_quantized;
    if (is_asked && model_has_lora(quantized)) {
        return fail(ONR_ERROR_ARGUMENT, "LoRA leaves quantized weights as they are; choose one");
    }
    bool is_needless = !is_asked && !uses_operator(quantized->summary, "DequantizeLinear");
    onr_status status =
        is_asked || is_needless ? ONR_OK : has_parameters(quantized->source, &is_needless);
    status = status == ONR_OK && !is_needless ? add_all(quantized, latent) : status;
    return status == ONR_OK && is_asked && !*latent
               ? fail(ONR_ERROR_ARGUMENT, "the model has no 8-bit weight under a DequantizeLinear")
               : status;
}

/* ---- Saving ---- */

/* The copies are in the order of their nodes. One that has not trained keeps its codes. */
static void round_all(model_editor *editor, const onnx_weight *weights,
                      const onr_tensor *const *tensors)
{
    const size_t count = editor_node_count(editor);
    const edited_node *nodes = editor_index_graph(editor);
    size_t next = 0;
    for (size_t i = 0; editor_is_valid(editor) && i < count; i++) {
        const quantized_weight w = find_weight(editor, &nodes[i]);
        while (w.codes && !weights[next++].is_added) {
        }
        onr_tensor *codes =
            w.codes && tensors[next - 1] ? convert(editor, &w, tensors[next - 1]) : NULL;
        if (codes) {
            editor_remove_initializer(editor, w.name);
            (void)editor_add_initializer(editor, w.name, codes->type, codes->rank, codes->shape,
                                         codes->data);
        }
        onr_tensor_release(codes);
    }
}

onr_status model_save_quantized(const onr_model *quantized, const onr_model *latent,
                                const onr_tensor *const *tensors, onr_metadata entry,
                                const char *path)
{
    size_t count = 0;
    const onnx_weight *weights = onnx_model_weights(latent->source, &count);
    const onr_tensor **floats = (const onr_tensor **)memory_allocate(count, sizeof(onr_tensor *));
    if (!floats) {
        return fail_memory();
    }
    for (size_t i = 0, next = 0; i < count; i++) {
        floats[next] = tensors[i];
        next += !weights[i].is_added;
    }
    model_editor *editor = NULL;
    onnx_model *rounded = NULL;
    onr_status status = editor_open(quantized->source, floats, &editor);
    if (status == ONR_OK) {
        round_all(editor, weights, tensors);
        status = editor_finish(editor, &rounded);
    }
    status = status == ONR_OK ? onnx_model_save(rounded, NULL, entry, path) : status;
    onnx_model_free(rounded);
    memory_free((void *)floats);
    return status;
}
