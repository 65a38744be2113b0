/* Update rules, clipping, accumulation and schedules, against the reference trainer. */
#include <math.h>

#include "tests/train/reference_trainer.h"

static void step_through_batches(reference_trainer *t)
{
    for (int step = 0; step < 6; step++) {
        reference_step_both(t, step, 3 + step % 3);
    }
}

TEST(optimizers, each_follows_its_formula_with_and_without_clipping)
{
    static const struct {
        onr_optimizer optimizer;
        double decay; /* Negative for the default. */
        double momentum;
        double nesterov;
    } cases[] = {
        {ONR_OPTIMIZER_SGD, -1, 0, 0},    {ONR_OPTIMIZER_SGD, 0.3, 0, 0},
        {ONR_OPTIMIZER_SGD, 0.3, 0.9, 0}, {ONR_OPTIMIZER_SGD, 0.3, 0.9, 1},
        {ONR_OPTIMIZER_ADAM, -1, 0, 0},   {ONR_OPTIMIZER_ADAM, 0.3, 0, 0},
        {ONR_OPTIMIZER_ADAMW, -1, 0, 0},  {ONR_OPTIMIZER_ADAMW, 0.3, 0, 0},
    };
    /* None, one that always bites, and one that never does. */
    const double limits[] = {0, 0.2, 100};
    for (size_t i = 0; i < COUNT_OF(cases) * COUNT_OF(limits); i++) {
        size_t row = i / COUNT_OF(limits);
        reference_trainer t =
            reference_create((reference_design){.optimizer = cases[row].optimizer});
        if (cases[row].decay >= 0) {
            reference_set(&t, ONR_SETTING_WEIGHT_DECAY, cases[row].decay);
        }
        reference_set(&t, ONR_SETTING_MOMENTUM, cases[row].momentum);
        reference_set(&t, ONR_SETTING_NESTEROV, cases[row].nesterov);
        reference_set(&t, ONR_SETTING_CLIP_NORM, limits[i % COUNT_OF(limits)]);
        step_through_batches(&t);
        onr_trainer_release(t.trainer);
    }
}

TEST(optimizers, numbers_change_between_steps_without_compiling)
{
    for (onr_optimizer kind = ONR_OPTIMIZER_SGD; kind <= ONR_OPTIMIZER_ADAMW; kind++) {
        reference_trainer t = reference_create((reference_design){.optimizer = kind});
        for (int step = 0; step < 5; step++) {
            reference_set(&t, ONR_SETTING_LEARNING_RATE, 0.05 * step);
            reference_set(&t, ONR_SETTING_WEIGHT_DECAY, 0.1 * step);
            reference_set(&t, ONR_SETTING_MOMENTUM, 0.9 - 0.1 * step);
            reference_set(&t, ONR_SETTING_BETA1, 0.2 * step);
            reference_set(&t, ONR_SETTING_BETA2, 0.99 - 0.1 * step);
            reference_set(&t, ONR_SETTING_EPSILON, 0.01 * (step + 1));
            reference_set(&t, ONR_SETTING_CLIP_NORM, 0.3 * (step + 1));
            reference_set(&t, ONR_SETTING_LABEL_SMOOTHING, 0.1 * step);
            reference_step_both(&t, step, 5 - step);
        }
        CHECK_EQUAL(onr_trainer_counter(t.trainer, ONR_COUNTER_TRACES), 1);
        CHECK_EQUAL(onr_trainer_counter(t.trainer, ONR_COUNTER_COMPILES), 1);
        onr_trainer_release(t.trainer);
    }
}

TEST(optimizers, only_a_change_of_optimizer_forgets_the_moments)
{
    reference_trainer t = reference_create((reference_design){.optimizer = ONR_OPTIMIZER_ADAM});
    step_through_batches(&t);
    REQUIRE_OK(onr_trainer_set_optimizer(t.trainer, ONR_OPTIMIZER_ADAM));
    reference_step_both(&t, 0, 5);

    reference_set(&t, ONR_SETTING_WEIGHT_DECAY, 0.1);
    REQUIRE_OK(onr_trainer_set_optimizer(t.trainer, t.design.optimizer = ONR_OPTIMIZER_ADAMW));
    for (int i = 0; i < UNKNOWNS; i++) {
        t.first[i] = t.second[i] = t.updates[i] = 0;
    }
    step_through_batches(&t);
    onr_trainer_release(t.trainer);
}

TEST(optimizers, a_float64_model_trains_in_float64)
{
    reference_trainer t =
        reference_create((reference_design){ONR_TYPE_FLOAT64, .optimizer = ONR_OPTIMIZER_ADAMW});
    step_through_batches(&t);
    CHECK_NEAR(reference_distance(&t), 0, 1e-8);
    onr_trainer_release(t.trainer);
}

TEST(optimizers, steps_too_small_for_16_bits_add_up)
{
    const onr_type types[] = {ONR_TYPE_FLOAT16, ONR_TYPE_BFLOAT16};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        model_builder model = {0};
        builder_add_linear(&model, types[i], "n 3", (double[UNKNOWNS]){[BIAS_START] = 1.5, 1});
        builder_add_output(&model, "y");
        onr_trainer *trainer = builder_create_trainer(&model, NULL);
        onr_dataset *data = dataset_of(tensor_of(types[i], "2 3", NULL), NULL);
        REQUIRE_OK(onr_trainer_set_loss(trainer, ONR_LOSS_OUTPUT, NULL));
        REQUIRE_OK(onr_trainer_set_optimizer(trainer, ONR_OPTIMIZER_SGD));
        /* The gradient of each bias is a quarter, so a step is an eighth of a float16's last bit.
         */
        REQUIRE_OK(onr_trainer_set(trainer, ONR_SETTING_LEARNING_RATE, 0x1p-11));
        REQUIRE_OK(onr_trainer_fit(trainer, data, 128, NULL, NULL));
        double bias[CLASSES];
        read_weight(trainer, "b", bias);
        CHECK_NEAR(bias[0], 1.5 - 0x1p-6, 0);
        CHECK_EQUAL(onr_trainer_parameter(trainer, 0)->type, types[i]);
        onr_tensor *weight = NULL;
        CHECK_FAILS(onr_trainer_read_parameter(trainer, 99, &weight), "there is no weight 99");
        REQUIRE_OK(onr_trainer_read_parameter(trainer, 0, &weight));
        CHECK_EQUAL(onr_tensor_type(weight), types[i]);
        onr_tensor_release(weight);
        onr_dataset_release(data);
        onr_trainer_release(trainer);
    }
}

/* ---- Accumulation ---- */

TEST(accumulation, only_every_nth_call_updates_and_one_plan_serves_all)
{
    reference_trainer t = reference_create((reference_design){.optimizer = ONR_OPTIMIZER_ADAMW});
    reference_set(&t, ONR_SETTING_ACCUMULATION, 3);
    reference_set(&t, ONR_SETTING_CLIP_NORM, 0.2);
    reference_set(&t, ONR_SETTING_EPSILON, 0.01);
    for (int step = 0; step < 3; step++) {
        double gradient[UNKNOWNS] = {0};
        double loss = 0;
        for (int part = 0; part < 3; part++) {
            CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
            CHECK_EQUAL(onr_trainer_progress(t.trainer)->step, step);
            REQUIRE_OK(reference_step(&t, step + 2 * part, 2 + part));
            reference_add_gradient(&t, step + 2 * part, 2 + part, (2.0 + part) / 9, gradient);
            loss += reference_loss(&t, step + 2 * part, 2 + part) * (2 + part) / 9;
        }
        reference_update(&t, gradient, 0.1);
        CHECK_NEAR(onr_trainer_progress(t.trainer)->loss, loss, REFERENCE_TOLERANCE);
        CHECK_EQUAL(onr_trainer_progress(t.trainer)->samples, 9);
    }
    CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
    CHECK_EQUAL(onr_trainer_counter(t.trainer, ONR_COUNTER_COMPILES), 1);
    onr_trainer_release(t.trainer);
}

TEST(accumulation, gives_the_step_of_one_batch_however_the_labels_are_spread)
{
    /* The first batch of two has no label at all, and the last of three has one sample. */
    for (int size = 2; size <= 5; size++) {
        for (onr_loss loss = ONR_LOSS_CROSS_ENTROPY; loss <= ONR_LOSS_OUTPUT; loss++) {
            reference_trainer t = reference_create((reference_design){.loss = loss});
            t.labels[0] = t.labels[1] = t.labels[3] = -100;
            reference_set(&t, ONR_SETTING_BATCH_SIZE, size);
            reference_set(&t, ONR_SETTING_ACCUMULATION, SAMPLES);
            REQUIRE_OK(reference_fit(&t, 1, NULL, NULL));
            CHECK_NEAR(onr_trainer_progress(t.trainer)->loss, reference_loss(&t, 0, SAMPLES),
                       REFERENCE_TOLERANCE);
            reference_learn(&t, 0, SAMPLES, 0.1);
            CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
            onr_trainer_release(t.trainer);
        }
    }
}

TEST(accumulation, the_remainder_of_an_epoch_is_a_step_of_its_own)
{
    reference_trainer t = reference_create((reference_design){0});
    reference_set(&t, ONR_SETTING_BATCH_SIZE, 2);
    reference_set(&t, ONR_SETTING_ACCUMULATION, 3);
    REQUIRE_OK(reference_fit(&t, 2, NULL, NULL));
    for (int epoch = 0; epoch < 2; epoch++) {
        reference_learn(&t, 0, 6, 0.1);
        reference_learn(&t, 6, 4, 0.1);
    }
    CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
    CHECK_EQUAL(onr_trainer_progress(t.trainer)->step, 4);
    onr_trainer_release(t.trainer);
}

TEST(accumulation, pending_batches_survive_switching_it_off)
{
    reference_trainer t = reference_create((reference_design){0});
    reference_set(&t, ONR_SETTING_ACCUMULATION, 5);
    REQUIRE_OK(reference_step(&t, 0, 4));
    reference_set(&t, ONR_SETTING_ACCUMULATION, 1);
    REQUIRE_OK(reference_step(&t, 4, 4));
    reference_learn(&t, 0, 8, 0.1);
    reference_step_both(&t, 5, 5);
    onr_trainer_release(t.trainer);
}

TEST(accumulation, a_weight_is_updated_if_any_batch_of_the_step_reached_it)
{
    /* Only the output reaches the bias. Both have the same gradient for w. */
    const char *const losses[][2] = {
        {"y", "product"}, {"product", "product"}, {"product", "y"}, {"y", "y"}};
    reference_trainer t = reference_create(
        (reference_design){.loss = ONR_LOSS_OUTPUT, .optimizer = ONR_OPTIMIZER_ADAMW});
    reference_set(&t, ONR_SETTING_ACCUMULATION, 2);
    reference_set(&t, ONR_SETTING_CLIP_NORM, 0.1);
    for (size_t step = 0; step < COUNT_OF(losses); step++) {
        double gradient[UNKNOWNS] = {0};
        int reaching = 0;
        for (int part = 0; part < 2; part++) {
            REQUIRE_OK(onr_trainer_set_loss(t.trainer, ONR_LOSS_OUTPUT, losses[step][part]));
            REQUIRE_OK(reference_step(&t, 5 * part, 5));
            reference_add_gradient(&t, 5 * part, 5, 0.5, gradient);
            reaching += losses[step][part][0] == 'y';
        }
        for (int i = BIAS_START; i < UNKNOWNS; i++) {
            gradient[i] = 0.5 * reaching / CLASSES;
            t.is_frozen[i] = reaching == 0;
        }
        reference_update(&t, gradient, 0.1);
        CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
    }
    onr_trainer_release(t.trainer);
}

/* ---- Schedules ---- */

typedef struct rate_log {
    int count;
    double rates[16];
} rate_log;

static bool log_rate(void *argument, const onr_progress *progress)
{
    rate_log *seen = argument;
    seen->rates[seen->count++] = progress->learning_rate;
    CHECK_EQUAL(progress->step, seen->count);
    CHECK_EQUAL(progress->total_steps, 6);
    return true;
}

TEST(schedules, rise_over_the_warm_up_and_then_fall)
{
    const double rates[][6] = {
        [ONR_SCHEDULE_CONSTANT] = {0.05, 0.1, 0.1, 0.1, 0.1, 0.1},
        [ONR_SCHEDULE_LINEAR] = {0.05, 0.1, 0.1, 0.075, 0.05, 0.025},
        [ONR_SCHEDULE_COSINE] = {0.05, 0.1, 0.1, 0.05 + 0.05 * M_SQRT1_2, 0.05,
                                 0.05 - 0.05 * M_SQRT1_2},
    };
    for (int i = 0; i < 6; i++) {
        onr_schedule schedule = i / 2;
        bool ends_by_steps = i % 2;
        reference_trainer t = reference_create((reference_design){0});
        REQUIRE_OK(onr_trainer_set_schedule(t.trainer, schedule));
        reference_set(&t, ONR_SETTING_WARMUP_STEPS, 2);
        reference_set(&t, ONR_SETTING_BATCH_SIZE, 4);
        reference_set(&t, ONR_SETTING_TOTAL_STEPS, ends_by_steps ? 6 : 0);
        rate_log seen = {0};
        REQUIRE_OK(reference_fit(&t, ends_by_steps ? INT64_MAX : 2, log_rate, &seen));
        CHECK_EQUAL(seen.count, 6);
        for (int step = 0; step < 6; step++) {
            CHECK_NEAR(seen.rates[step], rates[schedule][step], 1e-15);
            reference_learn(&t, step % 3 * 4, step % 3 == 2 ? 2 : 4, rates[schedule][step]);
        }
        CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
        CHECK_EQUAL(onr_trainer_counter(t.trainer, ONR_COUNTER_COMPILES), 1);
        onr_trainer_release(t.trainer);
    }
}

TEST(schedules, stay_at_zero_past_the_end)
{
    reference_trainer t = reference_create((reference_design){0});
    REQUIRE_OK(onr_trainer_set_schedule(t.trainer, ONR_SCHEDULE_COSINE));
    reference_set(&t, ONR_SETTING_TOTAL_STEPS, 1);
    reference_step_both(&t, 0, 4);
    REQUIRE_OK(reference_step(&t, 0, 4));
    REQUIRE_OK(reference_step(&t, 0, 4));
    CHECK_NEAR(reference_distance(&t), 0, REFERENCE_TOLERANCE);
    onr_trainer_release(t.trainer);
}
