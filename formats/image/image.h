/* Images, as uint8 tensors of [height, width, channels]. Each result is the caller's. */
#ifndef FORMATS_IMAGE_IMAGE_H
#define FORMATS_IMAGE_IMAGE_H

#include "base/tensor/tensor.h"

/* More than any camera gives. A file of a few bytes can claim far more. */
#define IMAGE_MAX_PIXELS ((int64_t)1 << 28)

typedef enum image_orientation {
    IMAGE_AS_STORED,
    IMAGE_UPRIGHT /* Turned as its EXIF or XMP data says, which is how viewers show it. */
} image_orientation;

/* Decodes an image into grey (1 channel), RGB (3) or RGBA (4). Transparency that isn't asked for
 * is dropped, and colour profiles are ignored. Bytes that are damaged, or in a format that no build
 * reads, give ONR_ERROR_FORMAT. */
onr_status image_decode(const void *bytes, size_t size, int channels, image_orientation orientation,
                        onr_tensor **image);

/* As onr_mask_load(). */
onr_status mask_decode(const void *bytes, size_t size, onr_tensor **mask);

/* Filters each channel by itself, alpha included, and widens the filter when shrinking. */
onr_status image_resize(const onr_tensor *source, int64_t height, int64_t width, onr_filter filter,
                        onr_tensor **image);

#endif
