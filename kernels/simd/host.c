/* The loops that host functions borrow. */
#include "graph/ops/host/loops.h"
#include "kernels/simd/loops.h"

enum {
    SWEEP_ROWS = SWEEP_VECTORS * LANES
};

INLINE vector_bits apply_test(const sweep_test *test, vector_bits keys, vector_bits positions)
{
    const vector_mask offsets = (vector_mask)(keys - test->low);
#ifdef ISA_AVX512
    /* GCC would move each mask to a vector and back. */
    __mmask16 moves = _mm512_cmplt_epi32_mask((__m512i)offsets, _mm512_set1_epi32(test->bound));
    moves = _mm512_mask_cmpeq_epi32_mask(moves, (__m512i)positions,
                                         _mm512_set1_epi32((int32_t)test->from));
    return (vector_bits)_mm512_mask_mov_epi32((__m512i)positions, moves,
                                              _mm512_set1_epi32((int32_t)test->to));
#else
    const vector_mask moves = (offsets < test->bound) & (positions == test->from);
    return positions ^ ((vector_bits)moves & (test->from ^ test->to));
#endif
}

static void sweep_trees(const sweep_job *job)
{
    for (int64_t tree = 0; tree < job->tree_count; tree++) {
        const sweep_tree *own = &job->trees[tree];
        vector_bits positions[SWEEP_VECTORS];
        UNROLLED
        for (int i = 0; i < SWEEP_VECTORS; i++) {
            positions[i] = own->start + (vector_bits){0};
        }
        const sweep_test *test = job->tests + own->first_test;
        for (const sweep_test *end = test + own->test_count; test < end; test++) {
            const float *keys = (const float *)job->keys + test->keys;
            UNROLLED
            for (int i = 0; i < SWEEP_VECTORS; i++) {
                positions[i] = apply_test(test, (vector_bits)load(keys + i * LANES), positions[i]);
            }
        }
        UNROLLED
        for (int i = 0; i < SWEEP_VECTORS; i++) {
            store((float *)job->leaves + tree * SWEEP_ROWS + i * LANES, (vector)positions[i]);
        }
    }
}

const host_loops FOR_ISA(host_loops) = {SWEEP_ROWS, sweep_trees};
