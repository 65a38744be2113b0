/* Backpropagation through time, as in graph/composites/recurrent_gradient.c. */

enum {
    BY_PROJECTIONS,
    BY_INITIAL,
    BY_SUMS,
    SLOTS,
    WEIGHTS,
    COTANGENT
};

/* The gradients of one unit. Those of its states become what passes straight to the step before. */
struct unit {
    float state;
    float memory;
    float by_projections[4];
    float by_candidate_sum;
};

inline float through_sigmoid(float y, float g)
{
    return g * (y * (1 - y));
}

inline float through_tanh(float y, float g)
{
    return g * (1 - y * y);
}

template <class F> inline void retreat(unit &u, F slot)
{
    const auto gate = [&](int which) { return slot(SLOT_GATES + which); };
    float *by = u.by_projections;
    const float g = u.state;
    u.state = 0;
    if (IS_RNN) {
        by[0] = through_tanh(gate(0), g);
    } else if (IS_GRU) {
        by[CANDIDATE] = through_tanh(gate(CANDIDATE), g * (1 - gate(UPDATE_GATE)));
        by[UPDATE_GATE] =
            through_sigmoid(gate(UPDATE_GATE), g * (slot(SLOT_STATE) - gate(CANDIDATE)));
        by[RESET_GATE] = through_sigmoid(gate(RESET_GATE), by[CANDIDATE] * slot(SLOT_MEMORY));
        u.by_candidate_sum = by[CANDIDATE] * gate(RESET_GATE);
        u.state = g * gate(UPDATE_GATE);
    } else {
        const float before = slot(SLOT_MEMORY);
        const float shown = tanh(gate(FORGET_GATE) * before + gate(INPUT_GATE) * gate(CELL_GATE));
        const float by_memory = u.memory + through_tanh(shown, g * gate(OUTPUT_GATE));
        by[INPUT_GATE] = through_sigmoid(gate(INPUT_GATE), by_memory * gate(CELL_GATE));
        by[OUTPUT_GATE] = through_sigmoid(gate(OUTPUT_GATE), g * shown);
        by[FORGET_GATE] = through_sigmoid(gate(FORGET_GATE), by_memory * before);
        by[CELL_GATE] = through_tanh(gate(CELL_GATE), by_memory * gate(INPUT_GATE));
        u.memory = by_memory * gate(FORGET_GATE);
    }
}

inline void write_gates(const sequence &s, i64 step, int i, const unit &u, float *by_sums)
{
#pragma unroll
    for (int gate = 0; gate < GATES; gate++) {
        const int column = gate * HIDDEN + i;
        by_sums[column] = IS_GRU && gate == CANDIDATE ? u.by_candidate_sum : u.by_projections[gate];
        s.step_at(BY_PROJECTIONS, step, COLUMNS)[column] = u.by_projections[gate];
        if (IS_GRU) {
            s.step_at(BY_SUMS, step, COLUMNS)[column] = by_sums[column];
        }
    }
}

/* A thread has the same units in each loop, so only the product needs barriers. */
inline void run_sequence(const sequence &s)
{
    __shared__ float states[STATES][HIDDEN];
    __shared__ float by_sums[COLUMNS];
    __shared__ float recalled[HIDDEN];
    for (int i = threadIdx.x; i < HIDDEN; i += THREADS) {
        states[0][i] = s.state_at(COTANGENT, s.given.steps)[i];
        states[STATES - 1][i] = s.state_at(COTANGENT, s.given.steps + STATES - 1)[i];
    }
    for (i64 turn = s.given.steps - 1; turn >= 0; turn--) {
        const i64 step = s.step_in(turn);
        const bool is_within = s.has(step);
        for (int i = threadIdx.x; i < HIDDEN; i += THREADS) {
            unit u = {};
            if (is_within) {
                u = {states[0][i] + s.state_at(COTANGENT, step)[i], states[STATES - 1][i]};
                retreat(u, [&](int slot) { return s.step_at(SLOTS, step, HIDDEN, slot)[i]; });
                states[STATES - 1][i] = u.memory;
                states[0][i] = u.state;
            }
            write_gates(s, step, i, u, by_sums);
        }
        if (is_within) {
            multiply<COLUMNS, HIDDEN>(by_sums, s.all_of(WEIGHTS) + s.direction * HIDDEN * COLUMNS,
                                      recalled);
            for (int i = threadIdx.x; i < HIDDEN; i += THREADS) {
                states[0][i] += recalled[i];
            }
        }
    }
    for (int i = threadIdx.x; i < HIDDEN; i += THREADS) {
        s.state_at(BY_INITIAL, 0)[i] = states[0][i];
        s.state_at(BY_INITIAL, STATES - 1)[i] = states[STATES - 1][i];
    }
}
