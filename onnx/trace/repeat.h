/* Traces a subgraph that runs repeatedly: what Loop and Scan have in common.
 *
 * The body is first traced once for all iterations, to become one loop node. That fails if tracing
 * needs the values of an iteration, or if a carried value changes its shape. The body then becomes
 * a subroutine. No derivative passes through one, so a trace that may be differentiated unrolls the
 * loop instead, with a segment for each iteration. The counter and the changing sizes are symbols,
 * so those segments share their plans. */
#ifndef ONNX_TRACE_REPEAT_H
#define ONNX_TRACE_REPEAT_H

#include "onnx/trace/call.h"

/* The body takes the carried values and an element of each scanned tensor, and gives the next
 * carried values and what is to be stacked. */
typedef struct repetition {
    const call *call;
    const onnx_graph *body;
    dim count; /* The most iterations. */

    /* A Loop's body also takes the counter and a condition first, and gives a condition first. This
     * is the constant true, in the condition's shape. It is NULL for a Scan. */
    value truth;

    int carried_count;
    int scanned_count;
    int stack_count;
    int list_count; /* The last stacks are given as sequences, and their rows may differ in shape.
                     */
    const value *initial;
    const value *scanned; /* Each has `count` rows. */
    const bool *is_whole; /* NULL, or which of those the body takes as they are instead. */
    value *invariants;    /* For repeat() itself: each carried value that never changes, or NULL. */
} repetition;

/* Sets the final carried values and then the stacks. It checks the body's inputs and outputs. */
void repeat(const repetition *wanted, value *results);

#endif
