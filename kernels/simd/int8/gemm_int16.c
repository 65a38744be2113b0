/* int8 GEMM and depthwise convolution for processors without a dot-product instruction. A word is
 * two elements, widened to 16 bits. */
#include "kernels/simd/int8/convert.h"

#define WORD_STEPS 2
#define A_SHIFT 0

/* Few processors have AVX-512 without VNNI. */
#ifdef ISA_AVX512
#define SHARES_TILE_CODE true
#endif

INLINE vector add_step(vector a, vector b, vector sums)
{
#ifdef X86
    /* Left to itself, the compiler moves the sums from register to register. */
    const x86_integers products = X86(madd_epi16)((x86_integers)a, (x86_integers)b);
    __asm__ volatile("vpaddd %1, %0, %0" : "+v"(sums) : "v"(products));
    return sums;
#else
    /* uint8 times int8 fits 16 bits. */
    typedef uint16_t halves __attribute__((vector_size(sizeof(vector))));
    const vector_bits products = (vector_bits)((halves)a * (halves)b);
    const vector_mask pairs = ((vector_mask)(products << 16) >> 16) + ((vector_mask)products >> 16);
    return (vector)((vector_bits)sums + (vector_bits)pairs);
#endif
}

#include "kernels/simd/int8/microkernel.h"

#ifdef X86
const int8_gemm_loops FOR_ISA(int16_gemm_loops) = INT8_GEMM_LOOPS(&FOR_ISA(int8_winograd_loops));
#else
const int8_gemm_loops FOR_ISA(int16_gemm_loops) = INT8_GEMM_LOOPS(NULL);
#endif
