/* RoiAlign and MaxRoiPool, which pool each region of interest to a fixed number of bins. */
#include <inttypes.h>

#include "onnx/ops/vision/taps.h"

/* The regions along one axis. The tensors are [regions, 1, 1]. */
typedef struct extent {
    value first;
    value bin;   /* The length of one. */
    value count; /* Of the samples that a bin needs. */
    dim most;    /* The count that every bin is given room for. */
    dim bins;
    dim size; /* Of the image. */
} extent;

typedef struct regions {
    value images; /* [regions, 1, 1, 1]: the one that each is in. */
    extent along[2];
} regions;

/* Gives [regions, rows, columns, channels]. */
typedef value pooling(const call *c, const regions *r);

static bool check_regions(const call *c, int columns)
{
    value rois = input(c, 1);
    if (!require_rank(input(c, 0), "the input", 4, 4) || !require_rank(rois, "rois", 2, 2)) {
        return false;
    }
    if (!onr_type_is_floating(rois->type) || !dim_is(rois->shape.sizes[1], columns)) {
        graph_fail(c->graph, "rois needs %d floating-point columns, but is %s %s", columns,
                   onr_type_name(rois->type), shape_text(&rois->shape).characters);
    }
    return !graph_has_failed(c->graph);
}

/* A column of rois, in elements of the image. */
static value coordinate(const call *c, int column)
{
    value given = ir_widen(ir_pick(input(c, 1), 1, column));
    return align_at_axis(ir_times(given, floating_attribute(c, "spatial_scale", 1)), 0, 3);
}

/* 0, 1, ... count - 1 along one axis of [regions, bins, taps], in the type of `like`. */
static value numbers_along(value like, dim count, int axis)
{
    return ir_cast(positions_along(like->graph, count, axis, 3), like->type);
}

/* From [regions, bins, taps...] to [regions, rows, columns, taps], with a 1 for the other axis. */
static value spread(value x, int axis)
{
    if (graph_has_failed(x->graph)) {
        return x;
    }
    dim count = shape_product(x->graph, &x->shape, 2, x->shape.rank);
    return ir_unsqueeze(reshaped(x, x->shape.sizes[0], x->shape.sizes[1], count),
                        axis_bit(2 - axis));
}

static value image_indices(const call *c, value numbers)
{
    return align_at_axis(without_wraparound(numbers, input(c, 0)->shape.sizes[0]), 0, 4);
}

static value channels_first(value y)
{
    return graph_has_failed(y->graph) ? y : ir_permute(y, (const int64_t[]){0, 3, 1, 2});
}

/* ---- Regions that need different counts of samples ----
 *
 * Padding every region to the largest count could cost many times the work. So regions are sorted
 * into classes by their larger count: up to 2, up to 4 and so on, with no bound on the last. Each
 * class is pooled on its own, and the run pauses once to read how large they are. */

enum {
    CLASS_COUNT = 7,
    SIZES_PER_CLASS = 3 /* How many members it has, and their largest count along each axis. */
};

/* As int64 [regions], and at least 1, even for NaN. */
static value whole_counts(const extent *e)
{
    value one = ir_scalar(e->count, 1);
    value bounded = ir_binary(OP_MINIMUM, e->count, ir_scalar(one, 1 << 30));
    value counts = ir_where(ir_binary(OP_LESS, one, e->count), bounded, one);
    return ir_cast(ir_squeeze(counts, axes_between(1, 3)), ONR_TYPE_INT64);
}

/* As int64 [regions]. */
static value classes_of(const regions *r)
{
    value larger = ir_binary(OP_MAXIMUM, whole_counts(&r->along[0]), whole_counts(&r->along[1]));
    value classes = ir_scalar(larger, 0);
    for (int i = 1; i < CLASS_COUNT; i++) {
        value exceeds = ir_binary(OP_LESS, ir_scalar(larger, 1 << i), larger);
        classes = ir_add(classes, ir_cast(exceeds, ONR_TYPE_INT64));
    }
    return classes;
}

static bool read_class_sizes(const call *c, const regions *r, value classes, dim *class_sizes)
{
    value every = positions_along(c->graph, constant_size(c, CLASS_COUNT), 0, 2);
    value members = ir_cast(ir_binary(OP_EQUAL, every, classes), ONR_TYPE_INT64);
    value columns[SIZES_PER_CLASS] = {ir_reduce(OP_REDUCE_SUM, members, axis_bit(1))};
    for (int axis = 0; axis < 2; axis++) {
        value counts = ir_multiply(members, whole_counts(&r->along[axis]));
        value largest = ir_reduce(OP_REDUCE_MAXIMUM, counts, axis_bit(1));
        columns[1 + axis] = ir_binary(OP_MAXIMUM, largest, ir_scalar(largest, 1));
    }
    value listed = ir_concat(SIZES_PER_CLASS, columns, 1);
    trace_force_sizes(c->trace, listed, class_sizes, CLASS_COUNT * SIZES_PER_CLASS);
    return !graph_has_failed(c->graph);
}

static regions chosen_regions(regions r, value chosen, const dim *most)
{
    r.images = ir_gather(r.images, 0, 1, &chosen);
    for (int axis = 0; axis < 2; axis++) {
        extent *e = &r.along[axis];
        e->first = ir_gather(e->first, 0, 1, &chosen);
        e->bin = ir_gather(e->bin, 0, 1, &chosen);
        e->count = ir_gather(e->count, 0, 1, &chosen);
        e->most = dim_maximum(most[axis], chosen->graph->dims->one);
    }
    return r;
}

static value pool_by_class(const call *c, const regions *r, pooling *pool)
{
    graph *g = c->graph;
    value classes = classes_of(r);
    dim class_sizes[CLASS_COUNT * SIZES_PER_CLASS];
    if (!read_class_sizes(c, r, classes, class_sizes)) {
        return &g->invalid;
    }
    value order = ir_sorted_order(classes, 0, element_count(classes), false);
    value numbers = ir_iota(g, element_count(classes));
    value places = ir_scatter(OP_SCATTER_REPLACE, numbers, numbers, 0, 1, &order);
    value parts[CLASS_COUNT];
    dim start = constant_size(c, 0);
    const dim *own = class_sizes;
    for (int i = 0; i < CLASS_COUNT; i++, own += SIZES_PER_CLASS) {
        dim count = dim_maximum(own[0], constant_size(c, 0));
        value range = ir_add(ir_iota(g, count), ir_size(g, start));
        regions class = chosen_regions(*r, ir_gather(order, 0, 1, &range), own + 1);
        parts[i] = pool(c, &class);
        start = dim_add(start, count);
    }
    return ir_gather(ir_concat(CLASS_COUNT, parts, 0), 0, 1, &places);
}

/* ---- RoiAlign ---- */

/* Before opset 16 there was no choice. */
static bool shifts_by_half(const call *c)
{
    return c->opset >= 16 && choice_attribute(c, "coordinate_transformation_mode",
                                              CHOICES("half_pixel", "output_half_pixel")) == 0;
}

/* A sample within one element of the image reads its edge. Any other is moved to where both its
 * taps are outside, as is one that is not used. */
static value sample_positions(value positions, value is_used, dim size)
{
    value is_near =
        ir_binary(OP_AND, ir_binary(OP_LESS_OR_EQUAL, ir_scalar(positions, -1), positions),
                  ir_binary(OP_LESS_OR_EQUAL, positions, ir_size_like(positions, size)));
    value held = clamp_with_flat_bounds(positions, ir_scalar(positions, 0),
                                        ir_size_like(positions, dim_plus(size, -1)));
    return ir_where(ir_binary(OP_AND, is_used, is_near), held, ir_scalar(positions, -2));
}

/* `axis` is 0 for y and 1 for x. The columns of rois are x, y, x, y. */
static extent aligned_extent(const call *c, int axis)
{
    int64_t bins = positive_attribute(c, axis == 0 ? "output_height" : "output_width", 1);
    extent e = {.bins = constant_size(c, bins), .size = input(c, 0)->shape.sizes[2 + axis]};
    double shift = shifts_by_half(c) ? -0.5 : 0;
    e.first = ir_plus(coordinate(c, 1 - axis), shift);
    value length = ir_subtract(ir_plus(coordinate(c, 3 - axis), shift), e.first);
    length = shift != 0 ? length : ir_binary(OP_MAXIMUM, length, ir_scalar(length, 1));
    e.bin = ir_divide(length, ir_size_like(length, e.bins));
    e.count = ir_unary(OP_CEIL, e.bin);
    if (integer_attribute(c, "sampling_ratio", 0) != 0) {
        e.most = constant_size(c, positive_attribute(c, "sampling_ratio", 1));
        e.count = ir_size_like(e.bin, e.most);
    }
    return e;
}

/* Spare samples read zeros for an average, and repeat the last one for a maximum. */
static taps aligned_taps(const extent *e, int axis, bool averages)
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
    value weights = averages ? ir_divide(at.weights, align_at_axis(divisor, 0, 4)) : at.weights;
    return (taps){spread(at.places, axis), spread(weights, axis)};
}

/* ONNX's maximum is over the weighted taps, and not over the samples that they add up to. */
static value largest_tap(value x, value images, taps at)
{
    value weights = ir_unsqueeze(ir_cast(at.weights, x->type), axis_bit(4));
    value terms = ir_multiply(read_taps(x, images, at.places), weights);
    return ir_squeeze(ir_reduce(OP_REDUCE_MAXIMUM, terms, axis_bit(3)), axis_bit(3));
}

static value pool_aligned(const call *c, const regions *r)
{
    bool averages = choice_attribute(c, "mode", CHOICES("avg", "max")) == 0;
    taps at = cross_taps(aligned_taps(&r->along[0], 0, averages),
                         aligned_taps(&r->along[1], 1, averages), r->along[1].size);
    return (averages ? sum_taps : largest_tap)(ir_widen(input(c, 0)), r->images, at);
}

static value roi_align(const call *c)
{
    value numbers = as_indices(input(c, 2));
    if (!check_regions(c, 4) ||
        !require_one_each(numbers, "batch_indices", input(c, 1)->shape.sizes[0], "regions")) {
        return &c->graph->invalid;
    }
    regions r = {image_indices(c, numbers), {aligned_extent(c, 0), aligned_extent(c, 1)}};
    value y = r.along[0].most ? pool_aligned(c, &r) : pool_by_class(c, &r, pool_aligned);
    return channels_first(ir_cast(y, input(c, 0)->type));
}

/* ---- MaxRoiPool ---- */

/* Halves go away from zero. */
static value rounded(value x)
{
    return ir_multiply(ir_unary(OP_SIGN, x), ir_unary(OP_FLOOR, ir_plus(ir_unary(OP_ABS, x), 0.5)));
}

/* Where the bins start, or where they end, inside the image. */
static value bin_edges(const extent *e, bool are_ends)
{
    value offsets =
        ir_multiply(ir_plus(numbers_along(e->bin, e->bins, 1), are_ends ? 1 : 0), e->bin);
    value edges = ir_add(e->first, ir_unary(are_ends ? OP_CEIL : OP_FLOOR, offsets));
    return clamp(edges, ir_scalar(edges, 0), ir_size_like(edges, e->size));
}

/* The columns of rois are the image, x, y, x, y. The last element belongs to the region. */
static extent binned_extent(const call *c, int axis, dim bins)
{
    if (dim_less(bins, constant_size(c, 1))) {
        graph_fail(c->graph, "pooled_shape must be positive, but has the entry %" PRId64,
                   bins->present);
    }
    extent e = {.bins = bins, .size = input(c, 0)->shape.sizes[2 + axis]};
    e.first = rounded(coordinate(c, 2 - axis));
    value reach = ir_subtract(rounded(coordinate(c, 4 - axis)), e.first);
    e.bin = ir_divide(ir_plus(ir_unary(OP_RELU, reach), 1), ir_size_like(reach, bins));
    value counts = ir_subtract(bin_edges(&e, true), bin_edges(&e, false));
    e.count = ir_reduce(OP_REDUCE_MAXIMUM, counts, axis_bit(1));
    return e;
}

/* Spare taps repeat the last. A bin with no element in the image reads a zero. */
static taps binned_taps(const extent *e, int axis)
{
    value starts = bin_edges(e, false);
    value ends = bin_edges(e, true);
    value steps = numbers_along(starts, e->most, 2);
    value whole = ir_binary(OP_MINIMUM, ir_add(starts, steps), ir_plus(ends, -1));
    whole = ir_where(ir_binary(OP_LESS, starts, ends), whole, ir_scalar(whole, -1));
    return (taps){spread(places_along(whole, e->size), axis), NULL};
}

/* The first of equal elements gets the whole derivative, as in MaxPool. */
static value pool_binned(const call *c, const regions *r)
{
    taps at =
        cross_taps(binned_taps(&r->along[0], 0), binned_taps(&r->along[1], 1), r->along[1].size);
    value seen = read_taps(input(c, 0), r->images, at.places);
    value best = gather_along(seen, ir_arg_reduce(OP_ARG_MAXIMUM, seen, 3, false), 3);
    return ir_squeeze(best, axis_bit(3));
}

static value max_roi_pool(const call *c)
{
    dim bins[2];
    if (!check_regions(c, 5) || !exact_sizes_argument(c, "pooled_shape", NO_INPUT, 2, bins)) {
        return &c->graph->invalid;
    }
    regions r = {image_indices(c, ir_cast(ir_pick(input(c, 1), 1, 0), ONR_TYPE_INT64)),
                 {binned_extent(c, 0, bins[0]), binned_extent(c, 1, bins[1])}};
    return channels_first(pool_by_class(c, &r, pool_binned));
}

const operator_row region_operators[] = {
    {OPERATOR("MaxRoiPool", 1, FLOATING, 2, 2, max_roi_pool), .settings = INPUT(1),
     ATTRIBUTES(INTS("pooled_shape", REQUIRED), FLOAT("spatial_scale"))},
    {OPERATOR("RoiAlign", 10, FLOATING, 3, 3, roi_align), .settings = INPUT(1),
     ATTRIBUTES(STRING("coordinate_transformation_mode", .since = 16), STRING("mode"),
                INT("output_height"), INT("output_width"), INT("sampling_ratio"),
                FLOAT("spatial_scale"))},
    {0},
};
