/* Damage, limits and arguments. tests/cli checks the pixels of each kind of file against Pillow. */
#include "formats/image/codecs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef HAVE_LIBPNG
#include <png.h>
#include <zlib.h>
#endif
#ifdef HAVE_LIBJPEG
#include <jpeglib.h>
#endif

#include "base/error.h"
#include "tests/formats/samples.h"
#include "tests/harness.h"

static void check_refused(const void *bytes, size_t size, const char *cause)
{
    onr_tensor *image = NULL;
    CHECK_FAILS(image_decode(bytes, size, 3, IMAGE_UPRIGHT, &image), cause);
    CHECK(!image);
}

TEST(image, other_formats_are_named)
{
    check_refused("", 0, "empty");
    check_refused("<html>", 6, "not a PNG, JPEG, BMP");
    check_refused("GIF89a", 6, "GIF images are not supported");
    check_refused("RIFF....WEBPVP8 ", 16, "WebP");
    onr_tensor *image = NULL;
    CHECK_FAILS(image_decode("", 0, 2, IMAGE_UPRIGHT, &image), "1, 3 or 4 channels");
}

static const unsigned char quarter_turn[] = {'M',  'M', 0, 42, 0, 0, 0, 8, 0, 1, 1,
                                             0x12, 0,   3, 0,  0, 0, 1, 0, 6, 0, 0};

TEST(image, exif_is_read_only_within_its_bounds)
{
    for (size_t size = 0; size <= sizeof quarter_turn; size++) {
        storage *part = sample_storage(quarter_turn, size);
        CHECK_EQUAL(exif_find_orientation(part->bytes, size), size == sizeof quarter_turn ? 6 : 0);
        storage_release(part);
    }
    static const size_t spoiled_offsets[] = {4, 19}; /* The directory's place, and the value. */
    for (size_t index = 0; index < COUNT_OF(spoiled_offsets); index++) {
        storage *spoiled = sample_storage(quarter_turn, sizeof quarter_turn);
        spoiled->bytes[spoiled_offsets[index]] = 0xff;
        CHECK_EQUAL(exif_find_orientation(spoiled->bytes, spoiled->size), 0);
        storage_release(spoiled);
    }
}

#if defined(HAVE_LIBPNG) || defined(HAVE_LIBJPEG)

enum {
    WIDTH = 16,
    HEIGHT = 8
};

static void draw_ramp(unsigned char grey[HEIGHT][WIDTH])
{
    for (int row = 0; row < HEIGHT; row++) {
        for (int column = 0; column < WIDTH; column++) {
            grey[row][column] = (unsigned char)(12 * column + 5 * row);
        }
    }
}

static void check_is_ramp(const storage *file, int tolerance)
{
    unsigned char grey[HEIGHT][WIDTH];
    draw_ramp(grey);
    onr_tensor *image = NULL;
    REQUIRE_OK(image_decode(file->bytes, file->size, 4, IMAGE_AS_STORED, &image));
    REQUIRE(image->shape[0] == HEIGHT && image->shape[1] == WIDTH && image->shape[2] == 4);
    for (int64_t index = 0; index < image->count; index++) {
        int expected = index % 4 == 3 ? 255 : grey[index / 4 / WIDTH][index / 4 % WIDTH];
        CHECK_NEAR(tensor_double(image, index), expected, tolerance);
    }
    onr_tensor_release(image);
}

static void check_survives_damage(storage *file)
{
    for (size_t size = 4; size < file->size; size++) {
        check_refused(file->bytes, size, "truncated");
    }
    for (size_t offset = 0; offset < file->size; offset++) {
        onr_tensor *image = NULL;
        file->bytes[offset] ^= 0x11;
        onr_status status = image_decode(file->bytes, file->size, 1, IMAGE_UPRIGHT, &image);
        file->bytes[offset] ^= 0x11;
        CHECK_THAT((status == ONR_OK) == (image != NULL), "byte %zu", offset);
        onr_tensor_release(image);
    }
}

#endif

#ifdef HAVE_LIBPNG

static void put_big_endian(unsigned char *bytes, uint32_t number)
{
    for (int index = 0; index < 4; index++) {
        bytes[index] = (unsigned char)(number >> (24 - 8 * index));
    }
}

TEST(image, png_is_decoded_or_else_refused)
{
    unsigned char grey[HEIGHT][WIDTH];
    draw_ramp(grey);
    unsigned char bytes[1024];
    png_alloc_size_t size = sizeof bytes;
    png_image header = {.version = PNG_IMAGE_VERSION, .width = WIDTH, .height = HEIGHT};
    REQUIRE(png_image_write_to_memory(&header, bytes, &size, 0, grey, 0, NULL));
    storage *file = sample_storage(bytes, size);
    check_is_ramp(file, 0);
    check_survives_damage(file);
    storage_release(file);

    /* The width, the height and the checksum of the first chunk. */
    put_big_endian(bytes + 16, 100000);
    put_big_endian(bytes + 20, 100000);
    check_refused(bytes, size, "CRC error");
    put_big_endian(bytes + 29, (uint32_t)crc32(0, bytes + 12, 17));
    check_refused(bytes, size, "100000 wide and 100000 high is past the limit");
}

#else

TEST(image, png_needs_its_library)
{
    check_refused("\x89PNG", 4, "without libpng");
}

#endif

#ifdef HAVE_LIBJPEG

static storage *encode_turned_jpeg(void)
{
    unsigned char grey[HEIGHT][WIDTH];
    draw_ramp(grey);
    unsigned char exif[6 + sizeof quarter_turn] = "Exif";
    memcpy(exif + 6, quarter_turn, sizeof quarter_turn);

    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct encoder = {.err = jpeg_std_error(&errors)};
    unsigned char *bytes = NULL;
    unsigned long size = 0;
    jpeg_create_compress(&encoder);
    jpeg_mem_dest(&encoder, &bytes, &size);
    encoder.image_width = WIDTH;
    encoder.image_height = HEIGHT;
    encoder.input_components = 1;
    encoder.in_color_space = JCS_GRAYSCALE;
    jpeg_set_defaults(&encoder);
    jpeg_set_quality(&encoder, 100, TRUE);
    jpeg_start_compress(&encoder, TRUE);
    jpeg_write_marker(&encoder, JPEG_APP0 + 1, exif, sizeof exif);
    for (int row = 0; row < HEIGHT; row++) {
        jpeg_write_scanlines(&encoder, (JSAMPROW[]){grey[row]}, 1);
    }
    jpeg_finish_compress(&encoder);
    jpeg_destroy_compress(&encoder);
    storage *file = sample_storage(bytes, size);
    free(bytes);
    return file;
}

TEST(image, jpeg_is_decoded_or_else_refused)
{
    storage *file = encode_turned_jpeg();
    check_is_ramp(file, 1);
    check_survives_damage(file);
    unsigned char *frame = memmem(file->bytes, file->size, "\xff\xc0", 2);
    REQUIRE(frame);
    memset(frame + 5, 0xf0, 4);
    check_refused(file->bytes, file->size, "61680 high is past the limit");
    storage_release(file);
}

TEST(image, jpeg_is_turned_upright_on_request)
{
    storage *file = encode_turned_jpeg();
    onr_tensor *image = NULL;
    REQUIRE_OK(image_decode(file->bytes, file->size, 1, IMAGE_UPRIGHT, &image));
    CHECK(image->shape[0] == WIDTH && image->shape[1] == HEIGHT);
    CHECK_NEAR(tensor_double(image, 0), 5 * (HEIGHT - 1), 1);
    onr_tensor_release(image);
    storage_release(file);
}

#else

TEST(image, jpeg_needs_its_library)
{
    check_refused("\xff\xd8\xff", 3, "without libjpeg");
}

#endif

static onr_tensor *make_row(const unsigned char *pixels, int64_t width)
{
    onr_tensor *image = NULL;
    REQUIRE_OK(
        onr_tensor_borrow(ONR_TYPE_UINT8, 3, (const int64_t[]){1, width, 1}, pixels, &image));
    return image;
}

TEST(image, shrinking_averages_fine_stripes)
{
    unsigned char stripes[63];
    for (size_t index = 0; index < sizeof stripes; index++) {
        stripes[index] = index % 2 ? 200 : 0;
    }
    onr_tensor *source = make_row(stripes, sizeof stripes);
    for (onr_filter filter = ONR_FILTER_BILINEAR; filter <= ONR_FILTER_BICUBIC; filter++) {
        onr_tensor *image = NULL;
        REQUIRE_OK(image_resize(source, 2, 7, filter, &image));
        /* Nearer the ends the filter is cut short, and leans toward the dark first stripe. */
        for (int64_t column = 2; column < 5; column++) {
            CHECK_NEAR(tensor_double(image, column), 100, 1);
        }
        onr_tensor_release(image);
    }
    onr_tensor_release(source);
}

TEST(image, resizing_checks_its_arguments)
{
    onr_tensor *source = make_row((const unsigned char *)"ab", 2);
    onr_tensor *image = NULL;
    CHECK_FAILS(image_resize(source, 0, 2, ONR_FILTER_BILINEAR, &image), "2 wide and 0 high");
    CHECK_FAILS(image_resize(source, 2, 2, (onr_filter)2, &image), "no filter 2");
    CHECK_FAILS(image_resize(source, INT64_MAX, 3, ONR_FILTER_BICUBIC, &image), "past the limit");
    source->rank = 2;
    CHECK_FAILS(image_resize(source, 2, 2, ONR_FILTER_BILINEAR, &image), "must be uint8");
    CHECK(!image);
    onr_tensor_release(source);
}
