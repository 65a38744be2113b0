#include "onnx/load/wire.h"

#include <inttypes.h>
#include <string.h>

#include "base/os/paged_copy.h"
#include "base/text.h"

enum {
    /* A subgraph costs three levels (node, attribute, graph), and its leaves a few more. At this
     * depth protobuf-c needs about 50 KiB of stack. */
    MAX_SUBGRAPH_DEPTH = 32,
    MAX_MESSAGE_DEPTH = 3 * MAX_SUBGRAPH_DEPTH + 12,
    /* The file's unknown fields are left out of the copy, so these are the only ones there. */
    OFFSET_FIELD = 1000,
    WEIGHT_FIELD = 1001,
    /* Of an AttributeProto. */
    NAME_FIELD = 1,
    /* Enough for a type of 16 containers within each other. */
    MAX_HINT_DEPTH = 40,
    /* A message's length is written after its contents, in a gap of this many bytes. */
    LENGTH_BYTES = 5
};

typedef struct scanner {
    const storage *file;
    paged_copy *pages; /* Holds the bytes of `file`, if the real one is deferred. */
    text copy;
    text *locations; /* Receives those of external data, if it is not NULL. */
    int depth;
    int graph_depth;
} scanner;

static size_t offset_of(const scanner *s, const unsigned char *place)
{
    return (size_t)(place - s->file->bytes);
}

static onr_status fetch(const scanner *s, const unsigned char *first, size_t size)
{
    return s->pages ? paged_copy_fetch(s->pages, first, size) : ONR_OK;
}

static onr_status fail_damaged(const scanner *s, const field *f, const char *what)
{
    return fail(ONR_ERROR_FORMAT, "the file is damaged, or is not ONNX: %s at byte %zu", what,
                offset_of(s, f->start));
}

static onr_status fail_short(const scanner *s, const field *f, uint64_t missing)
{
    if (s->depth > 1) {
        return fail_damaged(s, f, "a field overruns the message that holds it");
    }
    return fail(ONR_ERROR_FORMAT,
                "the file is truncated: it ends after %zu bytes, at least %" PRIu64
                " too soon; was a download cut short?",
                s->file->size, missing);
}

static onr_status read_varint(const scanner *s, const field *f, span *rest, uint64_t *number)
{
    *number = 0;
    for (int i = 0; i < MAX_VARINT_BYTES; i++) {
        if (rest->at == rest->end) {
            return fail_short(s, f, 1);
        }
        unsigned char byte = *rest->at++;
        *number |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            return ONR_OK;
        }
    }
    return fail_damaged(s, f, "a number has no end");
}

/* It does not fetch the field's contents. */
static onr_status read_field(const scanner *s, span *rest, field *f)
{
    *f = (field){.start = rest->at, .contents = {rest->at, rest->at}};
    uint64_t tag = 0;
    onr_status status = fetch(s, rest->at, (size_t)2 * MAX_VARINT_BYTES);
    status = status == ONR_OK ? read_varint(s, f, rest, &tag) : status;
    if (status != ONR_OK) {
        return status;
    }
    f->number = tag >> 3;
    f->wire_type = tag & 7;
    if (f->number == 0 || tag > UINT32_MAX) {
        return fail_damaged(s, f, "no protobuf field begins");
    }
    uint64_t size = 0;
    switch (f->wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        status = read_varint(s, f, rest, &f->varint);
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        status = read_varint(s, f, rest, &size);
        break;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        size = 4;
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        size = 8;
        break;
    default:
        return fail_damaged(s, f, "no protobuf field begins");
    }
    if (status != ONR_OK) {
        return status;
    }
    if (size > span_size(*rest)) {
        return fail_short(s, f, size - span_size(*rest));
    }
    f->contents = (span){rest->at, rest->at + size};
    rest->at += size;
    return ONR_OK;
}

bool wire_next_field(const storage *file, span *rest, field *f)
{
    return rest->at < rest->end && read_field(&(scanner){.file = file}, rest, f) == ONR_OK;
}

static size_t write_varint(unsigned char *out, uint64_t number)
{
    size_t count = 0;
    for (; number >= 0x80; number >>= 7) {
        out[count++] = (unsigned char)(number | 0x80);
    }
    out[count] = (unsigned char)number;
    return count + 1;
}

static size_t write_length_tag(unsigned char *out, uint64_t number)
{
    return write_varint(out, number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
}

size_t wire_open_field(unsigned char out[MAX_OPENING_BYTES], uint64_t number,
                       ProtobufCWireType wire_type, uint64_t varint)
{
    size_t count = write_varint(out, number << 3 | wire_type);
    bool is_fixed =
        wire_type == PROTOBUF_C_WIRE_TYPE_32BIT || wire_type == PROTOBUF_C_WIRE_TYPE_64BIT;
    return is_fixed ? count : count + write_varint(out + count, varint);
}

static ProtobufCWireType wire_type_of(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_FLOAT:
        return PROTOBUF_C_WIRE_TYPE_32BIT;
    case PROTOBUF_C_TYPE_DOUBLE:
        return PROTOBUF_C_WIRE_TYPE_64BIT;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    default:
        return PROTOBUF_C_WIRE_TYPE_VARINT;
    }
}

/* Says what is wrong with a field, if anything is. */
static const char *objection(const field *f, const ProtobufCFieldDescriptor *declared)
{
    ProtobufCWireType expected = wire_type_of(declared->type);
    size_t size = span_size(f->contents);
    if (f->wire_type == expected) {
        bool has_nul = declared->type == PROTOBUF_C_TYPE_STRING && memchr(f->contents.at, 0, size);
        return has_nul ? "holds a NUL character" : NULL;
    }
    if (f->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ||
        declared->label != PROTOBUF_C_LABEL_REPEATED) {
        return "has the wrong encoding";
    }
    bool is_whole = expected == PROTOBUF_C_WIRE_TYPE_VARINT
                        ? size == 0 || f->contents.end[-1] < 0x80
                        : size % (expected == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8) == 0;
    return is_whole ? NULL : "ends in the middle of a number";
}

static bool is_floating_data(const field *f)
{
    return f->number == FLOAT_DATA_FIELD || f->number == DOUBLE_DATA_FIELD;
}

/* One packed run of floats is as good as raw_data, but protobuf may split a list into several. */
static bool has_one_run_of_data(const scanner *s, span rest)
{
    int runs = 0;
    field f;
    while (rest.at < rest.end && read_field(s, &rest, &f) == ONR_OK) {
        runs += is_floating_data(&f) || f.number == RAW_DATA_FIELD;
        if (runs > 1) {
            return false;
        }
    }
    return true;
}

void wire_append_field(text *out, uint64_t number, const void *bytes, size_t size)
{
    unsigned char opening[MAX_OPENING_BYTES];
    text_append(out, opening,
                wire_open_field(opening, number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, size));
    text_append(out, bytes, size);
}

static void lift(scanner *s, const field *f)
{
    lifted_span lifted;
    memset(&lifted, 0, sizeof lifted);
    lifted.offset = offset_of(s, f->contents.at);
    lifted.size = span_size(f->contents);
    if (is_floating_data(f)) {
        lifted.type = f->number == FLOAT_DATA_FIELD ? ONR_TYPE_FLOAT32 : ONR_TYPE_FLOAT64;
    }
    wire_append_field(&s->copy, RAW_DATA_FIELD, &lifted, sizeof lifted);
}

size_t wire_offset(const ProtobufCMessage *message)
{
    const ProtobufCMessageUnknownField *note = &message->unknown_fields[0];
    size_t offset = 0;
    memcpy(&offset, note->data + note->len - sizeof offset, sizeof offset);
    return offset;
}

bool wire_is_weight(const Onnx__TensorProto *tensor)
{
    return tensor->base.n_unknown_fields > 1;
}

bool wire_holds(const field *f, const char *string)
{
    return span_size(f->contents) == strlen(string) &&
           memcmp(f->contents.at, string, strlen(string)) == 0;
}

/* Whether a tensor in this message is an initializer or a Constant's value. Operators read any
 * other tensor for themselves, as they do the tables of a forest. */
static bool holds_weight(const ProtobufCMessageDescriptor *kind, const field *name)
{
    return kind == &onnx__graph_proto__descriptor ||
           (kind == &onnx__attribute_proto__descriptor && wire_holds(name, "value"));
}

/* `rest` is an entry of a tensor's external_data that has been scanned. */
static void note_location(const scanner *s, span rest)
{
    field parts[2] = {0};
    for (field f; rest.at < rest.end && read_field(s, &rest, &f) == ONR_OK;) {
        if (f.number == KEY_FIELD || f.number == VALUE_FIELD) {
            parts[f.number == VALUE_FIELD] = f;
        }
    }
    if (wire_holds(&parts[0], "location") && span_size(parts[1].contents) > 0) {
        text_append(s->locations, parts[1].contents.at, span_size(parts[1].contents));
        text_append(s->locations, "", 1);
    }
}

/* Exporters put whole stack traces in these, and nothing reads them. */
static bool is_commentary(const ProtobufCMessageDescriptor *kind, const char *name)
{
    return strcmp(name, "doc_string") == 0 || strcmp(name, "value_info") == 0 ||
           (kind != &onnx__model_proto__descriptor && strcmp(name, "metadata_props") == 0);
}

const ProtobufCFieldDescriptor *wire_declaration(const ProtobufCMessageDescriptor *kind,
                                                 const field *f)
{
    const ProtobufCFieldDescriptor *declared =
        protobuf_c_message_descriptor_get_field(kind, (unsigned)f->number);
    return declared && !is_commentary(kind, declared->name) ? declared : NULL;
}

static onr_status scan_message(scanner *s, span rest, const ProtobufCMessageDescriptor *kind);

static onr_status scan_nested(scanner *s, const field *f, const ProtobufCMessageDescriptor *kind,
                              bool is_weight)
{
    bool is_graph = kind == &onnx__graph_proto__descriptor;
    if (s->depth >= MAX_MESSAGE_DEPTH || (is_graph && s->graph_depth > MAX_SUBGRAPH_DEPTH)) {
        return fail(ONR_ERROR_UNSUPPORTED, "%s are nested too deeply: the limit is %d levels",
                    is_graph ? "subgraphs" : "messages",
                    is_graph ? MAX_SUBGRAPH_DEPTH : MAX_MESSAGE_DEPTH);
    }
    unsigned char opening[MAX_VARINT_BYTES + LENGTH_BYTES] = {0};
    text_append(&s->copy, opening, write_length_tag(opening, f->number) + LENGTH_BYTES);
    size_t start = s->copy.bytes.count;
    if (kind == &onnx__tensor_proto__descriptor || kind == &onnx__attribute_proto__descriptor) {
        size_t offset = offset_of(s, f->start);
        wire_append_field(&s->copy, OFFSET_FIELD, &offset, sizeof offset);
    }
    if (kind == &onnx__tensor_proto__descriptor && is_weight) {
        wire_append_field(&s->copy, WEIGHT_FIELD, "", 0);
    }
    s->graph_depth += is_graph;
    onr_status status = scan_message(s, f->contents, kind);
    s->graph_depth -= is_graph;
    if (status != ONR_OK || s->copy.has_failed) {
        return status;
    }
    size_t size = s->copy.bytes.count - start;
    unsigned char *gap = (unsigned char *)s->copy.bytes.items + start - LENGTH_BYTES;
    for (int i = 0; i < LENGTH_BYTES; i++) {
        gap[i] = (unsigned char)((size >> (7 * i) & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
    }
    return ONR_OK;
}

/* What is known of the message that is being scanned. */
typedef struct message_scan {
    const ProtobufCMessageDescriptor *kind;
    bool lifts_floats;
    uint64_t seen; /* A bit for each of the descriptor's fields. */
    field name;    /* Of an attribute, once it has been seen. */
} message_scan;

static onr_status scan_field(scanner *s, message_scan *m, const field *f,
                             const ProtobufCFieldDescriptor *declared)
{
    const bool is_message = declared->type == PROTOBUF_C_TYPE_MESSAGE;
    const bool is_lifted =
        m->kind == &onnx__tensor_proto__descriptor &&
        f->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED &&
        (f->number == RAW_DATA_FIELD || (m->lifts_floats && is_floating_data(f)));
    onr_status status =
        is_message || is_lifted ? ONR_OK : fetch(s, f->contents.at, span_size(f->contents));
    if (status != ONR_OK) {
        return status;
    }
    const uint64_t bit = (uint64_t)1 << (declared - m->kind->fields);
    /* protobuf-c would merge the two, in quadratic time. No writer of ONNX asks for that. */
    const bool is_again =
        is_message && declared->label != PROTOBUF_C_LABEL_REPEATED && (m->seen & bit);
    m->seen |= bit;
    const char *fault = is_again ? "appears twice" : objection(f, declared);
    if (fault) {
        return fail(ONR_ERROR_FORMAT, "the file is damaged, or is not ONNX: %s.%s %s at byte %zu",
                    m->kind->short_name, declared->name, fault, offset_of(s, f->start));
    }
    if (is_message) {
        status = scan_nested(s, f, declared->descriptor, holds_weight(m->kind, &m->name));
        if (status == ONR_OK && s->locations && m->kind == &onnx__tensor_proto__descriptor &&
            f->number == EXTERNAL_DATA_FIELD) {
            note_location(s, f->contents);
        }
        return status;
    }
    if (is_lifted) {
        lift(s, f);
    } else {
        text_append(&s->copy, f->start, (size_t)(f->contents.end - f->start));
    }
    m->name = f->number == NAME_FIELD ? *f : m->name;
    return ONR_OK;
}

/* The only commentary that a model reports: its own doc_string and its main graph's. */
static bool is_description(const scanner *s, const ProtobufCMessageDescriptor *kind, const field *f)
{
    const bool is_outermost = kind == &onnx__model_proto__descriptor ||
                              (kind == &onnx__graph_proto__descriptor && s->depth == 2);
    return is_outermost && f->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED &&
           f->number == protobuf_c_message_descriptor_get_field_by_name(kind, "doc_string")->id;
}

/* It is not checked, so a NUL only cuts it short. */
static onr_status keep_description(scanner *s, const field *f)
{
    const onr_status status = fetch(s, f->contents.at, span_size(f->contents));
    if (status == ONR_OK) {
        wire_append_field(&s->copy, f->number, f->contents.at, span_size(f->contents));
    }
    return status;
}

static onr_status scan_message(scanner *s, span rest, const ProtobufCMessageDescriptor *kind)
{
    s->depth++;
    message_scan m = {kind, .lifts_floats = kind == &onnx__tensor_proto__descriptor &&
                                            has_one_run_of_data(s, rest)};
    onr_status status = ONR_OK;
    while (status == ONR_OK && rest.at < rest.end) {
        field f;
        status = read_field(s, &rest, &f);
        const ProtobufCFieldDescriptor *declared =
            status == ONR_OK ? wire_declaration(kind, &f) : NULL;
        if (declared) {
            status = scan_field(s, &m, &f, declared);
        } else if (status == ONR_OK && is_description(s, kind, &f)) {
            status = keep_description(s, &f);
        }
    }
    s->depth--;
    return status;
}

/* A deferred file is read only where it has something other than elements or commentary. */
static onr_status scan_file(scanner *s, const storage *file, const ProtobufCMessageDescriptor *kind)
{
    if (file->size == 0) {
        return fail(ONR_ERROR_FORMAT, "the file is empty");
    }
    onr_status status = storage_is_deferred(file)
                            ? paged_copy_create(file, file->bytes, file->size, &s->pages)
                            : ONR_OK;
    if (status == ONR_OK) {
        unsigned char *bytes = s->pages ? s->pages->bytes : file->bytes;
        const storage readable = {.bytes = bytes, .size = file->size};
        s->file = &readable;
        status = scan_message(s, (span){bytes, bytes + file->size}, kind);
        s->file = NULL;
    }
    paged_copy_free(s->pages);
    return status;
}

bool wire_is_valid_hint(const storage *file, const field *f, const ProtobufCMessageDescriptor *kind)
{
    scanner s = {.file = file, .depth = MAX_MESSAGE_DEPTH - MAX_HINT_DEPTH};
    const bool is_valid = f->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED &&
                          scan_message(&s, f->contents, kind) == ONR_OK;
    text_free(&s.copy);
    return is_valid;
}

onr_status wire_list_locations(const storage *file, text *locations)
{
    scanner s = {.locations = locations};
    const onr_status status = scan_file(&s, file, &onnx__model_proto__descriptor);
    const bool lacks_memory = s.copy.has_failed || locations->has_failed;
    text_free(&s.copy);
    return lacks_memory ? fail_memory() : status;
}

typedef struct unpacker {
    arena *memory;
    bool is_out_of_memory;
} unpacker;

static void *allocate_block(void *argument, size_t size)
{
    unpacker *u = argument;
    void *block = arena_allocate(u->memory, 1, size);
    u->is_out_of_memory |= !block;
    return block;
}

static void keep_block(void *argument, void *block)
{
    (void)argument;
    (void)block;
}

static onr_status unpack(const text *copy, const ProtobufCMessageDescriptor *kind, arena *memory,
                         ProtobufCMessage **message)
{
    if (copy->has_failed) {
        return fail_memory();
    }
    if (copy->bytes.count > INT32_MAX) {
        return fail(ONR_ERROR_UNSUPPORTED, "the file has more than 2 GiB besides its raw data");
    }
    unpacker u = {.memory = memory};
    ProtobufCAllocator allocator = {allocate_block, keep_block, &u};
    *message = protobuf_c_message_unpack(kind, &allocator, copy->bytes.count,
                                         (const uint8_t *)text_string(copy));
    if (u.is_out_of_memory) {
        return fail_memory();
    }
    return *message ? ONR_OK
                    : fail(ONR_ERROR_FORMAT, "the file is damaged: a number in it is malformed");
}

onr_status wire_decode(const storage *file, const ProtobufCMessageDescriptor *kind, arena *memory,
                       ProtobufCMessage **message)
{
    *message = NULL;
    scanner s = {0};
    onr_status status = scan_file(&s, file, kind);
    if (status == ONR_OK) {
        status = unpack(&s.copy, kind, memory, message);
    }
    text_free(&s.copy);
    return status;
}
