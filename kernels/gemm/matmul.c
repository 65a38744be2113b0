/* Matmul in float32, batched and with broadcasting, on the GEMM driver. */
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"

void describe_matmul(const kernel_call *call, gemm *g)
{
    const view *result = &call->views[0];
    const view *a = &call->views[1];
    const view *b = &call->views[2];
    const int row_axis = result->rank - 2;
    for (int axis = 0; axis <= row_axis; axis++) {
        lattice_append(&g->rows, result->shape[axis], a->strides[axis]);
    }
    /* Inner batch axes along which B is broadcast are merged into the rows. */
    int batch_axes = row_axis;
    while (batch_axes > 0 && b->shape[batch_axes - 1] == 1) {
        batch_axes--;
    }
    for (int axis = 0; axis < batch_axes; axis++) {
        int64_t matrices = b->shape[axis] != 1;
        for (int inner = axis + 1; inner < batch_axes; inner++) {
            matrices *= b->shape[inner];
        }
        lattice_append(&g->matrices, result->shape[axis], matrices);
    }
    g->run_length = a->shape[row_axis + 1];
}

static size_t bind_matmul(const kernel_call *call)
{
    describe_matmul(call, call->state);
    return gemm_bind(call);
}

static const kernel matmul_kernel = {"matmul", sizeof(gemm), bind_matmul, .run = gemm_run};

void lower_matmul(const simd *isa, lowering *l, const group *fused)
{
    if (suits_dense_gradient(l, fused)) {
        lower_dense_gradient(isa, l, fused);
        return;
    }
    anchor_step step = {&matmul_kernel, .order = order_row_major()};
    step.operands[0] = lower_operand_rows(l, operand(fused->anchor, 0));
    step.operands[1] = lower_stored_panels(l, fused->anchor, gemm_panels(isa), DEPTH_OF_MATRIX);
    lower_with_epilogue(isa, l, fused, &step);
}
