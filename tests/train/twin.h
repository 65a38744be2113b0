/* A trainer of the linear model y = x w + b, and its twin in plain double arithmetic. The twin's
 * losses and optimizers follow PyTorch's documentation, and its gradients are finite differences,
 * so it shares nothing with the library. */
#ifndef TESTS_TRAIN_TWIN_H
#define TESTS_TRAIN_TWIN_H

#include "tests/train/sketch.h"

enum {
    SAMPLES = 10,
    FEATURES = 3,
    CLASSES = 4,
    BIAS_START = FEATURES * CLASSES,
    UNKNOWNS = BIAS_START + CLASSES,
    SETTINGS = ONR_SETTING_DROPOUT + 1
};

typedef struct twin_design {
    onr_type type;          /* Of the model; float32 if it is left out. */
    const char *input;      /* "n 3" if it is left out. */
    const char *activation; /* An operator after y, or NULL. */
    onr_loss loss;
    onr_optimizer optimizer; /* SGD if it is left out. */
    bool takes_probabilities;
} twin_design;

typedef struct twin {
    twin_design design;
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
} twin;

/* The learning rate is 0.1, and there is no shuffling. */
twin twin_create(twin_design design);

/* The model alone, for tests that add to it. */
void sketch_linear(sketch *model, onr_type type, const char *input, const double *weights);

/* For both the trainer and its twin. */
void twin_set(twin *t, onr_setting setting, double number);

onr_dataset *twin_dataset(const twin *t, int first, int count);
double twin_loss(const twin *t, int first, int count);
double twin_accuracy(const twin *t, int first, int count);

/* Adds the gradient of these samples' loss, times `weight`. */
void twin_add_gradient(twin *t, int first, int count, double weight, double gradient[UNKNOWNS]);
void twin_update(twin *t, const double gradient[UNKNOWNS], double learning_rate);

/* Both of the above. */
void twin_learn(twin *t, int first, int count, double learning_rate);

/* These run the trainer alone. */
onr_status twin_step(const twin *t, int first, int count);
onr_status twin_fit(const twin *t, int64_t epochs, onr_step_callback *callback, void *argument);
onr_status twin_evaluate(const twin *t);

/* Steps both, and checks the loss and the weights. */
void twin_step_both(twin *t, int first, int count);

/* The largest difference between their weights. */
double twin_distance(const twin *t);

#define TWIN_TOLERANCE 2e-5

#endif
