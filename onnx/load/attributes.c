#include <string.h>

#include "base/tensor/string_tensor.h"
#include "onnx/load/loader.h"

/* Takes over the reference. */
static onr_status keep_tensor(loader *l, onr_tensor *tensor, const ProtobufCMessage *source,
                              const onr_tensor **kept)
{
    if (!array_push(&l->model->tensors, (stored_tensor){tensor, wire_offset(source)})) {
        onr_tensor_release(tensor);
        return fail_memory();
    }
    /* One that another model has lent may be in use, and must not be written. */
    if (tensor->is_writable) {
        tensor->is_writable = false;
    }
    *kept = tensor;
    return ONR_OK;
}

onr_status load_weight(loader *l, const Onnx__TensorProto *proto, const char *name,
                       const onr_tensor **weight)
{
    *weight = NULL;
    onr_tensor *tensor = NULL;
    onr_status status = tensor_from_proto(proto, l->file, &l->external, &tensor);
    if (status != ONR_OK) {
        return tolerate_unsupported(l, fail_within(status, "tensor \"%.200s\"", name));
    }
    return keep_tensor(l, tensor, &proto->base, weight);
}

onr_status load_sparse_weight(loader *l, const Onnx__SparseTensorProto *proto, const char *name,
                              const onr_tensor **weight)
{
    *weight = NULL;
    const onr_tensor *values = NULL;
    const onr_tensor *indices = NULL;
    onr_status status =
        proto->values ? load_weight(l, proto->values, name, &values)
                      : fail(ONR_ERROR_FORMAT, "the sparse tensor \"%.200s\" has no values", name);
    if (status == ONR_OK && proto->indices) {
        status = load_weight(l, proto->indices, name, &indices);
    }
    if (status != ONR_OK || !values || (proto->indices && !indices)) {
        return status;
    }
    onr_tensor *dense = NULL;
    status = tensor_from_sparse(proto, values, indices, &dense);
    if (status != ONR_OK) {
        return tolerate_unsupported(l, fail_within(status, "tensor \"%.200s\"", name));
    }
    /* It has no place in the file, so it is never trained or saved. Its parts are saved. */
    if (!array_push(&l->model->tensors, (stored_tensor){dense, SIZE_MAX})) {
        onr_tensor_release(dense);
        return fail_memory();
    }
    dense->is_writable = false;
    *weight = dense;
    return ONR_OK;
}

/* The first IR versions did not state an attribute's type. */
static attribute_type type_of(const Onnx__AttributeProto *proto)
{
    if (proto->type != ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__UNDEFINED) {
        return (attribute_type)proto->type;
    }
    const bool is_set[] = {
        [ATTRIBUTE_FLOAT] = proto->has_f,     [ATTRIBUTE_INT] = proto->has_i,
        [ATTRIBUTE_STRING] = proto->has_s,    [ATTRIBUTE_TENSOR] = proto->t != NULL,
        [ATTRIBUTE_GRAPH] = proto->g != NULL, [ATTRIBUTE_FLOATS] = proto->n_floats > 0,
        [ATTRIBUTE_INTS] = proto->n_ints > 0, [ATTRIBUTE_STRINGS] = proto->n_strings > 0,
    };
    for (size_t type = 0; type < COUNT_OF(is_set); type++) {
        if (is_set[type]) {
            return (attribute_type)type;
        }
    }
    return ATTRIBUTE_UNDEFINED;
}

static onr_status add_tensor(loader *l, const Onnx__AttributeProto *proto, onr_type type,
                             attribute *a)
{
    onr_tensor *tensor = NULL;
    int rank = a->type == ATTRIBUTE_INTS || a->type == ATTRIBUTE_FLOATS;
    onr_status status = tensor_allocate(type, rank, (int64_t[]){a->count}, &tensor);
    return status == ONR_OK ? keep_tensor(l, tensor, &proto->base, &a->tensor) : status;
}

/* A call may pass its attribute on to a Constant. A long list becomes a constant that is known by
 * its address, so every trace must find the same one. */
static bool needs_tensor(const onnx_node *owner, size_t count)
{
    return owner->function || strcmp(owner->origin.operator_name, "Constant") == 0 ||
           count > SMALL_CONSTANT_ELEMENTS;
}

static onr_status load_numbers(loader *l, const onnx_node *owner, const Onnx__AttributeProto *proto,
                               onr_type type, const void *numbers, size_t count, attribute *a)
{
    a->count = (int)count;
    onr_status status = needs_tensor(owner, count) ? add_tensor(l, proto, type, a) : ONR_OK;
    if (status != ONR_OK) {
        return status;
    }
    size_t size = onr_type_size(type);
    void *copy = a->tensor ? a->tensor->data : arena_allocate(&l->model->memory, count, size);
    if (!copy) {
        return fail_memory();
    }
    if (count > 0) {
        memcpy(copy, numbers, count * size);
    }
    if (type == ONR_TYPE_INT64) {
        a->integers = copy;
    } else {
        a->floats = copy;
    }
    return ONR_OK;
}

static onr_status load_strings(loader *l, const Onnx__AttributeProto *proto,
                               const ProtobufCBinaryData *given, size_t count, attribute *a)
{
    a->count = (int)count;
    onr_tensor *tensor = NULL;
    int rank = a->type == ATTRIBUTE_STRINGS;
    onr_status status = tensor_allocate(ONR_TYPE_STRING, rank, (int64_t[]){a->count}, &tensor);
    if (status != ONR_OK) {
        return status;
    }
    onr_string *strings = tensor->data;
    for (size_t i = 0; i < count; i++) {
        strings[i] = (onr_string){(const char *)given[i].data, given[i].len};
    }
    status = tensor_own_strings(tensor);
    if (status != ONR_OK) {
        onr_tensor_release(tensor);
        return status;
    }
    a->strings = strings;
    return keep_tensor(l, tensor, &proto->base, &a->tensor);
}

static onr_status refuse(onr_status status, const onnx_node *owner, const attribute *a,
                         const char *fault)
{
    error_set("the attribute \"%.200s\" %s", a->name, fault);
    return fail_at_origin(status, &owner->origin);
}

/* Whether it is data, which is read with its size, and not a word that picks a mode. */
static bool is_data(const attribute *a)
{
    static const char *const names[] = {"default_string", "delimiter", "pad_value",
                                        "pattern",        "tokenexp",  "value_string"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(a->name, names[i]) == 0) {
            return true;
        }
    }
    return false;
}

static onr_status load_string(loader *l, const onnx_node *owner, const Onnx__AttributeProto *proto,
                              attribute *a)
{
    onr_status status = load_strings(l, proto, &proto->s, 1, a);
    if (status != ONR_OK) {
        return status;
    }
    a->string = proto->s.len > 0 ? a->strings[0].bytes : "";
    /* Operators that are not ours keep binary data in strings. */
    const bool is_ours = owner->row ? !owner->row->custom : owner->function != NULL;
    if (is_ours && strlen(a->string) != proto->s.len && !is_data(a)) {
        return refuse(ONR_ERROR_FORMAT, owner, a, "holds a NUL character");
    }
    return ONR_OK;
}

static onr_status load_value(loader *l, scope *outer, const onnx_node *owner,
                             const Onnx__AttributeProto *proto, attribute *a)
{
    switch (a->type) {
    case ATTRIBUTE_FLOAT:
        return load_numbers(l, owner, proto, ONR_TYPE_FLOAT32, &proto->f, 1, a);
    case ATTRIBUTE_FLOATS:
        return load_numbers(l, owner, proto, ONR_TYPE_FLOAT32, proto->floats, proto->n_floats, a);
    case ATTRIBUTE_INT:
        return load_numbers(l, owner, proto, ONR_TYPE_INT64, &proto->i, 1, a);
    case ATTRIBUTE_INTS:
        return load_numbers(l, owner, proto, ONR_TYPE_INT64, proto->ints, proto->n_ints, a);
    case ATTRIBUTE_STRING:
        return load_string(l, owner, proto, a);
    case ATTRIBUTE_STRINGS:
        return load_strings(l, proto, proto->strings, proto->n_strings, a);
    case ATTRIBUTE_TENSOR:
        return proto->t ? load_weight(l, proto->t, owner->origin.name, &a->tensor)
                        : refuse(ONR_ERROR_FORMAT, owner, a, "has no tensor");
    case ATTRIBUTE_GRAPH:
        if (!outer) {
            return tolerate_unsupported(l, refuse(ONR_ERROR_UNSUPPORTED, owner, a,
                                                  "passes a graph to a function: not supported"));
        }
        return proto->g ? load_subgraph(l, outer, proto->g, &a->graph)
                        : refuse(ONR_ERROR_FORMAT, owner, a, "has no graph");
    case ATTRIBUTE_SPARSE_TENSOR:
        return proto->sparse_tensor
                   ? load_sparse_weight(l, proto->sparse_tensor, owner->origin.name, &a->tensor)
                   : refuse(ONR_ERROR_FORMAT, owner, a, "has no tensor");
    case ATTRIBUTE_UNDEFINED:
        return refuse(ONR_ERROR_FORMAT, owner, a, "has no type and no value");
    default:
        /* No operator in the table reads the other types. */
        return ONR_OK;
    }
}

onr_status load_attributes(loader *l, scope *outer, const onnx_node *owner,
                           Onnx__AttributeProto *const *protos, size_t count, attribute_list *list)
{
    if (count > MAX_ATTRIBUTES) {
        error_set("it has %zu attributes, and the limit is %d", count, MAX_ATTRIBUTES);
        return fail_at_origin(ONR_ERROR_UNSUPPORTED, &owner->origin);
    }
    attribute *items = arena_allocate(&l->model->memory, count, sizeof *items);
    if (!items) {
        return fail_memory();
    }
    *list = (attribute_list){.items = items};
    for (size_t i = 0; i < count; i++) {
        /* ONNX leaves such names to tools, for notes of their own on an operator. */
        if (owner->row && strncmp(or_empty(protos[i]->name), "__", 2) == 0) {
            continue;
        }
        attribute *a = &items[list->count];
        a->name = keep_string(l, protos[i]->name);
        a->type = type_of(protos[i]);
        if (!a->name) {
            return fail_memory();
        }
        onr_status status = ONR_OK;
        if (attribute_find(*list, a->name)) {
            status = refuse(ONR_ERROR_FORMAT, owner, a, "is given twice");
        } else if (or_empty(protos[i]->ref_attr_name)[0]) {
            a->reference = keep_string(l, protos[i]->ref_attr_name);
            status = a->reference ? ONR_OK : fail_memory();
        } else {
            status = load_value(l, outer, owner, protos[i], a);
        }
        if (status != ONR_OK) {
            return status;
        }
        list->count++;
    }
    return ONR_OK;
}
