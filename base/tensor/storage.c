#include "base/tensor/storage.h"

#include <string.h>

#include "base/os/pages.h"
#include "base/os/watched_file.h"

storage *storage_wrap(void *bytes, size_t size, bool is_mapped)
{
    storage *wrapped = memory_allocate(1, sizeof *wrapped);
    if (wrapped) {
        atomic_init(&wrapped->references, 1);
        wrapped->bytes = bytes;
        wrapped->size = size;
        wrapped->is_mapped = is_mapped;
    }
    return wrapped;
}

onr_status storage_create(size_t size, storage **created)
{
    void *bytes = memory_allocate_aligned(size);
    *created = bytes ? storage_wrap(bytes, size, false) : NULL;
    if (!*created) {
        memory_free(bytes);
        return fail(ONR_ERROR_MEMORY, "%s: no room for %zu bytes", memory_shortage(), size);
    }
    return ONR_OK;
}

onr_status storage_create_on(const device *place, size_t size, storage **created)
{
    if (!place) {
        return storage_create(size, created);
    }
    *created = NULL;
    storage *made = storage_wrap(NULL, size, false);
    if (!made) {
        return fail_memory();
    }
    void *bytes = NULL;
    /* Even an empty one has an address, as on the host, since offsets are added to it. */
    onr_status status = place->allocate(place, size > 0 ? size : 1, &bytes);
    if (status != ONR_OK) {
        memory_free(made);
        return status;
    }
    made->bytes = bytes;
    made->device = place;
    *created = made;
    return ONR_OK;
}

onr_status storage_copy(const void *bytes, size_t size, storage **created)
{
    onr_status status = storage_create(size, created);
    if (status == ONR_OK) {
        memcpy((*created)->bytes, bytes, size);
    }
    return status;
}

storage *storage_retain(storage *bytes)
{
    if (bytes) {
        atomic_fetch_add(&bytes->references, 1);
    }
    return bytes;
}

void storage_release(storage *bytes)
{
    if (!bytes || atomic_fetch_sub(&bytes->references, 1) > 1) {
        return;
    }
    if (bytes->is_mapped) {
        pages_unmap(bytes->bytes, bytes->size);
    } else if (bytes->device && bytes->bytes) {
        bytes->device->free(bytes->device, bytes->bytes);
    } else {
        memory_free(bytes->bytes);
    }
    watched_file_close(bytes->file);
    memory_free(bytes->text.bytes);
    memory_free(bytes);
}

void storage_drop_pages(const storage *bytes, const void *start, size_t size)
{
    if (bytes && bytes->is_mapped) {
        pages_drop(start, size);
    }
}
