/* The matmul of a mixture of experts. Each run sorts the routes by expert, so that a chosen
 * expert's weight is read once for a whole batch of rows, and any other is not read at all. A task
 * multiplies one batch by some columns into a tile, and copies the tile's rows to their places. */
#include "graph/composites/expert_matmul.h"

#include <string.h>

#include "graph/build.h"
#include "kernels/gemm/block_quantized/multiplier.h"
#include "kernels/gemm/block_quantized/packing.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/loops.h"
#include "kernels/gemm/lowerings.h"
#include "kernels/gemm/panels.h"
#include "kernels/workspace.h"

enum {
    VIEW_RESULT,
    VIEW_A,
    VIEW_EXPERTS,
    VIEW_WEIGHT, /* Or the codes, which their scales and zero points follow. */
    MAX_VIEWS = VIEW_WEIGHT + MAX_PACKED_PARTS
};

enum {
    MAX_TASK_COLUMNS = 256,
    MAX_BLOCK_DEPTH = 512,
    TASKS_PER_THREAD = 8
};

/* Some of an expert's routes, which are consecutive once sorted. */
typedef struct batch {
    int64_t expert;
    int64_t first;
    int64_t count;
} batch;

typedef struct expert_job {
    block_multiplier blocks; /* Zeroed if the weight is not quantized. */
    lattice rows;            /* The offset in A of each route. */
    int64_t expert_count;
    int64_t depth;
    int64_t columns;
    int64_t task_columns;

    /* Offsets in the scratch memory. */
    int64_t ends_at;   /* For each expert, where its routes end once sorted. */
    int64_t routes_at; /* The routes, sorted. */
    int64_t batches_at;
    int64_t staged_at;  /* A row for each sorted route. */
    int64_t workers_at; /* For each worker, a tile and then a piece of a dequantized panel. */
    int64_t tile_bytes;
    int64_t worker_bytes;
} expert_job;

static void *scratch_at(const kernel_call *call, int64_t offset)
{
    return (char *)call->scratch + offset;
}

static size_t bind_expert_matmul(const kernel_call *call)
{
    expert_job *p = call->state;
    const view *a = &call->views[VIEW_A];
    lattice_append(&p->rows, a->shape[0], a->strides[0]);
    lattice_append(&p->rows, a->shape[1], a->strides[1]);
    p->expert_count = call->views[VIEW_WEIGHT].shape[0];
    p->depth = a->shape[2];
    p->columns = call->views[VIEW_RESULT].shape[2];
    if (call->node->is.op == OP_EXPERT_BLOCK_MATMUL) {
        const block_weight w = block_weight_of(call->node);
        p->blocks = block_multiplier_for(isa_of(call), &w, p->depth);
    }
    const int64_t routes = lattice_count(&p->rows);
    const int64_t width = isa_of(call)->panel_columns;
    const int64_t share = smaller(routes, p->expert_count) * p->columns /
                          ((int64_t)pool_size(call->workers) * TASKS_PER_THREAD);
    p->task_columns =
        round_up(even_part(p->columns, larger(smaller(share, MAX_TASK_COLUMNS), width)), width);

    const int64_t tile = smaller(routes, MAX_TASK_ROWS) * p->task_columns;
    p->tile_bytes = (int64_t)memory_align((size_t)tile * sizeof(float));
    p->worker_bytes = p->tile_bytes + (int64_t)p->blocks.piece_bytes;
    int64_t bytes = 0;
    p->ends_at = workspace_add(&bytes, p->expert_count, sizeof(int64_t));
    p->routes_at = workspace_add(&bytes, routes, sizeof(int64_t));
    p->batches_at = workspace_add(&bytes, p->expert_count + routes / MAX_TASK_ROWS, sizeof(batch));
    p->staged_at = workspace_add(&bytes, routes, (size_t)p->blocks.staged_stride);
    p->workers_at = bytes;
    return (size_t)bytes + workspace_total(call, p->worker_bytes);
}

/* A counting sort. Returns the number of batches. */
static int64_t sort_routes(const kernel_call *call)
{
    const expert_job *p = call->state;
    const int64_t *experts = call->views[VIEW_EXPERTS].data;
    const int64_t count = lattice_count(&p->rows);
    int64_t *ends = scratch_at(call, p->ends_at);
    int64_t *routes = scratch_at(call, p->routes_at);
    batch *batches = scratch_at(call, p->batches_at);
    memset(ends, 0, (size_t)p->expert_count * sizeof *ends);
    for (int64_t route = 0; route < count; route++) {
        ends[experts[route]]++;
    }
    int64_t batch_count = 0;
    for (int64_t expert = 0, first = 0; expert < p->expert_count; expert++) {
        const int64_t own = ends[expert];
        const int64_t step = round_up(even_part(own, MAX_TASK_ROWS), TILE_ROWS);
        for (int64_t i = 0; i < own; i += step) {
            batches[batch_count++] = (batch){expert, first + i, smaller(step, own - i)};
        }
        ends[expert] = first;
        first += own;
    }
    for (int64_t route = 0; route < count; route++) {
        routes[ends[experts[route]]++] = route;
    }
    return batch_count;
}

static char *staged_row(const kernel_call *call, int64_t index)
{
    const expert_job *p = call->state;
    return scratch_at(call, p->staged_at + index * p->blocks.staged_stride);
}

static void stage_batches(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const expert_job *p = call->state;
    const float *a = call->views[VIEW_A].data;
    const int64_t *routes = scratch_at(call, p->routes_at);
    const batch *batches = scratch_at(call, p->batches_at);
    for (const batch *b = batches + first; b < batches + end; b++) {
        for (int64_t i = b->first; b->count <= p->blocks.most_rows && i < b->first + b->count;
             i++) {
            p->blocks.method->stage(staged_row(call, i), a + lattice_offset(&p->rows, routes[i]),
                                    p->depth, &p->blocks.sizes);
        }
    }
}

typedef struct expert_task {
    batch rows;
    int64_t offsets[MAX_TASK_ROWS]; /* Of those in A. */
    int64_t column;
    int64_t columns;
    float *tile; /* Its rows are task_columns apart. */
} expert_task;

static void multiply_floats(const kernel_call *call, const expert_task *t)
{
    const expert_job *p = call->state;
    const view *weight = &call->views[VIEW_WEIGHT];
    const panel_form form = gemm_panels(isa_of(call));
    const int64_t start =
        t->rows.expert * panels_size(form, p->depth, p->columns) + t->column * p->depth;
    const int64_t width = panel_width(form, 0, t->columns);
    /* With one tile of rows the weight is read only once, which is fastest in one long stream. */
    const int64_t step =
        t->rows.count <= TILE_ROWS ? p->depth : even_part(p->depth, MAX_BLOCK_DEPTH);
    for (int64_t k = 0; k < p->depth; k += step) {
        const int64_t depth = smaller(step, p->depth - k);
        const bool is_last = k + depth == p->depth;
        const int64_t next = is_last ? t->columns * p->depth : (k + depth) * width;
        const microkernel_job job = {.a = call->views[VIEW_A].data,
                                     .rows = t->offsets,
                                     .row_count = t->rows.count,
                                     .runs = &k,
                                     .run_count = 1,
                                     .run_length = depth,
                                     .a_step = 1,
                                     .b = address_of(weight->data, weight->type, start),
                                     .b_depth = p->depth,
                                     .b_row = k,
                                     .columns = t->columns,
                                     .output = t->tile,
                                     .output_stride = p->task_columns,
                                     .accumulates = k > 0,
                                     .is_last = is_last,
                                     .prefetch =
                                         address_of(weight->data, weight->type, start + next),
                                     .prefetch_count = depth * width >> is_half(weight->type)};
        isa_of(call)->gemm->by_type[weight->type]->microkernel(&job);
    }
}

static void multiply_blocks(const kernel_call *call, const expert_task *t)
{
    const expert_job *p = call->state;
    const int64_t width = isa_of(call)->panel_columns;
    const int64_t start = t->rows.expert * round_up(p->columns, width) + t->column;
    for (int64_t column = 0; column < t->columns; column += width) {
        const block_job job = {.panel = block_panel_at(&p->blocks, call->views + VIEW_WEIGHT,
                                                       start + column, t->columns - column),
                               .staged = staged_row(call, t->rows.first),
                               .staged_stride = p->blocks.staged_stride,
                               .rows = t->rows.count,
                               .output = t->tile + column,
                               .output_stride = p->task_columns};
        if (job.rows <= p->blocks.most_rows) {
            p->blocks.method->multiply(&job);
        } else {
            block_multiply_dequantized(&p->blocks, &job, call->views[VIEW_A].data, t->offsets,
                                       t->tile + p->tile_bytes / (int64_t)sizeof(float));
        }
    }
}

static void run_task(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const expert_job *p = call->state;
    const int64_t across = divide_up(p->columns, p->task_columns);
    expert_task t;
    t.rows = ((const batch *)scratch_at(call, p->batches_at))[index / across];
    t.column = index % across * p->task_columns;
    t.columns = smaller(p->task_columns, p->columns - t.column);
    t.tile = scratch_at(call, p->workers_at + worker * p->worker_bytes);
    const int64_t *routes = (const int64_t *)scratch_at(call, p->routes_at) + t.rows.first;
    for (int64_t i = 0; i < t.rows.count; i++) {
        t.offsets[i] = lattice_offset(&p->rows, routes[i]);
    }
    (p->blocks.loops ? multiply_blocks : multiply_floats)(call, &t);
    float *result = (float *)call->views[VIEW_RESULT].data + t.column;
    for (int64_t i = 0; i < t.rows.count; i++) {
        memcpy(result + routes[i] * p->columns, t.tile + i * p->task_columns,
               (size_t)t.columns * sizeof(float));
    }
}

static onr_status run_expert_matmul(const kernel_call *call)
{
    const expert_job *p = call->state;
    const int64_t routes = lattice_count(&p->rows);
    const int64_t batches = sort_routes(call);
    if (p->blocks.method) {
        run_ranges(call->workers, batches, divide_up(routes, p->expert_count) * p->depth,
                   stage_batches, (void *)call);
    }
    const double work = (double)(routes * p->columns) * (double)p->depth;
    pool_run(work < MIN_TASK_WORK ? NULL : call->workers,
             batches * divide_up(p->columns, p->task_columns), run_task, (void *)call);
    return ONR_OK;
}

static const kernel expert_matmul_kernel = {"expert_matmul", sizeof(expert_job), bind_expert_matmul,
                                            .run = run_expert_matmul};
/* The name tells a profile, and `validate`, that the activations may be quantized. */
static const kernel expert_matmul_int8_kernel = {"expert_matmul_int8", sizeof(expert_job),
                                                 bind_expert_matmul, .run = run_expert_matmul};

/* An empty sum is left to the decomposition. */
bool accepts_expert_matmul(value x)
{
    int64_t sizes[MAX_RANK];
    return shape_is_static(&operand(x, 1)->shape, sizes) && sizes[1] > 0;
}

void lower_expert_matmul(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_order order = order_row_major();
    const kernel *chosen = &expert_matmul_kernel;
    placement placements[MAX_VIEWS];
    placements[VIEW_A] = lower_operand_rows(l, operand(x, 0));
    placements[VIEW_EXPERTS] = lower_operand_in(l, experts_of(x), &order);
    if (x->is.op == OP_EXPERT_MATMUL) {
        placements[VIEW_WEIGHT] = lower_stored_panels(isa, l, x, gemm_panels(isa), DEPTH_OF_MATRIX);
    } else {
        lower_block_weight(isa, l, x, placements + VIEW_WEIGHT);
        chosen = block_weight_of(x).format.allows_int8 ? &expert_matmul_int8_kernel : chosen;
    }
    placements[VIEW_RESULT] = lower_result(l, x, &order);
    lower_step(isa, l, x, chosen, placements, 1 + x->is.operand_count);
}
