/* Traces a model on trial inputs, to learn how far it gets, what would take it further, and what it
 * does with their elements. Nothing is compiled or run but what the trace must force, and the
 * model's own plans and counters are left alone. */
#ifndef DIAGNOSE_INPUTS_TRIAL_H
#define DIAGNOSE_INPUTS_TRIAL_H

#include "diagnose/inputs/solver.h"
#include "diagnose/inputs/uses.h"
#include "engine/model.h"

typedef struct trial {
    const onr_model *model;
    input_axes *axes;
    cache *cache;
    session *session;
    int64_t count; /* Of traces so far. */
    const onr_tensor *const *inputs;

    /* What the latest trace found. */
    bool has_begun;
    onr_status outcome; /* ONR_ERROR_INPUT if other sizes might help. */
    size_t progress;
    input_use *uses;     /* By input. */
    move_list moves;     /* That might get past its failure, the likeliest first. */
    size_t direct_moves; /* How many of them answer its very last comparison. */
} trial;

/* Close it even after a failure. */
onr_status trial_open(trial *attempt, const onr_model *model, input_axes *axes);
void trial_close(trial *attempt);

/* `inputs` are at the present sizes of the axes. That the model refuses them is no failure. */
onr_status trial_trace(trial *attempt, const onr_tensor *const *inputs);

#endif
