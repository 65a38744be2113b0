/* RoiAlign and MaxRoiPool, which pool each region of interest to a fixed number of bins. */
#include <inttypes.h>

#include "graph/composites/regions.h"
#include "onnx/trace/call.h"

enum {
    MOST_PADDED_READS = 1 << 16
};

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

/* The type that an operator computes in. */
static onr_type computed_type(const call *c)
{
    return ir_widen(input(c, 0))->type;
}

/* The y and x of a corner of each region, as [2, regions], in elements of the image. In rois, x is
 * in this column and y in the next. */
static value corners(const call *c, int column)
{
    value pairs = ir_slice(ir_transpose(input(c, 1)), 0, constant_size(c, column + 1),
                           constant_size(c, 2), -1);
    return ir_times(ir_cast(pairs, computed_type(c)), floating_attribute(c, "spatial_scale", 1));
}

/* A size for each of the two axes, as [2, 1]. */
static value size_column(const call *c, const dim *sizes)
{
    return ir_cast(ir_unsqueeze(ir_sizes(c->graph, 2, sizes), axis_bit(1)), computed_type(c));
}

/* `count` is that of every bin's samples along each axis, or a bound on its elements. If it is NULL
 * the regions differ, and the run pauses once to read by how much. */
static value pool_regions(const call *c, regions r, region_pooling pooling, const dim *bins,
                          dim count)
{
    dim classes[REGION_CLASSES * SIZES_PER_CLASS] = {element_count(r.images), count, count};
    if (!count) {
        trace_force_sizes(c->trace, ir_region_classes(&r), classes, COUNT_OF(classes));
    }
    if (graph_has_failed(c->graph)) {
        return &c->graph->invalid;
    }
    value x = input(c, 0);
    r.images = without_wraparound(r.images, x->shape.sizes[0]);
    value y = ir_pool_regions(ir_widen(x), &r, pooling,
                              (const int64_t[]){dim_value(bins[0]), dim_value(bins[1])},
                              count ? 1 : REGION_CLASSES, classes);
    return ir_cast(y, x->type);
}

/* ---- RoiAlign ---- */

/* Before opset 16 there was no choice. */
static bool shifts_by_half(const call *c)
{
    return c->opset >= 16 && choice_attribute(c, "coordinate_transformation_mode",
                                              CHOICES("half_pixel", "output_half_pixel")) == 0;
}

static value roi_align(const call *c)
{
    regions r = {.images = as_indices(input(c, 2))};
    if (!check_regions(c, 4) ||
        !require_one_each(r.images, "batch_indices", input(c, 1)->shape.sizes[0], "regions")) {
        return &c->graph->invalid;
    }
    const dim bins[] = {constant_size(c, positive_attribute(c, "output_height", 1)),
                        constant_size(c, positive_attribute(c, "output_width", 1))};
    double shift = shifts_by_half(c) ? -0.5 : 0;
    r.first = ir_plus(corners(c, 0), shift);
    value length = ir_subtract(ir_plus(corners(c, 2), shift), r.first);
    length = shift != 0 ? length : ir_binary(OP_MAXIMUM, length, ir_scalar(length, 1));
    r.bin = ir_divide(length, size_column(c, bins));
    dim count = integer_attribute(c, "sampling_ratio", 0) != 0
                    ? constant_size(c, positive_attribute(c, "sampling_ratio", 1))
                    : NULL;
    r.count =
        count ? ir_broadcast(ir_size_like(r.bin, count), &r.bin->shape) : ir_unary(OP_CEIL, r.bin);
    bool averages = choice_attribute(c, "mode", CHOICES("avg", "max")) == 0;
    return pool_regions(c, r, averages ? REGION_MEAN_OF_SAMPLES : REGION_LARGEST_TAP, bins, count);
}

/* ---- MaxRoiPool ---- */

/* Halves go away from zero. */
static value rounded(value x)
{
    return ir_multiply(ir_unary(OP_SIGN, x), ir_unary(OP_FLOOR, ir_plus(ir_unary(OP_ABS, x), 0.5)));
}

/* Padding each bin to the whole image spares the run a pause, and a tiny pool can afford that. Then
 * this is the count of a bin's elements along each axis. Otherwise it is NULL. */
static dim padded_count(const call *c, const dim *bins)
{
    const dim *sizes = input(c, 0)->shape.sizes;
    dim side = dim_maximum(sizes[2], sizes[3]);
    const dim factors[] = {input(c, 1)->shape.sizes[0], sizes[1], bins[0], bins[1], side, side};
    /* Dividing cannot overflow. */
    dim room = constant_size(c, MOST_PADDED_READS);
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        room = dim_divide_down(room, dim_maximum(factors[i], constant_size(c, 1)));
    }
    return dim_is(room, 0) ? NULL : side;
}

/* The first column of rois is the image. The last element belongs to the region. */
static value max_roi_pool(const call *c)
{
    dim bins[2];
    if (!check_regions(c, 5) || !exact_sizes_argument(c, "pooled_shape", NO_INPUT, 2, bins)) {
        return &c->graph->invalid;
    }
    dim fewest = dim_minimum(bins[0], bins[1]);
    if (dim_less(fewest, constant_size(c, 1))) {
        return graph_fail(c->graph, "pooled_shape must be positive, but has the entry %" PRId64,
                          fewest->present);
    }
    regions r = {ir_cast(ir_pick(input(c, 1), 1, 0), ONR_TYPE_INT64),
                 .first = rounded(corners(c, 1))};
    value reach = ir_subtract(rounded(corners(c, 3)), r.first);
    r.bin = ir_divide(ir_plus(ir_unary(OP_RELU, reach), 1), size_column(c, bins));
    r.count = ir_binary(OP_MINIMUM, ir_plus(ir_unary(OP_CEIL, r.bin), 1),
                        size_column(c, input(c, 0)->shape.sizes + 2));
    return pool_regions(c, r, REGION_LARGEST_ELEMENT, bins, padded_count(c, bins));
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
