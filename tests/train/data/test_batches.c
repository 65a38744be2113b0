/* How data reaches a step: passes, shuffling, conversion, fixed batch sizes and evaluation. */
#include "tests/train/reference_trainer.h"

typedef struct step_log {
    int count;
    int limit; /* 0 for none. */
    onr_progress steps[32];
} step_log;

static bool log_step(void *argument, const onr_progress *progress)
{
    step_log *seen = argument;
    seen->steps[seen->count++] = *progress;
    return seen->count != seen->limit;
}

static void learn_in_batches(reference_trainer *t, int size)
{
    for (int first = 0; first < SAMPLES; first += size) {
        reference_learn(t, first, first + size > SAMPLES ? SAMPLES - first : size, 0.1);
    }
}

TEST(batches, a_short_last_one_is_used_and_compiles_nothing)
{
    /* The last has one sample, which broadcasting could take for a special case. */
    const char *const inputs[] = {"n 3", "3 3", "5 3"};
    for (size_t i = 0; i < COUNT_OF(inputs) * 2; i++) {
        onr_loss loss = i % 2 ? ONR_LOSS_MSE : ONR_LOSS_CROSS_ENTROPY;
        reference_trainer t =
            reference_create((reference_design){.input = inputs[i / 2], .loss = loss});
        if (i / 2 != 1) {
            reference_set(&t, ONR_SETTING_BATCH_SIZE, 3);
        }
        step_log seen = {0};
        REQUIRE_OK(reference_fit(&t, 2, log_step, &seen));
        learn_in_batches(&t, 3);
        learn_in_batches(&t, 3);
        CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
        CHECK_EQUAL(seen.count, 8);
        for (int step = 0; step < seen.count; step++) {
            CHECK_EQUAL(seen.steps[step].samples, step % 4 == 3 ? 1 : 3);
            CHECK_EQUAL(seen.steps[step].ends_epoch, step % 4 == 3);
            CHECK_EQUAL(seen.steps[step].epoch, step / 4);
        }
        CHECK_EQUAL(onr_trainer_counter(t.trainer, ONR_COUNTER_COMPILES), 1);
        onr_trainer_release(t.trainer);
    }
}

TEST(batches, padding_has_no_part_in_any_loss_or_accuracy)
{
    for (onr_loss loss = ONR_LOSS_CROSS_ENTROPY; loss <= ONR_LOSS_OUTPUT; loss++) {
        reference_trainer t = reference_create((reference_design){.input = "8 3", .loss = loss});
        reference_step_both(&t, 1, 3);
        reference_step_both(&t, 2, 8);
        onr_trainer_release(t.trainer);
    }
}

TEST(batches, an_export_for_single_samples_trains_by_accumulation)
{
    reference_trainer t = reference_create((reference_design){.input = "1 3"});
    reference_set(&t, ONR_SETTING_ACCUMULATION, 4);
    REQUIRE_OK(reference_fit(&t, 1, NULL, NULL));
    learn_in_batches(&t, 4);
    CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
    onr_trainer_release(t.trainer);
}

TEST(batches, evaluation_does_not_depend_on_how_they_are_cut)
{
    const char *const inputs[] = {"n 3", "7 3"};
    for (size_t i = 0; i < COUNT_OF(inputs) * 2; i++) {
        onr_loss loss = i % 2 ? ONR_LOSS_BINARY_CROSS_ENTROPY : ONR_LOSS_CROSS_ENTROPY;
        reference_trainer t =
            reference_create((reference_design){.input = inputs[i / 2], .loss = loss});
        t.labels[0] = t.labels[1] = t.labels[6] = -100;
        for (int size = 1; size <= 7; size++) {
            reference_set(&t, ONR_SETTING_BATCH_SIZE, size);
            REQUIRE_OK(reference_evaluate(&t));
            const onr_progress *metrics = onr_trainer_progress(t.trainer);
            CHECK_NEAR(metrics->loss, reference_loss(&t, 0, SAMPLES), REFERENCE_TOLERANCE);
            CHECK_NEAR(metrics->accuracy, reference_accuracy(&t, 0, SAMPLES), 1e-12);
            CHECK_EQUAL(metrics->samples, SAMPLES);
        }
        CHECK_NEAR(reference_distance(&t), 0, 0);
        onr_trainer_release(t.trainer);
    }
}

TEST(batches, a_callback_can_stop_the_training)
{
    reference_trainer t = reference_create((reference_design){0});
    reference_set(&t, ONR_SETTING_BATCH_SIZE, 3);
    step_log seen = {.limit = 2};
    REQUIRE_OK(reference_fit(&t, 5, log_step, &seen));
    reference_learn(&t, 0, 3, 0.1);
    reference_learn(&t, 3, 3, 0.1);
    CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
    CHECK_EQUAL(seen.steps[0].total_steps, 20);
    CHECK_EQUAL(onr_trainer_progress(t.trainer)->total_steps, 0);
    onr_trainer_release(t.trainer);
}

static bool evaluate_midway(void *argument, const onr_progress *progress)
{
    CHECK_OK(reference_evaluate(argument));
    CHECK_EQUAL(progress->samples, 5);
    return true;
}

TEST(batches, a_callback_can_evaluate)
{
    reference_trainer t = reference_create((reference_design){.optimizer = ONR_OPTIMIZER_ADAMW});
    reference_set(&t, ONR_SETTING_BATCH_SIZE, 5);
    REQUIRE_OK(reference_fit(&t, 2, evaluate_midway, &t));
    learn_in_batches(&t, 5);
    learn_in_batches(&t, 5);
    CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
    CHECK_NEAR(onr_trainer_progress(t.trainer)->loss, reference_loss(&t, 0, SAMPLES),
               REFERENCE_TOLERANCE);
    CHECK_EQUAL(onr_trainer_counter(t.trainer, ONR_COUNTER_COMPILES), 2);
    onr_trainer_release(t.trainer);
}

/* Logs three epochs in which each step's loss is the number of its one sample. */
static step_log log_order(uint64_t seed, int calls)
{
    onr_options *options = NULL;
    REQUIRE_OK(onr_options_create(&options));
    REQUIRE_OK(onr_options_set_seed(options, seed));
    model_builder model = {0};
    builder_add_input(&model, "x", ONR_TYPE_FLOAT32, "n 1");
    builder_add_weight(&model, "w", tensor_of(ONR_TYPE_FLOAT32, "1 2", (double[]){0.5, 1.5}));
    builder_add_node(&model, "MatMul", "x w", "y");
    builder_add_output(&model, "y");
    onr_trainer *trainer = builder_create_trainer(&model, options);
    const double numbers[SAMPLES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_UINT8, "10", numbers), NULL);
    REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_OUTPUT, NULL));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_LEARNING_RATE, 0));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_BATCH_SIZE, 1));
    step_log seen = {0};
    for (int call = 0; call < calls; call++) {
        REQUIRE_OK(onr_trainer_fit(trainer, data, 3 / calls, log_step, &seen));
    }
    onr_dataset_release(data);
    onr_trainer_release(trainer);
    onr_options_release(options);
    return seen;
}

static int count_agreements(const onr_progress *a, const onr_progress *b, int count)
{
    int agreements = 0;
    for (int i = 0; i < count; i++) {
        agreements += a[i].loss == b[i].loss;
    }
    return agreements;
}

TEST(batches, shuffling_is_a_permutation_fixed_by_the_seed_and_the_epoch)
{
    step_log order = log_order(0, 1);
    unsigned visited[3] = {0};
    for (int step = 0; step < order.count; step++) {
        visited[step / SAMPLES] |= 1U << (int)order.steps[step].loss;
    }
    CHECK((visited[0] & visited[1] & visited[2]) == (1U << SAMPLES) - 1);
    CHECK(count_agreements(order.steps, order.steps + SAMPLES, SAMPLES) < 5);
    step_log in_three_calls = log_order(0, 3);
    step_log other_seed = log_order(1, 1);
    CHECK_EQUAL(count_agreements(order.steps, in_three_calls.steps, 30), 30);
    CHECK(count_agreements(order.steps, other_seed.steps, 30) < 10);
}

TEST(batches, shuffling_keeps_each_target_with_its_input)
{
    reference_trainer t = reference_create((reference_design){0});
    reference_set(&t, ONR_SETTING_SHUFFLE, 1);
    REQUIRE_OK(reference_fit(&t, 1, NULL, NULL));
    reference_learn(&t, 0, SAMPLES, 0.1);
    CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
    onr_trainer_release(t.trainer);
}

TEST(batches, are_converted_scaled_and_given_axes_of_size_one)
{
    const char *const declared[] = {"n 1 2 300", "n 2 300 1", "n 1 h w", "n 1 2 1 300"};
    double bytes[1200];
    double sum = 0;
    for (size_t i = 0; i < COUNT_OF(bytes); i++) {
        sum += bytes[i] = (double)(i * 7 % 256);
    }
    for (size_t i = 0; i < COUNT_OF(declared); i++) {
        model_builder model = {0};
        builder_add_input(&model, "x", ONR_TYPE_FLOAT32, declared[i]);
        builder_add_node(&model, "Neg", "x", "y");
        builder_add_output(&model, "y");
        onr_trainer *trainer = builder_create_trainer(&model, NULL);
        onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_UINT8, "2 2 300", bytes), NULL);
        REQUIRE_OK(onr_dataset_set_scale(data, "x", 1.0 / 255));
        REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_OUTPUT, NULL));
        CHECK_OK(onr_trainer_evaluate(trainer, data));
        CHECK_NEAR(onr_trainer_progress(trainer)->loss, -sum / 1200 / 255, 1e-6);
        onr_dataset_release(data);
        onr_trainer_release(trainer);
    }
}
