/* A model's weights as a trainer holds them: which are trained, and the state of those that change.
 * A set borrows its model and owns its tensors.
 *
 * State is float32, or float64 for a float64 weight. That of a convolution's weight is kept as
 * [out, kernel..., in], the order in which kernels make its gradient, so that an update is one
 * contiguous pass. */
#ifndef TRAIN_PARAMETERS_H
#define TRAIN_PARAMETERS_H

#include "onnx/weights/weights.h"

typedef enum state_kind {
    STATE_VALUE,
    STATE_FIRST_MOMENT, /* Or SGD's velocity. */
    STATE_SECOND_MOMENT,
    STATE_ACCUMULATOR,
    STATE_KINDS
} state_kind;

typedef struct parameter {
    const onnx_weight *weight;
    origin update_origin; /* Names the steps of its update in a plan. */
    weight_role role;
    bool is_doubtful;
    /* A matrix that the file holds twice is *tied* to its first copy, which alone is trained and
     * has state. This is how far back that owner is, or 0. */
    int64_t owner_distance;
    bool is_transposed; /* From its owner. */

    bool is_trained;
    int chosen_by;        /* The number of the selection, from 1, or 0 if by default. */
    int64_t updates;      /* How many the moments have seen, for Adam's bias correction. */
    bool has_sum;         /* A batch of the present step has given it a gradient. */
    double learning_rate; /* Both are negative unless it has its own. */
    double weight_decay;
    /* The value at which it was frozen, in the model's own form, or NULL if that is the model's. */
    onr_tensor *frozen;
    onr_tensor *state[STATE_KINDS]; /* Each is NULL until it is needed. */
} parameter;

typedef struct parameter_set {
    const onnx_model *model;
    const device *device; /* Where the state is. */
    parameter *items;     /* One for each of the model's weights. */
    size_t count;
    onr_type float_type; /* The widest type of any state. */
    int selections;
    bool has_groups;  /* Some weight has its own rate or decay. */
    int64_t revision; /* Changes when a trace made earlier would be wrong. */
} parameter_set;

static inline const parameter *parameter_owner(const parameter *p)
{
    return p - p->owner_distance;
}

/* After a failure of either the set must still be freed. The second takes the roles of another set,
 * but not its ties, choices or state. */
onr_status parameters_create(const onnx_model *model, const device *place, parameter_set *set);
onr_status parameters_create_like(const parameter_set *other, parameter_set *set);
void parameters_free(parameter_set *set);

onr_status parameters_select(parameter_set *set, const char *pattern);
onr_status parameters_freeze(parameter_set *set, const char *pattern);
/* `which` is the learning rate or the weight decay. */
onr_status parameters_set_own(parameter_set *set, const char *pattern, onr_setting which,
                              double number);

/* Makes the weights that an adaptation added the only ones that are trained by default. */
void parameters_prefer_added(parameter_set *set);

/* Swaps the choices and the state with those of another set for the same model. */
void parameters_exchange(parameter_set *set, parameter_set *other);

bool parameters_has_trained(const parameter_set *set);

/* Gives a value to each weight that is to change, and makes those that no longer do constants. */
onr_status parameters_prepare_values(parameter_set *set, bool updates_statistics);

/* Gives each trained weight zeroed state of this kind, unless it has it; or takes it away. */
onr_status parameters_prepare_state(parameter_set *set, state_kind kind, bool is_needed);

void parameters_forget_moments(parameter_set *set);

/* Sets the type, rank and shape that the state has. */
void parameter_state_form(const parameter *p, onr_tensor *form);

/* Recycles `copy` to hold the present value, in the model's own type and shape. */
onr_status parameter_export(const parameter *p, onr_tensor **copy);

/* What the model is to see of a value shaped as the parameter's state, and the reverse. */
value parameter_to_model(const parameter *p, value held);
value parameter_from_model(const parameter *p, value seen);

/* Creates a list with the value of each weight that has changed, in the model's form, and otherwise
 * NULL. It is to be released even after a failure. */
onr_status parameters_list_changed(const parameter_set *set, onr_tensor ***changed);
void parameters_release_list(const parameter_set *set, onr_tensor **changed);

#endif
