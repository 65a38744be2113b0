/* The gradients of softmax and of cross-entropy, and Adam's update. */
#include "kernels/simd/nn/lines.h"
#include "kernels/simd/transcendental.h"

/* A long row is summed in pieces, so that rounding does not pile up. */
INLINE float sum_over_row(void *state, int64_t length,
                          vector (*term)(void *state, int64_t first, int64_t count))
{
    vector total = splat(0);
    int64_t first = 0;
    while (first + LANES <= length) {
        const int64_t end = smaller(length, first + PIECE_TERMS * LANES);
        vector sum = splat(0);
        for (; first + LANES <= end; first += LANES) {
            sum += term(state, first, LANES);
        }
        total += sum;
    }
    if (first < length) {
        total += keep_some(term(state, first, length - first), length - first, 0);
    }
    return across_lanes(plus, total);
}

INLINE vector product_at(void *state, int64_t first, int64_t count)
{
    const float *const *pair = state;
    return load_some(pair[0] + first, count) * load_some(pair[1] + first, count);
}

float FOR_ISA(dot)(const float *x, const float *y, int64_t count)
{
    return sum_over_row((void *)(const float *[]){x, y}, count, product_at);
}

/* ---- Softmax ---- */

typedef struct softmax_row {
    const float *result;
    const float *cotangent;
    float *gradient;
    bool takes_log;
    float sum;
} softmax_row;

/* A wholly masked row is NaN, which a Where then replaces. It must not spoil the gradient. */
INLINE vector kept_weights(vector y, vector g)
{
    return select_lanes(is_nan(y) & (g == splat(0)), splat(0), y);
}

INLINE vector softmax_term(void *state, int64_t first, int64_t count)
{
    const softmax_row *row = state;
    const vector g = load_some(row->cotangent + first, count);
    return row->takes_log ? g : g * kept_weights(load_some(row->result + first, count), g);
}

INLINE void write_softmax_gradient(void *state, int64_t first, int64_t count)
{
    const softmax_row *row = state;
    const vector y = load_some(row->result + first, count);
    const vector g = load_some(row->cotangent + first, count);
    store_some(row->gradient + first,
               row->takes_log ? g - vector_exp_negative(y) * row->sum
                              : kept_weights(y, g) * (g - row->sum),
               count);
}

void FOR_ISA(softmax_gradient)(const row_gradient_job *job)
{
    const int64_t length = job->rows.length;
    for (int64_t place = 0; place < job->rows.count * length; place += length) {
        softmax_row row = {job->rows.input + place, job->cotangent + place,
                           job->rows.output + place, .takes_log = job->rows.op == OP_LOG_SOFTMAX};
        row.sum = sum_over_row(&row, length, softmax_term);
        walk_row(&row, length, write_softmax_gradient);
    }
}

/* ---- Cross-entropy ---- */

typedef struct entropy_row {
    float *logarithms;
    const float *floors;
    float mass;
} entropy_row;

/* A class that is masked out has a logarithm of minus infinity, and must add nothing. */
INLINE vector exchange_for_gradient(void *state, int64_t first, int64_t count)
{
    const entropy_row *row = state;
    const vector logarithms = load_some(row->logarithms + first, count);
    const vector floors = load_some(row->floors + first, count);
    store_some(row->logarithms + first, vector_exp_negative(logarithms) * row->mass - floors,
               count);
    return select_lanes(floors == splat(0), floors, floors * logarithms);
}

void FOR_ISA(cross_entropy)(const cross_entropy_job *job)
{
    for (int64_t i = 0; i < job->count; i++) {
        entropy_row row = {job->rows + i * job->classes, job->floors,
                           job->peaks[i] + job->floor_sum};
        const float label = job->labels[i];
        if (!(label >= 0)) {
            memset(row.logarithms, 0, (size_t)job->classes * sizeof(float));
            job->losses[i] = 0;
            continue;
        }
        const bool has_peak = label < (float)job->classes && job->peaks[i] != 0;
        float *own = row.logarithms + (has_peak ? (int64_t)label : 0);
        const float at_label = has_peak ? job->peaks[i] * *own : 0;
        job->losses[i] = 0 - (at_label + sum_over_row(&row, job->classes, exchange_for_gradient));
        *own -= has_peak ? job->peaks[i] : 0;
    }
}

/* ---- Adam ---- */

INLINE void update_some(void *state, int64_t i, int64_t count)
{
    const adam_job *job = state;
    const float *by = job->scalars;
    const vector weight = load_some(job->tensors[ADAM_WEIGHT] + i, count);
    vector g = load_some(job->tensors[ADAM_GRADIENT] + i, count) * by[ADAM_SCALE];
    g = by[ADAM_COUPLED_DECAY] != 0 ? g + weight * by[ADAM_COUPLED_DECAY] : g;
    const vector root = g * by[ADAM_SECOND_GAIN];
    const vector first = multiply_add(load_some(job->tensors[ADAM_FIRST_MOMENT] + i, count),
                                      splat(by[ADAM_FIRST_DECAY]), g * by[ADAM_FIRST_GAIN]);
    const vector second = multiply_add(load_some(job->tensors[ADAM_SECOND_MOMENT] + i, count),
                                       splat(by[ADAM_SECOND_DECAY]), root * root);
    const vector ratio = first / (square_root(second) * by[ADAM_CORRECTION] + by[ADAM_EPSILON]);
    store_some(job->results[ADAM_FIRST_MOMENT] + i, first, count);
    store_some(job->results[ADAM_SECOND_MOMENT] + i, second, count);
    store_some(job->results[ADAM_WEIGHT] + i,
               multiply_add(weight, splat(by[ADAM_DECOUPLED_DECAY]), ratio * -by[ADAM_STEP_SIZE]),
               count);
}

void FOR_ISA(adam)(const adam_job *given)
{
    adam_job job = *given;
    walk_row(&job, job.count, update_some);
}
