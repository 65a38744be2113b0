#include "onnx/container_file.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/os/output_file.h"
#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "onnx/load/foreign_file.h"
#include "onnx/load/wire.h"
#include "onnx/onnx-data.pb-c.h"
#include "onnx/tensor_file.h"

/* ---- Reading ---- */

static onr_status read_message(const ProtobufCMessage *message, storage *bytes, onr_tensor **read);

static onr_status read_items(onr_type kind, ProtobufCMessage *const *messages, size_t count,
                             storage *bytes, onr_tensor **container)
{
    onr_tensor **items = memory_allocate(count, sizeof(onr_tensor *));
    onr_status status = ONR_OK;
    for (size_t i = 0; items && status == ONR_OK && i < count; i++) {
        status = read_message(messages[i], bytes, &items[i]);
    }
    return container_adopt(status, kind, items, count, container);
}

static onr_status read_sequence(const Onnx__SequenceProto *proto, storage *bytes,
                                onr_tensor **sequence)
{
    const struct {
        const void *messages;
        size_t count;
    } lists[] = {{proto->tensor_values, proto->n_tensor_values},
                 {proto->sparse_tensor_values, proto->n_sparse_tensor_values},
                 {proto->sequence_values, proto->n_sequence_values},
                 {proto->map_values, proto->n_map_values},
                 {proto->optional_values, proto->n_optional_values}};
    size_t used = 0;
    for (size_t i = 1; i < COUNT_OF(lists); i++) {
        if (lists[i].count > 0 && lists[used].count > 0) {
            return fail(ONR_ERROR_FORMAT, "a sequence holds items of two kinds");
        }
        used = lists[i].count > 0 ? i : used;
    }
    return read_items(ONR_TYPE_SEQUENCE, lists[used].messages, lists[used].count, bytes, sequence);
}

static onr_status read_optional(const Onnx__OptionalProto *proto, storage *bytes,
                                onr_tensor **optional)
{
    void *const fields[] = {proto->tensor_value, proto->sparse_tensor_value, proto->sequence_value,
                            proto->map_value, proto->optional_value};
    ProtobufCMessage *present[COUNT_OF(fields)];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        present[count] = fields[i];
        count += fields[i] != NULL;
    }
    return read_items(ONR_TYPE_OPTIONAL, present, count, bytes, optional);
}

static onr_status read_keys(const Onnx__MapProto *proto, onr_tensor **keys)
{
    const onr_type type = (onr_type)proto->key_type;
    if (type != ONR_TYPE_STRING && !type_is_integer(type)) {
        return fail(ONR_ERROR_FORMAT, "a map's keys are neither integers nor strings");
    }
    const int64_t count = (int64_t)(type == ONR_TYPE_STRING ? proto->n_string_keys : proto->n_keys);
    onr_status status = onr_tensor_create(type, 1, &count, keys);
    if (status == ONR_OK && type != ONR_TYPE_STRING) {
        store_integers(type, (*keys)->data, 1, count, proto->keys);
    }
    for (int64_t i = 0; status == ONR_OK && type == ONR_TYPE_STRING && i < count; i++) {
        const ProtobufCBinaryData key = proto->string_keys[i];
        status = onr_tensor_set_string(*keys, i, (const char *)key.data, key.len);
    }
    return status;
}

/* The file has a tensor for each value. An empty map does not record their type. */
static onr_status join_values(const onr_tensor *sequence, onr_tensor **values)
{
    const int64_t count = (int64_t)sequence->item_count;
    const onr_type type = count > 0 ? sequence->items[0]->type : ONR_TYPE_FLOAT32;
    for (int64_t i = 0; i < count; i++) {
        if (sequence->items[i]->count != 1) {
            return fail(ONR_ERROR_UNSUPPORTED, "each value of a map must be a single element");
        }
    }
    onr_status status = onr_tensor_create(type, 1, &count, values);
    const size_t size = onr_type_size(type);
    for (int64_t i = 0; status == ONR_OK && i < count; i++) {
        memcpy((char *)(*values)->data + (size_t)i * size, sequence->items[i]->data, size);
    }
    return status == ONR_OK ? tensor_own_strings(*values) : status;
}

static onr_status read_map(const Onnx__MapProto *proto, storage *bytes, onr_tensor **map)
{
    static const Onnx__SequenceProto no_values = ONNX__SEQUENCE_PROTO__INIT;
    onr_tensor **items = memory_allocate(MAP_ITEM_COUNT, sizeof(onr_tensor *));
    onr_tensor *sequence = NULL;
    onr_status status = items ? read_keys(proto, &items[MAP_KEYS]) : fail_memory();
    if (status == ONR_OK) {
        status = read_sequence(proto->values ? proto->values : &no_values, bytes, &sequence);
    }
    if (status == ONR_OK) {
        status = join_values(sequence, &items[MAP_VALUES]);
    }
    onr_tensor_release(sequence);
    return container_adopt(status, ONR_TYPE_MAP, items, MAP_ITEM_COUNT, map);
}

static onr_status read_message(const ProtobufCMessage *message, storage *bytes, onr_tensor **read)
{
    const ProtobufCMessageDescriptor *kind = message->descriptor;
    if (kind == &onnx__tensor_proto__descriptor) {
        return onnx_tensor_from_message((const Onnx__TensorProto *)message, bytes, read);
    }
    if (kind == &onnx__sequence_proto__descriptor) {
        return read_sequence((const Onnx__SequenceProto *)message, bytes, read);
    }
    if (kind == &onnx__optional_proto__descriptor) {
        return read_optional((const Onnx__OptionalProto *)message, bytes, read);
    }
    return kind == &onnx__map_proto__descriptor
               ? read_map((const Onnx__MapProto *)message, bytes, read)
               : fail(ONR_ERROR_UNSUPPORTED, "sparse tensors in a container are not supported");
}

onr_status onnx_container_read(storage *bytes, onr_type kind, onr_tensor **container)
{
    static const ProtobufCMessageDescriptor *const descriptors[] = {
        &onnx__sequence_proto__descriptor, &onnx__map_proto__descriptor,
        &onnx__optional_proto__descriptor};
    *container = NULL;
    arena memory = {0};
    ProtobufCMessage *message = NULL;
    onr_status status =
        wire_decode(bytes, descriptors[kind - ONR_TYPE_SEQUENCE], &memory, &message);
    if (status != ONR_OK) {
        status = foreign_file_explain(status, bytes, "a container");
    } else {
        status = read_message(message, bytes, container);
    }
    if (*container) {
        /* The three messages all begin with their name. */
        (*container)->name = memory_copy_string(or_empty(((Onnx__MapProto *)message)->name));
        status = (*container)->name ? ONR_OK : fail_memory();
    }
    arena_free(&memory);
    if (status != ONR_OK) {
        onr_tensor_release(*container);
        *container = NULL;
    }
    return status == ONR_ERROR_ARGUMENT ? ONR_ERROR_FORMAT : status;
}

/* ---- Writing ---- */

/* Sequences and optionals number their fields alike: an item's field is two past its kind. */
enum {
    NAME_FIELD = 1,
    KIND_FIELD = 2,
    INTEGER_KEYS_FIELD = 3,
    STRING_KEYS_FIELD = 4,
    VALUES_FIELD = 5
};

static uint64_t kind_number(const onr_tensor *item)
{
    switch (item->type) {
    case ONR_TYPE_SEQUENCE:
        return ONNX__SEQUENCE_PROTO__DATA_TYPE__SEQUENCE;
    case ONR_TYPE_MAP:
        return ONNX__SEQUENCE_PROTO__DATA_TYPE__MAP;
    case ONR_TYPE_OPTIONAL:
        return ONNX__SEQUENCE_PROTO__DATA_TYPE__OPTIONAL;
    default:
        return ONNX__SEQUENCE_PROTO__DATA_TYPE__TENSOR;
    }
}

static void append_number(text *out, uint64_t field_number, uint64_t number)
{
    unsigned char bytes[MAX_OPENING_BYTES];
    text_append(out, bytes,
                wire_open_field(bytes, field_number, PROTOBUF_C_WIRE_TYPE_VARINT, number));
}

/* Frees the message. */
static void append_message(text *out, uint64_t field_number, text *message)
{
    wire_append_field(out, field_number, message->bytes.items, message->bytes.count);
    out->has_failed |= message->has_failed;
    text_free(message);
}

static void append_container(text *out, const onr_tensor *container);

static void append_item(text *out, const onr_tensor *item)
{
    text message = {0};
    if (onr_type_is_container(item->type)) {
        append_container(&message, item);
    } else {
        onnx_tensor_append(&message, item);
    }
    append_message(out, KIND_FIELD + kind_number(item), &message);
}

static void append_map(text *out, const onr_tensor *keys, const onr_tensor *values)
{
    text sequence = {0};
    append_number(out, KIND_FIELD, keys->type);
    append_number(&sequence, KIND_FIELD, kind_number(values));
    for (int64_t i = 0; i < keys->count; i++) {
        if (keys->type == ONR_TYPE_STRING) {
            const onr_string key = tensor_strings(keys)[i];
            wire_append_field(out, STRING_KEYS_FIELD, key.bytes, key.size);
        } else {
            append_number(out, INTEGER_KEYS_FIELD, (uint64_t)tensor_integer(keys, i));
        }
        onr_tensor one = {.type = values->type, .count = 1};
        one.data = (char *)values->data + (size_t)i * tensor_bytes(&one);
        append_item(&sequence, &one);
    }
    append_message(out, VALUES_FIELD, &sequence);
}

static void append_container(text *out, const onr_tensor *container)
{
    if (container->type == ONR_TYPE_MAP) {
        append_map(out, onr_container_item(container, MAP_KEYS),
                   onr_container_item(container, MAP_VALUES));
        return;
    }
    append_number(out, KIND_FIELD,
                  container->item_count > 0 ? kind_number(container->items[0]) : 0);
    for (size_t i = 0; i < container->item_count; i++) {
        append_item(out, container->items[i]);
    }
}

onr_status onnx_container_write(const onr_tensor *container, const char *name, const char *path)
{
    text out = {0};
    if (name) {
        wire_append_field(&out, NAME_FIELD, name, strlen(name));
    }
    append_container(&out, container);
    onr_status status = out.has_failed ? fail_memory() : ONR_OK;
    if (status == ONR_OK && out.bytes.count > INT32_MAX) {
        status = fail(ONR_ERROR_UNSUPPORTED, "cannot write %s: a .pb file holds 2 GiB", path);
    }
    if (status == ONR_OK) {
        status = file_write(path, &(file_part){out.bytes.items, .size = out.bytes.count}, 1);
    }
    text_free(&out);
    return status;
}
