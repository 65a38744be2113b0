/* What the files of this folder give to its table; kernels/simd.h describes each. Every instruction
 * set's copy has that set's name as a suffix. */
#ifndef KERNELS_SIMD_LOOPS_H
#define KERNELS_SIMD_LOOPS_H

#include "kernels/simd.h"
#include "kernels/simd/vector.h"

#define JOIN_NAMES(name, isa) name##_##isa
#define WITH_SUFFIX(name, isa) JOIN_NAMES(name, isa)
#define FOR_ISA(name) WITH_SUFFIX(name, ISA)

extern pointwise_loop *const FOR_ISA(pointwise_loops)[POINTWISE_COUNT];
void FOR_ISA(product)(const product_job *job);
void FOR_ISA(depthwise)(const depthwise_job *job);
void FOR_ISA(transform_inputs)(float *points, int64_t point_stride, const float *const *pixels,
                               int64_t first, int64_t count);
void FOR_ISA(transform_filters)(float *points, int64_t point_stride, const float *taps,
                                int64_t tap_stride, int64_t count, int row);
void FOR_ISA(transform_outputs)(const patch_job *job);
void FOR_ISA(fold_rows)(const fold_job *job);
float FOR_ISA(fold_row)(fold_kind kind, const float *input, int64_t count);
void FOR_ISA(softmax)(float *output, const float *input, int64_t count);
void FOR_ISA(log_softmax)(float *output, const float *input, int64_t count);
float FOR_ISA(weigh_scores)(const scores_job *job);
void FOR_ISA(scale_row)(float *output, const float *input, int64_t count, float factor);
void FOR_ISA(normalize)(float *output, const float *input, int64_t count, const float *scale,
                        const float *bias, float epsilon);

/* Finishes and stores a column of sums, `count` lanes wide. The first belongs at output[place], in
 * this column, and each of the others a stride further on. */
INLINE void finish_sums(const finish *last, vector *sums, int sum_count, float *output,
                        int64_t place, int64_t stride, int64_t column, int64_t count)
{
    if (last->bias) {
        vector bias = load_some(last->bias + column, count);
        UNROLLED
        for (int i = 0; i < sum_count; i++) {
            sums[i] += bias;
        }
    }
    if (last->residual) {
        UNROLLED
        for (int i = 0; i < sum_count; i++) {
            sums[i] += load_some(last->residual + place + i * stride, count);
        }
    }
    if (last->clamps) {
        UNROLLED
        for (int i = 0; i < sum_count; i++) {
            sums[i] = at_most(at_least(sums[i], splat(last->low)), splat(last->high));
        }
    }
    UNROLLED
    for (int i = 0; i < sum_count; i++) {
        store_some(output + place + i * stride, sums[i], count);
    }
}

/* The same, when only the first `wanted` sums have a place. */
INLINE void finish_some_sums(const finish *last, vector *sums, int sum_count, int64_t wanted,
                             float *output, int64_t place, int64_t stride, int64_t column,
                             int64_t count)
{
    if (wanted >= sum_count) {
        finish_sums(last, sums, sum_count, output, place, stride, column, count);
        return;
    }
    UNROLLED
    for (int i = 0; i < sum_count - 1; i++) {
        if (i < wanted) {
            finish_sums(last, &sums[i], 1, output, place + i * stride, stride, column, count);
        }
    }
}

#endif
