/* Unpacking of block-quantized codes, scales and zero points. A vector holds one word of codes for
 * each column. */
#ifndef KERNELS_SIMD_BLOCK_QUANTIZED_CODES_H
#define KERNELS_SIMD_BLOCK_QUANTIZED_CODES_H

#include "base/arithmetic.h"
#include "kernels/simd/block_quantized/loops.h"
#include "kernels/simd/loops.h"
#include "kernels/simd/pointwise/narrow_floats.h"

extern const block_method FOR_ISA(block_int8);
extern const block_method FOR_ISA(block_int8_dot);
extern const block_method FOR_ISA(block_int24_dot);
void FOR_ISA(dequantize_panel)(float *floats, const block_panel *panel, int64_t first,
                               int64_t count);
void FOR_ISA(dequantize_row)(float *floats, const code_row *given, int64_t first, int64_t count);
void FOR_ISA(split_row)(void *staged, const float *row, int64_t depth, const block_panel *like);
void FOR_ISA(quantize_row)(void *staged, const float *row, int64_t depth, const block_panel *like);

enum {
    /* Far enough ahead to cover the latency of memory. */
    PREFETCH_WORDS = 1024,
    LINE_WORDS = 16,
    INT24_DIGITS = 3
};

INLINE void prefetch_ahead(const void *row_of_panel, int64_t distance)
{
    UNROLLED
    for (int i = 0; i < PANEL_COLUMNS; i += LINE_WORDS) {
        __builtin_prefetch((const uint32_t *)row_of_panel + distance + i);
    }
}

INLINE vector_bits load_words(const uint32_t *source)
{
    return (vector_bits)load((const float *)source);
}

INLINE vector code_at(vector_bits words, int bits, int64_t index)
{
    return as_floats(words >> (uint32_t)(index * bits) & ((1U << bits) - 1));
}

INLINE vector block_scales(const block_panel *panel, int64_t block, int index)
{
    return load_stored(panel->scale_type, panel->scales, block * PANEL_COLUMNS + index * LANES);
}

INLINE float middle_code(int bits)
{
    return (float)(1 << (bits - 1));
}

INLINE vector block_zero_points(const block_panel *panel, int bits, int64_t block, int index)
{
    if (!panel->zero_points) {
        return splat(middle_code(bits));
    }
    const uint32_t *first = panel->zero_points + index * LANES;
    if (panel->has_float_zero_points) {
        return (vector)load_words(first + block * PANEL_COLUMNS);
    }
    const uint64_t per_word = WORD_BITS / bits;
    return code_at(load_words(first + block / per_word * PANEL_COLUMNS), bits,
                   (int64_t)(block % per_word));
}

/* For the int8 loops. See sort_into_planes(). */
INLINE vector_bits plane_codes(vector_bits words, int bits, int plane)
{
    return words >> (plane * bits) & ((1U << bits) - 1) * 0x01010101U;
}

INLINE vector_bits plane_elements(const char *elements, int plane)
{
    uint32_t word = 0;
    memcpy(&word, elements + plane * sizeof word, sizeof word);
    return word | (vector_bits){0};
}

/* From the sums of each digit of A, the lowest first. */
INLINE vector integer_block_sums(const vector *sums, int digits, float scale)
{
    vector total = as_floats((vector_bits)sums[digits - 1]);
    UNROLLED
    for (int digit = digits - 2; digit >= 0; digit--) {
        total = multiply_add(total, splat(256), as_floats((vector_bits)sums[digit]));
    }
    return total * scale;
}

/* The elements of a row from k on, with zeros past its end. */
INLINE vector load_from(const float *row, int64_t depth, int64_t k)
{
    return k < depth ? load_some(row + k, depth - k) : splat(0);
}

#endif
