/* A trainer of the linear model y = x w + b, and a reference in plain double arithmetic. The
 * reference's losses and optimizers follow PyTorch's documentation, and its gradients are finite
 * differences, so it shares nothing with the library. */
#ifndef TESTS_TRAIN_REFERENCE_TRAINER_H
#define TESTS_TRAIN_REFERENCE_TRAINER_H

#include "tests/train/model_builder.h"

enum {
    SAMPLES = 10,
    FEATURES = 3,
    CLASSES = 4,
    BIAS_START = FEATURES * CLASSES,
    UNKNOWNS = BIAS_START + CLASSES,
    SETTINGS = ONR_SETTING_TEMPERATURE + 1
};

typedef struct reference_design {
    onr_type type;          /* Of the model; float32 if it is left out. */
    const char *input;      /* "n 3" if it is left out. */
    const char *activation; /* An operator after y, or NULL. */
    onr_loss loss;
    onr_optimizer optimizer; /* SGD if it is left out. */
    bool takes_probabilities;
} reference_design;

typedef struct reference_trainer {
    reference_design design;
    onr_trainer *trainer;
    double settings[SETTINGS];
    double inputs[SAMPLES][FEATURES];
    double labels[SAMPLES];
    double targets[SAMPLES][CLASSES]; /* In [0, 1]. */
    double weights[UNKNOWNS];         /* w, and then b. */
    double first[UNKNOWNS];
    double second[UNKNOWNS];
    int updates[UNKNOWNS];
    bool is_frozen[UNKNOWNS];
} reference_trainer;

/* The learning rate is 0.1, and there is no shuffling. */
reference_trainer reference_create(reference_design design);

/* The model alone, for tests that add to it. */
void builder_add_linear(model_builder *model, onr_type type, const char *input,
                        const double *weights);

/* For both the trainer and the reference. */
void reference_set(reference_trainer *t, onr_setting setting, double number);

onr_dataset *reference_dataset(const reference_trainer *t, int first, int count);
double reference_loss(const reference_trainer *t, int first, int count);
double reference_accuracy(const reference_trainer *t, int first, int count);

/* Adds the gradient of these samples' loss, times `weight`. */
void reference_add_gradient(reference_trainer *t, int first, int count, double weight,
                            double gradient[UNKNOWNS]);
void reference_update(reference_trainer *t, const double gradient[UNKNOWNS], double learning_rate);

/* Both of the above. */
void reference_learn(reference_trainer *t, int first, int count, double learning_rate);

/* These run the trainer alone. */
onr_status reference_step(const reference_trainer *t, int first, int count);
onr_status reference_fit(const reference_trainer *t, int64_t epochs, onr_step_callback *callback,
                         void *argument);
onr_status reference_evaluate(const reference_trainer *t);

/* Steps both, and checks the loss and the weights. */
void reference_step_both(reference_trainer *t, int first, int count);

/* The largest difference between their weights. */
double reference_distance(const reference_trainer *t);

#define REFERENCE_TOLERANCE 2e-5

#endif
