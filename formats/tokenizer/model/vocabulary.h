/* Tokens, found by their text, by their id, or as the prefixes of some text. Zeroed, each of these
 * structures is empty and ready. */
#ifndef FORMATS_TOKENIZER_MODEL_VOCABULARY_H
#define FORMATS_TOKENIZER_MODEL_VOCABULARY_H

#include "formats/tokenizer/characters.h"
#include "formats/tokenizer/model/pair_map.h"

typedef struct vocabulary_entry {
    onr_string string;
    int32_t id;
} vocabulary_entry;

/* It does not own its entries. */
typedef struct vocabulary {
    table by_text;
    ARRAY(const vocabulary_entry *) by_id;
} vocabulary;

/* The entry takes the place of any with its text or its id. False if memory runs out. */
bool vocabulary_add(vocabulary *tokens, vocabulary_entry *entry);

/* -1 if there is none. */
int32_t vocabulary_id(const vocabulary *tokens, onr_string string);

/* NULL if there is none. */
const vocabulary_entry *vocabulary_at(const vocabulary *tokens, int64_t id);

void vocabulary_free(vocabulary *tokens);

/* Its edges are a node and a character, and its root is node 0. */
typedef pair_map token_trie;

/* False if memory runs out. */
bool token_trie_add(token_trie *trie, onr_string string, int32_t id);

/* Follows the character at *at from *node, and moves both on. NULL if there is no such edge. */
static inline const pair_entry *token_trie_step(const token_trie *trie, uint32_t *node,
                                                onr_string string, size_t *at)
{
    const pair_entry *edge =
        *at < string.size ? pair_map_find(trie, *node, (uint32_t)next_character(string, at)) : NULL;
    *node = edge ? edge->number : *node;
    return edge;
}

/* The id of the longest token that goes on from `node` at *at, which moves past it. Otherwise -1.
 */
int32_t token_trie_longest(const token_trie *trie, uint32_t node, onr_string string, size_t *at);

#endif
