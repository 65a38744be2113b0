/* Contexts: inputs, outputs and failed runs. */
#include "base/tensor/storage.h"
#include "tests/api/exports.h"
#include "tests/train/model_builder.h"

TEST(context, a_wrong_input_is_refused_with_what_was_expected)
{
    onr_model *model = load_export("bert-dynamo", 1);
    onr_context *context = open_context(model);
    onr_tensor *floats = NULL;
    onr_tensor *vector = NULL;
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_FLOAT32, 2, (int64_t[]){1, 3}, &floats));
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_INT64, 1, (int64_t[]){3}, &vector));
    CHECK_FAILS(onr_context_set_input(context, "ids", floats),
                "no input \"ids\"; it expects \"input_ids\" (int64[batch,sequence]), \"attention");
    CHECK_FAILS(onr_context_set_input(context, "input_ids", floats),
                "wrong type: expected int64[batch,sequence] but got float32[1,3]");
    CHECK_FAILS(onr_context_set_input(context, "input_ids", vector), "wrong shape");
    CHECK_FAILS(onr_context_run(context), "missing inputs: \"input_ids\"");
    CHECK_FAILS(onr_context_select_outputs(context, (const char *[]){"none"}, 1), "no tensor");
    onr_tensor_release(floats);
    onr_tensor_release(vector);
    onr_context_release(context);
    onr_model_release(model);
}

TEST(context, a_failed_run_leaves_no_output_and_the_context_usable)
{
    onr_model *model = load_export("bert-dynamo", 1);
    onr_context *context = open_context(model);
    REQUIRE_OK(set_tokens(context, 1, 2));
    REQUIRE_OK(onr_context_run(context));

    onr_tensor *ids = NULL;
    const int64_t unknown[] = {1, 123456};
    REQUIRE_OK(onr_tensor_borrow(ONR_TYPE_INT64, 2, (int64_t[]){1, 2}, unknown, &ids));
    REQUIRE_OK(onr_context_set_input(context, "input_ids", ids));
    CHECK_EQUAL(onr_context_run(context), ONR_ERROR_INPUT);
    CHECK_CONTAINS(onr_last_error(), "(Gather): the index 123456 is out of range");
    CHECK(onr_context_output(context, 0) == NULL);

    REQUIRE_OK(set_tokens(context, 1, 5000));
    CHECK_EQUAL(onr_context_run(context), ONR_ERROR_INPUT);
    REQUIRE_OK(set_tokens(context, 1, 2));
    CHECK_OK(onr_context_run(context));
    onr_tensor_release(ids);
    onr_context_release(context);
    onr_model_release(model);
}

TEST(context, a_retained_output_is_not_written_over)
{
    onr_model *model = load_export("gpt2-dynamo", 1);
    onr_context *context = open_context(model);
    REQUIRE_OK(set_tokens(context, 2, 4));
    REQUIRE_OK(onr_context_run(context));
    onr_tensor *held = onr_tensor_retain(onr_context_output(context, 0));
    onr_tensor *copy = NULL;
    REQUIRE_OK(onr_tensor_convert(held, ONR_TYPE_FLOAT32, &copy));
    REQUIRE_OK(set_tokens(context, 4, 2));
    REQUIRE_OK(onr_context_run(context));
    CHECK(have_same_bits(held, copy));
    CHECK(!have_same_bits(onr_context_output(context, 0), copy));
    onr_tensor_release(held);
    onr_tensor_release(copy);
    onr_context_release(context);
    onr_model_release(model);
}

TEST(context, a_model_in_memory_needs_neither_its_bytes_nor_its_handle_afterwards)
{
    storage *bytes = NULL;
    onr_model *models[2] = {load_export("llama-dynamo", 1)};
    REQUIRE_OK(storage_open(export_path("llama-dynamo", "model.onnx"), &bytes));
    REQUIRE_OK(onr_model_load_memory(bytes->bytes, bytes->size, NULL, &models[1]));
    storage_release(bytes);
    onr_context *contexts[2];
    for (int i = 0; i < 2; i++) {
        contexts[i] = open_context(models[i]);
        onr_model_release(models[i]);
        REQUIRE_OK(set_tokens(contexts[i], 1, 5));
        REQUIRE_OK(onr_context_run(contexts[i]));
    }
    CHECK(have_same_bits(onr_context_output(contexts[0], 0), onr_context_output(contexts[1], 0)));
    onr_context_release(contexts[0]);
    onr_context_release(contexts[1]);
}

TEST(context, selected_outputs_replace_the_models_own_until_they_are_cleared)
{
    onr_model *model = load_export("gpt2-dynamo", 1);
    onr_context *context = open_context(model);
    REQUIRE_OK(set_tokens(context, 1, 3));
    REQUIRE_OK(onr_context_select_outputs(context, (const char *[]){"input_ids"}, 1));
    REQUIRE_OK(onr_context_run(context));
    CHECK_EQUAL(((const int64_t *)onr_tensor_data(onr_context_output(context, 0)))[2], 14);
    REQUIRE_OK(onr_context_select_outputs(context, NULL, 0));
    REQUIRE_OK(onr_context_run(context));
    CHECK_STRING(onr_context_output_name(context, 0), "logits");
    CHECK_EQUAL(onr_tensor_rank(onr_context_output(context, 0)), 3);
    onr_context_release(context);
    onr_model_release(model);
}

TEST(context, the_rows_of_a_sequence_cost_no_allocation_and_outlive_the_run)
{
    model_builder drawn = {0};
    builder_add_input(&drawn, "x", ONR_TYPE_FLOAT32, "n 2");
    builder_add_node(&drawn, "SplitToSequence", "x", "rows");
    builder_add_output(&drawn, "rows");
    onr_model *model = builder_load_model(&drawn, NULL);
    onr_context *context = open_context(model);
    onr_tensor *x = tensor_of(ONR_TYPE_FLOAT32, "500 2", NULL);
    float *elements = onr_tensor_mutable_data(x);
    REQUIRE_OK(onr_context_set_input(context, "x", x));
    REQUIRE_OK(onr_context_run(context));
    const uint64_t allocations = onr_allocation_count();
    elements[999] = 7;
    REQUIRE_OK(onr_context_run(context));
    CHECK_EQUAL(onr_allocation_count(), allocations);
    onr_tensor *held = onr_tensor_retain(onr_container_item(onr_context_output(context, 0), 499));
    elements[999] = 8;
    for (int run = 0; run < 3; run++) {
        REQUIRE_OK(onr_context_run(context));
    }
    const onr_tensor *latest = onr_container_item(onr_context_output(context, 0), 499);
    CHECK_EQUAL(((const float *)onr_tensor_data(latest))[1], 8);
    onr_context_release(context);
    onr_model_release(model);
    CHECK_EQUAL(((const float *)onr_tensor_data(held))[1], 7);
    onr_tensor_release(held);
    onr_tensor_release(x);
}

TEST(context, null_handles_are_errors_and_not_crashes)
{
    onr_model *model = NULL;
    onr_context *context = NULL;
    CHECK_FAILS(onr_model_load(NULL, NULL, &model), "onr_model_load: an argument is NULL");
    CHECK_FAILS(onr_context_create(model, &context), "NULL");
    CHECK_FAILS(onr_context_run(context), "NULL");
    CHECK(onr_context_output(context, 0) == NULL);
    CHECK(onr_model_input(model, 0) == NULL);
    CHECK_EQUAL(onr_model_load("no/such/model.onnx", NULL, &model), ONR_ERROR_FILE);
    CHECK_CONTAINS(onr_last_error(), "no/such/model.onnx");
}

#ifndef HAVE_CUDA
TEST(context, a_build_without_cuda_says_so)
{
    onr_options *options = NULL;
    REQUIRE_OK(onr_options_create(&options));
    CHECK_FAILS(onr_options_set_device(options, "cuda"), "has no CUDA back end");
    onr_options_release(options);
}
#endif
