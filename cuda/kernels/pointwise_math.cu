/* The functions and macros that the formulas of graph/ops/pointwise.def use. `number` is the
 * compute type. */

template <class W> inline W at_least(W x, W low)
{
    return x < low ? low : x;
}

template <class W> inline W at_most(W x, W high)
{
    return x > high ? high : x;
}

inline u64 QUOTIENT(u64 x, u64 y)
{
    return y ? x / y : 0;
}

inline i64 QUOTIENT(i64 x, i64 y)
{
    return y == -1 ? (i64)(0 - (u64)x) : (y ? x / y : 0);
}

template <class W> inline u64 REMAINDER(W x, W y)
{
    return y ? (u64)x - (u64)QUOTIENT(x, y) * (u64)y : 0;
}

inline u64 POWER(u64 base, u64 exponent)
{
    u64 result = 1;
    for (; exponent; exponent >>= 1, base *= base) {
        result *= exponent & 1 ? base : 1;
    }
    return result;
}

/* A negative power truncates to zero, unless the base is 1 or -1. */
inline u64 POWER(i64 base, i64 exponent)
{
    return exponent >= 0 || base == 1 || base == -1 ? POWER((u64)base, (u64)exponent) : 0;
}

/* CUDA's pow() can fall just short of a whole result, which a cast to an integer then truncates. */
template <class W> inline W POW(W base, W exponent)
{
    if (exponent == 2) {
        return base * base;
    }
    const W result = pow(base, exponent);
    const W most_exact = sizeof(W) == 8 ? 0x1p53 : 0x1p24;
    const bool is_whole = base == rint(base) && exponent == rint(exponent) && exponent >= 0;
    if (!is_whole || !(fabs(base) > 1 && fabs(base) <= most_exact && fabs(result) <= most_exact)) {
        return result;
    }
    return (W)(i64)POWER((i64)base, (i64)exponent);
}

#define K(constant) ((number)(constant))
#define U(p) ((u64)(p))
#define PICK(test, p, q) ((test) ? (p) : (q))
#define SHIFTED_LEFT(p, q) (U(q) < 64 ? U(p) << U(q) : 0)
#define SHIFTED_RIGHT(p, q) (U(q) < 64 ? (p) >> U(q) : (p) >> 63 >> 1)
#define TRUTH(test) ((test) ? K(1) : K(0))
#define AT_LEAST at_least<number>
#define AT_MOST at_most<number>
#define ROUND rint
#define ABS fabs
#define FLOOR floor
#define CEIL ceil
#define SQRT sqrt
#define EXP exp
#define EXPM1 expm1
#define LOG log
#define LOG1P log1p
#define ERF erf
#define SIN sin
#define COS cos
#define TAN tan
#define ASIN asin
#define ACOS acos
#define ATAN atan
#define SINH sinh
#define COSH cosh
#define TANH tanh
#define ASINH asinh
#define ACOSH acosh
#define ATANH atanh
#define FMOD fmod
