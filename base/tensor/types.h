/* Element types, and conversion between them.
 *
 * Code that serves every type works on two wide forms, double and int64_t, so that it is written
 * twice at most. A uint64 travels in an int64_t as its bits. Strides count elements, and the
 * elements need not be aligned. */
#ifndef BASE_TENSOR_TYPES_H
#define BASE_TENSOR_TYPES_H

#include "base/tensor/compact_types.h"

/* Signed or unsigned, of 8 bits or more; not bool. */
bool type_is_integer(onr_type type);
bool type_is_unsigned(onr_type type);

/* Floating or integer. */
bool type_is_numeric(onr_type type);

/* Numeric or bool: what kernels compute with. Elements of the other types are only moved. */
bool type_is_computable(onr_type type);

/* Floating, or a compact float. */
bool type_holds_fractions(onr_type type);

/* The width of an element in a file, and to BitCast. */
int type_bits(onr_type type);

/* Whether the functions below can read and write it. Any other type is read as zeros, and is
 * written as zeros or as empty strings. */
bool type_is_convertible(onr_type type);

/* What the address of an element is a multiple of. */
size_t type_alignment(onr_type type);

void load_doubles(onr_type type, const void *source, int64_t stride, int64_t count,
                  double *doubles);

/* Rounds to nearest for floating types. For integers it truncates, takes NaN to zero, saturates at
 * 64 bits and then wraps; but a compact integer becomes zero if it is out of range. */
void store_doubles(onr_type type, void *target, int64_t stride, int64_t count,
                   const double *doubles);

void load_integers(onr_type type, const void *source, int64_t stride, int64_t count,
                   int64_t *integers);

/* Wraps to a narrower integer type. */
void store_integers(onr_type type, void *target, int64_t stride, int64_t count,
                    const int64_t *integers);

/* ONNX's Cast, without `saturate`. */
void convert_elements(onr_type source_type, const void *source, int64_t source_stride,
                      onr_type target_type, void *target, int64_t target_stride, int64_t count);

/* The bits of a uniform random number: no more than the type holds, or rounding could give 1. */
int type_random_bits(onr_type type);

/* The nearest value that the type holds. */
double type_round(onr_type type, double real);

#endif
