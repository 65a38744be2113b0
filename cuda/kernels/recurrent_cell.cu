/* What a recurrent layer's two passes share. A block takes one sequence in one direction through
 * all its steps, with the state in shared memory. All views are dense.
 *
 * Declared before this: IS_RNN and IS_GRU, or else it is an LSTM; GATES and STATES, their counts;
 * HIDDEN; IS_REVERSED; and the view LENGTHS, or 0. The slots and gates are in the order of
 * graph/composites/recurrent.h. */

typedef recurrent_arguments arguments;

enum {
    COLUMNS = GATES * HIDDEN,
    SLOT_STATE = 0,
    SLOT_MEMORY = 1,
    SLOT_GATES = 2
};

enum {
    UPDATE_GATE,
    RESET_GATE,
    CANDIDATE
};

enum {
    INPUT_GATE,
    OUTPUT_GATE,
    FORGET_GATE,
    CELL_GATE
};

struct sequence {
    const arguments &given;
    i64 direction;
    i64 row;

    float *all_of(int view) const
    {
        return (float *)given.views[view];
    }
    /* In [steps or states, directions, batch, hidden]. */
    float *state_at(int view, i64 index) const
    {
        return all_of(view) + ((index * given.directions + direction) * given.batch + row) * HIDDEN;
    }
    /* In [slots or nothing, directions, steps, batch, width]. */
    float *step_at(int view, i64 step, int width, int slot = 0) const
    {
        const i64 layer = slot * given.directions + direction;
        return all_of(view) + ((layer * given.steps + step) * given.batch + row) * width;
    }
    /* The step that the forward pass takes in this turn. */
    i64 step_in(i64 turn) const
    {
        return IS_REVERSED || direction > 0 ? given.steps - 1 - turn : turn;
    }
    bool has(i64 step) const
    {
        return !LENGTHS || step < ((const i64 *)given.views[LENGTHS])[row];
    }
};

/* A vector times a matrix, which the L2 cache holds from one step to the next. Where the columns
 * are too few for the block, its threads share the rows too. The whole block must call it. */
template <int ROWS, int WIDTH>
inline void multiply(const float *vector, const float *matrix, float *product)
{
    constexpr int N = WIDTH % 4 == 0 ? 4 : 1;
    constexpr int PACKS = WIDTH / N;
    constexpr int SHARES = PACKS < THREADS ? THREADS / PACKS : 1;
    __shared__ pack<float, N> parts[SHARES * PACKS];
    __syncthreads();
    for (int i = threadIdx.x; i < SHARES * PACKS; i += THREADS) {
        pack<float, N> sums = {};
#pragma unroll 16
        for (int k = i / PACKS; k < ROWS; k += SHARES) {
            const pack<float, N> weights = ((const pack<float, N> *)matrix)[k * PACKS + i % PACKS];
#pragma unroll
            for (int j = 0; j < N; j++) {
                sums.at[j] = fma(vector[k], weights.at[j], sums.at[j]);
            }
        }
        parts[i] = sums;
    }
    __syncthreads();
    for (int column = threadIdx.x; column < WIDTH; column += THREADS) {
        float total = 0;
        for (int share = 0; share < SHARES; share++) {
            total += parts[share * PACKS + column / N].at[column % N];
        }
        product[column] = total;
    }
    __syncthreads();
}

inline void run_sequence(const sequence &s);

inline void run(const arguments &given)
{
    for (i64 task = blockIdx.x; task < given.directions * given.batch; task += gridDim.x) {
        run_sequence({given, task / given.batch, task % given.batch});
    }
}
