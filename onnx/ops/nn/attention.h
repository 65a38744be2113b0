/* What onnx/ops/nn/attention.c shares with the other forms of attention. */
#ifndef ONNX_OPS_NN_ATTENTION_H
#define ONNX_OPS_NN_ATTENTION_H

#include "graph/composites/attention.h"
#include "onnx/trace/call.h"

/* From [batch, length, heads * size] to [batch, heads, length, size], and back. */
value split_into_heads(value x, dim heads);
value merge_heads(value x);

/* 1 / sqrt(head size). */
double default_scale(value q);

/* The attribute `scale`, or else that. */
double scale_of_scores(const call *c, value q);

/* Attention over [batch, heads, length, size], with the heads merged again. The keys may have fewer
 * heads, 16-bit floats are widened, and a query that sees no key gives zeros. */
value attend_by_heads(attention_form form);

#endif
