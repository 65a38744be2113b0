#include "formats/tokenizer/model/vocabulary.h"

static bool has_text(const void *entry, const void *string)
{
    return strings_match(((const vocabulary_entry *)entry)->string, *(const onr_string *)string);
}

bool vocabulary_add(vocabulary *tokens, vocabulary_entry *entry)
{
    const uint64_t hash = hash_bytes(0, entry->string.bytes, entry->string.size);
    const vocabulary_entry *earlier = table_find(&tokens->by_text, hash, has_text, &entry->string);
    if (earlier) {
        table_remove(&tokens->by_text, hash, earlier);
    }
    const size_t id = (size_t)entry->id;
    if (!array_reserve(&tokens->by_id, id + 1) || !table_insert(&tokens->by_text, hash, entry)) {
        return false;
    }
    tokens->by_id.items[id] = entry;
    tokens->by_id.count = id < tokens->by_id.count ? tokens->by_id.count : id + 1;
    return true;
}

int32_t vocabulary_id(const vocabulary *tokens, onr_string string)
{
    const vocabulary_entry *entry =
        table_find(&tokens->by_text, hash_bytes(0, string.bytes, string.size), has_text, &string);
    return entry ? entry->id : -1;
}

const vocabulary_entry *vocabulary_at(const vocabulary *tokens, int64_t id)
{
    return (uint64_t)id < tokens->by_id.count ? tokens->by_id.items[id] : NULL;
}

void vocabulary_free(vocabulary *tokens)
{
    table_free(&tokens->by_text);
    array_free(&tokens->by_id);
}

bool token_trie_add(token_trie *trie, onr_string string, int32_t id)
{
    uint32_t node = 0;
    for (size_t at = 0; at < string.size;) {
        pair_entry *edge = pair_map_insert(trie, node, (uint32_t)next_character(string, &at));
        if (!edge) {
            return false;
        }
        node = edge->number;
        edge->id = at == string.size ? id : edge->id;
    }
    return true;
}

int32_t token_trie_longest(const token_trie *trie, uint32_t node, onr_string string, size_t *at)
{
    int32_t id = -1;
    size_t end = *at;
    for (const pair_entry *edge; (edge = token_trie_step(trie, &node, string, &end));) {
        if (edge->id >= 0) {
            id = edge->id;
            *at = end;
        }
    }
    return id;
}
