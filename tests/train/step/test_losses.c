/* Each loss, with its gradient and its accuracy. */
#include <math.h>

#include "tests/train/reference_trainer.h"

static void step_twice_and_release(reference_trainer *t)
{
    reference_step_both(t, 0, 7);
    reference_step_both(t, 4, 6);
    onr_trainer_release(t->trainer);
}

TEST(losses, each_follows_its_formula)
{
    for (onr_loss loss = ONR_LOSS_CROSS_ENTROPY; loss <= ONR_LOSS_OUTPUT; loss++) {
        reference_trainer t = reference_create((reference_design){.loss = loss});
        step_twice_and_release(&t);
    }
}

TEST(losses, cross_entropy_smooths_labels_and_probabilities)
{
    for (int i = 0; i < 4; i++) {
        reference_trainer t = reference_create((reference_design){.takes_probabilities = i % 2});
        reference_set(&t, ONR_SETTING_LABEL_SMOOTHING, i < 2 ? 0 : 0.2);
        step_twice_and_release(&t);
    }
}

TEST(losses, ignored_labels_count_for_nothing)
{
    const double ignored[] = {-100, -1, 2, 255};
    for (size_t i = 0; i < COUNT_OF(ignored); i++) {
        reference_trainer t = reference_create((reference_design){0});
        reference_set(&t, ONR_SETTING_LABEL_SMOOTHING, 0.2);
        if (i > 0) {
            reference_set(&t, ONR_SETTING_IGNORE_INDEX, ignored[i]);
        }
        t.labels[1] = t.labels[2] = t.labels[5] = ignored[i];
        reference_step_both(&t, 1, 2);
        step_twice_and_release(&t);
    }
}

TEST(losses, labels_may_be_of_any_integer_type)
{
    const onr_type types[] = {ONR_TYPE_UINT8, ONR_TYPE_INT8,   ONR_TYPE_UINT16, ONR_TYPE_INT16,
                              ONR_TYPE_INT32, ONR_TYPE_UINT32, ONR_TYPE_UINT64};
    reference_trainer t = reference_create((reference_design){0});
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        onr_dataset *data = dataset_of(tensor_of(ONR_TYPE_FLOAT32, "10 3", t.inputs[0]),
                                       tensor_of(types[i], "10", t.labels));
        CHECK_OK(onr_trainer_evaluate(t.trainer, data));
        CHECK_NEAR(onr_trainer_progress(t.trainer)->loss, reference_loss(&t, 0, 10),
                   REFERENCE_TOLERANCE);
        onr_dataset_release(data);
    }
    onr_trainer_release(t.trainer);
}

TEST(losses, take_the_logits_beneath_probabilities)
{
    const reference_design designs[] = {
        {.activation = "Softmax"},
        {.activation = "LogSoftmax"},
        {.activation = "Sigmoid", .loss = ONR_LOSS_BINARY_CROSS_ENTROPY},
    };
    for (size_t i = 0; i < COUNT_OF(designs); i++) {
        reference_trainer t = reference_create(designs[i]);
        step_twice_and_release(&t);
    }
}

TEST(losses, may_be_of_an_inner_tensor)
{
    reference_trainer t =
        reference_create((reference_design){.activation = "Tanh", .loss = ONR_LOSS_MSE});
    REQUIRE_OK(reference_evaluate(&t));
    CHECK(fabs(onr_trainer_progress(t.trainer)->loss - reference_loss(&t, 0, SAMPLES)) > 0.01);
    REQUIRE_OK(onr_trainer_set_loss(t.trainer, ONR_LOSS_MSE, "y"));
    step_twice_and_release(&t);
}

/* ---- Given logits ---- */

/* Evaluates a model whose output is its input. Takes over the tensors. */
static onr_progress evaluate_logits(const char *sizes, onr_loss loss, onr_tensor *logits,
                                    onr_tensor *target)
{
    model_builder model = {0};
    builder_add_input(&model, "x", ONR_TYPE_FLOAT32, sizes);
    builder_add_node(&model, "Identity", "x", "y");
    builder_add_output(&model, "y");
    onr_trainer *trainer = builder_create_trainer(&model, NULL);
    onr_dataset *data = dataset_of(logits, target);
    CHECK_OK(onr_trainer_set_loss(trainer, loss, NULL));
    CHECK_OK(onr_trainer_evaluate(trainer, data));
    onr_progress metrics = *onr_trainer_progress(trainer);
    onr_dataset_release(data);
    onr_trainer_release(trainer);
    return metrics;
}

TEST(losses, the_axis_of_the_classes_follows_from_the_shapes)
{
    const double logits[] = {log(1), log(2), log(5), log(3), log(6), log(1)};
    const double labels[] = {1, 0, 0};
    const struct {
        const char *declared;
        const char *logits;
        const char *labels;
        double loss;
        double accuracy;
    } cases[] = {
        {"n 2 3", "1 2 3", "1 3", -log(3.0 / 4 * 2 / 8 * 5 / 6) / 3, 2.0 / 3},
        {"n 2 3", "1 2 3", "1 2", -log(2.0 / 8 * 3 / 10) / 2, 0},
        {"n 2 1 3", "1 2 1 3", "1 1 3", -log(3.0 / 4 * 2 / 8 * 5 / 6) / 3, 2.0 / 3},
        /* Where either axis would do, a dynamic one is taken for a length. */
        {"n 2 2", "1 2 2", "1 2", -log(5.0 / 6 * 2 / 5) / 2, 0.5},
        {"n length 2", "1 2 2", "1 2", -log(2.0 / 3 * 5 / 8) / 2, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        onr_progress metrics = evaluate_logits(cases[i].declared, ONR_LOSS_CROSS_ENTROPY,
                                               tensor_of(ONR_TYPE_FLOAT32, cases[i].logits, logits),
                                               tensor_of(ONR_TYPE_INT64, cases[i].labels, labels));
        CHECK_NEAR(metrics.loss, cases[i].loss, 1e-6);
        CHECK_NEAR(metrics.accuracy, cases[i].accuracy, 1e-12);
    }
}

TEST(losses, the_first_of_equal_logits_is_the_prediction)
{
    onr_progress metrics = evaluate_logits("n 2", ONR_LOSS_CROSS_ENTROPY,
                                           tensor_of(ONR_TYPE_FLOAT32, "4 2", (double[8]){0}),
                                           tensor_of(ONR_TYPE_BOOL, "4", (double[]){1, 0, 1, 1}));
    CHECK_NEAR(metrics.accuracy, 0.25, 0);
}

TEST(losses, extreme_logits_give_finite_losses)
{
    onr_progress metrics =
        evaluate_logits("n 3", ONR_LOSS_CROSS_ENTROPY,
                        tensor_of(ONR_TYPE_FLOAT32, "1 3", (double[]){-INFINITY, 0, 500}),
                        tensor_of(ONR_TYPE_INT64, "1", (double[]){1}));
    CHECK_NEAR(metrics.loss, 500, 1e-3);
    metrics = evaluate_logits("n", ONR_LOSS_BINARY_CROSS_ENTROPY,
                              tensor_of(ONR_TYPE_FLOAT32, "2", (double[]){-500, 500}),
                              tensor_of(ONR_TYPE_UINT8, "2", (double[]){1, 1}));
    CHECK_NEAR(metrics.loss, 250, 1e-3);
}
