/* Depthwise convolution of a band of rows, shared by depthwise.c and banded_chain.c. The calls are
 * those of an anchor_step, whose second operand is the weight, packed as depthwise_job
 * describes. */
#ifndef KERNELS_CONV_DEPTHWISE_H
#define KERNELS_CONV_DEPTHWISE_H

#include "kernels/conv/geometry.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/rounded/formats.h"

typedef struct depthwise {
    window_geometry over; /* Its input strides are those of the band. */
    matrix_loops result;
    int64_t group_width;
} depthwise;

/* Rows of one image of the result, or a part of one row, by some channels that start on a whole
 * vector. */
typedef struct band {
    int64_t image;
    int64_t row;
    int64_t rows;
    int64_t x;
    int64_t width;
    int64_t channel;
    int64_t channels;
    const float *input; /* At the first of those channels, */
    int64_t input_row;  /* in this row of the image. */
} band;

/* Returns the bytes that it needs at the start of the scratch memory. */
size_t depthwise_bind(const kernel_call *call, depthwise *state);

void depthwise_band(const kernel_call *call, const depthwise *state, const band *part, int worker);

/* For a group that has a source. The precision is that of the expansion: f32 or i16. */
void lower_banded_chain(const simd *isa, cpu_precision precision, lowering *l, const group *fused);

#endif
