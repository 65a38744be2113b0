/* The blocked, threaded product that matmul and convolution share. A is read in place, through the
 * offsets of its rows and of the runs that make up a row; B is in panels. */
#ifndef KERNELS_GEMM_H
#define KERNELS_GEMM_H

#include "kernels/epilogue.h"

enum {
    /* Multiply-adds that are worth handing to another thread. */
    LEAST_TASK_WORK = 1 << 17
};

/* The state of an anchor_step's kernel, whose operands are A and B. */
typedef struct gemm {
    /* The caller describes the problem. */
    lattice rows; /* Of A, for all the rows of the result. */
    lattice runs;
    int64_t run_length;
    lattice matrices; /* Which matrix of B each batch, an equal share of the rows, takes. */
    lattice groups;   /* In A. Each has an equal share of the columns, and its own matrix of B. */

    /* gemm_bind() chooses the rest. */
    sweep result;
    int64_t batch_rows;
    int64_t columns; /* Of a group. */
    int64_t depth;
    int64_t block_runs; /* A block of the depth is several whole runs, or a piece of one. */
    int64_t block_length;
    int64_t row_blocks;
    int64_t column_blocks;
    bool shares_rows; /* Threads get different rows, not different columns. */
} gemm;

/* Returns the bytes of scratch memory. */
size_t gemm_bind(const kernel_call *call);
onr_status gemm_run(const kernel_call *call);

/* The floats that fit a core's second-level cache. */
int64_t cache_floats(void);

/* The size of the fewest even parts that are at most `limit`. It is at least 1. */
int64_t even_part(int64_t count, int64_t limit);

#endif
