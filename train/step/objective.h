/* What a trainer minimises: built-in losses of the model's tensors, or an expression. It
 * owns its names, and holds the graph of every expression that it has had, since plans name their
 * nodes. All zeros is an objective that has not been set. */
#ifndef TRAIN_STEP_OBJECTIVE_H
#define TRAIN_STEP_OBJECTIVE_H

#include "engine/lazy/expression.h"
#include "onnx/load/model.h"
#include "train/data/targets.h"
#include "train/step/scalars.h"

typedef struct loss_term {
    onr_loss kind; /* ONR_LOSS_OUTPUT for an expression. */
    char *output;  /* NULL for an expression. */
    char *target;  /* NULL for the dataset's first. */
    double weight;
} loss_term;

typedef struct objective {
    loss_term terms[MOST_LOSSES];
    size_t term_count;
    bool names_output;         /* Otherwise the first term has the model's first. */
    onr_tensor *class_weights; /* Of the first term, or NULL. */
    const onr_lazy *expression;
    expression_list variables;
    ARRAY(onr_graph *) graphs;
    int64_t revision; /* Changes when a trace made earlier would be wrong. */
} objective;

/* A failure of any leaves the objective as it was. `output` is NULL for the first. */
onr_status objective_set(objective *goal, const onnx_model *model, onr_loss kind,
                         const char *output);
onr_status objective_set_expression(objective *goal, const onnx_model *model,
                                    const onr_lazy *expression);
onr_status objective_add(objective *goal, const onnx_model *model, onr_loss kind,
                         const char *output, const char *target, double weight);
onr_status objective_set_class_weights(objective *goal, onr_type type, const double *weights,
                                       size_t count);
void objective_free(objective *goal);

/* For a variable of the expression. One that is neither has a value of its own. */
bool variable_is_target(const onr_lazy *variable);
bool variable_is_model_tensor(const onr_lazy *variable);

/* Fails if a variable stands for a tensor that the model does not have. */
onr_status variables_check_named(const expression_list *variables, const onnx_model *model);

/* Sets how a term reads its target. It is an error if a needed one is missing. One that is made
 * from texts is left NULL. */
onr_status objective_targets(const objective *goal, size_t term, const onr_dataset *data,
                             int64_t ignore_index, target_source *targets);

#endif
