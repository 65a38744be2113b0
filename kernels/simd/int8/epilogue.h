/* The stages of an integer product, on sums that are still in registers. */
#ifndef KERNELS_SIMD_INT8_EPILOGUE_H
#define KERNELS_SIMD_INT8_EPILOGUE_H

#include "kernels/simd/int8/convert.h"

/* Of one vector of a block's columns. */
INLINE vector_bits column_words(const void *all, const sum_block *block, int index)
{
    return load_words((const int32_t *)all + block->column + index * LANES, lanes_in(block, index));
}

INLINE vector *sum_at(const sum_block *block, int row, int index)
{
    return &block->sums[row * block->vectors + index];
}

INLINE void add_words(vector *sum, vector_bits term)
{
    *sum = (vector)((vector_bits)*sum + term);
}

/* `a_shift` is what the instructions took from each element of A. */
INLINE void add_column_terms(const int8_epilogue *ending, const sum_block *block, int32_t a_shift)
{
    UNROLLED
    for (int i = 0; i < block->vectors; i++) {
        vector_bits term =
            column_words(ending->column_sums, block, i) * (uint32_t)(a_shift - ending->a_zero);
        if (ending->bias) {
            term += column_words(ending->bias, block, i);
        }
        UNROLLED
        for (int row = 0; row < block->rows; row++) {
            add_words(sum_at(block, row, i), term);
        }
    }
}

/* What each unit in a sum of a - a_zero adds to the result. */
INLINE vector_bits zero_point_factors(const int8_epilogue *ending, const sum_block *block, int i)
{
    const vector_bits zeros =
        load_bytes(ending->b_zeros + block->column + i * LANES, lanes_in(block, i));
    return SIGN_FLIP - (zeros ^ (uint32_t)(SIGN_FLIP - ending->b_shift));
}

INLINE void scale_sums(const int8_epilogue *ending, const sum_block *block)
{
    UNROLLED
    for (int i = 0; i < block->vectors; i++) {
        const vector scales = (vector)column_words(ending->scales, block, i);
        const vector offsets = (vector)column_words(ending->offsets, block, i);
        UNROLLED
        for (int row = 0; row < block->rows; row++) {
            vector *sum = sum_at(block, row, i);
            *sum = multiply_add(as_reals((vector_bits)*sum), scales, offsets);
        }
    }
}

INLINE void add_residual(const int8_epilogue *ending, const sum_block *block, int64_t place)
{
    const requantization *numbers = &ending->numbers;
    const vector low = splat(numbers->own.low);
    const vector high = splat(numbers->own.high);
    const vector own_factor = splat(numbers->own_factor);
    const vector factor = splat(numbers->residual_factor);
    const vector offset = splat(-numbers->residual_zero * numbers->residual_factor);
    const uint8_t *residual = ending->residual + place;
    UNROLLED
    for (int row = 0; row < block->rows; row++, residual += ending->stride) {
        CONCEAL(residual);
        UNROLLED
        for (int i = 0; i < block->vectors; i++) {
            vector *sum = sum_at(block, row, i);
            const vector other = as_reals(load_bytes(residual + i * LANES, lanes_in(block, i)));
            const vector own = whole_nearest(clamp_between(*sum, low, high));
            *sum = multiply_add(own, own_factor, multiply_add(other, factor, offset));
        }
    }
}

INLINE void store_rounded(const int8_epilogue *ending, const sum_block *block, int64_t place,
                          const rounding *how)
{
    const rounding bounds = *how;
    const int64_t stride = ending->stride;
    const int count = block->rows * block->vectors;
    uint8_t *output = (uint8_t *)ending->output + place;
    UNROLLED
    for (int first = 0; first < count; first += QUARTERS) {
        const quarters bytes = round_to_quarters(block->sums + first, count - first, bounds);
        if (block->vectors == QUARTERS && block->last_lanes >= LANES) {
            memcpy(output, &bytes.whole, sizeof bytes);
            output += stride;
            continue;
        }
        UNROLLED
        for (int quarter = 0; quarter < smaller(QUARTERS, count - first); quarter++) {
            const int i = (first + quarter) % block->vectors;
            store_lane_bytes(output + i * LANES, bytes.of[quarter], lanes_in(block, i));
            output += i + 1 == block->vectors ? stride : 0;
        }
        CONCEAL(output);
    }
}

/* For a block that starts at this row of the ending's part, and has had its terms. Returns false if
 * the sums are words that have yet to be stored. */
INLINE bool end_sums(const int8_epilogue *ending, const sum_block *block, int64_t row)
{
    if (ending->stage == STAGE_SUMS) {
        return false;
    }
    scale_sums(ending, block);
    if (ending->stage == STAGE_FLOAT) {
        return false;
    }
    const int64_t place = row * ending->stride + block->column;
    const rounding *last = &ending->numbers.own;
    if (ending->stage == STAGE_RESIDUAL) {
        add_residual(ending, block, place);
        last = &ending->numbers.sum;
    }
    store_rounded(ending, block, place, last);
    return true;
}

#endif
