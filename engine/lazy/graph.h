/* What an onr_graph and its expressions are made of, for the code that builds and replays them. */
#ifndef ENGINE_LAZY_GRAPH_H
#define ENGINE_LAZY_GRAPH_H

#include "engine/lazy/expression.h"
#include "onnx/load/model.h"
#include "onnx/trace/apply.h"
#include "runtime/execute/session.h"

/* With the operands of each. A *group* has no value itself: it is replayed once, for all of its
 * *members* that are wanted, and each member has it as its first operand. */
typedef enum expression_kind {
    EXPRESSION_FAILED,
    EXPRESSION_VARIABLE,
    EXPRESSION_CONSTANT,
    EXPRESSION_OPERATION,          /* A group: the inputs, with NULL for one left out. */
    EXPRESSION_CALL,               /* A group: the arguments. */
    EXPRESSION_BACKWARD,           /* A group: y, and the cotangent or NULL. */
    EXPRESSION_OUTPUT,             /* A member: an operation or a call. */
    EXPRESSION_GRADIENT,           /* A member: a backward pass, x. */
    EXPRESSION_TANGENT,            /* y, the xs, their tangents. */
    EXPRESSION_AS_STRIDED,         /* x, sizes, strides, offset. */
    EXPRESSION_AS_STRIDED_SCATTER, /* x, sizes, strides, offset, source. */
    EXPRESSION_SCALE_DERIVATIVES   /* x. */
} expression_kind;

struct onr_lazy {
    onr_graph *owner; /* NULL only in some that have failed. */
    int id;           /* Its place in the graph, always after those of its operands. */
    expression_kind kind;
    size_t operand_count;
    const onr_lazy *const *operands;
    origin origin;
    const char *identity; /* Bytes; none if it is not interned. */
    size_t identity_size;

    onr_status status;
    const char *name;         /* Of a variable or a call's output; or why it failed. */
    const onr_tensor *tensor; /* A reference. */
    const onnx_operation *operation;
    size_t number; /* An operation's count of outputs, or an output's place among them. */
    const onnx_model *model;
    const char *const *argument_names;
    double factors[2]; /* Forward, reverse. */
};

struct onr_graph {
    atomic_int references;
    int64_t opset;
    uint64_t seed;
    session_options session_options;
    custom_operators *custom; /* A reference. */
    cache *cache;
    session *session;

    arena memory;
    table interned;
    expression_list expressions;
    int label_count;

    ARRAY(onr_model *) models; /* References to those that its expressions call. */

    /* The latest evaluation's, kept so that repeating it walks nothing. */
    text selection;
    expression_list variables;
    ARRAY(const onr_tensor *) inputs;
    int64_t run_count;

    onr_gradient_report report;
    ARRAY(const char *) idle_variables;
};

/* As onr_graph_create(). expression_release_graph() releases it. */
onr_status lazy_graph_create(const onr_options *options, int64_t opset, onr_graph **owner);

/* An expression that has failed with this status and this thread's message. `owner` may be NULL. */
const onr_lazy *expression_failure(onr_graph *owner, onr_status status);

/* The expression of this kind, operands and `identity`, or NULL if there is none yet. The identity
 * is any bytes that stand for the rest of it. */
const onr_lazy *expression_find(const onr_graph *owner, const onr_lazy *wanted);

/* Adds a copy, with its own operands, identity and name, and its own reference to the tensor. An
 * origin that has an operator gets a name. Without an identity it is unlike every other. */
const onr_lazy *expression_add(onr_graph *owner, const onr_lazy *wanted);

/* Finds it, or else adds it. */
const onr_lazy *expression_intern(onr_graph *owner, const onr_lazy *wanted);

/* Lists all that `xs` depend on, themselves included, in order of creation. */
onr_status expression_walk(const onr_lazy *const *xs, size_t count, expression_list *found);

/* Whether `name` is an input or a weight, for which a call may give an expression. */
bool model_takes_argument(const onnx_model *model, const char *name);

/* Fails, naming it, if one of these variables has no value. */
onr_status variables_check_assigned(const expression_list *variables);

/* Runs or prepares `xs`, which are of one graph, in its session. */
onr_status expression_run(const onr_lazy *const *xs, size_t count, bool only_prepares);

#endif
