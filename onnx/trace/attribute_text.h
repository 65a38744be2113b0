/* Reads attributes from text such as "alpha=0.2 axes=[0,1]". onnx/trace/apply.h has the syntax. */
#ifndef ONNX_TRACE_ATTRIBUTE_TEXT_H
#define ONNX_TRACE_ATTRIBUTE_TEXT_H

#include "onnx/trace/operators.h"

/* Types each by the rule in the node's row. All lives in `memory`, the tensors too, so those must
 * be copied for anything that takes a reference. Messages do not name the operator. */
onr_status attributes_from_text(arena *memory, const onnx_node *n, const char *characters,
                                attribute_list *list);

#endif
