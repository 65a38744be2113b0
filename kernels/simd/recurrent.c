/* The RNN, GRU and LSTM cells: all the gates of one time step, in registers. */
#include "kernels/simd/loops.h"
#include "kernels/simd/transcendental.h"

/* Some columns of one sequence. */
typedef struct columns {
    const cell_job *job;
    int64_t first;
    int64_t count;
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

INLINE vector gru_state(columns at)
{
    const cell_job *job = at.job;
    vector recalled = read(at, job->sums, CANDIDATE) + read(at, job->bias, 0);
    vector candidate = vector_tanh(multiply_add(logistic(gate_input(at, RESET_GATE)), recalled,
                                                read(at, job->input_terms, CANDIDATE)));
    return multiply_add(logistic(gate_input(at, UPDATE_GATE)), read(at, job->state, 0) - candidate,
                        candidate);
}

INLINE vector lstm_state(columns at)
{
    vector taken = logistic(gate_input(at, INPUT_GATE)) * vector_tanh(gate_input(at, CELL_GATE));
    vector cell_state =
        multiply_add(logistic(gate_input(at, FORGET_GATE)), read(at, at.job->cell_state, 0), taken);
    store_some(at.job->cell_state + at.first, cell_state, at.count);
    return logistic(gate_input(at, OUTPUT_GATE)) * vector_tanh(cell_state);
}

INTERLEAVED void FOR_ISA(step_cell)(const cell_job *job)
{
    for (int64_t first = 0; first < job->hidden; first += LANES) {
        const columns at = {job, first, job->hidden - first};
        vector state = job->kind == CELL_LSTM  ? lstm_state(at)
                       : job->kind == CELL_GRU ? gru_state(at)
                                               : vector_tanh(gate_input(at, 0));
        store_some(job->state + first, state, at.count);
        store_some(job->output + first, state, at.count);
    }
}
