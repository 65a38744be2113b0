/* The bf16 microkernel for Intel AMX, whose eight tile registers each hold 16 rows of 16 words.
 * Dense rows of A and bf16 panels of B already have the layout that it needs.
 *
 * Registers 0 to 3 hold 2x2 tiles of sums, 4 and 5 hold A, and 6 and 7 hold B. An instruction takes
 * 16 words along K, and blocks of K start at multiples of that, so a sum's bits do not depend on
 * how the work is split. */
#include "base/arithmetic.h"
#include "kernels/gemm/rounded/formats.h"
#include "kernels/simd/loops.h"

#ifdef ISA_AVX512

enum {
    SIDE = 16,
    BLOCK_SIDE = 2 * SIDE
};

/* A register's number is a part of the instruction. Strides count words. */
#define LOAD_TILE(tile, address, stride)                                                       \
    __asm__ volatile("tileloadd (%0,%1,4), %%tmm" #tile ::"r"(address), "r"((int64_t)(stride)) \
                     : "memory")
#define STORE_TILE(tile, address, stride)                                                          \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,4)" ::"r"(address), "r"((int64_t)(stride)) \
                     : "memory")
#define ZERO_TILE(tile) __asm__ volatile("tilezero %%tmm" #tile ::: "memory")
#define ADD_PRODUCT(sums, a, b) \
    __asm__ volatile("tdpbf16ps %%tmm" #b ", %%tmm" #a ", %%tmm" #sums ::: "memory")

/* Up to 32 rows by 32 columns of the result. */
typedef struct block {
    int64_t row;
    int64_t column;
    int64_t rows;
    int64_t vectors;
} block;

typedef struct words {
    const float *start;
    int64_t stride;
} words;

static void configure(int64_t rows)
{
    const uint8_t upper = (uint8_t)smaller(rows, SIDE);
    const uint8_t lower = (uint8_t)larger(rows - SIDE, 1);
    struct {
        _Alignas(64) uint8_t palette[16];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } form = {{1},
              {64, 64, 64, 64, 64, 64, 64, 64},
              {upper, upper, lower, lower, upper, lower, SIDE, SIDE}};
    __asm__ volatile("ldtilecfg %0" ::"m"(form) : "memory");
}

static void start_sums(const microkernel_job *job, const block *at, vector sums[BLOCK_SIDE][2])
{
    if (!job->accumulates) {
        ZERO_TILE(0);
        ZERO_TILE(1);
        ZERO_TILE(2);
        ZERO_TILE(3);
        return;
    }
    for (int64_t row = 0; row < at->rows; row++) {
        for (int64_t i = 0; i < at->vectors; i++) {
            const int64_t column = at->column + i * LANES;
            sums[row][i] = load_some(job->output + (at->row + row) * job->output_stride + column,
                                     job->columns - column);
        }
    }
    LOAD_TILE(0, &sums[0][0], BLOCK_SIDE);
    LOAD_TILE(1, &sums[0][1], BLOCK_SIDE);
    LOAD_TILE(2, &sums[SIDE][0], BLOCK_SIDE);
    LOAD_TILE(3, &sums[SIDE][1], BLOCK_SIDE);
}

INLINE void add_steps(const block *at, words a, words b)
{
    LOAD_TILE(4, a.start, a.stride);
    LOAD_TILE(6, b.start, b.stride);
    ADD_PRODUCT(0, 4, 6);
    if (at->vectors > 1) {
        LOAD_TILE(7, b.start + SIDE, b.stride);
        ADD_PRODUCT(1, 4, 7);
    }
    if (at->rows > SIDE) {
        LOAD_TILE(5, a.start + SIDE * a.stride, a.stride);
        ADD_PRODUCT(2, 5, 6);
    }
    if (at->rows > SIDE && at->vectors > 1) {
        ADD_PRODUCT(3, 5, 7);
    }
}

/* The memory after the end of K may hold anything, so the tail is copied and padded with zeros. */
static void add_last_steps(const block *at, words a, words b, int64_t count)
{
    vector a_end[BLOCK_SIDE];
    vector b_end[SIDE][2];
    for (int64_t row = 0; row < at->rows; row++) {
        a_end[row] = load_some(a.start + row * a.stride, count);
    }
    for (int64_t k = 0; k < SIDE; k++) {
        for (int64_t i = 0; i < at->vectors; i++) {
            b_end[k][i] = k < count ? load(b.start + k * b.stride + i * LANES) : splat(0);
        }
    }
    add_steps(at, (words){(const float *)a_end, SIDE}, (words){(const float *)b_end, BLOCK_SIDE});
}

static void store_sums(const microkernel_job *job, const block *at, vector sums[BLOCK_SIDE][2])
{
    STORE_TILE(0, &sums[0][0], BLOCK_SIDE);
    STORE_TILE(1, &sums[0][1], BLOCK_SIDE);
    STORE_TILE(2, &sums[SIDE][0], BLOCK_SIDE);
    STORE_TILE(3, &sums[SIDE][1], BLOCK_SIDE);
    const finish last = job->finish;
    for (int64_t row = 0; row < at->rows; row++) {
        for (int64_t i = 0; i < at->vectors; i++) {
            const int64_t column = at->column + i * LANES;
            const int64_t place = (at->row + row) * job->output_stride + column;
            vector sum = sums[row][i];
            const sum_block one = {
                &sum, 1, 1, smaller(LANES, job->columns - column), place, .column = column};
            finish_sums(&last, &one, job->output);
        }
    }
}

static void multiply_block(const microkernel_job *job, const block *at)
{
    const int64_t panel = at->column / PANEL_COLUMNS * PANEL_COLUMNS;
    const int64_t width = round_up(smaller(PANEL_COLUMNS, job->columns - panel), LANES);
    words a = {job->a + job->rows[at->row] + job->runs[0],
               job->row_count > 1 ? job->rows[1] - job->rows[0] : 0};
    words b = {job->b + panel * job->b_depth + job->b_row * width + at->column - panel, width};
    vector sums[BLOCK_SIDE][2];
    start_sums(job, at, sums);
    int64_t left = job->run_length;
    for (; left >= SIDE; left -= SIDE, a.start += SIDE, b.start += SIDE * width) {
        add_steps(at, a, b);
    }
    if (left > 0) {
        add_last_steps(at, a, b, left);
    }
    store_sums(job, at, sums);
}

/* The tile registers are configured for one height at a time. */
static void multiply_rows(const microkernel_job *job, int64_t first, int64_t end, int64_t height)
{
    configure(height);
    for (int64_t column = 0; column < job->columns; column += BLOCK_SIDE) {
        const int64_t vectors = job->columns - column > LANES ? 2 : 1;
        for (int64_t row = first; row < end; row += height) {
            multiply_block(job, &(block){row, column, height, vectors});
        }
    }
}

void bf16_amx_gemm(const microkernel_job *job)
{
    const int64_t whole = job->row_count / BLOCK_SIDE * BLOCK_SIDE;
    if (whole > 0) {
        multiply_rows(job, 0, whole, BLOCK_SIDE);
    }
    if (whole < job->row_count) {
        multiply_rows(job, whole, job->row_count, job->row_count - whole);
    }
    /* Otherwise the operating system saves 8 KiB of tile registers at each context switch. */
    __asm__ volatile("tilerelease");
}

#endif
