#include "base/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

static storage *wrap(void *bytes, size_t size, bool is_mapped)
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
    *created = bytes ? wrap(bytes, size, false) : NULL;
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
    storage *made = wrap(NULL, size, false);
    if (!made) {
        return fail_memory();
    }
    void *bytes = NULL;
    onr_status status = size > 0 ? place->allocate(place, size, &bytes) : ONR_OK;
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

static onr_status fail_to_read(const char *path)
{
    return fail(ONR_ERROR_FILE, "cannot read %s: %s", path, strerror(errno));
}

static onr_status read_to_end(int descriptor, const char *path, text *contents)
{
    /* The largest protobuf. It stops an endless stream such as /dev/zero. */
    const size_t limit = (size_t)2 << 30;
    char block[16384];
    for (;;) {
        ssize_t length = read(descriptor, block, sizeof block);
        if (length == 0) {
            return ONR_OK;
        }
        if (length < 0 && errno != EINTR) {
            return fail_to_read(path);
        }
        text_append(contents, block, length < 0 ? 0 : (size_t)length);
        if (contents->has_failed) {
            return fail_memory();
        }
        if (contents->bytes.count > limit) {
            return fail(ONR_ERROR_UNSUPPORTED, "%s is a stream of more than 2 GiB", path);
        }
    }
}

static onr_status read_stream(int descriptor, const char *path, storage **opened)
{
    text contents = {0};
    onr_status status = read_to_end(descriptor, path, &contents);
    if (status == ONR_OK) {
        status = storage_copy(text_string(&contents), contents.bytes.count, opened);
    }
    text_free(&contents);
    return status;
}

onr_status storage_open_descriptor(int descriptor, const char *path, storage **opened)
{
    *opened = NULL;
    struct stat facts;
    if (fstat(descriptor, &facts) != 0) {
        return fail_to_read(path);
    }
    size_t size = S_ISREG(facts.st_mode) ? (size_t)facts.st_size : 0;
    void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED) {
        return read_stream(descriptor, path, opened);
    }
    *opened = wrap(bytes, size, true);
    if (!*opened) {
        (void)munmap(bytes, size);
        return fail_memory();
    }
    return ONR_OK;
}

onr_status storage_open(const char *path, storage **opened)
{
    *opened = NULL;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return fail_to_read(path);
    }
    onr_status status = storage_open_descriptor(descriptor, path, opened);
    (void)close(descriptor);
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
        (void)munmap(bytes->bytes, bytes->size);
    } else if (bytes->device && bytes->bytes) {
        bytes->device->free(bytes->device, bytes->bytes);
    } else {
        memory_free(bytes->bytes);
    }
    memory_free(bytes->text.bytes);
    memory_free(bytes);
}

void storage_drop_pages(const storage *bytes, const void *start, size_t size)
{
    if (!bytes || !bytes->is_mapped) {
        return;
    }
    /* Rounding outward is harmless: a neighbour's page comes back when it is next read. */
    size_t offset = (size_t)((const unsigned char *)start - bytes->bytes);
    size_t slack = offset % (size_t)sysconf(_SC_PAGESIZE);
    (void)madvise(bytes->bytes + offset - slack, size + slack, MADV_DONTNEED);
}
