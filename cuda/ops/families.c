#include "cuda/ops/families.h"

int cuda_place_operands(lowering *l, value x, placement *placements)
{
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand(l, operand(x, i));
    }
    return 1 + x->is.operand_count;
}

int cuda_place_row_major(lowering *l, value x, placement *placements)
{
    const int count = cuda_place_operands(l, x, placements);
    const axis_order order = order_row_major();
    placements[0] = lower_result(l, x, &order);
    return count;
}

int cuda_place_like_first(lowering *l, value x, placement *placements)
{
    const int count = cuda_place_operands(l, x, placements);
    const axis_order order = order_like_operands(&x->shape, placements + 1, 1);
    placements[0] = lower_result(l, x, &order);
    return count;
}

void cuda_emit(lowering *l, const kernel *k, value x, const gpu_function *function,
               const placement *placements, int count)
{
    lower_emit(l, k, x, (const void *)&function, sizeof(const gpu_function *), placements, count);
}

bool cuda_require(value x, library_name which)
{
    onr_status status = library_load(which);
    if (status != ONR_OK) {
        graph_fail_with(x->graph, status, "%s", onr_last_error());
    }
    return status == ONR_OK;
}
