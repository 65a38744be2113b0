/* libpng reports a failure by jumping, so all that must then be freed is kept by decode_png(). */
#include "formats/image/codecs.h"

#include "base/error.h"

#ifdef HAVE_LIBPNG

#include <ctype.h>
#include <png.h>
#include <string.h>
#include <zlib.h>

#include "base/memory.h"
#include "formats/byte_cursor.h"
#include "formats/byte_order.h"

typedef struct png_source {
    const unsigned char *next;
    size_t remaining;
    bool is_out_of_memory;
} png_source;

static void read_bytes(png_structp decoder, png_bytep target, size_t size)
{
    png_source *source = png_get_io_ptr(decoder);
    if (size > source->remaining) {
        png_error(decoder, "it is truncated");
    }
    memcpy(target, source->next, size);
    source->next += size;
    source->remaining -= size;
}

static void stop_decoding(png_structp decoder, png_const_charp message)
{
    error_set("the PNG is damaged: %s", message);
    png_longjmp(decoder, 1);
}

/* Warnings concern the chunks beside the pixels, such as colour profiles. */
static void ignore_warning(png_structp decoder, png_const_charp message)
{
    (void)decoder;
    (void)message;
}

static png_voidp allocate_for_png(png_structp decoder, png_alloc_size_t size)
{
    png_source *source = png_get_mem_ptr(decoder);
    void *block = memory_allocate(1, size);
    source->is_out_of_memory |= !block;
    return block;
}

static void free_for_png(png_structp decoder, png_voidp block)
{
    (void)decoder;
    memory_free(block);
}

/* ---- Orientation ---- */

enum {
    MOST_TEXT_BYTES = 1 << 18 /* Holds JPEG's largest block of EXIF in hexadecimal. */
};

/* ImageMagick's form: three lines of heading, and then hexadecimal. It is decoded in place. */
static int profile_find_orientation(unsigned char *text, size_t size)
{
    int lines = 0;
    size_t digits = 0;
    for (size_t at = 0; at < size; at++) {
        const int letter = text[at];
        lines += letter == '\n';
        if (lines >= 3 && isxdigit(letter)) {
            const int digit = isdigit(letter) ? letter - '0' : (letter | ' ') - 'a' + 10;
            text[digits / 2] = (unsigned char)(digits % 2 ? text[digits / 2] | digit : digit << 4);
            digits++;
        }
    }
    return exif_find_orientation(text, digits / 2);
}

static void skip_string(byte_cursor *chunk)
{
    for (unsigned char letter = 1; letter && cursor_read(chunk, &letter, 1);) {
    }
}

/* Gives the start of the text of a tEXt, zTXt or iTXt chunk, whose first letter is `kind`. */
static size_t read_text(byte_cursor chunk, int kind, unsigned char *text)
{
    unsigned char is_compressed = kind == 'z';
    skip_string(&chunk);
    if (kind == 'i') {
        (void)cursor_read(&chunk, &is_compressed, 1);
        chunk.position++;
        skip_string(&chunk);
        skip_string(&chunk);
    }
    chunk.position += kind == 'z';
    if (!is_compressed || chunk.position >= chunk.size) {
        return cursor_read(&chunk, text, MOST_TEXT_BYTES);
    }
    uLongf size = MOST_TEXT_BYTES;
    const int result =
        uncompress(text, &size, chunk.bytes + chunk.position, chunk.size - chunk.position);
    return result == Z_OK || result == Z_BUF_ERROR ? size : 0;
}

/* The first chunk whose type ends in `type`, and whose contents start with the keyword, if any. */
static bool find_chunk(const unsigned char *bytes, size_t size, const char *type,
                       const char *keyword, byte_cursor *chunk)
{
    enum {
        FIRST_CHUNK = 8,
        FRAME_SIZE = 12 /* A length and a type before the contents, and a checksum after. */
    };
    const size_t keyword_size = keyword[0] ? strlen(keyword) + 1 : 0;
    for (size_t at = FIRST_CHUNK; at + FRAME_SIZE <= size; at += FRAME_SIZE + chunk->size) {
        *chunk = (byte_cursor){bytes + at + 8, read_in_order(bytes + at, 4, true), 0};
        if (chunk->size <= size - at - FRAME_SIZE && chunk->size >= keyword_size &&
            memcmp(chunk->bytes - strlen(type), type, strlen(type)) == 0 &&
            memcmp(chunk->bytes, keyword, keyword_size) == 0) {
            return true;
        }
    }
    return false;
}

/* libpng can keep all of a file's text or none, and all may inflate to gigabytes. */
static onr_status find_orientation(const unsigned char *bytes, size_t size, stored_image *stored)
{
    byte_cursor exif;
    byte_cursor xmp;
    const bool has_exif = find_chunk(bytes, size, "eXIf", "", &exif);
    stored->exif_orientation = has_exif ? exif_find_orientation(exif.bytes, exif.size) : 0;
    const bool has_profile =
        !has_exif && find_chunk(bytes, size, "Xt", "Raw profile type exif", &exif);
    const bool has_xmp = find_chunk(bytes, size, "Xt", "XML:com.adobe.xmp", &xmp);
    if (!has_profile && !has_xmp) {
        return ONR_OK;
    }
    unsigned char *text = memory_allocate(MOST_TEXT_BYTES, 1);
    if (!text) {
        return fail_memory();
    }
    if (has_profile) {
        stored->exif_orientation =
            profile_find_orientation(text, read_text(exif, exif.bytes[-4], text));
    }
    if (has_xmp) {
        stored->xmp_orientation = xmp_find_orientation(text, read_text(xmp, xmp.bytes[-4], text));
    }
    memory_free(text);
    return ONR_OK;
}

/* ---- Pixels ---- */

static onr_status read_pixels(png_structp decoder, png_infop facts, stored_image *stored)
{
    /* libpng would inflate and keep up to 8 GB of text. This still reads PLTE and tRNS. */
    png_set_keep_unknown_chunks(decoder, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(decoder, facts);
    if (stored->keeps_numbers) {
        png_set_packing(decoder);
        png_set_strip_alpha(decoder);
    } else {
        /* Palettes, depths under 8 and transparent colours all become plain channels. */
        png_set_expand(decoder);
        png_set_scale_16(decoder);
    }
    int passes = png_set_interlace_handling(decoder);
    png_read_update_info(decoder, facts);

    int64_t height = png_get_image_height(decoder, facts);
    int64_t width = png_get_image_width(decoder, facts);
    stored->sample_bytes = png_get_bit_depth(decoder, facts) / 8;
    int64_t channels = (int64_t)png_get_channels(decoder, facts) * stored->sample_bytes;
    onr_status status = image_allocate(height, width, channels, &stored->pixels);
    if (status != ONR_OK) {
        return status;
    }
    png_bytep pixels = stored->pixels->data;
    for (int pass = 0; pass < passes; pass++) {
        for (int64_t row = 0; row < height; row++) {
            png_read_row(decoder, pixels + row * width * channels, NULL);
        }
    }
    png_read_end(decoder, facts);
    return ONR_OK;
}

static onr_status catch_failure(png_structp decoder, png_infop facts, stored_image *stored)
{
    if (setjmp(png_jmpbuf(decoder))) {
        const png_source *source = png_get_io_ptr(decoder);
        return source->is_out_of_memory ? fail_memory() : ONR_ERROR_FORMAT;
    }
    return read_pixels(decoder, facts, stored);
}

onr_status decode_png(const unsigned char *bytes, size_t size, stored_image *stored)
{
    png_source source = {.next = bytes, .remaining = size};
    png_structp decoder =
        png_create_read_struct_2(PNG_LIBPNG_VER_STRING, NULL, stop_decoding, ignore_warning,
                                 &source, allocate_for_png, free_for_png);
    png_infop facts = png_create_info_struct(decoder);
    png_set_read_fn(decoder, &source, read_bytes);
    onr_status status = facts ? catch_failure(decoder, facts, stored) : fail_memory();
    png_destroy_read_struct(&decoder, &facts, NULL);
    return status == ONR_OK ? find_orientation(bytes, size, stored) : status;
}

#else

onr_status decode_png(const unsigned char *bytes, size_t size, stored_image *stored)
{
    (void)bytes;
    (void)size;
    (void)stored;
    return fail(ONR_ERROR_UNSUPPORTED, "this build cannot read PNG: it was made without libpng");
}

#endif
