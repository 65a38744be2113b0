/* Layer norm and RMS norm, which does not centre. A line is first centred roughly, and the mean of
 * what is left restores the bits that a large mean loses. */
#include "kernels/simd/nn/lines.h"

/* A line's element x becomes (x - centre - drift) * factor. */
typedef struct statistics {
    vector centre;
    vector drift;
    vector factor;
} statistics;

typedef struct moments {
    vector sum;
    vector squares;
} moments;

INLINE moments with_term(moments so_far, vector x)
{
    return (moments){so_far.sum + x, multiply_add(x, x, so_far.squares)};
}

INLINE moments joined(moments a, moments b)
{
    return (moments){a.sum + b.sum, a.squares + b.squares};
}

INLINE statistics statistics_from(const lines_job *job, vector centre, moments about)
{
    const vector drift = job->op == OP_LAYER_NORM ? about.sum / (float)job->length : splat(0);
    const vector variance = about.squares / (float)job->length - drift * drift;
    return (statistics){centre, drift,
                        1 / square_root(at_least(variance, splat(0)) + job->epsilon)};
}

/* ---- Rows ---- */

INLINE vector sum_of_row(const float *input, int64_t count)
{
    vector sums[CHAINS] = {0};
    int64_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
        UNROLLED
        for (int chain = 0; chain < CHAINS; chain++) {
            sums[chain] += load(input + i + chain * LANES);
        }
    }
    vector all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; i < count; i += LANES) {
        all += load_some(input + i, count - i);
    }
    return all;
}

INLINE moments moments_of_row(const float *input, int64_t count, float centre)
{
    moments all = {0};
    int64_t i = 0;
    while (i + CHAINS * LANES <= count) {
        const int64_t end = smaller(count, i + PIECE_TERMS * CHAINS * LANES);
        moments chains[CHAINS] = {0};
        for (; i + CHAINS * LANES <= end; i += CHAINS * LANES) {
            UNROLLED
            for (int chain = 0; chain < CHAINS; chain++) {
                chains[chain] = with_term(chains[chain], load(input + i + chain * LANES) - centre);
            }
        }
        all = joined(all, joined(joined(chains[0], chains[1]), joined(chains[2], chains[3])));
    }
    for (; i < count; i += LANES) {
        all = with_term(all, keep_some(load_some(input + i, count - i) - centre, count - i, 0));
    }
    return all;
}

INLINE statistics measure_rows(const lines_job *job, const float *input, int64_t rows)
{
    vector sums[LANES];
    vector squares[LANES];
    const bool centres = job->op == OP_LAYER_NORM;
    for (int64_t row = 0; centres && row < rows; row++) {
        sums[row] = sum_of_row(input + row * job->stride, job->length);
    }
    const vector centre = centres ? FOR_ISA(sum_each)(sums, rows) / (float)job->length : splat(0);
    for (int64_t row = 0; row < rows; row++) {
        const moments own = moments_of_row(input + row * job->stride, job->length, centre[row]);
        sums[row] = own.sum;
        squares[row] = own.squares;
    }
    const vector sum = centres ? FOR_ISA(sum_each)(sums, rows) : splat(0);
    return statistics_from(job, centre, (moments){sum, FOR_ISA(sum_each)(squares, rows)});
}

/* Element i is data[i & mask], so that a splat needs no loop of its own. */
typedef struct masked_parameter {
    const float *data;
    int64_t mask;
} masked_parameter;

INLINE masked_parameter mask_parameter(line_parameter given, vector *room)
{
    *room = splat(*given.data);
    return given.is_splat ? (masked_parameter){(const float *)room, 0}
                          : (masked_parameter){given.data, -1};
}

typedef struct affine {
    masked_parameter scale;
    masked_parameter bias;
} affine;

INLINE void write_some(float *output, const float *input, const statistics *own, const affine *last,
                       int64_t i, int64_t count)
{
    const vector x = (load_some(input + i, count) - own->centre - own->drift) * own->factor;
    store_some(output + i,
               multiply_add(x, load_some(last->scale.data + (i & last->scale.mask), count),
                            load_some(last->bias.data + (i & last->bias.mask), count)),
               count);
}

void FOR_ISA(normalize_rows)(const lines_job *given)
{
    const lines_job job = *given;
    vector room[2];
    const affine last = {mask_parameter(job.scale, &room[0]), mask_parameter(job.bias, &room[1])};
    const int64_t batch = rows_in_batch(job.length);
    for (int64_t first = 0; first < job.count; first += batch) {
        const int64_t rows = smaller(batch, job.count - first);
        const statistics all = measure_rows(&job, job.input + first * job.stride, rows);
        for (int64_t row = 0; row < rows; row++) {
            const statistics own = {splat(all.centre[row]), splat(all.drift[row]),
                                    splat(all.factor[row])};
            const int64_t place = (first + row) * job.stride;
            int64_t i = 0;
            for (; i + LANES <= job.length; i += LANES) {
                write_some(job.output + place, job.input + place, &own, &last, i, LANES);
            }
            if (i < job.length) {
                write_some(job.output + place, job.input + place, &own, &last, i, job.length - i);
            }
        }
    }
}

/* ---- The gradient of rows ---- */

/* With t the cotangent times the scale, and n the normalized input, the gradient is
 * (t - mean(t) - n mean(t n)) * factor. An RMS norm has no mean(t). */
typedef struct gradient_row {
    const float *input;
    const float *cotangent;
    float *output;
    float *by_scale;
    masked_parameter scale;
    statistics own;
    vector level; /* Of t. */
    vector along; /* Of t n. */
} gradient_row;

INLINE vector normalized_at(const gradient_row *row, int64_t i, int64_t count)
{
    return (load_some(row->input + i, count) - row->own.centre - row->own.drift) * row->own.factor;
}

INLINE vector scale_at(const gradient_row *row, int64_t i, int64_t count)
{
    return load_some(row->scale.data + (i & row->scale.mask), count);
}

INLINE void add_gradient_terms(void *state, int64_t i, int64_t count)
{
    gradient_row *row = state;
    const vector g = load_some(row->cotangent + i, count);
    const vector by_scale = keep_some(g * normalized_at(row, i, count), count, 0);
    store_some(row->by_scale + i, load_some(row->by_scale + i, count) + by_scale, count);
    row->level = multiply_add(g, scale_at(row, i, count), row->level);
    row->along = multiply_add(by_scale, scale_at(row, i, count), row->along);
}

INLINE void write_gradient(void *state, int64_t i, int64_t count)
{
    const gradient_row *row = state;
    const vector t = load_some(row->cotangent + i, count) * scale_at(row, i, count);
    const vector kept = t - row->level - normalized_at(row, i, count) * row->along;
    store_some(row->output + i, kept * row->own.factor, count);
}

void FOR_ISA(norm_gradient)(const row_gradient_job *given)
{
    const lines_job job = given->rows;
    vector room;
    const masked_parameter scale = mask_parameter(job.scale, &room);
    const int64_t batch = rows_in_batch(job.length);
    const float share = 1 / (float)job.length;
    for (int64_t first = 0; first < job.count; first += batch) {
        const int64_t rows = smaller(batch, job.count - first);
        const statistics all = measure_rows(&job, job.input + first * job.stride, rows);
        for (int64_t i = 0; i < rows; i++) {
            const int64_t place = (first + i) * job.stride;
            gradient_row row = {
                job.input + place,
                given->cotangent + place,
                job.output + place,
                given->by_scale,
                scale,
                .own = {splat(all.centre[i]), splat(all.drift[i]), splat(all.factor[i])}};
            walk_row(&row, job.length, add_gradient_terms);
            row.level = splat(job.op == OP_LAYER_NORM ? across_lanes(plus, row.level) * share : 0);
            row.along = splat(across_lanes(plus, row.along) * share);
            walk_row(&row, job.length, write_gradient);
        }
    }
}

/* ---- Columns ---- */

/* Sets the moments of each column less its centre. */
INLINE void measure_strip(const lines_job *job, strip part, const vector *centres, moments *all)
{
    UNROLLED
    for (int i = 0; i < part.vectors; i++) {
        all[i] = (moments){0};
    }
    for (int64_t start = 0; start < job->length; start += PIECE_TERMS) {
        moments piece[CHAINS] = {0};
        for (int64_t k = start; k < smaller(start + PIECE_TERMS, job->length); k++) {
            UNROLLED
            for (int i = 0; i < part.vectors; i++) {
                const vector x = load_strip(job->input + k * job->stride, part, i);
                piece[i] = with_term(piece[i], x - centres[i]);
            }
        }
        UNROLLED
        for (int i = 0; i < part.vectors; i++) {
            all[i] = joined(all[i], piece[i]);
        }
    }
}

INLINE void centre_strip(const lines_job *job, strip part, vector *centres, moments *about)
{
    measure_strip(job, part, centres, about);
    if (job->op == OP_LAYER_NORM) {
        UNROLLED
        for (int i = 0; i < part.vectors; i++) {
            centres[i] = about[i].sum / (float)job->length;
        }
        measure_strip(job, part, centres, about);
    }
}

INLINE void write_strip(const lines_job *job, strip part, const statistics *own)
{
    for (int64_t k = 0; k < job->length; k++) {
        const vector scale = splat(job->scale.data[job->scale.is_splat ? 0 : k]);
        const vector bias = splat(job->bias.data[job->bias.is_splat ? 0 : k]);
        UNROLLED
        for (int i = 0; i < part.vectors; i++) {
            const vector x = load_strip(job->input + k * job->stride, part, i);
            store_strip(
                job->output + k * job->stride, part, i,
                multiply_add((x - own[i].centre - own[i].drift) * own[i].factor, scale, bias));
        }
    }
}

INLINE void normalize_strip(const lines_job *job, strip part)
{
    vector centres[CHAINS] = {0};
    moments about[CHAINS];
    centre_strip(job, part, centres, about);
    statistics own[CHAINS];
    UNROLLED
    for (int i = 0; i < part.vectors; i++) {
        own[i] = statistics_from(job, centres[i], about[i]);
    }
    write_strip(job, part, own);
}

void FOR_ISA(normalize_columns)(const lines_job *job)
{
    walk_columns(job, normalize_strip);
}

INLINE void store_moments(const lines_job *job, strip part)
{
    vector centres[CHAINS] = {0};
    moments about[CHAINS];
    centre_strip(job, part, centres, about);
    UNROLLED
    for (int i = 0; i < part.vectors; i++) {
        store_strip(job->statistics, part, i, centres[i]);
        store_strip(job->statistics + job->count, part, i, about[i].sum);
        store_strip(job->statistics + 2 * job->count, part, i, about[i].squares);
    }
}

void FOR_ISA(measure_columns)(const lines_job *job)
{
    walk_columns(job, store_moments);
}

INLINE void rescale_strip(const lines_job *job, strip part)
{
    statistics own[CHAINS];
    UNROLLED
    for (int i = 0; i < part.vectors; i++) {
        own[i] = (statistics){load_strip(job->statistics, part, i),
                              load_strip(job->statistics + job->count, part, i),
                              load_strip(job->statistics + 2 * job->count, part, i)};
    }
    write_strip(job, part, own);
}

void FOR_ISA(rescale_columns)(const lines_job *job)
{
    walk_columns(job, rescale_strip);
}
