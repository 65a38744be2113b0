#include "onnx/tensor_proto.h"

#include <inttypes.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/string_tensor.h"
#include "base/types.h"

/* A tensor's declaration, once it has been checked. */
typedef struct layout {
    onr_type type;
    int rank;
    const int64_t *shape;
    int64_t count;
    uint64_t bytes;
} layout;

onr_status check_element_type(int64_t type)
{
    if (type <= 0 || type > INT32_MAX ||
        !protobuf_c_enum_descriptor_get_value(&onnx__tensor_proto__data_type__descriptor,
                                              (int)type)) {
        return fail(ONR_ERROR_FORMAT, "%" PRId64 " is not an element type", type);
    }
    if (onr_type_size((onr_type)type) == 0) {
        return fail(ONR_ERROR_UNSUPPORTED, "the element type %s is not supported",
                    onr_type_name((onr_type)type));
    }
    return ONR_OK;
}

static onr_status read_layout(const Onnx__TensorProto *proto, layout *l)
{
    *l = (layout){.type = (onr_type)proto->data_type,
                  .rank = (int)smaller((int64_t)proto->n_dims, INT32_MAX),
                  .shape = proto->dims};
    onr_status status = tensor_count_elements(l->rank, l->shape, &l->count);
    if (status != ONR_OK) {
        return status == ONR_ERROR_ARGUMENT ? ONR_ERROR_FORMAT : status;
    }
    status = check_element_type(proto->data_type);
    if (status == ONR_OK && proto->segment) {
        return fail(ONR_ERROR_UNSUPPORTED, "tensors in segments are not supported");
    }
    l->bytes = (uint64_t)l->count * onr_type_size(l->type);
    return status;
}

static onr_status fail_length(const layout *l, const char *what, uint64_t bytes)
{
    return fail(
        ONR_ERROR_FORMAT,
        "its %s is too %s: %" PRIu64 " bytes, where %" PRId64 " elements of %s need %" PRIu64, what,
        bytes < l->bytes ? "short" : "long", bytes, l->count, onr_type_name(l->type), l->bytes);
}

/* Kernels rely on a bool being 0 or 1, which a file does not promise. */
static onr_status copy_bools(const layout *l, const unsigned char *bytes, onr_tensor **tensor)
{
    onr_status status = tensor_allocate(l->type, l->rank, l->shape, tensor);
    for (int64_t i = 0; status == ONR_OK && i < l->count; i++) {
        ((unsigned char *)(*tensor)->data)[i] = bytes[i] != 0;
    }
    return status;
}

static onr_status use_in_place(const layout *l, storage *file, uint64_t offset, onr_tensor **tensor)
{
    if (l->type == ONR_TYPE_BOOL) {
        return copy_bools(l, file->bytes + offset, tensor);
    }
    return tensor_within(file, file->bytes + offset, l->type, l->rank, l->shape, tensor);
}

static onr_status read_lifted(const Onnx__TensorProto *proto, const layout *l, storage *file,
                              onr_tensor **tensor)
{
    lifted_span lifted;
    memcpy(&lifted, proto->raw_data.data, sizeof lifted);
    if (lifted.type != ONR_TYPE_UNDEFINED && lifted.type != l->type) {
        return fail(ONR_ERROR_FORMAT, "it is declared as %s, but holds %s data",
                    onr_type_name(l->type), onr_type_name(lifted.type));
    }
    if (lifted.size != l->bytes) {
        return fail_length(l, lifted.type == ONR_TYPE_UNDEFINED ? "raw_data" : "data", lifted.size);
    }
    return use_in_place(l, file, lifted.offset, tensor);
}

static const char *external_entry(const Onnx__TensorProto *proto, const char *key)
{
    for (size_t i = 0; i < proto->n_external_data; i++) {
        if (strcmp(or_empty(proto->external_data[i]->key), key) == 0) {
            return or_empty(proto->external_data[i]->value);
        }
    }
    return "";
}

/* Leaves the number as it is if the entry is absent. */
static onr_status external_number(const Onnx__TensorProto *proto, const char *key, uint64_t *number)
{
    const char *digits = external_entry(proto, key);
    if (digits[0]) {
        *number = 0;
    }
    for (const char *at = digits; *at; at++) {
        if (*at < '0' || *at > '9' || __builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *at - '0', number)) {
            return fail(ONR_ERROR_FORMAT,
                        "the external data's %s \"%.40s\" is not a count of bytes", key, digits);
        }
    }
    return ONR_OK;
}

static onr_status read_external(const Onnx__TensorProto *proto, const layout *l,
                                external_data *external, onr_tensor **tensor)
{
    const char *location = external_entry(proto, "location");
    if (!location[0]) {
        return fail(ONR_ERROR_FORMAT, "its external data has no location");
    }
    uint64_t offset = 0;
    uint64_t length = l->bytes;
    storage *file = NULL;
    onr_status status = external_number(proto, "offset", &offset);
    if (status == ONR_OK) {
        status = external_number(proto, "length", &length);
    }
    if (status == ONR_OK) {
        status = external_data_open(external, location, &file);
    }
    if (status != ONR_OK) {
        return status;
    }
    if (length != l->bytes) {
        return fail_length(l, "external data's length", length);
    }
    if (offset > file->size || length > file->size - offset) {
        return fail(ONR_ERROR_FORMAT,
                    "the external data file \"%.200s\" is too short, perhaps truncated: it has %zu "
                    "bytes, but %" PRIu64 " are needed from offset %" PRIu64,
                    location, file->size, length, offset);
    }
    return use_in_place(l, file, offset, tensor);
}

/* The list that a type's elements are kept in when they are not raw. */
typedef struct typed_list {
    const char *name;
    onr_type type;
    const void *items;
    size_t count;
} typed_list;

static typed_list typed_list_of(const Onnx__TensorProto *proto, onr_type type)
{
    switch (type) {
    case ONR_TYPE_FLOAT32:
        return (typed_list){"float_data", type, proto->float_data, proto->n_float_data};
    case ONR_TYPE_FLOAT64:
        return (typed_list){"double_data", type, proto->double_data, proto->n_double_data};
    case ONR_TYPE_INT64:
        return (typed_list){"int64_data", type, proto->int64_data, proto->n_int64_data};
    case ONR_TYPE_UINT32:
    case ONR_TYPE_UINT64:
        return (typed_list){"uint64_data", ONR_TYPE_UINT64, proto->uint64_data,
                            proto->n_uint64_data};
    default:
        return (typed_list){"int32_data", ONR_TYPE_INT32, proto->int32_data, proto->n_int32_data};
    }
}

static onr_status read_typed(const Onnx__TensorProto *proto, const layout *l, onr_tensor **tensor)
{
    typed_list list = typed_list_of(proto, l->type);
    if (list.count != (uint64_t)l->count) {
        return fail(ONR_ERROR_FORMAT, "its %s has %zu elements, but its shape needs %" PRId64,
                    list.name, list.count, l->count);
    }
    onr_status status = tensor_allocate(l->type, l->rank, l->shape, tensor);
    if (status == ONR_OK && l->count > 0) {
        /* A 16-bit float is listed as its bits. */
        bool is_bits = l->type == ONR_TYPE_FLOAT16 || l->type == ONR_TYPE_BFLOAT16;
        convert_elements(list.type, list.items, 1, is_bits ? ONR_TYPE_UINT16 : l->type,
                         (*tensor)->data, 1, l->count);
    }
    return status;
}

static onr_status read_strings(const Onnx__TensorProto *proto, const layout *l, onr_tensor **tensor)
{
    if (proto->n_string_data != (uint64_t)l->count) {
        return fail(ONR_ERROR_FORMAT,
                    "its string_data has %zu elements, but its shape needs %" PRId64,
                    proto->n_string_data, l->count);
    }
    onr_status status = tensor_allocate(l->type, l->rank, l->shape, tensor);
    if (status != ONR_OK) {
        return status;
    }
    onr_string *strings = (*tensor)->data;
    for (int64_t i = 0; i < l->count; i++) {
        strings[i] =
            (onr_string){(const char *)proto->string_data[i].data, proto->string_data[i].len};
    }
    status = tensor_own_strings(*tensor);
    if (status != ONR_OK) {
        onr_tensor_release(*tensor);
        *tensor = NULL;
    }
    return status;
}

onr_status tensor_from_proto(const Onnx__TensorProto *proto, storage *file, external_data *external,
                             onr_tensor **tensor)
{
    *tensor = NULL;
    layout l;
    onr_status status = read_layout(proto, &l);
    if (status != ONR_OK) {
        return status;
    }
    if (l.type == ONR_TYPE_STRING) {
        return read_strings(proto, &l, tensor);
    }
    if (proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL) {
        return read_external(proto, &l, external, tensor);
    }
    return proto->has_raw_data ? read_lifted(proto, &l, file, tensor)
                               : read_typed(proto, &l, tensor);
}
