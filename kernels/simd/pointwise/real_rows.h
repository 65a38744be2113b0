/* A loop for each floating-point row of graph/ops/pointwise.def, and the functions that are built
 * alike for float and double. It is included once, by a file that has defined:
 *
 *     real, reals, real_mask    an element, a vector of them, and what comparing those gives
 *     REAL_LOOPS                the name of the table of loops
 *     DEFINE_REAL_LOOP          DEFINE_LOOP, or the like
 *     CHAINS_FOR(op)            the chains of a row's loop
 *     EPSILON, MULTIPLY_ADD, K, PICK, AT_LEAST, AT_MOST, ABS, FLOOR, CEIL, ROUND, SQRT
 *     EXP, EXPM1, LOG, LOG1P, TANH, ERF, SIN, COS
 *     exponential, arctangent_tail, general_power, exact_remainder */

#define TRUTH(test) ((reals)((test)&1))
#define NONE x

/* The size has no sign of its own. */
INLINE reals with_sign_of(reals x, reals size)
{
    return (reals)((real_mask)size | ((real_mask)x & (real_mask)K(-0.0)));
}

INLINE reals tangent(reals x)
{
    return SIN(x) / COS(x);
}

/* The angle of the point (x, y), which are not negative, with one division. */
INLINE reals first_quadrant_angle(reals x, reals y)
{
    const real_mask is_steep = y > x;
    const reals low = PICK(is_steep, x, y);
    const reals high = PICK(is_steep, y, x);
    /* Beyond the tangent of pi / 8, it is measured from pi / 4. */
    const real_mask is_turned = low > high * K(M_SQRT2 - 1);
    const reals slope = PICK(is_turned, low - high, low) / PICK(is_turned, low + high, high);
    const reals square = slope * slope;
    const reals angle = MULTIPLY_ADD(slope * square, arctangent_tail(square), slope) +
                        PICK(is_turned, K(M_PI_4), K(0));
    return PICK(is_steep, K(M_PI_2) - angle, angle);
}

INLINE reals other_leg(reals x)
{
    return SQRT((K(1) - x) * (K(1) + x));
}

INLINE reals arccosine(reals x)
{
    const reals angle = first_quadrant_angle(ABS(x), other_leg(x));
    return PICK(x < K(0), K(M_PI) - angle, angle);
}

/* Beyond this, e^-x is lost beside e^x. That overflows before its half does, so the next two then
 * take e^(x - 1). */
#define FAR_OUT K(40)

INLINE reals hyperbolic_sine(reals x)
{
    const real_mask is_far = ABS(x) > FAR_OUT;
    const reals grown = EXPM1(ABS(x) - PICK(is_far, K(1), K(0)));
    const reals near = K(0.5) * (grown + grown / (grown + K(1)));
    return with_sign_of(x, PICK(is_far, grown * K(M_E / 2), near));
}

INLINE reals hyperbolic_cosine(reals x)
{
    const real_mask is_far = ABS(x) > FAR_OUT;
    const reals grown = exponential(ABS(x) - PICK(is_far, K(1), K(0)));
    return PICK(is_far, grown * K(M_E / 2), K(0.5) * grown + K(0.5) / grown);
}

/* log(1 + excess), where that sum is about 2x. For a large x the excess would overflow. */
INLINE reals log_of_about_twice(reals x, reals excess)
{
    const real_mask is_large = x > K(0x1p56);
    return LOG1P(PICK(is_large, x, excess)) + PICK(is_large, K(M_LN2), K(0));
}

INLINE reals inverse_hyperbolic_sine(reals x)
{
    const reals excess = ABS(x) + x * x / (K(1) + SQRT(K(1) + x * x));
    return with_sign_of(x, log_of_about_twice(ABS(x), excess));
}

INLINE reals inverse_hyperbolic_cosine(reals x)
{
    const reals excess = (x - K(1)) + SQRT((x - K(1)) * (x + K(1)));
    return PICK(x < K(1), K(NAN), log_of_about_twice(x, excess));
}

/* A square or a cube is a product, whatever the other lanes need. */
INLINE reals power(reals x, reals y)
{
    const real_mask is_general = (y != K(2)) & (y != K(3));
    const reals product = x * x * PICK(y == K(3), x, K(1));
    return any_lane((vector_mask)is_general) ? PICK(is_general, general_power(x, y), product)
                                             : product;
}

/* While the quotient has digits to spare it is at most one too large, and a fused multiply-add
 * leaves the exact remainder. */
INLINE reals truncated_remainder(reals x, reals y)
{
#if defined(ISA_PLAIN)
    return exact_remainder(x, y);
#else
    const reals quotient = FLOOR(ABS(x) / ABS(y));
    if (any_lane((vector_mask) ~((quotient < K(1 / EPSILON)) & (ABS(y) < K(INFINITY))))) {
        return exact_remainder(x, y);
    }
    const reals rest = MULTIPLY_ADD(-quotient, ABS(y), ABS(x));
    return with_sign_of(x, rest + PICK(rest < K(0), ABS(y), K(0)));
#endif
}

#define TAN tangent
#define ASIN(x) with_sign_of(x, first_quadrant_angle(other_leg(x), ABS(x)))
#define ACOS arccosine
#define ATAN(x) with_sign_of(x, first_quadrant_angle(K(1), ABS(x)))
#define SINH hyperbolic_sine
#define COSH hyperbolic_cosine
#define ASINH inverse_hyperbolic_sine
#define ACOSH inverse_hyperbolic_cosine
#define ATANH(x) with_sign_of(x, K(0.5) * LOG1P(K(2) * ABS(x) / (K(1) - ABS(x))))
#define POW power
#define FMOD truncated_remainder

#define ROW(id, name, operand_count, typing, scalar_names, for_reals, for_integers)         \
    INLINE vector_bits value_of_##id(const vector_bits *operands, vector_bits first,        \
                                     vector_bits second)                                    \
    {                                                                                       \
        const opcode op = OP_##id;                                                          \
        const reals x = (reals)operands[0], y = (reals)operands[1], z = (reals)operands[2]; \
        const reals a = (reals)first, b = (reals)second;                                    \
        (void)op, (void)y, (void)z, (void)a, (void)b;                                       \
        return (vector_bits)(for_reals);                                                    \
    }                                                                                       \
    DEFINE_REAL_LOOP(loop_##id, value_of_##id,                                              \
                     ROW_FORM(sizeof(real), operand_count, TYPING_##typing, CHAINS_FOR(OP_##id)))
#include "graph/ops/pointwise.def"
#undef ROW

/* The other rows move bits, in the loops for integers. */
#define COMPUTES_REALS(typing) \
    ((typing) == TYPING_FLOATING || (typing) == TYPING_NUMERIC || (typing) == TYPING_COMPARISON)

pointwise_loop *const FOR_ISA(REAL_LOOPS)[POINTWISE_COUNT] = {
#define ROW(id, name, operand_count, typing, ...) \
    [OP_##id] = COMPUTES_REALS(TYPING_##typing) ? loop_##id : NULL,
#include "graph/ops/pointwise.def" /* NOLINT(readability-duplicate-include) */
#undef ROW
};
