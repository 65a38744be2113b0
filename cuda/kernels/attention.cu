/* Flash attention: an online softmax keeps the scores in registers and shared memory. A block takes
 * a tile of queries through the keys, a tile at a time. Its threads form a 16 x 16 square, in which
 * each has four rows and every sixteenth column.
 *
 * Declared before this: element, HAS_MASK, ZEROES_MASKED_ROWS, and WIDTH, a multiple of 16 that is
 * at least the values' width. */

typedef attention_arguments arguments;

enum {
    RESULT,
    QUERIES,
    KEYS,
    VALUES,
    MASK
};

enum {
    TILE = ATTENTION_TILE,
    SIDE = 16,
    EACH = TILE / SIDE,
    COLUMNS = WIDTH / SIDE,
    SLAB = 32, /* Terms of a sum that are in shared memory at once. */
    RIGHT_SIZE = WIDTH > TILE ? SLAB *WIDTH : TILE *(SLAB + 1)
};

/* The odd row lengths avoid shared-memory bank conflicts. */
struct shared_tiles {
    float left[TILE * (SLAB + 1)];
    float right[RIGHT_SIZE];
    float weights[TILE * (TILE + 1)];
};

struct worker {
    const arguments &given;
    shared_tiles &tiles;
    i64 starts[5];
    i64 first_query;
    int row; /* The first of this thread's, in the tile. */
    int column;
    float highest[EACH];
    float totals[EACH]; /* Over this thread's columns alone. */
    float sums[EACH][COLUMNS];
};

inline i64 offset_in(const worker &w, int view, i64 row, i64 column)
{
    return w.starts[view] + row * w.given.row_steps[view] + column * w.given.column_steps[view];
}

/* Copies part of a matrix to shared memory, with zeros past its edges. */
template <int HEIGHT, int LENGTH, int PITCH>
inline void stage(const worker &w, float *tile, int view, i64 top, i64 rows, i64 left, i64 columns)
{
    for (int i = threadIdx.x; i < HEIGHT * LENGTH; i += THREADS) {
        const i64 row = top + i / LENGTH;
        const i64 column = left + i % LENGTH;
        const bool exists = row < rows && column < columns;
        tile[i / LENGTH * PITCH + i % LENGTH] =
            exists ? load<element>(w.given.views[view], offset_in(w, view, row, column)) : 0;
    }
}

inline void multiply_keys(const worker &w, i64 first_key, float (&scores)[EACH][EACH])
{
    const arguments &given = w.given;
    for (i64 first = 0; first < given.depth; first += SLAB) {
        stage<TILE, SLAB, SLAB + 1>(w, w.tiles.left, QUERIES, w.first_query, given.queries, first,
                                    given.depth);
        stage<TILE, SLAB, SLAB + 1>(w, w.tiles.right, KEYS, first_key, given.keys, first,
                                    given.depth);
        __syncthreads();
#pragma unroll 4
        for (int k = 0; k < SLAB; k++) {
#pragma unroll
            for (int i = 0; i < EACH * EACH; i++) {
                float &sum = scores[i / EACH][i % EACH];
                sum = fma(w.tiles.left[(w.row + i / EACH) * (SLAB + 1) + k],
                          w.tiles.right[(w.column + i % EACH * SIDE) * (SLAB + 1) + k], sum);
            }
        }
        __syncthreads();
    }
}

inline float masked_score(const worker &w, float dot, i64 query, i64 key)
{
    if (query >= w.given.queries || key >= w.given.keys) {
        return -infinity();
    }
    const float score = dot * (float)w.given.scale;
    return HAS_MASK ? score + load<element>(w.given.views[MASK], offset_in(w, MASK, query, key))
                    : score;
}

/* Turns one row's scores into unnormalized weights, and rescales the sums over earlier keys. */
inline void update_softmax(worker &w, int i, i64 first_key, float (&scores)[EACH])
{
    float highest = w.highest[i];
#pragma unroll
    for (int j = 0; j < EACH; j++) {
        scores[j] =
            masked_score(w, scores[j], w.first_query + w.row + i, first_key + w.column + j * SIDE);
        highest = fmax(highest, scores[j]);
    }
    highest = group_maximum({SIDE, 1}, highest);
    /* A row that is wholly masked so far may yet have a key that is not. */
    const float shift = highest == -infinity() ? 0 : highest;
    const float rescale = exp(w.highest[i] - shift);
    w.highest[i] = highest;
    w.totals[i] *= rescale;
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) {
        w.sums[i][j] *= rescale;
    }
#pragma unroll
    for (int j = 0; j < EACH; j++) {
        const float weight = exp(scores[j] - shift);
        w.totals[i] += weight;
        w.tiles.weights[(w.row + i) * (TILE + 1) + w.column + j * SIDE] = weight;
    }
}

inline void multiply_values(worker &w, i64 first_key)
{
    for (int first = 0; first < TILE && first_key + first < w.given.keys; first += SLAB) {
        stage<SLAB, WIDTH, WIDTH>(w, w.tiles.right, VALUES, first_key + first, w.given.keys, 0,
                                  w.given.width);
        __syncthreads();
#pragma unroll 4
        for (int k = 0; k < SLAB; k++) {
#pragma unroll
            for (int i = 0; i < EACH * COLUMNS; i++) {
                float &sum = w.sums[i / COLUMNS][i % COLUMNS];
                sum = fma(w.tiles.weights[(w.row + i / COLUMNS) * (TILE + 1) + first + k],
                          w.tiles.right[k * WIDTH + w.column + i % COLUMNS * SIDE], sum);
            }
        }
        __syncthreads();
    }
}

/* What weights of zero give: zero, but NaN if a value is not finite. */
inline float sum_with_no_weight(const worker &w, i64 column)
{
    float sum = 0;
    for (i64 key = 0; key < w.given.keys; key++) {
        sum += 0 * (float)load<element>(w.given.views[VALUES], offset_in(w, VALUES, key, column));
    }
    return sum;
}

inline void write_row(const worker &w, int i)
{
    const float total = group_sum({SIDE, 1}, w.totals[i]);
    const bool is_zero = w.given.keys == 0 || (ZEROES_MASKED_ROWS && !(total >= 0));
    /* A wholly masked row had weights of zero, so its sums are the result already. */
    const float divisor = ZEROES_MASKED_ROWS && total == 0 ? 1 : total;
    const i64 query = w.first_query + w.row + i;
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) {
        const i64 column = w.column + j * SIDE;
        if (query < w.given.queries && column < w.given.width) {
            store<element>(w.given.views[RESULT], offset_in(w, RESULT, query, column),
                           is_zero ? sum_with_no_weight(w, column) : w.sums[i][j] / divisor);
        }
    }
}

inline void attend(worker &w)
{
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        w.highest[i] = -infinity();
    }
    for (i64 first_key = 0; first_key < w.given.keys; first_key += TILE) {
        float scores[EACH][EACH] = {};
        multiply_keys(w, first_key, scores);
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            update_softmax(w, i, first_key, scores[i]);
        }
        multiply_values(w, first_key);
    }
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        write_row(w, i);
    }
}

inline void run(const arguments &given)
{
    __shared__ shared_tiles tiles;
    const i64 tiles_per_head = (given.queries + TILE - 1) / TILE;
    for (i64 task = blockIdx.x; task < given.heads.count * tiles_per_head; task += gridDim.x) {
        worker w = {given, tiles};
        locate(given.heads, given.views, task / tiles_per_head, w.starts);
        w.first_query = task % tiles_per_head * TILE;
        w.row = (int)threadIdx.x / SIDE * EACH;
        w.column = (int)threadIdx.x % SIDE;
        attend(w);
    }
}
