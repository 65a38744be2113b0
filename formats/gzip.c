#include "formats/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/memory.h"

enum {
    MEBIBYTE = 1 << 20,
    LARGEST_RATIO = 64,
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
    /* zlib counts in 32 bits. */
    LARGEST_STEP = 1 << 30
};

static bool starts_member(const unsigned char *bytes, size_t size)
{
    return size >= 2 && bytes[0] == 0x1f && bytes[1] == 0x8b;
}

size_t gzip_size_limit(size_t packed_size)
{
    int64_t largest = (int64_t)2048 * MEBIBYTE;
    int64_t by_ratio = smaller((int64_t)packed_size, largest) * LARGEST_RATIO;
    return (size_t)smaller(larger(by_ratio, (int64_t)256 * MEBIBYTE), largest);
}

/* The size that the trailer states, which is right for a valid file of one member. */
static size_t guess_size(const storage *packed)
{
    size_t size = 0;
    for (size_t back = 1; back <= 4 && back <= packed->size; back++) {
        size = size << 8 | packed->bytes[packed->size - back];
    }
    return size <= gzip_size_limit(packed->size) ? size : 0;
}

static void *allocate_for_zlib(void *unused, unsigned count, unsigned size)
{
    (void)unused;
    return memory_allocate(count, size);
}

static void free_for_zlib(void *unused, void *block)
{
    (void)unused;
    memory_free(block);
}

static onr_status fail_to_inflate(const z_stream *stream, int result)
{
    if (result == Z_MEM_ERROR) {
        return fail_memory();
    }
    if (result == Z_BUF_ERROR) {
        return fail(ONR_ERROR_FORMAT, "the gzip data is truncated, as by an unfinished download");
    }
    return fail(ONR_ERROR_FORMAT, "the gzip data is damaged: %s",
                stream->msg ? stream->msg : "it needs a dictionary");
}

/* Tapes and some archivers pad a file with zeros. */
static onr_status check_padding(const unsigned char *bytes, size_t size)
{
    for (size_t index = 0; index < size; index++) {
        if (bytes[index] != 0) {
            return fail(ONR_ERROR_FORMAT, "the gzip data is damaged: %zu stray bytes follow it",
                        size);
        }
    }
    return ONR_OK;
}

/* What doesn't fit in `target` is only counted, so a bomb takes no memory. */
static onr_status inflate_members(z_stream *stream, const storage *packed, storage *target,
                                  size_t *size)
{
    unsigned char overflow[32768];
    const unsigned char *end = packed->bytes + packed->size;
    size_t limit = gzip_size_limit(packed->size);
    stream->next_in = packed->bytes;
    for (*size = 0; *size <= limit;) {
        bool fits = *size < target->size;
        size_t room = fits ? target->size - *size : sizeof overflow;
        unsigned offered = (unsigned)smaller((int64_t)room, LARGEST_STEP);
        stream->next_out = fits ? target->bytes + *size : overflow;
        stream->avail_out = offered;
        stream->avail_in = (unsigned)smaller(end - stream->next_in, LARGEST_STEP);
        int result = inflate(stream, Z_NO_FLUSH);
        *size += offered - stream->avail_out;
        stream->next_out = NULL;

        size_t rest = (size_t)(end - stream->next_in);
        if (result == Z_STREAM_END && !starts_member(stream->next_in, rest)) {
            return check_padding(stream->next_in, rest);
        }
        if (result == Z_STREAM_END) {
            result = inflateReset(stream);
        }
        if (result != Z_OK) {
            return fail_to_inflate(stream, result);
        }
    }
    return fail(ONR_ERROR_UNSUPPORTED,
                "the gzip data inflates past the limit of %zu MiB for a file of its size; "
                "if you trust it, unpack it with gunzip",
                limit / MEBIBYTE);
}

/* The result is whole if *size comes out no larger than `capacity`. */
static onr_status try_inflating(const storage *packed, size_t capacity, storage **plain,
                                size_t *size)
{
    z_stream stream = {.zalloc = allocate_for_zlib, .zfree = free_for_zlib};
    onr_status status = storage_create(capacity, plain);
    if (status != ONR_OK) {
        return status;
    }
    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK) {
        return fail_memory();
    }
    status = inflate_members(&stream, packed, *plain, size);
    (void)inflateEnd(&stream);
    return status;
}

onr_status gzip_unwrap(storage **bytes)
{
    storage *packed = *bytes;
    unsigned char start[2];
    const size_t start_size = packed->size < sizeof start ? packed->size : sizeof start;
    onr_status status = storage_read(packed, packed->bytes, start_size, start);
    if (status != ONR_OK || !starts_member(start, start_size)) {
        return status;
    }
    storage *plain = NULL;
    size_t size = 0;
    status = storage_detach(packed);
    status = status == ONR_OK ? try_inflating(packed, guess_size(packed), &plain, &size) : status;
    if (status == ONR_OK && size > plain->size) {
        storage_release(plain);
        status = try_inflating(packed, size, &plain, &size);
    }
    if (status != ONR_OK) {
        storage_release(plain);
        return status;
    }
    plain->size = size;
    storage_release(packed);
    *bytes = plain;
    return ONR_OK;
}
