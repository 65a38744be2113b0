#include "base/arena.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"

enum {
    SMALLEST_CHUNK = 4 << 10,
    LARGEST_CHUNK = 256 << 10,
    /* An arena that has this much grows by a huge page, which costs one fault in place of 512. */
    HUGE_CHUNK = 2 << 20
};

struct arena_chunk {
    struct arena_chunk *previous;
    size_t capacity;
    alignas(max_align_t) unsigned char bytes[];
};

static struct arena_chunk *allocate_huge_chunk(void)
{
    struct arena_chunk *chunk = memory_allocate_aligned(HUGE_CHUNK);
    return chunk ? memset(chunk, 0, HUGE_CHUNK) : NULL;
}

static struct arena_chunk *add_chunk(arena *memory, size_t size)
{
    const bool is_huge = memory->bytes >= HUGE_CHUNK && size <= LARGEST_CHUNK;
    size_t capacity =
        memory->bytes < LARGEST_CHUNK ? memory->bytes + SMALLEST_CHUNK : LARGEST_CHUNK;
    capacity = is_huge ? HUGE_CHUNK - sizeof(struct arena_chunk) : capacity;
    capacity = capacity < size ? size : capacity;
    struct arena_chunk *chunk =
        is_huge ? allocate_huge_chunk() : memory_allocate(1, sizeof *chunk + capacity);
    if (chunk) {
        chunk->previous = memory->chunk;
        chunk->capacity = capacity;
        *memory = (arena){.chunk = chunk, .bytes = memory->bytes + capacity};
    }
    return chunk;
}

void *arena_allocate(arena *memory, size_t count, size_t size)
{
    size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total) || total > SIZE_MAX / 2) {
        return NULL;
    }
    total = (total + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    if ((!memory->chunk || memory->chunk->capacity - memory->used < total) &&
        !add_chunk(memory, total)) {
        return NULL;
    }
    void *block = memory->chunk->bytes + memory->used;
    memory->used += total;
    return block;
}

void *arena_copy(arena *memory, const void *source, size_t count, size_t size)
{
    void *copy = arena_allocate(memory, count, size);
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

void arena_free(arena *memory)
{
    while (memory->chunk) {
        struct arena_chunk *previous = memory->chunk->previous;
        memory_free(memory->chunk);
        memory->chunk = previous;
    }
    *memory = (arena){0};
}
