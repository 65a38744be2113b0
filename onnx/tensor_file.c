#include "onnx/tensor_file.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/os/output_file.h"
#include "base/tensor/string_tensor.h"
#include "base/text.h"
#include "onnx/load/foreign_file.h"
#include "onnx/load/tensor_proto.h"
#include "onnx/load/wire.h"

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

onr_status onnx_tensor_from_message(const Onnx__TensorProto *proto, storage *bytes,
                                    onr_tensor **tensor)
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
        status = onnx_tensor_from_message((const Onnx__TensorProto *)message, bytes, tensor);
    } else {
        status = foreign_file_explain(status, bytes, "a tensor");
    }
    arena_free(&memory);
    return status;
}

static void append_header(text *out, const onr_tensor *tensor, const char *name)
{
    Onnx__TensorProto proto = ONNX__TENSOR_PROTO__INIT;
    proto.n_dims = (size_t)tensor->rank;
    proto.dims = (int64_t *)tensor->shape;
    proto.has_data_type = true;
    proto.data_type = (int32_t)tensor->type;
    proto.name = (char *)name;
    unsigned char *header = memory_allocate(onnx__tensor_proto__get_packed_size(&proto), 1);
    out->has_failed |= !header;
    if (header) {
        text_append(out, header, onnx__tensor_proto__pack(&proto, header));
    }
    memory_free(header);
}

/* Returns the bytes that are to follow `out`, so that large tensors need not be copied. */
static file_part append_elements(text *out, const onr_tensor *tensor, arena *memory)
{
    if (tensor->type == ONR_TYPE_STRING) {
        for (int64_t i = 0; i < tensor->count; i++) {
            const onr_string string = tensor_strings(tensor)[i];
            wire_append_field(out, STRING_DATA_FIELD, string.bytes, string.size);
        }
        return (file_part){"", .size = 0};
    }
    file_part raw;
    out->has_failed |= tensor_raw_data(tensor, memory, &raw) != ONR_OK;
    unsigned char opening[MAX_OPENING_BYTES];
    text_append(
        out, opening,
        wire_open_field(opening, RAW_DATA_FIELD, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, raw.size));
    return raw;
}

void onnx_tensor_append(text *out, const onr_tensor *tensor)
{
    arena memory = {0};
    append_header(out, tensor, NULL);
    const file_part rest = append_elements(out, tensor, &memory);
    text_append(out, rest.bytes, rest.size);
    arena_free(&memory);
}

onr_status onnx_tensor_write(const onr_tensor *tensor, const char *name, const char *path)
{
    text start = {0};
    arena memory = {0};
    append_header(&start, tensor, name);
    const file_part rest = append_elements(&start, tensor, &memory);
    const file_part parts[] = {{start.bytes.items, .size = start.bytes.count}, rest};
    onr_status status = start.has_failed ? fail_memory() : ONR_OK;
    if (status == ONR_OK && parts[0].size + rest.size > INT32_MAX) {
        status =
            fail(ONR_ERROR_UNSUPPORTED, "cannot write %s: a .pb file holds 2 GiB; use .npy", path);
    }
    if (status == ONR_OK) {
        status = file_write(path, parts, COUNT_OF(parts));
    }
    text_free(&start);
    arena_free(&memory);
    return status;
}
