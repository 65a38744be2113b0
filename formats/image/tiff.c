/* The first image of a TIFF file. */
#include "base/error.h"
#include "formats/image/codecs.h"

#ifdef HAVE_LIBTIFF

#include <stdio.h>
#include <tiffio.h>

#include "base/os/shared_library.h"
#include "formats/byte_cursor.h"
#include "formats/byte_order.h"

/* clang-format off */
#define TIFF_FUNCTIONS(X) \
    X(TIFFOpenOptionsAlloc) X(TIFFOpenOptionsFree) X(TIFFOpenOptionsSetMaxSingleMemAlloc) \
    X(TIFFOpenOptionsSetErrorHandlerExtR) X(TIFFOpenOptionsSetWarningHandlerExtR) \
    X(TIFFClientOpenExt) X(TIFFClose) X(TIFFGetField) X(TIFFSetField) X(TIFFReadRGBAImageOriented)
/* clang-format on */

SHARED_LIBRARY(tiff, TIFF_FUNCTIONS, "libtiff.so.6");

static tmsize_t read_bytes(thandle_t cursor, void *target, tmsize_t size)
{
    return size < 0 ? -1 : (tmsize_t)cursor_read(cursor, target, (size_t)size);
}

static tmsize_t refuse_to_write(thandle_t cursor, void *source, tmsize_t size)
{
    (void)cursor;
    (void)source;
    (void)size;
    return -1;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence)
{
    return cursor_seek(handle, offset, whence);
}

static int close_nothing(thandle_t cursor)
{
    (void)cursor;
    return 0;
}

static toff_t size_of_file(thandle_t cursor)
{
    return ((const byte_cursor *)cursor)->size;
}

/* Returning 1 keeps a message from the process's own handler, which prints. */
static int drop_message(TIFF *file, void *unused, const char *place, const char *format,
                        va_list arguments)
{
    (void)file;
    (void)unused;
    (void)place;
    (void)format;
    (void)arguments;
    return 1;
}

/* When libjpeg has lost pixels and made them up, libtiff passes that on as no more than a warning.
 */
static int note_lost_pixels(TIFF *file, void *has_lost, const char *place, const char *format,
                            va_list arguments) PRINTF_LIKE(4, 0);

static int note_lost_pixels(TIFF *file, void *has_lost, const char *place, const char *format,
                            va_list arguments)
{
    (void)file;
    char message[256];
    (void)vsnprintf(message, sizeof message, format, arguments);
    *(bool *)has_lost |= place && strcmp(place, "JPEGLib") == 0 &&
                         (strstr(message, "remature end") || strstr(message, "bad Huffman code") ||
                          strstr(message, "instead of RST"));
    return 1;
}

/* libtiff would turn the image, and multiply its colours by an alpha that is not in them yet. */
static void ask_for_stored_pixels(TIFF *file)
{
    uint16_t count = 0;
    const uint16_t *kinds = NULL;
    if (tiff.TIFFGetField(file, TIFFTAG_EXTRASAMPLES, &count, &kinds) && count == 1) {
        (void)tiff.TIFFSetField(file, TIFFTAG_EXTRASAMPLES, 1, &(uint16_t){EXTRASAMPLE_ASSOCALPHA});
    }
    (void)tiff.TIFFSetField(file, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
}

static onr_status read_pixels(TIFF *file, stored_image *stored)
{
    uint32_t width = 0;
    uint32_t height = 0;
    (void)tiff.TIFFGetField(file, TIFFTAG_IMAGEWIDTH, &width);
    (void)tiff.TIFFGetField(file, TIFFTAG_IMAGELENGTH, &height);
    onr_status status = image_allocate(height, width, 4, &stored->pixels);
    if (status != ONR_OK) {
        return status;
    }
    uint16_t orientation = 0;
    (void)tiff.TIFFGetField(file, TIFFTAG_ORIENTATION, &orientation);
    stored->exif_orientation = orientation <= ORIENTATION_LEFTBOT ? orientation : 0;
    uint32_t xmp_size = 0;
    const unsigned char *xmp = NULL;
    if (tiff.TIFFGetField(file, TIFFTAG_XMLPACKET, &xmp_size, &xmp)) {
        stored->xmp_orientation = xmp_find_orientation(xmp, xmp_size);
    }
    ask_for_stored_pixels(file);
    uint32_t *words = stored->pixels->data;
    if (!tiff.TIFFReadRGBAImageOriented(file, width, height, words, ORIENTATION_TOPLEFT, true)) {
        return fail(ONR_ERROR_FORMAT, "the TIFF is damaged, or its samples are not colours");
    }
    /* Red is a word's lowest byte. */
    for (int64_t i = 0; HOST_IS_BIG_ENDIAN && i < stored->pixels->count / 4; i++) {
        words[i] = __builtin_bswap32(words[i]);
    }
    return ONR_OK;
}

onr_status decode_tiff(const unsigned char *bytes, size_t size, stored_image *stored)
{
    onr_status status = library_require(&tiff_library, "TIFF images need libtiff");
    if (status != ONR_OK) {
        return status;
    }
    TIFFOpenOptions *options = tiff.TIFFOpenOptionsAlloc();
    if (!options) {
        return fail_memory();
    }
    tiff.TIFFOpenOptionsSetMaxSingleMemAlloc(options, 4 * IMAGE_MAX_PIXELS);
    tiff.TIFFOpenOptionsSetErrorHandlerExtR(options, drop_message, NULL);
    bool has_lost_pixels = false;
    tiff.TIFFOpenOptionsSetWarningHandlerExtR(options, note_lost_pixels, &has_lost_pixels);
    byte_cursor cursor = {bytes, size, 0};
    TIFF *file = tiff.TIFFClientOpenExt("", "rm", &cursor, read_bytes, refuse_to_write, seek,
                                        close_nothing, size_of_file, NULL, NULL, options);
    tiff.TIFFOpenOptionsFree(options);
    if (!file) {
        return fail(ONR_ERROR_FORMAT, "the TIFF is damaged: it has no valid directory");
    }
    status = read_pixels(file, stored);
    tiff.TIFFClose(file);
    return has_lost_pixels
               ? fail(ONR_ERROR_FORMAT, "the TIFF is damaged: some of its JPEG data is lost")
               : status;
}

#else

onr_status decode_tiff(const unsigned char *bytes, size_t size, stored_image *stored)
{
    (void)bytes;
    (void)size;
    (void)stored;
    return fail(ONR_ERROR_UNSUPPORTED, "this build cannot read TIFF: it was made without libtiff");
}

#endif
