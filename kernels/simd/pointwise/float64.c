/* The rows of graph/ops/pointwise.def in float64. */
#include <float.h>

#include "kernels/simd/pointwise/double_math.h"
#include "kernels/simd/pointwise/row_loop.h"

typedef double real;
typedef doubles reals;
typedef double_mask real_mask;

#define REAL_LOOPS float64_loops
#define DEFINE_REAL_LOOP DEFINE_LOOP
#define CHAINS_FOR(op) ((op) >= OP_ADD && (op) != OP_POWER && (op) != OP_REMAINDER ? 1 : 0)

#define EPSILON DBL_EPSILON
#define MULTIPLY_ADD multiply_add_doubles
#define K(c) splat_double((double)(c))
#define PICK select_doubles
#define AT_LEAST doubles_at_least
#define AT_MOST doubles_at_most
#define ABS absolute_doubles
#define FLOOR floor_doubles
#define CEIL ceil_doubles
#define ROUND round_doubles
#define SQRT square_root_doubles
#define EXP double_exp
#define EXPM1 double_expm1
#define LOG double_log
#define LOG1P double_log1p
#define TANH double_tanh
#define ERF double_erf
#define SIN double_sin
#define COS double_cos
#define exponential double_exp
#define general_power double_pow
#define exact_remainder(x, y) each_double_pair(fmod, x, y)

/* (atan(x) - x) / x^3, from the square of an x up to tan(pi / 8). */
INLINE doubles arctangent_tail(doubles square)
{
    return DOUBLE_POLYNOMIAL(square, -0.33333333333333187, 0.19999999999951373,
                             -0.14285714279997683, 0.11111110774359585, -0.09090897514241597,
                             0.07692056138720277, -0.06663060068477539, 0.05847583509475954,
                             -0.05037981054237707, 0.03803211554365409, -0.017872809139353112);
}

#include "kernels/simd/pointwise/real_rows.h"
