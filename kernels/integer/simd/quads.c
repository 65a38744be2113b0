/* Words of four bytes, for processors with dot products. Those are an extension of the instruction
 * set, and are written as assembly, which keeps each sum in its register. */
#include "kernels/integer/simd/bytes.h"

#ifndef ISA_PLAIN

#define WORD_STEPS 4
/* Arm's instruction wants both factors signed. */
#ifdef ISA_NEON
#define A_SHIFT SIGN_FLIP
#else
#define A_SHIFT 0
#endif

/* Only on Arm does an assembler have to be told of an extension. */
#if defined(ISA_NEON) && defined(__clang__)
#pragma clang attribute push(__attribute__((target("dotprod"))), apply_to = function)
#elif defined(ISA_NEON) && !defined(__ARM_FEATURE_DOTPROD)
#pragma GCC target("arch=armv8.2-a+dotprod")
#endif

INLINE vector add_step(vector a, vector b, vector sums)
{
#if defined(ISA_AVX512)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif defined(ISA_AVX2)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#else
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"((vector_bits)a ^ 0x80808080U), "w"(b));
#endif
    return sums;
}

#include "kernels/integer/simd/words.h"

#if defined(ISA_NEON) && defined(__clang__)
#pragma clang attribute pop
#endif

const word_loops FOR_ISA(quad_loops) = WORD_LOOPS;

#endif
