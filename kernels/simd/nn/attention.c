/* Attention's decode loops, rotary embedding, and one token of linear attention. */
#include "kernels/simd/nn/lines.h"

enum {
    ROWS_AHEAD = 16
};

/* ---- Decoding ---- */

/* A KV cache streams from memory, and without this prefetch too few loads are in flight. */
INLINE vector load_prefetching(const kv_rows *rows, int64_t row, int64_t column, int64_t count)
{
    const float *place = rows->data + row * rows->stride + column;
    __builtin_prefetch(place + ROWS_AHEAD * rows->stride);
    return load_some(place, count);
}

void FOR_ISA(score_keys)(float *scores, const float *query, const kv_rows *keys)
{
    const kv_rows rows = *keys;
    for (int64_t first = 0; first < rows.count; first += LANES) {
        const int64_t count = smaller(LANES, rows.count - first);
        vector sums[LANES];
        for (int64_t key = 0; key < count; key++) {
            vector sum = splat(0);
            for (int64_t i = 0; i < rows.width; i += LANES) {
                const int64_t left = rows.width - i;
                sum = multiply_add(load_some(query + i, left),
                                   load_prefetching(&rows, first + key, i, left), sum);
            }
            sums[key] = sum;
        }
        store_some(scores + first, FOR_ISA(sum_each)(sums, count), count);
    }
}

INLINE void add_columns(float *sums, const float *weights, const kv_rows *values, int64_t first,
                        int vectors, int64_t count)
{
    vector totals[CHAINS];
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        totals[i] = load_some(sums + first + i * LANES, count);
    }
    for (int64_t key = 0; key < values->count; key++) {
        UNROLLED
        for (int i = 0; i < vectors; i++) {
            const vector seen = load_prefetching(values, key, first + i * LANES, count);
            totals[i] = multiply_add(splat(weights[key]), seen, totals[i]);
        }
    }
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        store_some(sums + first + i * LANES, totals[i], count);
    }
}

void FOR_ISA(add_values)(float *sums, const float *weights, const kv_rows *values)
{
    int64_t i = 0;
    for (; i + CHAINS * LANES <= values->width; i += CHAINS * LANES) {
        add_columns(sums, weights, values, i, CHAINS, LANES);
    }
    for (; i < values->width; i += LANES) {
        add_columns(sums, weights, values, i, 1, values->width - i);
    }
}

/* ---- Rotary embedding ---- */

typedef struct rotary_row {
    float *output;
    const float *input;
    const float *cosines;
    const float *sines;
} rotary_row;

/* These two take `count` pairs from pair i on, or a vector's worth if there are more. */
INLINE void rotate_halves(rotary_row row, int64_t pairs, int64_t i, int64_t count)
{
    const vector cosines = load_some(row.cosines + i, count);
    const vector sines = load_some(row.sines + i, count);
    const vector first = load_some(row.input + i, count);
    const vector second = load_some(row.input + pairs + i, count);
    store_some(row.output + i, multiply_add(first, cosines, -second * sines), count);
    store_some(row.output + pairs + i, multiply_add(second, cosines, first * sines), count);
}

INLINE void rotate_neighbours(rotary_row row, int64_t i, int64_t count)
{
    const vector cosines = load_some(row.cosines + i, count);
    const vector sines = load_some(row.sines + i, count);
    UNROLLED
    for (int half = 0; half < 2; half++) {
        vector own_cosines = {0};
        vector own_sines = {0};
        vector signs = {0};
        UNROLLED
        for (int lane = 0; lane < LANES; lane++) {
            own_cosines[lane] = cosines[(half * LANES + lane) / 2];
            own_sines[lane] = sines[(half * LANES + lane) / 2];
            signs[lane] = lane % 2 ? 1 : -1;
        }
        const int64_t place = 2 * i + half * LANES;
        const int64_t left = 2 * count - half * LANES;
        if (left > 0) {
            const vector x = load_some(row.input + place, left);
            store_some(row.output + place,
                       multiply_add(x, own_cosines, swap_lanes(x, 1) * (own_sines * signs)), left);
        }
    }
}

INLINE void rotate_some(const rotary_job *job, rotary_row row, int64_t i, int64_t count)
{
    if (job->is_interleaved) {
        rotate_neighbours(row, i, count);
    } else {
        rotate_halves(row, job->pairs, i, count);
    }
}

void FOR_ISA(rotate)(const rotary_job *given)
{
    const rotary_job job = *given;
    for (int64_t index = 0; index < job.rows; index++) {
        const rotary_row row = {job.output + index * job.output_stride,
                                job.input.data + index * job.input.row_stride,
                                job.cosines.data + index * job.cosines.row_stride,
                                job.sines.data + index * job.sines.row_stride};
        int64_t i = 0;
        for (; i + LANES <= job.pairs; i += LANES) {
            rotate_some(&job, row, i, LANES);
        }
        if (i < job.pairs) {
            rotate_some(&job, row, i, job.pairs - i);
        }
        for (i = 2 * job.pairs; i < job.width; i += LANES) {
            store_some(row.output + i, load_some(row.input + i, job.width - i), job.width - i);
        }
    }
}

/* ---- Linear attention ---- */

/* Sets the sums to the state's rows, each times its weight, and its decay unless that is NULL. */
INLINE void read_state(const token_job *job, strip part, const float *state, int64_t stride,
                       const float *weights, const float *decays, vector *sums)
{
    UNROLLED
    for (int i = 0; i < part.vectors; i++) {
        sums[i] = splat(0);
    }
    for (int64_t k = 0; k < job->depth; k++) {
        const vector weight = splat(decays ? weights[k] * decays[k * job->decay_step] : weights[k]);
        UNROLLED
        for (int i = 0; i < part.vectors; i++) {
            sums[i] = multiply_add(weight, load_strip(state + k * stride, part, i), sums[i]);
        }
    }
}

/* The first query reads each row as it is written. */
INLINE void write_state(const token_job *job, strip part, const vector *written, vector *sums)
{
    UNROLLED
    for (int i = 0; i < part.vectors; i++) {
        sums[i] = splat(0);
    }
    for (int64_t k = 0; k < job->depth; k++) {
        const float decay = job->decays[k * job->decay_step];
        const vector key = splat(job->key[k]);
        const vector query = splat(job->queries[k]);
        UNROLLED
        for (int i = 0; i < part.vectors; i++) {
            const vector kept = load_strip(job->before + k * job->before_stride, part, i) * decay;
            const vector row = multiply_add(key, written[i], kept);
            store_strip(job->after + k * job->after_stride, part, i, row);
            sums[i] = multiply_add(query, row, sums[i]);
        }
    }
}

INLINE void attend_in_strip(const token_job *job, strip part)
{
    vector written[PANEL_VECTORS];
    vector sums[PANEL_VECTORS] = {0};
    if (job->rate) {
        read_state(job, part, job->before, job->before_stride, job->key, job->decays, sums);
    }
    UNROLLED
    for (int i = 0; i < part.vectors; i++) {
        written[i] = (load_strip(job->values, part, i) - sums[i]) * (job->rate ? *job->rate : 1);
    }
    write_state(job, part, written, sums);
    for (int64_t query = 0; query < job->query_count; query++) {
        if (query > 0) {
            read_state(job, part, job->after, job->after_stride,
                       job->queries + query * job->query_stride, NULL, sums);
        }
        UNROLLED
        for (int i = 0; i < part.vectors; i++) {
            store_strip(job->output + query * job->output_stride, part, i, sums[i]);
        }
    }
}

void FOR_ISA(attend_to_token)(const token_job *given)
{
    const token_job job = *given;
    if (job.columns == PANEL_COLUMNS) {
        attend_in_strip(&job, (strip){0, PANEL_VECTORS, LANES});
        return;
    }
    for (int64_t first = 0; first < job.columns; first += LANES) {
        attend_in_strip(&job, (strip){first, 1, job.columns - first});
    }
}
