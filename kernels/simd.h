/* The inner loops, which kernels/simd/ supplies once for each instruction set. They work on plain
 * floats for one thread, own nothing, and touch no byte outside the elements that they are given.
 * Strides count elements. An element's value never depends on how a caller cuts up its work, as
 * long as the cuts between columns fall on whole vectors. */
#ifndef KERNELS_SIMD_H
#define KERNELS_SIMD_H

#include <stdint.h>

#include "graph/composites/recurrent.h"
#include "graph/ops/pointwise.h"
#include "kernels/gemm/microkernel.h"

enum {
    WINDOW_AXES = 3,
    /* Winograd's F(4x4, 3x3) makes a patch of outputs from a larger patch of inputs. */
    PATCH_OUTPUTS = 4,
    PATCH_INPUTS = 6,
    PATCH_POINTS = PATCH_INPUTS * PATCH_INPUTS,
    FILTER_SIDE = 3,
    PATCH_TAPS = FILTER_SIDE * FILTER_SIDE,
    MOST_PATCH_CHANNELS = 64,
    /* Its filters are transformed for so few channels and outputs at a time that they never leave
     * the first-level cache. */
    SLICE_CHANNELS = 16,
    FILTER_VECTORS = 2
};

/* An operand of a pointwise loop. */
typedef struct operand_rows {
    const float *data;
    int64_t row_stride;
    bool is_splat; /* One value stands for a whole row. */
} operand_rows;

/* The output may be one of the operands. */
typedef struct pointwise_job {
    int64_t rows;
    int64_t columns;
    float *output;
    int64_t output_stride;
    operand_rows operands[MAX_POINTWISE_OPERANDS];
    float scalars[MAX_POINTWISE_SCALARS];
} pointwise_job;

typedef void pointwise_loop(const pointwise_job *job);

/* One output row of a depthwise convolution, with channels innermost. If groups are wider than one
 * channel it takes that many turns, and in turn t channel c of the output reads channel c ^ t. */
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

/* The products of some patches with one panel of filters, at every point. */
typedef struct points_job {
    const float *inputs;  /* As [slice][point][patch][SLICE_CHANNELS]. */
    int64_t input_stride; /* From point to point. */
    int64_t patches;
    int64_t channels;
    const float *taps; /* As [channel][9][width]. */
    int64_t width;     /* Whole vectors, FILTER_VECTORS at most. */
    float *sums;       /* As [point][patch][width]. */
    int64_t sum_stride;
} points_job;

/* The last step of a patch: from its points to as many of its outputs as exist. */
typedef struct patch_job {
    const float *points; /* Each is padded to whole vectors. */
    int64_t point_stride;
    float ceiling;    /* A patch with a larger point is declined. */
    int64_t channels; /* MOST_PATCH_CHANNELS at most. */
    int64_t rows;
    int64_t columns;
    float *output;
    int64_t row_stride;
    int64_t column_stride;
    finish finish;
} patch_job;

typedef enum fold_kind {
    FOLD_SUM,
    FOLD_MINIMUM,
    FOLD_MAXIMUM,
    FOLD_PRODUCTS /* The sum of the products of two boxes. Only fold_rows() has it. */
} fold_kind;

/* Rows of floats, on a grid of three axes. */
typedef struct box {
    const float *data;
    int64_t strides[WINDOW_AXES];
} box;

/* Folds a box of rows into one. A NaN wins a minimum or a maximum. */
typedef struct fold_job {
    fold_kind kind;
    int64_t counts[WINDOW_AXES];
    int64_t columns;
    box input;
    box factors;      /* For FOLD_PRODUCTS. */
    bool accumulates; /* It starts from the output. */
    float *output;
} fold_job;

/* For each point, a row that is a weighted sum of rows of the input. Both matrices are dense. */
typedef struct blend_job {
    const float *input;
    int64_t input_rows;
    int64_t columns;
    int64_t points;
    int64_t taps;
    const int64_t *places; /* As [points][taps]. One outside the input reads zeros. */
    const float *weights;  /* Likewise. With one tap, they may be NULL. */
    float *output;
} blend_job;

/* A block of one query's attention scores, and its softmax so far. */
typedef struct scores_job {
    float *scores; /* They become exp(scale * score + mask - highest). */
    int64_t count;
    float scale;
    operand_rows mask; /* Its data may be NULL. */
    float *highest;    /* Starts as minus infinity. */
    float *total;      /* Starts as zero. */
} scores_job;

/* The keys or the values of a block, read where they lie, for one query. */
typedef struct cache_rows {
    const float *data;
    int64_t stride;
    int64_t count;
    int64_t width;
} cache_rows;

/* One sequence in one step of a recurrent layer. Its states are updated in place. */
typedef struct cell_job {
    cell_kind kind;
    int64_t hidden;
    const float *sums;   /* The state's share of the gates. */
    const float *shares; /* The input's. */
    const float *bias;
    float *state;
    float *memory;
    float *output;
} cell_job;

typedef struct simd {
    int64_t lanes;
    int64_t panel_columns;

    pointwise_loop *const *pointwise; /* By opcode. */
    microkernel_function *product;
    void (*depthwise)(const depthwise_job *job);

    /* Takes channels from `first` on of each pixel. The points are padded to whole vectors. */
    void (*transform_inputs)(float *points, int64_t point_stride, const float *const *pixels,
                             int64_t first, int64_t count);
    void (*multiply_points)(const points_job *job);
    /* Declines, and writes nothing, if the points are not finite or are so much larger than some
     * output that their rounding would spoil it. */
    bool (*transform_outputs)(const patch_job *job);
    /* For a declined patch: the same outputs from its pixels, which are NULL in the padding, and
     * from the taps and channels of its points_job. */
    void (*convolve_patch)(const patch_job *job, const float *const *pixels, const float *taps,
                           int64_t channels);
    /* For the weight gradient: from a patch of the outputs' gradients to points, and from
     * points to the nine taps, which are the job's three rows and columns. That may decline too. */
    void (*transform_gradients)(float *points, int64_t point_stride, const float *const *pixels,
                                int64_t first, int64_t count);
    bool (*transform_taps)(const patch_job *job);

    void (*blend_rows)(const blend_job *job);
    void (*fold_rows)(const fold_job *job);
    /* Adds the gradient where the first maximum of each column is. The output is laid out like the
     * input. */
    void (*route_to_maxima)(const fold_job *job, const float *gradient);
    float (*fold_row)(fold_kind kind, const float *input, int64_t count);

    void (*softmax)(float *output, const float *input, int64_t count);
    void (*log_softmax)(float *output, const float *input, int64_t count);
    /* Returns the factor that brings sums over earlier blocks to the new highest score. */
    float (*weigh_scores)(const scores_job *job);
    void (*score_keys)(float *scores, const float *query, const cache_rows *keys);
    void (*add_values)(float *sums, const float *weights, const cache_rows *values);
    void (*scale_row)(float *output, const float *input, int64_t count, float factor);
    /* Without a bias it is the RMS norm, which does not centre. */
    void (*normalize)(float *output, const float *input, int64_t count, const float *scale,
                      const float *bias, float epsilon);

    void (*step_cell)(const cell_job *job);

    /* Elements from `first` on of OP_RANDOM. */
    void (*random)(float *output, uint64_t key, int64_t first, int64_t count);
} simd;

/* config.h says which of these a build has. */
extern const simd simd_plain;
extern const simd simd_avx2;
extern const simd simd_avx512;
extern const simd simd_neon;

#endif
