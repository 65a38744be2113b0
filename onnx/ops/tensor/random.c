/* Operators that draw random numbers. The numbers depend on the run's number, and on the node's
 * seed or else the one in the options. ONNX leaves the generator open, so no other engine gives the
 * same, except for a seeded Dropout, whose masks its conformance cases fix. */
#include <math.h>

#include "base/tensor/types.h"
#include "graph/ops/host/mersenne_twister.h"
#include "onnx/trace/call.h"

/* 16-bit floats are too coarse to draw in. */
static onr_type type_to_draw(onr_type type)
{
    return type == ONR_TYPE_FLOAT64 ? type : ONR_TYPE_FLOAT32;
}

/* ---- Dropout ---- */

/* The mode was an attribute before opset 7, and has been an input since opset 12. */
static bool is_training(const call *c)
{
    if (c->dropout != ONNX_AS_IN_FILE) {
        return c->dropout == ONNX_FORCED_ON;
    }
    return input(c, 2) ? !dim_is(size_of_scalar(c, input(c, 2)), 0)
                       : c->opset < 7 && !flag_attribute(c, "is_test", false);
}

/* It stays a tensor, so that another ratio needs no other plan. NULL if nothing is dropped. */
static value dropout_ratio(const call *c, onr_type type)
{
    if (!is_training(c)) {
        return NULL;
    }
    if (input(c, 1) && !type_holds_fractions(input(c, 1)->type)) {
        return graph_fail(c->graph, "the ratio must be floating, not %s",
                          onr_type_name(input(c, 1)->type));
    }
    double ratio = floating_attribute(c, "ratio", 0.5F);
    if (input(c, 1) && !ir_known_scalar(as_scalar(input(c, 1)), &ratio)) {
        return ir_cast(as_scalar(input(c, 1)), type);
    }
    if (!(ratio >= 0 && ratio < 1)) {
        return graph_fail(c->graph, "the ratio must be at least 0 and below 1, but is %g", ratio);
    }
    return ratio == 0 ? NULL : ir_number(c->graph, type, ratio);
}

/* A trainer sets the mode itself, and needs a fresh mask in each step whatever the node's seed. */
static value kept_elements(const call *c, value ratio, const shape *s)
{
    const bool is_seeded = find_attribute(c, "seed") && c->dropout == ONNX_AS_IN_FILE;
    value drawn = is_seeded
                      ? ir_twister_uniform(c->graph, (uint32_t)integer_attribute(c, "seed", 0), s)
                      : draw_uniform(c, ratio->type, s);
    return ir_binary(OP_LESS_OR_EQUAL, ir_cast(ratio, drawn->type), drawn);
}

static value dropout(const call *c)
{
    value x = input(c, 0);
    onr_type mask_type = c->opset < 10 ? x->type : ONR_TYPE_BOOL;
    value ratio = dropout_ratio(c, type_to_draw(x->type));
    if (!ratio) {
        set_output(c, 1,
                   wants_output(c, 1) ? ir_broadcast(ir_integer(c->graph, mask_type, 1), &x->shape)
                                      : NULL);
        return x;
    }
    value is_kept = kept_elements(c, ratio, &x->shape);
    set_output(c, 1, ir_cast(is_kept, mask_type));
    value scale = ir_unary(OP_RECIPROCAL, ir_subtract(ir_scalar(ratio, 1), ratio));
    value scaled = compact_format_of(x->type)
                       ? clamp_to_type(ir_multiply(widened(x), scale), x->type)
                       : ir_multiply(x, ir_cast(scale, x->type));
    return ir_where(is_kept, ir_cast(scaled, x->type), ir_scalar(x, 0));
}

/* ---- Distributions ---- */

typedef value distribution(const call *c, onr_type type, const shape *s);

/* As draw_uniform(), with the bits of the node's seed in place of the seed in the options. */
static value draw_seeded(const call *c, onr_type type, const shape *s)
{
    value drawn = draw_uniform(c, type, s);
    if (!find_attribute(c, "seed") || graph_has_failed(c->graph)) {
        return drawn;
    }
    const double seed = floating_attribute(c, "seed", 0);
    int64_t bits = 0;
    memcpy(&bits, &seed, sizeof bits);
    dim one = c->graph->dims->one;
    const value parts[] = {ir_raise_rank(ir_integer(c->graph, ONR_TYPE_INT64, bits), 1),
                           ir_slice(operand(drawn, 0), 0, one, one, 1)};
    return graph_rebuild(c->graph, drawn, &(value){ir_concat(2, parts, 0)});
}

static value scale_and_shift(value x, double scale, double shift)
{
    return ir_plus(ir_times(x, scale), shift);
}

static value uniform(const call *c, onr_type type, const shape *s)
{
    double low = floating_attribute(c, "low", 0);
    return scale_and_shift(draw_seeded(c, type, s), floating_attribute(c, "high", 1) - low, low);
}

/* By the Box-Muller transform, from two uniform numbers for each. */
static value normal(const call *c, onr_type type, const shape *s)
{
    dim count = shape_product(c->graph, s, 0, s->rank);
    shape twice = shape_from_dims(c->graph, 1, (dim[]){dim_times(count, 2)});
    value pairs = draw_seeded(c, type, &twice);
    value above_zero = scale_and_shift(ir_slice(pairs, 0, constant_size(c, 0), count, 1), -1, 1);
    value radius = ir_unary(OP_SQRT, scale_and_shift(ir_unary(OP_LOG, above_zero), -2, 0));
    value angle = scale_and_shift(ir_slice(pairs, 0, count, count, 1), 2 * M_PI, -M_PI);
    value standard = ir_reshape(ir_multiply(radius, ir_unary(OP_COS, angle)), s);
    return scale_and_shift(standard, floating_attribute(c, "scale", 1),
                           floating_attribute(c, "mean", 0));
}

/* The shape and the default type are those of the input, if there is one. */
static value sample(const call *c, distribution *draw)
{
    value like = input(c, 0);
    onr_type type = type_attribute(c, "dtype", like ? like->type : ONR_TYPE_FLOAT32);
    if (!onr_type_is_floating(type)) {
        return graph_fail(c->graph, "dtype must be a floating-point type, not %s",
                          onr_type_name(type));
    }
    shape s = like ? like->shape : shape_argument(c, NO_INPUT);
    return graph_has_failed(c->graph) ? &c->graph->invalid
                                      : ir_cast(draw(c, type_to_draw(type), &s), type);
}

static value random_uniform(const call *c)
{
    return sample(c, uniform);
}

static value random_normal(const call *c)
{
    return sample(c, normal);
}

static value bernoulli(const call *c)
{
    value probabilities = ir_widen(input(c, 0));
    value is_one = ir_binary(OP_LESS, draw_seeded(c, probabilities->type, &probabilities->shape),
                             probabilities);
    return ir_cast(is_one, type_attribute(c, "dtype", input(c, 0)->type));
}

/* For each target, how many of its row's cumulative sums it has reached, by binary search. */
static value count_reached(const call *c, value sums, value targets)
{
    dim length = sums->shape.sizes[1];
    value last = ir_size(c->graph, dim_plus(length, -1));
    value reached = ir_broadcast(ir_scalar(last, 0), &targets->shape);
    int64_t reach = 1;
    while (!graph_has_failed(c->graph) && dim_less(constant_size(c, reach), length)) {
        reach *= 2;
    }
    for (int64_t step = reach / 2; step > 0; step /= 2) {
        value further = ir_binary(OP_MINIMUM, ir_plus(reached, (double)step), last);
        value passed = gather_along(sums, ir_plus(further, -1), 1);
        reached = ir_where(ir_binary(OP_LESS_OR_EQUAL, passed, targets), further, reached);
    }
    return reached;
}

static value multinomial(const call *c)
{
    const onr_type type = type_attribute(c, "dtype", ONR_TYPE_INT32);
    if (type != ONR_TYPE_INT32 && type != ONR_TYPE_INT64) {
        return graph_fail(c->graph, "dtype must be int32 or int64, not %s", onr_type_name(type));
    }
    value logits = ir_cast(input(c, 0), ONR_TYPE_FLOAT64);
    if (require_rank(logits, "the input", 2, 2) && dim_is(logits->shape.sizes[1], 0)) {
        return graph_fail(c->graph, "there are no classes to choose from");
    }
    value shifted = ir_subtract(logits, ir_reduce(OP_REDUCE_MAXIMUM, logits, axis_bit(1)));
    value sums = ir_cumulative(OP_CUMULATIVE_SUM, ir_unary(OP_EXP, shifted), 1);
    value total = ir_slice(sums, 1, dim_plus(sums->shape.sizes[1], -1), c->graph->dims->one, 1);
    const dim sizes[] = {sums->shape.sizes[0],
                         constant_size(c, positive_attribute(c, "sample_size", 1))};
    const shape s = shape_from_dims(c->graph, 2, sizes);
    value targets = ir_multiply(draw_seeded(c, ONR_TYPE_FLOAT64, &s), total);
    return ir_cast(count_reached(c, sums, targets), type);
}

#define RANDOM(name, input_count, builder, ...)                                    \
    OPERATOR(name, 1, ANY_TYPE, input_count, input_count, builder), NO_DERIVATIVE, \
        .is_random = true, ATTRIBUTES(INT("dtype"), FLOAT("seed"), __VA_ARGS__)

const operator_row random_operators[] = {
    {OPERATOR("Bernoulli", 15, FLOATING, 1, 1, bernoulli), NO_DERIVATIVE, .is_random = true,
     ATTRIBUTES(INT("dtype"), FLOAT("seed"))},
    {OPERATOR("Dropout", 1, FRACTIONAL, 1, 3, dropout), .settings = INPUT(1) | INPUT(2),
     .is_random = true, .inputs_since = 12, .extra_outputs = 1,
     ATTRIBUTES(INT("is_test", .before = 7), FLOAT("ratio", .before = 12), INT("seed", .since = 12),
                CONSUMED_INPUTS)},
    {OPERATOR("Multinomial", 7, FLOATING, 1, 1, multinomial), NO_DERIVATIVE, .is_random = true,
     ATTRIBUTES(INT("dtype"), FLOAT("seed"), INT("sample_size"))},
    {RANDOM("RandomNormal", 0, random_normal, FLOAT("mean"), FLOAT("scale"),
            INTS("shape", REQUIRED))},
    {RANDOM("RandomNormalLike", 1, random_normal, FLOAT("mean"), FLOAT("scale"))},
    {RANDOM("RandomUniform", 0, random_uniform, FLOAT("low"), FLOAT("high"),
            INTS("shape", REQUIRED))},
    {RANDOM("RandomUniformLike", 1, random_uniform, FLOAT("low"), FLOAT("high"))},
    {0},
};
