/* The SIMD inner loops of the planar (NCHW) kernels, under the rules of kernels/simd.h. Their
 * vectors run along a row of one channel, so they need no transposes and suit any count of
 * channels. */
#ifndef KERNELS_CONV_PLANAR_LOOPS_H
#define KERNELS_CONV_PLANAR_LOOPS_H

#include "kernels/simd.h"

enum {
    LINE_SLACK_BYTES = 64, /* A loop may read this far past the last of its lines in scratch. */
    MOST_STAGED_STRIDE = 8,
    STRIP_MULTIPLE = 8,
    LONGEST_RUN = 4
};

/* ---- Pools ---- */

typedef enum pool_kind {
    POOL_SUM,
    POOL_MAXIMUM,
    POOL_PLACE /* That of the first maximum, as an integer as wide as an element. */
} pool_kind;

/* The rows of the input under one row of windows. */
typedef struct pooled_row {
    int64_t offset; /* Of the first, in its plane. */
    int64_t counts[2];
} pooled_row;

/* The same rows of several planes. Each is pooled down its columns to a line, and then along it. */
typedef struct pool_job {
    pool_kind kind;
    const void *input;
    int64_t planes;
    int64_t area;
    const pooled_row *rows;
    int64_t row_count;
    int64_t steps[2]; /* From tap to tap, along the outer axes. */

    int64_t first_column;
    int64_t columns; /* That are read from there on. */
    int64_t pad;     /* Before those, in a line. */
    int64_t line_length;
    void *lines;
    void *line_places; /* For POOL_PLACE. */
    bool has_pads;     /* The last job left them in these lines. */

    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t outputs;
    void *output; /* Dense, with a row for each line. */
} pool_job;

typedef void pool_loop(const pool_job *job);

/* ---- Blocks of rows ---- */

/* Rows on a grid of three axes, in the source and the target. */
typedef struct block_job {
    int64_t counts[WINDOW_AXES];
    const void *source;
    int64_t source_strides[WINDOW_AXES];
    void *target;
    int64_t target_strides[WINDOW_AXES];
    int64_t columns;
    int64_t step; /* Between the columns, on the side where they are not contiguous. */
} block_job;

typedef void block_loop(const block_job *job);

/* ---- Convolution ---- */

/* A term of each sum: offsets in the input and among an output channel's weights. */
typedef struct planar_tap {
    int64_t input;
    int64_t weight;
    int64_t run; /* In a sliding job, it stands for this many, each a row and a weight step on. */
} planar_tap;

/* Up to a vector of neighbouring outputs. A whole vector of inputs is read. */
typedef struct planar_strip {
    int64_t input;
    int64_t output;
    int64_t count;
} planar_strip;

/* Some output channels of one group. */
typedef struct planar_job {
    const float *input;
    const planar_tap *taps;
    int64_t tap_count;
    const planar_strip *strips; /* Empty ones pad them to a multiple of STRIP_MULTIPLE. */
    int64_t strip_count;
    int64_t channels;
    const float *weights;
    int64_t weight_stride;
    float *output;
    int64_t channel_stride;
    int64_t output_step; /* Within a strip. */
    finish finish;       /* Its bias is for each channel, and it has no residual. */

    /* For one channel, loads would be the limit. So each STRIP_MULTIPLE strips then lie in one
     * column, a row apart, and a load serves all the taps of a run that see it. */
    bool slides;
    int64_t row_step;
    int64_t weight_step;
} planar_job;

typedef struct planar_loops {
    pool_loop *pool_float32;
    pool_loop *pool_float64;
    pool_loop *pool_uint8; /* POOL_MAXIMUM only. */
    /* These add to the target, whose columns are a step apart. */
    block_loop *add_float32;
    block_loop *add_float64;
    /* Copies floats from the source, whose columns are at most MOST_STAGED_STRIDE apart. */
    block_loop *stage;
    void (*convolve)(const planar_job *job);
} planar_loops;

#endif
