#include "formats/image/image.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "formats/byte_order.h"
#include "formats/image/codecs.h"

typedef struct image_format {
    const char *name;
    size_t offset;
    const char *signature;
    size_t signature_size;
    onr_status (*decode)(const unsigned char *bytes, size_t size, stored_image *stored);
} image_format;

#define SIGNATURE(literal) literal, sizeof(literal) - 1

/* Those with no decoder are here so that the refusal can name them. */
static const image_format formats[] = {
    {"PNG", 0, SIGNATURE("\x89PNG"), decode_png},
    {"JPEG", 0, SIGNATURE("\xff\xd8\xff"), decode_jpeg},
    {"JPEG 2000", 0, SIGNATURE("\xff\x4f\xff\x51"), decode_jpeg2000},
    {"JPEG 2000", 4, SIGNATURE("jP  \r\n"), decode_jpeg2000},
    {"WebP", 8, SIGNATURE("WEBPVP8"), decode_webp},
    {"TIFF", 0, SIGNATURE("II*\0"), decode_tiff},
    {"TIFF", 0, SIGNATURE("II+\0"), decode_tiff},
    {"TIFF", 0, SIGNATURE("MM\0*"), decode_tiff},
    {"TIFF", 0, SIGNATURE("MM\0+"), decode_tiff},
    {"BMP", 0, SIGNATURE("BM"), decode_bmp},
    {"PNM", 0, SIGNATURE("P"), decode_pnm},
    {"GIF", 0, SIGNATURE("GIF8"), NULL},
    {"HEIC", 4, SIGNATURE("ftypheic"), NULL},
    {"AVIF", 4, SIGNATURE("ftypavif"), NULL},
};

static const image_format *find_format(const unsigned char *bytes, size_t size)
{
    for (size_t index = 0; index < COUNT_OF(formats); index++) {
        const image_format *format = &formats[index];
        if (size >= format->offset + format->signature_size &&
            memcmp(bytes + format->offset, format->signature, format->signature_size) == 0) {
            return format;
        }
    }
    return NULL;
}

onr_status image_allocate(int64_t height, int64_t width, int64_t channels, onr_tensor **image)
{
    *image = NULL;
    int64_t pixels = 0;
    if (__builtin_mul_overflow(height, width, &pixels) || pixels > IMAGE_MAX_PIXELS) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "an image %" PRId64 " wide and %" PRId64 " high is past the limit of %" PRId64
                    " pixels",
                    width, height, IMAGE_MAX_PIXELS);
    }
    return tensor_allocate(ONR_TYPE_UINT8, 3, (const int64_t[]){height, width, channels}, image);
}

/* ---- Orientation ---- */

static int valid_orientation(uint64_t number)
{
    return number <= 8 ? (int)number : 0;
}

/* An entry is a tag, a type, a count and a value. The standard asks for a short integer. */
static int read_orientation_entry(const unsigned char *entry, bool is_big_endian)
{
    enum {
        TYPE_LONG = 4,
        TYPE_SIGNED_LONG = 9
    };
    const uint64_t type = read_in_order(entry + 2, 2, is_big_endian);
    const int size = type == TYPE_LONG || type == TYPE_SIGNED_LONG ? 4 : 2;
    return valid_orientation(read_in_order(entry + 8, size, is_big_endian));
}

int exif_find_orientation(const unsigned char *bytes, size_t size)
{
    enum {
        HEADER_SIZE = 8,
        ENTRY_SIZE = 12,
        ORIENTATION_TAG = 0x112
    };
    static const char label[] = "Exif\0";
    while (size >= sizeof label && memcmp(bytes, label, sizeof label) == 0) {
        bytes += sizeof label;
        size -= sizeof label;
    }
    if (size < HEADER_SIZE) {
        return 0;
    }
    bool is_big_endian = bytes[0] == 'M';
    size_t directory = read_in_order(bytes + 4, 4, is_big_endian);
    if (directory > size - 2) {
        return 0;
    }
    size_t count = read_in_order(bytes + directory, 2, is_big_endian);
    for (size_t at = directory + 2; count > 0 && size - at >= ENTRY_SIZE;
         at += ENTRY_SIZE, count--) {
        if (read_in_order(bytes + at, 2, is_big_endian) == ORIENTATION_TAG) {
            return read_orientation_entry(bytes + at, is_big_endian);
        }
    }
    return 0;
}

int xmp_find_orientation(const unsigned char *bytes, size_t size)
{
    static const char *const openings[] = {"tiff:Orientation=\"", "tiff:Orientation='",
                                           "<tiff:Orientation>"};
    for (size_t index = 0; index < COUNT_OF(openings); index++) {
        const size_t length = strlen(openings[index]);
        const unsigned char *found =
            size > length ? memmem(bytes, size - 1, openings[index], length) : NULL;
        if (found) {
            return valid_orientation((uint64_t)found[length] - '0');
        }
    }
    return 0;
}

/* How the upright image reads the stored one, by EXIF's number. */
typedef struct turn {
    bool reverses_rows;
    bool reverses_columns;
    bool transposes;
} turn;

static const turn turns[] = {
    [2] = {false, true, false}, [3] = {true, true, false}, [4] = {true, false, false},
    [5] = {false, false, true}, [6] = {true, false, true}, [7] = {true, true, true},
    [8] = {false, true, true},
};

/* ---- Channels ---- */

/* ITU-R BT.601's weights, in sixteen bits. */
static unsigned char luma(const unsigned char *rgb)
{
    return (unsigned char)((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
}

static void convert_pixel(const unsigned char *source, int64_t source_channels,
                          unsigned char *target, int64_t channels)
{
    bool is_colour = source_channels >= 3;
    if (channels == 1) {
        target[0] = is_colour ? luma(source) : source[0];
        return;
    }
    for (int channel = 0; channel < 3; channel++) {
        target[channel] = source[is_colour ? channel : 0];
    }
    if (channels == 4) {
        target[3] = source_channels % 2 == 0 ? source[source_channels - 1] : 255;
    }
}

static onr_status arrange(const onr_tensor *stored, turn how, int channels, onr_tensor **image)
{
    int64_t rows = stored->shape[0];
    int64_t columns = stored->shape[1];
    onr_status status = how.transposes ? image_allocate(columns, rows, channels, image)
                                       : image_allocate(rows, columns, channels, image);
    if (status != ONR_OK) {
        return status;
    }
    const unsigned char *source = stored->data;
    unsigned char *target = (*image)->data;
    for (int64_t row = 0; row < rows; row++) {
        int64_t y = how.reverses_rows ? rows - 1 - row : row;
        for (int64_t column = 0; column < columns; column++, source += stored->shape[2]) {
            int64_t x = how.reverses_columns ? columns - 1 - column : column;
            int64_t pixel = how.transposes ? x * rows + y : y * columns + x;
            convert_pixel(source, stored->shape[2], target + pixel * channels, channels);
        }
    }
    return ONR_OK;
}

onr_status image_decode(const void *bytes, size_t size, int channels, image_orientation orientation,
                        onr_tensor **image)
{
    *image = NULL;
    if (channels != 1 && channels != 3 && channels != 4) {
        return fail(ONR_ERROR_ARGUMENT, "an image has 1, 3 or 4 channels, not %d", channels);
    }
    const image_format *format = find_format(bytes, size);
    if (!format) {
        return fail(ONR_ERROR_FORMAT, "%s",
                    size ? "not a PNG, JPEG, BMP, PNM, TIFF, WebP or JPEG 2000 image"
                         : "the file is empty");
    }
    if (!format->decode) {
        return fail(ONR_ERROR_FORMAT, "%s images are not supported; convert it to PNG or JPEG",
                    format->name);
    }
    stored_image stored = {0};
    onr_status status = format->decode(bytes, size, &stored);
    const int stated = stored.exif_orientation ? stored.exif_orientation : stored.xmp_orientation;
    const int number = orientation == IMAGE_UPRIGHT ? stated : 0;
    if (status == ONR_OK && number <= 1 && stored.pixels->shape[2] == channels) {
        *image = onr_tensor_retain(stored.pixels);
    } else if (status == ONR_OK) {
        status = arrange(stored.pixels, turns[number], channels, image);
    }
    onr_tensor_release(stored.pixels);
    return status;
}

/* ---- Masks ---- */

/* Leaves one channel. The bytes of a sample are in big-endian order. */
static onr_status keep_class_numbers(const stored_image *stored)
{
    onr_tensor *pixels = stored->pixels;
    unsigned char *bytes = pixels->data;
    const int64_t depth = pixels->shape[2];
    for (int64_t i = 0; i < pixels->count / depth; i++) {
        const unsigned char *pixel = bytes + i * depth;
        const int size = stored->sample_bytes;
        if (memcmp(pixel, pixel + size, (size_t)(depth - size)) != 0) {
            return fail(ONR_ERROR_FORMAT,
                        "the mask has colours; save it with a palette, or with grey class numbers");
        }
        if (size > 1 && pixel[0] != 0) {
            return fail(ONR_ERROR_UNSUPPORTED, "the mask has a class number above 255");
        }
        bytes[i] = pixel[size - 1];
    }
    pixels->count /= depth;
    pixels->shape[2] = 1;
    return ONR_OK;
}

onr_status mask_decode(const void *bytes, size_t size, onr_tensor **mask)
{
    *mask = NULL;
    const image_format *format = find_format(bytes, size);
    if (!format || format->decode != decode_png) {
        return fail(ONR_ERROR_FORMAT, "a mask must be a PNG, which keeps its numbers exactly");
    }
    stored_image stored = {.keeps_numbers = true};
    onr_status status = decode_png(bytes, size, &stored);
    status = status == ONR_OK ? keep_class_numbers(&stored) : status;
    const int number = stored.exif_orientation ? stored.exif_orientation : stored.xmp_orientation;
    status = status == ONR_OK ? arrange(stored.pixels, turns[number], 1, mask) : status;
    if (*mask) {
        (*mask)->rank = 2;
    }
    onr_tensor_release(stored.pixels);
    return status;
}
