/* The ways in which the control-flow operators trace their subgraphs: in line, inside a loop node,
 * or as a subroutine. */
#ifndef ONNX_TRACE_SUBGRAPHS_H
#define ONNX_TRACE_SUBGRAPHS_H

#include "graph/ops/loop.h"
#include "onnx/trace/call.h"
#include "runtime/trace/subroutine.h"

/* Traces a graph with no inputs in place of the node, which uses none of its own values
 * afterwards. */
void trace_branch(const call *c, const onnx_graph *body, value *outputs);

/* As trace_subgraph(), for the body of a loop, whose random numbers differ with the int64 counter.
 */
void trace_iteration(const call *c, const onnx_graph *body, value counter, const value *inputs,
                     value *outputs);

/* Traces a graph with no inputs as the body of `once`, an open loop of one iteration. What it reads
 * of the enclosing loops' iterations it takes through that loop, so none of it is hoisted out. */
void trace_subgraph_inside(const call *c, const onnx_graph *body, loop *once, value *outputs);

/* Whether the node is in a body that is being traced once for all its iterations. */
bool is_in_open_loop(const call *c);

/* Whether to follow the branch that this condition chooses now. Each condition that data decides
 * doubles the paths to be traced, so a trace follows only its first. */
bool may_fork(const call *c, value condition);

/* ---- Subroutines: see runtime/trace/subroutine.h ---- */

bool can_call_subroutine(const call *c);

/* As an iteration_builder. `inner` is the node's call in the iteration's trace, without inputs or
 * outputs. Its subgraphs read the outer scopes as usual, and any other value must be imported. */
typedef value iteration_step(const call *inner, const void *argument, dim counter, value *state);

void call_subroutine(const call *c, dim count, iteration_step *step, const void *argument,
                     int state_count, value *state);

/* Makes the long sequences in scope compact, so that a subroutine can pick items by its counter. */
void compact_live_sequences(const call *c);

#endif
