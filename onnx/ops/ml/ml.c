#include "onnx/ops/ml/ml.h"

#include <inttypes.h>
#include <math.h>

value sample_rows(value x)
{
    return require_rank(x, "the input", 1, 2) ? ir_raise_rank(x, 2) : &x->graph->invalid;
}

value float_samples(const call *c)
{
    return ir_cast(sample_rows(input(c, 0)), ONR_TYPE_FLOAT32);
}

value weight_rows(const call *c, const char *name, int64_t count, value samples)
{
    value list = list_attribute(c, name, ONR_TYPE_FLOAT32);
    int64_t length = list_length(list);
    if (count < 1 || length % count != 0) {
        return graph_fail(c->graph,
                          "%s has %" PRId64 " entries, which do not make %" PRId64 " rows", name,
                          length, count);
    }
    if (!dim_is(samples->shape.sizes[1], length / count)) {
        return graph_fail(c->graph, "the input has %" PRId64 " features, but %s is for %" PRId64,
                          samples->shape.sizes[1]->present, name, length / count);
    }
    return reshaped(list, constant_size(c, count), samples->shape.sizes[1]);
}

/* ---- Labels ---- */

value class_labels(const call *c, const char *integers_name)
{
    value labels = required_list(c, CHOICES("classlabels_strings", integers_name));
    return list_length(labels) > 0 ? labels : graph_fail(c->graph, "there are no class labels");
}

/* Whether they are 0, 1, 2 and so on, as most are. */
static bool are_class_numbers(value labels)
{
    const onr_tensor *list = labels->is.op == OP_CONSTANT ? labels->is.tensor : NULL;
    bool holds = list && list->type == ONR_TYPE_INT64;
    for (int64_t i = 0; holds && i < list->count; i++) {
        holds = tensor_integer(list, i) == i;
    }
    return holds;
}

value labels_at(value labels, value column)
{
    value numbers = reshaped(ir_cast(column, ONR_TYPE_INT64), column->shape.sizes[0]);
    return are_class_numbers(labels) ? numbers : ir_gather(labels, 0, 1, &numbers);
}

/* The other transforms keep the order, and their rounding would only make ties. */
value top_labels(value labels, value scores, score_transform transform)
{
    scores = transform == TRANSFORM_SOFTMAX_ZERO ? transform_scores(scores, transform) : scores;
    return labels_at(labels, ir_arg_reduce(OP_ARG_MAXIMUM, scores, 1, false));
}

/* ---- Scores ---- */

score_transform transform_attribute(const call *c)
{
    return (score_transform)choice_attribute(
        c, "post_transform", CHOICES("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"));
}

/* A softmax among the scores that are not zero. A row of zeros gives a uniform distribution. */
static value softmax_of_nonzero(value scores)
{
    const double negligible = 1e-7;
    value is_zero =
        ir_binary(OP_LESS_OR_EQUAL, ir_unary(OP_ABS, scores), ir_scalar(scores, negligible));
    value is_left_out = ir_cast(is_zero, scores->type);
    value is_all_zero = ir_reduce(OP_REDUCE_MINIMUM, is_left_out, axis_bit(1));
    value filler = ir_where(ir_cast(is_all_zero, ONR_TYPE_BOOL), ir_scalar(scores, 0),
                            ir_scalar(scores, -INFINITY));
    return ir_softmax(ir_where(is_zero, filler, scores), 1);
}

/* The normal distribution's quantile, by Winitzki's approximation of the inverse error function,
 * which ONNX's reference and ONNX Runtime both use. In float32 it would cancel near one half. */
static value probit(value p)
{
    const double a = 0.147;
    value x = ir_plus(ir_times(p, 2), -1);
    value wide = ir_cast(x, ONR_TYPE_FLOAT64);
    value logarithm = ir_unary(OP_LOG, ir_plus(ir_times(ir_multiply(wide, wide), -1), 1));
    value b = ir_plus(ir_times(logarithm, 0.5), 2 / (M_PI * a));
    value root = ir_unary(OP_SQRT, ir_subtract(ir_multiply(b, b), ir_times(logarithm, 1 / a)));
    value size = root_of_sum(ir_times(ir_subtract(root, b), 2), 2);
    return ir_multiply(ir_unary(OP_SIGN, x), ir_cast(size, p->type));
}

value transform_scores(value scores, score_transform transform)
{
    switch (transform) {
    case TRANSFORM_SOFTMAX:
        return ir_softmax(scores, 1);
    case TRANSFORM_LOGISTIC:
        return ir_unary(OP_SIGMOID, scores);
    case TRANSFORM_SOFTMAX_ZERO:
        return softmax_of_nonzero(scores);
    case TRANSFORM_PROBIT:
        return probit(scores);
    default:
        return scores;
    }
}

/* A transform says for itself whether it takes a probability or a margin. */
static bool takes_probability(bool is_probability, score_transform transform)
{
    return transform == TRANSFORM_NONE ? is_probability : transform == TRANSFORM_PROBIT;
}

value two_class_labels(value labels, value column, bool is_probability, score_transform transform)
{
    value even = ir_scalar(column, takes_probability(is_probability, transform) ? 0.5 : 0);
    return labels_at(labels, ir_binary(OP_LESS, even, column));
}

value two_class_scores(value column, bool is_probability, score_transform transform)
{
    bool sums_to_one = takes_probability(is_probability, transform);
    value opposite = ir_unary(OP_NEGATE, column);
    const value both[] = {sums_to_one ? ir_plus(opposite, 1) : opposite, column};
    return transform_scores(ir_concat(2, both, 1), transform);
}
