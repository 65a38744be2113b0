/* Softmax, log-softmax, layer norm and RMS norm: each works on the dense rows of one axis. */
#include "kernels/loop_nest.h"
#include "kernels/nn/lowerings.h"

enum {
    PASSES = 4 /* Roughly, over a row. */
};

static void normalize_rows(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const simd *isa = isa_of(call);
    const view *views = call->views;
    const recipe *is = &call->node->is;
    const int64_t count = views->shape[views->rank - 1];
    for (int64_t row = first; row < end; row++) {
        float *output = (float *)views[0].data + row * count;
        const float *input = (const float *)views[1].data + row * count;
        if (is->op == OP_SOFTMAX) {
            isa->softmax(output, input, count);
        } else if (is->op == OP_LOG_SOFTMAX) {
            isa->log_softmax(output, input, count);
        } else {
            const float *bias = is->op == OP_LAYER_NORM ? views[3].data : NULL;
            isa->normalize(output, input, count, views[2].data, bias, (float)is->doubles[0]);
        }
    }
}

static onr_status run_rows(const kernel_call *call)
{
    const int64_t count = call->views->shape[call->views->rank - 1];
    run_ranges(call->workers, view_count(call->views) / count, PASSES * count, normalize_rows,
               (void *)call);
    return ONR_OK;
}

static const kernel softmax_kernel = {"softmax", 0, NULL, .run = run_rows};
static const kernel norm_kernel = {"norm", 0, NULL, .run = run_rows};

static void lower_rows(const simd *isa, lowering *l, value x, const kernel *k, int axis)
{
    placement input = lower_operand(l, operand(x, 0));
    axis_order order = placement_order(&input);
    order = order_ending_with(&order, x->shape.rank, axis_bit(axis));
    input = lower_operand_in(l, operand(x, 0), &order);
    placement placements[4] = {[1] = placement_arranged(&input, &order)};
    const axis_order plain = order_row_major();
    for (int i = 1; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand_in(l, operand(x, i), &plain);
    }
    const placement output = lower_result(l, x, &order);
    placements[0] = placement_arranged(&output, &order);
    lower_step(isa, l, x, k, placements, 1 + x->is.operand_count);
}

void lower_softmax(const simd *isa, lowering *l, const group *fused)
{
    lower_rows(isa, l, fused->result, &softmax_kernel, (int)fused->result->is.integers[0]);
}

void lower_norm(const simd *isa, lowering *l, const group *fused)
{
    lower_rows(isa, l, fused->result, &norm_kernel, fused->result->shape.rank - 1);
}
