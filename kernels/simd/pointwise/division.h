/* Truncated division of vectors of integers. A quotient in floating point never rounds across a
 * whole number if the operands are exact, and is several times faster than an integer division. */
#ifndef KERNELS_SIMD_POINTWISE_DIVISION_H
#define KERNELS_SIMD_POINTWISE_DIVISION_H

#include "kernels/simd/pointwise/doubles.h"

/* Each 32 bits hold several narrow lanes, which take turns. */
INLINE vector_bits narrow_quotient(int bits, bool is_signed, vector_bits x, vector_bits y)
{
    const uint32_t ones = (1U << bits) - 1;
    const uint32_t sign = is_signed ? 1U << (bits - 1) : 0;
    vector_bits quotients = {0};
    UNROLLED
    for (int shift = 0; shift < 32; shift += bits) {
        const vector quotient = as_floats(((x >> shift & ones) ^ sign) - sign) /
                                as_floats(((y >> shift & ones) ^ sign) - sign);
        quotients |= ((vector_bits) __builtin_convertvector(quotient, vector_mask) & ones) << shift;
    }
    return quotients;
}

INLINE vector_words small_quotient(vector_words x, vector_words y)
{
    return integers_from_doubles(doubles_from_small_integers(x) / doubles_from_small_integers(y));
}

INLINE vector_words quotient_of_32_bits(bool is_signed, vector_words x, vector_words y)
{
    const uint64_t sign = is_signed ? 1U << 31 : 0;
    const vector_words low =
        small_quotient(((x & UINT32_MAX) ^ sign) - sign, ((y & UINT32_MAX) ^ sign) - sign);
    return (low & UINT32_MAX) | small_quotient((x >> 32 ^ sign) - sign, (y >> 32 ^ sign) - sign)
                                    << 32;
}

INLINE vector_words quotient_of_64_bits(bool is_signed, vector_words x, vector_words y)
{
    const uint64_t offset = is_signed ? 1ULL << 50 : 0;
    if (!any_lane((vector_mask)(((x + offset) | (y + offset)) >> 51 != 0))) {
        return small_quotient(x, y);
    }
    UNROLLED
    for (int lane = 0; lane < DOUBLE_LANES; lane++) {
        x[lane] = !is_signed              ? x[lane] / y[lane]
                  : y[lane] == UINT64_MAX ? 0 - x[lane]
                                          : (uint64_t)((int64_t)x[lane] / (int64_t)y[lane]);
    }
    return x;
}

/* No lane of y is zero. The one quotient that overflows wraps. */
INLINE vector_bits divide_lanes(int bits, bool is_signed, vector_bits x, vector_bits y)
{
    if (bits < 32) {
        return narrow_quotient(bits, is_signed, x, y);
    }
    return (vector_bits)(bits == 32 ? quotient_of_32_bits : quotient_of_64_bits)(
        is_signed, (vector_words)x, (vector_words)y);
}

#endif
