/* A loop for each row of graph/ops/pointwise.def. */
#include "kernels/simd/loops.h"
#include "kernels/simd/transcendental.h"

typedef vector formula(vector x, vector y, vector z, vector a, vector b);

/* A splat is read from a vector with a step of zero, so that one loop serves every mixture. */
typedef struct cursor {
    const float *from[MAX_POINTWISE_OPERANDS];
    int64_t steps[MAX_POINTWISE_OPERANDS];
    float *to;
    vector a;
    vector b;
} cursor;

/* Over `vectors` vectors, or `count` floats if those are fewer. */
INLINE void advance(cursor *at, formula *value_of, int operand_count, int vectors, int64_t count)
{
    vector results[CHAINS];
    UNROLLED
    for (int chain = 0; chain < vectors; chain++) {
        vector x[MAX_POINTWISE_OPERANDS] = {0};
        UNROLLED
        for (int i = 0; i < operand_count; i++) {
            x[i] = load_some(at->from[i], count);
            at->from[i] += at->steps[i];
        }
        results[chain] = value_of(x[0], x[1], x[2], at->a, at->b);
    }
    UNROLLED
    for (int chain = 0; chain < vectors; chain++, at->to += LANES) {
        store_some(at->to, results[chain], count);
    }
}

INLINE void apply(formula *value_of, int operand_count, const pointwise_job *job)
{
    cursor at = {.a = splat(job->scalars[0]), .b = splat(job->scalars[1])};
    for (int64_t row = 0; row < job->rows; row++) {
        vector splats[MAX_POINTWISE_OPERANDS];
        UNROLLED
        for (int i = 0; i < operand_count; i++) {
            at.from[i] = job->operands[i].data + row * job->operands[i].row_stride;
            at.steps[i] = LANES;
            if (job->operands[i].is_splat) {
                splats[i] = splat(*at.from[i]);
                at.from[i] = (const float *)&splats[i];
                at.steps[i] = 0;
            }
        }
        at.to = job->output + row * job->output_stride;
        int64_t left = job->columns;
        for (; left >= CHAINS * LANES; left -= CHAINS * LANES) {
            advance(&at, value_of, operand_count, CHAINS, LANES);
        }
        for (; left > 0; left -= LANES) {
            advance(&at, value_of, operand_count, 1, left);
        }
    }
}

#define K(c) splat((float)(c))
#define PICK select_lanes
#define TRUTH(test) ((vector)((test) & (vector_mask)splat(1)))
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
#define TAN(x) each_lane(tanf, x)
#define ASIN(x) each_lane(asinf, x)
#define ACOS(x) each_lane(acosf, x)
#define ATAN(x) each_lane(atanf, x)
#define SINH(x) each_lane(sinhf, x)
#define COSH(x) each_lane(coshf, x)
#define ASINH(x) each_lane(asinhf, x)
#define ACOSH(x) each_lane(acoshf, x)
#define ATANH(x) each_lane(atanhf, x)
#define POW(x, y) each_lane_pair(powf, x, y)
#define FMOD(x, y) each_lane_pair(fmodf, x, y)
/* Only integers reach such a row, and they go to the reference kernels. */
#define NONE x

#define ROW(id, name, operand_count, typing, scalars, for_reals, for_integers)    \
    INLINE vector value_of_##id(vector x, vector y, vector z, vector a, vector b) \
    {                                                                             \
        const opcode op = OP_##id;                                                \
        (void)op, (void)y, (void)z, (void)a, (void)b;                             \
        return for_reals;                                                         \
    }                                                                             \
    INTERLEAVED static void loop_##id(const pointwise_job *job)                   \
    {                                                                             \
        apply(value_of_##id, operand_count, job);                                 \
    }
#include "graph/ops/pointwise.def"
#undef ROW

pointwise_loop *const FOR_ISA(pointwise_loops)[POINTWISE_COUNT] = {
#define ROW(id, ...) [OP_##id] = loop_##id,
#include "graph/ops/pointwise.def"
#undef ROW
};
