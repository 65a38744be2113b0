/* The update rules of SGD, Adam and AdamW, with PyTorch's meaning: the nodes of a plan, and the
 * scalars that feed them. */
#ifndef TRAIN_STEP_OPTIMIZER_H
#define TRAIN_STEP_OPTIMIZER_H

#include "train/parameters.h"
#include "train/settings.h"

typedef enum update_rule {
    RULE_SGD,
    RULE_MOMENTUM,
    RULE_NESTEROV,
    RULE_ADAM,
    RULE_ADAMW
} update_rule;

update_rule optimizer_rule(const settings *chosen);

/* Creates the moments that the rule needs, and drops the others. */
onr_status optimizer_prepare(update_rule rule, parameter_set *set);

/* `rate_factor` is the schedule's. */
void optimizer_set_scalars(const settings *chosen, double rate_factor, const parameter_set *set,
                           onr_tensor *scalars);

/* What the updates of all the weights share. */
typedef struct optimizer_step {
    update_rule rule;
    bool has_groups;
    value scalars;
    value gradient_scale; /* A scalar, for averaging and clipping. */
    value applies;        /* A bool scalar. If it is false, all state keeps its bits. */
} optimizer_step;

/* Replaces the value and the moments in `state` by their next values. */
void optimizer_update(const optimizer_step *shared, size_t weight, value gradient,
                      value state[STATE_KINDS]);

#endif
