/* Decodes a protobuf file. protobuf-c alone would copy every weight, recurse without limit, cut
 * names at a NUL and fail without a reason, so it is given a checked copy of the file from which
 * the tensors' elements have been lifted. */
#ifndef ONNX_LOAD_WIRE_H
#define ONNX_LOAD_WIRE_H

#include "base/arena.h"
#include "base/tensor/storage.h"
#include "base/text.h"
#include "onnx/onnx-ml.pb-c.h"

/* Where a tensor's elements lie in the file. */
typedef struct lifted_span {
    size_t offset;
    size_t size;
    onr_type type; /* That of the field they were in, or ONR_TYPE_UNDEFINED for raw_data. */
} lifted_span;

/* The message lives in `memory`. Each TensorProto's raw_data, if set, holds one lifted_span. The
 * file may be deferred. */
onr_status wire_decode(const storage *file, const ProtobufCMessageDescriptor *kind, arena *memory,
                       ProtobufCMessage **message);

/* Appends the location of each tensor's external data in a model's file, with its terminator. */
onr_status wire_list_locations(const storage *file, text *locations);

/* protobuf-c leaves a string that is absent as NULL. */
static inline const char *or_empty(const char *string)
{
    return string ? string : "";
}

/* Where in the file the field begins that holds this TensorProto or AttributeProto. */
size_t wire_offset(const ProtobufCMessage *message);

/* Whether it is an initializer or a Constant's value, whose elements only plans read. */
bool wire_is_weight(const Onnx__TensorProto *tensor);

enum {
    MAX_VARINT_BYTES = 10,
    MAX_OPENING_BYTES = 5 + MAX_VARINT_BYTES
};

/* The fields of a TensorProto that hold its elements, or say where they are. */
enum {
    FLOAT_DATA_FIELD = 4,
    INT32_DATA_FIELD = 5,
    STRING_DATA_FIELD = 6,
    INT64_DATA_FIELD = 7,
    RAW_DATA_FIELD = 9,
    DOUBLE_DATA_FIELD = 10,
    UINT64_DATA_FIELD = 11,
    EXTERNAL_DATA_FIELD = 13,
    DATA_LOCATION_FIELD = 14
};

/* Those of a StringStringEntryProto. */
enum {
    KEY_FIELD = 1,
    VALUE_FIELD = 2
};

typedef struct span {
    const unsigned char *at;
    const unsigned char *end;
} span;

static inline size_t span_size(span bytes)
{
    return (size_t)(bytes.end - bytes.at);
}

typedef struct field {
    uint64_t number;
    ProtobufCWireType wire_type;
    const unsigned char *start; /* Of its tag. */
    span contents;              /* Empty for a varint, but still ends where the field does. */
    uint64_t varint;
} field;

/* Takes the next field from `rest`, which lies in a file that has been decoded. False at its end.
 */
bool wire_next_field(const storage *file, span *rest, field *f);

bool wire_holds(const field *f, const char *string);

/* For a field that decoding skips, such as value_info: whether it is a message of this kind, and
 * shallow enough for protobuf-c. */
bool wire_is_valid_hint(const storage *file, const field *f,
                        const ProtobufCMessageDescriptor *kind);

/* NULL if the field is unknown, or is one that decoding neither reads nor checks. */
const ProtobufCFieldDescriptor *wire_declaration(const ProtobufCMessageDescriptor *kind,
                                                 const field *f);

/* Writes a field's tag, and then the varint that is its value or its length if it has either.
 * Returns how many bytes they took. */
size_t wire_open_field(unsigned char out[MAX_OPENING_BYTES], uint64_t number,
                       ProtobufCWireType wire_type, uint64_t varint);

/* Appends a whole field of bytes. */
void wire_append_field(text *out, uint64_t number, const void *bytes, size_t size);

#endif
