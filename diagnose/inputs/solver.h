/* Finds sizes that turn a comparison around, such as the one on which a trace failed. */
#ifndef DIAGNOSE_INPUTS_SOLVER_H
#define DIAGNOSE_INPUTS_SOLVER_H

#include "diagnose/inputs/axes.h"

/* A size for one variable, or for an image's height and width together. */
typedef struct move {
    int first;
    int second; /* Or NO_VARIABLE. */
    int64_t size;
} move;

typedef ARRAY(move) move_list;

void move_apply(input_axes *axes, move change);

/* Appends the moves that would make a guard fail, the most natural first. `variable_of` has an
 * entry for each symbol of the guard's table. The sizes are left as they were. */
onr_status solve_guard(input_axes *axes, const guard *held, const int *variable_of,
                       move_list *moves);

/* Where the caller has fixed a sum, such as a mask's length, chooses terms that add up to it. */
void solve_formulas(input_axes *axes);

#endif
