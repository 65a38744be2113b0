/* The interface of the GEMM microkernel, which every matmul and convolution runs on. It keeps a
 * tile of TILE_ROWS (MR) rows by simd.panel_columns (NR) columns of sums in registers.
 *
 * The microkernel moves 32-bit words, which are declared as floats. A word of a narrower type holds
 * several consecutive elements along K: two of bf16 or i16, or four of int8. Offsets and depths
 * count words, so blocking and threading are the same for every type. */
#ifndef KERNELS_GEMM_MICROKERNEL_H
#define KERNELS_GEMM_MICROKERNEL_H

#include <stdbool.h>
#include <stdint.h>

enum {
    TILE_ROWS = 6,
    MAX_PANEL_COLUMNS = 64
};

/* The part of the epilogue that is applied to a sum in registers, in this order. */
typedef struct finish {
    const float *bias;     /* One for each column, or NULL. */
    const float *residual; /* Laid out like the output, or NULL. */
    bool clamps;
    float low;
    float high;
} finish;

/* Some rows of A times some columns of B. Row i of A is the concatenation of the runs that start at
 * a + rows[i] + runs[j]. There is at least one run, and its elements are a_step apart. B is packed
 * in panels, as kernels/gemm/panels.h describes. */
typedef struct microkernel_job {
    const float *a;
    const int64_t *rows;
    int64_t row_count;
    const int64_t *runs;
    int64_t run_count;
    int64_t run_length;
    int64_t a_step;  /* Only in float32 may it be more than an element. */
    const float *b;  /* The start of a panel. */
    int64_t b_depth; /* The rows that a panel has. */
    int64_t b_row;   /* The first that is used. */
    int64_t columns;
    float *output;
    int64_t output_stride;
    bool accumulates; /* The sums start from the output, not from zero. */
    bool is_last;     /* No job adds to these sums afterwards. */
    finish finish;
    const void *post_ops;  /* For a microkernel with an epilogue of its own, as in int8. */
    const float *prefetch; /* What the next job reads first. */
    int64_t prefetch_count;
} microkernel_job;

/* A job whose rows of A are each one contiguous run. The caller adds B and the output. */
static inline microkernel_job job_for_rows(const float *a, const int64_t *rows, int64_t row_count,
                                           int64_t depth)
{
    static const int64_t one_run = 0;
    return (microkernel_job){a, rows, row_count, &one_run, 1, depth, .a_step = 1};
}

typedef void microkernel_function(const microkernel_job *job);

/* Converts the rows of the job's A to dense ones in its output. It may give each a scale. */
typedef void row_converter(const microkernel_job *job, float *scales);

#endif
