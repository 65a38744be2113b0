/* A trainer's hyperparameters: their defaults, their ranges, and the learning rate that they give.
 */
#ifndef TRAIN_SETTINGS_H
#define TRAIN_SETTINGS_H

#include "onnxrun.h"

enum {
    SETTING_COUNT = ONR_SETTING_TEMPERATURE + 1
};

/* All zeros but for the optimizer stands for the defaults. */
typedef struct settings {
    onr_optimizer optimizer;
    onr_schedule schedule;
    double numbers[SETTING_COUNT];
    bool is_set[SETTING_COUNT];
} settings;

/* A number out of range is an error, and changes nothing. */
onr_status settings_set(settings *chosen, onr_setting which, double number);

double setting_number(const settings *chosen, onr_setting which);
int64_t setting_integer(const settings *chosen, onr_setting which);
bool setting_is_on(const settings *chosen, onr_setting which);

/* Checks what no single setting shows, for training that ends at `total_steps`, or 0 if unknown. */
onr_status settings_check(const settings *chosen, int64_t total_steps);

/* What learning rates are multiplied by, for the update that follows `steps_done` others. */
double settings_rate_factor(const settings *chosen, int64_t steps_done, int64_t total_steps);

#endif
