/* How Winograd convolution and its weight gradient cut images into patches (Winograd tiles). */
#ifndef KERNELS_CONV_WINOGRAD_PATCHES_H
#define KERNELS_CONV_WINOGRAD_PATCHES_H

#include "kernels/conv/geometry.h"

enum {
    /* Added to a stride, so that a patch's points map to different cache sets. */
    SKEW = MEMORY_ALIGNMENT / sizeof(float)
};

/* No transform overflows if a patch's points are within this. */
#define HIGHEST_POINT 1e34F

typedef struct patch_grid {
    window_geometry over;
    int64_t across; /* Patches in a row of an image. */
    int64_t down;
    int64_t count;
} patch_grid;

patch_grid patch_grid_of(window_geometry over, int64_t images);

/* A stride for this many floats or words: an odd number of cache lines, so that a patch's points
 * map to different cache sets. */
int64_t skewed(int64_t words);

/* Blocks of at most `limit` patches, for tasks that are each a block by a panel. */
int64_t count_patch_blocks(int64_t patches, int64_t limit, int64_t panels, int64_t threads);

/* The first output of a patch. */
typedef struct corner {
    int64_t image; /* In 3-D, each frame of the result counts as one. */
    int64_t y;
    int64_t x;
} corner;

corner patch_corner(const patch_grid *grid, int64_t patch);

/* Each lists a patch's pixels in a view, row by row, with `zeros` for those outside. `plane` is the
 * tap along the depth of a 3-D window, and otherwise 0. */
void patch_inputs(const patch_grid *grid, int64_t patch, int64_t plane, const view *input,
                  const float *zeros, const float **pixels);
void patch_outputs(const patch_grid *grid, int64_t patch, const view *output, const float *zeros,
                   const float **pixels);

#endif
