#include "train/step/loss.h"

#include "train/step/scalars.h"

/* Class indices are passed as floats, so that the tuned kernels can compare them. */
#define MAX_FLOAT32_CLASSES ((int64_t)1 << 24)

enum {
    MAX_NODES_AFTER_LAYER = 16
};

/* Names the loss's steps in a plan. It is set after the shapes are checked, since errors would call
 * it a node of the model. */
static const origin loss_origin = {"loss", "Loss"};

/* ---- Logits ---- */

static bool keeps_elements(value x)
{
    return x->is.op == OP_RESHAPE ||
           (x->is.op == OP_CAST && onr_type_is_floating(operand(x, 0)->type));
}

/* The axis of x along which the layer that made it has its output features, or -1. */
static int feature_axis(value x, int depth)
{
    const opcode op = x->is.op;
    const int last = x->shape.rank - 1;
    if (op == OP_MATMUL || op == OP_BLOCK_MATMUL) {
        return last;
    }
    if (op == OP_CONVOLUTION || op == OP_CONVOLUTION_INPUT_GRADIENT) {
        return 1;
    }
    if (depth == 0 || last < 0 || x->is.operand_count == 0) {
        return -1;
    }
    value source = operand(x, 0);
    for (int i = 1; is_pointwise(op) && i < x->is.operand_count; i++) {
        source = shapes_identical(&source->shape, &x->shape) ? source : operand(x, i);
    }
    const int axis = feature_axis(source, depth - 1);
    for (int place = 0; op == OP_PERMUTE && place <= last; place++) {
        if (x->is.integers[place] == axis) {
            return place;
        }
    }
    if (op == OP_RESHAPE) {
        const bool stays_last = axis >= 0 && axis == source->shape.rank - 1 &&
                                source->shape.sizes[axis] == x->shape.sizes[last];
        return stays_last ? last : -1;
    }
    const bool keeps_axes =
        is_pointwise(op) || op == OP_CAST || op == OP_SLICE || op == OP_RESAMPLE;
    return keeps_axes && source->shape.rank == x->shape.rank ? axis : -1;
}

value loss_find_logits(onr_loss kind, value output, int *class_axis)
{
    *class_axis = feature_axis(output, MAX_NODES_AFTER_LAYER);
    value last = output;
    while (keeps_elements(last)) {
        last = operand(last, 0);
    }
    if (kind == ONR_LOSS_BINARY_CROSS_ENTROPY && last->is.op == OP_SIGMOID) {
        return ir_reshape(operand(last, 0), &output->shape);
    }
    if ((kind != ONR_LOSS_CROSS_ENTROPY && kind != ONR_LOSS_CAUSAL_LM) ||
        (last->is.op != OP_SOFTMAX && last->is.op != OP_LOG_SOFTMAX)) {
        return output;
    }
    int axis = (int)last->is.integers[0];
    if (shapes_identical(&last->shape, &output->shape)) {
        *class_axis = axis;
        return operand(last, 0);
    }
    *class_axis = -1;
    /* Log-probabilities are logits too, wherever a reshape has put the classes. */
    return ir_reshape(ir_log_softmax(operand(last, 0), axis), &output->shape);
}

/* ---- Shapes ---- */

static shape without_axis(const shape *s, int left_out, graph *g)
{
    shape rest = shape_from_dims(g, 0, NULL);
    for (int axis = 0; axis < s->rank; axis++) {
        if (axis != left_out) {
            shape_append(g, &rest, s->sizes[axis]);
        }
    }
    return rest;
}

/* The target with the output's own dims, so that no later node has sizes to compare. */
static value matching_target(value output, value target, const char *advice)
{
    if (!shapes_equal(&output->shape, &target->shape)) {
        return graph_fail_with(
            output->graph, ONR_ERROR_INPUT, "the output has the shape %s but the target has %s; %s",
            shape_text(&output->shape).characters, shape_text(&target->shape).characters, advice);
    }
    return ir_cast(ir_reshape(target, &output->shape), output->type);
}

/* Axis 1, as in PyTorch, unless it is a dynamic length before a fixed number of classes. */
static int likely_class_axis(const shape *logits)
{
    int last = logits->rank - 1;
    return !dim_is_constant(logits->sizes[1]) && dim_is_constant(logits->sizes[last]) ? last : 1;
}

static int class_axis_for_labels(value logits, value labels, int likely)
{
    const int candidates[] = {likely, 1, logits->shape.rank - 1};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        shape expected = without_axis(&logits->shape, candidates[i], logits->graph);
        if (shapes_equal(&expected, &labels->shape)) {
            return candidates[i];
        }
    }
    shape expected = without_axis(&logits->shape, likely, logits->graph);
    graph_fail_with(logits->graph, ONR_ERROR_INPUT,
                    "for logits of the shape %s, integer labels must have the shape %s, not %s",
                    shape_text(&logits->shape).characters, shape_text(&expected).characters,
                    shape_text(&labels->shape).characters);
    return likely;
}

/* ---- Cross-entropy ---- */

/* 0, 1, 2, ... along one axis of x. */
static value class_numbers(value x, int axis)
{
    value numbers = ir_cast(ir_iota(x->graph, x->shape.sizes[axis]), x->type);
    return ir_unsqueeze(numbers, axes_between(0, x->shape.rank) & ~axis_bit(axis));
}

/* An argmax in which the first of equal maxima wins, from nodes that have tuned kernels. */
static value best_class(value x, int axis)
{
    value is_best = ir_binary(OP_EQUAL, x, ir_reduce(OP_REDUCE_MAXIMUM, x, axis_bit(axis)));
    value beyond = ir_scalar(x, (double)MAX_ELEMENTS);
    return ir_reduce(OP_REDUCE_MINIMUM, ir_where(is_best, class_numbers(x, axis), beyond),
                     axis_bit(axis));
}

static value count_equal(value a, value b, onr_type type)
{
    return ir_reduce_all(OP_REDUCE_SUM, ir_cast(ir_binary(OP_EQUAL, a, b), type));
}

static value smoothed(value probabilities, value scalars, int axis)
{
    value smoothing = scalar_at(scalars, SCALAR_SMOOTHING, probabilities->type);
    value classes = ir_size_like(probabilities, probabilities->shape.sizes[axis]);
    value kept = ir_subtract(ir_scalar(smoothing, 1), smoothing);
    return ir_add(ir_multiply(probabilities, kept), ir_divide(smoothing, classes));
}

/* The targets, whether given as labels or as probabilities. Per-label values keep the class axis,
 * with size 1. */
typedef struct class_targets {
    int axis;
    value wanted; /* Probabilities, shaped as the logits. Zeros for an ignored label. */
    value mass;   /* Their sum for each label. */
    value best;
    value weight; /* A scalar, which makes a sum over the labels a mean. */
} class_targets;

static class_targets targets_from_labels(value logits, const loss_operands *given, int likely_axis)
{
    class_targets found = {.axis = class_axis_for_labels(logits, given->target, likely_axis)};
    shape each = logits->shape;
    each.sizes[found.axis] = logits->graph->dims->one;
    found.best = ir_cast(ir_reshape(given->target, &each), logits->type);
    value counts = ir_binary(OP_LESS_OR_EQUAL, ir_scalar(logits, 0), found.best);
    value is_target = ir_binary(OP_EQUAL, class_numbers(logits, found.axis), found.best);
    found.mass = ir_cast(counts, logits->type);
    found.wanted = ir_multiply(
        smoothed(ir_cast(is_target, logits->type), given->scalars, found.axis), found.mass);
    found.weight = scalar_at(given->scalars, SCALAR_LABEL_WEIGHT, logits->type);
    return found;
}

static class_targets targets_from_probabilities(value logits, const loss_operands *given, int axis)
{
    value target = matching_target(logits, given->target,
                                   "probabilities must have the shape of the logits, and class "
                                   "numbers must be of an integer type");
    class_targets found = {.axis = axis, .best = best_class(target, axis)};
    found.wanted = smoothed(target, given->scalars, axis);
    found.mass = ir_reduce(OP_REDUCE_SUM, found.wanted, axis_bit(axis));
    value count = ir_size(logits->graph, element_count(found.mass));
    found.weight = ir_unary(OP_RECIPROCAL, ir_cast(count, logits->type));
    return found;
}

static loss_nodes cross_entropy(value logits, const loss_operands *given, int class_axis)
{
    graph *g = logits->graph;
    if (logits->shape.rank < 2) {
        value invalid = graph_fail_with(
            g, ONR_ERROR_INPUT,
            "cross-entropy needs logits with axes for the batch and the classes, not the shape %s",
            shape_text(&logits->shape).characters);
        return (loss_nodes){.loss = invalid, .start = invalid};
    }
    int likely = class_axis > 0 ? class_axis : likely_class_axis(&logits->shape);
    class_targets targets = given->has_labels ? targets_from_labels(logits, given, likely)
                                              : targets_from_probabilities(logits, given, likely);
    dim classes = logits->shape.sizes[targets.axis];
    if (logits->type == ONR_TYPE_FLOAT32 &&
        dim_less(dim_constant(g->dims, MAX_FLOAT32_CLASSES), classes)) {
        graph_fail_with(g, ONR_ERROR_UNSUPPORTED, "cross-entropy takes at most 2^24 classes");
    }
    graph_set_origin(g, &loss_origin);

    /* A class that is masked out has a logarithm of minus infinity, and must add nothing. */
    value logarithms = ir_log_softmax(logits, targets.axis);
    value zero = ir_scalar(logits, 0);
    value terms = ir_where(ir_binary(OP_EQUAL, targets.wanted, zero), zero,
                           ir_multiply(targets.wanted, logarithms));
    value excess =
        ir_subtract(ir_multiply(ir_unary(OP_EXP, logarithms), targets.mass), targets.wanted);
    return (loss_nodes){
        .loss = ir_subtract(zero, ir_multiply(ir_reduce_all(OP_REDUCE_SUM, terms), targets.weight)),
        .start = logits,
        .cotangent = ir_multiply(excess, targets.weight),
        .correct = count_equal(best_class(logits, targets.axis), targets.best, logits->type),
        .labels = element_count(targets.best),
        .classes = classes,
    };
}

/* ---- Element by element ---- */

static loss_nodes mean_of(value terms)
{
    value loss = ir_reduce_all(OP_REDUCE_MEAN, terms);
    return (loss_nodes){.loss = loss, .start = loss};
}

static loss_nodes binary_cross_entropy(value logits, value target)
{
    /* Two terms, because softplus(x) - x t would cancel for a confident, correct prediction. */
    value if_true = ir_unary(OP_SOFTPLUS, ir_unary(OP_NEGATE, logits));
    value if_false = ir_unary(OP_SOFTPLUS, logits);
    value complement = ir_subtract(ir_scalar(target, 1), target);
    loss_nodes built =
        mean_of(ir_add(ir_multiply(if_true, target), ir_multiply(if_false, complement)));
    built.correct = count_equal(ir_binary(OP_LESS, ir_scalar(logits, 0), logits),
                                ir_binary(OP_LESS, ir_scalar(target, 0.5), target), logits->type);
    built.labels = element_count(logits);
    return built;
}

loss_nodes loss_build(onr_loss kind, const loss_operands *given, int class_axis)
{
    value output = given->output;
    if (!onr_type_is_floating(output->type)) {
        output = graph_fail_with(output->graph, ONR_ERROR_INPUT,
                                 "a loss needs a floating-point tensor, but this one is %s",
                                 onr_type_name(output->type));
    }
    if (graph_has_failed(output->graph)) {
        return (loss_nodes){.loss = output, .start = output};
    }
    output = ir_cast(output, output->type == ONR_TYPE_FLOAT64 ? output->type : ONR_TYPE_FLOAT32);
    if (kind == ONR_LOSS_CROSS_ENTROPY) {
        return cross_entropy(output, given, class_axis);
    }
    if (kind == ONR_LOSS_CAUSAL_LM) {
        return cross_entropy(output, given, output->shape.rank - 1);
    }
    bool has_target = kind != ONR_LOSS_OUTPUT;
    value target =
        has_target ? matching_target(output, given->target, "they must be the same") : NULL;
    graph_set_origin(output->graph, &loss_origin);
    if (!has_target) {
        return mean_of(output);
    }
    if (kind == ONR_LOSS_BINARY_CROSS_ENTROPY) {
        return binary_cross_entropy(output, target);
    }
    value error = ir_subtract(output, target);
    return mean_of(kind == ONR_LOSS_MSE ? ir_multiply(error, error) : ir_unary(OP_ABS, error));
}
