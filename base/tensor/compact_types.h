/* The types of 8 bits and fewer that only store numbers: float8, float6, float4, int4 and int2.
 *
 * In memory an element has a byte to itself, and lies in its low bits. The other bits are written
 * as zeros and ignored when read. Only files pack elements closer. */
#ifndef BASE_TENSOR_COMPACT_TYPES_H
#define BASE_TENSOR_COMPACT_TYPES_H

#include "onnxrun.h"

/* What a type's codes stand for besides finite numbers, and so what an overflow becomes. */
typedef enum compact_kind {
    COMPACT_UNSIGNED,
    COMPACT_SIGNED,
    COMPACT_FINITE,        /* Nothing: it saturates. */
    COMPACT_IEEE,          /* Infinities and NaNs. */
    COMPACT_NAN_AT_TOP,    /* The largest magnitude is NaN. */
    COMPACT_NAN_AT_ZERO,   /* Negative zero is NaN. */
    COMPACT_POWERS_OF_TWO, /* No sign and no zero. The last code is NaN. */
} compact_kind;

typedef struct compact_format {
    compact_kind kind;
    int bits;
    int fraction_bits;
    int bias;
    double lowest; /* Finite, as is the highest. */
    double highest;
} compact_format;

/* NULL for any other type. */
const compact_format *compact_format_of(onr_type type);

static inline bool type_is_compact_integer(onr_type type)
{
    const compact_format *format = compact_format_of(type);
    return format && format->kind <= COMPACT_SIGNED;
}

static inline bool type_is_compact_float(onr_type type)
{
    return compact_format_of(type) && !type_is_compact_integer(type);
}

/* The four that have a sign, which is what ONNX means by "float 8". */
static inline bool type_is_float8(onr_type type)
{
    return type >= ONR_TYPE_FLOAT8E4M3FN && type <= ONR_TYPE_FLOAT8E5M2FNUZ;
}

/* For the floating ones. Encoding is ONNX's Cast without `saturate`, and rounds to nearest. */
double compact_decode(onr_type type, uint8_t code);
uint8_t compact_encode(onr_type type, double real);

/* ---- Packed: a stream of bits that fills each byte from its low end ---- */

size_t packed_size(int bits, int64_t count);
void pack_elements(int bits, const uint8_t *elements, int64_t count, uint8_t *packed);
void unpack_elements(int bits, const uint8_t *packed, int64_t count, uint8_t *elements);

#endif
