#include "train/adapt/lora.h"

#include <fnmatch.h>
#include <string.h>

#include "train/adapt/new_weight.h"

typedef struct dense_layer {
    const char *weight; /* The initializer. */
    int64_t inputs;
    int64_t outputs;
    onr_type type;      /* Of its input and output. */
    bool is_transposed; /* The initializer is [outputs, inputs]. */
    bool is_mergeable;
} dense_layer;

/* ---- Recognising dense layers ---- */

static bool has_operator(const edited_node *n, const char *name)
{
    return n && strcmp(n->operator_name, name) == 0;
}

/* Undefined unless that input is an initializer. */
static onr_type initializer_type(const model_editor *editor, const edited_node *n, size_t input)
{
    const edited_tensor *x =
        input < n->input_count ? editor_find_tensor(editor, n->inputs[input]) : NULL;
    return x ? x->type : ONR_TYPE_UNDEFINED;
}

/* Takes one step from a layer towards its initializer. False if the node is no view of a weight. */
static bool look_through(const model_editor *editor, const edited_node *n, dense_layer *layer)
{
    if (has_operator(n, "Transpose")) {
        size_t count = 0;
        const int64_t *order = edited_node_integers(n, "perm", &count);
        layer->is_transposed ^= count == 0 || order[0] != 0;
    } else if (has_operator(n, "Cast")) {
        layer->type = layer->type ? layer->type : (onr_type)edited_node_integer(n, "to", 0);
    } else if (has_operator(n, "DequantizeLinear")) {
        layer->type = layer->type ? layer->type : initializer_type(editor, n, 1);
        layer->is_mergeable = false;
    } else if (!has_operator(n, "Identity")) {
        return false;
    }
    return n->input_count > 0;
}

static bool find_weight(const model_editor *editor, const char *name, dense_layer *layer)
{
    const edited_tensor *x = editor_find_tensor(editor, name);
    while (x && !x->is_initializer && look_through(editor, x->producer, layer)) {
        layer->is_mergeable &= x->read_count == 1;
        x = editor_find_tensor(editor, x->producer->inputs[0]);
    }
    if (!x || !x->is_initializer || x->rank != 2) {
        return false;
    }
    layer->weight = x->name;
    layer->inputs = x->shape[layer->is_transposed];
    layer->outputs = x->shape[!layer->is_transposed];
    layer->type = layer->type ? layer->type : x->type;
    layer->is_mergeable &= x->read_count == 1 && onr_type_is_floating(x->type);
    return true;
}

static bool describe_layer(const model_editor *editor, const edited_node *n, dense_layer *layer)
{
    if (n->input_count < 2 || n->output_count != 1) {
        return false;
    }
    if (has_operator(n, "MatMulNBits")) {
        *layer = (dense_layer){.weight = n->inputs[1],
                               .inputs = edited_node_integer(n, "K", 0),
                               .outputs = edited_node_integer(n, "N", 0),
                               .type = initializer_type(editor, n, 2)};
    } else {
        *layer = (dense_layer){.is_transposed = edited_node_integer(n, "transB", 0) != 0,
                               .is_mergeable = edited_node_float(n, "alpha", 1) == 1};
        const bool is_dense = has_operator(n, "MatMul") ||
                              (has_operator(n, "Gemm") && !edited_node_integer(n, "transA", 0));
        if (!is_dense || !find_weight(editor, n->inputs[1], layer)) {
            return false;
        }
    }
    return onr_type_is_floating(layer->type) && layer->inputs > 0 && layer->outputs > 0;
}

/* ---- Matching patterns ---- */

/* Exporters keep a module's name in different places: the weight, the node, or only the bias. */
typedef struct layer_names {
    const char *weight;
    const char *node;
    const char *bias;
} layer_names;

static const char *bias_name(const model_editor *editor, const edited_node *n)
{
    const edited_tensor *result = editor_find_tensor(editor, n->outputs[0]);
    const edited_node *sum =
        result && has_operator(result->last_reader, "Add") ? result->last_reader : NULL;
    for (size_t input = 0; sum && input < sum->input_count; input++) {
        if (initializer_type(editor, sum, input)) {
            return sum->inputs[input];
        }
    }
    return has_operator(n, "Gemm") && n->input_count > 2 ? n->inputs[2] : "";
}

static bool matches(const char *pattern, const char *name)
{
    return name[0] && (strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0);
}

/* Returns whether any pattern matches the layer, and marks in `is_matched` each that does. */
static bool match_patterns(const onr_adaptation *wanted, const layer_names *names, bool *is_matched)
{
    bool is_chosen = false;
    for (size_t i = 0; i < wanted->patterns.count; i++) {
        const char *pattern = wanted->patterns.items[i];
        const bool fits = matches(pattern, names->weight) || matches(pattern, names->node) ||
                          matches(pattern, names->bias);
        is_matched[i] |= fits;
        is_chosen |= fits;
    }
    return is_chosen;
}

/* `first` is all NULL if the model has no dense layer. */
static onr_status check_all_matched(const onr_adaptation *wanted, const bool *is_matched,
                                    const layer_names *first)
{
    if (!first->weight) {
        return fail(ONR_ERROR_ARGUMENT,
                    "the model has no MatMul, Gemm or MatMulNBits by a stored weight");
    }
    for (size_t i = 0; i < wanted->patterns.count; i++) {
        if (!is_matched[i]) {
            return fail(ONR_ERROR_ARGUMENT,
                        "the pattern \"%s\" matches no dense layer; the first has the weight "
                        "\"%s\", the node \"%s\" and the bias \"%s\"",
                        wanted->patterns.items[i], first->weight, first->node, first->bias);
        }
    }
    return ONR_OK;
}

/* ---- Adding adapters ---- */

static const char *derived_name(model_editor *editor, const char *stem, const char *role)
{
    return editor_unique_name(editor, editor_text(editor, "%s.%s", stem, role));
}

static const char *matmul_by_transposed(model_editor *editor, const char *x, const char *weight)
{
    const char *transposed = editor_add_node(editor, "Transpose", weight, NULL,
                                             derived_name(editor, weight, "transposed"));
    return editor_add_node(editor, "MatMul", x, transposed,
                           derived_name(editor, weight, "product"));
}

static void adapt_layer(model_editor *editor, const onr_adaptation *wanted, uint64_t seed,
                        const edited_node *n, const dense_layer *layer)
{
    const new_weight a = {.name = editor_text(editor, "%s" LORA_A_SUFFIX, layer->weight),
                          .rank = 2,
                          .shape = {wanted->rank, layer->inputs},
                          .fan_in = layer->inputs,
                          .is_for_transposed = layer->is_transposed};
    const new_weight b = {.name = editor_text(editor, "%s" LORA_B_SUFFIX, layer->weight),
                          .rank = 2,
                          .shape = {layer->outputs, wanted->rank}};
    const char *down = new_weight_add(editor, seed, a);
    const char *up = new_weight_add(editor, seed, b);
    const char *scale =
        editor_add_initializer(editor, derived_name(editor, down, "scale"), ONR_TYPE_FLOAT32, 0,
                               NULL, &(float){(float)(wanted->alpha / (double)wanted->rank)});

    editor_insert_after(editor, n);
    const char *x = editor_add_cast(editor, n->inputs[0], layer->type, ONR_TYPE_FLOAT32,
                                    editor_text(editor, "%s.input", down));
    x = matmul_by_transposed(editor, x, down);
    /* The scale goes where the tensor is narrowest. */
    x = editor_add_node(editor, "Mul", x, scale, derived_name(editor, down, "scaled"));
    x = matmul_by_transposed(editor, x, up);
    x = editor_add_cast(editor, x, ONR_TYPE_FLOAT32, layer->type,
                        editor_text(editor, "%s.output", up));

    const char *result = n->outputs[0];
    const char *frozen = derived_name(editor, result, "frozen");
    editor_rename_output(editor, n, frozen);
    (void)editor_add_node(editor, "Add", frozen, x, result);
    /* The layer's own node may be named after that output already. */
    editor_set_node_name(editor, editor_text(editor, "%s.sum", up));
}

void lora_add(model_editor *editor, const onr_adaptation *wanted, uint64_t seed, size_t node_count,
              bool skips_mergeable)
{
    bool *is_matched = memory_allocate(wanted->patterns.count, sizeof *is_matched);
    if (!is_matched) {
        (void)editor_check(editor, fail_memory());
        return;
    }
    const edited_node *nodes = editor_index_graph(editor);
    layer_names first = {0};
    for (size_t i = 0; editor_is_valid(editor) && i < node_count; i++) {
        dense_layer layer;
        if (!describe_layer(editor, &nodes[i], &layer)) {
            continue;
        }
        const layer_names names = {layer.weight, nodes[i].name, bias_name(editor, &nodes[i])};
        first = first.weight ? first : names;
        if (match_patterns(wanted, &names, is_matched) &&
            !(skips_mergeable && layer.is_mergeable)) {
            adapt_layer(editor, wanted, seed, &nodes[i], &layer);
        }
    }
    if (editor_is_valid(editor)) {
        (void)editor_check(editor, check_all_matched(wanted, is_matched, &first));
    }
    memory_free(is_matched);
}
