/* Conversions between element types, with the results of convert_elements(). There is a loop
 * between each type and a hub (float32 or int32), and a few among the wide types. Any other pair
 * takes several hops, a block at a time, by a route that rounds no more often than the reference.
 */
#include "base/arithmetic.h"
#include "kernels/data/copy.h"
#include "kernels/simd/pointwise/narrow_floats.h"
#include "kernels/simd/pointwise/row_loop.h"

/* ---- A vector at a time. Elements narrower than its lanes lie at its start. ---- */

/* For the rare vector with a NaN, or with a number beyond the processor's own conversion. */
__attribute__((noinline)) static vector_bits by_reference(onr_type source_type, vector_bits x,
                                                          onr_type target_type, int lanes)
{
    vector_bits y = {0};
    convert_elements(source_type, &x, 1, target_type, &y, 1, lanes);
    return y;
}

INLINE vector_bits sign_extended(vector_bits x, int bits)
{
    return (vector_bits)((vector_mask)(x << (32 - bits)) >> (32 - bits));
}

INLINE vector_bits int32_from_floats(vector x)
{
    if (any_lane(~(absolute(x) < 0x1p31F))) {
        return by_reference(ONR_TYPE_FLOAT32, (vector_bits)x, ONR_TYPE_INT32, LANES);
    }
    return (vector_bits) __builtin_convertvector(x, vector_mask);
}

INLINE vector_bits int64_from_doubles(doubles x, onr_type type)
{
    if (any_lane((vector_mask) ~(absolute_doubles(x) < 0x1p63))) {
        return by_reference(ONR_TYPE_FLOAT64, (vector_bits)x, type, DOUBLE_LANES);
    }
    return (vector_bits)integers_from_doubles(x);
}

INLINE vector_words int64_from_int32(vector_bits x)
{
    return (vector_words)zero_extended(x ^ 1U << 31, 4, 8) - (1ULL << 31);
}

/* Rounds to odd: the dropped bits leave a trace in the last kept one, so that a later rounding to
 * at least two bits fewer is as good as the only one. */
INLINE vector_words rounded_to_odd(vector_words x, int dropped_bits)
{
    const uint64_t dropped = (1ULL << dropped_bits) - 1;
    return (x | ((x & dropped) + dropped)) & ~dropped;
}

INLINE vector floats_from_int64(vector_words x)
{
    const vector_words is_inexact = (vector_words)((x + (1ULL << 53)) >> 54 != 0);
    x ^= (x ^ rounded_to_odd(x, 11)) & is_inexact;
    return floats_from_doubles(doubles_from_integers(x, true));
}

/* On the way to a narrower type. So few bits are kept that float32 holds them exactly, even where
 * it is subnormal and bfloat16 is not yet zero. */
INLINE vector odd_floats_from_doubles(vector_bits x)
{
    return floats_from_doubles((doubles)rounded_to_odd((vector_words)x, 52 - 13));
}

INLINE vector_bits bools_from_bytes(vector_bits x)
{
    return (vector_bits)(((vector_bytes)x != 0) & 1);
}

INLINE vector_bits int32_from_compact(const compact_format *format, vector_bits x)
{
    x = zero_extended(x, 1, 4);
    return format->kind == COMPACT_SIGNED ? sign_extended(x, format->bits)
                                          : x & ((1U << format->bits) - 1);
}

INLINE vector_bits compact_from_int32(const compact_format *format, vector_bits x)
{
    return truncated(x & ((1U << format->bits) - 1), 1, 4);
}

INLINE vector floats_from_compact(const compact_format *format, vector_bits x)
{
    if (format->kind <= COMPACT_SIGNED) {
        return as_floats(int32_from_compact(format, x));
    }
    x = zero_extended(x, 1, 4);
    return format->kind == COMPACT_POWERS_OF_TWO ? decode_powers(x) : decode_floats(format, x);
}

INLINE vector_bits compact_from_floats(const compact_format *format, vector x)
{
    if (format->kind <= COMPACT_SIGNED) {
        const vector_mask fits = (x > (float)format->lowest - 1) & (x < (float)format->highest + 1);
        const vector kept = select_lanes(fits, x, splat(0));
        return compact_from_int32(format, (vector_bits) __builtin_convertvector(kept, vector_mask));
    }
    return truncated(
        format->kind == COMPACT_POWERS_OF_TWO ? encode_powers(x) : encode_floats(format, x), 1, 4);
}

/* ---- The loops ---- */

/* The format is that of the compact type, if one of the two is. */
typedef void conversion(void *target, const void *source, int64_t count,
                        const compact_format *format);
typedef vector_bits vector_conversion(vector_bits x, const compact_format *format);

INLINE void convert_vectors(vector_conversion *converted, int source_size, int target_size,
                            char *target, const char *source, int64_t count,
                            const compact_format *format)
{
    const int lanes = source_size == 8 || target_size == 8   ? DOUBLE_LANES
                      : source_size == 1 && target_size == 1 ? VECTOR_BYTES
                                                             : LANES;
    for (; count >= lanes; count -= lanes) {
        const vector_bits x = load_elements(source, source_size, lanes, lanes);
        store_elements(target, converted(x, format), target_size, lanes, lanes);
        source += lanes * source_size;
        target += lanes * target_size;
    }
    if (count > 0) {
        const vector_bits x = load_elements(source, source_size, lanes, count);
        store_elements(target, converted(x, format), target_size, lanes, count);
    }
}

/* Each row has the source type and its size, the target type and its size, and the value of x. */
/* clang-format off */
#define NARROW_INTEGER(X, type, size, widened)                                          \
    X(type, size, INT32, 4, widened)                                                    \
    X(type, size, FLOAT32, 4, as_floats(widened))

#define DIRECT_CONVERSIONS(X)                                                           \
    NARROW_INTEGER(X, BOOL, 1, zero_extended(bools_from_bytes(x), 1, 4))                \
    NARROW_INTEGER(X, UINT8, 1, zero_extended(x, 1, 4))                                 \
    NARROW_INTEGER(X, INT8, 1, sign_extended(zero_extended(x, 1, 4), 8))                \
    NARROW_INTEGER(X, UINT16, 2, zero_extended(x, 2, 4))                                \
    NARROW_INTEGER(X, INT16, 2, sign_extended(zero_extended(x, 2, 4), 16))              \
    X(BOOL, 1, INT8, 1, bools_from_bytes(x))                                            \
    X(INT8, 1, BOOL, 1, bools_from_bytes(x))                                            \
    X(UINT8, 1, BOOL, 1, bools_from_bytes(x))                                           \
    X(FLOAT16, 2, FLOAT32, 4, floats_from_float16(x))                                   \
    X(BFLOAT16, 2, FLOAT32, 4, floats_from_bfloat16(x))                                 \
    X(INT32, 4, BOOL, 1, truncated((vector_bits)(x != 0) & 1, 1, 4))                    \
    X(INT32, 4, INT8, 1, truncated(x, 1, 4))                                            \
    X(INT32, 4, INT16, 2, truncated(x, 2, 4))                                           \
    X(INT32, 4, INT64, 8, int64_from_int32(x))                                          \
    X(INT32, 4, FLOAT32, 4, as_floats(x))                                               \
    X(INT32, 4, FLOAT64, 8, doubles_from_small_integers(int64_from_int32(x)))           \
    X(UINT32, 4, INT64, 8, zero_extended(x, 4, 8))                                      \
    X(FLOAT32, 4, BOOL, 1, truncated((vector_bits)((vector)x != 0) & 1, 1, 4))          \
    X(FLOAT32, 4, INT8, 1, truncated(int32_from_floats((vector)x), 1, 4))               \
    X(FLOAT32, 4, INT16, 2, truncated(int32_from_floats((vector)x), 2, 4))              \
    X(FLOAT32, 4, INT32, 4, int32_from_floats((vector)x))                               \
    X(FLOAT32, 4, INT64, 8, int64_from_doubles(doubles_from_floats((vector)x), ONR_TYPE_INT64)) \
    X(FLOAT32, 4, FLOAT16, 2, float16_from_floats((vector)x))                           \
    X(FLOAT32, 4, BFLOAT16, 2, bfloat16_from_floats((vector)x))                         \
    X(FLOAT32, 4, FLOAT64, 8, doubles_from_floats((vector)x))                           \
    X(INT64, 8, BOOL, 1, truncated((vector_bits)((vector_words)x != 0) & 1, 1, 8))      \
    X(INT64, 8, INT8, 1, truncated(x, 1, 8))                                            \
    X(INT64, 8, INT32, 4, truncated(x, 4, 8))                                           \
    X(INT64, 8, FLOAT32, 4, floats_from_int64((vector_words)x))                         \
    X(INT64, 8, FLOAT64, 8, doubles_from_integers((vector_words)x, true))               \
    X(UINT64, 8, FLOAT64, 8, doubles_from_integers((vector_words)x, false))             \
    X(FLOAT64, 8, BOOL, 1, truncated((vector_bits)((doubles)x != 0) & 1, 1, 8))         \
    X(FLOAT64, 8, INT8, 1, truncated(int64_from_doubles((doubles)x, ONR_TYPE_INT64), 1, 8)) \
    X(FLOAT64, 8, INT32, 4, truncated(int64_from_doubles((doubles)x, ONR_TYPE_INT64), 4, 8)) \
    X(FLOAT64, 8, INT64, 8, int64_from_doubles((doubles)x, ONR_TYPE_INT64))             \
    X(FLOAT64, 8, UINT64, 8, int64_from_doubles((doubles)x, ONR_TYPE_UINT64))           \
    X(FLOAT64, 8, FLOAT32, 4, floats_from_doubles((doubles)x))

#define OTHER_CONVERSIONS(X)                                                            \
    X(FLOAT64, 8, ODD_FLOAT32, 4, odd_floats_from_doubles(x))                           \
    X(COMPACT, 1, FLOAT32, 4, floats_from_compact(format, x))                           \
    X(FLOAT32, 4, COMPACT, 1, compact_from_floats(format, (vector)x))                   \
    X(COMPACT, 1, INT32, 4, int32_from_compact(format, x))                              \
    X(INT32, 4, COMPACT, 1, compact_from_int32(format, x))
/* clang-format on */

/* A copy of the format is one that no store can change. */
#define DEFINE_CONVERSION(from, from_size, to, to_size, value)                             \
    INLINE vector_bits from##_as_##to(vector_bits x, const compact_format *format)         \
    {                                                                                      \
        (void)format;                                                                      \
        return (vector_bits)(value);                                                       \
    }                                                                                      \
    static void from##_to_##to(void *target, const void *source, int64_t count,            \
                               const compact_format *format)                               \
    {                                                                                      \
        const compact_format copy = format ? *format : (compact_format){0};                \
        convert_vectors(from##_as_##to, from_size, to_size, target, source, count, &copy); \
    }
DIRECT_CONVERSIONS(DEFINE_CONVERSION)
OTHER_CONVERSIONS(DEFINE_CONVERSION)

/* ---- Routes ---- */

enum {
    PLAIN_TYPES = ONR_TYPE_BFLOAT16 + 1, /* The compact ones come later. */
    BLOCK_ELEMENTS = 512
};

#define TABLE_ENTRY(from, from_size, to, ...) [ONR_TYPE_##from][ONR_TYPE_##to] = from##_to_##to,

static conversion *direct_loop(onr_type source, onr_type target)
{
    static conversion *const loops[PLAIN_TYPES][PLAIN_TYPES] = {DIRECT_CONVERSIONS(TABLE_ENTRY)};
    return (int)source < PLAIN_TYPES && (int)target < PLAIN_TYPES ? loops[source][target] : NULL;
}

static onr_type signed_type(onr_type type)
{
    switch (type) {
    case ONR_TYPE_UINT8:
        return ONR_TYPE_INT8;
    case ONR_TYPE_UINT16:
        return ONR_TYPE_INT16;
    case ONR_TYPE_UINT32:
        return ONR_TYPE_INT32;
    default:
        return type == ONR_TYPE_UINT64 ? ONR_TYPE_INT64 : type;
    }
}

/* The next type on the way, where no loop leads straight to the target. */
static onr_type hub_between(onr_type source, onr_type target)
{
    const bool wants_fractions = type_holds_fractions(target);
    switch (source) {
    case ONR_TYPE_FLOAT32:
    case ONR_TYPE_UINT64:
        return ONR_TYPE_FLOAT64;
    case ONR_TYPE_FLOAT64:
        return type_is_integer(target) ? ONR_TYPE_INT64 : ONR_TYPE_FLOAT32;
    case ONR_TYPE_INT32:
        /* float16 overflows long before float32 has to round. */
        return target == ONR_TYPE_FLOAT16 ? ONR_TYPE_FLOAT32 : ONR_TYPE_FLOAT64;
    case ONR_TYPE_UINT32:
        return ONR_TYPE_INT64;
    case ONR_TYPE_INT64:
        return wants_fractions ? ONR_TYPE_FLOAT64 : ONR_TYPE_INT32;
    default:
        return type_holds_fractions(source) || (wants_fractions && target != ONR_TYPE_FLOAT64)
                   ? ONR_TYPE_FLOAT32
                   : ONR_TYPE_INT32;
    }
}

typedef struct hop {
    onr_type type; /* Of its result. */
    conversion *loop;
    const compact_format *format;
} hop;

static hop first_hop(onr_type source, onr_type target)
{
    if (direct_loop(source, target)) {
        return (hop){target, direct_loop(source, target), NULL};
    }
    if (source == ONR_TYPE_FLOAT32 && compact_format_of(target)) {
        return (hop){target, FLOAT32_to_COMPACT, compact_format_of(target)};
    }
    if (source == ONR_TYPE_INT32 && type_is_compact_integer(target)) {
        return (hop){target, INT32_to_COMPACT, compact_format_of(target)};
    }
    const onr_type hub = hub_between(source, target);
    if (compact_format_of(source)) {
        return (hop){hub, hub == ONR_TYPE_INT32 ? COMPACT_to_INT32 : COMPACT_to_FLOAT32,
                     compact_format_of(source)};
    }
    const bool rounds_again = source == ONR_TYPE_FLOAT64 && hub == ONR_TYPE_FLOAT32;
    return (hop){hub, rounds_again ? FLOAT64_to_ODD_FLOAT32 : direct_loop(source, hub), NULL};
}

enum {
    MAX_HOPS = 4
};

/* Returns the number of hops, which is zero if the bits stay as they are. */
static int find_route(onr_type source, onr_type target, hop *route)
{
    if (signed_type(source) == signed_type(target)) {
        return 0;
    }
    /* Integers wrap, so a sign matters only where it is extended or saturated. */
    if (target != ONR_TYPE_UINT64 || !type_holds_fractions(source)) {
        target = signed_type(target);
    }
    if (!type_holds_fractions(target) &&
        onr_type_size(source) >= (size_t)larger(sizeof(int32_t), (int64_t)onr_type_size(target))) {
        source = signed_type(source);
    }
    int length = 0;
    for (; source != target; source = route[length++].type) {
        route[length] = first_hop(source, target);
    }
    return length;
}

static void copy_strided(int64_t size, void *target, int64_t target_stride, const void *source,
                         int64_t source_stride, int64_t count)
{
    copy_matrix((size_t)size, 1, count, (matrix){target, 0, target_stride},
                (matrix){(char *)source, 0, source_stride});
}

__attribute__((noinline)) static void convert_in_hops(onr_type source_type, const char *source,
                                                      int64_t source_stride, onr_type target_type,
                                                      char *target, int64_t target_stride,
                                                      int64_t count)
{
    const int64_t source_size = (int64_t)onr_type_size(source_type);
    const int64_t target_size = (int64_t)onr_type_size(target_type);
    hop route[MAX_HOPS];
    const int length = find_route(source_type, target_type, route);
    if (length == 0) {
        if (target != source) {
            copy_strided(target_size, target, target_stride, source, source_stride, count);
        }
        return;
    }
    vector_words buffers[2][BLOCK_ELEMENTS / DOUBLE_LANES];
    for (int64_t done = 0; done < count; done += BLOCK_ELEMENTS) {
        const int64_t some = smaller(BLOCK_ELEMENTS, count - done);
        const void *from = source + done * source_stride * source_size;
        char *end = target + done * target_stride * target_size;
        if (source_stride != 1) {
            copy_strided(source_size, buffers[1], 1, from, source_stride, some);
            from = buffers[1];
        }
        for (int i = 0; i < length; i++) {
            void *to = i + 1 == length && target_stride == 1 ? (void *)end : buffers[i % 2];
            /* Each type has a loop to its hub. */
            /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage) */
            route[i].loop(to, from, some, route[i].format);
            from = to;
        }
        if (target_stride != 1) {
            copy_strided(target_size, end, target_stride, from, 1, some);
        }
    }
}

void FOR_ISA(convert)(onr_type source_type, const void *source, int64_t source_stride,
                      onr_type target_type, void *target, int64_t target_stride, int64_t count)
{
    conversion *loop = direct_loop(source_type, target_type);
    if (loop && source_stride == 1 && target_stride == 1) {
        loop(target, source, count, NULL);
    } else {
        convert_in_hops(source_type, source, source_stride, target_type, target, target_stride,
                        count);
    }
}
