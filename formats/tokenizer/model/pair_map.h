/* A hash table from two numbers to two, with its entries in line so that a search touches one cache
 * line. It holds BPE's merges, and the edges of a trie. Zeroed, it is empty and ready. */
#ifndef FORMATS_TOKENIZER_MODEL_PAIR_MAP_H
#define FORMATS_TOKENIZER_MODEL_PAIR_MAP_H

#include "base/table.h"

typedef struct pair_entry {
    uint64_t key;    /* 0 in an empty slot. */
    uint32_t number; /* The merge's rank, or the node that the edge leads to. */
    int32_t id;      /* The token that is made, or that ends at that node, or -1. */
} pair_entry;

typedef struct pair_map {
    pair_entry *slots;
    size_t capacity;
    size_t count;
} pair_map;

static inline uint64_t pair_key(uint32_t first, uint32_t second)
{
    return ((uint64_t)first << 32 | second) + 1;
}

/* Where the key is, or would go. */
static inline pair_entry *pair_map_slot(const pair_map *map, uint64_t key)
{
    const size_t mask = map->capacity - 1;
    size_t i = (key * 0x9e3779b97f4a7c15U >> 32) & mask;
    while (map->slots[i].key != key && map->slots[i].key != 0) {
        i = (i + 1) & mask;
    }
    return &map->slots[i];
}

/* NULL if there is none. */
static inline const pair_entry *pair_map_find(const pair_map *map, uint32_t first, uint32_t second)
{
    const pair_entry *slot = map->count > 0 ? pair_map_slot(map, pair_key(first, second)) : NULL;
    return slot && slot->key != 0 ? slot : NULL;
}

/* False if memory runs out. */
bool pair_map_reserve(pair_map *map, size_t total);

/* Finds the entry, or adds one whose number is the new count and whose id is -1. NULL if memory
 * runs out. */
pair_entry *pair_map_insert(pair_map *map, uint32_t first, uint32_t second);

void pair_map_free(pair_map *map);

#endif
