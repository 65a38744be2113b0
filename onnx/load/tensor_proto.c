#include "onnx/load/tensor_proto.h"

#include <inttypes.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"

enum {
    /* Tracing looks at the elements of small weights, such as shapes and scales. */
    LARGEST_UNDEFERRED_BYTES = 4096
};

/* A tensor's declaration, once it has been checked. */
typedef struct layout {
    onr_type type;
    int rank;
    const int64_t *shape;
    int64_t count;
    uint64_t bytes;
    bool is_weight;
} layout;

onr_status check_element_type(int64_t type)
{
    if (type <= 0 || type > INT32_MAX || onr_type_size((onr_type)type) == 0) {
        return fail(ONR_ERROR_FORMAT, "%" PRId64 " is not an element type", type);
    }
    return ONR_OK;
}

static onr_status read_layout(const Onnx__TensorProto *proto, layout *l)
{
    *l = (layout){.type = (onr_type)proto->data_type,
                  .rank = (int)smaller((int64_t)proto->n_dims, INT32_MAX),
                  .shape = proto->dims,
                  .is_weight = wire_is_weight(proto)};
    onr_status status = tensor_count_elements(l->rank, l->shape, &l->count);
    if (status != ONR_OK) {
        return status == ONR_ERROR_ARGUMENT ? ONR_ERROR_FORMAT : status;
    }
    status = check_element_type(proto->data_type);
    if (status == ONR_OK && proto->segment) {
        return fail(ONR_ERROR_UNSUPPORTED, "tensors in segments are not supported");
    }
    l->bytes = packed_size(type_bits(l->type), l->count);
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

static onr_status unpack(const layout *l, const uint8_t *packed, onr_tensor **tensor)
{
    onr_status status = tensor_allocate(l->type, l->rank, l->shape, tensor);
    if (status == ONR_OK) {
        unpack_elements(type_bits(l->type), packed, l->count, (*tensor)->data);
    }
    return status;
}

static onr_status use_in_place(const layout *l, storage *file, uint64_t offset, onr_tensor **tensor)
{
    if (l->type == ONR_TYPE_BOOL) {
        return copy_bools(l, file->bytes + offset, tensor);
    }
    if (type_bits(l->type) < 8) {
        onr_status status = unpack(l, file->bytes + offset, tensor);
        storage_drop_pages(file, file->bytes + offset, l->bytes);
        return status;
    }
    return tensor_within(file, file->bytes + offset, l->type, l->rank, l->shape, tensor);
}

/* Only a large weight that needs no unpacking is left in a deferred file. */
static onr_status read_raw(const layout *l, storage *file, uint64_t offset, onr_tensor **tensor)
{
    const bool is_plain = l->type != ONR_TYPE_BOOL && type_bits(l->type) >= 8;
    if (!storage_is_deferred(file) ||
        (l->is_weight && is_plain && l->bytes > LARGEST_UNDEFERRED_BYTES)) {
        return use_in_place(l, file, offset, tensor);
    }
    storage *copy = NULL;
    onr_status status = storage_create(l->bytes, &copy);
    if (status == ONR_OK) {
        status = storage_read(file, file->bytes + offset, l->bytes, copy->bytes);
    }
    status = status == ONR_OK ? use_in_place(l, copy, 0, tensor) : status;
    storage_release(copy);
    return status;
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
    case ONR_TYPE_COMPLEX64:
        return (typed_list){"float_data", ONR_TYPE_FLOAT32, proto->float_data, proto->n_float_data};
    case ONR_TYPE_FLOAT64:
    case ONR_TYPE_COMPLEX128:
        return (typed_list){"double_data", ONR_TYPE_FLOAT64, proto->double_data,
                            proto->n_double_data};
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

static onr_status read_lifted(const Onnx__TensorProto *proto, const layout *l, storage *file,
                              onr_tensor **tensor)
{
    lifted_span lifted;
    memcpy(&lifted, proto->raw_data.data, sizeof lifted);
    if (lifted.type != ONR_TYPE_UNDEFINED && lifted.type != typed_list_of(proto, l->type).type) {
        return fail(ONR_ERROR_FORMAT, "it is declared as %s, but holds %s data",
                    onr_type_name(l->type), onr_type_name(lifted.type));
    }
    if (lifted.size != l->bytes) {
        return fail_length(l, lifted.type == ONR_TYPE_UNDEFINED ? "raw_data" : "data", lifted.size);
    }
    return read_raw(l, file, lifted.offset, tensor);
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
    if (external->source.lent && external_number(proto, "location", &offset) == ONR_OK &&
        offset < external->source.lent_count) {
        *tensor = onr_tensor_retain(external->source.lent[offset]);
        return ONR_OK;
    }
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
    return read_raw(l, file, offset, tensor);
}

/* What a list's entries are narrowed to, to give the bytes of the elements. */
static onr_type entry_type(onr_type type, typed_list list)
{
    if (list.type != ONR_TYPE_INT32) {
        return onr_type_is_floating(list.type) ? list.type : type;
    }
    if (onr_type_is_floating(type)) {
        return ONR_TYPE_UINT16;
    }
    return compact_format_of(type) ? ONR_TYPE_UINT8 : type;
}

/* Each entry is a byte of packed elements. */
static onr_status unpack_entries(const layout *l, typed_list list, onr_tensor **tensor)
{
    uint8_t *packed = memory_allocate(list.count, 1);
    if (!packed) {
        return fail_memory();
    }
    convert_elements(list.type, list.items, 1, ONR_TYPE_UINT8, packed, 1, (int64_t)list.count);
    onr_status status = unpack(l, packed, tensor);
    memory_free(packed);
    return status;
}

static onr_status read_typed(const Onnx__TensorProto *proto, const layout *l, onr_tensor **tensor)
{
    const typed_list list = typed_list_of(proto, l->type);
    const onr_type entry = entry_type(l->type, list);
    /* Elements of 6 bits have an entry each. */
    const bool is_packed = type_bits(l->type) <= 4;
    const uint64_t needed =
        is_packed ? l->bytes : (uint64_t)l->count * onr_type_size(l->type) / onr_type_size(entry);
    if (list.count != needed) {
        return fail(ONR_ERROR_FORMAT, "its %s has %zu elements, but its shape needs %" PRIu64,
                    list.name, list.count, needed);
    }
    if (is_packed) {
        return unpack_entries(l, list, tensor);
    }
    onr_status status = tensor_allocate(l->type, l->rank, l->shape, tensor);
    if (status == ONR_OK) {
        convert_elements(list.type, list.items, 1, entry, (*tensor)->data, 1, (int64_t)needed);
    }
    return status;
}

static onr_status read_strings(const Onnx__TensorProto *proto, const layout *l, onr_tensor **tensor)
{
    if (proto->has_raw_data ||
        proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL) {
        return fail(ONR_ERROR_FORMAT, "strings must be in string_data, not raw or external");
    }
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

onr_status tensor_raw_data(const onr_tensor *tensor, arena *memory, file_part *bytes)
{
    const int bits = type_bits(tensor->type);
    *bytes = (file_part){tensor->data, .size = packed_size(bits, tensor->count)};
    if (bits >= 8) {
        return ONR_OK;
    }
    uint8_t *packed = arena_allocate(memory, bytes->size, 1);
    if (!packed) {
        return fail_memory();
    }
    pack_elements(bits, tensor->data, tensor->count, packed);
    bytes->bytes = packed;
    return ONR_OK;
}

/* ---- Sparse tensors ---- */

/* A few bytes of a file can ask for any size. This much is what a dense one could have held. */
#define MAX_DENSE_BYTES ((int64_t)1 << 31)

/* Sets the row-major place of a value. The indices are such places, or rows of coordinates. */
static onr_status place_of(const onr_tensor *indices, int64_t number, const onr_tensor *dense,
                           int64_t *place)
{
    const int rank = indices->rank == 1 ? 1 : dense->rank;
    const int64_t *sizes = indices->rank == 1 ? &dense->count : dense->shape;
    *place = 0;
    for (int axis = 0; axis < rank; axis++) {
        const int64_t index = tensor_integer(indices, number * rank + axis);
        if (index < 0 || index >= sizes[axis]) {
            return fail(ONR_ERROR_FORMAT,
                        "its sparse index %" PRId64 " is out of range for the size %" PRId64, index,
                        sizes[axis]);
        }
        *place = *place * sizes[axis] + index;
    }
    return ONR_OK;
}

static onr_status spread_values(const onr_tensor *values, const onr_tensor *indices,
                                onr_tensor *dense)
{
    const bool has_coordinates = indices->rank == 2 && indices->shape[1] == dense->rank;
    if (values->rank != 1 || indices->type != ONR_TYPE_INT64 ||
        (indices->rank != 1 && !has_coordinates) || indices->shape[0] != values->count) {
        return fail(
            ONR_ERROR_FORMAT,
            "a sparse tensor of rank %d needs N values, and int64 indices of shape [N] or [N,%d]",
            dense->rank, dense->rank);
    }
    const size_t size = onr_type_size(dense->type);
    int64_t last = -1;
    for (int64_t i = 0; i < values->count; i++) {
        int64_t place = 0;
        onr_status status = place_of(indices, i, dense, &place);
        if (status != ONR_OK) {
            return status;
        }
        if (place <= last) {
            return fail(ONR_ERROR_FORMAT,
                        "its sparse indices must ascend, and entry %" PRId64 " does not", i);
        }
        memcpy((char *)dense->data + (size_t)place * size,
               (const char *)values->data + (size_t)i * size, size);
        last = place;
    }
    return tensor_own_strings(dense);
}

onr_status tensor_from_sparse(const Onnx__SparseTensorProto *proto, const onr_tensor *values,
                              const onr_tensor *indices, onr_tensor **dense)
{
    *dense = NULL;
    const int rank = (int)smaller((int64_t)proto->n_dims, INT32_MAX);
    int64_t count = 0;
    onr_status status = tensor_count_elements(rank, proto->dims, &count);
    if (status != ONR_OK) {
        return status == ONR_ERROR_ARGUMENT ? ONR_ERROR_FORMAT : status;
    }
    if (count * (int64_t)onr_type_size(values->type) > MAX_DENSE_BYTES) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "made dense, its %" PRId64 " elements would pass the limit of 2 GiB", count);
    }
    if (!indices && values->count > 0) {
        return fail(ONR_ERROR_FORMAT, "the sparse tensor has values, but no indices");
    }
    status = onr_tensor_create(values->type, rank, proto->dims, dense);
    if (status == ONR_OK && indices) {
        status = spread_values(values, indices, *dense);
    }
    if (status != ONR_OK) {
        onr_tensor_release(*dense);
        *dense = NULL;
    }
    return status;
}
