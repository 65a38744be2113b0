/* The job of the register tile that is under every matrix product and convolution.
 *
 * The tile moves 32-bit words, which are declared as floats. A word of a narrower type holds
 * several neighbouring steps of the depth: two of bfloat16, or four bytes. Offsets and depths count
 * words, so blocking and threading are the same for every type. */
#ifndef KERNELS_GEMM_MICROKERNEL_H
#define KERNELS_GEMM_MICROKERNEL_H

#include <stdbool.h>
#include <stdint.h>

enum {
    TILE_ROWS = 6
};

/* What happens to a sum before it leaves the registers, in this order. */
typedef struct finish {
    const float *bias;     /* One for each column, or NULL. */
    const float *residual; /* Laid out like the output, or NULL. */
    bool clamps;
    float low;
    float high;
} finish;

/* Rows of A times some of B. Row i of A is the runs that start at a + rows[i] + runs[j], one after
 * another; there is at least one run, and its elements are a_step apart. B is in panels, as
 * kernels/gemm/panels.h describes. */
typedef struct microkernel_job {
    const float *a;
    const int64_t *rows;
    int64_t row_count;
    const int64_t *runs;
    int64_t run_count;
    int64_t run_length;
    int64_t a_step;
    const float *b;  /* The start of a panel. */
    int64_t b_depth; /* The rows that a panel has. */
    int64_t b_row;   /* The first that is used. */
    int64_t columns;
    float *output;
    int64_t output_stride;
    bool accumulates; /* The sums start from the output, not from zero. */
    bool is_last;     /* No job adds to these sums afterwards. */
    finish finish;
    const void *ending;    /* For a loop that finishes its sums in a way of its own. */
    const float *upcoming; /* What the next job reads first, to be fetched meanwhile. */
    int64_t upcoming_count;
} microkernel_job;

typedef void microkernel_function(const microkernel_job *job);

#endif
