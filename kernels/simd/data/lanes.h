/* A vector of elements of any type. A loop over such vectors counts bytes, so it is written once,
 * and takes the size of an element and the operations on it as constants. */
#ifndef KERNELS_SIMD_DATA_LANES_H
#define KERNELS_SIMD_DATA_LANES_H

#include <stdbool.h>

#include "kernels/simd/vector.h"

#define VECTOR_BYTES ((int64_t)sizeof(vector))
#define LANES_OF(type) type __attribute__((vector_size(sizeof(vector))))

/* These keep a loop small that is instantiated for many types: ROLLED from being unrolled, and HIDE
 * from being copied for each outcome of a test on this variable. */
#ifdef __clang__
#define ROLLED _Pragma("clang loop unroll(disable)")
#else
#define ROLLED _Pragma("GCC unroll 1")
#endif
#define HIDE(variable) OPAQUE(variable)

typedef vector_bits lanes;

/* The element `number` of this type, in every lane. */
#define REPEATED(type, number) ((lanes)((type)(number) - (LANES_OF(type)){0}))

INLINE lanes load_lanes(const char *source)
{
    return (lanes)(*(const vector_in_memory *)source);
}

#if defined(ISA_AVX512)
INLINE lanes load_part(int64_t size, const char *source, int64_t bytes, lanes filler)
{
    (void)size;
    return (lanes)_mm512_mask_loadu_epi8((__m512i)filler, ((uint64_t)1 << bytes) - 1, source);
}

INLINE void store_part(int64_t size, char *target, lanes x, int64_t bytes)
{
    (void)size;
    _mm512_mask_storeu_epi8(target, ((uint64_t)1 << bytes) - 1, (__m512i)x);
}
#else
/* Whether the instruction set loads and stores a part of a vector of such elements at once. */
INLINE bool has_masks(int64_t size)
{
    return LANES > 4 && size >= (int64_t)sizeof(float);
}

/* In the others, one copy of the code serves every caller. */
__attribute__((noinline, unused)) static lanes load_piecewise(const char *source, int64_t bytes,
                                                              lanes filler)
{
    if (bytes % 4 == 0) {
        vector words = (vector)filler;
        UNROLLED
        for (int lane = 0; lane < LANES - 1; lane++) {
            float word = words[lane];
            if (4 * lane < bytes) {
                memcpy(&word, source + 4 * lane, sizeof word);
            }
            words[lane] = word;
        }
        return (lanes)words;
    }
    lanes some = filler;
    memcpy(&some, source, (size_t)bytes);
    return some;
}

INLINE lanes load_part(int64_t size, const char *source, int64_t bytes, lanes filler)
{
    if (!has_masks(size)) {
        return load_piecewise(source, bytes, filler);
    }
    const int64_t words = bytes >> 2;
    return (lanes)select_lanes(first_lanes(words), load_some((const float *)source, words),
                               (vector)filler);
}

INLINE void store_part(int64_t size, char *target, lanes x, int64_t bytes)
{
    if (has_masks(size)) {
        store_some((float *)target, (vector)x, bytes >> 2);
    } else {
        memcpy(target, &x, (size_t)bytes);
    }
}
#endif

/* Reads so many bytes, or a whole vector if there are more. Other lanes are those of the filler. */
INLINE lanes load_bytes(int64_t size, const char *source, int64_t bytes, lanes filler)
{
    return bytes >= VECTOR_BYTES ? load_lanes(source) : load_part(size, source, bytes, filler);
}

INLINE void store_bytes(int64_t size, char *target, lanes x, int64_t bytes)
{
    if (bytes >= VECTOR_BYTES) {
        *(vector_in_memory *)target = (vector)x;
    } else {
        store_part(size, target, x, bytes);
    }
}

/* Moves the bytes from `distance` to twice that down to the start. The others are undefined. */
INLINE lanes upper_half(lanes x, int distance)
{
    const int word = sizeof(float);
    return distance >= word ? (lanes)swap_lanes((vector)x, distance / word) : x >> (8 * distance);
}

#endif
