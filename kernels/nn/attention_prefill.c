/* The prefill path of flash attention: Q K^T and P V run on the GEMM microkernel, with a head's
 * keys and values packed in panels, BLOCK_KEYS at a time. A block of rows skips the keys outside
 * its ranges, and those at the end that a causal or padding mask hides. */
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/gemm/panels.h"
#include "kernels/nn/attention.h"

enum {
    /* Blocks that end on a round number let a causal mask hide whole groups of keys. */
    QUERY_GROUP = 16
};

/* ---- A thread's memory: key panels, value panels, and what a 16-bit format needs ---- */

static float *key_panels(const query_block *b, int64_t first_key)
{
    return b->own + (first_key - b->space->packed_keys.start) * b->a->depth;
}

static int64_t key_floats(const attention *a)
{
    return panels_size(gemm_panels(a->isa), a->depth, a->keys);
}

static float *value_panels(const query_block *b, int64_t first_key)
{
    return b->own + key_floats(b->a) + (first_key - b->space->packed_keys.start) * b->a->sum_stride;
}

static float *key_scales(const query_block *b, int64_t first_key)
{
    return b->own + key_floats(b->a) + b->a->keys * b->a->sum_stride +
           (first_key - b->space->packed_keys.start);
}

static int64_t key_scale_floats(const attention *a)
{
    return round_up(a->keys, BLOCK_KEYS);
}

/* Each block of values has its own. */
static float *value_scales(const query_block *b, int64_t first_key)
{
    const int64_t start = b->space->packed_keys.start;
    return key_scales(b, start) + key_scale_floats(b->a) +
           (first_key - start) / BLOCK_KEYS * b->a->sum_stride;
}

static float *rounded_queries(const query_block *b)
{
    return value_scales(b, b->space->packed_keys.start + key_scale_floats(b->a));
}

int64_t attention_prefill_floats(const attention *a)
{
    const int64_t scales = key_scale_floats(a) / BLOCK_KEYS * (BLOCK_KEYS + a->sum_stride);
    return key_floats(a) + a->keys * a->sum_stride +
           (a->format ? scales + BLOCK_QUERIES * words_for(a->depth) : 0);
}

/* ---- Packing ---- */

/* The 32-bit words that hold this many elements along K. */
static int64_t words_in(const attention *a, int64_t depth)
{
    return a->format ? words_for(depth) : depth;
}

static void round_panel(const attention *a, float *words, const float *floats, int64_t depth,
                        int64_t width, float *scales)
{
    if (a->format->survey_panel) {
        column_survey survey = {0};
        a->format->survey_panel(&survey, floats, depth, width);
        memcpy(scales, survey.scales, (size_t)width * sizeof *scales);
    }
    a->format->convert_panel(words, floats, depth, width, scales);
}

/* Returns false if the matrix may hold a NaN or an infinity. */
static bool pack(const attention *a, const view *source, float *packed, float *scales)
{
    const panel_form form = gemm_panels(a->isa);
    const int64_t depth = source->shape[0];
    const int64_t columns = source->shape[1];
    panels_pack(form, source, 1, packed, NULL);
    const float sum = a->isa->reduce_row(REDUCE_SUM, packed, panels_size(form, depth, columns));
    for (int64_t column = 0; a->format && column < columns; column += form.columns) {
        round_panel(a, packed + column * words_for(depth), packed + column * depth, depth,
                    panel_width(form, column, columns), scales + column);
    }
    return isfinite(sum);
}

/* The packed block that holds this key. */
static key_range block_around(const query_block *b, int64_t key)
{
    const key_range all = b->space->packed_keys;
    const int64_t start = key - (key - all.start) % BLOCK_KEYS;
    return (key_range){start, smaller(start + BLOCK_KEYS, all.end)};
}

static void pack_head(const query_block *b)
{
    workspace *space = b->space;
    space->packed_head = b->head;
    space->packed_keys = attention_keys_seen(b, 0, b->a->rows);
    space->is_finite = true;
    for (int64_t key = space->packed_keys.start; key < space->packed_keys.end; key += BLOCK_KEYS) {
        const view keys = attention_read(b, ATTENTION_KEYS, block_around(b, key));
        const view transposed = {keys.data,
                                 keys.type,
                                 2,
                                 {keys.shape[1], keys.shape[0]},
                                 {keys.strides[1], keys.strides[0]}};
        space->is_finite &= pack(b->a, &transposed, key_panels(b, key), key_scales(b, key));
        const view values = attention_read(b, ATTENTION_VALUES, block_around(b, key));
        space->is_finite &= pack(b->a, &values, value_panels(b, key), value_scales(b, key));
    }
}

/* ---- The two matmuls ---- */

/* In a 16-bit format, converts a job's A into `words`, which may be in place, and points the job at
 * those. */
static void round_rows(const attention *a, microkernel_job *job, float *words, int64_t stride,
                       float *scales)
{
    if (a->format) {
        job->output = words;
        job->output_stride = stride;
        a->format->convert_rows(job, scales);
        job->a = words;
        job->run_length = words_for(job->run_length);
    }
}

static void multiply(const attention *a, microkernel_job *job, operand_scales scales)
{
    job->post_ops = &scales;
    (a->format ? a->format->microkernel : a->isa->microkernel)(job);
    job->post_ops = NULL;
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
    const float *first = b->space->rows[0].query;
    microkernel_job job = job_for_rows(first, rows, b->rows, a->depth);
    for (int64_t row = 0; row < b->rows; row++) {
        rows[row] = b->space->rows[row].query - first;
    }
    round_rows(a, &job, rounded_queries(b), words_for(a->depth), b->space->query_scales);
    if (a->format) {
        space_rows(rows, b->rows, words_for(a->depth));
    }
    return job;
}

static void score(const query_block *b, microkernel_job job, key_range keys)
{
    const int64_t first = block_around(b, keys.start).start;
    job.b = key_panels(b, first) + (keys.start - first) * job.run_length;
    job.b_depth = job.run_length;
    job.columns = round_up(keys.end - keys.start, b->a->isa->lanes);
    job.output = b->space->scores;
    job.output_stride = SCORE_STRIDE;
    job.prefetch = job.b;
    multiply(b->a, &job, (operand_scales){b->space->query_scales, key_scales(b, keys.start)});
}

static void add_values(const query_block *b, const int64_t *rows, key_range keys, bool has_sums)
{
    const attention *a = b->a;
    const key_range block = block_around(b, keys.start);
    microkernel_job job = job_for_rows(b->space->scores, rows, b->rows, keys.end - keys.start);
    round_rows(a, &job, b->space->scores, SCORE_STRIDE, b->space->weight_scales);
    job.b = value_panels(b, block.start);
    job.b_depth = words_in(a, block.end - block.start);
    job.b_row = words_in(a, keys.start - block.start);
    job.columns = a->width;
    job.output = b->sums;
    job.output_stride = a->sum_stride;
    job.accumulates = has_sums;
    job.prefetch = key_panels(b, block.end);
    job.prefetch_count = words_in(a, a->depth) * a->isa->panel_columns;
    multiply(a, &job, (operand_scales){b->space->weight_scales, value_scales(b, block.start)});
}

static void attend_to(const query_block *b, key_range all)
{
    int64_t query_rows[BLOCK_QUERIES];
    int64_t score_rows[BLOCK_QUERIES];
    const microkernel_job queries = queries_job(b, query_rows);
    space_rows(score_rows, b->rows, SCORE_STRIDE);
    attention_reset(b, true);
    if (all.start == all.end) {
        memset(b->sums, 0, (size_t)(b->rows * b->a->sum_stride) * sizeof *b->sums);
    }
    for (key_range keys = all; keys.start < all.end; keys.start = keys.end) {
        keys.end = smaller(block_around(b, keys.start).end, all.end);
        score(b, queries, keys);
        attention_update_softmax(b, keys, keys.start > all.start);
        add_values(b, score_rows, keys, keys.start > all.start);
    }
}

void attention_prefill(void *call, int64_t index, int worker)
{
    const attention *a = ((const kernel_call *)call)->state;
    const int64_t groups = divide_up(a->rows, QUERY_GROUP);
    const int64_t part = index % a->head_tasks;
    const int64_t first = groups * part / a->head_tasks * QUERY_GROUP;
    const int64_t end = smaller(a->rows, groups * (part + 1) / a->head_tasks * QUERY_GROUP);
    const query_block b =
        attention_open_block(call, worker, index / a->head_tasks, first, end - first);
    if (b.space->packed_head != b.head) {
        pack_head(&b);
    }
    const key_range in_range = attention_keys_in_range(&b);
    const key_range unmasked = attention_without_masked_end(&b, in_range);
    attend_to(&b, unmasked);
    if (unmasked.end < in_range.end && !attention_each_query_saw_a_key(&b)) {
        attend_to(&b, in_range);
    }
    attention_write_rows(&b);
}
