/* Resize and Upsample. Each axis is resampled in turn, at positions that are worked out
 * in float64. */
#include <math.h>

#include "base/tensor/types.h"
#include "graph/composites/resampling.h"
#include "graph/ops/host/complex.h"
#include "onnx/ops/vision/taps.h"

typedef enum interpolation {
    NEAREST,
    LINEAR,
    CUBIC
} interpolation;

typedef enum transformation {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL_FOR_NN,
    TF_CROP_AND_RESIZE
} transformation;

typedef enum rounding {
    PREFER_FLOOR,
    PREFER_CEIL,
    ROUND_DOWN,
    ROUND_UP
} rounding;

/* How one axis changes. */
typedef struct axis_resize {
    int axis;
    dim size;
    dim resized;
    /* 0 means resized / size, kept as a fraction so that a position midway between two elements is
     * exact. */
    double scale;
    /* The scale is a float32 such as 0.7F, which only approximates the intended value. Results are
     * then rounded to float32 too, so that 10 * 0.7F is 7 and 6 / 1.2F is 5. */
    bool is_approximate;
    double region[2];
} axis_resize;

static value rounded_if_approximate(value x, const axis_resize *s)
{
    return s->is_approximate ? ir_cast(ir_cast(x, ONR_TYPE_FLOAT32), ONR_TYPE_FLOAT64) : x;
}

static value unscaled(value x, const axis_resize *s)
{
    if (s->scale != 0) {
        return rounded_if_approximate(ir_divide(x, ir_scalar(x, s->scale)), s);
    }
    return ir_divide(ir_multiply(x, ir_size_as(x->graph, ONR_TYPE_FLOAT64, s->size)),
                     ir_size_as(x->graph, ONR_TYPE_FLOAT64, s->resized));
}

static double scale_of(const axis_resize *s)
{
    return s->scale != 0 ? s->scale : (double)dim_value(s->resized) / (double)dim_value(s->size);
}

static transformation transformation_of(const call *c)
{
    if (c->opset < 11) {
        return ASYMMETRIC;
    }
    return choice_attribute(c, "coordinate_transformation_mode",
                            CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                    "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                                    "tf_crop_and_resize"));
}

/* Where in the input each element of the output lies. The modes that align corners do so whatever
 * the scale, so they use the rounded length. */
static value source_positions(const call *c, const axis_resize *s)
{
    graph *g = c->graph;
    value x = ir_cast(ir_iota(g, s->resized), ONR_TYPE_FLOAT64);
    value centred = ir_plus(unscaled(ir_plus(x, 0.5), s), -0.5);
    value last = ir_plus(ir_size_as(g, ONR_TYPE_FLOAT64, s->size), -1);
    value length = ir_size_as(g, ONR_TYPE_FLOAT64, s->resized);
    value is_single = ir_binary(OP_LESS_OR_EQUAL, length, ir_scalar(x, 1));
    value cornered = ir_divide(ir_multiply(x, last), ir_plus(length, -1));
    switch (transformation_of(c)) {
    case HALF_PIXEL_SYMMETRIC: {
        /* From centre to centre, with one division, so that a whole position comes out whole. */
        value from_centre = ir_subtract(
            x, ir_times(ir_size_as(g, ONR_TYPE_FLOAT64, dim_plus(s->resized, -1)), 0.5));
        return ir_add(unscaled(from_centre, s), ir_times(last, 0.5));
    }
    case PYTORCH_HALF_PIXEL:
        return dim_is(s->resized, 1) ? x : centred;
    case ALIGN_CORNERS:
        return ir_where(is_single, x, cornered);
    case ASYMMETRIC:
        return unscaled(x, s);
    case TF_HALF_PIXEL_FOR_NN:
        return unscaled(ir_plus(x, 0.5), s);
    case TF_CROP_AND_RESIZE:
        return ir_add(ir_times(last, s->region[0]),
                      ir_times(ir_where(is_single, ir_times(last, 0.5), cornered),
                               s->region[1] - s->region[0]));
    default:
        return centred;
    }
}

static value is_within(value positions, const axis_resize *s)
{
    value last = ir_size_as(positions->graph, ONR_TYPE_FLOAT64, dim_plus(s->size, -1));
    return ir_binary(OP_EQUAL, positions, clamp(positions, ir_scalar(last, 0), last));
}

/* Positions past either end take the element at that end. `is_read` may be NULL, for all. */
static value read_at(value x, const axis_resize *s, value positions, value weights, value is_read)
{
    value last = ir_size_as(x->graph, ONR_TYPE_FLOAT64, dim_plus(s->size, -1));
    value indices = ir_cast(clamp(positions, ir_scalar(last, 0), last), ONR_TYPE_INT64);
    if (dim_is(s->size, 0) && !dim_is(s->resized, 0)) {
        return graph_fail(x->graph, "axis %d is empty, so it cannot be enlarged", s->axis);
    }
    indices = is_read ? ir_where(is_read, indices, ir_scalar(indices, -1)) : indices;
    return ir_resample(x, s->axis, indices, weights);
}

/* Before opset 11 it rounded down when enlarging, and up when shrinking. */
static value nearest(const call *c, value x, const axis_resize *s, value positions)
{
    rounding mode = choice_attribute(
        c, "nearest_mode", CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"));
    if (c->opset < 11) {
        mode = s->scale < 1 ? ROUND_UP : ROUND_DOWN;
    }
    if (mode == PREFER_FLOOR || mode == PREFER_CEIL) {
        positions = ir_plus(positions, mode == PREFER_FLOOR ? -0.5 : 0.5);
    }
    opcode op = mode == PREFER_FLOOR || mode == ROUND_UP ? OP_CEIL : OP_FLOOR;
    return read_at(x, s, ir_unary(op, positions), NULL, NULL);
}

/* How far to each side a kernel reaches once it is widened by size / resized, if that exceeds 1. */
static dim widened_radius(const call *c, const axis_resize *s, int64_t radius)
{
    if (s->scale != 0) {
        return constant_size(c, (int64_t)fmin(ceil((double)radius / fmin(s->scale, 1)), INT32_MAX));
    }
    dim widened = dim_divide_up(dim_times(s->size, radius), s->resized);
    return dim_maximum(widened, constant_size(c, radius));
}

/* Distances shrink as the axis does, and stay as they are if it grows. */
static value narrowed(value distance, const axis_resize *s)
{
    if (s->scale != 0) {
        return ir_times(distance, fmin(s->scale, 1));
    }
    graph *g = distance->graph;
    value kept = ir_size_as(g, ONR_TYPE_FLOAT64, dim_minimum(s->resized, s->size));
    return ir_multiply(distance, ir_divide(kept, ir_size_as(g, ONR_TYPE_FLOAT64, s->size)));
}

/* Antialiasing widens the kernel by as much as the axis shrinks. */
static value interpolate(const call *c, value x, const axis_resize *s, value positions,
                         interpolation mode)
{
    bool antialiases = flag_attribute(c, "antialias", false) && !dim_is(s->resized, 0);
    const int64_t plain_radius = mode == CUBIC ? 2 : 1;
    dim radius = antialiases ? widened_radius(c, s, plain_radius) : constant_size(c, plain_radius);
    value steps = ir_cast(ir_iota(c->graph, dim_times(radius, 2)), ONR_TYPE_FLOAT64);
    value offsets =
        ir_subtract(steps, ir_size_as(c->graph, ONR_TYPE_FLOAT64, dim_plus(radius, -1)));
    value centres = ir_unsqueeze(positions, axis_bit(1));
    value nearby = ir_add(ir_unary(OP_FLOOR, centres), offsets);
    value distance = ir_unary(OP_ABS, ir_subtract(nearby, centres));
    distance = antialiases ? narrowed(distance, s) : distance;
    value weights = mode == CUBIC
                        ? cubic_weight(distance, floating_attribute(c, "cubic_coeff_a", -0.75F))
                        : ir_unary(OP_RELU, ir_subtract(ir_scalar(distance, 1), distance));
    if (flag_attribute(c, "exclude_outside", false)) {
        weights = ir_where(is_within(nearby, s), weights, ir_scalar(weights, 0));
    }
    weights = ir_divide(weights, ir_reduce(OP_REDUCE_SUM, weights, axis_bit(1)));
    /* A widened kernel's taps are rounded up, and the spare ones must not let in a NaN. */
    value reach = ir_scalar(distance, (double)plain_radius);
    value is_read = antialiases ? ir_binary(OP_LESS, distance, reach) : NULL;
    return read_at(x, s, nearby, ir_cast(weights, x->type), is_read);
}

static bool is_whole_axis(const axis_resize *s)
{
    return s->region[0] == 0 && s->region[1] == 1;
}

/* If no size changes, PyTorch and ONNX Runtime copy the input, even if a scale such as 1.1 would
 * move its samples. A scale that always changes the size is ruled out first, so that it costs no
 * guard. */
static bool keeps_every_size(const axis_resize *resizes, int count)
{
    for (const axis_resize *s = resizes; s < resizes + count; s++) {
        if (!is_whole_axis(s) || s->scale < 1 || s->scale >= 2 || !dim_equal(s->resized, s->size)) {
            return false;
        }
    }
    return true;
}

/* `outside` fills what lies beyond a crop. */
static value resample_elements(const call *c, value x, const axis_resize *resizes, int count,
                               double outside)
{
    /* Upsample's first version called the linear mode "bilinear". */
    interpolation mode = choice_attribute(
        c, "mode", CHOICES("nearest", c->opset < 7 ? "bilinear" : "linear", "cubic"));
    if (mode != NEAREST && !type_is_numeric(x->type)) {
        return graph_fail(c->graph, "only the nearest mode has a meaning for %s",
                          onr_type_name(x->type));
    }
    bool crops = transformation_of(c) == TF_CROP_AND_RESIZE;
    if (keeps_every_size(resizes, count)) {
        return x;
    }
    value is_inside = NULL;
    value y = mode == NEAREST ? x : widened(x);
    for (const axis_resize *s = resizes; s < resizes + count; s++) {
        bool is_unscaled = s->scale != 0 ? s->scale == 1 : dim_equal(s->resized, s->size);
        if (is_unscaled && is_whole_axis(s)) {
            continue;
        }
        value positions = source_positions(c, s);
        y = mode == NEAREST ? nearest(c, y, s, positions) : interpolate(c, y, s, positions, mode);
        if (crops) {
            value here = align_at_axis(is_within(positions, s), s->axis, x->shape.rank);
            is_inside = is_inside ? ir_binary(OP_AND, is_inside, here) : here;
        }
    }
    if (is_inside) {
        y = ir_where(is_inside, y, ir_scalar(y, outside));
    }
    if (type_is_integer(x->type) && mode != NEAREST) {
        /* A cubic overshoots, and a cast would wrap. */
        y = clamp_to_type(ir_unary(OP_ROUND, y), x->type);
    }
    return ir_cast(y, x->type);
}

static value resample(const call *c, value x, const axis_resize *resizes, int count)
{
    const double outside = floating_attribute(c, "extrapolation_value", 0);
    if (x->type == ONR_TYPE_STRING && outside != 0) {
        return graph_fail(c->graph, "extrapolation_value has no meaning for strings");
    }
    if (!is_complex(x)) {
        return resample_elements(c, x, resizes, count, outside);
    }
    complex_parts parts = ir_split_complex(x);
    return ir_join_complex(resample_elements(c, parts.real, resizes, count, outside),
                           resample_elements(c, parts.imaginary, resizes, count, 0));
}

/* ---- From the node's scales or sizes ---- */

static void begin_resizes(value x, const axis_list *axes, axis_resize *resizes)
{
    for (int i = 0; i < axes->count; i++) {
        dim size = x->shape.sizes[axes->items[i]];
        resizes[i] =
            (axis_resize){.axis = axes->items[i], .size = size, .resized = size, .region = {0, 1}};
    }
}

/* Usual scales are exact in binary, and keep the size symbolic. */
static void apply_scale(const call *c, axis_resize *s, double scale)
{
    const int64_t unit = 256;
    if (!(scale > 0 && scale <= INT32_MAX)) {
        graph_fail(c->graph, "a scale must be positive and below 2^31, but is %g", scale);
        scale = 1;
    }
    s->scale = scale;
    double units = scale * (double)unit;
    s->is_approximate = units != floor(units);
    if (!s->is_approximate) {
        s->resized = dim_divide_down(dim_times(s->size, (int64_t)units), constant_size(c, unit));
    } else {
        value length = rounded_if_approximate(
            ir_times(ir_size_as(c->graph, ONR_TYPE_FLOAT64, s->size), scale), s);
        s->resized = size_of_scalar(c, ir_cast(length, ONR_TYPE_INT64));
    }
}

/* False, with the graph failed, unless there are exactly `count`. */
static bool force_doubles(const call *c, value x, const char *what, double *numbers, int count)
{
    if (!x || trace_force_doubles(c->trace, x, numbers, count) != count) {
        graph_fail(c->graph, "%s needs %d entries", what, count);
    }
    return !graph_has_failed(c->graph);
}

static void apply_scales(const call *c, value given, axis_resize *resizes, int count)
{
    double scales[MAX_RANK];
    bool is_known = force_doubles(c, given, "scales", scales, count);
    for (int i = 0; i < count; i++) {
        apply_scale(c, &resizes[i], is_known ? scales[i] : 1);
    }
}

static void apply_sizes(const call *c, axis_resize *resizes, int count)
{
    int policy = choice_attribute(c, "keep_aspect_ratio_policy",
                                  CHOICES("stretch", "not_larger", "not_smaller"));
    dim sizes[MAX_RANK];
    if (!exact_sizes_argument(c, "sizes", 3, count, sizes)) {
        return;
    }
    double common = NAN;
    for (int i = 0; i < count; i++) {
        axis_resize *s = &resizes[i];
        if (dim_is_negative(sizes[i])) {
            graph_fail(c->graph, "sizes has a negative entry");
            return;
        }
        s->resized = sizes[i];
        if (policy != 0) {
            common = policy == 1 ? fmin(common, scale_of(s)) : fmax(common, scale_of(s));
        }
    }
    for (int i = 0; policy != 0 && i < count; i++) {
        double length = common * (double)dim_value(resizes[i].size);
        resizes[i].scale = common;
        resizes[i].resized = constant_size(c, (int64_t)fmin(round(length), MAX_ELEMENTS));
    }
}

/* In opset 10 the scales were the second input. */
static value resize(const call *c)
{
    value x = input(c, 0);
    axis_list axes = axes_argument(c, "axes", NO_INPUT, x->shape.rank);
    axes = axes.count > 0 ? axes : leading_axes(x->shape.rank);
    axis_resize resizes[MAX_RANK];
    begin_resizes(x, &axes, resizes);
    value scales = nonempty_input(c, c->opset < 11 ? 1 : 2);
    if (!scales == !nonempty_input(c, 3)) {
        return graph_fail(c->graph, "exactly one of scales and sizes must be given");
    }
    if (scales) {
        apply_scales(c, scales, resizes, axes.count);
    } else {
        apply_sizes(c, resizes, axes.count);
    }
    double region[2 * MAX_RANK];
    if (transformation_of(c) == TF_CROP_AND_RESIZE &&
        force_doubles(c, input(c, 1), "roi", region, 2 * axes.count)) {
        for (int i = 0; i < axes.count; i++) {
            resizes[i].region[0] = region[i];
            resizes[i].region[1] = region[axes.count + i];
        }
    }
    return resample(c, x, resizes, axes.count);
}

/* The scales were two attributes, then from opset 7 a list, and from opset 9 an input. */
static value upsample(const call *c)
{
    if (c->opset >= 9) {
        return resize(c);
    }
    value x = input(c, 0);
    const attribute *list = find_attribute(c, "scales");
    float pair[] = {1, 1, (float)floating_attribute(c, "height_scale", 1),
                    (float)floating_attribute(c, "width_scale", 1)};
    int count = list ? list->count : (int)COUNT_OF(pair);
    if (!require_rank(x, "the input", count, count)) {
        return &c->graph->invalid;
    }
    axis_list axes = leading_axes(count);
    axis_resize resizes[MAX_RANK];
    begin_resizes(x, &axes, resizes);
    for (int i = 0; i < axes.count; i++) {
        apply_scale(c, &resizes[i], list ? list->floats[i] : pair[i]);
    }
    return resample(c, x, resizes, axes.count);
}

const operator_row resize_operators[] = {
    {OPERATOR("Resize", 10, ANY_TYPE, 1, 4, resize), .settings = INPUT(1) | INPUT(2),
     ATTRIBUTES(STRING("mode"), STRING("coordinate_transformation_mode", .since = 11),
                FLOAT("cubic_coeff_a", .since = 11), INT("exclude_outside", .since = 11),
                FLOAT("extrapolation_value", .since = 11), STRING("nearest_mode", .since = 11),
                INT("antialias", .since = 18), INTS("axes", .since = 18),
                STRING("keep_aspect_ratio_policy", .since = 18))},
    {OPERATOR("Upsample", 1, ANY_TYPE, 2, 2, upsample), .settings = INPUT(1), .inputs_since = 9,
     .before = 10,
     ATTRIBUTES(STRING("mode"), FLOAT("height_scale", .before = 7, REQUIRED),
                FLOAT("width_scale", .before = 7, REQUIRED),
                FLOATS("scales", .since = 7, .before = 9, REQUIRED))},
    {0},
};
