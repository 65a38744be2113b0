/* The step of a matmul by a block-quantized weight: its tasks, and its epilogue. */
#include "base/arithmetic.h"
#include "kernels/gemm/block_quantized/block_quantized.h"
#include "kernels/gemm/block_quantized/multiplier.h"
#include "kernels/gemm/block_quantized/packing.h"
#include "kernels/gemm/driver.h"

enum {
    VIEW_RESULT,
    VIEW_A,
    VIEW_CODES /* The other parts of the weight follow. */
};

enum {
    MAX_TASK_PANELS = 8,
    TASKS_PER_THREAD = 8
};

typedef struct block_matmul_job {
    block_multiplier blocks;
    bool is_staged; /* Otherwise it dequantizes. */
    lattice rows;
    matrix_loops result;
    int64_t task_rows;
    int64_t task_columns;
    size_t own_scratch; /* Where the staged rows or the workers' pieces start. */
} block_matmul_job;

/* ---- Binding ---- */

static size_t bind_block_matmul(const kernel_call *call)
{
    block_matmul_job *p = call->state;
    const view *a = &call->views[VIEW_A];
    const block_weight w = block_weight_of(call->node);
    for (int axis = 0; axis < a->rank - 1; axis++) {
        lattice_append(&p->rows, a->shape[axis], a->strides[axis]);
    }
    p->blocks = block_multiplier_for(epilogue_isa(call), &w, a->shape[a->rank - 1]);
    p->own_scratch = memory_align(epilogue_bind(call, &p->result));

    const int64_t rows = lattice_count(&p->rows);
    const int64_t threads = pool_size(call->workers);
    const int64_t width = p->blocks.isa->panel_columns;
    const int64_t panels = p->result.columns / width / (threads * TASKS_PER_THREAD);
    p->task_rows = round_up(even_part(rows, MAX_TASK_ROWS), BLOCK_TILE_ROWS);
    p->task_columns = larger(1, smaller(panels, MAX_TASK_PANELS)) * width;
    p->is_staged = rows <= p->blocks.most_rows;
    return p->own_scratch + (p->is_staged ? (size_t)(rows * p->blocks.staged_stride)
                                          : (size_t)threads * p->blocks.piece_bytes);
}

/* ---- Running ---- */

static char *own_scratch(const kernel_call *call)
{
    return (char *)call->scratch + ((const block_matmul_job *)call->state)->own_scratch;
}

static void stage_rows(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const block_matmul_job *p = call->state;
    const float *a = call->views[VIEW_A].data;
    for (int64_t row = first; row < end; row++) {
        p->blocks.method->stage(own_scratch(call) + row * p->blocks.staged_stride,
                                a + lattice_offset(&p->rows, row), p->blocks.depth,
                                &p->blocks.sizes);
    }
}

static void multiply_dequantized(const kernel_call *call, const block_job *job, int64_t first_row,
                                 int worker)
{
    const block_matmul_job *p = call->state;
    int64_t rows[MAX_TASK_ROWS];
    lattice_offsets(&p->rows, first_row, job->rows, rows);
    block_multiply_dequantized(
        &p->blocks, job, call->views[VIEW_A].data, rows,
        (float *)(own_scratch(call) + (size_t)worker * p->blocks.piece_bytes));
}

static void run_task(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const block_matmul_job *p = call->state;
    const int64_t columns = p->result.columns;
    const int64_t across = divide_up(columns, p->task_columns);
    region part = {.row = index / across * p->task_rows,
                   .column = index % across * p->task_columns};
    part.rows = smaller(p->task_rows, lattice_count(&p->rows) - part.row);
    part.columns = smaller(p->task_columns, columns - part.column);
    for (int64_t column = part.column; column < part.column + part.columns;
         column += p->blocks.isa->panel_columns) {
        const block_job job = {
            .panel = block_panel_at(&p->blocks, call->views + VIEW_CODES, column, columns - column),
            .staged = own_scratch(call) + part.row * p->blocks.staged_stride,
            .staged_stride = p->blocks.staged_stride,
            .rows = part.rows,
            .output = (float *)call->views[VIEW_RESULT].data + part.row * columns + column,
            .output_stride = columns,
            .finish = epilogue_finish(call, part.row, column)};
        if (p->is_staged) {
            p->blocks.method->multiply(&job);
        } else {
            multiply_dequantized(call, &job, part.row, worker);
        }
    }
    epilogue_run(call, &p->result, part, worker);
}

static onr_status run_block_matmul(const kernel_call *call)
{
    const block_matmul_job *p = call->state;
    const int64_t rows = lattice_count(&p->rows);
    if (p->is_staged) {
        run_ranges(call->workers, rows, p->blocks.depth, stage_rows, (void *)call);
    }
    const double work = (double)(rows * p->result.columns) * (double)p->blocks.depth;
    pool_run(work < MIN_TASK_WORK ? NULL : call->workers,
             divide_up(rows, p->task_rows) * divide_up(p->result.columns, p->task_columns),
             run_task, (void *)call);
    return ONR_OK;
}

static const kernel block_matmul_kernel = {"block_matmul", sizeof(block_matmul_job),
                                           bind_block_matmul, .run = run_block_matmul};
/* The name tells a profile, and `validate`, that the activations may be quantized. */
static const kernel block_matmul_int8_kernel = {"block_matmul_int8", sizeof(block_matmul_job),
                                                bind_block_matmul, .run = run_block_matmul};

/* ---- Lowering ---- */

bool accepts_block_matmul(value x)
{
    const block_weight w = block_weight_of(x);
    int64_t sizes[MAX_RANK];
    const int last = w.scales->shape.rank - 1;
    return shape_is_static(&w.scales->shape, sizes) && sizes[last] > 0 &&
           sizes[last] <= INT32_MAX / w.format.size;
}

void lower_block_matmul(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    const block_weight w = block_weight_of(x);
    anchor_step step = {w.format.allows_int8 ? &block_matmul_int8_kernel : &block_matmul_kernel,
                        .order = order_row_major()};
    step.operands[0] = lower_operand_rows(l, operand(x, 0));
    placement parts[MAX_PACKED_PARTS];
    const int count = lower_block_weight(isa, l, x, parts);
    step.operands[1] = parts[0];
    for (int i = 1; i < count; i++) {
        step.extras[step.extra_count++] = parts[i];
    }
    if (w.groups) {
        step.extras[step.extra_count++] = lower_operand_in(l, w.groups, &step.order);
    }
    lower_with_epilogue(isa, l, fused, &step);
}
