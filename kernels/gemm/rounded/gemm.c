/* GEMM in a 16-bit format, for matmul and convolution. A is converted to dense rows in scratch
 * memory just before it is multiplied. If the threads split the rows, each converts those of its
 * task; otherwise they first convert all of A together. */
#include "base/arithmetic.h"
#include "kernels/conv/geometry.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"
#include "kernels/gemm/rounded/rounded.h"
#include "kernels/workspace.h"

enum {
    BATCH = 64 /* Of the rows' offsets. */
};

typedef struct rounded_gemm {
    const operand_format *format;
    gemm floats; /* Only describes the float32 A. */
    gemm words;
    int64_t row_words;
    int64_t runs_at; /* In the scratch memory: the offsets of A's runs, */
    int64_t rows_at; /* and the converted rows. */
    int64_t held_rows;
    int64_t worker_bytes;
} rounded_gemm;

/* A thread reuses its converted rows for as long as its tasks need the same ones. */
typedef struct converted_rows {
    int64_t first;                            /* Counting through all the groups. */
    _Alignas(MEMORY_ALIGNMENT) float words[]; /* After all the rows come their scales. */
} converted_rows;

static int64_t all_rows(const gemm *g)
{
    return lattice_count(&g->groups) * lattice_count(&g->rows);
}

static size_t bind_rounded(const kernel_call *call)
{
    rounded_gemm *p = call->state;
    gemm *g = &p->words;
    (call->node->is.op == OP_MATMUL ? describe_matmul : describe_convolution)(call, &p->floats);
    p->format = ((const epilogue *)call->parameters)->format;
    p->rows_at = (int64_t)memory_align(epilogue_bind(call, &g->result));
    p->runs_at = workspace_add(&p->rows_at, lattice_count(&p->floats.runs), sizeof(int64_t));
    g->run_length = words_for(lattice_count(&p->floats.runs) * p->floats.run_length);
    p->row_words = round_up(g->run_length, MEMORY_ALIGNMENT / sizeof(float));
    g->matrices = p->floats.matrices;
    lattice_append(&g->rows, lattice_count(&p->floats.rows), p->row_words);
    lattice_append(&g->groups, lattice_count(&p->floats.groups), 0);
    gemm_partition(g, epilogue_isa(call), g->result.columns, pool_size(call->workers));

    const int64_t task_rows = round_up(divide_up(g->batch_rows, g->row_blocks), TILE_ROWS);
    p->held_rows = g->splits_rows ? task_rows : all_rows(g);
    p->worker_bytes = sizeof(converted_rows);
    (void)workspace_add(&p->worker_bytes, p->held_rows * (p->row_words + 1), sizeof(float));
    return (size_t)(p->rows_at + p->worker_bytes * (g->splits_rows ? pool_size(call->workers) : 1));
}

static converted_rows *rows_of(const kernel_call *call, int worker)
{
    const rounded_gemm *p = call->state;
    return (converted_rows *)((char *)call->scratch + p->rows_at + p->worker_bytes * worker);
}

static int64_t *run_offsets(const kernel_call *call)
{
    return (int64_t *)((char *)call->scratch + ((const rounded_gemm *)call->state)->runs_at);
}

static float *scales_of(const rounded_gemm *p, converted_rows *held)
{
    return held->words + p->held_rows * p->row_words;
}

static void convert_rows(const kernel_call *call, int64_t first, int64_t end, converted_rows *held)
{
    const rounded_gemm *p = call->state;
    const gemm *source = &p->floats;
    const int64_t group_rows = lattice_count(&source->rows);
    int64_t rows[BATCH];
    microkernel_job job = {.rows = rows,
                           .runs = run_offsets(call),
                           .run_count = lattice_count(&source->runs),
                           .run_length = source->run_length,
                           .output_stride = p->row_words};
    for (int64_t row = first; row < end; row += job.row_count) {
        job.row_count = smaller(BATCH, smaller(end - row, group_rows - row % group_rows));
        job.a = call->views[1].data;
        job.a += lattice_offset(&source->groups, row / group_rows);
        job.output = held->words + (row - held->first) * p->row_words;
        lattice_offsets(&source->rows, row % group_rows, job.row_count, rows);
        p->format->convert_rows(&job, scales_of(p, held) + (row - held->first));
    }
}

static void convert_shared_rows(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    convert_rows(argument, first, end, rows_of(argument, 0));
}

static void run_task(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const rounded_gemm *p = call->state;
    const gemm *g = &p->words;
    gemm_task t = gemm_task_at(g, call->scratch, call->views[2].data, index);
    const region part = t.part;
    const int64_t first = part.column / g->columns * lattice_count(&g->rows) + part.row;
    converted_rows *held = rows_of(call, g->splits_rows ? worker : 0);
    if (g->splits_rows && held->first != first) {
        held->first = first;
        convert_rows(call, first, first + part.rows, held);
    }
    t.a = held->words + (first - held->first) * p->row_words;
    t.part.row = 0;
    const operand_scales scales = {scales_of(p, held) + (first - held->first),
                                   p->format->survey_panel ? gemm_column_words(call, g, part)
                                                           : NULL};
    microkernel_job job = gemm_result_job(call, part);
    job.post_ops = &scales;
    gemm_multiply(g, &t, p->format->microkernel, job);
    epilogue_run(call, &g->result, part, worker);
}

static onr_status run_rounded(const kernel_call *call)
{
    const rounded_gemm *p = call->state;
    const gemm *g = &p->words;
    lattice_offsets(&p->floats.runs, 0, lattice_count(&p->floats.runs), run_offsets(call));
    if (g->splits_rows) {
        for (int worker = 0; worker < pool_size(call->workers); worker++) {
            rows_of(call, worker)->first = -1;
        }
    } else {
        rows_of(call, 0)->first = 0;
        run_ranges(call->workers, all_rows(g), 2 * g->depth, convert_shared_rows, (void *)call);
    }
    gemm_run_tasks(g, call->workers, run_task, call);
    return ONR_OK;
}

#define ROUNDED_KERNEL(name)                                         \
    {                                                                \
        name, sizeof(rounded_gemm), bind_rounded, .run = run_rounded \
    }

void lower_rounded_matmul(const simd *isa, cpu_precision precision, lowering *l, const group *fused)
{
    static const kernel kernels[] = {[PRECISION_BF16] = ROUNDED_KERNEL("matmul_bf16"),
                                     [PRECISION_I16] = ROUNDED_KERNEL("matmul_i16")};
    value x = fused->anchor;
    anchor_step step = {&kernels[precision], .order = order_row_major(),
                        .format = operand_format_for(isa, precision)};
    step.operands[0] = lower_operand_rows(l, operand(x, 0));
    step.operands[1] = lower_rounded_panels(l, x, gemm_panels(isa), DEPTH_OF_MATRIX, precision);
    lower_with_epilogue(isa, l, fused, &step);
}

void lower_rounded_convolution(const simd *isa, cpu_precision precision, lowering *l,
                               const group *fused)
{
    static const kernel kernels[] = {[PRECISION_BF16] = ROUNDED_KERNEL("convolution_bf16"),
                                     [PRECISION_I16] = ROUNDED_KERNEL("convolution_i16")};
    value x = fused->anchor;
    anchor_step step = {&kernels[precision], .order = order_channels_last(x->shape.rank),
                        .format = operand_format_for(isa, precision), .leaves_gaps = true,
                        .may_overwrite_residual = true};
    step.operands[0] = lower_windows(l, x);
    step.operands[1] = lower_rounded_panels(l, x, gemm_panels(isa), DEPTH_TAPS_OUTSIDE, precision);
    lower_with_epilogue(isa, l, fused, &step);
}
