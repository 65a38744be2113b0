/* Concat and Pad, for every type. The result keeps the layout of the operands. */
#include "kernels/data/copy.h"
#include "kernels/data/lowerings.h"
#include "runtime/compile/append.h"

static onr_status run_concat(const kernel_call *call)
{
    const int axis = (int)call->node->is.integers[0];
    int64_t start = 0;
    for (int i = 1; i < call->view_count; i++) {
        const view *part = &call->views[i];
        view target = view_slice(call->views, axis, start, part->shape[axis]);
        copy_view(&target, part, call->workers);
        start += part->shape[axis];
    }
    return ONR_OK;
}

static const kernel concat_kernel = {"concat", 0, NULL, .run = run_concat};

void lower_concat(const simd *isa, lowering *l, const group *fused)
{
    (void)isa;
    value x = fused->result;
    if (lower_append(l, x)) {
        return;
    }
    const int count = x->is.operand_count;
    placement *placements = memory_allocate((size_t)count + 1, sizeof *placements);
    if (!placements) {
        graph_fail_memory(x->graph);
        return;
    }
    /* A part of size 1 along the axis says little about the layout. */
    const placement *model = &placements[1];
    for (int i = count; i > 0; i--) {
        placements[i] = lower_operand_unaligned(l, operand(x, i - 1));
        if (!dim_is_always(placements[i].shape.sizes[x->is.integers[0]], 1)) {
            model = &placements[i];
        }
    }
    axis_order order = order_like_operands(&model->shape, model, 1);
    placements[0] = lower_result(l, x, &order);
    lower_emit(l, &concat_kernel, x, NULL, 0, placements, count + 1);
    memory_free(placements);
}

static onr_status run_pad(const kernel_call *call)
{
    copy_padded(&call->views[0], &call->views[1], call->sizes, call->views[2].data, call->workers);
    return ONR_OK;
}

static const kernel pad_kernel = {"pad", 0, NULL, .run = run_pad};

void lower_pad(const simd *isa, lowering *l, const group *fused)
{
    (void)isa;
    value x = fused->result;
    const placement source = lower_operand_unaligned(l, operand(x, 0));
    const placement filler = lower_operand_unaligned(l, operand(x, 1));
    const axis_order order = order_like_operands(&source.shape, &source, 1);
    const placement placements[] = {lower_result(l, x, &order), source, filler};
    lower_emit(l, &pad_kernel, x, NULL, 0, placements, 3);
}
