#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum {
    SMALLEST_CHUNK = 4 << 10,
    LARGEST_CHUNK = 256 << 10,
    /* An arena that has this much grows by a huge page, which costs one fault in place of 512. */
    HUGE_CHUNK = 2 << 20
};

typedef struct arena_chunk {
    struct arena_chunk *next;
    size_t capacity;
    alignas(max_align_t) unsigned char bytes[];
} arena_chunk;

static arena_chunk *allocate_huge_chunk(void)
{
    arena_chunk *chunk = memory_allocate_aligned(HUGE_CHUNK);
    if (chunk) {
        memset(chunk, 0, HUGE_CHUNK);
        chunk->capacity = HUGE_CHUNK - sizeof *chunk;
    }
    return chunk;
}

/* Zeroed, with room for `size` bytes. */
static arena_chunk *allocate_chunk(const arena *memory, size_t size)
{
    /* An arena that is rewound doubles, or ever larger requests would each leave a chunk behind. */
    const bool doubles = memory->has_rewound || memory->bytes < LARGEST_CHUNK;
    if (!doubles && !memory->is_uncounted && memory->bytes >= HUGE_CHUNK && size <= LARGEST_CHUNK) {
        return allocate_huge_chunk();
    }
    size_t capacity = doubles ? memory->bytes + SMALLEST_CHUNK : LARGEST_CHUNK;
    capacity = capacity < size ? size : capacity;
    arena_chunk *chunk =
        (memory->is_uncounted ? calloc : memory_allocate)(1, sizeof *chunk + capacity);
    if (chunk) {
        chunk->capacity = capacity;
    }
    return chunk;
}

void *arena_allocate_uninitialized(arena *memory, size_t count, size_t size)
{
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total) || total > SIZE_MAX / 4) {
        return NULL;
    }
    total = (total + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    arena_mark *next = &memory->next;
    while (!next->chunk || next->chunk->capacity - next->used < total) {
        arena_chunk **link = next->chunk ? &next->chunk->next : &memory->first;
        if (!*link) {
            *link = allocate_chunk(memory, total);
            if (!*link) {
                return NULL;
            }
            memory->bytes += (*link)->capacity;
        }
        *next = (arena_mark){.chunk = *link};
    }
    void *block = next->chunk->bytes + next->used;
    next->used += total;
    return block;
}

void *arena_allocate(arena *memory, size_t count, size_t size)
{
    void *block = arena_allocate_uninitialized(memory, count, size);
    return block && memory->has_rewound ? memset(block, 0, count * size) : block;
}

void *arena_copy(arena *memory, const void *source, size_t count, size_t size)
{
    void *copy = arena_allocate_uninitialized(memory, count, size);
    if (copy && count > 0) {
        memcpy(copy, source, count * size);
    }
    return copy;
}

char *arena_copy_string(arena *memory, const char *characters, size_t length)
{
    char *copy = arena_allocate(memory, length + 1, 1);
    if (copy && length > 0) {
        memcpy(copy, characters, length);
    }
    return copy;
}

void arena_rewind(arena *memory, arena_mark mark)
{
    memory->next = mark;
    memory->has_rewound = true;
}

void arena_free(arena *memory)
{
    while (memory->first) {
        arena_chunk *next = memory->first->next;
        (memory->is_uncounted ? free : memory_free)(memory->first);
        memory->first = next;
    }
    *memory = (arena){.is_uncounted = memory->is_uncounted};
}
