/* Flash attention: a block of queries meets the keys one block at a time, with an online softmax.
 * Only one block of scores exists at once, so memory is linear in the sequence length.
 *
 * Decoding, with few queries, reads the keys and values in place from the KV cache. Prefill, with
 * many, packs them and uses the GEMM microkernel: see attention_panels.c. */
#include "kernels/nn/attention.h"

#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "graph/composites/attention.h"
#include "kernels/gemm/panels.h"
#include "kernels/nn/loops.h"
#include "kernels/nn/lowerings.h"

enum {
    /* So few queries would not repay packing the keys and values. */
    MAX_DECODE_QUERIES = 4,
    /* Blocks that end on a round number let a causal mask hide whole groups of keys. */
    QUERY_GROUP = 16,
    TASKS_PER_THREAD = 4,
    MIN_PARALLEL_WORK = 1 << 18
};

static size_t bind_attention(const kernel_call *call)
{
    attention *a = call->state;
    const view *views = call->views;
    const int last = views->rank - 1;
    a->isa = isa_of(call);
    a->heads = loop_nest_over(views->shape, last - 1, views, call->view_count);
    a->queries = views[RESULT].shape[last - 1];
    a->keys = views[KEYS].shape[last - 1];
    a->depth = views[KEYS].shape[last];
    a->width = views[RESULT].shape[last];
    a->reads_in_place = a->queries <= MAX_DECODE_QUERIES && views[KEYS].strides[last] == 1 &&
                        views[VALUES].strides[last] == 1;

    const int64_t threads = pool_size(call->workers);
    const int64_t for_threads = divide_up(threads * TASKS_PER_THREAD, loop_nest_count(&a->heads));
    a->query_blocks = larger(divide_up(a->queries, BLOCK_QUERIES),
                             smaller(for_threads, divide_up(a->queries, 4 * TILE_ROWS)));
    const panel_form form = gemm_panels(a->isa);
    const int64_t floats = panels_size(form, a->depth, a->keys) +
                           panels_size(form, a->keys + BLOCK_QUERIES, a->width) +
                           (a->bf16 ? BLOCK_QUERIES * words_for(a->depth) : 0);
    a->worker_bytes = memory_align(sizeof(workspace) + (size_t)floats * sizeof(float));
    return a->worker_bytes * (size_t)threads;
}

static size_t bind_bf16_attention(const kernel_call *call)
{
    ((attention *)call->state)->bf16 = bf16_loops_for(isa_of(call));
    return bind_attention(call);
}

static workspace *workspace_of(const kernel_call *call, int worker)
{
    const attention *a = call->state;
    return (workspace *)((char *)call->scratch + a->worker_bytes * (size_t)worker);
}

view attention_matrix(const query_block *b, int which)
{
    const view *whole = &b->call->views[which];
    const int last = whole->rank - 1;
    return (view){(float *)whole->data + loop_nest_offset(&b->a->heads, whole, b->head),
                  whole->type,
                  2,
                  {whole->shape[last - 1], whole->shape[last]},
                  {whole->strides[last - 1], whole->strides[last]}};
}

void attention_reset_softmax(const query_block *b)
{
    for (int64_t row = 0; row < b->queries; row++) {
        b->space->highest[row] = -INFINITY;
        b->space->totals[row] = 0;
    }
}

void attention_update_softmax(const query_block *b, int64_t first_key, int64_t keys)
{
    const attention *a = b->a;
    const int64_t stride = round_up(a->width, a->isa->lanes);
    const view mask = b->call->view_count > MASK ? attention_matrix(b, MASK) : (view){0};
    float factors[BLOCK_QUERIES];
    online_softmax_job job = {b->space->scores,
                              SCORE_STRIDE,
                              b->queries,
                              keys,
                              (float)b->call->node->is.doubles[0],
                              {NULL, mask.strides[0]},
                              mask.strides[1] == 0,
                              b->space->highest,
                              b->space->totals,
                              factors};
    if (mask.data) {
        job.mask.data = (const float *)mask.data + b->first_query * mask.strides[0] +
                        first_key * mask.strides[1];
    }
    a->isa->nn->online_softmax(&job);
    for (int64_t row = 0; first_key > 0 && row < b->queries; row++) {
        float *sums = b->sums + row * stride;
        if (factors[row] != 1) {
            a->isa->nn->scale_row(sums, sums, a->width, factors[row]);
        }
    }
}

static kv_rows rows_from(const query_block *b, int which, int64_t first, int64_t count)
{
    const view whole = attention_matrix(b, which);
    return (kv_rows){(const float *)whole.data + first * whole.strides[0], whole.strides[0], count,
                     whole.shape[1]};
}

static void attend_in_place(const query_block *b)
{
    const attention *a = b->a;
    const int64_t stride = round_up(a->width, a->isa->lanes);
    const kv_rows queries = rows_from(b, QUERIES, b->first_query, b->queries);
    float *scores = b->space->scores;
    attention_reset_softmax(b);
    memset(b->sums, 0, (size_t)(b->queries * stride) * sizeof *b->sums);
    for (int64_t key = 0; key < a->keys; key += BLOCK_KEYS) {
        const int64_t count = smaller(BLOCK_KEYS, a->keys - key);
        const kv_rows keys = rows_from(b, KEYS, key, count);
        const kv_rows values = rows_from(b, VALUES, key, count);
        for (int64_t row = 0; row < b->queries; row++) {
            a->isa->nn->score_keys(scores + row * SCORE_STRIDE, queries.data + row * queries.stride,
                                   &keys);
        }
        attention_update_softmax(b, key, count);
        for (int64_t row = 0; row < b->queries; row++) {
            a->isa->add_values(b->sums + row * stride, scores + row * SCORE_STRIDE, &values);
        }
    }
}

/* Attention weights of zero must still propagate a NaN or an infinity in the values. */
static void write_masked_row(const query_block *b, float *output)
{
    const view values = attention_matrix(b, VALUES);
    memset(output, 0, (size_t)b->a->width * sizeof *output);
    for (int64_t key = 0; key < b->a->keys; key++) {
        const float *row = (const float *)values.data + key * values.strides[0];
        for (int64_t column = 0; column < b->a->width; column++) {
            output[column] += 0 * row[column * values.strides[1]];
        }
    }
}

static bool is_row_hidden(const query_block *b, int64_t row)
{
    const view mask = attention_matrix(b, MASK);
    const float *added = (const float *)mask.data + (b->first_query + row) * mask.strides[0];
    return b->a->isa->reduce_row(REDUCE_MAXIMUM, added, mask.strides[1] ? b->a->keys : 1) ==
           -INFINITY;
}

static void write_rows(const query_block *b)
{
    const attention *a = b->a;
    const view result = attention_matrix(b, RESULT);
    const masked_rows mode = (masked_rows)b->call->node->is.integers[0];
    for (int64_t row = 0; row < b->queries; row++) {
        float *output = (float *)result.data + (b->first_query + row) * result.strides[0];
        const float total = b->space->totals[row];
        if (a->keys == 0 || (mode == ZEROES_NAN_ROWS && isnan(total))) {
            write_masked_row(b, output);
        } else if (mode == ZEROES_HIDDEN_ROWS && !(total > 0) && is_row_hidden(b, row)) {
            memset(output, 0, (size_t)a->width * sizeof *output);
        } else {
            /* A wholly masked row had weights of zero, so its sums are the result already. */
            const float factor = mode == ZEROES_NAN_ROWS && total == 0 ? 1 : 1 / total;
            const float *sums = b->sums + row * round_up(a->width, a->isa->lanes);
            a->isa->nn->scale_row(output, sums, a->width, factor);
        }
    }
}

static void attend(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const attention *a = call->state;
    const panel_form form = gemm_panels(a->isa);
    const int64_t groups = divide_up(a->queries, QUERY_GROUP);
    const int64_t part = index % a->query_blocks;
    query_block b = {call, a, workspace_of(call, worker), index / a->query_blocks,
                     .first_query = groups * part / a->query_blocks * QUERY_GROUP};
    b.queries =
        smaller(a->queries, groups * (part + 1) / a->query_blocks * QUERY_GROUP) - b.first_query;
    b.keys = b.space->rest;
    b.values = b.keys + panels_size(form, a->depth, a->keys);
    b.sums = b.values + panels_size(form, a->keys, a->width);
    b.rounded_queries = b.sums + panels_size(form, BLOCK_QUERIES, a->width);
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
    const int64_t heads = loop_nest_count(&a->heads);
    const double work = (double)(heads * larger(a->queries, TILE_ROWS)) * (double)a->keys *
                        (double)(a->depth + a->width);
    pool_run(work < MIN_PARALLEL_WORK ? NULL : call->workers, heads * a->query_blocks, attend,
             (void *)call);
    return ONR_OK;
}

static const kernel attention_kernel = {"attention", sizeof(attention), bind_attention,
                                        .run = run_attention};

static const kernel bf16_attention_kernel = {"attention_bf16", sizeof(attention),
                                             bind_bf16_attention, .run = run_attention};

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

void lower_bf16_attention(const simd *isa, lowering *l, const group *fused)
{
    lower_to(&bf16_attention_kernel, isa, l, fused->result);
}
