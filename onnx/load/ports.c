#include "base/tensor/container.h"
#include "onnx/load/loader.h"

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
        /* Some exporters write a dynamic size as -1, or as a slice's "to the end". Shape inference
         * then does arithmetic on that. */
        bool is_fixed = is_number && size->dim_value >= 0 && size->dim_value <= MAX_ELEMENTS;
        port->sizes[axis] = is_fixed ? size->dim_value : -1;
        fixed[axis] = is_fixed ? size->dim_value : 1;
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

onr_status load_inputs(loader *l, const Onnx__GraphProto *proto)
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

onr_status load_outputs(loader *l, const Onnx__GraphProto *proto)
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
