/* Vectors of float32 to and from the narrower floating types, with the results of
 * convert_elements() apart from the payload of a NaN. The narrow elements lie at the start of their
 * vector. */
#ifndef KERNELS_SIMD_POINTWISE_NARROW_FLOATS_H
#define KERNELS_SIMD_POINTWISE_NARROW_FLOATS_H

#include "base/tensor/compact_types.h"
#include "kernels/simd/pointwise/widths.h"

enum {
    FLOAT_FRACTION_BITS = 23,
    FLOAT_BIAS = 127
};

INLINE vector_bits splat_bits(uint32_t bits)
{
    return bits | (vector_bits){0};
}

INLINE vector_bits select_bits(vector_mask test, vector_bits x, vector_bits y)
{
    return (vector_bits)select_lanes(test, (vector)x, (vector)y);
}

INLINE vector two_to_the(int exponent)
{
    return (vector)splat_bits((uint32_t)(exponent + FLOAT_BIAS) << FLOAT_FRACTION_BITS);
}

/* To nearest, and ties to even. */
INLINE vector_bits shifted_and_rounded(vector_bits x, int shift)
{
    return (x + ((1U << (shift - 1)) - 1) + (x >> shift & 1)) >> shift;
}

/* ---- Any format that has a sign, with a code in each lane ---- */

INLINE vector decode_floats(const compact_format *format, vector_bits codes)
{
    const uint32_t sign = 1U << (format->bits - 1);
    const int least_normal = 1 << format->fraction_bits;
    const vector_bits rest = codes & (sign - 1);
    const vector_bits normal = (rest << (FLOAT_FRACTION_BITS - format->fraction_bits)) +
                               (vector_bits)two_to_the(-format->bias);
    const vector subnormal = as_floats(rest) * two_to_the(1 - format->bias - format->fraction_bits);
    vector size = select_lanes((vector_mask)rest < least_normal, subnormal, (vector)normal);
    size = select_lanes(size > (float)format->highest, splat(NAN), size);
    if (format->kind == COMPACT_IEEE) {
        size = select_lanes(rest == sign - least_normal, splat(INFINITY), size);
    }
    const vector x = (vector)((vector_bits)size | (codes & sign) << (32 - format->bits));
    return format->kind == COMPACT_NAN_AT_ZERO ? select_lanes(codes == sign, splat(NAN), x) : x;
}

/* As if the exponents had no upper end. */
INLINE vector_mask encode_magnitudes(const compact_format *format, vector size)
{
    const int shift = FLOAT_FRACTION_BITS - format->fraction_bits;
    const vector_bits normal =
        shifted_and_rounded((vector_bits)size - (vector_bits)two_to_the(-format->bias), shift);
    /* The last place of this float is worth the format's least subnormal. */
    const vector shifter = two_to_the(1 - format->bias + shift);
    const vector_bits subnormal = (vector_bits)(size + shifter) - (vector_bits)shifter;
    return (vector_mask)select_bits(size < two_to_the(1 - format->bias), subnormal, normal);
}

INLINE vector_bits encode_floats(const compact_format *format, vector x)
{
    const int sign = 1 << (format->bits - 1);
    const int infinity = sign - (1 << format->fraction_bits);
    const vector_bits signs = (vector_bits)x >> 31 << (format->bits - 1);
    const float bound = (float)format->highest * (format->kind == COMPACT_FINITE ? 1.0F : 2.0F);
    /* A NaN becomes the bound. */
    const vector_mask rest = encode_magnitudes(format, at_most(splat(bound), absolute(x)));
    const vector_bits codes = signs | (vector_bits)rest;
    switch (format->kind) {
    case COMPACT_IEEE:
        return select_bits(is_nan(x), signs | infinity | 1 << (format->fraction_bits - 1),
                           select_bits(rest > infinity, signs | infinity, codes));
    case COMPACT_NAN_AT_TOP:
        return select_bits(rest >= sign, signs | (sign - 1), codes);
    case COMPACT_NAN_AT_ZERO:
        return select_bits(rest >= sign, splat_bits(sign), codes & (vector_bits)(rest != 0));
    default:
        return select_bits(is_nan(x), signs ^ sign, codes);
    }
}

/* ---- float8e8m0, whose codes are the exponents of float32. The least is subnormal there. ---- */

INLINE vector decode_powers(vector_bits codes)
{
    const vector x = (vector)(codes << FLOAT_FRACTION_BITS);
    return select_lanes(codes == 0, splat(0x1p-127F),
                        select_lanes(codes == UINT8_MAX, splat(NAN), x));
}

INLINE vector_bits encode_powers(vector x)
{
    const vector size = absolute(x);
    const vector_bits codes =
        ((vector_bits)size + (1U << (FLOAT_FRACTION_BITS - 1))) >> FLOAT_FRACTION_BITS;
    return select_bits((size >= 0x1p-127F) & (size <= 0x1p127F),
                       codes & (vector_bits)(size >= 0x1.8p-127F), splat_bits(UINT8_MAX));
}

/* ---- The 16-bit types ---- */

#define FLOAT16_FORMAT (&(const compact_format){COMPACT_IEEE, 16, 10, 15, -65504, 65504})

INLINE vector floats_from_float16(vector_bits halves)
{
#if defined(ISA_AVX512)
    return _mm512_cvtph_ps(_mm512_castsi512_si256((__m512i)halves));
#elif defined(ISA_AVX2)
    return _mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)halves));
#elif defined(ISA_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u32(vget_low_u32(halves)));
#else
    return decode_floats(FLOAT16_FORMAT, zero_extended(halves, 2, 4));
#endif
}

INLINE vector_bits float16_from_floats(vector x)
{
#if defined(ISA_AVX512)
    return (vector_bits)_mm512_castsi256_si512(_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(ISA_AVX2)
    return (vector_bits)_mm256_castsi128_si256(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
#elif defined(ISA_NEON)
    return vcombine_u32(vreinterpret_u32_f16(vcvt_f16_f32(x)), vdup_n_u32(0));
#else
    return truncated(encode_floats(FLOAT16_FORMAT, x), 2, 4);
#endif
}

INLINE vector floats_from_bfloat16(vector_bits halves)
{
#ifdef ISA_AVX2
    /* One shuffle and no shift, which would take a port from the microkernel's multiply-adds. */
    vector_bytes places = {0};
    UNROLLED
    for (int i = 0; i < VECTOR_BYTES; i++) {
        places[i] = i % 4 < 2 ? ZERO_BYTE : i / 4 * 2 + i % 2;
    }
    const __m256i twice = _mm256_broadcastsi128_si256(_mm256_castsi256_si128((__m256i)halves));
    return (vector)shuffle_bytes((vector_bits)twice, places);
#else
    return (vector)(zero_extended(halves, 2, 4) << 16);
#endif
}

INLINE vector_bits bfloat16_from_floats(vector x)
{
    const vector_bits bits = (vector_bits)x;
    const vector_bits quiet_nan = (bits >> 16 & 0x8000) | 0x7fc0;
    return truncated(select_bits(is_nan(x), quiet_nan, shifted_and_rounded(bits, 16)), 2, 4);
}

/* The vector at an index among elements of float32, float16 or bfloat16. */
INLINE vector load_stored(onr_type type, const void *elements, int64_t index)
{
    if (type == ONR_TYPE_FLOAT32) {
        return load((const float *)elements + index);
    }
    const int size = sizeof(uint16_t);
    const vector_bits halves = load_whole((const char *)elements + index * size, LANES * size);
    return type == ONR_TYPE_FLOAT16 ? floats_from_float16(halves) : floats_from_bfloat16(halves);
}

#endif
