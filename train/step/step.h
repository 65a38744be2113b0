/* One batch's work as one request: the forward pass and the loss, and for training the backward
 * pass and the update of all state in place. A description borrows all that it points to.
 *
 * The request's inputs are the model's, the extra ones below, the state of each weight, and the
 * variables of a lazy loss. Its outputs are the metrics, and then the updates. */
#ifndef TRAIN_STEP_STEP_H
#define TRAIN_STEP_STEP_H

#include "train/step/loss.h"
#include "train/step/objective.h"
#include "train/step/optimizer.h"

typedef enum extra_input {
    EXTRA_TARGET, /* There is one for each loss. */
    EXTRA_SCALARS = EXTRA_TARGET + MOST_LOSSES,
    /* Set for a model with a fixed batch size. Its first size is the number of rows that count, and
     * the others are padding. */
    EXTRA_VALID_ROWS,
    EXTRA_CLASS_WEIGHTS,
    EXTRA_LABELLED, /* Set if a sample has several labels. See loss_operands. */
    EXTRA_INPUTS
} extra_input;

typedef enum step_metric {
    METRIC_LOSS,
    METRIC_CORRECT,
    METRIC_LABELS,   /* Both are 0 if the loss has no classes. */
    METRIC_CLASSES,  /* Of each loss. */
    METRIC_OUTCOMES, /* Only in an evaluation. See loss_nodes. */
    METRIC_IS_VALID, /* If not, no state has changed. */
    METRIC_REACHED,  /* For each weight, whether it has a gradient. */
    METRICS
} step_metric;

/* Several ranks must sum their accumulators between the two halves of a step. */
typedef enum step_phase {
    PHASE_WHOLE,
    PHASE_GRADIENTS,
    PHASE_UPDATE /* Its only metric is METRIC_IS_VALID. */
} step_phase;

typedef struct step_description {
    const parameter_set *parameters;
    const onnx_model *callers_model; /* The parameters' model, as an expression would name it. */
    const objective *goal;
    const onr_tensor **inputs; /* step_input_count() of them. */
    bool has_labels[MOST_LOSSES];
    const onr_port *embedding; /* If set, the first loss is of this output. */

    /* The rest are zero for an evaluation. */
    bool trains;
    step_phase phase;
    update_rule rule;
    bool clips;
    bool accumulates;
    bool trains_batch_norm;
    bool drops_out;
    bool recomputes;
    bool is_on_device;
    bool scales_loss;
    bool streams; /* In PHASE_GRADIENTS, they are the last outputs: see train/gradient_stream.h. */
} step_description;

size_t step_input_count(const step_description *what);
size_t step_extra_input(const step_description *what, extra_input which);
size_t step_state_input(const step_description *what, size_t weight, state_kind kind);
size_t step_variable_input(const step_description *what, size_t variable);

/* Sets the inputs that follow the extra ones, and returns the number of outputs. */
size_t step_list_state(const step_description *what);

/* Replaces the text by all that the structure depends on, other than the inputs. */
void step_write_selection(const step_description *what, text *selection);

/* `model_inputs` are as for onnx_trace(). Errors stick to the graph. */
void step_build(const step_description *what, trace *t, const value *model_inputs, value *outputs);

#endif
