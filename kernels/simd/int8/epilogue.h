/* The int8 epilogue, on sums that are still in registers: applies zero points, bias and scales,
 * adds a residual, and requantizes to uint8. */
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

/* `a_shift` is what add_step() subtracted from each element of A. */
INLINE void add_column_terms(const int8_epilogue *post_ops, const sum_block *block, int32_t a_shift)
{
    UNROLLED
    for (int i = 0; i < block->vectors; i++) {
        vector_bits term =
            column_words(post_ops->column_sums, block, i) * (uint32_t)(a_shift - post_ops->a_zero);
        if (post_ops->bias) {
            term += column_words(post_ops->bias, block, i);
        }
        UNROLLED
        for (int row = 0; row < block->rows; row++) {
            add_words(sum_at(block, row, i), term);
        }
    }
}

/* The factor by which a row sum of a - a_zero enters the result. */
INLINE vector_bits zero_point_factors(const int8_epilogue *post_ops, const sum_block *block, int i)
{
    const vector_bits zeros =
        load_bytes(post_ops->b_zeros + block->column + i * LANES, lanes_in(block, i));
    return SIGN_FLIP - (zeros ^ (uint32_t)(SIGN_FLIP - post_ops->b_shift));
}

INLINE void scale_sums(const int8_epilogue *post_ops, const sum_block *block)
{
    UNROLLED
    for (int i = 0; i < block->vectors; i++) {
        const vector scales = (vector)column_words(post_ops->scales, block, i);
        const vector offsets = (vector)column_words(post_ops->offsets, block, i);
        UNROLLED
        for (int row = 0; row < block->rows; row++) {
            vector *sum = sum_at(block, row, i);
            *sum = multiply_add(as_floats((vector_bits)*sum), scales, offsets);
        }
    }
}

INLINE void add_residual(const int8_epilogue *post_ops, const sum_block *block, int64_t place)
{
    const requantization *numbers = &post_ops->numbers;
    const vector low = splat(numbers->own.low);
    const vector high = splat(numbers->own.high);
    const vector own_factor = splat(numbers->own_factor);
    const vector factor = splat(numbers->residual_factor);
    const vector offset = splat(-numbers->residual_zero * numbers->residual_factor);
    const uint8_t *residual = post_ops->residual + place;
    UNROLLED
    for (int row = 0; row < block->rows; row++, residual += post_ops->stride) {
        OPAQUE(residual);
        UNROLLED
        for (int i = 0; i < block->vectors; i++) {
            vector *sum = sum_at(block, row, i);
            const vector other = as_floats(load_bytes(residual + i * LANES, lanes_in(block, i)));
            const vector own = round_lanes(clamp_between(*sum, low, high));
            *sum = multiply_add(own, own_factor, multiply_add(other, factor, offset));
        }
    }
}

INLINE void store_requantized(const int8_epilogue *post_ops, const sum_block *block, int64_t place,
                              const rounding *how)
{
    const rounding bounds = *how;
    const int64_t stride = post_ops->stride;
    const int count = block->rows * block->vectors;
    uint8_t *output = (uint8_t *)post_ops->output + place;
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
        OPAQUE(output);
    }
}

/* For a block that starts at this row of the epilogue's part, and has had its zero points and bias.
 * Returns false if the result is int32 or float32, which the caller must then store. */
INLINE bool requantize_sums(const int8_epilogue *post_ops, const sum_block *block, int64_t row)
{
    if (post_ops->stage == STAGE_SUMS) {
        return false;
    }
    scale_sums(post_ops, block);
    if (post_ops->stage == STAGE_FLOAT) {
        return false;
    }
    const int64_t place = row * post_ops->stride + block->column;
    const rounding *last = &post_ops->numbers.own;
    if (post_ops->stage == STAGE_RESIDUAL) {
        add_residual(post_ops, block, place);
        last = &post_ops->numbers.sum;
    }
    store_requantized(post_ops, block, place, last);
    return true;
}

#endif
