/* The inner loops on bytes, which kernels/simd/int8/ supplies for each instruction set on the
 * terms of kernels/simd.h.
 *
 * A product multiplies 32-bit words, which hold unsigned elements of A and signed ones of B. With
 * dot-product instructions a word is four bytes. Without them it is two 16-bit halves, since the
 * instructions that pair up bytes saturate. Zero points are left out of the loop:
 *
 *     sum of (a - a_zero) (b - b_zero) = sum of a b - a_zero sum of b - b_zero sum of (a - a_zero)
 *
 * The sums of b come with the packed weight, and the last term is rarely there. */
#ifndef KERNELS_GEMM_INT8_LOOPS_H
#define KERNELS_GEMM_INT8_LOOPS_H

#include "graph/composites/quantized.h"
#include "kernels/simd.h"

enum {
    MOST_WORD_STEPS = 4
};

/* What becomes of the sums of a part of the result. Every pointer is to that part's start. */
typedef struct int8_epilogue {
    matmul_stage stage;
    int32_t a_zero;
    const int32_t *column_sums;
    const int32_t *bias;     /* NULL if all zeros. */
    const uint8_t *b_zeros;  /* NULL if all are b_shift. */
    int32_t b_shift;         /* What packing took from B: SIGN_FLIP if it is unsigned. */
    const int32_t *row_sums; /* Of a - a_zero, if a product has b_zeros. */
    const float *scales;
    const float *offsets;
    requantization numbers;
    const uint8_t *residual;
    void *output;
    int64_t stride; /* Between rows, of both. */
} int8_epilogue;

/* Some pixels of one output row. Each word holds one channel of one pixel from several rows of the
 * input, so a step covers that much of a column of the kernel. */
typedef struct word_strip_job {
    const uint32_t *words; /* As [planes][pixels][channels], and then a vector that may be read. */
    int64_t planes;
    int64_t plane_stride;
    const uint32_t *weights; /* As [channels / lanes][taps][planes][lanes]. */
    int64_t taps;
    int64_t tap_stride;
    int64_t pixel_stride;
    int64_t pixels;
    int64_t channels;
    int8_epilogue ending;
} word_strip_job;

typedef struct word_loops {
    int64_t steps; /* Elements in a word. */
    /* Its ending is an int8_epilogue, and its output only holds sums between blocks. */
    microkernel_function *product;
    void (*depthwise)(const word_strip_job *job);
    /* Word i gets element i of each of `steps` rows. A row that is NULL is all filler. */
    void (*interleave)(uint32_t *words, const uint8_t *const *rows, uint8_t filler, int64_t count);
    /* The sum of the elements of some words of A. */
    uint32_t (*total)(const void *words, int64_t count);
} word_loops;

/* A row between floats and bytes. A step is 0 or 1. */
typedef struct conversion_job {
    void *output;
    const void *input;
    int64_t count;
    bool is_signed;
    const float *scales;
    int64_t scale_step;
    const uint8_t *zeros;
    int64_t zero_step;
} conversion_job;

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
} combination_job;

/* The largest of a box of rows. */
typedef struct int8_pool_job {
    uint8_t *output;
    const uint8_t *input;
    int64_t counts[WINDOW_AXES];
    int64_t strides[WINDOW_AXES];
    int64_t columns;
} int8_pool_job;

typedef struct int8_loops {
    void (*quantize)(const conversion_job *job);
    void (*dequantize)(const conversion_job *job);
    void (*flip_signs)(uint8_t *output, const uint8_t *input, int64_t count);
    void (*look_up)(uint8_t *output, const uint8_t *input, int64_t count, const uint8_t *entries);
    void (*combine)(const combination_job *job);
    void (*widen)(uint16_t *output, const uint8_t *input, int64_t count);
    void (*pool)(const int8_pool_job *job);
    const word_loops *pairs;
    const word_loops
        *quads; /* They need an extension of the instruction set. NULL if it has none. */
} int8_loops;

extern const int8_loops int8_loops_plain;
extern const int8_loops int8_loops_avx2;
extern const int8_loops int8_loops_avx512;
extern const int8_loops int8_loops_neon;

const int8_loops *int8_loops_for(const simd *isa);

/* The best that this processor has, unless $ONNXRUN_DOT_PRODUCTS is 0. */
const word_loops *word_loops_for(const simd *isa);

#endif
