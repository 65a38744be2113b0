/* A tokenizer's pre-tokenizer: steps that cut normalized text into words, or rewrite the parts.
 * Each part goes through all the later steps before the next is cut, so no list of them is kept. */
#ifndef FORMATS_TOKENIZER_PRE_TOKENIZER_H
#define FORMATS_TOKENIZER_PRE_TOKENIZER_H

#include "formats/tokenizer/normalizer/normalizer.h"

typedef struct pre_tokenizer {
    const struct pre_tokenizer_step *steps[MAX_TOKENIZER_STEPS];
    size_t step_count;
} pre_tokenizer;

/* Takes a word, which is not empty. */
typedef onr_status word_consumer(void *argument, onr_string word);

/* One thread's use of a pre-tokenizer. Set the first three fields, and zero the rest. */
typedef struct word_splitter {
    const pre_tokenizer *steps;
    word_consumer *consume;
    void *argument;
    pattern_matcher matcher;
    text buffers[MAX_TOKENIZER_STEPS];
} word_splitter;

void pre_tokenizer_read(field_reader *reader, const json_t *root, pre_tokenizer *steps);

onr_status word_splitter_run(word_splitter *splitter, text_piece piece);
void word_splitter_free(word_splitter *splitter);

typedef enum prepend_scheme {
    PREPEND_ALWAYS,
    PREPEND_FIRST,
    PREPEND_NEVER
} prepend_scheme;

/* Of a Metaspace, which is also a decoder. */
prepend_scheme prepend_scheme_read(field_reader *reader, const json_t *component);

#endif
