/* Opening, editing and finishing a model. editor_index.c reads its graph. */
#include "onnx/write/editor_internal.h"

#include <string.h>

enum {
    /* Before this, every initializer had to be an input too. */
    FIRST_IR_WITH_FREE_INITIALIZERS = 4
};

/* ---- Memory ---- */

static void *allocate_in_arena(void *argument, size_t size)
{
    model_editor *editor = argument;
    void *block = arena_allocate(&editor->memory, 1, size);
    editor->status = block ? editor->status : fail_memory();
    return block;
}

static void free_nothing(void *memory, void *block)
{
    (void)memory;
    (void)block;
}

static void *copy_to_arena(model_editor *editor, const void *source, size_t size)
{
    void *copy = editor->status == ONR_OK ? arena_copy(&editor->memory, source, 1, size) : NULL;
    editor->status = copy || editor->status != ONR_OK ? editor->status : fail_memory();
    return copy;
}

/* Appends a copy of a message to a repeated field. That copies the list, but few are added. */
static void *append(model_editor *editor, void *list_address, size_t *count, const void *message,
                    size_t size)
{
    void *added = copy_to_arena(editor, message, size);
    void **longer =
        added ? (void **)arena_allocate(&editor->memory, *count + 1, sizeof added) : NULL;
    if (!longer) {
        editor->status = editor->status == ONR_OK ? fail_memory() : editor->status;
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

#define APPEND(editor, owner, field, message) \
    append(editor, (void *)&(owner)->field, &(owner)->n_##field, &(message), sizeof(message))

void *editor_insert_named(model_editor *editor, table *items, const void *item, size_t size)
{
    void *copy = copy_to_arena(editor, item, size);
    return copy && editor_check(editor, table_insert_named(items, copy) ? ONR_OK : fail_memory())
               ? copy
               : NULL;
}

char *editor_copy_text(model_editor *editor, const char *start, size_t length)
{
    char *copy = editor_is_valid(editor) ? arena_copy_string(&editor->memory, start, length) : NULL;
    editor->status = copy || editor->status != ONR_OK ? editor->status : fail_memory();
    return copy;
}

const char *editor_text(model_editor *editor, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text printed = {0};
    text_print_list(&printed, format, arguments);
    va_end(arguments);
    editor->status = printed.has_failed ? fail_memory() : editor->status;
    char *copy = copy_to_arena(editor, text_string(&printed), printed.bytes.count + 1);
    text_free(&printed);
    return copy ? copy : "";
}

/* ---- Names ---- */

static void add_name(model_editor *editor, table *names, const char *name)
{
    if (!table_find_name(names, name)) {
        (void)editor_insert_named(editor, names, (const void *)&name, sizeof name);
    }
}

static const char *name_of_sparse(const Onnx__SparseTensorProto *tensor)
{
    return tensor->values ? or_empty(tensor->values->name) : "";
}

static void list_names(model_editor *editor)
{
    const Onnx__GraphProto *g = editor->proto->graph;
    table_free(&editor->names);
    for (size_t i = 0; i < g->n_input; i++) {
        add_name(editor, &editor->names, or_empty(g->input[i]->name));
    }
    for (size_t i = 0; i < g->n_initializer; i++) {
        add_name(editor, &editor->names, or_empty(g->initializer[i]->name));
    }
    for (size_t i = 0; i < g->n_sparse_initializer; i++) {
        add_name(editor, &editor->names, name_of_sparse(g->sparse_initializer[i]));
    }
    for (size_t i = 0; i < g->n_node; i++) {
        for (size_t output = 0; output < g->node[i]->n_output; output++) {
            add_name(editor, &editor->names, g->node[i]->output[output]);
        }
    }
}

const char *editor_unique_name(model_editor *editor, const char *wanted)
{
    const char *name = editor_text(editor, "%s", wanted);
    while (editor->status == ONR_OK && table_find_name(&editor->names, name)) {
        name = editor_text(editor, "new_%s", name);
    }
    add_name(editor, &editor->names, name);
    return name;
}

/* ---- Opening and finishing ---- */

static void decode_base(model_editor *editor, const onr_tensor *const *tensors)
{
    editor->status = outline_model(editor->base, tensors, &editor->outline);
    text bytes = {0};
    for (size_t i = 0; editor->status == ONR_OK && i < editor->outline.model.parts.count; i++) {
        text_append(&bytes, editor->outline.model.parts.items[i].bytes,
                    editor->outline.model.parts.items[i].size);
    }
    editor->status = bytes.has_failed ? fail_memory() : editor->status;
    /* Loading the base has bounded the depth, and checked all but the doc strings and metadata. */
    ProtobufCAllocator allocator = {allocate_in_arena, free_nothing, editor};
    if (editor->status == ONR_OK) {
        editor->proto = onnx__model_proto__unpack(&allocator, bytes.bytes.count,
                                                  (const uint8_t *)bytes.bytes.items);
    }
    text_free(&bytes);
    editor->status = editor->proto || editor->status != ONR_OK
                         ? editor->status
                         : fail(ONR_ERROR_FORMAT, "a doc_string or other metadata is damaged");
    if (editor->status == ONR_OK) {
        list_names(editor);
    }
}

onr_status editor_open(const onnx_model *base, const onr_tensor *const *tensors,
                       model_editor **opened)
{
    *opened = NULL;
    model_editor *editor = memory_allocate(1, sizeof *editor);
    if (!editor) {
        return fail_memory();
    }
    editor->base = base;
    decode_base(editor, tensors);
    if (editor->status != ONR_OK) {
        return editor_close(editor);
    }
    *opened = editor;
    return ONR_OK;
}

bool editor_is_valid(const model_editor *editor)
{
    return editor->status == ONR_OK;
}

bool editor_check(model_editor *editor, onr_status status)
{
    editor->status = editor->status == ONR_OK ? status : editor->status;
    return editor->status == ONR_OK;
}

const onnx_summary *editor_base_summary(const model_editor *editor)
{
    return &editor->base->summary;
}

const onr_tensor *editor_base_initializer(const model_editor *editor, const char *name)
{
    const named_slot *found = table_find_name(&editor->base->names, name);
    const onnx_graph *body = &editor->base->main.body;
    for (int i = 0; found && i < body->initializer_count; i++) {
        if (body->initializers[i].slot == found->slot &&
            found->slot >= body->first_slot + body->input_count) {
            return body->initializers[i].tensor;
        }
    }
    return NULL;
}

/* The new weights are the last initializers, in order, and only Constant nodes come after them. */
static void mark_added_weights(const model_editor *editor, onnx_model *model)
{
    const onnx_weight *added = editor->added_weights.items;
    size_t next = 0;
    for (size_t i = 0; next < editor->added_weights.count && i < model->weights.count; i++) {
        onnx_weight *weight = &model->weights.items[i];
        if (strcmp(weight->name, added[next].name) == 0) {
            weight->is_added = true;
            weight->is_for_transposed = added[next++].is_for_transposed;
        }
    }
}

static onr_status load_edited(model_editor *editor, onnx_model **model)
{
    if (editor->proto->ir_version < FIRST_IR_WITH_FREE_INITIALIZERS &&
        editor->proto->n_opset_import > 0) {
        editor->proto->ir_version = FIRST_IR_WITH_FREE_INITIALIZERS;
    }
    storage *file = NULL;
    onr_status status = storage_create(onnx__model_proto__get_packed_size(editor->proto), &file);
    if (status == ONR_OK) {
        (void)onnx__model_proto__pack(editor->proto, file->bytes);
        const data_source lender = {.lent = editor->outline.lent.items,
                                    .lent_count = editor->outline.lent.count};
        status = onnx_model_load(file, lender, editor->base->custom, model);
    }
    if (status == ONR_OK) {
        (*model)->saves_data_inside =
            editor->base->saves_data_inside || !editor->outline.had_external_data;
        mark_added_weights(editor, *model);
    }
    storage_release(file);
    return status;
}

onr_status editor_close(model_editor *editor)
{
    const onr_status status = editor->status;
    rewritten_model_free(&editor->outline);
    table_free(&editor->names);
    table_free(&editor->tensors);
    array_free(&editor->added_weights);
    arena_free(&editor->memory);
    memory_free(editor);
    return status;
}

onr_status editor_finish(model_editor *editor, onnx_model **model)
{
    *model = NULL;
    editor->status = editor->status == ONR_OK ? load_edited(editor, model) : editor->status;
    return editor_close(editor);
}

/* ---- Adding ---- */

void editor_insert_after(model_editor *editor, const edited_node *n)
{
    const Onnx__GraphProto *g = editor->proto->graph;
    size_t following = 0;
    while (following < g->n_node && (!n || g->node[g->n_node - 1 - following] != n->message)) {
        following++;
    }
    editor->nodes_after_insertion = following;
}

static void insert_node(model_editor *editor, Onnx__NodeProto added)
{
    Onnx__GraphProto *g = editor->proto->graph;
    editor->last_added = APPEND(editor, g, node, added);
    if (editor->last_added) {
        Onnx__NodeProto **place = g->node + (g->n_node - 1 - editor->nodes_after_insertion);
        memmove((void *)(place + 1), (const void *)place,
                editor->nodes_after_insertion * sizeof(Onnx__NodeProto *));
        *place = editor->last_added;
    }
}

const char *editor_add_node(model_editor *editor, const char *operator_name, const char *first,
                            const char *second, const char *output)
{
    char *inputs[] = {(char *)first, (char *)second};
    Onnx__NodeProto added = ONNX__NODE_PROTO__INIT;
    added.name = (char *)output;
    added.op_type = (char *)operator_name;
    added.n_input = second ? 2 : 1;
    added.input = (char **)copy_to_arena(editor, (const void *)inputs, sizeof inputs);
    added.n_output = 1;
    added.output = (char **)copy_to_arena(editor, (const void *)&output, sizeof output);
    insert_node(editor, added);
    return output;
}

void editor_add_attribute(model_editor *editor, const char *name, size_t count,
                          const int64_t *integers)
{
    Onnx__AttributeProto added = ONNX__ATTRIBUTE_PROTO__INIT;
    added.name = (char *)name;
    added.has_type = true;
    added.type = count ? ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS
                       : ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
    added.has_i = count == 0;
    added.i = integers[0];
    added.n_ints = count;
    added.ints = copy_to_arena(editor, integers, count * sizeof *integers);
    if (editor->status == ONR_OK) {
        (void)APPEND(editor, editor->last_added, attribute, added);
    }
}

void editor_add_floats(model_editor *editor, const char *name, size_t count, const float *floats)
{
    Onnx__AttributeProto added = ONNX__ATTRIBUTE_PROTO__INIT;
    added.name = (char *)name;
    added.has_type = true;
    added.type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS;
    added.n_floats = count;
    added.floats = copy_to_arena(editor, floats, count * sizeof *floats);
    if (editor->status == ONR_OK) {
        (void)APPEND(editor, editor->last_added, attribute, added);
    }
}

void editor_copy_attribute(model_editor *editor, const edited_node *from, const char *name)
{
    const Onnx__NodeProto *source = from->message;
    for (size_t i = 0; editor->status == ONR_OK && i < source->n_attribute; i++) {
        if (strcmp(or_empty(source->attribute[i]->name), name) == 0) {
            (void)APPEND(editor, editor->last_added, attribute, *source->attribute[i]);
        }
    }
}

void editor_add_input(model_editor *editor, const char *name)
{
    if (editor->status == ONR_OK) {
        (void)append(editor, (void *)&editor->last_added->input, &editor->last_added->n_input, name,
                     strlen(name) + 1);
    }
}

void editor_set_domain(model_editor *editor, const char *domain)
{
    if (editor->status != ONR_OK) {
        return;
    }
    editor->last_added->domain = (char *)domain;
    for (size_t i = 0; i < editor->proto->n_opset_import; i++) {
        if (strcmp(or_empty(editor->proto->opset_import[i]->domain), domain) == 0) {
            return;
        }
    }
    Onnx__OperatorSetIdProto added = ONNX__OPERATOR_SET_ID_PROTO__INIT;
    added.domain = (char *)domain;
    added.has_version = true;
    added.version = 1;
    (void)APPEND(editor, editor->proto, opset_import, added);
}

void editor_set_node_name(model_editor *editor, const char *name)
{
    if (editor->status == ONR_OK) {
        editor->last_added->name = (char *)name;
    }
}

const char *editor_add_cast(model_editor *editor, const char *x, onr_type from, onr_type to,
                            const char *name)
{
    if (from == to) {
        return x;
    }
    x = editor_add_node(editor, "Cast", x, NULL, editor_unique_name(editor, name));
    editor_add_attribute(editor, "to", 0, &(int64_t){to});
    return x;
}

const char *editor_add_initializer(model_editor *editor, const char *name, onr_type type, int rank,
                                   const int64_t *sizes, const void *elements)
{
    Onnx__TensorProto added = ONNX__TENSOR_PROTO__INIT;
    added.name = (char *)name;
    added.has_data_type = true;
    added.data_type = (int32_t)type;
    added.n_dims = (size_t)rank;
    added.dims = rank ? copy_to_arena(editor, sizes, (size_t)rank * sizeof *sizes) : NULL;
    added.has_raw_data = true;
    added.raw_data.len = onr_type_size(type);
    for (int axis = 0; axis < rank; axis++) {
        added.raw_data.len *= (size_t)sizes[axis];
    }
    added.raw_data.data = copy_to_arena(editor, elements, added.raw_data.len);
    if (editor->status == ONR_OK) {
        (void)APPEND(editor, editor->proto->graph, initializer, added);
    }
    return name;
}

void editor_add_weight(model_editor *editor, const char *name, const onr_tensor *values,
                       bool is_for_transposed)
{
    (void)editor_add_initializer(editor, name, values->type, values->rank, values->shape,
                                 values->data);
    const onnx_weight added = {.name = name, .is_for_transposed = is_for_transposed};
    if (editor->status == ONR_OK && !array_push(&editor->added_weights, added)) {
        editor->status = fail_memory();
    }
}

/* ---- Changing and removing ---- */

void editor_rename_output(model_editor *editor, const edited_node *n, const char *name)
{
    if (editor->status == ONR_OK) {
        ((Onnx__NodeProto *)n->message)->output[0] = (char *)name;
    }
}

static void rename_reads(const Onnx__GraphProto *g, const char *old_name, const char *name)
{
    for (size_t i = 0; g && i < g->n_node; i++) {
        const Onnx__NodeProto *n = g->node[i];
        for (size_t j = 0; j < n->n_input; j++) {
            n->input[j] = strcmp(n->input[j], old_name) == 0 ? (char *)name : n->input[j];
        }
        for (size_t j = 0; j < n->n_attribute; j++) {
            rename_reads(n->attribute[j]->g, old_name, name);
        }
    }
}

void editor_rename_reads(model_editor *editor, const char *old_name, const char *name)
{
    rename_reads(editor->status == ONR_OK ? editor->proto->graph : NULL, old_name, name);
}

void editor_make_identity(model_editor *editor, const edited_node *n, const char *x)
{
    Onnx__NodeProto *changed = n->message;
    if (editor->status == ONR_OK) {
        changed->op_type = (char *)"Identity";
        changed->domain = NULL;
        changed->input[0] = (char *)x;
        changed->n_input = 1;
        changed->n_attribute = 0;
    }
}

void editor_set_output(model_editor *editor, const char *name, int rank, const int64_t *sizes,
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
        (void)APPEND(editor, &axes, dim, size);
    }
    Onnx__TypeProto__Tensor tensor = ONNX__TYPE_PROTO__TENSOR__INIT;
    tensor.has_elem_type = true;
    tensor.elem_type = ONR_TYPE_FLOAT32;
    tensor.shape = copy_to_arena(editor, &axes, sizeof axes);
    Onnx__TypeProto type = ONNX__TYPE_PROTO__INIT;
    type.value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    type.tensor_type = copy_to_arena(editor, &tensor, sizeof tensor);
    Onnx__ValueInfoProto port = ONNX__VALUE_INFO_PROTO__INIT;
    port.name = (char *)name;
    port.type = copy_to_arena(editor, &type, sizeof type);
    if (editor->status == ONR_OK) {
        editor->proto->graph->n_output = 0;
        (void)APPEND(editor, editor->proto->graph, output, port);
    }
}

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

void editor_set_metadata(model_editor *editor, const char *key, const char *string)
{
    if (editor->status != ONR_OK) {
        return;
    }
    FILTER(editor->proto, metadata_props, strcmp(or_empty(item->key), key) != 0);
    Onnx__StringStringEntryProto entry = ONNX__STRING_STRING_ENTRY_PROTO__INIT;
    entry.key = (char *)key;
    entry.value = (char *)string;
    if (string) {
        (void)APPEND(editor, editor->proto, metadata_props, entry);
    }
}

void editor_remove_initializer(model_editor *editor, const char *name)
{
    if (editor->status == ONR_OK) {
        FILTER(editor->proto->graph, initializer, strcmp(or_empty(item->name), name) != 0);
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

static void list_needed(model_editor *editor, const char *tensor, table *needed)
{
    const onr_node *nodes = NULL;
    size_t count = 0;
    editor->status =
        editor->status == ONR_OK ? onnx_model_nodes(editor->base, &nodes, &count) : editor->status;
    add_name(editor, needed, tensor);
    while (count-- > 0) {
        const onr_node *n = &nodes[count];
        const bool is_needed = has_any(needed, n->outputs, n->output_count);
        for (size_t i = 0; is_needed && i < n->input_count; i++) {
            add_name(editor, needed, n->inputs[i]);
        }
    }
    const onnx_summary *summary = &editor->base->summary;
    for (size_t i = 0; i < summary->input_count && !summary->inputs[i].has_default; i++) {
        add_name(editor, needed, summary->inputs[i].name);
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

/* A removed tensor's annotations go too, since a new tensor may take its name. */
static void keep_descriptions(Onnx__GraphProto *g, const table *names)
{
    FILTER(g, value_info, table_find_name(names, or_empty(item->name)));
    FILTER(g, quantization_annotation, table_find_name(names, or_empty(item->tensor_name)));
}

void editor_keep_only(model_editor *editor, const char *tensor)
{
    table needed = {0};
    list_needed(editor, tensor, &needed);
    if (editor->status == ONR_OK) {
        keep_nodes(editor->proto->graph, &needed);
        keep_ports(editor->proto->graph, &needed);
        list_names(editor);
        keep_descriptions(editor->proto->graph, &editor->names);
    }
    table_free(&needed);
}
