/* The 4-way int8 dot product: VNNI's vpdpbusd, or NEON's sdot. It is an extension of the
 * instruction set, which the caller must check for. Inline assembly keeps each sum in its register.
 *
 * Include this after the other headers, and end the file with END_OF_DOTS. */
#ifndef KERNELS_SIMD_DOT_PRODUCT_H
#define KERNELS_SIMD_DOT_PRODUCT_H

#include "kernels/simd/vector.h"

/* Only on Arm does an assembler have to be told of an extension. */
#if defined(ISA_NEON) && defined(__clang__)
#pragma clang attribute push(__attribute__((target("dotprod"))), apply_to = function)
#define END_OF_DOTS _Pragma("clang attribute pop")
#else
#if defined(ISA_NEON) && !defined(__ARM_FEATURE_DOTPROD)
#pragma GCC target("arch=armv8.2-a+dotprod")
#endif
#define END_OF_DOTS
#endif

#ifndef ISA_PLAIN

/* `sums` holds int32. b is int8. a is uint8, except on NEON, where it is int8. */
INLINE vector add_dots(vector sums, vector_bits a, vector_bits b)
{
#if defined(ISA_AVX512)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif defined(ISA_AVX2)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#else
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
#endif
    return sums;
}

#endif

#endif
