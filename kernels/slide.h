/* The numbers of a sliding window, for kernels that see their tensors as [batch, space...,
 * channel]. Every window has three axes here: one of lower rank gets leading axes of size 1. */
#ifndef KERNELS_SLIDE_H
#define KERNELS_SLIDE_H

#include "kernels/simd.h"
#include "runtime/backend.h"

typedef struct slide_axis {
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t pad; /* Before the first element. */
    int64_t input_size;
    int64_t input_stride;
    int64_t output_size;
} slide_axis;

typedef struct slide {
    int64_t groups;
    slide_axis axes[WINDOW_AXES];
} slide;

/* For a call whose node has a window, and whose first two views are its output and its input. */
slide slide_of(const kernel_call *call);

/* The taps of one output position that fall inside the input. */
typedef struct tap_range {
    int64_t first;
    int64_t count;
    int64_t offset; /* Of the first, in the input. */
} tap_range;

tap_range slide_taps(const slide_axis *along, int64_t position);

/* x's first operand, dense with its channels innermost, and arranged so. */
placement lower_channels_last(lowering *l, value x);

#endif
