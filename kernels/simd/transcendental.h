/* Vectorized exp, log, tanh, erf, sin and cos, to within a few units in the last place. The
 * coefficients are minimax fits of the relative error over each stated interval. */
#ifndef KERNELS_SIMD_TRANSCENDENTAL_H
#define KERNELS_SIMD_TRANSCENDENTAL_H

#include "kernels/simd/vector.h"

/* The coefficients run from the constant term upward. */
INLINE vector horner(vector x, const float *coefficients, int count)
{
    vector sum = splat(coefficients[count - 1]);
    UNROLLED
    for (int power = count - 2; power >= 0; power--) {
        sum = multiply_add(sum, x, splat(coefficients[power]));
    }
    return sum;
}

#define POLYNOMIAL(x, ...) \
    horner(x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

INLINE vector clamp(vector x, float low, float high)
{
    return at_most(at_least(x, splat(low)), splat(high));
}

/* ln 2 in two parts. The first has so few bits that its product with an exponent is exact. */
#define LN2_HIGH 0.693359375F
#define LN2_LOW (-2.12194440e-4F)

/* The range reduction of exp: x = n ln 2 + rest, with |rest| at most ln 2 / 2. */
typedef struct exp_range {
    vector_bits biased; /* Its low bits are n plus the bias that was asked for. */
    vector rest;
} exp_range;

INLINE exp_range reduce_exp_range(vector x, float bias)
{
    /* Floats of this magnitude are integers, so adding it rounds. */
    vector shifter = splat(0x1.8p23F + bias);
    vector shifted = multiply_add(x, splat(1.44269504F), shifter);
    vector n = shifted - shifter;
#if defined(ISA_PLAIN)
    vector rest = (x - n * LN2_HIGH) - n * LN2_LOW;
#else
    /* The fused multiply-add rounds once, and ln 2 happens to be very near a float. */
    vector rest = multiply_add(n, splat(-(LN2_HIGH + LN2_LOW)), x);
#endif
    return (exp_range){(vector_bits)shifted, rest};
}

/* 2 to the power of (the low bits - 127). */
INLINE vector power_of_two(vector_bits biased)
{
    return (vector)(biased << 23);
}

/* Times `scale`, a power of two. */
INLINE vector exp_of_rest(vector rest, float scale)
{
    return POLYNOMIAL(rest, scale, scale * 0.999999702F, scale * 0.499991477F, scale * 0.166676372F,
                      scale * 0.0418980978F, scale * 0.00829028338F);
}

INLINE vector vector_exp(vector x)
{
    /* Two factors reach both infinity and the subnormals. */
    exp_range parts = reduce_exp_range(clamp(x, -105, 89), 2 * 127);
    vector_bits half = parts.biased >> 1;
    /* Arithmetic that gives a subnormal is slow. Adding the least normal float rounds alike, and
     * its bits come off again as an integer. */
    vector lift = select_lanes(x < splat(-87.34F), splat(0x1p-126F), splat(0));
    vector lifted = multiply_add(exp_of_rest(parts.rest, 1) * power_of_two(half),
                                 power_of_two(parts.biased - half), lift);
    return (vector)((vector_bits)lifted - (vector_bits)lift);
}

/* Cheaper, since a result below 2e-38 is zero. */
INLINE vector vector_exp_normal(vector x)
{
    exp_range parts = reduce_exp_range(clamp(x, -87.3F, 89), 126);
    return exp_of_rest(parts.rest, 2) * power_of_two(parts.biased);
}

/* For x at most zero. What would be near or among the slow subnormals is zero. */
INLINE vector vector_exp_negative(vector x)
{
    exp_range parts = reduce_exp_range(x, 127);
    vector y = exp_of_rest(parts.rest, 1) * power_of_two(parts.biased);
    return zero_below(x, -80, y);
}

INLINE vector vector_expm1(vector x)
{
    /* It works on halves, since 2^n alone may overflow where the result does not. */
    exp_range parts = reduce_exp_range(clamp(x, -20, 89), 126);
    vector rest = parts.rest;
    vector curve =
        POLYNOMIAL(rest, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836653821F, 0.00138825178F);
    vector half_scale = power_of_two(parts.biased);
    vector half =
        multiply_add(multiply_add(rest * rest, curve, rest), half_scale, half_scale - 0.5F);
    return half + half;
}

INLINE vector vector_log(vector x)
{
    /* x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). */
    const uint32_t root_of_half = 0x3f3504f3;
    vector_mask is_subnormal = x < splat(0x1p-126F);
    vector_bits offset = (vector_bits)select_lanes(is_subnormal, x * 0x1p24F, x) - root_of_half;
    vector n = __builtin_convertvector(((vector_mask)offset >> 23) - (is_subnormal & 24), vector);
    vector f = (vector)((offset & 0x7fffffU) + root_of_half) - 1.0F;
    vector curve =
        POLYNOMIAL(f, -0.499999881F, 0.333333254F, -0.250015825F, 0.200019747F, -0.166090816F,
                   0.141818136F, -0.132429853F, 0.129044995F, -0.0762186348F);
    vector small = multiply_add(f * f, curve, n * LN2_LOW) + f;
    vector y = select_lanes(x < splat(INFINITY), multiply_add(n, splat(LN2_HIGH), small), x);
    return select_lanes(x <= splat(0), select_lanes(x == splat(0), splat(-INFINITY), splat(NAN)),
                        y);
}

INLINE vector vector_log1p(vector x)
{
    /* The correction is the sum's rounding error times the derivative of log. */
    vector sum = x + 1.0F;
    vector correction = (x - (sum - 1.0F)) / sum;
    return vector_log(sum) + select_lanes(is_nan(correction), splat(0), correction);
}

/* The next two are rational approximations, which are just over 1 where their argument is
 * clamped. */
INLINE vector vector_tanh(vector x)
{
    x = clamp(x, -10, 10);
    vector square = x * x;
    vector above =
        POLYNOMIAL(square, 1, 0.133797199F, 0.00349403685F, 2.05835167e-05F, 1.33191165e-08F);
    vector below =
        POLYNOMIAL(square, 1, 0.467130363F, 0.0258710813F, 0.000328309659F, 7.76203876e-07F);
    return clamp(x * above / below, -1, 1);
}

INLINE vector vector_erf(vector x)
{
    x = clamp(x, -4.2F, 4.2F);
    vector square = x * x;
    vector above = POLYNOMIAL(square, 1.12837911F, 0.190406889F, 0.0527487844F, 0.00376563706F,
                              0.000284883456F, 2.05008769e-06F);
    vector below = POLYNOMIAL(square, 1, 0.502076447F, 0.114109293F, 0.0149692567F, 0.00116254087F,
                              3.80917554e-05F);
    return clamp(x * above / below, -1, 1);
}

/* The sine of x - turns * pi, with the sign changed where `odd` has its lowest bit set. Pi is in
 * three parts, so that a result near zero keeps its digits. The polynomial is Taylor's. */
INLINE vector sine_of_rest(vector x, vector turns, vector_bits odd)
{
    vector rest = multiply_add(turns, splat(-3.14159274e+00F), x);
    rest = multiply_add(turns, splat(8.74227766e-08F), rest);
    rest = multiply_add(turns, splat(3.43024902e-15F), rest);
    vector square = rest * rest;
    vector tail = POLYNOMIAL(square, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880,
                             -1.0F / 39916800, 1.0F / 6227020800.0F);
    vector sine = clamp(multiply_add(rest * square, tail, rest), -1, 1);
    return (vector)((vector_bits)sine ^ odd << 31);
}

/* That range reduction needs a fused multiply-add and a small enough argument. Otherwise libm
 * computes the lane. */
INLINE vector exact_if_large(vector near, float (*exact)(float), vector x)
{
#if defined(ISA_PLAIN)
    (void)near;
    return each_lane(exact, x);
#else
    vector_mask is_far = absolute(x) > 0x1p17F;
    return across_lanes(plus, select_lanes(is_far, splat(1), splat(0))) > 0
               ? select_lanes(is_far, each_lane(exact, x), near)
               : near;
#endif
}

INLINE vector vector_sin(vector x)
{
    vector size = absolute(x);
    vector shifted = multiply_add(size, splat((float)M_1_PI), splat(0x1.8p23F));
    vector_bits odd = (vector_bits)shifted ^ (vector_bits)x >> 31;
    return exact_if_large(sine_of_rest(size, shifted - 0x1.8p23F, odd), sinf, x);
}

INLINE vector vector_cos(vector x)
{
    vector size = absolute(x);
    vector turns = floor_lanes(size * (float)M_1_PI);
    vector_bits odd = (vector_bits)(turns + 0x1.8p23F) + 1;
    return exact_if_large(sine_of_rest(size, turns + 0.5F, odd), cosf, x);
}

#endif
