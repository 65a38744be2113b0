/* Low-rank adapters. A layer y = x W becomes y = x W + (alpha / rank) x A' B', where A is [rank,
 * inputs] and B is [outputs, rank], as in PEFT. B starts at zero, so the model starts as it was. */
#include <fnmatch.h>
#include <string.h>

#include "base/tensor/types.h"
#include "train/adapt/adapter.h"

/* What the main graph does with a tensor. */
typedef struct usage {
    const char *name;
    const Onnx__NodeProto *producer;
    const Onnx__TensorProto *stored;
    const Onnx__NodeProto *reader; /* The last. */
    int read_count;
} usage;

typedef struct layer {
    const char *weight; /* The initializer. */
    int64_t inputs;
    int64_t outputs;
    onr_type type;      /* Of its input and output. */
    bool is_transposed; /* The initializer is [outputs, inputs]. */
    bool is_mergeable;
} layer;

/* ---- The graph ---- */

static usage *usage_of(model_editor *d, table *uses, const char *name)
{
    usage *found = table_find_name(uses, name);
    if (!found && d->status == ONR_OK) {
        found = arena_copy(&d->memory, &(usage){.name = name}, 1, sizeof *found);
        d->status = found && table_insert_named(uses, found) ? ONR_OK : fail_memory();
    }
    return found;
}

static void count_reads(model_editor *d, table *uses, const Onnx__GraphProto *g)
{
    for (size_t i = 0; i < g->n_node; i++) {
        const Onnx__NodeProto *n = g->node[i];
        for (size_t input = 0; input < n->n_input; input++) {
            usage *read = usage_of(d, uses, n->input[input]);
            if (read) {
                read->reader = n;
                read->read_count++;
            }
        }
        for (size_t index = 0; index < n->n_attribute; index++) {
            if (n->attribute[index]->g) {
                count_reads(d, uses, n->attribute[index]->g);
            }
        }
    }
}

static void list_uses(model_editor *d, table *uses)
{
    const Onnx__GraphProto *g = d->proto->graph;
    count_reads(d, uses, g);
    for (size_t i = 0; i < g->n_node; i++) {
        usage *made = g->node[i]->n_output ? usage_of(d, uses, g->node[i]->output[0]) : NULL;
        if (made) {
            made->producer = g->node[i];
        }
    }
    for (size_t i = 0; i < g->n_initializer; i++) {
        usage *stored = usage_of(d, uses, or_empty(g->initializer[i]->name));
        if (stored) {
            stored->stored = g->initializer[i];
        }
    }
}

static bool has_operator(const Onnx__NodeProto *n, const char *name)
{
    return n && strcmp(or_empty(n->op_type), name) == 0;
}

static const Onnx__AttributeProto *attribute_of(const Onnx__NodeProto *n, const char *name)
{
    for (size_t i = 0; i < n->n_attribute; i++) {
        if (strcmp(or_empty(n->attribute[i]->name), name) == 0) {
            return n->attribute[i];
        }
    }
    return NULL;
}

static int64_t integer_of(const Onnx__NodeProto *n, const char *name)
{
    return attribute_of(n, name) ? attribute_of(n, name)->i : 0;
}

/* Undefined unless that input is an initializer. */
static onr_type stored_type(const table *uses, const Onnx__NodeProto *n, size_t input)
{
    const usage *used = input < n->n_input ? table_find_name(uses, n->input[input]) : NULL;
    return used && used->stored ? (onr_type)used->stored->data_type : ONR_TYPE_UNDEFINED;
}

/* ---- Layers ---- */

/* Takes one step from a layer towards its initializer. False if the node is no view of a weight. */
static bool look_through(const table *uses, const Onnx__NodeProto *n, layer *found)
{
    if (has_operator(n, "Transpose")) {
        const Onnx__AttributeProto *order = attribute_of(n, "perm");
        found->is_transposed ^= !order || order->n_ints == 0 || order->ints[0] != 0;
    } else if (has_operator(n, "Cast")) {
        found->type = found->type ? found->type : (onr_type)integer_of(n, "to");
    } else if (has_operator(n, "DequantizeLinear")) {
        found->type = found->type ? found->type : stored_type(uses, n, 1);
        found->is_mergeable = false;
    } else if (!has_operator(n, "Identity")) {
        return false;
    }
    return n->n_input > 0;
}

static bool find_weight(const table *uses, const char *name, layer *found)
{
    const usage *used = table_find_name(uses, name);
    while (used && !used->stored && look_through(uses, used->producer, found)) {
        found->is_mergeable &= used->read_count == 1;
        used = table_find_name(uses, used->producer->input[0]);
    }
    if (!used || !used->stored || used->stored->n_dims != 2) {
        return false;
    }
    const onr_type type = (onr_type)used->stored->data_type;
    found->weight = used->name;
    found->inputs = used->stored->dims[found->is_transposed];
    found->outputs = used->stored->dims[!found->is_transposed];
    found->type = found->type ? found->type : type;
    found->is_mergeable &= used->read_count == 1 && onr_type_is_floating(type);
    return true;
}

static bool describe_layer(const table *uses, const Onnx__NodeProto *n, layer *found)
{
    if (n->n_input < 2 || n->n_output != 1) {
        return false;
    }
    if (has_operator(n, "MatMulNBits")) {
        *found = (layer){
            n->input[1], integer_of(n, "K"), integer_of(n, "N"), stored_type(uses, n, 2), false,
            false};
    } else {
        const Onnx__AttributeProto *factor = attribute_of(n, "alpha");
        *found = (layer){.is_transposed = integer_of(n, "transB") != 0,
                         .is_mergeable = !factor || factor->f == 1};
        const bool is_dense =
            has_operator(n, "MatMul") || (has_operator(n, "Gemm") && !integer_of(n, "transA"));
        if (!is_dense || !find_weight(uses, n->input[1], found)) {
            return false;
        }
    }
    return onr_type_is_floating(found->type) && found->inputs > 0 && found->outputs > 0;
}

/* Exporters keep a module's name in different places: the weight, the node, or only the bias. */
static const char *bias_name(const table *uses, const Onnx__NodeProto *n)
{
    const usage *result = table_find_name(uses, n->output[0]);
    const Onnx__NodeProto *sum =
        result && has_operator(result->reader, "Add") ? result->reader : NULL;
    for (size_t input = 0; sum && input < sum->n_input; input++) {
        if (stored_type(uses, sum, input)) {
            return sum->input[input];
        }
    }
    return has_operator(n, "Gemm") && n->n_input > 2 ? n->input[2] : "";
}

static bool matches(const char *pattern, const char *const names[3])
{
    bool is_matched = false;
    for (int i = 0; i < 3; i++) {
        is_matched |=
            names[i][0] && (strcmp(pattern, names[i]) == 0 || fnmatch(pattern, names[i], 0) == 0);
    }
    return is_matched;
}

/* ---- Adapting ---- */

static const char *times_transposed(adapter *a, const char *x, const char *weight)
{
    model_editor *d = &a->draft;
    const char *turned = editor_node(d, "Transpose", weight, NULL,
                                     editor_name(d, editor_text(d, "%s.transposed", weight)));
    return editor_node(d, "MatMul", x, turned,
                       editor_name(d, editor_text(d, "%s.product", weight)));
}

/* Returns how many nodes now follow node `place` that did not before. */
static size_t adapt_layer(adapter *a, size_t place, const layer *found)
{
    model_editor *d = &a->draft;
    const size_t first = d->proto->graph->n_node;
    Onnx__NodeProto *n = d->proto->graph->node[place];
    const int64_t rank = a->wanted->rank;
    const char *down = adapter_add_weight(a, editor_text(d, "%s" LORA_A_SUFFIX, found->weight), 2,
                                          (int64_t[]){rank, found->inputs}, found->inputs);
    if (d->status == ONR_OK) {
        a->added.items[a->added.count - 1].is_for_transposed = found->is_transposed;
    }
    const char *up = adapter_add_weight(a, editor_text(d, "%s" LORA_B_SUFFIX, found->weight), 2,
                                        (int64_t[]){found->outputs, rank}, 0);
    const char *scale =
        editor_initializer(d, editor_name(d, editor_text(d, "%s.scale", down)), ONR_TYPE_FLOAT32, 0,
                           NULL, &(float){(float)(a->wanted->alpha / (double)rank)});
    const char *x = adapter_cast(a, n->input[0], found->type, ONR_TYPE_FLOAT32,
                                 editor_text(d, "%s.input", down));
    /* The scale goes where the tensor is narrowest. */
    x = editor_node(d, "Mul", times_transposed(a, x, down), scale,
                    editor_name(d, editor_text(d, "%s.scaled", down)));
    x = adapter_cast(a, times_transposed(a, x, up), ONR_TYPE_FLOAT32, found->type,
                     editor_text(d, "%s.output", up));
    char *result = n->output[0];
    n->output[0] = editor_name(d, editor_text(d, "%s.frozen", result));
    (void)editor_node(d, "Add", n->output[0], x, result);
    if (d->status == ONR_OK) {
        /* The layer may have that name already. */
        d->proto->graph->node[d->proto->graph->n_node - 1]->name = editor_text(d, "%s.sum", up);
    }
    editor_move_nodes(d, first, place);
    return d->proto->graph->n_node - first;
}

static void refuse_unmatched(adapter *a, const bool *is_matched, const char *const example[3])
{
    for (size_t i = 0; a->draft.status == ONR_OK && i < a->wanted->patterns.count; i++) {
        if (!is_matched[i] && !example[0]) {
            a->draft.status =
                fail(ONR_ERROR_ARGUMENT,
                     "the model has no MatMul, Gemm or MatMulNBits by a stored weight");
        } else if (!is_matched[i]) {
            a->draft.status =
                fail(ONR_ERROR_ARGUMENT,
                     "the pattern \"%s\" matches no dense layer; the first has the weight "
                     "\"%s\", the node \"%s\" and the bias \"%s\"",
                     a->wanted->patterns.items[i], example[0], example[1], example[2]);
        }
    }
}

void lora_add(adapter *a, size_t end, bool leaves_out_mergeable)
{
    model_editor *d = &a->draft;
    table uses = {0};
    bool *is_matched = arena_allocate(&d->memory, a->wanted->patterns.count, sizeof *is_matched);
    d->status = is_matched ? d->status : fail_memory();
    list_uses(d, &uses);
    const char *example[3] = {0};
    for (size_t place = 0; is_matched && d->status == ONR_OK && place < end; place++) {
        const Onnx__NodeProto *n = d->proto->graph->node[place];
        layer found;
        if (!describe_layer(&uses, n, &found)) {
            continue;
        }
        const char *const names[] = {found.weight, or_empty(n->name), bias_name(&uses, n)};
        if (!example[0]) {
            memcpy((void *)example, (const void *)names, sizeof names);
        }
        bool is_chosen = false;
        for (size_t i = 0; i < a->wanted->patterns.count; i++) {
            const bool fits = matches(a->wanted->patterns.items[i], names);
            is_matched[i] |= fits;
            is_chosen |= fits;
        }
        if (is_chosen && !(leaves_out_mergeable && found.is_mergeable)) {
            const size_t added = adapt_layer(a, place, &found);
            place += added;
            end += added;
        }
    }
    if (is_matched) {
        refuse_unmatched(a, is_matched, example);
    }
    table_free(&uses);
}

/* ---- Merging ---- */

onr_status lora_merge(const onnx_weight *a_weight, const onr_tensor *weight, const onr_tensor *a,
                      const onr_tensor *b, double scale, onr_tensor **merged)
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
        load_reals(weight->type, (const char *)weight->data + start, stride, inputs, row);
        for (int64_t k = 0; k < rank; k++) {
            const double factor = scale * tensor_real(b, output * rank + k);
            load_reals(a->type, (const char *)a->data + (size_t)(k * inputs) * sizeof(float), 1,
                       inputs, of_a);
            for (int64_t input = 0; input < inputs; input++) {
                row[input] += factor * of_a[input];
            }
        }
        store_reals(weight->type, (char *)(*merged)->data + start, stride, inputs, row);
    }
    memory_free(row);
    return status;
}
