/* The block-quantized microkernel, multiply_blocks(): a few rows of A times a panel of codes. The
 * codes of a block are multiplied as they are, and its zero point and scale are applied to the sum.
 *
 * A file includes this once, after it has defined:
 *     DIGITS, the parts into which staging splits an element, and DIGIT_BYTES, the size of each
 *     INLINE vector add_word(vector sums, vector_bits words, const char *elements, int bits);
 *     INLINE vector block_sums(const vector *sums, int digits, float scale); */
#ifndef KERNELS_SIMD_BLOCK_QUANTIZED_MICROKERNEL_H
#define KERNELS_SIMD_BLOCK_QUANTIZED_MICROKERNEL_H

#include "kernels/simd/block_quantized/codes.h"

enum {
    /* The sums of a tile must fit the registers. */
    TILE_HEIGHT = DIGITS > 1 ? PANEL_VECTORS / 2 : BLOCK_TILE_ROWS,
    /* The sums have a `start`, so a symmetric weight spends no multiply-add on its zero point. */
    IS_CENTRED = DIGITS * DIGIT_BYTES == 1
};

typedef struct block_tile {
    const char *staged[TILE_HEIGHT];
    vector totals[TILE_HEIGHT][PANEL_VECTORS];
} block_tile;

typedef vector block_tile_sums[TILE_HEIGHT][PANEL_VECTORS][DIGITS];

INLINE const block_summary *summary_of(const block_tile *tile, int row, int64_t block)
{
    return (const block_summary *)tile->staged[row] + block;
}

INLINE void add_scaled_sums(const block_panel *panel, block_tile *tile, block_tile_sums sums,
                            int64_t block, int rows, int bits, bool subtracts_zero_points)
{
    UNROLLED
    for (int i = 0; i < PANEL_VECTORS; i++) {
        const vector scales = block_scales(panel, block, i);
        const vector shifts =
            (IS_CENTRED ? middle_code(bits) : 0) - block_zero_points(panel, bits, block, i);
        UNROLLED
        for (int row = 0; row < rows; row++) {
            const block_summary *summary = summary_of(tile, row, block);
            vector steps = block_sums(sums[row][i], DIGITS, summary->scale);
            if (subtracts_zero_points) {
                steps = multiply_add(shifts, splat(summary->sum), steps);
            }
            tile->totals[row][i] = multiply_add(steps, scales, tile->totals[row][i]);
        }
    }
}

INLINE void add_block(const block_panel *panel, block_tile *tile, int64_t block, int rows, int bits)
{
    const int64_t per_word = WORD_BITS / bits;
    const int64_t words = (int64_t)((uint64_t)panel->block_size / per_word);
    const uint32_t *codes = panel->codes + block * words * PANEL_COLUMNS;
    int64_t place =
        panel->blocks * (int64_t)sizeof(block_summary) + block * panel->block_size * DIGIT_BYTES;
    const int64_t digit_stride = panel->blocks * panel->block_size * DIGIT_BYTES;
    block_tile_sums sums = {0};
    UNROLLED
    for (int i = 0; i < (IS_CENTRED ? rows * PANEL_VECTORS : 0); i++) {
        const int32_t start = summary_of(tile, i / PANEL_VECTORS, block)->start;
        sums[i / PANEL_VECTORS][i % PANEL_VECTORS][0] = (vector)splat_bits((uint32_t)start);
    }
    for (int64_t word = 0; word < words; word++) {
        prefetch_ahead(codes, PREFETCH_WORDS);
        UNROLLED
        for (int i = 0; i < PANEL_VECTORS; i++, codes += LANES) {
            vector_bits loaded = load_words(codes);
            KEEP_IN_REGISTER(loaded);
            UNROLLED
            for (int row = 0; row < rows; row++) {
                UNROLLED
                for (int digit = 0; digit < DIGITS; digit++) {
                    const char *elements = tile->staged[row] + place + digit * digit_stride;
                    sums[row][i][digit] = add_word(sums[row][i][digit], loaded, elements, bits);
                }
            }
        }
        place += per_word * DIGIT_BYTES;
    }
    const int64_t scale_size = panel->scale_type == ONR_TYPE_FLOAT32 ? 4 : 2;
    prefetch_ahead((const char *)panel->scales + block * PANEL_COLUMNS * scale_size,
                   PREFETCH_WORDS / 4);
    if (IS_CENTRED && !panel->zero_points) {
        add_scaled_sums(panel, tile, sums, block, rows, bits, false);
    } else {
        add_scaled_sums(panel, tile, sums, block, rows, bits, true);
    }
}

__attribute__((noinline)) static void store_row(const block_job *job, int64_t row,
                                                const vector *totals)
{
    vector sums[PANEL_VECTORS];
    memcpy(sums, totals, sizeof sums);
    const int64_t place = row * job->output_stride;
    if (job->panel.columns == PANEL_COLUMNS) {
        finish_sums(&job->finish, &(sum_block){sums, 1, PANEL_VECTORS, LANES, .place = place},
                    job->output);
        return;
    }
    for (int64_t column = 0; column < job->panel.columns; column += LANES) {
        vector total = *totals++;
        const sum_block one = {.sums = &total,
                               .rows = 1,
                               .vectors = 1,
                               .last_lanes = job->panel.columns - column,
                               .place = place + column,
                               .column = column};
        finish_sums(&job->finish, &one, job->output);
    }
}

INLINE void multiply_tile(const block_job *job, int64_t first_row, int rows, int bits)
{
    const block_panel panel = job->panel;
    block_tile tile;
    UNROLLED
    for (int row = 0; row < rows; row++) {
        tile.staged[row] = job->staged + (first_row + row) * job->staged_stride;
        memset(tile.totals[row], 0, sizeof tile.totals[row]);
    }
    for (int64_t block = 0; block < panel.blocks; block++) {
        add_block(&panel, &tile, block, rows, bits);
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        vector totals[PANEL_VECTORS];
        memcpy(totals, tile.totals[row], sizeof totals);
        store_row(job, first_row + row, totals);
    }
}

INLINE void multiply_tiles(const block_job *job, int bits)
{
    int64_t row = 0;
    for (; row + TILE_HEIGHT <= job->rows; row += TILE_HEIGHT) {
        multiply_tile(job, row, TILE_HEIGHT, bits);
    }
    if (TILE_HEIGHT > 2 && row + 2 <= job->rows) {
        multiply_tile(job, row, 2, bits);
        row += 2;
    }
    if (row < job->rows) {
        multiply_tile(job, row, 1, bits);
    }
}

static void multiply_blocks(const block_job *job)
{
    if (job->panel.bits == 2) {
        multiply_tiles(job, 2);
    } else if (job->panel.bits == 4) {
        multiply_tiles(job, 4);
    } else {
        multiply_tiles(job, 8);
    }
}

#endif
