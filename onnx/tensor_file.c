#include "onnx/tensor_file.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "formats/output_file.h"
#include "onnx/foreign_file.h"
#include "onnx/tensor_proto.h"

/* Replaces the tensor by an aligned copy, unless it is aligned already. */
static onr_status align(onr_tensor **tensor)
{
    onr_tensor *source = *tensor;
    if (tensor_is_aligned(source)) {
        return ONR_OK;
    }
    onr_status status = tensor_allocate(source->type, source->rank, source->shape, tensor);
    if (status == ONR_OK) {
        memcpy((*tensor)->data, source->data, tensor_bytes(source));
    }
    onr_tensor_release(source);
    return status;
}

static onr_status read_decoded(const Onnx__TensorProto *proto, storage *bytes, onr_tensor **tensor)
{
    if (!proto->has_data_type) {
        return fail(ONR_ERROR_FORMAT, "the file is not a TensorProto: it has no element type");
    }
    external_data nowhere = {0};
    onr_status status = tensor_from_proto(proto, bytes, &nowhere, tensor);
    external_data_free(&nowhere);
    if (status == ONR_OK) {
        status = align(tensor);
    }
    if (status != ONR_OK) {
        return status;
    }
    (*tensor)->name = memory_copy_string(or_empty(proto->name));
    if (!(*tensor)->name) {
        onr_tensor_release(*tensor);
        *tensor = NULL;
        return fail_memory();
    }
    return ONR_OK;
}

onr_status onnx_tensor_read(storage *bytes, onr_tensor **tensor)
{
    *tensor = NULL;
    arena memory = {0};
    ProtobufCMessage *message = NULL;
    onr_status status = wire_decode(bytes, &onnx__tensor_proto__descriptor, &memory, &message);
    if (status == ONR_OK) {
        status = read_decoded((const Onnx__TensorProto *)message, bytes, tensor);
    } else {
        status = foreign_file_explain(status, bytes, "a tensor");
    }
    arena_free(&memory);
    return status;
}

onr_status onnx_tensor_write(const onr_tensor *tensor, const char *name, const char *path)
{
    Onnx__TensorProto proto = ONNX__TENSOR_PROTO__INIT;
    proto.n_dims = (size_t)tensor->rank;
    proto.dims = (int64_t *)tensor->shape;
    proto.has_data_type = true;
    proto.data_type = (int32_t)tensor->type;
    proto.name = (char *)name;

    /* The elements follow the packed header as one more field, so they are never copied. */
    size_t capacity = onnx__tensor_proto__get_packed_size(&proto) + MAX_OPENING_BYTES;
    if (capacity + tensor_bytes(tensor) > INT32_MAX) {
        return fail(ONR_ERROR_UNSUPPORTED, "cannot write %s: a .pb file holds 2 GiB; use .npy",
                    path);
    }
    unsigned char *header = memory_allocate(capacity, 1);
    if (!header) {
        return fail_memory();
    }
    size_t size = onnx__tensor_proto__pack(&proto, header);
    size += wire_open_field(header + size, RAW_DATA_FIELD, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
                            tensor_bytes(tensor));
    file_part parts[] = {{header, size}, {tensor->data, tensor_bytes(tensor)}};
    onr_status status = file_write(path, parts, COUNT_OF(parts));
    memory_free(header);
    return status;
}
