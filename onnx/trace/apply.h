/* One ONNX operator with no model around it: parsed once from text, and applied in any trace. */
#ifndef ONNX_TRACE_APPLY_H
#define ONNX_TRACE_APPLY_H

#include "base/arena.h"
#include "onnx/trace/custom_operators.h"
#include "runtime/trace/trace.h"

typedef struct onnx_operation onnx_operation;

typedef struct onnx_operation_text {
    const char *name;               /* It may begin with a domain and "::". */
    int64_t opset;                  /* Of ai.onnx. Other domains are at their latest. */
    const custom_operators *custom; /* They must outlive the operation. */

    /* NULL, or pairs separated by white space: alpha=0.2 axes=[0,1] mode=edge to=float64. A string
     * may be in quotes. An integer may be true, false or the name of an element type. A tensor is a
     * number or a list, float32 unless a type comes first: value=int64:[3]. For a
     * custom operator, the text alone decides between integers, floats and strings. */
    const char *attributes;

    size_t input_count;
    const bool *is_left_out; /* For each input, or NULL if none is. */
    size_t output_count;
} onnx_operation_text;

/* ONR_ERROR_UNSUPPORTED if operators of this opset of ai.onnx are not known. */
onr_status onnx_check_opset(int64_t opset);

/* Checks the text against the operator's row, with messages that name the operator. The operation
 * lives in `memory`, needs no freeing, and borrows nothing else. */
onr_status onnx_operation_parse(arena *memory, const onnx_operation_text *given,
                                const onnx_operation **operation);

/* Without its domain. */
const char *onnx_operation_name(const onnx_operation *operation);
bool onnx_operation_is_random(const onnx_operation *operation);

/* Takes and sets as many values as it was parsed for, with NULL for an input that is left out.
 * The nodes get the origin that the graph has now, so set that first. Errors stick to the graph,
 * and no output is NULL. */
void onnx_operation_apply(const onnx_operation *operation, trace *t, const value *inputs,
                          value *outputs);

#endif
