/* A tokenizer's decoder: steps that each turn a row of tokens into another, whose last is joined to
 * make the text. Each step passes on what no later token can change, so that decoding all at once
 * and decoding a stream are the same code. */
#ifndef FORMATS_TOKENIZER_DECODER_STEPS_H
#define FORMATS_TOKENIZER_DECODER_STEPS_H

#include "formats/tokenizer/pattern.h"

typedef struct decoder_steps {
    const struct decoder_step *steps[MAX_TOKENIZER_STEPS];
    size_t step_count;
    bool has_fused; /* Whether a step so far joins all the tokens into one. */
} decoder_steps;

typedef struct decoder_stage {
    size_t token_count; /* That it has been given. */
    size_t stripped;
    text whole; /* A fused token that it must have all of. */
    text held;
    text buffers[2];
} decoder_stage;

/* One thread's decoding. Set the steps, and zero the rest. */
typedef struct token_stream {
    const decoder_steps *steps;
    text out; /* The last step's tokens are appended. */
    onr_status status;
    pattern_matcher matcher;
    decoder_stage stages[MAX_TOKENIZER_STEPS];
} token_stream;

void decoder_steps_read(field_reader *reader, const json_t *root, decoder_steps *steps);

/* A failure sticks in the stream's status. */
void token_stream_push(token_stream *stream, onr_string token);
void token_stream_flush(token_stream *stream);

/* Forgets the tokens so far, and any failure, but not the output. */
void token_stream_reset(token_stream *stream);
void token_stream_free(token_stream *stream);

#endif
