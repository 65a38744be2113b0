/* GridSample and DeformConv, which sample an image at positions given as data, and AffineGrid,
 * which makes such positions. */
#include <inttypes.h>

#include "base/tensor/types.h"
#include "graph/composites/resampling.h"
#include "graph/composites/windows.h"
#include "graph/ops/host/complex.h"
#include "onnx/ops/nn/windows.h"

/* ---- GridSample ---- */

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
    if (s.mode != SAMPLE_NEAREST && !type_is_numeric(x->type)) {
        return graph_fail(c->graph, "only the nearest mode has a meaning for %s",
                          onr_type_name(x->type));
    }
    if (!check_grid(x, grid)) {
        return &c->graph->invalid;
    }
    int rank = x->shape.rank - 2;
    dim batch = x->shape.sizes[0];
    dim count = shape_product(c->graph, &grid->shape, 1, rank + 1);
    value image = s.mode == SAMPLE_NEAREST ? x : widened(x);
    value points = x->type == ONR_TYPE_FLOAT64 ? ir_cast(grid, x->type) : ir_widen(grid);
    points = reshaped(points, batch, count, constant_size(c, rank));
    value positions[MAX_SPATIAL_RANK];
    shape result = x->shape;
    for (int axis = 0; axis < rank; axis++) {
        dim size = x->shape.sizes[2 + axis];
        positions[axis] = unnormalized(&s, ir_pick(points, 2, rank - 1 - axis), size);
        if (s.mode != SAMPLE_NEAREST) {
            positions[axis] = ir_cast(positions[axis], image->type);
        }
        result.sizes[2 + axis] = grid->shape.sizes[1 + axis];
    }
    return ir_reshape(ir_cast(ir_sample(image, positions, NULL, &s), x->type), &result);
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

/* What a column of theta [batch, coordinates, columns] adds to a row of the grid, as
 * [batch, 1..., width * coordinates]. Without the merge, the innermost loops would be two or three
 * elements long. `factors` is [width, 1]. */
static value grid_row(value theta, int column, value factors, int rank)
{
    value terms = ir_multiply(ir_unsqueeze(ir_pick(theta, 2, column), axis_bit(1)), factors);
    return ir_unsqueeze(flatten(terms, 1), axes_between(1, rank));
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
    value across = normalized_centres(c, image.sizes[1 + rank], theta->type);
    across = ir_unsqueeze(across, axis_bit(1));
    value ones = ir_full_like(across, 1);
    value grid = ir_add(grid_row(theta, rank, ones, rank), grid_row(theta, 0, across, rank));
    shape result = shape_from_dims(c->graph, 1, image.sizes);
    for (int axis = 0; axis < rank - 1; axis++) {
        value centres = normalized_centres(c, image.sizes[2 + axis], theta->type);
        grid = ir_add(grid, ir_multiply(grid_row(theta, rank - 1 - axis, ones, rank),
                                        align_at_axis(centres, 1 + axis, rank + 1)));
        shape_append(c->graph, &result, image.sizes[2 + axis]);
    }
    shape_append(c->graph, &result, image.sizes[1 + rank]);
    shape_append(c->graph, &result, constant_size(c, rank));
    return ir_reshape(ir_cast(grid, input(c, 0)->type), &result);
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
 * [images, elements, count, windows]. */
static value per_element(const deformation *d, value given, const char *what, int count)
{
    dim numbers = dim_constant(given->graph->dims, count);
    shape expected = d->result;
    expected.sizes[1] = dim_multiply(dim_multiply(d->groups, d->elements), numbers);
    if (!shapes_equal(&given->shape, &expected)) {
        return graph_fail(given->graph, "%s must be %s, but is %s", what,
                          shape_text(&expected).characters, shape_text(&given->shape).characters);
    }
    return reshaped(ir_widen(given), d->images, d->elements, numbers, d->windows);
}

/* Gives [images, channels of a group, elements * windows]. */
static value sample_elements(const call *c, const deformation *d, value grouped)
{
    value offsets = per_element(d, input(c, 2), "the offset", d->over.rank);
    value positions[MAX_SPATIAL_RANK];
    for (int axis = 0; axis < d->over.rank; axis++) {
        value regular = window_coordinates(c->graph, &d->over, d->result.sizes + 2, axis);
        value moved = ir_add(ir_cast(regular, offsets->type), ir_pick(offsets, 2, axis));
        positions[axis] = ir_cast(flatten(moved, 1), grouped->type);
    }
    value mask = input(c, 4) ? per_element(d, input(c, 4), "the mask", 1) : NULL;
    return ir_sample(grouped, positions, mask ? ir_cast(flatten(mask, 1), grouped->type) : NULL,
                     &(sampler){.mode = SAMPLE_LINEAR, .padding = PAD_WITH_ZEROS});
}

/* What each window sees, as [batch, channels, elements, windows]. */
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
    value seen = sample_elements(c, d, ir_reshape(x, &grouped));
    /* The groups are joined with the channels last, which is how the convolution wants them. */
    seen = reshaped(seen, batch, d->groups, grouped.sizes[1], d->elements, d->windows);
    seen = ir_permute(seen, (const int64_t[]){0, 3, 4, 1, 2});
    seen = reshaped(seen, batch, d->elements, d->windows, channels);
    return ir_permute(seen, (const int64_t[]){0, 3, 1, 2});
}

/* Once the windows are read, what is left is a convolution along the axis of their elements. */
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
    const window column = {
        2, d.over.groups, {dim_value(d.elements), 1}, {1, 1}, {1, 1}, {zero, zero}, {zero, zero}};
    value columns = reshaped(ir_widen(weight), weight->shape.sizes[0], weight->shape.sizes[1],
                             d.elements, g->dims->one);
    value y = ir_convolution(deformed_windows(c, &d), columns, &column);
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
