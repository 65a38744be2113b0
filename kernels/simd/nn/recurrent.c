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

/* Returns x, which it saves if the backward pass needs it. */
INLINE vector saved(columns at, int slot, vector x)
{
    if (at.is_plain && at.job->slots) {
        store_some(at.job->slots + slot * at.job->slot_stride + at.first, x, at.count);
    }
    return x;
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

INLINE vector sigmoid_gate(columns at, int which, vector x)
{
    return saved(at, SLOT_GATES + which, gate(at, 0, logistic, x));
}

INLINE vector rnn_state(columns at)
{
    return saved(at, SLOT_MEMORY,
                 saved(at, SLOT_GATES, gate(at, 0, vector_tanh, gate_input(at, 0))));
}

INLINE vector gru_state(columns at)
{
    const cell_job *job = at.job;
    const vector recalled =
        saved(at, SLOT_MEMORY, read(at, job->recalled, CANDIDATE) + read(at, job->bias, 0));
    const vector reset = job->layer->resets_first
                             ? splat(1)
                             : sigmoid_gate(at, RESET_GATE, gate_input(at, RESET_GATE));
    const vector sum = multiply_add(reset, recalled, read(at, job->input_terms, CANDIDATE));
    const vector candidate = saved(at, SLOT_GATES + CANDIDATE, gate(at, 1, vector_tanh, sum));
    return multiply_add(sigmoid_gate(at, UPDATE_GATE, gate_input(at, UPDATE_GATE)),
                        read(at, job->state, 0) - candidate, candidate);
}

INLINE vector lstm_gate(columns at, int which, vector cell_state)
{
    vector sum = gate_input(at, which);
    if (!at.is_plain && at.job->layer->peepholes) {
        sum = multiply_add(read(at, at.job->bias, which), cell_state, sum);
    }
    return sigmoid_gate(at, which, sum);
}

INLINE vector lstm_state(columns at)
{
    const vector before = saved(at, SLOT_MEMORY, read(at, at.job->cell_state, 0));
    const vector taken = lstm_gate(at, INPUT_GATE, before);
    const vector kept =
        at.job->layer->couples_gates ? 1 - taken : lstm_gate(at, FORGET_GATE, before);
    const vector offered =
        saved(at, SLOT_GATES + CELL_GATE, gate(at, 1, vector_tanh, gate_input(at, CELL_GATE)));
    const vector after = multiply_add(kept, before, taken * offered);
    store_some(at.job->cell_state + at.first, after, at.count);
    return lstm_gate(at, OUTPUT_GATE, after) * activated(at, 2, vector_tanh, after);
}

INLINE void step_columns(const cell_job *job, bool is_plain)
{
    const cell_kind kind = job->layer->kind;
    for (int64_t first = 0; first < job->hidden; first += LANES) {
        const columns at = {job, first, job->hidden - first, is_plain};
        (void)saved(at, SLOT_STATE, read(at, job->state, 0));
        const vector state = kind == CELL_LSTM  ? lstm_state(at)
                             : kind == CELL_GRU ? gru_state(at)
                                                : rnn_state(at);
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

/* ---- Backward. The formulas are those of graph/composites/recurrent_gradient.c. ---- */

typedef struct gradient_columns {
    const cell_gradient_job *job;
    int64_t first;
    int64_t count;
} gradient_columns;

INLINE vector recall(gradient_columns at, int slot)
{
    return load_some(at.job->slots + slot * at.job->slot_stride + at.first, at.count);
}

INLINE void write(gradient_columns at, float *row, int gate, vector x)
{
    store_some(row + gate * at.job->hidden + at.first, x, at.count);
}

/* Each of these returns what passes straight to the earlier state. */
INLINE vector gru_backward(gradient_columns at, vector g)
{
    const vector update = recall(at, SLOT_GATES + UPDATE_GATE);
    const vector reset = recall(at, SLOT_GATES + RESET_GATE);
    const vector candidate = recall(at, SLOT_GATES + CANDIDATE);
    const vector by_candidate = g * (1 - update) * (1 - candidate * candidate);
    const vector by_gates[] = {
        [UPDATE_GATE] = g * (recall(at, SLOT_STATE) - candidate) * update * (1 - update),
        [RESET_GATE] = by_candidate * recall(at, SLOT_MEMORY) * reset * (1 - reset),
        [CANDIDATE] = by_candidate};
    UNROLLED
    for (int i = 0; i < GRU_GATE_COUNT; i++) {
        write(at, at.job->by_projections, i, by_gates[i]);
        write(at, at.job->by_sums, i, i == CANDIDATE ? by_candidate * reset : by_gates[i]);
    }
    return g * update;
}

INLINE vector lstm_backward(gradient_columns at, vector g)
{
    const vector before = recall(at, SLOT_MEMORY);
    const vector taken = recall(at, SLOT_GATES + INPUT_GATE);
    const vector output = recall(at, SLOT_GATES + OUTPUT_GATE);
    const vector kept = recall(at, SLOT_GATES + FORGET_GATE);
    const vector offered = recall(at, SLOT_GATES + CELL_GATE);
    const vector shown = vector_tanh(multiply_add(kept, before, taken * offered));
    const vector by_cell =
        load_some(at.job->cell_state + at.first, at.count) + g * output * (1 - shown * shown);
    float *by = at.job->by_projections;
    write(at, by, INPUT_GATE, by_cell * offered * taken * (1 - taken));
    write(at, by, OUTPUT_GATE, g * shown * output * (1 - output));
    write(at, by, FORGET_GATE, by_cell * before * kept * (1 - kept));
    write(at, by, CELL_GATE, by_cell * taken * (1 - offered * offered));
    write(at, at.job->cell_state, 0, by_cell * kept);
    return splat(0);
}

INLINE vector rnn_backward(gradient_columns at, vector g)
{
    const vector state = recall(at, SLOT_GATES);
    write(at, at.job->by_projections, 0, g * (1 - state * state));
    return splat(0);
}

void FOR_ISA(step_cell_backward)(const cell_gradient_job *job)
{
    for (int64_t first = 0; first < job->hidden; first += LANES) {
        const gradient_columns at = {job, first, job->hidden - first};
        const vector g =
            load_some(job->state + first, at.count) + load_some(job->by_output + first, at.count);
        write(at, job->state, 0,
              job->kind == CELL_LSTM  ? lstm_backward(at, g)
              : job->kind == CELL_GRU ? gru_backward(at, g)
                                      : rnn_backward(at, g));
    }
}
