/* bf16 GEMM, for matmul and convolution. A is converted to dense bf16 rows in scratch memory just
 * before it is multiplied. If the threads split the rows, each converts those of its task;
 * otherwise they first convert all of A together. */
#include "base/arithmetic.h"
#include "kernels/conv/geometry.h"
#include "kernels/gemm/bf16/bf16.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/panels.h"

enum {
    BATCH = 64 /* Of offsets. */
};

typedef struct bf16_gemm {
    const bf16_loops *loops;
    gemm floats; /* Only describes the float32 A. */
    gemm words;
    int64_t row_words;
    size_t start; /* Of the rounded rows, in the scratch memory. */
    size_t worker_bytes;
} bf16_gemm;

/* A thread reuses its converted rows for as long as its tasks need the same ones. */
typedef struct bf16_rows {
    int64_t first; /* Counting through all the groups. */
    _Alignas(MEMORY_ALIGNMENT) float words[];
} bf16_rows;

static int64_t all_rows(const gemm *g)
{
    return lattice_count(&g->groups) * lattice_count(&g->rows);
}

static size_t bind_words(const kernel_call *call)
{
    bf16_gemm *p = call->state;
    gemm *g = &p->words;
    const int64_t threads = pool_size(call->workers);
    p->loops = bf16_loops_for(epilogue_isa(call));
    p->start = memory_align(epilogue_bind(call, &g->result));
    g->run_length = words_for(lattice_count(&p->floats.runs) * p->floats.run_length);
    p->row_words = round_up(g->run_length, MEMORY_ALIGNMENT / sizeof(float));
    g->matrices = p->floats.matrices;
    lattice_append(&g->rows, lattice_count(&p->floats.rows), p->row_words);
    lattice_append(&g->groups, lattice_count(&p->floats.groups), 0);
    gemm_partition(g, epilogue_isa(call), g->result.columns, threads);

    const int64_t task_rows = round_up(divide_up(g->batch_rows, g->row_blocks), TILE_ROWS);
    const int64_t rows = g->splits_rows ? task_rows : all_rows(g);
    p->worker_bytes = sizeof(bf16_rows) + (size_t)(rows * p->row_words) * sizeof(float);
    return p->start + p->worker_bytes * (size_t)(g->splits_rows ? threads : 1);
}

static bf16_rows *rows_of(const kernel_call *call, int worker)
{
    const bf16_gemm *p = call->state;
    return (bf16_rows *)((char *)call->scratch + p->start + p->worker_bytes * (size_t)worker);
}

static void round_rows(const kernel_call *call, int64_t first, int64_t end, float *words)
{
    const bf16_gemm *p = call->state;
    const gemm *source = &p->floats;
    const int64_t group_rows = lattice_count(&source->rows);
    const int64_t run_count = lattice_count(&source->runs);
    int64_t rows[BATCH];
    int64_t runs[BATCH];
    microkernel_job job = {.rows = rows,
                           .runs = runs,
                           .run_length = source->run_length,
                           .output_stride = p->row_words};
    for (int64_t row = first; row < end; row += job.row_count) {
        job.row_count = smaller(BATCH, smaller(end - row, group_rows - row % group_rows));
        job.a = call->views[1].data;
        job.a += lattice_offset(&source->groups, row / group_rows);
        job.output = words + (row - first) * p->row_words;
        lattice_offsets(&source->rows, row % group_rows, job.row_count, rows);
        for (int64_t run = 0; run < run_count; run += BATCH) {
            job.run_count = smaller(BATCH, run_count - run);
            job.b_row = run * source->run_length;
            lattice_offsets(&source->runs, run, job.run_count, runs);
            p->loops->convert_rows(&job);
        }
    }
}

static void round_shared_rows(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const bf16_gemm *p = call->state;
    round_rows(call, first, end, rows_of(call, 0)->words + first * p->row_words);
}

static const float *rounded_part(const kernel_call *call, region part, int worker)
{
    const bf16_gemm *p = call->state;
    const gemm *g = &p->words;
    const int64_t first = part.column / g->columns * lattice_count(&g->rows) + part.row;
    if (!g->splits_rows) {
        return rows_of(call, 0)->words + first * p->row_words;
    }
    bf16_rows *own = rows_of(call, worker);
    if (own->first != first) {
        own->first = first;
        round_rows(call, first, first + part.rows, own->words);
    }
    return own->words;
}

static void run_task(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const bf16_gemm *p = call->state;
    gemm_task t = gemm_task_at(&p->words, call->scratch, call->views[2].data, index);
    const region part = t.part;
    t.a = rounded_part(call, part, worker);
    t.part.row = 0;
    gemm_multiply(&p->words, &t, p->loops->microkernel, gemm_result_job(call, part));
    epilogue_run(call, &p->words.result, part, worker);
}

static onr_status run_gemm(const kernel_call *call)
{
    const bf16_gemm *p = call->state;
    const gemm *g = &p->words;
    if (g->splits_rows) {
        for (int worker = 0; worker < pool_size(call->workers); worker++) {
            rows_of(call, worker)->first = -1;
        }
    } else {
        run_ranges(call->workers, all_rows(g), 2 * g->depth, round_shared_rows, (void *)call);
    }
    gemm_run_tasks(g, call->workers, run_task, call);
    return ONR_OK;
}

static size_t bind_matmul(const kernel_call *call)
{
    describe_matmul(call, &((bf16_gemm *)call->state)->floats);
    return bind_words(call);
}

static size_t bind_convolution(const kernel_call *call)
{
    describe_convolution(call, &((bf16_gemm *)call->state)->floats);
    return bind_words(call);
}

static const kernel matmul_kernel = {"matmul_bf16", sizeof(bf16_gemm), bind_matmul,
                                     .run = run_gemm};
static const kernel convolution_kernel = {"convolution_bf16", sizeof(bf16_gemm), bind_convolution,
                                          .run = run_gemm};

void lower_bf16_matmul(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    anchor_step step = {&matmul_kernel, .order = order_row_major()};
    step.operands[0] = lower_operand_rows(l, operand(x, 0));
    step.operands[1] = lower_bf16_panels(l, x, gemm_panels(isa), DEPTH_OF_MATRIX);
    lower_with_epilogue(isa, l, fused, &step);
}

void lower_bf16_convolution(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    anchor_step step = {&convolution_kernel, .order = order_channels_last(x->shape.rank),
                        .leaves_gaps = true};
    step.operands[0] = lower_padded_input(l, x);
    step.operands[1] = lower_bf16_panels(l, x, gemm_panels(isa), DEPTH_TAPS_OUTSIDE);
    lower_with_epilogue(isa, l, fused, &step);
}
