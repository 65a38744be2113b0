#include "kernels/simd/gemm/types.h"

void FOR_ISA(resume_tile)(const microkernel_job *job, const sum_block *block)
{
    const sum_block tile = *block;
    const float *source = job->output + tile.place;
    for (int row = 0; row < tile.rows; row++) {
        for (int i = 0; i < tile.vectors; i++) {
            tile.sums[row * tile.vectors + i] =
                load_some(source + row * tile.stride + i * LANES, lanes_in(&tile, i));
        }
    }
}

/* A column of vectors at a time, so that the bias is loaded once. */
INLINE void finish_column(const microkernel_job *job, const sum_block *block, int index,
                          int64_t lanes)
{
    const finish last = job->finish;
    const vector bias =
        last.bias ? load_some(last.bias + block->column + index * LANES, lanes) : splat(0);
    float *output = job->output;
    const vector *sums = block->sums;
    const int64_t end = block->rows * block->vectors;
    const int64_t step = block->vectors;
    const int64_t stride = block->stride;
    int64_t place = block->place + index * LANES;
    for (int64_t i = index; i < end; i += step, place += stride) {
        vector sum = last.bias ? sums[i] + bias : sums[i];
        sum = last.residual ? sum + load_some(last.residual + place, lanes) : sum;
        sum = last.clamps ? at_most(at_least(sum, splat(last.low)), splat(last.high)) : sum;
        store_some(output + place, sum, lanes);
    }
}

void FOR_ISA(finish_tile)(const microkernel_job *job, const sum_block *block)
{
    const int whole = block->vectors - (block->last_lanes < LANES);
    for (int i = 0; i < whole; i++) {
        finish_column(job, block, i, LANES);
    }
    if (whole < block->vectors) {
        finish_column(job, block, whole, block->last_lanes);
    }
}

/* Partial vectors of neighbouring rows would overlap, and each load would wait for a store. */
static void finish_short_rows(const finish *given, float *output, int64_t stride, int64_t rows,
                              int64_t columns)
{
    const finish last = *given;
    for (int64_t column = 0; column < columns; column++) {
        const float bias = last.bias ? last.bias[column] : -0.0F;
        for (int64_t place = column; place < rows * stride; place += stride) {
            const float sum = output[place] + bias + (last.residual ? last.residual[place] : -0.0F);
            const float raised = last.clamps && sum < last.low ? last.low : sum;
            output[place] = last.clamps && raised > last.high ? last.high : raised;
        }
    }
}

static void finish_long_rows(const finish *last, float *output, int64_t stride, int64_t rows,
                             int64_t columns)
{
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += LANES) {
            const int64_t place = row * stride + column;
            vector sum = load_some(output + place, columns - column);
            finish_sums(last,
                        &(sum_block){&sum, 1, 1, columns - column, place, stride, .column = column},
                        output);
        }
    }
}

static void finish_rows(const finish *last, float *output, int64_t stride, int64_t rows,
                        int64_t columns)
{
    (columns < LANES ? finish_short_rows : finish_long_rows)(last, output, stride, rows, columns);
}

const gemm_loops FOR_ISA(gemm_loops) = {{
                                            [ONR_TYPE_FLOAT32] = &FOR_ISA(gemm_float32),
                                            [ONR_TYPE_FLOAT16] = &FOR_ISA(gemm_float16),
                                            [ONR_TYPE_BFLOAT16] = &FOR_ISA(gemm_bfloat16),
                                            [ONR_TYPE_FLOAT64] = &FOR_ISA(gemm_float64),
                                            [ONR_TYPE_INT32] = &FOR_ISA(gemm_int32),
                                            [ONR_TYPE_UINT32] = &FOR_ISA(gemm_int32),
                                            [ONR_TYPE_INT64] = &FOR_ISA(gemm_int64),
                                            [ONR_TYPE_UINT64] = &FOR_ISA(gemm_int64),
                                        },
                                        finish_rows,
                                        INNER_PRODUCT_LOOPS};
