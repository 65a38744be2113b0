#include "base/tensor/types.h"

#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"

static double from_float16(uint16_t bits)
{
    int exponent = (bits >> 10) & 31;
    int fraction = bits & 1023;
    double magnitude = fraction ? NAN : INFINITY;
    if (exponent < 31) {
        magnitude = exponent ? ldexp(fraction + 1024, exponent - 25) : ldexp(fraction, -24);
    }
    return bits & 0x8000 ? -magnitude : magnitude;
}

static double from_bfloat16(uint16_t bits)
{
    uint32_t wide = (uint32_t)bits << 16;
    float real = 0;
    memcpy(&real, &wide, sizeof real);
    return real;
}

/* Rounds once, to nearest even, to a 16-bit format with this many bits of fraction. */
static uint16_t to_16_bits(double real, int fraction_bits)
{
    int bias = (1 << (14 - fraction_bits)) - 1;
    int sign = signbit(real) ? 0x8000 : 0;
    int infinity = (2 * bias + 1) << fraction_bits;
    if (!isfinite(real)) {
        return (uint16_t)(sign | infinity | (isnan(real) ? 1 << (fraction_bits - 1) : 0));
    }
    int exponent = (int)larger(real == 0 ? -bias : ilogb(real), 1 - bias);
    /* The leading one, and any carry from rounding, add themselves to the exponent field. */
    int64_t significand = llrint(ldexp(fabs(real), fraction_bits - exponent));
    int64_t bits = ((int64_t)(exponent + bias - 1) << fraction_bits) + significand;
    return (uint16_t)(sign | smaller(bits, infinity));
}

static int64_t to_signed(double real)
{
    if (real >= 0x1p63) {
        return INT64_MAX;
    }
    if (real <= -0x1p63) {
        return INT64_MIN;
    }
    return isnan(real) ? 0 : (int64_t)real;
}

static uint64_t to_unsigned(double real)
{
    if (real >= 0x1p64) {
        return UINT64_MAX;
    }
    return real >= 0x1p63 ? (uint64_t)real : (uint64_t)to_signed(real);
}

static int64_t sign_extended(uint8_t code, int bits)
{
    const int sign = 1 << (bits - 1);
    return (code & (sign - 1)) - (code & sign);
}

/* ONNX does not define what is out of range. Its reference and its test cases have zero. */
static int64_t truncated_to(onr_type type, double real)
{
    const compact_format *format = compact_format_of(type);
    return real > format->lowest - 1 && real < format->highest + 1 ? (int64_t)real : 0;
}

#define COMPACT_FLOAT(X, type)                                                           \
    X(type, uint8_t, compact_decode(ONR_TYPE_##type, x),                                 \
      to_signed(compact_decode(ONR_TYPE_##type, x)), compact_encode(ONR_TYPE_##type, x), \
      compact_encode(ONR_TYPE_##type, (double)x))

/* The type, how it is stored, and `x` to a double, to an int64_t, from a double, from an int64_t.
 */
#define STORED_TYPES(X)                                                                            \
    X(FLOAT32, float, x, to_signed(x), x, x)                                                       \
    X(FLOAT64, double, x, to_signed(x), x, x)                                                      \
    X(FLOAT16, uint16_t, from_float16(x), to_signed(from_float16(x)), to_16_bits(x, 10),           \
      to_16_bits((double)x, 10))                                                                   \
    X(BFLOAT16, uint16_t, from_bfloat16(x), to_signed(from_bfloat16(x)), to_16_bits(x, 7),         \
      to_16_bits((double)x, 7))                                                                    \
    X(BOOL, uint8_t, x != 0, x != 0, x != 0, x != 0)                                               \
    X(INT8, int8_t, x, x, to_signed(x), x)                                                         \
    X(INT16, int16_t, x, x, to_signed(x), x)                                                       \
    X(INT32, int32_t, x, x, to_signed(x), x)                                                       \
    X(INT64, int64_t, x, x, to_signed(x), x)                                                       \
    X(UINT8, uint8_t, x, x, to_signed(x), x)                                                       \
    X(UINT16, uint16_t, x, x, to_signed(x), x)                                                     \
    X(UINT32, uint32_t, x, x, to_signed(x), x)                                                     \
    X(UINT64, uint64_t, x, x, to_unsigned(x), x)                                                   \
    X(INT4, uint8_t, sign_extended(x, 4), sign_extended(x, 4),                                     \
      truncated_to(ONR_TYPE_INT4, x) & 15, x & 15)                                                 \
    X(INT2, uint8_t, sign_extended(x, 2), sign_extended(x, 2), truncated_to(ONR_TYPE_INT2, x) & 3, \
      x & 3)                                                                                       \
    X(UINT4, uint8_t, x & 15, x & 15, truncated_to(ONR_TYPE_UINT4, x) & 15, x & 15)                \
    X(UINT2, uint8_t, x & 3, x & 3, truncated_to(ONR_TYPE_UINT2, x) & 3, x & 3)                    \
    COMPACT_FLOAT(X, FLOAT8E4M3FN)                                                                 \
    COMPACT_FLOAT(X, FLOAT8E4M3FNUZ)                                                               \
    COMPACT_FLOAT(X, FLOAT8E5M2)                                                                   \
    COMPACT_FLOAT(X, FLOAT8E5M2FNUZ)                                                               \
    COMPACT_FLOAT(X, FLOAT4E2M1)                                                                   \
    COMPACT_FLOAT(X, FLOAT8E8M0)                                                                   \
    COMPACT_FLOAT(X, FLOAT6E2M3)                                                                   \
    COMPACT_FLOAT(X, FLOAT6E3M2)

#define DEFINE_CONVERSION(name, source_type, target_type, expression)             \
    static void name(const char *source, int64_t source_stride, char *target,     \
                     int64_t target_stride, int64_t count)                        \
    {                                                                             \
        for (int64_t i = 0; i < count; i++) {                                     \
            source_type x;                                                        \
            memcpy(&x, source + i * source_stride * (int64_t)sizeof x, sizeof x); \
            target_type y = (target_type)(expression);                            \
            memcpy(target + i * target_stride * (int64_t)sizeof y, &y, sizeof y); \
        }                                                                         \
    }

#define DEFINE_CONVERSIONS(type, stored, to_double, to_integer, from_double, from_integer) \
    DEFINE_CONVERSION(type##_to_double, stored, double, to_double)                         \
    DEFINE_CONVERSION(type##_to_integer, stored, int64_t, to_integer)                      \
    DEFINE_CONVERSION(type##_from_double, double, stored, from_double)                     \
    DEFINE_CONVERSION(type##_from_integer, int64_t, stored, from_integer)

STORED_TYPES(DEFINE_CONVERSIONS)

/* For the types that are not convertible. */
DEFINE_CONVERSION(opaque_to_double, char, double, 0)
DEFINE_CONVERSION(opaque_to_integer, char, int64_t, 0)
DEFINE_CONVERSION(clear_8_bytes, char, uint64_t, 0)

static void clear_16_bytes(const char *source, int64_t source_stride, char *target,
                           int64_t target_stride, int64_t count)
{
    clear_8_bytes(source, source_stride, target, 2 * target_stride, count);
    clear_8_bytes(source, source_stride, target + 8, 2 * target_stride, count);
}

_Static_assert(sizeof(onr_string) == 16, "kernels move a string as 16 bytes");

typedef void conversion(const char *source, int64_t source_stride, char *target,
                        int64_t target_stride, int64_t count);

#define TYPE_ROW(type, stored, ...)                                                               \
    [ONR_TYPE_##type] = {sizeof(stored), type##_to_double, type##_to_integer, type##_from_double, \
                         type##_from_integer},

static const struct {
    size_t size;
    conversion *to_double;
    conversion *to_integer;
    conversion *from_double;
    conversion *from_integer;
} stored_types[] = {
    [ONR_TYPE_STRING] = {16, opaque_to_double, opaque_to_integer, clear_16_bytes, clear_16_bytes},
    [ONR_TYPE_COMPLEX64] = {8, opaque_to_double, opaque_to_integer, clear_8_bytes, clear_8_bytes},
    [ONR_TYPE_COMPLEX128] = {16, opaque_to_double, opaque_to_integer, clear_16_bytes,
                             clear_16_bytes},
    STORED_TYPES(TYPE_ROW)};

const char *onr_type_name(onr_type type)
{
    static const char *const names[] = {
        "undefined",      "float32",  "uint8",        "int8",           "uint16",
        "int16",          "int32",    "int64",        "string",         "bool",
        "float16",        "float64",  "uint32",       "uint64",         "complex64",
        "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
        "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
        "uint2",          "int2",     "float6e2m3",   "float6e3m2",
    };
    static const char *const container_names[] = {"sequence", "map", "optional"};
    if (onr_type_is_container(type)) {
        return container_names[type - ONR_TYPE_SEQUENCE];
    }
    return (size_t)type < COUNT_OF(names) ? names[type] : "unknown";
}

size_t onr_type_size(onr_type type)
{
    return (size_t)type < COUNT_OF(stored_types) ? stored_types[type].size : 0;
}

bool onr_type_is_floating(onr_type type)
{
    return type == ONR_TYPE_FLOAT32 || type == ONR_TYPE_FLOAT64 || type == ONR_TYPE_FLOAT16 ||
           type == ONR_TYPE_BFLOAT16;
}

bool type_is_integer(onr_type type)
{
    return type_is_unsigned(type) || type == ONR_TYPE_INT8 || type == ONR_TYPE_INT16 ||
           type == ONR_TYPE_INT32 || type == ONR_TYPE_INT64;
}

bool type_is_unsigned(onr_type type)
{
    return type == ONR_TYPE_UINT8 || type == ONR_TYPE_UINT16 || type == ONR_TYPE_UINT32 ||
           type == ONR_TYPE_UINT64;
}

bool type_is_numeric(onr_type type)
{
    return onr_type_is_floating(type) || type_is_integer(type);
}

bool type_is_computable(onr_type type)
{
    return type_is_numeric(type) || type == ONR_TYPE_BOOL;
}

bool type_is_convertible(onr_type type)
{
    return type_is_computable(type) || compact_format_of(type);
}

bool type_holds_fractions(onr_type type)
{
    return onr_type_is_floating(type) || type_is_compact_float(type);
}

int type_bits(onr_type type)
{
    const compact_format *format = compact_format_of(type);
    return format ? format->bits : 8 * (int)onr_type_size(type);
}

size_t type_alignment(onr_type type)
{
    const bool is_pair =
        type == ONR_TYPE_STRING || type == ONR_TYPE_COMPLEX64 || type == ONR_TYPE_COMPLEX128;
    return is_pair ? onr_type_size(type) / 2 : onr_type_size(type);
}

void load_doubles(onr_type type, const void *source, int64_t stride, int64_t count, double *doubles)
{
    stored_types[type].to_double(source, stride, (char *)doubles, 1, count);
}

void store_doubles(onr_type type, void *target, int64_t stride, int64_t count,
                   const double *doubles)
{
    stored_types[type].from_double((const char *)doubles, 1, target, stride, count);
}

void load_integers(onr_type type, const void *source, int64_t stride, int64_t count,
                   int64_t *integers)
{
    stored_types[type].to_integer(source, stride, (char *)integers, 1, count);
}

void store_integers(onr_type type, void *target, int64_t stride, int64_t count,
                    const int64_t *integers)
{
    stored_types[type].from_integer((const char *)integers, 1, target, stride, count);
}

void convert_elements(onr_type source_type, const void *source, int64_t source_stride,
                      onr_type target_type, void *target, int64_t target_stride, int64_t count)
{
    enum {
        BLOCK = 256
    };
    bool is_real = type_holds_fractions(source_type) ||
                   (source_type == ONR_TYPE_UINT64 && type_holds_fractions(target_type));
    int64_t source_step = source_stride * (int64_t)onr_type_size(source_type);
    int64_t target_step = target_stride * (int64_t)onr_type_size(target_type);
    for (int64_t done = 0; done < count; done += BLOCK) {
        int64_t length = smaller(BLOCK, count - done);
        const char *from = (const char *)source + done * source_step;
        char *to = (char *)target + done * target_step;
        if (is_real) {
            double doubles[BLOCK];
            load_doubles(source_type, from, source_stride, length, doubles);
            store_doubles(target_type, to, target_stride, length, doubles);
        } else {
            int64_t integers[BLOCK];
            load_integers(source_type, from, source_stride, length, integers);
            store_integers(target_type, to, target_stride, length, integers);
        }
    }
}

int type_random_bits(onr_type type)
{
    if (type == ONR_TYPE_FLOAT16) {
        return 11;
    }
    return type == ONR_TYPE_BFLOAT16 ? 8 : 24;
}

double type_round(onr_type type, double real)
{
    uint64_t element = 0;
    store_doubles(type, &element, 1, 1, &real);
    load_doubles(type, &element, 1, 1, &real);
    return real;
}
