/* The blocked, threaded product that matmul and convolution share. A is read in place, through the
 * offsets of its rows and of the runs that make up a row; B is in panels. */
#ifndef KERNELS_GEMM_DRIVER_H
#define KERNELS_GEMM_DRIVER_H

#include "kernels/gemm/epilogue.h"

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

    sweep result; /* Set by gemm_bind(). */

    /* gemm_divide() chooses the rest. */
    const simd *isa;
    int64_t batch_rows;
    int64_t columns; /* Of a group. */
    int64_t depth;
    int64_t block_runs; /* A block of the depth is several whole runs, or a piece of one. */
    int64_t block_length;
    int64_t row_blocks;
    int64_t column_blocks;
    int64_t task_count;
    bool shares_rows; /* Threads get different rows, not different columns. */
} gemm;

/* Each describes the problem of a call to that kernel, in a zeroed gemm. */
void describe_matmul(const kernel_call *call, gemm *g);
void describe_convolution(const kernel_call *call, gemm *g);

/* A whole kernel in float32. Binding returns the bytes of scratch memory. */
size_t gemm_bind(const kernel_call *call);
onr_status gemm_run(const kernel_call *call);

/* A matmul whose left operand is stored transposed, as in a dense layer's weight gradient, goes to
 * the kernel of a convolution's, which reads that operand in place. */
bool suits_dense_gradient(lowering *l, const group *fused);
group_lowering lower_dense_gradient;

/* ---- Its parts, for kernels of other types ---- */

typedef struct gemm_task {
    region part; /* Of the result. */
    const float *a;
    const float *b;          /* Its first panel. */
    const float *afterwards; /* The next task's. */
} gemm_task;

/* Chooses the blocks and the tasks. The columns are those of all the groups. */
void gemm_divide(gemm *g, const simd *isa, int64_t columns, int64_t threads);

/* A bound on the elements of a task's part, with its columns rounded up to whole panels. */
int64_t gemm_largest_part(const gemm *g);

/* Calls `task` with the index of each. */
void gemm_share(const gemm *g, pool *workers, pool_task *task, const void *argument);
gemm_task gemm_task_at(const gemm *g, const void *a, const void *b, int64_t index);

/* Runs the loop on each block of the depth. The job brings the output, with its stride, and the
 * finish or the ending. */
void gemm_multiply(const gemm *g, const gemm_task *t, microkernel_function *loop,
                   microkernel_job job);

/* Such a job, for a part of a call's float32 result. */
microkernel_job gemm_result_job(const kernel_call *call, region part);

/* ---- Sizes of blocks ---- */

/* The floats that fit a core's second-level cache. */
int64_t cache_floats(void);

/* The size of the fewest even parts that are at most `limit`. It is at least 1. */
int64_t even_part(int64_t count, int64_t limit);

#endif
