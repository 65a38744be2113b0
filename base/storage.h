/* A run of bytes with a reference count: on the heap, on a device, or a mapped file. Tensors
 * point into one. */
#ifndef BASE_STORAGE_H
#define BASE_STORAGE_H

#include <stdatomic.h>

#include "base/device.h"

/* What the elements of a string tensor point into. */
typedef struct text_block {
    char *bytes; /* From memory_allocate(), or NULL. */
    size_t used;
    size_t capacity;
} text_block;

typedef struct storage {
    atomic_int references;
    unsigned char *bytes; /* Aligned to MEMORY_ALIGNMENT; read-only if mapped. */
    size_t size;
    bool is_mapped;
    const device *device;
    text_block text;
} storage;

/* The bytes are not zeroed. */
onr_status storage_create(size_t size, storage **created);
onr_status storage_create_on(const device *place, size_t size, storage **created);

onr_status storage_copy(const void *bytes, size_t size, storage **created);

/* Maps a file, or reads it whole if it cannot be mapped, as a pipe cannot. Errors name the path. */
onr_status storage_open(const char *path, storage **opened);

/* The same for an open file, which stays the caller's. `path` is for messages. */
onr_status storage_open_descriptor(int descriptor, const char *path, storage **opened);

storage *storage_retain(storage *bytes);
void storage_release(storage *bytes);

/* Takes a mapped span out of this process's resident memory. It can still be read afterwards. */
void storage_drop_pages(const storage *bytes, const void *start, size_t size);

#endif
