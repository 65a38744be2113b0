/* The weights of real exports. */
#include <string.h>

#include "onnx/weights/weights.h"
#include "tests/api/exports.h"
#include "tests/formats/samples.h"

/* Each count is that of the PyTorch module's parameters. GPT-2 has 7168, but both exporters store
 * its tied table of 640 a second time, transposed. */
static const struct {
    const char *name;
    int64_t learned;
} exports[] = {
    {"bert-dynamo", 7200},     {"bert-opset12", 7200},      {"bert-torchscript", 7200},
    {"llama-dynamo", 7504},    {"llama-torchscript", 7504}, {"vit-dynamo", 5610},
    {"vit-torchscript", 5610}, {"gpt2-dynamo", 7808},       {"gpt2-torchscript", 7808},
};

static onnx_model *load(const char *path)
{
    storage *bytes = NULL;
    onnx_model *model = NULL;
    REQUIRE_OK(storage_open(path, &bytes));
    REQUIRE_OK(onnx_model_load(bytes, (data_source){0}, NULL, &model));
    storage_release(bytes);
    return model;
}

static bool have_same_bytes(const char *first_path, const char *second_path)
{
    storage *first = NULL;
    storage *second = NULL;
    REQUIRE_OK(storage_open(first_path, &first));
    REQUIRE_OK(storage_open(second_path, &second));
    bool are_same =
        first->size == second->size && memcmp(first->bytes, second->bytes, first->size) == 0;
    storage_release(first);
    storage_release(second);
    return are_same;
}

TEST(weights, the_learned_ones_are_the_parameters_in_pytorch)
{
    for (size_t i = 0; i < COUNT_OF(exports); i++) {
        onnx_model *model = load(export_path(exports[i].name, "model.onnx"));
        size_t count = 0;
        const onnx_weight *weights = onnx_model_weights(model, &count);
        weight_analysis analyses[256];
        REQUIRE(count <= COUNT_OF(analyses));
        REQUIRE_OK(onnx_model_analyse_weights(model, analyses));
        int64_t learned = 0;
        for (size_t j = 0; j < count; j++) {
            learned += analyses[j].role == WEIGHT_LEARNED ? weights[j].tensor->count : 0;
        }
        CHECK_THAT(learned == exports[i].learned, "%s has %ld", exports[i].name, (long)learned);
        onnx_model_free(model);
    }
}

TEST(weights, saving_with_no_change_gives_the_same_bytes)
{
    sample_path folder = sample_folder();
    sample_path copy = sample_file(&folder, "copy.onnx");
    for (size_t i = 0; i < COUNT_OF(exports); i++) {
        const char *path = export_path(exports[i].name, "model.onnx");
        onnx_model *model = load(path);
        CHECK_OK(onnx_model_save(model, NULL, (onr_metadata){0}, copy.string));
        CHECK_THAT(have_same_bytes(path, copy.string), "%s differs", exports[i].name);
        onnx_model_free(model);
    }
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}

TEST(weights, a_model_saves_over_the_file_that_it_maps_unless_a_weight_is_wrong)
{
    sample_path folder = sample_folder();
    sample_path own = sample_file(&folder, "own.onnx");
    const char *original = export_path("vit-dynamo", "model.onnx");
    onnx_model *model = load(original);
    REQUIRE_OK(onnx_model_save(model, NULL, (onr_metadata){0}, own.string));
    onnx_model_free(model);

    model = load(own.string);
    size_t count = 0;
    const onr_tensor *first = onnx_model_weights(model, &count)->tensor;
    onr_tensor *zeros = NULL;
    onr_tensor *wide = NULL;
    REQUIRE_OK(onr_tensor_create(first->type, first->rank, first->shape, &zeros));
    REQUIRE_OK(onr_tensor_convert(zeros, ONR_TYPE_FLOAT64, &wide));
    const onr_tensor *tensors[256] = {wide};
    REQUIRE(count <= COUNT_OF(tensors));
    CHECK_FAILS(onnx_model_save(model, tensors, (onr_metadata){0}, own.string),
                "another type or shape");
    CHECK(have_same_bytes(original, own.string));

    tensors[0] = zeros;
    CHECK_OK(onnx_model_save(model, tensors, (onr_metadata){0}, own.string));
    onnx_model *saved = load(own.string);
    CHECK(have_same_bits(onnx_model_weights(saved, &count)->tensor, zeros));
    CHECK(!have_same_bits(first, zeros));
    CHECK_OK(onnx_model_save(model, NULL, (onr_metadata){0}, own.string));
    CHECK(have_same_bytes(original, own.string));

    onnx_model_free(saved);
    onnx_model_free(model);
    onr_tensor_release(zeros);
    onr_tensor_release(wide);
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}
