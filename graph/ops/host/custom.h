/* The nodes of an operator that a program supplies: host calls of its shape function, of the
 * function that computes it, and of its derivatives. custom.c builds them, and custom_callbacks.c
 * runs them. */
#ifndef GRAPH_OPS_HOST_CUSTOM_H
#define GRAPH_OPS_HOST_CUSTOM_H

#include "graph/ops/host/call.h"

/* It must outlive every run of a plan that has it. */
typedef struct custom_definition {
    onr_custom_operator given;
    int64_t serial; /* Tells it from an earlier one at its address, whose plans may be cached. */
} custom_definition;

/* One node of the operator. The lists are copied. */
typedef struct custom_request {
    const custom_definition *definition;
    int input_count;
    const value *inputs; /* With NULL for one that is left out. */
    int output_count;
    int attribute_count;
    const value *attributes; /* Constants. */
    const char *const *attribute_names;
} custom_request;

/* The answer of a shape function is a vector of int64: how many outputs it set, and then these for
 * each of the request's. */
enum {
    DECLARED_TYPE,
    DECLARED_RANK,
    DECLARED_SIZES,
    DECLARED_FIELD_COUNT = DECLARED_SIZES + MAX_RANK
};

/* With the count of outputs, the length of the whole. */
static inline int declared_fields_of(int output)
{
    return 1 + output * DECLARED_FIELD_COUNT;
}

/* That answer. It depends on the inputs' sizes alone, unless the function reads their data. */
value ir_custom_shapes(graph *g, const custom_request *wanted);

/* The first output, given the type and shape of each. host_sibling() gives the others. */
value ir_custom_call(graph *g, const custom_request *wanted, const host_result *outputs);

/* ---- The rules of every host call. Any but a custom operator's has a derivative of zero. ---- */

value custom_call_jvp(value n, const value *tangents);
value custom_call_vjp(value n, int index, value g);

/* As loop_siblings_vjp(). */
void custom_siblings_vjp(size_t count, const value *siblings, const value *cotangents,
                         const bool *is_wanted, value *gradients);

/* ---- For gradient checks ---- */

/* Whether x is a result of a custom operator, or of its derivative, that has a floating-point one.
 */
bool is_floating_custom_call(value x);

/* `original` in float64, given itself over operands of that type. A run fails unless the shape
 * function agrees. */
value custom_call_in_double(value original, value rebuilt);

/* The operator, if x is its output as the last function made it. Otherwise NULL. */
const onr_custom_operator *custom_operator_in_double(value x);

/* ---- As onr_custom_set_output() and the rest, for a call that is not NULL ---- */

onr_status custom_set_output(const onr_custom_call *given, size_t index, onr_type type, int rank,
                             const int64_t *sizes);
const char *custom_attribute_name(const onr_custom_call *given, size_t index);
const onr_tensor *custom_attribute(const onr_custom_call *given, const char *name);

#endif
