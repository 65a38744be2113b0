/* The gradient of a block matmul's input: the cotangent times the weight, not transposed. It reads
 * the forward pass's packed form. A task dequantizes a strip of the weight a piece at a time, and
 * transposes each into panels for the float32 microkernel. */
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/data/copy.h"
#include "kernels/gemm/block_quantized/block_quantized.h"
#include "kernels/gemm/block_quantized/multiplier.h"
#include "kernels/gemm/block_quantized/packing.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"
#include "kernels/workspace.h"

enum {
    VIEW_RESULT,
    VIEW_COTANGENT,
    VIEW_CODES
};

enum {
    STRIP_COLUMNS = MAX_PANEL_COLUMNS, /* Whole words of codes, at every bit width. */
    PIECE_DEPTH = 256,
    /* A worker has room for two: for a dequantized panel, and for the transposed piece. */
    PIECE_FLOATS = STRIP_COLUMNS * PIECE_DEPTH
};

typedef struct block_gradient {
    block_multiplier blocks;
    lattice rows;
    int64_t depth; /* The weight's rows. */
    int64_t task_rows;
    int64_t strips;
} block_gradient;

static size_t bind_block_gradient(const kernel_call *call)
{
    block_gradient *p = call->state;
    const view *g = &call->views[VIEW_COTANGENT];
    const block_weight w = block_weight_of(call->node);
    for (int axis = 0; axis < g->rank - 1; axis++) {
        lattice_append(&p->rows, g->shape[axis], g->strides[axis]);
    }
    p->blocks = block_multiplier_for(isa_of(call), &w, call->sizes[0]);
    p->depth = g->shape[g->rank - 1];
    p->task_rows = even_part(lattice_count(&p->rows), MAX_JOB_ROWS);
    p->strips = divide_up(p->blocks.depth, STRIP_COLUMNS);
    return workspace_total(call, 2 * PIECE_FLOATS * sizeof(float));
}

/* Sets the job's B to these rows of the weight, by the strip's columns. */
static void stage_piece(const kernel_call *call, int64_t first, int64_t column, float *workspace,
                        const microkernel_job *job)
{
    const block_gradient *p = call->state;
    const panel_form form = gemm_panels(isa_of(call));
    for (int64_t row = 0; row < job->run_length; row += form.columns) {
        const block_panel panel = block_panel_at(&p->blocks, call->views + VIEW_CODES, first + row,
                                                 p->depth - first - row);
        const int64_t width = round_up(panel.columns, form.lanes);
        p->blocks.loops->dequantize(workspace, &panel, column, job->columns);
        for (int64_t across = 0; across < job->columns; across += form.columns) {
            const int64_t stride = panel_width(form, across, job->columns);
            float *target = workspace + PIECE_FLOATS + across * job->b_depth + row * stride;
            copy_matrix(sizeof(float), panel.columns, smaller(form.columns, job->columns - across),
                        (matrix){(char *)target, stride, 1},
                        (matrix){(char *)(workspace + across * width), 1, width});
        }
    }
}

static void run_task(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const block_gradient *p = call->state;
    const int64_t columns = p->blocks.depth;
    const int64_t row = index / p->strips * p->task_rows;
    const int64_t column = index % p->strips * STRIP_COLUMNS;
    float *workspace = (float *)call->scratch + 2 * PIECE_FLOATS * worker;
    int64_t rows[MAX_JOB_ROWS];
    microkernel_job job =
        job_for_rows(NULL, rows, smaller(p->task_rows, lattice_count(&p->rows) - row), 0);
    lattice_offsets(&p->rows, row, job.row_count, rows);
    job.b = job.prefetch = workspace + PIECE_FLOATS;
    job.columns = smaller(STRIP_COLUMNS, columns - column);
    job.output = (float *)call->views[VIEW_RESULT].data + row * columns + column;
    job.output_stride = columns;
    if (job.columns < STRIP_COLUMNS) {
        /* The lanes past the last column are multiplied too. */
        memset(workspace + PIECE_FLOATS, 0, PIECE_FLOATS * sizeof(float));
    }
    for (int64_t first = 0; first == 0 || first < p->depth; first += PIECE_DEPTH) {
        job.a = (const float *)call->views[VIEW_COTANGENT].data + first;
        job.run_length = job.b_depth = smaller(PIECE_DEPTH, p->depth - first);
        job.accumulates = first > 0;
        stage_piece(call, first, column, workspace, &job);
        isa_of(call)->microkernel(&job);
    }
}

static onr_status run_block_gradient(const kernel_call *call)
{
    const block_gradient *p = call->state;
    const double work = (double)view_count(call->views) * (double)p->depth;
    pool_run(work < MIN_TASK_WORK ? NULL : call->workers,
             divide_up(lattice_count(&p->rows), p->task_rows) * p->strips, run_task, (void *)call);
    return ONR_OK;
}

void lower_block_matmul_gradient(const simd *isa, lowering *l, const group *fused)
{
    static const kernel gradient_kernel = {"block_matmul_gradient", sizeof(block_gradient),
                                           bind_block_gradient, .run = run_block_gradient};
    value x = fused->result;
    value groups = block_weight_of(x).groups;
    const axis_order order = order_row_major();
    placement placements[VIEW_CODES + MAX_PACKED_PARTS + 1];
    placements[VIEW_COTANGENT] = lower_operand_rows(l, operand(x, 0));
    int count = VIEW_CODES + lower_block_weight(isa, l, x, placements + VIEW_CODES);
    if (groups) {
        placements[count++] = lower_operand_in(l, groups, &order);
    }
    placements[VIEW_RESULT] = lower_result(l, x, &order);
    lower_step(isa, l, x, &gradient_kernel, placements, count);
}
