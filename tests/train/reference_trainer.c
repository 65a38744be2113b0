#include "tests/train/reference_trainer.h"

#include <math.h>
#include <stdio.h>

void builder_add_linear(model_builder *model, onr_type type, const char *input,
                        const double *weights)
{
    builder_add_input(model, "x", type, input);
    builder_add_weight(model, "w", tensor_of(type, "3 4", weights));
    builder_add_weight(model, "b", tensor_of(type, "4", weights ? weights + BIAS_START : NULL));
    builder_add_node(model, "MatMul", "x w", "product");
    builder_add_node(model, "Add", "product b", "y");
}

static void fill_in_numbers(reference_trainer *t)
{
    int64_t next = 0;
    for (int i = 0; i < UNKNOWNS; i++) {
        t->weights[i] = noise(next++);
    }
    for (int sample = 0; sample < SAMPLES; sample++) {
        t->labels[sample] = (sample * sample + sample / 3) % CLASSES;
        for (int i = 0; i < FEATURES; i++) {
            t->inputs[sample][i] = 2 * noise(next++);
        }
        for (int i = 0; i < CLASSES; i++) {
            t->targets[sample][i] = fabs(noise(next++));
        }
    }
}

reference_trainer reference_create(reference_design design)
{
    reference_trainer t = {.design = design};
    fill_in_numbers(&t);
    model_builder model = {0};
    builder_add_linear(&model, design.type ? design.type : ONR_TYPE_FLOAT32,
                       design.input ? design.input : "n 3", t.weights);
    if (design.activation) {
        builder_add_node(&model, design.activation, "y", "z");
    }
    builder_add_output(&model, design.activation ? "z" : "y");
    t.trainer = builder_create_trainer(&model, NULL);
    REQUIRE_OK(onr_trainer_set_loss(t.trainer, design.loss, NULL));
    REQUIRE_OK(onr_trainer_set_optimizer(t.trainer, design.optimizer));
    t.settings[ONR_SETTING_WEIGHT_DECAY] = design.optimizer == ONR_OPTIMIZER_ADAMW ? 0.01 : 0;
    t.settings[ONR_SETTING_BETA1] = 0.9;
    t.settings[ONR_SETTING_BETA2] = 0.999;
    t.settings[ONR_SETTING_EPSILON] = 1e-8;
    t.settings[ONR_SETTING_IGNORE_INDEX] = -100;
    reference_set(&t, ONR_SETTING_LEARNING_RATE, 0.1);
    reference_set(&t, ONR_SETTING_SHUFFLE, 0);
    return t;
}

void reference_set(reference_trainer *t, onr_setting setting, double number)
{
    t->settings[setting] = number;
    REQUIRE_OK(onr_trainer_set(t->trainer, setting, number));
}

static bool has_labels(const reference_trainer *t)
{
    return t->design.loss == ONR_LOSS_CROSS_ENTROPY && !t->design.takes_probabilities;
}

static onr_tensor *rows_of(onr_type type, int count, const char *rest, const double *elements)
{
    char sizes[32];
    (void)snprintf(sizes, sizeof sizes, "%d %s", count, rest);
    return tensor_of(type, sizes, elements);
}

onr_dataset *reference_dataset(const reference_trainer *t, int first, int count)
{
    return dataset_of(rows_of(ONR_TYPE_FLOAT64, count, "3", t->inputs[first]),
                      has_labels(t) ? rows_of(ONR_TYPE_INT64, count, "", t->labels + first)
                                    : rows_of(ONR_TYPE_FLOAT32, count, "4", t->targets[first]));
}

/* ---- Losses ---- */

static void predict(const reference_trainer *t, int sample, double y[CLASSES])
{
    for (int j = 0; j < CLASSES; j++) {
        y[j] = t->weights[BIAS_START + j];
        for (int i = 0; i < FEATURES; i++) {
            y[j] += t->inputs[sample][i] * t->weights[i * CLASSES + j];
        }
    }
}

static bool is_ignored(const reference_trainer *t, int sample)
{
    return has_labels(t) && t->labels[sample] == t->settings[ONR_SETTING_IGNORE_INDEX];
}

/* One class's part of a sample's loss. */
static double term(const reference_trainer *t, int sample, const double y[CLASSES], int j)
{
    double target = has_labels(t) ? t->labels[sample] == j : t->targets[sample][j];
    double smoothing = t->settings[ONR_SETTING_LABEL_SMOOTHING];
    double chance = 1 / (1 + exp(-y[j]));
    switch (t->design.loss) {
    case ONR_LOSS_CROSS_ENTROPY:
        chance = exp(y[j]) / (exp(y[0]) + exp(y[1]) + exp(y[2]) + exp(y[3]));
        return -(target * (1 - smoothing) + smoothing / CLASSES) * log(chance);
    case ONR_LOSS_BINARY_CROSS_ENTROPY:
        return -(target * log(chance) + (1 - target) * log(1 - chance)) / CLASSES;
    case ONR_LOSS_MSE:
        return pow(y[j] - target, 2) / CLASSES;
    case ONR_LOSS_L1:
        return fabs(y[j] - target) / CLASSES;
    default:
        return y[j] / CLASSES;
    }
}

double reference_loss(const reference_trainer *t, int first, int count)
{
    double sum = 0;
    int counted = 0;
    for (int sample = first; sample < first + count; sample++) {
        double y[CLASSES];
        predict(t, sample, y);
        for (int j = 0; j < CLASSES && !is_ignored(t, sample); j++) {
            sum += term(t, sample, y, j);
        }
        counted += !is_ignored(t, sample);
    }
    return counted ? sum / counted : 0;
}

static int largest(const double numbers[CLASSES])
{
    int best = 0;
    for (int j = 1; j < CLASSES; j++) {
        best = numbers[j] > numbers[best] ? j : best;
    }
    return best;
}

double reference_accuracy(const reference_trainer *t, int first, int count)
{
    double correct = 0;
    double counted = 0;
    for (int sample = first; sample < first + count; sample++) {
        double y[CLASSES];
        predict(t, sample, y);
        if (t->design.loss == ONR_LOSS_BINARY_CROSS_ENTROPY) {
            for (int j = 0; j < CLASSES; j++) {
                correct += (y[j] > 0) == (t->targets[sample][j] > 0.5);
                counted++;
            }
        } else if (t->design.loss == ONR_LOSS_CROSS_ENTROPY && !is_ignored(t, sample)) {
            correct +=
                largest(y) == (has_labels(t) ? t->labels[sample] : largest(t->targets[sample]));
            counted++;
        }
    }
    return counted > 0 ? correct / counted : NAN;
}

/* ---- Learning ---- */

void reference_add_gradient(reference_trainer *t, int first, int count, double weight,
                            double gradient[UNKNOWNS])
{
    const double nudge = 1e-6;
    for (int i = 0; i < UNKNOWNS; i++) {
        double middle = t->weights[i];
        t->weights[i] = middle + nudge;
        double above = reference_loss(t, first, count);
        t->weights[i] = middle - nudge;
        double below = reference_loss(t, first, count);
        t->weights[i] = middle;
        gradient[i] += t->is_frozen[i] ? 0 : weight * (above - below) / (2 * nudge);
    }
}

static double sgd_direction(reference_trainer *t, int i, double derivative)
{
    double momentum = t->settings[ONR_SETTING_MOMENTUM];
    t->first[i] = momentum * t->first[i] + derivative;
    return t->settings[ONR_SETTING_NESTEROV] != 0 ? derivative + momentum * t->first[i]
                                                  : t->first[i];
}

static double adam_direction(reference_trainer *t, int i, double derivative)
{
    double beta1 = t->settings[ONR_SETTING_BETA1];
    double beta2 = t->settings[ONR_SETTING_BETA2];
    t->updates[i]++;
    t->first[i] = beta1 * t->first[i] + (1 - beta1) * derivative;
    t->second[i] = beta2 * t->second[i] + (1 - beta2) * derivative * derivative;
    double mean = t->first[i] / (1 - pow(beta1, t->updates[i]));
    double square = t->second[i] / (1 - pow(beta2, t->updates[i]));
    return mean / (sqrt(square) + t->settings[ONR_SETTING_EPSILON]);
}

void reference_update(reference_trainer *t, const double gradient[UNKNOWNS], double learning_rate)
{
    double norm = 0;
    for (int i = 0; i < UNKNOWNS; i++) {
        norm = hypot(norm, gradient[i]);
    }
    double limit = t->settings[ONR_SETTING_CLIP_NORM];
    double clipping = limit > 0 ? fmin(1, limit / (norm + 1e-6)) : 1;
    for (int i = 0; i < UNKNOWNS; i++) {
        double derivative = gradient[i] * clipping;
        double decay = t->settings[ONR_SETTING_WEIGHT_DECAY] * t->weights[i];
        if (t->is_frozen[i]) {
            continue;
        }
        if (t->design.optimizer == ONR_OPTIMIZER_SGD) {
            t->weights[i] -= learning_rate * sgd_direction(t, i, derivative + decay);
        } else if (t->design.optimizer == ONR_OPTIMIZER_ADAM) {
            t->weights[i] -= learning_rate * adam_direction(t, i, derivative + decay);
        } else {
            t->weights[i] -= learning_rate * (decay + adam_direction(t, i, derivative));
        }
    }
}

void reference_learn(reference_trainer *t, int first, int count, double learning_rate)
{
    double gradient[UNKNOWNS] = {0};
    reference_add_gradient(t, first, count, 1, gradient);
    reference_update(t, gradient, learning_rate);
}

/* ---- The trainer ---- */

onr_status reference_step(const reference_trainer *t, int first, int count)
{
    onr_dataset *batch = reference_dataset(t, first, count);
    onr_status status = onr_trainer_step(t->trainer, batch);
    onr_dataset_release(batch);
    return status;
}

onr_status reference_fit(const reference_trainer *t, int64_t epochs, onr_step_callback *callback,
                         void *argument)
{
    onr_dataset *data = reference_dataset(t, 0, SAMPLES);
    onr_status status = onr_trainer_fit(t->trainer, data, epochs, callback, argument);
    onr_dataset_release(data);
    return status;
}

onr_status reference_evaluate(const reference_trainer *t)
{
    onr_dataset *data = reference_dataset(t, 0, SAMPLES);
    onr_status status = onr_trainer_evaluate(t->trainer, data);
    onr_dataset_release(data);
    return status;
}

void reference_step_both(reference_trainer *t, int first, int count)
{
    REQUIRE_OK(reference_step(t, first, count));
    const onr_progress *progress = onr_trainer_progress(t->trainer);
    CHECK_NEAR(progress->loss, reference_loss(t, first, count), REFERENCE_TOLERANCE);
    CHECK_NEAR(progress->accuracy, reference_accuracy(t, first, count), 1e-12);
    CHECK_EQUAL(progress->samples, count);
    reference_learn(t, first, count, t->settings[ONR_SETTING_LEARNING_RATE]);
    CHECK_NEAR(reference_distance(t), 0, REFERENCE_TOLERANCE);
}

double reference_distance(const reference_trainer *t)
{
    double actual[UNKNOWNS];
    read_weight(t->trainer, "w", actual);
    read_weight(t->trainer, "b", actual + BIAS_START);
    double distance = 0;
    for (int i = 0; i < UNKNOWNS; i++) {
        double difference = fabs(actual[i] - t->weights[i]);
        distance = isnan(difference) ? INFINITY : fmax(distance, difference);
    }
    return distance;
}
