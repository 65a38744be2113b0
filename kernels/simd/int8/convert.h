/* Conversions between uint8 in memory and the 32-bit lanes of a vector. */
#ifndef KERNELS_SIMD_INT8_CONVERT_H
#define KERNELS_SIMD_INT8_CONVERT_H

#include "base/arithmetic.h"
#include "kernels/gemm/int8/loops.h"
#include "kernels/simd/loops.h"

extern const int8_gemm_loops FOR_ISA(int16_gemm_loops);
extern const int8_gemm_loops FOR_ISA(dot_gemm_loops);
extern const int8_winograd_loops FOR_ISA(int8_winograd_loops);

typedef uint8_t lane_bytes __attribute__((vector_size(LANES)));

/* Reads `count` bytes, or one for each lane if there are more. The other lanes are zero. */
INLINE vector_bits load_bytes(const uint8_t *source, int64_t count)
{
#if defined(ISA_AVX512)
    return (vector_bits)_mm512_cvtepu8_epi32(
        count >= LANES ? _mm_loadu_si128((const void *)source)
                       : _mm_maskz_loadu_epi8((__mmask16)((1U << count) - 1), source));
#else
    uint64_t bytes = 0;
    if (__builtin_expect(count >= LANES, 1)) {
        memcpy(&bytes, source, LANES);
    } else {
        memcpy(&bytes, source, (size_t)count & (LANES - 1));
    }
#if defined(ISA_AVX2)
    return (vector_bits)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes));
#elif defined(ISA_NEON)
    return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
#else
    lane_bytes lanes;
    memcpy(&lanes, &bytes, LANES);
    return __builtin_convertvector(lanes, vector_bits);
#endif
#endif
}

INLINE void store_lane_bytes(uint8_t *target, lane_bytes bytes, int64_t count)
{
    if (__builtin_expect(count >= LANES, 1)) {
        memcpy(target, &bytes, LANES);
        return;
    }
#if defined(ISA_AVX512)
    _mm_mask_storeu_epi8(target, (__mmask16)((1U << count) - 1), (__m128i)bytes);
#else
    const lane_bytes some = bytes;
    memcpy(target, &some, (size_t)count & (LANES - 1));
#endif
}

INLINE lane_bytes lowest_bytes(vector_bits x)
{
#if defined(ISA_AVX512)
    return (lane_bytes)_mm512_cvtepi32_epi8((__m512i)x);
#elif defined(ISA_AVX2)
    const __m256i halves = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
    return (lane_bytes)_mm256_permutevar8x32_epi32(halves, _mm256_set1_epi64x(4LL << 32))[0];
#elif defined(ISA_NEON)
    const uint8x8_t bytes = vqtbl1_u8(vreinterpretq_u8_u32(x), vcreate_u8(0x0c080400));
    return (lane_bytes)vget_lane_u32(vreinterpret_u32_u8(bytes), 0);
#else
    return __builtin_convertvector(x, lane_bytes);
#endif
}

INLINE vector_bits load_words(const void *source, int64_t count)
{
    return (vector_bits)load_some(source, count);
}

/* NaN becomes the lower bound. */
INLINE vector clamp_between(vector x, vector low, vector high)
{
    return at_most(at_least(low, x), high);
}

/* For x within 2^22 of zero: the lowest 16 bits of each lane are those of the nearest integer. */
INLINE vector_bits nearest_bits(vector x)
{
    return (vector_bits)(x + splat(0x1.8p23F));
}

/* ---- Four vectors at a time, which x86 narrows in far fewer steps ---- */

enum {
    QUARTERS = 4
};

typedef union quarters {
    vector_bits whole;
    lane_bytes of[QUARTERS];
} quarters;

#if defined(ISA_AVX512)
#define X86(operation) _mm512_##operation
#define repeat_128_bits _mm512_broadcast_i32x4
typedef __m512i x86_integers;

/* Packing and unpacking work within 128-bit lanes. This permutation undoes that, in either
 * direction. */
INLINE x86_integers transpose_words(x86_integers x)
{
    return _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), x);
}
#elif defined(ISA_AVX2)
#define X86(operation) _mm256_##operation
#define repeat_128_bits _mm256_broadcastsi128_si256
typedef __m256i x86_integers;

/* Packing works within 128-bit lanes. This permutation undoes that. */
INLINE x86_integers transpose_words(x86_integers x)
{
    return _mm256_permutevar8x32_epi32(x, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
#endif

/* Rounds and saturates the first four of `count` vectors to uint8, or all if they are fewer. */
INLINE quarters round_to_quarters(const vector *floats, int count, rounding how)
{
    quarters bytes = {{0}};
#ifdef X86
    x86_integers whole[QUARTERS];
    UNROLLED
    for (int i = 0; i < QUARTERS; i++) {
        whole[i] = X86(cvtps_epi32)(at_most(floats[i < count ? i : 0], splat(how.high)));
    }
    const x86_integers zero = X86(set1_epi16)((int16_t)how.zero);
    const x86_integers lowest = X86(set1_epi8)((char)(int)(how.low + how.zero));
    const x86_integers packed =
        X86(packus_epi16)(X86(adds_epi16)(X86(packs_epi32)(whole[0], whole[1]), zero),
                          X86(adds_epi16)(X86(packs_epi32)(whole[2], whole[3]), zero));
    bytes.whole = (vector_bits)transpose_words(X86(max_epu8)(packed, lowest));
#else
    UNROLLED
    for (int i = 0; i < smaller(QUARTERS, count); i++) {
        const vector steps = clamp_between(floats[i], splat(how.low), splat(how.high));
        bytes.of[i] = lowest_bytes(nearest_bits(steps) + (uint32_t)how.zero);
    }
#endif
    return bytes;
}

#endif
