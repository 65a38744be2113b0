#include "formats/tensor/npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/os/output_file.h"
#include "base/tensor/types.h"
#include "formats/byte_order.h"
#include "formats/tensor/npy_strings.h"

static const char magic[] = "\x93NUMPY";
static const char host_order = HOST_IS_BIG_ENDIAN ? '>' : '<';

enum {
    MAGIC_SIZE = sizeof magic - 1,
    /* Where the header's length is, after the two bytes of the version. */
    LENGTH_OFFSET = MAGIC_SIZE + 2,
    DATA_ALIGNMENT = 64,
    WORD_SIZE = 24
};

static const struct {
    const char *code;
    onr_type type;
} type_codes[] = {
    {"f4", ONR_TYPE_FLOAT32},   {"f8", ONR_TYPE_FLOAT64},     {"f2", ONR_TYPE_FLOAT16},
    {"i1", ONR_TYPE_INT8},      {"i2", ONR_TYPE_INT16},       {"i4", ONR_TYPE_INT32},
    {"i8", ONR_TYPE_INT64},     {"u1", ONR_TYPE_UINT8},       {"u2", ONR_TYPE_UINT16},
    {"u4", ONR_TYPE_UINT32},    {"u8", ONR_TYPE_UINT64},      {"b1", ONR_TYPE_BOOL},
    {"c8", ONR_TYPE_COMPLEX64}, {"c16", ONR_TYPE_COMPLEX128},
};

static const struct {
    const char *letters;
    const char *contents;
} refused_kinds[] = {
    {"O", "pickled Python objects"},
    {"Mm", "dates or durations"},
    {"V", "raw bytes, as NumPy saves bfloat16"},
};

typedef struct npy_layout {
    onr_type type;
    string_cells cells; /* For strings. */
    bool is_swapped;
    bool is_column_major;
    int rank;
    int64_t shape[MAX_RANK];
    size_t data_offset;
} npy_layout;

/* ---- The header, which is a Python dictionary ---- */

typedef struct scanner {
    const char *next;
    const char *end;
} scanner;

static void skip_spaces(scanner *header)
{
    while (header->next < header->end && *header->next && strchr(" \t\r\n", *header->next)) {
        header->next++;
    }
}

static bool accept_token(scanner *header, const char *token)
{
    skip_spaces(header);
    size_t length = strlen(token);
    if ((size_t)(header->end - header->next) < length || memcmp(header->next, token, length) != 0) {
        return false;
    }
    header->next += length;
    return true;
}

static bool scan_quoted(scanner *header, char word[WORD_SIZE])
{
    if (!accept_token(header, "'") && !accept_token(header, "\"")) {
        return false;
    }
    char quote = header->next[-1];
    for (int length = 0; length < WORD_SIZE && header->next < header->end; length++) {
        word[length] = *header->next++;
        if (word[length] == quote) {
            word[length] = '\0';
            return true;
        }
        if (word[length] < ' ' || word[length] > '~') {
            return false;
        }
    }
    return false;
}

static bool scan_size(scanner *header, int64_t *size)
{
    skip_spaces(header);
    const char *start = header->next;
    for (*size = 0; header->next < header->end && *header->next >= '0' && *header->next <= '9';) {
        if (__builtin_mul_overflow(*size, 10, size) ||
            __builtin_add_overflow(*size, *header->next++ - '0', size)) {
            return false;
        }
    }
    bool has_digits = header->next > start;
    /* Python 2 marked long integers. */
    (void)accept_token(header, "L");
    return has_digits;
}

static onr_status fail_in_header(const char *part)
{
    return fail(ONR_ERROR_FORMAT, "the .npy header is damaged: cannot make out its %s", part);
}

static onr_status refuse_type(const char *code)
{
    for (size_t index = 0; code[0] && index < COUNT_OF(refused_kinds); index++) {
        if (strchr(refused_kinds[index].letters, code[0])) {
            return fail(ONR_ERROR_UNSUPPORTED,
                        "the array holds %s; save plain numbers, as with astype(numpy.float32)",
                        refused_kinds[index].contents);
        }
    }
    return fail(ONR_ERROR_UNSUPPORTED, "arrays of the NumPy type \"%s\" are not supported", code);
}

static onr_status scan_cells(const char *code, npy_layout *layout)
{
    scanner digits = {code + 1, code + strlen(code)};
    int64_t width = 0;
    if (!scan_size(&digits, &width) || digits.next != digits.end || width < 1 ||
        width > INT32_MAX) {
        return refuse_type(code);
    }
    layout->type = ONR_TYPE_STRING;
    layout->cells = (string_cells){code[0] == 'U', (size_t)width};
    return ONR_OK;
}

static onr_status scan_type(scanner *header, npy_layout *layout)
{
    if (accept_token(header, "[")) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "the array is structured; save each of its fields as a plain array");
    }
    char word[WORD_SIZE];
    if (!scan_quoted(header, word) || !word[0]) {
        return fail_in_header("type");
    }
    const char *code = strchr("<>|=", word[0]) ? word + 1 : word;
    layout->is_swapped = strchr("<>", word[0]) && word[0] != host_order;
    for (size_t index = 0; index < COUNT_OF(type_codes); index++) {
        if (strcmp(code, type_codes[index].code) == 0) {
            layout->type = type_codes[index].type;
            return ONR_OK;
        }
    }
    return code[0] == 'S' || code[0] == 'U' ? scan_cells(code, layout) : refuse_type(code);
}

static onr_status scan_order(scanner *header, npy_layout *layout)
{
    layout->is_column_major = accept_token(header, "True");
    return layout->is_column_major || accept_token(header, "False") ? ONR_OK
                                                                    : fail_in_header("order");
}

static onr_status scan_shape(scanner *header, npy_layout *layout)
{
    if (!accept_token(header, "(")) {
        return fail_in_header("shape");
    }
    layout->rank = 0;
    for (bool may_go_on = true; !accept_token(header, ")"); may_go_on = accept_token(header, ",")) {
        int64_t size = 0;
        if (!may_go_on || !scan_size(header, &size)) {
            return fail_in_header("shape");
        }
        if (layout->rank == MAX_RANK) {
            return fail(ONR_ERROR_UNSUPPORTED, "the array's rank is past the limit of %d",
                        MAX_RANK);
        }
        layout->shape[layout->rank++] = size;
    }
    return ONR_OK;
}

static const struct {
    const char *key;
    onr_status (*scan)(scanner *header, npy_layout *layout);
} fields[] = {{"descr", scan_type}, {"fortran_order", scan_order}, {"shape", scan_shape}};

/* `seen` has a bit for each of the fields. */
static onr_status scan_field(scanner *header, npy_layout *layout, unsigned *seen)
{
    char key[WORD_SIZE];
    if (!scan_quoted(header, key) || !accept_token(header, ":")) {
        return fail_in_header("keys");
    }
    for (size_t index = 0; index < COUNT_OF(fields); index++) {
        if (strcmp(key, fields[index].key) == 0) {
            *seen |= 1U << index;
            return fields[index].scan(header, layout);
        }
    }
    return fail_in_header("keys");
}

static onr_status scan_dictionary(scanner *header, npy_layout *layout)
{
    if (!accept_token(header, "{")) {
        return fail_in_header("keys");
    }
    unsigned seen = 0;
    for (bool may_go_on = true; !accept_token(header, "}"); may_go_on = accept_token(header, ",")) {
        onr_status status = may_go_on ? scan_field(header, layout, &seen) : fail_in_header("keys");
        if (status != ONR_OK) {
            return status;
        }
    }
    return seen == (1U << COUNT_OF(fields)) - 1 ? ONR_OK : fail_in_header("keys");
}

static onr_status fail_for_short_header(void)
{
    return fail(ONR_ERROR_FORMAT, "the .npy file is truncated within its header");
}

static onr_status read_header(const storage *file, npy_layout *layout)
{
    if (file->size < LENGTH_OFFSET + sizeof(uint32_t)) {
        return fail_for_short_header();
    }
    int version = file->bytes[MAGIC_SIZE];
    if (version < 1 || version > 3) {
        return fail(ONR_ERROR_UNSUPPORTED, "version %d of the .npy format is not supported",
                    version);
    }
    size_t start = LENGTH_OFFSET + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    size_t length = 0;
    for (size_t offset = start - 1; offset >= LENGTH_OFFSET; offset--) {
        length = length << 8 | file->bytes[offset];
    }
    if (length > file->size - start) {
        return fail_for_short_header();
    }
    layout->data_offset = start + length;
    const char *characters = (const char *)file->bytes;
    scanner header = {characters + start, characters + layout->data_offset};
    return scan_dictionary(&header, layout);
}

/* ---- The elements ---- */

static void copy_from_column_major(const unsigned char *source, onr_tensor *tensor)
{
    size_t size = onr_type_size(tensor->type);
    int64_t strides[MAX_RANK];
    int64_t position[MAX_RANK] = {0};
    for (int axis = 0; axis < tensor->rank; axis++) {
        strides[axis] = axis == 0 ? 1 : strides[axis - 1] * tensor->shape[axis - 1];
    }
    int64_t offset = 0;
    for (int64_t index = 0; index < tensor->count; index++) {
        memcpy((char *)tensor->data + index * size, source + offset * size, size);
        for (int axis = tensor->rank - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++position[axis] < tensor->shape[axis]) {
                break;
            }
            offset -= strides[axis] * position[axis];
            position[axis] = 0;
        }
    }
}

static onr_status copy_elements(const npy_layout *layout, const unsigned char *source,
                                onr_tensor **tensor)
{
    onr_status status = tensor_allocate(layout->type, layout->rank, layout->shape, tensor);
    if (status != ONR_OK) {
        return status;
    }
    if (layout->is_column_major) {
        copy_from_column_major(source, *tensor);
    } else {
        memcpy((*tensor)->data, source, tensor_bytes(*tensor));
    }
    if (layout->is_swapped) {
        swap_element_bytes(*tensor);
    }
    unsigned char *flags = (*tensor)->data;
    for (int64_t index = 0; layout->type == ONR_TYPE_BOOL && index < (*tensor)->count; index++) {
        flags[index] = flags[index] != 0;
    }
    return ONR_OK;
}

/* The place in the file of an element, by its row-major index. */
static int64_t stored_index(const npy_layout *layout, int64_t index)
{
    if (!layout->is_column_major) {
        return index;
    }
    int64_t stored = 0;
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        stored = stored * layout->shape[axis] + index % layout->shape[axis];
        index /= layout->shape[axis];
    }
    return stored;
}

static onr_status copy_strings(const npy_layout *layout, const unsigned char *source,
                               onr_tensor **tensor)
{
    onr_status status = tensor_allocate(layout->type, layout->rank, layout->shape, tensor);
    text scratch = {0};
    for (int64_t index = 0; status == ONR_OK && index < (*tensor)->count; index++) {
        const size_t offset = (size_t)stored_index(layout, index) * cell_size(layout->cells);
        status = read_string_cell(layout->cells, layout->is_swapped, source + offset, &scratch,
                                  *tensor, index);
    }
    text_free(&scratch);
    if (status != ONR_OK) {
        onr_tensor_release(*tensor);
        *tensor = NULL;
    }
    return status;
}

bool npy_matches(const storage *bytes)
{
    return bytes->size >= MAGIC_SIZE && memcmp(bytes->bytes, magic, MAGIC_SIZE) == 0;
}

onr_status npy_read(storage *bytes, onr_tensor **tensor)
{
    *tensor = NULL;
    npy_layout layout = {0};
    onr_status status = npy_matches(bytes) ? read_header(bytes, &layout)
                                           : fail(ONR_ERROR_FORMAT, "not a .npy file");
    if (status != ONR_OK) {
        return status;
    }
    int64_t count = 0;
    if (tensor_count_elements(layout.rank, layout.shape, &count) != ONR_OK) {
        return ONR_ERROR_FORMAT;
    }
    const bool has_strings = layout.type == ONR_TYPE_STRING;
    size_t size = has_strings ? cell_size(layout.cells) : onr_type_size(layout.type);
    size_t present = bytes->size - layout.data_offset;
    if ((size_t)count > present / size) {
        return fail(
            ONR_ERROR_FORMAT,
            "the .npy file is truncated: its shape needs %.0f bytes of data, and it has %zu",
            (double)count * (double)size, present);
    }
    const unsigned char *source = bytes->bytes + layout.data_offset;
    if (has_strings) {
        return copy_strings(&layout, source, tensor);
    }
    if (layout.is_swapped || layout.is_column_major || layout.type == ONR_TYPE_BOOL ||
        ((uintptr_t)source & (type_alignment(layout.type) - 1)) != 0) {
        return copy_elements(&layout, source, tensor);
    }
    return tensor_within(bytes, source, layout.type, layout.rank, layout.shape, tensor);
}

/* ---- Writing ---- */

static void print_header(text *header, const onr_tensor *tensor, const char *code)
{
    const unsigned char version_and_length[] = {1, 0, 0, 0};
    text_append(header, magic, MAGIC_SIZE);
    text_append(header, version_and_length, sizeof version_and_length);
    text_print(header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
               onr_type_size(tensor->type) == 1 || code[0] == 'S' ? '|' : host_order, code);
    for (int axis = 0; axis < tensor->rank; axis++) {
        text_print(header, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    }
    text_print(header, "%s), }", tensor->rank == 1 ? "," : "");
    text_print(header, "%*s\n", (int)(-(header->bytes.count + 1) % DATA_ALIGNMENT), "");
    if (!header->has_failed) {
        write_little_endian(header->bytes.items + LENGTH_OFFSET, sizeof(uint16_t),
                            header->bytes.count - LENGTH_OFFSET - sizeof(uint16_t));
    }
}

static onr_status encode_strings(const onr_tensor *tensor, npy_bytes *encoded)
{
    string_cells cells;
    onr_status status = write_string_cells(tensor, &cells, &encoded->cells);
    if (status != ONR_OK) {
        return status;
    }
    char code[WORD_SIZE];
    (void)snprintf(code, sizeof code, "%c%zu", cells.is_unicode ? 'U' : 'S', cells.width);
    print_header(&encoded->header, tensor, code);
    encoded->data = (file_part){encoded->cells, .size = (size_t)tensor->count * cell_size(cells)};
    return encoded->header.has_failed ? fail_memory() : ONR_OK;
}

onr_status npy_encode(const onr_tensor *tensor, npy_bytes *encoded)
{
    *encoded = (npy_bytes){0};
    if (tensor->type == ONR_TYPE_STRING) {
        return encode_strings(tensor, encoded);
    }
    for (size_t row = 0; row < COUNT_OF(type_codes); row++) {
        if (type_codes[row].type == tensor->type) {
            print_header(&encoded->header, tensor, type_codes[row].code);
            encoded->data = (file_part){tensor->data, .size = tensor_bytes(tensor)};
            return encoded->header.has_failed ? fail_memory() : ONR_OK;
        }
    }
    return fail(ONR_ERROR_UNSUPPORTED, ".npy has no %s; write a .pb file",
                onr_type_name(tensor->type));
}

void npy_bytes_free(npy_bytes *encoded)
{
    text_free(&encoded->header);
    memory_free(encoded->cells);
}

onr_status npy_write(const onr_tensor *tensor, const char *path)
{
    npy_bytes encoded;
    onr_status status = npy_encode(tensor, &encoded);
    const file_part parts[] = {{encoded.header.bytes.items, .size = encoded.header.bytes.count},
                               encoded.data};
    status = status == ONR_OK ? file_write(path, parts, COUNT_OF(parts))
                              : fail_within(status, "cannot write %s", path);
    npy_bytes_free(&encoded);
    return status;
}
