/* The inner loops of matmul for each type, under the rules of kernels/simd.h. */
#ifndef KERNELS_GEMM_LOOPS_H
#define KERNELS_GEMM_LOOPS_H

#include "kernels/gemm/microkernel.h"
#include "onnxrun.h"

/* A few vectors times a matrix that is not packed. Strides count elements. */
typedef struct gemv_job {
    const void *vector;
    int64_t vectors;
    int64_t vector_step;   /* From vector to vector. */
    int64_t vector_stride; /* Along the depth. */
    const void *matrix;
    int64_t matrix_stride; /* Along the axis that is not contiguous. */
    int64_t depth;
    int64_t count; /* Of outputs for each vector. */
    void *output;
    int64_t output_step;
    int64_t output_stride;
} gemv_job;

typedef void gemv_loop(const gemv_job *job);

typedef struct typed_gemm_loops {
    /* With B of 16-bit floats, A and the result are float32. With the other types all three are
     * alike, and only float32 has a `finish`. A 64-bit element is two words, which are two columns.
     */
    microkernel_function *microkernel;
    gemv_loop *dot_products; /* The vector and the matrix are contiguous along the depth. */
    gemv_loop *scaled_rows;  /* The matrix and the output are contiguous along the outputs. */
    /* The matrix is dense as [count][depth], and the output as [count][vectors]. A row of either
     * takes half of the lanes at most. */
    gemv_loop *short_rows;
    /* For 16-bit floats. The count is a multiple of the lanes. */
    void (*widen)(float *floats, const void *halves, int64_t count);
} typed_gemm_loops;

/* ---- Winograd's inner product: see kernels/gemm/inner_product.h ---- */

enum {
    PAIRED_COLUMNS = 64 /* A panel's, in the instruction sets that have these loops. */
};

/* Of one block of K. A size is a root mean square. */
typedef struct panel_survey {
    float terms[PAIRED_COLUMNS]; /* What each column alone adds to the pairs' sum. */
    float least_size;
    float greatest_size;
    bool is_dense;
} panel_survey;

typedef struct row_survey {
    float unscale; /* A power of two, or 0 if the row is not dense. */
    float term;    /* What the scaled row alone adds. */
} row_survey;

typedef struct paired_row {
    const float *scaled;
    int64_t place; /* In the output. */
    row_survey survey;
} paired_row;

typedef struct paired_job {
    const microkernel_job *panel; /* A whole one. The rows below take the place of its A. */
    onr_type type;                /* Of its elements. */
    float *widened;               /* Room for them, if they are 16 bits wide. */
    const float *column_terms;
    const paired_row *rows;
    int64_t row_count;
} paired_job;

typedef struct inner_product_loops {
    void (*survey_panel)(const float *block, int64_t depth, panel_survey *found);
    /* Brings a dense row to about this size. */
    row_survey (*scale_row)(float *scaled, const float *row, int64_t depth, float size);
    void (*multiply)(const paired_job *job);
} inner_product_loops;

typedef struct gemm_loops {
    const typed_gemm_loops *by_type[ONR_TYPE_BFLOAT16 + 1];
    void (*finish_rows)(const finish *last, float *output, int64_t stride, int64_t rows,
                        int64_t columns);
    const inner_product_loops *inner_product; /* NULL with too few registers. */
} gemm_loops;

#endif
