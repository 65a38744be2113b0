#include "base/error.h"
#include "formats/image_codecs.h"

#ifdef HAVE_LIBWEBP

#include <webp/decode.h>

#include "formats/loaded_library.h"

#define WEBP_FUNCTIONS(X) X(WebPGetInfo) X(WebPDecodeRGBAInto)

LOADED_LIBRARY(webp, WEBP_FUNCTIONS, "libwebp.so.7");

onr_status decode_webp(const unsigned char *bytes, size_t size, stored_image *stored)
{
    int width = 0;
    int height = 0;
    onr_status status = library_require(&webp_library, "WebP pictures need libwebp");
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
