/* Real exports trace and compile once, and give the same bits on any number of threads. */
#include <string.h>

#include "base/error.h"
#include "tests/api/exports.h"

static const struct {
    const char *name;
    bool takes_text;
    int attentions;
    int norms;
    const char *activation;
    int activations;
} exports[] = {
    {"bert-dynamo", true, 2, 5, "= gelu(", 2},
    {"bert-opset12", true, 2, 5, "= gelu(", 2},
    {"bert-torchscript", true, 2, 5, "= gelu(", 2},
    {"gpt2-dynamo", true, 2, 5, "= gelu_tanh(", 2},
    {"gpt2-torchscript", true, 2, 5, "= gelu_tanh(", 2},
    {"llama-dynamo", true, 2, 5, "= swish(", 2},
    {"llama-torchscript", true, 2, 5, "= swish(", 2},
    {"mobilenetv3-dynamo", false, 0, 0, "= hard_swish(", 7},
    {"mobilenetv3-torchscript", false, 0, 0, "= hard_swish(", 7},
    {"vit-dynamo", false, 2, 5, "= gelu(", 2},
    {"vit-torchscript", false, 2, 5, "= gelu(", 2},
    {"whisper-dynamo", false, 2, 5, "= gelu(", 4},
    {"whisper-torchscript", false, 2, 5, "= gelu(", 4},
};

static int occurrences(const char *string, const char *part)
{
    int count = 0;
    for (string = strstr(string, part); string; string = strstr(string + 1, part)) {
        count++;
    }
    return count;
}

TEST(caching, the_composites_of_real_exports_are_found)
{
    for (size_t i = 0; i < COUNT_OF(exports); i++) {
        onr_model *model = load_export(exports[i].name, 1);
        onr_context *context = open_context(model);
        char *ir = NULL;
        set_stored_inputs(context, model, exports[i].name);
        REQUIRE_OK(onr_context_prepare(context));
        REQUIRE_OK(onr_context_describe(context, ONR_DESCRIBE_IR, &ir));
        CHECK_THAT(occurrences(ir, "= attention(") == exports[i].attentions &&
                       occurrences(ir, "_norm(") == exports[i].norms &&
                       occurrences(ir, exports[i].activation) == exports[i].activations,
                   "%s", exports[i].name);
        onr_text_release(ir);
        onr_context_release(context);
        onr_model_release(model);
    }
}

TEST(caching, a_second_run_neither_traces_nor_compiles_nor_binds_nor_allocates)
{
    for (size_t i = 0; i < COUNT_OF(exports); i++) {
        onr_model *model = load_export(exports[i].name, 2);
        onr_context *context = open_context(model);
        set_stored_inputs(context, model, exports[i].name);
        uint64_t at_start = onr_allocation_count();
        REQUIRE_OK(onr_context_run(context));
        uint64_t after_first = onr_allocation_count();
        REQUIRE_OK(onr_context_run(context));
        CHECK(after_first > at_start);
        CHECK_EQUAL(onr_allocation_count(), after_first);
        CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_TRACES), 1);
        CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_COMPILES), 1);
        CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_BINDS), 1);
        CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_CACHE_HITS), 1);
        CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_RUNS), 2);
        onr_context_release(context);
        onr_model_release(model);
    }
}

/* From a model that has seen no other size. For the caller to release. */
static onr_tensor *fresh_result(const char *name, int threads, int64_t batch, int64_t length)
{
    onr_model *model = load_export(name, threads);
    onr_context *context = open_context(model);
    REQUIRE_OK(set_tokens(context, batch, length));
    REQUIRE_OK(onr_context_run(context));
    onr_tensor *result = onr_tensor_retain(onr_context_output(context, 0));
    onr_model_release(model);
    onr_context_release(context);
    return result;
}

TEST(caching, a_transformer_at_fifty_lengths_compiles_once)
{
    for (size_t i = 0; i < COUNT_OF(exports) && exports[i].takes_text; i++) {
        onr_model *model = load_export(exports[i].name, 1);
        onr_context *context = open_context(model);
        for (int64_t length = 1; length <= 50; length++) {
            int64_t batch = 1 + (length - 1) % 3;
            REQUIRE_OK(set_tokens(context, batch, length));
            REQUIRE_OK(onr_context_run(context));
            if (length % 10 == 0) {
                onr_tensor *expected = fresh_result(exports[i].name, 1, batch, length);
                CHECK_THAT(have_same_bits(onr_context_output(context, 0), expected), "%s",
                           exports[i].name);
                onr_tensor_release(expected);
            }
        }
        CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_TRACES), 1);
        CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_COMPILES), 1);
        CHECK_EQUAL(onr_model_counter(model, ONR_COUNTER_BINDS), 50);
        onr_context_release(context);
        onr_model_release(model);
    }
}

TEST(caching, outputs_are_the_same_bits_on_1_2_and_5_threads)
{
    for (size_t i = 0; i < COUNT_OF(exports) && exports[i].takes_text; i++) {
        onr_tensor *alone = fresh_result(exports[i].name, 1, 33, 61);
        for (int threads = 2; threads <= 5; threads += 3) {
            onr_tensor *together = fresh_result(exports[i].name, threads, 33, 61);
            CHECK_THAT(have_same_bits(alone, together), "%s on %d", exports[i].name, threads);
            onr_tensor_release(together);
        }
        onr_tensor_release(alone);
    }
}
