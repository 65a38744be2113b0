/* Reading and editing the compact sequences of graph/ops/sequence.h. For a ragged one, that forces
 * what is needed of its table. A position lies inside the sequence. */
#ifndef ONNX_OPS_CONTROL_COMPACT_H
#define ONNX_OPS_CONTROL_COMPACT_H

#include "graph/ops/sequence.h"
#include "onnx/trace/call.h"

value compact_item(const call *c, value sequence, dim position);

/* Inserts `added` before an item, or if that is NULL erases the item. */
value compact_splice(const call *c, value sequence, dim position, value added);

/* ConcatFromSequence, of one that is not empty. NULL if the items' shapes do not agree. */
value compact_join(const call *c, value sequence, bool stacks);

/* The same sequence with an operand for each item, which fixes their count. Any other value is
 * returned as it is. */
value expand_sequence(const call *c, value x);

#endif
