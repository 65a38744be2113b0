/* Attention's decode loops, rotary embedding, and one token of linear attention. */
#include "kernels/simd/nn/lines.h"

enum {
    ROWS_AHEAD = 16,
    TILE_QUERIES = 4
};

/* ---- Decoding ----
 *
 * The queries of a tile share each load from the KV cache. A tile past the last query, or the last
 * key, repeats that one. */

/* A KV cache streams from memory, and without this prefetch too few loads are in flight. */
INLINE vector load_prefetching(const float *place, int64_t stride, int64_t count)
{
    __builtin_prefetch(place + ROWS_AHEAD * stride);
    return load_some(place, count);
}

typedef struct score_tile {
    const float *queries[TILE_QUERIES];
    const float *keys[LANES];
    vector sums[LANES]; /* By query, and then by key. */
} score_tile;

INLINE void multiply_tile(score_tile *t, int queries, int64_t stride, int64_t i, int64_t count)
{
    UNROLLED
    for (int key = 0; key < LANES / queries; key++) {
        vector seen = load_prefetching(t->keys[key] + i, stride, count);
        KEEP_IN_REGISTER(seen);
        UNROLLED
        for (int query = 0; query < queries; query++) {
            vector *sum = &t->sums[query * (LANES / queries) + key];
            *sum = multiply_add(load_some(t->queries[query] + i, count), seen, *sum);
        }
    }
}

INLINE void score_queries(const online_softmax_job *job, kv_rows keys, int64_t row, int queries)
{
    const int tile_keys = LANES / queries;
    score_tile t;
    float *scores[TILE_QUERIES];
    UNROLLED
    for (int query = 0; query < queries; query++) {
        const int64_t own = smaller(row + query, job->row_count - 1);
        t.queries[query] = job->rows[own].query;
        scores[query] = job->scores + own * job->stride;
    }
    for (int64_t first = 0; first < keys.count; first += tile_keys) {
        UNROLLED
        for (int i = 0; i < LANES; i++) {
            t.keys[i] = keys.data + smaller(first + i, keys.count - 1) * keys.stride;
            t.sums[i] = splat(0);
        }
        int64_t i = 0;
        for (; i + LANES <= keys.width; i += LANES) {
            multiply_tile(&t, queries, keys.stride, i, LANES);
        }
        if (i < keys.width) {
            multiply_tile(&t, queries, keys.stride, i, keys.width - i);
        }
        float dots[LANES];
        store(dots, across_each(plus, t.sums));
        UNROLLED
        for (int query = 0; query < queries; query++) {
            memcpy(scores[query] + first, dots + query * tile_keys, sizeof dots / (size_t)queries);
        }
    }
}

void FOR_ISA(score_keys)(const online_softmax_job *job, const kv_rows *keys)
{
    for (int64_t row = 0; row < job->row_count; row += TILE_QUERIES) {
        if (row + 1 == job->row_count) {
            score_queries(job, *keys, row, 1);
        } else {
            score_queries(job, *keys, row, TILE_QUERIES);
        }
    }
}

INLINE void add_tile(const values_job *job, int64_t row, int queries, strip part)
{
    const kv_rows *values = &job->values;
    const float *weights[TILE_QUERIES];
    float *sums[TILE_QUERIES];
    vector totals[TILE_QUERIES][CHAINS];
    UNROLLED
    for (int query = 0; query < queries; query++) {
        const int64_t own = smaller(row + query, job->rows - 1);
        weights[query] = job->weights.data + own * job->weights.row_stride;
        sums[query] = job->sums + own * job->sum_stride;
        UNROLLED
        for (int i = 0; i < part.vectors; i++) {
            totals[query][i] = load_strip(sums[query], part, i);
        }
    }
    for (int64_t key = 0; key < values->count; key++) {
        const float *place = values->data + key * values->stride + part.first;
        UNROLLED
        for (int i = 0; i < part.vectors; i++) {
            vector seen = load_prefetching(place + i * LANES, values->stride, part.count);
            KEEP_IN_REGISTER(seen);
            UNROLLED
            for (int query = 0; query < queries; query++) {
                totals[query][i] = multiply_add(splat(weights[query][key]), seen, totals[query][i]);
            }
        }
    }
    UNROLLED
    for (int i = 0; i < queries * part.vectors; i++) {
        store_strip(sums[i % queries], part, i / queries, totals[i % queries][i / queries]);
    }
}

INLINE void add_to_queries(const values_job *job, int64_t row, int queries, int vectors)
{
    int64_t i = 0;
    for (; i + vectors * LANES <= job->values.width; i += vectors * LANES) {
        add_tile(job, row, queries, (strip){i, vectors, LANES});
    }
    for (; i < job->values.width; i += LANES) {
        add_tile(job, row, queries, (strip){i, 1, job->values.width - i});
    }
}

void FOR_ISA(add_values)(const values_job *given)
{
    const values_job job = *given;
    for (int64_t row = 0; row < job.rows; row += TILE_QUERIES) {
        if (row + 1 == job.rows) {
            add_to_queries(&job, row, 1, CHAINS);
        } else {
            add_to_queries(&job, row, TILE_QUERIES, PANEL_VECTORS);
        }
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
INLINE void rotate_halves(const rotary_job *job, rotary_row row, int64_t i, int64_t count)
{
    const vector first = load_some(row.input + i, count);
    const vector second = load_some(row.input + job->pairs + i, count);
    const int64_t j = job->second_column + i;
    const vector real = multiply_add(first, load_some(row.cosines + i, count),
                                     -second * load_some(row.sines + i, count));
    const vector imaginary = multiply_add(second, load_some(row.cosines + j, count),
                                          first * load_some(row.sines + j, count));
    store_some(row.output + i, real, count);
    store_some(row.output + job->pairs + i, imaginary, count);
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
        rotate_halves(job, row, i, count);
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
