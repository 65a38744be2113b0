/* Matmul in float64 and in integers. The driver sees the result and B as matrices of words, with
 * two columns for each one of a 64-bit type. */
#include "base/tensor/types.h"
#include "graph/build.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/loops.h"
#include "kernels/gemm/lowerings.h"
#include "kernels/gemm/panels.h"

static int64_t words_in(onr_type type)
{
    return (int64_t)(onr_type_size(type) / sizeof(float));
}

static size_t bind_matmul(const kernel_call *call)
{
    gemm *g = call->state;
    const view *result = call->views;
    const int64_t words = words_in(result->type);
    describe_matmul(call, g);
    for (int axis = 0; axis < g->rows.rank; axis++) {
        g->rows.strides[axis] *= words;
    }
    g->has_wide_a = words > 1;
    gemm_partition(g, isa_of(call), result->shape[result->rank - 1] * words,
                   pool_size(call->workers));
    return 0;
}

static void run_task(void *argument, int64_t index, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const gemm *g = call->state;
    const gemm_task t = gemm_task_at(g, call->views[1].data, call->views[2].data, index);
    float *output = (float *)call->views->data + t.part.row * g->columns + t.part.column;
    gemm_multiply(g, &t, g->isa->gemm->microkernels[call->views->type],
                  (microkernel_job){.output = output, .output_stride = g->columns});
}

static onr_status run_matmul(const kernel_call *call)
{
    gemm_run_tasks(call->state, call->workers, run_task, call);
    return ONR_OK;
}

static const kernel matmul_kernel = {"matmul", sizeof(gemm), bind_matmul, .run = run_matmul};

bool accepts_typed_matmul(value x)
{
    return words_in(x->type) > 0;
}

void lower_typed_matmul(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    const int64_t words = words_in(x->type);
    const panel_form form = {isa->lanes / words, isa->panel_columns / words};
    const axis_order order = order_row_major();
    placement placements[3];
    placements[1] = lower_operand_rows(l, operand(x, 0));
    placements[2] = lower_panels(l, x, form, DEPTH_OF_MATRIX);
    placements[0] = lower_result(l, x, &order);
    lower_step(isa, l, x, &matmul_kernel, placements, 3);
}

bool accepts_narrow_matmul(value x)
{
    return type_is_integer(x->type);
}

/* Wrapping the sums to 8 or 16 bits gives what wrapping each step would. */
value expand_narrow_matmul(value x)
{
    const onr_type wide = ONR_TYPE_INT32;
    return ir_cast(ir_matmul(ir_cast(operand(x, 0), wide), ir_cast(operand(x, 1), wide)), x->type);
}
