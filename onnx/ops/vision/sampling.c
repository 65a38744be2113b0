/* GridSample and DeformConv, which sample an image at positions given as data, and AffineGrid,
 * which makes such positions. */
#include <inttypes.h>

#include "base/tensor/types.h"
#include "graph/ops/host/complex.h"
#include "onnx/ops/nn/windows.h"
#include "onnx/ops/vision/taps.h"

/* ---- GridSample ---- */

typedef enum grid_mode {
    GRID_LINEAR,
    GRID_NEAREST,
    GRID_CUBIC
} grid_mode;

typedef enum grid_padding {
    PAD_WITH_ZEROS,
    PAD_WITH_BORDER,
    PAD_BY_REFLECTION
} grid_padding;

typedef struct sampler {
    grid_mode mode;
    grid_padding padding;
    bool aligns_corners;
} sampler;

/* Before opset 20 the modes were named for two axes. */
static sampler read_sampler(const call *c)
{
    bool is_old = c->opset < 20;
    return (sampler){choice_attribute(c, "mode",
                                      CHOICES(is_old ? "bilinear" : "linear", "nearest",
                                              is_old ? "bicubic" : "cubic")),
                     choice_attribute(c, "padding_mode", CHOICES("zeros", "border", "reflection")),
                     flag_attribute(c, "align_corners", false)};
}

/* From normalised coordinates, with -1 and 1 at the ends of an axis, to pixel coordinates. */
static value unnormalized(const sampler *s, value coordinates, dim size)
{
    value length = ir_size_like(coordinates, s->aligns_corners ? dim_plus(size, -1) : size);
    value doubled = ir_multiply(ir_plus(coordinates, 1), length);
    return ir_times(s->aligns_corners ? doubled : ir_plus(doubled, -1), 0.5);
}

/* Reflects about the coordinates -1 and 1. */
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
                  cubic_weight(distance, -0.75)};
}

static taps grid_taps(const sampler *s, value coordinates, dim size)
{
    value positions = unnormalized(s, coordinates, size);
    if (s->mode == GRID_CUBIC) {
        return cubic_taps(s, positions, size);
    }
    positions = padded(s, positions, size);
    if (s->mode == GRID_LINEAR) {
        return linear_taps(positions, size);
    }
    value nearest = places_along(ir_unary(OP_ROUND, positions), size);
    return (taps){ir_unsqueeze(nearest, axis_bit(nearest->shape.rank)), NULL};
}

static bool check_grid(value x, value grid)
{
    int rank = x->shape.rank;
    if (!require_rank(x, "the input", 3, MAX_RANK) || !require_rank(grid, "the grid", rank, rank)) {
        return false;
    }
    if (!onr_type_is_floating(grid->type)) {
        graph_fail(x->graph, "the grid must be floating-point, not %s", onr_type_name(grid->type));
    } else if (!dim_equal(grid->shape.sizes[0], x->shape.sizes[0]) ||
               !dim_is(grid->shape.sizes[rank - 1], rank - 2)) {
        graph_fail(x->graph, "the grid %s needs the batch size of the input %s, and %d coordinates",
                   shape_text(&grid->shape).characters, shape_text(&x->shape).characters, rank - 2);
    }
    return !graph_has_failed(x->graph);
}

/* A point's coordinates begin with that of the last axis. */
static value sample_at_grid(const call *c, value x)
{
    value grid = input(c, 1);
    sampler s = read_sampler(c);
    if (s.mode != GRID_NEAREST && !type_is_numeric(x->type)) {
        return graph_fail(c->graph, "only the nearest mode has a meaning for %s",
                          onr_type_name(x->type));
    }
    if (!check_grid(x, grid)) {
        return &c->graph->invalid;
    }
    int rank = x->shape.rank - 2;
    dim batch = x->shape.sizes[0];
    dim count = shape_product(c->graph, &grid->shape, 1, rank + 1);
    value points = x->type == ONR_TYPE_FLOAT64 ? ir_cast(grid, x->type) : ir_widen(grid);
    points = reshaped(points, batch, count, constant_size(c, rank));
    taps along[MAX_SPATIAL_RANK];
    shape result = x->shape;
    for (int axis = 0; axis < rank; axis++) {
        dim size = x->shape.sizes[2 + axis];
        along[axis] = grid_taps(&s, ir_pick(points, 2, rank - 1 - axis), size);
        result.sizes[2 + axis] = grid->shape.sizes[1 + axis];
    }
    value images = positions_along(c->graph, batch, 0, 3);
    value y = s.mode == GRID_NEAREST
                  ? ir_pick(read_taps(x, images, cross_axes(x, along).places), 2, 0)
                  : sum_separate_taps(widened(x), along);
    return ir_reshape(ir_transpose(ir_cast(y, x->type)), &result);
}

static value grid_sample(const call *c)
{
    if (!is_complex(input(c, 0))) {
        return sample_at_grid(c, input(c, 0));
    }
    complex_parts parts = ir_split_complex(input(c, 0));
    return ir_join_complex(sample_at_grid(c, parts.real), sample_at_grid(c, parts.imaginary));
}

/* ---- AffineGrid ---- */

/* The centres of an axis's elements, where -1 and 1 are its ends. A lone element is at -1 if
 * corners are aligned. */
static value normalized_centres(const call *c, dim size, onr_type type)
{
    bool aligns_corners = flag_attribute(c, "align_corners", false);
    value doubled = ir_times(ir_cast(ir_iota(c->graph, size), type), 2);
    dim span = aligns_corners ? dim_maximum(dim_plus(size, -1), constant_size(c, 1)) : size;
    doubled = aligns_corners ? doubled : ir_plus(doubled, 1);
    return ir_plus(ir_divide(doubled, ir_size_like(doubled, span)), -1);
}

/* The first column of theta multiplies the coordinate of the last axis. */
static value affine_grid(const call *c)
{
    value theta = ir_widen(input(c, 0));
    shape image = shape_argument(c, 1);
    int rank = image.rank - 2;
    if (rank != 2 && rank != 3) {
        return graph_fail(c->graph, "size needs 4 or 5 entries, but has %d", image.rank);
    }
    shape wanted = {3, {image.sizes[0], constant_size(c, rank), constant_size(c, rank + 1)}};
    if (!shapes_equal(&theta->shape, &wanted)) {
        return graph_fail(c->graph, "theta is %s, but the size %s needs %s",
                          shape_text(&theta->shape).characters, shape_text(&image).characters,
                          shape_text(&wanted).characters);
    }
    theta = ir_unsqueeze(theta, axes_between(1, rank + 1));
    value grid = ir_pick(theta, rank + 2, rank);
    for (int axis = 0; axis < rank; axis++) {
        value centres = normalized_centres(c, image.sizes[2 + axis], theta->type);
        value column = ir_pick(theta, rank + 2, rank - 1 - axis);
        grid = ir_add(grid, ir_multiply(column, align_at_axis(centres, 1 + axis, rank + 2)));
    }
    return ir_cast(grid, input(c, 0)->type);
}

/* ---- DeformConv ---- */

typedef struct deformation {
    window over;
    shape result;
    dim groups;   /* Of channels that share their offsets. */
    dim images;   /* Each group of each image counts as one. */
    dim windows;  /* In an image. */
    dim elements; /* In a window. */
} deformation;

/* The offsets or the mask, with `count` numbers for each element of each window, as
 * [images, windows, elements, count]. */
static value per_element(const deformation *d, value given, const char *what, int count)
{
    dim numbers = dim_constant(given->graph->dims, count);
    shape expected = d->result;
    expected.sizes[1] = dim_multiply(dim_multiply(d->groups, d->elements), numbers);
    if (!shapes_equal(&given->shape, &expected)) {
        return graph_fail(given->graph, "%s must be %s, but is %s", what,
                          shape_text(&expected).characters, shape_text(&given->shape).characters);
    }
    value split = reshaped(ir_widen(given), d->images, d->elements, numbers, d->windows);
    return ir_permute(split, (const int64_t[]){0, 3, 1, 2});
}

/* From [images, windows, elements] to [images, points]. */
static value as_points(const deformation *d, value x)
{
    return reshaped(x, d->images, dim_multiply(d->windows, d->elements));
}

static void deform_taps(const call *c, const deformation *d, taps *along)
{
    value offsets = per_element(d, input(c, 2), "the offset", d->over.rank);
    for (int axis = 0; axis < d->over.rank; axis++) {
        dim size = input(c, 0)->shape.sizes[2 + axis];
        value regular = window_coordinates(c->graph, &d->over, d->result.sizes + 2, axis);
        value positions = ir_add(ir_cast(regular, offsets->type), ir_pick(offsets, 3, axis));
        along[axis] = linear_taps(as_points(d, positions), size);
        if (axis == 0 && input(c, 4)) {
            value mask = as_points(d, per_element(d, input(c, 4), "the mask", 1));
            along->weights = ir_multiply(along->weights, ir_unsqueeze(mask, axis_bit(2)));
        }
    }
}

/* What each window sees, as [batch, channels * elements, windows]. */
static value deformed_windows(const call *c, const deformation *d)
{
    value x = ir_widen(input(c, 0));
    dim batch = x->shape.sizes[0];
    dim channels = x->shape.sizes[1];
    shape grouped = x->shape;
    grouped.sizes[0] = d->images;
    grouped.sizes[1] = dim_divide_down(channels, d->groups);
    if (!dim_equal(dim_multiply(grouped.sizes[1], d->groups), channels)) {
        return graph_fail(
            c->graph, "offset_group is %" PRId64 ", which does not divide the %" PRId64 " channels",
            d->groups->present, channels->present);
    }
    taps along[MAX_SPATIAL_RANK];
    deform_taps(c, d, along);
    value seen = sum_separate_taps(ir_reshape(x, &grouped), along);
    seen = reshaped(seen, d->images, d->windows, d->elements, grouped.sizes[1]);
    return reshaped(ir_swap_axes(seen, 1, 3), batch, dim_multiply(channels, d->elements),
                    d->windows);
}

/* Once the windows are read, what is left is a convolution with a kernel of one element. */
static value deformable_convolution(const call *c)
{
    graph *g = c->graph;
    value x = input(c, 0);
    value weight = input(c, 1);
    require_rank(weight, "the weight", x->shape.rank, x->shape.rank);
    deformation d = {.over = read_window(c, weight)};
    d.result = ir_convolution(x, weight, &d.over)->shape;
    d.groups = constant_size(c, positive_attribute(c, "offset_group", 1));
    if (graph_has_failed(g)) {
        return &g->invalid;
    }
    d.images = dim_multiply(x->shape.sizes[0], d.groups);
    d.windows = shape_product(g, &d.result, 2, d.result.rank);
    d.elements = shape_product(g, &weight->shape, 2, weight->shape.rank);
    dim zero = constant_size(c, 0);
    const window single = {1, d.over.groups, {1}, {1}, {1}, {zero}, {zero}};
    value rows = ir_unsqueeze(flatten(ir_widen(weight), 1), axis_bit(2));
    value y = ir_convolution(deformed_windows(c, &d), rows, &single);
    if (input(c, 3) && !graph_has_failed(g)) {
        y = ir_add(y, per_channel(ir_widen(input(c, 3)), "the bias", y));
    }
    return ir_reshape(ir_cast(y, x->type), &d.result);
}

const operator_row sampling_operators[] = {
    {OPERATOR("AffineGrid", 20, FLOATING, 2, 2, affine_grid), ATTRIBUTES(INT("align_corners"))},
    {OPERATOR("DeformConv", 19, FLOATING, 3, 5, deformable_convolution),
     .parameters = INPUT(1) | INPUT(3),
     ATTRIBUTES(INTS("dilations"), INT("group"), INTS("kernel_shape"), INT("offset_group"),
                INTS("pads"), INTS("strides"))},
    {OPERATOR("GridSample", 16, ANY_TYPE, 2, 2, grid_sample), .settings = INPUT(1),
     ATTRIBUTES(INT("align_corners"), STRING("mode"), STRING("padding_mode"))},
    {0},
};
