/* Flash attention's backward pass. A block of queries meets the keys one block at a time. Its
 * weights P are computed again from the saved statistics, and with G the cotangent,
 *
 *     S' = P * (G V^T - rowsum(G * output)),   V' += P^T G,   K' += S'^T Q,   Q' += S' K
 *
 * so memory is linear in the length. A task is a head, or every nth block of its queries if the
 * heads are few. Such parts have sums of their own for the keys and values. They depend only on the
 * shape, and so do the results' bits. */
#include <string.h>

#include "base/arithmetic.h"
#include "base/stop.h"
#include "kernels/gemm/panels.h"
#include "kernels/nn/attention.h"
#include "kernels/nn/lowerings.h"
#include "kernels/workspace.h"

enum {
    WANTED_TASKS = 8,
    FIRST_OPERAND = ATTENTION_MASK /* Among the views. Any gradient of the mask is the last. */
};

/* The places of a worker's arrays, in bytes from the start of its workspace. */
typedef struct attention_gradient {
    attention forward;    /* First, since the shared code takes the state for one. */
    int64_t depth_stride; /* The depth, in whole vectors. */
    int64_t score_gradients_at;
    int64_t rows_at[2];   /* A block's queries and its cotangent, dense, */
    int64_t panels_at[2]; /* and in panels. */
    int64_t query_sums_at;
    int64_t transposed_at[2]; /* The panels of the head's keys and values, transposed. */
    int64_t key_panels_at;
    int64_t sum_floats; /* A part's sums for the keys, and then for the values. */
} attention_gradient;

static size_t bind_attention_gradient(const kernel_call *call)
{
    attention_gradient *g = call->state;
    attention *a = &g->forward;
    const int end = FIRST_OPERAND + call->node->is.operand_count;
    const view *further = &call->views[end - ATTENTION_GRADIENT_OPERANDS];
    const view *roles[VIEW_ROLES] = {[RESULT] = &further[GRADIENT_OUTPUT],
                                     [STATISTICS] = &further[GRADIENT_STATISTICS],
                                     [COTANGENT] = &further[GRADIENT_COTANGENT],
                                     [GRADIENTS] = &call->views[ATTENTION_QUERIES],
                                     &call->views[ATTENTION_KEYS],
                                     &call->views[ATTENTION_VALUES],
                                     call->view_count > end ? &call->views[end] : NULL};
    attention_describe(call, FIRST_OPERAND, roles);
    const int64_t heads = loop_nest_count(&a->heads);
    a->head_tasks =
        larger(smaller(divide_up(WANTED_TASKS, larger(heads, 1)), a->rows / BLOCK_QUERIES), 1);
    g->depth_stride = round_up(a->depth, a->isa->lanes);

    const int64_t strides[] = {g->depth_stride, a->sum_stride};
    int64_t bytes = sizeof(workspace);
    g->score_gradients_at = workspace_add(&bytes, BLOCK_QUERIES * SCORE_STRIDE, sizeof(float));
    for (int i = 0; i < 2; i++) {
        g->rows_at[i] = workspace_add(&bytes, BLOCK_QUERIES * strides[i], sizeof(float));
        g->panels_at[i] = workspace_add(&bytes, BLOCK_QUERIES * strides[i], sizeof(float));
        g->transposed_at[i] =
            workspace_add(&bytes, round_up(a->keys, a->isa->lanes) * strides[i], sizeof(float));
    }
    g->query_sums_at = workspace_add(&bytes, BLOCK_QUERIES * g->depth_stride, sizeof(float));
    g->key_panels_at = workspace_add(&bytes, a->keys * g->depth_stride, sizeof(float));
    a->worker_bytes = (size_t)bytes;
    g->sum_floats = round_up(a->keys * (strides[0] + strides[1]), MEMORY_ALIGNMENT / sizeof(float));
    const int64_t sets = a->head_tasks > 1 ? heads * a->head_tasks : pool_size(call->workers);
    return workspace_total(call, bytes) + (size_t)(sets * g->sum_floats) * sizeof(float);
}

/* ---- A block of queries ---- */

static const attention_gradient *state_of(const query_block *b)
{
    return b->call->state;
}

static float *array_at(const query_block *b, int64_t place)
{
    return (float *)((char *)b->space + place);
}

/* Of the queries and the keys, or else of the cotangent and the values. */
static int64_t stride_of(const query_block *b, int side)
{
    return side == 0 ? state_of(b)->depth_stride : b->a->sum_stride;
}

static int64_t columns_of(const query_block *b, int side)
{
    return side == 0 ? b->a->depth : b->a->width;
}

static void pack_head(const query_block *b)
{
    const attention_gradient *g = state_of(b);
    const panel_form form = gemm_panels(b->a->isa);
    const key_range all = attention_keys_seen(b, 0, b->a->rows);
    b->space->packed_keys = b->a->width > 0 ? all : (key_range){0, 0};
    b->space->is_finite = true;
    for (int side = 0; side < 2 && b->space->packed_keys.end > all.start; side++) {
        const view v = attention_read(b, ATTENTION_KEYS + side, all);
        const view transposed = {
            v.data, v.type, 2, {v.shape[1], v.shape[0]}, {v.strides[1], v.strides[0]}};
        panels_pack(form, &transposed, 1, array_at(b, g->transposed_at[side]), NULL);
        if (side == 0) {
            panels_pack(form, &v, 1, array_at(b, g->key_panels_at), NULL);
        }
    }
}

/* Sets the dense rows and their panels, the statistics, and each row's mean. */
static void stage_block(const query_block *b, float *means)
{
    const attention_gradient *g = state_of(b);
    for (int side = 0; side < 2; side++) {
        float *dense = array_at(b, g->rows_at[side]);
        const view staged = {
            dense, ONR_TYPE_FLOAT32, 2, {b->rows, columns_of(b, side)}, {stride_of(b, side), 1}};
        for (int64_t row = 0; row < b->rows; row++) {
            memcpy(dense + row * staged.strides[0],
                   side == 0 ? b->space->rows[row].query : attention_row(b, COTANGENT, row),
                   (size_t)staged.shape[1] * sizeof(float));
        }
        panels_pack(gemm_panels(b->a->isa), &staged, 1, array_at(b, g->panels_at[side]), NULL);
    }
    for (int64_t row = 0; row < b->rows; row++) {
        const float *statistics = attention_row(b, STATISTICS, row);
        b->space->highest[row] = statistics[STATISTIC_HIGHEST];
        b->space->totals[row] = statistics[STATISTIC_FACTOR];
        means[row] = b->a->isa->nn->dot(array_at(b, g->rows_at[1]) + row * stride_of(b, 1),
                                        b->space->rows[row].result, b->a->width);
    }
}

/* Completes a job whose rows of A are evenly spaced, and runs it. */
static void multiply(const query_block *b, microkernel_job job, int64_t row_stride)
{
    static const int64_t one_run = 0;
    int64_t rows[BLOCK_KEYS];
    for (int64_t row = 0; row < job.row_count; row++) {
        rows[row] = row * row_stride;
    }
    job.rows = rows;
    job.runs = &one_run;
    job.run_count = 1;
    job.prefetch = job.b;
    b->a->isa->microkernel(&job);
}

/* Sets the weights, in place of the scores, and the scores' gradients. */
static void differentiate_scores(const query_block *b, key_range keys, const float *means)
{
    const attention_gradient *g = state_of(b);
    float *outputs[] = {b->space->scores, array_at(b, g->score_gradients_at)};
    const int64_t first = keys.start - b->space->packed_keys.start;
    for (int side = 0; side < 2; side++) {
        const int64_t depth = columns_of(b, side);
        multiply(b,
                 (microkernel_job){.a = array_at(b, g->rows_at[side]),
                                   .row_count = b->rows,
                                   .run_length = depth,
                                   .a_step = 1,
                                   .b = array_at(b, g->transposed_at[side]) + first * depth,
                                   .b_depth = depth,
                                   .columns = round_up(keys.end - keys.start, b->a->isa->lanes),
                                   .output = outputs[side],
                                   .output_stride = SCORE_STRIDE},
                 stride_of(b, side));
    }
    online_softmax_job job = attention_softmax_job(b, keys);
    job.factors = b->space->totals;
    b->a->isa->nn->score_gradients(&job, outputs[1], means);
}

static void add_gradients(const query_block *b, key_range keys, float *sums)
{
    const attention_gradient *g = state_of(b);
    const key_range all = b->space->packed_keys;
    const int64_t count = keys.end - keys.start;
    const float *by_scores = array_at(b, g->score_gradients_at);
    multiply(b,
             (microkernel_job){.a = by_scores,
                               .row_count = b->rows,
                               .run_length = count,
                               .a_step = 1,
                               .b = array_at(b, g->key_panels_at),
                               .b_depth = all.end - all.start,
                               .b_row = keys.start - all.start,
                               .columns = g->depth_stride,
                               .output = array_at(b, g->query_sums_at),
                               .output_stride = g->depth_stride,
                               .accumulates = true},
             SCORE_STRIDE);
    for (int side = 0; side < 2; sums += b->a->keys * stride_of(b, side++)) {
        multiply(b,
                 (microkernel_job){.a = side == 0 ? by_scores : b->space->scores,
                                   .row_count = count,
                                   .run_length = b->rows,
                                   .a_step = SCORE_STRIDE,
                                   .b = array_at(b, g->panels_at[side]),
                                   .b_depth = b->rows,
                                   .columns = stride_of(b, side),
                                   .output = sums + keys.start * stride_of(b, side),
                                   .output_stride = stride_of(b, side),
                                   .accumulates = true},
                 1);
    }
    for (int64_t row = 0; b->origins[GRADIENTS + ATTENTION_MASK] && row < b->rows; row++) {
        memcpy(attention_row(b, GRADIENTS + ATTENTION_MASK, row) + keys.start,
               by_scores + row * SCORE_STRIDE, (size_t)count * sizeof(float));
    }
}

static void differentiate_block(const query_block *b, float *sums)
{
    const attention *a = b->a;
    const attention_gradient *g = state_of(b);
    float means[BLOCK_QUERIES];
    stage_block(b, means);
    float *query_sums = array_at(b, g->query_sums_at);
    memset(query_sums, 0, (size_t)(b->rows * g->depth_stride) * sizeof(float));
    for (int64_t row = 0; b->origins[GRADIENTS + ATTENTION_MASK] && row < b->rows; row++) {
        memset(attention_row(b, GRADIENTS + ATTENTION_MASK, row), 0,
               (size_t)a->keys * sizeof(float));
    }
    key_range all = a->width > 0 ? attention_keys_in_range(b) : (key_range){0, 0};
    all = attention_each_query_saw_a_key(b) ? attention_without_masked_end(b, all) : all;
    for (key_range keys = all; keys.start < all.end; keys.start = keys.end) {
        keys.end = smaller(keys.start + BLOCK_KEYS, all.end);
        differentiate_scores(b, keys, means);
        add_gradients(b, keys, sums);
    }
    for (int64_t row = 0; row < b->rows; row++) {
        a->isa->nn->scale_row(attention_row(b, GRADIENTS + ATTENTION_QUERIES, row),
                              query_sums + row * g->depth_stride, a->depth,
                              (float)b->call->node->is.doubles[0]);
    }
}

/* ---- A head ---- */

static float *sums_of(const kernel_call *call, int64_t task, int worker)
{
    const attention_gradient *g = call->state;
    char *all = (char *)call->scratch + workspace_total(call, (int64_t)g->forward.worker_bytes);
    return (float *)all + (g->forward.head_tasks > 1 ? task : worker) * g->sum_floats;
}

/* Adds up the head's parts, into the gradients of its keys and values. */
static void write_head(void *call, int64_t head, int worker)
{
    const query_block b = attention_open_block(call, worker, head, 0, 0);
    const attention *a = b.a;
    const int64_t size = state_of(&b)->sum_floats;
    float *sums = sums_of(call, head * a->head_tasks, worker);
    if (a->head_tasks > 1) {
        a->isa->reduce_rows(&(reduce_job){
            REDUCE_SUM, {1, 1, a->head_tasks}, size, {sums, {0, 0, size}}, .output = sums});
    }
    for (int side = 0; side < 2; side++) {
        const int role = GRADIENTS + ATTENTION_KEYS + side;
        const float factor = side == 0 ? (float)b.call->node->is.doubles[0] : 1;
        for (int64_t key = 0; key < a->keys; key++, sums += stride_of(&b, side)) {
            a->isa->nn->scale_row((float *)b.origins[role] + key * a->views[role].row, sums,
                                  columns_of(&b, side), factor);
        }
    }
}

static void differentiate_part(void *argument, int64_t task, int worker)
{
    const kernel_call *call = argument;
    const attention_gradient *g = call->state;
    const attention *a = &g->forward;
    const int64_t head = task / a->head_tasks;
    float *sums = memset(sums_of(call, task, worker), 0, (size_t)g->sum_floats * sizeof(float));
    const query_block whole = attention_open_block(call, worker, head, 0, 0);
    pack_head(&whole);
    for (int64_t first = task % a->head_tasks * BLOCK_QUERIES; first < a->rows && !stop_gives_up();
         first += a->head_tasks * BLOCK_QUERIES) {
        const query_block b = attention_open_block(call, worker, head, first,
                                                   smaller(BLOCK_QUERIES, a->rows - first));
        differentiate_block(&b, sums);
    }
    if (a->head_tasks == 1) {
        write_head(argument, head, worker);
    }
}

static onr_status run_attention_gradient(const kernel_call *call)
{
    const attention *a = call->state;
    const int64_t heads = loop_nest_count(&a->heads);
    const double work = (double)(heads * a->rows) * (double)a->keys * (double)(a->depth + a->width);
    pool *workers = 2 * work < MIN_PARALLEL_WORK ? NULL : call->workers;
    pool_run(workers, heads * a->head_tasks, differentiate_part, (void *)call);
    if (a->head_tasks > 1) {
        pool_run(workers, heads, write_head, (void *)call);
    }
    return ONR_OK;
}

void lower_attention_gradient(const simd *isa, lowering *l, const group *fused)
{
    static const kernel gradient_kernel = {"attention_gradient", sizeof(attention_gradient),
                                           bind_attention_gradient, run_attention_gradient,
                                           .further_results = FIRST_OPERAND - 1};
    value x = fused->result;
    const int roles = x->is.operand_count - ATTENTION_GRADIENT_OPERANDS;
    placement placements[FIRST_OPERAND + ATTENTION_ROLES + ATTENTION_GRADIENT_OPERANDS + 1];
    placement *operands = placements + FIRST_OPERAND;
    lower_attention_operands(l, x, roles, operands);
    for (int i = roles; i < x->is.operand_count; i++) {
        operands[i] = lower_operand_rows(l, operand(x, i));
    }
    for (attention_role role = 0; role < ATTENTION_MASK; role++) {
        const shape s = attention_gradient_shape(x, role);
        const axis_order order = order_by_rows(&operands[role]);
        placements[role] = lower_sibling_result(l, x, role, &s, &order);
    }
    int count = FIRST_OPERAND + x->is.operand_count;
    value by_mask = lower_take_sibling(l, x, ATTENTION_MASK);
    if (by_mask) {
        const axis_order order = order_row_major();
        placements[count++] = lower_result(l, by_mask, &order);
    }
    lower_step(isa, l, x, &gradient_kernel, placements, count);
}
