/* int8 GEMM and depthwise convolution with VNNI or NEON's dot product. A word is four elements. */
#include "kernels/simd/dot_product.h"
#include "kernels/simd/int8/convert.h"

#ifndef ISA_PLAIN

#define WORD_STEPS 4
/* Arm's instruction wants both factors signed. */
#ifdef ISA_NEON
#define A_SHIFT SIGN_FLIP
#else
#define A_SHIFT 0
#endif

INLINE vector add_step(vector a, vector b, vector sums)
{
    return add_dots(sums, (vector_bits)a ^ (A_SHIFT * 0x01010101U), (vector_bits)b);
}

#include "kernels/simd/int8/microkernel.h"

const int8_gemm_loops FOR_ISA(dot_gemm_loops) = INT8_GEMM_LOOPS(NULL);

#endif

END_OF_DOTS
