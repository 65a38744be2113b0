/* What ONNX Runtime's forms of attention and of rotary embedding share. Heads and KV caches are
 * [batch, heads, length, size]. */
#ifndef ONNX_OPS_MICROSOFT_ATTENTION_H
#define ONNX_OPS_MICROSOFT_ATTENTION_H

#include "onnx/ops/microsoft/microsoft.h"
#include "onnx/ops/nn/attention.h"

dim head_count(const call *c, const char *name);

/* One of the three parts that lie side by side along the last axis. */
value packed_part(value packed, const dim widths[3], int index);

/* attend_by_heads(), with the node's scale and soft cap. */
value attend_with_settings(const call *c, attention_form form);

/* Fails the graph and returns false unless they differ in length alone. */
bool require_past_fits(value past, value x);

/* The cache with x written at these rows, which are [batch, length] or [length]. */
value write_to_cache(value cache, value x, value rows);

/* The cosine and sine caches are this input and the next. Their width says how much of a head is
 * rotated. */
value rotated(const call *c, value x, value positions, int cache_index, bool is_interleaved);

#endif
