/* Vectorized exp, log, tanh, erf, sin, cos and pow of doubles, to within a few units in the last
 * place. The coefficients are least-squares fits of the relative error at Chebyshev nodes. */
#ifndef KERNELS_SIMD_POINTWISE_DOUBLE_MATH_H
#define KERNELS_SIMD_POINTWISE_DOUBLE_MATH_H

#include "kernels/simd/pointwise/doubles.h"

/* The coefficients run from the constant term upward. The even and the odd powers after the first
 * are two chains, which halves the latency. */
INLINE doubles double_polynomial(doubles x, const double *coefficients, int count)
{
    const doubles square = x * x;
    doubles sums[2];
    UNROLLED
    for (int power = count - 1; power > 0; power--) {
        const doubles next = splat_double(coefficients[power]);
        sums[power % 2] =
            power + 2 < count ? multiply_add_doubles(sums[power % 2], square, next) : next;
    }
    return multiply_add_doubles(multiply_add_doubles(sums[0], x, sums[1]), x,
                                splat_double(coefficients[0]));
}

#define DOUBLE_POLYNOMIAL(x, ...)                       \
    double_polynomial(x, (const double[]){__VA_ARGS__}, \
                      sizeof((const double[]){__VA_ARGS__}) / sizeof(double))

INLINE doubles clamp_doubles(doubles x, double low, double high)
{
    return doubles_at_most(doubles_at_least(x, splat_double(low)), splat_double(high));
}

INLINE doubles copy_double_sign(doubles size, doubles x)
{
    return (doubles)((vector_words)absolute_doubles(size) | ((vector_words)x & DOUBLE_SIGN));
}

/* ---- Exponentials ---- */

/* ln 2 in two parts. The first has so few bits that its product with an exponent is exact. */
#define DOUBLE_LN2_HIGH 0x1.62e42fefa2p-1
#define DOUBLE_LN2_LOW 0x1.9ef35793c7673p-41

enum {
    DOUBLE_BIAS = 1023
};

/* x = n ln 2 + rest + correction, with |rest| at most about ln 2 / 2. */
typedef struct double_exp_range {
    vector_words biased; /* Its low bits are n plus the bias that was asked for. */
    doubles rest;
    doubles correction;
} double_exp_range;

INLINE double_exp_range reduce_double_exp_range(doubles x, int bias)
{
    const doubles shifter = splat_double(DOUBLE_SHIFTER + bias);
    const doubles shifted = multiply_add_doubles(x, splat_double(M_LOG2E), shifter);
    const doubles n = shifted - shifter;
    return (double_exp_range){(vector_words)shifted, x - n * DOUBLE_LN2_HIGH, n * -DOUBLE_LN2_LOW};
}

/* e^rest - 1 - rest */
INLINE doubles exp_tail(doubles rest)
{
    return rest * rest *
           DOUBLE_POLYNOMIAL(rest, 0.5, 0.16666666666666677, 0.04166666666666669,
                             0.008333333333321421, 0.0013888888888871818, 0.00019841269886592812,
                             2.480158735026085e-05, 2.755724378626284e-06, 2.75572517655509e-07,
                             2.510917189228809e-08, 2.0921626077614464e-09);
}

/* The bias is twice the usual one, for two factors reach both infinity and the subnormals. */
INLINE doubles times_power_of_two(doubles x, vector_words biased)
{
    const vector_words half = biased >> 1;
    return x * (doubles)(half << 52) * (doubles)((biased - half) << 52);
}

#define LEAST_EXPONENT (-750)
#define GREATEST_EXPONENT 710

INLINE doubles double_exp(doubles x)
{
    const double_exp_range parts = reduce_double_exp_range(
        clamp_doubles(x, LEAST_EXPONENT, GREATEST_EXPONENT), 2 * DOUBLE_BIAS);
    const doubles rest = parts.rest + parts.correction;
    return times_power_of_two(1 + (rest + exp_tail(rest)), parts.biased);
}

INLINE doubles double_expm1(doubles x)
{
    /* It works on halves, since 2^n alone may overflow where the result does not. */
    const double_exp_range parts =
        reduce_double_exp_range(clamp_doubles(x, -40, GREATEST_EXPONENT), DOUBLE_BIAS - 1);
    const doubles rest = parts.rest + parts.correction;
    const doubles half_scale = (doubles)(parts.biased << 52);
    const doubles half = multiply_add_doubles(rest + exp_tail(rest), half_scale, half_scale - 0.5);
    /* Halving would round a subnormal. */
    return select_doubles(absolute_doubles(x) < 0x1p-60, x, half + half);
}

INLINE doubles double_tanh(doubles x)
{
    const doubles grown = double_expm1(2 * doubles_at_most(absolute_doubles(x), splat_double(20)));
    return copy_double_sign(grown / (grown + 2), x);
}

/* erfc(x) is e^(-x (x + a smooth function of x / (x + 3))), which is fitted up to 6. */
INLINE doubles double_erf(doubles x)
{
    const doubles size = doubles_at_most(absolute_doubles(x), splat_double(6));
    const doubles rate = DOUBLE_POLYNOMIAL(
        size / (size + 3), 1.1283791670955126, -1.0901406828972773, -0.1651872531758236,
        0.24329810701511864, 0.11837064216729008, -0.14473657290632572, -0.16880995427067103,
        0.031714438535165215, 0.15679863957855192, 0.04771237516998944, -0.14762415496805856,
        -0.041307303342476266, -0.1791857867808471, 0.6217927957092387, -0.5461677233278069,
        0.15208438345509556);
    return copy_double_sign(double_expm1(-size * (size + rate)), x);
}

/* ---- Logarithms. With s = (m - 1) / (m + 1), log m is 2 atanh(s). ---- */

/* x = 2^n m, with m between sqrt(1/2) and sqrt(2). */
typedef struct double_log_range {
    doubles n;
    doubles m;
} double_log_range;

INLINE double_log_range reduce_double_log_range(doubles x)
{
    const vector_words root_of_half = (vector_words)splat_double(M_SQRT1_2);
    const double_mask is_subnormal = x < 0x1p-1022;
    const vector_words offset =
        (vector_words)select_doubles(is_subnormal, x * 0x1p54, x) - root_of_half;
    /* Flipping the sign adds 2048, and then the shift need not extend it. */
    const vector_words n =
        ((offset ^ DOUBLE_SIGN) >> 52) - 2048 - (vector_words)(is_subnormal & 54);
    return (double_log_range){doubles_from_small_integers(n),
                              (doubles)((offset & ((1ULL << 52) - 1)) + root_of_half)};
}

/* (2 atanh(s) - 2 s - 2 s^3 / 3) / s^5, from the square of s. */
INLINE doubles log_tail(doubles square)
{
    return DOUBLE_POLYNOMIAL(square, 0.4000000000000237, 0.28571428570052093, 0.22222222527291494,
                             0.18181783794026143, 0.15386781173104835, 0.13256310313071415,
                             0.13200673775260133);
}

/* y, unless x is zero, negative, infinite or a NaN. */
INLINE doubles with_limits_of_log(doubles x, doubles y)
{
    const doubles below = select_doubles(x == 0, splat_double(-INFINITY), splat_double(NAN));
    return select_doubles(x <= 0, below, select_doubles(x < INFINITY, y, x));
}

INLINE doubles double_log(doubles x)
{
    const double_log_range parts = reduce_double_log_range(x);
    const doubles f = parts.m - 1;
    const doubles s = f / (parts.m + 1);
    const doubles square = s * s;
    /* 2 s is f - s f, in which the larger term is exact. */
    const doubles loss = s * (f - square * (2.0 / 3 + square * log_tail(square)));
    return with_limits_of_log(x,
                              parts.n * DOUBLE_LN2_HIGH + (f - (loss - parts.n * DOUBLE_LN2_LOW)));
}

INLINE doubles double_log1p(doubles x)
{
    /* The correction is the sum's rounding error times the derivative of log. */
    const doubles sum = x + 1;
    const doubles correction = (x - (sum - 1)) / sum;
    return double_log(sum) +
           select_doubles(absolute_doubles(correction) < 1, correction, splat_double(0));
}

/* ---- Powers ---- */

/* x^y from |x|^y, with the special cases of C's pow(). */
INLINE doubles power_from_size(doubles x, doubles y, doubles size)
{
    const double_mask is_whole = floor_doubles(y) == y;
    const double_mask is_odd = is_whole & (floor_doubles(y * 0.5) != y * 0.5);
    const double_mask is_one =
        (y == 0) | (x == 1) | ((x == -1) & (absolute_doubles(y) == INFINITY));
    size = (doubles)((vector_words)size | ((vector_words)x & (vector_words)is_odd & DOUBLE_SIGN));
    size = select_doubles((x < 0) & (x > -INFINITY) & ~is_whole, splat_double(NAN), size);
    return select_doubles(is_one, splat_double(1), size);
}

#if defined(ISA_PLAIN)
#define double_pow(x, y) each_double_pair(pow, x, y)
#else
/* An unevaluated sum, which has about twice the digits. */
typedef struct double_pair {
    doubles high;
    doubles low;
} double_pair;

INLINE double_pair exact_product(doubles x, doubles y)
{
    const doubles high = x * y;
    return (double_pair){high, multiply_add_doubles(x, y, -high)};
}

/* x is zero, or no smaller than y. */
INLINE double_pair exact_sum(doubles x, doubles y)
{
    const doubles high = x + y;
    return (double_pair){high, (x - high) + y};
}

/* To about 64 bits, which the first two terms of the series need pairs for. */
INLINE double_pair extended_log(doubles x)
{
    const double_log_range parts = reduce_double_log_range(x);
    const doubles f = parts.m - 1;
    const double_pair divisor = exact_sum(splat_double(2), f);
    const doubles inverse = 1 / divisor.high;
    const doubles s = f * inverse;
    const doubles s_low = (multiply_add_doubles(-s, divisor.high, f) - s * divisor.low) * inverse;
    const double_pair square = exact_product(s, s);
    const double_pair cube = exact_product(s, square.high);
    const double_pair second = exact_product(cube.high, splat_double(2.0 / 3));
    const doubles second_low =
        second.low + cube.high * 0x1.5555555555555p-55 + (cube.low + s * square.low) * (2.0 / 3);
    const doubles rest = cube.high * square.high * log_tail(square.high) +
                         (2 * s_low * (1 + square.high) + parts.n * DOUBLE_LN2_LOW + second_low);
    const double_pair first = exact_sum(parts.n * DOUBLE_LN2_HIGH, 2 * s);
    const double_pair both = exact_sum(first.high, second.high);
    const double_pair whole = exact_sum(both.high, rest + (first.low + both.low));
    return (double_pair){with_limits_of_log(x, whole.high), whole.low};
}

/* The error before the last rounding is well under half a unit, so an exact power stays exact. */
INLINE doubles double_pow(doubles x, doubles y)
{
    const double_pair logarithm = extended_log(absolute_doubles(x));
    const double_pair exponent = exact_product(y, logarithm.high);
    const doubles bounded = clamp_doubles(exponent.high, LEAST_EXPONENT, GREATEST_EXPONENT);
    const doubles low =
        select_doubles(bounded == exponent.high, exponent.low + y * logarithm.low, splat_double(0));
    const double_exp_range parts = reduce_double_exp_range(bounded, 2 * DOUBLE_BIAS);
    const double_pair rest = exact_sum(parts.rest, parts.correction + low);
    const double_pair linear = exact_sum(splat_double(1), rest.high);
    const doubles size =
        linear.high + (exp_tail(rest.high) + (linear.low + rest.low * linear.high));
    return power_from_size(x, y, times_power_of_two(size, parts.biased));
}
#endif

/* ---- Sine and cosine ---- */

#if defined(ISA_PLAIN)
/* The range reduction needs a fused multiply-add. */
#define double_sin(x) each_double(sin, x)
#define double_cos(x) each_double(cos, x)
#else
/* The sine of x plus so many quarter turns. Pi / 2 is in three parts, so that a result near zero
 * keeps its digits. Where x is too large for that, libm computes the lane. */
INLINE doubles turned_sine(doubles x, int quarters, double (*exact)(double))
{
    const doubles shifted =
        multiply_add_doubles(x, splat_double(M_2_PI), splat_double(DOUBLE_SHIFTER));
    const doubles n = shifted - DOUBLE_SHIFTER;
    doubles rest = multiply_add_doubles(n, splat_double(-M_PI_2), x);
    rest = multiply_add_doubles(n, splat_double(-0x1.1a62633145c07p-54), rest);
    rest = multiply_add_doubles(n, splat_double(0x1.f1976b7ed8fbcp-110), rest);
    const doubles square = rest * rest;
    const doubles odd = DOUBLE_POLYNOMIAL(square, -0.1666666666666663, 0.008333333333322163,
                                          -0.00019841269829635886, 2.7557313638646975e-06,
                                          -2.5050750457922032e-08, 1.5896380489058125e-10);
    const doubles cosine = DOUBLE_POLYNOMIAL(
        square, 1, -0.5, 0.041666666666666595, -0.0013888888888873544, 2.480158728915706e-05,
        -2.755731426635828e-07, 2.0875712413598632e-09, -1.1359119378157048e-11);
    const doubles sine = select_doubles(x == 0, x, multiply_add_doubles(rest * square, odd, rest));
    const vector_words quadrant = (vector_words)shifted + quarters;
    const doubles size = select_doubles((quadrant & 1) == 0, sine, cosine);
    const doubles near = (doubles)((vector_words)size ^ quadrant >> 1 << 63);
    const double_mask is_far = absolute_doubles(x) > 0x1p32;
    return any_lane((vector_mask)is_far) ? select_doubles(is_far, each_double(exact, x), near)
                                         : near;
}

#define double_sin(x) turned_sine(x, 0, sin)
#define double_cos(x) turned_sine(x, 1, cos)
#endif

#endif
