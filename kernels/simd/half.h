/* Loads 16-bit floats into the float32 lanes of a vector. */
#ifndef KERNELS_SIMD_HALF_H
#define KERNELS_SIMD_HALF_H

#include "kernels/simd/vector.h"
#include "onnxrun.h"

/* Zero-extends each element to its lane. */
INLINE vector_bits load_16_bits(const void *source)
{
#if defined(ISA_AVX512)
    return (vector_bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256(source));
#elif defined(ISA_AVX2)
    return (vector_bits)_mm256_cvtepu16_epi32(_mm_loadu_si128(source));
#else
    uint16_t bits __attribute__((vector_size(LANES * sizeof(uint16_t))));
    memcpy(&bits, source, sizeof bits);
    return __builtin_convertvector(bits, vector_bits);
#endif
}

INLINE vector load_bfloat16(const void *source)
{
    return (vector)(load_16_bits(source) << 16);
}

INLINE vector load_float16(const void *source)
{
#if defined(ISA_AVX512)
    return _mm512_cvtph_ps(_mm256_loadu_si256(source));
#elif defined(ISA_AVX2)
    return _mm256_cvtph_ps(_mm_loadu_si128(source));
#elif defined(ISA_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(source)));
#else
    /* The exponent's bias grows by 112, and by as much again for infinity and NaN. A subnormal
     * number is its bits times 2^-24. */
    const vector_bits bits = load_16_bits(source);
    const vector_mask size = (vector_mask)(bits & 0x7fffU);
    const vector_mask normal = (size << 13) + (112 << 23) + ((size >= 0x7c00) & (112 << 23));
    const vector magnitude =
        select_lanes(size < 0x400, as_floats((vector_bits)size) * 0x1p-24F, (vector)normal);
    return (vector)((vector_bits)magnitude | (bits & 0x8000U) << 16);
#endif
}

/* The vector at an index among elements of float32, float16 or bfloat16. */
INLINE vector load_stored(onr_type type, const void *elements, int64_t index)
{
    if (type == ONR_TYPE_FLOAT32) {
        return load((const float *)elements + index);
    }
    const char *source = (const char *)elements + index * (int64_t)sizeof(uint16_t);
    return type == ONR_TYPE_FLOAT16 ? load_float16(source) : load_bfloat16(source);
}

#endif
