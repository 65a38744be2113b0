/* libjpeg reports a failure by jumping, so all that must then be freed is kept by decode_jpeg(). */
#include "formats/image/codecs.h"

#include "base/error.h"

#ifdef HAVE_LIBJPEG

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>
/* After jpeglib.h, whose settings choose its messages. */
#include <jerror.h>

enum {
    METADATA_MARKER = JPEG_APP0 + 1,
    /* Encoders write about ten. Each is a pass over the image, however few bytes it has. */
    MOST_SCANS = 256
};

typedef struct jpeg_reader {
    struct jpeg_decompress_struct decoder;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    onr_status status;
    stored_image *stored;
} jpeg_reader;

static _Noreturn void escape_with(j_common_ptr decoder, onr_status status)
{
    jpeg_reader *reader = decoder->client_data;
    reader->status = status;
    longjmp(reader->escape, 1);
}

static void stop_decoding(j_common_ptr decoder)
{
    char message[JMSG_LENGTH_MAX];
    decoder->err->format_message(decoder, message);
    switch (decoder->err->msg_code) {
    case JERR_OUT_OF_MEMORY:
        escape_with(decoder, fail_memory());
    case JERR_BAD_PRECISION:
    case JERR_SOF_UNSUPPORTED:
        escape_with(decoder, fail(ONR_ERROR_UNSUPPORTED, "cannot decode this JPEG: %s", message));
    case JWRN_JPEG_EOF:
        escape_with(decoder, fail(ONR_ERROR_FORMAT, "the JPEG is damaged: it is truncated"));
    default:
        escape_with(decoder, fail(ONR_ERROR_FORMAT, "the JPEG is damaged: %s", message));
    }
}

/* When pixels are lost libjpeg only warns, and makes them up. Its other warnings are for oddities
 * that real cameras have. */
static void judge_warning(j_common_ptr decoder, int level)
{
    int code = decoder->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)) {
        stop_decoding(decoder);
    }
}

static void limit_scans(j_common_ptr decoder)
{
    const jpeg_reader *reader = decoder->client_data;
    if (reader->decoder.input_scan_number > MOST_SCANS) {
        escape_with(decoder, fail(ONR_ERROR_UNSUPPORTED, "the JPEG is past the limit of %d scans",
                                  MOST_SCANS));
    }
}

/* In place, since jpeg_save_markers() takes a time that is the square of their number. The whole
 * file is in the source's buffer. */
static boolean read_metadata_marker(j_decompress_ptr decoder)
{
    static const char label[] = "Exif\0";
    static const char xmp_label[] = "http://ns.adobe.com/xap/1.0/";
    stored_image *stored = ((jpeg_reader *)decoder->client_data)->stored;
    const JOCTET *bytes = decoder->src->next_input_byte;
    const size_t left = decoder->src->bytes_in_buffer;
    const size_t size = left < 2 ? 0 : (size_t)bytes[0] << 8 | bytes[1];
    if (left < 2 || size > left) {
        ERREXIT(decoder, JWRN_JPEG_EOF);
    }
    if (!stored->exif_orientation && size > 2 + sizeof label &&
        memcmp(bytes + 2, label, sizeof label) == 0) {
        stored->exif_orientation = exif_find_orientation(bytes + 2, size - 2);
    }
    if (size > 2 + sizeof xmp_label && memcmp(bytes + 2, xmp_label, sizeof xmp_label) == 0) {
        stored->xmp_orientation = xmp_find_orientation(bytes + 2, size - 2);
    }
    decoder->src->skip_input_data(decoder, size < 2 ? 2 : (long)size);
    return TRUE;
}

/* Adobe's programs, which write nearly all CMYK, store each ink inverted. */
static void convert_inks(const JSAMPLE *inks, int64_t width, bool is_inverted, JSAMPLE *rgb)
{
    int flip = is_inverted ? 0 : 255;
    for (int64_t column = 0; column < width; column++, inks += 4, rgb += 3) {
        for (int channel = 0; channel < 3; channel++) {
            rgb[channel] = (JSAMPLE)(((inks[channel] ^ flip) * (inks[3] ^ flip) + 127) / 255);
        }
    }
}

static void read_rows(struct jpeg_decompress_struct *decoder, onr_tensor *pixels)
{
    int64_t width = pixels->shape[1];
    JSAMPARRAY inks = NULL;
    if (decoder->out_color_space == JCS_CMYK) {
        inks = decoder->mem->alloc_sarray((j_common_ptr)decoder, JPOOL_IMAGE, width * 4, 1);
    }
    while (decoder->output_scanline < decoder->output_height) {
        JSAMPROW row = (JSAMPROW)pixels->data + decoder->output_scanline * width * pixels->shape[2];
        (void)jpeg_read_scanlines(decoder, inks ? inks : &row, 1);
        if (inks) {
            convert_inks(inks[0], width, decoder->saw_Adobe_marker, row);
        }
    }
}

static onr_status read_image(struct jpeg_decompress_struct *decoder, stored_image *stored)
{
    jpeg_set_marker_processor(decoder, METADATA_MARKER, read_metadata_marker);
    (void)jpeg_read_header(decoder, TRUE);
    if (decoder->out_color_space == JCS_UNKNOWN) {
        return fail(ONR_ERROR_UNSUPPORTED, "JPEG images of %d components are not supported",
                    decoder->num_components);
    }
    int channels = decoder->out_color_space == JCS_GRAYSCALE ? 1 : 3;
    onr_status status =
        image_allocate(decoder->image_height, decoder->image_width, channels, &stored->pixels);
    if (status != ONR_OK) {
        return status;
    }
    (void)jpeg_start_decompress(decoder);
    read_rows(decoder, stored->pixels);
    (void)jpeg_finish_decompress(decoder);
    return ONR_OK;
}

static onr_status catch_failure(jpeg_reader *reader, const unsigned char *bytes, size_t size,
                                stored_image *stored)
{
    if (setjmp(reader->escape)) {
        return reader->status;
    }
    jpeg_create_decompress(&reader->decoder);
    reader->decoder.progress = &reader->progress;
    jpeg_mem_src(&reader->decoder, bytes, size);
    return read_image(&reader->decoder, stored);
}

onr_status decode_jpeg(const unsigned char *bytes, size_t size, stored_image *stored)
{
    jpeg_reader reader = {.progress.progress_monitor = limit_scans, .stored = stored};
    reader.decoder.client_data = &reader;
    reader.decoder.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = stop_decoding;
    reader.errors.emit_message = judge_warning;
    onr_status status = catch_failure(&reader, bytes, size, stored);
    jpeg_destroy_decompress(&reader.decoder);
    return status;
}

#else

onr_status decode_jpeg(const unsigned char *bytes, size_t size, stored_image *stored)
{
    (void)bytes;
    (void)size;
    (void)stored;
    return fail(ONR_ERROR_UNSUPPORTED, "this build cannot read JPEG: it was made without libjpeg");
}

#endif
