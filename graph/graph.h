/* The lazy IR. Nodes are immutable and interned: building one twice gives the same node, and
 * computes a type and a shape, never data. A graph owns its nodes and holds its constants' tensors;
 * it borrows its table of dims, which several graphs may share.
 *
 * Builders return no status. The first error sticks, and from then on each returns the graph's
 * invalid value, which is safe to read and to pass on. */
#ifndef GRAPH_GRAPH_H
#define GRAPH_GRAPH_H

#include "base/tensor/tensor.h"
#include "base/text.h"
#include "graph/dims/dim.h"
#include "graph/ops/pointwise.h"

typedef struct graph graph;
typedef const struct node *value;

/* In a node's shape the sizes past the rank are 1, so reading one is harmless. */
typedef struct shape {
    int rank;
    dim sizes[MAX_RANK];
} shape;

/* A constant this small is identified by its contents, and a larger one (a weight) by its
 * address. */
enum {
    SMALL_CONSTANT_ELEMENTS = 64
};

/* A node's identity: its opcode, operands and attributes. graph/opcode.h says what each operator
 * keeps in the lists. */
typedef struct recipe {
    opcode op;
    int operand_count;
    int integer_count;
    int double_count;
    int size_count;
    const value *operands;
    const int64_t *integers;
    const double *doubles;
    const dim *sizes;
    const onr_tensor *tensor;
} recipe;

typedef struct node {
    recipe is;
    graph *graph;
    int id; /* Its place in the graph, always after those of its operands. */
    onr_type type;
    shape shape;
    bool is_constant;     /* It depends on no input and no symbol. */
    int newest_parameter; /* 1 + the highest id of a loop parameter that it depends on, or 0. */
    const origin *origin; /* NULL if none. Not part of the node's identity. */
} node;

struct graph {
    dim_table *dims;
    arena memory;
    table interned;
    ARRAY(value) nodes;
    node invalid;
};

onr_status graph_create(dim_table *dims, graph **created);
void graph_free(graph *g);

/* The node for this recipe, whose lists are copied. Most callers want graph/build.h. */
value graph_intern(graph *g, const recipe *wanted);

/* The same if it has been built already, and otherwise NULL. */
value graph_find(const graph *g, const recipe *wanted);

/* The same operator and attributes as `like`, over other operands, which may be of another graph
 * with the same dims. */
value graph_rebuild(graph *g, value like, const value *operands);

/* Appends a node's identity as bytes. Operands appear as their ids, and dims as theirs. */
void recipe_write(text *out, const recipe *is);

/* Names the ONNX node that later nodes and errors come from. */
void graph_set_origin(graph *g, const origin *place);

/* Each records the error, unless the graph has one already, and returns the invalid value. */
/* For a model, or input sizes, that are inconsistent. */
value graph_fail(graph *g, const char *format, ...) PRINTF_LIKE(2, 3);
value graph_fail_with(graph *g, onr_status status, const char *format, ...) PRINTF_LIKE(3, 4);
value graph_fail_memory(graph *g);

static inline bool graph_has_failed(const graph *g)
{
    return g->dims->failure.status != ONR_OK;
}

/* Returns the error that stuck, if any, and makes its message this thread's. */
onr_status graph_status(const graph *g);

const char *opcode_name(opcode op);

static inline bool is_view(opcode op)
{
    return op >= OP_PERMUTE && op <= OP_RESHAPE;
}

static inline bool has_indices(opcode op)
{
    return op >= OP_GATHER && op <= OP_CHECK_LABELS;
}

/* Only an index or a host function can fail once a run has begun. A loop may contain either. */
static inline bool can_fail_a_run(opcode op)
{
    return has_indices(op) || op == OP_HOST_CALL || op == OP_LOOP;
}

static inline bool is_reduction(opcode op)
{
    return op >= OP_REDUCE_SUM && op <= OP_REDUCE_MAXIMUM;
}

static inline bool is_windowed(opcode op)
{
    return op >= OP_CONVOLUTION && op <= OP_MAX_POOL_TANGENT;
}

/* Or either of its gradients. */
static inline bool is_convolution(opcode op)
{
    return op == OP_CONVOLUTION || op == OP_CONVOLUTION_INPUT_GRADIENT ||
           op == OP_CONVOLUTION_WEIGHT_GRADIENT;
}

static inline value operand(value x, int index)
{
    return x->is.operands[index];
}

/* ---- Shapes ---- */

/* Axes are often handled as a set, with bit i for axis i. */
typedef uint32_t axis_set;

static inline axis_set axis_bit(int axis)
{
    return (axis_set)1 << axis;
}

/* The axes from `first` up to but not including `end`. */
static inline axis_set axes_between(int first, int end)
{
    return first < end ? axis_bit(end) - axis_bit(first) : 0;
}

shape shape_from_sizes(graph *g, int rank, const int64_t *sizes);

/* Fails the graph past MAX_RANK. */
void shape_append(graph *g, shape *s, dim size);

shape shape_from_dims(graph *g, int rank, const dim *sizes);

/* The shape of x[i]. */
shape shape_of_row(value x);

/* The product of the sizes from `first` up to but not including `end`. */
dim shape_product(graph *g, const shape *s, int first, int end);
dim element_count(value x);

/* The product of the sizes of these axes: how many elements a reduction over them combines. */
dim element_count_along(value x, axis_set axes);

/* Equal for all values of the symbols. It records no guard. */
bool shapes_identical(const shape *a, const shape *b);

/* Equal for the present values. It may record guards. */
bool shapes_equal(const shape *a, const shape *b);

/* NumPy's rule. Fails the graph if they do not broadcast. */
shape shapes_broadcast(graph *g, const shape *a, const shape *b);

/* Sets the sizes and returns true if none of them is symbolic. */
bool shape_is_static(const shape *s, int64_t sizes[MAX_RANK]);

/* The present sizes as "[1,3,224,224]", for a message: `"%s", shape_text(&x->shape).characters`. */
typedef struct shape_string {
    char characters[MAX_RANK * 21 + 3];
} shape_string;

shape_string shape_text(const shape *s);

#endif
