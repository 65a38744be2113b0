/* The vector of any element type, for loops that are written once. A file includes this after it
 * has defined the types `element` and `lane_integer`, a signed integer as wide, and ELEMENT_BYTES.
 */
#ifndef KERNELS_SIMD_VISION_ELEMENTS_H
#define KERNELS_SIMD_VISION_ELEMENTS_H

#include "kernels/simd/loops.h"

enum {
    WIDTH = sizeof(vector) / sizeof(element)
};

typedef element elements __attribute__((vector_size(sizeof(vector))));
typedef lane_integer lane_integers __attribute__((vector_size(sizeof(vector))));
/* It may be unaligned, and hold the bits of another type. */
typedef element any_element __attribute__((aligned(1), may_alias));

/* x in the lanes where the comparison holds, and y in the others. */
#define PICK(test, x, y) pick((lane_integers)(test), (elements)(x), (elements)(y))

INLINE elements pick(lane_integers test, elements x, elements y)
{
#if ELEMENT_BYTES == 4
    return select_lanes(test, x, y);
#else
    return (elements)((test & (lane_integers)x) | (~test & (lane_integers)y));
#endif
}

INLINE elements repeated(element x)
{
    return x - (elements){0};
}

/* Reads `count` elements, or a whole vector if there are more. The other lanes are zero. */
INLINE elements load_up_to(const any_element *source, int64_t count)
{
    elements x = {0};
    if (__builtin_expect(count >= WIDTH, 1)) {
        memcpy(&x, source, sizeof x);
        return x;
    }
#if defined(ISA_AVX512) && ELEMENT_BYTES == 1
    return (elements)_mm512_maskz_loadu_epi8((UINT64_C(1) << count) - 1, source);
#elif (defined(ISA_AVX512) || defined(ISA_AVX2)) && ELEMENT_BYTES >= 4
    return (elements)load_some((const void *)source, count * (ELEMENT_BYTES / 4));
#elif ELEMENT_BYTES >= 4
    UNROLLED
    for (int lane = 0; lane < WIDTH - 1; lane++) {
        x[lane] = lane < count ? source[lane] : 0;
    }
    return x;
#else
    memcpy(&x, source, (size_t)count * sizeof(element));
    return x;
#endif
}

INLINE void store_up_to(any_element *target, elements x, int64_t count)
{
    if (__builtin_expect(count >= WIDTH, 1)) {
        memcpy(target, &x, sizeof x);
        return;
    }
#if defined(ISA_AVX512) && ELEMENT_BYTES == 1
    _mm512_mask_storeu_epi8(target, (UINT64_C(1) << count) - 1, (__m512i)x);
#elif (defined(ISA_AVX512) || defined(ISA_AVX2)) && ELEMENT_BYTES >= 4
    store_some((void *)target, (vector)x, count * (ELEMENT_BYTES / 4));
#elif ELEMENT_BYTES >= 4
    UNROLLED
    for (int lane = 0; lane < WIDTH - 1; lane++) {
        if (lane < count) {
            target[lane] = x[lane];
        }
    }
#else
    memcpy(target, &x, (size_t)count * sizeof(element));
#endif
}

INLINE lane_integers lane_numbers(void)
{
    lane_integers numbers = {0};
#pragma GCC unroll 64
    for (int lane = 0; lane < WIDTH; lane++) {
        numbers[lane] = (lane_integer)lane;
    }
    return numbers;
}

/* Lane i of the result is lane `lanes[i]` of x, modulo the width. */
INLINE elements shuffled(elements x, lane_integers lanes)
{
#ifdef __clang__
    elements result = x;
    UNROLLED
    for (int lane = 0; lane < WIDTH; lane++) {
        result[lane] = x[(lanes & (WIDTH - 1))[lane]];
    }
    return result;
#else
    return __builtin_shuffle(x, lanes);
#endif
}

enum {
    MOST_LANE_STRIDE = 64
};

/* Of elements a stride apart in consecutive vectors: the vector that each is in, and its lane. */
typedef struct strided_lanes {
    lane_integers pieces;
    lane_integers lanes;
} strided_lanes;

INLINE strided_lanes lanes_at_stride(int64_t stride)
{
    /* In these, the products cannot overflow. */
    typedef uint16_t wide_lanes __attribute__((vector_size(WIDTH * sizeof(uint16_t))));
    const wide_lanes places =
        __builtin_convertvector(lane_numbers(), wide_lanes) * (uint16_t)stride;
    return (strided_lanes){__builtin_convertvector(places / WIDTH, lane_integers),
                           __builtin_convertvector(places % WIDTH, lane_integers)};
}

INLINE lane_integers nan_lanes(elements x)
{
    const elements same = x;
    return (lane_integers)(x != same);
}

/* The larger of the two, or a NaN if either is one. */
INLINE elements greater(elements x, elements y)
{
#if ELEMENT_BYTES == 4
    /* A mask of all ones is a NaN. */
    return (elements)((vector_mask)at_least(x, y) | is_nan(y));
#else
    return PICK((lane_integers)(y > x) | nan_lanes(y), y, x);
#endif
}

#endif
