/* Builds lazy expressions. A builder checks what can be known without values, and records a node.
 * On an error it returns a failed expression, never NULL. Those named as an onr_lazy_ function
 * behave as it does. */
#ifndef ENGINE_LAZY_BUILDERS_H
#define ENGINE_LAZY_BUILDERS_H

#include "engine/lazy/graph.h"

/* The failed expression to return instead of building on these operands, or NULL if all are valid.
 */
const onr_lazy *lazy_find_failure(onr_graph *owner, const onr_lazy *const *operands, size_t count,
                                  bool allows_null);

/* ---- The caller has checked the arguments of these ---- */

const onr_lazy *lazy_constant(onr_graph *owner, const onr_tensor *tensor);
const onr_lazy *lazy_scalar(onr_graph *owner, onr_type type, double number);
const onr_lazy *lazy_integers(onr_graph *owner, const int64_t *integers, size_t count);

/* An ONNX operator as a group, whose members lazy_output() gives. */
const onr_lazy *lazy_operation(onr_graph *owner, const char *name, const onr_lazy *const *inputs,
                               size_t input_count, const char *attributes, size_t output_count);
const onr_lazy *lazy_call(onr_graph *owner, const onr_model *model, const char *const *names,
                          const onr_lazy *const *arguments, size_t count, const char *output);

/* ---- These check their own operands, which may be NULL or have failed ---- */

/* An expression that its kind and operands alone identify. */
const onr_lazy *lazy_record(expression_kind kind, const char *operator_name,
                            const onr_lazy *const *operands, size_t count);
const onr_lazy *lazy_output(const onr_lazy *producer, size_t index);

void lazy_gradients(const onr_lazy *y, const onr_lazy *cotangent, const onr_lazy *const *xs,
                    size_t count, const onr_lazy **gradients);
const onr_lazy *lazy_jvp(const onr_lazy *y, const onr_lazy *const *xs,
                         const onr_lazy *const *tangents, size_t count);
const onr_lazy *lazy_scale_derivatives(const onr_lazy *x, double forward, double reverse);

#endif
