#include "base/memory.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/pages.h"
#include "onnxrun.h"

/* ---- Accounting ---- */

static atomic_uint_fast64_t allocation_count;
static atomic_uint_fast64_t first_refused;
static atomic_uint_fast64_t last_refused;
static atomic_size_t bytes_in_use;
static atomic_size_t byte_limit;

uint64_t onr_allocation_count(void)
{
    return atomic_load(&allocation_count);
}

size_t onr_memory_in_use(void)
{
    return atomic_load(&bytes_in_use);
}

void onr_set_memory_limit(size_t bytes)
{
    atomic_store(&byte_limit, bytes);
}

bool memory_is_limited(void)
{
    return atomic_load(&byte_limit) > 0;
}

const char *memory_shortage(void)
{
    return memory_is_limited() ? "out of memory, under the limit that was set" : "out of memory";
}

void memory_refuse(uint64_t first, uint64_t last)
{
    atomic_store(&first_refused, first);
    atomic_store(&last_refused, last);
}

/* Reserves the bytes before they are allocated, so that threads cannot pass the limit together. */
static bool reserve(size_t size)
{
    const uint64_t number = atomic_fetch_add(&allocation_count, 1) + 1;
    if (number <= atomic_load(&last_refused) && number >= atomic_load(&first_refused)) {
        return false;
    }
    /* No address space holds more. */
    const size_t most = (size_t)1 << 47;
    const size_t chosen = atomic_load(&byte_limit);
    const size_t limit = chosen > 0 && chosen < most ? chosen : most;
    size_t used = atomic_load(&bytes_in_use);
    do {
        if (size > limit || used > limit - size) {
            return false;
        }
    } while (!atomic_compare_exchange_weak(&bytes_in_use, &used, used + size));
    return true;
}

/* Replaces the bytes that were reserved for a block, which may be NULL, by its real size. */
static void *account_for(void *block, size_t reserved)
{
    const size_t size = malloc_usable_size(block);
    if (size != reserved) {
        atomic_fetch_add(&bytes_in_use, size - reserved);
    }
    return block;
}

/* ---- Blocks ---- */

enum {
    /* glibc's malloc() has a cache of these for each thread, which its calloc() does not use. */
    LARGEST_CACHED_BLOCK = 1024
};

/* At least 1, and SIZE_MAX if it overflows. */
static size_t total_size(size_t count, size_t size)
{
    size_t total = 0;
    return __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total + (total == 0);
}

void *memory_allocate(size_t count, size_t size)
{
    const size_t total = total_size(count, size);
    if (!reserve(total)) {
        return NULL;
    }
    if (total > LARGEST_CACHED_BLOCK) {
        return account_for(calloc(1, total), total);
    }
    void *block = account_for(malloc(total), total);
    return block ? memset(block, 0, total) : NULL;
}

void *memory_allocate_aligned(size_t size)
{
    const size_t total = total_size(1, size);
    if (!reserve(total)) {
        return NULL;
    }
    const bool is_huge = total >= HUGE_PAGE_SIZE;
    void *block = NULL;
    if (posix_memalign(&block, is_huge ? HUGE_PAGE_SIZE : MEMORY_ALIGNMENT, total) != 0) {
        return account_for(NULL, total);
    }
    if (is_huge) {
        pages_prefer_huge(block, total);
    }
    return account_for(block, total);
}

void *memory_resize(void *block, size_t count, size_t size)
{
    const size_t total = total_size(count, size);
    const size_t old_size = malloc_usable_size(block);
    const size_t growth = total > old_size ? total - old_size : 0;
    if (!reserve(growth)) {
        return NULL;
    }
    void *resized = realloc(block, total);
    return account_for(resized, resized ? old_size + growth : growth);
}

char *memory_copy_string(const char *string)
{
    size_t size = strlen(string) + 1;
    char *copy = memory_allocate(size, 1);
    return copy ? memcpy(copy, string, size) : NULL;
}

void memory_free(void *block)
{
    if (block) {
        atomic_fetch_sub(&bytes_in_use, malloc_usable_size(block));
        free(block);
    }
}
