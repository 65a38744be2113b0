/* The SIMD vector of doubles, and its conversions to and from the other lanes. Where those are half
 * as wide, they fill the first half of their vector. */
#ifndef KERNELS_SIMD_POINTWISE_DOUBLES_H
#define KERNELS_SIMD_POINTWISE_DOUBLES_H

#include "kernels/simd/pointwise/widths.h"

enum {
    DOUBLE_LANES = VECTOR_BYTES / sizeof(double)
};

typedef VECTOR_OF(double) doubles;
/* What a comparison gives, and the lanes of int64. */
typedef VECTOR_OF(int64_t) double_mask;

/* Doubles of this magnitude are integers, so adding it rounds to one, held in the low bits. */
#define DOUBLE_SHIFTER 0x1.8p52
#define DOUBLE_SIGN (1ULL << 63)

INLINE doubles splat_double(double real)
{
    return real - (doubles){0};
}

INLINE doubles select_doubles(double_mask test, doubles x, doubles y)
{
#if defined(ISA_AVX2)
    return _mm256_blendv_pd(y, x, (doubles)test);
#else
    return (doubles)((test & (double_mask)x) | (~test & (double_mask)y));
#endif
}

INLINE doubles absolute_doubles(doubles x)
{
    return (doubles)((vector_words)x & ~DOUBLE_SIGN);
}

INLINE doubles each_double(double (*function)(double), doubles x)
{
    for (int lane = 0; lane < DOUBLE_LANES; lane++) {
        x[lane] = function(x[lane]);
    }
    return x;
}

INLINE doubles each_double_pair(double (*function)(double, double), doubles x, doubles y)
{
    for (int lane = 0; lane < DOUBLE_LANES; lane++) {
        x[lane] = function(x[lane], y[lane]);
    }
    return x;
}

/* A NaN in x stays, and one in the bound is ignored. */
#if defined(ISA_AVX512)
#define doubles_at_least(x, low) ((doubles)_mm512_max_pd(low, x))
#define doubles_at_most(x, high) ((doubles)_mm512_min_pd(high, x))
#elif defined(ISA_AVX2)
#define doubles_at_least(x, low) ((doubles)_mm256_max_pd(low, x))
#define doubles_at_most(x, high) ((doubles)_mm256_min_pd(high, x))
#else
INLINE doubles doubles_at_least(doubles x, doubles low)
{
    return select_doubles(x < low, low, x);
}

INLINE doubles doubles_at_most(doubles x, doubles high)
{
    return select_doubles(x > high, high, x);
}
#endif

#if defined(ISA_AVX512)
#define multiply_add_doubles(x, y, z) ((doubles)_mm512_fmadd_pd(x, y, z))
#define square_root_doubles(x) ((doubles)_mm512_sqrt_pd(x))
#define floor_doubles(x) ((doubles)_mm512_roundscale_pd(x, _MM_FROUND_FLOOR))
#define ceil_doubles(x) ((doubles)_mm512_roundscale_pd(x, _MM_FROUND_CEIL))
#define round_doubles(x) ((doubles)_mm512_roundscale_pd(x, _MM_FROUND_NINT))
#define trunc_doubles(x) ((doubles)_mm512_roundscale_pd(x, _MM_FROUND_TRUNC))
#elif defined(ISA_AVX2)
#define multiply_add_doubles(x, y, z) ((doubles)_mm256_fmadd_pd(x, y, z))
#define square_root_doubles(x) ((doubles)_mm256_sqrt_pd(x))
#define floor_doubles(x) ((doubles)_mm256_round_pd(x, _MM_FROUND_FLOOR))
#define ceil_doubles(x) ((doubles)_mm256_round_pd(x, _MM_FROUND_CEIL))
#define round_doubles(x) ((doubles)_mm256_round_pd(x, _MM_FROUND_NINT))
#define trunc_doubles(x) ((doubles)_mm256_round_pd(x, _MM_FROUND_TRUNC))
#elif defined(ISA_NEON)
#define multiply_add_doubles(x, y, z) ((doubles)vfmaq_f64(z, x, y))
#define square_root_doubles(x) ((doubles)vsqrtq_f64(x))
#define floor_doubles(x) ((doubles)vrndmq_f64(x))
#define ceil_doubles(x) ((doubles)vrndpq_f64(x))
#define round_doubles(x) ((doubles)vrndnq_f64(x))
#define trunc_doubles(x) ((doubles)vrndq_f64(x))
#else
#define multiply_add_doubles(x, y, z) ((x) * (y) + (z))
#define square_root_doubles(x) each_double(sqrt, x)
#define floor_doubles(x) each_double(floor, x)
#define ceil_doubles(x) each_double(ceil, x)
#define round_doubles(x) each_double(nearbyint, x)
#define trunc_doubles(x) each_double(trunc, x)
#endif

/* ---- Conversions ---- */

INLINE doubles doubles_from_floats(vector x)
{
#if defined(ISA_AVX512)
    return _mm512_cvtps_pd(_mm512_castps512_ps256(x));
#elif defined(ISA_AVX2)
    return _mm256_cvtps_pd(_mm256_castps256_ps128(x));
#elif defined(ISA_NEON)
    return vcvt_f64_f32(vget_low_f32(x));
#else
    return (doubles){x[0], x[1]};
#endif
}

INLINE vector floats_from_doubles(doubles x)
{
#if defined(ISA_AVX512)
    return _mm512_castps256_ps512(_mm512_cvtpd_ps(x));
#elif defined(ISA_AVX2)
    return _mm256_castps128_ps256(_mm256_cvtpd_ps(x));
#elif defined(ISA_NEON)
    return vcombine_f32(vcvt_f32_f64(x), vdup_n_f32(0));
#else
    return (vector){(float)x[0], (float)x[1]};
#endif
}

/* The next two are for integers within 2^51 of zero. */
INLINE doubles doubles_from_small_integers(vector_words x)
{
    return (doubles)(x + (vector_words)splat_double(DOUBLE_SHIFTER)) - DOUBLE_SHIFTER;
}

INLINE vector_words small_integers_from_doubles(doubles whole)
{
    return (vector_words)(whole + DOUBLE_SHIFTER) - (vector_words)splat_double(DOUBLE_SHIFTER);
}

INLINE doubles doubles_from_integers(vector_words x, bool is_signed)
{
#if defined(ISA_AVX2)
    /* It has no instruction for this. Each half is exact, so their sum rounds once. */
    const uint64_t sign = is_signed ? 1ULL << 31 : 0;
    return doubles_from_small_integers(((x >> 32) ^ sign) - sign) * 0x1p32 +
           doubles_from_small_integers(x & UINT32_MAX);
#else
    return is_signed ? __builtin_convertvector((double_mask)x, doubles)
                     : __builtin_convertvector(x, doubles);
#endif
}

/* Truncates numbers that int64 holds. */
INLINE vector_words integers_from_doubles(doubles x)
{
#if defined(ISA_AVX2)
    if (!any_lane((vector_mask)(absolute_doubles(x) >= 0x1p51))) {
        return small_integers_from_doubles(trunc_doubles(x));
    }
#endif
    return (vector_words) __builtin_convertvector(x, double_mask);
}

/* The halves of a vector of 32-bit lanes, each moved to the first half of a vector, and back. */
INLINE vector_bits second_half(vector_bits x)
{
    return (vector_bits)swap_lanes((vector)x, LANES / 2);
}

INLINE vector_bits joined_halves(vector_bits first, vector_bits second)
{
#if defined(ISA_AVX512)
    return (vector_bits)_mm512_shuffle_i64x2((__m512i)first, (__m512i)second, 0x44);
#elif defined(ISA_AVX2)
    return (vector_bits)_mm256_permute2x128_si256((__m256i)first, (__m256i)second, 0x20);
#else
    return (vector_bits)(vector_words){((vector_words)first)[0], ((vector_words)second)[0]};
#endif
}

#endif
