/* A hash table of pointers. It owns its slots, not its items; a zeroed table is empty and ready. */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct table_slot {
    uint64_t hash;
    void *item; /* NULL in an empty slot. */
} table_slot;

typedef struct table {
    table_slot *slots;
    size_t capacity;
    size_t count;
} table;

typedef bool table_match(const void *item, const void *key);

/* The first item with this hash that `matches` accepts, or NULL. */
void *table_find(const table *items, uint64_t hash, table_match *matches, const void *key);

/* Does not look for an equal item. False if memory runs out. */
bool table_insert(table *items, uint64_t hash, void *item);

/* Makes room for `total` items. False if memory runs out. */
bool table_reserve(table *items, size_t total);

/* The item must be there, with this hash. */
void table_remove(table *items, uint64_t hash, const void *item);

void table_free(table *items);

/* The same for items whose first member is their name, a `const char *`. */
void *table_find_name(const table *items, const char *name);
bool table_insert_named(table *items, void *item);

/* Fewer than eight bytes as a little-endian word, by loads that may overlap. */
static inline uint64_t short_word(const uint8_t *bytes, size_t size)
{
    if (size >= 4) {
        const uint8_t *last = bytes + size - 4;
        const uint32_t low = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
        const uint32_t high = last[0] | last[1] << 8 | last[2] << 16 | (uint32_t)last[3] << 24;
        return low | (uint64_t)high << 8 * (size - 4);
    }
    return size == 0 ? 0
                     : (uint64_t)(bytes[0] | bytes[size / 2] << 8 * (size / 2) |
                                  bytes[size - 1] << 8 * (size - 1));
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size);

static inline uint64_t hash_word(uint64_t seed, uint64_t word)
{
    uint64_t mixed = (seed ^ word) * 0x9e3779b97f4a7c15U + 1;
    return mixed ^ (mixed >> 29);
}

#endif
