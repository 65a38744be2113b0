/* OP_POOL_REGIONS, which pools regions of interest to a fixed number of bins: RoiAlign and
 * MaxRoiPool.
 *
 * Regions need different counts of samples. A kernel takes each as it comes, but the decomposition
 * has to pad them, and padding all to the largest count could cost many times the work. So it sorts
 * them into classes by their larger count: up to 2, up to 4 and so on, with no bound on the last.
 * The sizes of the classes depend on data, and are attributes of the node.
 *
 * Operands: x, then the fields of `regions`. Integers: the pooling, then the bins. Sizes: the
 * classes. */
#ifndef GRAPH_COMPOSITES_REGIONS_H
#define GRAPH_COMPOSITES_REGIONS_H

#include "graph/graph.h"

typedef enum region_pooling {
    /* The mean of evenly spaced bilinear samples. One within an element of the image reads its
     * edge, and any further out a zero. */
    REGION_MEAN_OF_SAMPLES,
    /* ONNX's maximum is over those samples' weighted taps, and not over their sums. */
    REGION_LARGEST_TAP,
    /* Of the elements that a bin touches, or zero if it has none in the image. */
    REGION_LARGEST_ELEMENT
} region_pooling;

/* All but the first are [2, regions], for y and x, in the type of the images. */
typedef struct regions {
    value images; /* int64 [regions]: the one that each is in. One out of range fails the run. */
    value first;  /* Where its first bin starts, in elements. */
    value bin;    /* The length of one. */
    value count;  /* Of a bin's samples, or a bound on its elements. */
} regions;

enum {
    REGION_CLASSES = 7,
    SIZES_PER_CLASS = 3 /* How many members it has, and their largest count along each axis. */
};

/* As int64 [REGION_CLASSES, SIZES_PER_CLASS]. An empty class's largest counts are 0 or less. */
value ir_region_classes(const regions *r);

/* From x [images, channels, height, width] to [regions, channels, bins...]. The classes are those
 * of ir_region_classes(), or else one that holds every region. */
value ir_pool_regions(value x, const regions *r, region_pooling pooling, const int64_t bins[2],
                      int class_count, const dim *classes);

#endif
