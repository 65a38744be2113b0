#include "graph/composites/regions.h"

#include "graph/composites/taps.h"
#include "graph/rules.h"

/* ---- One class ---- */

/* Its regions along one axis. The tensors are [regions, 1, 1]. */
typedef struct extent {
    value first;
    value bin;
    value count;
    dim most; /* The count that every bin is given room for. */
    dim bins;
    dim size; /* Of the image. */
} extent;

/* 0, 1, ... count - 1 along one axis of [regions, bins, taps], in the type of `like`. */
static value numbers_along(value like, dim count, int axis)
{
    value numbers = ir_cast(ir_iota(like->graph, count), like->type);
    return ir_unsqueeze(numbers, axes_between(0, 3) & ~axis_bit(axis));
}

/* From [regions, bins, taps...] to [regions, rows, columns, taps], with a 1 for the other axis. */
static value spread(value x, int axis)
{
    return ir_unsqueeze(merge_axes_from(x, 2), axis_bit(2 - axis));
}

/* A sample that is too far out, or is not used, is moved to where both its taps are outside. */
static value sample_positions(value positions, value is_used, dim size)
{
    value is_near =
        ir_binary(OP_AND, ir_binary(OP_LESS_OR_EQUAL, ir_scalar(positions, -1), positions),
                  ir_binary(OP_LESS_OR_EQUAL, positions, ir_size_like(positions, size)));
    value held = clamp_with_flat_bounds(positions, ir_scalar(positions, 0),
                                        ir_size_like(positions, dim_plus(size, -1)));
    return ir_where(ir_binary(OP_AND, is_used, is_near), held, ir_scalar(positions, -2));
}

/* Spare samples read zeros for an average, and repeat the last one for a maximum. */
static taps taps_of_samples(const extent *e, int axis, bool averages)
{
    value one = ir_scalar(e->bin, 1);
    value divisor = ir_where(ir_binary(OP_LESS, one, e->count), e->count, one);
    value samples = numbers_along(one, e->most, 2);
    samples = averages ? samples : ir_binary(OP_MINIMUM, samples, ir_plus(divisor, -1));
    value starts = ir_add(e->first, ir_multiply(numbers_along(one, e->bins, 1), e->bin));
    value positions =
        ir_add(starts, ir_divide(ir_multiply(ir_plus(samples, 0.5), e->bin), divisor));
    value is_used = ir_binary(OP_LESS, samples, e->count);
    taps at = linear_taps(sample_positions(positions, is_used, e->size), e->size);
    value weights =
        averages ? ir_divide(at.weights, ir_unsqueeze(divisor, axis_bit(3))) : at.weights;
    return (taps){spread(at.places, axis), spread(weights, axis)};
}

/* Where the bins start, or where they end, inside the image. */
static value bin_edges(const extent *e, bool are_ends)
{
    value offsets =
        ir_multiply(ir_plus(numbers_along(e->bin, e->bins, 1), are_ends ? 1 : 0), e->bin);
    value edges = ir_add(e->first, ir_unary(are_ends ? OP_CEIL : OP_FLOOR, offsets));
    return clamp_with_flat_bounds(edges, ir_scalar(edges, 0), ir_size_like(edges, e->size));
}

/* Spare taps repeat the last. */
static taps taps_of_elements(const extent *e, int axis)
{
    value starts = bin_edges(e, false);
    value ends = bin_edges(e, true);
    value steps = numbers_along(starts, e->most, 2);
    value whole = ir_binary(OP_MINIMUM, ir_add(starts, steps), ir_plus(ends, -1));
    whole = ir_where(ir_binary(OP_LESS, starts, ends), whole, ir_scalar(whole, -1));
    return (taps){spread(places_along(whole, e->size), axis), NULL};
}

/* The first of equal elements gets the whole derivative, as in MaxPool. */
static value largest_element(value x, value images, value places)
{
    value seen = read_taps(x, images, places);
    value best = ir_arg_reduce(OP_ARG_MAXIMUM, seen, 3, false);
    value numbers = ir_unsqueeze(ir_iota(x->graph, seen->shape.sizes[3]), axis_bit(1));
    value kept = only_where(ir_binary(OP_EQUAL, numbers, best), seen);
    return ir_squeeze(ir_reduce(OP_REDUCE_SUM, kept, axis_bit(3)), axis_bit(3));
}

static value row_of(value pairs, int axis)
{
    return ir_unsqueeze(ir_pick(pairs, 0, axis), axes_between(1, 3));
}

/* Gives [regions, rows, columns, channels]. */
static value pool_class(value n, const regions *r, const dim *most)
{
    value x = operand(n, 0);
    const region_pooling pooling = (region_pooling)n->is.integers[0];
    taps at = {0};
    for (int axis = 0; axis < 2; axis++) {
        const extent e = {row_of(r->first, axis),   row_of(r->bin, axis),
                          row_of(r->count, axis),   dim_maximum(most[axis], n->graph->dims->one),
                          n->shape.sizes[2 + axis], x->shape.sizes[2 + axis]};
        const taps along = pooling == REGION_LARGEST_ELEMENT
                               ? taps_of_elements(&e, axis)
                               : taps_of_samples(&e, axis, pooling == REGION_MEAN_OF_SAMPLES);
        at = cross_taps(at, along, e.size);
    }
    value images = ir_unsqueeze(r->images, axes_between(1, 4));
    if (pooling == REGION_MEAN_OF_SAMPLES) {
        value rows = ir_unsqueeze(at.weights, axis_bit(3));
        return ir_squeeze(ir_matmul(rows, read_taps(x, images, at.places)), axis_bit(3));
    }
    return pooling == REGION_LARGEST_TAP ? reduce_taps(OP_REDUCE_MAXIMUM, x, images, at)
                                         : largest_element(x, images, at.places);
}

/* ---- All the classes ---- */

/* As int64 [2, regions], and at least 1, even for NaN. */
static value whole_counts(const regions *r)
{
    value one = ir_scalar(r->count, 1);
    value bounded = ir_binary(OP_MINIMUM, r->count, ir_scalar(one, 1 << 30));
    return ir_cast(ir_where(ir_binary(OP_LESS, one, r->count), bounded, one), ONR_TYPE_INT64);
}

/* As int64 [REGION_CLASSES, 1, regions]: 1 for each region's class, and otherwise 0. */
static value memberships(const regions *r)
{
    graph *g = r->count->graph;
    dim bounds[REGION_CLASSES + 1];
    for (int i = 0; i <= REGION_CLASSES; i++) {
        bounds[i] = dim_constant(g->dims, i == 0 ? 0 : i < REGION_CLASSES ? 1 << i : INT32_MAX);
    }
    value lows = ir_unsqueeze(ir_sizes(g, REGION_CLASSES, bounds), axes_between(1, 3));
    value highs = ir_unsqueeze(ir_sizes(g, REGION_CLASSES, bounds + 1), axes_between(1, 3));
    value larger = ir_reduce(OP_REDUCE_MAXIMUM, whole_counts(r), axis_bit(0));
    return ir_cast(ir_binary(OP_AND, ir_binary(OP_LESS, lows, larger),
                             ir_binary(OP_LESS_OR_EQUAL, larger, highs)),
                   ONR_TYPE_INT64);
}

value ir_region_classes(const regions *r)
{
    value members = memberships(r);
    const value columns[] = {
        ir_reduce(OP_REDUCE_SUM, members, axis_bit(2)),
        ir_reduce(OP_REDUCE_MAXIMUM, ir_multiply(members, whole_counts(r)), axis_bit(2))};
    return ir_squeeze(ir_concat(2, columns, 1), axis_bit(2));
}

static value pool_by_class(value n, const regions *r)
{
    graph *g = n->graph;
    dim total = n->shape.sizes[0];
    value classes = ir_arg_reduce(OP_ARG_MAXIMUM, memberships(r), 0, false);
    value order = ir_sorted_order(ir_squeeze(classes, axes_between(0, 2)), 0, total, false);
    value numbers = ir_iota(g, total);
    value places = ir_scatter(OP_SCATTER_REPLACE, numbers, numbers, 0, 1, &order);
    value parts[REGION_CLASSES];
    dim zero = dim_constant(g->dims, 0);
    dim start = zero;
    const dim *own = n->is.sizes;
    for (int i = 0; i < REGION_CLASSES; i++, own += SIZES_PER_CLASS) {
        dim count = dim_maximum(own[0], zero);
        value range = ir_add(ir_iota(g, count), ir_size(g, start));
        value chosen = ir_gather(order, 0, 1, &range);
        const regions class = {ir_gather(r->images, 0, 1, &chosen),
                               ir_gather(r->first, 1, 1, &chosen), ir_gather(r->bin, 1, 1, &chosen),
                               ir_gather(r->count, 1, 1, &chosen)};
        parts[i] = pool_class(n, &class, own + 1);
        start = dim_add(start, count);
    }
    return ir_gather(ir_concat(REGION_CLASSES, parts, 0), 0, 1, &places);
}

static value decompose_pool_regions(value n)
{
    const regions r = {operand(n, 1), operand(n, 2), operand(n, 3), operand(n, 4)};
    value y = n->is.size_count > SIZES_PER_CLASS ? pool_by_class(n, &r)
                                                 : pool_class(n, &r, n->is.sizes + 1);
    return graph_has_failed(n->graph) ? y : ir_permute(y, (const int64_t[]){0, 3, 1, 2});
}

static void infer_pool_regions(node *n)
{
    n->shape.sizes[0] = operand(n, 1)->shape.sizes[0];
    for (int axis = 0; axis < 2; axis++) {
        n->shape.sizes[2 + axis] = dim_constant(n->graph->dims, n->is.integers[1 + axis]);
    }
}

const rules pool_regions_rules = {.name = "pool_regions",
                                  .infer = infer_pool_regions,
                                  .decompose = decompose_pool_regions,
                                  .integers_label = "pooling",
                                  .sizes_label = "classes",
                                  .jvp = jvp_by_decomposition,
                                  .vjp = vjp_by_decomposition};

value ir_pool_regions(value x, const regions *r, region_pooling pooling, const int64_t bins[2],
                      int class_count, const dim *classes)
{
    /* The gather checks them, so that a kernel need not. */
    value images = ir_gather(ir_iota(x->graph, x->shape.sizes[0]), 0, 1, &r->images);
    const value operands[] = {x, images, r->first, r->bin, r->count};
    const int64_t integers[] = {pooling, bins[0], bins[1]};
    return ir_node(x->graph, &(recipe){.op = OP_POOL_REGIONS,
                                       .operand_count = COUNT_OF(operands),
                                       .operands = operands,
                                       .integer_count = COUNT_OF(integers),
                                       .integers = integers,
                                       .size_count = class_count * SIZES_PER_CLASS,
                                       .sizes = classes});
}
