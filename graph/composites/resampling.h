/* Interpolation: weighted sums of a few rows (the taps), as in resizing an image or sampling
 * between its pixels. `places` are int64 indices, and `weights` have their shape and the type of
 * x. */
#ifndef GRAPH_COMPOSITES_RESAMPLING_H
#define GRAPH_COMPOSITES_RESAMPLING_H

#include "graph/graph.h"

enum {
    MOST_SAMPLE_TAPS = 4
};

/* Replaces one axis of x by the points of `places` [points, taps], which must lie inside it, or be
 * -1 for a tap that reads a zero. Without weights, the places are [points], none is -1, and the
 * elements are just gathered. */
value ir_resample(value x, int axis, value places, value weights);

/* From x [images, height, width, channels] to [images, points, channels]. Places and weights are
 * [images, points, taps], first for the rows and then for the columns, with MOST_SAMPLE_TAPS at
 * most. A point sums over each pair of their taps. The place -1 lies outside, and reads a zero. */
value ir_sample(value x, const value places[2], const value weights[2]);

#endif
