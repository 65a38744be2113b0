/* The SIMD vector of floats for the instruction set being compiled. Arithmetic and comparisons are
 * the compiler's vector operators, and the float32 kernels name no intrinsic outside this file. */
#ifndef KERNELS_SIMD_VECTOR_H
#define KERNELS_SIMD_VECTOR_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* PANEL_VECTORS is the microkernel's width in vectors. Its tile of sums must fit the registers. */
#if defined(ISA_AVX512)
#include <immintrin.h>
#define LANES 16
#define PANEL_VECTORS 4
#elif defined(ISA_AVX2)
#include <immintrin.h>
#define LANES 8
#define PANEL_VECTORS 2
#elif defined(ISA_NEON)
#include <arm_neon.h>
#define LANES 4
#define PANEL_VECTORS 4
#else
#define LANES 4
#define PANEL_VECTORS 2
#endif

enum {
    PANEL_COLUMNS = PANEL_VECTORS * LANES
};

/* INLINE is for a function whose constant arguments must reach its loops, and UNROLLED for a loop
 * with a constant count over an array that must stay in registers. With a sanitizer's checks in
 * every copy, a file would take many minutes to compile. */
#if defined(HAVE_SANITIZER)
#define INLINE static inline
#define UNROLLED
#elif defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")
#endif

/* Hides where a pointer came from. Otherwise the compiler works out all the addresses of an
 * unrolled loop early, runs out of registers for them, and keeps them on the stack. */
#define OPAQUE(pointer) __asm__ volatile("" : "+r"(pointer))

/* Keeps a loaded vector in its register, where GCC would load it again for each use. */
#if defined(ISA_AVX512) || defined(ISA_AVX2)
#define KEEP_IN_REGISTER(x) __asm__("" : "+v"(x))
#else
#define KEEP_IN_REGISTER(x) (void)(x)
#endif

/* Independent vectors that a loop works on at once, to hide instruction latency. */
#define CHAINS 4

/* For a function with such a loop. On x86, GCC otherwise emits the chains one after another, too
 * far apart for the processor to overlap them. */
#ifdef __clang__
#define INTERLEAVED
#else
#define INTERLEAVED __attribute__((optimize("schedule-insns", "sched-pressure")))
#endif

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
/* What a comparison gives: all ones where it holds. */
typedef int32_t vector_mask __attribute__((vector_size(sizeof(vector))));
typedef uint32_t vector_bits __attribute__((vector_size(sizeof(vector))));
typedef float vector_in_memory __attribute__((vector_size(sizeof(vector)), aligned(1), may_alias));

typedef float float_in_memory __attribute__((aligned(1), may_alias));

INLINE vector splat(float real)
{
    /* Subtracting zero changes no float, so it compiles to nothing. */
    return real - (vector){0};
}

INLINE vector load(const float *source)
{
    return *(const vector_in_memory *)source;
}

INLINE void store(float *target, vector x)
{
    *(vector_in_memory *)target = x;
}

/* Prefetches a cache line that is about to be written, which another core may hold. */
INLINE void prefetch_to_write(const float *place)
{
#if defined(ISA_AVX512) || defined(ISA_AVX2)
    /* The builtin would need a flag. Processors that lack the instruction ignore it. */
    __asm__ volatile("prefetchw (%0)" : : "r"(place));
#else
    __builtin_prefetch(place, 1);
#endif
}

/* All ones in the first `count` lanes, for a count from 0 to LANES. */
INLINE vector_mask first_lanes(int64_t count)
{
    static const int32_t ramp[32] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                     -1, -1, -1, -1, -1, -1, -1, -1};
    vector_mask lanes;
    memcpy(&lanes, ramp + 16 - count, sizeof lanes);
    return lanes;
}

/* Reads `count` floats, or a whole vector if there are more. The other lanes are zero. */
INLINE vector load_some(const float *source, int64_t count)
{
    if (__builtin_expect(count >= LANES, 1)) {
        return load(source);
    }
#if defined(ISA_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), source);
#elif defined(ISA_AVX2)
    return _mm256_maskload_ps(source, (__m256i)first_lanes(count));
#else
    const float_in_memory *some = source;
    return (vector){count > 0 ? some[0] : 0, count > 1 ? some[1] : 0, count > 2 ? some[2] : 0, 0};
#endif
}

INLINE void store_some(float *target, vector x, int64_t count)
{
    if (__builtin_expect(count >= LANES, 1)) {
        store(target, x);
        return;
    }
#if defined(ISA_AVX512)
    _mm512_mask_storeu_ps(target, (__mmask16)((1U << count) - 1), x);
#elif defined(ISA_AVX2)
    /* A masked store is microcoded on AMD's cores before Zen 4. */
    __m128 part = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(target, part);
        part = _mm256_extractf128_ps(x, 1);
        target += 4;
    }
    if (count & 2) {
        _mm_storeu_si64(target, (__m128i)part);
        part = _mm_movehl_ps(part, part);
        target += 2;
    }
    if (count & 1) {
        *(float_in_memory *)target = part[0];
    }
#else
    UNROLLED
    for (int lane = 0; lane < LANES - 1; lane++) {
        if (lane < count) {
            ((float_in_memory *)target)[lane] = x[lane];
        }
    }
#endif
}

INLINE vector select_lanes(vector_mask test, vector x, vector y)
{
#if defined(ISA_AVX2)
    return _mm256_blendv_ps(y, x, (vector)test);
#else
    return (vector)((test & (vector_mask)x) | (~test & (vector_mask)y));
#endif
}

/* The first `count` lanes of x, and the filler in any others. */
INLINE vector keep_some(vector x, int64_t count, float filler)
{
    return __builtin_expect(count >= LANES, 1) ? x
                                               : select_lanes(first_lanes(count), x, splat(filler));
}

/* x * y + z, rounded once or twice by the instruction set's choice, never by the compiler's. */
INLINE vector multiply_add(vector x, vector y, vector z)
{
#if defined(ISA_AVX512)
    return _mm512_fmadd_ps(x, y, z);
#elif defined(ISA_AVX2)
    return _mm256_fmadd_ps(x, y, z);
#elif defined(ISA_NEON)
    return vfmaq_f32(z, x, y);
#else
    return x * y + z;
#endif
}

/* A NaN in x stays, and one in the bound is ignored. */
INLINE vector at_least(vector x, vector low)
{
#if defined(ISA_AVX512)
    return _mm512_max_ps(low, x);
#elif defined(ISA_AVX2)
    return _mm256_max_ps(low, x);
#else
    return select_lanes(x < low, low, x);
#endif
}

INLINE vector at_most(vector x, vector high)
{
#if defined(ISA_AVX512)
    return _mm512_min_ps(high, x);
#elif defined(ISA_AVX2)
    return _mm256_min_ps(high, x);
#else
    return select_lanes(x > high, high, x);
#endif
}

/* Zero where x is below the bound, and y elsewhere. */
INLINE vector zero_below(vector x, float bound, vector y)
{
#if defined(ISA_AVX2)
    return _mm256_andnot_ps(_mm256_cmp_ps(x, splat(bound), _CMP_LT_OQ), y);
#else
    return select_lanes(x < splat(bound), splat(0), y);
#endif
}

INLINE vector_mask is_nan(vector x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

/* The lanes are read as int32. */
INLINE vector as_floats(vector_bits integers)
{
    return __builtin_convertvector((vector_mask)integers, vector);
}

INLINE vector absolute(vector x)
{
    return (vector)((vector_bits)x & 0x7fffffffU);
}

INLINE vector each_lane(float (*function)(float), vector x)
{
    for (int lane = 0; lane < LANES; lane++) {
        x[lane] = function(x[lane]);
    }
    return x;
}

INLINE vector each_lane_pair(float (*function)(float, float), vector x, vector y)
{
    for (int lane = 0; lane < LANES; lane++) {
        x[lane] = function(x[lane], y[lane]);
    }
    return x;
}

#if defined(ISA_AVX512)
#define square_root(x) ((vector)_mm512_sqrt_ps(x))
#define floor_lanes(x) ((vector)_mm512_roundscale_ps(x, _MM_FROUND_FLOOR))
#define ceil_lanes(x) ((vector)_mm512_roundscale_ps(x, _MM_FROUND_CEIL))
#define round_lanes(x) ((vector)_mm512_roundscale_ps(x, _MM_FROUND_NINT))
#elif defined(ISA_AVX2)
#define square_root(x) ((vector)_mm256_sqrt_ps(x))
#define floor_lanes(x) ((vector)_mm256_round_ps(x, _MM_FROUND_FLOOR))
#define ceil_lanes(x) ((vector)_mm256_round_ps(x, _MM_FROUND_CEIL))
#define round_lanes(x) ((vector)_mm256_round_ps(x, _MM_FROUND_NINT))
#elif defined(ISA_NEON)
#define square_root(x) ((vector)vsqrtq_f32(x))
#define floor_lanes(x) ((vector)vrndmq_f32(x))
#define ceil_lanes(x) ((vector)vrndpq_f32(x))
#define round_lanes(x) ((vector)vrndnq_f32(x))
#else
#define square_root(x) each_lane(sqrtf, x)
#define floor_lanes(x) each_lane(floorf, x)
#define ceil_lanes(x) each_lane(ceilf, x)
#define round_lanes(x) each_lane(nearbyintf, x)
#endif

/* Lane i of the result is lane i ^ distance of x. */
INLINE vector swap_lanes(vector x, int distance)
{
    vector swapped = x;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        swapped[lane] = x[lane ^ distance];
    }
    return swapped;
}

/* Lane i of the result is lane indices[i] of x. */
INLINE vector permute_lanes(vector x, vector_mask indices)
{
#if defined(ISA_AVX512)
    return _mm512_permutexvar_ps((__m512i)indices, x);
#elif defined(ISA_AVX2)
    return _mm256_permutevar8x32_ps(x, (__m256i)indices);
#elif defined(ISA_NEON)
    return (vector)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)(indices * 0x04040404 + 0x03020100));
#else
    const vector_bits bits = (vector_bits)x;
    return (vector)(vector_bits){bits[indices[0]], bits[indices[1]], bits[indices[2]],
                                 bits[indices[3]]};
#endif
}

/* swap_lanes(), for a distance that is no constant. */
INLINE vector swap_lanes_by(vector x, int distance)
{
#if defined(ISA_PLAIN)
    x = distance & 1 ? swap_lanes(x, 1) : x;
    return distance & 2 ? swap_lanes(x, 2) : x;
#else
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vector_mask lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return permute_lanes(x, lanes ^ distance);
#endif
}

/* A horizontal reduction of all the lanes, as a tree. */
INLINE float across_lanes(vector (*combine)(vector, vector), vector x)
{
    UNROLLED
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        x = combine(x, swap_lanes(x, distance));
    }
    return x[0];
}

INLINE vector plus(vector x, vector y)
{
    return x + y;
}

#endif
