/* The tokens that a file adds to its model's. They are found in the text before it is cut into
 * words: some as it is given, and the others once it is normalized. */
#ifndef FORMATS_TOKENIZER_ADDED_TOKENS_H
#define FORMATS_TOKENIZER_ADDED_TOKENS_H

#include "formats/tokenizer/model/model.h"
#include "formats/tokenizer/normalizer/normalizer.h"

typedef struct added_token {
    vocabulary_entry entry;
    onr_string matched; /* Its text, normalized if it is found in normalized text. */
    bool is_normalized;
    bool is_special;
    bool is_single_word;
    bool strips_left;
    bool strips_right;
} added_token;

typedef struct added_token_set {
    token_trie trie;
    bool starts_a_token[256];
} added_token_set;

typedef struct added_tokens {
    vocabulary tokens;
    added_token_set raw;
    added_token_set normalized;
} added_tokens;

/* Whatever it sets, even if it fails, is for added_tokens_free(). */
void added_tokens_read(field_reader *reader, const json_t *root, const token_model *model,
                       const normalizer *steps, added_tokens *added);
void added_tokens_free(added_tokens *added);

/* NULL if there is none. */
static inline const added_token *added_token_at(const added_tokens *added, int64_t id)
{
    return (const added_token *)vocabulary_at(&added->tokens, id);
}

/* Cuts text at added tokens. Set the first five fields, and zero the rest. */
typedef struct added_token_search {
    const added_tokens *added;
    const added_token_set *set;
    text_piece whole;
    bool matches_special;
    const bool *is_plain; /* NULL, or for each byte whether it may not be in a special token. */
    size_t searched;
    size_t taken; /* Past `searched` if a token has stripped the space after it. */
} added_token_search;

/* Gives the text before the next token, which may be empty, and returns that token's id. After the
 * last it gives the rest, and returns -1. */
int32_t added_token_search_next(added_token_search *search, text_piece *before);

/* Whether a special token may lie in this part of the search's text. */
bool added_token_search_allows_special(const added_token_search *search, onr_string part);

#endif
