/* Pictures in all the formats that ONNX's ImageDecoder names. */
#ifndef FORMATS_IMAGE_ANY_H
#define FORMATS_IMAGE_ANY_H

#include "formats/image_codecs.h"

/* As image_decode(), as they are stored, for 1 or 3 channels. Bytes that are damaged or of another
 * format give ONR_ERROR_FORMAT. */
onr_status image_decode_any(const void *bytes, size_t size, int channels, onr_tensor **image);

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

#endif
