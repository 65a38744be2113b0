/* Netpbm's bitmaps, grey maps and pixel maps: P1 to P3 in text, and P4 to P6 in binary. */
#include "base/arithmetic.h"
#include "base/error.h"
#include "formats/image/codecs.h"

typedef struct portable_map {
    const unsigned char *at;
    const unsigned char *end;
    bool is_binary;
    bool is_bitmap;
    int64_t row_samples;
    int64_t highest;
} portable_map;

static void skip_spaces_and_comments(portable_map *m)
{
    for (bool is_comment = false; m->at < m->end; m->at++) {
        is_comment = *m->at == '#' || (is_comment && *m->at != '\n' && *m->at != '\r');
        if (!is_comment && *m->at != ' ' && (*m->at < '\t' || *m->at > '\r')) {
            return;
        }
    }
}

/* -1 if there is none. A huge one is held at 2^31. */
static int64_t read_number(portable_map *m, int64_t most_digits)
{
    skip_spaces_and_comments(m);
    int64_t number = -1;
    for (; most_digits > 0 && m->at < m->end && *m->at >= '0' && *m->at <= '9'; most_digits--) {
        number = smaller(larger(number, 0) * 10 + (*m->at++ - '0'), (int64_t)1 << 31);
    }
    return number;
}

/* The least that a row takes. */
static int64_t row_bytes(const portable_map *m)
{
    if (m->is_binary && m->is_bitmap) {
        return divide_up(m->row_samples, 8);
    }
    return m->row_samples * (m->is_binary && m->highest > UINT8_MAX ? 2 : 1);
}

/* Text is read in order, and binary by its place. */
static int64_t read_sample(portable_map *m, int64_t row, int64_t index)
{
    if (!m->is_binary) {
        return read_number(m, m->is_bitmap ? 1 : INT64_MAX);
    }
    const unsigned char *bytes = m->at + row * row_bytes(m);
    if (m->is_bitmap) {
        return bytes[index / 8] >> (7 - index % 8) & 1;
    }
    return m->highest > UINT8_MAX ? bytes[2 * index] << 8 | bytes[2 * index + 1] : bytes[index];
}

static onr_status read_samples(portable_map *m, onr_tensor *pixels)
{
    unsigned char *next = pixels->data;
    for (int64_t row = 0; row < pixels->shape[0]; row++) {
        for (int64_t index = 0; index < m->row_samples; index++) {
            int64_t sample = read_sample(m, row, index);
            if (sample < 0 || sample > m->highest) {
                return fail(ONR_ERROR_FORMAT,
                            "the PNM is damaged: a sample is missing or out of range");
            }
            /* In a bitmap, 1 is black. */
            *next++ = sample_to_byte((uint64_t)(sample ^ m->is_bitmap), (uint64_t)m->highest);
        }
    }
    return ONR_OK;
}

onr_status decode_pnm(const unsigned char *bytes, size_t size, stored_image *stored)
{
    const int kind = size >= 2 ? bytes[1] - '0' : 0;
    if (kind < 1 || kind > 6) {
        return fail(ONR_ERROR_FORMAT, "not a PNM image");
    }
    portable_map m = {bytes + 2, bytes + size, .is_binary = kind > 3, .is_bitmap = kind % 3 == 1};
    const int64_t channels = kind % 3 == 0 ? 3 : 1;
    const int64_t width = read_number(&m, INT64_MAX);
    const int64_t height = read_number(&m, INT64_MAX);
    m.highest = m.is_bitmap ? 1 : read_number(&m, INT64_MAX);
    m.row_samples = width * channels;
    if (width < 1 || height < 1 || m.highest < 1 || m.highest > UINT16_MAX || m.at == m.end) {
        return fail(ONR_ERROR_FORMAT, "the PNM is damaged: its header makes no sense");
    }
    /* One space ends the header. */
    m.at += m.is_binary;
    if ((m.end - m.at) / row_bytes(&m) < height) {
        return fail(ONR_ERROR_FORMAT, "the PNM is damaged: it is truncated");
    }
    onr_status status = image_allocate(height, width, channels, &stored->pixels);
    return status == ONR_OK ? read_samples(&m, stored->pixels) : status;
}
