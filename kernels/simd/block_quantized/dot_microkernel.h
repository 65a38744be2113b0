/* The block-quantized microkernel on VNNI or NEON's dot product, for which the caller must check. A
 * file includes this once, after it has defined DIGITS, and ends with END_OF_DOTS. */
#ifndef KERNELS_SIMD_BLOCK_QUANTIZED_DOT_MICROKERNEL_H
#define KERNELS_SIMD_BLOCK_QUANTIZED_DOT_MICROKERNEL_H

#include "kernels/simd/block_quantized/codes.h"
#include "kernels/simd/dot_product.h"

#ifdef ISA_PLAIN

#define DOT_METHOD(stage) \
    {                     \
        0                 \
    }

#else

enum {
    DIGIT_BYTES = 1,
#ifdef ISA_NEON
    MAX_CODE_BITS = 4 /* sdot takes the codes as signed. */
#else
    MAX_CODE_BITS = 8
#endif
};

INLINE vector add_word(vector sums, vector_bits words, const char *elements, int bits)
{
    UNROLLED
    for (int plane = 0; plane < 8 / bits; plane++) {
        sums = add_dots(sums, plane_codes(words, bits, plane), plane_elements(elements, plane));
    }
    return sums;
}

#define block_sums integer_block_sums
#include "kernels/simd/block_quantized/microkernel.h"

#define DOT_METHOD(stage)                             \
    {                                                 \
        MAX_CODE_BITS, DIGITS, stage, multiply_blocks \
    }

#endif

#endif
