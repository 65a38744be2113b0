/* What onnx/ops/nn/attention.c shares with the other forms of attention. */
#ifndef ONNX_OPS_NN_ATTENTION_H
#define ONNX_OPS_NN_ATTENTION_H

#include "onnx/trace/call.h"

/* From [batch, length, heads * size] to [batch, heads, length, size], and back. */
value split_into_heads(value x, dim heads);
value merge_heads(value x);

/* The attribute `scale`, or else 1 / sqrt(head size). */
double scale_of_scores(const call *c, value q);

/* A mask to add to scores, with minus infinity where a key is not allowed. `mask` may be NULL. */
value mask_unless(value mask, value is_allowed, onr_type type);

#endif
