/* The two products of attention on the register tile, with a head's keys and values in panels. */
#include <math.h>

#include "base/arithmetic.h"
#include "kernels/gemm/panels.h"
#include "kernels/nn/attention.h"

/* Masks hide a key with minus infinity, or with the lowest float. */
#define HIDING_MASK (-1e38F)

enum {
    /* Keys are left out in whole groups of the softmax's sums, so that no bit depends on how the
     * queries were divided. */
    KEY_GROUP = 64
};

/* The words that hold so many steps of a product's depth. */
static int64_t words_in(const attention *a, int64_t depth)
{
    return a->narrow ? words_for(depth) : depth;
}

/* Returns false if the matrix may hold a NaN or an infinity. */
static bool pack(const attention *a, const view *source, float *packed)
{
    const panel_form form = gemm_panels(a->isa);
    const int64_t depth = source->shape[0];
    const int64_t columns = source->shape[1];
    panels_pack(form, source, 1, packed, NULL);
    const float sum = a->isa->fold_row(FOLD_SUM, packed, panels_size(form, depth, columns));
    for (int64_t column = 0; a->narrow && column < columns; column += form.columns) {
        a->narrow->pair_rows(packed + column * words_for(depth), packed + column * depth, depth,
                             panel_width(form, column, columns));
    }
    return isfinite(sum);
}

static void pack_head(const query_block *b)
{
    const view keys = attention_matrix(b, KEYS);
    const view values = attention_matrix(b, VALUES);
    if (b->space->packed_keys_of != keys.data) {
        const view transposed = {keys.data,
                                 keys.type,
                                 2,
                                 {keys.shape[1], keys.shape[0]},
                                 {keys.strides[1], keys.strides[0]}};
        b->space->has_finite_keys = pack(b->a, &transposed, b->keys);
        b->space->packed_keys_of = keys.data;
    }
    if (b->space->packed_values_of != values.data) {
        b->space->has_finite_values = pack(b->a, &values, b->values);
        b->space->packed_values_of = values.data;
    }
}

static const int64_t one_run = 0;

/* The block's rows of a left-hand matrix, as the start of a job. */
static microkernel_job rows_job(const query_block *b, const float *data, const int64_t *rows,
                                int64_t depth)
{
    return (microkernel_job){data, rows, b->queries, &one_run, 1, depth, .a_step = 1};
}

/* In bfloat16, rounds a job's rows, which may be done in place, and leaves it reading those. */
static void round_rows(const attention *a, microkernel_job *job, float *words, int64_t stride)
{
    if (a->narrow) {
        job->output = words;
        job->output_stride = stride;
        a->narrow->narrow_rows(job);
        job->a = words;
        job->run_length = words_for(job->run_length);
    }
}

static void multiply(const attention *a, const microkernel_job *job)
{
    (a->narrow ? a->narrow->product : a->isa->product)(job);
}

static void space_rows(int64_t *rows, int64_t count, int64_t stride)
{
    for (int64_t row = 0; row < count; row++) {
        rows[row] = row * stride;
    }
}

static microkernel_job queries_job(const query_block *b, int64_t *rows)
{
    const attention *a = b->a;
    const view queries = attention_matrix(b, QUERIES);
    const float *first = (const float *)queries.data + b->first_query * queries.strides[0];
    microkernel_job job = rows_job(b, first, rows, a->depth);
    space_rows(rows, b->queries, queries.strides[0]);
    round_rows(a, &job, b->rounded_queries, words_for(a->depth));
    if (a->narrow) {
        space_rows(rows, b->queries, words_for(a->depth));
    }
    return job;
}

static void score(const query_block *b, microkernel_job job, int64_t first_key, int64_t keys)
{
    job.b = b->keys + first_key * job.run_length;
    job.b_depth = job.run_length;
    job.columns = round_up(keys, b->a->isa->lanes);
    job.output = b->space->scores;
    job.output_stride = SCORE_STRIDE;
    job.upcoming = b->keys;
    multiply(b->a, &job);
}

static void add_values(const query_block *b, const int64_t *rows, int64_t first_key, int64_t keys)
{
    const attention *a = b->a;
    microkernel_job job = rows_job(b, b->space->scores, rows, keys);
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

static void attend_up_to(const query_block *b, int64_t end)
{
    int64_t query_rows[BLOCK_QUERIES];
    int64_t score_rows[BLOCK_QUERIES];
    const microkernel_job queries = queries_job(b, query_rows);
    space_rows(score_rows, b->queries, SCORE_STRIDE);
    attention_restart(b);
    for (int64_t key = 0; key < end; key += BLOCK_KEYS) {
        const int64_t keys = smaller(BLOCK_KEYS, end - key);
        score(b, queries, key, keys);
        attention_weigh(b, key, keys);
        add_values(b, score_rows, key, keys);
    }
}

/* ---- Keys that the mask hides ---- */

static bool is_hidden(const query_block *b, const view *mask, int64_t first_key, int64_t keys)
{
    const int64_t rows = mask->strides[0] == 0 ? 1 : b->queries;
    /* Under a causal mask the last query sees the most. */
    for (int64_t row = b->first_query + rows - 1; row >= b->first_query; row--) {
        const float *added = (const float *)mask->data + row * mask->strides[0] + first_key;
        if (!(b->a->isa->fold_row(FOLD_MAXIMUM, added, keys) <= HIDING_MASK)) {
            return false;
        }
    }
    return true;
}

/* A causal mask, or one for padding, hides the last keys from a whole block of queries. A weight of
 * zero would still pass on a NaN or an infinity, so those keys must have none. */
static int64_t end_of_visible_keys(const query_block *b)
{
    int64_t end = b->a->keys;
    if (b->call->view_count <= MASK || !b->space->has_finite_keys || !b->space->has_finite_values) {
        return end;
    }
    const view mask = attention_matrix(b, MASK);
    while (end > KEY_GROUP && mask.strides[1] == 1) {
        const int64_t start = (end - 1) / KEY_GROUP * KEY_GROUP;
        if (!is_hidden(b, &mask, start, end - start)) {
            break;
        }
        end = start;
    }
    return end;
}

/* If not, a query's scores are all so low that the hidden ones count too. */
static bool each_query_saw_a_key(const query_block *b)
{
    bool saw = true;
    for (int64_t row = 0; row < b->queries; row++) {
        saw &= b->space->highest[row] > HIDING_MASK / 2;
    }
    return saw;
}

void attend_in_panels(const query_block *b)
{
    pack_head(b);
    const int64_t end = end_of_visible_keys(b);
    attend_up_to(b, end);
    if (end < b->a->keys && !each_query_saw_a_key(b)) {
        attend_up_to(b, b->a->keys);
    }
}
