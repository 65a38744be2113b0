/* A norm of the columns of matrices that are too tall for the cache, such as an instance norm of
 * channels-last images. Each is cut into slabs of rows. One pass measures every slab, and a second
 * writes it and applies the epilogue, so threads share whole cache lines and read the matrix only
 * twice. The slabs depend on the shape alone. */
#ifndef KERNELS_NN_TALL_NORM_H
#define KERNELS_NN_TALL_NORM_H

#include "kernels/gemm/epilogue.h"
#include "kernels/nn/loops.h"

/* The job describes the first matrix, and the others follow it. */
typedef struct tall_norm {
    lines_job first;
    int64_t matrices;
    const matrix_loops *result; /* NULL if the epilogue's rows are not these. */
} tall_norm;

bool is_tall_norm(int64_t rows, int64_t columns);

/* The size of the job's statistics. */
size_t tall_norm_bytes(int64_t matrices, int64_t rows, int64_t columns);

void tall_norm_run(const kernel_call *call, const tall_norm *norm);

#endif
