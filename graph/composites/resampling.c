#include "graph/composites/resampling.h"

#include <math.h>

#include "base/tensor/types.h"
#include "graph/composites/taps.h"
#include "graph/rules.h"

/* ---- Along axes ---- */

resampled_axis resampled_axis_of(value n, int index)
{
    const int count = n->is.integer_count;
    const bool has_weights = n->is.operand_count > 1 + count;
    return (resampled_axis){(int)n->is.integers[index], operand(n, 1 + index),
                            has_weights ? operand(n, 1 + count + index) : NULL};
}

integer_range range_of_integers(onr_type type)
{
    const double count = ldexp(1, type_bits(type));
    const double lowest = type_is_unsigned(type) ? 0 : -count / 2;
    return (integer_range){lowest, lowest + count - 1};
}

/* A cubic overshoots, and a cast alone would wrap. */
static value saturating_cast(value x, onr_type type)
{
    if (type_is_integer(type) && x->type != type) {
        const integer_range range = range_of_integers(type);
        x = ir_unary(OP_ROUND, x);
        x = ir_pointwise(OP_CLIP, &x, (const double[]){range.lowest, range.highest});
    }
    return ir_cast(x, type);
}

static void infer_resample(node *n)
{
    for (int i = 0; i < n->is.integer_count; i++) {
        const resampled_axis along = resampled_axis_of(n, i);
        n->shape.sizes[along.axis] = along.places->shape.sizes[1];
    }
}

static value decompose_axis(value x, resampled_axis along)
{
    const axis_set taps_axis = axis_bit(along.axis);
    if (!along.weights) {
        return ir_squeeze(ir_gather(x, along.axis, 1, &along.places), taps_axis);
    }
    value read = ir_gather(ir_cast(x, along.weights->type), along.axis, 1, &along.places);
    const axis_set later = axes_between(2, x->shape.rank + 1 - along.axis);
    value is_read = ir_binary(OP_LESS_OR_EQUAL, ir_scalar(along.places, 0), along.places);
    read = only_where(ir_unsqueeze(is_read, later), read);
    value terms = ir_multiply(read, ir_unsqueeze(along.weights, later));
    return ir_squeeze(ir_reduce(OP_REDUCE_SUM, terms, taps_axis), taps_axis);
}

static value decompose_resample(value n)
{
    value y = operand(n, 0);
    for (int i = 0; i < n->is.integer_count; i++) {
        y = decompose_axis(y, resampled_axis_of(n, i));
    }
    return saturating_cast(y, n->type);
}

const rules resample_rules = {.name = "resample",
                              .infer = infer_resample,
                              .decompose = decompose_resample,
                              .integers_label = "axes",
                              .jvp = jvp_by_decomposition,
                              .vjp = vjp_by_decomposition};

static value resample_node(value x, int count, const resampled_axis *axes)
{
    value operands[5] = {x};
    int64_t integers[2];
    bool is_too_long = false;
    for (int i = 0; i < count; i++) {
        integers[i] = axes[i].axis;
        operands[1 + i] = axes[i].places;
        operands[1 + count + i] = axes[i].weights;
        is_too_long |= exceeds_most_places(x->shape.sizes[axes[i].axis]);
    }
    value y = ir_node(x->graph, &(recipe){.op = OP_RESAMPLE,
                                          .operand_count = 1 + (axes->weights ? 2 : 1) * count,
                                          .operands = operands,
                                          .integer_count = count,
                                          .integers = integers});
    return is_too_long && !graph_has_failed(x->graph) ? decompose_resample(y) : y;
}

static bool has_few_taps(const resampled_axis *along)
{
    return along->places->shape.sizes[0]->highest <= MOST_PAIRED_TAPS;
}

/* The last two axes make one node, unless one has many taps. That one shrinks a lot, and then outer
 * axes go first, since they are summed in whole rows. */
value ir_resample(value x, int count, const resampled_axis *axes)
{
    const bool pairs =
        count >= 2 && has_few_taps(&axes[count - 1]) && has_few_taps(&axes[count - 2]);
    const int last_count = pairs ? 2 : 1;
    if (count == 0) {
        return x;
    }
    value y = axes->weights && count > last_count ? ir_cast(x, axes->weights->type) : x;
    for (int i = 0; i < count - last_count; i++) {
        y = resample_node(y, 1, &axes[i]);
    }
    return saturating_cast(resample_node(y, last_count, axes + count - last_count), x->type);
}

/* ---- At points ---- */

sampler sampler_of(value n)
{
    const int64_t *given = n->is.integers;
    return (sampler){(sampling_mode)given[0], (sampling_padding)given[1], given[2] != 0};
}

static value reflected(const sampler *s, value positions, dim size)
{
    double margin = s->aligns_corners ? 0 : 0.5;
    dim between = s->aligns_corners ? dim_plus(size, -1) : size;
    value span = ir_size_like(positions, dim_maximum(between, positions->graph->dims->one));
    value period = ir_times(span, 2);
    value phase = ir_binary(OP_REMAINDER, ir_unary(OP_ABS, ir_plus(positions, margin)), period);
    value folded = ir_where(ir_binary(OP_LESS, phase, span), phase, ir_subtract(period, phase));
    return ir_plus(folded, -margin);
}

static value padded(const sampler *s, value positions, dim size)
{
    if (s->padding == PAD_WITH_ZEROS) {
        return positions;
    }
    value near = s->padding == PAD_BY_REFLECTION ? reflected(s, positions, size) : positions;
    return clamp_with_flat_bounds(near, ir_scalar(near, 0), ir_size_like(near, dim_plus(size, -1)));
}

/* The padding moves each tap and not the position, as in PyTorch. */
static taps cubic_taps(const sampler *s, value positions, dim size)
{
    graph *g = positions->graph;
    value centres = ir_unsqueeze(positions, axis_bit(positions->shape.rank));
    if (s->padding != PAD_BY_REFLECTION) {
        /* Further out nothing changes, and an infinity would have no fraction. */
        centres = clamp_with_flat_bounds(centres, ir_scalar(centres, -3),
                                         ir_plus(ir_size_like(centres, size), 2));
    }
    value below = ir_unary(OP_FLOOR, centres);
    value steps = ir_plus(ir_cast(ir_iota(g, dim_constant(g->dims, 4)), below->type), -1);
    value distance = ir_unary(OP_ABS, ir_subtract(steps, ir_subtract(centres, below)));
    return (taps){places_along(padded(s, ir_add(below, steps), size), size),
                  cubic_weight(distance, SAMPLE_CUBIC_COEFFICIENT)};
}

static taps taps_around(const sampler *s, value positions, dim size)
{
    if (s->mode == SAMPLE_CUBIC) {
        return cubic_taps(s, positions, size);
    }
    positions = padded(s, positions, size);
    if (s->mode == SAMPLE_LINEAR) {
        return linear_taps(positions, size);
    }
    value nearest = places_along(ir_unary(OP_ROUND, positions), size);
    return (taps){ir_unsqueeze(nearest, axis_bit(nearest->shape.rank)), NULL};
}

static void infer_sample(node *n)
{
    const dim sizes[] = {n->shape.sizes[0], n->shape.sizes[1], operand(n, 1)->shape.sizes[1]};
    n->shape = shape_from_dims(n->graph, 3, sizes);
}

static value decompose_sample(value n)
{
    value x = operand(n, 0);
    const sampler how = sampler_of(n);
    const int rank = x->shape.rank - 2;
    taps at = {0};
    for (int axis = 0; axis < rank; axis++) {
        dim size = x->shape.sizes[2 + axis];
        at = cross_taps(at, taps_around(&how, operand(n, 1 + axis), size), size);
    }
    value images = ir_unsqueeze(ir_iota(n->graph, x->shape.sizes[0]), axes_between(1, 3));
    if (!at.weights) {
        return ir_transpose(ir_pick(read_taps(x, images, at.places), 2, 0));
    }
    if (n->is.operand_count > 1 + rank) {
        at.weights = ir_multiply(at.weights, ir_unsqueeze(operand(n, 1 + rank), axis_bit(2)));
    }
    return ir_transpose(reduce_taps(OP_REDUCE_SUM, x, images, at));
}

const rules sample_rules = {.name = "sample",
                            .infer = infer_sample,
                            .decompose = decompose_sample,
                            .integers_label = "sampler",
                            .jvp = jvp_by_decomposition,
                            .vjp = vjp_by_decomposition};

value ir_sample(value x, const value *positions, value factors, const sampler *how)
{
    graph *g = x->graph;
    if (graph_has_failed(g)) {
        return &g->invalid;
    }
    const int64_t integers[] = {how->mode, how->padding, how->aligns_corners};
    value operands[MAX_RANK] = {x};
    int count = 1;
    for (int axis = 2; axis < x->shape.rank; axis++) {
        operands[count++] = positions[axis - 2];
    }
    operands[count] = factors;
    value y = ir_node(g, &(recipe){.op = OP_SAMPLE,
                                   .operand_count = count + (factors != NULL),
                                   .operands = operands,
                                   .integer_count = COUNT_OF(integers),
                                   .integers = integers});
    const bool is_too_large = exceeds_most_places(shape_product(g, &x->shape, 2, x->shape.rank));
    return is_too_large && !graph_has_failed(g) ? decompose_sample(y) : y;
}
