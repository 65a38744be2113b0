/* The rows of the pointwise table, for double and for 64-bit integers. */
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/reference/kernels.h"

static double at_least(double x, double low)
{
    return x < low ? low : x;
}

static double at_most(double x, double high)
{
    return x > high ? high : x;
}

static int64_t signed_quotient(int64_t x, int64_t y)
{
    if (y == -1) {
        return (int64_t)(0 - (uint64_t)x);
    }
    return y == 0 ? 0 : x / y;
}

static uint64_t unsigned_quotient(uint64_t x, uint64_t y)
{
    return y == 0 ? 0 : x / y;
}

static uint64_t unsigned_power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent > 0; exponent /= 2) {
        result *= exponent % 2 ? base : 1;
        base *= base;
    }
    return result;
}

/* A negative power is a fraction, which truncates to zero unless the base is 1 or -1. */
static uint64_t signed_power(int64_t base, int64_t exponent)
{
    bool vanishes = exponent < 0 && base != 1 && base != -1;
    return vanishes ? 0 : unsigned_power((uint64_t)base, (uint64_t)exponent);
}

#define NONE 0
#define K(constant) ((double)(constant))
#define PICK(test, p, q) ((test) ? (p) : (q))
#define TRUTH(test) ((test) ? 1.0 : 0.0)
#define AT_LEAST at_least
#define AT_MOST at_most
#define ABS fabs
#define FLOOR floor
#define CEIL ceil
#define ROUND nearbyint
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
#define POW pow
#define FMOD fmod
#define U(p) ((uint64_t)(p))
#define QUOTIENT(p, q) _Generic((p), int64_t : signed_quotient, uint64_t : unsigned_quotient)(p, q)
#define REMAINDER(p, q) ((q) == 0 ? 0 : U(p) - U(QUOTIENT(p, q)) * U(q))
#define SHIFTED_LEFT(p, q) (U(q) < 64 ? U(p) << U(q) : 0)
#define SHIFTED_RIGHT(p, q) (U(q) < 64 ? (p) >> U(q) : (p) >> 63 >> 1)
#define POWER(p, q) _Generic((p), int64_t : signed_power, uint64_t : unsigned_power)(p, q)

/* NOLINTBEGIN(misc-redundant-expression): x != x is the table's test for NaN. */
static double apply_real(opcode op, double x, double y, double z, double a, double b)
{
    switch (op) {
#define ROW(id, name, operand_count, typing, scalars, real, integer) \
    case OP_##id:                                                    \
        return real;
#include "graph/ops/pointwise.def"
#undef ROW
    default:
        return NAN;
    }
}
/* NOLINTEND(misc-redundant-expression) */

#define ROW(id, name, operand_count, typing, scalars, real, integer) \
    case OP_##id:                                                    \
        return (int64_t)(integer);

static int64_t apply_signed(opcode op, int64_t x, int64_t y, int64_t z)
{
    switch (op) {
#include "graph/ops/pointwise.def" /* NOLINT(readability-duplicate-include) */
    default:
        return 0;
    }
}

static int64_t apply_unsigned(opcode op, uint64_t x, uint64_t y, uint64_t z)
{
    switch (op) {
#include "graph/ops/pointwise.def" /* NOLINT(readability-duplicate-include) */
    default:
        return 0;
    }
}

#undef ROW

enum {
    BLOCK = 128
};

/* Part of a row: where each of the call's views has it. Unused entries repeat the result's. */
typedef struct block {
    char *starts[1 + MAX_POINTWISE_OPERANDS];
    int64_t length;
} block;

static void compute_reals(const kernel_call *call, const block *part)
{
    const recipe *is = &call->node->is;
    double operands[MAX_POINTWISE_OPERANDS][BLOCK];
    for (int i = 0; i < MAX_POINTWISE_OPERANDS; i++) {
        int source = (int)smaller(i + 1, is->operand_count);
        const view *v = &call->views[source];
        load_doubles(v->type, part->starts[source], view_row_stride(v), part->length, operands[i]);
    }
    double a = is->double_count > 0 ? is->doubles[0] : 0;
    double b = is->double_count > 1 ? is->doubles[1] : 0;
    for (int64_t i = 0; i < part->length; i++) {
        operands[0][i] = apply_real(is->op, operands[0][i], operands[1][i], operands[2][i], a, b);
    }
    const view *result = &call->views[0];
    store_doubles(result->type, part->starts[0], view_row_stride(result), part->length,
                  operands[0]);
}

static void compute_integers(const kernel_call *call, const block *part)
{
    const recipe *is = &call->node->is;
    int64_t operands[MAX_POINTWISE_OPERANDS][BLOCK];
    for (int i = 0; i < MAX_POINTWISE_OPERANDS; i++) {
        int source = (int)smaller(i + 1, is->operand_count);
        const view *v = &call->views[source];
        load_integers(v->type, part->starts[source], view_row_stride(v), part->length, operands[i]);
    }
    bool is_unsigned = type_is_unsigned(call->views[is->operand_count].type);
    for (int64_t i = 0; i < part->length; i++) {
        int64_t x = operands[0][i];
        int64_t y = operands[1][i];
        int64_t z = operands[2][i];
        operands[0][i] =
            is_unsigned ? apply_unsigned(is->op, U(x), U(y), U(z)) : apply_signed(is->op, x, y, z);
    }
    const view *result = &call->views[0];
    store_integers(result->type, part->starts[0], view_row_stride(result), part->length,
                   operands[0]);
}

/* Where and BitCast only move elements, so they work on every type. */
static void move_elements(const kernel_call *call, const block *part)
{
    const int64_t size = (int64_t)onr_type_size(call->views->type);
    for (int64_t i = 0; i < part->length; i++) {
        int chosen = 1;
        if (call->node->is.op == OP_WHERE) {
            chosen = part->starts[1][i * view_row_stride(&call->views[1])] ? 2 : 3;
        }
        memmove(part->starts[0] + i * view_row_stride(call->views) * size,
                part->starts[chosen] + i * view_row_stride(&call->views[chosen]) * size,
                (size_t)size);
    }
}

typedef void block_function(const kernel_call *call, const block *part);

static block_function *function_for(const kernel_call *call)
{
    if (call->node->is.op == OP_WHERE || call->node->is.op == OP_BIT_CAST) {
        return move_elements;
    }
    const onr_type type = call->views[call->view_count - 1].type;
    return onr_type_is_floating(type) ? compute_reals : compute_integers;
}

static onr_status run_pointwise(const kernel_call *call)
{
    const view *result = &call->views[0];
    block_function *compute = function_for(call);
    int64_t length = view_row_length(result);
    int last = (int)larger(result->rank - 1, 0);
    int64_t position[MAX_RANK] = {0};
    do {
        for (position[last] = 0; position[last] < length; position[last] += BLOCK) {
            block part = {.length = smaller(BLOCK, length - position[last])};
            for (int i = 0; i <= MAX_POINTWISE_OPERANDS; i++) {
                part.starts[i] = i < call->view_count
                                     ? view_element(&call->views[i], result->rank, position)
                                     : part.starts[0];
            }
            compute(call, &part);
        }
    } while (position_advance(position, result->shape, result->rank, axes_between(0, last)));
    return ONR_OK;
}

const kernel reference_pointwise = {.name = "reference_pointwise", .run = run_pointwise};
