#include "tests/api/exports.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

const char *export_path(const char *name, const char *file)
{
    static char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "tests/models/exports/%s/%s", name, file);
    return path;
}

onr_model *load_export(const char *name, int threads)
{
    onr_options *options = NULL;
    onr_model *model = NULL;
    REQUIRE_OK(onr_options_create(&options));
    REQUIRE_OK(onr_options_set_threads(options, threads));
    REQUIRE_OK(onr_model_load(export_path(name, "model.onnx"), options, &model));
    onr_options_release(options);
    return model;
}

onr_context *open_context(const onr_model *model)
{
    onr_context *context = NULL;
    REQUIRE_OK(onr_context_create(model, &context));
    return context;
}

void set_stored_inputs(onr_context *context, const onr_model *model, const char *name)
{
    for (size_t i = 0; i < onr_model_input_count(model); i++) {
        char file[64];
        onr_tensor *tensor = NULL;
        (void)snprintf(file, sizeof file, "test_data_set_0/input_%zu.pb", i);
        REQUIRE_OK(onr_tensor_load(export_path(name, file), &tensor));
        REQUIRE_OK(
            onr_context_set_input(context, onr_port_name(onr_model_input(model, i)), tensor));
        onr_tensor_release(tensor);
    }
}

onr_status set_tokens(onr_context *context, int64_t batch, int64_t length)
{
    onr_status status = ONR_OK;
    for (int is_mask = 0; status == ONR_OK && is_mask < 2; is_mask++) {
        onr_tensor *tensor = NULL;
        status = onr_tensor_create(ONR_TYPE_INT64, 2, (int64_t[]){batch, length}, &tensor);
        int64_t *elements = onr_tensor_mutable_data(tensor);
        for (int64_t i = 0; i < onr_tensor_count(tensor); i++) {
            elements[i] = is_mask ? 1 : i * 7 % 23;
        }
        if (status == ONR_OK) {
            status =
                onr_context_set_input(context, is_mask ? "attention_mask" : "input_ids", tensor);
        }
        onr_tensor_release(tensor);
    }
    return status;
}

bool have_same_bits(const onr_tensor *a, const onr_tensor *b)
{
    size_t size = (size_t)onr_tensor_count(a) * onr_type_size(onr_tensor_type(a));
    return a && b && onr_tensor_count(a) == onr_tensor_count(b) &&
           memcmp(onr_tensor_data(a), onr_tensor_data(b), size) == 0;
}
