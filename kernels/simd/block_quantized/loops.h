/* The inner loops of a block-quantized matmul, for one thread and one panel of the weight. Each
 * instruction set has its own. kernels/gemm/block_quantized/packing.h describes the panels. */
#ifndef KERNELS_SIMD_BLOCK_QUANTIZED_LOOPS_H
#define KERNELS_SIMD_BLOCK_QUANTIZED_LOOPS_H

#include "kernels/gemm/microkernel.h"
#include "onnxrun.h"

enum {
    BLOCK_TILE_ROWS = 4,
    WORD_BITS = 32,
    MIN_BLOCK = 16, /* A block_method needs blocks of a multiple of this size. */
    MAX_CODE_RUN = 2048
};

typedef struct block_panel {
    int bits;
    int64_t block_size;
    int64_t blocks;
    int64_t columns; /* Without the padding. */
    const uint32_t *codes;
    const void *scales;
    onr_type scale_type;         /* float32, or a 16-bit float. */
    const uint32_t *zero_points; /* NULL if each is the middle code. */
    bool has_float_zero_points;
    /* These are NULL for a block_method, and may be otherwise. */
    const float *levels; /* The codebook. */
    const int64_t *groups;
} block_panel;

/* One row of a weight, as graph/composites/block_matmul.h stores it. */
typedef struct code_row {
    int bits;
    bool is_packed; /* Otherwise each code and zero point has a byte. */
    uint8_t sign_bit;
    int64_t block_size;
    const float *levels;
    const uint8_t *codes;
    const float *scales;
    const void *zero_points;
    bool has_float_zero_points;
} code_row;

/* A row of A is staged as one of these for each block, followed by the blocks' elements in the form
 * that the microkernel reads. */
typedef struct block_summary {
    float scale; /* Of the staged elements. */
    float sum;   /* Of the block's elements, for the zero point to multiply. */
    /* Only in int8: the integer sum of products starts from this, which subtracts the middle code
     * from every code. */
    int32_t start;
} block_summary;

typedef struct block_job {
    block_panel panel;
    const char *staged;
    int64_t staged_stride; /* In bytes. */
    int64_t rows;
    float *output;
    int64_t output_stride;
    finish finish;
} block_job;

/* One way to multiply by the codes without dequantizing them. */
typedef struct block_method {
    int max_code_bits; /* In bits. Zero if the instruction set lacks the method. */
    int64_t element_bytes;
    /* Uses only the sizes in `like`. Zeros follow the row's `depth` elements. */
    void (*stage)(void *staged, const float *row, int64_t depth, const block_panel *like);
    void (*multiply)(const block_job *job);
} block_method;

typedef struct block_loops {
    const block_method *floats;
    const block_method *int8;      /* It quantizes each block of A to int8. */
    const block_method *int8_dot;  /* The same, with VNNI or NEON's dot product. */
    const block_method *int24_dot; /* As accurate as float32, in three such products. */

    /* Dequantizes `count` rows into a panel for the float32 microkernel. `first` starts a word of
     * codes, and `floats` must also hold the rest of the last word. */
    void (*dequantize)(float *floats, const block_panel *panel, int64_t first, int64_t count);

    /* Sets `count` elements of a row, MAX_CODE_RUN at most. `first` starts a byte. */
    void (*dequantize_row)(float *floats, const code_row *row, int64_t first, int64_t count);
} block_loops;

extern const block_loops block_loops_plain;
extern const block_loops block_loops_avx2;
extern const block_loops block_loops_avx512;
extern const block_loops block_loops_neon;

#endif
