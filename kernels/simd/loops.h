/* The loops that this folder's files give to table.c, which kernels/simd.h describes, and the
 * in-register epilogue that they share. Each instruction set's copy of a function has that set's
 * name as a suffix. */
#ifndef KERNELS_SIMD_LOOPS_H
#define KERNELS_SIMD_LOOPS_H

#include "kernels/simd.h"
#include "kernels/simd/vector.h"

#define JOIN_NAMES(name, isa) name##_##isa
#define WITH_SUFFIX(name, isa) JOIN_NAMES(name, isa)
#define FOR_ISA(name) WITH_SUFFIX(name, ISA)

extern pointwise_loop *const FOR_ISA(pointwise_loops)[POINTWISE_COUNT];
extern const struct element_loops FOR_ISA(element_loops);
extern const struct data_loops FOR_ISA(data_loops);
extern const struct math_loops FOR_ISA(math_loops);
extern const struct vision_loops FOR_ISA(vision_loops);
extern const struct gemm_loops FOR_ISA(gemm_loops);
extern const struct nn_loops FOR_ISA(nn_loops);
void FOR_ISA(microkernel)(const microkernel_job *job);
void FOR_ISA(depthwise)(const depthwise_job *job);
void FOR_ISA(transform_inputs)(float *points, int64_t point_stride, const float *const *pixels,
                               int64_t first, int64_t count);
void FOR_ISA(multiply_points)(const points_job *job);
bool FOR_ISA(transform_outputs)(const patch_job *job);
void FOR_ISA(convolve_patch)(const patch_job *job, const float *const *pixels,
                             const points_job *gemms);
void FOR_ISA(transform_gradients)(float *points, int64_t point_stride, const float *const *pixels,
                                  int64_t first, int64_t count);
bool FOR_ISA(transform_taps)(const patch_job *job);
void FOR_ISA(max_pool_backward)(const reduce_job *job, const float *gradient);
void FOR_ISA(reduce_rows)(const reduce_job *job);
float FOR_ISA(reduce_row)(reduce_kind kind, const float *input, int64_t count);
float_range FOR_ISA(widen_range)(float_range span, const float *input, int64_t count);

/* A tile of sums in registers, row after row, and its position in the output. */
typedef struct sum_block {
    vector *sums;
    int rows;
    int vectors;        /* In a row. */
    int64_t last_lanes; /* Of a row's last vector. */
    int64_t place;      /* Of the first sum, in the output. */
    int64_t stride;
    int64_t column; /* Of the first sum. */
    int64_t row;    /* The same, in the microkernel's job. */
} sum_block;

INLINE int64_t lanes_in(const sum_block *block, int index)
{
    return index + 1 < block->vectors ? LANES : block->last_lanes;
}

INLINE void read_sums(const sum_block *block, const float *source, int64_t stride, bool adds)
{
    UNROLLED
    for (int row = 0; row < block->rows; row++, source += stride) {
        if (stride != 0 || !__builtin_constant_p(stride)) {
            OPAQUE(source);
        }
        UNROLLED
        for (int i = 0; i < block->vectors; i++) {
            vector *sum = &block->sums[row * block->vectors + i];
            vector read = load_some(source + i * LANES, lanes_in(block, i));
            *sum = adds ? *sum + read : read;
        }
    }
}

INLINE void finish_sums(const finish *last, const sum_block *block, float *output)
{
    if (last->bias) {
        read_sums(block, last->bias + block->column, 0, true);
    }
    if (last->residual) {
        read_sums(block, last->residual + block->place, block->stride, true);
    }
    if (last->clamps) {
        UNROLLED
        for (int i = 0; i < block->rows * block->vectors; i++) {
            block->sums[i] = at_most(at_least(block->sums[i], splat(last->low)), splat(last->high));
        }
    }
    output += block->place;
    UNROLLED
    for (int row = 0; row < block->rows; row++, output += block->stride) {
        OPAQUE(output);
        UNROLLED
        for (int i = 0; i < block->vectors; i++) {
            store_some(output + i * LANES, block->sums[row * block->vectors + i],
                       lanes_in(block, i));
        }
    }
}

/* Prefetches the output and residual of the block this many rows further on. Stores that miss the
 * cache otherwise stall a kernel with little arithmetic between them. */
INLINE void prefetch_later_sums(const finish *last, const sum_block *block, const float *output,
                                int rows_ahead)
{
    int64_t place = block->place + rows_ahead * block->stride;
    UNROLLED
    for (int row = 0; row < block->rows; row++, place += block->stride) {
        OPAQUE(place);
        prefetch_to_write(output + place);
        if (last->residual) {
            __builtin_prefetch(last->residual + place);
        }
    }
}

/* As finish_sums(), when only the first `wanted` rows exist in the output. */
INLINE void finish_some_sums(const finish *last, const sum_block *block, float *output,
                             int64_t wanted)
{
    if (wanted >= block->rows) {
        finish_sums(last, block, output);
        return;
    }
    sum_block one = *block;
    one.rows = 1;
    UNROLLED
    for (int row = 0; row < block->rows - 1; row++) {
        if (row < wanted) {
            finish_sums(last, &one, output);
        }
        one.sums += one.vectors;
        one.place += one.stride;
    }
}

#endif
