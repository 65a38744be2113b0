#include "tests/fuzz/targets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/tensor/tensor.h"
#include "base/tensor/types.h"
#include "base/text.h"
#include "formats/tensor/idx.h"
#include "formats/tensor/npy.h"
#include "formats/tensor/safetensors.h"
#include "formats/tensor/sealed.h"
#include "formats/utf8.h"

static const size_t MEMORY_LIMIT = 64 << 20;
static const double TIME_LIMIT = 0.25;

/* Keeps the compiler from dropping the reads that the sanitizers are to see. */
static volatile uint64_t sink;

uint64_t hash_tensor(uint64_t hash, const onr_tensor *tensor)
{
    if (!tensor) {
        return hash;
    }
    for (size_t i = 0; i < onr_container_count(tensor); i++) {
        hash = hash_tensor(hash, onr_container_item(tensor, i));
    }
    hash = hash_bytes(hash, tensor->shape, (size_t)tensor->rank * sizeof(int64_t));
    if (tensor->type != ONR_TYPE_STRING) {
        return hash_bytes(hash, tensor->data, tensor_bytes(tensor));
    }
    for (int64_t i = 0; i < tensor->count; i++) {
        const onr_string *string = (const onr_string *)tensor->data + i;
        hash = hash_bytes(hash, string->bytes, string->size);
    }
    return hash;
}

static onr_status consume(onr_status status, onr_tensor **tensor)
{
    sink = hash_tensor(0, *tensor);
    onr_tensor_release(*tensor);
    *tensor = NULL;
    return status;
}

/* ---- Models ---- */

onr_status set_made_up_input(onr_context *context, const onr_port *port, int64_t dynamic_size)
{
    const int rank = onr_port_rank(port) < 0 ? 1 : onr_port_rank(port);
    int64_t sizes[ONR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        const int64_t size = onr_port_rank(port) < 0 ? -1 : onr_port_size(port, axis);
        sizes[axis] = size < 0 ? dynamic_size : size;
    }
    const onr_type kind = onr_port_type(port);
    const bool is_container = onr_type_is_container(kind);
    const onr_type type = is_container ? onr_port_type(onr_port_item(port, 0)) : kind;
    onr_tensor *bytes = NULL;
    onr_tensor *tensor = NULL;
    onr_tensor *container = NULL;
    onr_status status = onr_tensor_create(ONR_TYPE_UINT8, rank, sizes, &bytes);
    uint8_t *elements = onr_tensor_mutable_data(bytes);
    for (int64_t i = 0, count = onr_tensor_count(bytes); i < count; i++) {
        elements[i] = (uint8_t)((i + 1) % 3);
    }
    status = status == ONR_OK ? onr_tensor_convert(bytes, type, &tensor) : status;
    if (status == ONR_OK && is_container) {
        status = onr_container_create(kind, (const onr_tensor *[]){tensor}, 1, &container);
    }
    if (status == ONR_OK) {
        status =
            onr_context_set_input(context, onr_port_name(port), container ? container : tensor);
    }
    onr_tensor_release(container);
    onr_tensor_release(tensor);
    onr_tensor_release(bytes);
    return status;
}

static onr_status run_at(onr_context *context, const onr_model *model, int64_t dynamic_size)
{
    onr_status status = ONR_OK;
    for (size_t i = 0; status == ONR_OK && i < onr_model_input_count(model); i++) {
        const onr_port *port = onr_model_input(model, i);
        status =
            onr_port_has_default(port) ? ONR_OK : set_made_up_input(context, port, dynamic_size);
    }
    status = status == ONR_OK ? onr_context_run(context) : status;
    for (size_t i = 0; i < onr_context_output_count(context); i++) {
        sink = hash_tensor(0, onr_context_output(context, i));
    }
    return status;
}

static onr_status load_alone(const void *bytes, size_t size, onr_model **model)
{
    onr_options *options = NULL;
    onr_status status = onr_options_create(&options);
    status = status == ONR_OK ? onr_options_set_threads(options, 1) : status;
    status = status == ONR_OK ? onr_model_load_memory(bytes, size, options, model) : status;
    onr_options_release(options);
    return status;
}

static onr_status fuzz_model(const void *bytes, size_t size)
{
    onr_model *model = NULL;
    onr_context *context = NULL;
    char *plan = NULL;
    onr_status status = load_alone(bytes, size, &model);
    status = status == ONR_OK ? onr_context_create(model, &context) : status;
    status = status == ONR_OK ? onr_context_set_time_limit(context, TIME_LIMIT) : status;
    status = status == ONR_OK ? run_at(context, model, 2) : status;
    status = status == ONR_OK ? onr_context_describe(context, ONR_DESCRIBE_PLAN, &plan) : status;
    /* The second run takes the cached plan, at other sizes. */
    status = status == ONR_OK ? run_at(context, model, 3) : status;
    onr_text_release(plan);
    onr_context_release(context);
    onr_model_release(model);
    return status;
}

/* ---- Tensors, tables, audio and images ---- */

static onr_status read_with(onr_status (*reader)(storage *, onr_tensor **), const void *bytes,
                            size_t size)
{
    storage *file = NULL;
    onr_tensor *tensor = NULL;
    onr_status status = storage_copy(bytes, size, &file);
    status = status == ONR_OK ? reader(file, &tensor) : status;
    storage_release(file);
    return consume(status, &tensor);
}

static onr_status read_npy(storage *file, onr_tensor **tensor)
{
    return npy_matches(file) ? npy_read(file, tensor) : ONR_ERROR_FORMAT;
}

static onr_status read_idx(storage *file, onr_tensor **tensor)
{
    return idx_matches(file) ? idx_read(file, tensor) : ONR_ERROR_FORMAT;
}

static onr_status fuzz_npy(const void *bytes, size_t size)
{
    return read_with(read_npy, bytes, size);
}

static onr_status fuzz_idx(const void *bytes, size_t size)
{
    return read_with(read_idx, bytes, size);
}

static onr_status fuzz_wav(const void *bytes, size_t size)
{
    onr_tensor *audio = NULL;
    int64_t rate = 0;
    return consume(onr_audio_load_memory(bytes, size, &audio, &rate), &audio);
}

static onr_status fuzz_image(const void *bytes, size_t size)
{
    onr_tensor *image = NULL;
    return consume(onr_image_load_memory(bytes, size, 3, &image), &image);
}

/* TensorProto, the containers' messages, and gzip. */
static onr_status fuzz_tensor(const void *bytes, size_t size)
{
    onr_tensor *tensor = NULL;
    for (onr_type kind = ONR_TYPE_SEQUENCE; kind <= ONR_TYPE_OPTIONAL; kind++) {
        (void)consume(onr_container_load_memory(bytes, size, kind, &tensor), &tensor);
    }
    return consume(onr_tensor_load_memory(bytes, size, &tensor), &tensor);
}

static onr_status fuzz_safetensors(const void *bytes, size_t size)
{
    onr_bundle *bundle = NULL;
    onr_status status = onr_bundle_load_memory(bytes, size, &bundle);
    for (size_t i = 0; status == ONR_OK && i < onr_bundle_count(bundle); i++) {
        onr_tensor *tensor = NULL;
        status = consume(onr_bundle_read(bundle, onr_bundle_name(bundle, i), &tensor), &tensor);
    }
    onr_bundle_release(bundle);
    return status;
}

static onr_status fuzz_csv(const void *bytes, size_t size)
{
    static const char *const dialects[] = {NULL, NULL, "header comma", "no-header space",
                                           "semicolon decimal-comma"};
    static const onr_type types[] = {ONR_TYPE_STRING, ONR_TYPE_BOOL, ONR_TYPE_INT8, ONR_TYPE_UINT64,
                                     ONR_TYPE_FLOAT32};
    onr_csv *csv = NULL;
    onr_status status = onr_csv_load_memory(bytes, size, dialects[size % COUNT_OF(dialects)], &csv);
    for (size_t i = 0; i < onr_csv_column_count(csv); i++) {
        sink = strlen(onr_csv_column_name(csv, i));
    }
    for (size_t i = 0; csv && i < COUNT_OF(types); i++) {
        onr_tensor *tensor = NULL;
        status = consume(onr_csv_read(csv, NULL, 0, types[i], &tensor), &tensor);
    }
    onr_csv_release(csv);
    return status;
}

/* ---- Checkpoints and adapters, for the model of the released files ---- */

#define RELEASED "tests/models/released/1/"

/* A mutated file would get no further than its checksum, so it is given a right one. */
static onr_status reseal(const void *bytes, size_t size, const char *path)
{
    onr_bundle *bundle = NULL;
    storage *file = NULL;
    onr_status status = storage_copy(bytes, size, &file);
    if (status == ONR_OK) {
        status = safetensors_format.matches(file) ? bundle_open(file, &bundle) : ONR_ERROR_FORMAT;
    }
    const json_t *seal = bundle ? safetensors_metadata(bundle) : NULL;
    const char *format = json_string_value(json_object_get(seal, "format"));
    const char *facts = json_string_value(json_object_get(seal, "facts"));
    sealed_writer writer = {.status =
                                status == ONR_OK && !(format && facts) ? ONR_ERROR_FORMAT : status};
    for (size_t i = 0; writer.status == ONR_OK && i < onr_bundle_count(bundle); i++) {
        onr_tensor *tensor = NULL;
        writer.status = bundle_read(bundle, onr_bundle_name(bundle, i), &tensor);
        sealed_add(&writer, onr_bundle_name(bundle, i), tensor);
        onr_tensor_release(tensor);
    }
    status = sealed_write(&writer, &(sealed_kind){format, "", 1},
                          facts ? json_loads(facts, 0, NULL) : NULL, path);
    onr_bundle_release(bundle);
    storage_release(file);
    return status;
}

static bool ends_after_two_steps(void *argument, const onr_progress *progress)
{
    (void)progress;
    return ++*(int *)argument < 2;
}

static onr_status resume(const onr_model *model, const char *checkpoint)
{
    onr_trainer *trainer = NULL;
    onr_dataset *data = NULL;
    onr_dataset *held_out = NULL;
    onr_tensor *inputs = NULL;
    onr_tensor *target = NULL;
    int steps = 0;
    onr_status status = onr_trainer_create(model, &trainer);
    if (status == ONR_OK && checkpoint) {
        status = onr_trainer_load_checkpoint(trainer, checkpoint, NULL);
    }
    status = status == ONR_OK ? onr_tensor_load_named(RELEASED "data.npz", "x", &inputs) : status;
    status =
        status == ONR_OK ? onr_tensor_load_named(RELEASED "data.npz", "label", &target) : status;
    status = status == ONR_OK ? onr_dataset_create(&data) : status;
    status = status == ONR_OK ? onr_dataset_set_input(data, "x", inputs) : status;
    status = status == ONR_OK ? onr_dataset_set_target(data, target) : status;
    /* As when the released checkpoint was trained. */
    status = status == ONR_OK ? onr_dataset_split(data, 0.1, 3, &held_out) : status;
    status =
        status == ONR_OK ? onr_trainer_fit(trainer, data, 2, ends_after_two_steps, &steps) : status;
    onr_tensor_release(inputs);
    onr_tensor_release(target);
    onr_dataset_release(held_out);
    onr_dataset_release(data);
    onr_trainer_release(trainer);
    return status;
}

static onr_status fuzz_checkpoint(const void *bytes, size_t size)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/dev/shm/onnxrun-fuzz-%ld", (long)getpid());
    storage *file = NULL;
    onr_model *base = NULL;
    onr_model *adapted = NULL;
    onr_status status = reseal(bytes, size, path);
    status = status == ONR_OK ? storage_open(RELEASED "model.onnx", &file) : status;
    status = status == ONR_OK ? load_alone(file->bytes, file->size, &base) : status;
    if (status == ONR_OK) {
        const bool has_adapters = onr_model_load_adapters(base, path, &adapted) == ONR_OK;
        status = has_adapters ? resume(adapted, NULL) : resume(base, path);
    }
    (void)unlink(path);
    onr_model_release(adapted);
    onr_model_release(base);
    storage_release(file);
    return status;
}

/* ---- Tokenizers ---- */

/* The pieces of a stream must each be UTF-8, and join to the whole decoding. */
static onr_status decode_both_ways(const onr_tokenizer *tokenizer, const int64_t *ids, size_t count)
{
    onr_decoder *decoder = NULL;
    char *whole = NULL;
    size_t size = 0;
    text joined = {0};
    bool are_valid = true;
    onr_status status = onr_tokenizer_decode(tokenizer, ids, count, true, &whole, &size);
    status = status == ONR_OK ? onr_decoder_create(tokenizer, true, &decoder) : status;
    for (size_t i = 0; status == ONR_OK && i <= count; i++) {
        onr_string piece;
        status = i < count ? onr_decoder_push(decoder, &ids[i], 1, &piece)
                           : onr_decoder_finish(decoder, &piece);
        text_append(&joined, piece.bytes, piece.size);
        are_valid &= utf8_is_valid(piece);
    }
    if (status == ONR_OK && !joined.has_failed &&
        !(are_valid && joined.bytes.count == size && !memcmp(text_string(&joined), whole, size))) {
        status = fail(ONR_ERROR_INTERNAL, "a stream's pieces are not those of the whole");
    }
    text_free(&joined);
    onr_text_release(whole);
    onr_decoder_release(decoder);
    return status;
}

/* The file, and after a NUL the text. Its bytes also serve as ids. */
static onr_status fuzz_tokenizer(const void *bytes, size_t size)
{
    const size_t file_size = strnlen(bytes, size);
    const onr_string string = {(const char *)bytes + file_size, size - file_size};
    const onr_string texts[] = {string, {"a b", 3}, string};
    int64_t ids[64];
    const size_t count = string.size < COUNT_OF(ids) ? string.size : COUNT_OF(ids);
    for (size_t i = 0; i < count; i++) {
        ids[i] = (uint8_t)string.bytes[i] % COUNT_OF(ids);
    }
    onr_tokenizer *tokenizer = NULL;
    onr_encoder *encoder = NULL;
    onr_status status = onr_tokenizer_load_memory(bytes, file_size, &tokenizer);
    status = status == ONR_OK ? decode_both_ways(tokenizer, ids, count) : status;
    status = status == ONR_OK ? onr_encoder_create(tokenizer, &encoder) : status;
    status = status == ONR_OK ? onr_encoder_encode(encoder, texts, texts + 1, 2) : status;
    status = status == ONR_OK ? onr_encoder_encode(encoder, texts, NULL, 1) : status;
    if (status == ONR_OK) {
        const onr_encoding *result = onr_encoder_result(encoder, 0);
        status = decode_both_ways(tokenizer, result->ids, result->length);
    }
    onr_encoder_release(encoder);
    onr_tokenizer_release(tokenizer);
    return status;
}

/* ---- The table ---- */

fuzz_target *fuzz_target_named(const char *name)
{
    static const struct {
        const char *name;
        fuzz_target *target;
    } targets[] = {
        {"model", fuzz_model},
        {"npy", fuzz_npy},
        {"safetensors", fuzz_safetensors},
        {"idx", fuzz_idx},
        {"csv", fuzz_csv},
        {"wav", fuzz_wav},
        {"checkpoint", fuzz_checkpoint},
        {"tensor", fuzz_tensor},
        {"image", fuzz_image},
        {"tokenizer", fuzz_tokenizer},
    };
    for (size_t i = 0; name && i < COUNT_OF(targets); i++) {
        if (strcmp(name, targets[i].name) == 0) {
            return targets[i].target;
        }
    }
    return NULL;
}

onr_status fuzz_once(fuzz_target *target, const void *bytes, size_t size)
{
    const size_t before = onr_memory_in_use();
    onr_set_memory_limit(before + MEMORY_LIMIT);
    const onr_status status = target(bytes, size);
    onr_set_memory_limit(0);
    if (status == ONR_ERROR_INTERNAL || onr_memory_in_use() != before) {
        fprintf(stderr, "FAULT: %s\n", status == ONR_ERROR_INTERNAL ? onr_last_error() : "a leak");
        abort();
    }
    return status;
}
