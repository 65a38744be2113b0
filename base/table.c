#include "base/table.h"

#include <string.h>

#include "base/memory.h"

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    uint64_t hash = hash_word(seed, size);
    const unsigned char *next = bytes;
    uint64_t word = 0;
    for (; size >= sizeof word; size -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = hash_word(hash, word);
    }
    if (size > 0) {
        hash = hash_word(hash, short_word(next, size));
    }
    return hash_word(hash, 0);
}

void *table_find(const table *items, uint64_t hash, table_match *matches, const void *key)
{
    if (items->count == 0) {
        return NULL;
    }
    size_t mask = items->capacity - 1;
    for (size_t i = hash & mask; items->slots[i].item; i = (i + 1) & mask) {
        if (items->slots[i].hash == hash && matches(items->slots[i].item, key)) {
            return items->slots[i].item;
        }
    }
    return NULL;
}

static void place(table *items, table_slot slot)
{
    size_t mask = items->capacity - 1;
    size_t i = slot.hash & mask;
    while (items->slots[i].item) {
        i = (i + 1) & mask;
    }
    items->slots[i] = slot;
    items->count++;
}

bool table_reserve(table *items, size_t total)
{
    if (total * 2 <= items->capacity) {
        return true;
    }
    table larger = {.capacity = 16};
    while (larger.capacity < total * 2) {
        larger.capacity *= 2;
    }
    larger.slots = memory_allocate(larger.capacity, sizeof(table_slot));
    if (!larger.slots) {
        return false;
    }
    for (size_t i = 0; i < items->capacity; i++) {
        if (items->slots[i].item) {
            place(&larger, items->slots[i]);
        }
    }
    memory_free(items->slots);
    *items = larger;
    return true;
}

bool table_insert(table *items, uint64_t hash, void *item)
{
    if (!table_reserve(items, items->count + 1)) {
        return false;
    }
    place(items, (table_slot){hash, item});
    return true;
}

void table_remove(table *items, uint64_t hash, const void *item)
{
    const size_t mask = items->capacity - 1;
    size_t hole = hash & mask;
    while (items->slots[hole].item != item) {
        hole = (hole + 1) & mask;
    }
    /* An item that a search would reach through the hole moves into it. */
    for (size_t i = (hole + 1) & mask; items->slots[i].item; i = (i + 1) & mask) {
        if (((i - items->slots[i].hash) & mask) >= ((i - hole) & mask)) {
            items->slots[hole] = items->slots[i];
            hole = i;
        }
    }
    items->slots[hole] = (table_slot){0};
    items->count--;
}

void table_free(table *items)
{
    memory_free(items->slots);
    *items = (table){0};
}

static const char *name_of(const void *item)
{
    return *(const char *const *)item;
}

static uint64_t hash_name(const char *name)
{
    return hash_bytes(0, name, strlen(name));
}

static bool has_name(const void *item, const void *name)
{
    return strcmp(name_of(item), name) == 0;
}

void *table_find_name(const table *items, const char *name)
{
    return table_find(items, hash_name(name), has_name, name);
}

bool table_insert_named(table *items, void *item)
{
    return table_insert(items, hash_name(name_of(item)), item);
}
