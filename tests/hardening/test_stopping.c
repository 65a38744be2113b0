/* Cancelling, and time limits. Work that is not stopped here would go on for minutes or more. */
#include <math.h>
#include <pthread.h>
#include <unistd.h>

#include "base/error.h"
#include "tests/api/exports.h"
#include "tests/train/model_builder.h"

/* Attention over 2^19 tokens, which take little memory. */
static onr_context *open_endless_attention(void)
{
    model_builder drawn = {0};
    builder_add_input(&drawn, "x", ONR_TYPE_FLOAT32, "1");
    builder_add_weight(&drawn, "sizes", tensor_of(ONR_TYPE_INT64, "2", (double[]){1 << 19, 2}));
    builder_add_node(&drawn, "Expand", "x sizes", "tokens");
    builder_add_node(&drawn, "Transpose", "tokens", "keys");
    builder_add_node(&drawn, "MatMul", "tokens keys", "scores");
    builder_add_node(&drawn, "Softmax", "scores", "weights");
    builder_add_node(&drawn, "MatMul", "weights tokens", "y");
    builder_add_output(&drawn, "y");
    onr_model *model = builder_load_model(&drawn, NULL);
    onr_context *context = open_context(model);
    onr_tensor *x = tensor_of(ONR_TYPE_FLOAT32, "1", (double[]){3});
    REQUIRE_OK(onr_context_set_input(context, "x", x));
    onr_tensor_release(x);
    onr_model_release(model);
    return context;
}

static void *cancel_soon(void *context)
{
    usleep(20000);
    onr_context_set_cancelled(context, true);
    return NULL;
}

TEST(stopping, another_thread_cancels_a_kernel_under_way)
{
    onr_context *context = open_endless_attention();
    pthread_t other;
    REQUIRE(pthread_create(&other, NULL, cancel_soon, context) == 0);
    CHECK_EQUAL(onr_context_run(context), ONR_ERROR_CANCELLED);
    CHECK_CONTAINS(onr_last_error(), "was cancelled");
    pthread_join(other, NULL);
    CHECK(!onr_context_output(context, 0));
    CHECK_FAILS(onr_context_run(context), "was cancelled");
    onr_context_set_cancelled(context, false);
    CHECK_OK(onr_context_prepare(context));
    onr_context_release(context);
}

TEST(stopping, a_time_limit_names_the_node_that_passed_it)
{
    onr_context *context = open_endless_attention();
    CHECK_FAILS(onr_context_set_time_limit(context, -1), "cannot be -1 seconds");
    CHECK_FAILS(onr_context_set_time_limit(context, NAN), "time limit");
    REQUIRE_OK(onr_context_prepare(context));
    REQUIRE_OK(onr_context_set_time_limit(context, 0.3));
    CHECK_FAILS(onr_context_run(context), "(MatMul): the run passed its time limit of 0.3 s");
    onr_context_release(context);
}

/* Limits that grow from a microsecond stop the first run in each of its phases. */
static const double FIRST_LIMIT = 1e-6;
static const double LIMIT_GROWTH = 1.2;

TEST(stopping, wherever_a_run_stops_the_next_is_right)
{
    static const char *const names[] = {"llama-dynamo", "mobilenetv3-torchscript"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        onr_model *model = load_export(names[i], 1);
        onr_context *unbroken = open_context(model);
        set_stored_inputs(unbroken, model, names[i]);
        REQUIRE_OK(onr_context_run(unbroken));
        onr_model_release(model);
        onr_status status = ONR_ERROR_CANCELLED;
        int stops = -1;
        while (status == ONR_ERROR_CANCELLED) {
            model = load_export(names[i], 2);
            onr_context *context = open_context(model);
            set_stored_inputs(context, model, names[i]);
            REQUIRE_OK(
                onr_context_set_time_limit(context, FIRST_LIMIT * pow(LIMIT_GROWTH, ++stops)));
            status = onr_context_run(context);
            if (status != ONR_OK) {
                REQUIRE_OK(onr_context_set_time_limit(context, 0));
                CHECK_OK(onr_context_run(context));
            }
            CHECK(have_same_bits(onr_context_output(context, 0), onr_context_output(unbroken, 0)));
            onr_context_release(context);
            onr_model_release(model);
        }
        CHECK(status == ONR_OK && stops > 0);
        onr_context_release(unbroken);
    }
}

static onr_trainer *create_trainer(void)
{
    onr_model *model = NULL;
    onr_trainer *trainer = NULL;
    REQUIRE_OK(onr_model_load("tests/models/released/1/model.onnx", NULL, &model));
    REQUIRE_OK(onr_trainer_create(model, &trainer));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_TRAIN_BATCH_NORM, 1));
    onr_model_release(model);
    return trainer;
}

TEST(stopping, a_training_step_is_made_whole_or_not_at_all)
{
    onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "3 2 4 4", NULL),
                                   tensor_of(ONR_TYPE_INT64, "3", (double[]){2, 0, 1}));
    onr_trainer *unbroken = create_trainer();
    onr_trainer *stopped = create_trainer();
    onr_trainer_set_cancelled(stopped, true);
    CHECK_EQUAL(onr_trainer_step(stopped, data), ONR_ERROR_CANCELLED);
    onr_trainer_set_cancelled(stopped, false);
    for (int step = 0; step < 30; step++) {
        REQUIRE_OK(onr_trainer_step(unbroken, data));
        onr_status status = ONR_ERROR_CANCELLED;
        for (int stops = 0; status == ONR_ERROR_CANCELLED; stops++) {
            REQUIRE_OK(onr_trainer_set_time_limit(stopped, FIRST_LIMIT * pow(LIMIT_GROWTH, stops)));
            status = onr_trainer_step(stopped, data);
        }
        REQUIRE_OK(status);
    }
    CHECK(hash_weights(stopped) == hash_weights(unbroken));
    onr_trainer_release(stopped);
    onr_trainer_release(unbroken);
    onr_dataset_release(data);
}
