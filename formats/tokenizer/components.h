/* What a tokenizer is made of, for its encoders and decoders. */
#ifndef FORMATS_TOKENIZER_COMPONENTS_H
#define FORMATS_TOKENIZER_COMPONENTS_H

#include "formats/tokenizer/added_tokens.h"
#include "formats/tokenizer/decoder_steps.h"
#include "formats/tokenizer/post_processor.h"
#include "formats/tokenizer/pre_tokenizer.h"
#include "formats/tokenizer/tokenizer.h"

typedef enum truncation_strategy {
    TRUNCATE_LONGEST_FIRST,
    TRUNCATE_ONLY_FIRST,
    TRUNCATE_ONLY_SECOND
} truncation_strategy;

typedef struct truncation_settings {
    size_t max_length; /* 0 for none. */
    truncation_strategy strategy;
    bool cuts_left;
} truncation_settings;

typedef struct padding_settings {
    onr_padding side;
    size_t length;   /* 0 for the longest of the batch. */
    size_t multiple; /* That the length is rounded up to, or 0. */
    int64_t id;
    int64_t type_id;
} padding_settings;

struct onr_tokenizer {
    atomic_int references;
    tokenizer_store store;
    added_tokens added;
    normalizer normalizer;
    pre_tokenizer pre_tokenizer;
    token_model model;
    post_processor post_processor;
    decoder_steps decoder;
    truncation_settings truncation;
    padding_settings padding;
};

#endif
