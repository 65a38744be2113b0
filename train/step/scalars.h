/* The numbers that may differ from one step to the next. They are one vector, an input of the plan,
 * so that changing them compiles nothing. The host does their arithmetic, in double. */
#ifndef TRAIN_STEP_SCALARS_H
#define TRAIN_STEP_SCALARS_H

#include "base/tensor/types.h"
#include "graph/build.h"
#include "train/data/samples.h"

enum {
    MOST_LOSSES = 8
};

typedef enum step_scalar {
    SCALAR_HIGHEST_LABEL, /* There is one of these, and of the next, for each loss. */
    SCALAR_LOSS_WEIGHT = SCALAR_HIGHEST_LABEL + MOST_LOSSES,
    SCALAR_SMOOTHING = SCALAR_LOSS_WEIGHT + MOST_LOSSES,
    SCALAR_TEMPERATURE,
    SCALAR_LOSS_SCALE,
    SCALAR_ENDS_SUM,  /* 1 for the last batch of a step, otherwise 0. */
    SCALAR_SUM_SCALE, /* Makes the step's sum of gradients a mean. */
    SCALAR_CLIP_NORM,
    SCALAR_SHARE,       /* The weight in that sum of this rank's part of this batch. */
    SCALAR_FIRST_DECAY, /* Beta1, or the momentum. */
    SCALAR_FIRST_GAIN,
    SCALAR_SECOND_DECAY,
    SCALAR_SECOND_GAIN, /* Of the gradient before it is squared. */
    SCALAR_EPSILON,

    /* Each weight has its own of these, since weights may join the training at different steps, and
     * may be in groups. */
    SCALAR_HAS_SUM, /* 1 if its accumulator holds earlier batches of this step, otherwise 0. */
    SCALAR_STEP_SIZE,
    SCALAR_SECOND_CORRECTION,
    SCALAR_LEARNING_RATE,
    SCALAR_COUPLED_DECAY,   /* What is added to the gradient, for each unit of the weight. */
    SCALAR_DECOUPLED_DECAY, /* What the weight is multiplied by: 1, but for AdamW. */
    SCALAR_KINDS
} step_scalar;

/* Where one of the last kinds is for a weight. The vector ends where a further weight would start.
 */
static inline int64_t weight_scalar(size_t weight, step_scalar kind)
{
    return (int64_t)weight * (SCALAR_KINDS - SCALAR_HAS_SUM) + kind;
}

static inline void scalar_set(onr_tensor *scalars, int64_t place, double number)
{
    store_doubles(scalars->type, element_address(scalars, place), 1, 1, &number);
}

static inline value scalar_at(value scalars, int64_t place, onr_type type)
{
    return ir_cast(ir_pick(scalars, 0, place), type);
}

#endif
