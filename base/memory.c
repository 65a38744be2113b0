#include "base/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "onnxrun.h"

enum {
    HUGE_PAGE_SIZE = 2 << 20
};

static atomic_uint_fast64_t allocation_count;

static void *counted(void *block)
{
    atomic_fetch_add_explicit(&allocation_count, 1, memory_order_relaxed);
    return block;
}

uint64_t onr_allocation_count(void)
{
    return atomic_load_explicit(&allocation_count, memory_order_relaxed);
}

void *memory_allocate(size_t count, size_t size)
{
    return counted(count == 0 || size == 0 ? calloc(1, 1) : calloc(count, size));
}

void *memory_allocate_aligned(size_t size)
{
    bool is_huge = size >= HUGE_PAGE_SIZE;
    void *block = NULL;
    if (posix_memalign(&block, is_huge ? HUGE_PAGE_SIZE : MEMORY_ALIGNMENT, size ? size : 1) != 0) {
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    if (is_huge) {
        /* Only whole huge pages, so that the tail costs no more memory than it uses. */
        (void)madvise(block, size / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE, MADV_HUGEPAGE);
    }
#endif
    return counted(block);
}

void *memory_resize(void *block, size_t count, size_t size)
{
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total)) {
        return NULL;
    }
    return counted(realloc(block, total ? total : 1));
}

char *memory_copy_string(const char *string)
{
    size_t size = strlen(string) + 1;
    char *copy = memory_allocate(size, 1);
    return copy ? memcpy(copy, string, size) : NULL;
}

void memory_free(void *block)
{
    free(block);
}
