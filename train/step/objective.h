/* What a trainer minimises: a built-in loss of one of the model's tensors, or an expression. It
 * owns its name, and holds the graph of every expression that it has had, since plans name their
 * nodes. All zeros is an objective that has not been set. */
#ifndef TRAIN_STEP_OBJECTIVE_H
#define TRAIN_STEP_OBJECTIVE_H

#include "engine/lazy/expression.h"
#include "onnx/load/model.h"
#include "train/data/targets.h"

typedef struct objective {
    onr_loss kind; /* ONR_LOSS_OUTPUT for an expression. */
    char *output;  /* NULL for an expression. */
    const onr_lazy *expression;
    expression_list variables;
    ARRAY(onr_graph *) graphs;
    int64_t revision; /* Changes when a trace made earlier would be wrong. */
} objective;

/* A failure of either leaves the objective as it was. `output` is NULL for the first. */
onr_status objective_set(objective *goal, const onnx_model *model, onr_loss kind,
                         const char *output);
onr_status objective_set_expression(objective *goal, const onnx_model *model,
                                    const onr_lazy *expression);
void objective_free(objective *goal);

/* For a variable of the expression. One that is neither has a value of its own. */
bool variable_is_target(const onr_lazy *variable);
bool variable_is_model_tensor(const onr_lazy *variable);

/* Fails if a variable stands for a tensor that the model does not have. */
onr_status variables_check_named(const expression_list *variables, const onnx_model *model);

/* Sets how the objective reads the dataset's target. It is an error if a needed one is missing. */
onr_status objective_targets(const objective *goal, const onr_dataset *data, int64_t ignore_index,
                             target_source *targets);

#endif
