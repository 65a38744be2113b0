/* Bytes in memory, for libraries that read through callbacks as if from a file. */
#ifndef FORMATS_BYTE_CURSOR_H
#define FORMATS_BYTE_CURSOR_H

#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef struct byte_cursor {
    const unsigned char *bytes;
    size_t size;
    uint64_t position; /* May lie past the end. */
} byte_cursor;

/* Returns how many bytes there were. */
static inline size_t cursor_read(byte_cursor *cursor, void *target, size_t wanted)
{
    if (cursor->position >= cursor->size) {
        return 0;
    }
    size_t left = cursor->size - cursor->position;
    size_t count = wanted < left ? wanted : left;
    memcpy(target, cursor->bytes + cursor->position, count);
    cursor->position += count;
    return count;
}

/* As lseek(). A negative offset wraps round to its meaning. */
static inline uint64_t cursor_seek(byte_cursor *cursor, uint64_t offset, int whence)
{
    const uint64_t start = whence == SEEK_CUR ? cursor->position : 0;
    cursor->position = offset + (whence == SEEK_END ? cursor->size : start);
    return cursor->position;
}

#endif
