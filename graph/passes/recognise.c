/* Recognises GELU, Swish, HardSwish, layer norm, RMS norm, RoPE and attention where exporters spell
 * them out in primitives.
 *
 * Each pattern is matched at its last node, and gives NULL if it is not there. Intermediate values
 * that have other users simply stay, so no pattern needs to count uses. Matchers take NULL as "no
 * match", which lets them nest. */
#include <math.h>
#include <string.h>

#include "graph/build.h"
#include "graph/composites/attention.h"
#include "graph/passes/passes.h"
#include "graph/rules.h"

/* ---- Matching ---- */

static bool is(value x, opcode op)
{
    return x && x->is.op == op;
}

/* The first operand, if x is this operator. */
static value inside(value x, opcode op)
{
    return is(x, op) ? operand(x, 0) : NULL;
}

/* Whether a constant matches a formula's, allowing for its type and for an exporter's few
 * digits. */
static bool is_near(value x, double actual, double expected)
{
    double tolerance = x->type == ONR_TYPE_FLOAT64 ? 1e-14 : 1e-6;
    return fabs(actual - expected) <= tolerance * fabs(expected);
}

/* If x is this commutative operator of a scalar and another operand, sets the scalar and returns
 * the other. */
static value beside_scalar(value x, opcode op, double *scalar)
{
    for (int side = 0; is(x, op) && side < 2; side++) {
        value other = operand(x, 1 - side);
        if (shapes_identical(&other->shape, &x->shape) &&
            ir_known_scalar(operand(x, side), scalar)) {
            return other;
        }
    }
    return NULL;
}

typedef struct scaled {
    value inner;
    double factor;
} scaled;

/* Takes off one multiplication or division by a scalar, if there is one. */
static scaled peel(value x)
{
    double scalar = 0;
    value inner = beside_scalar(x, OP_MULTIPLY, &scalar);
    if (inner) {
        return (scaled){inner, scalar};
    }
    inner = inside(x, OP_DIVIDE);
    if (inner && shapes_identical(&inner->shape, &x->shape) &&
        ir_known_scalar(operand(x, 1), &scalar)) {
        return (scaled){inner, 1 / scalar};
    }
    return (scaled){x, 1};
}

static value scaled_by(value x, double factor)
{
    scaled peeled = peel(x);
    return x && is_near(x, peeled.factor, factor) ? peeled.inner : NULL;
}

static value plus_one(value x)
{
    double scalar = 0;
    value other = beside_scalar(x, OP_ADD, &scalar);
    return scalar == 1 ? other : NULL;
}

static value squared(value x)
{
    return is(x, OP_MULTIPLY) && operand(x, 0) == operand(x, 1) ? operand(x, 0) : NULL;
}

/* ---- Gated activations: x times a function of x ---- */

static bool is_cube_of(value cube, value x)
{
    return is(cube, OP_MULTIPLY) && ((operand(cube, 1) == x && squared(operand(cube, 0)) == x) ||
                                     (operand(cube, 0) == x && squared(operand(cube, 1)) == x));
}

/* The x of 1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)). */
static value tanh_gate_input(value gate)
{
    value sum = scaled_by(inside(plus_one(gate), OP_TANH), sqrt(M_2_PI));
    for (int side = 0; is(sum, OP_ADD) && side < 2; side++) {
        if (is_cube_of(scaled_by(operand(sum, 1 - side), 0.044715), operand(sum, side))) {
            return operand(sum, side);
        }
    }
    return NULL;
}

/* `factor` * `other` * `gate`. The factor 1/2 may be on any of the three. */
static value match_gelu(double factor, value other, value gate)
{
    scaled opened = peel(gate);
    value exact = scaled_by(inside(plus_one(opened.inner), OP_ERF), M_SQRT1_2);
    value x = exact ? exact : tanh_gate_input(opened.inner);
    scaled linear = other == x ? (scaled){x, 1} : peel(other);
    if (!x || linear.inner != x || factor * opened.factor * linear.factor != 0.5) {
        return NULL;
    }
    return ir_unary(exact ? OP_GELU : OP_GELU_TANH, x);
}

static value match_swish(value x, value gate)
{
    if (x && inside(gate, OP_HARD_SIGMOID) == x && is_near(x, gate->is.doubles[0], 1.0 / 6) &&
        gate->is.doubles[1] == 0.5) {
        return ir_unary(OP_HARD_SWISH, x);
    }
    value argument = inside(gate, OP_SIGMOID);
    scaled linear = argument == x ? (scaled){x, 1} : peel(argument);
    return linear.inner == x ? ir_pointwise(OP_SWISH, &x, &linear.factor) : NULL;
}

static value match_gated(value n)
{
    scaled product = peel(n);
    for (int side = 0; is(product.inner, OP_MULTIPLY) && side < 2; side++) {
        value other = operand(product.inner, side);
        value gate = operand(product.inner, 1 - side);
        value found = match_gelu(product.factor, other, gate);
        found = found || product.inner != n ? found : match_swish(other, gate);
        if (found) {
            return found;
        }
    }
    return NULL;
}

/* ---- Normalisations ---- */

/* `centred` / `deviation`, where the latter is sqrt(mean(centred^2) + epsilon) over trailing axes.
 */
static value match_norm_quotient(value centred, value deviation)
{
    double epsilon = 0;
    value variance = beside_scalar(inside(deviation, OP_SQRT), OP_ADD, &epsilon);
    if (!variance || !centred || squared(inside(variance, OP_REDUCE_MEAN)) != centred) {
        return NULL;
    }
    axis_set axes = (axis_set)variance->is.integers[0];
    int first = __builtin_ctz(axes);
    if (axes != axes_between(first, centred->shape.rank)) {
        return NULL;
    }
    value x = inside(centred, OP_SUBTRACT);
    if (x && inside(operand(centred, 1), OP_REDUCE_MEAN) == x &&
        operand(centred, 1)->is.integers[0] == axes) {
        return ir_layer_norm(x, NULL, NULL, first, epsilon);
    }
    return ir_rms_norm(centred, NULL, first, epsilon);
}

static value match_norm(value n)
{
    if (is(n, OP_DIVIDE)) {
        return match_norm_quotient(operand(n, 0), operand(n, 1));
    }
    value found = NULL;
    for (int side = 0; is(n, OP_MULTIPLY) && !found && side < 2; side++) {
        found = match_norm_quotient(operand(n, side), inside(operand(n, 1 - side), OP_RECIPROCAL));
    }
    return found;
}

/* `norm` times or plus `parameter`, where the norm has no scale, or no bias, of its own yet. */
static value absorb_parameter(opcode op, value norm, value parameter)
{
    bool is_layer = is(norm, OP_LAYER_NORM);
    bool has_bias = is_layer && !ir_is_uniformly(operand(norm, 2), 0);
    if ((!is_layer && !is(norm, OP_RMS_NORM)) || has_bias) {
        return NULL;
    }
    int last = norm->shape.rank - 1;
    dim width = norm->shape.sizes[last];
    if (parameter->shape.rank == 0 || parameter->shape.rank > norm->shape.rank ||
        parameter->shape.sizes[parameter->shape.rank - 1] != width ||
        element_count(parameter) != width) {
        return NULL;
    }
    value x = operand(norm, 0);
    double epsilon = norm->is.doubles[0];
    if (op == OP_ADD) {
        return is_layer ? ir_layer_norm(x, operand(norm, 1), parameter, last, epsilon) : NULL;
    }
    if (!ir_is_uniformly(operand(norm, 1), 1)) {
        return NULL;
    }
    return is_layer ? ir_layer_norm(x, parameter, NULL, last, epsilon)
                    : ir_rms_norm(x, parameter, last, epsilon);
}

static value match_norm_parameter(value n)
{
    value found = NULL;
    for (int side = 0; (is(n, OP_MULTIPLY) || is(n, OP_ADD)) && !found && side < 2; side++) {
        found = absorb_parameter(n->is.op, operand(n, side), operand(n, 1 - side));
    }
    return found;
}

/* ---- Rotary embedding ---- */

/* Whether `part` is the first, or the second, half of the last axis of x. */
static bool is_half_of(value part, value x, int half)
{
    const int last = last_axis(x);
    if (inside(part, OP_SLICE) != x || !dim_is_constant(x->shape.sizes[last]) ||
        x->shape.sizes[last]->number % 2 != 0) {
        return false;
    }
    dim size = dim_constant(x->graph->dims, x->shape.sizes[last]->number / 2);
    return part == ir_slice(x, last, dim_times(size, half), size, 1);
}

/* The x of concat(-second half of x, first half of x). */
static value before_rotating_halves(value turned)
{
    if (!is(turned, OP_CONCAT) || turned->is.operand_count != 2 ||
        turned->is.integers[0] != last_axis(turned)) {
        return NULL;
    }
    value x = inside(operand(turned, 1), OP_SLICE);
    const bool matches = x && is_half_of(operand(turned, 1), x, 0) &&
                         is_half_of(inside(operand(turned, 0), OP_NEGATE), x, 1);
    return matches ? x : NULL;
}

/* If `product` is x times a table as wide, which leaves its shape as it is, that table. */
static value table_beside(value product, value x)
{
    for (int side = 0; is(product, OP_MULTIPLY) && side < 2; side++) {
        value other = operand(product, 1 - side);
        if (operand(product, side) == x && other->shape.rank > 0 &&
            other->shape.sizes[last_axis(other)] == x->shape.sizes[last_axis(x)] &&
            shapes_equal(&product->shape, &x->shape)) {
            return ir_raise_rank(other, x->shape.rank);
        }
    }
    return NULL;
}

static value match_rotary(value n)
{
    for (int choice = 0; is(n, OP_ADD) && choice < 4; choice++) {
        value product = operand(n, choice / 2);
        value turned = is(product, OP_MULTIPLY) ? operand(product, choice % 2) : NULL;
        value x = before_rotating_halves(turned);
        value sines = x ? table_beside(product, turned) : NULL;
        value cosines = sines ? table_beside(operand(n, 1 - choice / 2), x) : NULL;
        if (cosines) {
            return ir_rotary(x, cosines, sines, ROTARY_WIDE_TABLES);
        }
    }
    return NULL;
}

/* ---- Attention ---- */

/* The p of where(is_nan(p), 0, p). */
static value without_nans(value x)
{
    value p = inside(inside(x, OP_WHERE), OP_IS_NAN);
    bool matches = p && operand(x, 2) == p && ir_is_uniformly(operand(x, 1), 0) &&
                   shapes_identical(&p->shape, &x->shape);
    return matches ? p : NULL;
}

/* The transpose of x, through a reshape that only merges or splits the leading axes. */
static value transposed_back(value x)
{
    value swapped = inside(x, OP_RESHAPE);
    if (!is(swapped, OP_PERMUTE) ||
        swapped->shape.sizes[last_axis(swapped)] != x->shape.sizes[last_axis(x)] ||
        swapped->shape.sizes[last_axis(swapped) - 1] != x->shape.sizes[last_axis(x) - 1]) {
        return ir_transpose(x);
    }
    return ir_reshape(ir_transpose(swapped), &ir_transpose(x)->shape);
}

/* The scale may be applied to the scores, to the queries, or to the keys before or after their
 * transpose. */
static value build_attention(value scores, value mask, value values, bool zeroes_masked_rows)
{
    scaled product = peel(scores);
    scaled queries = peel(operand(product.inner, 0));
    scaled transposed = peel(operand(product.inner, 1));
    scaled keys = peel(transposed_back(transposed.inner));
    double scale = product.factor * queries.factor * transposed.factor * keys.factor;
    if (!isnormal(scale)) {
        return NULL;
    }
    return ir_attention(queries.inner, keys.inner, values,
                        mask && !ir_is_uniformly(mask, 0) ? mask : NULL, scale, zeroes_masked_rows);
}

static value match_attention(value n)
{
    value weights = inside(n, OP_MATMUL);
    value cleaned = without_nans(weights);
    value softmax = cleaned ? cleaned : weights;
    value scores = inside(softmax, OP_SOFTMAX);
    if (!scores || softmax->is.integers[0] != scores->shape.rank - 1) {
        return NULL;
    }
    if (is(peel(scores).inner, OP_MATMUL)) {
        return build_attention(scores, NULL, operand(n, 1), cleaned != NULL);
    }
    for (int side = 0; is(scores, OP_ADD) && side < 2; side++) {
        value product = operand(scores, side);
        if (is(peel(product).inner, OP_MATMUL) && shapes_equal(&product->shape, &scores->shape)) {
            return build_attention(product, operand(scores, 1 - side), operand(n, 1),
                                   cleaned != NULL);
        }
    }
    return NULL;
}

/* ---- Attention that reads a KV cache where it lies ---- */

enum {
    MAX_VIEWS = 6
};

/* The 16-bit tensor of which x is a widened copy, through at most so many views; or else x. */
static value stored_form(value x, int views)
{
    if (views > 0 && is_view(x->is.op)) {
        value stored = stored_form(operand(x, 0), views - 1);
        return stored == operand(x, 0) ? x : ir_tidy(graph_rebuild(x->graph, x, &stored));
    }
    return is_widening_cast(x) && !is_storage_cast(operand(x, 0)) ? operand(x, 0) : x;
}

/* If x [batch, heads, length, size] repeats each head of a tensor, that one. */
static value before_repeating_heads(value x)
{
    value repeated = inside(x, OP_RESHAPE);
    value own = inside(repeated, OP_BROADCAST);
    if (!own || x->shape.rank != 4 || own->shape.rank != 5) {
        return NULL;
    }
    shape expected = own->shape;
    expected.sizes[2] = repeated->shape.sizes[2];
    const bool matches = dim_is_always(own->shape.sizes[2], 1) &&
                         shapes_equal(&expected, &repeated->shape) &&
                         dim_equal(x->shape.sizes[0], expected.sizes[0]) &&
                         dim_equal(x->shape.sizes[2], expected.sizes[3]) &&
                         dim_equal(x->shape.sizes[3], expected.sizes[4]);
    return matches ? ir_squeeze(own, axis_bit(2)) : NULL;
}

static value without_copies(value n)
{
    if (!is(n, OP_ATTENTION)) {
        return n;
    }
    attention_form form = attention_form_of(n);
    value *pair = &form.operands[ATTENTION_KEYS];
    value own[2];
    for (int i = 0; i < 2; i++) {
        pair[i] = stored_form(pair[i], MAX_VIEWS);
        own[i] = before_repeating_heads(pair[i]);
    }
    dim heads = form.operands[ATTENTION_QUERIES]->shape.sizes[1];
    if (!own[0] || !own[1] || !dim_equal(own[0]->shape.sizes[1], own[1]->shape.sizes[1]) ||
        !dim_equal(pair[0]->shape.sizes[1], heads) || dim_is(heads, 0)) {
        return ir_attend(&form);
    }
    memcpy((void *)pair, (const void *)own, sizeof own);
    attention_group_heads(&form);
    return ir_reshape(ir_attend(&form), &n->shape);
}

value recognise_node(void *argument, value original, value n)
{
    (void)argument;
    (void)original;
    static value (*const patterns[])(value) = {match_gated, match_norm, match_norm_parameter,
                                               match_rotary, match_attention};
    for (size_t i = 0; onr_type_is_floating(n->type) && i < COUNT_OF(patterns); i++) {
        value found = patterns[i](n);
        if (found) {
            return ir_broadcast(without_copies(found), &n->shape);
        }
    }
    return without_copies(n);
}

void recognise(computation *c)
{
    computation_rewrite(c, recognise_node, NULL);
}
