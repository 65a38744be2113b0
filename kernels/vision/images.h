/* The images that a kernel reads at scattered pixels: view 1 of its call.
 *
 * Whole vectors of channels are several times cheaper to read than single elements, but transposing
 * a large image for a few reads is dearer still. So that choice is made when the sizes are known.
 */
#ifndef KERNELS_VISION_IMAGES_H
#define KERNELS_VISION_IMAGES_H

#include "kernels/lowerings.h"

enum {
    FEW_CHANNELS = 8 /* With fewer, a vector of channels is mostly empty. */
};

/* How they are read. Pixels are in row-major order. */
typedef struct images {
    bool are_transposed; /* To the start of the scratch memory, in each run. */
    int64_t bytes;       /* That this takes there, rounded up to keep the rest aligned. */
    int64_t image_stride;
    int64_t channel_stride;
    int64_t pixel_stride;
} images;

/* x dense, either row-major or channels-last. */
placement lower_images(lowering *l, value x);

/* `reads` is about how many pixels are read in all, and `points` how many the result has. */
images images_bind(const kernel_call *call, double reads, double points);

/* Returns their first element. */
const void *images_prepare(const kernel_call *call, const images *how);

#endif
