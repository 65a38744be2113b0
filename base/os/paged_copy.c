#include "base/os/paged_copy.h"

#include <sys/mman.h>

#include "base/arithmetic.h"
#include "base/error.h"

enum {
    PAGE_BYTES = 4096
};

onr_status paged_copy_create(const storage *source, const void *start, size_t size,
                             paged_copy **created)
{
    const size_t page_count = (size_t)divide_up((int64_t)size, PAGE_BYTES);
    paged_copy *copy = memory_allocate(1, sizeof *copy + page_count * sizeof *copy->is_fetched);
    void *bytes = copy ? mmap(NULL, size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                       : MAP_FAILED;
    *created = NULL;
    if (bytes == MAP_FAILED) {
        memory_free(copy);
        return fail_memory();
    }
    (void)madvise(bytes, size, MADV_NOHUGEPAGE);
    copy->source = source;
    copy->start = start;
    copy->size = size;
    copy->bytes = bytes;
    copy->page_count = page_count;
    pthread_mutex_init(&copy->lock, NULL);
    *created = copy;
    return ONR_OK;
}

void paged_copy_free(paged_copy *copy)
{
    if (copy) {
        (void)munmap(copy->bytes, copy->size);
        pthread_mutex_destroy(&copy->lock);
        memory_free(copy);
    }
}

/* The first page from `page` on whose state is not this one, or `end`. */
static size_t skip_pages(const paged_copy *copy, size_t page, size_t end, bool is_fetched)
{
    while (page < end && atomic_load(&copy->is_fetched[page]) == is_fetched) {
        page++;
    }
    return page;
}

static onr_status fetch_pages(paged_copy *copy, size_t page, size_t end)
{
    while ((page = skip_pages(copy, page, end, true)) < end) {
        const size_t after = skip_pages(copy, page, end, false);
        const size_t offset = page * PAGE_BYTES;
        const size_t size = (after < copy->page_count ? after * PAGE_BYTES : copy->size) - offset;
        const onr_status status =
            storage_read(copy->source, copy->start + offset, size, copy->bytes + offset);
        if (status != ONR_OK) {
            return status;
        }
        atomic_fetch_add(&copy->fetched_count, after - page);
        for (; page < after; page++) {
            atomic_store(&copy->is_fetched[page], true);
        }
    }
    return ONR_OK;
}

onr_status paged_copy_fetch(paged_copy *copy, const void *first, size_t size)
{
    const int64_t offset = (const unsigned char *)first - copy->bytes;
    const size_t end =
        (size_t)divide_up(smaller(offset + (int64_t)size, (int64_t)copy->size), PAGE_BYTES);
    const size_t page = skip_pages(copy, (size_t)offset / PAGE_BYTES, end, true);
    if (size == 0 || page >= end) {
        return ONR_OK;
    }
    pthread_mutex_lock(&copy->lock);
    const onr_status status = fetch_pages(copy, page, end);
    pthread_mutex_unlock(&copy->lock);
    return status;
}
