/* A new last layer. Its nodes are of operators that mean the same in every opset from 7 on. */
#include <string.h>

#include "train/adapt/adapter.h"

/* ---- Finding the old one ---- */

typedef struct node_search {
    const onr_node *nodes;
    size_t count;
    const onnx_model *model;
} node_search;

static const onr_node *producer_of(const node_search *s, const char *name)
{
    for (size_t i = s->count; i-- > 0;) {
        if (s->nodes[i].output_count > 0 && strcmp(s->nodes[i].outputs[0], name) == 0) {
            return &s->nodes[i];
        }
    }
    return NULL;
}

static bool is_among(const onr_node *n, const char *const *operators)
{
    for (; n && n->input_count > 0 && *operators; operators++) {
        if (strcmp(n->operator_name, *operators) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_stored(const node_search *s, const char *name)
{
    static const char *const views[] = {"Transpose", "Cast", "Identity", "DequantizeLinear", NULL};
    const onr_node *n = producer_of(s, name);
    for (; is_among(n, views); n = producer_of(s, name)) {
        name = n->inputs[0];
    }
    const onnx_summary *summary = onnx_model_summary(s->model);
    for (size_t i = 0; i < summary->input_count; i++) {
        if (strcmp(summary->inputs[i].name, name) == 0) {
            return summary->inputs[i].has_default;
        }
    }
    return !n || strcmp(n->operator_name, "Constant") == 0;
}

static const onr_node *find_last_layer(const node_search *s, const char *output)
{
    static const char *const layers[] = {"Gemm", "MatMul", "MatMulNBits", "Conv", NULL};
    static const char *const endings[] = {
        "Softmax", "LogSoftmax", "Sigmoid",           "Identity", "Cast", "Flatten",
        "Reshape", "Squeeze",    "GlobalAveragePool", "Add",      NULL};
    const onr_node *n = producer_of(s, output);
    while (is_among(n, endings)) {
        const bool is_sum = strcmp(n->operator_name, "Add") == 0 && n->input_count == 2;
        const bool starts_with_bias = is_sum && is_stored(s, n->inputs[0]);
        if (is_sum && !starts_with_bias && !is_stored(s, n->inputs[1])) {
            return NULL;
        }
        n = producer_of(s, n->inputs[starts_with_bias]);
    }
    return is_among(n, layers) && n->input_count > 1 && is_stored(s, n->inputs[1]) ? n : NULL;
}

onr_status head_find_site(const onnx_model *base, const onr_adaptation *wanted, head_site *site)
{
    if (wanted->features) {
        *site = (head_site){.tensor = wanted->features,
                            .is_pooled = wanted->pooling != ONR_POOLING_NONE};
        return onnx_model_has_tensor(base, site->tensor)
                   ? ONR_OK
                   : fail(ONR_ERROR_ARGUMENT, "the model has no tensor \"%s\"", site->tensor);
    }
    node_search s = {.model = base};
    onr_status status = onnx_model_nodes(base, &s.nodes, &s.count);
    const char *output = onnx_model_summary(base)->outputs[0].name;
    const onr_node *layer = status == ONR_OK ? find_last_layer(&s, output) : NULL;
    if (status == ONR_OK && !layer) {
        return fail(ONR_ERROR_ARGUMENT,
                    "output \"%s\" does not come from a dense layer that could be replaced; name "
                    "the tensor of features that the head is to go on",
                    output);
    }
    if (layer) {
        *site = (head_site){.tensor = layer->inputs[0],
                            .is_pooled = strcmp(layer->operator_name, "Conv") == 0};
    }
    return status;
}

/* ---- Pooling ---- */

static char *add_node(model_editor *d, const char *operator_name, const char *first,
                      const char *second, const char *role)
{
    return editor_node(d, operator_name, first, second,
                       editor_name(d, editor_text(d, "head.%s", role)));
}

static const onr_port *find_mask(const onnx_model *base)
{
    for (size_t i = 0; i < base->summary.input_count; i++) {
        const onr_port *input = &base->summary.inputs[i];
        if (input->rank == 2 && strstr(input->name, "mask")) {
            return input;
        }
    }
    return NULL;
}

/* [batch, length, width] to [batch, width, 1], over the positions that the mask keeps. */
static const char *mean_of_tokens(adapter *a, const char *x)
{
    model_editor *d = &a->draft;
    x = add_node(d, "Transpose", x, NULL, "by_feature");
    editor_attribute(d, "perm", 3, (int64_t[]){0, 2, 1});
    const onr_port *mask = find_mask(d->base);
    if (!mask) {
        return add_node(d, "GlobalAveragePool", x, NULL, "mean");
    }
    const char *sizes = editor_initializer(d, editor_name(d, "head.mask_shape"), ONR_TYPE_INT64, 1,
                                           &(int64_t){3}, (int64_t[]){0, 1, -1});
    const char *kept = adapter_cast(a, mask->name, mask->type, ONR_TYPE_FLOAT32, "head.mask");
    kept = add_node(d, "Reshape", kept, sizes, "kept");
    x = add_node(d, "GlobalAveragePool", add_node(d, "Mul", x, kept, "masked"), NULL,
                 "masked_mean");
    return add_node(d, "Div", x, add_node(d, "GlobalAveragePool", kept, NULL, "share"), "mean");
}

static const char *pool_features(adapter *a, const char *x, int rank)
{
    model_editor *d = &a->draft;
    if (rank == 3 && a->wanted->pooling == ONR_POOLING_FIRST) {
        const char *zero = editor_initializer(d, editor_name(d, "head.position"), ONR_TYPE_INT64, 0,
                                              NULL, &(int64_t){0});
        x = add_node(d, "Gather", x, zero, "features");
        editor_attribute(d, "axis", 0, &(int64_t){1});
        return x;
    }
    x = rank == 3 ? mean_of_tokens(a, x) : add_node(d, "GlobalAveragePool", x, NULL, "mean");
    return add_node(d, "Flatten", x, NULL, "features");
}

/* ---- The layer ---- */

static onr_status check_site(const onr_adaptation *wanted, const head_site *site)
{
    const bool takes_first = site->is_pooled && wanted->pooling == ONR_POOLING_FIRST;
    if (!onr_type_is_floating(site->type) || site->rank < 2 || (takes_first && site->rank != 3)) {
        return fail(ONR_ERROR_ARGUMENT, "a head needs floats%s, but \"%s\" is %s of rank %d",
                    takes_first ? " of [batch, length, width]" : " with a batch axis", site->tensor,
                    onr_type_name(site->type), site->rank);
    }
    return ONR_OK;
}

void head_add(adapter *a, const head_site *site)
{
    model_editor *d = &a->draft;
    d->status = d->status == ONR_OK ? check_site(a->wanted, site) : d->status;
    if (d->status != ONR_OK) {
        return;
    }
    const bool is_pooled = site->is_pooled && site->rank > 2;
    const int64_t width = site->shape[is_pooled && site->rank > 3 ? 1 : site->rank - 1];
    const int64_t classes = a->wanted->classes;
    const char *x = adapter_cast(a, site->tensor, site->type, ONR_TYPE_FLOAT32, "head.input");
    x = is_pooled ? pool_features(a, x, site->rank) : x;
    const char *weight =
        adapter_add_weight(a, "head.weight", 2, (int64_t[]){width, classes}, width);
    const char *bias = adapter_add_weight(a, "head.bias", 1, &classes, width);
    x = add_node(d, "MatMul", x, weight, "product");
    char *logits = editor_node(d, "Add", x, bias, editor_name(d, "logits"));

    const int rank = is_pooled ? 2 : site->rank;
    const onr_port *input = d->base->summary.input_count ? d->base->summary.inputs : NULL;
    int64_t sizes[MAX_RANK];
    const char *names[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        const bool is_batch = axis == 0 && input && input->rank > 0;
        sizes[axis] = axis == rank - 1 ? classes : is_batch ? input->sizes[0] : -1;
        names[axis] = is_batch ? input->size_names[0] : "";
    }
    editor_set_output(d, logits, rank, sizes, names);
}
