/* The derivative of each row of graph/ops/pointwise.def. The Jacobian is diagonal, so one rule
 * serves as both JVP and VJP.
 *
 * Below, x is an operand, n is the node's own value, and t is the tangent or cotangent. A
 * derivative is written in terms of n where it can be, since the next layer keeps n anyway. Kinks
 * are as in PyTorch. */
#include <math.h>

#include "graph/autodiff/norm_subgradient.h"
#include "graph/build.h"
#include "graph/rules.h"

static value one_minus(value x)
{
    return ir_subtract(ir_scalar(x, 1), x);
}

static value square(value x)
{
    return ir_multiply(x, x);
}

static value above(value x, double bound)
{
    return ir_binary(OP_LESS, ir_scalar(x, bound), x);
}

/* t, with zeros where the test holds. A NULL test holds nowhere. */
static value except_where(value test, value t)
{
    return test ? ir_where(test, ir_scalar(t, 0), t) : t;
}

static value pass(opcode op, value x, value t, const double *scalars)
{
    return ir_pointwise(op, (value[]){x, t}, scalars);
}

static value times_row(opcode op, value x, value t, const double *scalars)
{
    return ir_multiply(t, ir_pointwise(op, &x, scalars));
}

/* Defines a derivative rule by a formula in which x is the operand at `index`, and the scalars are
 * a and b. */
#define DERIVATIVE(name, formula)                                 \
    static value name##_derivative(value n, int index, value t)   \
    {                                                             \
        value x = operand(n, index);                              \
        double a = n->is.double_count > 0 ? n->is.doubles[0] : 0; \
        double b = n->is.double_count > 1 ? n->is.doubles[1] : 0; \
        (void)x, (void)a, (void)b;                                \
        return formula;                                           \
    }

/* ---- Activations ---- */

/* The derivative of x * gate, where the gate is a sigmoid of something whose derivative is
 * `rate`. */
static value gated(value x, value gate, value rate)
{
    return ir_multiply(gate, ir_plus(ir_multiply(ir_multiply(x, rate), one_minus(gate)), 1));
}

static value gelu_tanh_factor(value x)
{
    const double scale = 2 * sqrt(M_2_PI);
    value argument = ir_multiply(x, ir_plus(ir_times(square(x), scale * 0.044715), scale));
    value rate = ir_plus(ir_times(square(x), 3 * scale * 0.044715), scale);
    return gated(x, ir_unary(OP_SIGMOID, argument), rate);
}

static value mish_factor(value x)
{
    value gate = ir_unary(OP_TANH, ir_unary(OP_SOFTPLUS, x));
    value rate = ir_multiply(one_minus(square(gate)), ir_unary(OP_SIGMOID, x));
    return ir_add(gate, ir_multiply(x, rate));
}

DERIVATIVE(relu, pass(OP_PASS_ABOVE, n, t, &(double){0}))
DERIVATIVE(leaky_relu, ir_where(above(x, 0), t, ir_times(t, a)))
DERIVATIVE(thresholded_relu, pass(OP_PASS_ABOVE, x, t, &a))
/* Zero at both bounds, as for hardtanh and ReLU6. */
DERIVATIVE(clip, pass(OP_PASS_BETWEEN, n, t, n->is.doubles))
DERIVATIVE(hard_sigmoid, pass(OP_PASS_HARD_SIGMOID, x, t, n->is.doubles))
DERIVATIVE(hard_swish, pass(OP_PASS_HARD_SWISH, x, t, NULL))
DERIVATIVE(shrink, pass(OP_PASS_BEYOND, x, t, &a))
DERIVATIVE(elu, times_row(OP_SELU_DERIVATIVE, x, t, (double[]){a, 1}))
DERIVATIVE(selu, times_row(OP_SELU_DERIVATIVE, x, t, n->is.doubles))
DERIVATIVE(celu, ir_where(above(x, 0), t, ir_multiply(t, ir_plus(ir_times(n, 1 / a), 1))))
DERIVATIVE(sigmoid, ir_multiply(t, ir_multiply(n, one_minus(n))))
DERIVATIVE(swish, times_row(OP_SWISH_DERIVATIVE, x, t, &a))
DERIVATIVE(gelu, times_row(OP_GELU_DERIVATIVE, x, t, NULL))
DERIVATIVE(gelu_tanh, ir_multiply(t, gelu_tanh_factor(x)))
DERIVATIVE(softplus, ir_multiply(t, ir_unary(OP_SIGMOID, x)))
DERIVATIVE(mish, ir_multiply(t, mish_factor(x)))
DERIVATIVE(softsign, ir_divide(t, square(ir_plus(ir_unary(OP_ABS, x), 1))))
DERIVATIVE(tanh, ir_multiply(t, one_minus(square(n))))

static value prelu_derivative(value n, int index, value t)
{
    value other = operand(n, 1 - index);
    return ir_where(above(operand(n, 0), 0), index == 0 ? t : ir_scalar(t, 0),
                    ir_multiply(t, other));
}

/* ---- The rows that those derivatives are built from, for second derivatives ---- */

static value swish_second_derivative(value x, double rate)
{
    value scaled = ir_times(x, rate);
    value gate = ir_unary(OP_SIGMOID, scaled);
    value bend = ir_plus(ir_multiply(scaled, one_minus(ir_times(gate, 2))), 2);
    return ir_multiply(ir_times(ir_multiply(gate, one_minus(gate)), rate), bend);
}

static value gelu_second_derivative(value x)
{
    value gaussian = ir_unary(OP_EXP, ir_times(square(x), -0.5));
    return ir_multiply(ir_times(gaussian, -0.5 * M_2_SQRTPI * M_SQRT1_2), ir_plus(square(x), -2));
}

/* An operand that is only compared has no derivative. */
DERIVATIVE(pass, index == 1 ? pass(n->is.op, operand(n, 0), t, n->is.doubles) : NULL)
DERIVATIVE(selu_derivative, except_where(above(x, 0), ir_multiply(t, n)))
DERIVATIVE(swish_derivative, ir_multiply(t, swish_second_derivative(x, a)))
DERIVATIVE(gelu_derivative, ir_multiply(t, gelu_second_derivative(x)))

static value pass_hard_swish_derivative(value n, int index, value t)
{
    if (index == 1) {
        return pass_derivative(n, index, t);
    }
    value change = ir_multiply(t, ir_times(operand(n, 1), 1.0 / 3));
    return pass(OP_PASS_BETWEEN, operand(n, 0), change, (double[]){-3, 3});
}

/* ---- Functions of one operand ---- */

DERIVATIVE(negate, ir_unary(OP_NEGATE, t))
DERIVATIVE(abs, ir_multiply(t, ir_unary(OP_SIGN, x)))
DERIVATIVE(reciprocal, ir_multiply(ir_unary(OP_NEGATE, t), square(n)))
DERIVATIVE(exp, ir_multiply(t, n))
DERIVATIVE(log, ir_divide(t, x))
DERIVATIVE(erf, ir_multiply(t, ir_times(ir_unary(OP_EXP, ir_times(square(x), -1)), M_2_SQRTPI)))
DERIVATIVE(sin, ir_multiply(t, ir_unary(OP_COS, x)))
DERIVATIVE(cos, ir_multiply(ir_unary(OP_NEGATE, t), ir_unary(OP_SIN, x)))
DERIVATIVE(tan, ir_multiply(t, ir_plus(square(n), 1)))
DERIVATIVE(asin, ir_divide(t, ir_unary(OP_SQRT, one_minus(square(x)))))
DERIVATIVE(acos, ir_divide(ir_unary(OP_NEGATE, t), ir_unary(OP_SQRT, one_minus(square(x)))))
DERIVATIVE(atan, ir_divide(t, ir_plus(square(x), 1)))
DERIVATIVE(sinh, ir_multiply(t, ir_unary(OP_COSH, x)))
DERIVATIVE(cosh, ir_multiply(t, ir_unary(OP_SINH, x)))
DERIVATIVE(asinh, ir_divide(t, ir_unary(OP_SQRT, ir_plus(square(x), 1))))
DERIVATIVE(acosh, ir_divide(t, ir_unary(OP_SQRT, ir_plus(square(x), -1))))
DERIVATIVE(atanh, ir_divide(t, one_minus(square(x))))

/* ---- Roots ---- */

/* A test for where n, a root or a power, is a norm that equals zero. NULL if n is not a norm. */
static value where_norm_vanishes(value n)
{
    double exponent = 0;
    const bool is_no_root =
        n->is.op == OP_POWER && ir_known_scalar(operand(n, 1), &exponent) && exponent >= 1;
    return !is_no_root && is_magnitude(operand(n, 0)) ? ir_binary(OP_EQUAL, n, ir_scalar(n, 0))
                                                      : NULL;
}

/* x, with ones where the test holds. The derivative is zeroed there anyway, and this keeps NaN out
 * of the higher derivatives. */
static value one_where(value test, value x)
{
    return test ? ir_where(test, ir_scalar(x, 1), x) : x;
}

static value sqrt_derivative(value n, int index, value t)
{
    (void)index;
    value vanishes = where_norm_vanishes(n);
    return except_where(vanishes, ir_divide(t, ir_times(one_where(vanishes, n), 2)));
}

/* ---- Arithmetic ---- */

DERIVATIVE(add, t)
DERIVATIVE(subtract, index == 0 ? t : ir_unary(OP_NEGATE, t))
DERIVATIVE(multiply, ir_multiply(t, operand(n, 1 - index)))
DERIVATIVE(where, index == 1 ? only_where(operand(n, 0), t) : except_where(operand(n, 0), t))

static value divide_derivative(value n, int index, value t)
{
    value gradient = ir_divide(t, operand(n, 1));
    return index == 0 ? gradient : ir_multiply(ir_unary(OP_NEGATE, gradient), n);
}

static value remainder_derivative(value n, int index, value t)
{
    value quotient = ir_divide(ir_subtract(n, operand(n, 0)), operand(n, 1));
    return index == 0 ? t : ir_multiply(t, ir_unary(OP_ROUND, quotient));
}

/* Where the formulas would give zero times infinity, the limits are zero. */
static value power_derivative(value n, int index, value t)
{
    value x = operand(n, 0);
    value y = operand(n, 1);
    value is_zero = ir_binary(OP_EQUAL, operand(n, 1 - index), ir_scalar(x, 0));
    if (index == 0) {
        value vanishes = where_norm_vanishes(n);
        value lowered =
            ir_binary(OP_POWER, one_where(vanishes, x), one_where(is_zero, ir_plus(y, -1)));
        return except_where(vanishes, ir_multiply(t, ir_multiply(y, lowered)));
    }
    return ir_multiply(t, ir_multiply(n, ir_unary(OP_LOG, one_where(is_zero, x))));
}

/* A tie gives half to each. */
static value extreme_derivative(value n, int index, value t)
{
    value own = operand(n, index);
    value other = operand(n, 1 - index);
    value loses =
        n->is.op == OP_MAXIMUM ? ir_binary(OP_LESS, own, other) : ir_binary(OP_LESS, other, own);
    return except_where(loses, ir_where(ir_binary(OP_EQUAL, own, other), ir_times(t, 0.5), t));
}

/* A bound that is reached takes it all, as for OP_CLIP, where a maximum would give a half. */
static value clamp_derivative(value n, int index, value t)
{
    value is_at_high = ir_binary(OP_LESS_OR_EQUAL, operand(n, 2), n);
    if (index == 2) {
        return only_where(is_at_high, t);
    }
    value is_at_low = ir_binary(OP_LESS_OR_EQUAL, n, operand(n, 1));
    return except_where(is_at_high,
                        index == 1 ? only_where(is_at_low, t) : except_where(is_at_low, t));
}

derivative_rule *derivative_of(opcode op)
{
    static derivative_rule *const by_opcode[POINTWISE_COUNT] = {
        [OP_RELU] = relu_derivative,
        [OP_LEAKY_RELU] = leaky_relu_derivative,
        [OP_PRELU] = prelu_derivative,
        [OP_THRESHOLDED_RELU] = thresholded_relu_derivative,
        [OP_CLIP] = clip_derivative,
        [OP_HARD_SIGMOID] = hard_sigmoid_derivative,
        [OP_HARD_SWISH] = hard_swish_derivative,
        [OP_SHRINK] = shrink_derivative,
        [OP_ELU] = elu_derivative,
        [OP_SELU] = selu_derivative,
        [OP_CELU] = celu_derivative,
        [OP_SIGMOID] = sigmoid_derivative,
        [OP_SWISH] = swish_derivative,
        [OP_GELU] = gelu_derivative,
        [OP_GELU_TANH] = gelu_tanh_derivative,
        [OP_SOFTPLUS] = softplus_derivative,
        [OP_MISH] = mish_derivative,
        [OP_SOFTSIGN] = softsign_derivative,
        [OP_TANH] = tanh_derivative,
        [OP_PASS_ABOVE] = pass_derivative,
        [OP_PASS_BETWEEN] = pass_derivative,
        [OP_PASS_BEYOND] = pass_derivative,
        [OP_PASS_HARD_SIGMOID] = pass_derivative,
        [OP_PASS_HARD_SWISH] = pass_hard_swish_derivative,
        [OP_SELU_DERIVATIVE] = selu_derivative_derivative,
        [OP_SWISH_DERIVATIVE] = swish_derivative_derivative,
        [OP_GELU_DERIVATIVE] = gelu_derivative_derivative,
        [OP_NEGATE] = negate_derivative,
        [OP_ABS] = abs_derivative,
        [OP_RECIPROCAL] = reciprocal_derivative,
        [OP_SQRT] = sqrt_derivative,
        [OP_EXP] = exp_derivative,
        [OP_LOG] = log_derivative,
        [OP_ERF] = erf_derivative,
        [OP_SIN] = sin_derivative,
        [OP_COS] = cos_derivative,
        [OP_TAN] = tan_derivative,
        [OP_ASIN] = asin_derivative,
        [OP_ACOS] = acos_derivative,
        [OP_ATAN] = atan_derivative,
        [OP_SINH] = sinh_derivative,
        [OP_COSH] = cosh_derivative,
        [OP_ASINH] = asinh_derivative,
        [OP_ACOSH] = acosh_derivative,
        [OP_ATANH] = atanh_derivative,
        [OP_ADD] = add_derivative,
        [OP_SUBTRACT] = subtract_derivative,
        [OP_MULTIPLY] = multiply_derivative,
        [OP_DIVIDE] = divide_derivative,
        [OP_REMAINDER] = remainder_derivative,
        [OP_POWER] = power_derivative,
        [OP_MINIMUM] = extreme_derivative,
        [OP_MAXIMUM] = extreme_derivative,
        [OP_CLAMP] = clamp_derivative,
        [OP_WHERE] = where_derivative,
    };
    return by_opcode[op];
}
