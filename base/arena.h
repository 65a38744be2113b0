/* Many small blocks that die together. A zeroed arena is empty and ready. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <stddef.h>

typedef struct arena {
    struct arena_chunk *chunk;
    size_t used;  /* Of the newest chunk. */
    size_t bytes; /* Held by all chunks. */
} arena;

/* Zeroed and aligned for any scalar. These three return NULL only when memory runs out. */
void *arena_allocate(arena *memory, size_t count, size_t size);
void *arena_copy(arena *memory, const void *source, size_t count, size_t size);
/* Adds the terminator. */
char *arena_copy_string(arena *memory, const char *characters, size_t length);

/* Frees every block, and leaves the arena empty. */
void arena_free(arena *memory);

#endif
