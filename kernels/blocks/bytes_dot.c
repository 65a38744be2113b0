/* Multiplying bytes with VNNI or NEON's dot product, which the caller must check for. */
#include "kernels/blocks/words.h"

#ifdef ISA_PLAIN

const block_method FOR_ISA(block_bytes_dot) = {0};

#else

enum {
    ELEMENT_BYTES = 1,
#ifdef ISA_NEON
    WIDEST_CODES = 4 /* It takes them as signed. */
#else
    WIDEST_CODES = 8
#endif
};

/* Compilers differ on how a function may ask for these instructions, and assemblers do not. */
INLINE vector add_dots(vector sums, vector_bits codes, vector_bits elements)
{
#if defined(ISA_AVX512)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(elements));
#elif defined(ISA_AVX2)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(codes), "x"(elements));
#else
    __asm__(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
            : "+w"(sums)
            : "w"(codes), "w"(elements));
#endif
    return sums;
}

INLINE vector add_word(vector sums, vector_bits words, const char *elements, int bits)
{
    UNROLLED
    for (int plane = 0; plane < 8 / bits; plane++) {
        sums = add_dots(sums, plane_codes(words, bits, plane), plane_elements(elements, plane));
    }
    return sums;
}

#define block_sums integer_block_sums
#include "kernels/blocks/tile.h"

const block_method FOR_ISA(block_bytes_dot) = {WIDEST_CODES, ELEMENT_BYTES, FOR_ISA(stage_bytes),
                                               multiply_blocks};

#endif
