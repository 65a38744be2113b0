/* A run of bytes with a reference count: on the heap, on a device, or in a file. Tensors point into
 * one.
 *
 * Anyone may overwrite or truncate a file, which would change the bytes of a mapping or end the
 * process with SIGBUS. So what is read in place is always a copy, on the heap or in a snapshot. A
 * model's file is *deferred* instead, to spare that copy: it has addresses, but its bytes must be
 * taken through storage_read(), which fails if the file has changed. */
#ifndef BASE_TENSOR_STORAGE_H
#define BASE_TENSOR_STORAGE_H

#include <stdatomic.h>

#include "base/tensor/device.h"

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
    atomic_bool is_deferred;   /* It never becomes true later. */
    struct watched_file *file; /* Of storage that is or was deferred. */
    const device *device;
    text_block text;
} storage;

/* The bytes are not zeroed. */
onr_status storage_create(size_t size, storage **created);
onr_status storage_create_on(const device *place, size_t size, storage **created);

/* Takes over a block from the allocator, or a mapping. NULL if memory runs out. */
storage *storage_wrap(void *bytes, size_t size, bool is_mapped);

onr_status storage_copy(const void *bytes, size_t size, storage **created);

/* What a file or a pipe holds now. Errors name the path. */
onr_status storage_open(const char *path, storage **opened);

/* The same, but a large file is deferred. */
onr_status storage_open_deferred(const char *path, storage **opened);

/* That for an open file, which stays the caller's. `path` is where it was found. */
onr_status storage_open_descriptor(int descriptor, const char *path, storage **opened);

/* False for NULL. */
static inline bool storage_is_deferred(const storage *bytes)
{
    return bytes && atomic_load(&bytes->is_deferred);
}

/* Copies a span of the host's memory that lies in `bytes`, which may be NULL or deferred. */
onr_status storage_read(const storage *bytes, const void *start, size_t size, void *target);

/* Makes deferred storage readable in place, at the same addresses, whatever becomes of its file.
 * Other threads may be reading it. Other storage, and NULL, are left as they are. */
onr_status storage_detach(storage *bytes);

storage *storage_retain(storage *bytes);
void storage_release(storage *bytes);

/* Takes a mapped span out of this process's resident memory. It can still be read afterwards. */
void storage_drop_pages(const storage *bytes, const void *start, size_t size);

#endif
