/* Operators that pool each region of interest to a fixed number of bins.
 *
 * Where the count of taps in a bin depends on its region, every bin gets as many as the largest
 * needs, and the run pauses to read that count. */
#include <inttypes.h>

#include "onnx/ops/taps.h"

/* The regions' first and last coordinates along one axis, each as [regions, 1, 1]. */
typedef struct extent {
    value first;
    value last;
    dim bins;
    dim size; /* Of the image. */
} extent;

static bool check_regions(const call *c, int columns)
{
    value regions = input(c, 1);
    if (!require_rank(input(c, 0), "the input", 4, 4) || !require_rank(regions, "rois", 2, 2)) {
        return false;
    }
    if (!onr_type_is_floating(regions->type) || !dim_is(regions->shape.sizes[1], columns)) {
        graph_fail(c->graph, "rois needs %d floating-point columns, but is %s %s", columns,
                   onr_type_name(regions->type), shape_text(&regions->shape).characters);
    }
    return !graph_has_failed(c->graph);
}

/* The last four columns of rois are x, y, x, y. `axis` is 0 for y and 1 for x. */
static extent read_extent(const call *c, int columns, int axis, dim bins)
{
    value scaled = times(ir_widen(input(c, 1)), real_attribute(c, "spatial_scale", 1));
    return (extent){align_at_axis(pick(scaled, 1, columns - 3 - axis), 0, 3),
                    align_at_axis(pick(scaled, 1, columns - 1 - axis), 0, 3), bins,
                    input(c, 0)->shape.sizes[2 + axis]};
}

/* 0, 1, ... count - 1 along one axis of [regions, bins, taps], in the type of `like`. */
static value numbers_along(value like, dim count, int axis)
{
    return ir_cast(positions_along(like->graph, count, axis, 3), like->type);
}

/* At least 1. A count that is NaN is passed over. */
static dim largest_count(const call *c, value counts)
{
    value one = ir_scalar(counts, 1);
    value bounded = ir_where(ir_binary(OP_LESS, one, counts),
                             ir_binary(OP_MINIMUM, counts, ir_scalar(counts, INT32_MAX)), one);
    value largest = ir_reduce(OP_REDUCE_MAXIMUM, ir_cast(bounded, ONR_TYPE_INT64),
                              axes_between(0, counts->shape.rank));
    return dim_maximum(size_of_scalar(c, largest), constant_size(c, 1));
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
    return align_at_axis(from_start_only(numbers, input(c, 0)->shape.sizes[0]), 0, 4);
}

static value channels_first(value y)
{
    return ir_permute(y, (const int64_t[]){0, 3, 1, 2});
}

/* ---- RoiAlign ---- */

/* Before opset 16 there was no choice. */
static bool shifts_by_half(const call *c)
{
    return c->opset >= 16 && choice_attribute(c, "coordinate_transformation_mode",
                                              CHOICES("half_pixel", "output_half_pixel")) == 0;
}

/* A sample within one element of the image reads its edge. Any other is sent to where both its taps
 * are outside, as is one that is not used. */
static value sample_positions(value positions, value is_used, dim size)
{
    value is_near =
        ir_binary(OP_AND, ir_binary(OP_LESS_OR_EQUAL, ir_scalar(positions, -1), positions),
                  ir_binary(OP_LESS_OR_EQUAL, positions, size_like(positions, size)));
    value held =
        held_between(positions, ir_scalar(positions, 0), size_like(positions, dim_plus(size, -1)));
    return ir_where(ir_binary(OP_AND, is_used, is_near), held, ir_scalar(positions, -2));
}

/* Spare samples read zeros for an average, and repeat the last one for a maximum. */
static taps aligned_taps(const call *c, extent e, int axis, bool averages)
{
    value one = ir_scalar(e.first, 1);
    value first = shifts_by_half(c) ? plus(e.first, -0.5) : e.first;
    value length = shifts_by_half(c) ? ir_subtract(plus(e.last, -0.5), first)
                                     : ir_binary(OP_MAXIMUM, ir_subtract(e.last, first), one);
    value bin = ir_divide(length, size_like(length, e.bins));
    bool adapts = integer_attribute(c, "sampling_ratio", 0) == 0;
    dim most = adapts ? largest_count(c, ir_unary(OP_CEIL, bin))
                      : constant_size(c, positive_attribute(c, "sampling_ratio", 1));
    value count = adapts ? ir_unary(OP_CEIL, bin) : size_like(bin, most);
    value samples = numbers_along(bin, most, 2);
    value divisor = ir_where(ir_binary(OP_LESS, one, count), count, one);
    samples = averages ? samples : ir_binary(OP_MINIMUM, samples, plus(divisor, -1));
    value starts = ir_add(first, ir_multiply(numbers_along(bin, e.bins, 1), bin));
    value positions = ir_add(starts, ir_divide(ir_multiply(plus(samples, 0.5), bin), divisor));
    value is_used = ir_binary(OP_LESS, samples, count);
    taps at = linear_taps(sample_positions(positions, is_used, e.size), e.size);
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

static value roi_align(const call *c)
{
    value x = input(c, 0);
    value numbers = as_indices(input(c, 2));
    if (!check_regions(c, 4) ||
        !require_one_each(numbers, "batch_indices", input(c, 1)->shape.sizes[0], "regions")) {
        return &c->graph->invalid;
    }
    bool averages = choice_attribute(c, "mode", CHOICES("avg", "max")) == 0;
    taps at = {0};
    for (int axis = 0; axis < 2; axis++) {
        int64_t bins = positive_attribute(c, axis == 0 ? "output_height" : "output_width", 1);
        extent e = read_extent(c, 4, axis, constant_size(c, bins));
        at = cross_taps(at, aligned_taps(c, e, axis, averages), e.size);
    }
    value y = (averages ? sum_taps : largest_tap)(ir_widen(x), image_indices(c, numbers), at);
    return channels_first(ir_cast(y, x->type));
}

/* ---- MaxRoiPool ---- */

/* Halves go away from zero. */
static value rounded(value x)
{
    return ir_multiply(ir_unary(OP_SIGN, x), ir_unary(OP_FLOOR, plus(ir_unary(OP_ABS, x), 0.5)));
}

/* Spare taps repeat the last. A bin with no element in the image reads a zero. */
static taps binned_taps(const call *c, extent e, int axis)
{
    value zero = ir_scalar(e.first, 0);
    value size = size_like(zero, e.size);
    value first = rounded(e.first);
    value length = plus(ir_binary(OP_MAXIMUM, ir_subtract(rounded(e.last), first), zero), 1);
    value bin = ir_divide(length, size_like(length, e.bins));
    value bins = numbers_along(bin, e.bins, 1);
    value starts = clamp(ir_add(first, ir_unary(OP_FLOOR, ir_multiply(bins, bin))), zero, size);
    value ends =
        clamp(ir_add(first, ir_unary(OP_CEIL, ir_multiply(plus(bins, 1), bin))), zero, size);
    value steps = numbers_along(bin, largest_count(c, ir_subtract(ends, starts)), 2);
    value whole = ir_binary(OP_MINIMUM, ir_add(starts, steps), plus(ends, -1));
    whole = ir_where(ir_binary(OP_LESS, starts, ends), whole, ir_scalar(whole, -1));
    return (taps){spread(places_along(whole, e.size), axis), NULL};
}

/* The first of equal elements gets the whole slope, as in MaxPool. */
static value max_roi_pool(const call *c)
{
    dim bins[2];
    if (!check_regions(c, 5) || !exact_sizes_argument(c, "pooled_shape", NO_INPUT, 2, bins)) {
        return &c->graph->invalid;
    }
    taps at = {0};
    for (int axis = 0; axis < 2; axis++) {
        if (dim_less(bins[axis], constant_size(c, 1))) {
            return graph_fail(c->graph, "pooled_shape must be positive, but has the entry %" PRId64,
                              bins[axis]->present);
        }
        extent e = read_extent(c, 5, axis, bins[axis]);
        at = cross_taps(at, binned_taps(c, e, axis), e.size);
    }
    value images = image_indices(c, ir_cast(pick(input(c, 1), 1, 0), ONR_TYPE_INT64));
    value seen = read_taps(input(c, 0), images, at.places);
    value best = gather_along(seen, ir_arg_reduce(OP_ARG_MAXIMUM, seen, 3, false), 3);
    return channels_first(ir_squeeze(best, axis_bit(3)));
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
