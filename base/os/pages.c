#include "base/os/pages.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

void pages_prefer_huge(void *start, size_t size)
{
    /* Only whole huge pages, so that the tail costs no more memory than it uses. */
    (void)madvise(start, size / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE, MADV_HUGEPAGE);
}

void pages_prefer_small(void *start, size_t size)
{
    if (size >= HUGE_PAGE_SIZE) {
        (void)madvise(start, size / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE, MADV_NOHUGEPAGE);
    }
}

void pages_drop(const void *start, size_t size)
{
    /* Rounding outward is harmless, since a neighbour's page comes back too. */
    const size_t slack = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    (void)madvise((char *)start - slack, size + slack, MADV_DONTNEED);
}

void pages_unmap(void *start, size_t size)
{
    (void)munmap(start, size);
}
