#include <inttypes.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/container.h"
#include "onnx/foreign_file.h"
#include "onnx/loader.h"

enum {
    FIRST_IR_WITH_OPSETS = 3,
    OBSTACLES_NAMED = 3
};

const char *keep_string(loader *l, const char *string)
{
    return string ? arena_copy_string(&l->model->memory, string, strlen(string)) : "";
}

onr_status tolerate_unsupported(loader *l, onr_status status)
{
    if (status != ONR_ERROR_UNSUPPORTED) {
        return status;
    }
    if (l->obstacle_count <= OBSTACLES_NAMED) {
        text_print(&l->obstacles, "%s%s", l->obstacle_count ? "; " : "",
                   l->obstacle_count < OBSTACLES_NAMED ? onr_last_error() : "and more");
        l->obstacle_count++;
    }
    return ONR_OK;
}

/* ---- Ports ---- */

static onr_status load_port_shape(loader *l, const Onnx__TensorShapeProto *proto, onr_port *port)
{
    if (proto->n_dim > MAX_RANK) {
        return fail(ONR_ERROR_UNSUPPORTED, "rank %zu is past the limit of %d", proto->n_dim,
                    MAX_RANK);
    }
    port->rank = (int)proto->n_dim;
    int64_t fixed[MAX_RANK] = {0};
    for (int axis = 0; axis < port->rank; axis++) {
        const Onnx__TensorShapeProto__Dimension *size = proto->dim[axis];
        bool is_number = size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        bool is_named = size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
        /* Some exporters write a dynamic size as -1. */
        port->sizes[axis] = is_number ? size->dim_value : -1;
        fixed[axis] = port->sizes[axis] == -1 ? 1 : port->sizes[axis];
        port->size_names[axis] = keep_string(l, is_named ? size->dim_param : NULL);
        if (!port->size_names[axis]) {
            return fail_memory();
        }
    }
    int64_t count = 0;
    return tensor_count_elements(port->rank, fixed, &count) == ONR_OK ? ONR_OK : ONR_ERROR_FORMAT;
}

static onr_port blank_port(const char *name)
{
    onr_port port = {.name = name, .rank = -1};
    for (int axis = 0; axis < MAX_RANK; axis++) {
        port.size_names[axis] = "";
    }
    return port;
}

static onr_status load_port_type(loader *l, const Onnx__TypeProto *type, onr_port *port);

/* `item` is the type of the last item: for a map, that of one value. */
static onr_status load_container_port(loader *l, onr_type kind, const Onnx__TypeProto *item,
                                      onr_port *port)
{
    port->type = kind;
    port->item_count = kind == ONR_TYPE_MAP ? MAP_ITEM_COUNT : 1;
    onr_port *items = arena_allocate(&l->model->memory, port->item_count, sizeof *items);
    port->items = items;
    if (!items) {
        return fail_memory();
    }
    for (size_t i = 0; i < port->item_count; i++) {
        items[i] = blank_port(port->name);
    }
    return load_port_type(l, item, &items[port->item_count - 1]);
}

static onr_status load_map_port(loader *l, const Onnx__TypeProto__Map *map, onr_port *port)
{
    onr_status status = load_container_port(l, ONR_TYPE_MAP, map->value_type, port);
    if (status != ONR_OK) {
        return status;
    }
    onr_port *items = (onr_port *)port->items;
    items[MAP_KEYS].type = (onr_type)map->key_type;
    for (int i = 0; i < MAP_ITEM_COUNT; i++) {
        items[i].rank = 1;
        items[i].sizes[0] = -1;
    }
    if (onr_type_is_container(items[MAP_VALUES].type)) {
        return fail(ONR_ERROR_UNSUPPORTED, "maps of containers are not supported");
    }
    return check_element_type(map->key_type);
}

static onr_status load_port_type(loader *l, const Onnx__TypeProto *type, onr_port *port)
{
    switch (type ? type->value_case : ONNX__TYPE_PROTO__VALUE__NOT_SET) {
    case ONNX__TYPE_PROTO__VALUE__NOT_SET:
        return ONR_OK;
    case ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE:
        return load_container_port(l, ONR_TYPE_SEQUENCE, type->sequence_type->elem_type, port);
    case ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE:
        return load_container_port(l, ONR_TYPE_OPTIONAL, type->optional_type->elem_type, port);
    case ONNX__TYPE_PROTO__VALUE_MAP_TYPE:
        return load_map_port(l, type->map_type, port);
    case ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE:
        break;
    default:
        return fail(ONR_ERROR_UNSUPPORTED, "sparse and opaque values are not supported");
    }
    const Onnx__TypeProto__Tensor *tensor = type->tensor_type;
    port->type = (onr_type)tensor->elem_type;
    onr_status status = tensor->shape ? load_port_shape(l, tensor->shape, port) : ONR_OK;
    return status == ONR_OK && tensor->elem_type ? check_element_type(tensor->elem_type) : status;
}

static onr_status load_port(loader *l, const Onnx__ValueInfoProto *proto, const char *role,
                            onr_port *port)
{
    *port = blank_port(keep_string(l, proto->name));
    if (!port->name) {
        return fail_memory();
    }
    onr_status status = load_port_type(l, proto->type, port);
    if (status != ONR_OK) {
        return tolerate_unsupported(l, fail_within(status, "%s \"%.200s\"", role, port->name));
    }
    return ONR_OK;
}

onr_status load_subgraph_ports(loader *l, const Onnx__GraphProto *proto, onnx_graph *body)
{
    const size_t count = proto->n_input + proto->n_output;
    onr_port *ports = arena_allocate(&l->model->memory, count, sizeof *ports);
    body->ports = ports;
    for (size_t i = 0; ports && i < count; i++) {
        const Onnx__ValueInfoProto *declared =
            i < proto->n_input ? proto->input[i] : proto->output[i - proto->n_input];
        ports[i] = blank_port("");
        onr_status status = load_port_type(l, declared->type, &ports[i]);
        if (status == ONR_ERROR_MEMORY) {
            return status;
        }
        ports[i] = status == ONR_OK ? ports[i] : blank_port("");
    }
    return ports ? ONR_OK : fail_memory();
}

static onr_status load_inputs(loader *l, const Onnx__GraphProto *proto)
{
    onnx_model *model = l->model;
    const onnx_graph *body = &model->main.body;
    bool *has_default = arena_allocate(&l->scratch, proto->n_input, sizeof *has_default);
    onr_port *ports = arena_allocate(&model->memory, proto->n_input, sizeof *ports);
    int *slots = arena_allocate(&model->memory, proto->n_input, sizeof *slots);
    if (!has_default || !ports || !slots) {
        return fail_memory();
    }
    int next_required = 0;
    int next_optional = body->input_count;
    for (int i = 0; i < body->initializer_count; i++) {
        if (body->initializers[i].slot < body->input_count) {
            has_default[body->initializers[i].slot] = true;
            next_optional--;
        }
    }
    onr_status status = ONR_OK;
    for (int slot = 0; status == ONR_OK && slot < body->input_count; slot++) {
        int index = has_default[slot] ? next_optional++ : next_required++;
        status = load_port(l, proto->input[slot], "input", &ports[index]);
        ports[index].has_default = has_default[slot];
        slots[index] = slot;
    }
    model->input_slots = slots;
    model->summary.inputs = ports;
    model->summary.input_count = proto->n_input;
    return status;
}

static onr_status load_outputs(loader *l, const Onnx__GraphProto *proto)
{
    if (proto->n_output == 0) {
        return fail(ONR_ERROR_FORMAT, "the graph has no outputs");
    }
    onr_port *ports = arena_allocate(&l->model->memory, proto->n_output, sizeof *ports);
    onr_status status = ports ? ONR_OK : fail_memory();
    for (size_t i = 0; status == ONR_OK && i < proto->n_output; i++) {
        status = load_port(l, proto->output[i], "output", &ports[i]);
    }
    l->model->summary.outputs = ports;
    l->model->summary.output_count = proto->n_output;
    return status;
}

/* ---- The model ---- */

static onr_status load_description(loader *l, const Onnx__ModelProto *proto)
{
    onnx_summary *summary = &l->model->summary;
    onr_model_facts *facts = &summary->facts;
    *facts = (onr_model_facts){.ir_version = proto->ir_version,
                               .producer = keep_string(l, proto->producer_name),
                               .producer_version = keep_string(l, proto->producer_version),
                               .graph_name = keep_string(l, proto->graph->name),
                               .isa = ""};
    onr_metadata *pairs = arena_allocate(&l->model->memory, proto->n_metadata_props, sizeof *pairs);
    bool is_whole = pairs && facts->producer && facts->producer_version && facts->graph_name;
    for (size_t i = 0; is_whole && i < proto->n_metadata_props; i++) {
        pairs[i] = (onr_metadata){keep_string(l, proto->metadata_props[i]->key),
                                  keep_string(l, proto->metadata_props[i]->value)};
        is_whole = pairs[i].key && pairs[i].value;
    }
    summary->metadata = pairs;
    summary->metadata_count = proto->n_metadata_props;
    return is_whole ? ONR_OK : fail_memory();
}

static onr_status load_versions(loader *l, const Onnx__ModelProto *proto)
{
    if (proto->ir_version < 1) {
        return fail(ONR_ERROR_FORMAT, "the model states no valid IR version");
    }
    if (proto->ir_version > ONNX__VERSION__IR_VERSION) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "IR version %" PRId64 " is newer than the latest that is supported, %d",
                    proto->ir_version, ONNX__VERSION__IR_VERSION);
    }
    /* The imports follow the graph in a file, so they are what a clean cut loses. */
    if (proto->n_opset_import == 0 && proto->ir_version >= FIRST_IR_WITH_OPSETS) {
        return fail(ONR_ERROR_FORMAT, "the model imports no opset; the file may be truncated");
    }
    Onnx__OperatorSetIdProto first = ONNX__OPERATOR_SET_ID_PROTO__INIT;
    first.version = 1;
    Onnx__OperatorSetIdProto *implied = &first;
    onnx_summary *summary = &l->model->summary;
    summary->opset_count = (size_t)larger((int64_t)proto->n_opset_import, 1);
    return load_opsets(l, proto->n_opset_import ? proto->opset_import : &implied,
                       summary->opset_count, &l->opsets, &summary->opsets);
}

static onr_status load(loader *l)
{
    ProtobufCMessage *message = NULL;
    onr_status status = wire_decode(l->file, &onnx__model_proto__descriptor, &l->scratch, &message);
    const Onnx__ModelProto *proto = (const Onnx__ModelProto *)message;
    if (status == ONR_OK && !proto->graph) {
        status =
            fail(ONR_ERROR_FORMAT, "the file has no graph: it is truncated, or is not a model");
    }
    if (status != ONR_OK) {
        return foreign_file_explain(status, l->file, "an ONNX model");
    }
    status = load_versions(l, proto);
    if (status == ONR_OK) {
        status = load_description(l, proto);
    }
    if (status == ONR_OK) {
        status = load_main_graph(l, proto);
    }
    if (status == ONR_OK) {
        status = load_inputs(l, proto->graph);
    }
    if (status == ONR_OK) {
        status = load_outputs(l, proto->graph);
    }
    return status == ONR_OK ? list_operators(l) : status;
}

onr_status onnx_model_load(storage *bytes, data_source external, onnx_model **model)
{
    *model = memory_allocate(1, sizeof **model);
    if (!*model) {
        return fail_memory();
    }
    (*model)->file = storage_retain(bytes);
    loader l = {.model = *model, .file = bytes, .external = {.source = external}};
    onr_status status = load(&l);
    /* The scan brought in the pages around each weight's header. */
    storage_drop_pages(bytes, bytes->bytes, bytes->size);
    external_data_free(&l.external);
    table_free(&l.opsets);
    table_free(&l.functions);
    table_free(&l.operators);
    text_free(&l.obstacles);
    arena_free(&l.scratch);
    if (status != ONR_OK) {
        onnx_model_free(*model);
        *model = NULL;
    }
    return status;
}

void onnx_model_free(onnx_model *model)
{
    if (!model) {
        return;
    }
    for (size_t i = 0; i < model->tensors.count; i++) {
        onr_tensor_release(model->tensors.items[i].tensor);
    }
    array_free(&model->tensors);
    array_free(&model->weights);
    array_free(&model->weight_places);
    storage_release(model->file);
    node_list_free(model->node_list);
    table_free(&model->names);
    arena_free(&model->memory);
    memory_free(model);
}

const onnx_summary *onnx_model_summary(const onnx_model *model)
{
    return &model->summary;
}

const onnx_weight *onnx_model_weights(const onnx_model *model, size_t *count)
{
    *count = model->weights.count;
    return model->weights.items;
}

onr_status onnx_model_check_supported(const onnx_model *model)
{
    return model->unsupported ? fail(ONR_ERROR_UNSUPPORTED, "%s", model->unsupported) : ONR_OK;
}

bool onnx_model_has_tensor(const onnx_model *model, const char *name)
{
    return table_find_name(&model->names, name) != NULL;
}
