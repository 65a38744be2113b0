/* Decodes a protobuf file. protobuf-c alone would copy every weight, recurse without limit, cut
 * names at a NUL and fail without a reason, so it is given a checked copy of the file from which
 * the tensors' elements have been lifted. */
#ifndef ONNX_WIRE_H
#define ONNX_WIRE_H

#include "base/arena.h"
#include "base/storage.h"
#include "onnx/onnx-ml.pb-c.h"

/* Where a tensor's elements lie in the file. */
typedef struct lifted_span {
    size_t offset;
    size_t size;
    onr_type type; /* That of the field they were in, or ONR_TYPE_UNDEFINED for raw_data. */
} lifted_span;

/* The message lives in `memory`. Each TensorProto's raw_data, if set, holds one lifted_span. */
onr_status wire_decode(const storage *file, const ProtobufCMessageDescriptor *kind, arena *memory,
                       ProtobufCMessage **message);

/* protobuf-c leaves a string that is absent as NULL. */
static inline const char *or_empty(const char *string)
{
    return string ? string : "";
}

enum {
    MAX_VARINT_BYTES = 10
};

/* Writes the tag and length that open a raw_data field, and returns how many bytes they took. */
size_t wire_open_raw_data(unsigned char out[1 + MAX_VARINT_BYTES], uint64_t size);

#endif
