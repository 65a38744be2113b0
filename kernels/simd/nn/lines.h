/* What this folder's files share: their entries in nn_loops, and the walks along rows and columns.
 *
 * A row's statistics pass through a chain of dependent instructions, which for a short row takes
 * longer than its elements do. So each pass covers a *batch* of rows, with a lane for each. */
#ifndef KERNELS_SIMD_NN_LINES_H
#define KERNELS_SIMD_NN_LINES_H

#include "base/arithmetic.h"
#include "kernels/nn/loops.h"
#include "kernels/simd/loops.h"

lines_loop FOR_ISA(softmax_rows), FOR_ISA(softmax_columns);
lines_loop FOR_ISA(normalize_rows), FOR_ISA(normalize_columns);
lines_loop FOR_ISA(measure_columns), FOR_ISA(rescale_columns);
void FOR_ISA(online_softmax)(const online_softmax_job *given);
void FOR_ISA(score_keys)(const online_softmax_job *job, const kv_rows *keys);
void FOR_ISA(add_values)(const values_job *given);
void FOR_ISA(scale_row)(float *output, const float *input, int64_t count, float factor);
void FOR_ISA(rotate)(const rotary_job *given);
void FOR_ISA(attend_to_token)(const token_job *given);
void FOR_ISA(step_cell)(const cell_job *job);
void FOR_ISA(reset_state)(const cell_job *job);
void FOR_ISA(step_cell_backward)(const cell_gradient_job *job);
void FOR_ISA(norm_gradient)(const row_gradient_job *given);
void FOR_ISA(softmax_gradient)(const row_gradient_job *job);
void FOR_ISA(cross_entropy)(const cross_entropy_job *job);
void FOR_ISA(adam)(const adam_job *given);
float FOR_ISA(dot)(const float *x, const float *y, int64_t count);
void FOR_ISA(score_gradients)(const online_softmax_job *job, float *gradients, const float *means);

enum {
    /* A long line is summed in pieces of this many terms, so that rounding does not pile up. */
    PIECE_TERMS = 64,
    BATCH_FLOATS = 4096 /* A batch stays in the L1 cache from pass to pass. */
};

INLINE int64_t rows_in_batch(int64_t length)
{
    return length * LANES <= BATCH_FLOATS ? LANES : divide_up(BATCH_FLOATS, length);
}

/* Lane i of the result is across_lanes() of vector i, of LANES that it overwrites. Each step halves
 * the number of vectors, and the lanes that each of the given ones has. */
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

/* The same for `count` vectors, LANES at most. The
 * other lanes repeat the first. No maximum may be NaN. */
vector FOR_ISA(sum_each)(const vector *vectors, int64_t count);
vector FOR_ISA(highest_each)(const vector *vectors, int64_t count);

/* Visits the whole vectors of a row, and then the rest. Both are inlined. */
INLINE void walk_row(void *state, int64_t length,
                     void (*visit)(void *state, int64_t first, int64_t count))
{
    int64_t first = 0;
    for (; first + LANES <= length; first += LANES) {
        visit(state, first, LANES);
    }
    if (first < length) {
        visit(state, first, length - first);
    }
}

/* Some neighbouring columns: `vectors` whole vectors, or one of `count` lanes. */
typedef struct strip {
    int64_t first;
    int vectors;
    int64_t count;
} strip;

INLINE vector load_strip(const float *row, strip part, int index)
{
    return load_some(row + part.first + index * LANES, part.count);
}

INLINE void store_strip(float *row, strip part, int index, vector x)
{
    store_some(row + part.first + index * LANES, x, part.count);
}

INLINE void walk_columns(const lines_job *given, void (*compute)(const lines_job *, strip))
{
    const lines_job job = *given;
    int64_t first = 0;
    for (; first + CHAINS * LANES <= job.count; first += CHAINS * LANES) {
        compute(&job, (strip){first, CHAINS, LANES});
    }
    for (; first < job.count; first += LANES) {
        compute(&job, (strip){first, 1, job.count - first});
    }
}

#endif
