/* The division of a recurrent layer among threads, and a time step's matmul. */
#include "base/arithmetic.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"
#include "kernels/nn/recurrent.h"

void recurrence_partition(const kernel_call *call, bool keeps_batch_whole)
{
    recurrence *r = call->state;
    const int64_t threads = pool_size(call->workers);
    const int64_t for_threads = divide_up(threads, r->directions);
    r->blocks = keeps_batch_whole ? 1
                                  : larger(divide_up(r->batch, MAX_BLOCK_ROWS),
                                           smaller(for_threads, divide_up(r->batch, TILE_ROWS)));
    /* With few rows the time goes on reading the weights, so they cost as much as a whole tile. */
    const int64_t parts = TILE_ROWS * r->depth * r->columns / MIN_TASK_WORK;
    const bool leaves_threads_idle = r->blocks * r->directions < smaller(threads, parts);
    r->column_parts = leaves_threads_idle ? smaller(threads, parts) : 1;
}

void recurrence_run(const kernel_call *call, pool_task *task)
{
    const recurrence *r = call->state;
    const double rows = (double)(r->steps * r->directions * r->batch);
    const bool is_small = rows * (double)r->depth * (double)r->columns < MIN_TASK_WORK;
    pool_run(is_small || r->column_parts > 1 ? NULL : call->workers, r->directions * r->blocks,
             task, (void *)call);
}

sequence_block recurrence_open_block(const kernel_call *call, int64_t index, const view *weights,
                                     const view *lengths, int64_t *row_offsets)
{
    const recurrence *r = call->state;
    const int64_t part = index % r->blocks;
    sequence_block b = {call, r, index / r->blocks, .first_row = r->batch * part / r->blocks};
    b.rows = r->batch * (part + 1) / r->blocks - b.first_row;
    b.lengths = lengths ? (const int64_t *)lengths->data + b.first_row : NULL;
    for (int64_t row = 0; row < b.rows; row++) {
        row_offsets[row] = row * r->depth;
    }
    b.matmul = job_for_rows(NULL, row_offsets, b.rows, r->depth);
    b.matmul.b = (const float *)weights->data +
                 b.direction * panels_size(gemm_panels(isa_of(call)), r->depth, r->columns);
    b.matmul.b_depth = r->depth;
    b.matmul.output_stride = r->columns;
    return b;
}

static void multiply_columns(void *argument, int64_t part, int worker)
{
    (void)worker;
    const sequence_block *b = argument;
    const recurrence *r = b->whole;
    const simd *isa = isa_of(b->call);
    const int64_t first =
        (b->first_panel + b->panels * part / r->column_parts) * isa->panel_columns;
    const int64_t end =
        (b->first_panel + b->panels * (part + 1) / r->column_parts) * isa->panel_columns;
    microkernel_job job = b->matmul;
    job.b += first * r->depth;
    job.prefetch = job.b;
    job.output += first;
    job.columns = smaller(end, r->columns) - first;
    if (job.columns > 0) {
        isa->microkernel(&job);
    }
}

void recurrence_multiply(sequence_block *b, const float *rows, int64_t first, int64_t end,
                         float *sums)
{
    const recurrence *r = b->whole;
    const int64_t width = isa_of(b->call)->panel_columns;
    b->matmul.a = rows;
    b->matmul.output = sums;
    b->first_panel = first / width;
    b->panels = divide_up(end, width) - b->first_panel;
    pool_run(r->column_parts > 1 ? b->call->workers : NULL, r->column_parts, multiply_columns, b);
}
