/* Attention, a block of queries against a block of keys at a time. The softmax is kept up to date
 * as the blocks go by, so no more scores exist than one block's, and memory is linear in the
 * length. */
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/bfloat/bfloat.h"
#include "kernels/nest.h"
#include "kernels/panels.h"
#include "kernels/tuned.h"

enum {
    BLOCK_QUERIES = 16 * TILE_ROWS,
    BLOCK_KEYS = 256,
    /* Padded, so that a tile's rows fall in different sets of the cache. */
    SCORE_STRIDE = BLOCK_KEYS + 16,
    /* So few queries, as a decoder has, would not repay the packing of keys and values. */
    FEW_QUERIES = 4,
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
    const bfloat_loops *narrow; /* NULL in float32. */
    nest heads;
    int64_t queries;
    int64_t keys;
    int64_t depth; /* Of a query or a key. */
    int64_t width; /* Of a value. */
    bool reads_in_place;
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
    float rest[]; /* The keys' panels, the values' panels, the weighted sums, rounded queries. */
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
    float *rounded_queries;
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
    a->reads_in_place = a->queries <= FEW_QUERIES && views[KEYS].strides[last] == 1 &&
                        views[VALUES].strides[last] == 1;

    const int64_t threads = pool_size(call->workers);
    const int64_t for_threads = divide_up(threads * TASKS_PER_THREAD, nest_count(&a->heads));
    a->query_blocks = larger(divide_up(a->queries, BLOCK_QUERIES),
                             smaller(for_threads, divide_up(a->queries, 4 * TILE_ROWS)));
    const panel_form form = product_panels(a->isa);
    const int64_t floats = panels_size(form, a->depth, a->keys) +
                           panels_size(form, a->keys + BLOCK_QUERIES, a->width) +
                           (a->narrow ? BLOCK_QUERIES * words_for(a->depth) : 0);
    a->worker_bytes = memory_align(sizeof(workspace) + (size_t)floats * sizeof(float));
    return a->worker_bytes * (size_t)threads;
}

static size_t bind_bfloat_attention(const kernel_call *call)
{
    ((attention *)call->state)->narrow = bfloat_loops_for(isa_of(call));
    return bind_attention(call);
}

/* The words that hold so many steps of a product's depth. */
static int64_t words_in(const attention *a, int64_t depth)
{
    return a->narrow ? words_for(depth) : depth;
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

static void pack(const attention *a, const view *source, float *packed)
{
    const panel_form form = product_panels(a->isa);
    const int64_t depth = source->shape[0];
    const int64_t columns = source->shape[1];
    panels_pack(form, source, 1, packed, NULL);
    for (int64_t column = 0; a->narrow && column < columns; column += form.columns) {
        a->narrow->pair_rows(packed + column * words_for(depth), packed + column * depth, depth,
                             panel_width(form, column, columns));
    }
}

static void pack_head(const block *b)
{
    const view keys = matrix_of(b, KEYS);
    const view values = matrix_of(b, VALUES);
    if (b->space->packed_keys_of != keys.data) {
        const view transposed = {keys.data,
                                 keys.type,
                                 2,
                                 {keys.shape[1], keys.shape[0]},
                                 {keys.strides[1], keys.strides[0]}};
        pack(b->a, &transposed, b->keys);
        b->space->packed_keys_of = keys.data;
    }
    if (b->space->packed_values_of != values.data) {
        pack(b->a, &values, b->values);
        b->space->packed_values_of = values.data;
    }
}

static const int64_t one_run = 0;

/* The block's rows of a left-hand matrix, as the start of a job. */
static product_job rows_job(const block *b, const float *data, const int64_t *rows, int64_t depth)
{
    return (product_job){data, rows, b->queries, &one_run, 1, depth, .a_step = 1};
}

/* In bfloat16, rounds a job's rows, which may be done in place, and leaves it reading those. */
static void round_rows(const attention *a, product_job *job, float *words, int64_t stride)
{
    if (a->narrow) {
        job->output = words;
        job->output_stride = stride;
        a->narrow->narrow_rows(job);
        job->a = words;
        job->run_length = words_for(job->run_length);
    }
}

static void multiply(const attention *a, const product_job *job)
{
    (a->narrow ? a->narrow->product : a->isa->product)(job);
}

static void space_rows(int64_t *rows, int64_t count, int64_t stride)
{
    for (int64_t row = 0; row < count; row++) {
        rows[row] = row * stride;
    }
}

static product_job queries_job(const block *b, int64_t *rows)
{
    const attention *a = b->a;
    const view queries = matrix_of(b, QUERIES);
    const float *first = (const float *)queries.data + b->first_query * queries.strides[0];
    product_job job = rows_job(b, first, rows, a->depth);
    space_rows(rows, b->queries, queries.strides[0]);
    round_rows(a, &job, b->rounded_queries, words_for(a->depth));
    if (a->narrow) {
        space_rows(rows, b->queries, words_for(a->depth));
    }
    return job;
}

static void score(const block *b, product_job job, int64_t first_key, int64_t keys)
{
    job.b = b->keys + first_key * job.run_length;
    job.b_depth = job.run_length;
    job.columns = round_up(keys, b->a->isa->lanes);
    job.output = b->space->scores;
    job.output_stride = SCORE_STRIDE;
    job.upcoming = b->keys;
    multiply(b->a, &job);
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
    product_job job = rows_job(b, b->space->scores, rows, keys);
    round_rows(a, &job, b->space->scores, SCORE_STRIDE);
    job.b = b->values;
    job.b_depth = words_in(a, a->keys);
    job.b_row = words_in(a, first_key);
    job.columns = a->width;
    job.output = b->sums;
    job.output_stride = round_up(a->width, a->isa->lanes);
    job.accumulates = first_key > 0;
    job.upcoming = b->keys + (first_key + keys) * words_in(a, a->depth);
    job.upcoming_count = words_in(a, a->depth) * a->isa->panel_columns;
    multiply(a, &job);
}

static void attend_in_panels(const block *b)
{
    int64_t query_rows[BLOCK_QUERIES];
    int64_t score_rows[BLOCK_QUERIES];
    pack_head(b);
    const product_job queries = queries_job(b, query_rows);
    space_rows(score_rows, b->queries, SCORE_STRIDE);
    for (int64_t key = 0; key < b->a->keys; key += BLOCK_KEYS) {
        const int64_t keys = smaller(BLOCK_KEYS, b->a->keys - key);
        score(b, queries, key, keys);
        weigh(b, key, keys);
        add_values(b, score_rows, key, keys);
    }
}

static cache_rows rows_from(const block *b, int which, int64_t first, int64_t count)
{
    const view whole = matrix_of(b, which);
    return (cache_rows){(const float *)whole.data + first * whole.strides[0], whole.strides[0],
                        count, whole.shape[1]};
}

static void attend_in_place(const block *b)
{
    const attention *a = b->a;
    const int64_t stride = round_up(a->width, a->isa->lanes);
    const cache_rows queries = rows_from(b, QUERIES, b->first_query, b->queries);
    float *scores = b->space->scores;
    memset(b->sums, 0, (size_t)(b->queries * stride) * sizeof *b->sums);
    for (int64_t key = 0; key < a->keys; key += BLOCK_KEYS) {
        const int64_t count = smaller(BLOCK_KEYS, a->keys - key);
        const cache_rows keys = rows_from(b, KEYS, key, count);
        const cache_rows values = rows_from(b, VALUES, key, count);
        for (int64_t row = 0; row < b->queries; row++) {
            a->isa->score_keys(scores + row * SCORE_STRIDE, queries.data + row * queries.stride,
                               &keys);
        }
        weigh(b, key, count);
        for (int64_t row = 0; row < b->queries; row++) {
            a->isa->add_values(b->sums + row * stride, scores + row * SCORE_STRIDE, &values);
        }
    }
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
    b.rounded_queries = b.sums + panels_size(form, BLOCK_QUERIES, a->width);
    for (int64_t row = 0; row < b.queries; row++) {
        b.space->highest[row] = -INFINITY;
        b.space->totals[row] = 0;
    }
    (a->reads_in_place ? attend_in_place : attend_in_panels)(&b);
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

static const kernel bfloat_attention_kernel = {"attention_bf16", sizeof(attention),
                                               bind_bfloat_attention, .run = run_attention};

static void lower_to(const kernel *k, const simd *isa, lowering *l, value x)
{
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
    lower_step(isa, l, x, k, placements, 1 + x->is.operand_count);
}

void lower_attention(const simd *isa, lowering *l, const group *fused)
{
    lower_to(&attention_kernel, isa, l, fused->result);
}

void lower_bfloat_attention(const simd *isa, lowering *l, const group *fused)
{
    lower_to(&bfloat_attention_kernel, isa, l, fused->result);
}
