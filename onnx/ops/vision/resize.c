/* Resize and Upsample. Each axis is resampled in turn, at positions that are worked out
 * in float64. Scales and regions that arrive as data stay data: a run pauses to read only the few
 * integers that decide shapes, so new values need no new plan. */
#include <math.h>

#include "base/tensor/types.h"
#include "graph/composites/resampling.h"
#include "graph/composites/taps.h"
#include "graph/ops/host/complex.h"
#include "onnx/trace/call.h"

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
    /* A float64 scalar. If it is NULL the scale is to / from, kept as a fraction so that a position
     * midway between two elements is exact. */
    value scale;
    dim to;
    dim from;
    bool is_unscaled;
    bool may_keep_size; /* The scale is at least 1, and below 2. */
    dim radius;         /* How far to each side an antialiasing kernel reaches. */
    value region[2];    /* float64 scalars, for a crop. */
    bool is_cropped;
} axis_resize;

enum {
    SCALE_UNIT = 256 /* The usual scales are multiples of its reciprocal. */
};

static value real_size(dim size, value like)
{
    return ir_size_as(like->graph, ONR_TYPE_FLOAT64, size);
}

static bool is_usual(double scale)
{
    return scale * SCALE_UNIT == floor(scale * SCALE_UNIT);
}

/* Any other scale is a float32 such as 0.7F, which only approximates the intended value. Results
 * are then rounded to float32 too, so that 10 * 0.7F is 7 and 6 / 1.2F is 5. */
static value rounded_if_approximate(value x, value scale)
{
    value rounded = ir_cast(ir_cast(x, ONR_TYPE_FLOAT32), ONR_TYPE_FLOAT64);
    double known = 0;
    if (ir_known_scalar(scale, &known)) {
        return is_usual(known) ? x : rounded;
    }
    value units = ir_times(scale, SCALE_UNIT);
    return ir_where(ir_binary(OP_EQUAL, units, ir_unary(OP_FLOOR, units)), x, rounded);
}

static value unscaled(value x, const axis_resize *s)
{
    if (s->scale) {
        return rounded_if_approximate(ir_divide(x, s->scale), s->scale);
    }
    return ir_divide(ir_multiply(x, real_size(s->from, x)), real_size(s->to, x));
}

/* Upsample's first version called the linear mode "bilinear". */
static interpolation interpolation_of(const call *c)
{
    return choice_attribute(c, "mode",
                            CHOICES("nearest", c->opset < 7 ? "bilinear" : "linear", "cubic"));
}

/* How far to each side the kernel reaches without antialiasing. */
static int64_t plain_radius(const call *c)
{
    return interpolation_of(c) == CUBIC ? 2 : 1;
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
    value last = ir_plus(real_size(s->size, x), -1);
    value length = real_size(s->resized, x);
    value is_single = ir_binary(OP_LESS_OR_EQUAL, length, ir_scalar(x, 1));
    value cornered = ir_divide(ir_multiply(x, last), ir_plus(length, -1));
    switch (transformation_of(c)) {
    case HALF_PIXEL_SYMMETRIC: {
        /* From centre to centre, with one division, so that a whole position comes out whole. */
        value from_centre = ir_subtract(x, ir_times(real_size(dim_plus(s->resized, -1), x), 0.5));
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
        return ir_add(ir_multiply(last, s->region[0]),
                      ir_multiply(ir_where(is_single, ir_times(last, 0.5), cornered),
                                  ir_subtract(s->region[1], s->region[0])));
    default:
        return centred;
    }
}

static value is_within(value positions, const axis_resize *s)
{
    value last = real_size(dim_plus(s->size, -1), positions);
    return ir_binary(OP_EQUAL, positions, clamp(positions, ir_scalar(last, 0), last));
}

/* Positions past either end take the element at that end. */
static value places_at(value positions, const axis_resize *s)
{
    value last = real_size(dim_plus(s->size, -1), positions);
    if (dim_is(s->size, 0) && !dim_is(s->resized, 0)) {
        return graph_fail(last->graph, "axis %d is empty, so it cannot be enlarged", s->axis);
    }
    return ir_cast(clamp(positions, ir_scalar(last, 0), last), ONR_TYPE_INT64);
}

static value rounded_position(const call *c, const axis_resize *s, value positions)
{
    if (c->opset < 11) {
        /* It rounded up when shrinking, and down when enlarging. */
        return ir_where(ir_binary(OP_LESS, s->scale, ir_scalar(s->scale, 1)),
                        ir_unary(OP_CEIL, positions), ir_unary(OP_FLOOR, positions));
    }
    rounding mode = choice_attribute(
        c, "nearest_mode", CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"));
    if (mode == PREFER_FLOOR || mode == PREFER_CEIL) {
        positions = ir_plus(positions, mode == PREFER_FLOOR ? -0.5 : 0.5);
    }
    return ir_unary(mode == PREFER_FLOOR || mode == ROUND_UP ? OP_CEIL : OP_FLOOR, positions);
}

/* Distances shrink as the axis does, and stay as they are if it grows. */
static value narrowed(value distance, const axis_resize *s)
{
    value scale =
        s->scale ? s->scale : ir_divide(real_size(s->to, distance), real_size(s->from, distance));
    return ir_multiply(distance, ir_binary(OP_MINIMUM, scale, ir_scalar(scale, 1)));
}

/* Antialiasing widens the kernel by as much as the axis shrinks. */
static resampled_axis interpolating_taps(const call *c, const axis_resize *s, value positions)
{
    bool antialiases = flag_attribute(c, "antialias", false) && !dim_is(s->resized, 0);
    dim radius = constant_size(c, plain_radius(c));
    if (antialiases) {
        dim widened = s->scale ? s->radius : dim_divide_up(dim_multiply(s->from, radius), s->to);
        radius = dim_maximum(widened, radius);
    }
    value steps = ir_cast(positions_along(c->graph, dim_times(radius, 2), 0, 2), ONR_TYPE_FLOAT64);
    value offsets = ir_subtract(steps, real_size(dim_plus(radius, -1), steps));
    value nearby = ir_add(ir_unary(OP_FLOOR, positions), offsets);
    value distance = ir_unary(OP_ABS, ir_subtract(nearby, positions));
    distance = antialiases ? narrowed(distance, s) : distance;
    value weights = interpolation_of(c) == CUBIC
                        ? cubic_weight(distance, floating_attribute(c, "cubic_coeff_a", -0.75F))
                        : ir_unary(OP_RELU, ir_subtract(ir_scalar(distance, 1), distance));
    const bool excludes = flag_attribute(c, "exclude_outside", false);
    weights = excludes ? only_where(is_within(nearby, s), weights) : weights;
    if (excludes || antialiases) {
        /* Otherwise they add up to 1 already. */
        weights = ir_divide(weights, ir_reduce(OP_REDUCE_SUM, weights, axis_bit(0)));
    }
    value places = places_at(nearby, s);
    if (antialiases) {
        /* A widened kernel's taps are rounded up, and the spare ones must not let in a NaN. */
        value reach = ir_scalar(distance, (double)plain_radius(c));
        places = ir_where(ir_binary(OP_LESS, distance, reach), places, ir_scalar(places, -1));
    }
    return (resampled_axis){s->axis, places, weights};
}

/* float32 has digits to spare for a byte, but not for a wider integer. */
static resampled_axis taps_for(const call *c, value x, const axis_resize *s, value positions)
{
    if (interpolation_of(c) == NEAREST) {
        value places = places_at(rounded_position(c, s, positions), s);
        return (resampled_axis){s->axis, ir_unsqueeze(places, axis_bit(0)), NULL};
    }
    resampled_axis along = interpolating_taps(c, s, positions);
    along.weights =
        ir_cast(along.weights, type_bits(x->type) <= 8 ? ONR_TYPE_FLOAT32 : widened(x)->type);
    return along;
}

/* If no size changes, PyTorch and ONNX Runtime copy the input, even if a scale such as 1.1 would
 * move its samples. A scale that always changes the size is ruled out first, so that it costs no
 * guard. */
static bool keeps_every_size(const axis_resize *resizes, int count)
{
    for (const axis_resize *s = resizes; s < resizes + count; s++) {
        if (s->is_cropped || !s->may_keep_size || !dim_equal(s->resized, s->size)) {
            return false;
        }
    }
    return true;
}

/* The scalar that fills what lies beyond a crop. */
static value filler_for(const call *c, value x, double outside)
{
    if (type_is_integer(x->type) && interpolation_of(c) != NEAREST) {
        const integer_range range = range_of_integers(x->type);
        outside = fmin(fmax(nearbyint(outside), range.lowest), range.highest);
    }
    return ir_scalar(x, outside);
}

static value resample_elements(const call *c, value x, const axis_resize *resizes, int count,
                               double outside)
{
    if (interpolation_of(c) != NEAREST && !type_is_numeric(x->type)) {
        return graph_fail(c->graph, "only the nearest mode has a meaning for %s",
                          onr_type_name(x->type));
    }
    bool crops = transformation_of(c) == TF_CROP_AND_RESIZE;
    if (graph_has_failed(c->graph) || keeps_every_size(resizes, count)) {
        return x;
    }
    value is_inside = NULL;
    resampled_axis axes[MAX_RANK];
    int changed = 0;
    for (const axis_resize *s = resizes; s < resizes + count; s++) {
        if (s->is_unscaled && !s->is_cropped) {
            continue;
        }
        value positions = source_positions(c, s);
        axes[changed++] = taps_for(c, x, s, positions);
        if (crops) {
            value here = align_at_axis(is_within(positions, s), s->axis, x->shape.rank);
            is_inside = is_inside ? ir_binary(OP_AND, is_inside, here) : here;
        }
    }
    value y = ir_resample(x, changed, axes);
    return is_inside ? ir_where(is_inside, y, filler_for(c, y, outside)) : y;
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
        resizes[i] = (axis_resize){.axis = axes->items[i], .size = size, .resized = size};
    }
}

/* As int64, for scalars or vectors. */
static value scaled_lengths(value sizes, value scales)
{
    value lengths = ir_multiply(ir_cast(sizes, ONR_TYPE_FLOAT64), scales);
    return ir_cast(rounded_if_approximate(lengths, scales), ONR_TYPE_INT64);
}

/* A usual scale keeps the size symbolic. */
static void apply_scale(const call *c, axis_resize *s, double scale)
{
    if (!(scale > 0 && scale <= INT32_MAX)) {
        graph_fail(c->graph, "a scale must be positive and below 2^31, but is %g", scale);
        return;
    }
    s->scale = ir_number(c->graph, ONR_TYPE_FLOAT64, scale);
    s->is_unscaled = scale == 1;
    s->may_keep_size = scale >= 1 && scale < 2;
    s->radius = constant_size(c, (int64_t)fmin(ceil((double)plain_radius(c) / scale), INT32_MAX));
    if (is_usual(scale)) {
        dim units = dim_times(s->size, (int64_t)(scale * SCALE_UNIT));
        s->resized = dim_divide_down(units, constant_size(c, SCALE_UNIT));
    } else {
        s->resized = size_of_scalar(c, scaled_lengths(ir_size(c->graph, s->size), s->scale));
    }
}

/* An input of exactly `count` entries, as a float64 vector. Data passes through integers, so that
 * it has no derivative, as a constant has none. */
static value setting(const call *c, value x, const char *what, int count)
{
    if (!x || !dim_is(element_count(x), count)) {
        return graph_fail(c->graph, "%s needs %d entries", what, count);
    }
    x = ir_cast(reshaped(x, constant_size(c, count)), ONR_TYPE_FLOAT64);
    value bits = ir_binary(OP_BIT_CAST, x, ir_integer(c->graph, ONR_TYPE_INT64, 0));
    return x->is_constant ? x : ir_binary(OP_BIT_CAST, bits, ir_scalar(x, 0));
}

/* What apply_scale() decides, for scales that are data. Each kind is also those before it. */
typedef enum scale_kind {
    SCALE_OF_ANY_KIND,
    SCALE_IS_VALID,
    SCALE_MAY_KEEP_SIZE,
    SCALE_IS_ONE
} scale_kind;

static value kinds_of(value scales)
{
    value one = ir_scalar(scales, 1);
    const value tests[] = {
        ir_binary(OP_AND, ir_binary(OP_LESS, ir_scalar(one, 0), scales),
                  ir_binary(OP_LESS_OR_EQUAL, scales, ir_scalar(one, INT32_MAX))),
        ir_binary(OP_EQUAL, ir_unary(OP_FLOOR, scales), one),
        ir_binary(OP_EQUAL, scales, one),
    };
    value kinds = ir_integer(scales->graph, ONR_TYPE_INT64, SCALE_OF_ANY_KIND);
    for (size_t i = 0; i < COUNT_OF(tests); i++) {
        kinds = ir_where(tests[i], ir_scalar(kinds, (double)(SCALE_IS_VALID + i)), kinds);
    }
    return kinds;
}

/* As one int64 vector: their kinds, the resized lengths, and any radii for antialiasing. */
static value facts_of_scales(const call *c, value scales, const axis_resize *resizes, int count)
{
    dim sizes[MAX_RANK];
    for (int i = 0; i < count; i++) {
        sizes[i] = resizes[i].size;
    }
    value radii = ir_unary(OP_CEIL, ir_divide(ir_scalar(scales, (double)plain_radius(c)), scales));
    const value facts[] = {
        kinds_of(scales), scaled_lengths(ir_sizes(c->graph, count, sizes), scales),
        ir_cast(ir_binary(OP_MINIMUM, radii, ir_scalar(radii, INT32_MAX)), ONR_TYPE_INT64)};
    return ir_concat(flag_attribute(c, "antialias", false) ? 3 : 2, facts, 0);
}

/* False if one is not valid. */
static bool apply_varying_scales(const call *c, value scales, axis_resize *resizes, int count)
{
    dim facts[3 * MAX_RANK] = {0};
    trace_force_sizes(c->trace, facts_of_scales(c, scales, resizes, count), facts, COUNT_OF(facts));
    bool may_keep_sizes = true;
    for (int i = 0; i < count && !graph_has_failed(c->graph); i++) {
        if (dim_less(facts[i], constant_size(c, SCALE_IS_VALID))) {
            return false;
        }
        axis_resize *s = &resizes[i];
        s->scale = ir_pick(scales, 0, i);
        s->is_unscaled = dim_is(facts[i], SCALE_IS_ONE);
        s->resized = s->is_unscaled ? s->size : dim_maximum(facts[count + i], constant_size(c, 0));
        s->radius = facts[2 * count + i];
        /* In this order, so that scales that change a size cost one guard. */
        may_keep_sizes = may_keep_sizes && dim_equal(s->resized, s->size) &&
                         !dim_less(facts[i], constant_size(c, SCALE_MAY_KEEP_SIZE));
        s->may_keep_size = may_keep_sizes;
    }
    return true;
}

/* Reading the scales themselves gives the message for one that is not valid. */
static void apply_scales(const call *c, value given, axis_resize *resizes, int count)
{
    value scales = setting(c, given, "scales", count);
    if (!scales->is_constant && apply_varying_scales(c, scales, resizes, count)) {
        return;
    }
    double numbers[MAX_RANK];
    trace_force_doubles(c->trace, scales, numbers, count);
    for (int i = 0; i < count && !graph_has_failed(c->graph); i++) {
        apply_scale(c, &resizes[i], numbers[i]);
    }
}

/* Gives every axis the least or the greatest of their scales. Halves round up. */
static void keep_aspect_ratio(axis_resize *resizes, int count, bool takes_least)
{
    dim to = NULL;
    dim from = NULL;
    for (const axis_resize *s = resizes; s < resizes + count; s++) {
        if (!dim_is(s->from, 0) && (!to || dim_less(dim_multiply(s->to, from),
                                                    dim_multiply(to, s->from)) == takes_least)) {
            to = s->to;
            from = s->from;
        }
    }
    for (axis_resize *s = resizes; s < resizes + count; s++) {
        s->to = to ? to : s->size;
        s->from = to ? from : s->size;
        dim doubled = dim_add(dim_times(dim_multiply(s->size, s->to), 2), s->from);
        s->resized = to ? dim_divide_down(doubled, dim_times(from, 2)) : s->size;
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
    for (int i = 0; i < count; i++) {
        if (dim_is_negative(sizes[i])) {
            graph_fail(c->graph, "sizes has a negative entry");
            return;
        }
        resizes[i].resized = resizes[i].to = sizes[i];
        resizes[i].from = resizes[i].size;
    }
    if (policy != 0) {
        keep_aspect_ratio(resizes, count, policy == 1);
    }
    for (axis_resize *s = resizes; s < resizes + count; s++) {
        s->is_unscaled = dim_equal(s->to, s->from);
    }
}

static void apply_region(const call *c, axis_resize *resizes, int count)
{
    value bounds = reshaped(setting(c, input(c, 1), "roi", 2 * count), constant_size(c, 2),
                            constant_size(c, count));
    value starts = ir_pick(bounds, 0, 0);
    value ends = ir_pick(bounds, 0, 1);
    dim is_whole[MAX_RANK];
    trace_force_sizes(c->trace,
                      ir_binary(OP_AND, ir_binary(OP_EQUAL, starts, ir_scalar(starts, 0)),
                                ir_binary(OP_EQUAL, ends, ir_scalar(ends, 1))),
                      is_whole, count);
    for (int i = 0; i < count && !graph_has_failed(c->graph); i++) {
        resizes[i].region[0] = ir_pick(starts, 0, i);
        resizes[i].region[1] = ir_pick(ends, 0, i);
        resizes[i].is_cropped = dim_is(is_whole[i], 0);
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
    if (transformation_of(c) == TF_CROP_AND_RESIZE) {
        apply_region(c, resizes, axes.count);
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
