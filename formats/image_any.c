#include "formats/image_any.h"

#include <string.h>

#include "base/error.h"

typedef struct signature {
    size_t offset;
    const char *bytes;
    size_t size;
    onr_status (*decode)(const unsigned char *bytes, size_t size, stored_image *stored);
} signature;

#define BYTES(literal) literal, sizeof(literal) - 1

static const signature signatures[] = {
    {0, BYTES("\x89PNG"), decode_png},
    {0, BYTES("\xff\xd8\xff"), decode_jpeg},
    {0, BYTES("\xff\x4f\xff\x51"), decode_jpeg2000},
    {4, BYTES("jP  \r\n"), decode_jpeg2000},
    {8, BYTES("WEBPVP8"), decode_webp},
    {0, BYTES("II*\0"), decode_tiff},
    {0, BYTES("II+\0"), decode_tiff},
    {0, BYTES("MM\0*"), decode_tiff},
    {0, BYTES("MM\0+"), decode_tiff},
    {0, BYTES("BM"), decode_bmp},
    {0, BYTES("P"), decode_pnm},
};

static onr_status decode_stored(const unsigned char *bytes, size_t size, stored_image *stored)
{
    for (const signature *s = signatures; s < signatures + COUNT_OF(signatures); s++) {
        if (size >= s->offset + s->size && memcmp(bytes + s->offset, s->bytes, s->size) == 0) {
            return s->decode(bytes, size, stored);
        }
    }
    return fail(ONR_ERROR_FORMAT, "not a picture in any format that is known");
}

static void convert_channels(const onr_tensor *stored, onr_tensor *image)
{
    const bool is_colour = stored->shape[2] >= 3;
    const unsigned char *source = stored->data;
    unsigned char *target = image->data;
    for (int64_t i = 0; i < image->shape[0] * image->shape[1]; i++, source += stored->shape[2]) {
        if (is_colour && image->shape[2] == 1) {
            /* ITU-R BT.601's weights, in sixteen bits. */
            *target++ = (19595 * source[0] + 38470 * source[1] + 7471 * source[2] + 32768) >> 16;
            continue;
        }
        for (int channel = 0; channel < image->shape[2]; channel++) {
            *target++ = source[is_colour ? channel : 0];
        }
    }
}

onr_status image_decode_any(const void *bytes, size_t size, int channels, onr_tensor **image)
{
    *image = NULL;
    stored_image stored = {0};
    onr_status status = decode_stored(bytes, size, &stored);
    if (status == ONR_OK && stored.pixels->shape[2] == channels) {
        *image = stored.pixels;
        return ONR_OK;
    }
    if (status == ONR_OK) {
        status = image_allocate(stored.pixels->shape[0], stored.pixels->shape[1], channels, image);
    }
    if (status == ONR_OK) {
        convert_channels(stored.pixels, *image);
    }
    onr_tensor_release(stored.pixels);
    return status;
}
