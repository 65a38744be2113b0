/* MatMul and Gemm. */
#include <math.h>

#include "base/tensor/types.h"
#include "onnx/trace/call.h"

static value matmul(const call *c)
{
    return ir_matmul(input(c, 0), input(c, 1));
}

static value matrix(const call *c, int index, const char *what, const char *transposed)
{
    value x = input(c, index);
    if (!require_rank(x, what, 2, 2)) {
        return &c->graph->invalid;
    }
    return flag_attribute(c, transposed, false) ? ir_swap_axes(x, 0, 1) : x;
}

static value scaled(value x, onr_type working, double factor)
{
    x = ir_cast(x, working);
    return factor == 1 ? x : ir_times(x, factor);
}

static value gemm(const call *c)
{
    double alpha = floating_attribute(c, "alpha", 1);
    double beta = floating_attribute(c, "beta", 1);
    value a = matrix(c, 0, "A", "transA");
    value product = ir_matmul(a, matrix(c, 1, "B", "transB"));
    onr_type type = product->type;
    bool needs_fractions = type_is_integer(type) && (alpha != trunc(alpha) || beta != trunc(beta));
    onr_type working = needs_fractions ? ONR_TYPE_FLOAT64 : type;
    value y = scaled(product, working, alpha);
    value bias = input(c, 2);
    if (bias && beta != 0 && require_broadcasts_to(bias, "C", &y->shape)) {
        y = ir_add(y, scaled(bias, needs_fractions ? working : bias->type, beta));
    }
    return ir_cast(y, type);
}

const operator_row matrix_operators[] = {
    {OPERATOR("Gemm", 1, NUMERIC, 2, 3, gemm), .parameters = INPUT(0) | INPUT(1) | INPUT(2),
     ATTRIBUTES(FLOAT("alpha"), FLOAT("beta"), INT("transA"), INT("transB"),
                INT("broadcast", .before = 7))},
    {OPERATOR("MatMul", 1, NUMERIC, 2, 2, matmul)},
    {0},
};
