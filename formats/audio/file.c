/* Audio files, by way of libsndfile. That gives whatever samples it finds and calls it success, so
 * the lengths that a file states are checked here. */
#include "base/error.h"
#include "formats/audio/audio.h"

#ifdef HAVE_SNDFILE

#include <inttypes.h>
#include <math.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arithmetic.h"
#include "base/array.h"
#include "base/os/output_file.h"
#include "base/os/shared_library.h"
#include "formats/byte_cursor.h"
#include "formats/byte_order.h"

/* clang-format off */
#define SNDFILE_FUNCTIONS(X) \
    X(sf_open_virtual) X(sf_close) X(sf_error) X(sf_strerror) X(sf_command) X(sf_format_check) \
    X(sf_read_float) X(sf_write_float)
/* clang-format on */

SHARED_LIBRARY(sndfile, SNDFILE_FUNCTIONS, "libsndfile.so.1");

enum {
    BLOCK_SAMPLES = 1024 /* As many as libsndfile allows channels. */
};

/* ---- A file in memory ---- */

typedef struct memory_file {
    byte_cursor cursor;
    bool hides_end;

    /* These bytes are read in place of those at the offset. */
    unsigned char correction[8];
    size_t correction_offset;
    int correction_size;

    ARRAY(unsigned char) written;
    bool is_out_of_memory;
} memory_file;

static sf_count_t measure_file(void *handle)
{
    return (sf_count_t)((const memory_file *)handle)->cursor.size;
}

static sf_count_t tell_position(void *handle)
{
    return (sf_count_t)((const memory_file *)handle)->cursor.position;
}

static sf_count_t seek_position(sf_count_t offset, int whence, void *handle)
{
    memory_file *file = handle;
    return whence == SEEK_END && file->hides_end
               ? -1
               : (sf_count_t)cursor_seek(&file->cursor, (uint64_t)offset, whence);
}

static sf_count_t read_bytes(void *target, sf_count_t size, void *handle)
{
    memory_file *file = handle;
    const uint64_t start = file->cursor.position;
    const size_t count = cursor_read(&file->cursor, target, (size_t)larger(size, 0));
    for (int index = 0; index < file->correction_size; index++) {
        const uint64_t place = file->correction_offset + (size_t)index - start;
        if (place < count) {
            ((unsigned char *)target)[place] = file->correction[index];
        }
    }
    return (sf_count_t)count;
}

static sf_count_t write_bytes(const void *source, sf_count_t size, void *handle)
{
    memory_file *file = handle;
    const size_t end = file->cursor.position + (size_t)size;
    file->is_out_of_memory |= size > 0 && !array_reserve(&file->written, end);
    if (size <= 0 || file->is_out_of_memory) {
        return 0;
    }
    memcpy(file->written.items + file->cursor.position, source, (size_t)size);
    file->written.count = end > file->written.count ? end : file->written.count;
    file->cursor = (byte_cursor){file->written.items, file->written.count, end};
    return size;
}

static SNDFILE *open_in_memory(memory_file *file, int mode, SF_INFO *facts)
{
    SF_VIRTUAL_IO callbacks = {measure_file, seek_position, read_bytes, write_bytes, tell_position};
    return sndfile.sf_open_virtual(&callbacks, mode, facts, file);
}

/* ---- Stated lengths ---- */

static bool has_tag(const byte_cursor *file, uint64_t offset, const char *tag)
{
    return offset + strlen(tag) <= file->size &&
           memcmp(file->bytes + offset, tag, strlen(tag)) == 0;
}

/* After a header, these are a row of chunks: a name, a size, and contents padded to even length. */
typedef struct chunked_format {
    const char *signature;
    const char *samples_chunk;
    uint64_t preamble; /* The bytes of that chunk before the samples. */
    bool is_big_endian;
    bool has_wide_size; /* In a "ds64" chunk, which comes first. */
} chunked_format;

static const chunked_format chunked_formats[] = {
    {"RIFF", "data", 0, false, false},
    {"RIFX", "data", 0, true, false},
    {"RF64", "data", 0, false, true},
    {"FORM", "SSND", 8, true, false},
};

enum {
    FIRST_CHUNK = 12,
    CHUNK_HEADER_SIZE = 8,
    WIDE_SIZE_OFFSET = 28
};

static uint64_t next_chunk(const byte_cursor *file, const chunked_format *format, uint64_t chunk)
{
    const uint64_t size = read_in_order(file->bytes + chunk + 4, 4, format->is_big_endian);
    return chunk + CHUNK_HEADER_SIZE + size + size % 2;
}

/* Tells the tags that may follow an empty chunk from samples. */
static bool has_only_chunks_from(const byte_cursor *file, const chunked_format *format, uint64_t at)
{
    for (; at + CHUNK_HEADER_SIZE <= file->size; at = next_chunk(file, format, at)) {
        for (const unsigned char *name = file->bytes + at; name < file->bytes + at + 4; name++) {
            if (*name < ' ' || *name > '~') {
                return false;
            }
        }
    }
    return at == file->size || at == file->size + 1;
}

/* A program that writes to a pipe cannot go back for the size. It leaves zero, or a number just
 * under the largest that the field holds with or without a sign. */
static bool is_placeholder(uint64_t size, int width)
{
    const uint64_t margin = 0x1010000;
    return width == 8 ? size > INT64_MAX - margin
                      : size > UINT32_MAX - margin ||
                            (size > INT32_MAX - margin && size < INT32_MAX + margin);
}

static onr_status settle_samples_size(memory_file *file, const chunked_format *format,
                                      uint64_t chunk)
{
    const byte_cursor *stored = &file->cursor;
    const bool is_wide = format->has_wide_size && chunk >= WIDE_SIZE_OFFSET + 8;
    const int width = is_wide ? 8 : 4;
    const size_t offset = is_wide ? WIDE_SIZE_OFFSET : chunk + 4;
    const uint64_t size = read_in_order(stored->bytes + offset, width, format->is_big_endian);
    const uint64_t start = chunk + CHUNK_HEADER_SIZE;
    const uint64_t left = stored->size - start;
    const bool is_streamed = (size <= format->preamble || is_placeholder(size, width)) &&
                             (size > left || !has_only_chunks_from(stored, format, start + size));
    if (!is_streamed) {
        return size <= left ? ONR_OK
                            : fail(ONR_ERROR_FORMAT,
                                   "the audio is truncated: it has %" PRIu64 " of %" PRIu64
                                   " bytes of samples",
                                   left, size);
    }
    if (!is_wide && left >= UINT32_MAX) {
        return fail(ONR_ERROR_UNSUPPORTED, "the audio is past its format's limit of 4 GiB; convert "
                                           "it to RF64 or FLAC");
    }
    file->correction_offset = offset;
    file->correction_size = width;
    write_little_endian(file->correction, width,
                        format->is_big_endian ? __builtin_bswap32((uint32_t)left) : left);
    return ONR_OK;
}

static onr_status check_chunks(memory_file *file, const chunked_format *format)
{
    const byte_cursor *stored = &file->cursor;
    uint64_t at = FIRST_CHUNK;
    for (; at + CHUNK_HEADER_SIZE <= stored->size; at = next_chunk(stored, format, at)) {
        if (has_tag(stored, at, format->samples_chunk)) {
            return settle_samples_size(file, format, at);
        }
    }
    /* libsndfile forgives more, and says what it cannot. */
    return ONR_OK;
}

/* An Ogg file states no length but that of each page. */
static onr_status check_ogg_pages(const byte_cursor *file)
{
    enum {
        FLAGS_OFFSET = 5,
        BEGINS_STREAM = 2,
        HEADER_SIZE = 27
    };
    bool is_past_beginning = false;
    uint64_t at = 0;
    while (has_tag(file, at, "OggS") && at + HEADER_SIZE <= file->size) {
        const bool begins = file->bytes[at + FLAGS_OFFSET] & BEGINS_STREAM;
        if (begins && is_past_beginning) {
            return fail(ONR_ERROR_UNSUPPORTED, "the Ogg file is a chain of several streams; join "
                                               "them, as with `ffmpeg -i IN OUT.flac`");
        }
        is_past_beginning |= !begins;
        const uint64_t table = at + HEADER_SIZE;
        const uint64_t table_end = table + file->bytes[table - 1];
        at = table_end;
        for (uint64_t entry = table; entry < table_end && entry < file->size; entry++) {
            at += file->bytes[entry];
        }
    }
    return at == file->size || has_tag(file, at, "TAG")
               ? ONR_OK
               : fail(ONR_ERROR_FORMAT, "the audio is truncated or damaged: an Ogg page is cut");
}

static onr_status check_container(memory_file *file)
{
    for (size_t index = 0; index < COUNT_OF(chunked_formats); index++) {
        if (has_tag(&file->cursor, 0, chunked_formats[index].signature)) {
            return check_chunks(file, &chunked_formats[index]);
        }
    }
    if (has_tag(&file->cursor, 0, "OggS")) {
        return check_ogg_pages(&file->cursor);
    }
    /* Given the size of an MP3 file that states no length, libsndfile guesses one from the first
     * frame's bit rate, and stops there. */
    file->hides_end = true;
    return file->cursor.size > 0 ? ONR_OK : fail(ONR_ERROR_FORMAT, "the file is empty");
}

/* ---- Reading ---- */

typedef ARRAY(float) sample_list;

/* The list grows as it goes, since a header may claim any length, or none. */
static onr_status read_samples(SNDFILE *stream, int channels, sample_list *samples)
{
    const int block = BLOCK_SAMPLES / channels * channels;
    for (sf_count_t count = block; count > 0; samples->count += (size_t)count) {
        if (!array_reserve(samples, samples->count + (size_t)block)) {
            return fail_memory();
        }
        count = sndfile.sf_read_float(stream, samples->items + samples->count, block);
        if (sndfile.sf_error(stream) != SF_ERR_NO_ERROR) {
            return fail(ONR_ERROR_FORMAT, "the audio is truncated or damaged: %s",
                        sndfile.sf_strerror(stream));
        }
    }
    return ONR_OK;
}

static onr_status check_frames(int64_t frames, int64_t stated)
{
    if (frames < stated && stated != SF_COUNT_MAX) {
        return fail(ONR_ERROR_FORMAT,
                    "the audio is truncated: it has %" PRId64 " of %" PRId64 " samples", frames,
                    stated);
    }
    return frames > 0 ? ONR_OK : fail(ONR_ERROR_FORMAT, "the audio has no samples");
}

/* For two rarer formats, libsndfile has compared the sizes. It tells only its log, in a line such
 * as "Data Size : 800 (should be 200)". */
static onr_status check_log(SNDFILE *stream, const SF_INFO *facts)
{
    static const char remark[] = " (should be ";
    const int format = facts->format & SF_FORMAT_TYPEMASK;
    char log[1024] = "";
    if (format == SF_FORMAT_AU || format == SF_FORMAT_W64) {
        (void)sndfile.sf_command(stream, SFC_GET_LOG_INFO, log, sizeof log);
    }
    const char *found = strstr(log, remark);
    const char *colon = found ? memrchr(log, ':', (size_t)(found - log)) : NULL;
    return colon && strtoll(colon + 1, NULL, 10) > strtoll(found + strlen(remark), NULL, 10)
               ? fail(ONR_ERROR_FORMAT, "the audio is truncated: it is shorter than it states")
               : ONR_OK;
}

static onr_status decode(SNDFILE *stream, const SF_INFO *facts, onr_tensor **audio)
{
    sample_list samples = {0};
    onr_status status = check_log(stream, facts);
    status = status == ONR_OK ? read_samples(stream, facts->channels, &samples) : status;
    const int64_t shape[] = {facts->channels, (int64_t)samples.count / facts->channels};
    status = status == ONR_OK ? check_frames(shape[1], facts->frames) : status;
    status = status == ONR_OK ? tensor_allocate(ONR_TYPE_FLOAT32, 2, shape, audio) : status;
    for (int64_t channel = 0; status == ONR_OK && channel < shape[0]; channel++) {
        float *row = (float *)(*audio)->data + channel * shape[1];
        for (int64_t frame = 0; frame < shape[1]; frame++) {
            row[frame] = samples.items[frame * shape[0] + channel];
        }
    }
    array_free(&samples);
    return status;
}

static onr_status fail_to_open(void)
{
    if (sndfile.sf_error(NULL) == SF_ERR_UNRECOGNISED_FORMAT) {
        return fail(ONR_ERROR_FORMAT, "not WAV, FLAC, Ogg, MP3 or other audio that libsndfile "
                                      "reads; convert it, as with `ffmpeg -i IN OUT.wav`");
    }
    return fail(ONR_ERROR_FORMAT, "the audio is damaged, or in a coding that libsndfile lacks: %s",
                sndfile.sf_strerror(NULL));
}

onr_status audio_decode(const storage *file, onr_tensor **audio, int64_t *rate)
{
    *audio = NULL;
    memory_file source = {.cursor = {file->bytes, file->size, 0}};
    onr_status status = library_require(&sndfile_library, "audio files need libsndfile");
    status = status == ONR_OK ? check_container(&source) : status;
    if (status != ONR_OK) {
        return status;
    }
    SF_INFO facts = {0};
    SNDFILE *stream = open_in_memory(&source, SFM_READ, &facts);
    if (!stream) {
        return fail_to_open();
    }
    *rate = facts.samplerate;
    status = decode(stream, &facts, audio);
    (void)sndfile.sf_close(stream);
    return status;
}

/* ---- Writing ---- */

static int choose_format(const char *path, int64_t sample_count)
{
    static const struct {
        const char *extension;
        int format;
    } formats[] = {
        {".flac", SF_FORMAT_FLAC | SF_FORMAT_PCM_16},
        {".ogg", SF_FORMAT_OGG | SF_FORMAT_VORBIS},
        {".opus", SF_FORMAT_OGG | SF_FORMAT_OPUS},
        {".mp3", SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III},
    };
    const char *dot = strrchr(path, '.');
    for (size_t index = 0; dot && index < COUNT_OF(formats); index++) {
        if (strcasecmp(dot, formats[index].extension) == 0) {
            return formats[index].format;
        }
    }
    const int64_t most_in_wav = (UINT32_MAX - UINT16_MAX) / sizeof(short);
    return (sample_count > most_in_wav ? SF_FORMAT_RF64 : SF_FORMAT_WAV) | SF_FORMAT_PCM_16;
}

static float clip_sample(float sample)
{
    return isnan(sample) ? 0 : fminf(fmaxf(sample, -1), 1);
}

static bool write_samples(SNDFILE *stream, const onr_tensor *audio, bool is_integer)
{
    /* libsndfile would scale by 32767, and a sample would not read back as itself. */
    if (is_integer) {
        (void)sndfile.sf_command(stream, SFC_SET_NORM_FLOAT, NULL, SF_FALSE);
    }
    const int64_t channels = audio->shape[0];
    const float *samples = audio->data;
    float block[BLOCK_SAMPLES];
    for (int64_t done = 0, count = 0; done < audio->count; done += count) {
        count = smaller(BLOCK_SAMPLES / channels * channels, audio->count - done);
        for (int64_t at = done; at < done + count; at++) {
            const float sample =
                clip_sample(samples[at % channels * audio->shape[1] + at / channels]);
            block[at - done] = is_integer ? fminf(sample * 32768, INT16_MAX) : sample;
        }
        if (sndfile.sf_write_float(stream, block, count) != count) {
            return false;
        }
    }
    return true;
}

static onr_status encode(const onr_tensor *audio, int64_t rate, int format, memory_file *target)
{
    SF_INFO facts = {.samplerate = (int)smaller(rate, INT32_MAX),
                     .channels = (int)smaller(audio->shape[0], INT32_MAX),
                     .format = format};
    if (!sndfile.sf_format_check(&facts) || rate * facts.channels > INT32_MAX / 2) {
        return fail(ONR_ERROR_UNSUPPORTED, "the format cannot hold %d channels at %" PRId64 " Hz",
                    facts.channels, rate);
    }
    SNDFILE *stream = open_in_memory(target, SFM_WRITE, &facts);
    onr_status status =
        stream && write_samples(stream, audio, (format & SF_FORMAT_SUBMASK) == SF_FORMAT_PCM_16)
            ? ONR_OK
            : fail(ONR_ERROR_UNSUPPORTED, "%s", sndfile.sf_strerror(stream));
    if (stream && sndfile.sf_close(stream) != 0 && status == ONR_OK) {
        status = fail(ONR_ERROR_UNSUPPORTED, "libsndfile could not finish it");
    }
    return target->is_out_of_memory ? fail_memory() : status;
}

onr_status audio_save(const onr_tensor *audio, int64_t rate, const char *path)
{
    memory_file target = {0};
    onr_status status = library_require(&sndfile_library, "audio files need libsndfile");
    status =
        status == ONR_OK ? encode(audio, rate, choose_format(path, audio->count), &target) : status;
    status =
        status == ONR_OK
            ? file_write(path, &(file_part){target.written.items, .size = target.written.count}, 1)
            : fail_within(status, "cannot write %s", path);
    array_free(&target.written);
    return status;
}

#else

static onr_status fail_without_library(void)
{
    return fail(ONR_ERROR_UNSUPPORTED,
                "this build has no audio files: it was made without libsndfile");
}

onr_status audio_decode(const storage *file, onr_tensor **audio, int64_t *rate)
{
    (void)file;
    *audio = NULL;
    *rate = 0;
    return fail_without_library();
}

onr_status audio_save(const onr_tensor *audio, int64_t rate, const char *path)
{
    (void)audio;
    (void)rate;
    (void)path;
    return fail_without_library();
}

#endif
