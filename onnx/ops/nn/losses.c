/* Classification losses. Scores are [batch, class, others...], and labels lack the class axis. */
#include "onnx/trace/call.h"

typedef enum loss_reduction {
    LOSS_MEAN,
    LOSS_SUM,
    LOSS_EACH
} loss_reduction;

/* As int64, with a class axis of size 1. */
static value read_labels(const call *c)
{
    value scores = input(c, 0);
    value labels = as_indices(input(c, 1));
    int rank = scores->shape.rank;
    if (!require_rank(scores, "the input", 2, MAX_RANK) ||
        !require_rank(labels, "the labels", rank - 1, rank - 1)) {
        return &c->graph->invalid;
    }
    labels = ir_unsqueeze(labels, axis_bit(1));
    shape expected = scores->shape;
    expected.sizes[1] = constant_size(c, 1);
    if (!shapes_equal(&labels->shape, &expected)) {
        return graph_fail(c->graph, "the labels %s do not suit the input %s",
                          shape_text(&input(c, 1)->shape).characters,
                          shape_text(&scores->shape).characters);
    }
    return labels;
}

/* Selected, not multiplied by zero, so that not even a NaN comes through. */
static value unless_ignored(const call *c, value labels, value x)
{
    if (!find_attribute(c, "ignore_index")) {
        return x;
    }
    value ignored = ir_integer(c->graph, ONR_TYPE_INT64, integer_attribute(c, "ignore_index", 0));
    return ir_where(ir_binary(OP_EQUAL, labels, ignored), ir_scalar(x, 0), x);
}

static value likelihood_loss(const call *c, value log_probabilities, value labels)
{
    value classes =
        ir_check_labels(unless_ignored(c, labels, labels), log_probabilities->shape.sizes[1]);
    value losses = ir_unary(OP_NEGATE, widened(gather_along(log_probabilities, classes, 1)));
    value weights = ir_full_like(losses, 1);
    if (input(c, 2)) {
        per_channel(input(c, 2), "the weight", log_probabilities);
        weights = unless_ignored(c, labels, widened(ir_gather(input(c, 2), 0, 1, &classes)));
        losses = ir_multiply(unless_ignored(c, labels, losses), weights);
    }
    losses = unless_ignored(c, labels, losses);
    loss_reduction reduction = choice_attribute(c, "reduction", CHOICES("mean", "sum", "none"));
    axis_set axes = reduction == LOSS_EACH ? axis_bit(1) : axes_between(0, labels->shape.rank);
    value loss = ir_reduce(OP_REDUCE_SUM, losses, axes);
    if (reduction == LOSS_MEAN) {
        loss = ir_divide(loss, ir_reduce(OP_REDUCE_SUM, unless_ignored(c, labels, weights), axes));
    }
    return ir_cast(ir_squeeze(loss, axes), input(c, 0)->type);
}

static value negative_log_likelihood(const call *c)
{
    return likelihood_loss(c, input(c, 0), read_labels(c));
}

/* A softmax would spread an ignored sample's NaN over that sample's gradient, so it never sees one.
 */
static value softmax_cross_entropy(const call *c)
{
    value scores = input(c, 0);
    value labels = read_labels(c);
    if (wants_output(c, 1)) {
        set_output(c, 1, ir_log_softmax(scores, 1));
    }
    return likelihood_loss(c, ir_log_softmax(unless_ignored(c, labels, scores), 1), labels);
}

#define LOSS(name, builder)                      \
    OPERATOR(name, 12, FLOATING, 2, 3, builder), \
        .settings = INPUT(2), ATTRIBUTES(INT("ignore_index"), STRING("reduction"))

const operator_row loss_operators[] = {
    {LOSS("NegativeLogLikelihoodLoss", negative_log_likelihood)},
    {LOSS("SoftmaxCrossEntropyLoss", softmax_cross_entropy), .extra_outputs = 1},
    {0},
};
