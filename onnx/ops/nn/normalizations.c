/* Normalisations. Statistics are always taken in float32 or wider, so stash_type sets only the type
 * of those that are outputs. */
#include "onnx/ops/nn/normalizations.h"

#include <math.h>

#include "graph/ops/window.h"

static double epsilon_of(const call *c)
{
    return floating_attribute(c, "epsilon", 1e-5F);
}

/* Taken about the mean, since E[x^2] - E[x]^2 cancels when the mean is large. */
static value variance_about(value x, value mean, axis_set axes)
{
    value deviation = ir_subtract(x, mean);
    return ir_reduce(OP_REDUCE_MEAN, ir_multiply(deviation, deviation), axes);
}

static value standard_deviation(const call *c, value variance)
{
    return ir_unary(OP_SQRT, ir_add(variance, ir_scalar(variance, epsilon_of(c))));
}

/* ---- Batch normalisation ---- */

/* The mode was is_test before opset 7, and then the number of outputs until opset 14. */
static bool uses_batch_statistics(const call *c)
{
    if (c->batch_statistics != ONNX_AS_IN_FILE) {
        return c->batch_statistics == ONNX_FORCED_ON;
    }
    if (c->opset < 7) {
        return !flag_attribute(c, "is_test", false);
    }
    return c->opset < 14 ? c->output_count > 1 : flag_attribute(c, "training_mode", false);
}

/* Without `spatial` there is a value for each element of a sample. */
static value batch_parameter(const call *c, int index, const char *what, value x)
{
    value given = ir_cast(input(c, index), x->type);
    if (flag_attribute(c, "spatial", true)) {
        return per_channel(given, what, x);
    }
    given = align_at_axis(given, 1, x->shape.rank);
    require_broadcasts_to(given, what, &x->shape);
    return given;
}

/* The running statistic that is input `index`, moved toward what was observed. */
static value moving_average(const call *c, int index, value running, value observed)
{
    double momentum = floating_attribute(c, "momentum", 0.9F);
    running = ir_cast(ir_reshape(running, &observed->shape), observed->type);
    value sum = ir_add(ir_multiply(running, ir_scalar(running, momentum)),
                       ir_multiply(observed, ir_scalar(running, 1 - momentum)));
    return ir_reshape(sum, &input(c, index)->shape);
}

/* As in PyTorch, a layer that is applied twice moves its statistics twice. */
static void update_statistic(const call *c, int index, value observed)
{
    value *next = statistic_update(c, index);
    if (!next) {
        return;
    }
    if (next == statistic_update(c, 1) || next == statistic_update(c, 2)) {
        graph_fail_with(
            c->graph, ONR_ERROR_UNSUPPORTED,
            "a running statistic cannot be updated, since the same tensor is the scale or the "
            "bias; "
            "exporters merge tensors that are equal, as those of an untrained layer are");
    }
    *next = moving_average(c, index, *next ? *next : input(c, index), observed);
}

/* PyTorch's running variance is unbiased, where that of the node's output is not. A single sample
 * has no unbiased estimate, and gives zero. */
static value unbiased(value variance, value x, axis_set axes)
{
    dim count = element_count_along(x, axes);
    value freedom = ir_size_like(x, dim_maximum(dim_plus(count, -1), x->graph->dims->one));
    return ir_multiply(variance, ir_divide(ir_size_like(x, count), freedom));
}

static value by_batch_statistics(const call *c, value x, value scale, value bias)
{
    axis_set axes = axis_bit(0);
    axes |= flag_attribute(c, "spatial", true) ? axes_between(2, x->shape.rank) : 0;
    value mean = ir_reduce(OP_REDUCE_MEAN, x, axes);
    value variance = variance_about(x, mean, axes);
    const value observed[] = {mean, variance};
    for (int i = 0; i < 2; i++) {
        value running = input(c, 3 + i);
        if (wants_output(c, 1 + i)) {
            set_output(c, 1 + i,
                       ir_cast(moving_average(c, 3 + i, running, observed[i]), running->type));
        }
        /* Before opset 14, the batch's own statistics could follow. */
        if (wants_output(c, 3 + i)) {
            set_output(c, 3 + i, ir_cast(ir_reshape(observed[i], &running->shape), running->type));
        }
    }
    update_statistic(c, 3, mean);
    update_statistic(c, 4, unbiased(variance, x, axes));
    value factor = ir_divide(scale, standard_deviation(c, variance));
    return ir_add(ir_multiply(ir_subtract(x, mean), factor), bias);
}

/* Folds the factor into the weight of a convolution that is being trained, which is packed at each
 * step anyway. The backward pass then needs neither its raw result nor a sum over that. */
static value scale_channels(const call *c, value x, value factor)
{
    if (x->is.op != OP_CONVOLUTION || operand(x, 1)->is_constant ||
        !flag_attribute(c, "spatial", true) || !is_only_reader(c, 0)) {
        return ir_multiply(x, factor);
    }
    value weight = ir_multiply(operand(x, 1), ir_unsqueeze(factor, axis_bit(factor->shape.rank)));
    window over = window_of(x);
    const origin *own = c->graph->dims->origin;
    graph_set_origin(c->graph, x->origin);
    value y = ir_convolution(operand(x, 0), weight, &over);
    graph_set_origin(c->graph, own);
    return y;
}

static value batch_normalization(const call *c)
{
    value x = widened(input(c, 0));
    x = x->shape.rank == 1 ? ir_unsqueeze(x, axis_bit(1)) : x;
    require_rank(x, "the input", 1, MAX_RANK);
    value scale = batch_parameter(c, 1, "the scale", x);
    value bias = batch_parameter(c, 2, "the bias", x);
    value mean = batch_parameter(c, 3, "the mean", x);
    value variance = batch_parameter(c, 4, "the variance", x);
    value y = NULL;
    if (uses_batch_statistics(c)) {
        y = by_batch_statistics(c, x, scale, bias);
    } else {
        value factor = ir_divide(scale, standard_deviation(c, variance));
        y = ir_add(scale_channels(c, x, factor), ir_subtract(bias, ir_multiply(mean, factor)));
        for (int i = 1; i < c->output_count; i++) {
            set_output(c, i, input(c, i % 2 == 1 ? 3 : 4));
        }
    }
    return ir_cast(ir_reshape(y, &input(c, 0)->shape), input(c, 0)->type);
}

/* ---- Over each sample ---- */

/* Applies inputs 1 and 2 along axis 1. */
static value scale_and_shift(const call *c, value x)
{
    value scaled = ir_multiply(x, per_channel(input(c, 1), "the scale", x));
    return ir_add(scaled, per_channel(input(c, 2), "the bias", x));
}

static value instance_normalization(const call *c)
{
    value x = input(c, 0);
    require_rank(x, "the input", 3, MAX_RANK);
    if (graph_has_failed(c->graph)) {
        return x;
    }
    /* Before the reshape, the scale and the bias can be the norm's epilogue. */
    value planes = reshaped(x, x->shape.sizes[0], x->shape.sizes[1],
                            shape_product(c->graph, &x->shape, 2, x->shape.rank));
    return ir_reshape(scale_and_shift(c, ir_layer_norm(planes, NULL, NULL, 2, epsilon_of(c))),
                      &x->shape);
}

/* Before opset 21 the scale and bias had an entry for each group, not for each channel. */
static value group_normalization(const call *c)
{
    value x = input(c, 0);
    require_rank(x, "the input", 2, MAX_RANK);
    dim groups = constant_size(c, positive_attribute(c, "num_groups", 1));
    dim members = dim_divide_down(x->shape.sizes[1], groups);
    if (!dim_equal(dim_multiply(members, groups), x->shape.sizes[1])) {
        return graph_fail(c->graph, "num_groups does not divide the channels of %s",
                          shape_text(&x->shape).characters);
    }
    dim area = shape_product(c->graph, &x->shape, 2, x->shape.rank);
    value grouped = reshaped(x, x->shape.sizes[0], groups, dim_multiply(members, area));
    value y = ir_layer_norm(grouped, NULL, NULL, 2, epsilon_of(c));
    return c->opset < 21 ? ir_reshape(scale_and_shift(c, y), &x->shape)
                         : scale_and_shift(c, ir_reshape(y, &x->shape));
}

norm_statistics statistics_of(value x, int axis, double epsilon, bool is_centred)
{
    x = widened(x);
    axis_set axes = axes_between(axis, x->shape.rank);
    value mean = ir_reduce(OP_REDUCE_MEAN, x, axes);
    mean = is_centred ? mean : ir_full_like(mean, 0);
    value deviation = ir_unary(OP_SQRT, ir_plus(variance_about(x, mean, axes), epsilon));
    return (norm_statistics){mean, ir_unary(OP_RECIPROCAL, deviation)};
}

static value layer_normalization(const call *c)
{
    value x = input(c, 0);
    int axis = axis_attribute(c, "axis", -1, x->shape.rank);
    if (wants_output(c, 1) || wants_output(c, 2)) {
        onr_type stash = type_attribute(c, "stash_type", ONR_TYPE_FLOAT32);
        norm_statistics found = statistics_of(x, axis, epsilon_of(c), true);
        set_output(c, 1, ir_cast(found.mean, stash));
        set_output(c, 2, ir_cast(found.inverse_deviation, stash));
    }
    return ir_layer_norm(x, input(c, 1), input(c, 2), axis, epsilon_of(c));
}

/* The result has the scale's type. */
static value rms_normalization(const call *c)
{
    value x = input(c, 0);
    value scale = input(c, 1);
    int axis = axis_attribute(c, "axis", -1, x->shape.rank);
    if (!onr_type_is_floating(scale->type)) {
        return graph_fail(c->graph, "the scale must be floating, not %s",
                          onr_type_name(scale->type));
    }
    if (scale->type == x->type) {
        return ir_rms_norm(x, scale, axis, epsilon_of(c));
    }
    return ir_multiply(ir_cast(ir_rms_norm(x, NULL, axis, epsilon_of(c)), scale->type), scale);
}

static value lp_normalization(const call *c)
{
    value x = widened(input(c, 0));
    axis_set axis = axis_bit(axis_attribute(c, "axis", -1, x->shape.rank));
    int64_t p = integer_attribute(c, "p", 2);
    if (p != 1 && p != 2) {
        return graph_fail(c->graph, "p must be 1 or 2");
    }
    value norm = p == 1 ? ir_reduce(OP_REDUCE_SUM, ir_unary(OP_ABS, x), axis)
                        : root_of_sum(ir_reduce(OP_REDUCE_SUM, ir_multiply(x, x), axis), 2);
    value is_zero = ir_binary(OP_EQUAL, norm, ir_scalar(x, 0));
    /* Where the norm is zero, so are the result and its derivative. */
    return ir_cast(ir_divide(x, ir_where(is_zero, ir_scalar(x, INFINITY), norm)),
                   input(c, 0)->type);
}

static axis_set standardized_axes(const call *c, value x)
{
    if (find_attribute(c, "axes")) {
        axis_set given = axis_set_argument(c, "axes", NO_INPUT, x->shape.rank);
        return given ? given : axes_between(0, x->shape.rank);
    }
    require_rank(x, "the input", 4, MAX_RANK);
    axis_set channels = flag_attribute(c, "across_channels", false) ? axis_bit(1) : 0;
    return axis_bit(0) | channels | axis_bit(2) | axis_bit(3);
}

/* Before opset 9 it was experimental, and had flags in place of axes. */
static value mean_variance_normalization(const call *c)
{
    value x = widened(input(c, 0));
    axis_set axes = standardized_axes(c, x);
    value mean = ir_reduce(OP_REDUCE_MEAN, x, axes);
    value y = ir_subtract(x, mean);
    if (flag_attribute(c, "normalize_variance", true)) {
        y = ir_divide(y, ir_plus(root_of_sum(variance_about(x, mean, axes), 2), 1e-9));
    }
    return ir_cast(y, input(c, 0)->type);
}

/* The sum over neighbouring channels is a pool, with the channels as a spatial axis. */
static value local_response_normalization(const call *c)
{
    value x = widened(input(c, 0));
    require_rank(x, "the input", 2, MAX_RANK);
    int64_t size = positive_attribute(c, "size", 1);
    if (dim_is(element_count(x), 0)) {
        return input(c, 0);
    }
    dim zero = constant_size(c, 0);
    window across = {.rank = 2,
                     .groups = 1,
                     .kernel = {size, 1},
                     .strides = {1, 1},
                     .dilations = {1, 1},
                     .pads_before = {constant_size(c, (size - 1) / 2), zero},
                     .pads_after = {constant_size(c, size / 2), zero}};
    value squares =
        reshaped(ir_multiply(x, x), x->shape.sizes[0], constant_size(c, 1), x->shape.sizes[1],
                 shape_product(c->graph, &x->shape, 2, x->shape.rank));
    value sums = ir_reshape(ir_sum_pool(squares, &across), &x->shape);
    value weight = ir_scalar(x, floating_attribute(c, "alpha", 1e-4F) / (double)size);
    value base = ir_add(ir_multiply(sums, weight), ir_scalar(x, floating_attribute(c, "bias", 1)));
    value divisor = ir_binary(OP_POWER, base, ir_scalar(x, floating_attribute(c, "beta", 0.75F)));
    return ir_cast(ir_divide(x, divisor), input(c, 0)->type);
}

const operator_row normalization_operators[] = {
    {OPERATOR("BatchNormalization", 1, FLOATING, 5, 5, batch_normalization),
     .parameters = INPUT(1) | INPUT(2), .extra_outputs = 4,
     ATTRIBUTES(FLOAT("epsilon"), FLOAT("momentum"), INT("is_test", .before = 7),
                INT("spatial", .before = 9), INT("training_mode", .since = 14), CONSUMED_INPUTS)},
    {OPERATOR("GroupNormalization", 18, FLOATING, 3, 3, group_normalization),
     .parameters = INPUT(1) | INPUT(2),
     ATTRIBUTES(FLOAT("epsilon"), INT("num_groups", REQUIRED), INT("stash_type", .since = 21))},
    {OPERATOR("InstanceNormalization", 1, FLOATING, 3, 3, instance_normalization),
     .parameters = INPUT(1) | INPUT(2), ATTRIBUTES(FLOAT("epsilon"), CONSUMED_INPUTS)},
    /* ONNX has it from opset 17, but ONNX Runtime's optimizer writes it at any. */
    {OPERATOR("LayerNormalization", 1, FLOATING, 2, 3, layer_normalization),
     .parameters = INPUT(1) | INPUT(2), .extra_outputs = 2,
     ATTRIBUTES(INT("axis"), FLOAT("epsilon"), INT("stash_type"))},
    {OPERATOR("LpNormalization", 1, FLOATING, 1, 1, lp_normalization),
     ATTRIBUTES(INT("axis"), INT("p"))},
    {OPERATOR("LRN", 1, FLOATING, 1, 1, local_response_normalization),
     ATTRIBUTES(FLOAT("alpha"), FLOAT("beta"), FLOAT("bias"), INT("size", REQUIRED))},
    {OPERATOR("MeanVarianceNormalization", 1, FLOATING, 1, 1, mean_variance_normalization),
     ATTRIBUTES(INTS("axes", .since = 9), INT("across_channels", .before = 9),
                INT("normalize_variance", .before = 9))},
    {OPERATOR("RMSNormalization", 23, FLOATING, 2, 2, rms_normalization), .parameters = INPUT(1),
     ATTRIBUTES(INT("axis"), FLOAT("epsilon"), INT("stash_type"))},
    {0},
};
