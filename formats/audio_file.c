/* A WAV file is a row of chunks, each with a name, a size and a pad to an even length. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "formats/audio.h"
#include "formats/byte_order.h"
#include "formats/output_file.h"

enum {
    FILE_HEADER_SIZE = 12,
    CHUNK_HEADER_SIZE = 8,
    FORMAT_SIZE = 16,
    SUBFORMAT_OFFSET = 24
};

enum {
    CODING_INTEGER = 1,
    CODING_FLOAT = 3,
    CODING_A_LAW = 6,
    CODING_MU_LAW = 7,
    CODING_EXTENSIBLE = 0xfffe
};

typedef struct wav_format {
    int coding;
    int channels;
    int64_t rate;
    int sample_size; /* Bytes. Fewer bits than these hold lie at the top, so they need no care. */
} wav_format;

/* ---- Reading ---- */

static onr_status find_chunk(const storage *file, const char *name, file_part *chunk)
{
    for (size_t at = FILE_HEADER_SIZE; at + CHUNK_HEADER_SIZE <= file->size;) {
        const unsigned char *header = file->bytes + at;
        const size_t size = read_little_endian(header + 4, 4);
        const size_t left = file->size - at - CHUNK_HEADER_SIZE;
        if (memcmp(header, name, 4) == 0) {
            /* A program that writes to a pipe cannot go back for the size, and leaves it huge. */
            const bool is_streamed = size >= 0x7fff0000;
            *chunk = (file_part){header + CHUNK_HEADER_SIZE, size <= left ? size : left};
            return size <= left || is_streamed
                       ? ONR_OK
                       : fail(ONR_ERROR_FORMAT,
                              "the WAV file is truncated: its \"%s\" chunk has %zu of %zu bytes",
                              name, left, size);
        }
        at += CHUNK_HEADER_SIZE + size + size % 2;
    }
    return fail(ONR_ERROR_FORMAT, "the WAV file is truncated or damaged: it has no \"%s\" chunk",
                name);
}

static bool can_decode(const wav_format *format)
{
    const int size = format->sample_size;
    switch (format->coding) {
    case CODING_INTEGER:
        return size <= 4;
    case CODING_FLOAT:
        return size == 4 || size == 8;
    default:
        return size == 1 && (format->coding == CODING_A_LAW || format->coding == CODING_MU_LAW);
    }
}

static onr_status read_format(file_part chunk, wav_format *format)
{
    const unsigned char *fields = chunk.bytes;
    if (chunk.size < FORMAT_SIZE) {
        return fail(ONR_ERROR_FORMAT, "the WAV file's \"fmt \" chunk is too short");
    }
    format->coding = (int)read_little_endian(fields, 2);
    if (format->coding == CODING_EXTENSIBLE && chunk.size >= SUBFORMAT_OFFSET + 2) {
        format->coding = (int)read_little_endian(fields + SUBFORMAT_OFFSET, 2);
    }
    format->channels = (int)read_little_endian(fields + 2, 2);
    format->rate = (int64_t)read_little_endian(fields + 4, 4);
    const int frame_size = (int)read_little_endian(fields + 12, 2);
    if (format->channels == 0 || format->rate == 0 || frame_size == 0 ||
        frame_size % format->channels != 0) {
        return fail(ONR_ERROR_FORMAT, "the WAV file's channels, rate and frame size make no sense");
    }
    format->sample_size = frame_size / format->channels;
    return can_decode(format)
               ? ONR_OK
               : fail(ONR_ERROR_UNSUPPORTED,
                      "the WAV file has coding %d in blocks of %d bytes; convert it to PCM",
                      format->coding, frame_size);
}

/* G.711: a sign, an exponent of three bits and a mantissa of four, for a range of 16 bits. */
static float expand_byte(int coding, unsigned code)
{
    code ^= coding == CODING_A_LAW ? 0xd5 : 0xff;
    const unsigned exponent = code >> 4 & 7;
    const unsigned mantissa = code & 15;
    unsigned size = ((mantissa * 8 + 132) << exponent) - 132;
    if (coding == CODING_A_LAW) {
        size = exponent ? (mantissa * 8 + 132) << exponent : mantissa * 16 + 8;
    }
    return (code & 128 ? -(float)size : (float)size) / 32768;
}

static float decode_sample(const wav_format *format, const unsigned char *bytes)
{
    const int size = format->sample_size;
    const uint64_t bits = read_little_endian(bytes, size);
    if (format->coding == CODING_INTEGER) {
        /* Only single bytes are unsigned. */
        const uint32_t word = (uint32_t)(size == 1 ? bits ^ 128 : bits) << (32 - 8 * size);
        return (float)(int32_t)word * 0x1p-31F;
    }
    if (format->coding != CODING_FLOAT) {
        return expand_byte(format->coding, (unsigned)bits);
    }
    const union {
        uint32_t bits;
        float real;
    } narrow = {(uint32_t)bits};
    const union {
        uint64_t bits;
        double real;
    } wide = {bits};
    return size == 4 ? narrow.real : (float)wide.real;
}

static onr_status decode(const wav_format *format, file_part data, onr_tensor **sound)
{
    const int64_t frames = (int64_t)data.size / format->channels / format->sample_size;
    onr_status status =
        tensor_allocate(ONR_TYPE_FLOAT32, 2, (int64_t[]){format->channels, frames}, sound);
    const unsigned char *next = data.bytes;
    for (int64_t frame = 0; status == ONR_OK && frame < frames; frame++) {
        float *samples = (*sound)->data;
        for (int channel = 0; channel < format->channels; channel++) {
            samples[channel * frames + frame] = decode_sample(format, next);
            next += format->sample_size;
        }
    }
    return status;
}

onr_status wav_read(const storage *file, onr_tensor **sound, int64_t *rate)
{
    *sound = NULL;
    if (file->size < FILE_HEADER_SIZE || memcmp(file->bytes, "RIFF", 4) != 0 ||
        memcmp(file->bytes + 8, "WAVE", 4) != 0) {
        return fail(ONR_ERROR_FORMAT, "not a WAV file; convert it, as with `ffmpeg -i IN OUT.wav`");
    }
    file_part chunk = {0};
    wav_format format = {0};
    onr_status status = find_chunk(file, "fmt ", &chunk);
    status = status == ONR_OK ? read_format(chunk, &format) : status;
    status = status == ONR_OK ? find_chunk(file, "data", &chunk) : status;
    *rate = format.rate;
    return status == ONR_OK ? decode(&format, chunk, sound) : status;
}

/* ---- Writing ---- */

static unsigned char *put_number(unsigned char *next, int size, uint64_t number)
{
    write_little_endian(next, size, number);
    return next + size;
}

static unsigned char *put_header(unsigned char *next, uint64_t channels, uint64_t rate,
                                 size_t file_size)
{
    const unsigned char *start = next;
    next = put_number(mempcpy(next, "RIFF", 4), 4, file_size - CHUNK_HEADER_SIZE);
    next = put_number(mempcpy(next, "WAVEfmt ", 8), 4, FORMAT_SIZE);
    next = put_number(next, 2, CODING_INTEGER);
    next = put_number(next, 2, channels);
    next = put_number(next, 4, rate);
    next = put_number(next, 4, rate * channels * sizeof(int16_t));
    next = put_number(next, 2, channels * sizeof(int16_t));
    next = put_number(next, 2, 8 * sizeof(int16_t));
    const size_t data_size = file_size - (size_t)(next - start) - CHUNK_HEADER_SIZE;
    return put_number(mempcpy(next, "data", 4), 4, data_size);
}

onr_status wav_write(const onr_tensor *sound, int64_t rate, const char *path)
{
    const int64_t channels = sound->shape[0];
    const int64_t frames = sound->shape[1];
    const size_t size = FILE_HEADER_SIZE + 2 * CHUNK_HEADER_SIZE + FORMAT_SIZE +
                        (size_t)sound->count * sizeof(int16_t);
    if (size > INT32_MAX || channels > UINT8_MAX || rate * channels > INT32_MAX) {
        return fail(ONR_ERROR_UNSUPPORTED, "cannot write %s: WAV cannot hold so much", path);
    }
    unsigned char *bytes = memory_allocate(size, 1);
    if (!bytes) {
        return fail_memory();
    }
    unsigned char *next = put_header(bytes, (uint64_t)channels, (uint64_t)rate, size);
    for (int64_t i = 0; i < sound->count; i++) {
        const float sample = ((const float *)sound->data)[i % channels * frames + i / channels];
        const float clipped = isnan(sample) ? 0 : fminf(fmaxf(sample * 32768, -32768), 32767);
        next = put_number(next, 2, (uint64_t)lrintf(clipped));
    }
    onr_status status = file_write(path, &(file_part){bytes, size}, 1);
    memory_free(bytes);
    return status;
}
