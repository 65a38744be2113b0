/* The composites that only training needs: the gradients of the norms and of softmax, cross-entropy
 * with its gradient, and Adam's update. None takes 16-bit floats, and the caller has checked the
 * shapes. */
#ifndef GRAPH_COMPOSITES_TRAINING_H
#define GRAPH_COMPOSITES_TRAINING_H

#include "graph/graph.h"

/* OP_NORM_GRADIENT. Operands: a norm's x and scale, and its cotangent. Integers: the norm's opcode,
 * and the result. Doubles: epsilon. */
enum {
    NORM_BY_INPUT,
    NORM_BY_SCALE,
    /* For each row, what the norm subtracts and then multiplies by. Only the next function makes
     * these two. */
    NORM_MEAN,
    NORM_FACTOR
};

/* The gradient by the scale as a sum over the rows, for a back end whose kernel takes a row at a
 * time. Any other node is returned as it is. */
value expand_gradient_by_scale(value n);

/* OP_SOFTMAX_GRADIENT. Operands: the result of a softmax or a log-softmax, and its cotangent.
 * Integers: the axis, and that node's opcode. */

/* The operands of OP_CROSS_ENTROPY. A row's target for each class is that class's floor, plus the
 * row's peak for its label. So these say label smoothing, class weights and the mean. */
enum {
    ENTROPY_LOGITS, /* [..., classes], of which there is at least one. */
    ENTROPY_LABELS, /* [..., 1], as floats. A negative one makes its row count for nothing. */
    ENTROPY_PEAKS,  /* [..., 1] */
    ENTROPY_FLOORS, /* [classes] */
    ENTROPY_OPERANDS
};

/* Its results. */
enum {
    ENTROPY_GRADIENT, /* Of the sum of the losses, by the logits. */
    ENTROPY_LOSSES    /* [..., 1] */
};

value ir_cross_entropy(const value operands[ENTROPY_OPERANDS], int result);

/* The operands of OP_ADAM. Its results are the next values of the first three. */
enum {
    ADAM_WEIGHT,
    ADAM_FIRST_MOMENT,
    ADAM_SECOND_MOMENT,
    ADAM_GRADIENT,
    ADAM_RESULTS = ADAM_GRADIENT,

    /* The rest are scalars. With g = gradient * scale + weight * coupled decay,
     *
     *     first = first * first decay + g * first gain
     *     second = second * second decay + (g * second gain)^2
     *     weight = weight * decoupled decay - step size * first / (sqrt(second) * correction +
     * epsilon)
     */
    ADAM_SCALE,
    ADAM_COUPLED_DECAY,
    ADAM_FIRST_DECAY,
    ADAM_FIRST_GAIN,
    ADAM_SECOND_DECAY,
    ADAM_SECOND_GAIN,
    ADAM_DECOUPLED_DECAY,
    ADAM_STEP_SIZE,
    ADAM_CORRECTION,
    ADAM_EPSILON,
    ADAM_APPLIES, /* A bool. If it is false, all three keep their bits. */
    ADAM_OPERANDS
};

value ir_adam(const value operands[ADAM_OPERANDS], int result);

#endif
