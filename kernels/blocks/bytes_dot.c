/* Multiplying bytes with VNNI or NEON's dot product, which the caller must check for. */
#include "kernels/blocks/words.h"

#ifdef ISA_PLAIN

const block_method FOR_ISA(block_bytes_dot) = {0};

#else

enum {
    ELEMENT_BYTES = 1
};

#if defined(ISA_AVX512)
#define DOT_TARGET "avx512vnni"
#define WIDEST_CODES 8
#define add_dots(sums, x, y) \
    ((vector)_mm512_dpbusd_epi32((__m512i)(sums), (__m512i)(x), (__m512i)(y)))
#elif defined(ISA_AVX2)
#define DOT_TARGET "avxvnni"
#define WIDEST_CODES 8
#define add_dots(sums, x, y) \
    ((vector)_mm256_dpbusd_avx_epi32((__m256i)(sums), (__m256i)(x), (__m256i)(y)))
#else
#define DOT_TARGET "arch=armv8.2-a+dotprod"
#define WIDEST_CODES 4 /* Its codes are signed. */
#define add_dots(sums, x, y) ((vector)vdotq_s32((int32x4_t)(sums), (int8x16_t)(x), (int8x16_t)(y)))
#endif

#define PRAGMA_TEXT(...) _Pragma(#__VA_ARGS__)
#define PRAGMA(...) PRAGMA_TEXT(__VA_ARGS__)
#ifdef __clang__
PRAGMA(clang attribute push(__attribute__((target(DOT_TARGET))), apply_to = function))
#else
PRAGMA(GCC target(DOT_TARGET))
#endif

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

#ifdef __clang__
#pragma clang attribute pop
#endif

const block_method FOR_ISA(block_bytes_dot) = {WIDEST_CODES, ELEMENT_BYTES, FOR_ISA(stage_bytes),
                                               multiply_blocks};

#endif
