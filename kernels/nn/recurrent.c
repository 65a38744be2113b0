/* An RNN, GRU or LSTM layer. For training it also saves each step's gates. */
#include "kernels/nn/recurrent.h"

#include <string.h>

#include "base/arithmetic.h"
#include "kernels/gemm/panels.h"
#include "kernels/nn/loops.h"
#include "kernels/nn/lowerings.h"
#include "kernels/pointwise/dynamic_grid.h"
#include "kernels/workspace.h"

typedef struct layer {
    recurrence sizes;
    /* Offsets in a workspace, which starts with a block's sums, and its size. */
    int64_t recalled_at;
    int64_t rounded_at;
    int64_t rows_at;
    int64_t workspace_bytes;
    recurrent_layer form;
    activation activations[MOST_DIRECTIONS][MOST_ACTIVATIONS];
} layer;

typedef struct block {
    sequence_block own;
    const layer *whole;
    float *sums;
    float *recalled;   /* A GRU that resets first has a second matmul, and these are its sums. */
    float *rounded;    /* The state, if the layer rounds it. */
    const view *gates; /* NULL unless they are saved. */
} block;

static size_t bind_recurrent(const kernel_call *call)
{
    layer *l = call->state;
    recurrence *r = &l->sizes;
    const int64_t *sizes = call->views[1 + RECURRENT_PROJECTIONS].shape;
    const int64_t hidden = call->views[0].shape[3];
    *r = (recurrence){sizes[1], sizes[0], sizes[2], hidden, hidden, .columns = sizes[3]};
    l->form = recurrent_layer_of(call->node, l->activations);
    /* A state is rounded by the range of all its sequences. */
    recurrence_partition(call, l->form.rounds_state);
    const int64_t rows = divide_up(r->batch, r->blocks);
    int64_t *bytes = &l->workspace_bytes;
    workspace_add(bytes, rows * r->columns, sizeof(float));
    l->recalled_at =
        l->form.resets_first ? workspace_add(bytes, rows * r->columns, sizeof(float)) : 0;
    l->rounded_at = workspace_add(bytes, l->form.rounds_state ? rows * hidden : 0, sizeof(float));
    l->rows_at = workspace_add(bytes, rows, sizeof(int64_t));
    return workspace_total(call, *bytes);
}

/* The block's first row in time step `index` of the result. Indices past the last step are the
 * states. */
static float *result_row(const block *b, int64_t index)
{
    return block_state(&b->own, b->own.call->views, index);
}

static void give_zeros(const block *b, const cell_job *job)
{
    const size_t bytes = (size_t)job->hidden * sizeof(float);
    memset(job->output, 0, bytes);
    for (int64_t slot = 0; b->gates && slot < b->gates->shape[0]; slot++) {
        memset(job->slots + slot * job->slot_stride, 0, bytes);
    }
}

static void update_rows(const block *b, int64_t step, void (*update)(const cell_job *))
{
    const recurrence *r = &b->whole->sizes;
    const recurrent_layer *form = &b->whole->form;
    const view *operands = b->own.call->views + 1;
    const bool is_plain = !form->activations && !form->peepholes && form->clip == 0;
    for (int64_t row = 0; row < b->own.rows; row++) {
        const int64_t place = block_row(&b->own, step) + row;
        const cell_job job = {
            .layer = form,
            .activations = is_plain ? NULL : b->whole->activations[b->own.direction],
            .hidden = r->hidden,
            .sums = b->sums + row * r->columns,
            .recalled = b->recalled + row * r->columns,
            .input_terms = (const float *)operands[RECURRENT_PROJECTIONS].data + place * r->columns,
            .bias = (const float *)operands[RECURRENT_BIAS].data +
                    b->own.direction * operands[RECURRENT_BIAS].shape[1],
            .state = result_row(b, r->steps) + row * r->hidden,
            .cell_state =
                form->kind == CELL_LSTM ? result_row(b, r->steps + 1) + row * r->hidden : NULL,
            .output = result_row(b, step) + row * r->hidden,
            .slots = b->gates ? (float *)b->gates->data + place * r->hidden : NULL,
            .slot_stride = slot_stride(r),
        };
        if (b->own.lengths && step >= b->own.lengths[row]) {
            give_zeros(b, &job);
        } else {
            update(&job);
        }
    }
}

static void run_step(block *b, int64_t step)
{
    const recurrence *r = &b->whole->sizes;
    const recurrent_layer *form = &b->whole->form;
    const simd *isa = isa_of(b->own.call);
    const int64_t first_columns = form->resets_first ? CANDIDATE * r->hidden : r->columns;
    const float *state = result_row(b, r->steps);
    if (form->rounds_state) {
        round_to_dynamic_grid(isa, b->rounded, (uint8_t *)b->sums, state, b->own.rows * r->hidden);
        state = b->rounded;
    }
    recurrence_multiply(&b->own, state, 0, first_columns, b->sums);
    if (form->resets_first) {
        /* The step's output holds the reset state meanwhile. */
        update_rows(b, step, isa->nn->reset_state);
        recurrence_multiply(&b->own, result_row(b, step), first_columns, r->columns, b->recalled);
    }
    update_rows(b, step, isa->nn->step_cell);
}

static void run_block(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const layer *l = call->state;
    const view *operands = call->views + 1;
    const int count = call->node->is.operand_count;
    char *workspace = (char *)call->scratch + l->workspace_bytes * worker;
    block b = {
        recurrence_open_block(call, index, &operands[RECURRENT_WEIGHTS],
                              count > RECURRENT_LENGTHS ? &operands[RECURRENT_LENGTHS] : NULL,
                              (int64_t *)(workspace + l->rows_at)),
        l,
        (float *)workspace,
        (float *)(workspace + l->recalled_at),
        (float *)(workspace + l->rounded_at),
        call->view_count > 1 + count ? &operands[count] : NULL};
    const bool is_reversed = l->form.is_reversed || b.own.direction > 0;
    for (int64_t done = 0; done < l->sizes.steps; done++) {
        run_step(&b, is_reversed ? l->sizes.steps - 1 - done : done);
    }
}

/* The states are updated where they are returned, after the time steps in the result. */
static onr_status run_recurrent(const kernel_call *call)
{
    const view *initial = &call->views[1 + RECURRENT_INITIAL];
    memcpy((float *)call->views[0].data + slot_stride(call->state), initial->data,
           (size_t)view_count(initial) * sizeof(float));
    recurrence_run(call, run_block);
    return ONR_OK;
}

static const kernel recurrent_kernel = {"recurrent", sizeof(layer), bind_recurrent,
                                        .run = run_recurrent};

/* x is the layer, or its gates. Those come last among the views, if they are wanted. */
void lower_recurrent(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order order = order_row_major();
    placement placements[2 + RECURRENT_OPERANDS];
    int count = 1;
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[count++] = i == RECURRENT_WEIGHTS
                                  ? lower_panels(l, x, gemm_panels(isa), DEPTH_OF_MATRIX)
                                  : lower_operand_in(l, operand(x, i), &order);
    }
    value result = lower_take_variant(l, x, OP_RECURRENT);
    value gates = lower_take_variant(l, x, OP_RECURRENT_GATES);
    const shape outputs = recurrent_shape(x);
    placements[0] =
        result ? lower_result(l, result, &order) : lower_temporary(l, x->type, &outputs, &order);
    if (gates) {
        placements[count++] = lower_result(l, gates, &order);
    }
    lower_step(isa, l, x, &recurrent_kernel, placements, count);
}
