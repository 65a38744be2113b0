/* Advice to the system about pages of memory, and the end of a mapping. */
#ifndef BASE_OS_PAGES_H
#define BASE_OS_PAGES_H

#include <stddef.h>

enum {
    HUGE_PAGE_SIZE = 2 << 20
};

/* `start` is aligned to a huge page. */
void pages_prefer_huge(void *start, size_t size);

/* Undoes that for a block that is only partly used, so that the rest takes no memory. */
void pages_prefer_small(void *start, size_t size);

/* Frees the memory of a span of a file's mapping. Its pages come back when they are next read. */
void pages_drop(const void *start, size_t size);

void pages_unmap(void *start, size_t size);

#endif
