/* Windows and OS/2 bitmaps: with a palette, plain or in runs, or with 16, 24 or 32 bits a pixel. */
#include <string.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "formats/image/codecs.h"

enum {
    FILE_HEADER_SIZE = 14,
    CORE_HEADER_SIZE = 12,
    INFO_HEADER_SIZE = 40,
    MASKS_OFFSET = FILE_HEADER_SIZE + INFO_HEADER_SIZE
};

typedef enum compression {
    PLAIN = 0,
    RUNS_OF_8_BITS = 1,
    RUNS_OF_4_BITS = 2,
    MASKED = 3,
    MASKED_WITH_ALPHA = 6
} compression;

typedef struct bitmap {
    const unsigned char *bytes;
    size_t size;
    size_t pixels_offset;
    int64_t width;
    int64_t height;
    bool is_top_down;
    uint32_t depth;
    uint32_t packing;
    uint32_t masks[3];
    unsigned char palette[256][3];
    unsigned char *rgb;
} bitmap;

/* Little-endian. Bytes past the end read as zero. */
static uint32_t number_at(const bitmap *b, size_t offset, uint32_t size)
{
    uint32_t number = 0;
    for (uint32_t i = 0; i < size && offset + i < b->size; i++) {
        number |= (uint32_t)b->bytes[offset + i] << (8 * i);
    }
    return number;
}

static onr_status fail_damaged(const char *fault)
{
    return fail(ONR_ERROR_FORMAT, "the BMP is damaged: %s", fault);
}

static void read_colours(bitmap *b, size_t header_size)
{
    const size_t entry_size = header_size == CORE_HEADER_SIZE ? 3 : 4;
    const bool is_masked = b->packing == MASKED || b->packing == MASKED_WITH_ALPHA;
    for (size_t channel = 0; channel < 3; channel++) {
        uint32_t usual = b->depth == 16 ? 0x7c00U >> (5 * channel) : 0xff0000U >> (8 * channel);
        b->masks[channel] = is_masked ? number_at(b, MASKS_OFFSET + 4 * channel, 4) : usual;
        size_t offset = FILE_HEADER_SIZE + header_size + 2 - channel;
        for (size_t i = 0; i < 256 && offset < b->pixels_offset; i++, offset += entry_size) {
            b->palette[i][channel] = (unsigned char)number_at(b, offset, 1);
        }
    }
}

static bool has_known_packing(const bitmap *b)
{
    switch (b->packing) {
    case PLAIN:
        return b->depth == 24 || (b->depth <= 32 && __builtin_popcount(b->depth) == 1);
    case RUNS_OF_8_BITS:
        return b->depth == 8;
    case RUNS_OF_4_BITS:
        return b->depth == 4;
    case MASKED:
    case MASKED_WITH_ALPHA:
        return b->depth == 16 || b->depth == 24 || b->depth == 32;
    default:
        return false;
    }
}

static onr_status read_header(bitmap *b)
{
    const size_t header_size = number_at(b, FILE_HEADER_SIZE, 4);
    const bool is_core = header_size == CORE_HEADER_SIZE;
    const int64_t height = is_core ? (int32_t)number_at(b, 20, 2) : (int32_t)number_at(b, 22, 4);
    b->pixels_offset = number_at(b, 10, 4);
    b->width = (int32_t)number_at(b, 18, is_core ? 2 : 4);
    b->is_top_down = height < 0;
    b->height = b->is_top_down ? -height : height;
    b->depth = number_at(b, is_core ? 24 : 28, 2);
    b->packing = header_size >= INFO_HEADER_SIZE ? number_at(b, 30, 4) : PLAIN;
    if (b->pixels_offset >= b->size || b->pixels_offset < FILE_HEADER_SIZE + header_size) {
        return fail_damaged("its pixels lie outside it");
    }
    if (header_size < CORE_HEADER_SIZE || b->width < 1 || b->height < 1 || !has_known_packing(b)) {
        return fail_damaged("its header makes no sense");
    }
    read_colours(b, header_size);
    return ONR_OK;
}

/* Rows count in the order that they are stored. */
static void set_pixel(const bitmap *b, int64_t row, int64_t column, uint32_t stored)
{
    unsigned char *rgb =
        b->rgb + 3 * ((b->is_top_down ? row : b->height - 1 - row) * b->width + column);
    if (b->depth <= 8) {
        memcpy(rgb, b->palette[stored], 3);
        return;
    }
    for (int channel = 0; channel < 3; channel++) {
        uint32_t mask = b->masks[channel];
        rgb[channel] = mask ? sample_to_byte(stored & mask, mask) : 0;
    }
}

/* Pixels that share a byte begin at its top. */
static uint32_t pixel_at(const bitmap *b, size_t offset, int64_t index)
{
    size_t bit = (size_t)index * b->depth;
    if (b->depth >= 8) {
        return number_at(b, offset + bit / 8, b->depth / 8);
    }
    return number_at(b, offset + bit / 8, 1) >> (8 - b->depth - bit % 8) & ((1U << b->depth) - 1);
}

static size_t row_bytes(const bitmap *b)
{
    return (size_t)divide_up(b->width * b->depth, 32) * 4;
}

static void read_rows(const bitmap *b)
{
    for (int64_t row = 0; row < b->height; row++) {
        size_t offset = b->pixels_offset + (size_t)row * row_bytes(b);
        for (int64_t column = 0; column < b->width; column++) {
            set_pixel(b, row, column, pixel_at(b, offset, column));
        }
    }
}

/* Each command is two bytes: a count and the byte to repeat, or zero and an escape. */
static onr_status read_runs(const bitmap *b)
{
    enum {
        END_OF_ROW,
        END_OF_IMAGE,
        JUMP
    };
    for (int64_t i = 0; i < b->height * b->width; i++) {
        memcpy(b->rgb + 3 * i, b->palette[0], 3);
    }
    int64_t row = 0;
    int64_t column = 0;
    for (size_t at = b->pixels_offset; row < b->height;) {
        if (at + 2 > b->size) {
            return fail_damaged("it is truncated");
        }
        const int64_t repeats = b->bytes[at++];
        const int64_t second = b->bytes[at++];
        if (repeats > 0 || second > JUMP) {
            const int64_t count = repeats > 0 ? repeats : second;
            for (int64_t i = 0; i < count && column < b->width; i++) {
                set_pixel(b, row, column++,
                          repeats > 0 ? pixel_at(b, at - 1, i % (8 / b->depth))
                                      : pixel_at(b, at, i));
            }
            at += repeats > 0 ? 0 : (size_t)divide_up(count * b->depth, 16) * 2;
        } else if (second == JUMP) {
            column += number_at(b, at++, 1);
            row += number_at(b, at++, 1);
        } else {
            column = 0;
            row = second == END_OF_ROW ? row + 1 : b->height;
        }
    }
    return ONR_OK;
}

onr_status decode_bmp(const unsigned char *bytes, size_t size, stored_image *stored)
{
    bitmap b = {.bytes = bytes, .size = size};
    onr_status status = read_header(&b);
    const bool has_runs = b.packing == RUNS_OF_8_BITS || b.packing == RUNS_OF_4_BITS;
    if (status == ONR_OK && !has_runs &&
        (size - b.pixels_offset) / row_bytes(&b) < (size_t)b.height) {
        status = fail_damaged("it is truncated");
    }
    if (status == ONR_OK) {
        status = image_allocate(b.height, b.width, 3, &stored->pixels);
    }
    if (status != ONR_OK) {
        return status;
    }
    b.rgb = stored->pixels->data;
    if (has_runs) {
        return read_runs(&b);
    }
    read_rows(&b);
    return ONR_OK;
}
