/* The rows of graph/ops/pointwise.def in float32. */
#include <float.h>

#include "kernels/simd/pointwise/double_math.h"
#include "kernels/simd/pointwise/row_loop.h"
#include "kernels/simd/transcendental.h"

typedef float real;
typedef vector reals;
typedef vector_mask real_mask;

#define REAL_LOOPS pointwise_loops
/* These are rare, and long enough to overlap by themselves. */
#define IS_LONG(op) \
    (((op) >= OP_TAN && (op) <= OP_ATANH) || (op) == OP_POWER || (op) == OP_REMAINDER)
#if defined(ISA_PLAIN)
#define CHAINS_FOR(op) (IS_LONG(op) ? 0 : 2)
#define DEFINE_REAL_LOOP DEFINE_LOOP
#else
#define CHAINS_FOR(op) (IS_LONG(op) ? 0 : CHAINS)
/* An epilogue has many short rows, so a formula's constants stay in registers across them. */
#define DEFINE_REAL_LOOP(name, value_of, ...)                                                    \
    INLINE void name##_row(const cursor *start, int64_t count)                                   \
    {                                                                                            \
        advance_along_row(*start, value_of, (row_form){__VA_ARGS__}, count);                     \
    }                                                                                            \
    INTERLEAVED static void name(const pointwise_job *job)                                       \
    {                                                                                            \
        apply_to_rows(job, (row_form){__VA_ARGS__}, name##_row, (vector_bits)K(job->scalars[0]), \
                      (vector_bits)K(job->scalars[1]));                                          \
    }
#endif

#define EPSILON FLT_EPSILON
#define MULTIPLY_ADD multiply_add
#define K(c) splat((float)(c))
#define PICK select_lanes
#define AT_LEAST at_least
#define AT_MOST at_most
#define ABS absolute
#define FLOOR floor_lanes
#define CEIL ceil_lanes
#define ROUND round_lanes
#define SQRT square_root
/* These rows add the exponential to 1, where a subnormal one would be lost anyway. */
#define IS_LOGISTIC(op) \
    ((op) == OP_SIGMOID || (op) == OP_SWISH || (op) == OP_SWISH_DERIVATIVE || (op) == OP_GELU_TANH)
#define EXP(x) (IS_LOGISTIC(op) ? vector_exp_normal(x) : vector_exp(x))
#define EXPM1 vector_expm1
#define LOG vector_log
#define LOG1P vector_log1p
#define TANH vector_tanh
#define ERF vector_erf
#define SIN vector_sin
#define COS vector_cos
#define exponential vector_exp_normal

/* (atan(x) - x) / x^3, from the square of an x up to tan(pi / 8). */
INLINE vector arctangent_tail(vector square)
{
    return POLYNOMIAL(square, -0.333329364F, 0.199772997F, -0.138737396F, 0.0804201726F);
}

#if defined(ISA_PLAIN)
#define general_power(x, y) each_lane_pair(powf, x, y)
#else
/* In double, so that a result which float32 holds is exact. */
INLINE vector_bits powers_of_first_half(vector_bits bases, vector_bits exponents)
{
    const doubles x = doubles_from_floats((vector)bases);
    const doubles y = doubles_from_floats((vector)exponents);
    const doubles size = double_exp(y * double_log(absolute_doubles(x)));
    return (vector_bits)floats_from_doubles(power_from_size(x, y, size));
}

INLINE vector general_power(vector x, vector y)
{
    return (vector)joined_halves(
        powers_of_first_half((vector_bits)x, (vector_bits)y),
        powers_of_first_half(second_half((vector_bits)x), second_half((vector_bits)y)));
}
#endif

#define exact_remainder(x, y) each_lane_pair(fmodf, x, y)

#include "kernels/simd/pointwise/real_rows.h"
