/* A generator computes only the logits of a prompt's last position. */
#include "generate/generator.h"
#include "tests/api/exports.h"

static double count_flops(onr_context *context)
{
    double flops = 0;
    const onr_plan_step *found = NULL;
    for (size_t i = 0; (found = onr_context_plan_step(context, i)); i++) {
        flops += found->flops;
    }
    return flops;
}

TEST(last_position, the_other_positions_are_left_out_of_the_last_matmul)
{
    static const char *const paths[] = {"tests/models/decoders/genai-llama-int4.onnx",
                                        "tests/models/decoders/optimum-llama.onnx",
                                        "tests/models/decoders/pytorch-llama.onnx"};
    const int64_t prompt[20] = {0};
    const double flops_to_a_position = 2 * 32 * 96;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        onr_model *model = NULL;
        onr_generator *generator = NULL;
        REQUIRE_OK(onr_model_load(paths[i], NULL, &model));
        REQUIRE_OK(onr_generator_create(model, NULL, &generator));
        REQUIRE_OK(onr_generator_add_tokens(generator, prompt, COUNT_OF(prompt)));
        REQUIRE_OK(onr_generator_step(generator));
        onr_context *context = generator->model.context;
        CHECK_EQUAL(onr_tensor_count(onr_context_output(context, 0)), 96);
        const double trimmed = count_flops(context);

        context->keeps_last_position = false;
        onr_context_reset(context);
        REQUIRE_OK(onr_context_run(context));
        CHECK(count_flops(context) - trimmed >= 19 * flops_to_a_position);
        onr_generator_release(generator);
        onr_model_release(model);
    }
}
