/* A matrix product as the anchor of a program, with a block for each tile of 128 by 128 results and
 * a warp for each 32 by 64 of those. A thread reads half a slab of one row and of one column, while
 * the slab before is being multiplied.
 *
 * Declared before this: SUMS_FEATURES, for a bias's gradient. Features are the weight's lines. */

enum {
    TILE = PRODUCT_TILE,
    RESIDENT_BLOCKS = 2,
    HALF_SLAB = SLAB / 2,
    PIECES_DOWN = 2,
    PIECES_ACROSS = 8
};

typedef float warp_sums[PIECES_DOWN][PIECES_ACROSS][4];
typedef pack<factor, HALF_SLAB> half_line;

struct stage {
    tile<TILE> left;
    tile<TILE> right;
};

struct tile_place {
    place batch;
    i64 first_row;
    i64 first_pack;
};

inline int warp_row()
{
    return threadIdx.x / 64 * 32;
}

inline int warp_column()
{
    return threadIdx.x / 32 % 2 * 64;
}

/* A column's line in the right tile. Two pieces' pairs of columns then make a thread's pack. */
inline int line_for(int column)
{
    return column / 16 * 16 + column % 4 / 2 * 8 + column % 16 / 4 * 2 + column % 2;
}

/* Lines past the edges repeat the last, and their results are dropped. */
inline void sum_tile(const arguments &given, const tile_place &at, warp_sums &sums)
{
    __shared__ stage stages[2];
    const i64 *counts = given.over.counts;
    const int own = threadIdx.x % TILE;
    const int start = threadIdx.x / TILE * HALF_SLAB;
    const place column =
        at.batch.moved(PART_COLUMNS, at_most(at.first_pack + own / PACK, counts[PART_COLUMNS] - 1));
    const line right = line_at<WEIGHT_IS_RIGHT>(column, at_most(own % PACK, column.count - 1));
    const line left = line_at<!WEIGHT_IS_RIGHT>(
        at.batch.moved(PART_ROWS, at_most(at.first_row + own, counts[PART_ROWS] - 1)), 0);
    const bool has_results = at.first_row + warp_row() < counts[PART_ROWS] &&
                             at.first_pack + warp_column() / PACK < counts[PART_COLUMNS];
    int current = 0;
    for (i64 k = 0; k < given.sum.depth + SLAB; k += SLAB, current ^= 1) {
        const half_line next_left =
            read_line<!WEIGHT_IS_RIGHT, factor, HALF_SLAB>(given, left, k + start);
        const half_line next_right =
            read_line<WEIGHT_IS_RIGHT, factor, HALF_SLAB>(given, right, k + start);
        if (k > 0 && has_results) {
            multiply_slab(sums, stages[current].left.elements + warp_row() * PITCH,
                          stages[current].right.elements + warp_column() * PITCH);
        }
        stage &spare = stages[current ^ 1];
        *(half_line *)(spare.left.elements + own * PITCH + start) = next_left;
        *(half_line *)(spare.right.elements + line_for(own) * PITCH + start) = next_right;
        __syncthreads();
    }
}

/* Adds a pack of results to the totals of its columns, or to that of its row. */
inline void add_results(const pack<result_element, PACK> &results, int count, int row,
                        float *totals)
{
#pragma unroll
    for (int j = 0; j < PACK; j++) {
        totals[WEIGHT_IS_RIGHT ? j : row] +=
            j < count ? (float)as<result_element>::widen(results.at[j]) : 0;
    }
}

inline void post_columns(const arguments &given, const tile_place &at, i64 index, float *totals)
{
    const i64 partial = (at.first_row + warp_row()) / 32;
#pragma unroll
    for (int j = 0; j < PACK; j++) {
        const float total = group_sum({8, 4}, totals[j]);
        if (row_in_piece() == 0 && index < given.over.counts[PART_COLUMNS]) {
            given.sum.partials[partial * given.sum.partials_pitch + index * PACK + j] = total;
        }
        totals[j] = 0;
    }
}

inline void post_rows(const arguments &given, const tile_place &at, const float *totals)
{
    const i64 partial = (at.first_pack * PACK + warp_column()) / 64;
#pragma unroll
    for (int i = 0; i < PIECES_DOWN * 2; i++) {
        const i64 row = at.first_row + warp_row() + i * 8 + row_in_piece();
        const float total = group_sum({4, 1}, totals[i]);
        if (column_in_piece() == 0 && row < given.over.counts[PART_ROWS]) {
            given.sum.partials[partial * given.sum.partials_pitch + row] = total;
        }
    }
}

/* The outer loop stays rolled, to keep the code small, and moves the sums along. */
inline void finish_tile(const arguments &given, const tile_place &at, warp_sums &sums)
{
    float totals[PACK] = {};
#pragma unroll 1
    for (int n = 0; n < PIECES_ACROSS / 2; n++) {
        const i64 index = at.first_pack + warp_column() / PACK + n * 4 + threadIdx.x % 4;
        const bool exists = index < given.over.counts[PART_COLUMNS];
        const place column = at.batch.moved(PART_COLUMNS, exists ? index : 0);
#pragma unroll
        for (int i = 0; i < PIECES_DOWN * 2; i++) {
            const i64 row = at.first_row + warp_row() + i * 8 + row_in_piece();
            const float *first = sums[i / 2][0] + i % 2 * 2;
            const float *second = sums[i / 2][1] + i % 2 * 2;
            if (exists && row < given.over.counts[PART_ROWS]) {
                const auto results = finish(column.moved(PART_ROWS, row),
                                            {{first[0], first[1], second[0], second[1]}});
                add_results(results, SUMS_FEATURES ? column.count : 0, i, totals);
            }
        }
        if (SUMS_FEATURES && WEIGHT_IS_RIGHT) {
            post_columns(given, at, index, totals);
        }
#pragma unroll
        for (int i = 0; i < PIECES_DOWN * (PIECES_ACROSS - 2) * 4; i++) {
            const int piece = i / 4 / PIECES_DOWN;
            sums[i / 4 % PIECES_DOWN][piece][i % 4] = sums[i / 4 % PIECES_DOWN][piece + 2][i % 4];
        }
    }
    if (SUMS_FEATURES && !WEIGHT_IS_RIGHT) {
        post_rows(given, at, totals);
    }
}

inline void run(const arguments &given)
{
    const i64 *counts = given.over.counts;
    const i64 across = (counts[PART_COLUMNS] * PACK + TILE - 1) / TILE;
    const i64 down = (counts[PART_ROWS] + TILE - 1) / TILE;
    for (i64 task = blockIdx.x; task < counts[PART_BATCH] * down * across; task += gridDim.x) {
        /* Blocks that run together share their tile of the data, since the weight is small. */
        const i64 index = task % (down * across);
        const tile_place at = {origin_of(given).moved(PART_BATCH, task / (down * across)),
                               (WEIGHT_IS_RIGHT ? index / across : index % down) * TILE,
                               (WEIGHT_IS_RIGHT ? index % across : index / down) * (TILE / PACK)};
        warp_sums sums = {};
        sum_tile(given, at, sums);
        finish_tile(given, at, sums);
    }
}
