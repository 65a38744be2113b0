#include "kernels/gemm/inner_product.h"

#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/os/cpu.h"
#include "base/stop.h"
#include "kernels/gemm/loops.h"

enum {
    /* Less would not repay scaling the rows, or passing over a panel once more. */
    LEAST_ROWS = 48,
    LEAST_DEPTH = 128,
    LEAST_COLUMNS = 128,
    /* A dense column is within this factor of the weight's size. */
    SIZE_SPREAD = 4,
    TASKS_PER_IDLE_THREAD = 20
};

static const inner_product_loops *loops_of(const gemm *g)
{
    return g->isa->gemm->inner_product;
}

static int64_t panel_count(const gemm *g)
{
    return g->columns / PAIRED_COLUMNS;
}

/* ---- Scratch memory ---- */

/* A thread's own. It keeps its scaled rows for as long as its tasks need the same ones. Sharing
 * those would cost more in traffic between cores than scaling them twice does. */
typedef struct workspace {
    int64_t first_row;
    _Alignas(MEMORY_ALIGNMENT) float plain_sums[MAX_JOB_ROWS * PAIRED_COLUMNS];
    float rest[]; /* A widened block of a panel, and then the scaled rows. */
} workspace;

static workspace *workspace_of(const kernel_call *call, int worker)
{
    const inner_product *p = call->state;
    return (workspace *)((char *)call->scratch + p->workers_at + p->worker_bytes * (size_t)worker);
}

static int64_t widened_floats(const gemm *g)
{
    return g->has_half_b ? g->block_length * PAIRED_COLUMNS : 0;
}

/* A task is a panel by as many rows as fit the cache, since each block of rows streams the whole
 * weight. Rows are split further only to give the threads equal shares. */
static void choose_tasks(gemm *g, int64_t threads)
{
    gemm_partition(g, g->isa, g->columns, 1);
    g->column_blocks = divide_up(g->columns, PAIRED_COLUMNS);
    g->splits_rows = true; /* So the tasks of one block of rows are consecutive. */
    for (;; g->row_blocks++) {
        g->task_count = g->row_blocks * g->column_blocks;
        const int64_t idle = round_up(g->task_count, threads) - g->task_count;
        const int64_t least_rows = g->task_count < threads ? 2 * TILE_ROWS : LEAST_ROWS;
        if (idle * TASKS_PER_IDLE_THREAD <= g->task_count ||
            g->batch_rows < (g->row_blocks + 1) * least_rows) {
            return;
        }
    }
}

size_t inner_product_bind(const kernel_call *call, size_t scratch)
{
    inner_product *p = call->state;
    gemm *g = &p->whole;
    p->is_chosen = g->batch_rows >= LEAST_ROWS && g->depth >= LEAST_DEPTH &&
                   g->columns >= LEAST_COLUMNS && lattice_count(&g->matrices) == 1 &&
                   call->views->type == ONR_TYPE_FLOAT32 && loops_of(g) &&
                   cpu_has_separate_adders();
    if (!p->is_chosen) {
        return scratch;
    }
    choose_tasks(g, pool_size(call->workers));
    p->blocks = divide_up(g->depth, g->block_length);
    /* A scaled row is followed by a row_survey for each block. */
    p->row_pitch = round_up(g->depth + 2 * p->blocks, g->isa->lanes);
    const int64_t task_rows = round_up(divide_up(g->batch_rows, g->row_blocks), TILE_ROWS);
    const int64_t floats = widened_floats(g) + task_rows * p->row_pitch;
    p->workers_at = memory_align(scratch);
    p->worker_bytes = memory_align(sizeof(workspace) + (size_t)floats * sizeof(float));
    return p->workers_at + p->worker_bytes * (size_t)pool_size(call->workers);
}

/* ---- The weight ---- */

static void survey_panel(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const inner_product *p = call->state;
    const gemm *g = &p->whole;
    const onr_type type = call->views[2].type;
    const int64_t k = index % p->blocks * g->block_length;
    const int64_t depth = smaller(g->block_length, g->depth - k);
    const int64_t offset = (index / p->blocks * g->depth + k) * PAIRED_COLUMNS;
    const void *block = (const char *)call->views[2].data + offset * (int64_t)onr_type_size(type);
    if (g->has_half_b) {
        float *widened = workspace_of(call, worker)->rest;
        g->isa->gemm->by_type[type]->widen(widened, block, depth * PAIRED_COLUMNS);
        block = widened;
    }
    weight_survey *weight = call->persistent_state;
    loops_of(g)->survey_panel(block, depth, &weight->panels[index]);
}

/* One scale must serve a row for all the panels, so those far from the rest are left out. */
static void choose_size(weight_survey *weight, int64_t count)
{
    double logarithms = 0;
    int64_t dense = 0;
    for (const panel_survey *panel = weight->panels; panel < weight->panels + count; panel++) {
        logarithms += panel->is_dense ? log((double)panel->least_size * panel->greatest_size) : 0;
        dense += panel->is_dense;
    }
    weight->size = dense > 0 ? (float)exp(logarithms / (double)(2 * dense)) : 0;
    for (panel_survey *panel = weight->panels; panel < weight->panels + count; panel++) {
        panel->is_dense &= panel->least_size * SIZE_SPREAD >= weight->size &&
                           panel->greatest_size <= weight->size * SIZE_SPREAD;
    }
}

void inner_product_release(const kernel_call *call)
{
    weight_survey *weight = call->persistent_state;
    memory_free(weight->panels);
    *weight = (weight_survey){0};
}

static onr_status survey_weight(const kernel_call *call)
{
    const inner_product *p = call->state;
    weight_survey *weight = call->persistent_state;
    const int64_t count = panel_count(&p->whole) * p->blocks;
    weight->panels = memory_allocate((size_t)count, sizeof *weight->panels);
    if (!weight->panels) {
        return fail_memory();
    }
    pool_run(call->workers, count, survey_panel, (void *)call);
    choose_size(weight, count);
    if (stop_gives_up()) {
        inner_product_release(call);
    }
    return ONR_OK;
}

/* ---- The rows ---- */

static row_survey *surveys_after(const inner_product *p, const float *scaled_row)
{
    return (row_survey *)(scaled_row + p->whole.depth);
}

static void scale_rows(const kernel_call *call, int64_t first, int64_t end, float *scaled)
{
    const inner_product *p = call->state;
    const gemm *g = &p->whole;
    const float size = ((const weight_survey *)call->persistent_state)->size;
    for (int64_t row = first; row < end; row++, scaled += p->row_pitch) {
        const float *source = (const float *)call->views[1].data + lattice_offset(&g->rows, row);
        for (int64_t block = 0, k = 0; block < p->blocks; block++, k += g->block_length) {
            surveys_after(p, scaled)[block] = loops_of(g)->scale_row(
                scaled + k, source + k, smaller(g->block_length, g->depth - k), size);
        }
    }
}

/* ---- A task ---- */

typedef struct task_state {
    const kernel_call *call;
    workspace *own;
    const float *scaled;
    int64_t first_column;
} task_state;

/* A job's rows, sorted by method. */
typedef struct row_lists {
    paired_row paired[MAX_JOB_ROWS];
    int64_t paired_count;
    int64_t plain[MAX_JOB_ROWS];         /* Their numbers, */
    int64_t plain_offsets[MAX_JOB_ROWS]; /* and their places in A. */
    int64_t plain_count;
} row_lists;

static void sort_rows(const microkernel_job *job, int64_t block, row_lists *rows)
{
    const task_state *task = job->post_ops;
    const inner_product *p = task->call->state;
    rows->paired_count = rows->plain_count = 0;
    for (int64_t row = 0; row < job->row_count; row++) {
        const float *scaled = task->scaled + row * p->row_pitch;
        const row_survey survey = surveys_after(p, scaled)[block];
        if (survey.unscale != 0) {
            rows->paired[rows->paired_count++] =
                (paired_row){scaled + job->b_row, row * job->output_stride, survey};
        } else {
            rows->plain[rows->plain_count] = row;
            rows->plain_offsets[rows->plain_count++] = job->rows[row];
        }
    }
}

/* The microkernel wants its results evenly spaced, so these pass through `sums`. */
static void multiply_plain_rows(const simd *isa, onr_type type, const microkernel_job *panel,
                                const row_lists *rows, float *sums)
{
    const size_t size = PAIRED_COLUMNS * sizeof(float);
    microkernel_job job = *panel;
    job.rows = rows->plain_offsets;
    job.row_count = rows->plain_count;
    job.output = sums;
    job.output_stride = PAIRED_COLUMNS;
    job.finish = (finish){0};
    for (int64_t i = 0; job.accumulates && i < job.row_count; i++) {
        memcpy(sums + i * PAIRED_COLUMNS, panel->output + rows->plain[i] * panel->output_stride,
               size);
    }
    isa->gemm->by_type[type]->microkernel(&job);
    for (int64_t i = 0; i < job.row_count; i++) {
        const int64_t place = rows->plain[i] * panel->output_stride;
        finish last = panel->finish;
        last.residual = last.residual ? last.residual + place : NULL;
        memcpy(panel->output + place, sums + i * PAIRED_COLUMNS, size);
        isa->gemm->finish_rows(&last, panel->output + place, 0, 1, PAIRED_COLUMNS);
    }
}

/* The driver's microkernel, for one block of K. Its `post_ops` are a task_state. */
static void multiply_block(const microkernel_job *job)
{
    const task_state *task = job->post_ops;
    const inner_product *p = task->call->state;
    const gemm *g = &p->whole;
    const weight_survey *weight = task->call->persistent_state;
    const int64_t block = job->b_row / g->block_length;
    const onr_type type = task->call->views[2].type;
    row_lists rows;
    sort_rows(job, block, &rows);
    for (int64_t column = 0; column < job->columns; column += PAIRED_COLUMNS) {
        const microkernel_job one = gemm_panel_job(g->isa, job, type, column);
        const int64_t panel = (task->first_column + column) / PAIRED_COLUMNS;
        const panel_survey *survey =
            panel < panel_count(g) ? &weight->panels[panel * p->blocks + block] : NULL;
        if (!survey || !survey->is_dense || rows.paired_count == 0) {
            g->isa->gemm->by_type[type]->microkernel(&one);
            continue;
        }
        loops_of(g)->multiply(&(paired_job){&one, type, task->own->rest, survey->terms, rows.paired,
                                            rows.paired_count});
        if (rows.plain_count > 0) {
            multiply_plain_rows(g->isa, type, &one, &rows, task->own->plain_sums);
        }
    }
}

static void run_task(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const gemm *g = call->state;
    const gemm_task t = gemm_task_at(g, call->views[1].data, call->views[2].data, index);
    workspace *own = workspace_of(call, worker);
    float *scaled = own->rest + widened_floats(g);
    if (own->first_row != t.part.row) {
        own->first_row = t.part.row;
        scale_rows(call, t.part.row, t.part.row + t.part.rows, scaled);
    }
    const task_state task = {call, own, scaled, t.part.column};
    microkernel_job job = gemm_result_job(call, t.part);
    job.post_ops = &task;
    gemm_multiply(g, &t, multiply_block, job);
    epilogue_run(call, &g->result, t.part, worker);
}

onr_status inner_product_run(const kernel_call *call)
{
    const inner_product *p = call->state;
    const gemm *g = &p->whole;
    const weight_survey *weight = call->persistent_state;
    const onr_status status = p->is_chosen && !weight->panels ? survey_weight(call) : ONR_OK;
    if (status != ONR_OK || !p->is_chosen || weight->size == 0) {
        return status == ONR_OK ? gemm_run(call) : status;
    }
    for (int worker = 0; worker < pool_size(call->workers); worker++) {
        workspace_of(call, worker)->first_row = -1;
    }
    gemm_run_tasks(g, call->workers, run_task, call);
    return ONR_OK;
}
