/* Flash attention: an online softmax keeps the scores in registers and shared memory. A block takes
 * a tile of queries through the keys, a tile at a time. Its threads form a 16 x 16 square, in which
 * each has four rows and every sixteenth column.
 *
 * Declared before this: element, key_element and value_element; VIEW_COUNT, and the view of each of
 * MASK, STARTS, ENDS and SINKS, or 0 if there is none; HAS_SOFTCAP, ZEROES_NAN_ROWS and
 * ZEROES_HIDDEN_ROWS; and WIDTH, a multiple of 16 that is at least the values' width. */

typedef attention_arguments arguments;

enum {
    RESULT,
    QUERIES,
    KEYS,
    VALUES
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

struct key_range {
    i64 start;
    i64 end;
};

struct worker {
    const arguments &given;
    shared_tiles &tiles;
    i64 starts[VIEW_COUNT];
    i64 first_query;
    key_range seen; /* By any query of the tile. */
    int row;        /* The first of this thread's, in the tile. */
    int column;
    key_range keys[EACH];
    float highest[EACH];
    float totals[EACH]; /* These two are over this thread's columns alone. */
    bool sees_a_key[EACH];
    float sums[EACH][COLUMNS];
};

inline i64 offset_in(const worker &w, int view, i64 row, i64 column)
{
    return w.starts[view] + row * w.given.row_steps[view] + column * w.given.column_steps[view];
}

/* Copies part of a matrix to shared memory, with zeros past its edges. */
template <class T, int HEIGHT, int LENGTH, int PITCH>
inline void stage(const worker &w, float *tile, int view, i64 top, i64 rows, i64 left, i64 columns)
{
    for (int i = threadIdx.x; i < HEIGHT * LENGTH; i += THREADS) {
        const i64 row = top + i / LENGTH;
        const i64 column = left + i % LENGTH;
        const bool exists = row < rows && column < columns;
        tile[i / LENGTH * PITCH + i % LENGTH] =
            exists ? load<T>(w.given.views[view], offset_in(w, view, row, column)) : 0;
    }
}

inline void multiply_keys(const worker &w, i64 first_key, float (&scores)[EACH][EACH])
{
    const arguments &given = w.given;
    for (i64 first = 0; first < given.depth; first += SLAB) {
        stage<element, TILE, SLAB, SLAB + 1>(w, w.tiles.left, QUERIES, w.first_query, given.queries,
                                             first, given.depth);
        stage<key_element, TILE, SLAB, SLAB + 1>(w, w.tiles.right, KEYS, first_key, w.seen.end,
                                                 first, given.depth);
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

inline float masked_score(worker &w, float dot, int i, i64 key)
{
    if (key < w.keys[i].start || key >= w.keys[i].end) {
        return -infinity();
    }
    const i64 query = w.first_query + w.row + i;
    const float mask =
        MASK ? load<element>(w.given.views[MASK], offset_in(w, MASK, query, key)) : 0;
    const float score = dot * (float)w.given.scale;
    const float cap = (float)w.given.softcap;
    w.sees_a_key[i] |= mask != -infinity();
    return (HAS_SOFTCAP ? tanh(score / cap) * cap : score) + mask;
}

/* Turns one row's scores into unnormalized weights, and rescales the sums over earlier keys. */
inline void update_softmax(worker &w, int i, i64 first_key, float (&scores)[EACH])
{
    float highest = w.highest[i];
#pragma unroll
    for (int j = 0; j < EACH; j++) {
        scores[j] = masked_score(w, scores[j], i, first_key + w.column + j * SIDE);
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
    for (int first = 0; first < TILE && first_key + first < w.seen.end; first += SLAB) {
        stage<value_element, SLAB, WIDTH, WIDTH>(w, w.tiles.right, VALUES, first_key + first,
                                                 w.seen.end, 0, w.given.width);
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
inline float sum_with_no_weight(const worker &w, key_range keys, i64 column)
{
    float sum = 0;
    for (i64 key = keys.start; key < keys.end; key++) {
        sum += 0 *
               (float)load<value_element>(w.given.views[VALUES], offset_in(w, VALUES, key, column));
    }
    return sum;
}

inline void write_row(const worker &w, int i)
{
    const float total = group_sum({SIDE, 1}, w.totals[i]);
    const bool is_zero = w.given.keys == 0 || (ZEROES_NAN_ROWS && !(total >= 0));
    const bool is_hidden = ZEROES_HIDDEN_ROWS && group_sum({SIDE, 1}, (int)w.sees_a_key[i]) == 0;
    /* A wholly masked row had weights of zero, so its sums are the result already. */
    const float divisor = ZEROES_NAN_ROWS && total == 0 ? 1 : total;
    const i64 query = w.first_query + w.row + i;
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) {
        const i64 column = w.column + j * SIDE;
        if (query < w.given.queries && column < w.given.width) {
            store<element>(w.given.views[RESULT], offset_in(w, RESULT, query, column),
                           is_hidden ? 0
                           : is_zero ? sum_with_no_weight(w, w.keys[i], column)
                                     : w.sums[i][j] / divisor);
        }
    }
}

/* It is empty past the last query. */
inline key_range keys_of(const worker &w, i64 query)
{
    if (query >= w.given.queries) {
        return {0, 0};
    }
    const i64 start = STARTS ? load<i64>(w.given.views[STARTS], offset_in(w, STARTS, query, 0)) : 0;
    const i64 end =
        ENDS ? load<i64>(w.given.views[ENDS], offset_in(w, ENDS, query, 0)) : w.given.keys;
    return {start > 0 ? start : 0, end < w.given.keys ? end : w.given.keys};
}

inline key_range keys_of_tile(const worker &w)
{
    if (!STARTS && !ENDS) {
        return {0, w.given.keys};
    }
    key_range all = {w.given.keys, 0};
    for (i64 query = w.first_query; query < w.first_query + TILE && query < w.given.queries;
         query++) {
        const key_range own = keys_of(w, query);
        if (own.start < own.end) {
            all = {own.start < all.start ? own.start : all.start,
                   own.end > all.end ? own.end : all.end};
        }
    }
    return all;
}

inline void start_row(worker &w, int i)
{
    const i64 query = w.first_query + w.row + i;
    w.keys[i] = keys_of(w, query);
    w.highest[i] = SINKS && query < w.given.queries
                       ? load<element>(w.given.views[SINKS], offset_in(w, SINKS, query, 0))
                       : -infinity();
    w.totals[i] = w.column == 0 && w.highest[i] != -infinity() ? 1 : 0;
}

inline void attend(worker &w)
{
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        start_row(w, i);
    }
    w.seen = keys_of_tile(w);
    for (i64 first_key = w.seen.start; first_key < w.seen.end; first_key += TILE) {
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
