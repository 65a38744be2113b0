#include "kernels/reference/reference.h"

#include "kernels/math/lowerings.h"
#include "kernels/reference/kernels.h"

static const kernel *kernel_for(opcode op)
{
    static const kernel *const kernels[OPCODE_COUNT] = {
        [OP_SIZES] = &reference_sizes,
        [OP_IOTA] = &reference_iota,
        [OP_RANDOM] = &reference_random,
        [OP_SCATTER_ADD] = &reference_scatter,
        [OP_SCATTER_MULTIPLY] = &reference_scatter,
        [OP_SCATTER_MINIMUM] = &reference_scatter,
        [OP_SCATTER_MAXIMUM] = &reference_scatter,
        [OP_SCATTER_REPLACE] = &reference_scatter,
        [OP_CHECK_LABELS] = &reference_check_labels,
        [OP_CAST] = &reference_copy,
        [OP_PAD] = &reference_pad,
        [OP_CONCAT] = &reference_concat,
        [OP_GATHER] = &reference_gather,
        [OP_ARG_MINIMUM] = &reference_arg_reduce,
        [OP_ARG_MAXIMUM] = &reference_arg_reduce,
        [OP_SORTED_ORDER] = &reference_sorted_order,
        [OP_CUMULATIVE_SUM] = &reference_cumulative,
        [OP_CUMULATIVE_PRODUCT] = &reference_cumulative,
        [OP_RECURRENCE] = &reference_cumulative,
        [OP_MATMUL] = &reference_matmul,
    };
    if (is_pointwise(op)) {
        return &reference_pointwise;
    }
    if (is_reduction(op)) {
        return &reference_reduce;
    }
    return is_windowed(op) ? &reference_window : kernels[op];
}

void reference_lower(lowering *l, value x)
{
    const kernel *chosen = kernel_for(x->is.op);
    if (!chosen) {
        graph_fail_with(x->graph, ONR_ERROR_INTERNAL, "%s has no kernel", opcode_name(x->is.op));
        return;
    }
    int count = 1 + x->is.operand_count;
    placement *placements = memory_allocate((size_t)count, sizeof(placement));
    if (!placements) {
        graph_fail_memory(x->graph);
        return;
    }
    /* These kernels read elements as bytes, so weights can stay in their file. */
    for (int i = 1; i < count; i++) {
        placements[i] = lower_operand_unaligned(l, operand(x, i - 1));
    }
    axis_order order = order_row_major();
    placements[0] = lower_result(l, x, &order);
    lower_emit(l, chosen, x, NULL, 0, placements, count);
    memory_free(placements);
}

static bool never(const backend *self, value x)
{
    (void)self;
    (void)x;
    return false;
}

static void lower(const backend *self, lowering *l, const group *fused)
{
    (void)self;
    if (fused->result->is.op == OP_FOURIER) {
        lower_fourier(&simd_plain, l, fused);
    } else {
        reference_lower(l, fused->result);
    }
}

static void emit_copy(const backend *self, lowering *l, value x, const placement *pair)
{
    (void)self;
    lower_emit(l, &reference_copy, x, NULL, 0, pair, 2);
}

const backend reference_backend = {
    .name = "reference",
    .has_kernel = never,
    .can_fuse = never,
    .takes_epilogue = never,
    .lower = lower,
    .emit_copy = emit_copy,
};
