/* libpng reports a failure by jumping, so all that must then be freed is kept by decode_png(). */
#include "formats/image_codecs.h"

#include "base/error.h"

#ifdef HAVE_LIBPNG

#include <png.h>
#include <string.h>

#include "base/memory.h"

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

static int find_orientation(png_structp decoder, png_infop facts)
{
    png_bytep exif = NULL;
    png_uint_32 size = 0;
#ifdef PNG_eXIf_SUPPORTED
    (void)png_get_eXIf_1(decoder, facts, &size, &exif);
#endif
    return exif ? exif_find_orientation(exif, size) : 0;
}

static onr_status read_pixels(png_structp decoder, png_infop facts, stored_image *stored)
{
    /* libpng would inflate and keep up to 8 GB of text. This still reads PLTE and tRNS. */
    png_set_keep_unknown_chunks(decoder, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(decoder, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(decoder, facts);
    /* Palettes, depths under 8 and transparent colours all become plain channels. */
    png_set_expand(decoder);
    png_set_scale_16(decoder);
    int passes = png_set_interlace_handling(decoder);
    png_read_update_info(decoder, facts);

    int64_t height = png_get_image_height(decoder, facts);
    int64_t width = png_get_image_width(decoder, facts);
    int64_t channels = png_get_channels(decoder, facts);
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
    stored->exif_orientation = find_orientation(decoder, facts);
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
    return status;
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
