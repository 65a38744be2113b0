/* The decode path of flash attention: a few queries read the KV cache in place, once for their
 * whole group. With few heads, each head's keys are split among tasks (flash decoding), and the
 * parts' results are then merged. */
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/nn/attention.h"

static kv_rows rows_of(const query_block *b, attention_role role, key_range keys)
{
    const view rows = attention_read(b, role, keys);
    return (kv_rows){rows.data, rows.strides[0], rows.shape[0], rows.shape[1]};
}

static void attend_to(const query_block *b, key_range all)
{
    const attention *a = b->a;
    memset(b->sums, 0, (size_t)(b->rows * a->sum_stride) * sizeof *b->sums);
    for (int64_t start = all.start; start < all.end; start += BLOCK_KEYS) {
        const key_range block = {start, smaller(start + BLOCK_KEYS, all.end)};
        const online_softmax_job job = attention_softmax_job(b, block);
        const kv_rows keys = rows_of(b, ATTENTION_KEYS, block);
        a->isa->nn->score_keys(&job, &keys);
        attention_update_softmax(b, block, start > all.start);
        a->isa->nn->add_values(&(values_job){rows_of(b, ATTENTION_VALUES, block),
                                             {job.scores, job.stride},
                                             b->rows,
                                             b->sums,
                                             a->sum_stride});
    }
}

/* ---- Parts. Each has its rows' sums, then their maxima, then their totals. ---- */

int64_t attention_part_floats(const attention *a)
{
    return round_up(a->rows * (a->sum_stride + 2), MEMORY_ALIGNMENT / (int64_t)sizeof(float));
}

static float *part_results(const query_block *b, int64_t part)
{
    const attention *a = b->a;
    char *all = (char *)b->call->scratch + a->worker_bytes * (size_t)pool_size(b->call->workers);
    return (float *)all + (b->head * a->head_tasks + part) * attention_part_floats(a);
}

void attention_decode(void *call, int64_t index, int worker)
{
    const attention *a = ((const kernel_call *)call)->state;
    const int64_t parts = a->head_tasks;
    const int64_t part = index % parts;
    query_block b = attention_open_block(call, worker, index / parts, 0, a->rows);
    const key_range all = attention_keys_seen(&b, 0, a->rows);
    const int64_t count = all.end - all.start;
    b.sums = parts > 1 ? part_results(&b, part) : b.sums;
    attention_reset(&b, part == 0);
    attend_to(
        &b, (key_range){all.start + count * part / parts, all.start + count * (part + 1) / parts});
    if (parts == 1) {
        attention_write_rows(&b);
        return;
    }
    float *highest = b.sums + a->rows * a->sum_stride;
    memcpy(highest, b.space->highest, (size_t)a->rows * sizeof(float));
    memcpy(highest + a->rows, b.space->totals, (size_t)a->rows * sizeof(float));
}

/* The parts' sums are values, and their maxima are the scores that weight those. */
static void merge_row(const query_block *b, int64_t row)
{
    const attention *a = b->a;
    const int64_t stride = attention_part_floats(a);
    const float *maxima = part_results(b, 0) + a->rows * a->sum_stride + row;
    float highest = -INFINITY;
    for (int64_t part = 0; part < a->head_tasks; part++) {
        highest = maxima[part * stride] > highest ? maxima[part * stride] : highest;
    }
    float *weights = b->space->scores;
    float total = 0;
    for (int64_t part = 0; part < a->head_tasks; part++) {
        weights[part] = highest == -INFINITY ? 0 : expf(maxima[part * stride] - highest);
        total += weights[part] * maxima[part * stride + a->rows];
    }
    b->space->highest[row] = highest;
    b->space->totals[row] = total;
    const kv_rows sums = {part_results(b, 0) + row * a->sum_stride, stride, a->head_tasks,
                          a->width};
    a->isa->nn->add_values(&(values_job){sums, {weights, 0}, 1, b->sums + row * a->sum_stride, 0});
}

void attention_merge_parts(void *call, int64_t head, int worker)
{
    const attention *a = ((const kernel_call *)call)->state;
    const query_block b = attention_open_block(call, worker, head, 0, a->rows);
    memset(b.sums, 0, (size_t)(a->rows * a->sum_stride) * sizeof *b.sums);
    for (int64_t row = 0; row < a->rows; row++) {
        merge_row(&b, row);
    }
    attention_write_rows(&b);
}
