#include "base/stash.h"

#include <stdalign.h>
#include <stdint.h>

#include "base/memory.h"

enum {
    SMALLEST_CHUNK = 4096
};

typedef struct stash_chunk {
    struct stash_chunk *next;
    size_t size;
    alignas(max_align_t) char bytes[];
} stash_chunk;

/* Each is at least twice the one before, so the chunks that a request skips waste little. */
static stash_chunk *create_chunk(const stash_chunk *last, size_t wanted)
{
    size_t size = last ? 2 * last->size : SMALLEST_CHUNK;
    size = size < wanted ? wanted : size;
    stash_chunk *chunk = memory_allocate_aligned(sizeof *chunk + size);
    if (chunk) {
        chunk->next = NULL;
        chunk->size = size;
    }
    return chunk;
}

void *stash_take(stash *memory, size_t count, size_t size)
{
    if (size > 0 && count > SIZE_MAX / 4 / size) {
        return NULL;
    }
    const size_t unit = alignof(max_align_t);
    const size_t bytes = (count * size + unit - 1) / unit * unit;
    while (!memory->current || memory->current->size - memory->used < bytes) {
        stash_chunk **link = memory->current ? &memory->current->next : &memory->first;
        *link = *link ? *link : create_chunk(memory->current, bytes);
        if (!*link) {
            return NULL;
        }
        memory->current = *link;
        memory->used = 0;
    }
    memory->used += bytes;
    return memory->current->bytes + memory->used - bytes;
}

void stash_rewind(stash *memory)
{
    memory->current = memory->first;
    memory->used = 0;
}

void stash_free(stash *memory)
{
    while (memory->first) {
        stash_chunk *next = memory->first->next;
        memory_free(memory->first);
        memory->first = next;
    }
    *memory = (stash){0};
}
