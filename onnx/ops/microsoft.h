/* What the operators of ONNX Runtime's domain share. Most of them are standard operators fused
 * together, and are built by calling those. */
#ifndef ONNX_OPS_MICROSOFT_H
#define ONNX_OPS_MICROSOFT_H

#include "onnx/call.h"

/* As OPERATOR(). The domain has only ever had version 1. */
#define MICROSOFT(name_, ...) \
    OPERATOR(name_, 1, __VA_ARGS__), .domain = "com.microsoft", .before = 2

/* For an input that is required but follows an optional one, which a row cannot say. */
value required_input(const call *c, int index);

/* Each fails the graph, as unsupported, if the node uses that. */
void refuse_mode(const call *c, bool is_used, const char *what);
void refuse_flag(const call *c, const char *name);

/* x plus a vector along its last axis. The bias may be NULL. */
value plus_bias(value x, value bias);

#endif
