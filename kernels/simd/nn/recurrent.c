/* The RNN, GRU and LSTM cells: all the gates of one time step, in registers. */
#include "kernels/simd/nn/lines.h"
#include "kernels/simd/transcendental.h"

/* Some columns of one sequence. */
typedef struct columns {
    const cell_job *job;
    int64_t first;
    int64_t count;
    bool is_plain; /* The job has no activations. */
} columns;

INLINE vector read(columns at, const float *row, int gate)
{
    return load_some(row + gate * at.job->hidden + at.first, at.count);
}

INLINE vector gate_input(columns at, int gate)
{
    return read(at, at.job->sums, gate) + read(at, at.job->input_terms, gate);
}

INLINE vector logistic(vector x)
{
    return 1.0F / (1.0F + vector_exp_normal(-x));
}

__attribute__((noinline)) static vector apply(const activation *chosen, vector x)
{
    switch (chosen->op) {
    case OP_SIGMOID:
        return logistic(x);
    case OP_TANH:
        return vector_tanh(x);
    case OP_RELU:
        return at_least(x, splat(0));
    default:
        return clamp(x * (float)chosen->scalars[0] + (float)chosen->scalars[1], 0, 1);
    }
}

/* By the cell's activation of this index, which in a plain cell is `usual`. */
INLINE vector activated(columns at, int index, vector (*usual)(vector), vector x)
{
    return at.is_plain ? usual(x) : apply(&at.job->activations[index], x);
}

INLINE vector gate(columns at, int index, vector (*usual)(vector), vector x)
{
    const float limit = (float)at.job->layer->clip;
    return activated(at, index, usual, !at.is_plain && limit > 0 ? clamp(x, -limit, limit) : x);
}

INLINE vector gru_state(columns at)
{
    const cell_job *job = at.job;
    const vector recalled = read(at, job->recalled, CANDIDATE) + read(at, job->bias, 0);
    const vector reset =
        job->layer->resets_first ? splat(1) : gate(at, 0, logistic, gate_input(at, RESET_GATE));
    const vector candidate = gate(
        at, 1, vector_tanh, multiply_add(reset, recalled, read(at, job->input_terms, CANDIDATE)));
    return multiply_add(gate(at, 0, logistic, gate_input(at, UPDATE_GATE)),
                        read(at, job->state, 0) - candidate, candidate);
}

INLINE vector lstm_gate(columns at, int which, vector cell_state)
{
    vector sum = gate_input(at, which);
    if (!at.is_plain && at.job->layer->peepholes) {
        sum = multiply_add(read(at, at.job->bias, which), cell_state, sum);
    }
    return gate(at, 0, logistic, sum);
}

INLINE vector lstm_state(columns at)
{
    const vector before = read(at, at.job->cell_state, 0);
    const vector taken = lstm_gate(at, INPUT_GATE, before);
    const vector kept =
        at.job->layer->couples_gates ? 1 - taken : lstm_gate(at, FORGET_GATE, before);
    const vector after =
        multiply_add(kept, before, taken * gate(at, 1, vector_tanh, gate_input(at, CELL_GATE)));
    store_some(at.job->cell_state + at.first, after, at.count);
    return lstm_gate(at, OUTPUT_GATE, after) * activated(at, 2, vector_tanh, after);
}

INLINE void step_columns(const cell_job *job, bool is_plain)
{
    const cell_kind kind = job->layer->kind;
    for (int64_t first = 0; first < job->hidden; first += LANES) {
        const columns at = {job, first, job->hidden - first, is_plain};
        const vector state = kind == CELL_LSTM  ? lstm_state(at)
                             : kind == CELL_GRU ? gru_state(at)
                                                : gate(at, 0, vector_tanh, gate_input(at, 0));
        store_some(job->state + first, state, at.count);
        store_some(job->output + first, state, at.count);
    }
}

INTERLEAVED void FOR_ISA(step_cell)(const cell_job *job)
{
    if (job->activations) {
        step_columns(job, false);
    } else {
        step_columns(job, true);
    }
}

void FOR_ISA(reset_state)(const cell_job *job)
{
    for (int64_t first = 0; first < job->hidden; first += LANES) {
        const columns at = {job, first, job->hidden - first, !job->activations};
        const vector reset = gate(at, 0, logistic, gate_input(at, RESET_GATE));
        store_some(job->output + first, reset * read(at, job->state, 0), at.count);
    }
}
