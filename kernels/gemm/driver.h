/* The GEMM driver: cache blocking and threading around a microkernel, for matmul and implicit GEMM
 * convolution in every type. In BLAS terms, `rows` is M, `columns` is N and `depth` is
 * K.
 *
 * A is not packed. It is read in place, through the offsets of its rows and of the contiguous runs
 * that make up a row. B is packed in panels. */
#ifndef KERNELS_GEMM_DRIVER_H
#define KERNELS_GEMM_DRIVER_H

#include "kernels/gemm/epilogue.h"

enum {
    MAX_JOB_ROWS = 256,
    /* Multiply-adds that are worth handing to another thread. */
    MIN_TASK_WORK = 1 << 17
};

/* The state of an anchor_step's kernel, whose operands are A and B. */
typedef struct gemm {
    /* The caller describes the problem in these. */
    lattice rows; /* Offsets in A, for all the rows of the result. */
    lattice runs;
    int64_t run_length;
    lattice matrices; /* The matrix of B for each batch. Batches have equally many rows. */
    lattice groups;   /* Offsets in A. Each group has as many columns, and its own matrix of B. */
    bool has_half_b;  /* B's elements are half a word each. */
    bool has_wide_a;  /* A's elements are two words each. `run_length` still counts elements. */

    /* gemm_bind() sets these. */
    matrix_loops result;
    /* Where in the scratch memory each worker widens a block of a 16-bit panel. With no bytes, the
     * microkernel widens in registers. */
    size_t widened_at;
    size_t widened_bytes;

    /* gemm_partition() sets the rest. */
    const simd *isa;
    int64_t batch_rows;
    int64_t columns; /* Of a group. */
    int64_t depth;
    int64_t block_runs; /* A block of K is several whole runs, or a piece of one. */
    int64_t block_length;
    int64_t row_blocks;
    int64_t column_blocks;
    int64_t task_count;
    bool splits_rows; /* Threads get different rows, not different columns. */
} gemm;

/* Each fills a zeroed gemm with the problem of a call to its kernel. */
void describe_matmul(const kernel_call *call, gemm *g);
void describe_convolution(const kernel_call *call, gemm *g);

/* The words in an element of 32 or 64 bits. */
static inline int64_t words_in(onr_type type)
{
    return type == ONR_TYPE_FLOAT64 || type == ONR_TYPE_INT64 || type == ONR_TYPE_UINT64 ? 2 : 1;
}

/* The bind and run of a kernel whose B is packed. Binding returns the bytes of scratch memory. */
size_t gemm_bind(const kernel_call *call);
onr_status gemm_run(const kernel_call *call);

/* The same with panels that are not those of the call. */
void gemm_run_on(const kernel_call *call, const void *panels);

/* A matmul whose A is stored transposed, as in a dense layer's weight gradient, uses the kernel of
 * a convolution's weight gradient, which reads such an A in place. */
bool suits_dense_gradient(lowering *l, const group *fused);
group_lowering lower_dense_gradient;

/* ---- The driver's parts, for the other kernels of this folder ---- */

typedef struct gemm_task {
    region part; /* Of the result. */
    const float *a;
    const float *b;      /* Its first panel. */
    const float *next_b; /* The next task's first panel. */
} gemm_task;

/* Chooses the blocks and the tasks. The columns are those of all the groups. */
void gemm_partition(gemm *g, const simd *isa, int64_t columns, int64_t threads);

/* A bound on the elements of a task's part, with its columns rounded up to whole panels. */
int64_t gemm_largest_part(const gemm *g);

/* Calls `task` with each task's index, on the thread pool if the work is large enough. */
void gemm_run_tasks(const gemm *g, pool *workers, pool_task *task, const void *argument);
gemm_task gemm_task_at(const gemm *g, const void *a, const void *b, int64_t index);

/* Runs the microkernel on each block of K. The caller sets the job's output, its stride, and either
 * `finish` or `post_ops`. */
void gemm_multiply(const gemm *g, const gemm_task *t, microkernel_function *microkernel,
                   microkernel_job job);

/* Such a job, for a part of a call's float32 result. */
microkernel_job gemm_result_job(const kernel_call *call, region part);

/* A quantized B has a word for each column after the panels of all its matrices, with each matrix's
 * padded to whole vectors. This finds those of a part of the result. */
const void *gemm_column_words(const kernel_call *call, const gemm *g, region part);

/* The part of a job that multiplies by the panel at this column. B's elements have this type. */
microkernel_job gemm_panel_job(const simd *isa, const microkernel_job *job, onr_type type,
                               int64_t column);

/* ---- Sizes of blocks ---- */

/* The floats that fit a core's L2 cache. */
int64_t cache_floats(void);

/* The size of a part when `count` is split evenly into the fewest parts of at most `limit`. It is
 * at least 1. */
int64_t even_part(int64_t count, int64_t limit);

#endif
