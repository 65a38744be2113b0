/* A loaded model as the tracer sees it, with no protobuf and no look-up by name. It all lives in
 * the model's arena.
 *
 * Each name became a *slot*. The main graph and each function number their slots from zero, and a
 * subgraph continues the numbering of the body that holds it, so a value of an outer scope is
 * reached like any other. */
#ifndef ONNX_PROGRAM_H
#define ONNX_PROGRAM_H

#include "onnx/weights/weights.h"

enum {
    NO_SLOT = -1, /* An optional input or output that is left out. */
    /* Of function calls and subgraphs together. Loading and tracing recurse this deep. */
    MAX_NESTING = 64,
    LATEST_ML_OPSET = 5
};

#define ML_DOMAIN "ai.onnx.ml"

/* Numbered as in ONNX. */
typedef enum attribute_type {
    ATTRIBUTE_UNDEFINED = 0,
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8,
    ATTRIBUTE_SPARSE_TENSOR = 11,
    ATTRIBUTE_TYPE = 13
} attribute_type;

typedef struct attribute {
    const char *name;
    attribute_type type;
    const char *reference; /* The enclosing function's attribute that gives the value, or NULL. */
    int count;             /* Of the integers, floats or strings; 1 if it is not a list. */
    const int64_t *integers;
    const float *floats;
    const onr_string *strings;
    const char *string; /* A STRING's text, up to any NUL. */
    const int *slots;   /* `count` of them, if its strings name tensors. */
    /* NULL if it is of an unsupported kind. In a model, strings have one too, as do long lists of
     * numbers and those that may become a Constant. */
    const onr_tensor *tensor;
    const struct onnx_graph *graph;
} attribute;

typedef struct attribute_list {
    int count;
    const attribute *items;
} attribute_list;

typedef struct onnx_node {
    origin origin;
    int64_t opset;
    const struct operator_row *row;       /* NULL for a call, or an unsupported operator. */
    const struct onnx_function *function; /* NULL unless it is a call. */
    attribute_list attributes;
    int input_count;
    int read_count;
    const int *reads; /* The inputs, and then what its subgraphs take from the node's own graph. */
    int output_count;
    const int *outputs;
} onnx_node;

typedef struct initializer {
    int slot;
    const onr_tensor *tensor; /* NULL if it is of an unsupported kind. */
} initializer;

typedef struct onnx_graph {
    int first_slot; /* Its own slots are consecutive, and begin with its inputs. */
    int end_slot;
    int input_count;
    int initializer_count;
    const initializer *initializers;
    int node_count;
    const onnx_node *nodes; /* Each after those that it reads. */
    int output_count;
    const int *outputs;
    const onr_port *ports; /* Of a subgraph: its inputs and then its outputs, as declared. */
} onnx_graph;

typedef struct onnx_function {
    onnx_graph body;
    int slot_count;
    attribute_list defaults;
} onnx_function;

typedef struct named_slot {
    const char *name;
    int slot;
} named_slot;

/* A tensor, and the message that it was read from. */
typedef struct stored_tensor {
    onr_tensor *tensor;
    size_t offset; /* In the file, as from wire_offset(). */
} stored_tensor;

typedef struct weight_place {
    int slot;
    size_t stored; /* Among the model's tensors. */
} weight_place;

struct onnx_model {
    arena memory;
    storage *file;            /* Saving copies from it. */
    custom_operators *custom; /* A reference, or NULL. */
    ARRAY(stored_tensor) tensors;
    ARRAY(onnx_weight) weights;
    ARRAY(weight_place) weight_places;
    onnx_summary summary;
    onnx_function main;
    table names;             /* The main graph's named_slots. */
    const int *input_slots;  /* In the order of the summary. */
    const char *unsupported; /* Why the model cannot run, or NULL. */
    bool saves_data_inside;  /* Its external data was only lent by another model. */
    struct node_list *_Atomic node_list;
};

void node_list_free(struct node_list *list);

static inline bool owns_slot(const onnx_graph *body, int slot)
{
    return slot >= body->first_slot && slot < body->end_slot;
}

#endif
