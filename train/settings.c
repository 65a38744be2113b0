#include "train/settings.h"

#include <float.h>
#include <math.h>

#include "base/error.h"

/* Every whole number up to this is exact in a double. */
#define LARGEST_WHOLE 0x1p53

typedef struct range {
    const char *words;
    double lowest;
    double highest;
    bool is_whole;
} range;

/* Floating-point settings must fit in float32, which is how most plans receive them. */
static const range not_negative = {"0 or more, and finite", 0, FLT_MAX, false};
static const range positive = {"more than 0, and finite", FLT_MIN, FLT_MAX, false};
static const range fraction = {"from 0 to 1", 0, 1, false};
static const range below_one = {"at least 0 and less than 1", 0, 1 - DBL_EPSILON, false};
static const range on_or_off = {"0 or 1", 0, 1, true};
static const range zero_or_more = {"a whole number, 0 or more", 0, LARGEST_WHOLE, true};
static const range one_or_more = {"a whole number, 1 or more", 1, LARGEST_WHOLE, true};
static const range any_whole = {"a whole number", -LARGEST_WHOLE, LARGEST_WHOLE, true};

static const struct setting_row {
    const char *name;
    double usual;
    const range *allowed;
} rows[SETTING_COUNT] = {
    [ONR_SETTING_LEARNING_RATE] = {"the learning rate", 0.001, &not_negative},
    [ONR_SETTING_WEIGHT_DECAY] = {"the weight decay", 0.01, &not_negative},
    [ONR_SETTING_MOMENTUM] = {"the momentum", 0, &not_negative},
    [ONR_SETTING_NESTEROV] = {"the Nesterov switch", 0, &on_or_off},
    [ONR_SETTING_BETA1] = {"beta1", 0.9, &below_one},
    [ONR_SETTING_BETA2] = {"beta2", 0.999, &below_one},
    [ONR_SETTING_EPSILON] = {"epsilon", 1e-8, &positive},
    [ONR_SETTING_CLIP_NORM] = {"the norm to clip gradients to", 0, &not_negative},
    [ONR_SETTING_ACCUMULATION] = {"the number of batches to accumulate", 1, &one_or_more},
    [ONR_SETTING_WARMUP_STEPS] = {"the number of warm-up steps", 0, &zero_or_more},
    [ONR_SETTING_TOTAL_STEPS] = {"the total number of steps", 0, &zero_or_more},
    [ONR_SETTING_LABEL_SMOOTHING] = {"label smoothing", 0, &fraction},
    [ONR_SETTING_IGNORE_INDEX] = {"the label to ignore", -100, &any_whole},
    [ONR_SETTING_BATCH_SIZE] = {"the batch size", 32, &one_or_more},
    [ONR_SETTING_SHUFFLE] = {"the shuffling switch", 1, &on_or_off},
    [ONR_SETTING_TRAIN_BATCH_NORM] = {"the batch-norm switch", 0, &on_or_off},
    [ONR_SETTING_DROPOUT] = {"the dropout switch", 1, &on_or_off},
    [ONR_SETTING_RECOMPUTE] = {"the recomputation switch", 0, &on_or_off},
    [ONR_SETTING_TEMPERATURE] = {"the temperature", 0.05, &positive},
};

onr_status settings_set(settings *chosen, onr_setting which, double number)
{
    if ((unsigned)which >= SETTING_COUNT) {
        return fail(ONR_ERROR_ARGUMENT, "unknown setting %d", (int)which);
    }
    const range *allowed = rows[which].allowed;
    bool is_inside = number >= allowed->lowest && number <= allowed->highest;
    if (!is_inside || (allowed->is_whole && number != floor(number))) {
        return fail(ONR_ERROR_ARGUMENT, "%s must be %s, not %g", rows[which].name, allowed->words,
                    number);
    }
    chosen->numbers[which] = number;
    chosen->is_set[which] = true;
    return ONR_OK;
}

double setting_number(const settings *chosen, onr_setting which)
{
    if (chosen->is_set[which]) {
        return chosen->numbers[which];
    }
    bool is_absent = which == ONR_SETTING_WEIGHT_DECAY && chosen->optimizer != ONR_OPTIMIZER_ADAMW;
    return is_absent ? 0 : rows[which].usual;
}

int64_t setting_integer(const settings *chosen, onr_setting which)
{
    return (int64_t)setting_number(chosen, which);
}

bool setting_is_on(const settings *chosen, onr_setting which)
{
    return setting_number(chosen, which) != 0;
}

onr_status settings_check(const settings *chosen, int64_t total_steps)
{
    if (chosen->optimizer == ONR_OPTIMIZER_SGD && setting_is_on(chosen, ONR_SETTING_NESTEROV) &&
        !setting_is_on(chosen, ONR_SETTING_MOMENTUM)) {
        return fail(ONR_ERROR_ARGUMENT, "Nesterov's method needs a momentum of more than 0");
    }
    if (chosen->schedule != ONR_SCHEDULE_CONSTANT && total_steps == 0) {
        return fail(ONR_ERROR_ARGUMENT,
                    "a linear or cosine schedule needs the total number of steps to be set");
    }
    return ONR_OK;
}

double settings_rate_factor(const settings *chosen, int64_t steps_done, int64_t total_steps)
{
    int64_t warmup = setting_integer(chosen, ONR_SETTING_WARMUP_STEPS);
    if (steps_done < warmup) {
        return (double)(steps_done + 1) / (double)warmup;
    }
    if (chosen->schedule == ONR_SCHEDULE_CONSTANT) {
        return 1;
    }
    if (steps_done >= total_steps) {
        return 0;
    }
    double part = (double)(steps_done - warmup) / (double)(total_steps - warmup);
    return chosen->schedule == ONR_SCHEDULE_LINEAR ? 1 - part : (1 + cos(M_PI * part)) / 2;
}
