/* The int8 inner loops, which kernels/simd/int8/ supplies for each instruction set under the rules
 * of kernels/simd.h.
 *
 * The microkernel multiplies 32-bit words, which hold unsigned elements of A and signed ones of B.
 * With dot-product instructions (VNNI, or NEON's sdot) a word is four 8-bit elements. Without them
 * it is two 16-bit elements, since the 8-bit multiply-add (pmaddubsw) saturates.
 *
 * Zero points are applied after the loop:
 *     sum of (a - a_zero) (b - b_zero) = sum of a b - a_zero sum of b - b_zero sum of (a - a_zero)
 * The column sums of b are packed with the weight, and the last term is rarely needed. */
#ifndef KERNELS_GEMM_INT8_LOOPS_H
#define KERNELS_GEMM_INT8_LOOPS_H

#include "graph/composites/quantized.h"
#include "kernels/simd.h"

enum {
    MAX_WORD_STEPS = 4,
    INT8_PATCH_OUTPUTS = 2,
    INT8_PATCH_INPUTS = 4,
    INT8_PATCH_POINTS = INT8_PATCH_INPUTS * INT8_PATCH_INPUTS
};

/* The post-ops on the int32 sums of a part of the result: zero points, bias, scales, and
 * requantization with an optional residual. Every pointer is to that part's start. */
typedef struct int8_epilogue {
    matmul_stage stage;
    int32_t a_zero;
    const int32_t *column_sums;
    const int32_t *bias;     /* NULL if all zeros. */
    const uint8_t *b_zeros;  /* NULL if all are b_shift. */
    int32_t b_shift;         /* What packing subtracted from B: SIGN_FLIP if it is unsigned. */
    const int32_t *row_sums; /* Of a - a_zero. Only a GEMM with b_zeros has them. */
    const float *scales;
    const float *offsets;
    requantization numbers;
    const uint8_t *residual;
    void *output;
    int64_t stride; /* Between rows, of the output and the residual. */
} int8_epilogue;

/* Depthwise convolution of some pixels of one output row. A word holds one channel of one pixel
 * from several input rows, so one dot product covers that many rows of a column of the kernel. For
 * narrow groups it holds input channels of the group instead. */
typedef struct int8_depthwise_job {
    const uint32_t *words; /* As [planes][pixels][channels], plus a readable vector. */
    int64_t planes;
    int64_t plane_stride;
    const uint32_t *weights; /* As [channels / lanes][taps][planes][lanes]. */
    int64_t taps;
    int64_t tap_stride;
    int64_t pixel_stride;
    int64_t pixels;
    int64_t channels;
    int8_epilogue post_ops;
} int8_depthwise_job;

/* Winograd's F(2x2, 3x3), on some patches of one row: see kernels/conv/winograd_int8.c. Their
 * points are as [point][patch][words]. Strides count words. */
typedef struct int8_patches_job {
    uint32_t *points;
    int64_t point_stride;
    int64_t patches;
    int64_t words; /* Of a pixel. */
    /* The first pixel of the four rows of inputs, or of the two rows of sums. */
    uint32_t *rows[INT8_PATCH_INPUTS];
    int64_t pixel_stride;
    int64_t pixels; /* In a row. The last patch may lack one. */
} int8_patches_job;

typedef struct int8_winograd_loops {
    void (*transform_inputs)(const int8_patches_job *job);
    /* The points are padded to whole vectors. A row of NULL is not wanted. */
    void (*transform_sums)(const int8_patches_job *job);
} int8_winograd_loops;

typedef struct int8_gemm_loops {
    int64_t steps; /* Elements in a word. */
    /* The job's post_ops is an int8_epilogue. Its output only holds sums between blocks of K. */
    microkernel_function *microkernel;
    void (*depthwise)(const int8_depthwise_job *job);
    /* Word i gets element i of each of `steps` rows. A row that is NULL is all filler. */
    void (*interleave)(uint32_t *words, const uint8_t *const *rows, uint8_t filler, int64_t count);
    /* Adds the sum of each row of the job's A to its output, which holds a uint32 for each. */
    microkernel_function *sum_rows;
    /* Makes the interleaved bytes of a panel signed, after flipping these bits, and sets the sum of
     * each column. */
    void (*finish_panel)(uint32_t *panel, int64_t rows, int64_t width, uint8_t flip,
                         uint32_t *sums);
    /* NULL unless the microkernel multiplies any 16-bit integers. */
    const int8_winograd_loops *winograd;
} int8_gemm_loops;

/* Rows of uint8. A step is 0 or 1. */
typedef struct int8_rows {
    const uint8_t *data;
    int64_t row_stride;
    int64_t step;
} int8_rows;

typedef struct combination_job {
    uint8_t *output; /* Dense. */
    int64_t rows;
    int64_t columns;
    int8_rows a;
    int8_rows b;
    combination how;
    bool is_signed; /* All three are int8 instead. */
} combination_job;

/* The maximum over a window of rows. */
typedef struct int8_pool_job {
    uint8_t *output;
    const uint8_t *input;
    int64_t counts[WINDOW_AXES];
    int64_t strides[WINDOW_AXES];
    int64_t columns;
} int8_pool_job;

typedef struct int8_loops {
    void (*look_up)(uint8_t *output, const uint8_t *input, int64_t count, const uint8_t *entries);
    void (*combine)(const combination_job *job);
    void (*widen)(uint16_t *output, const uint8_t *input, int64_t count);
    row_converter *widen_rows; /* Of one run each, whose offsets count bytes. */
    void (*pool)(const int8_pool_job *job);
    const int8_gemm_loops *without_dot;
    const int8_gemm_loops *with_dot; /* With VNNI or NEON's dot product. NULL if there is none. */
} int8_loops;

extern const int8_loops int8_loops_plain;
extern const int8_loops int8_loops_avx2;
extern const int8_loops int8_loops_avx512;
extern const int8_loops int8_loops_neon;

const int8_loops *int8_loops_for(const simd *isa);

/* The best that this processor has, unless $ONNXRUN_DOT_PRODUCTS is 0. */
const int8_gemm_loops *int8_gemm_loops_for(const simd *isa);

#endif
