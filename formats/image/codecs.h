/* What image.c asks of the decoder of each format. */
#ifndef FORMATS_IMAGE_CODECS_H
#define FORMATS_IMAGE_CODECS_H

#include "formats/image/image.h"

/* An image as its file holds it. It starts zeroed but for `keeps_numbers`, and the caller releases
 * `pixels` even after a failure. */
typedef struct stored_image {
    onr_tensor *pixels;   /* Grey, grey and alpha, RGB or RGBA. */
    int exif_orientation; /* From 1 to 8, or 0 if there is none. */
    int xmp_orientation;  /* The same. It counts only if there is no other. */

    /* For PNG alone: the samples stay as they are stored, be they indices or 16 bits wide. */
    bool keeps_numbers;
    int sample_bytes;
} stored_image;

onr_status decode_png(const unsigned char *bytes, size_t size, stored_image *stored);
onr_status decode_jpeg(const unsigned char *bytes, size_t size, stored_image *stored);
onr_status decode_bmp(const unsigned char *bytes, size_t size, stored_image *stored);
onr_status decode_pnm(const unsigned char *bytes, size_t size, stored_image *stored);
onr_status decode_tiff(const unsigned char *bytes, size_t size, stored_image *stored);
onr_status decode_webp(const unsigned char *bytes, size_t size, stored_image *stored);
onr_status decode_jpeg2000(const unsigned char *bytes, size_t size, stored_image *stored);

/* A sample between 0 and `highest`, scaled to a byte. */
static inline unsigned char sample_to_byte(uint64_t sample, uint64_t highest)
{
    return (unsigned char)((sample * 255 + highest / 2) / highest);
}

/* Holds the size to IMAGE_MAX_PIXELS. The pixels are not zeroed. */
onr_status image_allocate(int64_t height, int64_t width, int64_t channels, onr_tensor **image);

/* The orientation in a block of EXIF data, which is laid out as TIFF after any label, or in a
 * packet of XMP; 0 if it has no valid one. */
int exif_find_orientation(const unsigned char *bytes, size_t size);
int xmp_find_orientation(const unsigned char *bytes, size_t size);

#endif
