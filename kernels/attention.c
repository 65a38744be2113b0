/* Attention, a block of queries against a block of keys at a time. The softmax is kept up to date
 * as the blocks go by, so no more scores exist than one block's, and memory is linear in the
 * length. */
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/nest.h"
#include "kernels/panels.h"
#include "kernels/tuned.h"

enum {
    BLOCK_QUERIES = 16 * TILE_ROWS,
    BLOCK_KEYS = 256,
    /* Padded, so that a tile's rows fall in different sets of the cache. */
    SCORE_STRIDE = BLOCK_KEYS + 16,
    TASKS_PER_THREAD = 4,
    LEAST_SHARED_WORK = 1 << 18
};

enum {
    RESULT,
    QUERIES,
    KEYS,
    VALUES,
    MASK
};

typedef struct attention {
    const simd *isa;
    nest heads;
    int64_t queries;
    int64_t keys;
    int64_t depth; /* Of a query or a key. */
    int64_t width; /* Of a value. */
    int64_t query_blocks;
    size_t worker_bytes;
} attention;

/* A thread's scratch memory. It keeps a head's panels for as long as its tasks use that head. */
typedef struct workspace {
    _Alignas(MEMORY_ALIGNMENT) const float *packed_keys_of;
    const float *packed_values_of;
    float highest[BLOCK_QUERIES];
    float totals[BLOCK_QUERIES];
    _Alignas(MEMORY_ALIGNMENT) float scores[BLOCK_QUERIES * SCORE_STRIDE];
    float rest[]; /* The keys' panels, the values' panels, then the weighted sums. */
} workspace;

typedef struct block {
    const kernel_call *call;
    const attention *a;
    workspace *space;
    int64_t head;
    int64_t first_query;
    int64_t queries;
    float *keys;
    float *values;
    float *sums;
} block;

static size_t bind_attention(const kernel_call *call)
{
    attention *a = call->state;
    const view *views = call->views;
    const int last = views->rank - 1;
    a->isa = isa_of(call);
    a->heads = nest_over(views->shape, last - 1, views, call->view_count);
    a->queries = views[RESULT].shape[last - 1];
    a->keys = views[KEYS].shape[last - 1];
    a->depth = views[KEYS].shape[last];
    a->width = views[RESULT].shape[last];

    const int64_t threads = pool_size(call->workers);
    const int64_t for_threads = divide_up(threads * TASKS_PER_THREAD, nest_count(&a->heads));
    a->query_blocks = larger(divide_up(a->queries, BLOCK_QUERIES),
                             smaller(for_threads, divide_up(a->queries, 4 * TILE_ROWS)));
    const panel_form form = product_panels(a->isa);
    const int64_t floats =
        panels_size(form, a->depth, a->keys) + panels_size(form, a->keys + BLOCK_QUERIES, a->width);
    a->worker_bytes = memory_align(sizeof(workspace) + (size_t)floats * sizeof(float));
    return a->worker_bytes * (size_t)threads;
}

static workspace *workspace_of(const kernel_call *call, int worker)
{
    const attention *a = call->state;
    return (workspace *)((char *)call->scratch + a->worker_bytes * (size_t)worker);
}

/* One of the operands' matrices for this head. */
static view matrix_of(const block *b, int which)
{
    const view *whole = &b->call->views[which];
    const int last = whole->rank - 1;
    return (view){(float *)whole->data + nest_offset(&b->a->heads, whole, b->head),
                  whole->type,
                  2,
                  {whole->shape[last - 1], whole->shape[last]},
                  {whole->strides[last - 1], whole->strides[last]}};
}

static void pack_head(const block *b)
{
    const panel_form form = product_panels(b->a->isa);
    const view keys = matrix_of(b, KEYS);
    const view values = matrix_of(b, VALUES);
    if (b->space->packed_keys_of != keys.data) {
        const view transposed = {keys.data,
                                 keys.type,
                                 2,
                                 {keys.shape[1], keys.shape[0]},
                                 {keys.strides[1], keys.strides[0]}};
        panels_pack(form, &transposed, 1, b->keys, NULL);
        b->space->packed_keys_of = keys.data;
    }
    if (b->space->packed_values_of != values.data) {
        panels_pack(form, &values, 1, b->values, NULL);
        b->space->packed_values_of = values.data;
    }
}

static void score(const block *b, const int64_t *rows, int64_t first_key, int64_t keys)
{
    const attention *a = b->a;
    const int64_t start = 0;
    const product_job job = {matrix_of(b, QUERIES).data,
                             rows,
                             b->queries,
                             &start,
                             1,
                             a->depth,
                             .a_step = 1,
                             .b = b->keys + first_key * a->depth,
                             .b_depth = a->depth,
                             .columns = round_up(keys, a->isa->lanes),
                             .output = b->space->scores,
                             .output_stride = SCORE_STRIDE,
                             .upcoming = b->keys};
    a->isa->product(&job);
}

static void weigh(const block *b, int64_t first_key, int64_t keys)
{
    const attention *a = b->a;
    const int64_t stride = round_up(a->width, a->isa->lanes);
    const view mask = b->call->view_count > MASK ? matrix_of(b, MASK) : (view){0};
    scores_job job = {.count = keys,
                      .scale = (float)b->call->node->is.reals[0],
                      .mask.is_splat = mask.strides[1] == 0};
    for (int64_t row = 0; row < b->queries; row++) {
        job.scores = b->space->scores + row * SCORE_STRIDE;
        job.highest = &b->space->highest[row];
        job.total = &b->space->totals[row];
        if (mask.data) {
            job.mask.data = (const float *)mask.data + (b->first_query + row) * mask.strides[0] +
                            first_key * mask.strides[1];
        }
        const float factor = a->isa->weigh_scores(&job);
        if (first_key > 0 && factor != 1) {
            a->isa->scale_row(b->sums + row * stride, b->sums + row * stride, a->width, factor);
        }
    }
}

static void add_values(const block *b, const int64_t *rows, int64_t first_key, int64_t keys)
{
    const attention *a = b->a;
    const int64_t start = 0;
    const product_job job = {b->space->scores,
                             rows,
                             b->queries,
                             &start,
                             1,
                             keys,
                             .a_step = 1,
                             .b = b->values,
                             .b_depth = a->keys,
                             .b_row = first_key,
                             .columns = a->width,
                             .output = b->sums,
                             .output_stride = round_up(a->width, a->isa->lanes),
                             .accumulates = first_key > 0,
                             .upcoming = b->keys + (first_key + keys) * a->depth,
                             .upcoming_count = a->depth * a->isa->panel_columns};
    a->isa->product(&job);
}

/* Weights of zero still carry a NaN or an infinity among the values into the result. */
static void weigh_by_zeros(const block *b, float *output)
{
    const view values = matrix_of(b, VALUES);
    memset(output, 0, (size_t)b->a->width * sizeof *output);
    for (int64_t key = 0; key < b->a->keys; key++) {
        const float *row = (const float *)values.data + key * values.strides[0];
        for (int64_t column = 0; column < b->a->width; column++) {
            output[column] += 0 * row[column * values.strides[1]];
        }
    }
}

static void write_rows(const block *b)
{
    const attention *a = b->a;
    const view result = matrix_of(b, RESULT);
    const bool zeroes_masked_rows = b->call->node->is.integers[0];
    for (int64_t row = 0; row < b->queries; row++) {
        float *output = (float *)result.data + (b->first_query + row) * result.strides[0];
        const float total = b->space->totals[row];
        if (a->keys == 0 || (zeroes_masked_rows && isnan(total))) {
            weigh_by_zeros(b, output);
        } else {
            /* A wholly masked row had weights of zero, so its sums are the result already. */
            const float factor = zeroes_masked_rows && total == 0 ? 1 : 1 / total;
            const float *sums = b->sums + row * round_up(a->width, a->isa->lanes);
            a->isa->scale_row(output, sums, a->width, factor);
        }
    }
}

static void attend(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const attention *a = call->state;
    const panel_form form = product_panels(a->isa);
    const int64_t tiles = divide_up(a->queries, TILE_ROWS);
    const int64_t part = index % a->query_blocks;
    block b = {call, a, workspace_of(call, worker), index / a->query_blocks,
               .first_query = tiles * part / a->query_blocks * TILE_ROWS};
    b.queries =
        smaller(a->queries, tiles * (part + 1) / a->query_blocks * TILE_ROWS) - b.first_query;
    b.keys = b.space->rest;
    b.values = b.keys + panels_size(form, a->depth, a->keys);
    b.sums = b.values + panels_size(form, a->keys, a->width);
    pack_head(&b);

    const int64_t query_stride = matrix_of(&b, QUERIES).strides[0];
    int64_t query_rows[BLOCK_QUERIES];
    int64_t score_rows[BLOCK_QUERIES];
    for (int64_t row = 0; row < b.queries; row++) {
        query_rows[row] = (b.first_query + row) * query_stride;
        score_rows[row] = row * SCORE_STRIDE;
        b.space->highest[row] = -INFINITY;
        b.space->totals[row] = 0;
    }
    for (int64_t key = 0; key < a->keys; key += BLOCK_KEYS) {
        const int64_t keys = smaller(BLOCK_KEYS, a->keys - key);
        score(&b, query_rows, key, keys);
        weigh(&b, key, keys);
        add_values(&b, score_rows, key, keys);
    }
    write_rows(&b);
}

static onr_status run_attention(const kernel_call *call)
{
    const attention *a = call->state;
    for (int worker = 0; worker < pool_size(call->workers); worker++) {
        workspace_of(call, worker)->packed_keys_of = NULL;
        workspace_of(call, worker)->packed_values_of = NULL;
    }
    const int64_t heads = nest_count(&a->heads);
    const double work = (double)(heads * larger(a->queries, TILE_ROWS)) * (double)a->keys *
                        (double)(a->depth + a->width);
    pool_run(work < LEAST_SHARED_WORK ? NULL : call->workers, heads * a->query_blocks, attend,
             (void *)call);
    return ONR_OK;
}

static const kernel attention_kernel = {"attention", sizeof(attention), bind_attention,
                                        .run = run_attention};

void lower_attention(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const int last = x->shape.rank - 1;
    placement placements[MASK + 1];
    placements[QUERIES] = lower_operand_rows(l, operand(x, 0));
    placements[KEYS] = lower_operand(l, operand(x, 1));
    placements[VALUES] = lower_operand(l, operand(x, 2));
    if (x->is.operand_count > 3) {
        placements[MASK] = lower_operand(l, operand(x, 3));
        if (!dim_is_always(placements[MASK].strides[last], 0)) {
            placements[MASK] = lower_operand_rows(l, operand(x, 3));
        }
    }
    /* With heads and positions in the queries' order, the transposes around attention vanish. */
    axis_order order = placement_order(&placements[QUERIES]);
    order = order_ending_with(&order, x->shape.rank, axis_bit(last));
    placements[RESULT] = lower_result(l, x, &order);
    lower_step(isa, l, x, &attention_kernel, placements, 1 + x->is.operand_count);
}
