/* Scatter-add of whole rows, as in the gradient of an embedding. */
#include "kernels/data/copy.h"
#include "kernels/data/lowerings.h"
#include "kernels/loop_nest.h"
#include "kernels/reference/kernels.h"

/* The views are the result, its first contents, the updates and the indices. */
static onr_status run_scatter_add(const kernel_call *call)
{
    const view *result = &call->views[0];
    const int64_t *indices = call->views[3].data;
    const int64_t places = result->shape[0];
    const int64_t count = view_count(&call->views[3]);
    pointwise_job job = {.rows = 1, .columns = view_count(result) / places};
    copy_view(result, &call->views[1], call->workers);
    for (int64_t i = 0; i < count; i++) {
        if (indices[i] < -places || indices[i] >= places) {
            /* The reference kernel takes the same views, and reports the bad index. */
            return reference_scatter.run(call);
        }
        job.output = (float *)result->data + (indices[i] + places) % places * job.columns;
        job.operands[0].data = job.output;
        job.operands[1].data = (const float *)call->views[2].data + i * job.columns;
        isa_of(call)->pointwise[OP_ADD](&job);
    }
    return ONR_OK;
}

static const kernel scatter_kernel = {"scatter_add", 0, NULL, .run = run_scatter_add};

bool accepts_scatter_add(value x)
{
    return x->is.integers[0] == 0 && x->is.operand_count == 3;
}

void lower_scatter_add(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order order = order_row_major();
    placement placements[4];
    placements[1] = lower_operand_unaligned(l, operand(x, 0));
    placements[2] = lower_operand_in(l, operand(x, 1), &order);
    placements[3] = lower_operand_in(l, operand(x, 2), &order);
    placements[0] = lower_result(l, x, &order);
    lower_step(isa, l, x, &scatter_kernel, placements, 4);
}
