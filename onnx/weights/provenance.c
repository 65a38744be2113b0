#include "onnx/weights/provenance.h"

#include <string.h>

#define SIGNATURE_KEY "pkg.torch.export.ExportedProgram.graph_signature"
#define KIND_KEY "pkg.torch.export.graph_signature.InputSpec.kind"
#define FOLDED_FROM_KEY "pkg.onnxscript.optimizer.folded_from"
#define FX_NODE_KEY "pkg.torch.onnx.fx_node"

#define IDENTIFIER_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum {
    /* The most that a layer takes are the four of a batch norm. */
    MAX_CALL_ARGUMENTS = 8
};

typedef struct placeholder {
    const char *name;
    const tensor_source *source;
} placeholder;

static tensor_source *entry_for(provenance *p, const char *name)
{
    tensor_source *found = table_find_name(&p->tensors, name);
    return found ? found
                 : editor_insert_named(p->editor, &p->tensors, &(tensor_source){.name = name},
                                       sizeof *found);
}

/* ---- Tensors ---- */

static const tensor_source *record_kind(provenance *p, const char *name, const char *kind)
{
    const bool is_parameter = strcmp(kind, "PARAMETER") == 0;
    const bool is_constant = strcmp(kind, "BUFFER") == 0 || strcmp(kind, "CONSTANT_TENSOR") == 0;
    tensor_source *entry = is_parameter || is_constant ? entry_for(p, name) : NULL;
    if (entry) {
        entry->kind = is_parameter ? SOURCE_PARAMETER : SOURCE_CONSTANT;
        entry->parameter = entry->name;
    }
    return entry;
}

/* Such as: p_fc_weight: PARAMETER target='fc.weight' */
static void read_signature_line(provenance *p, char *line)
{
    static const char opening[] = " target='";
    char *kind = strstr(line, ": ");
    char *gap = kind ? strstr(kind + 2, opening) : NULL;
    if (!gap) {
        return;
    }
    char *target = gap + strlen(opening);
    *kind = *gap = target[strcspn(target, "'")] = '\0';
    const placeholder found = {line, record_kind(p, target, kind + 2)};
    if (found.source && !table_find_name(&p->placeholders, line)) {
        (void)editor_insert_named(p->editor, &p->placeholders, &found, sizeof found);
    }
}

static void read_signature(provenance *p, const char *signature)
{
    char *rest = editor_copy_text(p->editor, signature, strlen(signature));
    for (char *line = NULL; p->editor->status == ONR_OK && (line = strsep(&rest, "\n"));) {
        read_signature_line(p, line);
    }
}

/* The list is Python's, of all the tensors that went into this one: ['fc.weight', 'val_7']. */
static void record_folded(provenance *p, const char *name, const char *list)
{
    tensor_source *entry = entry_for(p, name);
    if (!entry || entry->kind != SOURCE_UNKNOWN) {
        return;
    }
    tensor_source found = {.kind = SOURCE_CONSTANT};
    int sources = 0;
    char *rest = editor_copy_text(p->editor, list, strlen(list));
    while (p->editor->status == ONR_OK && strsep(&rest, "'") && rest) {
        const tensor_source part = provenance_of_tensor(p, strsep(&rest, "'"));
        found.kind = part.kind == SOURCE_PARAMETER ? part.kind : found.kind;
        found.parameter = part.parameter ? part.parameter : found.parameter;
        sources += part.parameter != NULL;
    }
    entry->kind = found.kind;
    entry->parameter = sources == 1 ? found.parameter : NULL;
}

static void read_metadata(provenance *p, const char *name,
                          Onnx__StringStringEntryProto *const *entries, size_t count)
{
    const char *kind = find_entry(entries, count, KIND_KEY);
    const char *folded_from = find_entry(entries, count, FOLDED_FROM_KEY);
    if (kind) {
        (void)record_kind(p, name, kind);
    } else if (folded_from && p->placeholders.count > 0) {
        /* Only the signature still lists the tensors that were folded away. */
        record_folded(p, name, folded_from);
    }
}

static void read_value_infos(provenance *p, Onnx__ValueInfoProto *const *infos, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        read_metadata(p, or_empty(infos[i]->name), infos[i]->metadata_props,
                      infos[i]->n_metadata_props);
    }
}

void provenance_add_initializer(provenance *p, const char *name)
{
    tensor_source *entry = entry_for(p, name);
    if (entry) {
        entry->is_initializer = true;
    }
}

/* Returns whether any is of a floating type. */
static bool read_initializers(provenance *p, const Onnx__GraphProto *g)
{
    bool has_weights = false;
    for (size_t i = 0; i < g->n_initializer; i++) {
        const Onnx__TensorProto *tensor = g->initializer[i];
        if (onr_type_is_floating((onr_type)tensor->data_type)) {
            has_weights = true;
            provenance_add_initializer(p, or_empty(tensor->name));
            read_metadata(p, or_empty(tensor->name), tensor->metadata_props,
                          tensor->n_metadata_props);
        }
    }
    return has_weights;
}

/* ---- Nodes ---- */

/* What a node's entry in the traced graph is called with, which is text such as
 * "%linear : ... (args = (%x, %p_fc_weight, %p_fc_bias), kwargs = {})". */
typedef struct traced_call {
    const char *text; /* NULL if the node has none. */
    size_t tensor_count;
    size_t source_count; /* Of those tensors, the source model's own. */
    const tensor_source *sources[MAX_CALL_ARGUMENTS];
} traced_call;

static traced_call read_call(const provenance *p, const Onnx__NodeProto *n)
{
    traced_call found = {.text = METADATA(n, FX_NODE_KEY)};
    const char *next = found.text ? strstr(found.text, "(args = ") : NULL;
    while (next && found.tensor_count < MAX_CALL_ARGUMENTS && (next = strchr(next, '%'))) {
        next++;
        const char *name = editor_copy_text(p->editor, next, strspn(next, IDENTIFIER_CHARACTERS));
        const placeholder *argument = name ? table_find_name(&p->placeholders, name) : NULL;
        found.tensor_count++;
        if (argument) {
            found.sources[found.source_count++] = argument->source;
        }
    }
    return found;
}

/* ONNX's norms must have a scale and a bias, so the exporter supplies ones and zeros where the
 * module has none, and where a group norm applies its own afterwards. */
static bool has_supplied_operands(const Onnx__NodeProto *n, const traced_call *call)
{
    const char *type = or_empty(n->op_type);
    return call->text && strstr(type, "Normalization") &&
           (call->tensor_count == 1 ||
            (strcmp(type, "InstanceNormalization") == 0 && strstr(call->text, "group_norm")));
}

static void record_constants(provenance *p, char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        tensor_source *entry = entry_for(p, names[i]);
        if (entry && entry->kind == SOURCE_UNKNOWN) {
            entry->kind = SOURCE_CONSTANT;
        }
    }
}

static void read_nodes(provenance *p, const Onnx__GraphProto *g, bool has_weights)
{
    for (size_t i = 0; i < g->n_node; i++) {
        const Onnx__NodeProto *n = g->node[i];
        const char *type = or_empty(n->op_type);
        if (strcmp(type, "Constant") == 0 && p->is_from_pytorch && has_weights) {
            /* PyTorch writes parameters as initializers, unless the module was frozen whole. */
            record_constants(p, n->output, n->n_output);
        } else if (strstr(type, "Normalization") && n->n_input > 0) {
            const traced_call call = read_call(p, n);
            record_constants(p, n->input + 1, has_supplied_operands(n, &call) ? n->n_input - 1 : 0);
        }
    }
}

void provenance_read(provenance *p, model_editor *editor)
{
    *p = (provenance){.editor = editor};
    const Onnx__GraphProto *g = editor->proto->graph;
    p->is_from_pytorch = strcmp(or_empty(editor->proto->producer_name), "pytorch") == 0;
    read_signature(p, or_empty(METADATA(g, SIGNATURE_KEY)));
    read_value_infos(p, g->input, g->n_input);
    read_value_infos(p, g->value_info, g->n_value_info);
    read_nodes(p, g, read_initializers(p, g));
}

void provenance_free(provenance *p)
{
    table_free(&p->tensors);
    table_free(&p->placeholders);
}

tensor_source provenance_of_tensor(const provenance *p, const char *name)
{
    const tensor_source *found = table_find_name(&p->tensors, name);
    return found ? *found : (tensor_source){.name = name};
}

const char *provenance_of_input(const provenance *p, const Onnx__NodeProto *n, size_t input)
{
    const traced_call call = read_call(p, n);
    if (call.source_count == 0 || has_supplied_operands(n, &call)) {
        return NULL;
    }
    size_t weights = 0;
    size_t place = 0;
    for (size_t i = 0; i < n->n_input; i++) {
        place = i == input ? weights : place;
        weights += provenance_of_tensor(p, n->input[i]).is_initializer;
    }
    if (weights == call.source_count && place < weights) {
        return call.sources[place]->name;
    }
    /* The call became several nodes, as a linear layer becomes a MatMul and an Add. */
    const char *own = provenance_of_tensor(p, n->input[input]).parameter;
    for (size_t i = 0; i < call.source_count; i++) {
        if (call.sources[i]->name == own) {
            return own;
        }
    }
    return call.sources[strcmp(or_empty(n->op_type), "Add") == 0 ? call.source_count - 1 : 0]->name;
}

/* The TorchScript exporter calls a module's later calls "/block_1/", "/block_2/" and so on. */
static void drop_call_numbers(char *scope)
{
    char *kept = scope;
    for (const char *next = scope; *next;) {
        const size_t digits = *next == '_' ? strspn(next + 1, "0123456789") : 0;
        if (digits > 0 && next[1 + digits] == '/') {
            next += 1 + digits;
        }
        *kept++ = *next++;
    }
    *kept = '\0';
}

const char *provenance_of_node(const provenance *p, const Onnx__NodeProto *n)
{
    const char *recorded = METADATA(n, "namespace");
    const char *path = recorded ? recorded : or_empty(n->name);
    const char *last = strrchr(path, '/');
    char *scope = last ? editor_copy_text(p->editor, path, (size_t)(last - path) + 1) : NULL;
    if (scope && !recorded && p->is_from_pytorch) {
        drop_call_numbers(scope);
    }
    return scope;
}
