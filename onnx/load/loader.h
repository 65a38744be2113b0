/* What the files that load a model share. A loader lasts for one onnx_model_load().
 *
 *     model.c            the whole, and the summary
 *     graph.c            scopes, nodes and functions
 *     ports.c            inputs and outputs
 *     attributes.c       attributes and weights
 *     operators.c        opsets, and the count of each operator
 *     node_order.c       sorting
 *     repeated_names.c   constants that are written more than once
 */
#ifndef ONNX_LOAD_LOADER_H
#define ONNX_LOAD_LOADER_H

#include "onnx/load/tensor_proto.h"
#include "onnx/trace/operators.h"

enum {
    /* Of one node or function. They are found by a linear search. */
    MAX_ATTRIBUTES = 256
};

typedef struct loader {
    onnx_model *model;
    storage *file;
    external_data external;
    arena scratch; /* The decoded protobuf, and all else that the model does not keep. */
    table opsets;  /* The model's onr_opsets. */
    table functions;
    table operators;
    text obstacles; /* What is unsupported, other than operators. */
    int obstacle_count;
    int depth;
} loader;

typedef struct scope scope;

/* Copies a string, which may be NULL for "", into the model. NULL if memory runs out. */
const char *keep_string(loader *l, const char *string);

/* If the status is ONR_ERROR_UNSUPPORTED, notes this thread's message as a reason that the model
 * cannot run, and returns ONR_OK. Returns any other status as it is. */
onr_status tolerate_unsupported(loader *l, onr_status status);

/* ---- ports.c      ---- */

/* These set the summary's, after the main graph has been loaded. */
onr_status load_inputs(loader *l, const Onnx__GraphProto *proto);
onr_status load_outputs(loader *l, const Onnx__GraphProto *proto);

/* A subgraph's declarations are only hints, so one that is not understood is left blank. */
onr_status load_subgraph_ports(loader *l, const Onnx__GraphProto *proto, onnx_graph *body);

/* ---- graph.c      ---- */

/* Sets the model's main graph and its names. */
onr_status load_main_graph(loader *l, const Onnx__ModelProto *proto);

onr_status load_subgraph(loader *l, scope *outer, Onnx__GraphProto *proto,
                         const onnx_graph **subgraph);

/* ---- attributes.c      ---- */

/* Sets NULL, and notes why, if the tensor is of an unsupported kind. The model owns it. */
onr_status load_weight(loader *l, const Onnx__TensorProto *proto, const char *name,
                       const onr_tensor **weight);

/* As load_weight(), for a sparse tensor, which is made dense. */
onr_status load_sparse_weight(loader *l, const Onnx__SparseTensorProto *proto, const char *name,
                              const onr_tensor **weight);

/* The attributes of `owner`. Graphs are loaded within `outer`, and are unsupported if that is NULL.
 */
onr_status load_attributes(loader *l, scope *outer, const onnx_node *owner,
                           Onnx__AttributeProto *const *protos, size_t count, attribute_list *list);

/* ---- operators.c      ---- */

/* "" for both names of the default domain. */
const char *canonical_domain(const char *domain);

/* What a domain that the model does not import is taken to be, as in ONNX Runtime. */
int64_t latest_opset_of(const char *domain);

/* Fills `opsets`, a table by domain, and sets `list`, which lives in the model. */
onr_status load_opsets(loader *l, Onnx__OperatorSetIdProto *const *protos, size_t count,
                       table *opsets, const onr_opset **list);

/* Counts one more node. Its row and function must have been looked for. */
onr_status count_operator(loader *l, const char *domain, const onnx_node *n);

/* Sets the summary's operators, and the model's reason for being unsupported. */
onr_status list_operators(loader *l);

/* ---- repeated_names.c ---- */

/* Edits the decoded graph: a constant that a later one replaces loses its name. */
onr_status drop_repeated_names(loader *l, Onnx__GraphProto *proto);

/* ---- node_order.c ---- */

/* Sets the graph's nodes to these, each after those it reads and otherwise as they were. */
onr_status order_nodes(loader *l, onnx_graph *body, const onnx_node *nodes);

#endif
