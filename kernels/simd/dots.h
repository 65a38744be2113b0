/* Dot products of four bytes: VNNI, or NEON's. They are an extension of the instruction set, which
 * the caller must check for. Compilers differ on how a function may ask for one and assemblers do
 * not, so they are written as assembly, which also keeps each sum in its register. */
#ifndef KERNELS_SIMD_DOTS_H
#define KERNELS_SIMD_DOTS_H

#include "kernels/simd/vector.h"

#ifndef ISA_PLAIN

/* `sums` holds int32. The bytes of b are signed. Those of a are unsigned, except on NEON. */
INLINE vector add_dots(vector sums, vector_bits a, vector_bits b)
{
#if defined(ISA_AVX512)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif defined(ISA_AVX2)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#else
    __asm__(".arch_extension dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
#endif
    return sums;
}

#endif

#endif
