/* Backpropagation through the time steps of an RNN, GRU or LSTM layer, from its saved gates. */
#include <string.h>

#include "kernels/gemm/panels.h"
#include "kernels/nn/loops.h"
#include "kernels/nn/lowerings.h"
#include "kernels/nn/recurrent.h"

enum {
    FIRST_OPERAND = BY_SUMS + 1
};

static size_t bind_recurrent_gradient(const kernel_call *call)
{
    const int64_t *sizes = call->views[BY_PROJECTIONS].shape;
    const int64_t hidden = call->views[BY_INITIAL].shape[3];
    *(recurrence *)call->state =
        (recurrence){sizes[1], sizes[0], sizes[2], hidden, sizes[3], .columns = hidden};
    recurrence_partition(call, false);
    return 0;
}

/* A sequence that has ended keeps its states' gradients, and adds zeros to them. */
static void step_backward(sequence_block *b, int64_t step)
{
    const recurrence *r = b->whole;
    const view *views = b->call->views;
    const view *operands = views + FIRST_OPERAND;
    const cell_kind kind = (cell_kind)b->call->node->is.integers[0];
    const int64_t first = block_row(b, step);
    float *by_sums = (float *)views[BY_SUMS].data + first * r->depth;
    float *states = block_state(b, &views[BY_INITIAL], 0);
    for (int64_t row = 0; row < b->rows; row++) {
        const cell_gradient_job job = {
            kind,
            r->hidden,
            (const float *)operands[BACKWARD_GATES].data + (first + row) * r->hidden,
            slot_stride(r),
            block_state(b, &operands[BACKWARD_COTANGENT], step) + row * r->hidden,
            states + row * r->hidden,
            kind == CELL_LSTM ? block_state(b, &views[BY_INITIAL], 1) + row * r->hidden : NULL,
            (float *)views[BY_PROJECTIONS].data + (first + row) * r->depth,
            by_sums + row * r->depth};
        if (b->lengths && step >= b->lengths[row]) {
            memset(job.by_projections, 0, (size_t)r->depth * sizeof(float));
            memset(job.by_sums, 0, (size_t)r->depth * sizeof(float));
        } else {
            isa_of(b->call)->nn->step_cell_backward(&job);
        }
    }
    recurrence_multiply(b, by_sums, 0, r->columns, states);
}

static void run_block(void *argument, int64_t index, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const view *operands = call->views + FIRST_OPERAND;
    const bool has_lengths = call->node->is.operand_count > BACKWARD_LENGTHS;
    int64_t rows[MAX_BLOCK_ROWS];
    sequence_block b =
        recurrence_open_block(call, index, &operands[BACKWARD_WEIGHTS],
                              has_lengths ? &operands[BACKWARD_LENGTHS] : NULL, rows);
    b.matmul.accumulates = true;
    const bool was_reversed = call->node->is.integers[1] || b.direction > 0;
    for (int64_t done = 0; done < b.whole->steps; done++) {
        step_backward(&b, was_reversed ? done : b.whole->steps - 1 - done);
    }
}

/* The states' gradients start as the end of the cotangent, and are updated where they are returned.
 */
static onr_status run_recurrent_gradient(const kernel_call *call)
{
    const float *cotangent = call->views[FIRST_OPERAND + BACKWARD_COTANGENT].data;
    memcpy(call->views[BY_INITIAL].data, cotangent + slot_stride(call->state),
           (size_t)view_count(&call->views[BY_INITIAL]) * sizeof(float));
    recurrence_run(call, run_block);
    return ONR_OK;
}

void lower_recurrent_gradient(const simd *isa, lowering *l, const group *fused)
{
    static const kernel gradient_kernel = {"recurrent_gradient", sizeof(recurrence),
                                           bind_recurrent_gradient, run_recurrent_gradient,
                                           .further_results = FIRST_OPERAND - 1};
    value x = fused->result;
    const axis_order order = order_row_major();
    placement placements[FIRST_OPERAND + BACKWARD_OPERANDS];
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[FIRST_OPERAND + i] = i == BACKWARD_WEIGHTS
                                            ? lower_panels(l, x, gemm_panels(isa), DEPTH_OF_MATRIX)
                                            : lower_operand_in(l, operand(x, i), &order);
    }
    for (int result = 0; result < FIRST_OPERAND; result++) {
        const shape s = recurrent_gradient_shape(x, result);
        placements[result] = result == BY_SUMS && x->is.integers[0] != CELL_GRU
                                 ? placements[BY_PROJECTIONS]
                                 : lower_sibling_result(l, x, result, &s, &order);
    }
    lower_step(isa, l, x, &gradient_kernel, placements, FIRST_OPERAND + x->is.operand_count);
}
