/* Sums, products, minima and maxima, along lines or down columns. */
#include "kernels/simd/data/lanes.h"
#include "kernels/simd/data/loops.h"

typedef struct combiner {
    int64_t size;
    lanes identity;
    bool overlooks_nans; /* In its second operand. */
} combiner;

typedef lanes unary(lanes);
typedef lanes binary(lanes, lanes);

/* All ones where a combination would overlook a NaN. That is a NaN too, so an OR passes it on. */
INLINE lanes nans_in(combiner c, lanes x)
{
    if (!c.overlooks_nans) {
        return (lanes){0};
    }
    return c.size == sizeof(float) ? (lanes)is_nan((vector)x)
                                   : (lanes) ~((LANES_OF(double))x <= INFINITY);
}

INLINE lanes merged(combiner c, binary *combine, lanes x, lanes y)
{
    return combine(x, y) | nans_in(c, y);
}

INLINE lanes combine_line(combiner c, unary *term, binary *combine, const char *line, int64_t bytes)
{
    lanes all = c.identity;
    if (bytes < 2 * CHAINS * VECTOR_BYTES && bytes > VECTOR_BYTES) {
        /* A short line is bound by the length of its chain. */
        all = term(load_lanes(line));
        line += VECTOR_BYTES;
        bytes -= VECTOR_BYTES;
    } else if (bytes >= 2 * CHAINS * VECTOR_BYTES) {
        lanes chains[CHAINS] = {all, all, all, all};
        ROLLED
        for (; bytes >= CHAINS * VECTOR_BYTES; bytes -= CHAINS * VECTOR_BYTES) {
            UNROLLED
            for (int i = 0; i < CHAINS; i++, line += VECTOR_BYTES) {
                chains[i] = merged(c, combine, chains[i], term(load_lanes(line)));
            }
        }
        all = merged(c, combine, merged(c, combine, chains[0], chains[1]),
                     merged(c, combine, chains[2], chains[3]));
    }
    HIDE(bytes);
    ROLLED
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
        all = merged(c, combine, all, term(load_bytes(c.size, line + at, bytes - at, c.identity)));
    }
    /* The NaNs go apart here, since each step waits for the last. */
    lanes nans = nans_in(c, all);
    UNROLLED
    for (int distance = VECTOR_BYTES / 2; distance > 0; distance /= 2) {
        if (distance >= c.size) {
            all = combine(all, upper_half(all, distance));
            nans |= upper_half(nans, distance);
        }
    }
    return all | nans;
}

INLINE void combine_lines(combiner c, unary *term, binary *combine, char *output, const char *input,
                          int64_t count, int64_t length)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t bytes = length * c.size;
        HIDE(bytes);
        const lanes all = combine_line(c, term, combine, input + i * bytes, bytes);
        memcpy(output + i * c.size, &all, (size_t)c.size);
    }
}

/* At most a vector of columns. */
INLINE void combine_column(combiner c, unary *term, binary *combine, const strip *s, int64_t at,
                           int64_t bytes)
{
    char *output = (char *)s->output + at;
    const char *input = (const char *)s->input + at;
    lanes all = c.identity;
    bool accumulates = s->accumulates;
    HIDE(accumulates);
    if (accumulates) {
        all = load_bytes(c.size, output, bytes, all);
    }
    int64_t row = 0;
    ROLLED
    do {
        const char *next = input + row * s->row_stride * c.size;
        all = merged(c, combine, all, term(load_bytes(c.size, next, bytes, c.identity)));
    } while (++row < s->rows);
    store_bytes(c.size, output, all, bytes);
}

INLINE void combine_columns(combiner c, unary *term, binary *combine, strip s)
{
    const int64_t width = s.columns * c.size;
    int64_t at = 0;
    for (; at + VECTOR_BYTES <= width; at += VECTOR_BYTES) {
        combine_column(c, term, combine, &s, at, VECTOR_BYTES);
    }
    if (at < width) {
        combine_column(c, term, combine, &s, at, width & (VECTOR_BYTES - 1));
    }
}

/* ---- The operations, by type ---- */

INLINE lanes itself(lanes x)
{
    return x;
}

#define LOOPS(name, type, term, combine, identity, overlooks_nans)                           \
    static void name##_lines(void *output, const void *input, int64_t count, int64_t length) \
    {                                                                                        \
        const combiner c = {sizeof(type), REPEATED(type, identity), overlooks_nans};         \
        combine_lines(c, term, combine, output, input, count, length);                       \
    }                                                                                        \
    static void name##_columns(const strip *s)                                               \
    {                                                                                        \
        const combiner c = {sizeof(type), REPEATED(type, identity), overlooks_nans};         \
        combine_columns(c, term, combine, *s);                                               \
    }                                                                                        \
    static const combine_loops name = {name##_lines, name##_columns};

#define OPERATOR(name, type, symbol)                                \
    INLINE lanes name(lanes x, lanes y)                             \
    {                                                               \
        return (lanes)((LANES_OF(type))x symbol(LANES_OF(type)) y); \
    }

/* Signed integers use those of the unsigned ones, which wrap. */
#define ARITHMETIC(name, type)                            \
    OPERATOR(add_##name, type, +)                         \
    OPERATOR(multiply_##name, type, *)                    \
    LOOPS(sum_##name, type, itself, add_##name, 0, false) \
    LOOPS(product_##name, type, itself, multiply_##name, 1, false)

/* GCC vectorises a loop over lanes that is rolled, and Clang one that is unrolled. */
#ifdef __clang__
#define EACH_LANE UNROLLED
#else
#define EACH_LANE ROLLED
#endif

/* The compiler makes one instruction of the loop, which keeps a NaN in x, and overlooks one in y.
 */
#define EXTREME(name, type, symbol)                                     \
    INLINE lanes name(lanes first, lanes second)                        \
    {                                                                   \
        LANES_OF(type) x = (LANES_OF(type))first;                       \
        const LANES_OF(type) y = (LANES_OF(type))second;                \
        EACH_LANE                                                       \
        for (size_t lane = 0; lane < sizeof x / sizeof(type); lane++) { \
            x[lane] = y[lane] symbol x[lane] ? y[lane] : x[lane];       \
        }                                                               \
        return (lanes)x;                                                \
    }

#define EXTREMES(name, type, lowest, highest, is_floating)                   \
    EXTREME(lesser_##name, type, <)                                          \
    EXTREME(greater_##name, type, >)                                         \
    LOOPS(minimum_##name, type, itself, lesser_##name, highest, is_floating) \
    LOOPS(maximum_##name, type, itself, greater_##name, lowest, is_floating)

#define NORMS(name, type)                                                  \
    INLINE lanes magnitude_##name(lanes x)                                 \
    {                                                                      \
        return x & ~REPEATED(type, -0.0);                                  \
    }                                                                      \
    INLINE lanes square_##name(lanes x)                                    \
    {                                                                      \
        return multiply_##name(x, x);                                      \
    }                                                                      \
    LOOPS(magnitudes_##name, type, magnitude_##name, add_##name, 0, false) \
    LOOPS(squares_##name, type, square_##name, add_##name, 0, false)

ARITHMETIC(float32, float)
ARITHMETIC(float64, double)
ARITHMETIC(uint32, uint32_t)
ARITHMETIC(uint64, uint64_t)
EXTREMES(float32, float, -INFINITY, INFINITY, true)
EXTREMES(float64, double, -INFINITY, INFINITY, true)
EXTREMES(int8, int8_t, INT8_MIN, INT8_MAX, false)
EXTREMES(uint8, uint8_t, 0, UINT8_MAX, false)
EXTREMES(int32, int32_t, INT32_MIN, INT32_MAX, false)
EXTREMES(int64, int64_t, INT64_MIN, INT64_MAX, false)
EXTREMES(uint64, uint64_t, 0, UINT64_MAX, false)
NORMS(float32, float)
NORMS(float64, double)

#define SUM_AND_PRODUCT(name) [COMBINE_SUM] = &sum_##name, [COMBINE_PRODUCT] = &product_##name
#define BOTH_EXTREMES(name) [COMBINE_MINIMUM] = &minimum_##name, [COMBINE_MAXIMUM] = &maximum_##name
#define BOTH_NORMS(name) \
    [COMBINE_MAGNITUDES] = &magnitudes_##name, [COMBINE_SQUARES] = &squares_##name

const combine_loops *const FOR_ISA(combiners)[LANE_TYPE_COUNT][COMBINE_KIND_COUNT] = {
    [ONR_TYPE_FLOAT32] = {SUM_AND_PRODUCT(float32), BOTH_EXTREMES(float32), BOTH_NORMS(float32)},
    [ONR_TYPE_FLOAT64] = {SUM_AND_PRODUCT(float64), BOTH_EXTREMES(float64), BOTH_NORMS(float64)},
    [ONR_TYPE_INT32] = {SUM_AND_PRODUCT(uint32), BOTH_EXTREMES(int32)},
    [ONR_TYPE_INT64] = {SUM_AND_PRODUCT(uint64), BOTH_EXTREMES(int64)},
    [ONR_TYPE_UINT64] = {SUM_AND_PRODUCT(uint64), BOTH_EXTREMES(uint64)},
    [ONR_TYPE_UINT32] = {SUM_AND_PRODUCT(uint32)},
    [ONR_TYPE_INT8] = {BOTH_EXTREMES(int8)},
    [ONR_TYPE_UINT8] = {BOTH_EXTREMES(uint8)},
    [ONR_TYPE_BOOL] = {BOTH_EXTREMES(uint8)},
};

void FOR_ISA(divide_elements)(onr_type type, void *elements, int64_t count, int64_t divisor)
{
    if (type == ONR_TYPE_FLOAT32) {
        for (int64_t i = 0; i < count; i++) {
            ((float *)elements)[i] /= (float)divisor;
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            ((double *)elements)[i] /= (double)divisor;
        }
    }
}
