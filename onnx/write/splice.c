#include "onnx/write/splice.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "onnx/load/tensor_proto.h"

enum {
    /* Of an AttributeProto. */
    FLOAT_FIELD = 2,
    FLOATS_FIELD = 7,
    /* Of a ModelProto. */
    METADATA_FIELD = 14,
    /* Smaller tensors may be shapes, which other tools expect to find in the model itself. */
    SMALLEST_MOVED_BYTES = 1024,
    PAGE_BYTES = 4096
};

/* What is to be written for one tensor of the file. */
typedef struct tensor_update {
    size_t offset;
    const onr_tensor *tensor;
    bool has_changed;
    const byte_source *source; /* Of the elements, in place of the tensor's own. May be NULL. */
} tensor_update;

/* Its first failure sticks. */
typedef struct rewriter {
    const storage *file;
    const tensor_update *updates; /* In order of offset. */
    size_t update_count;
    const char *location; /* NULL for an outline. */
    onr_metadata entry;
    bool moves_large_tensors;
    bool brings_data_inside;
    rewritten_model *result;
    onr_status status;
} rewriter;

/* ---- Parts ---- */

static void run_out_of_memory(rewriter *w)
{
    w->status = fail_memory();
}

static void append_to(rewriter *w, part_list *list, file_part part)
{
    list->size += part.size;
    if (!array_push(&list->parts, part)) {
        run_out_of_memory(w);
    }
}

static void append(rewriter *w, const void *bytes, size_t size)
{
    append_to(w, &w->result->model, (file_part){bytes, size, NULL});
}

/* Keeps a field as it was. Neighbours become one part, and so one write. */
static void append_original(rewriter *w, const field *f)
{
    part_list *list = &w->result->model;
    size_t size = (size_t)(f->contents.end - f->start);
    file_part *last = list->parts.count > 0 ? &list->parts.items[list->parts.count - 1] : NULL;
    if (last && last->bytes && (const unsigned char *)last->bytes + last->size == f->start) {
        last->size += size;
        list->size += size;
    } else {
        append(w, f->start, size);
    }
}

static file_part copied(rewriter *w, const void *bytes, size_t size)
{
    file_part part = {arena_copy(&w->result->memory, bytes, size, 1), size, NULL};
    if (!part.bytes) {
        run_out_of_memory(w);
    }
    return part;
}

static file_part field_header(rewriter *w, uint64_t number, ProtobufCWireType wire_type,
                              uint64_t varint)
{
    unsigned char bytes[MAX_OPENING_BYTES];
    return copied(w, bytes, wire_open_field(bytes, number, wire_type, varint));
}

static void append_field_header(rewriter *w, uint64_t number, ProtobufCWireType wire_type,
                                uint64_t varint)
{
    file_part part = field_header(w, number, wire_type, varint);
    append(w, part.bytes, part.size);
}

static void append_bytes(rewriter *w, uint64_t number, file_part contents)
{
    append_field_header(w, number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, contents.size);
    append_to(w, &w->result->model, contents);
}

/* A message whose length is not known yet. An empty part holds the place of its tag and length. */
typedef struct open_message {
    size_t part;
    uint64_t size_before;
} open_message;

static open_message begin_message(rewriter *w)
{
    open_message m = {w->result->model.parts.count, w->result->model.size};
    append(w, NULL, 0);
    return m;
}

static void end_message(rewriter *w, open_message m, uint64_t number)
{
    part_list *list = &w->result->model;
    file_part part =
        field_header(w, number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, list->size - m.size_before);
    if (w->status == ONR_OK) {
        list->parts.items[m.part] = part;
        list->size += part.size;
    }
}

static void abandon_message(rewriter *w, open_message m)
{
    w->result->model.parts.count = m.part;
    w->result->model.size = m.size_before;
}

/* ---- Tensors ---- */

static file_part elements_of(rewriter *w, const tensor_update *s)
{
    if (s->source) {
        return (file_part){NULL, tensor_bytes(s->tensor), s->source};
    }
    file_part bytes;
    if (tensor_raw_data(s->tensor, &w->result->memory, &bytes) != ONR_OK) {
        run_out_of_memory(w);
    }
    return bytes;
}

static void append_entry(rewriter *w, uint64_t number, const char *key, const char *string)
{
    open_message m = begin_message(w);
    append_bytes(w, KEY_FIELD, (file_part){key, .size = strlen(key)});
    append_bytes(w, VALUE_FIELD, copied(w, string, strlen(string)));
    end_message(w, m, number);
}

static void append_count(rewriter *w, const char *key, uint64_t count)
{
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRIu64, count);
    append_entry(w, EXTERNAL_DATA_FIELD, key, digits);
}

/* Large tensors begin at a page, so that a reader can map each by itself. */
static void append_external(rewriter *w, file_part elements)
{
    static const unsigned char zeros[PAGE_BYTES];
    part_list *data = &w->result->data;
    size_t alignment = elements.size >= PAGE_BYTES ? PAGE_BYTES : MEMORY_ALIGNMENT;
    append_to(w, data, (file_part){zeros, (alignment - data->size % alignment) % alignment, NULL});
    append_entry(w, EXTERNAL_DATA_FIELD, "location", w->location);
    append_count(w, "offset", data->size);
    append_count(w, "length", elements.size);
    append_field_header(w, DATA_LOCATION_FIELD, PROTOBUF_C_WIRE_TYPE_VARINT,
                        ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL);
    append_to(w, data, elements);
}

static void append_lent(rewriter *w, const onr_tensor *tensor)
{
    append_count(w, "location", w->result->lent.count);
    append_field_header(w, DATA_LOCATION_FIELD, PROTOBUF_C_WIRE_TYPE_VARINT,
                        ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL);
    if (!array_push(&w->result->lent, tensor)) {
        run_out_of_memory(w);
    }
}

static bool is_external(const rewriter *w, span rest)
{
    uint64_t location = ONNX__TENSOR_PROTO__DATA_LOCATION__DEFAULT;
    for (field f; wire_next_field(w->file, &rest, &f);) {
        location = f.number == DATA_LOCATION_FIELD ? f.varint : location;
    }
    return location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
}

static bool has_key(const rewriter *w, span rest, const char *key)
{
    bool has_it = false;
    for (field f; wire_next_field(w->file, &rest, &f);) {
        has_it |= f.number == KEY_FIELD && wire_holds(&f, key);
    }
    return has_it;
}

/* Whether an entry of external_data is about the old bytes. Any other is kept. */
static bool describes_old_data(const rewriter *w, span rest)
{
    static const char *const keys[] = {"location", "offset", "length", "checksum"};
    bool describes = false;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        describes |= has_key(w, rest, keys[i]);
    }
    return describes;
}

static bool is_replaced(const rewriter *w, const field *f, bool is_ever_outside)
{
    switch (f->number) {
    case FLOAT_DATA_FIELD:
    case INT32_DATA_FIELD:
    case INT64_DATA_FIELD:
    case RAW_DATA_FIELD:
    case DOUBLE_DATA_FIELD:
    case UINT64_DATA_FIELD:
        return true;
    case EXTERNAL_DATA_FIELD:
        return is_ever_outside && describes_old_data(w, f->contents);
    default:
        return is_ever_outside && f->number == DATA_LOCATION_FIELD;
    }
}

/* Floats that were in a list stay in one, which packed has the bytes of raw_data. */
static uint64_t field_for_elements(const field *old, onr_type type)
{
    bool is_list = (old->number == FLOAT_DATA_FIELD && type == ONR_TYPE_FLOAT32) ||
                   (old->number == DOUBLE_DATA_FIELD && type == ONR_TYPE_FLOAT64);
    return is_list ? old->number : RAW_DATA_FIELD;
}

/* This, rewrite_floats() and rewrite_fields() append a message's fields, and return whether they
 * differ from the old. */
static bool rewrite_tensor(rewriter *w, span rest, const tensor_update *s)
{
    bool goes_outside = is_external(w, rest);
    if (!s) {
        if (goes_outside) {
            w->status = fail(ONR_ERROR_UNSUPPORTED, "it has external data that was never read, in "
                                                    "an unused function or of an unsupported kind");
        }
        return false;
    }
    const bool was_outside = goes_outside;
    w->result->had_external_data |= was_outside;
    goes_outside &= !w->brings_data_inside;
    /* Strings have no raw form. */
    goes_outside |= w->moves_large_tensors && s->tensor->type != ONR_TYPE_STRING &&
                    tensor_bytes(s->tensor) >= SMALLEST_MOVED_BYTES;
    if (!goes_outside && !was_outside && !s->has_changed) {
        return false;
    }
    bool is_written = false;
    for (field f; wire_next_field(w->file, &rest, &f);) {
        if (!is_replaced(w, &f, goes_outside || was_outside)) {
            append_original(w, &f);
        } else if (!is_written && goes_outside && !w->location) {
            append_lent(w, s->tensor);
            is_written = true;
        } else if (!is_written && goes_outside) {
            append_external(w, elements_of(w, s));
            is_written = true;
        } else if (!is_written) {
            append_bytes(w, field_for_elements(&f, s->tensor->type), elements_of(w, s));
            is_written = true;
        }
    }
    return true;
}

/* A Constant's value_float or value_floats. A float that is zero may have had no field. */
static bool rewrite_floats(rewriter *w, span rest, const tensor_update *s)
{
    const onr_tensor *tensor = s->tensor;
    uint64_t number = tensor->rank == 0 ? FLOAT_FIELD : FLOATS_FIELD;
    for (field f; wire_next_field(w->file, &rest, &f);) {
        if (f.number != number) {
            append_original(w, &f);
        }
    }
    if (tensor->rank == 0) {
        append_field_header(w, number, PROTOBUF_C_WIRE_TYPE_32BIT, 0);
        append(w, tensor->data, tensor_bytes(tensor));
    } else {
        append_bytes(w, number, elements_of(w, s));
    }
    return true;
}

/* ---- Messages ---- */

static int compare_updates(const void *first, const void *second)
{
    size_t a = ((const tensor_update *)first)->offset;
    size_t b = ((const tensor_update *)second)->offset;
    return (a > b) - (a < b);
}

static bool rewrite_field(rewriter *w, const field *f, const ProtobufCMessageDescriptor *kind);

/* An outline is decoded whole, and loading has not checked these optional hints. */
static bool is_left_out(const rewriter *w, const field *f, const ProtobufCMessageDescriptor *kind)
{
    const ProtobufCFieldDescriptor *any =
        protobuf_c_message_descriptor_get_field(kind, (unsigned)f->number);
    return !w->location && any && strcmp(any->name, "value_info") == 0 &&
           !wire_is_valid_hint(w->file, f, any->descriptor);
}

/* Loading has bounded the depth. */
static bool rewrite_fields(rewriter *w, span rest, const ProtobufCMessageDescriptor *kind)
{
    bool differs = false;
    for (field f; w->status == ONR_OK && wire_next_field(w->file, &rest, &f);) {
        const ProtobufCFieldDescriptor *declared = wire_declaration(kind, &f);
        if (is_left_out(w, &f, kind) || (declared && declared->type == PROTOBUF_C_TYPE_MESSAGE &&
                                         rewrite_field(w, &f, declared->descriptor))) {
            differs = true;
        } else {
            append_original(w, &f);
        }
    }
    return differs;
}

/* Appends a field that holds a message and returns true, unless the message stays as it was. */
static bool rewrite_field(rewriter *w, const field *f, const ProtobufCMessageDescriptor *kind)
{
    tensor_update key = {.offset = (size_t)(f->start - w->file->bytes)};
    const tensor_update *s =
        bsearch(&key, w->updates, w->update_count, sizeof key, compare_updates);
    open_message m = begin_message(w);
    bool differs = false;
    if (kind == &onnx__tensor_proto__descriptor) {
        differs = rewrite_tensor(w, f->contents, s);
    } else if (s && s->has_changed) {
        differs = rewrite_floats(w, f->contents, s);
    } else {
        differs = rewrite_fields(w, f->contents, kind);
    }
    if (differs) {
        end_message(w, m, f->number);
    } else {
        abandon_message(w, m);
    }
    return differs;
}

static void rewrite_whole(rewriter *w)
{
    const onr_metadata entry = w->entry;
    span rest = {w->file->bytes, w->file->bytes + w->file->size};
    for (field f; w->status == ONR_OK && wire_next_field(w->file, &rest, &f);) {
        if (!entry.value || f.number != METADATA_FIELD || !has_key(w, f.contents, entry.key)) {
            rewrite_fields(w, (span){f.start, f.contents.end}, &onnx__model_proto__descriptor);
        }
    }
    if (entry.value) {
        append_entry(w, METADATA_FIELD, entry.key, entry.value);
    }
}

static void list_updates(const onnx_model *model, const model_changes *changes,
                         tensor_update *updates)
{
    const onr_tensor *const *tensors = changes->tensors;
    for (size_t i = 0; i < model->tensors.count; i++) {
        updates[i] = (tensor_update){model->tensors.items[i].offset,
                                     .tensor = model->tensors.items[i].tensor};
    }
    for (size_t i = 0; i < model->weights.count; i++) {
        tensor_update *s = &updates[model->weight_places.items[i].stored];
        if (changes->sources && changes->sources[i]) {
            s->has_changed = true;
            s->source = changes->sources[i];
        } else if (tensors && tensors[i] && tensors[i] != s->tensor && tensors[i]->count > 0) {
            s->has_changed =
                memcmp(tensors[i]->data, s->tensor->data, tensor_bytes(s->tensor)) != 0;
            s->tensor = tensors[i];
        }
    }
    qsort(updates, model->tensors.count, sizeof *updates, compare_updates);
}

onr_status rewrite_model(const onnx_model *model, const model_changes *changes,
                         const char *location, rewritten_model *result)
{
    const onr_status status = onnx_model_detach(model);
    if (status != ONR_OK) {
        return status;
    }
    tensor_update *updates = memory_allocate(model->tensors.count, sizeof *updates);
    if (!updates) {
        return fail_memory();
    }
    list_updates(model, changes, updates);
    rewriter w = {.file = model->file,
                  .updates = updates,
                  .update_count = model->tensors.count,
                  .location = location,
                  .entry = changes->entry,
                  .moves_large_tensors = !location,
                  .brings_data_inside = location && model->saves_data_inside,
                  .result = result};
    rewrite_whole(&w);
    if (w.status == ONR_OK && result->model.size > INT32_MAX) {
        rewritten_model_free(result);
        w.moves_large_tensors = true;
        rewrite_whole(&w);
    }
    memory_free(updates);
    return w.status;
}

onr_status outline_model(const onnx_model *model, const onr_tensor *const *tensors,
                         rewritten_model *result)
{
    return rewrite_model(model, &(model_changes){.tensors = tensors}, NULL, result);
}

void rewritten_model_free(rewritten_model *result)
{
    array_free(&result->lent);
    array_free(&result->model.parts);
    array_free(&result->data.parts);
    arena_free(&result->memory);
    *result = (rewritten_model){0};
}
