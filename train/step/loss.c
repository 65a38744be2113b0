#include "train/step/loss.h"

#include <inttypes.h>

#include "graph/composites/training.h"
#include "graph/rules.h"
#include "train/step/head_chunks.h"
#include "train/step/scalars.h"

/* Class indices are passed as floats. */
#define MAX_FLOAT32_CLASSES ((int64_t)1 << 24)

enum {
    MAX_NODES_AFTER_LAYER = 16
};

/* Names the loss's steps in a plan. It is set after the shapes are checked, since errors would call
 * it a node of the model. */
static const origin loss_origin = {"loss", "Loss"};

value seeds_scale(const loss_seeds *seeds, value cotangent)
{
    if (!seeds->scale || !cotangent) {
        return cotangent;
    }
    value wide = ir_widen(cotangent);
    return ir_cast(ir_multiply(wide, ir_cast(seeds->scale, wide->type)), cotangent->type);
}

void seeds_add(loss_seeds *seeds, value x, value cotangent)
{
    seeds_add_scaled(seeds, x, seeds_scale(seeds, cotangent));
}

void seeds_add_scaled(loss_seeds *seeds, value x, value cotangent)
{
    if (cotangent) {
        value_list_append(&seeds->values, x);
        value_list_append(&seeds->cotangents, cotangent);
    }
}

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

/* The first of equal maxima wins. */
static value best_class(value x)
{
    return ir_cast(ir_arg_reduce(OP_ARG_MAXIMUM, x, last_axis(x), false), x->type);
}

static value flattened(value x)
{
    const shape flat = shape_from_dims(x->graph, 1, (dim[]){element_count(x)});
    return ir_reshape(x, &flat);
}

/* Adds some labels, and the classes predicted for them, to the metrics. */
static void score_predictions(loss_nodes *built, value labels, value predicted)
{
    value is_right = ir_cast(ir_binary(OP_EQUAL, labels, predicted), labels->type);
    built->correct = add_derivatives(built->correct, ir_reduce_all(OP_REDUCE_SUM, is_right));
    value pair[] = {ir_raise_rank(flattened(labels), 2), ir_raise_rank(flattened(predicted), 2)};
    pair[1] = ir_concat(2, pair, 0);
    pair[0] = built->outcomes;
    built->outcomes = pair[0] ? ir_concat(2, pair, 1) : pair[1];
}

/* In all of these the classes are along the last axis, which a value for each label keeps. */
typedef struct label_loss {
    value operands[ENTROPY_OPERANDS];
    loss_nodes built;
} label_loss;

/* Returns the gradient of these rows' logits. */
static value add_rows(loss_nodes *built, const value operands[ENTROPY_OPERANDS])
{
    /* It comes first, so that the gradient can be written over the logits. */
    score_predictions(built, operands[ENTROPY_LABELS], best_class(operands[ENTROPY_LOGITS]));
    value losses = ir_cross_entropy(operands, ENTROPY_LOSSES);
    built->loss = add_derivatives(built->loss, ir_reduce_all(OP_REDUCE_SUM, losses));
    return ir_cross_entropy(operands, ENTROPY_GRADIENT);
}

static value add_chunk(void *argument, value logits, value positions)
{
    label_loss *whole = argument;
    value operands[ENTROPY_OPERANDS] = {logits, [ENTROPY_FLOORS] = whole->operands[ENTROPY_FLOORS]};
    for (int i = ENTROPY_LABELS; i <= ENTROPY_PEAKS; i++) {
        operands[i] =
            ir_unsqueeze(ir_gather(flattened(whole->operands[i]), 0, 1, &positions), axis_bit(1));
    }
    graph_set_origin(logits->graph, &loss_origin);
    return add_rows(&whole->built, operands);
}

/* A label out of range makes the step invalid, and is reported from there. */
static value weigh_labels(value labels, value class_weights)
{
    value counts = ir_binary(OP_LESS_OR_EQUAL, ir_scalar(labels, 0), labels);
    if (!class_weights) {
        return ir_cast(counts, labels->type);
    }
    value last = ir_size_like(labels, dim_plus(class_weights->shape.sizes[0], -1));
    const value bounded[] = {labels, ir_scalar(labels, 0), last};
    value indices = ir_cast(ir_pointwise(OP_CLAMP, bounded, NULL), ONR_TYPE_INT64);
    return only_where(counts, ir_gather(class_weights, 0, 1, &indices));
}

static loss_nodes with_labels(value logits, value labels, const loss_operands *given,
                              loss_seeds *seeds)
{
    const shape classes =
        shape_from_dims(logits->graph, 1, &logits->shape.sizes[last_axis(logits)]);
    value weights = weigh_labels(labels, given->class_weights);
    value total = ir_reduce_all(OP_REDUCE_SUM, weights);
    value share =
        only_where(ir_binary(OP_LESS, ir_scalar(total, 0), total), ir_unary(OP_RECIPROCAL, total));
    value spread = ir_multiply(scalar_at(given->scalars, SCALAR_SMOOTHING, logits->type), share);
    value floor = ir_divide(spread, ir_size_like(logits, classes.sizes[0]));
    label_loss whole = {{logits, labels, ir_multiply(weights, ir_subtract(share, spread)),
                         given->class_weights ? ir_multiply(given->class_weights, floor)
                                              : ir_broadcast(floor, &classes)},
                        {.labels = element_count(labels)}};
    if (!given->labelled ||
        !head_run_in_chunks(logits, given->labelled, add_chunk, &whole, seeds)) {
        seeds_add(seeds, logits, add_rows(&whole.built, whole.operands));
    }
    return whole.built;
}

static loss_nodes with_probabilities(value logits, value target, const loss_operands *given,
                                     loss_seeds *seeds)
{
    const int last = last_axis(logits);
    value smoothing = scalar_at(given->scalars, SCALAR_SMOOTHING, logits->type);
    value wanted = ir_add(ir_multiply(target, ir_subtract(ir_scalar(smoothing, 1), smoothing)),
                          ir_divide(smoothing, ir_size_like(logits, logits->shape.sizes[last])));
    wanted = given->class_weights ? ir_multiply(wanted, given->class_weights) : wanted;
    value mass = ir_reduce(OP_REDUCE_SUM, wanted, axis_bit(last));
    value share = ir_unary(OP_RECIPROCAL, ir_size_like(logits, element_count(mass)));

    /* A class that is masked out has a logarithm of minus infinity, and must add nothing. */
    value logarithms = ir_log_softmax(logits, last);
    value zero = ir_scalar(logits, 0);
    value terms =
        ir_where(ir_binary(OP_EQUAL, wanted, zero), zero, ir_multiply(wanted, logarithms));
    value excess = ir_subtract(ir_multiply(ir_unary(OP_EXP, logarithms), mass), wanted);
    seeds_add(seeds, logits, ir_multiply(excess, share));
    loss_nodes built = {ir_subtract(zero, ir_multiply(ir_reduce_all(OP_REDUCE_SUM, terms), share)),
                        .labels = element_count(mass)};
    score_predictions(&built, best_class(target), best_class(logits));
    return built;
}

static void check_classes(value logits, int axis, value class_weights)
{
    graph *g = logits->graph;
    dim classes = logits->shape.sizes[axis];
    if (dim_is(classes, 0)) {
        graph_fail_with(g, ONR_ERROR_INPUT, "cross-entropy needs at least one class");
    } else if (logits->type == ONR_TYPE_FLOAT32 &&
               dim_less(dim_constant(g->dims, MAX_FLOAT32_CLASSES), classes)) {
        graph_fail_with(g, ONR_ERROR_UNSUPPORTED, "cross-entropy takes at most 2^24 classes");
    } else if (class_weights && !dim_equal(classes, class_weights->shape.sizes[0])) {
        graph_fail_with(g, ONR_ERROR_INPUT,
                        "there are %" PRId64 " class weights for %" PRId64 " classes",
                        class_weights->shape.sizes[0]->present, classes->present);
    }
}

static loss_nodes cross_entropy(value logits, loss_operands given, int class_axis,
                                loss_seeds *seeds)
{
    graph *g = logits->graph;
    if (logits->shape.rank < 2) {
        value invalid = graph_fail_with(
            g, ONR_ERROR_INPUT,
            "cross-entropy needs logits with axes for the batch and the classes, not the shape %s",
            shape_text(&logits->shape).characters);
        return (loss_nodes){.loss = invalid};
    }
    const int last = last_axis(logits);
    int axis = class_axis > 0 ? class_axis : likely_class_axis(&logits->shape);
    axis = given.has_labels ? class_axis_for_labels(logits, given.target, axis) : axis;
    shape each = logits->shape;
    each.sizes[axis] = g->dims->one;
    value target = given.has_labels
                       ? ir_cast(ir_reshape(given.target, &each), logits->type)
                       : matching_target(logits, given.target,
                                         "probabilities must have the shape of the logits, and "
                                         "class numbers must be of an integer type");
    check_classes(logits, axis, given.class_weights);
    if (graph_has_failed(g)) {
        return (loss_nodes){.loss = &g->invalid};
    }
    graph_set_origin(g, &loss_origin);
    given.class_weights = given.class_weights ? ir_cast(given.class_weights, logits->type) : NULL;
    loss_nodes built = (given.has_labels ? with_labels : with_probabilities)(
        ir_move_axis(logits, axis, last), ir_move_axis(target, axis, last), &given, seeds);
    built.classes = logits->shape.sizes[axis];
    built.outcomes = dim_is_constant(built.classes) ? built.outcomes : NULL;
    return built;
}

/* ---- Embeddings ---- */

/* Of the first or the second text of each pair, with the length 1. */
static value embed_side(const loss_operands *given, int side)
{
    dim pairs = given->target->shape.sizes[0];
    value x = ir_slice(given->output, 0, dim_constant(given->output->graph->dims, side), pairs, 2);
    if (x->shape.rank == 3) {
        value weights = ir_cast(ir_pick(given->target, 1, side), x->type);
        x = ir_reduce(OP_REDUCE_SUM, ir_multiply(x, ir_unsqueeze(weights, axis_bit(2))),
                      axis_bit(1));
        x = ir_pick(x, 1, 0);
    }
    value squares = ir_reduce(OP_REDUCE_SUM, ir_multiply(x, x), axis_bit(1));
    return ir_divide(x, ir_unary(OP_SQRT, ir_binary(OP_MAXIMUM, squares, ir_scalar(x, 1e-24))));
}

static loss_nodes contrastive(const loss_operands *given, loss_seeds *seeds)
{
    graph *g = given->output->graph;
    if (given->output->shape.rank != 2 && given->output->shape.rank != 3) {
        return (loss_nodes){
            .loss = graph_fail_with(
                g, ONR_ERROR_INPUT,
                "the contrastive loss needs a vector for each text or token, not the shape %s",
                shape_text(&given->output->shape).characters)};
    }
    graph_set_origin(g, &loss_origin);
    value cosines = ir_matmul(embed_side(given, 0), ir_swap_axes(embed_side(given, 1), 0, 1));
    value logits = ir_divide(cosines, scalar_at(given->scalars, SCALAR_TEMPERATURE, cosines->type));
    if (graph_has_failed(g)) {
        return (loss_nodes){.loss = logits};
    }
    value labels = ir_cast(ir_iota(g, logits->shape.sizes[0]), logits->type);
    loss_nodes built = with_labels(logits, ir_unsqueeze(labels, axis_bit(1)), given, seeds);
    built.outcomes = NULL;
    return built;
}

/* ---- Element by element ---- */

static loss_nodes mean_of(value terms, loss_seeds *seeds)
{
    value loss = ir_reduce_all(OP_REDUCE_MEAN, terms);
    seeds_add(seeds, loss, ir_scalar(loss, 1));
    return (loss_nodes){.loss = loss};
}

static loss_nodes binary_cross_entropy(value logits, value target, value class_weights,
                                       loss_seeds *seeds)
{
    /* Two terms, because softplus(x) - x t would cancel for a confident, correct prediction. */
    value if_true = ir_unary(OP_SOFTPLUS, ir_unary(OP_NEGATE, logits));
    value if_false = ir_unary(OP_SOFTPLUS, logits);
    if (class_weights) {
        if_false = ir_multiply(if_false, scalar_at(class_weights, 0, logits->type));
        if_true = ir_multiply(if_true, scalar_at(class_weights, 1, logits->type));
    }
    value complement = ir_subtract(ir_scalar(target, 1), target);
    loss_nodes built =
        mean_of(ir_add(ir_multiply(if_true, target), ir_multiply(if_false, complement)), seeds);
    score_predictions(&built,
                      ir_cast(ir_binary(OP_LESS, ir_scalar(target, 0.5), target), logits->type),
                      ir_cast(ir_binary(OP_LESS, ir_scalar(logits, 0), logits), logits->type));
    built.labels = element_count(logits);
    built.classes = dim_constant(logits->graph->dims, 2);
    return built;
}

static loss_nodes build_kind(onr_loss kind, const loss_operands *given, int class_axis,
                             loss_seeds *seeds)
{
    value output = given->output;
    if (kind == ONR_LOSS_CROSS_ENTROPY) {
        return cross_entropy(output, *given, class_axis, seeds);
    }
    if (kind == ONR_LOSS_CAUSAL_LM) {
        loss_nodes built = cross_entropy(output, *given, last_axis(output), seeds);
        built.outcomes = NULL;
        return built;
    }
    if (given->class_weights && (kind != ONR_LOSS_BINARY_CROSS_ENTROPY ||
                                 !dim_is(given->class_weights->shape.sizes[0], 2))) {
        return (loss_nodes){
            .loss = graph_fail_with(
                output->graph, ONR_ERROR_INPUT,
                "class weights need a cross-entropy, and the binary one takes two of them")};
    }
    if (kind == ONR_LOSS_CONTRASTIVE) {
        return contrastive(given, seeds);
    }
    bool has_target = kind != ONR_LOSS_OUTPUT;
    value target =
        has_target ? matching_target(output, given->target, "they must be the same") : NULL;
    graph_set_origin(output->graph, &loss_origin);
    if (!has_target) {
        return mean_of(output, seeds);
    }
    if (kind == ONR_LOSS_BINARY_CROSS_ENTROPY) {
        return binary_cross_entropy(output, target, given->class_weights, seeds);
    }
    value error = ir_subtract(output, target);
    return mean_of(kind == ONR_LOSS_MSE ? ir_multiply(error, error) : ir_unary(OP_ABS, error),
                   seeds);
}

loss_nodes loss_build(onr_loss kind, const loss_operands *given, int class_axis, loss_seeds *seeds)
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
    loss_operands wide = *given;
    wide.output =
        ir_cast(output, output->type == ONR_TYPE_FLOAT64 ? output->type : ONR_TYPE_FLOAT32);
    loss_nodes built = build_kind(kind, &wide, class_axis, seeds);
    built.start = wide.output;
    return built;
}
