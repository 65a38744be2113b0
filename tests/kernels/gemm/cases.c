#include "tests/kernels/gemm/cases.h"

fixture fixture_for_depth(int64_t depth)
{
    return (fixture){.absolute = 1e-6 + 1e-7 * (double)depth};
}

value add_epilogue(fixture *f, value x, int axis, int which)
{
    sizes whole = {.rank = x->shape.rank};
    sizes per_column = whole;
    for (int i = 0; i < whole.rank; i++) {
        whole.of[i] = x->shape.sizes[i]->present;
        per_column.of[i] = i == axis ? whole.of[i] : 1;
    }
    sizes per_row = whole;
    per_row.of[0] = per_row.of[axis] = 1;
    value biased = ir_add(fixture_weight(f, per_column), x);
    value residual = axis == 1 ? fixture_image(f, whole) : fixture_input(f, whole);
    switch (which) {
    case 0:
        return ir_unary(OP_RELU, ir_add(biased, residual));
    case 1:
        return ir_pointwise(OP_CLIP, &biased, (const double[]){-0.5, 0.75});
    case 2:
        return ir_add(ir_unary(OP_HARD_SWISH, biased), fixture_input(f, whole));
    case 3:
        return ir_multiply(ir_unary(OP_SIGMOID, biased), ir_unary(OP_RELU, biased));
    case 4:
        return ir_add(ir_add(x, fixture_input(f, per_row)), ir_scalar(x, 3));
    case 5:
        return ir_subtract(ir_unary(OP_TANH, biased), x);
    case 6:
        return ir_add(x, x);
    default:
        return ir_binary(OP_LESS, ir_scalar(x, 0.125), biased);
    }
}
