/* Unpacking of block-quantized codes, scales and zero points. A vector holds one word of codes for
 * each column. */
#ifndef KERNELS_SIMD_BLOCK_QUANTIZED_CODES_H
#define KERNELS_SIMD_BLOCK_QUANTIZED_CODES_H

#include "base/arithmetic.h"
#include "kernels/simd/block_quantized/loops.h"
#include "kernels/simd/loops.h"

extern const block_method FOR_ISA(block_int8);
extern const block_method FOR_ISA(block_int8_dot);
void FOR_ISA(quantize_row)(void *staged, const float *row, int64_t depth, const block_panel *like);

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
    return load(panel->scales + block * PANEL_COLUMNS + index * LANES);
}

INLINE vector block_zero_points(const block_panel *panel, int bits, int64_t block, int index)
{
    if (!panel->zero_points) {
        return splat((float)(1 << (bits - 1)));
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

INLINE vector integer_block_sums(vector sums, float scale)
{
    return as_floats((vector_bits)sums) * scale;
}

/* The elements of a row from k on, with zeros past its end. */
INLINE vector load_from(const float *row, int64_t depth, int64_t k)
{
    return k < depth ? load_some(row + k, depth - k) : splat(0);
}

#endif
