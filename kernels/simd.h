/* The table of SIMD inner loops, which kernels/simd/ supplies once for each instruction set. They
 * work on plain floats on one thread, own nothing, and touch no memory outside the elements that
 * they are given. Strides count elements. An element's value never depends on how a caller splits
 * its work, as long as columns are split at whole vectors. */
#ifndef KERNELS_SIMD_H
#define KERNELS_SIMD_H

#include <stdint.h>

#include "graph/graph.h"
#include "graph/ops/host/loops.h"
#include "kernels/gemm/microkernel.h"

enum {
    WINDOW_AXES = 3,
    /* Winograd's F(4x4, 3x3) makes a 4x4 patch of outputs from a 6x6 patch of inputs, through 36
     * points in the transformed domain. */
    PATCH_OUTPUTS = 4,
    PATCH_INPUTS = 6,
    PATCH_POINTS = PATCH_INPUTS * PATCH_INPUTS,
    FILTER_SIDE = 3,
    PATCH_TAPS = FILTER_SIDE * FILTER_SIDE,
    MAX_PATCH_CHANNELS = 64,
    /* Its filters are transformed for so few channels and outputs at a time that they stay in the
     * L1 cache. */
    SLICE_CHANNELS = 16,
    FILTER_VECTORS = 2
};

/* An operand of a pointwise loop. */
typedef struct operand_rows {
    const void *data;
    int64_t row_stride;
    bool is_splat; /* One value is broadcast along the row. */
} operand_rows;

/* The output may be one of the operands. */
typedef struct pointwise_job {
    int64_t rows;
    int64_t columns;
    void *output;
    int64_t output_stride;
    operand_rows operands[MAX_POINTWISE_OPERANDS];
    double scalars[MAX_POINTWISE_SCALARS];
} pointwise_job;

typedef void pointwise_loop(const pointwise_job *job);

/* One output row of a depthwise convolution, channels-last. Groups of several channels take that
 * many passes (turns), and in turn t, output channel c reads input channel c ^ t. */
typedef struct depthwise_job {
    const float *input; /* The first row under the kernel that is not padding. */
    int64_t input_step; /* To the next one. */
    int64_t kernel_rows;
    int64_t input_stride; /* From pixel to pixel. */
    const float *weights; /* From that row on, in [channels / lanes][row][turn][column][lanes]. */
    int64_t weight_count; /* For one channel. */
    int64_t group_width;  /* It divides the lanes. */
    int64_t kernel_width;
    int64_t stride;
    int64_t dilation;
    int64_t pad;
    int64_t input_width;
    int64_t output_width;
    int64_t channels;
    float *output;
    int64_t output_stride;
    finish finish;
} depthwise_job;

/* Winograd's GEMMs: some patches times one panel of filters, at each of the points. */
typedef struct points_job {
    const float *inputs;  /* As [slice][point][patch][SLICE_CHANNELS]. */
    int64_t input_stride; /* From point to point. */
    int64_t patches;
    int64_t channels;
    const void *taps;  /* As [channel][9][width]. */
    onr_type tap_type; /* float32, or a 16-bit float. */
    int64_t width;     /* Whole vectors, FILTER_VECTORS at most. */
    float *sums;       /* As [point][patch][width]. */
    int64_t sum_stride;
} points_job;

/* Winograd's output transform: from a patch's points to those of its outputs that exist. */
typedef struct patch_job {
    const float *points; /* Each is padded to whole vectors. */
    int64_t point_stride;
    float ceiling;    /* A patch with a larger point is declined. */
    int64_t channels; /* MAX_PATCH_CHANNELS at most. */
    int64_t rows;
    int64_t columns;
    float *output;
    int64_t row_stride;
    int64_t column_stride;
    finish finish;
} patch_job;

typedef enum reduce_kind {
    REDUCE_SUM,
    REDUCE_MAXIMUM,
    REDUCE_DOT /* The sum of products of two row grids. Only reduce_rows() has it. */
} reduce_kind;

/* Rows of floats, on a grid of three axes. */
typedef struct row_grid {
    const float *data;
    int64_t strides[WINDOW_AXES];
} row_grid;

/* Reduces a grid of rows to one row. A maximum propagates NaN. */
typedef struct reduce_job {
    reduce_kind kind;
    int64_t counts[WINDOW_AXES];
    int64_t columns;
    row_grid input;
    row_grid factors; /* For REDUCE_DOT. */
    bool accumulates; /* It starts from the output. */
    float *output;
} reduce_job;

typedef struct float_range {
    float low;
    float high;
} float_range;

typedef struct simd {
    int64_t lanes;
    int64_t panel_columns;

    pointwise_loop *const *pointwise; /* By opcode, for float32. */
    microkernel_function *microkernel;
    void (*depthwise)(const depthwise_job *job);

    /* Winograd's input transform, of `count` channels from `first` on of each pixel. The points are
     * padded to whole vectors. */
    void (*transform_inputs)(float *points, int64_t point_stride, const float *const *pixels,
                             int64_t first, int64_t count);
    void (*multiply_points)(const points_job *job);
    /* Returns false, and writes nothing, if the points are not finite or are so much larger than
     * some output that their rounding error would corrupt it. */
    bool (*transform_outputs)(const patch_job *job);
    /* The fallback for such a patch: direct convolution of its pixels, which are NULL in the
     * padding, with the taps and channels of its points_job. */
    void (*convolve_patch)(const patch_job *job, const float *const *pixels,
                           const points_job *gemms);
    /* For the weight gradient: from a patch of output gradients to points, and from points to the
     * nine taps, which are the job's three rows and columns. The latter may return false too. */
    void (*transform_gradients)(float *points, int64_t point_stride, const float *const *pixels,
                                int64_t first, int64_t count);
    bool (*transform_taps)(const patch_job *job);

    void (*reduce_rows)(const reduce_job *job);
    /* Adds the gradient at the first maximum of each column. The output is laid out like the
     * input. */
    void (*max_pool_backward)(const reduce_job *job, const float *gradient);
    float (*reduce_row)(reduce_kind kind, const float *input, int64_t count);
    /* Widens a range that holds zero, to hold the input too. A NaN makes both its ends NaN. */
    float_range (*widen_range)(float_range span, const float *input, int64_t count);

    /* These families describe their own loops, each in the loops.h of its folder. */
    const struct element_loops *elements;
    const struct data_loops *data;
    const struct math_loops *math;
    const struct vision_loops *vision;
    const struct gemm_loops *gemm;
    const struct nn_loops *nn;
} simd;

/* config.h says which of these a build has. */
extern const simd simd_plain;
extern const simd simd_avx2;
extern const simd simd_avx512;
extern const simd simd_neon;
extern const host_loops host_loops_plain, host_loops_avx2, host_loops_avx512, host_loops_neon;

#endif
