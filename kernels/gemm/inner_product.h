/* Matmul by Winograd's inner product (1968), for cores whose adders an ordinary GEMM leaves idle:
 *
 *     a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
 *
 * The last two terms belong to a row and to a column alone, so a *pair* of k costs two additions
 * and one multiply-add. Every third k is multiplied as usual, which loads both kinds of pipe alike.
 * Every other pair is (a0 - b1)(b0 - a1), whose terms have the other sign, so that they do not pile
 * up.
 *
 * The error grows with the norms of a row and a column, and not with the sum of their products'
 * magnitudes. So rows are scaled to the weight's size, and both must be *dense*: spread evenly
 * enough that the two measures are close. That is decided for each block of K, and any other row or
 * panel goes to the ordinary microkernel. */
#ifndef KERNELS_GEMM_INNER_PRODUCT_H
#define KERNELS_GEMM_INNER_PRODUCT_H

#include "kernels/gemm/driver.h"

typedef struct inner_product {
    gemm whole; /* First, since the driver takes the state for one. */
    bool is_chosen;
    int64_t blocks;    /* Of K. */
    int64_t row_pitch; /* Of the scaled rows, in floats. */
    size_t workers_at; /* In the scratch memory. */
    size_t worker_bytes;
} inner_product;

/* What the first run learns of the weight. It is the kernel's persistent state. */
typedef struct weight_survey {
    float size; /* The typical root mean square of a dense column, or 0 if there is none. */
    struct panel_survey *panels;
} weight_survey;

/* For a matmul by a constant weight, after gemm_bind() has asked for this much scratch memory.
 * Chooses between the two methods, and returns how much it needs in all. */
size_t inner_product_bind(const kernel_call *call, size_t scratch);

onr_status inner_product_run(const kernel_call *call);
void inner_product_release(const kernel_call *call);

#endif
