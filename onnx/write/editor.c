#include "onnx/write/editor.h"

#include <string.h>

enum {
    /* Before this, every initializer had to be an input too. */
    FIRST_IR_WITH_FREE_INITIALIZERS = 4
};

/* ---- Memory ---- */

static void *allocate_in_arena(void *argument, size_t size)
{
    model_editor *d = argument;
    void *block = arena_allocate(&d->memory, 1, size);
    d->status = block ? d->status : fail_memory();
    return block;
}

static void free_nothing(void *memory, void *block)
{
    (void)memory;
    (void)block;
}

static void *copy_in(model_editor *d, const void *source, size_t size)
{
    void *copy = d->status == ONR_OK ? arena_copy(&d->memory, source, 1, size) : NULL;
    d->status = copy || d->status != ONR_OK ? d->status : fail_memory();
    return copy;
}

/* Appends a copy of a message to a list of pointers. The list has no spare room, but few are added.
 */
static void *append(model_editor *d, void *list_address, size_t *count, const void *message,
                    size_t size)
{
    void *added = copy_in(d, message, size);
    void **longer = added ? (void **)arena_allocate(&d->memory, *count + 1, sizeof added) : NULL;
    if (!longer) {
        d->status = d->status == ONR_OK ? fail_memory() : d->status;
        return NULL;
    }
    void **old = NULL;
    memcpy((void *)&old, list_address, sizeof old);
    for (size_t i = 0; i < *count; i++) {
        longer[i] = old[i];
    }
    longer[(*count)++] = added;
    memcpy(list_address, (const void *)&longer, sizeof longer);
    return added;
}

#define APPEND(d, owner, field, message) \
    append(d, (void *)&(owner)->field, &(owner)->n_##field, &(message), sizeof(message))

char *editor_text(model_editor *d, const char *format, ...)
{
    static char nothing[] = "";
    va_list arguments;
    va_start(arguments, format);
    text printed = {0};
    text_print_list(&printed, format, arguments);
    va_end(arguments);
    d->status = printed.has_failed ? fail_memory() : d->status;
    char *copy = copy_in(d, text_string(&printed), printed.bytes.count + 1);
    text_free(&printed);
    return copy ? copy : nothing;
}

/* ---- Names ---- */

static void add_name(model_editor *d, table *names, const char *name)
{
    if (!table_find_name(names, name)) {
        void *entry = copy_in(d, (const void *)&name, sizeof name);
        d->status = !entry || table_insert_named(names, entry) ? d->status : fail_memory();
    }
}

static const char *name_of_sparse(const Onnx__SparseTensorProto *tensor)
{
    return tensor->values ? or_empty(tensor->values->name) : "";
}

static void list_names(model_editor *d)
{
    const Onnx__GraphProto *g = d->proto->graph;
    table_free(&d->names);
    for (size_t i = 0; i < g->n_input; i++) {
        add_name(d, &d->names, or_empty(g->input[i]->name));
    }
    for (size_t i = 0; i < g->n_initializer; i++) {
        add_name(d, &d->names, or_empty(g->initializer[i]->name));
    }
    for (size_t i = 0; i < g->n_sparse_initializer; i++) {
        add_name(d, &d->names, name_of_sparse(g->sparse_initializer[i]));
    }
    for (size_t i = 0; i < g->n_node; i++) {
        for (size_t output = 0; output < g->node[i]->n_output; output++) {
            add_name(d, &d->names, g->node[i]->output[output]);
        }
    }
}

char *editor_name(model_editor *d, const char *wanted)
{
    char *name = editor_text(d, "%s", wanted);
    while (d->status == ONR_OK && table_find_name(&d->names, name)) {
        name = editor_text(d, "new_%s", name);
    }
    add_name(d, &d->names, name);
    return name;
}

/* ---- Opening and finishing ---- */

void editor_open(model_editor *d, const onnx_model *base, const onr_tensor *const *tensors)
{
    *d = (model_editor){.base = base};
    d->status = outline_model(base, tensors, &d->outline);
    text bytes = {0};
    for (size_t i = 0; d->status == ONR_OK && i < d->outline.model.parts.count; i++) {
        text_append(&bytes, d->outline.model.parts.items[i].bytes,
                    d->outline.model.parts.items[i].size);
    }
    d->status = bytes.has_failed ? fail_memory() : d->status;
    /* Loading the base has bounded the depth, and checked all but the commentary. */
    ProtobufCAllocator allocator = {allocate_in_arena, free_nothing, d};
    if (d->status == ONR_OK) {
        d->proto = onnx__model_proto__unpack(&allocator, bytes.bytes.count,
                                             (const uint8_t *)bytes.bytes.items);
    }
    text_free(&bytes);
    d->status = d->proto || d->status != ONR_OK
                    ? d->status
                    : fail(ONR_ERROR_FORMAT, "a doc_string or other metadata is damaged");
    if (d->status == ONR_OK) {
        list_names(d);
    }
}

static onr_status load_draft(model_editor *d, onnx_model **model)
{
    if (d->proto->ir_version < FIRST_IR_WITH_FREE_INITIALIZERS && d->proto->n_opset_import > 0) {
        d->proto->ir_version = FIRST_IR_WITH_FREE_INITIALIZERS;
    }
    storage *file = NULL;
    onr_status status = storage_create(onnx__model_proto__get_packed_size(d->proto), &file);
    if (status == ONR_OK) {
        (void)onnx__model_proto__pack(d->proto, file->bytes);
        const data_source lender = {.lent = d->outline.lent.items,
                                    .lent_count = d->outline.lent.count};
        status = onnx_model_load(file, lender, model);
    }
    if (status == ONR_OK) {
        (*model)->saves_data_inside = d->base->saves_data_inside || !d->outline.had_external_data;
    }
    storage_release(file);
    return status;
}

onr_status editor_close(model_editor *d)
{
    rewritten_model_free(&d->outline);
    table_free(&d->names);
    arena_free(&d->memory);
    return d->status;
}

onr_status editor_finish(model_editor *d, onnx_model **model)
{
    *model = NULL;
    d->status = d->status == ONR_OK ? load_draft(d, model) : d->status;
    return editor_close(d);
}

/* ---- Adding ---- */

char *editor_node(model_editor *d, const char *operator_name, const char *first, const char *second,
                  char *output)
{
    char *inputs[] = {(char *)first, (char *)second};
    Onnx__NodeProto added = ONNX__NODE_PROTO__INIT;
    added.name = output;
    added.op_type = (char *)operator_name;
    added.n_input = second ? 2 : 1;
    added.input = (char **)copy_in(d, (const void *)inputs, sizeof inputs);
    added.n_output = 1;
    added.output = (char **)copy_in(d, (const void *)&output, sizeof output);
    if (d->status == ONR_OK) {
        (void)APPEND(d, d->proto->graph, node, added);
    }
    return output;
}

void editor_attribute(model_editor *d, const char *name, size_t count, const int64_t *integers)
{
    Onnx__AttributeProto added = ONNX__ATTRIBUTE_PROTO__INIT;
    added.name = (char *)name;
    added.has_type = true;
    added.type = count ? ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS
                       : ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
    added.has_i = count == 0;
    added.i = integers[0];
    added.n_ints = count;
    added.ints = copy_in(d, integers, count * sizeof *integers);
    if (d->status == ONR_OK) {
        const Onnx__GraphProto *g = d->proto->graph;
        (void)APPEND(d, g->node[g->n_node - 1], attribute, added);
    }
}

char *editor_initializer(model_editor *d, char *name, onr_type type, int rank, const int64_t *sizes,
                         const void *elements)
{
    Onnx__TensorProto added = ONNX__TENSOR_PROTO__INIT;
    added.name = name;
    added.has_data_type = true;
    added.data_type = (int32_t)type;
    added.n_dims = (size_t)rank;
    added.dims = rank ? copy_in(d, sizes, (size_t)rank * sizeof *sizes) : NULL;
    added.has_raw_data = true;
    added.raw_data.len = onr_type_size(type);
    for (int axis = 0; axis < rank; axis++) {
        added.raw_data.len *= (size_t)sizes[axis];
    }
    added.raw_data.data = copy_in(d, elements, added.raw_data.len);
    if (d->status == ONR_OK) {
        (void)APPEND(d, d->proto->graph, initializer, added);
    }
    return name;
}

void editor_move_nodes(model_editor *d, size_t first, size_t place)
{
    for (; d->status == ONR_OK && first < d->proto->graph->n_node; first++) {
        Onnx__NodeProto **nodes = d->proto->graph->node;
        Onnx__NodeProto *moved = nodes[first];
        place++;
        memmove((void *)(nodes + place + 1), (const void *)(nodes + place),
                (first - place) * sizeof(Onnx__NodeProto *));
        nodes[place] = moved;
    }
}

void editor_set_output(model_editor *d, char *name, int rank, const int64_t *sizes,
                       const char *const *size_names)
{
    Onnx__TensorShapeProto axes = ONNX__TENSOR_SHAPE_PROTO__INIT;
    for (int axis = 0; axis < rank; axis++) {
        Onnx__TensorShapeProto__Dimension size = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__INIT;
        if (sizes[axis] >= 0) {
            size.value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
            size.dim_value = sizes[axis];
        } else if (size_names[axis][0]) {
            size.value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
            size.dim_param = (char *)size_names[axis];
        }
        (void)APPEND(d, &axes, dim, size);
    }
    Onnx__TypeProto__Tensor tensor = ONNX__TYPE_PROTO__TENSOR__INIT;
    tensor.has_elem_type = true;
    tensor.elem_type = ONR_TYPE_FLOAT32;
    tensor.shape = copy_in(d, &axes, sizeof axes);
    Onnx__TypeProto type = ONNX__TYPE_PROTO__INIT;
    type.value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    type.tensor_type = copy_in(d, &tensor, sizeof tensor);
    Onnx__ValueInfoProto port = ONNX__VALUE_INFO_PROTO__INIT;
    port.name = name;
    port.type = copy_in(d, &type, sizeof type);
    if (d->status == ONR_OK) {
        d->proto->graph->n_output = 0;
        (void)APPEND(d, d->proto->graph, output, port);
    }
}

/* ---- Removing ---- */

/* Keeps the items for which `is_kept` holds, where `item` is each in turn. */
#define FILTER(owner, field, is_kept)                               \
    do {                                                            \
        size_t kept = 0;                                            \
        for (size_t i = 0; i < (owner)->n_##field; i++) {           \
            __typeof__((owner)->field[0]) item = (owner)->field[i]; \
            (owner)->field[kept] = item;                            \
            kept += (is_kept) ? 1 : 0;                              \
        }                                                           \
        (owner)->n_##field = kept;                                  \
    } while (0)

void editor_set_metadata(model_editor *d, const char *key, const char *string)
{
    if (d->status != ONR_OK) {
        return;
    }
    FILTER(d->proto, metadata_props, strcmp(or_empty(item->key), key) != 0);
    Onnx__StringStringEntryProto entry = ONNX__STRING_STRING_ENTRY_PROTO__INIT;
    entry.key = (char *)key;
    entry.value = (char *)string;
    if (string) {
        (void)APPEND(d, d->proto, metadata_props, entry);
    }
}

static bool has_any(const table *names, const char *const *list, size_t count)
{
    bool has_one = false;
    for (size_t i = 0; i < count; i++) {
        has_one |= list[i][0] && table_find_name(names, list[i]);
    }
    return has_one;
}

static void list_needed(model_editor *d, const char *tensor, table *needed)
{
    const onr_node *nodes = NULL;
    size_t count = 0;
    d->status = d->status == ONR_OK ? onnx_model_nodes(d->base, &nodes, &count) : d->status;
    add_name(d, needed, tensor);
    while (count-- > 0) {
        const onr_node *n = &nodes[count];
        const bool is_needed = has_any(needed, n->outputs, n->output_count);
        for (size_t i = 0; is_needed && i < n->input_count; i++) {
            add_name(d, needed, n->inputs[i]);
        }
    }
    const onnx_summary *summary = &d->base->summary;
    for (size_t i = 0; i < summary->input_count && !summary->inputs[i].has_default; i++) {
        add_name(d, needed, summary->inputs[i].name);
    }
}

static void keep_nodes(Onnx__GraphProto *g, const table *needed)
{
    FILTER(g, node, has_any(needed, (const char *const *)item->output, item->n_output));
    FILTER(g, initializer, table_find_name(needed, or_empty(item->name)));
    FILTER(g, sparse_initializer, table_find_name(needed, name_of_sparse(item)));
}

static void keep_ports(Onnx__GraphProto *g, const table *needed)
{
    FILTER(g, input, table_find_name(needed, or_empty(item->name)));
    g->n_output = 0;
}

/* What is said of a tensor goes with it, since a new one may take its name. */
static void keep_descriptions(Onnx__GraphProto *g, const table *names)
{
    FILTER(g, value_info, table_find_name(names, or_empty(item->name)));
    FILTER(g, quantization_annotation, table_find_name(names, or_empty(item->tensor_name)));
}

void editor_keep_only(model_editor *d, const char *tensor)
{
    table needed = {0};
    list_needed(d, tensor, &needed);
    if (d->status == ONR_OK) {
        keep_nodes(d->proto->graph, &needed);
        keep_ports(d->proto->graph, &needed);
        list_names(d);
        keep_descriptions(d->proto->graph, &d->names);
    }
    table_free(&needed);
}
