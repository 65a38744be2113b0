/* The SIMD inner loops of resampling, under the rules of kernels/simd.h. Each exists for float32
 * and for float64, and an untyped pointer is to elements of that type. */
#ifndef KERNELS_VISION_LOOPS_H
#define KERNELS_VISION_LOOPS_H

#include "graph/composites/resampling.h"
#include "kernels/simd.h"

enum {
    TABLE_ALIGNMENT = 16, /* Points, which are whole vectors on any instruction set. */
    BYTE_LANES = 16,
    FEWEST_SPAN_LANES = 8 /* Narrower vectors are gathered about as fast as they are shuffled. */
};

/* For each point, the places that it reads and their weights. Both are [taps][stride], and the
 * stride is a multiple of TABLE_ALIGNMENT. The place -1 reads a zero. */
typedef struct tap_table {
    int32_t *places;
    void *weights; /* With one tap they may be NULL, and then any bits are just moved. */
    int64_t taps;
    int64_t points;
    int64_t stride;
} tap_table;

/* Rows of elements. They need not be aligned. */
typedef struct strided_rows {
    void *data;
    int64_t stride;
} strided_rows;

/* Each place is a row of the input, and each point one of the output. */
typedef struct row_sum_job {
    const tap_table *at;
    int64_t columns;
    strided_rows input;
    strided_rows output;
} row_sum_job;

/* Each place is an element of every row of the input, and each point one of the output's. The table
 * is read up to a whole vector. */
typedef struct element_sum_job {
    const tap_table *at;
    int64_t rows;
    const int64_t *input_rows; /* That each output row reads. With weights or no spans, it may be
                                  NULL for its own. */
    strided_rows input;
    strided_rows output;
    /* If the places of each vector of a tap lie close together, then shuffling a few loads is far
     * faster than a gather. Otherwise there are no spans. */
    const int32_t *span_starts; /* As [taps][stride / lanes]. */
    int64_t span_vectors;
    int64_t input_length; /* Each vector of a span starts before this. */
} element_sum_job;

/* Some points of an OP_SAMPLE. */
typedef struct sampling_job {
    sampler how;
    int rank;
    int64_t sizes[WINDOW_AXES];
    const void *positions[WINDOW_AXES];
    const void *factors; /* May be NULL. */
} sampling_job;

typedef struct bin_tap {
    int64_t offset;
    double weight;
} bin_tap;

/* One of a region's bins, along one axis. */
typedef struct bin_taps {
    bin_tap *taps;
    int64_t count;
    bool reads_zero; /* Another of its taps lies outside the image. */
} bin_taps;

/* Sums each pair of a bin's taps along the two axes, or takes the largest term. */
typedef struct region_job {
    bool takes_maximum;
    const bin_taps *bins[2];
    int64_t bin_counts[2];
    const void *input;
    int64_t channel_stride;
    int64_t channels;
    void *output; /* Dense, as [rows][columns][channels]. */
} region_job;

typedef struct interpolation_loops {
    int64_t lanes;
    void (*sum_rows)(const row_sum_job *job);
    void (*sum_elements)(const element_sum_job *job);
    /* In place, to whole numbers within the range. */
    void (*round_into)(void *elements, int64_t count, integer_range range);
    /* Fills the table, up to a whole vector. Places are row-major. */
    void (*list_taps)(const sampling_job *job, const tap_table *at);
    void (*pool_bins)(const region_job *job);
} interpolation_loops;

typedef struct vision_loops {
    const interpolation_loops *float32;
    const interpolation_loops *float64;
    /* As sum_elements(), for bytes with input rows and no weights. Its vectors have BYTE_LANES. */
    void (*pick_bytes)(const element_sum_job *job);
    const struct planar_loops *planar; /* See kernels/conv/planar/loops.h. */
} vision_loops;

static inline const interpolation_loops *interpolation_in(const simd *isa, onr_type type)
{
    return type == ONR_TYPE_FLOAT64 ? isa->vision->float64 : isa->vision->float32;
}

#endif
