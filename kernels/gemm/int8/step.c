#include "kernels/gemm/int8/step.h"

#include "kernels/gemm/int8/operands.h"
#include "kernels/workspace.h"
#include "runtime/compile/weights.h"

static placement lower_vector(lowering *l, value x)
{
    const axis_order order = order_row_major();
    /* A scalar that is broadcast to all the columns is expanded once, not in each run. */
    return x->is.op == OP_BROADCAST && lower_is_weight(l, x) ? lower_packed(l, x, &dense_packer, 0)
                                                             : lower_operand_in(l, x, &order);
}

void lower_int8_step(const simd *isa, const int8_gemm_loops *words, lowering *l, const group *fused,
                     const kernel *k, const placement *operands)
{
    value x = fused->anchor;
    const int8_matmul parts = int8_matmul_of(x);
    const axis_order order = order_with_innermost(x->shape.rank, column_axis(x));
    const placement output = lower_result(l, fused->result, &order);
    step_views views = {3, {placement_arranged(&output, &order), operands[0], operands[1]}};
    int8_step made = {.after.rest.isa = isa,
                      .words = words,
                      .post_ops = {.stage = parts.stage,
                                   .b_shift = weight_shift(operand(x, INT8_B)->type),
                                   .numbers = parts.numbers}};
    for (int i = INT8_A_ZERO; i < x->is.operand_count; i++) {
        value given = operand(x, i);
        if ((i == INT8_B_ZEROS && is_vector_of(given, made.post_ops.b_shift)) ||
            (i == INT8_BIAS && is_vector_of(given, 0))) {
            continue;
        }
        made.views[i] = views.count;
        views.placements[views.count++] =
            i == INT8_RESIDUAL ? lower_operand_in(l, given, &order) : lower_vector(l, given);
    }
    program_compile(&made.after.rest, l, fused, 0, x, &order, &views);
    lower_emit(l, k, x, &made, sizeof made, views.placements, views.count);
}

static void *element_of(const view *v, int64_t index)
{
    return address_of(v->data, v->type, index);
}

static const void *operand_at(const kernel_call *call, matmul_operand which, int64_t index)
{
    const int found = ((const int8_step *)call->parameters)->views[which];
    return found ? element_of(&call->views[found], index) : NULL;
}

int8_epilogue int8_epilogue_at(const kernel_call *call, int64_t row, int64_t column)
{
    int8_epilogue post_ops = ((const int8_step *)call->parameters)->post_ops;
    post_ops.a_zero = *(const uint8_t *)operand_at(call, INT8_A_ZERO, 0);
    post_ops.b_zeros = operand_at(call, INT8_B_ZEROS, column);
    post_ops.bias = operand_at(call, INT8_BIAS, column);
    post_ops.scales = operand_at(call, INT8_SCALES, column);
    post_ops.offsets = operand_at(call, INT8_OFFSETS, column);
    post_ops.stride = call->views->shape[call->views->rank - 1];
    post_ops.residual = operand_at(call, INT8_RESIDUAL, row * post_ops.stride + column);
    post_ops.output = element_of(call->views, row * post_ops.stride + column);
    return post_ops;
}
