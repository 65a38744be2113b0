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

#endif
