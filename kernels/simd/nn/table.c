/* This instruction set's table of nn_loops, and the functions that its loops share. */
#include "kernels/simd/nn/lines.h"

/* Each step halves the number of vectors, and the lanes that each of the given ones has. */
INLINE vector across_each(vector (*combine)(vector, vector), vector *vectors)
{
    UNROLLED
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        vector_mask is_upper = {0};
        UNROLLED
        for (int lane = 0; lane < LANES; lane++) {
            is_upper[lane] = lane & distance ? -1 : 0;
        }
        UNROLLED
        for (int i = 0; i < distance; i++) {
            const vector lower = vectors[i];
            const vector upper = vectors[i + distance];
            vectors[i] = combine(select_lanes(is_upper, upper, lower),
                                 swap_lanes(select_lanes(is_upper, lower, upper), distance));
        }
    }
    return vectors[0];
}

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
    .online_softmax = FOR_ISA(online_softmax),
    .score_keys = FOR_ISA(score_keys),
    .scale_row = FOR_ISA(scale_row),
    .rotate = FOR_ISA(rotate),
    .attend_to_token = FOR_ISA(attend_to_token),
    .step_cell = FOR_ISA(step_cell),
    .reset_state = FOR_ISA(reset_state),
};
