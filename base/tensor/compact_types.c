#include "base/tensor/compact_types.h"

#include <math.h>

#include "base/arithmetic.h"
#include "base/error.h"

static const compact_format formats[] = {
    [ONR_TYPE_FLOAT8E4M3FN] = {COMPACT_NAN_AT_TOP, 8, 3, 7, -448, 448},
    [ONR_TYPE_FLOAT8E4M3FNUZ] = {COMPACT_NAN_AT_ZERO, 8, 3, 8, -240, 240},
    [ONR_TYPE_FLOAT8E5M2] = {COMPACT_IEEE, 8, 2, 15, -57344, 57344},
    [ONR_TYPE_FLOAT8E5M2FNUZ] = {COMPACT_NAN_AT_ZERO, 8, 2, 16, -57344, 57344},
    [ONR_TYPE_FLOAT8E8M0] = {COMPACT_POWERS_OF_TWO, 8, 0, 127, 0x1p-127, 0x1p127},
    [ONR_TYPE_FLOAT6E2M3] = {COMPACT_FINITE, 6, 3, 1, -7.5, 7.5},
    [ONR_TYPE_FLOAT6E3M2] = {COMPACT_FINITE, 6, 2, 3, -28, 28},
    [ONR_TYPE_FLOAT4E2M1] = {COMPACT_FINITE, 4, 1, 1, -6, 6},
    [ONR_TYPE_UINT4] = {COMPACT_UNSIGNED, 4, 0, 0, 0, 15},
    [ONR_TYPE_INT4] = {COMPACT_SIGNED, 4, 0, 0, -8, 7},
    [ONR_TYPE_UINT2] = {COMPACT_UNSIGNED, 2, 0, 0, 0, 3},
    [ONR_TYPE_INT2] = {COMPACT_SIGNED, 2, 0, 0, -2, 1},
};

const compact_format *compact_format_of(onr_type type)
{
    return (size_t)type < COUNT_OF(formats) && formats[type].bits > 0 ? &formats[type] : NULL;
}

/* ---- Floats ---- */

static int sign_bit(const compact_format *format)
{
    return 1 << (format->bits - 1);
}

static int infinity_code(const compact_format *format)
{
    return sign_bit(format) - (1 << format->fraction_bits);
}

double compact_decode(onr_type type, uint8_t code)
{
    const compact_format *format = &formats[type];
    if (format->kind == COMPACT_POWERS_OF_TWO) {
        return code == UINT8_MAX ? NAN : ldexp(1, code - format->bias);
    }
    if (format->kind == COMPACT_NAN_AT_ZERO && code == sign_bit(format)) {
        return NAN;
    }
    const int rest = code & (sign_bit(format) - 1);
    const int exponent = (int)larger(rest >> format->fraction_bits, 1);
    const int significand = rest - ((exponent - 1) << format->fraction_bits);
    double magnitude = ldexp(significand, exponent - format->bias - format->fraction_bits);
    if (magnitude > format->highest) {
        const bool is_infinite = format->kind == COMPACT_IEEE && rest == infinity_code(format);
        magnitude = is_infinite ? INFINITY : NAN;
    }
    return code & sign_bit(format) ? -magnitude : magnitude;
}

/* Ties go up. ONNX leaves negative numbers unspecified, and its reference drops their sign. */
static uint8_t encode_power(const compact_format *format, double magnitude)
{
    if (!(magnitude >= format->lowest && magnitude <= format->highest)) {
        return UINT8_MAX;
    }
    const int exponent = ilogb(magnitude);
    return (uint8_t)(exponent + format->bias + (magnitude >= ldexp(1.5, exponent)));
}

/* As if the exponents had no upper end. */
static int encode_magnitude(const compact_format *format, double magnitude)
{
    const int least = 1 - format->bias;
    const int exponent = magnitude == 0 ? least : (int)larger(ilogb(magnitude), least);
    /* The leading one, and any carry from rounding, add themselves to the exponent field. */
    const int significand = (int)lrint(ldexp(magnitude, format->fraction_bits - exponent));
    return ((exponent - least) << format->fraction_bits) + significand;
}

static int encode_nan(const compact_format *format, int sign)
{
    switch (format->kind) {
    case COMPACT_IEEE:
        return sign | infinity_code(format) | 1 << (format->fraction_bits - 1);
    case COMPACT_NAN_AT_TOP:
        return sign | (sign_bit(format) - 1);
    case COMPACT_NAN_AT_ZERO:
        return sign_bit(format);
    default:
        /* A zero of the other sign, as in ONNX's reference. */
        return sign ^ sign_bit(format);
    }
}

uint8_t compact_encode(onr_type type, double real)
{
    const compact_format *format = &formats[type];
    if (format->kind == COMPACT_POWERS_OF_TWO) {
        return encode_power(format, fabs(real));
    }
    const int sign = signbit(real) ? sign_bit(format) : 0;
    if (isnan(real)) {
        return (uint8_t)encode_nan(format, sign);
    }
    const double bound = format->kind == COMPACT_FINITE ? format->highest : 2 * format->highest;
    const int rest = encode_magnitude(format, fmin(fabs(real), bound));
    if (format->kind == COMPACT_IEEE) {
        return (uint8_t)(sign | smaller(rest, infinity_code(format)));
    }
    if (rest >= sign_bit(format)) {
        return (uint8_t)encode_nan(format, sign);
    }
    return (uint8_t)(rest == 0 && format->kind == COMPACT_NAN_AT_ZERO ? 0 : sign | rest);
}

/* ---- Packing ---- */

size_t packed_size(int bits, int64_t count)
{
    return (size_t)divide_up(count * bits, 8);
}

void pack_elements(int bits, const uint8_t *elements, int64_t count, uint8_t *packed)
{
    unsigned waiting = 0;
    int waiting_bits = 0;
    for (int64_t i = 0; i < count; i++) {
        waiting |= (elements[i] & ((1U << bits) - 1)) << waiting_bits;
        waiting_bits += bits;
        if (waiting_bits >= 8) {
            *packed++ = (uint8_t)waiting;
            waiting >>= 8;
            waiting_bits -= 8;
        }
    }
    if (waiting_bits > 0) {
        *packed = (uint8_t)waiting;
    }
}

void unpack_elements(int bits, const uint8_t *packed, int64_t count, uint8_t *elements)
{
    unsigned waiting = 0;
    int waiting_bits = 0;
    for (int64_t i = 0; i < count; i++) {
        if (waiting_bits < bits) {
            waiting |= (unsigned)*packed++ << waiting_bits;
            waiting_bits += 8;
        }
        elements[i] = (uint8_t)(waiting & ((1U << bits) - 1));
        waiting >>= bits;
        waiting_bits -= bits;
    }
}
