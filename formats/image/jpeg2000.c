/* JPEG 2000, as a bare code stream or in a JP2 file. OpenJPEG is silent unless given handlers. */
#include "base/error.h"
#include "formats/image/codecs.h"

#ifdef HAVE_OPENJPEG

#include <math.h>
#include <openjpeg.h>

#include "base/arithmetic.h"
#include "base/os/shared_library.h"
#include "formats/byte_cursor.h"
#include "formats/byte_order.h"

enum {
    STREAM_BUFFER_SIZE = 1 << 16,
    MOST_COMPONENTS = 4,
    MOST_TILES = 4096
};

/* clang-format off */
#define OPENJPEG_FUNCTIONS(X) \
    X(opj_stream_create) X(opj_stream_destroy) X(opj_stream_set_user_data) \
    X(opj_stream_set_user_data_length) X(opj_stream_set_read_function) \
    X(opj_stream_set_skip_function) X(opj_stream_set_seek_function) \
    X(opj_create_decompress) X(opj_destroy_codec) X(opj_set_default_decoder_parameters) \
    X(opj_setup_decoder) X(opj_read_header) X(opj_decode) X(opj_end_decompress) X(opj_image_destroy)
/* clang-format on */

SHARED_LIBRARY(openjpeg, OPENJPEG_FUNCTIONS, "libopenjp2.so.7");

static OPJ_SIZE_T read_bytes(void *target, OPJ_SIZE_T size, void *cursor)
{
    size_t count = cursor_read(cursor, target, size);
    return count > 0 ? count : (OPJ_SIZE_T)-1;
}

static OPJ_OFF_T skip_bytes(OPJ_OFF_T count, void *cursor)
{
    ((byte_cursor *)cursor)->position += (uint64_t)count;
    return count;
}

static OPJ_BOOL seek(OPJ_OFF_T position, void *cursor)
{
    ((byte_cursor *)cursor)->position = (uint64_t)position;
    return OPJ_TRUE;
}

/* ---- Pixels ---- */

static bool is_readable(const opj_image_comp_t *plane)
{
    return plane->data && plane->w > 0 && plane->h > 0 && plane->dx > 0 && plane->dy > 0 &&
           plane->prec >= 1 && plane->prec <= 31;
}

/* A plane may have fewer samples than the image has pixels. */
static unsigned char sample_at(const opj_image_t *image, int64_t channel, int64_t y, int64_t x)
{
    const opj_image_comp_t *plane = &image->comps[channel];
    const int64_t row = smaller(y * image->comps[0].dy / plane->dy, plane->h - 1);
    const int64_t column = smaller(x * image->comps[0].dx / plane->dx, plane->w - 1);
    const int64_t highest = ((int64_t)1 << plane->prec) - 1;
    int64_t sample = plane->data[row * plane->w + column] + (plane->sgnd ? highest / 2 + 1 : 0);
    return sample_to_byte((uint64_t)larger(0, smaller(sample, highest)), (uint64_t)highest);
}

/* From ITU-R BT.601's luma and colour differences, in place. */
static void convert_to_rgb(unsigned char *pixel)
{
    const double blue = pixel[1] - 128;
    const double red = pixel[2] - 128;
    const double rgb[] = {pixel[0] + 1.402 * red, pixel[0] - 0.344136 * blue - 0.714136 * red,
                          pixel[0] + 1.772 * blue};
    for (int channel = 0; channel < 3; channel++) {
        pixel[channel] = (unsigned char)larger(0, smaller(lround(rgb[channel]), 255));
    }
}

static onr_status copy_pixels(const opj_image_t *image, onr_tensor **pixels)
{
    const int64_t channels = larger(smaller(image->numcomps, 4), 1);
    for (int64_t channel = 0; channel < channels; channel++) {
        if (image->numcomps == 0 || !is_readable(&image->comps[channel])) {
            return fail(ONR_ERROR_FORMAT, "the JPEG 2000 is damaged: a component is missing");
        }
    }
    if (image->color_space == OPJ_CLRSPC_CMYK || image->color_space == OPJ_CLRSPC_EYCC) {
        return fail(ONR_ERROR_UNSUPPORTED, "JPEG 2000 in CMYK or e-YCC is not supported");
    }
    onr_status status = image_allocate(image->comps[0].h, image->comps[0].w, channels, pixels);
    for (int64_t i = 0; status == ONR_OK && i < (*pixels)->count / channels; i++) {
        unsigned char *pixel = (unsigned char *)(*pixels)->data + i * channels;
        for (int64_t channel = 0; channel < channels; channel++) {
            pixel[channel] =
                sample_at(image, channel, i / image->comps[0].w, i % image->comps[0].w);
        }
        if (channels >= 3 && image->color_space == OPJ_CLRSPC_SYCC) {
            convert_to_rgb(pixel);
        }
    }
    return status;
}

/* ---- Decoding ---- */

/* OpenJPEG allocates for each tile and component before it shows their numbers. So they are read
 * from every SIZ segment that might begin the code stream. */
static bool is_within_limits(const unsigned char *bytes, size_t size)
{
    static const unsigned char start[] = {0xff, 0x4f, 0xff, 0x51};
    enum {
        EXTENT_AT = 8,
        TILE_SIZE_AT = 24,
        TILE_OFFSET_AT = 32,
        COMPONENTS_AT = 40,
        SEGMENT_SIZE = 42
    };
    for (size_t at = 0; at + SEGMENT_SIZE <= size; at++) {
        if (memcmp(bytes + at, start, sizeof start) != 0) {
            continue;
        }
        int64_t tiles = 1;
        for (const unsigned char *axis = bytes + at; axis <= bytes + at + 4; axis += 4) {
            const int64_t span = (int64_t)read_in_order(axis + EXTENT_AT, 4, true) -
                                 (int64_t)read_in_order(axis + TILE_OFFSET_AT, 4, true);
            const int64_t side = larger((int64_t)read_in_order(axis + TILE_SIZE_AT, 4, true), 1);
            tiles *= smaller(divide_up(larger(span, 0), side), MOST_TILES + 1);
        }
        if (tiles > MOST_TILES ||
            (int64_t)read_in_order(bytes + at + COMPONENTS_AT, 2, true) > MOST_COMPONENTS) {
            return false;
        }
    }
    return true;
}

static onr_status fail_for_limits(void)
{
    return fail(ONR_ERROR_UNSUPPORTED,
                "the JPEG 2000 is past the limit of %d pixels, %d tiles or %d components",
                (int)IMAGE_MAX_PIXELS, MOST_TILES, MOST_COMPONENTS);
}

static onr_status read_image(opj_codec_t *codec, opj_stream_t *stream, opj_image_t **image)
{
    opj_dparameters_t parameters;
    openjpeg.opj_set_default_decoder_parameters(&parameters);
    if (!openjpeg.opj_setup_decoder(codec, &parameters) ||
        !openjpeg.opj_read_header(stream, codec, image)) {
        return fail(ONR_ERROR_FORMAT, "the JPEG 2000 is damaged: its header makes no sense");
    }
    const opj_image_t *claimed = *image;
    uint64_t area = (uint64_t)(claimed->x1 - claimed->x0) * (claimed->y1 - claimed->y0);
    if (area > IMAGE_MAX_PIXELS || claimed->numcomps > MOST_COMPONENTS) {
        return fail_for_limits();
    }
    if (!openjpeg.opj_decode(codec, stream, *image) ||
        !openjpeg.opj_end_decompress(codec, stream)) {
        return fail(ONR_ERROR_FORMAT, "the JPEG 2000 is damaged or truncated");
    }
    return ONR_OK;
}

static opj_stream_t *open_stream(byte_cursor *cursor)
{
    opj_stream_t *stream = openjpeg.opj_stream_create(STREAM_BUFFER_SIZE, OPJ_TRUE);
    if (stream) {
        openjpeg.opj_stream_set_user_data(stream, cursor, NULL);
        openjpeg.opj_stream_set_user_data_length(stream, cursor->size);
        openjpeg.opj_stream_set_read_function(stream, read_bytes);
        openjpeg.opj_stream_set_skip_function(stream, skip_bytes);
        openjpeg.opj_stream_set_seek_function(stream, seek);
    }
    return stream;
}

onr_status decode_jpeg2000(const unsigned char *bytes, size_t size, stored_image *stored)
{
    onr_status status = library_require(&openjpeg_library, "JPEG 2000 images need OpenJPEG");
    if (status != ONR_OK) {
        return status;
    }
    if (!is_within_limits(bytes, size)) {
        return fail_for_limits();
    }
    byte_cursor cursor = {bytes, size, 0};
    const bool is_bare = size > 0 && bytes[0] == 0xff;
    opj_stream_t *stream = open_stream(&cursor);
    opj_codec_t *codec = openjpeg.opj_create_decompress(is_bare ? OPJ_CODEC_J2K : OPJ_CODEC_JP2);
    opj_image_t *image = NULL;
    status = stream && codec ? read_image(codec, stream, &image) : fail_memory();
    if (status == ONR_OK) {
        status = copy_pixels(image, &stored->pixels);
    }
    openjpeg.opj_image_destroy(image);
    openjpeg.opj_destroy_codec(codec);
    openjpeg.opj_stream_destroy(stream);
    return status;
}

#else

onr_status decode_jpeg2000(const unsigned char *bytes, size_t size, stored_image *stored)
{
    (void)bytes;
    (void)size;
    (void)stored;
    return fail(ONR_ERROR_UNSUPPORTED,
                "this build cannot read JPEG 2000: it was made without OpenJPEG");
}

#endif
