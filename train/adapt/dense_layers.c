#include "train/adapt/dense_layers.h"

#include <string.h>

const char *const fused_part_names[FUSED_PARTS] = {"q_proj", "k_proj", "v_proj"};

/* ---- Recognising them ---- */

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

static const edited_node *only_reader(const model_editor *editor, const edited_node *n,
                                      const char *operator_name)
{
    const edited_tensor *result = n ? editor_find_tensor(editor, n->outputs[0]) : NULL;
    return result && result->read_count == 1 && has_operator(result->last_reader, operator_name)
               ? result->last_reader
               : NULL;
}

/* ONNX Runtime's dynamic quantization, in its plain form and in its two fused ones. */
static bool describe_dynamic_layer(const model_editor *editor, const edited_node *n,
                                   dense_layer *layer)
{
    if (has_operator(n, "MatMulInteger")) {
        layer->last = only_reader(editor, only_reader(editor, n, "Cast"), "Mul");
    }
    if (!has_operator(n, "DynamicQuantizeMatMul")) {
        const edited_tensor *codes = editor_find_tensor(editor, n->inputs[0]);
        if (!codes || !has_operator(codes->producer, "DynamicQuantizeLinear") ||
            codes->producer->input_count == 0) {
            return false;
        }
        layer->input = codes->producer->inputs[0];
    }
    layer->type = ONR_TYPE_FLOAT32;
    return layer->last && layer->last->output_count == 1 &&
           find_weight(editor, n->inputs[1], layer);
}

static bool describe_layer(const model_editor *editor, const edited_node *n, dense_layer *layer)
{
    if (n->input_count < 2 || n->output_count != 1) {
        return false;
    }
    *layer = (dense_layer){n, n, n->inputs[0], .weight = n->inputs[1]};
    bool is_dense = true;
    if (has_operator(n, "MatMulNBits") || has_operator(n, "MatMulBnb4")) {
        layer->inputs = edited_node_integer(n, "K", 0);
        layer->outputs = edited_node_integer(n, "N", 0);
        layer->type = initializer_type(editor, n, 2);
    } else if (has_operator(n, "MatMulInteger") || has_operator(n, "MatMulIntegerToFloat") ||
               has_operator(n, "DynamicQuantizeMatMul")) {
        is_dense = describe_dynamic_layer(editor, n, layer);
    } else {
        layer->is_transposed = edited_node_integer(n, "transB", 0) != 0;
        layer->is_mergeable = edited_node_float(n, "alpha", 1) == 1;
        is_dense = (has_operator(n, "MatMul") ||
                    (has_operator(n, "Gemm") && !edited_node_integer(n, "transA", 0))) &&
                   find_weight(editor, n->inputs[1], layer);
    }
    return is_dense && onr_type_is_floating(layer->type) && layer->inputs > 0 && layer->outputs > 0;
}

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

/* ---- Their modules. Exporters keep a module's name in different places. ---- */

bool module_ends_with(const char *module, const char *end)
{
    const size_t length = strlen(module);
    const size_t tail = strlen(end);
    return tail > 0 && tail <= length && strcmp(module + length - tail, end) == 0 &&
           (tail == length || module[length - tail - 1] == '.');
}

/* The length of the name and dot of a Transformers model that the exported module only wraps, as a
 * script does to choose its outputs. Otherwise 0. Scopes are "name: class", between slashes. */
static size_t wrapper_length(const char *scopes)
{
    static const char library[] = ": transformers.";
    const char *child = strchr(scopes, '/');
    const size_t length = child ? strcspn(child + 1, ":") : 0;
    const bool wraps = child && strncmp(scopes, library, strlen(library)) != 0 &&
                       strncmp(child + 1 + length, library, strlen(library)) == 0;
    return wraps ? length + 1 : 0;
}

/* The last scope is the operator's own. */
static const char *module_in_scopes(model_editor *editor, const char *scopes)
{
    const char *start = strrchr(scopes, '/');
    while (start && start > scopes && start[-1] != '/') {
        start--;
    }
    return start ? editor_text(editor, "%.*s", (int)strcspn(start, ":/"), start) : "";
}

static const char *module_of_parameter(model_editor *editor, const char *name, const char *kind)
{
    const bool is_named =
        module_ends_with(name, kind) && strlen(name) > strlen(kind) && !strstr(name, "MatMul");
    return is_named ? editor_text(editor, "%.*s", (int)(strlen(name) - strlen(kind) - 1), name)
                    : "";
}

/* From a node's name such as "/layers/layers.0/dense/MatMul", where an item repeats its list's. */
static const char *module_in_path(model_editor *editor, const char *path)
{
    const char *module = "";
    for (const char *slash = path[0] == '/' ? strchr(++path, '/') : NULL; slash;
         path = slash + 1, slash = strchr(path, '/')) {
        const size_t length = (size_t)(slash - path);
        if (strncmp(slash + 1, path, length) != 0 || slash[1 + length] != '.') {
            module =
                editor_text(editor, "%s%s%.*s", module, module[0] ? "." : "", (int)length, path);
        }
    }
    return module;
}

static const char *find_module(model_editor *editor, const dense_layer *layer)
{
    const char *module = module_in_scopes(editor, layer->node->scopes);
    module = module[0] ? module : module_of_parameter(editor, layer->weight, "weight");
    module = module[0] ? module : module_of_parameter(editor, layer->bias, "bias");
    module = module[0] ? module : module_in_path(editor, layer->node->name);
    /* The builder of onnxruntime-genai shortens this name of Transformers'. */
    const char *attention = strstr(layer->weight, ".MatMul.") ? strstr(module, ".attn.") : NULL;
    return attention ? editor_text(editor, "%.*s.self_%s", (int)(attention - module), module,
                                   attention + 1)
                     : module;
}

/* That builder also fuses the three projections, for the attention node to split again. */
static void find_parts(model_editor *editor, dense_layer *layer)
{
    static const char fused[] = "qkv_proj";
    const edited_node *sum = only_reader(editor, layer->last, "Add");
    const edited_node *attention =
        only_reader(editor, sum ? sum : layer->last, "GroupQueryAttention");
    const int64_t heads = attention ? edited_node_integer(attention, "num_heads", 0) : 0;
    const int64_t shared = attention ? edited_node_integer(attention, "kv_num_heads", 0) : 0;
    if (!module_ends_with(layer->module, fused) || heads <= 0 || heads > layer->outputs ||
        shared <= 0 || shared > heads || layer->outputs % (heads + 2 * shared) != 0) {
        return;
    }
    const int64_t size = layer->outputs / (heads + 2 * shared);
    for (int64_t first = 0; layer->part_count < FUSED_PARTS; layer->part_count++) {
        const int i = layer->part_count;
        layer->parts[i] =
            (layer_part){editor_text(editor, "%.*s%s", (int)(strlen(layer->module) - strlen(fused)),
                                     layer->module, fused_part_names[i]),
                         first, (i == 0 ? heads : shared) * size};
        first += layer->parts[i].outputs;
    }
}

/* A wrapper with a layer of its own is a part of the source. */
static void drop_wrapper(layer_list *layers)
{
    const dense_layer *first = layers->items;
    const size_t length = layers->count > 0 ? wrapper_length(first->node->scopes) : 0;
    bool is_shared = length > 0;
    for (size_t i = 0; is_shared && i < layers->count; i++) {
        is_shared = strlen(layers->items[i].module) > length &&
                    strncmp(layers->items[i].module, first->module, length) == 0;
    }
    for (size_t i = 0; is_shared && i < layers->count; i++) {
        layers->items[i].module += length;
    }
}

layer_list dense_layers_find(model_editor *editor, size_t node_count)
{
    layer_list layers = {0};
    const edited_node *nodes = editor_index_graph(editor);
    for (size_t i = 0; editor_is_valid(editor) && i < node_count; i++) {
        dense_layer layer;
        if (describe_layer(editor, &nodes[i], &layer)) {
            layer.bias = bias_name(editor, layer.last);
            layer.module = find_module(editor, &layer);
            find_parts(editor, &layer);
            (void)editor_check(editor, array_push(&layers, layer) ? ONR_OK : fail_memory());
        }
    }
    drop_wrapper(&layers);
    return layers;
}
