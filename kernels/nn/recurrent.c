/* An RNN, GRU or LSTM layer. Directions and blocks of sequences are independent, so a thread runs
 * one through all its time steps without synchronizing. If there are too few of them, the threads
 * split the columns of each time step's matmul instead. */
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"
#include "kernels/nn/loops.h"
#include "kernels/nn/lowerings.h"
#include "kernels/pointwise/dynamic_grid.h"
#include "kernels/workspace.h"

enum {
    MAX_BLOCK_ROWS = 8 * TILE_ROWS
};

typedef struct layer {
    int64_t steps;
    int64_t directions;
    int64_t batch;
    int64_t hidden;
    int64_t columns; /* Of all the gates. */
    int64_t blocks;  /* Of a direction. */
    int64_t column_parts;
    /* Offsets in a workspace, which starts with a block's sums, and its size. */
    int64_t recalled_at;
    int64_t rounded_at;
    int64_t rows_at;
    int64_t workspace_bytes;
    recurrent_layer form;
    activation activations[MOST_DIRECTIONS][MOST_ACTIVATIONS];
} layer;

/* Some sequences in one direction. */
typedef struct block {
    const kernel_call *call;
    const layer *whole;
    int64_t direction;
    int64_t first_row;
    int64_t rows;
    float *sums;
    float *recalled; /* A GRU that resets first has a second matmul, and these are its sums. */
    float *rounded;  /* The state, if the layer rounds it. */
    microkernel_job matmul;
    int64_t first_panel; /* Those that the matmul is for. */
    int64_t panels;
} block;

static size_t bind_recurrent(const kernel_call *call)
{
    layer *l = call->state;
    const int64_t *sizes = call->views[1 + RECURRENT_PROJECTIONS].shape;
    const int64_t threads = pool_size(call->workers);
    *l = (layer){sizes[1], sizes[0], sizes[2], call->views[0].shape[3], .columns = sizes[3]};
    const int64_t for_threads = divide_up(threads, l->directions);
    l->form = recurrent_layer_of(call->node, l->activations);
    /* A state is rounded by the range of all its sequences. */
    l->blocks = l->form.rounds_state ? 1
                                     : larger(divide_up(l->batch, MAX_BLOCK_ROWS),
                                              smaller(for_threads, divide_up(l->batch, TILE_ROWS)));
    /* With few rows the time goes on reading the weights, so they cost as much as a whole tile. */
    const int64_t parts = TILE_ROWS * l->hidden * l->columns / MIN_TASK_WORK;
    const bool leaves_threads_idle = l->blocks * l->directions < smaller(threads, parts);
    l->column_parts = leaves_threads_idle ? smaller(threads, parts) : 1;
    const int64_t rows = divide_up(l->batch, l->blocks);
    int64_t *bytes = &l->workspace_bytes;
    workspace_add(bytes, rows * l->columns, sizeof(float));
    l->recalled_at =
        l->form.resets_first ? workspace_add(bytes, rows * l->columns, sizeof(float)) : 0;
    l->rounded_at =
        workspace_add(bytes, l->form.rounds_state ? rows * l->hidden : 0, sizeof(float));
    l->rows_at = workspace_add(bytes, rows, sizeof(int64_t));
    return workspace_total(call, *bytes);
}

/* The block's first row in time step `index` of the result. Indices past the last step are the
 * states. */
static float *result_row(const block *b, int64_t index)
{
    const layer *l = b->whole;
    float *result = b->call->views[0].data;
    return result + ((index * l->directions + b->direction) * l->batch + b->first_row) * l->hidden;
}

static const float *operand_data(const block *b, int which)
{
    return b->call->views[1 + which].data;
}

static void multiply_columns(void *argument, int64_t part, int worker)
{
    (void)worker;
    const block *b = argument;
    const layer *l = b->whole;
    const simd *isa = isa_of(b->call);
    const int64_t first =
        (b->first_panel + b->panels * part / l->column_parts) * isa->panel_columns;
    const int64_t end =
        (b->first_panel + b->panels * (part + 1) / l->column_parts) * isa->panel_columns;
    microkernel_job job = b->matmul;
    job.b += first * l->hidden;
    job.prefetch = job.b;
    job.output += first;
    job.columns = smaller(end, l->columns) - first;
    if (job.columns > 0) {
        isa->microkernel(&job);
    }
}

/* Sets at least these columns of the sums to the rows of `states` times the weights. */
static void multiply(block *b, const float *states, int64_t first, int64_t end, float *sums)
{
    const layer *l = b->whole;
    const int64_t width = isa_of(b->call)->panel_columns;
    b->matmul.a = states;
    b->matmul.output = sums;
    b->first_panel = first / width;
    b->panels = divide_up(end, width) - b->first_panel;
    pool_run(l->column_parts > 1 ? b->call->workers : NULL, l->column_parts, multiply_columns, b);
}

/* A sequence that has ended gives zeros. */
static void update_rows(const block *b, int64_t step, void (*update)(const cell_job *))
{
    const layer *l = b->whole;
    const recurrent_layer *form = &l->form;
    const kernel_call *call = b->call;
    const bool has_lengths = call->view_count > 1 + RECURRENT_LENGTHS;
    const int64_t *lengths = has_lengths ? call->views[1 + RECURRENT_LENGTHS].data : NULL;
    const int64_t first_input_row = (b->direction * l->steps + step) * l->batch + b->first_row;
    const bool is_plain = !form->activations && !form->peepholes && form->clip == 0;
    for (int64_t row = 0; row < b->rows; row++) {
        const cell_job job = {
            .layer = form,
            .activations = is_plain ? NULL : l->activations[b->direction],
            .hidden = l->hidden,
            .sums = b->sums + row * l->columns,
            .recalled = b->recalled + row * l->columns,
            .input_terms =
                operand_data(b, RECURRENT_PROJECTIONS) + (first_input_row + row) * l->columns,
            .bias = operand_data(b, RECURRENT_BIAS) +
                    b->direction * call->views[1 + RECURRENT_BIAS].shape[1],
            .state = result_row(b, l->steps) + row * l->hidden,
            .cell_state =
                form->kind == CELL_LSTM ? result_row(b, l->steps + 1) + row * l->hidden : NULL,
            .output = result_row(b, step) + row * l->hidden,
        };
        if (lengths && step >= lengths[b->first_row + row]) {
            memset(job.output, 0, (size_t)l->hidden * sizeof(float));
        } else {
            update(&job);
        }
    }
}

static void run_step(block *b, int64_t step)
{
    const layer *l = b->whole;
    const nn_loops *loops = isa_of(b->call)->nn;
    const int64_t first_columns = l->form.resets_first ? CANDIDATE * l->hidden : l->columns;
    const float *state = result_row(b, l->steps);
    if (l->form.rounds_state) {
        round_to_dynamic_grid(isa_of(b->call), b->rounded, (uint8_t *)b->sums, state,
                              b->rows * l->hidden);
        state = b->rounded;
    }
    multiply(b, state, 0, first_columns, b->sums);
    if (l->form.resets_first) {
        /* The step's output holds the reset state meanwhile. */
        update_rows(b, step, loops->reset_state);
        multiply(b, result_row(b, step), first_columns, l->columns, b->recalled);
    }
    update_rows(b, step, loops->step_cell);
}

static void run_block(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const layer *l = call->state;
    const int64_t part = index % l->blocks;
    block b = {call, l, index / l->blocks, .first_row = l->batch * part / l->blocks};
    b.rows = l->batch * (part + 1) / l->blocks - b.first_row;
    char *workspace = (char *)call->scratch + l->workspace_bytes * worker;
    int64_t *rows = (int64_t *)(workspace + l->rows_at);
    for (int64_t row = 0; row < b.rows; row++) {
        rows[row] = row * l->hidden;
    }
    const int64_t matrix = panels_size(gemm_panels(isa_of(call)), l->hidden, l->columns);
    b.sums = (float *)workspace;
    b.recalled = (float *)(workspace + l->recalled_at);
    b.rounded = (float *)(workspace + l->rounded_at);
    b.matmul = (microkernel_job){.rows = rows,
                                 .row_count = b.rows,
                                 .runs = rows,
                                 .run_count = 1,
                                 .run_length = l->hidden,
                                 .a_step = 1,
                                 .b = operand_data(&b, RECURRENT_WEIGHTS) + b.direction * matrix,
                                 .b_depth = l->hidden,
                                 .output_stride = l->columns};
    const bool is_reversed = l->form.is_reversed || b.direction > 0;
    for (int64_t done = 0; done < l->steps; done++) {
        run_step(&b, is_reversed ? l->steps - 1 - done : done);
    }
}

/* The states are updated where they are returned, after the time steps in the result. */
static onr_status run_recurrent(const kernel_call *call)
{
    const layer *l = call->state;
    const view *initial = &call->views[1 + RECURRENT_INITIAL];
    const int64_t outputs = l->steps * l->directions * l->batch * l->hidden;
    memcpy((float *)call->views[0].data + outputs, initial->data,
           (size_t)view_count(initial) * sizeof(float));
    const bool is_small = (double)outputs * (double)l->columns < MIN_TASK_WORK;
    pool_run(is_small || l->column_parts > 1 ? NULL : call->workers, l->directions * l->blocks,
             run_block, (void *)call);
    return ONR_OK;
}

static const kernel recurrent_kernel = {"recurrent", sizeof(layer), bind_recurrent,
                                        .run = run_recurrent};

void lower_recurrent(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order order = order_row_major();
    placement placements[1 + RECURRENT_OPERANDS];
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[1 + i] = i == RECURRENT_WEIGHTS
                                ? lower_panels(l, x, gemm_panels(isa), DEPTH_OF_MATRIX)
                                : lower_operand_in(l, operand(x, i), &order);
    }
    placements[0] = lower_result(l, x, &order);
    lower_step(isa, l, x, &recurrent_kernel, placements, 1 + x->is.operand_count);
}
