/* Lazy tensors: expressions recorded at the level of ONNX operators, and replayed into traces.
 *
 * An onr_graph owns its expressions, which never change but for the tensor that a variable holds.
 * A plan made from an expression names its nodes, so the graph must outlive the plan's use. */
#ifndef ENGINE_LAZY_EXPRESSION_H
#define ENGINE_LAZY_EXPRESSION_H

#include "onnx/weights/weights.h"
#include "runtime/trace/trace.h"

typedef ARRAY(const onr_lazy *) expression_list;

/* Takes one more reference to the graph of an expression that has not failed. */
onr_graph *expression_retain_graph(const onr_lazy *x);
void expression_release_graph(onr_graph *owner);

/* As onr_lazy_status(). */
onr_status expression_status(const onr_lazy *x);

/* Lists, into an empty list that the caller frees, the variables that `xs` depend on, in order of
 * creation. If one of `xs` has failed, this fails with its error. */
onr_status expression_variables(const onr_lazy *const *xs, size_t count,
                                expression_list *variables);

const char *variable_name(const onr_lazy *variable);

/* NULL while it has no value. */
const onr_tensor *variable_tensor(const onr_lazy *variable);

/* Input `index` of the request, which is `tensor`, with a symbol for each size. */
value expression_trace_input(trace *t, size_t index, const onr_tensor *tensor);

/* A call of `called` traces `traced` instead, as the trainer's own pass does. The two have the same
 * inputs and tensors. Each call updates the running statistics. */
typedef struct model_in_training {
    const onnx_model *called;
    const onnx_model *traced;
    onnx_overrides overrides;
} model_in_training;

/* Builds `xs`, given a value for each of the `variables` that expression_variables() listed for
 * them. Derivatives of the outputs flow back to those values. `trained` may be NULL. Errors stick
 * to the trace's graph. */
void expression_replay(trace *t, const expression_list *variables, const value *given,
                       const model_in_training *trained, const onr_lazy *const *xs, size_t count,
                       value *outputs);

#endif
