/* Interpolation: weighted sums of a few elements (the taps), as in resizing an image or sampling
 * between its pixels. */
#ifndef GRAPH_COMPOSITES_RESAMPLING_H
#define GRAPH_COMPOSITES_RESAMPLING_H

#include "graph/graph.h"

/* ---- OP_RESAMPLE ----
 *
 * Operands: x, the places for each of one or two axes, then any weights for each. Integers: the
 * axes. */

enum {
    MOST_PAIRED_TAPS = 4 /* Along either axis of a node that has two. */
};

/* An axis of x, and the points that replace it. */
typedef struct resampled_axis {
    int axis;
    /* int64 [taps, points]. Each lies inside the axis, or is -1 for a tap that reads a zero. */
    value places;
    /* Of that shape, in the floating type to compute in. If NULL for one axis it is for all: there
     * is one tap, which is never -1, and elements of any type are just gathered. */
    value weights;
} resampled_axis;

/* The axes differ. The result has the type of x; an integer is rounded to nearest, and
 * saturates. */
value ir_resample(value x, int count, const resampled_axis *axes);

/* Of an OP_RESAMPLE. */
resampled_axis resampled_axis_of(value n, int index);

/* The least and the greatest finite value of an integer type. */
typedef struct integer_range {
    double lowest;
    double highest;
} integer_range;

integer_range range_of_integers(onr_type type);

/* ---- OP_SAMPLE ----
 *
 * Operands: x, the positions along each spatial axis, then any factors. Integers: the sampler. */

typedef enum sampling_mode {
    SAMPLE_LINEAR,
    SAMPLE_NEAREST,
    SAMPLE_CUBIC
} sampling_mode;

typedef enum sampling_padding {
    PAD_WITH_ZEROS,
    PAD_WITH_BORDER,
    PAD_BY_REFLECTION
} sampling_padding;

typedef struct sampler {
    sampling_mode mode;
    sampling_padding padding;
    bool aligns_corners; /* Reflection is about the outermost pixels' centres, not their edges. */
} sampler;

#define SAMPLE_CUBIC_COEFFICIENT (-0.75)

/* From x [images, channels, space...] to [images, channels, points]. The positions, in pixels, and
 * the factors that scale each point are [images, points], in the type of x. `factors` may be NULL.
 * The nearest mode takes none, and x may then be of any type. */
value ir_sample(value x, const value *positions, value factors, const sampler *how);

sampler sampler_of(value n);

#endif
