/* Bad input: each gets an error that names the cause, and harms nothing. */
#include <math.h>

#include "tests/train/reference_trainer.h"

/* Takes over the tensors. */
static onr_status step_on(onr_trainer *trainer, onr_tensor *inputs, onr_tensor *target)
{
    onr_dataset *data = dataset_of(inputs, target);
    onr_status status = onr_trainer_step(trainer, data);
    onr_dataset_release(data);
    return status;
}

static onr_tensor *floats(const char *sizes)
{
    return tensor_of(ONR_TYPE_FLOAT32, sizes, (double[64]){0});
}

static onr_tensor *labels(const char *sizes)
{
    return tensor_of(ONR_TYPE_INT32, sizes, (double[64]){0});
}

TEST(refusals, a_label_out_of_range_names_its_sample_before_any_update)
{
    const struct {
        double label;
        const char *message;
    } cases[] = {
        {4, "sample 8 has the label 4, which is out of range: the model has 4 classes, 0 to 3"},
        {-1, "sample 8 has the label -1,"},
        {0x1p40, "sample 8 has the label 1099511627776,"},
    };
    reference_trainer t = reference_create((reference_design){.optimizer = ONR_OPTIMIZER_ADAMW});
    reference_set(&t, ONR_SETTING_BATCH_SIZE, 2);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        t.labels[8] = cases[i].label;
        CHECK_FAILS(reference_fit(&t, 1, NULL, NULL), cases[i].message);
        CHECK_FAILS(reference_step(&t, 0, SAMPLES), cases[i].message);
        CHECK_FAILS(reference_evaluate(&t), cases[i].message);
        CHECK_EQUAL(onr_trainer_progress(t.trainer)->step, i);
        reference_step_both(&t, 0, 8);
    }
    onr_trainer_release(t.trainer);
}

TEST(refusals, probabilities_must_lie_between_zero_and_one)
{
    reference_trainer t =
        reference_create((reference_design){.loss = ONR_LOSS_BINARY_CROSS_ENTROPY});
    reference_set(&t, ONR_SETTING_BATCH_SIZE, 2);
    t.targets[7][1] = -0.5;
    CHECK_FAILS(reference_fit(&t, 1, NULL, NULL), "sample 7 has the target -0.5");
    REQUIRE_OK(onr_trainer_set_loss(t.trainer, ONR_LOSS_CROSS_ENTROPY, NULL));
    CHECK_FAILS(step_on(t.trainer, floats("10 3"), tensor_of(ONR_TYPE_FLOAT32, "10", t.labels)),
                "class numbers must be of an integer type");
    CHECK_NEAR(reference_distance(&t), 0, 0);
    onr_trainer_release(t.trainer);
}

TEST(refusals, data_must_suit_the_model_and_the_loss)
{
    reference_trainer t = reference_create((reference_design){.input = "5 3"});
    onr_trainer *trainer = t.trainer;
    CHECK_FAILS(step_on(trainer, floats("5 3"), labels("4")), "has 5 samples but the target has 4");
    CHECK_FAILS(step_on(trainer, floats("0 3"), labels("0")), "no samples");
    CHECK_FAILS(step_on(trainer, floats("5 3"), NULL), "needs a target");
    CHECK_FAILS(step_on(trainer, floats("5 2"), labels("5")), "expected float32[5,3]");
    CHECK_FAILS(step_on(trainer, floats("6 3"), labels("6")), "batch size is fixed at 5");
    CHECK_FAILS(step_on(trainer, floats("5 3"), labels("5 4")),
                "must have the shape [5], not [5,4]");
    CHECK_FAILS(step_on(trainer, floats("5 3"), floats("5 3")), "[5,4] but the target has [5,3]");
    for (onr_loss loss = ONR_LOSS_BINARY_CROSS_ENTROPY; loss <= ONR_LOSS_L1; loss++) {
        REQUIRE_OK(onr_trainer_set_loss(trainer, loss, NULL));
        CHECK_FAILS(step_on(trainer, floats("5 3"), floats("5 1")), "the target has [5,1]");
        CHECK_FAILS(step_on(trainer, floats("4 3"), floats("4")), "the target has [4]");
    }
    REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_CROSS_ENTROPY, "b"));
    CHECK_FAILS(step_on(trainer, floats("4 3"), labels("4")), "not the shape [4]");
    REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_CROSS_ENTROPY, NULL));
    reference_step_both(&t, 0, 5);
    onr_trainer_release(trainer);
}

TEST(refusals, a_dataset_needs_the_models_inputs_at_one_length)
{
    model_builder model = {0};
    builder_add_linear(&model, ONR_TYPE_FLOAT32, "n 3", NULL);
    builder_add_input(&model, "ids", ONR_TYPE_INT64, "n");
    builder_add_output(&model, "y");
    onr_trainer *trainer = builder_create_trainer(&model, NULL);
    onr_tensor *two = labels("2");
    onr_tensor *three = labels("3");
    onr_tensor *scalar = labels("");
    onr_dataset *data = NULL;
    REQUIRE_OK(onr_dataset_create(&data));
    CHECK_FAILS(onr_trainer_step(trainer, data), "has no input");
    onr_dataset_release(data);

    data = dataset_of(floats("2 3"), labels("2"));
    CHECK_FAILS(onr_trainer_step(trainer, data), "missing input: \"ids\"");
    CHECK_FAILS(onr_dataset_set_input(data, "ids", scalar), "is a scalar");
    CHECK_FAILS(onr_dataset_set_target(data, scalar), "is a scalar");
    CHECK_FAILS(onr_dataset_set_scale(data, "ids", 2), "no input \"ids\"");
    REQUIRE_OK(onr_dataset_set_input(data, "ids", three));
    CHECK_FAILS(onr_trainer_evaluate(trainer, data), "2 samples but input \"ids\" has 3");
    REQUIRE_OK(onr_dataset_set_input(data, "ids", two));
    CHECK_OK(onr_trainer_step(trainer, data));
    CHECK_FAILS(onr_dataset_set_scale(data, "x", NAN), "must be finite");
    REQUIRE_OK(onr_dataset_set_scale(data, "ids", 2));
    CHECK_FAILS(onr_trainer_step(trainer, data), "only floating-point inputs");
    REQUIRE_OK(onr_dataset_set_input(data, "idz", two));
    CHECK_FAILS(onr_trainer_fit(trainer, data, 1, NULL, NULL), "no input \"idz\"");
    onr_dataset_release(data);
    onr_tensor_release(two);
    onr_tensor_release(three);
    onr_tensor_release(scalar);
    onr_trainer_release(trainer);
}

TEST(refusals, a_wrong_choice_changes_nothing)
{
    const struct {
        onr_setting setting;
        double number;
        const char *message;
    } cases[] = {
        {ONR_SETTING_LEARNING_RATE, -1, "the learning rate must be 0 or more"},
        {ONR_SETTING_LEARNING_RATE, NAN, "the learning rate"},
        {ONR_SETTING_WEIGHT_DECAY, INFINITY, "the weight decay"},
        {ONR_SETTING_BETA2, 1, "beta2 must be at least 0 and less than 1, not 1"},
        {ONR_SETTING_EPSILON, 0, "epsilon must be more than 0"},
        {ONR_SETTING_LABEL_SMOOTHING, 1.5, "from 0 to 1"},
        {ONR_SETTING_BATCH_SIZE, 0, "1 or more"},
        {ONR_SETTING_ACCUMULATION, 2.5, "a whole number"},
        {ONR_SETTING_WARMUP_STEPS, 1e30, "a whole number"},
        {ONR_SETTING_DROPOUT, 0.5, "0 or 1"},
        {(onr_setting)SETTINGS, 0, "unknown setting"},
    };
    reference_trainer t = reference_create((reference_design){0});
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_FAILS(onr_trainer_set(t.trainer, cases[i].setting, cases[i].number),
                    cases[i].message);
    }
    CHECK_FAILS(onr_trainer_select(t.trainer, "v*"),
                "\"v*\" matches no weight; the model has \"w\"");
    CHECK_FAILS(onr_trainer_freeze(t.trainer, "v*"), "\"v*\" matches no weight");
    CHECK_FAILS(onr_trainer_set_loss(t.trainer, ONR_LOSS_MSE, "q"), "no tensor \"q\"");
    CHECK_FAILS(onr_trainer_set_loss(t.trainer, (onr_loss)7, NULL), "unknown loss");
    CHECK_FAILS(onr_trainer_set_optimizer(t.trainer, (onr_optimizer)3), "unknown optimizer");
    CHECK_FAILS(onr_trainer_set_schedule(t.trainer, (onr_schedule)3), "unknown schedule");
    CHECK_FAILS(reference_fit(&t, 0, NULL, NULL), "epochs must be 1 or more");
    CHECK_FAILS(onr_trainer_step(t.trainer, NULL), "NULL");
    CHECK_FAILS(onr_trainer_save(NULL, "model.onnx"), "NULL");
    reference_step_both(&t, 0, 5);
    onr_trainer_release(t.trainer);
}

TEST(refusals, choices_that_do_not_go_together_fail_the_step)
{
    reference_trainer t = reference_create((reference_design){0});
    reference_set(&t, ONR_SETTING_NESTEROV, 1);
    CHECK_FAILS(reference_step(&t, 0, 5), "needs a momentum");
    reference_set(&t, ONR_SETTING_NESTEROV, 0);
    REQUIRE_OK(onr_trainer_set_schedule(t.trainer, ONR_SCHEDULE_LINEAR));
    CHECK_FAILS(reference_step(&t, 0, 5), "needs the total number of steps");
    REQUIRE_OK(onr_trainer_freeze(t.trainer, "*"));
    CHECK_FAILS(reference_fit(&t, 1, NULL, NULL), "no weight to train");
    CHECK_OK(reference_evaluate(&t));
    CHECK_NEAR(reference_distance(&t), 0, 0);
    onr_trainer_release(t.trainer);
}

TEST(refusals, a_path_with_no_gradient_names_the_weight_and_the_node)
{
    model_builder model = {0};
    builder_add_linear(&model, ONR_TYPE_FLOAT32, "n 3", NULL);
    builder_add_weight(&model, "gate", tensor_of(ONR_TYPE_FLOAT32, "3 4", NULL));
    builder_add_node(&model, "MatMul", "x gate", "score");
    builder_add_node(&model, "Less", "score y", "is_open");
    builder_add_node(&model, "Where", "is_open y product", "z");
    builder_add_output(&model, "z");
    onr_trainer *trainer = builder_create_trainer(&model, NULL);
    uint64_t before = hash_weights(trainer);
    REQUIRE_OK(onr_trainer_select(trainer, "*"));
    CHECK_FAILS(step_on(trainer, floats("2 3"), labels("2")), "\"gate\" has no gradient");
    CHECK_CONTAINS(onr_last_error(), "node \"Less\" (Less)");
    CHECK(hash_weights(trainer) == before);
    REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_OUTPUT, "is_open"));
    CHECK_FAILS(step_on(trainer, floats("2 3"), NULL), "this one is bool");
    REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_OUTPUT, "x"));
    CHECK_FAILS(step_on(trainer, floats("2 3"), NULL), "the loss does not depend on it");
    REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_OUTPUT, "z"));
    REQUIRE_OK(onr_trainer_freeze(trainer, "gate"));
    CHECK_OK(step_on(trainer, floats("2 3"), NULL));
    onr_trainer_release(trainer);
}

/* The steps after it would differ if the moments, the sums or their counts had been touched. */
TEST(refusals, a_loss_that_is_not_finite_names_its_step_and_leaves_all_state)
{
    for (int i = 0; i < 6; i++) {
        reference_trainer t =
            reference_create((reference_design){.loss = ONR_LOSS_MSE, .optimizer = i / 2});
        reference_set(&t, ONR_SETTING_MOMENTUM, 0.9);
        reference_set(&t, ONR_SETTING_CLIP_NORM, i % 2);
        reference_step_both(&t, 0, 4);
        uint64_t before = hash_weights(t.trainer);
        t.inputs[9][0] = NAN;
        CHECK_FAILS(reference_step(&t, 6, 4), "the loss is NaN at step 2");
        t.inputs[9][0] = 1e30;
        CHECK_FAILS(reference_step(&t, 6, 4), "the loss is infinite at step 2");
        CHECK(hash_weights(t.trainer) == before);
        reference_step_both(&t, 2, 4);

        reference_set(&t, ONR_SETTING_ACCUMULATION, 2);
        REQUIRE_OK(reference_step(&t, 0, 4));
        CHECK_FAILS(reference_step(&t, 6, 4), "at step 3");
        REQUIRE_OK(reference_step(&t, 4, 4));
        reference_learn(&t, 0, 8, 0.1);
        CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
        onr_trainer_release(t.trainer);
    }
}

TEST(refusals, a_fit_keeps_the_steps_before_the_one_that_failed)
{
    reference_trainer t = reference_create((reference_design){0});
    reference_set(&t, ONR_SETTING_BATCH_SIZE, 3);
    t.inputs[7][2] = NAN;
    CHECK_FAILS(reference_fit(&t, 2, NULL, NULL), "NaN at step 3");
    reference_learn(&t, 0, 3, 0.1);
    reference_learn(&t, 3, 3, 0.1);
    CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
    CHECK_EQUAL(onr_trainer_progress(t.trainer)->step, 2);
    onr_trainer_release(t.trainer);
}

TEST(refusals, an_infinite_gradient_of_a_finite_loss_stops_the_step)
{
    model_builder model = {0};
    builder_add_linear(&model, ONR_TYPE_FLOAT32, "n 3", (double[UNKNOWNS]){1, 2, 3});
    builder_add_node(&model, "Sqrt", "y", "z");
    builder_add_output(&model, "z");
    onr_trainer *trainer = builder_create_trainer(&model, NULL);
    uint64_t before = hash_weights(trainer);
    REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_OUTPUT, NULL));
    CHECK_FAILS(step_on(trainer, floats("2 3"), NULL), "a gradient is NaN or infinite at step 1");
    CHECK(hash_weights(trainer) == before);
    onr_trainer_release(trainer);
}
