#include "kernels/gemm/driver.h"

#include <stdatomic.h>

#include "base/arithmetic.h"
#include "base/os/cpu.h"
#include "graph/build.h"
#include "kernels/gemm/loops.h"
#include "kernels/gemm/panels.h"

enum {
    MAX_BLOCK_RUNS = 64,
    MAX_BLOCK_DEPTH = 768,
    /* A task's part of the result, which should still be in the cache for the epilogue. */
    REGION_FLOATS = 16384,
    TASKS_PER_THREAD = 8,
    /* With fewer rows, widening a panel in memory costs more than widening it for each tile. */
    LEAST_WIDENING_ROWS = 8 * TILE_ROWS,
    /* With less depth, the faster epilogue of the float32 microkernel pays for that too. */
    LONG_DEPTH = 256
};

int64_t cache_floats(void)
{
    /* Cached, since the query can trap to the hypervisor. */
    static atomic_long known;
    long bytes = atomic_load_explicit(&known, memory_order_relaxed);
    if (bytes == 0) {
        bytes = cpu_level_2_cache_bytes();
        bytes = bytes > 0 ? smaller(larger(bytes, 256 << 10), 2 << 20) : 512 << 10;
        atomic_store_explicit(&known, bytes, memory_order_relaxed);
    }
    return bytes / (int64_t)sizeof(float);
}

int64_t even_part(int64_t count, int64_t limit)
{
    return count > 0 ? divide_up(count, divide_up(count, limit)) : 1;
}

/* Cache blocking: the rows of A may take half of the L2 cache, and the current panel and the
 * prefetched one a fifth each. */
static void choose_blocks(gemm *g, const simd *isa)
{
    /* With one tile of rows B is read only once, which is fastest in one long stream. */
    const int64_t depth = g->batch_rows <= TILE_ROWS
                              ? cache_floats() / 2 / TILE_ROWS
                              : smaller(MAX_BLOCK_DEPTH, cache_floats() / 5 / isa->panel_columns);
    const int64_t piece =
        round_up(even_part(g->run_length, depth), MEMORY_ALIGNMENT / sizeof(float));
    g->block_length = smaller(piece, larger(g->run_length, 1));
    const int64_t runs = g->block_length < g->run_length ? 1 : depth / g->block_length;
    g->block_runs = even_part(lattice_count(&g->runs), smaller(larger(runs, 1), MAX_BLOCK_RUNS));

    int64_t rows = cache_floats() / 2 / (g->block_runs * g->block_length << g->has_wide_a);
    if (g->depth * g->columns <= cache_floats() / 8) {
        /* All of B stays in the cache, so a task can write whole rows of the result. */
        rows = smaller(rows, larger(REGION_FLOATS / g->columns, 4 * TILE_ROWS));
    }
    const int64_t tiles = larger(smaller(rows, MAX_JOB_ROWS) / TILE_ROWS, 1);
    g->row_blocks = divide_up(divide_up(g->batch_rows, TILE_ROWS), tiles);
    const int64_t columns = REGION_FLOATS / smaller(g->batch_rows, tiles * TILE_ROWS);
    g->column_blocks = divide_up(g->columns, round_up(columns, isa->panel_columns));
}

/* Each thread should read its own part of the larger operand, and have several tasks. */
static void choose_tasks(gemm *g, const simd *isa, int64_t threads)
{
    const int64_t gemms = lattice_count(&g->matrices) * lattice_count(&g->groups);
    const int64_t tiles = divide_up(g->batch_rows, TILE_ROWS);
    const int64_t panels = divide_up(g->columns, isa->panel_columns);
    /* With few rows the time goes on reading B, so they cost as much as a whole tile. */
    const double work = (double)larger(g->batch_rows, TILE_ROWS) * (double)g->columns *
                        (double)larger(g->depth, 16) / MIN_TASK_WORK;
    const int64_t most = divide_up(threads * TASKS_PER_THREAD, gemms);
    const int64_t wanted = work < (double)most ? (int64_t)work : most;
    g->splits_rows = g->batch_rows >= g->columns;
    if (threads == 1 || wanted <= 1) {
        return;
    }
    if (g->splits_rows) {
        g->row_blocks = smaller(tiles, round_up(g->row_blocks, smaller(threads, wanted)));
    }
    int64_t columns = larger(g->column_blocks, divide_up(wanted, g->row_blocks));
    g->column_blocks = smaller(panels, g->splits_rows ? columns : round_up(columns, threads));
    if (g->row_blocks * g->column_blocks < wanted) {
        g->row_blocks = smaller(tiles, round_up(divide_up(wanted, g->column_blocks), threads));
    }
}

void gemm_partition(gemm *g, const simd *isa, int64_t columns, int64_t threads)
{
    g->isa = isa;
    g->batch_rows = lattice_count(&g->rows) / lattice_count(&g->matrices);
    g->columns = columns / lattice_count(&g->groups);
    g->depth = lattice_count(&g->runs) * g->run_length;
    choose_blocks(g, isa);
    choose_tasks(g, isa, threads);
    g->task_count =
        lattice_count(&g->matrices) * lattice_count(&g->groups) * g->row_blocks * g->column_blocks;
}

/* On AMD's cores widening hides behind the multiply-adds, unless it is from float16 in a narrow
 * tile. */
static bool widens_panels(const gemm *g, onr_type type)
{
    const bool is_hidden = type == ONR_TYPE_BFLOAT16 || g->isa->panel_columns >= 4 * g->isa->lanes;
    const bool is_free_in_registers =
        is_hidden && widens_quickly(g->isa) && cpu_has_separate_adders();
    return g->has_half_b && g->batch_rows / g->row_blocks >= LEAST_WIDENING_ROWS &&
           (!is_free_in_registers || g->depth < LONG_DEPTH);
}

size_t gemm_bind(const kernel_call *call)
{
    gemm *g = call->state;
    g->widened_at = memory_align(epilogue_bind(call, &g->result));
    g->has_half_b = is_half(call->views[2].type);
    gemm_partition(g, epilogue_isa(call), g->result.columns << g->has_wide_a,
                   pool_size(call->workers));
    const int64_t block = g->block_runs * g->block_length * g->isa->panel_columns;
    g->widened_bytes =
        widens_panels(g, call->views[2].type) ? memory_align((size_t)block * sizeof(float)) : 0;
    return g->widened_at + (size_t)pool_size(call->workers) * g->widened_bytes;
}

/* Where block `index` of `blocks` starts, when they divide `count` on multiples of `unit`. */
static int64_t block_start(int64_t count, int64_t unit, int64_t blocks, int64_t index)
{
    return smaller(count, divide_up(divide_up(count, unit) * index, blocks) * unit);
}

/* The count is a multiple of the lanes. */
static int64_t words_of_b(const gemm *g, int64_t count)
{
    return count >> g->has_half_b;
}

static gemm_task place_task(const gemm *g, const float *a, const float *b, int64_t index)
{
    const panel_form form = gemm_panels(g->isa);
    const int64_t blocks = g->row_blocks * g->column_blocks;
    const int64_t block = index % blocks;
    const int64_t down = g->splits_rows ? block / g->column_blocks : block % g->row_blocks;
    const int64_t across = g->splits_rows ? block % g->column_blocks : block / g->row_blocks;
    const int64_t batch = index / blocks / lattice_count(&g->groups);
    const int64_t which = index / blocks % lattice_count(&g->groups);
    gemm_task t = {.a = a, .b = b};
    t.part.row = block_start(g->batch_rows, TILE_ROWS, g->row_blocks, down);
    t.part.rows = block_start(g->batch_rows, TILE_ROWS, g->row_blocks, down + 1) - t.part.row;
    t.part.row += batch * g->batch_rows;
    t.part.column = block_start(g->columns, form.columns, g->column_blocks, across);
    t.part.columns =
        block_start(g->columns, form.columns, g->column_blocks, across + 1) - t.part.column;
    t.a += lattice_offset(&g->groups, which);
    const int64_t matrix = lattice_offset(&g->matrices, batch) + which;
    t.b +=
        words_of_b(g, matrix * panels_size(form, g->depth, g->columns) + t.part.column * g->depth);
    t.part.column += which * g->columns;
    return t;
}

gemm_task gemm_task_at(const gemm *g, const void *a, const void *b, int64_t index)
{
    if (g->task_count == 1) {
        /* Spares a tiny matmul the divisions, which would take as long as its arithmetic. */
        return (gemm_task){{0, 0, g->batch_rows, g->columns}, a, b, b};
    }
    gemm_task t = place_task(g, a, b, index);
    t.next_b = index + 1 < g->task_count ? place_task(g, a, b, index + 1).b : t.b;
    return t;
}

int64_t gemm_largest_part(const gemm *g)
{
    const int64_t columns = g->isa->panel_columns;
    return block_start(round_up(g->batch_rows, TILE_ROWS), TILE_ROWS, g->row_blocks, 1) *
           block_start(round_up(g->columns, columns), columns, g->column_blocks, 1);
}

/* Sets the job to the block of K that starts at k, and chooses what it prefetches. */
static void select_k_block(const gemm *g, const gemm_task *t, microkernel_job *job, int64_t k)
{
    const int64_t depth = job->run_count * job->run_length;
    job->b_row = k;
    job->accumulates |= k > 0;
    job->is_last = k + depth >= g->depth;
    job->prefetch = t->next_b;
    job->prefetch_count = words_of_b(g, depth * g->isa->panel_columns);
    if (depth == g->depth && job->run_count == 1 && g->column_blocks == 1 &&
        depth * g->columns <= cache_floats() / 2) {
        /* B stays in the cache, so prefetch the next task's rows of A, which usually follow. */
        job->prefetch = job->a + job->rows[job->row_count - 1] + depth * job->a_step;
        job->prefetch_count = depth * job->row_count;
    }
    if (!job->is_last) {
        const int64_t width = panel_width(gemm_panels(g->isa), 0, t->part.columns);
        job->prefetch = t->b + words_of_b(g, (k + depth) * width);
    }
}

/* Only the last block of K is finished. Its job is not copied, since the copy would stall a tiny
 * matmul until the job's fields were stored. */
static void multiply_block(microkernel_function *microkernel, const microkernel_job *job)
{
    if (job->is_last) {
        microkernel(job);
        return;
    }
    microkernel_job unfinished = *job;
    unfinished.finish = (finish){0};
    microkernel(&unfinished);
}

void gemm_multiply(const gemm *g, const gemm_task *t, microkernel_function *microkernel,
                   microkernel_job job)
{
    int64_t rows[MAX_JOB_ROWS];
    int64_t runs[MAX_BLOCK_RUNS];
    lattice_offsets(&g->rows, t->part.row, t->part.rows, rows);
    job.rows = rows;
    job.row_count = t->part.rows;
    job.runs = runs;
    job.a_step = 1 + g->has_wide_a;
    job.b = t->b;
    job.b_depth = g->depth;
    job.columns = t->part.columns;
    if (job.finish.residual && job.finish.residual == job.output &&
        g->block_runs * g->block_length < g->depth) {
        /* The first block would overwrite the residual, so the sums start from it. */
        job.accumulates = true;
        job.finish.residual = NULL;
    }
    const int64_t run_count = lattice_count(&g->runs);
    for (int64_t run = 0; run < run_count; run += g->block_runs) {
        job.run_count = smaller(g->block_runs, run_count - run);
        lattice_offsets(&g->runs, run, job.run_count, runs);
        /* With K = 0 there is still one block, which writes the empty sums. */
        for (int64_t k = 0; k == 0 || k < g->run_length; k += g->block_length) {
            job.a = t->a + k * job.a_step;
            job.run_length = smaller(g->block_length, g->run_length - k);
            select_k_block(g, t, &job, run * g->run_length + k);
            multiply_block(microkernel, &job);
        }
    }
}

void gemm_run_tasks(const gemm *g, pool *workers, pool_task *task, const void *argument)
{
    const double work =
        (double)g->task_count * (double)(g->batch_rows * g->columns) * (double)g->depth;
    const bool is_small = g->row_blocks * g->column_blocks == 1 && work < 2 * MIN_TASK_WORK;
    pool_run(is_small ? NULL : workers, g->task_count, task, (void *)argument);
}

microkernel_job gemm_result_job(const kernel_call *call, region part)
{
    const view *result = call->views;
    const int64_t stride = result_stride(call) * words_in(result->type);
    return (microkernel_job){.output = (float *)result->data + part.row * stride + part.column,
                             .output_stride = stride,
                             .finish = epilogue_finish(call, part.row, part.column)};
}

const void *gemm_column_words(const kernel_call *call, const gemm *g, region part)
{
    const int64_t last = lattice_offset(&g->matrices, lattice_count(&g->matrices) - 1);
    const int64_t matrices = last + lattice_count(&g->groups);
    const int64_t which =
        lattice_offset(&g->matrices, part.row / g->batch_rows) + part.column / g->columns;
    return (const float *)call->views[2].data +
           (matrices * g->depth + which) * round_up(g->columns, g->isa->lanes) +
           part.column % g->columns;
}

static const void *block_at(const simd *isa, const microkernel_job *job, onr_type type,
                            int64_t column)
{
    const int64_t width = panel_width(gemm_panels(isa), column, job->columns);
    const int64_t offset = column * job->b_depth + job->b_row * width;
    return (const char *)job->b + offset * (int64_t)onr_type_size(type);
}

microkernel_job gemm_panel_job(const simd *isa, const microkernel_job *job, onr_type type,
                               int64_t column)
{
    microkernel_job one = *job;
    one.b = block_at(isa, job, type, column);
    one.b_depth = job->run_count * job->run_length;
    one.b_row = 0;
    one.columns = smaller(isa->panel_columns, job->columns - column);
    one.output += column;
    one.finish.bias = job->finish.bias ? job->finish.bias + column : NULL;
    one.finish.residual = job->finish.residual ? job->finish.residual + column : NULL;
    if (column + one.columns < job->columns) {
        one.prefetch = block_at(isa, job, type, column + one.columns);
        one.prefetch_count = one.b_depth * one.columns >> is_half(type);
    }
    return one;
}

typedef struct widening {
    const simd *isa;
    onr_type type;
    float *block;
} widening;

/* A microkernel for 16-bit panels that widens each once, for all the tiles of rows. Its `post_ops`
 * are a widening. */
static void multiply_widened(const microkernel_job *job)
{
    const widening *w = job->post_ops;
    for (int64_t column = 0; column < job->columns; column += w->isa->panel_columns) {
        microkernel_job one = gemm_panel_job(w->isa, job, w->type, column);
        w->isa->gemm->by_type[w->type]->widen(w->block, one.b,
                                              one.b_depth * round_up(one.columns, w->isa->lanes));
        one.b = w->block;
        w->isa->microkernel(&one);
    }
}

typedef struct packed_call {
    const kernel_call *call;
    const void *panels;
} packed_call;

static void run_task(void *argument, int64_t index, int worker)
{
    const packed_call *packed = argument;
    const kernel_call *call = packed->call;
    const gemm *g = call->state;
    const gemm_task t = gemm_task_at(g, call->views[1].data, packed->panels, index);
    const onr_type type = call->views[2].type;
    microkernel_job job = gemm_result_job(call, t.part);
    if (g->widened_bytes > 0) {
        char *block = (char *)call->scratch + g->widened_at + (size_t)worker * g->widened_bytes;
        job.post_ops = &(widening){g->isa, type, (float *)block};
        gemm_multiply(g, &t, multiply_widened, job);
    } else {
        gemm_multiply(g, &t, g->isa->gemm->by_type[type]->microkernel, job);
    }
    epilogue_run(call, &g->result, t.part, worker);
}

void gemm_run_on(const kernel_call *call, const void *panels)
{
    gemm_run_tasks(call->state, call->workers, run_task, &(packed_call){call, panels});
}

onr_status gemm_run(const kernel_call *call)
{
    gemm_run_on(call, call->views[2].data);
    return ONR_OK;
}
