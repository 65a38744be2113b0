/* Turns an image into a model's input, for inference and training alike: resize, crop, stretch,
 * mirror, normalise. */
#ifndef FORMATS_IMAGE_PREPROCESSING_H
#define FORMATS_IMAGE_PREPROCESSING_H

#include "base/tensor/tensor.h"

typedef struct image_size {
    int64_t height;
    int64_t width;
} image_size;

static inline bool image_sizes_match(image_size a, image_size b)
{
    return a.height == b.height && a.width == b.width;
}

/* What a recipe does to one image. */
typedef struct image_geometry {
    image_size source;
    image_size resized;
    image_size cropped;
    image_size result;
    int64_t top; /* Of the crop, in the resized image. */
    int64_t left;
    bool is_mirrored;
} image_geometry;

/* A height or width of 0 is allowed, and leaves that axis uncropped. */
onr_status image_recipe_check(const onr_picture_recipe *recipe);

/* With the crop in the centre. A side of `wanted` that is 0 is not stretched. */
onr_status image_find_geometry(const onr_picture_recipe *recipe, image_size source,
                               image_size wanted, image_geometry *geometry);

/* Recycles `batch` for this many results. */
onr_status image_recycle_batch(const onr_picture_recipe *recipe, int64_t rows, image_size size,
                               onr_type type, onr_tensor **batch);

/* Fills one row of such a batch. */
onr_status image_prepare(const onr_tensor *image, const onr_picture_recipe *recipe,
                         const image_geometry *geometry, onr_tensor *batch, int64_t row);

#endif
