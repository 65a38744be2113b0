#include "base/error.h"
#include "formats/image/codecs.h"

#ifdef HAVE_LIBWEBP

#include <string.h>
#include <webp/decode.h>

#include "base/os/shared_library.h"
#include "formats/byte_order.h"

#define WEBP_FUNCTIONS(X) X(WebPGetInfo) X(WebPDecodeRGBAInto)

SHARED_LIBRARY(webp, WEBP_FUNCTIONS, "libwebp.so.7");

/* After a header, the file is a row of chunks: a name, a size, and contents padded to even length.
 */
static void find_orientation(const unsigned char *bytes, size_t size, stored_image *stored)
{
    enum {
        FIRST_CHUNK = 12,
        HEADER_SIZE = 8
    };
    for (size_t at = FIRST_CHUNK; at + HEADER_SIZE <= size;) {
        const unsigned char *chunk = bytes + at;
        const size_t length = read_little_endian(chunk + 4, 4);
        if (length > size - at - HEADER_SIZE) {
            return;
        }
        if (memcmp(chunk, "EXIF", 4) == 0) {
            stored->exif_orientation = exif_find_orientation(chunk + HEADER_SIZE, length);
        } else if (memcmp(chunk, "XMP ", 4) == 0) {
            stored->xmp_orientation = xmp_find_orientation(chunk + HEADER_SIZE, length);
        }
        at += HEADER_SIZE + length + length % 2;
    }
}

onr_status decode_webp(const unsigned char *bytes, size_t size, stored_image *stored)
{
    int width = 0;
    int height = 0;
    onr_status status = library_require(&webp_library, "WebP images need libwebp");
    if (status == ONR_OK && !webp.WebPGetInfo(bytes, size, &width, &height)) {
        status = fail(ONR_ERROR_FORMAT, "the WebP is damaged: its header makes no sense");
    }
    if (status == ONR_OK) {
        status = image_allocate(height, width, 4, &stored->pixels);
    }
    if (status == ONR_OK && !webp.WebPDecodeRGBAInto(bytes, size, stored->pixels->data,
                                                     tensor_bytes(stored->pixels), 4 * width)) {
        status = fail(ONR_ERROR_FORMAT, "the WebP is damaged, or is an animation");
    }
    find_orientation(bytes, size, stored);
    return status;
}

#else

onr_status decode_webp(const unsigned char *bytes, size_t size, stored_image *stored)
{
    (void)bytes;
    (void)size;
    (void)stored;
    return fail(ONR_ERROR_UNSUPPORTED, "this build cannot read WebP: it was made without libwebp");
}

#endif
