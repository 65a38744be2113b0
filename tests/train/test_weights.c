/* Which weights change, and the layers that behave differently in training. */
#include <math.h>
#include <string.h>

#include "tests/train/reference_trainer.h"

/* The names of the trained weights, each followed by a space. Static storage. */
static const char *trained_names(onr_trainer *trainer)
{
    static char names[256];
    text list = {0};
    for (size_t i = 0; onr_trainer_parameter(trainer, i); i++) {
        const onr_parameter *p = onr_trainer_parameter(trainer, i);
        if (p->is_trained) {
            text_print(&list, "%s ", p->name);
        }
    }
    REQUIRE(list.bytes.count < sizeof names);
    memcpy(names, text_string(&list), list.bytes.count + 1);
    text_free(&list);
    return names;
}

/* Of "x", with two channels; its output is "y". */
static void builder_add_norm(model_builder *model, const char *input)
{
    builder_add_input(model, "x", ONR_TYPE_FLOAT32, input);
    builder_add_weight(model, "n.scale", tensor_of(ONR_TYPE_FLOAT32, "2", (double[]){2, 3}));
    builder_add_weight(model, "n.bias", tensor_of(ONR_TYPE_FLOAT32, "2", (double[]){0.5, -1}));
    builder_add_weight(model, "n.mean", tensor_of(ONR_TYPE_FLOAT32, "2", (double[]){1, -2}));
    builder_add_weight(model, "n.variance", tensor_of(ONR_TYPE_FLOAT32, "2", (double[]){4, 0.25}));
    builder_add_node(model, "BatchNormalization", "x n.scale n.bias n.mean n.variance", "y");
}

TEST(weights, patterns_choose_among_the_learned_ones)
{
    model_builder model = {0};
    builder_add_norm(&model, "n 2");
    builder_add_weight(&model, "n.heat[0]", tensor_of(ONR_TYPE_FLOAT32, "", (double[]){2}));
    builder_add_node(&model, "Div", "y n.heat[0]", "z");
    builder_add_output(&model, "z");
    onr_trainer *trainer = builder_create_trainer(&model, NULL);
    CHECK_STRING(trained_names(trainer), "n.scale n.bias ");
    CHECK_OK(onr_trainer_select(trainer, "*.bias"));
    CHECK_STRING(trained_names(trainer), "n.bias ");
    CHECK_OK(onr_trainer_select(trainer, "n.*"));
    CHECK_STRING(trained_names(trainer), "n.scale n.bias ");
    CHECK_OK(onr_trainer_select(trainer, "n.heat[0]"));
    CHECK_OK(onr_trainer_freeze(trainer, "n.[bm]*"));
    CHECK_FAILS(onr_trainer_select(trainer, "*.mean"), "only running statistics");
    CHECK_STRING(trained_names(trainer), "n.scale n.heat[0] ");
    onr_trainer_release(trainer);
}

static void set_frozen(reference_trainer *t, bool is_frozen)
{
    REQUIRE_OK(is_frozen ? onr_trainer_freeze(t->trainer, "w")
                         : onr_trainer_select(t->trainer, "*"));
    for (int i = 0; i < BIAS_START; i++) {
        t->is_frozen[i] = is_frozen;
        t->first[i] = t->second[i] = t->updates[i] = 0;
    }
}

TEST(weights, a_frozen_one_keeps_its_trained_value_and_thaws_with_new_moments)
{
    reference_trainer t = reference_create((reference_design){.optimizer = ONR_OPTIMIZER_ADAMW});
    reference_set(&t, ONR_SETTING_CLIP_NORM, 0.3);
    for (int round = 0; round < 5; round++) {
        set_frozen(&t, round % 2 == 0);
        reference_step_both(&t, round, 4);
        reference_step_both(&t, 5, 5);
        REQUIRE_OK(reference_evaluate(&t));
        CHECK_NEAR(onr_trainer_progress(t.trainer)->loss, reference_loss(&t, 0, SAMPLES),
                   REFERENCE_TOLERANCE);
    }
    onr_trainer_release(t.trainer);
}

TEST(weights, one_that_the_loss_does_not_use_is_left_alone)
{
    reference_trainer t = reference_create(
        (reference_design){.loss = ONR_LOSS_OUTPUT, .optimizer = ONR_OPTIMIZER_ADAMW});
    REQUIRE_OK(onr_trainer_set_loss(t.trainer, ONR_LOSS_OUTPUT, "product"));
    for (int step = 0; step < 6; step++) {
        /* The matmul's mean has the same gradient for w as the output's. */
        for (int i = BIAS_START; i < UNKNOWNS; i++) {
            t.is_frozen[i] = step < 3;
        }
        if (step == 3) {
            REQUIRE_OK(onr_trainer_set_loss(t.trainer, ONR_LOSS_OUTPUT, NULL));
        }
        REQUIRE_OK(reference_step(&t, step, 3));
        reference_learn(&t, step, 3, 0.1);
        CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
    }
    onr_trainer_release(t.trainer);
}

TEST(weights, a_convolutions_are_shown_in_the_models_own_order)
{
    model_builder model = {0};
    builder_add_input(&model, "x", ONR_TYPE_FLOAT32, "n 3 2 4");
    builder_add_weight(&model, "w", tensor_of(ONR_TYPE_FLOAT32, "5 3 2 4", NULL));
    builder_add_node(&model, "Conv", "x w", "y");
    builder_add_output(&model, "y");
    onr_trainer *trainer = builder_create_trainer(&model, NULL);
    double image[24];
    double before[120];
    double after[120];
    double sum = 0;
    read_weight(trainer, "w", before);
    for (int i = 0; i < 120; i++) {
        image[i % 24] = noise(i % 24);
        sum += image[i % 24] * before[i];
    }
    /* The kernel covers the image, so each filter's gradient is a fifth of that. */
    onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "1 3 2 4", image), NULL);
    REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_OUTPUT, NULL));
    REQUIRE_OK(onr_trainer_set_optimizer(trainer, ONR_OPTIMIZER_SGD));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_LEARNING_RATE, 5));
    REQUIRE_OK(onr_trainer_step(trainer, data));
    CHECK_NEAR(onr_trainer_progress(trainer)->loss, sum / 5, 1e-6);
    read_weight(trainer, "w", after);
    for (int i = 0; i < 120; i++) {
        CHECK_NEAR(after[i], before[i] - image[i % 24], 1e-6);
    }
    onr_dataset_release(data);
    onr_trainer_release(trainer);
}

/* ---- Batch norm ---- */

/* The first channel has the mean 3 and the variance 5, and the second -1 and 9. */
static const double norm_inputs[] = {0, -4, 2, 2, 4, -4, 6, 2};

static onr_trainer *norm_trainer(const char *input, bool trains_statistics)
{
    model_builder model = {0};
    builder_add_norm(&model, input);
    builder_add_output(&model, "y");
    onr_trainer *trainer = builder_create_trainer(&model, NULL);
    REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_OUTPUT, NULL));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_LEARNING_RATE, 0));
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_TRAIN_BATCH_NORM, trains_statistics));
    return trainer;
}

static void check_statistics(onr_trainer *trainer, const double mean[2], const double variance[2])
{
    double actual[4];
    read_weight(trainer, "n.mean", actual);
    read_weight(trainer, "n.variance", actual + 2);
    for (int channel = 0; channel < 2; channel++) {
        CHECK_NEAR(actual[channel], mean[channel], 1e-6);
        CHECK_NEAR(actual[2 + channel], variance[channel], 1e-6);
    }
}

static double mean_output(const double mean[2], const double variance[2])
{
    return (2 * (3 - mean[0]) / sqrt(variance[0] + 1e-5) + 0.5 +
            3 * (-1 - mean[1]) / sqrt(variance[1] + 1e-5) - 1) /
           2;
}

TEST(batch_norm, is_frozen_by_default)
{
    onr_trainer *trainer = norm_trainer("n 2", false);
    onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "4 2", norm_inputs), NULL);
    REQUIRE_OK(onr_trainer_step(trainer, data));
    const double mean[] = {1, -2};
    const double variance[] = {4, 0.25};
    CHECK_NEAR(onr_trainer_progress(trainer)->loss, mean_output(mean, variance), 1e-5);
    check_statistics(trainer, mean, variance);
    onr_dataset_release(data);
    onr_trainer_release(trainer);
}

TEST(batch_norm, in_training_only_a_valid_step_updates_the_statistics)
{
    onr_trainer *trainer = norm_trainer("n 2", true);
    onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "4 2", norm_inputs), NULL);
    onr_dataset *bad = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "4 2", (double[8]){NAN}), NULL);
    REQUIRE_OK(onr_trainer_step(trainer, data));
    CHECK_NEAR(onr_trainer_progress(trainer)->loss, (0.5 - 1) / 2, 1e-6);
    /* The running variance is the unbiased one, as in PyTorch. */
    const double mean[] = {0.9 * 1 + 0.1 * 3, 0.9 * -2 + 0.1 * -1};
    const double variance[] = {0.9 * 4 + 0.1 * 5 * 4 / 3, 0.9 * 0.25 + 0.1 * 9 * 4 / 3};
    check_statistics(trainer, mean, variance);

    CHECK_FAILS(onr_trainer_step(trainer, bad), "NaN at step 2");
    REQUIRE_OK(onr_trainer_evaluate(trainer, data));
    CHECK_NEAR(onr_trainer_progress(trainer)->loss, mean_output(mean, variance), 1e-5);
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_TRAIN_BATCH_NORM, 0));
    REQUIRE_OK(onr_trainer_step(trainer, data));
    CHECK_NEAR(onr_trainer_progress(trainer)->loss, mean_output(mean, variance), 1e-5);
    check_statistics(trainer, mean, variance);
    onr_dataset_release(data);
    onr_dataset_release(bad);
    onr_trainer_release(trainer);
}

TEST(batch_norm, a_batch_of_one_leaves_the_statistics_finite)
{
    onr_trainer *trainer = norm_trainer("n 2", true);
    onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "1 2", norm_inputs), NULL);
    REQUIRE_OK(onr_trainer_step(trainer, data));
    check_statistics(trainer, (double[]){0.9, -2.2}, (double[]){3.6, 0.225});
    onr_dataset_release(data);
    onr_trainer_release(trainer);
}

TEST(batch_norm, a_short_fixed_batch_is_padded_with_actual_samples)
{
    onr_trainer *trainer = norm_trainer("8 2", true);
    onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "4 2", norm_inputs), NULL);
    REQUIRE_OK(onr_trainer_step(trainer, data));
    CHECK_NEAR(onr_trainer_progress(trainer)->loss, (0.5 - 1) / 2, 1e-6);
    check_statistics(trainer, (double[]){1.2, -1.9},
                     (double[]){3.6 + 0.5 * 8 / 7, 0.225 + 0.9 * 8 / 7});
    onr_dataset_release(data);
    onr_trainer_release(trainer);
}

/* ---- Dropout ---- */

enum {
    UNITS = 400
};

/* Its loss is the mean of w after dropout, for a sample of ones. */
static onr_trainer *dropout_trainer(uint64_t seed, onr_dataset **data)
{
    double ones[UNITS];
    for (int i = 0; i < UNITS; i++) {
        ones[i] = 1;
    }
    *data = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "1 400", ones), NULL);
    model_builder model = {0};
    builder_add_input(&model, "x", ONR_TYPE_FLOAT32, "n 400");
    builder_add_weight(&model, "w", tensor_of(ONR_TYPE_FLOAT32, "400", ones));
    builder_add_weight(&model, "ratio", tensor_of(ONR_TYPE_FLOAT32, "", (double[]){0.75}));
    builder_add_node(&model, "Mul", "x w", "product");
    builder_add_node(&model, "Dropout", "product ratio", "y");
    builder_add_output(&model, "y");
    onr_options *options = NULL;
    REQUIRE_OK(onr_options_create(&options));
    REQUIRE_OK(onr_options_set_seed(options, seed));
    onr_trainer *trainer = builder_create_trainer(&model, options);
    onr_options_release(options);
    REQUIRE_OK(onr_trainer_select(trainer, "w"));
    REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_OUTPUT, NULL));
    REQUIRE_OK(onr_trainer_set_optimizer(trainer, ONR_OPTIMIZER_SGD));
    /* A unit that is kept has the gradient 4 / UNITS, and so falls by 1. */
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_LEARNING_RATE, UNITS / 4.0));
    return trainer;
}

static int count_weights_near(onr_trainer *trainer, double wanted)
{
    double weights[UNITS];
    read_weight(trainer, "w", weights);
    int count = 0;
    for (int i = 0; i < UNITS; i++) {
        count += fabs(weights[i] - wanted) < 1e-5;
    }
    return count;
}

TEST(dropout, has_one_mask_for_both_passes_and_a_new_one_each_step)
{
    onr_dataset *data = NULL;
    onr_trainer *trainer = dropout_trainer(0, &data);
    REQUIRE_OK(onr_trainer_step(trainer, data));
    int kept = count_weights_near(trainer, 0);
    CHECK_NEAR(kept, UNITS / 4.0, 30);
    CHECK_EQUAL(count_weights_near(trainer, 1), UNITS - kept);
    CHECK_NEAR(onr_trainer_progress(trainer)->loss, 4.0 * kept / UNITS, 1e-6);
    REQUIRE_OK(onr_trainer_step(trainer, data));
    CHECK_NEAR(count_weights_near(trainer, -1), UNITS / 16.0, 17);
    CHECK_EQUAL(onr_trainer_counter(trainer, ONR_COUNTER_COMPILES), 1);
    onr_dataset_release(data);
    onr_trainer_release(trainer);
}

TEST(dropout, depends_on_the_seed_and_not_on_evaluations)
{
    uint64_t hashes[3];
    for (int run = 0; run < 3; run++) {
        onr_dataset *data = NULL;
        onr_trainer *trainer = dropout_trainer(run / 2, &data);
        if (run == 1) {
            REQUIRE_OK(onr_trainer_evaluate(trainer, data));
            CHECK_NEAR(onr_trainer_progress(trainer)->loss, 1, 0);
        }
        REQUIRE_OK(onr_trainer_fit(trainer, data, 2, NULL, NULL));
        hashes[run] = hash_weights(trainer);
        onr_dataset_release(data);
        onr_trainer_release(trainer);
    }
    CHECK(hashes[0] == hashes[1]);
    CHECK(hashes[0] != hashes[2]);
}

TEST(dropout, can_be_switched_off)
{
    onr_dataset *data = NULL;
    onr_trainer *trainer = dropout_trainer(0, &data);
    REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_DROPOUT, 0));
    REQUIRE_OK(onr_trainer_step(trainer, data));
    CHECK_EQUAL(count_weights_near(trainer, 0.75), UNITS);
    onr_dataset_release(data);
    onr_trainer_release(trainer);
}
