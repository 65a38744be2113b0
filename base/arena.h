/* The one arena: many blocks that are freed together. A zeroed arena is empty and ready. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <stdbool.h>
#include <stddef.h>

/* Where the next block goes. Zeroed, it is the arena's start. */
typedef struct arena_mark {
    struct arena_chunk *chunk;
    size_t used;
} arena_mark;

typedef struct arena {
    struct arena_chunk *first;
    arena_mark next;
    size_t bytes; /* Held by all chunks. */
    bool has_rewound;
    bool is_uncounted; /* Set it to allocate outside the library's accounts and memory limit. */
} arena;

/* Aligned for any scalar. These four return NULL only if memory runs out or the size overflows. */
void *arena_allocate_uninitialized(arena *memory, size_t count, size_t size);
/* Zeroed. */
void *arena_allocate(arena *memory, size_t count, size_t size);
void *arena_copy(arena *memory, const void *source, size_t count, size_t size);
/* Adds the terminator. */
char *arena_copy_string(arena *memory, const char *characters, size_t length);

/* Takes back the blocks that came after `mark`, an earlier value of `next`. Their memory is kept,
 * so asking for the same blocks again allocates nothing. */
void arena_rewind(arena *memory, arena_mark mark);

/* Frees every block, and leaves the arena empty. */
void arena_free(arena *memory);

#endif
