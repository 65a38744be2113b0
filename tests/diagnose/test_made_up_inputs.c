/* What onr_model_make_inputs() promises its caller. tests/cli/input/ checks sizes and elements. */
#include "base/table.h"
#include "tests/api/exports.h"
#include "tests/fuzz/targets.h"
#include "tests/hardening/oom_injection.h"
#include "tests/train/model_builder.h"

#define DECODER "tests/models/decoders/genai-llama-int4.onnx"

enum {
    INPUT_COUNT = 4
};

static void release_all(onr_tensor **inputs)
{
    for (int i = 0; i < INPUT_COUNT; i++) {
        onr_tensor_release(inputs[i]);
    }
}

TEST(made_up_inputs, given_tensors_stay_and_the_model_does_no_work)
{
    onr_model *model = NULL;
    REQUIRE_OK(onr_model_load(DECODER, NULL, &model));
    onr_tensor *ids = tensor_of(ONR_TYPE_INT64, "1 2", (double[]){5, 6});
    onr_tensor *inputs[INPUT_COUNT] = {ids};
    const char *name = "past_sequence_length";
    REQUIRE_OK(onr_model_make_inputs(model, &name, &(int64_t){20}, 1, 0, inputs));
    CHECK(inputs[0] == ids);
    CHECK_EQUAL(onr_tensor_shape(inputs[1])[1], 22);
    CHECK_EQUAL(onr_tensor_shape(inputs[3])[3], 16);
    CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_TRACES), 0);
    CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_COMPILES), 0);
    release_all(inputs);
    onr_model_release(model);
}

TEST(made_up_inputs, a_refusal_names_its_cause_and_makes_nothing)
{
    onr_model *model = NULL;
    REQUIRE_OK(onr_model_load(DECODER, NULL, &model));
    onr_tensor *inputs[INPUT_COUNT] = {tensor_of(ONR_TYPE_INT64, "1 2", (double[]){5, 6})};
    const char *const names[] = {"length", "sequence_length", NULL};
    const int64_t sizes[] = {3, -1};
    CHECK_FAILS(onr_model_make_inputs(model, names, sizes, 1, 0, inputs), "axis \"length\"");
    CHECK_FAILS(onr_model_make_inputs(model, names + 1, sizes, 1, 0, inputs), "given as 2");
    CHECK_FAILS(onr_model_make_inputs(model, names + 1, sizes + 1, 1, 0, inputs), "negative");
    CHECK_FAILS(onr_model_make_inputs(model, names + 2, sizes, 1, 0, inputs), "NULL");
    CHECK_FAILS(onr_model_make_inputs(model, NULL, NULL, 0, 0, NULL), "NULL");
    CHECK_FAILS(onr_model_make_inputs(NULL, NULL, NULL, 0, 0, inputs), "NULL");
    inputs[2] = onr_tensor_retain(inputs[0]);
    CHECK_FAILS(onr_model_make_inputs(model, NULL, NULL, 0, 0, inputs), "wrong type");
    CHECK(!inputs[1] && !inputs[3]);
    release_all(inputs);
    onr_model_release(model);
}

static uint64_t make_decoder_inputs(const char *path)
{
    onr_options *options = NULL;
    onr_model *model = NULL;
    onr_tensor *inputs[INPUT_COUNT] = {0};
    RETRY_ON_OOM(onr_options_create(&options));
    RETRY_ON_OOM(onr_options_set_threads(options, 1));
    RETRY_ON_OOM(onr_model_load(path, options, &model));
    RETRY_ON_OOM(onr_model_make_inputs(model, NULL, NULL, 0, 1, inputs));
    uint64_t hash = 0;
    for (int i = 0; i < INPUT_COUNT; i++) {
        hash = hash_tensor(hash, inputs[i]);
    }
    release_all(inputs);
    onr_model_release(model);
    onr_options_release(options);
    return hash;
}

TEST(out_of_memory, inputs_are_made_up)
{
    const char *fault = fail_each_allocation(make_decoder_inputs, DECODER);
    CHECK_THAT(!fault, "%s", fault);
}
