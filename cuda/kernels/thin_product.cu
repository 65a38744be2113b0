/* A matrix product of few rows, as in decoding, as the anchor of a program. A warp takes a few rows
 * of one pack of columns, and its lanes share the depth. */

enum {
    RUN = 8 /* Elements of a line that a lane reads at once. */
};

typedef pack<float, RUN> run_of_line;

inline void sum_products(const arguments &given, const line *rows, int row_count,
                         const line *columns, float (&sums)[THIN_ROWS][PACK])
{
    for (i64 k = threadIdx.x % 32 * RUN; k < given.sum.depth; k += 32 * RUN) {
        run_of_line right[PACK];
#pragma unroll
        for (int j = 0; j < PACK; j++) {
            right[j] = read_line<WEIGHT_IS_RIGHT, float, RUN>(given, columns[j], k);
        }
#pragma unroll
        for (int i = 0; i < THIN_ROWS; i++) {
            if (i < row_count) {
                const run_of_line left = read_line<!WEIGHT_IS_RIGHT, float, RUN>(given, rows[i], k);
#pragma unroll
                for (int j = 0; j < PACK * RUN; j++) {
                    float &sum = sums[i][j / RUN];
                    sum = fma(left.at[j % RUN], right[j / RUN].at[j % RUN], sum);
                }
            }
        }
    }
}

inline void multiply_rows(const arguments &given, const place &column, i64 first_row)
{
    const int row_count = (int)at_most<i64>(given.over.counts[PART_ROWS] - first_row, THIN_ROWS);
    line rows[THIN_ROWS];
    line columns[PACK];
#pragma unroll
    for (int i = 0; i < THIN_ROWS; i++) {
        const i64 row = first_row + at_most(i, row_count - 1);
        rows[i] = line_at<!WEIGHT_IS_RIGHT>(column.moved(PART_ROWS, row), 0);
    }
#pragma unroll
    for (int j = 0; j < PACK; j++) {
        columns[j] = line_at<WEIGHT_IS_RIGHT>(column, at_most(j, column.count - 1));
    }
    float sums[THIN_ROWS][PACK] = {};
    sum_products(given, rows, row_count, columns, sums);

    /* Each of the first lanes finishes one row. */
    const int lane = threadIdx.x % 32;
    pack<float, PACK> totals = {};
#pragma unroll
    for (int i = 0; i < THIN_ROWS * PACK; i++) {
        if (i / PACK < row_count) {
            const float total = group_sum({32, 1}, sums[i / PACK][i % PACK]);
            totals.at[i % PACK] = lane == i / PACK ? total : totals.at[i % PACK];
        }
    }
    if (lane < row_count) {
        finish(column.moved(PART_ROWS, first_row + lane), totals);
    }
}

inline void run(const arguments &given)
{
    const i64 *counts = given.over.counts;
    const i64 down = (counts[PART_ROWS] + THIN_ROWS - 1) / THIN_ROWS;
    for (i64 task = first_index() / 32; task < counts[PART_BATCH] * counts[PART_COLUMNS] * down;
         task += index_step() / 32) {
        const i64 column = task / down;
        const place batch = origin_of(given).moved(PART_BATCH, column / counts[PART_COLUMNS]);
        multiply_rows(given, batch.moved(PART_COLUMNS, column % counts[PART_COLUMNS]),
                      task % down * THIN_ROWS);
    }
}
