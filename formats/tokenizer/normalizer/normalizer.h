/* A tokenizer's normalizer: steps that each rewrite the text. */
#ifndef FORMATS_TOKENIZER_NORMALIZER_NORMALIZER_H
#define FORMATS_TOKENIZER_NORMALIZER_NORMALIZER_H

#include "formats/tokenizer/normalizer/normal_forms.h"
#include "formats/tokenizer/pattern.h"

/* Some of a text on its way to becoming tokens. */
typedef struct text_piece {
    onr_string string;
    bool is_first; /* It begins with what the whole text's first character became. */
} text_piece;

typedef struct normalizer {
    const struct normalizer_step *steps[MAX_TOKENIZER_STEPS];
    size_t step_count;
} normalizer;

/* Zeroed, it is ready. */
typedef struct normalizer_scratch {
    text buffers[2];
    normal_form_scratch forms;
    pattern_matcher matcher;
} normalizer_scratch;

void normalizer_read(field_reader *reader, const json_t *root, normalizer *steps);

/* The piece may come to lie in the scratch. */
onr_status normalizer_apply(const normalizer *steps, normalizer_scratch *scratch,
                            text_piece *piece);

void normalizer_scratch_free(normalizer_scratch *scratch);

#endif
