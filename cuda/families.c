#include "cuda/families.h"

int cuda_place_operands(lowering *l, value x, placement *placements)
{
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand(l, operand(x, i));
    }
    return 1 + x->is.operand_count;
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
