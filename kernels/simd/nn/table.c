/* This instruction set's table of nn_loops, and the functions that its loops share. */
#include "kernels/simd/nn/lines.h"

INLINE vector across_some(vector (*combine)(vector, vector), const vector *vectors, int64_t count)
{
    if (count == 1) {
        return splat(across_lanes(combine, *vectors));
    }
    vector copies[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        copies[i] = vectors[i < count ? i : 0];
    }
    return across_each(combine, copies);
}

vector FOR_ISA(sum_each)(const vector *vectors, int64_t count)
{
    return across_some(plus, vectors, count);
}

vector FOR_ISA(highest_each)(const vector *vectors, int64_t count)
{
    return across_some(at_least, vectors, count);
}

const nn_loops FOR_ISA(nn_loops) = {
    .softmax_rows = FOR_ISA(softmax_rows),
    .softmax_columns = FOR_ISA(softmax_columns),
    .normalize_rows = FOR_ISA(normalize_rows),
    .normalize_columns = FOR_ISA(normalize_columns),
    .measure_columns = FOR_ISA(measure_columns),
    .rescale_columns = FOR_ISA(rescale_columns),
    .online_softmax = FOR_ISA(online_softmax),
    .score_keys = FOR_ISA(score_keys),
    .add_values = FOR_ISA(add_values),
    .scale_row = FOR_ISA(scale_row),
    .rotate = FOR_ISA(rotate),
    .attend_to_token = FOR_ISA(attend_to_token),
    .step_cell = FOR_ISA(step_cell),
    .reset_state = FOR_ISA(reset_state),
    .step_cell_backward = FOR_ISA(step_cell_backward),
    .norm_gradient = FOR_ISA(norm_gradient),
    .softmax_gradient = FOR_ISA(softmax_gradient),
    .cross_entropy = FOR_ISA(cross_entropy),
    .adam = FOR_ISA(adam),
    .dot = FOR_ISA(dot),
    .score_gradients = FOR_ISA(score_gradients),
};
