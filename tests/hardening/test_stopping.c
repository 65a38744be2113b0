/* Cancelling, interrupt checks and time limits. Work that is not stopped here would go on for
 * minutes or more. */
#include <math.h>
#include <pthread.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/cpu.h"
#include "tests/api/exports.h"
#include "tests/api/formulas.h"

/* Attention over 2^19 tokens, which take little memory. */
static onr_context *open_endless_attention(const onr_options *options)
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
    onr_model *model = builder_load_model(&drawn, options);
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
    onr_context *context = open_endless_attention(NULL);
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
    onr_context *context = open_endless_attention(NULL);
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

/* ---- Interrupt checks ---- */

typedef struct interrupter {
    pthread_t thread;
    int patience; /* The call that ends the work. */
    int calls;
    int calls_elsewhere;
} interrupter;

static bool interrupts(void *argument)
{
    interrupter *self = argument;
    self->calls_elsewhere += !pthread_equal(self->thread, pthread_self());
    return ++self->calls == self->patience;
}

static onr_options *options_with(interrupter *check, int patience)
{
    *check = (interrupter){pthread_self(), .patience = patience};
    onr_options *options = NULL;
    onr_thread_pool *shared = NULL;
    REQUIRE_OK(onr_options_create(&options));
    REQUIRE_OK(onr_thread_pool_create(3, &shared));
    REQUIRE_OK(onr_options_set_thread_pool(options, shared));
    REQUIRE_OK(onr_options_set_interrupt_check(options, interrupts, check));
    onr_thread_pool_release(shared);
    return options;
}

TEST(stopping, an_interrupt_check_ends_a_kernel_from_the_callers_thread)
{
    interrupter check;
    onr_options *options = options_with(&check, 3);
    onr_context *context = open_endless_attention(options);
    onr_options_release(options);
    CHECK_EQUAL(onr_context_run(context), ONR_ERROR_CANCELLED);
    CHECK_CONTAINS(onr_last_error(), "was interrupted");
    CHECK(check.calls == 3 && check.calls_elsewhere == 0);
    REQUIRE_OK(onr_context_set_time_limit(context, 0.01));
    CHECK_FAILS(onr_context_run(context), "time limit");
    onr_context_release(context);
}

/* A loaded machine can make any run long, so only those that were short count. */
TEST(stopping, short_runs_never_reach_the_interrupt_check)
{
    interrupter check;
    onr_options *options = options_with(&check, 0);
    onr_graph *owner = NULL;
    REQUIRE_OK(onr_graph_create(options, 21, &owner));
    const onr_lazy *y =
        APPLY(owner, "Relu", NULL, formula_variable(owner, "x", ONR_TYPE_FLOAT32, "2", NULL));
    int needless = 0;
    for (const double end = cpu_clock() + 0.15; cpu_clock() < end;) {
        const double start = cpu_clock();
        check.calls = 0;
        REQUIRE_OK(formula_run(y));
        needless += cpu_clock() - start < 0.02 ? check.calls : 0;
    }
    CHECK_EQUAL(needless, 0);
    onr_graph_release(owner);
    onr_options_release(options);
}

TEST(stopping, an_interrupt_check_ends_work_that_is_made_of_short_steps)
{
    interrupter check;
    onr_options *options = options_with(&check, 0);
    model_builder drawn = {0};
    builder_add_input(&drawn, "x", ONR_TYPE_FLOAT32, "n 1");
    builder_add_weight(&drawn, "w", tensor_of(ONR_TYPE_FLOAT32, "1 2", NULL));
    builder_add_node(&drawn, "MatMul", "x w", "y");
    builder_add_output(&drawn, "y");
    onr_trainer *trainer = builder_create_trainer(&drawn, options);
    onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "2000000 1", NULL), NULL);
    REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_OUTPUT, NULL));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_BATCH_SIZE, 1));
    check.patience = check.calls + 2;
    CHECK_FAILS(onr_trainer_fit(trainer, data, INT32_MAX, NULL, NULL), "was interrupted");
    check.patience = check.calls + 1;
    CHECK_FAILS(onr_trainer_evaluate(trainer, data), "was interrupted");
    onr_trainer_release(trainer);
    onr_dataset_release(data);

    onr_graph *owner = NULL;
    const onr_gradient_report *report = NULL;
    REQUIRE_OK(onr_graph_create(options, 21, &owner));
    const onr_lazy *x = formula_variable(owner, "x", ONR_TYPE_FLOAT64, "20000", NULL);
    check.patience = check.calls + 2;
    CHECK_FAILS(
        onr_lazy_check_gradients(APPLY(owner, "Sin", NULL, x), &x, 1, ONR_CHECK_FULL, &report),
        "was interrupted");
    onr_graph_release(owner);
    onr_options_release(options);
}
