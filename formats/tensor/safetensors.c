/* A .safetensors file: the size of a JSON header in 8 bytes, that header, and then the elements,
 * little-endian and row-major. */
#include "formats/tensor/safetensors.h"

#include <string.h>

#include "base/os/output_file.h"
#include "base/text.h"
#include "formats/byte_order.h"

enum {
    PREFIX_SIZE = 8,
    LARGEST_HEADER = 100000000 /* The format's own limit. */
};

static const char metadata_key[] = "__metadata__";

static const char *const type_codes[] = {
    [ONR_TYPE_BOOL] = "BOOL",
    [ONR_TYPE_UINT8] = "U8",
    [ONR_TYPE_INT8] = "I8",
    [ONR_TYPE_UINT16] = "U16",
    [ONR_TYPE_INT16] = "I16",
    [ONR_TYPE_UINT32] = "U32",
    [ONR_TYPE_INT32] = "I32",
    [ONR_TYPE_UINT64] = "U64",
    [ONR_TYPE_INT64] = "I64",
    [ONR_TYPE_FLOAT16] = "F16",
    [ONR_TYPE_BFLOAT16] = "BF16",
    [ONR_TYPE_FLOAT32] = "F32",
    [ONR_TYPE_FLOAT64] = "F64",
    [ONR_TYPE_COMPLEX64] = "C64",
    [ONR_TYPE_FLOAT8E4M3FN] = "F8_E4M3",
    [ONR_TYPE_FLOAT8E5M2] = "F8_E5M2",
    [ONR_TYPE_FLOAT8E8M0] = "F8_E8M0",
};

/* ---- Reading ---- */

typedef struct stored_array {
    onr_type type; /* Undefined if it is none of ours. */
    int rank;
    int64_t shape[MAX_RANK];
    size_t offset; /* In the file. */
} stored_array;

static uint64_t header_size(const storage *file)
{
    return read_little_endian(file->bytes, PREFIX_SIZE);
}

static bool matches(const storage *file)
{
    return file->size > PREFIX_SIZE && file->bytes[PREFIX_SIZE] == '{' &&
           header_size(file) <= LARGEST_HEADER && header_size(file) > 0;
}

static onr_type type_of(const char *code)
{
    for (size_t type = 0; type < COUNT_OF(type_codes); type++) {
        if (type_codes[type] && strcmp(type_codes[type], code) == 0) {
            return (onr_type)type;
        }
    }
    return ONR_TYPE_UNDEFINED;
}

static onr_status read_shape(const json_t *sizes, stored_array *array, int64_t *count)
{
    if (!json_is_array(sizes) || json_array_size(sizes) > MAX_RANK) {
        return fail(ONR_ERROR_FORMAT, "its shape is not a list of at most %d sizes", MAX_RANK);
    }
    array->rank = (int)json_array_size(sizes);
    for (int axis = 0; axis < array->rank; axis++) {
        const json_t *size = json_array_get(sizes, (size_t)axis);
        array->shape[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
    return tensor_count_elements(array->rank, array->shape, count) == ONR_OK ? ONR_OK
                                                                             : ONR_ERROR_FORMAT;
}

static onr_status read_description(json_t *description, const storage *file, stored_array *array)
{
    const char *code = NULL;
    json_t *sizes = NULL;
    json_int_t start = 0;
    json_int_t end = 0;
    if (json_unpack(description, "{ss so s[II!]}", "dtype", &code, "shape", &sizes, "data_offsets",
                    &start, &end) != 0) {
        return fail(ONR_ERROR_FORMAT, "it lacks a dtype, a shape or two data_offsets");
    }
    int64_t count = 0;
    onr_status status = read_shape(sizes, array, &count);
    if (status != ONR_OK) {
        return status;
    }
    array->type = type_of(code);
    if (start < 0 || end < start ||
        (array->type && end - start != count * (int64_t)onr_type_size(array->type))) {
        return fail(ONR_ERROR_FORMAT, "its data_offsets do not agree with its shape");
    }
    const size_t data = PREFIX_SIZE + header_size(file);
    array->offset = data + (size_t)start;
    return (size_t)end <= file->size - data
               ? ONR_OK
               : fail(ONR_ERROR_FORMAT, "it runs past the end of the file, which is truncated");
}

static onr_status list_arrays(onr_bundle *bundle, json_t *header)
{
    const char *name = NULL;
    json_t *description = NULL;
    json_object_foreach(header, name, description)
    {
        if (strcmp(name, metadata_key) == 0) {
            continue;
        }
        stored_array array = {0};
        onr_status status = read_description(description, bundle->file, &array);
        if (status == ONR_OK) {
            status = bundle_add(bundle, name, strlen(name), &array, sizeof array);
        }
        if (status != ONR_OK) {
            return fail_within(status, "array \"%.200s\"", name);
        }
    }
    return ONR_OK;
}

static onr_status open_file(onr_bundle *bundle)
{
    const storage *file = bundle->file;
    if (header_size(file) > file->size - PREFIX_SIZE) {
        return fail(ONR_ERROR_FORMAT, "the .safetensors file is truncated within its header");
    }
    json_error_t error;
    json_t *header = json_loadb((const char *)file->bytes + PREFIX_SIZE, header_size(file),
                                JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!header) {
        return fail(ONR_ERROR_FORMAT, "the .safetensors header is damaged: %s", error.text);
    }
    onr_status status = list_arrays(bundle, header);
    bundle->reader = json_incref(json_object_get(header, metadata_key));
    json_decref(header);
    return status;
}

static void close_file(onr_bundle *bundle)
{
    json_decref(bundle->reader);
}

const json_t *safetensors_metadata(const onr_bundle *bundle)
{
    return bundle->format == &safetensors_format ? bundle->reader : NULL;
}

static onr_status read_array(const onr_bundle *bundle, const void *place, onr_tensor **tensor)
{
    const stored_array *array = place;
    const unsigned char *source = bundle->file->bytes + array->offset;
    if (array->type == ONR_TYPE_UNDEFINED) {
        return fail(ONR_ERROR_UNSUPPORTED, "its dtype is not supported");
    }
    if (!HOST_IS_BIG_ENDIAN && array->type != ONR_TYPE_BOOL &&
        array->offset % type_alignment(array->type) == 0) {
        return tensor_within(bundle->file, source, array->type, array->rank, array->shape, tensor);
    }
    onr_status status = tensor_allocate(array->type, array->rank, array->shape, tensor);
    if (status != ONR_OK) {
        return status;
    }
    unsigned char *bytes = memcpy((*tensor)->data, source, tensor_bytes(*tensor));
    for (int64_t i = 0; array->type == ONR_TYPE_BOOL && i < (*tensor)->count; i++) {
        bytes[i] = bytes[i] != 0;
    }
    if (HOST_IS_BIG_ENDIAN) {
        swap_element_bytes(*tensor);
    }
    return ONR_OK;
}

/* ---- Writing ---- */

static onr_status describe(json_t *header, const char *name, const onr_tensor *tensor, size_t start)
{
    const char *code = tensor->type < COUNT_OF(type_codes) ? type_codes[tensor->type] : NULL;
    if (!code || HOST_IS_BIG_ENDIAN) {
        return fail(ONR_ERROR_UNSUPPORTED, "\"%s\" is %s, which .safetensors cannot hold", name,
                    onr_type_name(tensor->type));
    }
    json_t *sizes = json_array();
    int trouble = strcmp(name, metadata_key) == 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        trouble |= json_array_append_new(sizes, json_integer(tensor->shape[axis]));
    }
    trouble |= json_object_set_new(header, name,
                                   json_pack("{ss so s[II]}", "dtype", code, "shape", sizes,
                                             "data_offsets", (json_int_t)start,
                                             (json_int_t)start + (json_int_t)tensor_bytes(tensor)));
    return trouble ? fail(ONR_ERROR_ARGUMENT, "\"%s\" cannot be a name in .safetensors", name)
                   : ONR_OK;
}

/* The format allows no gaps, so only putting the widest types first keeps each array aligned. */
static onr_status lay_out(const onr_tensor *const *tensors, const char *const *names, size_t count,
                          json_t *header, file_part *parts)
{
    size_t offset = 0;
    onr_status status = ONR_OK;
    for (size_t alignment = sizeof(int64_t); alignment > 0; alignment /= 2) {
        for (size_t i = 0; status == ONR_OK && i < count; i++) {
            if (type_alignment(tensors[i]->type) == alignment) {
                status = describe(header, names[i], tensors[i], offset);
                *parts++ = (file_part){tensors[i]->data, .size = tensor_bytes(tensors[i])};
                offset += tensor_bytes(tensors[i]);
            }
        }
    }
    return status;
}

static int append_json(const char *bytes, size_t size, void *out)
{
    text_append(out, bytes, size);
    return 0;
}

static onr_status print_header(const json_t *header, text *out)
{
    text_append(out, (char[PREFIX_SIZE]){0}, PREFIX_SIZE);
    const int trouble = json_dump_callback(header, append_json, out, JSON_COMPACT);
    text_print(out, "%*s", (int)(-out->bytes.count % sizeof(int64_t)), "");
    if (trouble || out->has_failed) {
        return fail_memory();
    }
    write_little_endian(out->bytes.items, PREFIX_SIZE, out->bytes.count - PREFIX_SIZE);
    return ONR_OK;
}

/* Takes over `header`. */
static onr_status write_with(const onr_tensor *const *tensors, const char *const *names,
                             size_t count, json_t *header, file_writer *write, const char *path)
{
    file_part *parts = memory_allocate(count + 1, sizeof *parts);
    text start = {0};
    onr_status status =
        header && parts ? lay_out(tensors, names, count, header, parts + 1) : fail_memory();
    status = status == ONR_OK ? print_header(header, &start) : status;
    if (status == ONR_OK) {
        parts[0] = (file_part){start.bytes.items, .size = start.bytes.count};
        status = write(path, parts, count + 1);
    } else {
        error_prefix("cannot write %s", path);
    }
    text_free(&start);
    memory_free(parts);
    json_decref(header);
    return status;
}

static onr_status write_file(const onr_tensor *const *tensors, const char *const *names,
                             size_t count, const char *path)
{
    return write_with(tensors, names, count, json_object(), file_write, path);
}

onr_status safetensors_write_durably(const onr_tensor *const *tensors, const char *const *names,
                                     size_t count, json_t *metadata, const char *path)
{
    return write_with(tensors, names, count, json_pack("{sO}", metadata_key, metadata),
                      file_write_durably, path);
}

const bundle_format safetensors_format = {matches, open_file, read_array, close_file, write_file};
