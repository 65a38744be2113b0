/* The forward pass of an RNN, GRU or LSTM. Declared before this: the view SLOTS, or 0, and the
 * views PROJECTIONS, WEIGHTS, INITIAL and BIAS. View 0 is the result. */

struct unit {
    float state;
    float memory; /* An LSTM's cell state. */
    float slots[SLOT_GATES + 4];
};

inline float sigmoid(float x)
{
    return 1 / (1 + exp(-x));
}

/* The sums and the projections are this unit's in the first gate. */
inline void advance(unit &u, const float *sums, const float *projections, float bias)
{
    const auto input = [&](int gate) { return sums[gate * HIDDEN] + projections[gate * HIDDEN]; };
    float *gates = u.slots + SLOT_GATES;
    u.slots[SLOT_STATE] = u.state;
    if (IS_RNN) {
        u.state = u.slots[SLOT_MEMORY] = gates[0] = tanh(input(0));
    } else if (IS_GRU) {
        gates[UPDATE_GATE] = sigmoid(input(UPDATE_GATE));
        gates[RESET_GATE] = sigmoid(input(RESET_GATE));
        u.slots[SLOT_MEMORY] = sums[CANDIDATE * HIDDEN] + bias;
        gates[CANDIDATE] =
            tanh(gates[RESET_GATE] * u.slots[SLOT_MEMORY] + projections[CANDIDATE * HIDDEN]);
        u.state = gates[CANDIDATE] + gates[UPDATE_GATE] * (u.state - gates[CANDIDATE]);
    } else {
        u.slots[SLOT_MEMORY] = u.memory;
        gates[INPUT_GATE] = sigmoid(input(INPUT_GATE));
        gates[OUTPUT_GATE] = sigmoid(input(OUTPUT_GATE));
        gates[FORGET_GATE] = sigmoid(input(FORGET_GATE));
        gates[CELL_GATE] = tanh(input(CELL_GATE));
        u.memory = gates[FORGET_GATE] * u.memory + gates[INPUT_GATE] * gates[CELL_GATE];
        u.state = gates[OUTPUT_GATE] * tanh(u.memory);
    }
}

/* A thread has the same units in each loop, so only the product needs barriers. */
inline void run_sequence(const sequence &s)
{
    __shared__ float states[STATES][HIDDEN];
    __shared__ float sums[4 * HIDDEN];
    for (int i = threadIdx.x; i < HIDDEN; i += THREADS) {
        states[0][i] = s.state_at(INITIAL, 0)[i];
        states[STATES - 1][i] = s.state_at(INITIAL, STATES - 1)[i];
    }
    for (i64 turn = 0; turn < s.given.steps; turn++) {
        const i64 step = s.step_in(turn);
        const bool is_within = s.has(step);
        if (is_within) {
            multiply<HIDDEN, COLUMNS>(states[0], s.all_of(WEIGHTS) + s.direction * HIDDEN * COLUMNS,
                                      sums);
        }
        for (int i = threadIdx.x; i < HIDDEN; i += THREADS) {
            unit u = {};
            if (is_within) {
                u = {states[0][i], states[STATES - 1][i]};
                advance(u, sums + i, s.step_at(PROJECTIONS, step, COLUMNS) + i,
                        IS_GRU ? s.all_of(BIAS)[s.direction * HIDDEN + i] : 0);
                states[STATES - 1][i] = u.memory;
                states[0][i] = u.state;
            }
            s.state_at(0, step)[i] = u.state;
#pragma unroll
            for (int slot = 0; slot < (SLOTS ? SLOT_GATES + GATES : 0); slot++) {
                s.step_at(SLOTS, step, HIDDEN, slot)[i] = u.slots[slot];
            }
        }
    }
    for (int i = threadIdx.x; i < HIDDEN; i += THREADS) {
        s.state_at(0, s.given.steps)[i] = states[0][i];
        s.state_at(0, s.given.steps + STATES - 1)[i] = states[STATES - 1][i];
    }
}
