/* One ONNX node as it is being traced: all that an operator's builder reads and writes.
 *
 * The node has been checked against its row, so required inputs and attributes are there and each
 * attribute has its declared type. Nothing here returns a status. A failure sticks to the graph and
 * gives a harmless result, so a builder carries on to its end. */
#ifndef ONNX_TRACE_CALL_H
#define ONNX_TRACE_CALL_H

#include "graph/build.h"
#include "onnx/trace/operators.h"

struct call {
    graph *graph;
    trace *trace;
    const operator_row *row;
    int64_t opset;
    attribute_list attributes; /* With references to a function's attributes resolved. */
    int input_count;
    const value *inputs;
    int output_count;
    value *outputs;
    onnx_switch batch_statistics;
    onnx_switch dropout;
    const onnx_node *node;
    const onnx_graph *body; /* That holds the node. */
    struct frame *frame;
};

/* ---- Inputs and outputs ---- */

/* NULL if it is optional and left out. */
static inline value input(const call *c, int index)
{
    return index < c->input_count ? c->inputs[index] : NULL;
}

/* The same, where an empty tensor stands for one that is left out. */
value nonempty_input(const call *c, int index);

/* Whether anything reads this output. */
bool wants_output(const call *c, int index);

/* Does nothing if the node has no such output. */
void set_output(const call *c, int index, value x);

/* Traces a graph that is an attribute of the node, on one value for each of its inputs, and sets
 * one for each of its outputs. The caller checks those counts. */
void trace_subgraph(const call *c, const onnx_graph *body, const value *inputs, value *outputs);

/* Traces slot `result` of the node's graph afresh, with `values` in place of what `slots` hold. */
value trace_with_substitutes(const call *c, int count, const int *slots, const value *values,
                             int result);

/* Uniform in [0, 1). When trace_with_substitutes() comes back to the node, it gets the same
 * numbers. */
value draw_uniform(const call *c, onr_type type, const shape *s);

/* Where to put the next value of the running statistic that is input `index`, or NULL if that is
 * not wanted. It holds NULL until a node has done so. */
value *statistic_update(const call *c, int index);

/* Whether no other node will read this input. */
bool is_only_reader(const call *c, int index);

/* Traces a node of no graph, whose outputs are the slots from 0 on, and sets them all. */
void trace_single_node(trace *t, const onnx_node *n, const value *inputs, value *outputs);

/* Zeroed, and freed when the trace ends. NULL, with the graph failed, if memory runs out. */
void *call_allocate(const call *c, size_t count, size_t size);

/* A call of an ai.onnx operator, at its latest opset, on these inputs and with the attributes of c.
 * It has only its first output. Neither the inputs nor the attributes are checked against its row.
 */
call standard_call(const call *c, const char *name, int count, const value *inputs);

/* The result of such a call: standard(c, "Conv", x, weight, NULL). */
#define standard(c, name, ...) \
    build_standard((c), (name), COUNT_OF(((value[]){__VA_ARGS__})), (value[]){__VA_ARGS__})
value build_standard(const call *c, const char *name, int count, const value *inputs);

/* ---- Attributes ---- */

/* NULL if it is not given. */
const attribute *find_attribute(const call *c, const char *name);

/* The same, where an empty list or string stands for one that is not given. */
const attribute *nonempty_attribute(const call *c, const char *name);

int64_t integer_attribute(const call *c, const char *name, int64_t fallback);
double floating_attribute(const call *c, const char *name, float fallback);
bool flag_attribute(const call *c, const char *name, bool fallback);
int axis_attribute(const call *c, const char *name, int64_t fallback, int rank);
onr_type type_attribute(const call *c, const char *name, onr_type fallback);

/* An element type by its number in ONNX. */
onr_type checked_type(const call *c, int64_t type);

/* One that lies between 1 and 2^31, so that arithmetic on it is safe. */
int64_t positive_attribute(const call *c, const char *name, int64_t fallback);

/* The index of a string among `choices`, which end with NULL. The first is the default. */
int choice_attribute(const call *c, const char *name, const char *const *choices);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* ---- Integers that decide shapes ---- */

typedef struct size_list {
    bool is_given;
    int count;
    dim items[2 * MAX_RANK];
} size_list;

typedef struct axis_list {
    bool is_given;
    int count;
    int items[MAX_RANK];
    axis_set set;
} axis_list;

enum {
    NO_INPUT = INT_MAX
};

/* Each reads the attribute `name` if it is given, and otherwise input `index`, which is where later
 * opsets moved it to. */
size_list sizes_argument(const call *c, const char *name, int index);
axis_list axes_argument(const call *c, const char *name, int index, int rank);

/* As axes_argument(), where their order has no meaning and so a repeat does no harm. */
axis_set axis_set_argument(const call *c, const char *name, int index, int rank);

/* Axes that may count from the end, none of them twice. */
axis_list resolve_axes(const call *c, const size_list *given, int rank);

/* As sizes_argument(), for exactly `count` integers. False, with the graph failed, if there are
 * not. */
bool exact_sizes_argument(const call *c, const char *name, int index, int count, dim *sizes);

/* The axes 0, 1, ... count - 1. */
axis_list leading_axes(int count);

/* Input `index` as a shape. */
shape shape_argument(const call *c, int index);

/* The only element of a tensor of integers or bools. */
dim size_of_scalar(const call *c, value x);

/* ---- Small builders and checks ---- */

dim constant_size(const call *c, int64_t number);

/* Each fails the graph and returns false unless x, which a message calls `what`, has that rank, or
 * broadcasts so. */
bool require_rank(value x, const char *what, int lowest, int highest);
bool require_broadcasts_to(value x, const char *what, const shape *target);

/* The same for a vector with an entry for each of `count` things, which a message calls `things`.
 */
bool require_one_each(value x, const char *what, dim count, const char *things);

/* A tensor of one element, as a scalar. */
value as_scalar(value x);

/* Indices as int64. */
value as_indices(value x);

/* Indices into an axis of this size, with any negative one moved out of range, so that it fails the
 * run and does not count from the end. */
value without_wraparound(value indices, dim size);

/* The same elements, in a shape given as a list of dims. */
#define reshaped(x, ...) \
    reshape_to_sizes((x), COUNT_OF(((dim[]){__VA_ARGS__})), (dim[]){__VA_ARGS__})
value reshape_to_sizes(value x, int rank, const dim *sizes);

/* A matrix whose rows run over the axes before `axis`. */
value flatten(value x, int axis);

/* Appends axes of size 1 until x, whose first axis stands at `axis`, reaches the end of `rank`. */
value align_at_axis(value x, int axis, int rank);

/* 0, 1, ... count - 1, shaped to broadcast along one axis of a tensor of this rank. */
value positions_along(graph *g, dim count, int axis, int rank);

/* A vector, which a message calls `what`, shaped to broadcast along the channels of x. */
value per_channel(value vector, const char *what, value x);

/* As ir_concat(), along an axis that may count from the end. A part that adds nothing may have any
 * shape, as a detector's empty list of boxes often has. */
value concat_any_empty(const call *c, int count, const value *parts, int64_t axis);

/* Column minus row, over the last two axes of x. */
value diagonal_numbers(value x);

/* x, in float32 if it is a 16-bit float or a compact type, and in float64 if it is an integer. */
value widened(value x);

/* Sets an index tensor for each axis: `chosen` for this one, and its own positions for the rest. */
void element_indices(value chosen, int axis, value indices[MAX_RANK]);

/* ONNX's GatherElements. */
value gather_along(value x, value chosen, int axis);

/* The pth root of a sum of pth powers. At zero its derivative is 0, as that of a norm is in
 * PyTorch. */
value root_of_sum(value sum, double p);

/* x, clamped between two bounds. */
value clamp(value x, value low, value high);

/* The same, for a floating x and the finite range of an integer or compact type. */
value clamp_to_type(value x, onr_type type);

#endif
