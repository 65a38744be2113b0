/* Blocks that are all given back at once, and whose memory is kept, so that asking for the same
 * blocks again allocates nothing. A zeroed stash is empty and ready. */
#ifndef BASE_STASH_H
#define BASE_STASH_H

#include <stddef.h>

typedef struct stash {
    struct stash_chunk *first;
    struct stash_chunk *current;
    size_t used; /* Of the current chunk. */
} stash;

/* Not zeroed, and aligned for any scalar. NULL if memory runs out or the product overflows. */
void *stash_take(stash *memory, size_t count, size_t size);

/* Gives every block back. */
void stash_rewind(stash *memory);

void stash_free(stash *memory);

#endif
