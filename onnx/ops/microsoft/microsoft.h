/* What the operators of ONNX Runtime's domain share. Most of them are standard operators fused
 * together, and are built by calling those. */
#ifndef ONNX_OPS_MICROSOFT_MICROSOFT_H
#define ONNX_OPS_MICROSOFT_MICROSOFT_H

#include "onnx/trace/call.h"

/* As OPERATOR(). The domain has only ever had version 1. */
#define MICROSOFT(name_, ...) \
    OPERATOR(name_, 1, __VA_ARGS__), .domain = "com.microsoft", .before = 2

/* For an input that is required but follows an optional one, which a row cannot say. */
value required_input(const call *c, int index);

/* The builder of an operator that is the standard one of its name. */
value same_as_standard(const call *c);

/* Each fails the graph, as unsupported, if the node uses that mode or flag. */
void refuse_mode(const call *c, bool is_used, const char *what);
void refuse_flag(const call *c, const char *name);

/* Fails the graph and returns false unless x, which a message calls `what`, has this shape. */
bool require_shape(value x, const char *what, const shape *wanted);

/* x plus a vector along its last axis. The bias may be NULL. */
value plus_bias(value x, value bias);

/* As as_scalar(), but NULL stays NULL. */
value optional_scalar(value x);

/* The int32 result of an integer matmul, times `scale`, plus a bias that may be NULL. The zero
 * points are already subtracted, so the scales may be per row and per column. */
value rescaled(value sums, value scale, value bias);

/* Dynamic quantization: quantizes x by its own range, and multiplies it by a quantized weight. The
 * last two may be NULL. */
value dynamic_matmul(const call *c, value x, value weight, value scale, value zero_point,
                     value bias);

/* ---- Block-quantized weights ---- */

/* The attribute `name`, which is 2, 4 or 8, and the attribute block_size. */
int code_bits(const call *c, const char *name);
int64_t block_size_of(const call *c);

/* Whether the accuracy_level lets activations be quantized to int8. Other levels get float32. */
bool allows_int8(const call *c);

/* How many bytes hold this many numbers. */
dim bytes_for(dim count, int bits);

/* Fails the graph and returns false unless x is uint8. */
bool require_packed_bytes(value x, const char *what);

#endif
