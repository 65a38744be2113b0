#include "graph/rules.h"

#include <inttypes.h>

#include "base/tensor/types.h"
#include "graph/build.h"

static const rules invalid_rules = {.name = "invalid", .has_no_derivative = true};

static const rules *const rules_by_opcode[OPCODE_COUNT] = {
    [OP_INPUT] = &input_rules,
    [OP_CONSTANT] = &constant_rules,
    [OP_SIZES] = &sizes_rules,
    [OP_IOTA] = &iota_rules,
    [OP_RANDOM] = &random_rules,
    [OP_MARK] = &mark_rules,
    [OP_RELAY] = &relay_rules,
    [OP_BARRIER] = &barrier_rules,
    [OP_CONTAINER] = &container_rules,
    [OP_PARAMETER] = &parameter_rules,
    [OP_BODY] = &body_rules,
    [OP_LOOP] = &loop_rules,
    [OP_UPDATE] = &update_rules,
    [OP_CAST] = &cast_rules,
    [OP_PERMUTE] = &permute_rules,
    [OP_SLICE] = &slice_rules,
    [OP_BROADCAST] = &broadcast_rules,
    [OP_RESHAPE] = &reshape_rules,
    [OP_PAD] = &pad_rules,
    [OP_TRIANGLE] = &triangle_rules,
    [OP_PAD_FROM_INSIDE] = &pad_from_inside_rules,
    [OP_CONCAT] = &concat_rules,
    [OP_GATHER] = &gather_rules,
    [OP_SCATTER_ADD] = &scatter_add_rules,
    [OP_SCATTER_MULTIPLY] = &scatter_multiply_rules,
    [OP_SCATTER_MINIMUM] = &scatter_minimum_rules,
    [OP_SCATTER_MAXIMUM] = &scatter_maximum_rules,
    [OP_SCATTER_REPLACE] = &scatter_replace_rules,
    [OP_CHECK_LABELS] = &check_labels_rules,
    [OP_REDUCE_SUM] = &reduce_sum_rules,
    [OP_REDUCE_MEAN] = &reduce_mean_rules,
    [OP_REDUCE_PRODUCT] = &reduce_product_rules,
    [OP_REDUCE_MINIMUM] = &reduce_minimum_rules,
    [OP_REDUCE_MAXIMUM] = &reduce_maximum_rules,
    [OP_ARG_MINIMUM] = &arg_minimum_rules,
    [OP_ARG_MAXIMUM] = &arg_maximum_rules,
    [OP_SORTED_ORDER] = &sorted_order_rules,
    [OP_CUMULATIVE_SUM] = &cumulative_sum_rules,
    [OP_CUMULATIVE_PRODUCT] = &cumulative_product_rules,
    [OP_RECURRENCE] = &recurrence_rules,
    [OP_FOURIER] = &fourier_rules,
    [OP_HOST_CALL] = &host_call_rules,
    [OP_MATMUL] = &matmul_rules,
    [OP_CONVOLUTION] = &convolution_rules,
    [OP_MAX_POOL] = &max_pool_rules,
    [OP_SUM_POOL] = &sum_pool_rules,
    [OP_MAX_POOL_INDICES] = &max_pool_indices_rules,
    [OP_COL2IM] = &col2im_rules,
    [OP_CONVOLUTION_INPUT_GRADIENT] = &convolution_input_gradient_rules,
    [OP_CONVOLUTION_WEIGHT_GRADIENT] = &convolution_weight_gradient_rules,
    [OP_MAX_POOL_GRADIENT] = &max_pool_gradient_rules,
    [OP_MAX_POOL_TANGENT] = &max_pool_tangent_rules,
    [OP_SOFTMAX] = &softmax_rules,
    [OP_LOG_SOFTMAX] = &log_softmax_rules,
    [OP_RESAMPLE] = &resample_rules,
    [OP_SAMPLE] = &sample_rules,
    [OP_POOL_REGIONS] = &pool_regions_rules,
    [OP_LAYER_NORM] = &layer_norm_rules,
    [OP_RMS_NORM] = &rms_norm_rules,
    [OP_ATTENTION] = &attention_rules,
    [OP_ROTARY] = &rotary_rules,
    [OP_LINEAR_ATTENTION] = &linear_attention_rules,
    [OP_BLOCK_DEQUANTIZE] = &block_dequantize_rules,
    [OP_RECURRENT] = &recurrent_rules,
    [OP_BLOCK_MATMUL] = &block_matmul_rules,
    [OP_EXPERT_MATMUL] = &expert_matmul_rules,
    [OP_EXPERT_BLOCK_MATMUL] = &expert_block_matmul_rules,
    [OP_DETERMINANT] = &determinant_rules,
    [OP_INVERSE] = &inverse_rules,
    [OP_SQUARED_DISTANCES] = &squared_distances_rules,
    [OP_ATTENTION_STATISTICS] = &attention_statistics_rules,
    [OP_ATTENTION_GRADIENT] = &attention_gradient_rules,
    [OP_RECURRENT_GATES] = &recurrent_gates_rules,
    [OP_RECURRENT_GRADIENT] = &recurrent_gradient_rules,
    [OP_BLOCK_MATMUL_GRADIENT] = &block_matmul_gradient_rules,
    [OP_NORM_GRADIENT] = &norm_gradient_rules,
    [OP_SOFTMAX_GRADIENT] = &softmax_gradient_rules,
    [OP_CROSS_ENTROPY] = &cross_entropy_rules,
    [OP_ADAM] = &adam_rules,
    [OP_QUANTIZE] = &quantize_rules,
    [OP_DEQUANTIZE] = &dequantize_rules,
    [OP_FLIP_SIGN] = &flip_sign_rules,
    [OP_DYNAMIC_GRID] = &dynamic_grid_rules,
    [OP_LOOK_UP] = &look_up_rules,
    [OP_QUANTIZED_POINTWISE] = &quantized_pointwise_rules,
    [OP_INTEGER_MATMUL] = &integer_matmul_rules,
    [OP_INTEGER_CONVOLUTION] = &integer_convolution_rules,
    [OP_INVALID] = &invalid_rules,
};

const rules *rules_of(opcode op)
{
    return is_pointwise(op) ? &pointwise_rules : rules_by_opcode[op];
}

const char *opcode_name(opcode op)
{
    return is_pointwise(op) ? pointwise_rows[op].name : rules_of(op)->name;
}

bool is_composite(opcode op)
{
    return rules_of(op)->decompose != NULL;
}

value ir_decompose(value composite)
{
    return rules_of(composite->is.op)->decompose(composite);
}

value ir_tidy(value x)
{
    if (x->is.op == OP_CAST && x->type == operand(x, 0)->type) {
        return operand(x, 0);
    }
    if (x->is.op == OP_CONCAT && x->is.operand_count == 1) {
        return operand(x, 0);
    }
    return compute_known_sizes(is_view(x->is.op) ? tidy_view(x) : x);
}

value ir_node(graph *g, const recipe *wanted)
{
    return ir_tidy(graph_intern(g, wanted));
}

recipe sibling_recipe(value x, int result, int64_t integers[MAX_SIBLING_INTEGERS])
{
    recipe wanted = x->is;
    for (int i = 0; i < wanted.integer_count; i++) {
        integers[i] = i + 1 < wanted.integer_count ? wanted.integers[i] : result;
    }
    wanted.integers = integers;
    return wanted;
}

value wide_operand(value n, int index)
{
    return ir_widen(operand(n, index));
}

value add_derivatives(value a, value b)
{
    if (!a || !b) {
        return a ? a : b;
    }
    return ir_add(a, b);
}

value linear_jvp(value n, const value *tangents)
{
    value *operands = memory_allocate((size_t)n->is.operand_count, sizeof(value));
    if (!operands) {
        return graph_fail_memory(n->graph);
    }
    for (int i = 0; i < n->is.operand_count; i++) {
        value x = operand(n, i);
        value unchanging = onr_type_is_floating(x->type) ? ir_full_like(x, 0) : x;
        operands[i] = tangents[i] ? tangents[i] : unchanging;
    }
    value tangent = ir_tidy(graph_rebuild(n->graph, n, operands));
    memory_free((void *)operands);
    return tangent;
}

value bilinear_jvp(value n, const value *tangents)
{
    value sum = NULL;
    for (int i = 0; i < 2; i++) {
        value operands[] = {operand(n, 0), operand(n, 1), operand(n, n->is.operand_count - 1)};
        operands[i] = tangents[i];
        sum = add_derivatives(sum, tangents[i] ? graph_rebuild(n->graph, n, operands) : NULL);
    }
    return sum;
}

int ir_axis(graph *g, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank) {
        graph_fail(g, "axis %" PRId64 " is out of range for rank %d", axis, rank);
        return 0;
    }
    return (int)(axis < 0 ? axis + rank : axis);
}

bool range_lies_inside(dim lowest, dim highest, dim count, dim size)
{
    dim excess = dim_maximum(dim_times(lowest, -1), dim_subtract(dim_plus(highest, 1), size));
    return dim_less(dim_minimum(count, excess), size->table->one);
}

bool require_axis(value x, int64_t axis)
{
    (void)ir_axis(x->graph, axis < 0 ? axis - x->shape.rank : axis, x->shape.rank);
    return !graph_has_failed(x->graph);
}

bool require_same_type(value a, value b)
{
    if (a->type != b->type) {
        graph_fail(a->graph, "the operands have different types, %s and %s", onr_type_name(a->type),
                   onr_type_name(b->type));
    }
    return a->type == b->type;
}

bool require_floating(value x)
{
    if (!onr_type_is_floating(x->type)) {
        graph_fail(x->graph, "expected a floating-point operand, not %s", onr_type_name(x->type));
    }
    return onr_type_is_floating(x->type);
}

bool require_numeric(value x)
{
    if (!type_is_numeric(x->type)) {
        graph_fail(x->graph, "expected a numeric operand, not %s", onr_type_name(x->type));
    }
    return type_is_numeric(x->type);
}

bool require_numeric_or_bool(value x)
{
    return x->type == ONR_TYPE_BOOL || require_numeric(x);
}
