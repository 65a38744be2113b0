/* The one allocator. Every block of the library comes from here, so that it can be counted and
 * limited.
 * All return NULL on failure, and a size of zero still gives a block. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A cache line, and the widest vector. */
enum {
    MEMORY_ALIGNMENT = 64
};

/* Zeroed. The product is checked for overflow. */
void *memory_allocate(size_t count, size_t size);

/* Not zeroed, aligned to MEMORY_ALIGNMENT, and on huge pages if it is large. */
void *memory_allocate_aligned(size_t size);

/* For blocks from memory_allocate(). New bytes are not zeroed; on failure the block is intact. */
void *memory_resize(void *block, size_t count, size_t size);

char *memory_copy_string(const char *string);

void memory_free(void *block);

bool memory_is_limited(void);

/* The message for a failure. */
const char *memory_shortage(void);

/* For tests: refuses the blocks whose numbers, as onr_allocation_count() counts them from 1, lie
 * from `first` to `last`. */
void memory_refuse(uint64_t first, uint64_t last);

static inline size_t memory_align(size_t size)
{
    return (size + MEMORY_ALIGNMENT - 1) / MEMORY_ALIGNMENT * MEMORY_ALIGNMENT;
}

#endif
