/* Matmul with so few rows or columns that packing would take longer than the arithmetic. Each of
 * those is a vector, by which the other operand is multiplied where it lies. */
#ifndef KERNELS_GEMM_GEMV_H
#define KERNELS_GEMM_GEMV_H

#include "kernels/gemm/driver.h"
#include "kernels/gemm/loops.h"

typedef struct gemv {
    const gemm *problem;
    gemv_loop *loop;
    gemv_job job;      /* Without its addresses and its count. */
    bool has_few_rows; /* The vectors are the rows of A. Otherwise they are the columns of B. */
    loop_nest batches;
    int64_t element_size;
    int64_t outputs; /* Of a vector. */
    int64_t piece;   /* The outputs of each vector that are computed at a time. */
    int64_t pieces;
    int64_t matrix_step; /* From one output's elements of the matrix to the next one's. */
} gemv;

/* Whether these columns of B, once contiguous, are better as vectors than as a panel. */
bool gemv_suits_columns(int64_t columns, int64_t depth);

/* Whether several rows of A, and of the result, fit a SIMD vector. */
bool gemv_has_short_rows(const simd *isa, onr_type type, int64_t columns, int64_t depth);

/* For a call whose B is not packed. Returns false if it is better packed. */
bool gemv_bind(const kernel_call *call, const gemm *problem, gemv *thin);
void gemv_run(const kernel_call *call, const gemv *thin);

#endif
