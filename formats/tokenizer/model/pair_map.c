#include "formats/tokenizer/model/pair_map.h"

#include <string.h>

#include "base/memory.h"

bool pair_map_reserve(pair_map *map, size_t total)
{
    if (total * 2 <= map->capacity) {
        return true;
    }
    pair_map grown = {.capacity = 16, .count = map->count};
    while (grown.capacity < total * 2) {
        grown.capacity *= 2;
    }
    /* Huge pages save most of the time that filling a large one takes. */
    grown.slots = memory_allocate_aligned(grown.capacity * sizeof *grown.slots);
    if (!grown.slots) {
        return false;
    }
    memset(grown.slots, 0, grown.capacity * sizeof *grown.slots);
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->slots[i].key != 0) {
            *pair_map_slot(&grown, map->slots[i].key) = map->slots[i];
        }
    }
    memory_free(map->slots);
    *map = grown;
    return true;
}

pair_entry *pair_map_insert(pair_map *map, uint32_t first, uint32_t second)
{
    if (!pair_map_reserve(map, map->count + 1)) {
        return NULL;
    }
    const uint64_t key = pair_key(first, second);
    pair_entry *slot = pair_map_slot(map, key);
    if (slot->key == 0) {
        *slot = (pair_entry){key, (uint32_t)++map->count, -1};
    }
    return slot;
}

void pair_map_free(pair_map *map)
{
    memory_free(map->slots);
    *map = (pair_map){0};
}
