/* Vectors whose lanes are 1, 2, 4 or 8 bytes wide: partial loads and stores, and changes of width.
 * They travel as vector_bits, whatever their lanes hold. Sizes are in bytes, and are constants. */
#ifndef KERNELS_SIMD_POINTWISE_WIDTHS_H
#define KERNELS_SIMD_POINTWISE_WIDTHS_H

#include <stdbool.h>

#include "kernels/simd/vector.h"

enum {
    VECTOR_BYTES = sizeof(vector)
};

#define VECTOR_OF(element) element __attribute__((vector_size(VECTOR_BYTES)))

typedef VECTOR_OF(uint8_t) vector_bytes;
typedef VECTOR_OF(uint16_t) vector_halves;
typedef VECTOR_OF(uint64_t) vector_words;

/* ---- Loads and stores of the first bytes of a vector ---- */

INLINE vector_bits load_whole(const void *source, int size)
{
    if (size == VECTOR_BYTES) {
        return (vector_bits)load(source);
    }
    uint64_t word = 0;
    memcpy(&word, source, size < 8 ? (size_t)size : 8);
#if defined(ISA_AVX512)
    return (vector_bits)(size == 32   ? _mm512_castsi256_si512(_mm256_loadu_si256(source))
                         : size == 16 ? _mm512_castsi128_si512(_mm_loadu_si128(source))
                                      : _mm512_castsi128_si512(_mm_cvtsi64_si128((int64_t)word)));
#elif defined(ISA_AVX2)
    return (vector_bits)_mm256_castsi128_si256(size == 16 ? _mm_loadu_si128(source)
                                                          : _mm_cvtsi64_si128((int64_t)word));
#else
    return (vector_bits)(vector_words){word};
#endif
}

#if defined(ISA_AVX512)
INLINE vector_bits load_part(const void *source, int64_t size)
{
    return (vector_bits)_mm512_maskz_loadu_epi8((1ULL << size) - 1, source);
}

INLINE void store_part(void *target, vector_bits x, int64_t size)
{
    _mm512_mask_storeu_epi8(target, (1ULL << size) - 1, (__m512i)x);
}
#else
__attribute__((noinline, unused)) static vector_bits load_part(const void *source, int64_t size)
{
    vector_bits x = {0};
    memcpy(&x, source, (size_t)size & (VECTOR_BYTES - 1));
    return x;
}

__attribute__((noinline, unused)) static void store_part(void *target, vector_bits x, int64_t size)
{
    memcpy(target, &x, (size_t)size & (VECTOR_BYTES - 1));
}
#endif

/* Reads `lanes` elements of this size to the start of a vector, or `count` and then zeros if that
 * is fewer. The rest of the vector is undefined. */
INLINE vector_bits load_elements(const void *source, int size, int lanes, int64_t count)
{
    if (__builtin_expect(count >= lanes, 1)) {
        return load_whole(source, size * lanes);
    }
    return size % sizeof(float) == 0
               ? (vector_bits)load_some(source, count * (size / (int)sizeof(float)))
               : load_part(source, count * size);
}

INLINE void store_elements(void *target, vector_bits x, int size, int lanes, int64_t count)
{
    if (__builtin_expect(count < lanes, 0)) {
        if (size % sizeof(float) == 0) {
            store_some(target, (vector)x, count * (size / (int)sizeof(float)));
        } else {
            store_part(target, x, count * size);
        }
    } else if (size * lanes == VECTOR_BYTES) {
        store(target, (vector)x);
    } else {
        memcpy(target, &x, (size_t)size * (size_t)lanes);
    }
}

/* ---- Shuffles ---- */

enum {
    SHUFFLED_BYTES = 16, /* A shuffle stays within each part of this size. */
    ZERO_BYTE = 0x80
};

INLINE vector_bits shuffle_bytes(vector_bits x, vector_bytes places)
{
#if defined(ISA_AVX512)
    return (vector_bits)_mm512_shuffle_epi8((__m512i)x, (__m512i)places);
#elif defined(ISA_AVX2)
    return (vector_bits)_mm256_shuffle_epi8((__m256i)x, (__m256i)places);
#elif defined(ISA_NEON)
    return (vector_bits)vqtbl1q_u8((uint8x16_t)x, places);
#else
    vector_bytes shuffled = {0};
    UNROLLED
    for (int i = 0; i < VECTOR_BYTES; i++) {
        shuffled[i] = places[i] == ZERO_BYTE ? 0 : ((vector_bytes)x)[places[i]];
    }
    return (vector_bits)shuffled;
#endif
}

/* ---- Changes of width, between the lanes of a vector and narrower elements at its start ---- */

#if defined(ISA_AVX512)
INLINE vector_bits zero_extended(vector_bits x, int size, int lane_size)
{
    const __m256i half = _mm512_castsi512_si256((__m512i)x);
    const __m128i quarter = _mm512_castsi512_si128((__m512i)x);
    if (size == lane_size) {
        return x;
    }
    if (size == 1) {
        return (vector_bits)(lane_size == 2   ? _mm512_cvtepu8_epi16(half)
                             : lane_size == 4 ? _mm512_cvtepu8_epi32(quarter)
                                              : _mm512_cvtepu8_epi64(quarter));
    }
    return (vector_bits)(size == 4        ? _mm512_cvtepu32_epi64(half)
                         : lane_size == 4 ? _mm512_cvtepu16_epi32(half)
                                          : _mm512_cvtepu16_epi64(quarter));
}

INLINE vector_bits truncated(vector_bits lanes, int size, int lane_size)
{
    const __m512i x = (__m512i)lanes;
    if (size == lane_size) {
        return lanes;
    }
    if (2 * size == lane_size) {
        return (vector_bits)_mm512_castsi256_si512(size == 1   ? _mm512_cvtepi16_epi8(x)
                                                   : size == 2 ? _mm512_cvtepi32_epi16(x)
                                                               : _mm512_cvtepi64_epi32(x));
    }
    return (vector_bits)_mm512_castsi128_si512(lane_size == 4 ? _mm512_cvtepi32_epi8(x)
                                               : size == 1    ? _mm512_cvtepi64_epi8(x)
                                                              : _mm512_cvtepi64_epi16(x));
}
#else
INLINE vector_bits zero_extended(vector_bits x, int size, int lane_size)
{
    if (size == lane_size) {
        return x;
    }
#if !defined(ISA_AVX2)
    if (size == 2 && lane_size == 4) {
        /* The microkernel widens its weights so, and SSE2 has no shuffle of bytes. */
        uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2)));
        memcpy(&halves, &x, sizeof halves);
        return __builtin_convertvector(halves, vector_bits);
    }
#endif
    vector_bytes places = {0};
    UNROLLED
    for (int i = 0; i < VECTOR_BYTES; i++) {
        places[i] = i % lane_size < size ? i / lane_size * size + i % lane_size : ZERO_BYTE;
    }
#if defined(ISA_AVX2)
    x = (vector_bits)_mm256_broadcastsi128_si256(_mm256_castsi256_si128((__m256i)x));
#endif
    return shuffle_bytes(x, places);
}

INLINE vector_bits truncated(vector_bits x, int size, int lane_size)
{
    if (size == lane_size) {
        return x;
    }
    /* Each part moves what it keeps to where that belongs in the first part. */
    const int kept = SHUFFLED_BYTES / lane_size * size;
    vector_bytes places = {0};
    UNROLLED
    for (int i = 0; i < VECTOR_BYTES; i++) {
        const int own = i % SHUFFLED_BYTES - i / SHUFFLED_BYTES * kept;
        places[i] = own >= 0 && own < kept ? own / size * lane_size + own % size : ZERO_BYTE;
    }
    x = shuffle_bytes(x, places);
#if defined(ISA_AVX2)
    x = (vector_bits)_mm256_castsi128_si256(_mm256_castsi256_si128((__m256i)x) |
                                            _mm256_extracti128_si256((__m256i)x, 1));
#endif
    return x;
}
#endif

/* Whether a comparison, of lanes of any width, holds in any of them. */
INLINE bool any_lane(vector_mask test)
{
#if defined(ISA_AVX512)
    return _mm512_test_epi32_mask((__m512i)test, (__m512i)test) != 0;
#elif defined(ISA_AVX2)
    return _mm256_movemask_epi8((__m256i)test) != 0;
#else
    return (((vector_words)test)[0] | ((vector_words)test)[1]) != 0;
#endif
}

#endif
