/* The prefill path of flash attention: Q K^T and P V run on the GEMM microkernel, with a head's
 * keys and values packed in panels. Trailing keys that a causal or padding mask hides are
 * skipped. */
#include <math.h>

#include "base/arithmetic.h"
#include "kernels/gemm/panels.h"
#include "kernels/nn/attention.h"

/* Masks hide a key with minus infinity, or with the lowest float. */
#define HIDING_MASK (-1e38F)

enum {
    /* Keys are skipped only in multiples of the softmax's summation width, so that the result's
     * bits do not depend on how the queries were split. */
    KEY_GROUP = 64
};

/* The 32-bit words that hold this many elements along K. */
static int64_t words_in(const attention *a, int64_t depth)
{
    return a->bf16 ? words_for(depth) : depth;
}

/* Returns false if the matrix may hold a NaN or an infinity. */
static bool pack(const attention *a, const view *source, float *packed)
{
    const panel_form form = gemm_panels(a->isa);
    const int64_t depth = source->shape[0];
    const int64_t columns = source->shape[1];
    panels_pack(form, source, 1, packed, NULL);
    const float sum = a->isa->reduce_row(REDUCE_SUM, packed, panels_size(form, depth, columns));
    for (int64_t column = 0; a->bf16 && column < columns; column += form.columns) {
        a->bf16->convert_panel(packed + column * words_for(depth), packed + column * depth, depth,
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

/* A job whose A is the block's rows of this matrix. */
static microkernel_job rows_job(const query_block *b, const float *data, const int64_t *rows,
                                int64_t depth)
{
    return (microkernel_job){data, rows, b->queries, &one_run, 1, depth, .a_step = 1};
}

/* In bf16, converts a job's A into `words`, which may be in place, and points the job at those. */
static void round_rows(const attention *a, microkernel_job *job, float *words, int64_t stride)
{
    if (a->bf16) {
        job->output = words;
        job->output_stride = stride;
        a->bf16->convert_rows(job);
        job->a = words;
        job->run_length = words_for(job->run_length);
    }
}

static void multiply(const attention *a, const microkernel_job *job)
{
    (a->bf16 ? a->bf16->microkernel : a->isa->microkernel)(job);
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
    if (a->bf16) {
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
    job.prefetch = b->keys;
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
    job.prefetch = b->keys + (first_key + keys) * words_in(a, a->depth);
    job.prefetch_count = words_in(a, a->depth) * a->isa->panel_columns;
    multiply(a, &job);
}

static void attend_up_to(const query_block *b, int64_t end)
{
    int64_t query_rows[BLOCK_QUERIES];
    int64_t score_rows[BLOCK_QUERIES];
    const microkernel_job queries = queries_job(b, query_rows);
    space_rows(score_rows, b->queries, SCORE_STRIDE);
    attention_reset_softmax(b);
    for (int64_t key = 0; key < end; key += BLOCK_KEYS) {
        const int64_t keys = smaller(BLOCK_KEYS, end - key);
        score(b, queries, key, keys);
        attention_update_softmax(b, key, keys);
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
        if (!(b->a->isa->reduce_row(REDUCE_MAXIMUM, added, keys) <= HIDING_MASK)) {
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

/* If not, some query's scores are all so low that the masked keys get weight too. */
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
