/* Interpolation in images, spelled out in primitives, for the decompositions of the composites that
 * sample them.
 *
 * A point is read as a weighted sum of a few elements, its taps. A tap that lies outside the image
 * has the *place* (index) -1, and reads a zero rather than some element with no weight, which could
 * be an infinity. The channels come last, so that one index moves all of them. */
#ifndef GRAPH_COMPOSITES_TAPS_H
#define GRAPH_COMPOSITES_TAPS_H

#include "graph/build.h"

enum {
    /* The kernels number an image's pixels in 32 bits, with room to spare. The builders decompose a
     * node whose image has more. */
    MOST_PLACES = 1 << 27
};

/* Both are [points..., taps]. */
typedef struct taps {
    value places;  /* int64, in row-major order over the axes that have been crossed. */
    value weights; /* NULL if the elements are just gathered. */
} taps;

/* Whether there are too many of these for the kernels. It may record a guard. */
bool exceeds_most_places(dim count);

/* x between two bounds, with a derivative of zero at them. A NaN stays. */
value clamp_with_flat_bounds(value x, value low, value high);

/* Keys's cubic kernel, at a distance of zero or more. */
value cubic_weight(value distance, double a);

/* Whole numbers of any type as places along an axis of this size. NaN lies outside. */
value places_along(value whole, dim size);

/* Places over one more axis, which has this size and the places `inner`. */
value nested_places(value outer, value inner, dim size);

/* The two elements around each position. At a whole position the derivative is the one from the
 * right. */
taps linear_taps(value positions, dim size);

/* Each pair of a tap of `outer` and one of `inner`, which lies along one more axis of this size.
 * Their points broadcast together. `outer` may be all NULL, for no axes. */
taps cross_taps(taps outer, taps inner, dim size);

/* x with its axes from `first` on merged into one. */
value merge_axes_from(value x, int first);

/* From x [images, channels, space...] to [points..., taps, channels]. `images` broadcasts against
 * the places, and says which image each is in. */
value read_taps(value x, value images, value places);

/* The same times the weights, and reduced by `op` to [points..., channels]. */
value reduce_taps(opcode op, value x, value images, taps at);

#endif
