/* The descriptor of each operator: shape inference, JVP and VJP rules, and any decomposition. */
#ifndef GRAPH_RULES_H
#define GRAPH_RULES_H

#include "graph/graph.h"

typedef struct rules {
    const char *name;

    /* Checks the operands and attributes, and sets the type and shape; or fails the graph. On entry
     * they are those of the first operand, so NULL will do if that is all. */
    void (*infer)(node *n);

    /* The derivative rules of forward and reverse mode. They see floating-point values only, and
     * return NULL for zero. `jvp` gets a tangent for each operand, not all NULL. `vjp` returns the
     * cotangent of one operand, given the result's cotangent g. */
    value (*jvp)(value n, const value *tangents);
    value (*vjp)(value n, int index, value g);
    /* If not NULL, whether `vjp` serves this node. If it does not, the node is decomposed first. */
    bool (*has_closed_form)(value n);
    bool has_no_derivative; /* By nature, not for lack of rules. A test checks that. */

    /* For composites only. */
    value (*decompose)(value composite);

    /* For printing: what the lists of attributes mean. NULL leaves a list out. */
    const char *integers_label;
    const char *sizes_label;
    const char *doubles_label;
} rules;

const rules *rules_of(opcode op);

/* Each family's file defines the rules of its operators, beside their builders. */
extern const rules pointwise_rules, cast_rules;
extern const rules input_rules, constant_rules, sizes_rules, iota_rules, random_rules;
extern const rules mark_rules, relay_rules, barrier_rules, update_rules;
extern const rules container_rules, parameter_rules, body_rules, loop_rules;
extern const rules permute_rules, slice_rules, broadcast_rules, reshape_rules;
extern const rules pad_rules, concat_rules, gather_rules, scatter_add_rules, scatter_replace_rules;
extern const rules scatter_multiply_rules, scatter_minimum_rules, scatter_maximum_rules;
extern const rules check_labels_rules, pad_from_inside_rules, triangle_rules;
extern const rules reduce_sum_rules, reduce_mean_rules, reduce_product_rules;
extern const rules reduce_minimum_rules, reduce_maximum_rules, arg_minimum_rules, arg_maximum_rules;
extern const rules sorted_order_rules, fourier_rules, host_call_rules;
extern const rules cumulative_sum_rules, cumulative_product_rules, recurrence_rules;
extern const rules matmul_rules, convolution_rules, max_pool_rules, sum_pool_rules;
extern const rules convolution_input_gradient_rules, convolution_weight_gradient_rules;
extern const rules max_pool_gradient_rules, max_pool_tangent_rules;
extern const rules max_pool_indices_rules, col2im_rules;
extern const rules resample_rules, sample_rules, pool_regions_rules;
extern const rules rotary_rules, linear_attention_rules, block_dequantize_rules;
extern const rules softmax_rules, log_softmax_rules, layer_norm_rules, rms_norm_rules;
extern const rules attention_rules, recurrent_rules, block_matmul_rules;
extern const rules expert_matmul_rules, expert_block_matmul_rules;
extern const rules determinant_rules, inverse_rules, squared_distances_rules;
extern const rules attention_statistics_rules, attention_gradient_rules;
extern const rules recurrent_gates_rules, recurrent_gradient_rules, block_matmul_gradient_rules;
extern const rules norm_gradient_rules, softmax_gradient_rules, cross_entropy_rules, adam_rules;
extern const rules quantize_rules, dequantize_rules, flip_sign_rules, dynamic_grid_rules;
extern const rules look_up_rules, quantized_pointwise_rules, integer_matmul_rules,
    integer_convolution_rules;

/* Interns the recipe and then tidies it, as every builder does. */
value ir_node(graph *g, const recipe *wanted);

/* A simpler value equal to x, if one can be found from x and its operands alone, or else x. */
value ir_tidy(value x);

/* The steps of ir_tidy(). */
value tidy_view(value x);
value compute_known_sizes(value x);

/* A tensor of integers or bools, of a fixed shape, whose elements are these dims. */
value ir_known_tensor(graph *g, onr_type type, const shape *s, const dim *elements);

/* JVP rules for a node that is linear in its floating-point operands together, and for one that is
 * linear in each of its first two separately. That may have a third, of integers. */
value linear_jvp(value n, const value *tangents);
value bilinear_jvp(value n, const value *tangents);

/* JVP and VJP rules for a composite with no closed-form derivative. */
value jvp_by_decomposition(value n, const value *tangents);
value vjp_by_decomposition(value n, int index, value g);

#define DERIVATIVES_BY_DECOMPOSITION .jvp = jvp_by_decomposition, .vjp = vjp_by_decomposition

/* An operand of a composite, in float32 if it is a 16-bit float. */
value wide_operand(value n, int index);

/* Multiplies t by the Jacobian of the softmax whose result is y. That is symmetric, so this is both
 * the JVP and the VJP. */
value apply_softmax_jacobian(value y, value t, axis_set axis);

/* A sum in which NULL is zero. */
value add_derivatives(value a, value b);

/* Factors with their zeros separated out. Over a whole product, the first field is multiplied and
 * the others are summed. */
typedef struct factor_parts {
    value nonzero;
    value zero_count;
    value zeros; /* The zeros themselves, so that second derivatives see them. */
} factor_parts;

factor_parts split_factors(value x);

/* For each factor, the product of the others, found without dividing by zero. */
value product_of_others(factor_parts own, factor_parts all);

/* t times a pointwise node's partial derivative by one operand: both its JVP and its VJP. */
typedef value derivative_rule(value n, int index, value t);

/* NULL for a row whose result is never floating, or is piecewise constant. */
derivative_rule *derivative_of(opcode op);

/* Whether indices from `lowest` to `highest` lie below `size`, or there are none. It records one
 * guard, so that an empty range needs no plan of its own. */
bool range_lies_inside(dim lowest, dim highest, dim count, dim size);

static inline int last_axis(value x)
{
    return x->shape.rank - 1;
}

/* For shape rules. Each fails the graph if it returns false. */
bool require_same_type(value a, value b);
bool require_floating(value x);
bool require_numeric(value x);
bool require_numeric_or_bool(value x);
bool require_axis(value x, int64_t axis);

#endif
