/* SentencePiece's precompiled map of characters: a double-array trie whose values are the offsets
 * of replacements, each of which ends with a NUL. */
#ifndef FORMATS_TOKENIZER_NORMALIZER_CHARSMAP_H
#define FORMATS_TOKENIZER_NORMALIZER_CHARSMAP_H

#include "base/text.h"
#include "formats/tokenizer/fields.h"

typedef struct charsmap {
    const uint8_t *units; /* Little-endian words. */
    size_t unit_count;
    onr_string replacements;
} charsmap;

/* From the component's "precompiled_charsmap". */
charsmap charsmap_read(field_reader *reader, const json_t *component);

void charsmap_append(const charsmap *map, onr_string input, text *out);

#endif
